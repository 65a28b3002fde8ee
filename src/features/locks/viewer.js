// The view of locks. Its data is the JSON of `weft locks`.

const DETAILED_LOCKS = 5;

function funnel(lock) {
  const steps = [
    ["Taken", lock.acquisitions],
    ["Contended", lock.contended],
    ["Futex waits", lock.futex_waits],
    ["Really slept", lock.slept],
  ].filter(([, number]) => number !== null);
  const most = Math.max(...steps.map(([, number]) => number));
  return element(
    "div.funnel",
    steps.map(([title, number]) => [element("span", title), element("b", count(number)), meter(number, most)]),
  );
}

function turnLink(turn) {
  return taskLink(turn, turn.ns, `${duration(turn.ns)}, by `);
}

function lockDetails(lock) {
  const roles = [["Waited", lock.waiters], lock.holders.length ? ["Held", lock.holders] : ["Woke", lock.wakers]];
  return [
    element("h2", element("span.name", lock.name)),
    funnel(lock),
    table(
      [
        ["", (row) => row.role, "text"],
        ["Time", (row) => duration(row.ns)],
        ["Times", (row) => count(row.count)],
        ["Longest", (row) => turnLink(row.longest)],
        ["Stack, innermost first", (row) => element("span.name", row.where), "text"],
      ],
      roles.flatMap(([role, tallies]) => tallies.slice(0, 3).map((tally) => ({ role, ...tally }))),
    ),
  ];
}

function edgeTable(title, edges) {
  return [
    element("h2", title),
    table(
      [
        ["Thread", (edge) => edge.tid],
        ["Holding", (edge) => element("span.name", edge.held), "text"],
        ["Wants", (edge) => element("span.name", edge.taken), "text"],
        ["Stack, innermost first", (edge) => element("span.name", edge.where), "text"],
      ],
      edges,
    ),
  ];
}

function locksView() {
  const { locks, idle, deadlocks, order_cycles: cycles, order_edges: edges } = data.locks;
  const columns = [
    ["Lock", (lock) => element("span.name", lock.name), "text"],
    ["Kind", (lock) => lock.kind, "text"],
    ...[
      ["Taken", "acquisitions"],
      ["Contended", "contended"],
      ["Futex waits", "futex_waits"],
      ["Really slept", "slept"],
    ].map(([title, key]) => [title, (lock) => count(lock[key])]),
    ...[
      ["Waited", "wait_ns"],
      ["p99 wait", "wait_p99_ns"],
      ["Held", "hold_ns"],
    ].map(([title, key]) => [title, (lock) => duration(lock[key])]),
  ];
  const edgesOf = (cycle) =>
    cycle.map((held, i) => {
      const taken = cycle[(i + 1) % cycle.length];
      return edges.find((edge) => edge.held === held && edge.taken === taken);
    });
  const node = element(
    "section",
    element(
      "div.page",
      deadlocks.slice(0, DETAILED_LOCKS).map((cycle) => edgeTable("Deadlock when the recording ended", cycle)),
      cycles.slice(0, DETAILED_LOCKS).map((cycle) => edgeTable("Taken in a cycle, which can deadlock", edgesOf(cycle))),
      locks
        .slice(0, DETAILED_LOCKS)
        .filter((lock) => lock.waiters.length)
        .map(lockDetails),
      element("h2", "Locks, by time waited"),
      locks.length ? table(columns, locks) : element("p", "No locks were taken."),
      idle.length > 0 && [element("h2", "Idle waits, which are not contention"), table(columns, idle)],
    ),
  );
  return { node };
}

function deadlockFinding() {
  const cycle = data.locks?.deadlocks[0];
  return (
    cycle && [
      element("strong", "Deadlock: "),
      cycle.map((edge) => `thread ${edge.tid} holds ${edge.held} and waits for ${edge.taken}`).join("; "),
      ". ",
      link("locks", "See the stacks"),
    ]
  );
}

function orderFinding() {
  const cycle = data.locks?.order_cycles[0];
  return (
    cycle && [
      element("span.name", cycle.join(", ")),
      " are taken in a cycle, which can deadlock. ",
      link("locks", "See the stacks"),
    ]
  );
}

function contentionFinding() {
  const lock = data.locks?.locks[0];
  return (
    lock?.wait_ns > (data.to_ns - data.from_ns) / 100 && [
      element("span.name", lock.name),
      ` was waited for ${duration(lock.wait_ns)} in all, and ${duration(lock.wait_max_ns)} at most. `,
      lock.holders.length > 0 && [
        "The longest hold that kept another waiting was ",
        turnLink(largestBy(lock.holders, (holder) => holder.longest.ns).longest),
        ". ",
      ],
      link("locks", "See who held it"),
    ]
  );
}

KINDS[WAIT] = ["wait for a lock", 2, 90];

features.push({
  views: [data.locks && { key: "locks", title: "Locks", build: locksView }],
  alarms: [deadlockFinding],
  warnings: [orderFinding],
  findings: [contentionFinding],
});
