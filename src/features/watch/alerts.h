// What the recorder has found, until a snapshot takes it to the clerk. It decides when that is, and how often.
#pragma once

#include "features/why/question.h"

// The more serious come later.
enum reason {
	REASON_SIGNAL,
	REASON_SLOW,
	REASON_TRIGGER,
	REASON_STUCK,
	REASON_DEADLOCK,
	REASON_CRASH,
	REASON_COUNT,
};

const char *reason_name(enum reason reason);

struct alert {
	enum reason reason;
	struct stall stall; // for a signal or a crash, only its times count
	uint32_t pid;       // that has crashed
	int signal;
};

typedef VEC(struct alert) alert_vec;

#define MAX_ALERTS 64

// It starts zeroed.
struct alerts {
	alert_vec pending;
	uint64_t first_ns, last_ns; // when those came
	uint64_t refilled_ns;       // how much of the allowance for snapshots is used
	uint64_t worst_ns;          // the longest stall that has had one since it was last whole
	uint64_t skipped;           // snapshots that were not taken
};

static inline bool alert_is_stall(const struct alert *alert)
{
	return alert->reason != REASON_SIGNAL && alert->reason != REASON_CRASH;
}

// One that overlaps another of the same task is joined to that.
void alerts_add(struct alerts *alerts, struct alert alert, uint64_t now_ns);
// A task's slow call may be just the first part of this stall, which goes on. If so, its snapshot is put off a little.
void alerts_await(struct alerts *alerts, struct stall open);
// Whether it is time for a snapshot of them. If there have been too many, it drops them instead.
bool alerts_are_ripe(struct alerts *alerts, uint64_t now_ns, bool is_last);
alert_vec alerts_take(struct alerts *alerts, uint64_t now_ns);
// UINT64_MAX if there are none.
uint64_t alerts_earliest_ns(const struct alerts *alerts);
