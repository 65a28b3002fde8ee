#include "arch/x86_64/agent/signal_frame.h"

#include <asm/sigcontext.h>
#include <asm/siginfo.h>
#include <asm/signal.h>
#include <asm/ucontext.h>

#include "agent/barrier.h"
#include "agent/events.h"
#include "agent/guard.h"
#include "agent/handlers.h"
#include "agent/hooks.h"
#include "arch/x86_64/agent/areas.h"
#include "arch/x86_64/agent/frame_offsets.h"

struct signal_frame {
	uint64_t restorer;
	struct ucontext context;
	siginfo_t info;
};

#define FRAME_OFFSET_IS(field, offset)                                                                                 \
	_Static_assert(offsetof(struct signal_frame, context.field) == (offset), "gate.S reads " #field)
FRAME_OFFSET_IS(uc_stack.ss_sp, FRAME_STACK_BASE);
FRAME_OFFSET_IS(uc_stack.ss_size, FRAME_STACK_SIZE);
FRAME_OFFSET_IS(uc_mcontext.rsp, FRAME_SP);
FRAME_OFFSET_IS(uc_mcontext.rip, FRAME_PC);

// Kept in the frame's reserved words, which the kernel neither writes nor reads.
enum {
	KEPT_COOKIE,
	KEPT_SHOWN_PC,
	KEPT_SHOWN_SP,
	KEPT_REAL_PC,
	KEPT_REAL_SP,
	KEPT_MAY_CALL,
	KEPT_ROOT_LIMIT,
	KEPT_STACK_TOP, // the word that a call from the shown place would overwrite
};

// Every C library's restorer is `mov $15, %rax; syscall`.
enum {
	RESTORER_SYSCALL_OFFSET = 7
};

// Without a hook on the way back, a thread must resume at the address that the handler sees.
static bool restorer_is_hooked(uint64_t restorer)
{
	struct area_view area;
	uint64_t syscall = restorer + RESTORER_SYSCALL_OFFSET;
	return gate_find_area(syscall, true, &area) && locate_in_stubs(&area, syscall, false) != syscall;
}

static void keep_place(struct sigcontext *context, uint64_t shown_pc, uint64_t shown_sp)
{
	context->reserved1[KEPT_COOKIE] = agent_state.cookie;
	context->reserved1[KEPT_MAY_CALL] = false;
	context->reserved1[KEPT_REAL_PC] = context->rip;
	context->reserved1[KEPT_REAL_SP] = context->rsp;
	context->reserved1[KEPT_SHOWN_PC] = context->rip = shown_pc;
	context->reserved1[KEPT_SHOWN_SP] = context->rsp = shown_sp;
}

static bool has_shadow_stack(void)
{
	// Without one, also on older processors, the instruction does nothing.
	uint64_t pointer = 0;
	__asm__ volatile("rdsspq %0" : "+r"(pointer));
	return pointer;
}

static void show(struct signal_frame *frame, int signal, struct place place)
{
	struct sigcontext *context = &frame->context.uc_mcontext;
	// The return itself may be what faulted.
	bool bad_stack = place.returning && (signal == SIGSEGV || signal == SIGBUS) && !agent_can_read(context->rsp, 8);
	// The thread may be resumed or unwound from the place that is shown, which must agree with its shadow stack.
	bool keeps_depth = (place.returning || place.undoes_call) && has_shadow_stack();
	if (bad_stack || !restorer_is_hooked(frame->restorer) || (keeps_depth && place.undoes_call)) {
		agent_state.stub_address_shown = true;
		keep_place(context, context->rip, context->rsp);
	} else if (keeps_depth) {
		keep_place(context, agent_state.settings.return_instruction, context->rsp);
	} else {
		keep_place(context, place.returning ? *(const uint64_t *)context->rsp : place.pc, place.sp);
	}
}

static void hide_probes(struct agent_thread *thread, struct signal_frame *frame, int signal)
{
	struct sigcontext *context = &frame->context.uc_mcontext;
	uint64_t interrupted = context->rip;
	struct registers registers = REGISTERS_FROM(context);
	enum gate_exit gate = locate_leave_gate(&agent_header, (uint64_t)&agent_header, &thread->probe, &registers);
	struct area_view area;
	// Halfway through a hop, the address is one that the original code may use for something else.
	bool fetch_failed =
		(signal == SIGSEGV || signal == SIGBUS) && (uint64_t)frame->info.si_addr - interrupted < JUMP_SIZE;
	if (!fetch_failed && gate_find_area(registers.pc, true, &area))
		registers.pc = locate_through_patch(&area, registers.pc, (const uint8_t *)registers.pc);
	bool in_stubs = gate_find_area(registers.pc, false, &area);
	if (!in_stubs && gate == GATE_NOT_INSIDE)
		return;
	struct place place = {.published = true};
	if (in_stubs)
		place = locate_settle(&area, &thread->probe, gate, &registers);
	if (!place.published)
		events_publish(thread);
	REGISTERS_TO(context, registers);
	if (in_stubs)
		show(frame, signal, place);
	else
		keep_place(context, context->rip, context->rsp);
	// For these, the address in the information is the instruction's. SIGSYS keeps its own in the same place.
	bool names_instruction = signal == SIGILL || signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS;
	if (names_instruction && (uint64_t)frame->info.si_addr == interrupted)
		frame->info.si_addr = (void *)context->rip;
}

static void note_signal_stack(struct agent_thread *thread, const struct signal_frame *frame, uint64_t interrupted_sp)
{
	uint64_t base = (uint64_t)frame->context.uc_stack.ss_sp, size = frame->context.uc_stack.ss_size;
	if ((uint64_t)frame - base >= size || interrupted_sp - base < size)
		return;
	thread->probe.root_limit = 0;
	events_write(thread, WORD(WORD_NOTE, NOTE_SIGNAL_STACK), (uint32_t)(base + size), &size);
}

static void show_to_features(struct agent_thread *thread, int signal, struct sigcontext *context)
{
	struct arrived_signal arrived = {.number = signal, .pc = context->rip, .sp = context->rsp, .fp = context->rbp};
	__u64 *kept = context->reserved1;
	AGENT_FEATURES_WITH(hooks, see_signal)
		kept[KEPT_MAY_CALL] |= hooks->see_signal(thread, &arrived);
	if (kept[KEPT_MAY_CALL] && kept[KEPT_REAL_SP] != context->rsp)
		kept[KEPT_STACK_TOP] = *(const uint64_t *)kept[KEPT_REAL_SP];
}

// A signal can arrive before signal_entry has blocked it. The frame then gets what signal_entry was about to do.
// Returns the frame of the earlier signal, or NULL.
static struct signal_frame *finish_earlier_entry(struct agent_thread *thread, struct sigcontext *context, int *signal)
{
	uint64_t offset = context->rip - (uint64_t)&agent_header;
	if (offset < agent_header.signal_entry || offset >= agent_header.signal_masked)
		return NULL;
	struct signal_frame *earlier = (struct signal_frame *)context->rsp;
	*signal = (int)(offset == agent_header.signal_entry ? context->rdi : context->r8);
	context->rip = handlers_get(thread, *signal);
	keep_place(context, context->rip, context->rsp);
	context->rdi = (uint64_t)*signal;
	context->rsi = (uint64_t)&earlier->info;
	context->rdx = (uint64_t)&earlier->context;
	context->rax = 0;
	return earlier;
}

void gate_dispatch_signal(struct agent_thread *thread, int signal, uint64_t frame_address)
{
	struct signal_frame *frame = (struct signal_frame *)frame_address, *first = frame;
	int first_signal = signal;
	barrier_pass(&thread->probe);
	for (struct signal_frame *at = frame; at;
	     at = finish_earlier_entry(thread, &at->context.uc_mcontext, &first_signal)) {
		keep_place(&at->context.uc_mcontext, at->context.uc_mcontext.rip, at->context.uc_mcontext.rsp);
		first = at;
	}
	hide_probes(thread, first, first_signal);
	struct probe_state *probe = &thread->probe;
	probe->sp = first->context.uc_mcontext.rsp;
	show_to_features(thread, first_signal, &first->context.uc_mcontext);
	frame->context.uc_mcontext.reserved1[KEPT_ROOT_LIMIT] = probe->root_limit;
	note_signal_stack(thread, frame, probe->sp);
	// If the call starts again, it does so from its guard.
	guard_leave(probe);
	probe->mask = ((const uint64_t *)frame_address)[-1]; // where signal_entry left it
	probe->sp = frame_address;
	probe->resume = handlers_get(thread, signal);
	probe->rdi = (uint64_t)signal;
	probe->rsi = (uint64_t)&frame->info;
	probe->rdx = (uint64_t)&frame->context;
	probe->rax = 0;
}

void gate_defer_signal(int signal, uint64_t frame_address)
{
	struct signal_frame *frame = (struct signal_frame *)frame_address;
	frame->context.uc_sigmask |= SIGNAL_BIT(signal);
	handlers_defer(signal, &frame->info);
}

// The handler may have pushed the shown address, and sent the thread to a function that will return there.
static void check_added_call(struct agent_thread *thread, struct sigcontext *context)
{
	const __u64 *kept = context->reserved1;
	struct interruption interruption = {
		.real_pc = kept[KEPT_REAL_PC],
		.real_sp = kept[KEPT_REAL_SP],
		.shown_pc = kept[KEPT_SHOWN_PC],
		.shown_sp = kept[KEPT_SHOWN_SP],
	};
	if (context->rsp != interruption.shown_sp - MACHINE_CALL_FRAME_SIZE ||
	    *(const uint64_t *)context->rsp != interruption.shown_pc)
		return;
	thread->probe.sp = interruption.real_sp;
	bool is_allowed = true;
	AGENT_FEATURES_WITH(hooks, allow_call)
		is_allowed &= hooks->allow_call(thread, &interruption);
	if (is_allowed)
		return;
	if (interruption.real_sp != interruption.shown_sp)
		*(uint64_t *)interruption.real_sp = kept[KEPT_STACK_TOP];
	context->rip = interruption.shown_pc;
	context->rsp = interruption.shown_sp;
}

void gate_restore_frame(struct agent_thread *thread, uint64_t sp)
{
	guard_leave(&thread->probe);
	if (!agent_can_read(sp, sizeof(struct ucontext)))
		return;
	struct sigcontext *context = &((struct ucontext *)sp)->uc_mcontext;
	const stack_t *stack = &((struct ucontext *)sp)->uc_stack;
	if (stack->ss_size)
		thread->probe.on_signal_stack = context->rsp - (uint64_t)stack->ss_sp < stack->ss_size;
	__u64 *kept = context->reserved1;
	bool is_ours = kept[KEPT_COOKIE] == agent_state.cookie;
	if (is_ours && kept[KEPT_MAY_CALL])
		check_added_call(thread, context);
	thread->probe.sp = sp;
	if (is_ours && kept[KEPT_ROOT_LIMIT] == thread->probe.root_sp)
		thread->probe.root_limit = thread->probe.root_sp;
	bool shown = is_ours && context->rip == kept[KEPT_SHOWN_PC];
	kept[KEPT_COOKIE] = 0;
	struct area_view area;
	bool is_unchanged = shown && context->rsp == kept[KEPT_SHOWN_SP];
	if (is_unchanged) {
		context->rip = kept[KEPT_REAL_PC];
		context->rsp = kept[KEPT_REAL_SP];
	}
	// The interrupted function may have been patched while the handler ran. Its stubs work either way.
	bool may_have_moved = !is_unchanged || agent_state.settings.probes_change;
	if (may_have_moved && gate_find_area(context->rip, true, &area))
		context->rip = locate_in_stubs(&area, context->rip, false);
}
