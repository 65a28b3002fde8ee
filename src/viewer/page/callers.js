// Who called a function: the first level of `weft tree --callers`.

function callersOf(row) {
  const callers = [...groupsOf(5, row.callers)].map(([name, calls, total, self, cpu]) => ({
    name,
    calls,
    total,
    self,
    cpu,
  }));
  const weight = (caller) => (data.samples ? caller.cpu : caller.total);
  const whole = callers.reduce((sum, caller) => sum + weight(caller), 0);
  const callerLink = ({ name }) => {
    if (name < 0) return element("span.faint", "No traced caller");
    const text = element("span.name", names[name]);
    return functionsByName.has(name) ? link(`callers/${name}`, text) : text;
  };
  const columns = [
    ["Caller", callerLink, "text"],
    ["", (caller) => meter(weight(caller), whole)],
    data.samples > 0 && ["CPU time", (caller) => sampledTime(caller.cpu).replace(" of CPU time", "")],
    [row.demoted ? "Timed calls" : "Calls", (caller) => count(caller.calls)],
    ["Total", (caller) => duration(caller.total)],
    ["Self", (caller) => duration(caller.self)],
  ].filter(Boolean);
  return [
    element("h2", "The callers of ", element("span.name", names[row.name])),
    element(
      "p",
      "Each row has the calls that came from there, and their time. A total leaves out calls that lie inside another of " +
        "the same function. ",
      row.caller_count > callers.length && `These are the ${callers.length} heaviest of ${count(row.caller_count)}. `,
      link(`functions/${row.name}`, "See its figures"),
      " · ",
      link(`flame/${row.name}`, "See it in the flame graph"),
    ),
    table(
      columns,
      callers.sort((a, b) => weight(b) - weight(a)),
    ),
  ];
}

function callersView() {
  const page = element("div.page");
  function open({ place }) {
    const row = functionsByName.get(place);
    page.replaceChildren(element("div", row ? callersOf(row) : element("p", "This trace has no such function.")));
  }
  return { node: element("section", page), open };
}
