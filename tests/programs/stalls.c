// stalls CAUSE [LINK...]: one request among many is slow. It passes through a stage for each link, and in the last of
// those planted() has the cause. Decoys sleep, contend and run for longer. A link that ends in "+" leads to a process.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

enum {
	REQUESTS = 2000,
	SLOW_REQUEST = 1234,
	STALL_MS = 150,
	MOST_LINKS = 8,
	PAGE = 4096,
};

struct link {
	const char *kind;
	int ask[2], answer[2], epoll_fd; // each pair is read from, and then written to
	sem_t asked, answered;
	pthread_mutex_t mutex;
	pthread_rwlock_t rwlock;
	pthread_cond_t changed;
	int is_asked;
};

static struct shared {
	struct link links[MOST_LINKS];
	atomic_int request, hog_is_done;
	sem_t hog_may_start;
} * shared;

static const char *cause;
static int link_count, cause_fd;
static pthread_mutex_t decoy_mutex = PTHREAD_MUTEX_INITIALIZER;

static int is(const char *text, const char *word)
{
	return !strncmp(text, word, strlen(word));
}

static inline __attribute__((always_inline)) double now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static inline __attribute__((always_inline)) void spin(double ms)
{
	for (double end = now_ms() + ms; now_ms() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static void use_one_core(void)
{
	cpu_set_t cores;
	sched_getaffinity(getpid(), sizeof(cores), &cores);
	int first = 0;
	while (!CPU_ISSET(first, &cores))
		first++;
	CPU_ZERO(&cores);
	CPU_SET(first, &cores);
	sched_setaffinity(0, sizeof(cores), &cores);
}

// Samples take entering and leaving the kernel for running, so each fault is to take long: that of a huge page while
// the kernel has any to give, and then that of a shared one. Freeing those would be running too, so they are kept.
static void fault_until(double end_ms)
{
	const size_t huge = 2 << 20, batch = 128 * huge, size = (size_t)4 << 30;
	int flags = MAP_ANONYMOUS | MAP_NORESERVE;
	char *memory = mmap(NULL, batch + huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | flags, -1, 0);
	memory += -(size_t)memory % huge;
	madvise(memory, batch, MADV_HUGEPAGE);
	unsigned char is_huge = 1;
	for (size_t at = 0; is_huge && now_ms() < end_ms; at += huge) {
		if (at % batch == 0)
			madvise(memory, batch, MADV_DONTNEED);
		memory[at % batch] = 1;
		mincore(memory + at % batch + PAGE, PAGE, &is_huge);
	}
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | flags, -1, 0);
	for (size_t at = 0; at < size && (at % huge || now_ms() < end_ms); at += PAGE)
		memory[at] = 1;
}

KEPT static void planted(void)
{
	char byte = 0;
	if (is(cause, "sleeping")) {
		usleep(STALL_MS * 1000);
	} else if (is(cause, "disk")) {
		CHECK(!fsync(cause_fd));
	} else if (is(cause, "network")) {
		CHECK(write(cause_fd, &byte, 1) == 1 && read(cause_fd, &byte, 1) == 1);
	} else if (is(cause, "faults")) {
		fault_until(now_ms() + STALL_MS);
	} else {
		spin(STALL_MS);
	}
}

KEPT static void *hog(void *unused)
{
	use_one_core();
	// Niceness alone would leave a share of the core to the machine's other sessions.
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}))
		setpriority(PRIO_PROCESS, (id_t)gettid(), -20);
	sem_wait(&shared->hog_may_start);
	planted();
	shared->hog_is_done = 1;
	return unused;
}

KEPT static void work(void)
{
	for (volatile int i = 0; i < 2000; i++)
		;
	if (shared->request != SLOW_REQUEST)
		return;
	if (is(cause, "runnable")) {
		cpu_set_t cores;
		sched_getaffinity(0, sizeof(cores), &cores);
		use_one_core();
		// The earlier stages may not have got as far as their waits, and would then be held up themselves.
		usleep(10000);
		sem_post(&shared->hog_may_start);
		while (!shared->hog_is_done)
			sched_yield();
		sched_setaffinity(0, sizeof(cores), &cores);
		return;
	}
	// Where that is allowed, other work on the machine then hardly delays it.
	setpriority(PRIO_PROCESS, (id_t)gettid(), -20);
	if (is(cause, "throttled"))
		CHECK(dprintf(cause_fd, "%d\n", gettid()) > 0);
	planted();
	if (is(cause, "throttled"))
		CHECK(dprintf(cause_fd + 1, "%d\n", gettid()) > 0);
}

