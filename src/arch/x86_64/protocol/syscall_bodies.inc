// The part of bodies.inc that runs around system calls.

// Takes rcx for a signed number, and overwrites it.
.macro jump_unless_negative target
	bswap %rcx
	movzbl %cl, %ecx
	jump_if_zero 1, \target
.endm

// For the time in rax.
.macro jump_if_visit_is_due target
	mov %gs:PROBE_VISIT_DUE, %rcx
	not %rcx
	lea 1(%rax,%rcx), %rcx
	jump_unless_negative \target
.endm

// The values are the call's number and its first two arguments. The longer ago such a call last visited the agent, the
// more debt it takes to keep this one away. A futex that is new to the thread always visits, as only a stack tells what
// kind of lock it is.
.macro before_syscall_body area
	.balign 64
\area\()_before_syscall:
	spill_rcx_rdx
\area\()_before_syscall_spilled:
	find_continuation \area
	mov %gs:PROBE_VALUES, %ecx
	lea -__NR_futex(%rcx), %ecx
	jrcxz 1f
	movzbl %gs:PROBE_VALUES, %eax
	lea (,%rax,4), %eax
	mov %rax, %gs:PROBE_VALUE
	jmp 2f

1:	lea (%rdi,%rdi,8), %eax
	lea (%rax,%rax,8), %eax
	lea (%rax,%rax,8), %eax
	lea (%rax,%rax,4), %eax
	movzbl %ah, %eax
	lea (%rax,%rsi), %eax
	lea (%rax,%rax), %eax
	movzbl %al, %eax
	lea FUTEX_VISITS(%rax,%rax), %edx
	mov %rdx, %gs:PROBE_VALUE
	mov %esi, %eax
	bswap %eax
	lea (%rdi,%rax), %eax
	mov %rax, %gs:PROBE_VALUES+24
	mov %gs:PROBE_VISITS+FUTEX_TAG_DISTANCE(%rdx), %ecx
	subtract_rax
	mov %ecx, %ecx
	jrcxz 2f
	jmp \area\()_before_syscall_end

	// The top four bits of the cursor's low 16 are 0 if the room would cross the block's end.
2:	mov %gs:PROBE_CURSOR, %rax
	lea SYSCALL_ROOM_SLOTS*SLOT_SIZE-1(%rax), %ecx
	movzwl %cx, %ecx
	lea (,%rcx,8), %ecx
	lea (%rcx,%rcx), %ecx
	bswap %ecx
	movzbl %ch, %ecx
	jump_if_zero 1, \area\()_before_syscall_end

	mov %rax, %rcx
	fetch_ahead
	rdtsc
	mov %eax, SLOT_SIZE+SLOT_TICKS(%rcx)
	mov %edx, SLOT_SIZE+SLOT_TICKS+4(%rcx)
	mov SLOT_SIZE+SLOT_TICKS(%rcx), %rax
	// From these the recorder can unwind a thread that is still in the call at a snapshot.
	mov %rsp, %gs:PROBE_SP
	mov %rbp, %gs:PROBE_FP
	mov %rax, %gs:PROBE_CALL_BEGAN
	mov %gs:PROBE_VALUE, %rdx
	mov %gs:PROBE_VISITS(%rdx), %ecx
	not %ecx
	lea 1(%rax,%rcx), %edx
	mov %gs:PROBE_VALUES, %ecx
	lea -__NR_futex(%rcx), %ecx
	jrcxz 3f
	jmp 4f
	// A futex's time away counts for more, as a wake is seldom long enough to be unwound afterwards.
3:	lea (,%rdx,8), %rdx
4:	lea (%rax,%rdx), %rax
	jump_if_visit_is_due \area\()_before_syscall_end

	// One value: the first argument, with the number and the second argument in place of a stack pointer.
	mov %gs:PROBE_CURSOR, %rcx
	mov %rdi, SLOT_TICKS(%rcx)
	movl $WORD_VALUE, SLOT_WORD(%rcx)
	mov %gs:PROBE_VALUES, %eax
	mov %ax, SLOT_SP(%rcx)
	mov %si, SLOT_SP+2(%rcx)
	lea SLOT_SIZE(%rcx), %rcx
	mov %gs:PROBE_RESUME, %rdx
	describe_slot 0
	commit_slot \area\()_before_syscall_committed
	reload
	jmp *%gs:PROBE_RESUME
\area\()_before_syscall_end:
	jmp *%gs:PROBE_GATE
\area\()_before_syscall_limit:
.endm

// A call that visited the agent before does so again. Any other does if 64 times its length outweighs the debt.
.macro after_syscall_body area
	.balign 64
\area\()_after_syscall:
	spill_rcx_rdx
\area\()_after_syscall_spilled:
	find_continuation \area
	mov %gs:PROBE_CALL_BEGAN, %rcx
	jump_if_zero 1, \area\()_after_syscall_end
	need_slot \area\()_after_syscall_end, 1
	mov %rax, %rcx
	describe_slot 0
	rdtsc
	stamp_slot
	mov SLOT_TICKS(%rcx), %rax
	mov %gs:PROBE_CALL_BEGAN, %rcx
	not %rcx
	lea 1(%rax,%rcx), %rdx
	lea -SHORTEST_LONG_CALL(%rdx), %rcx
	jump_unless_negative 1f
	jmp 2f
1:	lea (,%rdx,8), %rdx
	lea (%rax,%rdx,8), %rax
	jump_if_visit_is_due \area\()_after_syscall_end
2:	mov %gs:PROBE_CURSOR, %rcx
	commit_slot \area\()_after_syscall_committed
	movq $0, %gs:PROBE_CALL_BEGAN
	reload
	jmp *%gs:PROBE_RESUME
\area\()_after_syscall_end:
	jmp *%gs:PROBE_GATE
\area\()_after_syscall_limit:
.endm

// It comes straight before a system call. agent/guard.h says what a guard is.
.macro syscall_body area, name, guards, hooks
	.balign 64
\area\()_\name:
	spill
\area\()_\name\()_spilled:
	find_continuation \area
	.if \guards
	mov $1, %ecx
	// The exchange is a fence, which pairs with that in guarded_hold().
	xchg %ecx, %gs:PROBE_IN_SYSCALL
	jrcxz 1f
	jmp 2f
1:	mov %gs:PROBE_IS_HELD, %ecx
	jrcxz 2f
	jmp *%gs:PROBE_GATE
2:
	.endif
	.if \hooks
	movzbl %gs:PROBE_RAX, %ecx
	lea \area\()_wanted(%rip), %rdx
	movzbl (%rdx,%rcx), %ecx
	jrcxz 3f
	jmp *%gs:PROBE_GATE
3:
	.endif
	reload
	jmp *%gs:PROBE_RESUME
\area\()_\name\()_committed:
\area\()_\name\()_end:
\area\()_\name\()_limit:
.endm
