#include "model/fanout.h"

#include <assert.h>

#include "model/steps.h"

struct fanout {
	struct call_visitor visitor;
	visitor_vec members;
	visitor_vec of_calls; // those with `enter` or `leave`; the ones with `enter` come first
	size_t tagger_count;  // of those
	// An open call has room for one tag. If several members give tags, it holds where theirs start in `tags`.
	index_vec tags;
	index_vec free_slots;
};

static inline void take_over_stop(struct fanout *fanout, const struct call_visitor *member)
{
	if (UNLIKELY(member->done))
		fanout->visitor.done = true;
	if (UNLIKELY(member->excess))
		fanout->visitor.excess = member->excess;
}

static uint32_t take_slot(struct fanout *fanout)
{
	if (fanout->free_slots.count)
		return VEC_POP(&fanout->free_slots);
	uint32_t slot = (uint32_t)fanout->tags.count;
	VEC_EXTEND_TO(&fanout->tags, slot + fanout->tagger_count);
	return slot;
}

static uint32_t tag_in_slot(const struct fanout *fanout, uint32_t slot, size_t member)
{
	bool has_tag = slot != NO_INDEX && member < fanout->tagger_count;
	return has_tag ? fanout->tags.items[slot + member] : NO_INDEX;
}

ALWAYS_INLINE uint32_t enter_member(struct fanout *fanout, struct call_visitor *member, const struct call *call)
{
	member->position = fanout->visitor.position;
	uint32_t tag = member->enter(member, call);
	take_over_stop(fanout, member);
	return tag;
}

ALWAYS_INLINE void leave_member(struct fanout *fanout, struct call_visitor *member, const struct call *call)
{
	if (!member->leave)
		return;
	member->position = fanout->visitor.position;
	member->leave(member, call);
	take_over_stop(fanout, member);
}

// These two serve while at most one member gives tags.

ALWAYS_INLINE uint32_t enter_only_tagger(struct call_visitor *visitor, const struct call *call)
{
	struct fanout *fanout = (struct fanout *)visitor;
	return enter_member(fanout, fanout->of_calls.items[0], call);
}

ALWAYS_INLINE void leave_with_one_tag(struct call_visitor *visitor, const struct call *call)
{
	struct fanout *fanout = (struct fanout *)visitor;
	for (size_t i = 0; i < fanout->of_calls.count; i++)
		leave_member(fanout, fanout->of_calls.items[i], call);
}

static uint32_t enter_with_slots(struct call_visitor *visitor, const struct call *call)
{
	struct fanout *fanout = (struct fanout *)visitor;
	uint32_t slot = take_slot(fanout);
	struct call own = *call;
	for (size_t i = 0; i < fanout->tagger_count; i++) {
		own.tag = tag_in_slot(fanout, call->tag, i);
		fanout->tags.items[slot + i] = enter_member(fanout, fanout->of_calls.items[i], &own);
	}
	return slot;
}

static void leave_with_slots(struct call_visitor *visitor, const struct call *call)
{
	struct fanout *fanout = (struct fanout *)visitor;
	struct call own = *call;
	for (size_t i = 0; i < fanout->of_calls.count; i++) {
		own.tag = tag_in_slot(fanout, call->tag, i);
		own.caller_tag = tag_in_slot(fanout, call->caller_tag, i);
		leave_member(fanout, fanout->of_calls.items[i], &own);
	}
	VEC_PUSH(&fanout->free_slots, call->tag);
}

static void run_with_one_tagger(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
				struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, enter_only_tagger, leave_with_one_tag);
}

// The only member that cares for calls runs as fast as it would alone.
static void run_members_loop(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			     struct event_run *run)
{
	struct fanout *fanout = (struct fanout *)walk->visitor;
	struct call_visitor *member = fanout->of_calls.items[0];
	walk->visitor = member;
	member->run_ordinary(walk, thread, chunk, run);
	walk->visitor = &fanout->visitor;
	take_over_stop(fanout, member);
}

#define TELL_EACH(visitor, callback, ...)                                                                              \
	do {                                                                                                           \
		struct fanout *fanout = (struct fanout *)(visitor);                                                    \
		VEC_EACH(member, &fanout->members) {                                                                   \
			if ((*member)->callback)                                                                       \
				(*member)->callback(*member, __VA_ARGS__);                                             \
			take_over_stop(fanout, *member);                                                               \
		}                                                                                                      \
	} while (0)

