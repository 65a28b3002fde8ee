// Decoding a function, choosing where its probes go, and writing them. The architecture's folder implements this.
// Different functions may be worked on in parallel: only landmarks, spare bytes and known forms are shared.
#pragma once
#include "arch/machine.h"

#include "base/bitmap.h"
#include "base/bytes.h"
#include "code/binary.h"

// Addresses in a module's code that something other than their own function's branches knows about.
struct landmarks {
	struct bitmap roots;   // control certainly arrives here
	struct bitmap cases;   // a jump table of its own function leads here
	struct bitmap pins;    // the address is taken: as code or as data
	struct bitmap numbers; // in a file at a fixed address: some constant has this value, perhaps by chance
	struct bitmap guards;  // it is read or written as data
};

enum link_kind {
	LINK_TAIL,     // a jump with nothing left on the stack but the return address
	LINK_CONTINUE, // any other way for control to move on into another function's code
	LINK_RETURN,   // a jump straight to a return in its cold part, which is as good as returning
	LINK_IMPORT,   // a tail jump through a slot that the loader fills; `target` is the slot
};

enum link_probe {
	LINK_UNPROBED, // the target's entry probe says all that is needed
	LINK_FOLLOWED, // the target's exits will be seen
	LINK_BLIND,
};

struct link {
	uint64_t target;
	uint32_t offset; // of the jump
	uint8_t kind;
	uint8_t probe; // for the planner to set
	bool conditional;
};

typedef VEC(struct link) link_vec;

struct instruction;

// The size of an instruction, and of a move, as the architecture keeps them.
#define INSTRUCTION_SIZE 8
#define MOVE_SIZE 16

struct workspace;

// Memory that is used again from one function to the next. It serves one thread at a time.
struct workspace *workspace_create(void);
void workspace_destroy(struct workspace *workspace);

static inline void auto_workspace(struct workspace **workspace)
{
	workspace_destroy(*workspace);
}

struct code {
	struct instruction *instructions;
	uint32_t instruction_count;
	link_vec links;
	const char *problem; // why no exit can be trusted to be found, or NULL
	bool has_hooks;      // system calls or stack switches that the agent must see, traced or not
	bool has_vital_hooks;
	bool irregular; // some of its bytes are not instructions
	uint32_t entry; // the offset at which a call has begun for good: after any check of the stack
	bool has_indirect_jump, has_indirect_tail, has_computed_jump;
	bool uses_thread_register; // it touches the register that probes find their thread by
};

// Adds what the function refers to to the landmarks. The result lies in the workspace, until it decodes another.
void code_decode(struct workspace *workspace, const struct binary *binary, uint32_t function,
		 struct landmarks *landmarks, struct code *code);
// Appends the addresses that the function computes: for an ifunc resolver, the candidates.
void code_addresses_taken(const struct binary *binary, uint32_t function, const struct code *code,
			  address_vec *addresses);
struct syscall_site {
	uint32_t offset;
	int number; // -1 if it is not a constant
};

typedef VEC(struct syscall_site) syscall_site_vec;

void code_syscalls(const struct binary *binary, uint32_t function, const struct code *code, syscall_site_vec *sites);
// Appends the addresses that it reads, writes or computes.
void code_variables(const struct binary *binary, uint32_t function, const struct code *code, address_vec *addresses);
// Appends, in the order of the code, the targets of its direct calls and the constants that may be addresses.
void code_calls_and_constants(const struct binary *binary, uint32_t function, const struct code *code,
			      address_vec *calls, address_vec *constants);

// These look at bytes without decoding, to spare decoding a whole module. They may report too much, never too little.
// Appends the addresses of what may be instructions that need hooks.
void code_scan_hooks(const struct binary *binary, address_vec *addresses);
// Adds pins for what may be references into the functions for which `wanted` is set.
void code_scan_references(const struct binary *binary, const struct bitmap *wanted, struct landmarks *landmarks);
// Appends the members of `wanted` that may be called, and those that may be jumped to or have their address taken.
void code_scan_targets(const struct binary *binary, const struct bitmap *wanted, address_vec *called,
		       address_vec *referred);
enum hook_guess {
	GUESS_NO_HOOK,
	GUESS_HOOK,
	GUESS_VITAL_HOOK
};

// What the bytes before a system call at `address`, which no known function covers, suggest.
enum hook_guess code_guess_hook(const struct binary *binary, uint64_t address);

// The next three look at the bytes from `start` up to `limit`, in one range of code, which need not be a function's.
// The first address that holds neither padding nor an abort handler's signature, or `limit`.
uint64_t code_skip_filler(const struct binary *binary, uint64_t start, uint64_t limit);

struct exploration {
	uint64_t end; // of the furthest instruction
	bool is_code, has_indirect_jump;
};

// Follows control from `start`. Appends the targets of its calls, and of the jumps that leave those bytes.
struct exploration code_explore(const struct binary *binary, uint64_t start, uint64_t limit, address_vec *targets);

struct sweep {
	bool is_code, has_syscall;
};

// Decodes one instruction after another.
struct sweep code_sweep(const struct binary *binary, uint64_t start, uint64_t limit);

// The offset at which its last instruction ends.
uint32_t code_extent(const struct code *code);
bool code_covers(const struct code *code, uint64_t offset);
// How far a branch can reach without being found by code_scan_references().
#define SHORT_BRANCH_REACH 130

