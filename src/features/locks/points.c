#include "features/locks/points.h"

#include "features/locks/point_ids.h"
#include "features/locks/probes_arch.h"
#include "features/locks/settings.h"
#include "probes/requests.h"
#include "probes/store.h"
#include "protocol/pool.h"

enum {
	MAX_TAIL_CALLS = 4
};

static const struct lock_function {
	const char *name;
	uint32_t point;
	uint32_t operation; // for POINT_LOCK
} FUNCTIONS[] = {
	{"pthread_mutex_lock", POINT_LOCK, LOCK_OF_MUTEX},
	{"pthread_mutex_timedlock", POINT_LOCK, LOCK_OF_MUTEX},
	{"pthread_mutex_clocklock", POINT_LOCK, LOCK_OF_MUTEX},
	{"pthread_mutex_trylock", POINT_LOCK, LOCK_OF_MUTEX | LOCK_TRIES},
	{"pthread_rwlock_wrlock", POINT_LOCK, LOCK_OF_WRITER},
	{"pthread_rwlock_timedwrlock", POINT_LOCK, LOCK_OF_WRITER},
	{"pthread_rwlock_clockwrlock", POINT_LOCK, LOCK_OF_WRITER},
	{"pthread_rwlock_trywrlock", POINT_LOCK, LOCK_OF_WRITER | LOCK_TRIES},
	{"pthread_rwlock_rdlock", POINT_LOCK, LOCK_OF_READER},
	{"pthread_rwlock_timedrdlock", POINT_LOCK, LOCK_OF_READER},
	{"pthread_rwlock_clockrdlock", POINT_LOCK, LOCK_OF_READER},
	{"pthread_rwlock_tryrdlock", POINT_LOCK, LOCK_OF_READER | LOCK_TRIES},
	{"sem_wait", POINT_LOCK, LOCK_OF_SEMAPHORE},
	{"sem_timedwait", POINT_LOCK, LOCK_OF_SEMAPHORE},
	{"sem_clockwait", POINT_LOCK, LOCK_OF_SEMAPHORE},
	{"sem_trywait", POINT_LOCK, LOCK_OF_SEMAPHORE | LOCK_TRIES},
	{"pthread_mutex_unlock", POINT_UNLOCK},
	{"pthread_rwlock_unlock", POINT_UNLOCK},
	{"sem_post", POINT_UNLOCK},
	{"pthread_cond_wait", POINT_CONDITION},
	{"pthread_cond_timedwait", POINT_CONDITION},
	{"pthread_cond_clockwait", POINT_CONDITION},
	{"pthread_join", POINT_JOIN},
	{"pthread_timedjoin_np", POINT_JOIN},
	{"pthread_clockjoin_np", POINT_JOIN},
	{"pthread_barrier_wait", POINT_BARRIER},
	{"pthread_mutex_init", POINT_RENEW},
	{"pthread_mutex_destroy", POINT_RENEW},
	{"pthread_rwlock_init", POINT_RENEW},
	{"pthread_rwlock_destroy", POINT_RENEW},
	{"sem_init", POINT_RENEW},
	{"sem_destroy", POINT_RENEW},
};

static bool has_point(const struct plan *plan, uint32_t function, struct point wanted)
{
	const point_vec *points = plan_points(plan, function);
	for (size_t i = 0; points && i < points->count; i++)
		if (points->items[i].place == wanted.place &&
		    (wanted.place == POINT_AT_ENTRY || points->items[i].word == wanted.word))
			return true;
	return false;
}

// The function may leave by a tail call.
static void add_result(struct plan *plan, uint32_t function, unsigned depth)
{
	struct point result = point_of(POINT_LOCK_RESULT, POINT_AT_RETURNS);
	point_capture(&result, capture_register(MACHINE_RESULT));
	if (function == NO_INDEX || depth > MAX_TAIL_CALLS || has_point(plan, function, result))
		return;
	plan_add_point(plan, function, result, false);
	link_vec links = plan_links(plan, function);
	VEC_EACH(link, &links)
		if (link->kind != LINK_IMPORT)
			add_result(plan, binary_function_at(plan->binary, link->target), depth + 1);
}

static struct point entry_point(const struct lock_function *known, bool is_glibc)
{
	struct point point = {.place = POINT_AT_ENTRY};
	if (known->point == POINT_LOCK) {
		bool shows_state = is_glibc && known->operation == LOCK_OF_MUTEX;
		point.word = LOCK_WORD(known->operation | (shows_state ? LOCK_SHOWS_STATE : 0));
		point.custom_ops = &LOCK_PROBE_OPS;
		return point;
	}
	point.word = WORD(WORD_POINT, known->point);
	point_capture(&point, capture_register(MACHINE_ARGUMENT_0));
	if (known->point == POINT_CONDITION)
		point_capture(&point, capture_register(MACHINE_ARGUMENT_1));
	if (known->point == POINT_UNLOCK)
		point.custom_ops = &UNLOCK_PROBE_OPS;
	return point;
}

