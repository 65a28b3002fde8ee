#include "control/checkup.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "capture/arch.h"
#include "code/debug_client.h"
#include "code/debug_server.h"
#include "control/hooks.h"
#include "kernel/bpf.h"
#include "kernel/perf.h"
#include "target/tracee.h"

// Takes over the error.
static void add_trial(finding_vec *findings, const char *name, bool required, struct error *error, const char *success,
		      const char *advice)
{
	VEC_PUSH(findings,
		 (struct finding){name, !error, required, must_strdup(error ? error->message : success), advice});
	error_destroy(error);
}

static struct error *try_ptrace(pid_t child)
{
	TRY(tracee_seize(child, 0));
	TRY(tracee_await_interrupt(child));
	tracee_release(child, 0);
	return NULL;
}

// The child is a fork, so this function is at the same address there.
static struct error *try_writing_code(pid_t child)
{
	AUTO(remote_deinit) struct remote remote;
	AUTO(maps_deinit) struct maps maps = {0};
	uint64_t address = (uint64_t)(uintptr_t)try_writing_code, room;
	uint8_t byte;
	TRY(remote_init(&remote, child, child));
	TRY(remote_read(&remote, address, &byte, 1));
	TRY(remote_write(&remote, address, &byte, 1));
	TRY(maps_read(&maps, remote.maps_fd));
	return borrowed_code_room(&remote, &maps, &room);
}

// What to do if Yama keeps weft from a child of its own, or from any other process. NULL if it does not.
static const char *yama_advice(bool for_child)
{
	long scope = procfs_ptrace_scope();
	if (scope >= 3)
		return "kernel.yama.ptrace_scope is 3, which cannot be lowered: set it to less in /etc/sysctl.d, and "
		       "reboot";
	if (procfs_may_trace_any() || scope <= (for_child ? 1 : 0))
		return NULL;
	if (for_child)
		return "run weft as root with CAP_SYS_PTRACE, or 'sysctl kernel.yama.ptrace_scope=1'";
	return "run weft as root with CAP_SYS_PTRACE, or 'sysctl kernel.yama.ptrace_scope=0'";
}

static void check_child(finding_vec *findings)
{
	const char *yama = yama_advice(true);
	pid_t child = fork();
	if (child == 0) {
		alarm(10);
		pause();
		_exit(0);
	}
	add_trial(findings, "start", true, child < 0 ? error_from_errno("cannot start a process") : try_ptrace(child),
		  "weft may trace the programs that it starts",
		  yama ? yama : "allow ptrace: in a container, add --cap-add SYS_PTRACE");
	if (child < 0)
		return;
	AUTO_CLOSE int pid_fd = (int)syscall(SYS_pidfd_open, child, 0);
	add_trial(findings, "kernel", true, pid_fd < 0 ? error_from_errno("pidfd_open") : NULL,
		  "processes can be watched", "use Linux 5.3 or later");
	add_trial(findings, "patch", true, try_writing_code(child), "code can be written through /proc/PID/mem",
		  yama ? yama : "mount /proc, and boot with proc_mem.force_override=always and with a vDSO");
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

static void check_attach(finding_vec *findings)
{
	const char *advice = yama_advice(false);
	struct error *error = advice ? error_create("kernel.yama.ptrace_scope is %ld", procfs_ptrace_scope()) : NULL;
	add_trial(findings, "attach", false, error,
		  procfs_may_trace_any() ? "-p works on any process" : "-p works on your own processes", advice);
}

static struct error *try_shared_memory(void)
{
	AUTO_CLOSE int fd = memfd_create("weft", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	return fd < 0 ? error_from_errno("memfd_create") : NULL;
}

static void check_clock(finding_vec *findings)
{
	bool steady = machine_clock_is_steady();
	struct probe_cost cost = calibrate_probes(LOOP_PLAIN_ALONE, !steady);
	char *detail = must_format("%s; a traced call costs about %.0f ns",
				   steady ? "the TSC is steady" : "the kernel does not trust the TSC",
				   (double)cost.typical_ps / 500);
	VEC_PUSH(findings, (struct finding){"clock", steady, false, detail,
					    "probes will ask the kernel for the time; give the virtual machine an "
					    "invariant TSC, or record with --clock tsc"});
}

static void check_kernel(finding_vec *findings, const char *name, struct error *(*open_source)(struct kernel_source **),
			 const char *success)
{
	struct kernel_source *source = NULL;
	add_trial(findings, name, false, open_source(&source), success,
		  "watch, --waits, --sched and the options that imply it work without it, and show less");
	if (source)
		source->destroy(source);
}

void checkup_run(finding_vec *findings)
{
	check_child(findings);
	add_trial(findings, "memory", true, try_shared_memory(), "events can be shared",
		  "allow memfd_create in the seccomp profile");
	check_attach(findings);
	check_clock(findings);
	check_kernel(findings, "bpf", kernel_open_bpf,
		     "sched, why and watch see switches, wakers and time in the run queue");
	check_kernel(findings, "perf", kernel_open_perf, "sched, why and watch see switches");
	if (debug_server_is_set())
		add_trial(findings, "debuginfod", false, debug_client_check_library(),
			  "debug files can be fetched from DEBUGINFOD_URLS", DEBUG_CLIENT_ADVICE);
	FEATURES_WITH(i, control, check)
		VEC_PUSH(findings, FEATURES[i]->control->check());
}

void checkup_deinit(finding_vec *findings)
{
	VEC_EACH(finding, findings)
		free(finding->detail);
	VEC_FREE(findings);
}
