// The ways into and out of the agent's C code, which runs on its own stack with signals blocked. See agent/handlers.h.
#include <asm/unistd.h>

#include "arch/x86_64/agent/frame_offsets.h"
#include "arch/x86_64/probe_state.h"

#define SIG_BLOCK 0
#define SIG_SETMASK 2
#define ARCH_SET_GS 0x1001

// rsi points to the set, and rdx to room for the old mask.
.macro change_signal_mask how
	mov $__NR_rt_sigprocmask, %eax
	mov $\how, %edi
	mov $8, %r10d
	syscall
.endm

// rdx points to room for the old mask. Changes no flag. Once a thread has left its alternate stack for the agent's, the
// kernel takes that one to be free, and would put another signal's frame over the running handler's.
.macro block_signals
	mov %gs:PROBE_HANDLERS, %rsi
	mov %gs:PROBE_ON_SIGNAL_STACK, %rcx
	jrcxz 1f
	lea all_signals(%rip), %rsi
1:	change_signal_mask SIG_BLOCK
.endm

.macro jump_if_rdx_between start, end, target
	lea \start(%rip), %rcx
	cmp %rcx, %rdx
	jb 1f
	lea \end(%rip), %rcx
	cmp %rcx, %rdx
	jb \target
1:
.endm

.macro use_agent_stack
	mov %gs:PROBE_SELF, %rdi
	lea PROBE_TAIL_FLAGS(%rdi), %rsp
.endm

// Loads the hooked system call's number and first five arguments.
.macro load_syscall
	mov %gs:PROBE_RAX, %rax
	mov %gs:PROBE_RDI, %rdi
	mov %gs:PROBE_RSI, %rsi
	mov %gs:PROBE_RDX, %rdx
	mov %gs:PROBE_R10, %r10
	mov %gs:PROBE_R8, %r8
.endm

	.section .header, "a"
	.globl agent_header
	.hidden agent_header
agent_header:
	.ascii "weftagt1"
	.irp label, agent_state, agent_image_end, gate, gate_spilled, gate_masked, gate_unmasked, gate_end
	.long \label - agent_header
	.endr
	.irp label, signal_entry, signal_masked
	.long \label - agent_header
	.endr

	.section .rodata
	.balign 8
all_signals:
	.quad -1

	.text
// Entered from a probe body, with rax, rcx and rdx spilled and the continuation stored.
gate:
	mov %rdi, %gs:PROBE_RDI
	mov %rsi, %gs:PROBE_RSI
	mov %r10, %gs:PROBE_R10
	mov %r11, %gs:PROBE_R11
gate_spilled:
	mov %gs:PROBE_SELF, %rdx
	lea PROBE_MASK(%rdx), %rdx
	block_signals
gate_masked:
	mov %r8, %gs:PROBE_R8
	mov %r9, %gs:PROBE_R9
	mov %rbp, %gs:PROBE_FP
	mov %rsp, %gs:PROBE_SP
	use_agent_stack
	pushfq
	popq %gs:PROBE_FLAGS
	cld
	call gate_serve
	// The result is GATE_RESUME, GATE_SIGRETURN, or the area of a child to create.
	cmp $1, %rax
	ja create_child
	jb gate_leave
	// sigreturn restores the mask itself, so no handler sees the frame after its addresses are mapped back.
	mov %gs:PROBE_SP, %rsp
	mov $__NR_rt_sigreturn, %eax
	syscall

// No C frame is open across the system call, so a vfork child disturbs nothing and shadow stacks stay balanced.
create_child:
	mov %rax, %r9
	load_syscall
	mov %gs:PROBE_SP, %rsp
	syscall
	test %rax, %rax
	jz 1f
	use_agent_stack
	mov %r9, %rsi
	mov %rax, %rdx
	call gate_finish_parent
	jmp gate_leave
1:	mov %rsp, PROBE_SP(%r9)
	mov $__NR_arch_prctl, %eax
	mov $ARCH_SET_GS, %edi
	mov %r9, %rsi
	syscall
	use_agent_stack
	call gate_finish_child

gate_leave:
	pushq %gs:PROBE_FLAGS
	popfq
	mov %gs:PROBE_R8, %r8
	mov %gs:PROBE_R9, %r9
	mov %gs:PROBE_SP, %rsp
	mov %gs:PROBE_SELF, %rsi
	lea PROBE_MASK(%rsi), %rsi
	mov $0, %edx
	change_signal_mask SIG_SETMASK
gate_unmasked:
	mov %gs:PROBE_RDI, %rdi
	mov %gs:PROBE_RSI, %rsi
	mov %gs:PROBE_R10, %r10
	mov %gs:PROBE_R11, %r11
	mov %gs:PROBE_RAX, %rax
	mov %gs:PROBE_RCX, %rcx
	mov %gs:PROBE_RDX, %rdx
	jmp *%gs:PROBE_RESUME
gate_end:

// The kernel enters here in place of each of the program's handlers. The thread's area may hold an interrupted
// probe's registers, so until signals are blocked this keeps its state in r8 and rsp, where a nested signal finds it.
signal_entry:
	mov %edi, %r8d
	mov %rsp, %rax
	sub FRAME_STACK_BASE(%rsp), %rax
	cmp FRAME_STACK_SIZE(%rsp), %rax
	jae 2f
	movb $1, %gs:PROBE_ON_SIGNAL_STACK
2:	lea -8(%rsp), %rdx
	block_signals
signal_masked:
	mov %rsp, %rax
	// What did the first of any nested signals interrupt?
look_at_frame:
	mov FRAME_PC(%rax), %rdx
	mov FRAME_SP(%rax), %rax
	jump_if_rdx_between signal_entry, signal_masked, look_at_frame
	jump_if_rdx_between gate, gate_masked, dispatch_signal
	jump_if_rdx_between gate_unmasked, gate_end, dispatch_signal
	jump_if_rdx_between agent_header, agent_state, defer_signal
dispatch_signal:
	mov %rsp, %rdx
	mov %r8d, %esi
	use_agent_stack
	pushfq
	popq %gs:PROBE_FLAGS
	call gate_dispatch_signal
	jmp gate_leave

// The agent's own stack and the thread's area are in use, so this stays on the stack that the kernel chose.
defer_signal:
	mov %r8d, %edi
	mov %rsp, %rsi
	sub $8, %rsp
	call gate_defer_signal
	// The restorer has a hook, so this drops its address, from a shadow stack too, and does the same.
	add $16, %rsp
	xor %eax, %eax
	rdsspq %rax
	test %rax, %rax
	jz 1f
	mov $1, %eax
	incsspq %rax
1:	mov $__NR_rt_sigreturn, %eax
	syscall

// gate_exit_thread(in_use, status): the area may be reused the moment it is released, so nothing may use its stack after.
	.globl gate_exit_thread
	.hidden gate_exit_thread
gate_exit_thread:
	mov %rdi, %r8
	mov %rsi, %r9
	lea all_signals(%rip), %rsi
	xor %edx, %edx
	change_signal_mask SIG_BLOCK
	// Release: threads_acquire() takes the area with an acquiring exchange.
	movl $0, (%r8)
	mov %r9, %rdi
	mov $__NR_exit, %eax
	syscall

	.section .note.GNU-stack, "", @progbits
