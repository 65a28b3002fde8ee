// Threads and other tasks over time. A served page asks for each window, and meanwhile draws the one that it has.

const MAX_ARROWS = 150;
// The busiest groups are open until they have so many rows.
const OPEN_ROWS = 48;
// The server then has to read at most two stretches of the trace again.
const MOST_PIXELS = 800;
const NO_BARS = { starts: [], ends: [], names: [] };

// A row for a chosen span that has no bar of its own in the timeline.
function rowForSpan(span, timeline) {
  const row = Object.assign(emptyRow(1), { title: "Chosen", span, timeline });
  [row.starts[0], row.ends[0], row.names[0], row.kinds[0]] = [span.start, span.end, span.name, span.kind];
  return row;
}

function spanOf({ row, index }) {
  return row.span ?? row.timeline.spanAt(row, index);
}

class TimelineView {
  constructor() {
    this.timeline = data.served ? new Timeline({ groups: [], tracks: [], arrows: [], grain: 0 }) : wholeTimeline();
    this.chosen = this.sought = this.openAll = null;
    this.toggled = new Map();
    this.places = new Map();
    this.chart = new Chart(this.chartSource());
    this.found = status();
    this.box = searchBox(
      "Search names",
      (text) => this.beginSearch(text),
      () => this.goToMatch(1),
    );
    this.rangeLink = Object.assign(link("range", "Analyse this range"), { title: "Its flame graph and table. Key R" });
    const fold = (value) => () => {
      [this.openAll, this.toggled] = [value, new Map()];
      this.refresh();
    };
    const tools = [button("button", "Open all", fold(true)), button("button", "Close all", fold(false))];
    this.node = this.chart.assemble(this.box, tools, this.rangeLink, this.found);
  }

  chartSource() {
    const step = (backwards) => () =>
      this.chosen?.kind === CALL && this.chosen.id && stepToCall(this.chosen, backwards);
    return {
      label: "Timeline",
      from: data.first_ns,
      to: Math.max(data.last_ns, data.first_ns + 1),
      gutter: 230,
      axis: true,
      hint: () => this.hint(),
      colour(row, index) {
        const byName = row.kinds[index] === RUNNING && row.group?.owner === THREAD;
        const [, hue = hueOf(row.names[index]), saturation = 50] = KINDS[byName ? CALL : row.kinds[index]];
        return [hue, row.counts[index] ? saturation / 2.5 : saturation];
      },
      // Merged bars that touch and have the same name are drawn as one.
      lastAlike: (row, index) => {
        const gap = (this.chart.to - this.chart.from) / this.chart.width;
        const joins = (at) =>
          row.counts[at] && row.names[at] === row.names[index] && row.starts[at] - row.ends[at - 1] < gap;
        let last = index;
        while (row.counts[index] && row.ends[last] < this.chart.to && joins(last + 1)) last++;
        return last;
      },
      text(row, index, last) {
        const merged = row.counts.subarray(index, last + 1).reduce((sum, number) => sum + number, 0);
        return (merged > 1 ? `${count(merged)} short, mostly ` : "") + names[row.names[index]];
      },
      partial: (row, index) => row.folds[index] || (row.counts[index] && row.kinds[index] <= INHERITED),
      details: (row, index, isChosen) => spanDetails(spanOf({ row, index }), row.timeline, isChosen),
      overlay: (pen, theme) => this.paintArrows(pen, theme),
      moved: () => this.refresh(),
      scrolled: () => this.fetch(),
      chosen: (choice) => (this.chosen = choice?.index >= 0 ? spanOf(choice) : null),
      keys: {
        "[": step(true),
        "]": step(false),
        n: (event) => this.goToMatch(event.shiftKey ? -1 : 1),
        r: () => this.rangeLink.click(),
        escape: () => this.chart.choose(null, this.box.set("")),
      },
    };
  }

  hint() {
    const { timeline } = this;
    const hasDeepCalls = [...timeline.tracks.values()].some((track) => track.rows.length >= MOST_DEPTHS);
    return [
      "Times here include the probes' cost. ",
      timeline.arrows.length > 0 && "Arrows lead from waker to woken, once few are in view. ",
      timeline.lacks_groups && "The least busy threads and tasks are left out. ",
      hasDeepCalls && `Only ${count(MOST_DEPTHS)} depths are drawn at once. `,
      timeline.grain > 0 && [
        `Spans under ${duration(timeline.grain)} are merged into pale bars. `,
        zoomAdvice("The calls inside an underlined bar"),
      ],
    ];
  }

  // The rows of a group that have something in the window, and the depths above those.
  rowsOf(group) {
    const { from, to } = this.chart;
    return group.tracks.flatMap((track) => {
      const isInWindow = (row) => !group.has_bars || touches(row, from, to);
      return track.rows.slice(0, track.rows.findLastIndex(isInWindow) + 1);
    });
  }

