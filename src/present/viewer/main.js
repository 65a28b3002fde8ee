// The views, by the fragment of the address: #VIEW, or #VIEW/PLACE. Each is built when it is first shown.

const views = [
  { key: "summary", title: "Summary", build: summaryView },
  { key: "flame", title: "Flame graph", build: () => flameView(data.samples > 0) },
  { key: "functions", title: "Functions", build: functionsView },
  { key: "timeline", title: "Timeline", build: timelineView },
  data.samples > 0 && data.self_ns > 0 && { key: "timed", title: "Timed calls", build: () => flameView(false) },
  ...fromFeatures("views"),
].filter(Boolean);
const main = document.querySelector("main");
let current;

function route() {
  const [key, place] = location.hash.slice(1).split("/");
  current = views.find((view) => view.key === key) ?? views[0];
  if (!current.node) main.append(Object.assign(current, current.build()).node);
  for (const view of views) {
    view.tab.ariaCurrent = view === current ? "page" : null;
    if (view.node) view.node.hidden = view !== current;
  }
  current.chart?.scroller.focus({ focusVisible: false });
  current.open?.(place);
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  document.getElementById("theme").textContent = dark ? "Light" : "Dark";
  current?.chart?.draw();
}

// A digit shows a view, and a slash goes to its search.
document.onkeydown = (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const box = event.key === "/" && current.node.querySelector("input");
  if (views[event.key - 1]) location.hash = views[event.key - 1].key;
  if (!box) return;
  event.preventDefault();
  box.focus();
};

// A link to the place that the address already names would otherwise do nothing.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && route());

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
document.getElementById("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
setTheme(prefersDark.matches);
document.title = `weft: ${inert(data.command)}`;
document.getElementById("command").textContent = inert(data.command);
views.forEach((view, index) => (view.tab = Object.assign(link(view.key, view.title), { title: `Key ${index + 1}` })));
document.querySelector("nav").append(...views.map((view) => view.tab));
main.replaceChildren();
addEventListener("hashchange", route);
route();
