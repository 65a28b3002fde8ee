// A function's source and instructions, with their CPU time: what `weft annotate` prints.

const annotationsByName = new Map((data.annotations ?? []).map((annotation) => [annotation.name, annotation]));

// A row of its own names each file, and one of dots stands for what is left out.
function listing(annotation, rows, columns) {
  const ifHot = (cell) => (row) => row.own > 0 && cell(row);
  const most = Math.max(1, ...rows.map((row) => row.own));
  const text = (row) => element(row.own === most ? "b.code" : row.isRemark ? "span.faint" : "span.code", row.text);
  const remark = (words) => words && { text: words, isRemark: true };
  return table(
    [
      ["", ifHot((row) => meter(row.own, annotation.own))],
      ["Self", ifHot((row) => percent(row.own, annotation.own))],
      ...columns,
      ["", text, "text"],
    ],
    rows.flatMap((row) => [remark(row.file), remark(row.gap && "…"), row]).filter(Boolean),
  );
}

function sourceOf(annotation) {
  const lines = listing(annotation, annotation.lines, [
    ["Total CPU", (row) => row.total > 0 && about(row.total)],
    ["Line", (row) => element("span.faint", row.line)],
  ]);
  const instructions = listing(annotation, annotation.instructions, [
    ["Line", (row) => element("span.faint", row.line || "")],
    ["Address", (row) => element("span.faint", row.address?.toString(16))],
  ]);
  const part = (title, rows, node, problem, hasMore) =>
    (rows.length > 0 || problem) && [
      element("h3", title),
      problem && element("p.faint", problem),
      rows.length > 0 && node,
      hasMore && element("p.faint", "These are the hottest. ", element("code", "weft annotate"), " has them all."),
    ];
  return [
    element("h2", "The source of ", element("span.name", names[annotation.name])),
    element(
      "p",
      `Shares are of the ${about(annotation.own)} in its own code, which includes what was inlined in it. `,
      annotation.lines.length === 0 && "The trace has no lines for it. ",
      link(`functions/${annotation.name}`, "See its figures"),
    ),
    part("By line", annotation.lines, lines, annotation.lines_problem, annotation.has_more_lines),
    part(
      "By instruction",
      annotation.instructions,
      instructions,
      annotation.instructions_problem,
      annotation.has_more_instructions,
    ),
  ];
}

function sourceView() {
  const page = element("div.page");
  function open({ place }) {
    const annotation = annotationsByName.get(place);
    page.replaceChildren(
      element("div", annotation ? sourceOf(annotation) : element("p", "This page lacks that source.")),
    );
  }
  return { node: element("section", page), open };
}

features.push({
  views: [{ key: "source", under: "functions", build: sourceView }],
  functionLinks: [(name) => annotationsByName.has(name) && link(`source/${name}`, "Its source")],
});
