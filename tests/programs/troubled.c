// A busy server that obeys lines on its standard input, and says when it has.
//
//   NAME     one request meets that trouble, which is a function named planted_NAME
//   count N  so many requests call take_order
//
// It also has threads that idle, that block for good, and that are slow as a habit. None of those is a stall.
#include "common.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
	WORKERS = 4,
	MS = 1000000,
	STALL_NS = 300 * MS,
};

typedef void trouble(void);

static _Atomic(trouble *) next_trouble;
static atomic_long orders_left;
static sem_t finished, ready;
static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER, left = PTHREAD_MUTEX_INITIALIZER,
		       right = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t config = PTHREAD_RWLOCK_INITIALIZER;
static int ends[2];

#define NAP(ns)                                                                                                        \
	for (struct timespec rest = {(ns) / (1000 * MS), (ns) % (1000 * MS)}; nanosleep(&rest, &rest);)                \
	KEEP(rest.tv_sec)
#define SPIN(ns)                                                                                                       \
	for (long until = now_ns() + (ns); now_ns() < until;)                                                          \
		for (int i = 0; i < 200000; i++)                                                                       \
	KEEP(i)
// Another thread runs `planted_NAME`, while the request does what follows.
#define HELPED(name, helper, request)                                                                                  \
	FN static void *planted_##name(void *unused)                                                                   \
	{                                                                                                              \
		helper;                                                                                                \
		return unused;                                                                                         \
	}                                                                                                              \
	FN static void meet_##name(void)                                                                               \
	{                                                                                                              \
		pthread_t thread = start(planted_##name, NULL);                                                        \
		request;                                                                                               \
		pthread_join(thread, NULL);                                                                            \
	}

static pthread_t start(void *(*body)(void *), void *argument)
{
	pthread_t thread;
	check(!pthread_create(&thread, NULL, body, argument), "pthread_create");
	return thread;
}

static void put(int fd)
{
	check(write(fd, &(uint64_t){1}, 8) == 8, "write");
}

static void get(int fd)
{
	check(read(fd, &(uint64_t){0}, 8) == 8, "read");
}

static void connect_ends(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	check(!bind(listener, (void *)&address, size) && !listen(listener, 1), "listen");
	getsockname(listener, (void *)&address, &size);
	ends[0] = socket(AF_INET, SOCK_STREAM, 0);
	check(!connect(ends[0], (void *)&address, size), "connect");
	ends[1] = accept(listener, NULL, NULL);
	close(listener);
}

static void await_by_epoll(int fd)
{
	int set = epoll_create1(0);
	struct epoll_event event = {.events = EPOLLIN};
	epoll_ctl(set, EPOLL_CTL_ADD, fd, &event);
	check(epoll_wait(set, &event, 1, -1) == 1, "epoll_wait");
	close(set);
}

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int is_loaded;
static char page[1 << 17];

// clang-format off
HELPED(sleeping_holder, pthread_mutex_lock(&table); sem_post(&ready); NAP(STALL_NS); pthread_mutex_unlock(&table),
       sem_wait(&ready); pthread_mutex_lock(&table); pthread_mutex_unlock(&table))
HELPED(busy_holder, pthread_mutex_lock(&table); sem_post(&ready); SPIN(STALL_NS); pthread_mutex_unlock(&table),
       sem_wait(&ready); pthread_mutex_lock(&table); pthread_mutex_unlock(&table))
HELPED(writer, pthread_rwlock_wrlock(&config); sem_post(&ready); NAP(STALL_NS); pthread_rwlock_unlock(&config),
       sem_wait(&ready); pthread_rwlock_rdlock(&config); pthread_rwlock_unlock(&config))
HELPED(condition,
       NAP(STALL_NS); pthread_mutex_lock(&guard); is_loaded = 1; pthread_cond_signal(&changed);
       pthread_mutex_unlock(&guard),
       pthread_mutex_lock(&guard); while (!is_loaded) pthread_cond_wait(&changed, &guard);
       is_loaded = 0; pthread_mutex_unlock(&guard))
HELPED(semaphore, SPIN(STALL_NS); sem_post(&ready), sem_wait(&ready))
HELPED(join, NAP(STALL_NS), (void)0)
HELPED(pipe, NAP(STALL_NS); put(ends[1]), get(ends[0]))
HELPED(full_pipe, NAP(STALL_NS); for (size_t n = 0; n < sizeof(page);) n += (size_t)read(ends[0], page, 4096),
       check(write(ends[1], page, sizeof(page)) > 0, "write"))
HELPED(eventfd, SPIN(STALL_NS); put(ends[0]), get(ends[0]))
HELPED(unix_socket, NAP(STALL_NS); put(ends[1]), get(ends[0]))
HELPED(tcp, SPIN(STALL_NS); put(ends[1]), get(ends[0]))
HELPED(poll, NAP(STALL_NS); put(ends[1]), poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1))
HELPED(epoll, SPIN(STALL_NS); put(ends[1]), await_by_epoll(ends[0]))
HELPED(file_lock, flock(ends[0], LOCK_EX); sem_post(&ready); NAP(STALL_NS); flock(ends[0], LOCK_UN),
       sem_wait(&ready); flock(ends[1], LOCK_EX))
HELPED(deadlock, pthread_mutex_lock(&left); sem_post(&ready); NAP(MS); pthread_mutex_lock(&right),
       pthread_mutex_lock(&right); sem_post(&finished); sem_wait(&ready); pthread_mutex_lock(&left))
// clang-format on

