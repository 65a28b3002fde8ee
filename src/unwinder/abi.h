// The types of the Itanium unwinding ABI. Compilers' own <unwind.h> disagree on what they declare.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

#define EXPORT __attribute__((visibility("default")))

enum reason {
	REASON_NONE,
	REASON_FOREIGN_CAUGHT,
	REASON_CLEANUP_FAILED,
	REASON_SEARCH_FAILED,
	REASON_STOPPED,
	REASON_END_OF_STACK,
	REASON_HANDLER_FOUND,
	REASON_INSTALL,
	REASON_CONTINUE,
};

enum action {
	ACTION_SEARCH = 1,
	ACTION_CLEAN_UP = 2,
	ACTION_HANDLER_FRAME = 4,
	ACTION_FORCED = 8,
	ACTION_END_OF_STACK = 16,
};

enum {
	ABI_VERSION = 1
};

struct bases {
	uint64_t text, data, function;
};

// Other unwinders take part in the same unwinding: glibc calls libgcc's by name to end a thread, and a library may have
// a private copy. Their contexts reach these accessors, and these contexts reach theirs. So this has libgcc's layout,
// and an exception's private words mean what they do there.
struct context {
	uint64_t registers[MACHINE_CONTEXT_COLUMNS]; // by DWARF number: a value, or else where that is saved
	uint64_t sp, pc;
	uint64_t lsda;
	struct bases bases;
	uint64_t flags, version;
	uint64_t arguments_size;
	bool is_value[MACHINE_CONTEXT_COLUMNS];
};

#define CONTEXT_INTERRUPTED (UINT64_C(1) << 63) // by a signal, so `pc` is no return address
#define CONTEXT_HAS_VALUES (UINT64_C(1) << 62)  // without it, there is no `is_value`

struct exception;

typedef enum reason personality_function(int version, int actions, uint64_t kind, struct exception *exception,
					 struct context *context);
typedef enum reason stop_function(int version, int actions, uint64_t kind, struct exception *exception,
				  struct context *context, void *argument);
typedef enum reason trace_function(struct context *context, void *argument);

struct exception {
	uint64_t kind;
	void (*destroy)(enum reason reason, struct exception *exception);
	stop_function *stop; // NULL unless the unwinding is forced
	union {
		void *stop_argument;
		uint64_t handler_frame;
	};
} __attribute__((aligned(16)));
