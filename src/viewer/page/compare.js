// Two traces compared. Its data is the JSON of `weft diff`.

const MEASURES = {
  total: ["Total", "total_ns", duration],
  self: ["Self", "self_ns", duration],
  mean: ["Mean", "mean_ns", duration],
  p50: ["p50", "p50_ns", duration],
  p99: ["p99", "p99_ns", duration],
  calls: ["Calls", "calls", count],
  cpu: ["Self CPU", "cpu_self_ns", (ns) => (ns === null ? "–" : about(ns))],
};

// Its value in the earlier trace and in this one, and the change, which is 0 unless both are known.
function changeOf(row, measure) {
  const [before, after] = ["old", "new"].map((side) => row[`${side}_${MEASURES[measure][1]}`]);
  const change = before === null || after === null ? 0 : after - before;
  const isWithinError = measure === "cpu" && Math.abs(change) <= Math.hypot(row.old_cpu_error_ns, row.new_cpu_error_ns);
  return { before, after, change, isWithinError };
}

function changeText({ before, after, change, isWithinError }, format) {
  if (before === null || after === null) return "–";
  const sign = change < 0 ? "−" : "+";
  const share = before ? ` (${sign}${percent(Math.abs(change), before)})` : "";
  return `${sign}${format(Math.abs(change))}${share}${isWithinError ? ", within the error" : ""}`;
}

let numbersByName;

function comparedName(row) {
  numbersByName ??= new Map(data.functions.map(({ name }) => [names[name], name]).reverse());
  const number = numbersByName.get(inert(row.name));
  return number === undefined ? element("span.name", row.name) : functionLink(number);
}

function comparisonFinding() {
  if (!data.comparison?.functions.length) return false;
  const measure = data.comparison.by === "total" ? "self" : data.comparison.by;
  const row = largestBy(data.comparison.functions, (each) => Math.abs(changeOf(each, measure).change));
  const [title, , format] = MEASURES[measure];
  return [
    `Against ${data.comparison.old}, the largest change in ${title} is in `,
    comparedName(row),
    `: ${changeText(changeOf(row, measure), format)}. `,
    link(addressOf("compare", { by: measure }), "See the comparison"),
  ];
}

function compareView() {
  let [measure, largest] = [data.comparison.by, 1];
  const figure = (key) => (row) => MEASURES[measure][2](changeOf(row, measure)[key]);
  const changeMeter = (row) => {
    const { change } = changeOf(row, measure);
    const bar = meter(Math.abs(change), 2 * largest, largest + Math.min(change, 0));
    bar.classList.toggle("worse", change > 0);
    return bar;
  };
  const columns = [
    ["Function", comparedName, "text", "name"],
    ["Earlier", figure("before"), null, "before"],
    ["Now", figure("after"), null, "after"],
    ["Change", (row) => changeText(changeOf(row, measure), MEASURES[measure][2]), null, "size"],
    ["", changeMeter],
    ["Earlier calls", (row) => count(row.old_calls)],
    ["Calls now", (row) => count(row.new_calls)],
    ["", (row) => element("span.faint", row.status !== "both" && row.status), "text"],
  ];
  const list = new SortedTable(columns, {
    order: "size",
    nameOf: (row) => inert(row.name),
    value: (row, key) => (key === "size" ? Math.abs(changeOf(row, measure).change) : changeOf(row, measure)[key]),
    remark: `, against ${inert(data.comparison.old)}`,
  });
  list.rows = data.comparison.functions;
  const isKnown = (key) => list.rows.some((row) => changeOf(row, key).after !== null);
  const choices = Object.keys(MEASURES).filter((key) => key === measure || isKnown(key));
  const menu = element(
    "select",
    choices.map((key) => Object.assign(element("option", MEASURES[key][0]), { value: key })),
  );
  menu.setAttribute("aria-label", "What to compare");
  const choose = (key) => {
    menu.value = measure = choices.includes(key) ? key : data.comparison.by;
    largest = list.rows.reduce((most, row) => Math.max(most, Math.abs(changeOf(row, measure).change)), 1);
  };
  menu.onchange = () => remember(list.fill(choose(menu.value)));
  const node = element(
    "section",
    element("div.tools", list.box, menu, list.found, list.more),
    element("div.page.flush", list.node),
  );
  return {
    node,
    open: (address) => list.open(address, choose(address.text("by"))),
    state: () => [null, { by: measure !== data.comparison.by && measure, ...list.fields() }],
  };
}
