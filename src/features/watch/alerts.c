#include "features/watch/alerts.h"

#include "base/units.h"

enum {
	// So many snapshots may be taken in a row, and then one for each refill.
	BURST = 40
};

static const uint64_t REFILL_NS = 15 * NS_PER_S;
// Those that one stall has held up end one after another, and the kernel's events of them come late.
static const uint64_t SETTLING_NS = 200 * NS_PER_MS, LONGEST_SETTLING_NS = NS_PER_S;

const char *reason_name(enum reason reason)
{
	static const char *const names[REASON_COUNT] = {
		[REASON_SIGNAL] = "signal", [REASON_SLOW] = "slow",         [REASON_TRIGGER] = "trigger",
		[REASON_STUCK] = "stuck",   [REASON_DEADLOCK] = "deadlock", [REASON_CRASH] = "crash",
	};
	return names[reason];
}

static uint64_t length_of(const struct alert *alert)
{
	return alert->stall.to_ns - alert->stall.from_ns;
}

static bool are_one(const struct alert *a, const struct alert *b)
{
	if (!alert_is_stall(a) || !alert_is_stall(b))
		return a->reason == b->reason && a->pid == b->pid;
	bool is_same_task =
		a->stall.task_id == b->stall.task_id && (a->stall.task_id || a->stall.thread == b->stall.thread);
	return is_same_task && a->stall.from_ns < b->stall.to_ns && b->stall.from_ns < a->stall.to_ns;
}

static void join(struct alert *kept, const struct alert *other)
{
	// What was stuck may have ended after all.
	bool supersedes = kept->stall.goes_on && !other->stall.goes_on;
	if (supersedes || other->reason > kept->reason)
		kept->reason = other->reason;
	if (other->stall.function != NO_INDEX && (kept->stall.function == NO_INDEX || other->reason == REASON_TRIGGER))
		kept->stall.function = other->stall.function;
	kept->stall.from_ns = MIN(kept->stall.from_ns, other->stall.from_ns);
	kept->stall.to_ns = MAX(kept->stall.to_ns, other->stall.to_ns);
	kept->stall.goes_on = other->stall.goes_on;
}

static bool is_worse(const struct alert *a, const struct alert *b)
{
	return a->reason != b->reason ? a->reason > b->reason : length_of(a) > length_of(b);
}

void alerts_add(struct alerts *alerts, struct alert alert, uint64_t now_ns)
{
	alerts->first_ns = alerts->pending.count ? alerts->first_ns : now_ns;
	alerts->last_ns = now_ns;
	struct alert *mildest = NULL;
	VEC_EACH(other, &alerts->pending) {
		if (are_one(other, &alert))
			return join(other, &alert);
		if (alert_is_stall(other) && (!mildest || is_worse(mildest, other)))
			mildest = other;
	}
	if (alerts->pending.count < MAX_ALERTS)
		VEC_PUSH(&alerts->pending, alert);
	else if (mildest && (!alert_is_stall(&alert) || is_worse(&alert, mildest)))
		*mildest = alert;
}

void alerts_await(struct alerts *alerts, struct stall open)
{
	VEC_EACH(alert, &alerts->pending)
		if (alert->reason == REASON_SLOW &&
		    are_one(alert, &(struct alert){.reason = REASON_STUCK, .stall = open}))
			alerts->last_ns = open.to_ns;
}

// One that is far worse than any of a spate is not to be lost in it.
static bool is_allowed(const struct alerts *alerts, uint64_t now_ns)
{
	VEC_EACH(alert, &alerts->pending) {
		bool is_rare = alert->reason == REASON_SIGNAL || alert->reason == REASON_DEADLOCK;
		if (is_rare || length_of(alert) > 2 * alerts->worst_ns)
			return true;
		if (alert->reason == REASON_CRASH && alerts->refilled_ns <= now_ns + 2 * BURST * REFILL_NS)
			return true;
	}
	return alerts->refilled_ns <= now_ns + (BURST - 1) * REFILL_NS;
}

bool alerts_are_ripe(struct alerts *alerts, uint64_t now_ns, bool is_last)
{
	bool is_settled = now_ns >= alerts->last_ns + SETTLING_NS || now_ns >= alerts->first_ns + LONGEST_SETTLING_NS;
	if (!alerts->pending.count || !(is_settled || is_last))
		return false;
	if (is_allowed(alerts, now_ns))
		return true;
	alerts->pending.count = 0;
	alerts->skipped++;
	return false;
}

alert_vec alerts_take(struct alerts *alerts, uint64_t now_ns)
{
	alert_vec taken = alerts->pending;
	alerts->pending = (alert_vec){0};
	alerts->worst_ns = alerts->refilled_ns <= now_ns ? 0 : alerts->worst_ns;
	alerts->refilled_ns = MAX(alerts->refilled_ns, now_ns) + REFILL_NS;
	VEC_EACH(alert, &taken)
		alerts->worst_ns = MAX(alerts->worst_ns, length_of(alert));
	return taken;
}

uint64_t alerts_earliest_ns(const struct alerts *alerts)
{
	uint64_t earliest_ns = UINT64_MAX;
	VEC_EACH(alert, &alerts->pending)
		earliest_ns = MIN(earliest_ns, alert->stall.from_ns);
	return earliest_ns;
}