  // The groups that have something in the window, each with its `rows` and whether it `isOpen`.
  listGroups() {
    const all = [...this.timeline.groups.values()];
    const chosenGroup = this.timeline.tracks.get(this.chosen?.track)?.group;
    for (const group of all) group.rows = this.rowsOf(group);
    const isShown = (group) => group.rows.length > 0 || group.id === chosenGroup;
    const processes = new Set(all.filter(isShown).map((group) => group.process));
    const groups = all.filter((group) => isShown(group) || processes.has(group.id));
    let room = OPEN_ROWS;
    for (const group of [...groups].sort((a, b) => b.work - a.work)) {
      const isUsual = group.owner === PROCESS || group.is_on_path || group.id === chosenGroup || this.isSought(group);
      group.isOpen = this.toggled.get(group.id) ?? this.openAll ?? (isUsual || room > 0);
      room -= group.rows.length + 1;
    }
    return groups;
  }

  isSought(group) {
    const { tid, title } = this.sought ?? {};
    return title ? group.title.startsWith(title) : group.owner === THREAD && group.tid === tid;
  }

  // A closed group's heading shows its first row.
  headingOf(group) {
    const toggle = () => this.refresh(this.toggled.set(group.id, !group.isOpen));
    const bars = (!group.isOpen && group.rows[0]) || NO_BARS;
    return { ...bars, group, toggle, title: group.title, open: group.isOpen };
  }

  layOut() {
    const { chart, chosen, timeline } = this;
    const [first, [topRow]] = chart.rowsInSight();
    const [anchor, offset] = [topRow?.group?.id, first - this.places.get(topRow?.group?.id)];
    const chosenHeading = chart.choice?.index < 0 && chart.choice.row.group?.id;
    let choice = chosen && timeline.locate(chosen);
    const extra = chosen && !choice && !chosen.count && rowForSpan(chosen, timeline);
    chart.rows = [];
    this.places.clear();
    for (const group of this.listGroups()) {
      const heading = this.headingOf(group);
      this.places.set(group.id, chart.rows.length);
      chart.rows.push(heading, ...(group.isOpen ? group.rows : []));
      if (extra && group.tracks.some((track) => track.id === chosen.track))
        chart.rows.push(Object.assign(extra, { group }));
      if (group.id === chosenHeading) choice = { row: heading, index: -1 };
      if (choice && !group.isOpen && choice.row === group.rows[0]) choice.row = heading;
    }
    if (extra && !extra.group) chart.rows.unshift(extra);
    chart.choice = extra ? { row: extra, index: 0 } : choice;
    chart.resize();
    // What is at the top stays there, as rows above it come and go.
    if (chart.scroller.scrollTop > 0 && this.places.has(anchor))
      chart.scroller.scrollTop += (this.places.get(anchor) + offset - first) * ROW_HEIGHT;
    this.scrollToGoal();
    chart.describe();
  }

  // Until the user takes over, or the window has come.
  scrollToGoal() {
    const { chart } = this;
    const sought = this.sought && chart.rows.find((row) => row.toggle && this.isSought(row.group));
    if (this.seeksChoice && chart.choice) chart.scrollTo(chart.choice.row);
    if (this.seeksChoice && sought) chart.scroller.scrollTop = (chart.rows.indexOf(sought) - 1) * ROW_HEIGHT;
    if (!this.question()) this.seeksChoice = false;
  }

  // What the server is to be asked, or null if the page has it all.
  question() {
    if (!data.served) return null;
    const { chart, timeline, chosen } = this;
    const [from, to] = [chart.from, chart.to];
    const depth = chosen?.depth >= MOST_DEPTHS ? chosen.depth : 0;
    const groups = new Set(chart.rowsInSight(OPEN_ROWS / 4)[1].flatMap((row) => row.group ?? []));
    const hasDepth = depth ? timeline.rowAt(chosen.track, depth) || timeline.depth === depth : !timeline.firstDepth;
    const hasBars = [...groups].every((group) => group.has_bars);
    if (timeline.from === from && timeline.to === to && hasDepth && hasBars) return null;
    // Any of a group's tracks stands for it.
    const wanted = [...groups].map((group) => group.id).concat(chosen?.track ?? []);
    return { from, to, depth, pixels: Math.min(chart.width, MOST_PIXELS), groups: wanted.join() };
  }

  // One question is open at a time, so a drag does not pile them up.
  fetch() {
    if (this.isFetching || this.node.hidden || !this.question()) return;
    this.isFetching = true;
    whileBusy(async () => {
      for (let question; (question = this.question());) {
        this.timeline = Object.assign(new Timeline((await ask("timeline", question)).timeline), {
          depth: question.depth,
        });
        this.layOut();
      }
    }).finally(() => (this.isFetching = false));
  }

  refresh() {
    this.rangeLink.href = `#${addressOf("range", { from: this.chart.from, to: this.chart.to })}`;
    this.layOut();
    this.fetch();
    remember();
  }

