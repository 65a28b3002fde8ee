#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FN __attribute__((noinline))
#else
#define FN __attribute__((noipa))
#endif
// Hides a value from the optimiser, and keeps a call before it from becoming a tail call.
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

static inline long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static inline void check(int condition, const char *what)
{
	if (!condition) {
		printf("wrong: %s\n", what);
		fflush(stdout);
		_exit(1);
	}
}
