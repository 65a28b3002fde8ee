#include "target/pauses.h"

#include "base/parallel.h"
#include "base/units.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pause_edge_vec edges;

static void note(pid_t tid, bool begins)
{
	LOCK_SCOPE(&lock);
	VEC_PUSH(&edges, (struct pause_edge){.time_ns = monotonic_ns(), .tid = tid, .begins = begins});
}

void pauses_begin(pid_t tid)
{
	note(tid, true);
}

void pauses_end(pid_t tid)
{
	note(tid, false);
}

pause_edge_vec pauses_take(void)
{
	LOCK_SCOPE(&lock);
	pause_edge_vec taken = edges;
	edges = (pause_edge_vec){0};
	return taken;
}