  paintArrows(pen, theme) {
    const { chart, timeline } = this;
    const groupOf = (track) => timeline.groups.get(timeline.tracks.get(track)?.group);
    const yOf = (track) => {
      const group = groupOf(track);
      const row = group?.isOpen ? group.rows.indexOf(timeline.tracks.get(track).rows[0]) : -1;
      return chart.yOf(this.places.get(group?.id) + row + 1) + ROW_HEIGHT / 2;
    };
    const isInView = (track) => yOf(track) > chart.top && yOf(track) < chart.scroller.clientHeight;
    const isChosen = (track) => chart.choice && groupOf(track) === chart.choice.row.group;
    const [seen, { arrows }] = [[], timeline];
    for (let at = 0; at < arrows.length && seen.length <= MAX_ARROWS; at += 4) {
      if (arrows[at + 3] < chart.from || arrows[at + 1] > chart.to) continue;
      const tracks = [arrows[at], arrows[at + 2]];
      if (tracks.some((track) => Number.isNaN(yOf(track)))) continue;
      if (tracks.every(isInView) || tracks.some(isChosen)) seen.push(arrows.slice(at, at + 4));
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

  beginSearch(text) {
    this.search = new SpanSearch(text);
    const { matches } = this.search;
    const hasShare = (row, index) => row.timeline.sharesOf(row, index).some((share) => matches(share.name));
    this.chart.matches =
      matches && ((row, index) => (row.counts[index] ? hasShare(row, index) : matches(row.names[index])));
    this.found.textContent = matches ? "Enter goes to the longest match, and N to the next" : "";
    this.chart.draw();
  }

  goToMatch(step) {
    if (!this.search.matches) return;
    whileBusy(async () => {
      const [span, words] = await this.search.advance(step, this.timeline);
      this.found.textContent = words;
      if (span) this.goTo(span);
    });
  }

  // The window is the one given, or else the span's own.
  goTo(span, from, to) {
    this.toggled.delete(this.timeline.tracks.get(span?.track)?.group);
    this.chart.choice = null;
    [this.chosen, this.seeksChoice] = [span, true];
    if (span && this.openAll === false) this.toggled.set(this.timeline.tracks.get(span.track)?.group, true);
    if (to > from) this.chart.show(from, to);
    else if (span) this.chart.frame(span.start, span.end);
    else this.chart.reset();
  }

  async findChosen(address) {
    const [id, [track, depth, start, end]] = [address.number("call"), address.numbers("span")];
    if (end >= start) return this.findSpan({ track, depth, start, end });
    return id ? findCall(id) : (functionsByName.get(address.place)?.slowest[0] ?? null);
  }

  // Of a span that is no call, the address has only the place.
  async findSpan(place) {
    const fields = { from: place.start, to: place.end, groups: place.track };
    const timeline = data.served ? new Timeline((await ask("timeline", fields)).timeline) : this.timeline;
    const found = timeline.locate(place);
    return found && spanOf(found);
  }

  open(address) {
    const visit = (this.visit = {});
    whileBusy(async () => {
      const span = await this.findChosen(address);
      if (visit !== this.visit) return;
      this.visit = null;
      this.box.set(address.text("q"));
      this.openAll = { open: true, closed: false }[address.text("all")] ?? null;
      this.toggled = new Map(
        ["closed", "open"].flatMap((key, isOpen) => address.numbers(key).map((id) => [id, isOpen > 0])),
      );
      this.sought = { tid: address.number("tid"), title: address.text("task") };
      const near = !span && address.number("near");
      const margin = 10 * this.timeline.grain;
      this.goTo(span, ...(near ? [near - margin, near + margin] : [address.number("from") ?? 0, address.number("to")]));
      if (span || !address.number("call")) return;
      if (data.omitted) complain(`That call is not in this file. weft view --serve ${data.trace} has every call.`);
      else complain(`This trace has no call ${address.number("call")}.`);
    });
  }

  state() {
    if (this.visit) return null;
    const { chart, chosen } = this;
    const toggled = (isOpen) =>
      [...this.toggled].flatMap(([id, value]) => (value === isOpen && id >= 0 ? [id] : [])).join();
    const isWhole = chart.to - chart.from >= chart.source.to - chart.source.from && !chosen;
    const isCall = chosen?.kind === CALL && chosen.id;
    return [
      null,
      {
        from: !isWhole && chart.from,
        to: !isWhole && chart.to,
        call: isCall && chosen.id,
        span: chosen && !isCall && !chosen.count && [chosen.track, chosen.depth, chosen.start, chosen.end].join(),
        q: this.box.value,
        tid: this.sought?.tid,
        task: this.sought?.title,
        all: this.openAll !== null && (this.openAll ? "open" : "closed"),
        open: toggled(true),
        closed: toggled(false),
      },
    ];
  }
}

function timelineView() {
  const view = new TimelineView();
  return { node: view.node, chart: view.chart, open: (address) => view.open(address), state: () => view.state() };
}