FN static void planted_sleep(void)
{
	NAP(STALL_NS);
}

FN static void pause_for(long ns)
{
	NAP(ns);
}

// It begins with a call that is slow itself.
FN static void planted_retries(void)
{
	pause_for(STALL_NS / 2);
	for (int i = 0; i < 30; i++)
		pause_for(STALL_NS / 6);
	__asm__ volatile("");
}

FN static void planted_loop(void)
{
	SPIN(STALL_NS);
}

FN static void planted_timeout(void)
{
	check(!poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, STALL_NS / MS), "poll");
}

FN static void planted_child(void)
{
	pid_t child = fork();
	if (!child) {
		NAP(STALL_NS);
		_exit(0);
	}
	check(waitpid(child, NULL, 0) == child, "waitpid");
}

FN static void planted_faults(void)
{
	enum {
		SIZE = 64 << 20
	};
	for (long until = now_ns() + STALL_NS; now_ns() < until;) {
		volatile char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		madvise((void *)memory, SIZE, MADV_NOHUGEPAGE);
		for (size_t at = 0; at < SIZE; at += 4096)
			memory[at] = 1;
		munmap((void *)memory, SIZE);
	}
}

FN static void planted_sync(void)
{
	for (long until = now_ns() + STALL_NS; now_ns() < until;)
		check(pwrite(ends[0], page, sizeof(page), 0) > 0 && !fsync(ends[0]), "fsync");
}

FN static void planted_forever(void)
{
	sem_post(&finished);
	for (;;)
		pause();
}

FN static void planted_crash(void)
{
	raise(SIGSEGV);
}

FN static void take_order(void)
{
	for (int i = 0; i < 100; i++)
		KEEP(i);
}

FN static void look_up(void)
{
	pthread_rwlock_rdlock(&config);
	pthread_mutex_lock(&table);
	for (int i = 0; i < 200; i++)
		KEEP(i);
	pthread_mutex_unlock(&table);
	pthread_rwlock_unlock(&config);
}

FN static void handle_request(void)
{
	look_up();
	for (int i = 0; i < 20000; i++)
		KEEP(i);
	long orders = orders_left;
	if (orders > 0 && atomic_compare_exchange_strong(&orders_left, &orders, orders - 1)) {
		take_order();
		sem_post(&finished);
	}
	trouble *meet = atomic_exchange(&next_trouble, NULL);
	if (meet) {
		meet();
		sem_post(&finished);
	}
}

FN static void *serve(void *fd)
{
	for (;;) {
		get((int)(long)fd);
		handle_request();
		put((int)(long)fd);
	}
	return NULL;
}

FN static void ask(int fd)
{
	put(fd);
	get(fd);
}

FN static void *be_client(void *fd)
{
	for (;;) {
		ask((int)(long)fd);
		pause_for(MS / 2);
	}
	return NULL;
}

FN static void flush_log(void)
{
	NAP(120 * MS);
}

FN static void await_job(int seconds)
{
	NAP(seconds * 400L * MS);
}

FN static void *keep_house(void *unused)
{
	for (int round = 0;; round++) {
		flush_log();
		await_job(round % 3);
	}
	return unused;
}

FN static void *await_admin(void *unused)
{
	int quiet[2];
	check(!pipe(quiet), "pipe");
	get(quiet[0]);
	return unused;
}

static void open_ends(const char *name)
{
	if (!strcmp(name, "tcp")) {
		connect_ends();
	} else if (!strcmp(name, "eventfd")) {
		ends[1] = dup(ends[0] = eventfd(0, 0));
	} else if (!strcmp(name, "file_lock") || !strcmp(name, "sync")) {
		for (int i = 0; i < 2; i++)
			ends[i] = open("troubled.data", O_RDWR | O_CREAT, 0600);
	} else {
		check(!(strstr(name, "pipe") ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)), "pipe");
	}
}

static void cause(const char *name)
{
	// clang-format off
#define MET(name) {#name, meet_##name}
#define OWN(name) {#name, planted_##name}
	static const struct {
		const char *name;
		trouble *meet;
	} troubles[] = {
		MET(sleeping_holder), MET(busy_holder), MET(writer), MET(condition), MET(semaphore), MET(join),
		MET(pipe), MET(full_pipe), MET(eventfd), MET(unix_socket), MET(tcp), MET(poll), MET(epoll),
		MET(file_lock), MET(deadlock), OWN(sleep), OWN(loop), OWN(timeout), OWN(child), OWN(faults), OWN(sync),
		OWN(retries), OWN(forever), OWN(crash),
	};
	// clang-format on
	size_t i = 0;
	while (strcmp(troubles[i].name, name))
		check(++i < sizeof(troubles) / sizeof(*troubles), name);
	open_ends(name);
	next_trouble = troubles[i].meet;
	sem_wait(&finished);
	close(ends[0]);
	close(ends[1]);
}

int main(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	for (int i = 0; i < WORKERS; i++) {
		int pair[2];
		check(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair), "socketpair");
		start(serve, (void *)(long)pair[0]);
		start(be_client, (void *)(long)pair[1]);
	}
	start(keep_house, NULL);
	start(await_admin, NULL);
	setlinebuf(stdout);
	printf("%d\n", getpid());
	for (char line[64]; fgets(line, sizeof(line), stdin); puts("done")) {
		line[strcspn(line, "\n")] = 0;
		if (strncmp(line, "count ", 6)) {
			cause(line);
			continue;
		}
		for (long count = orders_left = atol(line + 6); count; count--)
			sem_wait(&finished);
	}
	return 0;
}
