// The view of calls that were slow, and why. Its data is the JSON of `weft why`, without the paths.

function callLink(call, label) {
  return windowLink(call.start_ns, call.duration_ns, label);
}

function explanation(call) {
  const most = Math.max(...call.causes.map((cause) => cause.excess_ns));
  return [
    element("h2", element("span.name", inert(call.name)), ` at ${duration(call.start_ns)}`),
    element("p", inert(call.summary), " ", callLink(call, "See its path")),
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
  return { node: element("section", element("div.page", data.why.calls.map(explanation))) };
}

function slowCallFinding() {
  const call = data.why?.calls[0];
  return call && [inert(call.summary), " ", callLink(call, "See its path"), ", or ", link("why", "its causes")];
}

KINDS[PATH] = ["on a critical path", 300, 75];

features.push({
  views: [data.why?.calls.length > 0 && { key: "why", title: "Why", build: whyView }],
  warnings: [slowCallFinding],
});
