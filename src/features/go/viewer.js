// The views of collections and of cgo. Their data is the JSON of `weft gc` and `weft cgo`.

function goroutineName(row) {
  const labels = Object.entries(row.labels).map(([key, value]) => `${key}=${value}`);
  return element("span.name", `goroutine ${row.id} (${[row.function ?? "unknown", ...labels].join(", ")})`);
}

function collectionsView() {
  const { cycles, goroutines, cycle_count: all } = data.gc;
  const timed = (title, key) => [title, (row) => duration(row[key])];
  const lengthOf = (cycle) => cycle.sweep_termination_ns + cycle.mark_ns + cycle.mark_termination_ns;
  const longest = Math.max(...cycles.map((cycle) => cycle.pause_ns));
  const node = element(
    "section",
    element(
      "div.page",
      element("h2", "Goroutines, by how long the collector took to suspend them"),
      table(
        [
          ["Goroutine", goroutineName, "text"],
          timed("Suspending", "suspend_ns"),
          timed("Longest", "longest_suspend_ns"),
          ["Signals", (row) => count(row.signals)],
          timed("Stack scans", "scan_ns"),
          timed("Assisting", "assist_ns"),
          ["Held up in", (row) => element("span.name", row.held_up_in), "text"],
        ],
        goroutines.slice(0, 10),
      ),
      element(
        "h2",
        cycles.length < all
          ? `The ${cycles.length} of ${count(all)} collections with the longest pauses`
          : "Collections",
      ),
      table(
        [
          ["Cycle", (cycle) => cycle.number],
          [
            "At",
            (cycle) =>
              cycle.start_ns === null ? "–" : windowLink(cycle.start_ns, lengthOf(cycle), duration(cycle.start_ns)),
          ],
          timed("World stopped", "pause_ns"),
          ["", (cycle) => meter(cycle.pause_ns, longest), "text"],
          timed("Mark", "mark_ns"),
          timed("Sweep", "sweep_ns"),
          timed("Suspending", "suspend_ns"),
          timed("Stack scans", "scan_ns"),
          timed("Assisting", "assist_ns"),
        ],
        cycles,
      ),
    ),
  );
  return { node };
}

function waterfall(crossing) {
  let before = 0;
  const stages = crossing.stages.map((stage) => ({ ...stage, before: (before += stage.usual_ns) - stage.usual_ns }));
  return [
    element(
      "h2",
      crossing.direction === "c-to-go" ? "C to Go: " : "Go to C: ",
      element("span.name", crossing.function),
    ),
    element(
      "p",
      `${counted(crossing.calls, "call")}, usually of ${duration(crossing.usual_ns)} ± ${duration(crossing.usual_error_ns)}.`,
    ),
    table(
      [
        ["Stage", (stage) => element("span.name", "\u00a0".repeat(Math.min(stage.depth, 16)), stage.name), "text"],
        ["Waterfall", (stage) => meter(stage.usual_ns, before, stage.before), "text"],
        ["Usually", (stage) => duration(stage.usual_ns)],
        ["±", (stage) => duration(stage.usual_error_ns)],
        ["Total", (stage) => duration(stage.self_ns)],
        ["Calls", (stage) => count(stage.calls)],
      ],
      stages,
    ),
  ];
}

function cgoView() {
  return {
    node: element(
      "section",
      element(
        "div.page",
        data.crossings.map(waterfall),
        element("p.faint", "The usual time leaves out first calls from C, and each stage's slowest hundredth."),
      ),
    ),
  };
}

function pauseFinding() {
  const cycle = largestBy(data.gc?.cycles ?? [], (row) => row.pause_ns);
  return (
    cycle?.pause_ns >= 1e6 && [
      `A collection stopped the world for ${duration(cycle.pause_ns)}. `,
      link("collections", "See the collections"),
    ]
  );
}

function suspensionFinding() {
  const worst = data.gc?.goroutines[0];
  return (
    worst?.longest_suspend_ns >= 1e6 && [
      "The collector waited up to ",
      duration(worst.longest_suspend_ns),
      " to suspend ",
      goroutineName(worst),
      worst.held_up_in && [", held up in ", element("span.name", worst.held_up_in)],
      ". ",
      link("collections", "See the collections"),
    ]
  );
}

KINDS[SUSPENSION] = ["for the collector", 285, 65];
KINDS[PHASE] = ["collection", 285, 65];
KINDS[PAUSE] = ["pause", 2, 90];

features.push({
  views: [
    data.gc?.cycles.length > 0 && { key: "collections", title: "Collections", build: collectionsView },
    data.crossings?.length > 0 && { key: "cgo", title: "cgo", build: cgoView },
  ],
  findings: [suspensionFinding, pauseFinding],
  facts: [
    data.goroutines > 0 && ["Goroutines", count(data.goroutines)],
    data.gc && ["Collections", count(data.gc.cycle_count)],
  ],
});
