// The table of functions, each with the spread of its durations.

const ROWS_AT_ONCE = 100;

function callsOf(row) {
  if (row.count_is_whole) return count(row.calls);
  if (row.estimated_calls === undefined) return row.calls ? `≥ ${count(row.calls)}` : "–";
  const error = Math.ceil((100 * row.estimated_calls_error) / Math.max(row.estimated_calls, 1));
  return `~${count(Number(row.estimated_calls.toPrecision(3)))} ± ${error}%`;
}

// A time that covers only the timed calls of a demoted function gets the mark.
function timeOf(row, key, mark) {
  return `${row.demoted && row[key] !== null ? mark : ""}${duration(row[key])}`;
}

function slowestOf(row) {
  const text = timeOf(row, "max_ns", "≥ ");
  return slowestLink(row.name, text) || text;
}

// Whether weft's cost is a large part of an elapsed time.
function differs(elapsed, corrected) {
  return corrected !== null && elapsed - corrected >= Math.max(elapsed / 10, 1e5);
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

// Heights are on a scale of doublings too, so that a single slow call shows. A column has `step` bars.
function histogram(row, tag, step) {
  const bars = new Map();
  for (let at = 0; at < row.histogram.length; at += 2) {
    const place = Math.floor(row.histogram[at] / step);
    bars.set(place, (bars.get(place) ?? 0) + row.histogram[at + 1]);
  }
  const most = Math.max(...bars.values());
  const node = element(tag);
  for (let place = Math.min(...bars.keys()); place <= Math.max(...bars.keys()); place++) {
    const [calls, column] = [bars.get(place) ?? 0, node.appendChild(element("i"))];
    column.style.height = `${(100 * Math.log1p(calls)) / Math.log1p(most)}%`;
    column.title = `${counted(calls, "call")} from ${duration(barStart(place * step))} to ${duration(barStart((place + 1) * step))}`;
  }
  return node;
}

function functionDetails(row) {
  const [first, end] = [row.histogram[0], row.histogram.at(-2) + 1];
  const marks = [0, 0.25, 0.5, 0.75, 1].map((share) =>
    element("span", duration(barStart(Math.round(first + share * (end - first))))),
  );
  return [
    element(
      "p",
      row.where && `In ${row.where}. `,
      timeDetails(row),
      slowestCalls.has(row.name) && [slowestLink(row.name, "See its slowest call"), " · "],
      link(`flame/${row.name}`, "See its callers"),
    ),
    row.histogram.length > 0 && [
      histogram(row, "div.histogram.large", 1),
      element("div.scale", marks),
      element("div.faint", "Calls by duration. Both scales are logarithmic."),
    ],
  ];
}

function functionsView() {
  let order = data.samples ? "cpu_self_ns" : "self_ns";
  let [ascending, limit, matches, opened] = [false, ROWS_AT_ONCE, null, null];
  const timed = (title, key, mark = "") => [title, (row) => timeOf(row, key, mark), null, key];
  const sampled = (title, key) => data.samples > 0 && [title, (row) => about(row[key]), null, key];
  const columns = [
    [
      "Function",
      (row) =>
        Object.assign(
          button("button.name", names[row.name], () => toggle(row)),
          { id: `function-${row.name}`, ariaExpanded: row === opened },
        ),
      "text",
      "name",
    ],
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
    ["Durations", (row) => histogram(row, "span.histogram", 3), "text"],
  ].filter(Boolean);
  const titles = columns.map(([title, , kind, key]) =>
    element(kind ? "th.text" : "th", key ? button("button", title, () => sortBy(key, kind)) : title),
  );
  const [body, found] = [element("tbody"), element("span.found.faint")];
  const more = button("button", "Show more", () => fill((limit *= 3)));

  function fill() {
    const figure = (row) => (order === "calls" && !row.count_is_whole && row.estimated_calls) || row[order];
    const value = (row) => (order === "name" ? names[row.name] : figure(row));
    const rows = data.functions
      .filter((row) => !matches || matches[row.name])
      .sort((a, b) => (value(a) < value(b) ? 1 : value(a) > value(b) ? -1 : 0) * (ascending ? -1 : 1));
    const shown = rows.filter((row, index) => index < limit || row === opened);
    body.replaceChildren(
      ...shown.flatMap((row) => [
        tableRow(columns, row),
        ...(row !== opened
          ? []
          : [element("tr.detail", Object.assign(element("td", functionDetails(row)), { colSpan: columns.length }))]),
      ]),
    );
    titles.forEach(
      (title, i) => (title.ariaSort = columns[i][3] !== order ? null : ascending ? "ascending" : "descending"),
    );
    more.hidden = shown.length === rows.length;
    found.textContent =
      `${count(shown.length)} of ${counted(rows.length, "function")}` +
      (data.functions_called > data.functions.length
        ? `; ${count(data.functions_called - data.functions.length)} with less time are not in this page`
        : "");
  }

  function sortBy(key, isText) {
    ascending = key === order ? !ascending : Boolean(isText);
    order = key;
    fill();
  }

  function toggle(row) {
    opened = row === opened ? null : row;
    fill();
    document.getElementById(`function-${row.name}`)?.focus();
  }

  const box = searchBox("Search functions", (search) => fill((matches = matchNames(search))));
  const open = (place) => {
    if (!place || !functionsByName.has(Number(place))) return;
    [box.value, matches, opened] = ["", null, null];
    toggle(functionsByName.get(Number(place)));
    document.activeElement.scrollIntoView({ block: "center" });
  };
  fill();
  const node = element(
    "section",
    element("div.tools", box, found, more),
    element("div.page.flush", element("table", element("thead", element("tr", titles)), body)),
  );
  return { node, open };
}
