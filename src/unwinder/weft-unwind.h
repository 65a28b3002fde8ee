/* What libweft-unwind has beyond the interface of <unwind.h>. See weft-unwind(3). */
#ifndef WEFT_UNWIND_H
#define WEFT_UNWIND_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_jump_target {
	unsigned long opaque[64];
} __attribute__((__aligned__(16))) weft_jmp_buf[1];

/* Returns 0, and then the value of each weft_longjmp. It does not save the signal mask. */
int weft_setjmp(weft_jmp_buf target) __attribute__((__returns_twice__));

/* Runs the destructors and cleanups of the functions between the caller and the target, which must not have returned.
 * A function that was inlined into the target counts as part of it. A value of 0 becomes 1. */
void weft_longjmp(weft_jmp_buf target, int value) __attribute__((__noreturn__));

/* Stores return addresses, the first of which is in the caller, and returns how many. A signal handler may call it. */
int weft_backtrace(void **addresses, int capacity);

#ifdef __cplusplus
}
#endif

#endif
