// Rows of bars on a canvas, which can be zoomed and moved: the flame graph and the timeline. It draws at most one bar
// for each pixel, so the cost does not depend on how many there are.

const ROW_HEIGHT = 18;
const CHARACTER_WIDTH = 7.25;
const CHART_KEYS =
  "W and S zoom, A and D move, arrows choose, Enter zooms to the choice, 0 shows all. " +
  "Or drag, double-click, drag with Shift, and turn the wheel with Ctrl.";

// The first index from `low` on whose value is above `limit`.
function firstAbove(values, limit, low = 0) {
  for (let high = values.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (values[middle] > limit) high = middle;
    else low = middle + 1;
  }
  return low;
}

const hues = [];

function hueOf(name) {
  hues[name] ??= ([...names[name]].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 7) * 47) % 360;
  return hues[name];
}

function themeOf(node) {
  const style = getComputedStyle(node);
  const colours = ["paper", "panel", "line", "ink", "faint", "accent", "bar", "lightness"];
  return Object.fromEntries(colours.map((name) => [name, style.getPropertyValue(`--${name}`)]));
}

// The round step, of 1, 2 or 5 and some zeros, that is next above.
function roundStep(rough) {
  return [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
}

// `source` has a label, `from`, `to`, `gutter`, `axis`, a `hint`, and functions that tell a bar's `colour`, `text` and
// `details`. It may have further `keys`, tell which bars are `partial`, and hear that the chart has `moved`, `scrolled` or
// `chosen`. A row has sorted `starts`, `ends` and `names`, and may have a `title`, and `toggle` if it is a heading.
class Chart {
  constructor(source) {
    this.source = source;
    this.rows = [];
    this.matches = this.choice = this.marked = null;
    [this.from, this.to] = [source.from, source.to];
    this.top = source.axis ? 22 : 4;
    this.canvas = element("canvas");
    this.spacer = element("div");
    this.scroller = Object.assign(element("div.chart", this.canvas, this.spacer), {
      tabIndex: 0,
    });
    this.scroller.setAttribute("role", "application");
    this.scroller.setAttribute("aria-label", `${source.label}. ${CHART_KEYS}`);
    this.range = element("span.range.faint");
    this.details = Object.assign(element("div.details"), { ariaLive: "polite" });
    this.tip = Object.assign(element("div.tip"), { hidden: true });
    this.listen();
    new ResizeObserver(() => this.draw(source.scrolled?.())).observe(this.scroller);
  }

  // The whole view, with further tools.
  assemble(...tools) {
    const zooming = [
      ["Zoom in", () => this.zoom(0.5)],
      ["Zoom out", () => this.zoom(2)],
      ["Show all", () => this.reset()],
    ];
    return element(
      "section",
      element(
        "div.tools",
        tools[0],
        zooming.map((action) => button("button", ...action)),
        tools.slice(1),
        this.range,
      ),
      this.scroller,
      this.details,
      this.tip,
    );
  }

  get width() {
    return Math.max(this.scroller.clientWidth - this.source.gutter, 1);
  }

  xOf(value) {
    return this.source.gutter + ((value - this.from) / (this.to - this.from)) * this.width;
  }

  valueAt(x) {
    return this.from + ((x - this.source.gutter) / this.width) * (this.to - this.from);
  }

  yOf(rowIndex) {
    return this.top + rowIndex * ROW_HEIGHT - this.scroller.scrollTop;
  }

  show(from, to) {
    // Whole numbers, so that the address can keep them exactly.
    const length = Math.round(Math.min(Math.max(to - from, 10), this.source.to - this.source.from));
    this.from = clamp(Math.round((from + to - length) / 2), this.source.from, this.source.to - length);
    this.to = this.from + length;
    this.source.moved?.();
    this.draw();
    remember();
  }

  reset() {
    this.show(this.source.from, this.source.to);
  }

  zoom(factor, centre = this.centre()) {
    this.show(centre - (centre - this.from) * factor, centre + (this.to - centre) * factor);
  }

  move(share) {
    const step = share * (this.to - this.from);
    this.show(this.from + step, this.to + step);
  }

  extentOf({ row, index }) {
    return index < 0 ? [this.from, this.to] : [row.starts[index], row.ends[index]];
  }

  centre() {
    const [start, end] = this.choice ? this.extentOf(this.choice) : [this.from, this.to];
    return (clamp(start, this.from, this.to) + clamp(end, this.from, this.to)) / 2;
  }

  frame(start, end) {
    const margin = this.source.axis ? (end - start) * 0.15 : 0;
    this.show(start - margin, end + margin);
  }

  // A choice is a row, and the index of one of its bars or -1.
  choose(choice) {
    this.choice = choice;
    this.source.chosen?.(choice);
    this.describe();
    remember();
  }

  describe() {
    const { choice, source } = this;
    const lines =
      choice?.index >= 0
        ? source.details(choice.row, choice.index, true)
        : [choice?.row.title ?? source.hint(), element("span.faint", CHART_KEYS)];
    const fresh = lines.map((line) => element("p", line));
    // A link that has the focus is to keep it.
    if (fresh.map((line) => line.outerHTML).join("") !== this.details.innerHTML) this.details.replaceChildren(...fresh);
    this.draw();
  }

  scrollTo(row) {
    this.resize();
    const y = this.yOf(this.rows.indexOf(row));
    if (y < this.top || y > this.scroller.clientHeight - ROW_HEIGHT)
      this.scroller.scrollTop += y - this.scroller.clientHeight / 2;
  }

  // Chooses, and brings the choice into view.
  reveal(choice) {
    const [start, end] = this.extentOf(choice);
    this.scrollTo(choice.row);
    this.choose(choice);
    if (end < this.from || start > this.to)
      this.move(((start + end) / 2 - (this.from + this.to) / 2) / (this.to - this.from));
  }

  // The rows that are in sight, or within so many more.
  rowsInSight(margin = 0) {
    const first = Math.max(Math.floor(this.scroller.scrollTop / ROW_HEIGHT) - margin, 0);
    return [first, this.rows.slice(first, first + Math.ceil(this.scroller.clientHeight / ROW_HEIGHT) + 1 + 2 * margin)];
  }

  nearest(row, value) {
    const index = Math.min(firstAbove(row.ends, value), row.ends.length - 1);
    return index > 0 && value - row.ends[index - 1] < row.starts[index] - value ? index - 1 : index;
  }

  step(rows, bars) {
    if (!this.rows.length) return;
    const row = this.rows[clamp(this.choice ? this.rows.indexOf(this.choice.row) + rows : 0, 0, this.rows.length - 1)];
    if (row.toggle || !row.ends.length) this.reveal({ row, index: -1 });
    else if (row === this.choice?.row)
      this.reveal({ row, index: clamp(this.choice.index + bars, 0, row.ends.length - 1) });
    else this.reveal({ row, index: this.nearest(row, this.centre()) });
  }

  activate(choice) {
    if (choice?.index < 0) choice.row.toggle?.();
    else if (choice) this.frame(...this.extentOf(choice));
  }

  choiceAt({ offsetX, offsetY }) {
    const row = offsetY >= this.top && this.rows[Math.floor((offsetY - this.yOf(0)) / ROW_HEIGHT)];
    if (!row) return null;
    const index = offsetX < this.source.gutter ? -1 : this.nearest(row, this.valueAt(offsetX));
    const hits = index >= 0 && this.xOf(row.starts[index]) - 3 <= offsetX && offsetX <= this.xOf(row.ends[index]) + 3;
    return hits ? { row, index } : row.toggle ? { row, index: -1 } : null;
  }

  showTip(event) {
    const choice = this.choiceAt(event);
    this.tip.hidden = !choice;
    if (!choice) return;
    const lines = choice.index < 0 ? [choice.row.title] : this.source.details(choice.row, choice.index);
    this.tip.replaceChildren(...lines.map((line) => element("p", line)));
    this.tip.style.left = `${Math.min(event.clientX + 12, Math.max(innerWidth - 530, 0))}px`;
    const isLow = event.clientY + 18 + this.tip.offsetHeight > innerHeight;
    this.tip.style.top = `${event.clientY + (isLow ? -18 - this.tip.offsetHeight : 18)}px`;
  }

  listen() {
    this.listenToKeys();
    this.listenToPointer();
    this.scroller.onscroll = () => this.draw(this.source.scrolled?.());
  }

  listenToKeys() {
    const keys = {
      w: () => this.zoom(0.5),
      s: () => this.zoom(2),
      a: () => this.move(-0.2),
      d: () => this.move(0.2),
      "+": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => this.reset(),
      escape: () => this.choose(null),
      arrowup: () => this.step(-1, 0),
      arrowdown: () => this.step(1, 0),
      arrowleft: () => this.step(0, -1),
      arrowright: () => this.step(0, 1),
      enter: () => this.activate(this.choice),
      ...this.source.keys,
    };
    this.scroller.onkeydown = (event) => {
      const action = !(event.ctrlKey || event.metaKey || event.altKey) && keys[event.key.toLowerCase()];
      if (!action) return;
      event.preventDefault();
      action(event);
    };
  }

  listenToPointer() {
    const { canvas, scroller } = this;
    let dragged = 0;
    canvas.onpointerup = () => {
      if (this.marked && dragged > 4) this.show(Math.min(...this.marked), Math.max(...this.marked));
      this.draw((this.marked = null));
    };
    canvas.onpointerdown = (event) => {
      dragged = 0;
      this.marked = event.shiftKey ? [this.valueAt(event.offsetX), this.valueAt(event.offsetX)] : null;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!event.buttons) return this.showTip(event);
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      if (this.marked) return this.draw((this.marked[1] = this.valueAt(event.offsetX)));
      scroller.scrollTop -= event.movementY;
      this.move(-event.movementX / this.width);
    };
    canvas.onpointerleave = () => (this.tip.hidden = true);
    canvas.onclick = (event) => {
      if (dragged > 4) return;
      this.choose(this.choiceAt(event));
      if (this.choice?.index < 0 || !this.source.axis) this.activate(this.choice);
    };
    canvas.ondblclick = () => this.choice?.index >= 0 && this.activate(this.choice);
    canvas.addEventListener(
      "wheel",
      (event) => {
        const zooms = event.ctrlKey || event.metaKey;
        if (!zooms && !event.shiftKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
        event.preventDefault();
        if (zooms) this.zoom(2 ** clamp(event.deltaY / 150, -1, 1), this.valueAt(event.offsetX));
        else this.move((event.deltaX || event.deltaY) / this.width);
      },
      { passive: false },
    );
  }

  resize() {
    const { clientWidth, clientHeight } = this.scroller;
    Object.assign(this.canvas, { width: clientWidth * devicePixelRatio, height: clientHeight * devicePixelRatio });
    Object.assign(this.canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
    this.spacer.style.height = `${Math.max(this.top + this.rows.length * ROW_HEIGHT - clientHeight, 0)}px`;
  }

  draw() {
    const length = this.to - this.from;
    this.range.textContent = this.source.axis
      ? `${duration(length)} from ${moment(this.from, length / 100)}`
      : `${duration(length)} of ${duration(this.source.to)}`;
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.paint();
    });
  }

  paint() {
    if (!this.scroller.clientWidth) return;
    this.resize();
    const pen = this.canvas.getContext("2d");
    const theme = themeOf(this.canvas);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";
    pen.font = "12px ui-monospace, monospace";
    const [first, visible] = this.rowsInSight();
    visible.forEach((row, i) => this.paintRow(pen, theme, row, this.yOf(first + i)));
    this.source.overlay?.(pen, theme);
    pen.font = "12px system-ui, sans-serif";
    visible.forEach((row, i) => this.source.gutter && this.paintTitle(pen, theme, row, this.yOf(first + i)));
    if (this.source.axis) this.paintAxis(pen, theme);
    if (!this.marked) return;
    const [left, right] = this.marked.map((value) => this.xOf(value));
    Object.assign(pen, { fillStyle: theme.accent, globalAlpha: 0.2 });
    pen.fillRect(left, 0, right - left, this.scroller.clientHeight);
  }

  paintRow(pen, theme, row, y) {
    const [left, right] = [this.source.gutter, this.source.gutter + this.width];
    const edges = (index) => [Math.max(this.xOf(row.starts[index]), left), Math.min(this.xOf(row.ends[index]), right)];
    pen.fillStyle = theme.panel;
    if (row.toggle) pen.fillRect(0, y, right, ROW_HEIGHT - 1);
    for (let index = firstAbove(row.ends, this.from - 1); index < row.ends.length && row.starts[index] <= this.to;) {
      const last = this.source.lastAlike?.(row, index) ?? index;
      const [start, end] = [edges(index)[0], edges(last)[1]];
      const dim = this.matches && !this.matches(row, index);
      const [hue, saturation] = this.source.colour(row, index);
      const width = Math.max(end - start - (end - start > 4 ? 1 : 0), 1);
      pen.fillStyle = dim ? theme.line : `hsl(${hue} ${saturation}% ${theme.lightness}%)`;
      pen.fillRect(start, y, width, ROW_HEIGHT - 1);
      pen.fillStyle = theme.faint;
      if (this.source.partial?.(row, index)) pen.fillRect(start, y + ROW_HEIGHT - 3, width, 2);
      const room = Math.floor((end - start - 6) / CHARACTER_WIDTH);
      if (room >= 3) {
        const text = this.source.text(row, index, last);
        pen.fillStyle = dim ? theme.faint : "#10141a";
        pen.fillText(text.length > room ? `${text.slice(0, room - 1)}…` : text, start + 3, y + ROW_HEIGHT / 2);
      }
      index = this.nextToPaint(row, last, firstAbove(row.ends, this.valueAt(Math.floor(end) + 1), last + 1));
    }
    if (this.choice?.row !== row || this.choice.index < 0) return;
    const [start, end] = edges(this.choice.index);
    pen.strokeStyle = theme.ink;
    pen.lineWidth = 2;
    if (end >= start) pen.strokeRect(start, y, Math.max(end - start - 1, 1), ROW_HEIGHT - 1);
  }

  // A match is drawn even if it shares its pixel with a bar that is none.
  nextToPaint(row, index, next) {
    for (let at = index + 1; this.matches && !this.matches(row, index) && at < next; at++) {
      if (this.matches(row, at)) return at;
    }
    return next;
  }

  paintTitle(pen, theme, row, y) {
    const spills = row.toggle && row.open;
    pen.save();
    pen.beginPath();
    pen.rect(0, y, spills ? this.scroller.clientWidth : this.source.gutter - 4, ROW_HEIGHT);
    pen.clip();
    pen.fillStyle = row.toggle ? theme.ink : theme.faint;
    pen.fillText(
      row.toggle ? `${row.open ? "▾" : "▸"} ${row.title}` : (row.title ?? ""),
      row.toggle ? 8 : 24,
      y + ROW_HEIGHT / 2,
    );
    pen.restore();
    pen.strokeStyle = theme.ink;
    pen.lineWidth = 1;
    if (this.choice?.row === row && this.choice.index < 0)
      pen.strokeRect(0.5, y + 0.5, this.scroller.clientWidth - 1, ROW_HEIGHT - 2);
  }

  paintAxis(pen, theme) {
    // A label has more digits the further in the chart is zoomed.
    const room = Math.max(130, 9 * moment(this.to, (this.to - this.from) / 10).length);
    const step = roundStep(Math.max(((this.to - this.from) * room) / this.width, 1));
    pen.fillStyle = theme.paper;
    pen.fillRect(0, 0, this.scroller.clientWidth, this.top);
    for (let value = Math.ceil(this.from / step) * step; value <= this.to; value += step) {
      pen.fillStyle = theme.line;
      pen.fillRect(this.xOf(value), 4, 1, this.top - 4);
      pen.fillStyle = theme.faint;
      pen.fillText(moment(value, step, this.to), this.xOf(value) + 4, this.top / 2);
    }
  }
}
