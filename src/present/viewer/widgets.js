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

function searchBox(label, search) {
  const box = Object.assign(element("input"), { type: "search", placeholder: `${label} (/)`, ariaLabel: label });
  box.oninput = () => search(box.value);
  return box;
}

function functionLink(name) {
  const text = element("span.name", names[name]);
  return functionsByName.has(name) ? link(`functions/${name}`, text) : text;
}

function windowLink(startNs, lengthNs, ...children) {
  return link(`timeline/${startNs}-${startNs + lengthNs}`, children);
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
