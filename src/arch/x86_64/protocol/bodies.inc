// The shared probe bodies. They use no stack, and all but the lock's leave the flags alone.
#include "protocol/pool.h"
#include "arch/x86_64/protocol/hooked_syscalls.h"
#include "arch/x86_64/probe_state.h"
#include "arch/x86_64/protocol/stub_area.h"

.macro thunk area, body, word
	movl $(.Lcontinue\@ - \area), %gs:PROBE_SITE
	{disp32} jmp \body
	.byte 0
	.long \word
.Lcontinue\@:
.endm

.macro spill_rcx_rdx
	mov %rcx, %gs:PROBE_RCX
	mov %rdx, %gs:PROBE_RDX
.endm

.macro spill
	mov %rax, %gs:PROBE_RAX
	spill_rcx_rdx
.endm

.macro reload
	mov %gs:PROBE_RAX, %rax
	mov %gs:PROBE_RCX, %rcx
	mov %gs:PROBE_RDX, %rdx
.endm

// Leaves the thunk's continuation in rdx and in the thread's area.
.macro find_continuation area
	mov %gs:PROBE_SITE, %eax
	lea \area(%rip), %rdx
	lea (%rdx,%rax), %rdx
	mov %rdx, %gs:PROBE_RESUME
.endm

.macro flag_depth value
	movzwl %sp, %ecx
	movb $\value, %gs:PROBE_TAIL_FLAGS(%rcx)
.endm

.macro jump_if_zero far, target
	.if \far
	jrcxz .Lzero\@
	jmp .Lgo_on\@
.Lzero\@:
	jmp \target
.Lgo_on\@:
	.else
	jrcxz \target
	.endif
.endm

// Leaves the cursor in rax.
.macro need_slot full, far=0
	mov %gs:PROBE_CURSOR, %rax
	movzwl %ax, %ecx
	jump_if_zero \far, \full
.endm

// The same, for up to 16 slots.
.macro need_slots full
	mov %gs:PROBE_CURSOR, %rax
	lea 255(%rax), %ecx
	movzbl %ch, %ecx
	jrcxz \full
.endm

.macro read_clock fenced
	.if \fenced
	lfence
	.endif
	rdtsc
	.if \fenced
	lfence
	.endif
.endm

// These four work on the slot at rcx.
// These lines are in memory or in the recorder's core, and getting one can take as long as a dozen events.
.macro fetch_ahead
	prefetchw 1024(%rcx)
.endm
.macro stamp_slot
	mov %eax, SLOT_TICKS(%rcx)
	mov %edx, SLOT_TICKS+4(%rcx)
.endm

// From the thunk at rdx.
.macro describe_slot adjusted
	mov -THUNK_WORD_BACK(%rdx), %eax
	mov %eax, SLOT_WORD(%rcx)
	.if \adjusted
	movzbl -THUNK_ADJUST_BACK(%rdx), %eax
	lea (%rsp,%rax), %eax
	mov %eax, SLOT_SP(%rcx)
	.else
	mov %esp, SLOT_SP(%rcx)
	.endif
.endm

.macro commit_slot committed
	lea SLOT_SIZE(%rcx), %rcx
	mov %rcx, %gs:PROBE_CURSOR
\committed:
	// Release, as every x86 store is: pool_reader_drain() acquires the head, so it sees a whole event.
	mov %gs:PROBE_BLOCK, %rax
	mov %ecx, BLOCK_HEAD(%rax)
.endm

// Writes the event that the thunk at rdx describes to the slot at rax, and continues after the thunk.
.macro finish_thunk fenced, committed, adjusted=0
	mov %rax, %rcx
	fetch_ahead
	describe_slot \adjusted
	read_clock \fenced
	stamp_slot
	commit_slot \committed
	reload
	jmp *%gs:PROBE_RESUME
.endm

.macro finish_return fenced, committed
	mov %rax, %rcx
	fetch_ahead
	movl $WORD_EXIT, SLOT_WORD(%rcx)
	mov %esp, SLOT_SP(%rcx)
	read_clock \fenced
	stamp_slot
	commit_slot \committed
.endm

