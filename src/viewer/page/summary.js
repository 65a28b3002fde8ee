// The first view: what stands out, and then the rest in brief. A finding is the content of a list item, or false.

const MOST_OUTLIERS = 10;

// A function's slowest call is none if it lies around the whole run, as an interpreter's call of the script does; if it is only the outermost of
// a recursion; or if many others were about as slow.
function isOutlier([call, ...others]) {
  const isAroundTheRun = call.events > data.events / 2 && call.end - call.start > (data.last_ns - data.first_ns) / 2;
  const isInside = (other) => other.track === call.track && other.start >= call.start && other.end <= call.end;
  return (
    !isAroundTheRun && !others.slice(0, 1).some(isInside) && !(others[MOST_OUTLIERS]?.corrected > call.corrected / 2)
  );
}

// One slow call makes its callers slow too, so a call that lies around or inside one that is listed is not.
function outlierFindings() {
  const found = [];
  const candidates = data.functions.filter(
    (row) =>
      row.calls >= 20 &&
      row.slowest.length > 0 &&
      !row.parked_ns &&
      row.max_ns >= Math.max(20 * row.p99_ns, 1e6) &&
      isOutlier(row.slowest),
  );
  for (const row of candidates.sort((a, b) => b.max_ns - a.max_ns)) {
    const [{ start, end }] = row.slowest;
    if (found.length < 3 && found.every(({ slowest: [other] }) => end <= other.start || start >= other.end))
      found.push(row);
  }
  return found.map((row) => {
    const [call] = row.slowest;
    return [
      functionLink(row.name),
      ` usually takes ${duration(row.p50_ns)}, but one of its ${callsOf(row)} calls took ${duration(call.corrected)}`,
      differs(call.end - call.start, call.corrected) && `, or ${duration(call.end - call.start)} with the probes' cost`,
      ". ",
      slowestLink(row.name, "See that call"),
    ];
  });
}

function detailFinding() {
  return (
    data.omitted > 0 && [
      `To fit in one file, the timeline merges or leaves out ${count(data.omitted)} short spans. `,
      serveAdvice(),
    ]
  );
}

function cpuFinding() {
  const row = largestBy(data.functions, (candidate) => candidate.cpu_self_ns);
  return [
    functionLink(row.name),
    ` uses the most CPU time of its own: about ${duration(row.cpu_self_ns)}, give or take ` +
      `${duration(row.cpu_error_ns)}, or ${percent(row.cpu_self_ns, data.cpu_ns)}. `,
    link(`callers/${row.name}`, "See its callers"),
  ];
}

function hotFinding() {
  const row = largestBy(data.functions, (candidate) => candidate.self_ns);
  return (
    row?.self_ns > 0 && [
      functionLink(row.name),
      ` has the most time of its own: ${duration(row.self_ns)}, or ` +
        `${percent(row.self_ns, data.self_ns)}, in ${counted(row.calls, "call")}. `,
      link(`callers/${row.name}`, "See its callers"),
    ]
  );
}

function sleepFinding() {
  const outermost = largestBy(data.functions, (row) => row.off_cpu_ns);
  return (
    outermost?.off_cpu_ns > outermost?.total_ns / 5 && [
      functionLink(outermost.name),
      ` spent ${percent(outermost.off_cpu_ns, outermost.total_ns)} of its ${duration(outermost.total_ns)} off the CPU. `,
      slowestLink(outermost.name, "See why"),
    ]
  );
}

function costFinding() {
  const busiest = largestBy(data.functions, (row) => row.calls);
  const cost = data.calls * data.probe_cost_ns;
  return (
    !data.raw &&
    busiest?.total_ns !== null &&
    !busiest?.demoted &&
    cost > Math.max(data.self_ns / 2, 1e6) && [
      `Probes took about ${duration(cost)}. That is taken out of the tables and the flame graph, but is in the timeline. `,
      functionLink(busiest.name),
      ` made ${percent(busiest.calls, data.calls)} of the calls; `,
      element("code", "weft record --budget 5%"),
      " leaves such functions out.",
    ]
  );
}

function hottestTable() {
  const [key, whole] = data.samples ? ["cpu_self_ns", data.cpu_ns] : ["self_ns", data.self_ns];
  const hottest = [...data.functions].sort((a, b) => b[key] - a[key]).slice(0, 10);
  const share = ["Share", (row) => percent(row[key], whole)];
  const times = data.samples
    ? [
        ["Self CPU", (row) => about(row.cpu_self_ns)],
        ["±", (row) => element("span.faint", duration(row.cpu_error_ns))],
        share,
        ["Total CPU", (row) => about(row.cpu_total_ns)],
      ]
    : [["Self", (row) => duration(row.self_ns)], share, ["Total", (row) => duration(row.total_ns)]];
  const columns = [
    ["Function", (row) => functionLink(row.name), "text"],
    ["", (row) => meter(row[key], hottest[0][key])],
    ...times,
    ["Calls", callsOf],
    ["Slowest", slowestOf],
  ];
  return [
    element("h2", data.samples ? "Most CPU time of their own" : "Most time of their own"),
    table(columns, hottest),
    data.samples > 0 &&
      element("p.faint", "~ is an estimate, whose ± holds 19 times in 20. ≥ covers only the calls that probes saw."),
  ];
}

function summaryView() {
  const find = (list) => fromFeatures(list).map((finding) => finding());
  const alarms = [...find("alarms"), ...data.caveats.map((text) => `Note: ${text}.`), ...find("warnings")];
  const findings = [
    data.snapshot && `This snapshot was taken because ${data.snapshot}.`,
    comparisonFinding(),
    ...find("findings"),
    ...outlierFindings(),
    data.samples ? cpuFinding() : hotFinding(),
    sleepFinding(),
    costFinding(),
    detailFinding(),
  ];
  const items = [
    alarms.filter(Boolean).map((item) => element("li.alarm", item)),
    findings.filter(Boolean).map((item) => element("li", item)),
  ].flat();
  const facts = [
    ["Duration", duration(Math.max(data.to_ns - data.from_ns, 0))],
    ["Calls", count(data.calls)],
    ["Functions", count(data.functions_called)],
    ["Threads", count(data.threads)],
    data.samples > 0 && ["Samples", count(data.samples)],
    data.samples > 0 && ["CPU time", about(data.sampled_ns)],
    data.weft_cpu_ns > 0 && ["CPU time in probes", about(data.weft_cpu_ns)],
    ...fromFeatures("facts"),
  ].filter(Boolean);
  const node = element(
    "section",
    element(
      "div.page",
      element("h2", "What stands out"),
      items.length ? element("ul.findings", items) : element("p", "Nothing: the trace has no calls."),
      element("h2", "The recording"),
      element(
        "dl.facts",
        facts.map(([title, value]) => element("div", element("dt", title), element("dd", value))),
      ),
      element(
        "p.faint",
        element("code", data.command),
        ` on ${data.host} at ${data.started.slice(0, 19).replace("T", " ")} UTC. `,
        "This page is from ",
        element("code", ["weft", ...data.made_with].join(" ")),
        ".",
      ),
      data.notices.map((text) => element("p.faint", sentence(text || " "))),
      data.functions.length > 0 && hottestTable(),
    ),
  );
  return { node };
}
