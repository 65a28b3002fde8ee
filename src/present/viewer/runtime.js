// Locks, collections and cgo. Their data is the JSON of the commands of those names.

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

function goroutineName(row) {
  const labels = Object.entries(row.labels).map(([key, value]) => `${key}=${value}`);
  return element("span.name", `goroutine ${row.id} (${[row.function ?? "unknown", ...labels].join(", ")})`);
}

function collectionsView() {
  const { cycles, goroutines, cycle_count: all } = data.gc;
  const timed = (title, key) => [title, (row) => duration(row[key])];
  const lengthOf = (cycle) => cycle.sweep_termination_ns + cycle.mark_ns + cycle.mark_termination_ns;
  const longest = Math.max(...cycles.map((cycle) => cycle.pause_ns));
  const node = element(
    "section",
    element(
      "div.page",
      element("h2", "Goroutines, by how long the collector took to suspend them"),
      table(
        [
          ["Goroutine", goroutineName, "text"],
          timed("Suspending", "suspend_ns"),
          timed("Longest", "longest_suspend_ns"),
          ["Signals", (row) => count(row.signals)],
          timed("Stack scans", "scan_ns"),
          timed("Assisting", "assist_ns"),
          ["Held up in", (row) => element("span.name", row.blocked_in[0]?.name), "text"],
        ],
        goroutines.slice(0, 10),
      ),
      element(
        "h2",
        cycles.length < all
          ? `The ${cycles.length} of ${count(all)} collections with the longest pauses`
          : "Collections",
      ),
      table(
        [
          ["Cycle", (cycle) => cycle.number],
          [
            "At",
            (cycle) =>
              cycle.start_ns === null ? "–" : windowLink(cycle.start_ns, lengthOf(cycle), duration(cycle.start_ns)),
          ],
          timed("World stopped", "pause_ns"),
          ["", (cycle) => meter(cycle.pause_ns, longest), "text"],
          timed("Mark", "mark_ns"),
          timed("Sweep", "sweep_ns"),
          timed("Suspending", "suspend_ns"),
          timed("Stack scans", "scan_ns"),
          timed("Assisting", "assist_ns"),
        ],
        cycles,
      ),
    ),
  );
  return { node };
}

function waterfall(crossing) {
  let before = 0;
  const stages = crossing.stages.map((stage) => ({ ...stage, before: (before += stage.usual_ns) - stage.usual_ns }));
  return [
    element(
      "h2",
      crossing.direction === "c-to-go" ? "C to Go: " : "Go to C: ",
      element("span.name", crossing.function),
    ),
    element(
      "p",
      `${counted(crossing.calls, "call")}, usually of ${duration(crossing.usual_ns)} ± ${duration(crossing.usual_error_ns)}.`,
    ),
    table(
      [
        ["Stage", (stage) => element("span.name", "\u00a0".repeat(Math.min(stage.depth, 16)), stage.name), "text"],
        ["Waterfall", (stage) => meter(stage.usual_ns, before, stage.before), "text"],
        ["Usually", (stage) => duration(stage.usual_ns)],
        ["±", (stage) => duration(stage.usual_error_ns)],
        ["Total", (stage) => duration(stage.self_ns)],
        ["Calls", (stage) => count(stage.calls)],
      ],
      stages,
    ),
  ];
}

function cgoView() {
  return {
    node: element(
      "section",
      element(
        "div.page",
        data.crossings.map(waterfall),
        element("p.faint", "The usual time leaves out first calls from C, and each stage's slowest hundredth."),
      ),
    ),
  };
}
