#include "features/watch/cases.h"

#include "base/units.h"

enum {
	MOST_KNOWN = 256,
	// Two calls that begin or end within one part in so many of their length, or within the time below, do so
	// together.
	TOGETHER_PART = 20,
};

static const uint64_t TOGETHER_NS = 10 * NS_PER_MS;

static void case_deinit(struct stall_case *found)
{
	VEC_FREE(&found->calls);
	VEC_FREE(&found->involved);
	free(found->name);
}

void cases_deinit(case_vec *cases)
{
	VEC_EACH(found, cases)
		case_deinit(found);
	VEC_FREE(cases);
}

static uint64_t identify(const struct trace *trace, uint32_t process, uint32_t thread, uint64_t task_id)
{
	uint64_t pid = trace->processes.items[process].pid;
	return task_id ? ~hash_mix(hash_mix(0, pid), task_id)
		       : hash_mix(hash_mix(0, pid), trace->threads.items[thread].tid);
}

static uint64_t identify_actor(const struct history *history, uint32_t index)
{
	const struct actor *actor = &history->actors.items[index];
	return identify(history->trace, actor->process, index, actor->task_id);
}

static bool involves(const struct stall_case *found, uint64_t task)
{
	VEC_EACH(other, &found->involved)
		if (*other == task)
			return true;
	return false;
}

static void involve(struct stall_case *found, uint64_t task)
{
	if (!involves(found, task))
		VEC_PUSH(&found->involved, task);
}

static struct stall_case case_of(const struct inquiry *inquiry, const struct explanation *explained,
				 const struct alert *alert)
{
	const struct found_call *call = &explained->call;
	const struct piece *piece = explanation_main_piece(&inquiry->paths, explained);
	struct stall_case found = {
		.reason = alert->reason,
		.from_ns = call->start_ns,
		.to_ns = alert->stall.goes_on ? UINT64_MAX : call->start_ns + call->duration_ns,
		.victim = identify(inquiry->trace, trace_process_of(inquiry->trace, call->thread), call->thread,
				   call->task_id),
	};
	found.culprit = piece ? identify_actor(&inquiry->history, piece->actor) : found.victim;
	if (piece && piece->remark == REMARK_CIRCLE && alert->stall.goes_on)
		found.reason = REASON_DEADLOCK;
	VEC_PUSH(&found.calls, *explained);
	involve(&found, found.victim);
	involve(&found, found.culprit);
	for (uint32_t at = piece ? piece->hop : NO_INDEX; at != NO_INDEX; at = inquiry->paths.hops.items[at].before)
		involve(&found, identify_actor(&inquiry->history, inquiry->paths.hops.items[at].actor));
	return found;
}

// For most of the shorter, or at all if one goes on.
static bool overlap(const struct stall_case *a, const struct stall_case *b)
{
	uint64_t from_ns = MAX(a->from_ns, b->from_ns), to_ns = MIN(a->to_ns, b->to_ns);
	uint64_t shorter_ns = MIN(a->to_ns - a->from_ns, b->to_ns - b->from_ns);
	return from_ns < to_ns && (to_ns == UINT64_MAX || to_ns - from_ns >= shorter_ns / 2);
}

static bool share_culprit(const struct stall_case *a, const struct stall_case *b)
{
	return overlap(a, b) && (involves(a, b->culprit) || involves(b, a->culprit));
}

// Its chain ends at a wait for something that the trace does not show.
static bool is_unexplained(const struct stall_case *found)
{
	const cause_vec *causes = &found->calls.items[0].causes;
	return !causes->count || causes->items[0].state == STATE_UNKNOWN || causes->items[0].state == STATE_NETWORK;
}

static bool are_near(uint64_t a_ns, uint64_t b_ns, uint64_t length_ns)
{
	return MAX(a_ns, b_ns) - MIN(a_ns, b_ns) <= MAX(TOGETHER_NS, length_ns / TOGETHER_PART);
}

// Where no chain shows it, only the times can.
static bool coincide(const struct stall_case *a, const struct stall_case *b)
{
	uint64_t length_ns = MIN(a->calls.items[0].call.duration_ns, b->calls.items[0].call.duration_ns);
	bool go_on = a->to_ns == UINT64_MAX && b->to_ns == UINT64_MAX;
	bool begin_together = are_near(a->from_ns, b->from_ns, length_ns);
	bool end_together = !go_on && are_near(a->to_ns, b->to_ns, length_ns);
	if (is_unexplained(a) || is_unexplained(b))
		return overlap(a, b) && (end_together || (go_on && begin_together));
	// As when the whole machine is held up, or several wait for something that has yet to wake them.
	return begin_together && (end_together || go_on) &&
	       a->calls.items[0].causes.items[0].state == b->calls.items[0].causes.items[0].state;
}