.macro unless_muted gated, leave:vararg
	.if \gated
	mov %gs:PROBE_MUTED, %ecx
	jrcxz .Lheard\@
	reload
	\leave
.Lheard\@:
	.endif
.endm

.macro event_body area, name, fenced, gated, adjusted
	.balign 64
\area\()_\name:
	spill
\area\()_\name\()_spilled:
	.if \fenced + \gated + \adjusted
	find_continuation \area
	unless_muted \gated, jmp *%gs:PROBE_RESUME
	need_slot \area\()_\name\()_end
	finish_thunk \fenced, \area\()_\name\()_committed, \adjusted
\area\()_\name\()_end:
	.else
	// With the clock first, the loads that wait for the thunk's store overlap it.
	rdtsc
	movzwl %gs:PROBE_CURSOR, %ecx
	jrcxz \area\()_\name\()_end
	mov %gs:PROBE_CURSOR, %rcx
	stamp_slot
	find_continuation \area
	describe_slot 0
	commit_slot \area\()_\name\()_committed
	reload
	jmp *%gs:PROBE_RESUME
\area\()_\name\()_end:
	find_continuation \area
	.endif
	jmp *%gs:PROBE_GATE
\area\()_\name\()_limit:
.endm

// Leaves rcx less rax in rcx.
.macro subtract_rax
	not %rcx
	lea (%rcx,%rax), %rcx
	not %rcx
.endm

.macro stay_unmuted
	movabs $ROOT_FOREVER, %rcx
	mov %rcx, %gs:PROBE_ROOT_SP
	mov %rcx, %gs:PROBE_ROOT_LIMIT
	movb $0, %gs:PROBE_MUTED+MUTED_OUTSIDE_ROOT
.endm

// Muting only saves time: readers leave out what is outside a root. So in any doubt the thread stays unmuted.
.macro root_body area, fenced, gated
	.balign 64
\area\()_root:
	spill
\area\()_root_spilled:
	find_continuation \area
	.if \gated
	movzbl -THUNK_ADJUST_BACK(%rdx), %eax
	lea (%rsp,%rax), %rax
	movzbl %gs:PROBE_MUTED+MUTED_OUTSIDE_ROOT, %ecx
	jrcxz .Lunmuted\@
	mov %rax, %gs:PROBE_ROOT_SP
	mov %rax, %gs:PROBE_ROOT_LIMIT
	// Last, since a signal makes the body start again.
	movb $0, %gs:PROBE_MUTED+MUTED_OUTSIDE_ROOT
.Lunmuted\@:
	mov %gs:PROBE_ROOT_SP, %rcx
	subtract_rax
	jrcxz .Lknown\@
	mov %gs:PROBE_ROOT_LIMIT, %rcx
	subtract_rax
	bswap %rcx
	movzbl %cl, %ecx
	jrcxz .Lknown\@
	stay_unmuted
.Lknown\@:
	.endif
	unless_muted \gated, jmp *%gs:PROBE_RESUME
	need_slot \area\()_root_end
	finish_thunk \fenced, \area\()_root_committed, 1
\area\()_root_end:
	jmp *%gs:PROBE_GATE
\area\()_root_limit:
.endm

.macro mute_after_root gated, leave:vararg
	.if \gated
	mov %gs:PROBE_ROOT_SP, %rcx
	not %rcx
	lea 1(%rsp,%rcx), %rcx
	jrcxz .Lleaves\@
	reload
	\leave
.Lleaves\@:
	mov %rcx, %gs:PROBE_ROOT_SP
	movb $1, %gs:PROBE_MUTED+MUTED_OUTSIDE_ROOT
	.endif
.endm

// After a change of stacks (`switches` is 1), a new root may not be nested. A coroutine (2) may be resumed anywhere.
.macro value_body area, name, fenced, gated, switches
	.balign 64
\area\()_\name:
	spill_rcx_rdx
