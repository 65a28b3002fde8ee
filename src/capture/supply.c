#include "capture/supply.h"

#include "base/parallel.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	FIRST_BLOCKS = 2,
	FIRST_BLOCKS_NO_WAIT = 64,
	BACKLOG_BLOCKS = 512, // 32 MiB: how far threads may run ahead of the recorder
	// A new block costs several times as much as filling it, so a process that can wait earns its backlog by use.
	YOUNG_BACKLOG_BLOCKS = 24,
	USES_PER_BLOCK = 16,
	BUDGET_BACKLOG_BLOCKS =
		12, // with more it runs on at a cost that a decision would spare it; with fewer, it stalls
	// A backlog that is short is also soon read, so the budget acts sooner.
	FRUGAL_BACKLOG_BLOCKS = 48,
	FRUGAL_SPARE_BLOCKS = 16,
	ROUNDS_OF_ROOM = 8,
	GROWTH_STEP = 64,
	STARVED_ROUNDS = 50,
};

static struct pool_control *control_of(const struct supply *supply)
{
	return (struct pool_control *)supply->memory;
}

void supply_release(struct supply *supply, uint32_t index)
{
	supply->lent[index] = true;
	supply->free_count++;
	// Release: the agent's try_take_block() acquires the bit, so our reads come before its writes.
	atomic_fetch_or_explicit(&control_of(supply)->free[index / 64], UINT64_C(1) << index % 64,
				 memory_order_release);
}

// Memory is claimed here, where running out is an error code. In the program it would be SIGBUS.
static bool grow(struct supply *supply, uint32_t count)
{
	enum {
		POPULATE_WRITE = 23
	}; // MADV_POPULATE_WRITE, which spares the program from zeroing the pages
	count = MIN(count, supply->capacity - supply->allocated);
	size_t size = (size_t)count * BLOCK_SIZE;
	if (!count || fallocate(supply->fd, 0, (off_t)supply->allocated * BLOCK_SIZE, (off_t)size))
		return false;
	madvise(supply_block(supply, supply->allocated), size, POPULATE_WRITE);
	while (count--)
		supply_release(supply, supply->allocated++);
	return true;
}

struct error *supply_init(struct supply *supply, int fd, uint64_t size, enum supply_terms terms)
{
	static const uint32_t first_blocks[] = {[SUPPLY_WAITS] = FIRST_BLOCKS,
						[SUPPLY_AMPLE] = FIRST_BLOCKS_NO_WAIT,
						[SUPPLY_FRUGAL] = FRUGAL_SPARE_BLOCKS};
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
	if (memory == MAP_FAILED) {
		struct error *error = error_from_errno("cannot map shared memory for events");
		close(fd);
		return error;
	}
	// The first block is the control block.
	*supply = (struct supply){
		.fd = fd,
		.memory = memory,
		.capacity = (uint32_t)(size / BLOCK_SIZE),
		.allocated = 1,
		.terms = terms,
	};
	grow(supply, first_blocks[terms]);
	return NULL;
}

void supply_deinit(struct supply *supply)
{
	munmap(supply->memory, (size_t)supply->capacity * BLOCK_SIZE);
	close(supply->fd);
}

void supply_expect_threads(struct supply *supply, size_t count)
{
	grow(supply, (uint32_t)MIN(count, POOL_MAX_BLOCKS));
}

bool supply_note_taken(struct supply *supply, uint32_t index)
{
	if (index >= supply->allocated || !supply->lent[index])
		return false;
	supply->lent[index] = false;
	supply->free_count--;
	supply->newly_taken++;
	supply->ever_taken++;
	return true;
}

static size_t usual_backlog(const struct supply *supply, size_t held, bool has_budget)
{
	if (supply->terms != SUPPLY_WAITS)
		return supply->terms == SUPPLY_FRUGAL ? FRUGAL_BACKLOG_BLOCKS + held : BACKLOG_BLOCKS;
	if (has_budget)
		return BUDGET_BACKLOG_BLOCKS;
	if (supply->retained)
		return BACKLOG_BLOCKS;
	return MIN(YOUNG_BACKLOG_BLOCKS + supply->ever_taken / USES_PER_BLOCK, BACKLOG_BLOCKS);
}

void supply_refill(struct supply *supply, size_t emptied, size_t held, bool has_budget)
{
	struct pool_control *control = control_of(supply);
	bool hungry = atomic_exchange(&control->hungry, 0);
	supply->starved_rounds = emptied ? 0 : supply->starved_rounds + hungry;
	bool is_starved = supply->starved_rounds > STARVED_ROUNDS;

	// A program that waits gets room for several rounds at its present pace. One that cannot wait gets it all.
	size_t backlog = usual_backlog(supply, held, has_budget);
	// Each new thread keeps a block, and where some have begun, more are likely to.
	backlog += 2 * (held - MIN(supply->held, held));
	supply->held = held;
	size_t at_its_pace = ROUNDS_OF_ROOM * MAX(emptied, supply->newly_taken) + (hungry ? supply->allocated : 2);
	if (supply->terms == SUPPLY_FRUGAL)
		at_its_pace += FRUGAL_SPARE_BLOCKS + held / 2;
	// Most processes never fill their first block.
	else if (supply->ever_taken <= 1 && !hungry)
		at_its_pace = 1;
	size_t wanted = supply->terms == SUPPLY_AMPLE ? backlog : MIN(at_its_pace, backlog);
	supply->newly_taken = 0;

	bool has_room = supply->allocated < held + supply->retained + backlog;
	bool grown = false;
	if ((supply->free_count < wanted && has_room) || is_starved) {
		size_t lacking = MAX(wanted, supply->free_count + 1) - supply->free_count;
		grown = grow(supply, (uint32_t)MIN(lacking, MAX(GROWTH_STEP, held)));
	}
	if (emptied || grown || hungry) {
		atomic_store(&control->exhausted, !emptied && !grown && is_starved);
		atomic_fetch_add(&control->supply, 1);
		futex_wake_all(&control->supply);
	}
}

uint64_t supply_limit(struct supply *supply, uint64_t size)
{
	uint32_t capacity = (uint32_t)MIN(MAX(size / BLOCK_SIZE, supply->allocated), supply->capacity);
	munmap(supply_block(supply, capacity), (size_t)(supply->capacity - capacity) * BLOCK_SIZE);
	supply->capacity = capacity;
	return (uint64_t)capacity * BLOCK_SIZE;
}
