"""Which of the project's tests each part of the matrix runs, as arguments for pytest."""

from roots import USER


def files(*subjects: str) -> list[str]:
    return [f"tests/test_{subject}.py" for subject in subjects]


def some(subject: str, *tests: str) -> list[str]:
    return [f"tests/test_{subject}.py::test_{test}" for test in tests]


def without(subject: str, *tests: str) -> list[str]:
    return [f"--deselect={test}" for test in some(subject, *tests)]


PERMISSIONS = files("permissions")

# What leans most on the kernel: signals, threads, processes, mappings and ptrace.
KERNEL_CASES = "cancel", "crash_kill", "daemon", "dlopen", "fork", "segvfix", "static"
STARTED = some("cases", *(f"case[{name}-gcc]" for name in KERNEL_CASES))
ATTACHED = some("attach", "interrupt_restores", "stopped_process_stays_stopped",
                "second_weft_is_refused_and_detach_cleans_up")
FOLLOWED = some("following", "orphans_are_collected", "child_in_the_same_memory_survives_leaving", "several_processes")
WAKERS = some("sleeps", "a_timer_is_not_the_interrupted_threads_doing", "a_loopback_packet_is_its_senders_doing")
# By ptrace_scope and user. 1 is the strictest under which an ordinary user may trace, and 2 for root.
BEYOND_PERMISSIONS = {(0, "root"): WAKERS, (1, USER): STARTED, (2, "root"): ATTACHED + FOLLOWED}

PROCESSES = files("permissions", "attach", "fighters", "following", "address_space")
CODE = files("cases", "landings", "locks", "real_programs", "record", "signals", "arguments", "usdt", "time")

# In both releases, cc1 and Python have more functions of a few bytes, with no room between them, than in Debian 12.
SKIPPED_SHARE = 0.01
NOT_ELSEWHERE = without("real_programs", "nearly_every_function_is_traceable[cc1]",
                        "nearly_every_function_is_traceable[/usr/bin/python3]")

NOT_ON_DEBIAN_11 = [
    *NOT_ELSEWHERE,
    # Its Go is older than weft supports.
    "-k", "not go0 and not test_go",
    # It cannot link the host's libweft.a.
    *without("locks", "frames_equal_glibcs"),
    # Its Rust cannot compile these.
    *without("locks", "rusts_mutex"),
    *without("arguments", "rust_types_from_dwarf"),
    # Its libgcc does take the loader's lock for each frame.
    *without("locks", "unwinding_queues_on_hidden_locks"),
    # Its sqlite3 has the library built in, and stripped.
    *without("real_programs", "counts_agree_with_callgrind[sqlite]", "a_program_that_is_run_again_has_the_same_calls"),
    *without("arguments", "the_statements_of_a_stripped_sqlite"),
    # Its Redis does not count errors.
    *without("real_programs", "attaching_to_a_loaded_redis_again_and_again"),
    # Its linker points at a library's function through the PLT, and weft then marks a tail call's time as estimated.
    *without("time", "sleep_is_timed_also_through_tail_calls[gcc-[]]",
             "sleep_is_timed_also_through_tail_calls[clang-[]]"),
]

NOT_ON_DEBIAN_13 = [
    *NOT_ELSEWHERE,
    # Its musl has code with neither symbols nor unwind entries. weft cannot probe the waits there, and says so.
    *without("locks", "musls_locks[dynamic]"),
    # Its Python has no static probe for calls.
    *without("usdt", "pythons_functions_are_those_that_gdb_sees"),
]

OLD_ROOT = {"root": PROCESSES + NOT_ON_DEBIAN_11, USER: CODE + NOT_ON_DEBIAN_11}
NEW_ROOT = {"root": PROCESSES + files("install"), USER: CODE + NOT_ON_DEBIAN_13}
GO = {"root": files("go_readers"), USER: files("go")}

DIFFERENTIAL = files("differential")
SEEDS = 200
RACES = files("races")
