// One window of the timeline, as viewer/timeline.c writes it. The numbers here are those of present/span.h.

const [PROCESS, THREAD] = [0, 1];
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
const IS_FOLDED = 16;
const BAR_FIELDS = 9;
const MOST_DEPTHS = 1000;
// What each kind of span is, with its hue and saturation. A call has its name's. Features add their own kinds.
const KINDS = {
  [CALL]: ["call"],
  [INHERITED]: ["call, which began unseen"],
  [OFF_CPU]: ["off the CPU", 220, 12],
  [RUNNING]: ["running", 140, 50],
  [RUNNABLE]: ["ready to run", 45, 90],
  [BLOCKED]: ["blocked", 220, 12],
  [SAMPLE]: ["sample, drawn as long as the time that it stands for"],
  [NOTICE]: ["notice", 2, 90],
};

function emptyRow(size) {
  const [starts, ends, correcteds, ids, counts] = Array.from({ length: 5 }, () => new Float64Array(size));
  const [names, notes] = [new Uint32Array(size), new Uint32Array(size)];
  return {
    starts,
    ends,
    correcteds,
    ids,
    counts,
    names,
    notes,
    kinds: new Uint8Array(size),
    folds: new Uint8Array(size),
  };
}

// A row for each depth. They stay empty if the track's bars have not come.
function unpackRows({ bars = [], depths }, firstDepth) {
  const sizes = new Uint32Array(Math.max(depths - firstDepth, 0));
  for (let at = 0; at < bars.length; at += BAR_FIELDS) sizes[bars[at + 1] - firstDepth]++;
  const rows = Array.from(sizes, emptyRow);
  sizes.fill(0);
  for (let at = 0, start = 0, id = 0; at < bars.length; at += BAR_FIELDS) {
    start += bars[at + 2];
    id += bars[at + 5];
    const row = rows[bars[at + 1] - firstDepth];
    if (!row) continue;
    const index = sizes[bars[at + 1] - firstDepth]++;
    row.names[index] = bars[at];
    row.starts[index] = start;
    row.ends[index] = start + bars[at + 3];
    row.correcteds[index] = bars[at + 3] - bars[at + 4];
    row.ids[index] = id;
    row.kinds[index] = bars[at + 6] % IS_FOLDED;
    row.folds[index] = bars[at + 6] >= IS_FOLDED;
    row.counts[index] = bars[at + 7];
    row.notes[index] = bars[at + 8];
  }
  return rows;
}

// The first of a row's bars that may touch what follows that time.
function firstFrom(row, from) {
  return firstAbove(row.ends, from - 1);
}

function touches(row, from, to) {
  return row.starts[firstFrom(row, from)] <= to;
}

// A group is a process, a thread, a runtime's task or a coroutine. It has `tracks`, and each of those has `rows`.
class Timeline {
  constructor(packed) {
    Object.assign(this, packed, { firstDepth: packed.first_depth, tracks: new Map() });
    this.groups = new Map(packed.groups.sort((a, b) => a.place - b.place).map((group) => [group.id, group]));
    for (const group of this.groups.values()) {
      const noun = group.owner === THREAD ? "thread" : "process";
      group.title = inert(group.owner > THREAD ? group.title : `${noun} ${group.tid} (${group.title})`);
      group.tracks = [];
    }
    // Calls come last, since they take the most room.
    for (const track of packed.tracks.sort((a, b) => !a.lane - !b.lane || a.lane - b.lane)) {
      const [group, firstDepth] = [this.groups.get(track.group), track.lane ? 0 : this.firstDepth];
      track.rows = unpackRows(track, firstDepth);
      track.rows.forEach((row, index) =>
        Object.assign(row, { group, track, depth: firstDepth + index, timeline: this }),
      );
      if (track.rows.length)
        track.rows[0].title = inert(track.title) + (firstDepth ? `, from depth ${firstDepth}` : "");
      track.bars = null;
      group.tracks.push(track);
      this.tracks.set(track.id, track);
    }
  }

  // The names with the most time in a merged bar.
  sharesOf(row, index) {
    const shares = [];
    for (let at = 3 * (row.notes[index] - 1); this.shares[at] >= 0; at += 3)
      shares.push({ name: this.shares[at], kind: this.shares[at + 1], ns: this.shares[at + 2] });
    return shares;
  }

  spanAt(row, index) {
    const span = { track: row.track.id, depth: row.depth, name: row.names[index], kind: row.kinds[index] };
    Object.assign(span, { start: row.starts[index], end: row.ends[index], corrected: row.correcteds[index] });
    if (row.counts[index]) return { ...span, count: row.counts[index], shares: this.sharesOf(row, index) };
    const id = span.kind <= INHERITED ? row.ids[index] : null;
    return { ...span, id, isFolded: Boolean(row.folds[index]), note: this.notes[row.notes[index] - 1] };
  }

  spansWhere(test) {
    const spans = [];
    for (const row of [...this.tracks.values()].flatMap((track) => track.rows)) {
      for (let index = 0; index < row.ends.length; index++) if (test(row, index)) spans.push(this.spanAt(row, index));
    }
    return spans;
  }

  rowAt(trackId, depth) {
    const track = this.tracks.get(trackId);
    return track?.rows[depth - track.rows[0]?.depth];
  }

  // Its row and index, or null if it has no bar of its own here.
  locate(span) {
    const row = this.rowAt(span.track, span.depth);
    for (let index = row ? firstFrom(row, span.start) : 0; row?.starts[index] <= span.start; index++) {
      const isAlike = row.starts[index] === span.start && row.counts[index] === (span.count ?? 0);
      if (isAlike && (!span.id || row.ids[index] === span.id)) return { row, index };
    }
    return null;
  }

  // The call that a span lies in, if that has a bar here.
  callerOf(span) {
    const row = span.kind <= INHERITED && this.rowAt(span.track, span.depth - 1);
    const index = row ? firstFrom(row, span.end) : -1;
    return row?.starts?.[index] <= span.start && !row.counts[index] ? this.spanAt(row, index) : null;
  }
}

let heldTimeline;

// That of a page which stands alone.
function wholeTimeline() {
  return (heldTimeline ??= new Timeline(data.timeline));
}
