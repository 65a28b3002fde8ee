// Questions to the server, and single calls. A page that stands alone answers from what it holds.

let openQuestions = 0;

function complain(text) {
  Object.assign(document.getElementById("trouble"), { textContent: inert(text), hidden: !text });
}

// The page is busy until `work` is done. If that fails, the page says why, and the result is undefined.
async function whileBusy(work) {
  const mark = (change) => document.body.setAttribute("aria-busy", (openQuestions += change) > 0);
  mark(1);
  try {
    return await work();
  } catch (error) {
    if (!error.isAnswer) throw error;
    complain(error.message);
  } finally {
    mark(-1);
  }
}

// Only within whileBusy().
async function ask(topic, fields) {
  const refusal = (text) => Object.assign(new Error(text), { isAnswer: true });
  const response = await fetch(addressOf(topic, fields)).catch(() => {
    throw refusal(`The server has gone. Start it again with: weft view --serve ${data.trace}`);
  });
  if (!response.ok) throw refusal(sentence(await response.text()));
  return learnNames(await response.json());
}

// A span is a call or any other bar. These are its fields, and a merged one has `count` and `shares` too.
function unpackCall(fields) {
  if (!fields) return null;
  const [name, id, parent, kind, track, depth, start, length, corrected, self, events, note] = fields;
  return { name, id, parent, kind, track, depth, start, end: start + length, corrected, self, events, note };
}

const knownCalls = new Map();
for (const row of data.functions) {
  row.slowest = row.slowest.map(unpackCall);
  for (const call of row.slowest) knownCalls.set(call.id, call);
}

async function askForCall(topic, fields) {
  const call = unpackCall((await ask(topic, fields)).call);
  if (call) knownCalls.set(call.id, call);
  return call;
}

function callAddress(id, fields) {
  return addressOf("timeline", { call: id, ...fields });
}

// Every call that this page holds of the names that `matches`, with the slowest first.
function heldCalls(matches) {
  const held = wholeTimeline().spansWhere(
    (row, at) => row.kinds[at] === CALL && !row.counts[at] && matches(row.names[at]),
  );
  const ids = new Set(held.map((call) => call.id));
  const others = [...knownCalls.values()].filter((call) => matches(call.name) && !ids.has(call.id));
  return held.concat(others).sort((a, b) => b.corrected - a.corrected || a.id - b.id);
}

function hasEveryCall(name) {
  const row = functionsByName.get(name);
  if (!data.omitted || !row) return !data.omitted;
  return (row.isWhole ??= heldCalls((each) => each === name).length >= row.timed_calls);
}

// This and the next give null for none.
async function findCall(id) {
  if (data.served) return knownCalls.get(id) ?? askForCall("call", { id });
  const [drawn] = wholeTimeline().spansWhere(
    (row, at) => row.ids[at] === id && row.kinds[at] === CALL && !row.counts[at],
  );
  return knownCalls.get(id) ?? drawn ?? null;
}

// The function's call after or before `other`, or its first. `least` and `most` bound the duration.
async function findNext(name, { other, backwards, least = 0, most = Number.MAX_SAFE_INTEGER }) {
  if (data.served)
    return askForCall("next", {
      names: name,
      start: other?.start,
      id: other?.id,
      backwards: backwards && 1,
      least,
      most,
    });
  const order = (a, b) => (a.start - b.start || a.id - b.id) * (backwards ? -1 : 1);
  return heldCalls((each) => each === name)
    .filter((call) => call.corrected >= least && call.corrected <= most && (!other || order(call, other) > 0))
    .reduce((best, call) => (best && order(best, call) < 0 ? best : call), null);
}

// Goes to the call that `finding` gives, or says what there is instead.
function goToFound(finding, absence) {
  return whileBusy(async () => {
    const call = await finding;
    if (call) go(callAddress(call.id));
    else if (data.omitted) complain(`This file holds no ${absence}. weft view --serve ${data.trace} has every call.`);
    else complain(`There is no ${absence}.`);
  });
}