\area\()_\name\()_spilled:
	mov %rax, %gs:PROBE_VALUE
	find_continuation \area
	.if \switches == 1
	movq $0, %gs:PROBE_ROOT_LIMIT
	.elseif \switches == 2
	stay_unmuted
	.endif
	unless_muted \gated, jmp *%gs:PROBE_RESUME
	flag_depth 1
	need_slot 1f
	lea SLOT_SIZE(%rax), %rax
	movzwl %ax, %ecx
	jrcxz 1f
	jmp 2f
1:	jmp *%gs:PROBE_GATE
2:	mov %gs:PROBE_VALUE, %rcx
	mov %rcx, SLOT_TICKS-SLOT_SIZE(%rax)
	movl $WORD_VALUE, SLOT_WORD-SLOT_SIZE(%rax)
	finish_thunk \fenced, \area\()_\name\()_committed
\area\()_\name\()_end:
\area\()_\name\()_limit:
.endm

// An event with at least one of the user's values, which are in the thread's area.
.macro valued_body area, fenced, gated
	.balign 64
\area\()_valued:
	spill_rcx_rdx
\area\()_valued_spilled:
	find_continuation \area
	unless_muted \gated, jmp *%gs:PROBE_RESUME
	need_slots 1f
	jmp 2f
1:	jmp *%gs:PROBE_GATE
2:	movzbl -THUNK_ADJUST_BACK(%rdx), %ecx
	lea -THUNK_HAS_VALUES(%rcx), %ecx
3:	mov %gs:PROBE_VALUES-8(%rcx), %rdx
	mov %rdx, SLOT_TICKS-SLOT_SIZE(%rax,%rcx,2)
	movl $WORD_VALUE, SLOT_WORD-SLOT_SIZE(%rax,%rcx,2)
	// For lasting_find(), which is then quicker to pass it.
	mov %esp, SLOT_SP-SLOT_SIZE(%rax,%rcx,2)
	lea -8(%rcx), %ecx
	jrcxz 4f
	jmp 3b
4:	mov %gs:PROBE_RESUME, %rdx
	movzbl -THUNK_ADJUST_BACK(%rdx), %ecx
	lea -2*THUNK_HAS_VALUES(%rax,%rcx,2), %rcx
	fetch_ahead
	describe_slot 0
	read_clock \fenced
	stamp_slot
	commit_slot \area\()_valued_committed
	.if \gated
	mov %gs:PROBE_RESUME, %rdx
	mov -THUNK_WORD_BACK(%rdx), %ecx
	lea -WORD_EXIT(%rcx), %ecx
	jrcxz 5f
	jmp 6f
5:	mute_after_root 1, jmp *%gs:PROBE_RESUME
	.endif
6:	reload
	jmp *%gs:PROBE_RESUME
\area\()_valued_end:
\area\()_valued_limit:
.endm

#include "arch/x86_64/protocol/syscall_bodies.inc"

.macro offsets area, body
	.long \area\()_\body - \area, \area\()_\body\()_spilled - \area
	.long \area\()_\body\()_committed - \area, \area\()_\body\()_end - \area
	.long \area\()_\body\()_limit - \area
.endm

// The start of a stub area. `fenced` and `gated` are the flags of enum probe_style.
.macro bodies area, fenced, gated
	.balign 64
\area:
	// struct stub_area_header
	.long 0, 0, \area\()_bare_return - \area, \area\()_end - \area
	offsets \area, event
	offsets \area, called
	offsets \area, root
	offsets \area, tally
	offsets \area, tail
	offsets \area, value
	offsets \area, switch
	offsets \area, suspend
	offsets \area, reload
	offsets \area, point
	offsets \area, single
	offsets \area, valued
	offsets \area, lock
	offsets \area, before_syscall
	offsets \area, after_syscall
	offsets \area, syscall
	offsets \area, guard
	offsets \area, guarded_syscall
	offsets \area, barrier
	offsets \area, service
	offsets \area, return
	offsets \area, silent

	// Indexed by the low byte of a system call's number: whether the agent may want to see it.
	.balign 64
\area\()_wanted:
	.set .Lnumber, 0
	.rept 256
	.set .Lwanted, 0
	.irp hooked, HOOKED_SYSCALLS
	.if (\hooked & 255) == .Lnumber
	.set .Lwanted, 1
	.endif
	.endr
	.byte .Lwanted
	.set .Lnumber, .Lnumber + 1
	.endr

	event_body \area, event, \fenced, \gated, 0
	event_body \area, called, \fenced, \gated, 1

	.balign 64
