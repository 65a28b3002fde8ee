#include "features/values/quick_path.h"

// The values of one event.
struct words {
	uint16_t first, count, symbol;
};

ALWAYS_INLINE uint8_t *put_words(uint8_t *at, const volatile struct slot *values, size_t count,
				 struct relative_base *base, bool relative)
{
	uint8_t *end = at + WORDS_HEAD_SIZE;
	at[0] = (uint8_t)(count + (relative ? WORDS_ARE_RELATIVE : 0));
	for (size_t i = 0; i < count; i++) {
		uint64_t word = values[i].ticks, change = relative ? word - base->words[i] : word;
		base->words[i] = word;
		if (LIKELY(change + 0x40 < 0x80))
			*end++ = change & 0x7f;
		else
			end = put_sleb(end, (int64_t)change);
	}
	at[1] = (uint8_t)(end - at - WORDS_HEAD_SIZE);
	return end;
}

__attribute__((noinline)) static void add_words(struct sink *sink, const volatile struct slot *slots,
						const struct words *words, const struct words *end)
{
	struct encoder *encoder = &sink->encoder;
	VEC_RESERVE(&encoder->extras, encoder->extras.count + (ENCODER_MAX_RUN + 1) * LONGEST_LEB);
	VEC_EXTEND_TO(&encoder->bases, encoder->shape_count);
	struct relative_base *bases = encoder->bases.items;
	uint8_t *at = encoder->extras.items + encoder->extras.count;
	// Those who read a chunk in memory want whole words.
	if (sink->walks.count || sink->elider)
		for (; words < end; words++)
			at = put_words(at, slots + words->first, words->count, &bases[words->symbol], false);
	for (; words < end; words++)
		at = put_words(at, slots + words->first, words->count, &bases[words->symbol], true);
	encoder->extras.count = (size_t)(at - encoder->extras.items);
}

// The words get a loop of their own, since one for both would not fit in the registers.
size_t values_transcribe_quickly(const struct transcriber *transcriber, const volatile struct slot *slots, size_t count)
{
	struct sink *sink = transcriber->sink;
	struct thread_transcript *thread = transcriber->thread;
	const struct clock_stretch stretch = clock_stretch(&sink->clock);
	const struct map symbol_by_key = sink->encoder.symbol_by_key;
	uint16_t *symbols = sink->encoder.symbols;
	uint8_t *deltas = sink->encoder.deltas;
	uint64_t last_ns = thread->time_ns, calls = 0;
	uint32_t last_sp = thread->sp - thread->sp_shift;
	struct words all_words[ENCODER_MAX_RUN / 2], *words = all_words;
	size_t done = 0, added = sink->encoder.count;
	for (size_t at = 0; at < count; at++) {
		uint32_t word = slots[at].word;
		if (word == WORD_VALUE)
			continue;
		__builtin_prefetch((const void *)(slots + at + SLOTS_AHEAD));
		uint32_t sp = slots[at].sp, symbol;
		uint64_t time_ns = clock_stretch_time_ns(stretch, &sink->clock, slots[at].ticks);
		uint64_t key = transcript_key(word, sp - last_sp);
		if (UNLIKELY(time_ns - last_ns >= DELTA_ESCAPE))
			break;
		if (at == done) {
			symbol = transcript_find_symbol(&symbol_by_key, key);
			if (UNLIKELY(symbol == NO_INDEX || WORD_KIND(word) - 1 >= WORD_TAIL_BLIND))
				break;
		} else {
			symbol = transcript_find_symbol(&symbol_by_key, key + PAYLOAD_KEY);
			if (UNLIKELY(symbol == NO_INDEX || WORD_KIND(word) - 1 >= WORD_EXIT ||
				     at - done > MAX_RELATIVE_WORDS))
				break;
			*words++ = (struct words){
				.first = (uint16_t)done,
				.count = (uint16_t)(at - done),
				.symbol = (uint16_t)symbol,
			};
		}
		symbols[added] = (uint16_t)symbol;
		deltas[added++] = (uint8_t)(time_ns - last_ns);
		calls += WORD_KIND(word) == WORD_ENTER;
		last_ns = time_ns;
		last_sp = sp;
		done = at + 1;
	}
	sink->encoder.count = added;
	sink->tallies.calls += calls;
	thread->time_ns = last_ns;
	thread->sp = last_sp + thread->sp_shift;
	if (words > all_words)
		add_words(sink, slots, all_words, words);
	return done;
}
