// The trace's data, and numbers and names as people read them. The C files of the viewer write the data.

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Controls, and what reorders text on the screen, appear as escapes.
function inert(text) {
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

// By number. Each part of the data, and each answer of the server, brings those that it uses.
const names = [];

function learnNames(part) {
  for (let at = 0; at < part.names.length; at += 2) names[part.names[at]] ??= inert(part.names[at + 1]);
  return part;
}

const data = Object.assign(...(await unpack(document.getElementById("data").textContent)).map(learnNames));
const functionsByName = new Map(data.functions.map((row) => [row.name, row]));

const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

function unitOf(ns) {
  return UNITS.find(([size]) => ns >= size * 0.9995) ?? UNITS.at(-1);
}

function duration(ns) {
  if (ns === null) return "–";
  const [size, unit] = unitOf(ns);
  const value = ns / size;
  return `${value.toFixed(size === 1 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${unit}`;
}

function about(ns) {
  return `~${duration(ns)}`;
}

// A time in the trace, with enough digits to tell it from one `step` later.
function moment(ns, step, largest = ns) {
  const [size, unit] = unitOf(largest);
  return `${(ns / size).toFixed(clamp(Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9), 0, 9))} ${unit}`;
}

function count(number) {
  return number === null ? "–" : number.toLocaleString("en");
}

function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

function percent(part, whole) {
  const value = (100 * part) / Math.max(whole, 1);
  return `${value.toFixed(value >= 9.95 ? 0 : 1)}%`;
}

function sentence(text) {
  return `${text[0].toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

function largestBy(items, measure) {
  return items.reduce((best, item) => (best === undefined || measure(item) > measure(best) ? item : best), undefined);
}

// The items of a flat array, so many at a time.
function* groupsOf(size, items) {
  for (let at = 0; at < items.length; at += size) yield items.slice(at, at + size);
}

// A test of a name's number, or null for an empty search.
function matchNames(search) {
  const [wanted, known] = [search.trim().toLowerCase(), new Map()];
  if (!wanted) return null;
  return (name) => {
    if (!known.has(name)) known.set(name, names[name]?.toLowerCase().includes(wanted) ?? false);
    return known.get(name);
  };
}

// Whether weft's cost is a large part of an elapsed time.
function differs(elapsed, corrected) {
  return corrected !== null && elapsed - corrected >= Math.max(elapsed / 10, 1e5);
}