static bool says_more(const struct stall_case *other, const struct stall_case *leader)
{
	if (other->reason != leader->reason && MAX(other->reason, leader->reason) >= REASON_TRIGGER)
		return other->reason > leader->reason;
	if (other->calls.items[0].is_echo || !is_unexplained(leader))
		return false;
	// The one that began later is the one that was waited for.
	return !is_unexplained(other) || (!involves(leader, other->victim) && other->from_ns > leader->from_ns);
}

// Takes over `other`.
static void absorb(struct stall_case *leader, struct stall_case other)
{
	if (says_more(&other, leader)) {
		struct stall_case former = *leader;
		*leader = other;
		other = former;
	}
	VEC_EACH(echo, &other.calls)
		VEC_PUSH(&leader->calls, *echo);
	VEC_EACH(echo, &leader->calls) {
		echo->is_echo = echo != leader->calls.items;
		echo->leader_id = leader->calls.items[0].call.id;
	}
	VEC_EACH(task, &other.involved)
		involve(leader, *task);
	case_deinit(&other);
}

static bool is_led_by(const struct stall_case *found, int64_t id)
{
	VEC_EACH(explained, &found->calls)
		if (explained->call.id == id)
			return true;
	return false;
}

case_vec cases_find(const struct inquiry *inquiry, const alert_vec *alerts)
{
	case_vec cases = {0};
	VEC_EACH(explained, &inquiry->calls) {
		struct stall_case found = case_of(inquiry, explained, &alerts->items[explained->call.stall]);
		struct stall_case *leader = NULL;
		VEC_EACH(other, &cases) {
			bool is_its_echo = explained->is_echo && is_led_by(other, explained->leader_id);
			if (!leader && (is_its_echo || share_culprit(other, &found) || coincide(other, &found)))
				leader = other;
		}
		if (leader) {
			absorb(leader, found);
			continue;
		}
		found.calls.items[0].is_echo = false;
		VEC_PUSH(&cases, found);
	}
	return cases;
}

enum novelty cases_compare(case_vec *known, struct stall_case *found)
{
	for (size_t i = known->count; i-- > 0;) {
		struct stall_case *earlier = &known->items[i];
		if (!overlap(earlier, found))
			continue;
		bool is_its_end = earlier->to_ns == UINT64_MAX && found->to_ns != UINT64_MAX &&
				  involves(found, earlier->victim) && found->from_ns < earlier->from_ns + NS_PER_S;
		bool is_diagnosis = found->reason == REASON_DEADLOCK && earlier->reason == REASON_STUCK &&
				    share_culprit(earlier, found);
		bool was_its_beginning =
			earlier->to_ns != UINT64_MAX && share_culprit(earlier, found) &&
			found->calls.items[0].call.duration_ns > 2 * (earlier->to_ns - earlier->from_ns);
		if (is_its_end || is_diagnosis || was_its_beginning) {
			found->name = earlier->name;
			earlier->name = NULL;
			case_deinit(earlier);
			VEC_REMOVE(known, i, 1);
			return CASE_SEQUEL;
		}
		// A task that runs again is no longer stuck, whatever has become of its call.
		if (earlier->to_ns == UINT64_MAX && found->victim == earlier->victim &&
		    found->from_ns > earlier->from_ns + NS_PER_S)
			earlier->to_ns = found->from_ns;
		else if (share_culprit(earlier, found))
			return CASE_ECHO;
	}
	return CASE_NEW;
}

void cases_remember(case_vec *known, struct stall_case *found)
{
	if (known->count == MOST_KNOWN) {
		size_t oldest = 0;
		while (oldest + 1 < known->count && known->items[oldest].to_ns == UINT64_MAX)
			oldest++;
		case_deinit(&known->items[oldest]);
		VEC_REMOVE(known, oldest, 1);
	}
	VEC_FREE(&found->calls);
	VEC_PUSH(known, *found);
	*found = (struct stall_case){0};
}