\area\()_tail:
	spill
\area\()_tail_spilled:
	find_continuation \area
	unless_muted \gated, jmp *%gs:PROBE_RESUME
	flag_depth 1
	need_slot \area\()_tail_end
	finish_thunk \fenced, \area\()_tail_committed
\area\()_tail_end:
	jmp *%gs:PROBE_GATE
\area\()_tail_limit:

	root_body \area, \fenced, \gated
	valued_body \area, \fenced, \gated
	value_body \area, value, \fenced, \gated, 0
	value_body \area, switch, \fenced, \gated, \gated
	value_body \area, suspend, \fenced, \gated, 2*\gated

\area\()_reload:
	spill_rcx_rdx
\area\()_reload_spilled:
	find_continuation \area
	reload
	jmp *%gs:PROBE_RESUME
\area\()_reload_committed:
\area\()_reload_end:
\area\()_reload_limit:

	.balign 64
\area\()_tally:
	spill
\area\()_tally_spilled:
	find_continuation \area
	movzwl 2-THUNK_WORD_BACK(%rdx), %ecx
	mov %gs:PROBE_COUNTER_PAGES(,%rcx,8), %rcx
	jrcxz \area\()_tally_end
	movzwl -THUNK_WORD_BACK(%rdx), %edx
	mov -WORD_COUNT(%rcx,%rdx), %rax
	lea 1(%rax), %rax
	mov %rax, -WORD_COUNT(%rcx,%rdx)
\area\()_tally_committed:
	reload
	jmp *%gs:PROBE_RESUME
\area\()_tally_end:
	jmp *%gs:PROBE_GATE
\area\()_tally_limit:

	// It fills as many slots as any point needs, and then steps over only those that this one does.
	.balign 64
\area\()_point:
	spill_rcx_rdx
\area\()_point_spilled:
	find_continuation \area
	need_slots 1f
	jmp 2f
1:	jmp *%gs:PROBE_GATE
2:	.set .Lvalue, 0
	.rept POINT_MAX_VALUES
	mov %gs:PROBE_VALUES+8*.Lvalue, %rcx
	mov %rcx, SLOT_SIZE*.Lvalue+SLOT_TICKS(%rax)
	movl $WORD_VALUE, SLOT_SIZE*.Lvalue+SLOT_WORD(%rax)
	.set .Lvalue, .Lvalue + 1
	.endr
	movzbl -THUNK_ADJUST_BACK(%rdx), %ecx
	lea (%rax,%rcx), %rax
	finish_thunk \fenced, \area\()_point_committed
\area\()_point_end:
\area\()_point_limit:

	.balign 64
\area\()_single:
	spill_rcx_rdx
\area\()_single_spilled:
	find_continuation \area
	need_slots \area\()_single_end
	mov %gs:PROBE_VALUES, %rcx
	mov %rcx, SLOT_TICKS(%rax)
	movl $WORD_VALUE, SLOT_WORD(%rax)
	lea SLOT_SIZE(%rax), %rax
	finish_thunk \fenced, \area\()_single_committed
\area\()_single_end:
	jmp *%gs:PROBE_GATE
\area\()_single_limit:

	// It reads no clock, and may change the flags, as the function itself will. The agent gets to see each new
	// context once, to record its stack: the caller and depth and, for a lock straight after another, those two.
	.balign 64
\area\()_lock:
	spill_rcx_rdx
