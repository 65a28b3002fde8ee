// The flame graph and the table of one range of time.

// No function has this number.
const MERGED_NAME = 2 ** 32 - 2;

// As the server would answer, from the bars that the page holds. Its times are elapsed ones.
function sumUpBars(from, to) {
  const timeline = wholeTimeline();
  const [nodes, functions] = [[{ ns: 0, children: new Map() }], new Map()];
  function add(parent, name, calls, ns) {
    if (!parent.children.has(name)) {
      let outer = parent;
      while (outer && outer.name !== name) outer = outer.parent;
      nodes.push({
        name,
        parent,
        place: nodes.length,
        calls: 0,
        ns: 0,
        recursive: Boolean(outer),
        children: new Map(),
      });
      parent.children.set(name, nodes.at(-1));
    }
    if (!functions.has(name)) functions.set(name, { name, calls: 0, total_ns: 0, self_ns: 0 });
    const [node, row] = [parent.children.get(name), functions.get(name)];
    node.calls += calls;
    node.ns += ns;
    row.calls += calls;
    row.total_ns += node.recursive ? 0 : ns;
    row.self_ns += ns;
    if (parent.parent) functions.get(parent.name).self_ns -= ns;
    else parent.ns += ns;
    return node;
  }
  names[MERGED_NAME] = "(short calls that this file lacks)";
  for (const track of [...timeline.tracks.values()].filter(({ lane }) => !lane)) {
    let callers = [{ end: Infinity, node: nodes[0] }];
    for (const row of track.rows) {
      const callees = [];
      for (let index = firstFrom(row, from), at = 0; row.starts[index] <= to && callers.length; index++) {
        while (at + 1 < callers.length && callers[at].end < row.ends[index]) at++;
        const ns = Math.min(row.ends[index], to) - Math.max(row.starts[index], from);
        const merged = row.counts[index];
        const node = add(
          callers[at].node,
          merged ? MERGED_NAME : row.names[index],
          merged || Number(!row.kinds[index]),
          ns,
        );
        callees.push({ end: row.ends[index], node });
      }
      callers = callees;
    }
  }
  const flat = nodes.slice(1).flatMap((node) => [node.name, node.parent.place ?? 0, node.calls, node.ns, 0, 0]);
  return { functions: [...functions.values()], flame: { ns: nodes[0].ns, nodes: flat } };
}

function rangeRemark() {
  if (data.served)
    return `Calls are cut to the range, as with --from and --to${data.raw ? "" : ", and the probes' cost is taken out"}.`;
  return [
    "These are the timeline's times, with the probes' cost and any time parked. ",
    data.omitted > 0 && ["Short calls are missing. ", serveAdvice()],
  ];
}

function rangeView() {
  const byCpu = data.served && data.samples > 0;
  const chart = flameChart(byCpu);
  const columns = [
    ["Function", (row) => functionLink(row.name), "text", "name"],
    byCpu && ["Self CPU", (row) => about(row.cpu_ns), null, "cpu_ns"],
    [data.samples ? "Timed calls" : "Calls", (row) => count(row.calls), null, "calls"],
    ["Total", (row) => duration(row.total_ns), null, "total_ns"],
    ["Self", (row) => duration(row.self_ns), null, "self_ns"],
  ].filter(Boolean);
  const list = new SortedTable(columns, {
    order: byCpu ? "cpu_ns" : "self_ns",
    nameOf: (row) => names[row.name],
    value: (row, key) => row[key],
    searched: (text) => chart.highlight(matchNames(text)),
  });
  const [heading, shown] = [element("p.heading"), {}];

  async function open(address) {
    const from = Math.max(Math.round(address.number("from") ?? data.first_ns), 0);
    const to = Math.max(Math.round(address.number("to") ?? data.last_ns), from);
    const visit = (shown.visit = {});
    if (from !== shown.from || to !== shown.to) {
      const sums = data.served ? await ask("range", { from, to }) : sumUpBars(from, to);
      if (visit !== shown.visit) return;
      const words = `${duration(to - from)} from ${moment(from, (to - from) / 100)}`;
      heading.replaceChildren(element("span", link(addressOf("timeline", { from, to }), words), ". ", rangeRemark()));
      chart.load(sums.flame);
      list.rows = sums.functions;
    }
    Object.assign(shown, { from, to, visit: null });
    list.open(address);
    chart.open(address);
  }

  const node = chart.assemble(list.box, list.found, list.more);
  node.prepend(heading);
  node.append(Object.assign(element("div.page.flush", list.node), { tabIndex: 0 }));
  node.classList.add("split");
  const state = () => !shown.visit && [null, { from: shown.from, to: shown.to, ...list.fields(), ...chart.fields() }];
  return { node, chart, open: (address) => whileBusy(() => open(address)), state };
}
