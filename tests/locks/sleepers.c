// A second thread sleeps in the way that the argument names, and the first ends each sleep once it has begun.
#define _GNU_SOURCE
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "asleep.h"

#define FN __attribute__((noinline, noipa))
#define ROUNDS 20

_Atomic int sleeper_tid, step;
int ends[2], other_ends[2], semaphore;
volatile long hidden_number = SYS_vmsplice;
char byte, *page;

static pthread_t start(void *(*body)(void *))
{
	pthread_t thread;
	pthread_create(&thread, NULL, body, NULL);
	return thread;
}

FN void *sleep_in_rare_calls(void *unused)
{
	sleeper_tid = gettid();
	syscall(SYS_semop, semaphore, &(struct sembuf){0, -1}, 1);
	tee(ends[0], other_ends[1], 1, 0);
	read(ends[0], &byte, 1);
	syscall(hidden_number, ends[0], &(struct iovec){&byte, 1}, 1, 0);
	if (!vfork()) {
		await_sleep_in(&sleeper_tid, SYS_vfork);
		_exit(0);
	}
	return unused;
}

static void rare_calls(void)
{
	semaphore = semget(IPC_PRIVATE, 1, 0600);
	pthread_t thread = start(sleep_in_rare_calls);
	await_sleep_in(&sleeper_tid, SYS_semop);
	semctl(semaphore, 0, IPC_RMID);
	await_sleep_in(&sleeper_tid, SYS_tee);
	write(ends[1], "x", 1);
	await_sleep_in(&sleeper_tid, SYS_vmsplice);
	write(ends[1], "x", 1);
	pthread_join(thread, NULL);
}

FN void handler(int signal)
{
	syscall(SYS_getppid);
	write(other_ends[1], "x", 1);
}

FN void *sleep_in_read(void *unused)
{
	sleeper_tid = gettid();
	read(ends[0], &byte, 1);
	step = 1;
	return unused;
}

// Each of the two sleeps lasts for 20 ms at least.
static void restart(void)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
	pthread_t thread = start(sleep_in_read);
	await_sleep_in(&sleeper_tid, SYS_read);
	usleep(20000);
	pthread_kill(thread, SIGUSR1);
	readv(other_ends[0], &(struct iovec){&byte, 1}, 1);
	await_sleep_in(&sleeper_tid, SYS_read);
	usleep(20000);
	write(ends[1], "x", 1);
	pthread_join(thread, NULL);
}

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

FN void *sleep_on_mutex(void *unused)
{
	sleeper_tid = gettid();
	pthread_mutex_lock(&mutex);
	step = 1;
	return unused;
}

static void restart_lock(void)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
	pthread_mutex_lock(&mutex);
	pthread_t thread = start(sleep_on_mutex);
	await_sleep_in(&sleeper_tid, SYS_futex);
	pthread_kill(thread, SIGUSR1);
	readv(other_ends[0], &(struct iovec){&byte, 1}, 1);
	await_sleep_in(&sleeper_tid, SYS_futex);
	pthread_mutex_unlock(&mutex);
	pthread_join(thread, NULL);
}

FN void *outlast_first(void *unused)
{
	await_sleep_in(&sleeper_tid, SYS_futex);
	return unused;
}

FN void join(void)
{
	sleeper_tid = gettid();
	pthread_join(start(outlast_first), NULL);
	step = 1;
}

FN void *receive(void *unused)
{
	sleeper_tid = gettid();
	for (; step < ROUNDS; step++)
		recv(ends[0], &byte, 1, 0);
	return unused;
}

// The timer's interrupts find the first thread on the CPU, and it makes no system call.
static void timeouts(void)
{
	cpu_set_t cpus = {0};
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 5000}, sizeof(struct timeval));
	pthread_t thread = start(receive);
	while (step < ROUNDS)
		continue;
	pthread_join(thread, NULL);
}

static void loopback(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	ends[0] = socket(AF_INET, SOCK_DGRAM, 0);
	bind(ends[0], (struct sockaddr *)&address, sizeof(address));
	getsockname(ends[0], (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	pthread_t thread = start(receive);
	for (int round = 0; round < ROUNDS; round++) {
		await_sleep_in(&sleeper_tid, SYS_recvfrom);
		sendto(ends[0], "x", 1, 0, (struct sockaddr *)&address, sizeof(address));
		while (step == round)
			usleep(100);
	}
	pthread_join(thread, NULL);
}

FN void touch(void)
{
	byte = *(volatile char *)page;
}

// It prints how many of its faults waited for the disk.
static void fault(void)
{
	int fd = open("page", O_RDWR | O_CREAT, 0600), waited = 0;
	write(fd, "x", 1);
	fsync(fd);
	for (int round = 0; round < ROUNDS; round++) {
		struct rusage before, after;
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
		page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
		getrusage(RUSAGE_THREAD, &before);
		touch();
		getrusage(RUSAGE_THREAD, &after);
		waited += after.ru_majflt > before.ru_majflt && after.ru_nvcsw > before.ru_nvcsw;
		munmap(page, 1);
	}
	printf("%d\n", waited);
}

FN void stop_itself(void)
{
	syscall(SYS_tgkill, getpid(), getpid(), SIGSTOP);
	step = 1;
}

static void stop(void)
{
	if (!(sleeper_tid = fork())) {
		stop_itself();
		_exit(0);
	}
	waitpid(sleeper_tid, NULL, WUNTRACED);
	await_sleep_in(&sleeper_tid, SYS_tgkill);
	kill(sleeper_tid, SIGCONT);
	wait(NULL);
}

FN void spawn(void)
{
	if (!fork())
		execl("/bin/true", "true", NULL);
	step++;
}

static void children(void)
{
	while (step < ROUNDS) {
		spawn();
		wait(NULL);
	}
}

FN void hot(void)
{
	byte++;
}

// It calls a function that no budget can afford.
static void busy(void)
{
	pthread_t thread = start(sleep_in_read);
	await_sleep_in(&sleeper_tid, SYS_read);
	for (int i = 0; i < 20000000; i++)
		hot();
	await_sleep_in(&sleeper_tid, SYS_read);
	write(ends[1], "x", 1);
	pthread_join(thread, NULL);
}

// It echoes each byte.
static void echo(void)
{
	while (read(0, &byte, 1) == 1)
		write(1, &byte, 1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {{"rare", rare_calls}, {"restart", restart}, {"timeouts", timeouts},        {"loopback", loopback},
		     {"fault", fault},     {"stop", stop},       {"children", children},        {"busy", busy},
		     {"echo", echo},       {"join", join},       {"restart_lock", restart_lock}};
	pipe(ends);
	pipe(other_ends);
	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++)
		if (!strcmp(argv[1], modes[i].name))
			modes[i].run();
	return 0;
}
