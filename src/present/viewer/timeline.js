// Threads and other tasks over time. The numbers here are those of present/span.h.

const [PROCESS, THREAD, RUNTIME_TASK] = [0, 1, 2];
const [
  CALL,
  INHERITED,
  WAIT,
  OFF_CPU,
  RUNNING,
  RUNNABLE,
  BLOCKED,
  SUSPENSION,
  SAMPLE,
  PHASE,
  PAUSE,
  PATH,
  INSTANT,
  NOTICE,
] = Array(14).keys();
const LANE_PATH = 8;
const IS_SLOWEST = 16;
const MAX_ARROWS = 150;
// What each kind of span is, with its hue and saturation. A call has its name's. Features add their own kinds.
const KINDS = {
  [CALL]: ["call"],
  [INHERITED]: ["call, inherited from the parent process"],
  [OFF_CPU]: ["off the CPU", 220, 12],
  [RUNNING]: ["running", 140, 50],
  [RUNNABLE]: ["ready to run", 45, 90],
  [BLOCKED]: ["blocked", 220, 12],
  [SAMPLE]: ["sample, drawn as long as the time that it stands for"],
  [NOTICE]: ["notice", 2, 90],
};
const NO_BARS = { starts: [], ends: [], names: [] };

// For each function that has one here, its row and index.
const slowestCalls = new Map();

function unpackRow(numbers) {
  const column = (Type, offset) => new Type(numbers.length / 6).map((_, index) => numbers[6 * index + offset]);
  const row = {
    starts: column(Float64Array, 0),
    ends: column(Float64Array, 1),
    names: column(Uint32Array, 2),
    kinds: column(Uint8Array, 3),
    counts: column(Float64Array, 4),
    notes: column(Uint32Array, 5),
  };
  for (let index = 0; index < row.starts.length; index++) {
    row.starts[index] += index ? row.starts[index - 1] : 0;
    row.ends[index] += row.starts[index];
    if (row.kinds[index] < IS_SLOWEST) continue;
    row.kinds[index] -= IS_SLOWEST;
    // Recursive calls can end together, and the outermost comes first.
    if (!slowestCalls.has(row.names[index])) slowestCalls.set(row.names[index], { row, index });
  }
  return row;
}

// Roughly, its time on a CPU.
function workOf(track, row) {
  const isWork = (kind) => kind === RUNNING || kind === SAMPLE || (kind === CALL && track.owner !== RUNTIME_TASK);
  const sign = (kind) => (kind === OFF_CPU ? -1 : Number(isWork(kind)));
  return row.kinds.reduce((sum, kind, index) => sum + sign(kind) * (row.ends[index] - row.starts[index]), 0);
}

// A group is a process, a thread, a runtime's task or a coroutine, with the rows of all its tracks.
function unpackGroups() {
  const groups = new Map();
  for (const track of data.tracks) {
    const title = inert(
      track.owner > THREAD || track.lane
        ? track.title
        : `${track.owner === THREAD ? "thread" : "process"} ${track.tid} (${track.title})`,
    );
    const group = track.lane
      ? groups.get(track.parent)
      : { title, owner: track.owner, process: track.parent ?? track.id, id: track.id, lanes: [], work: 0 };
    const rows = track.rows.map((numbers) => Object.assign(unpackRow(numbers), { group }));
    if (rows.length) rows[0].title = track.lane ? title : "Calls";
    groups.set(track.id, group);
    group.lanes[track.lane] = rows;
    group.work += rows.length ? workOf(track, rows[0]) : 0;
  }
  return groups;
}

const groupsByTrack = unpackGroups();
const lanesByTrack = new Map(data.tracks.map((track) => [track.id, track.lane]));

function slowestLink(name, label) {
  return slowestCalls.has(name) && link(`timeline/${name}`, label);
}

function functionLinks(name) {
  return functionsByName.has(name) && [link(`functions/${name}`, "Its figures"), slowestLink(name, "Its slowest call")];
}

function spanDetails(row, index) {
  const [start, length, name] = [row.starts[index], row.ends[index] - row.starts[index], row.names[index]];
  const [kind, merged] = [row.kinds[index], row.counts[index]];
  const what = merged ? `${count(merged)} short spans within ${duration(length)}` : length ? duration(length) : "";
  return [
    [
      merged > 0 && "Mostly ",
      element("span.name", names[name]),
      kind > 0 && KINDS[kind][0] !== names[name] && ` (${KINDS[kind][0]})`,
      functionLinks(name),
    ],
    `${what}${what ? " from" : "At"} ${moment(start, length / 10)}, in ${row.group.title}`,
    row.notes[index] > 0 && element("span.name", data.notes[row.notes[index] - 1]),
  ].filter(Boolean);
}

