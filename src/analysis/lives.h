// How each of a runtime's tasks spent its life.
#pragma once

#include "base/map.h"
#include "model/wait.h"

// Why it was blocked: the number of one of the trace's texts, or one of these.
enum block_reason {
	REASON_UNKNOWN = -1,
	REASON_SYSCALL = -2,
	REASON_COROUTINE = -3,
	REASON_BETWEEN_CALLBACKS = -4,
	REASON_STOPPED = -5,
};

// The waits that have a reason and a waker in common.
struct block_total {
	int32_t reason;
	uint32_t waker; // a life; NO_INDEX for the scheduler, or if none woke it
	uint64_t count, ns;
	uint32_t next; // the same task's, or NO_INDEX
	bool woken;
};

// What readers keep of a task after its end.
struct identity {
	uint64_t id;
	uint32_t process, function, creator;
	byte_vec labels; // the last that it had while it passed the filters
	bool is_borrower, shown;
};

struct life {
	struct identity who;
	uint64_t parent_id;        // or 0
	uint64_t start_ns, end_ns; // UINT64_MAX if outside the trace
	uint64_t running_ns, runnable_ns, blocked_ns, longest_runnable_ns;
	uint64_t runs;
	uint32_t first_wait;
	// While the walk lasts:
	uint64_t since_ns, since_clock;
	uint32_t thread, last_thread;
	int32_t reason;
	uint8_t state;
	bool on_shown_thread, counts;
};

struct lives {
	struct call_visitor visitor;
	const struct trace *trace;
	const struct filter *filter;
	VEC(struct life) lives;
	VEC(struct block_total) waits;
	struct map life_by_key, wait_by_key;
	uint64_t *first_ns, *last_ns; // of each process
	uint32_t *last_run;           // the life that each thread ran last
	bool has_states;
	struct wait_listener *listener; // or NULL
	struct walk_summary summary;
};

// Finds the waits of the runtime's level.
extern const struct wait_source task_wait_source;

// Returns the visitor that fills them in. `filter` is that of its walk.
struct call_visitor *lives_init(struct lives *lives, const struct trace *trace, const struct filter *filter);
void lives_deinit(struct lives *lives);
// Returns its index, or NO_INDEX.
uint32_t lives_find(const struct lives *lives, uint32_t process, uint64_t task_id);

const char *block_reason_name(const struct trace *trace, int32_t reason);
// Brings the identity up to date.
void identity_update(struct identity *who, const struct runtime_task *task);