enum exit_mode {
	EXITS_UNPROBED,
	EXITS_IGNORED, // the same, for a function whose entry is probed
	EXITS_SILENT,  // recorded only to end a traced function's tail call
	EXITS_RECORDED,
};

enum hook_mode {
	HOOKS_VITAL,
	HOOKS_ALL,
};

// A value for a probe to record: a register, by its number in DWARF, and then loads through it that cannot fault.
struct capture {
	uint8_t reg, load_count;
	int32_t offsets[3];
};

static inline struct capture capture_load(struct capture from, uint32_t offset)
{
	from.offsets[from.load_count++] = (int32_t)offset;
	return from;
}

// In place of a register: a number, or an address in the file, in the first two offsets.
enum {
	CAPTURE_CONSTANT = 254,
	CAPTURE_ADDRESS
};

static inline struct capture capture_number(uint8_t kind, uint64_t number)
{
	return (struct capture){kind, 0, {(int32_t)number, (int32_t)(number >> 32)}};
}

static inline void capture_add_to_key(const struct capture *value, struct cache_key *key)
{
	int32_t facts[] = {value->reg, value->load_count, value->offsets[0], value->offsets[1], value->offsets[2]};
	cache_key_add(key, facts, sizeof(facts));
}

// For a point whose code a feature writes.
struct custom_probe_ops {
	// Adds whatever that code depends on.
	void (*add_to_key)(const void *custom, struct cache_key *key);
	void (*destroy)(void *custom);
};

enum point_place {
	POINT_AT_ENTRY, // before the entry probe
	POINT_AT_RETURNS,
	POINT_AT_OFFSET,
	POINT_AFTER_OFFSET,
};

// A probe that writes an event of its own, whether or not its function is traced.
struct point {
	uint32_t word, offset;
	uint8_t place, value_count;
	bool in_agent;     // the agent takes the values, which is far slower
	bool ends_nesting; // the next lock is not taken straight after another
	struct capture values[POINT_MAX_VALUES];
	// If set, it is in place of those. With WORD_ENTER or WORD_EXIT, the point stands in for the ordinary probe.
	void *custom;
	const struct custom_probe_ops *custom_ops;
};

typedef VEC(struct point) point_vec;

struct probe_request {
	const point_vec *points; // or NULL
	bool entry;
	bool quick_count; // the entry counts in place, which is faster and larger
	bool cold;        // it is part of another function
	bool loader;      // the loader calls this function when its list of libraries changes
	bool generous;    // free some bytes at each end, for neighbours to borrow
	uint8_t exits, hooks;
};

struct move;

// Which instructions move to stubs, and how control reaches them. It holds no addresses, so it serves every process.
struct layout {
	struct move *moves;
	const point_vec *points;
	uint32_t move_count, stub_size, run_count;
	uint32_t entry_size; // of the probes at the entry
};

// Bytes that earlier layouts left unused and that a neighbour may borrow.
struct spare_bytes {
	struct bitmap free;
	bool may_borrow; // only while one thread plans at a time
};

// The reason that may go away once a function can borrow from its neighbours.
extern const char LAYOUT_NEEDS_SPARE_BYTES[];

// Returns why the function cannot be patched, or NULL. The layout lies in the workspace, until it plans another.
const char *layout_plan(struct workspace *workspace, const struct binary *binary, uint32_t function,
			const struct code *code, const struct landmarks *landmarks, struct probe_request request,
			struct spare_bytes *spare, struct layout *layout);

enum {
	MAX_PATCH_SIZE = 15
};

struct patch {
	uint64_t address; // in the file's terms
	uint8_t size;
	uint8_t bytes[MAX_PATCH_SIZE];
};

typedef VEC(struct patch) patch_vec;

enum probe_style {
	PROBES_FENCED = 1, // no work overlaps the clock
	PROBES_GATED = 2,  // a thread's calls can be muted
};

// The offsets of a stub area's parts.
struct stub_area_shape {
	uint64_t stubs, runs, end;
};

#define RUN_SIZE 8
#define MAX_STUB_AREA_SIZE (UINT64_C(1) << 30)

struct stub_area_shape stub_area_measure(enum probe_style style, uint64_t stub_size, uint64_t run_count);
// Appends what comes before the stubs, and after the functions' runs.
void stub_area_write_ends(enum probe_style style, uint64_t stub_size, uint64_t run_count, byte_vec *head,
			  byte_vec *tail);

// Some consecutive functions' share of a stub area. It starts zeroed, and can be begun again.
struct stub_writer {
	const struct binary *binary;
	enum probe_style style;
	uint64_t address; // the area's, less the module's load bias
	uint32_t offset;  // of `stubs` in it
	byte_vec stubs, runs;
	patch_vec patches;
};

// One layout serves them all, so a function can change while the program is paused anywhere.
enum probe_mode {
	PROBE_TIMES,
	PROBE_COUNTS,
	PROBE_OFF,
};

struct probe_role {
	uint32_t id;
	uint8_t mode;
	bool root; // its calls end the thread's being muted, while they last
};

void stub_writer_begin(struct stub_writer *writer, const struct binary *binary, enum probe_style style,
		       uint64_t address, uint32_t offset);
// Functions must come in the order of their addresses.
void stub_writer_add(struct stub_writer *writer, uint32_t function, struct probe_role role, const struct code *code,
		     const struct layout *layout);
void stub_writer_deinit(struct stub_writer *writer);
