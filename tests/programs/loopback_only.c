// Preloaded into a server that would listen on every address, it makes that take a free port on loopback instead, and
// prints the port.
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, const struct sockaddr *address, socklen_t size)
{
	if (address->sa_family == AF_INET6) {
		errno = EAFNOSUPPORT;
		return -1;
	}
	if (address->sa_family != AF_INET)
		return (int)syscall(SYS_bind, fd, address, size);
	struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	size = sizeof(loopback);
	if (syscall(SYS_bind, fd, &loopback, size) || getsockname(fd, (struct sockaddr *)&loopback, &size))
		return -1;
	dprintf(STDOUT_FILENO, "bound to %d\n", ntohs(loopback.sin_port));
	return 0;
}