static void add_lock_function(struct plan *plan, uint32_t function, const struct lock_function *known, bool is_glibc)
{
	struct point point = entry_point(known, is_glibc);
	// Several names may share one function.
	if (function == NO_INDEX || has_point(plan, function, point))
		return;
	plan_add_point(plan, function, point, false);
	if (known->point != POINT_UNLOCK && known->point != POINT_RENEW)
		add_result(plan, function, 0);
}

// A std::mutex is neither initialised nor destroyed by a call, so only its memory's being handed out shows it is new.
static const struct allocator {
	const char *name;
	uint32_t point;
	uint8_t size_register;
} ALLOCATORS[] = {
	{"malloc", POINT_ALLOCATE, MACHINE_ARGUMENT_0},
	{"calloc", POINT_ALLOCATE_MANY, MACHINE_ARGUMENT_0},
	{"aligned_alloc", POINT_ALLOCATE, MACHINE_ARGUMENT_1},
	{"memalign", POINT_ALLOCATE, MACHINE_ARGUMENT_1},
	// The forms of operator new.
	{"_Znwm", POINT_ALLOCATE, MACHINE_ARGUMENT_0},
	{"_Znam", POINT_ALLOCATE, MACHINE_ARGUMENT_0},
	{"_ZnwmSt11align_val_t", POINT_ALLOCATE, MACHINE_ARGUMENT_0},
	{"_ZnamSt11align_val_t", POINT_ALLOCATE, MACHINE_ARGUMENT_0},
};

static void add_allocator(struct plan *plan, uint32_t function, const struct allocator *allocator)
{
	struct point point = point_of(allocator->point, POINT_AT_ENTRY);
	point_capture(&point, capture_register(allocator->size_register));
	if (allocator->point == POINT_ALLOCATE_MANY)
		point_capture(&point, capture_register(MACHINE_ARGUMENT_1));
	if (function == NO_INDEX || has_point(plan, function, point))
		return;
	plan_add_point(plan, function, point, false);
	add_result(plan, function, 0);
}

// An operator new in a file without malloc calls another file's.
static void add_allocators(struct plan *plan)
{
	const struct binary *binary = plan->binary;
	bool has_malloc = false;
	VEC_EACH(symbol, &binary->symbols)
		has_malloc |= *symbol->name == 'm' && !strcmp(symbol->name, "malloc");
	for (size_t i = 0; has_malloc && i < ARRAY_SIZE(ALLOCATORS); i++)
		VEC_EACH(symbol, &binary->symbols)
			if (symbol->kind == SYMBOL_FUNCTION && !strcmp(symbol->name, ALLOCATORS[i].name))
				add_allocator(plan, binary_function_at(binary, symbol->address), &ALLOCATORS[i]);
}

static bool has_glibc(const struct binary *binary)
{
	VEC_EACH(symbol, &binary->symbols)
		if (!strcmp(symbol->name, "__lll_lock_wait_private") || !strcmp(symbol->name, "gnu_get_libc_version"))
			return true;
	return false;
}

// Or NULL.
static const struct lock_function *lock_function_named(const char *symbol)
{
	const char *name = symbol + strspn(symbol, "_");
	if (*name != 'p' && *name != 's')
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(FUNCTIONS); i++)
		if (!strcmp(name, FUNCTIONS[i].name))
			return &FUNCTIONS[i];
	return NULL;
}

// Such a function nearly always sleeps, which takes far longer than its probes.
static bool is_wait(const struct lock_function *known)
{
	return known->point == POINT_CONDITION || known->point == POINT_JOIN || known->point == POINT_BARRIER;
}

static void add_points(struct plan *plan, struct selection *selection)
{
	bool only_waits = lock_settings(selection)->only_waits;
	const struct binary *binary = plan->binary;
	if (!lock_settings(selection)->enabled || plan->untraceable)
		return;
	bool is_glibc = has_glibc(binary);
	VEC_EACH(symbol, &binary->symbols) {
		const struct lock_function *known =
			symbol->kind == SYMBOL_FUNCTION ? lock_function_named(symbol->name) : NULL;
		if (known && (!only_waits || is_wait(known)))
			add_lock_function(plan, binary_function_at(binary, symbol->address), known, is_glibc);
	}
	if (!only_waits)
		add_allocators(plan);
}

const struct probe_hooks lock_probe_hooks = {
	.settings_size = sizeof(struct lock_settings),
	.add_points = add_points,
};