static void go_on(int stage);

static void *run_once(void *stage)
{
	go_on((int)(long)stage);
	return NULL;
}

static void pass_token(int from, int to)
{
	uint64_t token = 1;
	CHECK(from < 0 || read(from, &token, sizeof(token)) == sizeof(token));
	CHECK(to < 0 || write(to, &token, sizeof(token)) == sizeof(token));
}

static void await_turn(struct link *link, int is_asked)
{
	pthread_mutex_lock(&link->mutex);
	while (link->is_asked != is_asked)
		pthread_cond_wait(&link->changed, &link->mutex);
	pthread_mutex_unlock(&link->mutex);
}

static void give_turn(struct link *link, int is_asked)
{
	pthread_mutex_lock(&link->mutex);
	link->is_asked = is_asked;
	pthread_mutex_unlock(&link->mutex);
	pthread_cond_broadcast(&link->changed);
}

KEPT static void ask(int stage)
{
	struct link *link = &shared->links[stage];
	pthread_t thread;
	if (is(link->kind, "join")) {
		CHECK(!pthread_create(&thread, NULL, run_once, (void *)(long)(stage + 1)) &&
		      !pthread_join(thread, NULL));
	} else if (is(link->kind, "wait")) {
		if (shared->request % 100 != SLOW_REQUEST % 100)
			return;
		pid_t child = fork();
		if (!child)
			_exit(run_once((void *)(long)(stage + 1)) != NULL);
		CHECK(waitpid(child, NULL, 0) == child);
	} else if (is(link->kind, "condition")) {
		give_turn(link, 1);
		await_turn(link, 0);
	} else if (link->ask[0]) {
		pass_token(-1, link->ask[1]);
		if (is(link->kind, "poll"))
			poll(&(struct pollfd){.fd = link->answer[0], .events = POLLIN}, 1, 10000);
		if (is(link->kind, "epoll"))
			epoll_wait(link->epoll_fd, &(struct epoll_event){0}, 1, 10000);
		pass_token(link->answer[0], -1);
	} else {
		sem_post(&link->asked);
		sem_wait(&link->answered);
		if (is(link->kind, "mutex"))
			CHECK(!pthread_mutex_lock(&link->mutex) && !pthread_mutex_unlock(&link->mutex));
		if (is(link->kind, "rwlock"))
			CHECK(!pthread_rwlock_wrlock(&link->rwlock) && !pthread_rwlock_unlock(&link->rwlock));
	}
}

static void go_on(int stage)
{
	if (stage < link_count)
		ask(stage);
	else
		work();
}

KEPT static void serve(int stage)
{
	struct link *link = &shared->links[stage];
	if (is(link->kind, "condition")) {
		await_turn(link, 1);
		go_on(stage + 1);
		give_turn(link, 0);
	} else if (link->ask[0]) {
		pass_token(link->ask[0], -1);
		go_on(stage + 1);
		pass_token(-1, link->answer[1]);
	} else if (is(link->kind, "semaphore")) {
		sem_wait(&link->asked);
		go_on(stage + 1);
		sem_post(&link->answered);
	} else {
		int is_mutex = is(link->kind, "mutex");
		sem_wait(&link->asked);
		CHECK(!(is_mutex ? pthread_mutex_lock(&link->mutex) : pthread_rwlock_rdlock(&link->rwlock)));
		sem_post(&link->answered);
		go_on(stage + 1);
		CHECK(!(is_mutex ? pthread_mutex_unlock(&link->mutex) : pthread_rwlock_unlock(&link->rwlock)));
	}
}

static void *run_stage(void *stage)
{
	for (int i = 0; i < REQUESTS; i++)
		serve((int)(long)stage);
	return NULL;
}

static int connect_to(int port)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(!connect(fd, (struct sockaddr *)&address, sizeof(address)));
	return fd;
}

