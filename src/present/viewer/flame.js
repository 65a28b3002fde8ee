// The flame graph: each stack is as wide as the time spent in it, with callers above.

// The calls of a stack that only samples saw are null.
function flameRows(stacks, whole) {
  const nodes = [{ name: -1, calls: data.calls, weight: whole, children: [] }];
  for (let at = 0; at < stacks.length; at += 4) {
    const [parent, name, calls, weight] = stacks.slice(at, at + 4);
    nodes.push({ name, calls, weight, children: [] });
    nodes[parent].children.push(nodes.at(-1));
  }
  const rows = [];
  nodes[0].start = 0;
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

// What lies inside a match is not counted again.
function matchedWeight(rows, matches) {
  let weight = 0;
  for (const node of rows.flatMap((row) => row.nodes)) {
    node.covered = node.parent?.covered || matches[node.name];
    if (matches[node.name] && !node.parent.covered) weight += node.weight;
  }
  return weight;
}

// Twice the standard deviation of its count of samples, as analysis/cpu.c has it.
function sampledTime(ns) {
  const period = data.sampled_ns / data.samples;
  return `${about(ns)} ± ${duration(2 * period * Math.sqrt(ns / period + 2))} of CPU time`;
}

function flameCalls({ name, calls }) {
  if (calls === null) return "seen only by samples";
  return `in ${counted(calls, functionsByName.get(name)?.demoted ? "timed call" : "call")}`;
}

function flameView(byCpu) {
  const [stacks, whole, least] = byCpu
    ? [data.cpu_flame, data.sampled_ns, data.cpu_flame_min_ns]
    : [data.flame, data.self_ns, data.flame_min_ns];
  const time = byCpu ? sampledTime : duration;
  const chart = new Chart({
    label: byCpu || !data.samples ? "Flame graph" : "Timed calls",
    from: 0,
    to: Math.max(whole, 1),
    gutter: 0,
    hint:
      (byCpu
        ? "Width is CPU time, with callers above. Warm bars were traced, and blue ones only sampled."
        : "Width is time, with callers above.") +
      " Click a bar to zoom to it." +
      (least > 1 ? ` Stacks with under ${duration(least)} are left out.` : ""),
    colour(row, index) {
      const { name, calls } = row.nodes[index];
      if (name < 0) return [0, 0];
      return calls === null ? [186 + (hues[name] % 44), 60] : [8 + (hues[name] % 44), 85];
    },
    text: (row, index) => names[row.names[index]] ?? "all",
    details(row, index) {
      const { name, weight, parent } = row.nodes[index];
      return [
        name < 0 ? "All stacks" : [element("span.name", names[name]), functionLinks(name)],
        `${time(weight)}, or ${percent(weight, whole)} of all, ${flameCalls(row.nodes[index])}` +
          (parent?.name >= 0 ? ` from ${names[parent.name]}` : ""),
      ];
    },
  });
  chart.rows = flameRows(stacks, whole);
  const found = Object.assign(element("span.found.faint"), { ariaLive: "polite" });
  const highlight = (matches) => {
    const weight = matches && matchedWeight(chart.rows, matches);
    chart.matches = matches;
    found.textContent = !matches ? "" : weight ? `Matches: ${time(weight)}, or ${percent(weight, whole)}` : "No match";
    chart.draw();
  };
  const box = searchBox("Search functions", (search) => highlight(matchNames(search)));
  const open = (place) => {
    if (!names[place]) return;
    box.value = names[place];
    highlight(names.map((_, name) => name === Number(place)));
    chart.reset();
    const bars = chart.rows.flatMap((row) =>
      row.names.flatMap((name, index) => (chart.matches[name] ? [{ row, index }] : [])),
    );
    if (bars.length) chart.reveal(largestBy(bars, ({ row, index }) => row.nodes[index].weight));
  };
  return { node: chart.assemble(box, found), chart, open };
}
