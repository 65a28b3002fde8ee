// The table of functions, each with the spread of its durations.

function callsOf(row) {
  if (row.count_is_whole) return count(row.calls);
  if (row.estimated_calls === undefined) return row.calls ? `≥ ${count(row.calls)}` : "–";
  if (row.estimated_calls_error === null) return `~${count(row.estimated_calls)}`;
  const error = Math.ceil((100 * row.estimated_calls_error) / Math.max(row.estimated_calls, 1));
  return `~${count(Number(row.estimated_calls.toPrecision(3)))} ± ${error}%`;
}

// A time that covers only the timed calls of a demoted function gets the mark.
function timeOf(row, key, mark) {
  return `${row.demoted && row[key] !== null ? mark : ""}${duration(row[key])}`;
}

function slowestLink(name, label) {
  return functionsByName.get(name)?.slowest.length > 0 && link(`timeline/${name}`, label);
}

function functionLinks(name) {
  return (
    functionsByName.has(name) && [
      link(`functions/${name}`, "Its figures"),
      link(`callers/${name}`, "Its callers"),
      slowestLink(name, "Its slowest call"),
      fromFeatures("functionLinks").map((make) => make(name)),
    ]
  );
}

function slowestOf(row) {
  const text = timeOf(row, "max_ns", "≥ ");
  return slowestLink(row.name, text) || text;
}

function timeDetails(row) {
  if (row.total_ns === null) return "None of its calls was timed. ";
  return [
    !data.raw && `The total may be off by ${duration(row.error_ns)}. `,
    (differs(row.elapsed_ns, row.total_ns) || differs(row.max_elapsed_ns, row.max_ns)) &&
      `These times are as they would be untraced; its calls really took ${duration(row.elapsed_ns)}, ` +
        `and the longest ${duration(row.max_elapsed_ns)}. `,
    row.parked_ns > 0 && `It was parked for ${duration(row.parked_ns)} of the total. `,
    row.demoted && `It was ${row.demoted} for a while, so only some of its calls were timed. `,
  ];
}

// Bars are 8 ns wide up to 64 ns, and then four to each doubling.
function barStart(place) {
  return place < 8 ? 8 * place : (4 + (place % 4)) * 2 ** (Math.floor(place / 4) + 2);
}

// Heights are on a scale of doublings too, so that a single slow call shows. A column has `step` bars. In a large one,
// each leads to a call that took so long.
function histogram(row, isLarge, step) {
  const bars = new Map();
  for (const [bar, calls] of groupsOf(2, row.histogram))
    bars.set(Math.floor(bar / step), (bars.get(Math.floor(bar / step)) ?? 0) + calls);
  const highest = Math.max(...bars.values());
  const node = element(isLarge ? "div.histogram.large" : "span.histogram");
  for (let place = Math.min(...bars.keys()); place <= Math.max(...bars.keys()); place++) {
    const [calls, least, most] = [bars.get(place) ?? 0, barStart(place * step), barStart((place + 1) * step) - 1];
    const lengths = `from ${duration(least)} to ${duration(most + 1)}`;
    const known = row.slowest.find((call) => call.corrected >= least && call.corrected <= most);
    const open = () => goToFound(known ?? findNext(row.name, { least, most }), `call ${lengths}`);
    const bar = element("i");
    bar.style.height = `${(100 * Math.log1p(calls)) / Math.log1p(highest)}%`;
    const column = node.appendChild(isLarge && calls ? button("button", bar, open) : bar);
    column.title = `${counted(calls, "call")} ${lengths}`;
  }
  const buttons = [...node.querySelectorAll("button")];
  stepThrough(buttons, buttons.at(-1));
  return node;
}

function spreadOf(row) {
  const [first, end] = [row.histogram[0], row.histogram.at(-2) + 1];
  const marks = [0, 0.25, 0.5, 0.75, 1].map((share) =>
    element("span", duration(barStart(Math.round(first + share * (end - first))))),
  );
  return element(
    "div",
    histogram(row, true, 1),
    element("div.scale", marks),
    element("div.faint", "Calls by duration, on logarithmic scales. Each bar leads to one."),
  );
}

function functionDetails(row) {
  row.plots ??=
    row.histogram.length > 0 && element("div.plots", spreadOf(row), row.timed_calls > 1 && trendOf(row.name));
  const slowest = row.slowest.map((call) => [" ", link(callAddress(call.id), duration(call.corrected))]);
  return [
    element(
      "p",
      row.where && `In ${row.source ?? row.where}. `,
      timeDetails(row),
      row.slowest.length > 0 && [slowestLink(row.name, "See its slowest call"), " · "],
      link(`callers/${row.name}`, "See its callers"),
      fromFeatures("functionLinks").map((make) => make(row.name) && [" · ", make(row.name)]),
    ),
    row.plots,
    slowest.length > 1 && element("p.slowest", "Its slowest calls:", slowest),
  ];
}

function functionsView() {
  const timed = (title, key, mark = "") => [title, (row) => timeOf(row, key, mark), null, key];
  const sampled = (title, key) => data.samples > 0 && [title, (row) => about(row[key]), null, key];
  function opener(row) {
    const node = button("button.name", names[row.name], () => remember(toggle(row)));
    node.setAttribute("aria-expanded", row === list.opened);
    return Object.assign(node, { id: `function-${row.name}` });
  }
  const columns = [
    ["Function", opener, "text", "name"],
    ["Where", (row) => element("span.faint", row.where, row.demoted && ` (${row.demoted})`), "text", "where"],
    sampled("Self CPU", "cpu_self_ns"),
    data.samples > 0 && ["±", (row) => element("span.faint", duration(row.cpu_error_ns))],
    sampled("Total CPU", "cpu_total_ns"),
    ["Calls", callsOf, null, "calls"],
    timed("Total", "total_ns", "≥ "),
    !data.samples && timed("Self", "self_ns"),
    data.functions[0]?.off_cpu_ns !== null && timed("Off CPU", "off_cpu_ns"),
    timed("p50", "p50_ns", "~"),
    timed("p99", "p99_ns", "~"),
    ["Slowest", slowestOf, null, "max_ns"],
    ["Durations", (row) => histogram(row, false, 3), "text"],
  ].filter(Boolean);
  const missing = data.functions_called - data.functions.length;
  const list = new SortedTable(columns, {
    order: data.samples ? "cpu_self_ns" : "self_ns",
    nameOf: (row) => names[row.name],
    value: (row, key) => (key === "calls" && !row.count_is_whole && row.estimated_calls) || row[key],
    details: functionDetails,
    remark: missing > 0 ? `; ${count(missing)} with less time are not in this page` : "",
  });
  list.rows = data.functions;

  function toggle(row) {
    list.opened = row === list.opened ? null : row;
    list.fill();
    document.getElementById(`function-${row.name}`)?.focus();
  }

  function open(address) {
    list.opened = functionsByName.get(address.place) ?? null;
    list.open(address);
    const shown = list.opened && document.getElementById(`function-${address.place}`);
    shown?.focus();
    shown?.scrollIntoView({ block: "center" });
  }

  const node = element(
    "section",
    element("div.tools", list.box, list.found, list.more),
    element("div.page.flush", list.node),
  );
  return { node, open, state: () => [list.opened?.name, list.fields()] };
}
