// What the timeline says of a span.

const MOST_WAITS = 3;

function mergedDetails(span, group) {
  const listed = span.shares.reduce((sum, share) => sum + share.ns, 0);
  const times = span.shares.map((share) => `${names[share.name]} ${duration(share.ns)}`);
  if (span.corrected > listed) times.push(`others ${duration(span.corrected - listed)}`);
  const [isOfCalls, length] = [span.kind <= INHERITED, span.end - span.start];
  return [
    [
      span.count > 1 && "Mostly ",
      element("span.name", names[span.name]),
      !isOfCalls && KINDS[span.kind][0] !== names[span.name] && ` (${KINDS[span.kind][0]})`,
      functionLinks(span.name),
    ],
    `${counted(span.count, isOfCalls ? "short call" : "short span")} within ${duration(length)} from ` +
      `${moment(span.start, length / 10)}, in ${group.title}: ${times.join(", ")}`,
    element("span.faint", zoomAdvice(isOfCalls ? "Those calls, and any inside them," : "Those spans")),
  ];
}

function zoomAdvice(what) {
  return data.served ? `${what} show as you zoom in.` : [`${what} are not in this file. `, serveAdvice()];
}

// The time by name for which a call's task was not running, as far as the timeline has it.
function waitsOf(call, timeline, group) {
  const times = new Map();
  const add = (name, kind, ns) => {
    const isWait = kind >= WAIT && kind <= SUSPENSION && kind !== RUNNING;
    const label = KINDS[kind][0] === names[name] ? names[name] : `${names[name]} (${KINDS[kind][0]})`;
    if (isWait && ns > 0) times.set(label, (times.get(label) ?? 0) + ns);
  };
  if (call.start < timeline.from || call.end > timeline.to) return null;
  let isRough = false;
  for (const row of group.tracks.flatMap((track) => (track.lane ? track.rows : []))) {
    for (let index = firstFrom(row, call.start); row.starts[index] < call.end; index++) {
      const overlap = Math.min(row.ends[index], call.end) - Math.max(row.starts[index], call.start);
      if (!row.counts[index]) add(row.names[index], row.kinds[index], overlap);
      else if (overlap === row.ends[index] - row.starts[index])
        for (const share of timeline.sharesOf(row, index)) add(share.name, share.kind, share.ns);
      isRough ||= row.counts[index] > 0;
    }
  }
  const longest = [...times].sort((a, b) => b[1] - a[1]).slice(0, MOST_WAITS);
  const list = longest.map(([label, ns]) => `${duration(ns)} in ${label}`).join(", ");
  return list && `Waited ${isRough ? "at least " : ""}${list}. `;
}

function stepToCall(call, backwards) {
  const absence = `${backwards ? "earlier" : "later"} call of ${names[call.name]}`;
  return goToFound(findNext(call.name, { other: call, backwards }), absence);
}

function callActions(call, timeline) {
  const action = (label, key, onclick) => Object.assign(button("button.link", label, onclick), { title: `Key ${key}` });
  const caller = call.parent || timeline.callerOf(call)?.id;
  const which = hasEveryCall(call.name) ? "call" : "in this file";
  return [
    action(`Previous ${which}`, "[", () => stepToCall(call, true)),
    action(`Next ${which}`, "]", () => stepToCall(call, false)),
    Boolean(caller) && link(callAddress(caller), "Its caller"),
    fromFeatures("callLinks").map((make) => make(call)),
  ];
}

// The first time is the one on the screen, and the second the one in the tables.
function lengthOf(span) {
  const length = span.end - span.start;
  const isCorrected = span.id && !data.raw && duration(span.corrected) !== duration(length);
  return duration(length) + (isCorrected ? `, or ${duration(span.corrected)} without the probes' cost,` : "");
}

// Only one that `isChosen` gets what takes some work.
function spanDetails(span, timeline, isChosen) {
  const group = timeline.groups.get(timeline.tracks.get(span.track)?.group);
  if (span.count) return mergedDetails(span, group);
  const length = span.end - span.start;
  const hasLength = length > 0 || span.id;
  const source = span.id && functionsByName.get(span.name)?.source;
  const exactly = isChosen && span.id && `Call ${span.id}: start ${span.start} ns, elapsed ${length} ns`;
  return [
    [
      element("span.name", names[span.name]),
      span.kind !== CALL && KINDS[span.kind][0] !== names[span.name] && ` (${KINDS[span.kind][0]})`,
      source && element("span.faint", ` ${source}`),
      functionLinks(span.name),
      isChosen && span.kind === CALL && callActions(span, timeline),
    ],
    [
      hasLength ? `${lengthOf(span)} from ` : "At ",
      moment(span.start, length / 10),
      group ? `, in ${group.title}. ` : ". ",
      isChosen && span.id && group && waitsOf(span, timeline, group),
    ],
    span.note && element("span.name", span.note),
    element(
      "span.faint",
      exactly && `${exactly}, duration ${span.corrected} ns. `,
      span.isFolded && zoomAdvice("The calls inside it"),
    ),
  ].filter(Boolean);
}
