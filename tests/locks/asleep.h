// Lets a test program wait until another of its threads really sleeps.
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// The futex address on which the thread is asleep in the kernel, or 0.
static unsigned long sleeping_on(int tid)
{
	char path[64], text[256] = "";
	unsigned long number, address;
	sprintf(path, "/proc/self/task/%d/syscall", tid);
	int fd = open(path, O_RDONLY);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		exit(2);
	close(fd);
	return sscanf(text, "%lu %lx", &number, &address) == 2 && number == SYS_futex ? address : 0;
}

// Returns once the thread, of any process, is off the CPU in that system call.
static void await_sleep_in(_Atomic int *tid, long wanted)
{
	for (;; usleep(100)) {
		char path[64], text[256] = "";
		long number;
		sprintf(path, "/proc/%d/syscall", *tid);
		int fd = *tid ? open(path, O_RDONLY) : -1;
		if (fd < 0)
			continue;
		long size = read(fd, text, sizeof(text) - 1);
		close(fd);
		if (size > 0 && sscanf(text, "%ld", &number) == 1 && number == wanted)
			return;
	}
}

// Returns once the thread of this process sleeps on a futex within the object.
static void await_sleep_on(_Atomic int *tid, void *object)
{
	while (!*tid || sleeping_on(*tid) - (unsigned long)object >= 56)
		usleep(100);
}
