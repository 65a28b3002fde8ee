// The address keeps the view, as #VIEW/PLACE?KEY=VALUE, so that back, reload and a shared link all come to the same.

// Browsers refuse changes that come faster.
const REMEMBERING_MS = 100;

// Fields that are null, undefined, false or empty are left out.
function addressOf(view, fields = {}) {
  const given = Object.entries(fields).filter(([, value]) => value || value === 0);
  const query = String(new URLSearchParams(given)).replaceAll("%2C", ",");
  return query ? `${view}?${query}` : view;
}

function readAddress() {
  const [, key, place = "", query] = location.hash.match(/^#?([^/?]*)(?:\/([^?]*))?\??(.*)$/s);
  const fields = new URLSearchParams(query);
  const toNumber = (text) => (text && Number.isFinite(Number(text)) ? Number(text) : null);
  return {
    key,
    place: toNumber(place),
    text: (name) => fields.get(name) ?? "",
    number: (name) => toNumber(fields.get(name)),
    numbers: (name) => (fields.get(name) ?? "").split(",").flatMap((text) => toNumber(text) ?? []),
  };
}

// What the view in sight would put in the address. main.js sets it.
const memory = { address: null, shown: null, timer: null, isDue: false };

function rememberNow() {
  const address = memory.isDue && location.hash === memory.shown && memory.address();
  memory.isDue = false;
  if (!address || `#${address}` === location.hash) return;
  history.replaceState(null, "", `#${address}`);
  memory.shown = location.hash;
}

// For whenever the view in sight has changed. It adds no step to the history.
function remember() {
  memory.isDue = true;
  memory.timer ??= setTimeout(() => {
    memory.timer = null;
    rememberNow();
  }, REMEMBERING_MS);
}

// This adds one.
function go(address) {
  rememberNow();
  if (location.hash === `#${address}`) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
}