static void tell_loss(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events)
{
	TELL_EACH(visitor, lost, thread, time_ns, events);
}

static void tell_totals(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	TELL_EACH(visitor, totals, thread, event);
}

static void tell_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct fanout *fanout = (struct fanout *)visitor;
	struct cpu_sample own = *sample;
	size_t tagger = 0;
	VEC_EACH(member, &fanout->members) {
		if (fanout->tagger_count > 1 && (*member)->enter) {
			own.call_tag = tag_in_slot(fanout, sample->call_tag, tagger);
			own.tag = tag_in_slot(fanout, sample->tag, tagger++);
		}
		if ((*member)->sample)
			(*member)->sample(*member, &own);
		take_over_stop(fanout, *member);
	}
}

static void tell_event(struct call_visitor *visitor, const struct event_context *now)
{
	TELL_EACH(visitor, on_event, now);
}

static void tell_spawn(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	TELL_EACH(visitor, spawn, thread, event);
}

static void tell_task(struct call_visitor *visitor, const struct runtime_task *task, const struct trace_task *known)
{
	TELL_EACH(visitor, meet, task, known);
}

static void tell_finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	TELL_EACH(visitor, finish, summary);
}

static struct call_visitor *split(const struct call_visitor *visitor)
{
	const struct fanout *whole = (const struct fanout *)visitor;
	AUTO_VEC visitor_vec parts = {0};
	VEC_EACH(member, &whole->members)
		VEC_PUSH(&parts, (*member)->split(*member));
	return fanout_create(&parts);
}

static void merge(struct call_visitor *visitor, struct call_visitor *other, const int64_t *ids)
{
	struct fanout *whole = (struct fanout *)visitor;
	const struct fanout *part = (const struct fanout *)other;
	assert(part->members.count == whole->members.count);
	for (size_t i = 0; i < whole->members.count; i++) {
		struct call_visitor *member = whole->members.items[i];
		member->merge(member, part->members.items[i], ids);
		take_over_stop(whole, member);
	}
	fanout_destroy(other);
}

// A walk does less for a visitor that lacks a callback, so the fanout has only those that some member has.
static void add_needs(struct call_visitor *all, const struct call_visitor *member)
{
	if (member->totals)
		all->totals = tell_totals;
	if (member->sample)
		all->sample = tell_sample;
	if (member->on_event)
		all->on_event = tell_event;
	if (member->spawn)
		all->spawn = tell_spawn;
	if (!member->split)
		all->split = NULL;
	all->in_time_order |= member->in_time_order;
	all->ignores_calls |= member->ignores_calls;
	all->wants_payloads |= member->wants_payloads;
	all->wants_beginnings |= member->wants_beginnings;
}

static void choose_call_callbacks(struct fanout *fanout)
{
	struct call_visitor *all = &fanout->visitor;
	if (fanout->tagger_count > 1) {
		all->enter = enter_with_slots;
		all->leave = leave_with_slots;
		return;
	}
	if (fanout->of_calls.count)
		all->leave = leave_with_one_tag;
	if (fanout->tagger_count) {
		all->enter = enter_only_tagger;
		all->run_ordinary = run_with_one_tagger;
	}
	if (fanout->of_calls.count == 1 && fanout->of_calls.items[0]->run_ordinary)
		all->run_ordinary = run_members_loop;
}

struct call_visitor *fanout_create(const visitor_vec *members)
{
	struct fanout *fanout = NEW(struct fanout);
	fanout->visitor = (struct call_visitor){
		.lost = tell_loss,
		.meet = tell_task,
		.finish = tell_finish,
		.split = split,
		.merge = merge,
	};
	VEC_EACH(member, members) {
		VEC_PUSH(&fanout->members, *member);
		add_needs(&fanout->visitor, *member);
		if ((*member)->enter)
			VEC_PUSH(&fanout->of_calls, *member);
	}
	fanout->tagger_count = fanout->of_calls.count;
	VEC_EACH(member, members)
		if ((*member)->leave && !(*member)->enter)
			VEC_PUSH(&fanout->of_calls, *member);
	choose_call_callbacks(fanout);
	return &fanout->visitor;
}

void fanout_destroy(struct call_visitor *visitor)
{
	struct fanout *fanout = (struct fanout *)visitor;
	VEC_FREE(&fanout->members);
	VEC_FREE(&fanout->of_calls);
	VEC_FREE(&fanout->tags);
	VEC_FREE(&fanout->free_slots);
	free(fanout);
}
