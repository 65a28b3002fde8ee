#include "cli/fetching.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/units.h"
#include "cli/command.h"
#include "code/debug_file.h"
#include "code/file.h"
#include "present/escape.h"
#include "target/launch.h"
#include "target/procfs.h"
#include "target/program_name.h"

struct fetching {
	struct debug_fetcher *fetcher;
	struct selection *selection; // which libraries matter
	string_vec build_ids;        // that have been dealt with
	struct error *notice;
};

static void show_progress(const char *module_name, uint64_t done, uint64_t total, bool is_over)
{
	const uint64_t patience_ns = 300 * NS_PER_MS, interval_ns = 100 * NS_PER_MS;
	static uint64_t next_ns;
	static bool shown;
	if (is_over) {
		fputs(shown ? "\r\033[K" : "", stderr);
		shown = false;
		next_ns = 0;
		return;
	}
	uint64_t now_ns = monotonic_ns();
	if (!next_ns)
		next_ns = now_ns + patience_ns;
	if (now_ns < next_ns)
		return;
	AUTO_FREE char *name = escape_text(module_name, "");
	fprintf(stderr, "\r\033[Kweft: fetching the debug file of %.24s", name);
	if (done)
		fprintf(stderr, ", %s", label_size(done).text);
	if (done && total)
		fprintf(stderr, " of %s", label_size(total).text);
	shown = true;
	next_ns = now_ns + interval_ns;
}

struct debug_fetcher *fetching_create_fetcher(void)
{
	return debug_fetcher_create(isatty(STDERR_FILENO) ? show_progress : NULL);
}

// A server that has failed before the recording is not asked after it.
static bool server_has_failed;

static void fetching_finish(struct fetching *fetching)
{
	server_has_failed |= fetching->notice && !debug_server_lacks_file(fetching->notice);
	debug_fetcher_destroy(fetching->fetcher);
	strings_deinit(&fetching->build_ids);
	if (fetching->notice)
		say("%s", fetching->notice->message);
	error_destroy(fetching->notice);
}

static bool is_new(struct fetching *fetching, const char *build_id)
{
	VEC_EACH(earlier, &fetching->build_ids)
		if (!strcmp(*earlier, build_id))
			return false;
	VEC_PUSH(&fetching->build_ids, must_strdup(build_id));
	return true;
}

// Takes over the error. Of several, the first failure is said, or else that the server lacks a stripped program.
static void note(struct fetching *fetching, struct error *error, bool is_stripped_program)
{
	if (debug_server_lacks_file(error) && !is_stripped_program)
		error_destroy(error);
	else if (debug_server_lacks_file(fetching->notice) && !debug_server_lacks_file(error))
		fetching->notice = error_first(error, fetching->notice);
	else
		fetching->notice = error_first(fetching->notice, error);
}

// Takes over `fd`. `started_as` is NULL for a library. What cannot be opened is left for the command to complain of.
static void fetch_for(struct fetching *fetching, int fd, const char *path, const char *root, const char *started_as)
{
	struct binary *binary;
	if (fd < 0 || error_discard(binary_open(fd, path, root, &binary)))
		return;
	if (started_as)
		binary_rename(binary, started_as);
	bool matters = started_as || selection_has_module(fetching->selection, binary);
	if (matters && *binary->build_id && is_new(fetching, binary->build_id)) {
		debug_file_load(binary);
		uint64_t address;
		bool is_stripped = !binary->debug_elf && elf_section_named(binary->elf, ".symtab", &address).failed;
		note(fetching, debug_fetcher_complete(fetching->fetcher, binary), started_as && is_stripped);
	}
	binary_destroy(binary);
}

static void fetch_for_path(struct fetching *fetching, const char *path)
{
	AUTO_FREE char *real_path = realpath(path, NULL);
	if (real_path)
		fetch_for(fetching, open(real_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), real_path, "", path);
}

// Its program's code lies lowest, as a rule, and so has the first claim on the time.
static void fetch_for_process(struct fetching *fetching, pid_t pid)
{
	pid_t tid;
	if (error_discard(procfs_find_live_thread(pid, &tid)))
		return;
	AUTO_CLOSE int maps_fd = procfs_open(tid, "maps", O_RDONLY);
	AUTO(maps_deinit) struct maps maps = {0};
	if (maps_fd < 0 || error_discard(maps_read(&maps, maps_fd)))
		return;
	AUTO_FREE char *root = must_format("/proc/%d/root", tid);
	VEC_EACH(mapping, &maps.mappings) {
		int fd;
		bool is_code = mapping->executable && !mapping->shared && mapping->inode;
		if (!is_code || error_discard(procfs_open_mapped(tid, mapping, &fd)))
			continue;
		AUTO_FREE char *started_as = program_name_find(tid, fd, mapping->path);
		fetch_for(fetching, fd, mapping->path, root, started_as);
	}
}

// For the libraries and the children's programs, which could not be known beforehand.
static struct debug_fetcher *late_fetcher;

static int fetch_late(const struct binary *binary)
{
	bool is_lacking = !binary->debug_elf && !debug_file_has_dwarf(binary->elf) && *binary->path == '/';
	if (server_has_failed || !is_lacking || binary->language || !debug_file_is_build_id(binary->build_id))
		return -1;
	if (!late_fetcher)
		late_fetcher = fetching_create_fetcher();
	int fd;
	struct error *error = debug_fetcher_get(late_fetcher, binary->build_id, binary->name, &fd);
	server_has_failed = error && !debug_server_lacks_file(error);
	if (server_has_failed)
		say("%s", error->message);
	return error_discard(error) ? -1 : fd;
}

void fetching_end_recording(void)
{
	if (late_fetcher)
		debug_fetcher_destroy(late_fetcher);
	late_fetcher = NULL;
}

void fetching_prepare_recording(struct record_options *options)
{
	if (!debug_server_is_set())
		return;
	options->fetch_debug_file = options->is_vigil ? NULL : fetch_late;
	AUTO(fetching_finish)
	struct fetching fetching = {.fetcher = fetching_create_fetcher(), .selection = &options->selection};
	AUTO_FREE char *path = NULL;
	if (options->command && !error_discard(launch_find(options->command[0], &path)))
		fetch_for_path(&fetching, path);
	AUTO_VEC index_vec found = {0};
	if (options->find_processes)
		options->find_processes(options, &found);
	VEC_EACH(pid, options->find_processes ? &found : &options->pids)
		fetch_for_process(&fetching, (pid_t)*pid);
}

void fetching_prepare_file(const char *path)
{
	if (!debug_server_is_set())
		return;
	AUTO(fetching_finish) struct fetching fetching = {.fetcher = fetching_create_fetcher()};
	fetch_for_path(&fetching, path);
}
