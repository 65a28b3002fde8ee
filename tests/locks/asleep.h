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