static void connect_sockets(struct link *link)
{
	int pair[2];
	if (is(link->kind, "unix")) {
		CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	} else {
		struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
		int listener = socket(AF_INET, SOCK_STREAM, 0);
		CHECK(!bind(listener, (struct sockaddr *)&address, sizeof(address)) && !listen(listener, 1));
		CHECK(!getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}));
		pair[0] = connect_to(ntohs(address.sin_port));
		pair[1] = accept(listener, NULL, NULL);
	}
	link->ask[1] = link->answer[0] = pair[0];
	link->ask[0] = link->answer[1] = pair[1];
}

static void open_link(struct link *link, const char *kind)
{
	int is_shared = strchr(kind, '+') != NULL;
	link->kind = kind;
	sem_init(&link->asked, is_shared, 0);
	sem_init(&link->answered, is_shared, 0);
	if (is(kind, "pipe") || is(kind, "poll"))
		CHECK(!pipe(link->ask) && !pipe(link->answer));
	if (is(kind, "unix") || is(kind, "tcp") || is(kind, "epoll"))
		connect_sockets(link);
	if (is(kind, "eventfd")) {
		link->ask[0] = link->ask[1] = eventfd(0, 0);
		link->answer[0] = link->answer[1] = eventfd(0, 0);
	}
	if (is(kind, "epoll")) {
		link->epoll_fd = epoll_create1(0);
		epoll_ctl(link->epoll_fd, EPOLL_CTL_ADD, link->answer[0], &(struct epoll_event){.events = EPOLLIN});
	}
}

// A cause's argument follows a colon: a port, or the files that put a thread in a cgroup and take it out.
static void prepare_cause(void)
{
	static char block[1 << 20];
	const char *argument = strchr(cause, ':') ? strchr(cause, ':') + 1 : "";
	if (is(cause, "network"))
		cause_fd = connect_to(atoi(argument));
	if (is(cause, "throttled")) {
		char *files = strdup(argument);
		cause_fd = open(strsep(&files, ":"), O_WRONLY);
		CHECK(open(files, O_WRONLY) == cause_fd + 1);
		free(files - strcspn(argument, ":") - 1);
	}
	if (is(cause, "disk")) {
		cause_fd = open(".", O_TMPFILE | O_WRONLY, 0600);
		for (int i = 0; i < 200; i++)
			CHECK(write(cause_fd, block, sizeof(block)) > 0);
	}
}

KEPT static void *decoy_sleeps(void *unused)
{
	for (;;) {
		pthread_mutex_lock(&decoy_mutex);
		usleep(2 * STALL_MS * 1000);
		pthread_mutex_unlock(&decoy_mutex);
	}
	return unused;
}

KEPT static void *decoy_runs(void *unused)
{
	setpriority(PRIO_PROCESS, (id_t)gettid(), 19);
	while (shared->request < SLOW_REQUEST - 50)
		usleep(200);
	spin(2 * STALL_MS);
	return unused;
}

KEPT static void handle_request(void)
{
	go_on(0);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sem_init(&shared->hog_may_start, 1, 0);
	cause = argv[1];
	link_count = argc - 2;
	prepare_cause();
	for (int i = 0; i < link_count; i++)
		open_link(&shared->links[i], argv[2 + i]);
	// Each process starts the stages that follow it.
	for (long i = 0, own = -1; i <= link_count; i++) {
		const char *kind = i < link_count ? shared->links[i].kind : "";
		int is_process = strchr(kind, '+') != NULL;
		if (is_process && !fork()) {
			own = i;
		} else if (is_process || i == link_count) {
			if (own < 0)
				break;
			run_stage((void *)own);
			wait(NULL);
			usleep(20000);
			_exit(0);
		} else if (!is(kind, "join") && !is(kind, "wait")) {
			pthread_create(&thread, NULL, run_stage, (void *)i);
		}
	}
	for (int i = 0; i < 2; i++)
		pthread_create(&thread, NULL, decoy_sleeps, NULL);
	pthread_create(&thread, NULL, is(cause, "runnable") ? hog : decoy_runs, NULL);
	usleep(20000);
	for (int i = 0; i < REQUESTS; i++) {
		shared->request = i;
		handle_request();
	}
	wait(NULL);
	puts("done");
	return 0;
}
