// The views of calls that were slow, and why. Their data is the JSON of `weft why`. Only the server gives paths.

const MOST_PIECES = 200;

function callLink(call, label) {
  return link(windowAddress(call.start_ns, call.duration_ns, { call: call.id }), label);
}

function explanation(call, label) {
  const most = Math.max(...call.causes.map((cause) => cause.excess_ns));
  return [
    element("h2", element("span.name", inert(call.name)), ` at ${duration(call.start_ns)}`),
    element("p", inert(call.summary), " ", callLink(call, label)),
    table(
      [
        ["Excess", (cause) => duration(cause.excess_ns)],
        ["", (cause) => meter(cause.excess_ns, most)],
        ["State", (cause) => cause.state, "text"],
        ["Where", (cause) => element("span.name", inert(cause.description)), "text"],
      ],
      call.causes,
    ),
  ];
}

function whyView() {
  return {
    node: element(
      "section",
      element(
        "div.page",
        data.why.calls.map((call) => explanation(call, "See its path")),
      ),
    ),
  };
}

function pathTable(call) {
  const longest = [...call.path].sort((a, b) => b.duration_ns - a.duration_ns).slice(0, MOST_PIECES);
  return [
    element(
      "h2",
      "Its critical path",
      longest.length < call.path.length && `: the ${longest.length} longest of ${count(call.path.length)} pieces`,
    ),
    table(
      [
        ["Time", (piece) => duration(piece.duration_ns)],
        ["", (piece) => meter(piece.duration_ns, call.duration_ns, piece.start_ns - call.start_ns)],
        ["Who", (piece) => taskLink(piece, piece.duration_ns)],
        ["State", (piece) => piece.state, "text"],
        [
          "Stack, innermost first",
          (piece) => element("span.name", piece.stack.slice(-6).reverse().join(" < ")),
          "text",
        ],
      ],
      longest.sort((a, b) => a.start_ns - b.start_ns),
    ),
  ];
}

function pathView() {
  const [page, answers] = [element("div.page"), new Map()];
  const show = (...content) => page.replaceChildren(element("div", content));
  async function open({ place: id }) {
    const held = data.why?.calls.find((call) => call.id === id);
    if (!data.served && held) return show(explanation(held, "See its path"));
    const command = element("code", `weft why --call ${id} ${data.trace}`);
    if (!data.served) return show(element("p", "This file lacks that call's path, which ", command, " gives."));
    show(element("p", "Reading the whole trace, as ", command, " does."));
    if (!answers.has(id)) answers.set(id, (await ask("path", { id })).calls[0]);
    const call = answers.get(id);
    if (readAddress().place === id) show(explanation(call, "See it in the timeline"), pathTable(call));
  }
  return { node: element("section", page), open: (address) => whileBusy(() => open(address)) };
}

function slowCallFinding() {
  const call = data.why?.calls[0];
  return call && [inert(call.summary), " ", callLink(call, "See its path"), ", or ", link("why", "its causes")];
}

KINDS[PATH] = ["on a critical path", 300, 75];

features.push({
  views: [
    data.why?.calls.length > 0 && { key: "why", title: "Why", build: whyView },
    { key: "path", under: "timeline", build: pathView },
  ],
  callLinks: [(call) => link(`path/${call.id}`, "Its critical path")],
  warnings: [slowCallFinding],
});