function paintArrows(chart, pen, theme) {
  const yOf = (track) => {
    const group = groupsByTrack.get(track);
    const row = group.open ? group.rows.indexOf(group.lanes[lanesByTrack.get(track)]?.[0]) : -1;
    return chart.yOf(group.place + row + 1) + ROW_HEIGHT / 2;
  };
  const isInView = (track) => yOf(track) > chart.top && yOf(track) < chart.scroller.clientHeight;
  const isChosen = (track) => groupsByTrack.get(track) === chart.choice?.row.group;
  const seen = [];
  for (let at = 0; at < data.arrows.length && seen.length <= MAX_ARROWS; at += 4) {
    if (data.arrows[at + 3] < chart.from || data.arrows[at + 1] > chart.to) continue;
    const tracks = [data.arrows[at], data.arrows[at + 2]];
    if (tracks.every(isInView) || tracks.some(isChosen)) seen.push(data.arrows.slice(at, at + 4));
  }
  pen.save();
  pen.beginPath();
  pen.rect(chart.source.gutter, 0, chart.width, chart.scroller.clientHeight);
  pen.clip();
  Object.assign(pen, { strokeStyle: theme.ink, fillStyle: theme.ink, lineWidth: 1, globalAlpha: 0.5 });
  for (const [waker, wakeNs, woken, runNs] of seen.length > MAX_ARROWS ? [] : seen) {
    const [x, y, fromY] = [chart.xOf(runNs), yOf(woken), yOf(waker)];
    const back = fromY < y ? -6 : 6;
    pen.stroke(new Path2D(`M${chart.xOf(wakeNs)} ${fromY}L${x} ${y}`));
    pen.fill(new Path2D(`M${x} ${y}l3 ${back}h-6z`));
  }
  pen.restore();
}

// Processes on a critical path come first. Within one, so do the tasks on it, then the threads, and the busiest of each
// kind.
function orderGroups() {
  const all = [...new Set(groupsByTrack.values())];
  const processesOnPath = new Set(all.filter((group) => LANE_PATH in group.lanes).map((group) => group.process));
  const isOffPath = (group) => Number(!processesOnPath.has(group.process));
  const rank = (group) => (LANE_PATH in group.lanes ? (PROCESS + THREAD) / 2 : group.owner);
  const groups = all.sort(
    (a, b) =>
      isOffPath(a) - isOffPath(b) || a.process - b.process || rank(a) - rank(b) || b.work - a.work || a.id - b.id,
  );
  let room = 40;
  for (const group of groups) group.rows = [...group.lanes.slice(1), group.lanes[0]].filter(Boolean).flat();
  for (const group of [...groups].sort((a, b) => b.work - a.work)) {
    group.open =
      group.owner === PROCESS ||
      LANE_PATH in group.lanes ||
      (room > 0 && (group.rows.length > 1 || group.lanes[0].length > 0 || group.work > 0));
    room -= group.rows.length + 1;
  }
  return groups;
}

function timelineView() {
  const groups = orderGroups();
  const chart = new Chart({
    label: "Timeline",
    from: data.first_ns,
    to: Math.max(data.to_ns, data.first_ns + 1),
    gutter: 230,
    axis: true,
    hint: [
      "Times here include the probes' cost. ",
      data.arrows.length > 0 && "Arrows lead from waker to woken, once few are in view. ",
      data.too_deep > 0 && `${counted(data.too_deep, "call")} lie too deep to be drawn. `,
      data.timeline_min_ns > 0 && [
        `Spans under ${duration(data.timeline_min_ns)} are merged into pale bars or left out; `,
        element("code", "weft view --from TIME --to TIME"),
        " has more of a window.",
      ],
    ],
    colour(row, index) {
      const byName = row.kinds[index] === RUNNING && row.group.owner === THREAD;
      const [, hue = hues[row.names[index]], saturation = 50] = KINDS[byName ? 0 : row.kinds[index]];
      return [hue, row.counts[index] ? saturation / 2.5 : saturation];
    },
    text: (row, index) =>
      (row.counts[index] ? `${count(row.counts[index])} short, mostly ` : "") + names[row.names[index]],
    details: spanDetails,
    overlay: (pen, theme) => paintArrows(chart, pen, theme),
  });

  // A closed group's heading shows its first row.
  function layOut() {
    chart.rows = [];
    for (const group of groups) {
      group.place = chart.rows.length;
      group.heading ??= { toggle: () => layOut((group.open = !group.open)) };
      Object.assign(group.heading, (!group.open && group.rows[0]) || NO_BARS, { title: group.title, open: group.open });
      chart.rows.push(group.heading, ...(group.open ? group.rows : []));
    }
    chart.choose(chart.choice?.index < 0 ? chart.choice : null);
  }

  function goTo(choice) {
    if (!choice.row.group.open) choice.row.group.heading.toggle();
    chart.frame(...chart.extentOf(choice));
    chart.reveal(choice);
  }

  // Enter goes through the matches, longest first.
  let matching = [];
  const found = Object.assign(element("span.found.faint"), { ariaLive: "polite" });
  const box = searchBox("Search names", (search) => {
    chart.matches = matchNames(search);
    matching = null;
    found.textContent = chart.matches ? "Enter goes to the longest match" : "";
    chart.draw();
  });
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || !chart.matches) return;
    const length = ({ row, index }) => (row.counts[index] ? -1 : row.ends[index] - row.starts[index]);
    matching ??= Object.assign(
      groups
        .flatMap((group) => group.rows)
        .flatMap((row) =>
          [...row.names.keys()].filter((index) => chart.matches[row.names[index]]).map((index) => ({ row, index })),
        )
        .sort((a, b) => length(b) - length(a)),
      { next: 0 },
    );
    found.textContent = matching.length
      ? `${count((matching.next % matching.length) + 1)} of ${count(matching.length)}`
      : "No match";
    if (matching.length) goTo(matching[matching.next++ % matching.length]);
  };

  const open = (place) => {
    const [from, to] = (place ?? "").split("-").map(parseFloat);
    if (to >= from) chart.frame(from, to);
    else if (slowestCalls.has(from)) goTo(slowestCalls.get(from));
  };
  const fold = (value) => () => layOut(groups.forEach((group) => (group.open = value)));
  layOut();
  return {
    node: chart.assemble(
      box,
      button("button", "Open all", fold(true)),
      button("button", "Close all", fold(false)),
      found,
    ),
    chart,
    open,
  };
}
