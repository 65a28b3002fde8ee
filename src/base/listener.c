#include "base/listener.h"

#include <netdb.h>
#include <string.h>

#include "base/memory.h"
#include "base/units.h"

// The caller frees the result.
static struct error *resolve(const char *address, struct addrinfo **found)
{
	const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
	bool has_brackets = colon && colon > address && *address == '[' && colon[-1] == ']';
	AUTO_FREE char *host = colon && colon > address ? must_strndup(address + has_brackets,
								       (size_t)(colon - address - 2 * has_brackets))
							: must_strdup("127.0.0.1");
	uint64_t number;
	if (port[strspn(port, "0123456789")] || error_discard(parse_count(port, &number)) || number > UINT16_MAX)
		return error_create("'%s' is not [ADDR:]PORT; write 9464, 0.0.0.0:9464 or [::1]:9464", address);
	int failure = getaddrinfo(host, port,
				  &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, found);
	return failure ? error_create("cannot listen on %s: %s", address, gai_strerror(failure)) : NULL;
}

struct error *listener_open(const char *address, const char *option, int *out)
{
	struct addrinfo *found = NULL;
	TRY(resolve(address, &found));
	AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	AUTO_FREE char *advice = must_format("give %s another port or address", option);
	struct error *error = NULL;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
	    bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, SOMAXCONN))
		error = error_advise(error_from_errno("cannot listen on %s", address), advice);
	freeaddrinfo(found);
	*out = error ? -1 : take_fd(&fd);
	return error;
}

char *listener_authority(int fd)
{
	struct sockaddr_storage address = {0};
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	getsockname(fd, (struct sockaddr *)&address, &size);
	getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	return must_format(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}
