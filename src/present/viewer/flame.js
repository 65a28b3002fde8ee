// The flame graph: each stack is as wide as the time spent in it, with callers above.

function flameRows() {
  const nodes = [{ name: -1, calls: data.calls, weight: data.self_ns, children: [] }];
  for (let at = 0; at < data.flame.length; at += 4) {
    const [parent, name, calls, weight] = data.flame.slice(at, at + 4);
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

function flameView() {
  const chart = new Chart({
    label: "Flame graph",
    from: 0,
    to: Math.max(data.self_ns, 1),
    gutter: 0,
    hint:
      "Width is time, with callers above. Click a bar to zoom to it." +
      (data.flame_min_ns > 1 ? ` Stacks with under ${duration(data.flame_min_ns)} are left out.` : ""),
    colour: (row, index) => (row.names[index] < 0 ? [0, 0] : [8 + (hues[row.names[index]] % 44), 85]),
    text: (row, index) => names[row.names[index]] ?? "all",
    details(row, index) {
      const { name, calls, weight, parent } = row.nodes[index];
      return [
        name < 0 ? "All stacks" : [element("span.name", names[name]), functionLinks(name)],
        `${duration(weight)}, or ${percent(weight, data.self_ns)} of all, in ${counted(calls, "call")}` +
          (parent?.name >= 0 ? ` from ${names[parent.name]}` : ""),
      ];
    },
  });
  chart.rows = flameRows();
  const found = Object.assign(element("span.found.faint"), { ariaLive: "polite" });
  const highlight = (matches) => {
    const weight = matches && matchedWeight(chart.rows, matches);
    chart.matches = matches;
    found.textContent = !matches
      ? ""
      : weight
        ? `Matches: ${duration(weight)}, or ${percent(weight, data.self_ns)}`
        : "No match";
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
