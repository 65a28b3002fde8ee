// A function's calls over time. Each period has a line from its shortest call to its longest, and the longest is a link.

const TREND_TICKS = 5;

async function fetchTrend(name) {
  const { trends } = data.served ? await ask("trend", { names: name }) : data;
  const cells = trends.functions.find((row) => row.name === name)?.cells;
  const period = ([calls, least, most, end, id], index) => {
    const [from, to] = trends.edges.slice(index, index + 2);
    return { calls, least, most, end, id, from, to, rate: calls / Math.max(to - from, 1) };
  };
  return cells && { edges: trends.edges, periods: [...groupsOf(5, cells)].map(period).filter(({ calls }) => calls) };
}

// Only one mark is a stop for Tab, and the arrows go on from there.
function stepThrough(marks, first) {
  for (const [index, mark] of marks.entries()) {
    mark.tabIndex = mark === first ? 0 : -1;
    mark.onkeydown = (event) => {
      const next = marks[index + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? NaN)];
      if (next) event.preventDefault(next.focus());
    };
  }
}

function plotTrend({ edges, periods }) {
  const [from, to] = [edges[0], Math.max(edges.at(-1), edges[0] + 1)];
  const worst = largestBy(periods, (period) => period.most);
  const bottom = Math.log(Math.max(Math.min(...periods.map((period) => period.least)), 1));
  const top = Math.max(Math.log(Math.max(worst.most, 1)), bottom + 1);
  const fastest = Math.max(...periods.map((period) => period.rate));
  const across = (ns) => (100 * (clamp(ns, from, to) - from)) / (to - from);
  const up = (ns) => (100 * (Math.log(Math.max(ns, 1)) - bottom)) / (top - bottom);
  const placed = (node, style) => {
    for (const [key, value] of Object.entries(style)) node.style[key] = `${value}%`;
    return node;
  };
  const column = (period) => ({ left: across(period.from), width: across(period.to) - across(period.from) });
  const marks = periods.map((period) => {
    const mark = link(callAddress(period.id, { near: !data.served && period.end }));
    mark.title = `${duration(period.most)}, the longest of ${counted(period.calls, "call")} around ${moment(period.end, period.to - period.from)}`;
    mark.setAttribute("aria-label", mark.title);
    return placed(mark, { left: across(period.end), bottom: up(period.most) });
  });
  stepThrough(marks, marks[periods.indexOf(worst)]);
  const shares = [...Array(TREND_TICKS).keys()].map((tick) => tick / (TREND_TICKS - 1));
  return [
    element(
      "div.trend",
      periods.map((period) =>
        placed(element("i"), {
          ...column(period),
          bottom: up(period.least),
          height: up(period.most) - up(period.least),
        }),
      ),
      [0, 0.5, 1].map((share) =>
        placed(element("span", duration(Math.round(Math.exp(bottom + share * (top - bottom))))), {
          bottom: 100 * share,
        }),
      ),
      marks,
    ),
    element(
      "div.trend.rates",
      element("span", "calls"),
      periods.map((period) =>
        placed(element("i"), { ...column(period), bottom: 0, height: (100 * period.rate) / fastest }),
      ),
    ),
    element(
      "div.scale",
      shares.map((share) => element("span", moment(from + share * (to - from), (to - from) / 20, to))),
    ),
    element("div.faint", "Calls over time, from shortest to longest. Click a dot to see that call."),
  ];
}

function trendOf(name) {
  const node = element("div.over-time");
  whileBusy(async () => {
    const trend = await fetchTrend(name);
    if (trend?.periods.length) node.append(...plotTrend(trend));
    else if (!trend) node.append(element("p.faint", "Its calls over time are not in this file. ", serveAdvice()));
  });
  return node;
}
