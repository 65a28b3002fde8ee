// Elements that several views use. Text only ever enters the page as text nodes.

// `tag` may have classes after dots.
function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  if (classes.length) node.className = classes.join(" ");
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(inert(String(child)));
  }
  return node;
}

function link(place, ...children) {
  return Object.assign(element("a", children), { href: `#${place}` });
}

function button(tag, label, onclick) {
  return Object.assign(element(tag, label), { type: "button", onclick });
}

// Escape empties it. That and Enter give the keys back to the view.
function searchBox(label, search, onEnter) {
  const box = Object.assign(element("input"), { type: "search", placeholder: `${label} (/)`, ariaLabel: label });
  box.set = (text) => search((box.value = text));
  box.oninput = () => remember(search(box.value));
  box.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    event.preventDefault();
    focusView(box.closest("section"));
    if (event.key === "Escape") remember(box.set(""));
    else onEnter?.();
  };
  return box;
}

// The part that scrolls gets the keys.
function focusView(section) {
  const scroller = section.querySelector(".chart, .page");
  if (!scroller.hasAttribute("tabindex")) scroller.tabIndex = -1;
  scroller.focus({ focusVisible: false, preventScroll: true });
}

function status() {
  return Object.assign(element("span.found.faint"), { ariaLive: "polite" });
}

// What a page that stands alone says where it lacks something.
function serveAdvice() {
  return [element("code", `weft view --serve ${data.trace}`), " has every call."];
}

function functionLink(name) {
  const text = element("span.name", names[name]);
  return functionsByName.has(name) ? link(`functions/${name}`, text) : text;
}

// `fields` may name a thread's id, or the start of a group's title, to bring into view.
function windowAddress(startNs, lengthNs, fields) {
  const margin = Math.ceil(lengthNs * 0.15);
  return addressOf("timeline", { from: Math.max(startNs - margin, 0), to: startNs + lengthNs + margin, ...fields });
}

function windowLink(startNs, lengthNs, ...children) {
  return link(windowAddress(startNs, lengthNs), children);
}

// To a thread or a runtime's task in the timeline, from a JSON object that names one and has a `start_ns`.
function taskLink(object, lengthNs, prefix = "") {
  const task = object[data.task_noun];
  const who = task ? `${data.task_noun} ${task}` : `thread ${object.tid}`;
  return link(windowAddress(object.start_ns, lengthNs, task ? { task: `${who} ` } : { tid: object.tid }), prefix, who);
}

// A bar from `before`, as parts of `whole`.
function meter(part, whole, before = 0) {
  const bar = element("i");
  bar.style.marginLeft = `${(100 * before) / Math.max(whole, 1)}%`;
  bar.style.width = `${(100 * part) / Math.max(whole, 1)}%`;
  return element("span.meter", part > 0 && bar);
}

// A column is a title, a function from a row to its cell, and "text" if it is not a number.
function tableRow(columns, row) {
  return element(
    "tr",
    columns.map(([, cell, kind]) => element(kind ? `td.${kind}` : "td", cell(row))),
  );
}

function table(columns, rows) {
  const titles = columns.map(([title, , kind]) => element(kind ? `th.${kind}` : "th", title));
  return element(
    "table",
    element("thead", element("tr", titles)),
    element(
      "tbody",
      rows.map((row) => tableRow(columns, row)),
    ),
  );
}

const ROWS_AT_ONCE = 100;

// A table to search and sort. A column's fourth item is its key, by which `source.value` tells a row's place. `source`
// also has `nameOf` a row, the first `order`, and perhaps a `remark`, `details` of the row that is `opened`, and
// `searched`, to hear of a search.
class SortedTable {
  constructor(columns, source) {
    Object.assign(this, { columns, source, rows: [], opened: null, order: source.order, limit: ROWS_AT_ONCE });
    this.titles = columns.map(([title, , kind, key]) =>
      element(kind ? "th.text" : "th", key ? button("button", title, () => this.sortBy(key, kind)) : title),
    );
    [this.body, this.found] = [element("tbody"), status()];
    this.box = searchBox("Search functions", (text) => this.fill(source.searched?.(text)));
    this.more = button("button", "Show more", () => remember(this.fill((this.limit *= 3))));
    this.node = element("table", element("thead", element("tr", this.titles)), this.body);
  }

  fields() {
    return {
      q: this.box.value,
      sort: this.order !== this.source.order && this.order,
      up: this.ascending && 1,
      rows: this.limit !== ROWS_AT_ONCE && this.limit,
    };
  }

  open(address) {
    const order = address.text("sort");
    this.order = this.columns.some((column) => column[3] === order) ? order : this.source.order;
    this.ascending = Boolean(address.number("up"));
    this.limit = address.number("rows") ?? ROWS_AT_ONCE;
    this.box.set(address.text("q"));
  }

  sortBy(key, isText) {
    this.ascending = key === this.order ? !this.ascending : Boolean(isText);
    this.order = key;
    remember(this.fill());
  }

  fill() {
    const { source, columns } = this;
    const wanted = this.box.value.trim().toLowerCase();
    const value = (row) => (this.order === "name" ? source.nameOf(row) : source.value(row, this.order));
    const rows = this.rows
      .filter((row) => source.nameOf(row).toLowerCase().includes(wanted))
      .sort((a, b) => (value(a) < value(b) ? 1 : value(a) > value(b) ? -1 : 0) * (this.ascending ? -1 : 1));
    const shown = rows.filter((row, index) => index < this.limit || row === this.opened);
    const detail = (row) =>
      element("tr.detail", Object.assign(element("td", source.details(row)), { colSpan: columns.length }));
    this.body.replaceChildren(
      ...shown.flatMap((row) => [tableRow(columns, row), ...(row === this.opened ? [detail(row)] : [])]),
    );
    this.titles.forEach((title, i) => {
      if (columns[i][3] !== this.order) title.removeAttribute("aria-sort");
      else title.setAttribute("aria-sort", this.ascending ? "ascending" : "descending");
    });
    this.more.hidden = shown.length === rows.length;
    this.found.textContent = `${count(shown.length)} of ${counted(rows.length, "function")}${source.remark ?? ""}`;
  }
}
