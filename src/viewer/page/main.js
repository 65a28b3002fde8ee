// The views. Each has a `key` for the address, and a `title` or else the key of the tab that it is `under`. It is built
// when it is first shown, which gives its `node`, and perhaps `open` for an address and its `state` for one.

const views = [
  { key: "summary", title: "Summary", build: summaryView },
  { key: "flame", title: "Flame graph", build: () => flameView(data.samples > 0) },
  { key: "functions", title: "Functions", build: functionsView },
  { key: "timeline", title: "Timeline", build: timelineView },
  data.samples > 0 && data.self_ns > 0 && { key: "timed", title: "Timed calls", build: () => flameView(false) },
  data.comparison && { key: "compare", title: "Compare", build: compareView },
  { key: "callers", under: "functions", build: callersView },
  { key: "range", under: "timeline", build: rangeView },
  ...fromFeatures("views"),
].filter(Boolean);
const tabbed = views.filter((view) => view.title);
const main = document.querySelector("main");
let current;

// A tab leads back to its view as that was left.
memory.address = () => {
  const state = current.state?.();
  if (!state) return null;
  const address = addressOf(current.key + (Number.isFinite(state[0]) ? `/${state[0]}` : ""), state[1]);
  if (current.tab) current.tab.href = `#${address}`;
  return address;
};

function route() {
  const address = readAddress();
  current = views.find((view) => view.key === address.key) ?? views[0];
  complain("");
  if (!current.node) main.append(Object.assign(current, current.build()).node);
  for (const view of views) if (view.node) view.node.hidden = view !== current;
  for (const view of tabbed) {
    if (view.key === (current.under ?? current.key)) view.tab.setAttribute("aria-current", "page");
    else view.tab.removeAttribute("aria-current");
  }
  if (current.tab) current.tab.href = location.hash || `#${current.key}`;
  memory.shown = location.hash;
  focusView(current.node);
  current.open?.(address);
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  document.getElementById("theme").textContent = dark ? "Light" : "Dark";
  current?.chart?.draw();
}

// A digit shows a view, and a slash goes to its search.
document.onkeydown = (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const box = event.key === "/" && current.node.querySelector("input");
  tabbed[event.key - 1]?.tab.click();
  if (!box) return;
  event.preventDefault();
  box.focus();
};

// The view that is left must be in the history as it is now.
addEventListener("click", (event) => {
  const target = event.target.closest("a");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  rememberNow();
  go(target.hash.slice(1));
});
addEventListener("beforeunload", rememberNow);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
document.getElementById("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
setTheme(prefersDark.matches);
document.title = `weft: ${inert(data.command)}`;
document.getElementById("command").textContent = inert(data.command);
tabbed.forEach((view, index) => (view.tab = Object.assign(link(view.key, view.title), { title: `Key ${index + 1}` })));
document.querySelector("nav").append(...tabbed.map((view) => view.tab));
main.replaceChildren();
addEventListener("hashchange", route);
route();
