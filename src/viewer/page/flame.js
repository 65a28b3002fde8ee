// The flame graph: each stack is as wide as the time spent in it, with callers above.

// The calls of a stack that only samples saw are null.
function flameRows(flame, byCpu) {
  const nodes = [{ name: -1, weight: byCpu ? flame.cpu_ns : flame.ns, children: [], start: 0 }];
  for (const [name, parent, calls, ns, cpuNs, isPartial] of groupsOf(6, flame.nodes)) {
    const node = { name, calls: calls < 0 ? null : calls, weight: byCpu ? cpuNs : ns, isPartial, children: [] };
    nodes.push(node);
    if (node.weight) nodes[parent].children.push(node);
  }
  const rows = [];
  for (let level = [nodes[0]]; level.length;) {
    rows.push({
      nodes: level,
      starts: level.map((node) => node.start),
      ends: level.map((node) => node.start + node.weight),
      names: level.map((node) => node.name),
    });
    level = level.flatMap((node) => {
      let start = node.start;
      for (const child of node.children.sort((a, b) => b.weight - a.weight)) {
        Object.assign(child, { start, parent: node });
        start += child.weight;
      }
      return node.children;
    });
  }
  return rows;
}

// What lies inside a match is not counted again. The second result is whether that is too low.
function matchedWeight(rows, matches) {
  let [weight, isPartial] = [0, false];
  for (const node of rows.flatMap((row) => row.nodes)) {
    node.covered = node.parent?.covered || matches(node.name);
    if (matches(node.name) && !node.parent.covered)
      [weight, isPartial] = [weight + node.weight, isPartial || node.isPartial];
  }
  return [weight, isPartial];
}

// Twice the standard deviation of its count of samples, as analysis/cpu.c has it.
function sampledTime(ns) {
  const period = data.sampled_ns / data.samples;
  return `${about(ns)} ± ${duration(2 * period * Math.sqrt(ns / period + 2))} of CPU time`;
}

function flameCalls({ name, calls, parent }) {
  if (name < 0) return "";
  const from = parent.name >= 0 ? ` from ${names[parent.name]}` : "";
  if (calls === null && names[name].endsWith(" [inlined]")) return `, within ${names[parent.name] ?? "its caller"}`;
  if (calls === null) return `, seen only by samples${from}`;
  return `, in ${counted(calls, functionsByName.get(name)?.demoted ? "timed call" : "call")}${from} with this stack`;
}

// The chart of whatever `load` is given.
function flameChart(byCpu) {
  const time = byCpu ? sampledTime : duration;
  const state = { isCut: false };
  const chart = new Chart({
    label: byCpu || !data.samples ? "Flame graph" : "Timed calls",
    from: 0,
    to: 1,
    gutter: 0,
    hint: () =>
      (byCpu
        ? "Width is CPU time, with callers above. Warm bars were traced, and blue ones only sampled."
        : "Width is time, with callers above.") +
      " Click a bar to zoom to it." +
      (state.isCut ? " The lightest stacks are left out, and their time is in their callers' bars." : ""),
    colour(row, index) {
      const { name, calls } = row.nodes[index];
      if (name < 0) return [0, 0];
      return calls === null ? [186 + (hueOf(name) % 44), 60] : [8 + (hueOf(name) % 44), 85];
    },
    text: (row, index) => names[row.names[index]] ?? "all",
    details(row, index) {
      const node = row.nodes[index];
      return [
        node.name < 0 ? "All stacks" : [element("span.name", names[node.name]), functionLinks(node.name)],
        `${node.isPartial ? "At least " : ""}${time(node.weight)}, or ${percent(node.weight, chart.source.to)} of all` +
          flameCalls(node),
      ];
    },
  });
  chart.load = (flame) => {
    chart.rows = flameRows(flame, byCpu);
    chart.source.to = Math.max(chart.rows[0].ends[0], 1);
    state.isCut = flame.is_cut;
    chart.choose(null);
    chart.reset();
  };
  // Returns what to say of the matches.
  chart.highlight = (matches) => {
    chart.matches = matches && ((row, index) => matches(row.names[index]));
    chart.draw();
    const [weight, isPartial] = matches ? matchedWeight(chart.rows, matches) : [];
    if (!weight) return matches ? "No match" : "";
    return `Matches: ${isPartial || state.isCut ? "at least " : ""}${time(weight)}, or ${percent(weight, chart.source.to)}`;
  };
  // Its zoom and its choice, as fields of the address.
  chart.fields = () => ({
    zoom: chart.to - chart.from < chart.source.to && [chart.from, chart.to].join(),
    bar: chart.choice?.index >= 0 && [chart.rows.indexOf(chart.choice.row), chart.choice.index].join(),
  });
  chart.open = (address) => {
    const [[from = 0, to = chart.source.to], [depth, index]] = [address.numbers("zoom"), address.numbers("bar")];
    chart.show(from, to);
    if (chart.rows[depth]?.nodes[index]) chart.scrollTo(chart.rows[depth]);
    chart.choose(chart.rows[depth]?.nodes[index] ? { row: chart.rows[depth], index } : null);
  };
  return chart;
}

function flameView(byCpu) {
  const [chart, found] = [flameChart(byCpu), status()];
  let only = null;
  chart.load(data.flame);
  const box = searchBox("Search functions", (search) => {
    only = null;
    found.textContent = chart.highlight(matchNames(search));
  });
  function open(address) {
    box.set(address.text("q"));
    chart.open(address);
    if (names[address.place] === undefined) return;
    [only, box.value] = [address.place, names[address.place]];
    found.textContent = chart.highlight((name) => name === only);
    const bars = chart.rows.flatMap((row) =>
      row.names.flatMap((name, index) => (name === only ? [{ row, index }] : [])),
    );
    if (bars.length && !chart.choice) chart.reveal(largestBy(bars, ({ row, index }) => row.nodes[index].weight));
  }
  const state = () => [only, { q: only === null && box.value, ...chart.fields() }];
  return { node: chart.assemble(box, found), chart, open, state };
}