\area\()_lock_spilled:
	find_continuation \area
	mov %gs:PROBE_LAST_LOCK, %eax
	test %eax, %eax
	lea (%rdi,%rax,2), %ecx
	cmovnz %ecx, %eax
	add %esp, %eax
	imul $LOCK_CONTEXT_FACTOR, %eax, %eax
	xor (%rsp), %eax
	imul $LOCK_CONTEXT_FACTOR, %eax, %eax
	mov %eax, %ecx
	shr $(32 - PROBE_CONTEXT_BITS), %ecx
	cmp %eax, %gs:PROBE_CONTEXTS(,%rcx,4)
	jne 1f
	mov %gs:PROBE_CURSOR, %rcx
	lea 255(%rcx), %ecx
	test %ch, %ch
	jz 1f
	mov %gs:PROBE_CURSOR, %rax
	prefetchw 1024(%rax)
	mov %rdi, SLOT_TICKS(%rax)
	movl $WORD_VALUE, SLOT_WORD(%rax)
	mov (%rdi), %ecx
	mov %ecx, SLOT_SP(%rax)
	mov (%rsp), %rcx
	mov %rcx, SLOT_SIZE+SLOT_TICKS(%rax)
	mov -THUNK_WORD_BACK(%rdx), %ecx
	mov %ecx, SLOT_SIZE+SLOT_WORD(%rax)
	mov %esp, SLOT_SIZE+SLOT_SP(%rax)
	lea 2*SLOT_SIZE(%rax), %rcx
	mov %rcx, %gs:PROBE_CURSOR
\area\()_lock_committed:
	mov %edi, %gs:PROBE_LAST_LOCK
	mov %gs:PROBE_BLOCK, %rax
	mov %ecx, BLOCK_HEAD(%rax)
	reload
	jmp *%gs:PROBE_RESUME
\area\()_lock_end:
1:	mov %eax, %gs:PROBE_VALUE
	jmp *%gs:PROBE_GATE
\area\()_lock_limit:

	before_syscall_body \area
	after_syscall_body \area

	syscall_body \area, syscall, 0, 1
	syscall_body \area, guard, 1, 0
	syscall_body \area, guarded_syscall, 1, 1

	// It comes after a system call: see agent/barrier.h.
\area\()_barrier:
	spill
\area\()_barrier_spilled:
	find_continuation \area
	mov $0, %ecx
	// The exchange is a fence, which pairs with that in barriers_close().
	xchg %ecx, %gs:PROBE_AT_REST
	mov %gs:PROBE_IS_BARRED, %ecx
	jrcxz 1f
	jmp *%gs:PROBE_GATE
1:	reload
	jmp *%gs:PROBE_RESUME
\area\()_barrier_committed:
\area\()_barrier_end:
\area\()_barrier_limit:

\area\()_service:
	spill
\area\()_service_spilled:
	find_continuation \area
	jmp *%gs:PROBE_GATE
\area\()_service_committed:
\area\()_service_end:
\area\()_service_limit:

	.balign 64
\area\()_return:
	spill
\area\()_return_spilled:
	unless_muted \gated, ret
	need_slot \area\()_return_end, \gated
	finish_return \fenced, \area\()_return_committed
	mute_after_root \gated, ret
	reload
	ret
\area\()_return_end:
	lea \area\()_bare_return(%rip), %rdx
	mov %rdx, %gs:PROBE_RESUME
	jmp *%gs:PROBE_GATE
\area\()_return_limit:

	.balign 64
\area\()_silent:
	// Nearly always the flag is not set, and then the function's result never goes through memory.
	mov %rcx, %gs:PROBE_RCX
	movzwl %sp, %ecx
	movzbl %gs:PROBE_TAIL_FLAGS(%rcx), %ecx
	jrcxz 1f
	jmp 2f
1:	mov %gs:PROBE_RCX, %rcx
	ret
2:	mov %rax, %gs:PROBE_RAX
	mov %rdx, %gs:PROBE_RDX
\area\()_silent_spilled:
	unless_muted \gated, ret
	need_slot \area\()_silent_end, \gated
	finish_return \fenced, \area\()_silent_committed
	flag_depth 0
	mute_after_root \gated, ret
	reload
	ret
\area\()_silent_end:
	lea \area\()_bare_return(%rip), %rdx
	mov %rdx, %gs:PROBE_RESUME
	jmp *%gs:PROBE_GATE
\area\()_silent_limit:

	// The end of a thunk, for the agent to read.
	.byte 0
	.long WORD_EXIT
\area\()_bare_return:
	ret
	.balign 16, 0xcc
\area\()_end:
.endm
