// Threads that get their names in every way, and end at once. Each calls step() as often as its role says.
// Usage: naming exit|exec|crash [filtered]. The first is how the process ends; with the second, it forbids itself
// to ask for a name.
#include "common.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <stddef.h>
#include <sys/prctl.h>

enum role {
	MAIN = 1,
	INHERITS,
	NAMES_ITSELF,
	RENAMES_ITSELF,
	NAMED_BY_PARENT,
	OUTLIVED,
	LAST
};

static sem_t has_stepped, is_named;
static const char *ending;

FN void step(long role)
{
	KEEP(role);
}

static void take_steps(long role)
{
	for (long i = 0; i < role; i++)
		step(role);
}

static void *run(void *argument)
{
	long role = (long)argument;
	if (role == NAMES_ITSELF || role == RENAMES_ITSELF)
		prctl(PR_SET_NAME, "self-named, at too great a length");
	take_steps(role);
	if (role == RENAMES_ITSELF)
		pthread_setname_np(pthread_self(), "renamed");
	sem_post(&has_stepped);
	if (role == NAMED_BY_PARENT)
		sem_wait(&is_named);
	while (role == OUTLIVED)
		pause();
	if (role == LAST && !strcmp(ending, "crash"))
		raise(SIGKILL);
	return NULL;
}

static pthread_t start(long role)
{
	pthread_t thread;
	check(!pthread_create(&thread, NULL, run, (void *)role), "pthread_create");
	sem_wait(&has_stepped);
	return thread;
}

static void forbid_asking(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PR_GET_NAME, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {sizeof(steps) / sizeof(*steps), steps};
	check(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter),
	      "seccomp");
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 0;
	ending = argv[1];
	if (argc > 2)
		forbid_asking();
	sem_init(&has_stepped, 0, 0);
	sem_init(&is_named, 0, 0);
	take_steps(MAIN);
	check(prctl(PR_SET_NAME, NULL) == -1 && errno == EFAULT, "a bad name");
	prctl(PR_SET_NAME, "heirloom");
	for (long role = INHERITS; role <= RENAMES_ITSELF; role++)
		pthread_join(start(role), NULL);
	pthread_t thread = start(NAMED_BY_PARENT);
	pthread_setname_np(thread, "by-parent");
	sem_post(&is_named);
	pthread_join(thread, NULL);
	prctl(PR_SET_NAME, "main");
	thread = start(OUTLIVED);
	if (strcmp(ending, "crash"))
		pthread_setname_np(thread, "outlived");
	pthread_join(start(LAST), NULL);
	if (!strcmp(ending, "exec"))
		execl(argv[0], argv[0], NULL);
	return 0;
}
