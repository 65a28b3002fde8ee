// Goes through the spans that match a search in the timeline, longest first.

// The server takes no more. They are those with the slowest calls, so the first so many matches are right.
const MOST_NAMES_ASKED = 2000;

class SpanSearch {
  constructor(text) {
    this.matches = matchNames(text);
    this.rank = 0;
    this.functions = data.functions.filter((row) => row.slowest.length && this.matches?.(row.name));
    this.functions.sort((a, b) => b.max_ns - a.max_ns);
    this.calls = this.functions.reduce((sum, row) => sum + row.timed_calls, 0);
  }

  // Returns the span that is `step` further, or null; and what to say of it.
  async advance(step, timeline) {
    const [isOfCalls, isAsked] = [this.calls > 0, this.calls > 0 && data.served];
    if (isOfCalls && !isAsked) this.held ??= heldCalls(this.matches);
    if (!isOfCalls) this.held ??= this.otherSpans(timeline);
    const size = isAsked ? this.calls : this.held.length;
    if (!size) return [null, this.isMerged ? "Every match is in a merged bar" : "No match"];
    this.rank = this.rank + step > size ? 1 : Math.max(this.rank + step, 1);
    const place = `${count(this.rank)} of ${count(isOfCalls ? this.calls : size)}`;
    if (isAsked) {
      const wanted = this.functions.slice(0, MOST_NAMES_ASKED).map((row) => row.name);
      return [await askForCall("slowest", { names: wanted.join(), rank: this.rank }), place];
    }
    if (isOfCalls && size < this.calls)
      return [this.held[this.rank - 1], `${place}, of which this file holds ${count(size)}`];
    const isPart = !isOfCalls && (this.isMerged || data.served);
    return [this.held[this.rank - 1], isPart ? `${place} that are drawn` : place];
  }

  otherSpans(timeline) {
    this.isMerged = timeline.grain > 0;
    const spans = timeline.spansWhere((row, index) => !row.counts[index] && this.matches(row.names[index]));
    return spans.sort((a, b) => b.end - b.start - (a.end - a.start));
  }
}
