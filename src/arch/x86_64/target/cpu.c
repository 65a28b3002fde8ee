// The registers of a stopped thread on x86-64, as target/arch.h asks for them.
#include "target/arch.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "arch/x86_64/protocol/locate.h"
#include "arch/x86_64/target/borrowed_call.h"

// What the kernel leaves in rax when it means to restart a call.
enum {
	RESTART_SYS = -512,
	RESTART_ALWAYS = -513,
	RESTART_UNLESS_HANDLED = -514,
	RESTART_BLOCK = -516
};
enum {
	NATIVE_CODE_SEGMENT = 0x33
};

#define NOT_IN_SYSCALL UINT64_MAX

struct error *cpu_get(pid_t tid, struct cpu *cpu)
{
	return ptrace(PTRACE_GETREGS, tid, NULL, &cpu->registers)
		       ? error_from_errno("cannot read the registers of thread %d", tid)
		       : NULL;
}

struct error *cpu_set(pid_t tid, const struct cpu *cpu)
{
	return ptrace(PTRACE_SETREGS, tid, NULL, &cpu->registers)
		       ? error_from_errno("cannot set the registers of thread %d", tid)
		       : NULL;
}

bool cpu_is_native(const struct cpu *cpu)
{
	return cpu->registers.cs == NATIVE_CODE_SEGMENT;
}

uint64_t cpu_pc(const struct cpu *cpu)
{
	return cpu->registers.rip;
}

uint64_t cpu_sp(const struct cpu *cpu)
{
	return cpu->registers.rsp;
}

void cpu_unwind_frame(const struct cpu *cpu, struct unwind_frame *frame)
{
	const struct user_regs_struct *r = &cpu->registers;
	const uint64_t values[MACHINE_DWARF_REGISTERS] = {
		r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
		r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip,
	};
	for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++)
		unwind_frame_set(frame, number, values[number]);
}

uint64_t cpu_thread_pointer(const struct cpu *cpu)
{
	return cpu->registers.fs_base;
}

uint64_t cpu_thread_area(const struct cpu *cpu)
{
	return cpu->registers.gs_base;
}

void cpu_set_thread_area(struct cpu *cpu, uint64_t address)
{
	cpu->registers.gs_base = address;
}

long cpu_syscall_number(const struct cpu *cpu)
{
	return (long)cpu->registers.orig_rax;
}

long cpu_syscall_result(const struct cpu *cpu)
{
	return (long)cpu->registers.rax;
}

bool cpu_may_restart(const struct cpu *cpu)
{
	long result = cpu_syscall_result(cpu);
	return cpu_syscall_number(cpu) >= 0 &&
	       (result == RESTART_BLOCK || (result <= RESTART_SYS && result >= RESTART_UNLESS_HANDLED));
}

static void rewind_syscall(struct user_regs_struct *registers, uint64_t number)
{
	registers->rax = number;
	registers->rip -= SYSCALL_SIZE;
	registers->orig_rax = NOT_IN_SYSCALL;
}

void cpu_resume_interrupted_call(struct cpu *cpu)
{
	long number = cpu_syscall_number(cpu), result = cpu_syscall_result(cpu);
	// close has released its descriptor even when it reports EINTR.
	if (number >= 0 && number != SYS_close && result == -EINTR)
		cpu->registers.rax = (uint64_t)RESTART_UNLESS_HANDLED;
	// An interrupted fork starts again whatever happens, and must then pass any hook that is in front of it.
	if (number >= 0 && result == RESTART_ALWAYS)
		rewind_syscall(&cpu->registers, (uint64_t)number);
}

void cpu_borrowed_code(const struct cpu *cpu, uint64_t signal_mask, byte_vec *code)
{
	struct user_regs_struct r = cpu->registers;
	if (cpu_may_restart(cpu))
		rewind_syscall(&r, cpu_syscall_result(cpu) == RESTART_BLOCK ? SYS_restart_syscall : r.orig_rax);
	struct borrowed_call saved = {signal_mask, r.rax, r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9, r.rcx, r.r11, r.rip};
	bytes_append(code, borrowed_call_code, borrowed_call_size);
	bytes_append(code, &saved, sizeof(saved));
}

void cpu_change_syscall(struct cpu *cpu, long number)
{
	cpu->registers.orig_rax = (uint64_t)number;
}

void cpu_change_first_argument(struct cpu *cpu, uint64_t value)
{
	cpu->registers.rdi = value;
}

void cpu_prepare_syscall(struct cpu *cpu, uint64_t code_address, long number, const uint64_t arguments[6])
{
	struct user_regs_struct *r = &cpu->registers;
	r->rip = code_address;
	r->orig_rax = NOT_IN_SYSCALL;
	r->rax = (uint64_t)number;
	r->rdi = arguments[0];
	r->rsi = arguments[1];
	r->rdx = arguments[2];
	r->r10 = arguments[3];
	r->r8 = arguments[4];
	r->r9 = arguments[5];
}

static struct area_view view_of(struct stub_map map)
{
	return (struct area_view){(const struct stub_area_header *)map.copy, map.entry->start, map.entry->size,
				  map.entry->code_start, map.entry->code_size};
}

bool stub_map_is_sound(struct stub_map map)
{
	const struct stub_area_header *header = (const struct stub_area_header *)map.copy;
	if (map.entry->size < sizeof(*header) || header->runs % sizeof(struct run) ||
	    header->runs + ((uint64_t)header->run_count + 1) * sizeof(struct run) > map.entry->size)
		return false;
	const struct run *runs = (const struct run *)(map.copy + header->runs);
	for (uint32_t i = 0; i < header->run_count; i++)
		if ((uint64_t)runs[i].stub_offset + (runs[i].kind == RUN_COPY ? 0 : THUNK_SIZE) > header->runs)
			return false;
	return true;
}

void cpu_enter_stubs(struct cpu *cpu, struct stub_map map)
{
	struct area_view area = view_of(map);
	// The kernel restarts a call by stepping back from the pc, so such a thread goes wherever that instruction
	// went.
	uint64_t back = cpu_may_restart(cpu), pc = cpu->registers.rip - back;
	if (pc - area.code_start < area.code_size)
		cpu->registers.rip = locate_in_stubs(&area, pc, false) + back;
}

bool cpu_take_jump(struct cpu *cpu, uint64_t target)
{
	if (cpu_may_restart(cpu))
		return false;
	cpu->registers.rip = target;
	return true;
}

bool cpu_is_busy_in_agent(const struct cpu *cpu, const struct agent_header *agent, uint64_t agent_start)
{
	uint64_t offset = cpu->registers.rip - agent_start;
	bool entering = offset >= agent->gate && offset < agent->gate_masked,
	     leaving = offset >= agent->gate_unmasked && offset < agent->gate_end;
	return offset < agent->state && !entering && !leaving;
}

uint64_t cpu_heading(const struct cpu *cpu, const struct agent_header *agent, uint64_t agent_start,
		     const struct probe_state *probe)
{
	struct registers registers = REGISTERS_FROM(&cpu->registers);
	locate_leave_gate(agent, agent_start, probe, &registers);
	return registers.pc;
}

uint64_t cpu_jump_target(const struct cpu *cpu, const uint8_t code[CPU_JUMP_BYTES])
{
	struct area_view anywhere = {.size = UINT64_MAX};
	return cpu_may_restart(cpu) ? cpu_pc(cpu) : locate_through_patch(&anywhere, cpu_pc(cpu), code);
}

bool cpu_has_shadow_stack(pid_t tid)
{
	enum {
		SHADOW_STACK_NOTE = 0x204 // NT_X86_SHSTK, which older headers lack
	};
	uint64_t pointer = 0;
	struct iovec where = {.iov_base = &pointer, .iov_len = sizeof(pointer)};
	return !ptrace(PTRACE_GETREGSET, tid, SHADOW_STACK_NOTE, &where) && pointer;
}

size_t cpu_find_return(const uint8_t *code, size_t size)
{
	// Any such byte returns. One after `pop %rbp` really ends a function, so unwinders understand it too.
	static const uint8_t epilogue[] = {0x5d, 0xc3};
	const uint8_t *found = memmem(code, size, epilogue, sizeof(epilogue));
	found = found ? found + 1 : memchr(code, epilogue[1], size);
	return found ? (size_t)(found - code) : size;
}

bool cpu_leave_stubs(const struct cpu *cpu, const struct departure *departure, struct cpu *settled,
		     struct cpu *original)
{
	struct registers registers = REGISTERS_FROM(&cpu->registers);
	enum gate_exit gate = locate_leave_gate(departure->agent, departure->agent_start, departure->probe, &registers);
	struct place place = {registers.pc, registers.sp};
	if (departure->map.entry) {
		struct area_view area = view_of(departure->map);
		registers.pc = departure->heading;
		place = locate_settle(&area, departure->probe, gate, &registers);
	}
	*settled = *cpu;
	struct user_regs_struct *r = &settled->registers;
	if (gate != GATE_NOT_INSIDE)
		r->orig_rax = NOT_IN_SYSCALL;
	REGISTERS_TO(r, registers);
	*original = *settled;
	// A shadow stack changes only with real calls and returns. So a return is left to a real instruction, and a
	// call that has been made cannot be taken back.
	if (place.returning) {
		original->registers.rip = departure->return_instruction;
		return true;
	}
	if (place.undoes_call && departure->has_shadow_stack)
		return false;
	original->registers.rip = place.pc;
	original->registers.rsp = place.sp;
	return true;
}
