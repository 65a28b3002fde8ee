#include "features/watch/http.h"

#include <microhttpd.h>
#include <netdb.h>

#include "base/parallel.h"
#include "base/units.h"

enum {
	MOST_CONNECTIONS = 64,
	REQUEST_SIZE = 16 << 10,
	WAIT_MS = 250,
};

// For a request and its answer. The library's own limit is on silence, which a byte now and then would evade.
static const uint64_t PATIENCE_NS = 5 * NS_PER_S;

struct client {
	struct MHD_Connection *connection;
	uint64_t deadline_ns;
};

struct http_server {
	const struct metrics *metrics;
	struct MHD_Daemon *daemon;
	char *url;
	VEC(struct client) clients; // oldest first
	pthread_t thread;
	atomic_bool must_stop;
};

// Takes over the text.
static enum MHD_Result answer(struct MHD_Connection *connection, unsigned status, char *text)
{
	struct MHD_Response *response = MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);
	if (!response)
		out_of_memory();
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
	MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	enum MHD_Result result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

// The library says what these are.
// NOLINTBEGIN(readability-non-const-parameter)
static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path, const char *method,
			     const char *version, const char *body, size_t *body_size, void **state)
// NOLINTEND(readability-non-const-parameter)
{
	(void)version, (void)body, (void)body_size, (void)state;
	const struct http_server *server = context;
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return answer(connection, MHD_HTTP_METHOD_NOT_ALLOWED, must_strdup("Only GET and HEAD are served.\n"));
	if (strcmp(path, "/metrics") != 0)
		return answer(connection, MHD_HTTP_NOT_FOUND, must_strdup("The metrics are at /metrics.\n"));
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		out_of_memory();
	metrics_write(out, server->metrics);
	if (fclose(out))
		out_of_memory();
	return answer(connection, MHD_HTTP_OK, text);
}

static void hang_up(const struct client *client)
{
	shutdown(MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, SHUT_RDWR);
}

static void note_connection(void *context, struct MHD_Connection *connection, void **state,
			    enum MHD_ConnectionNotificationCode change)
{
	(void)state;
	struct http_server *server = context;
	size_t kept = 0;
	VEC_EACH(client, &server->clients)
		if (client->connection != connection)
			server->clients.items[kept++] = *client;
	server->clients.count = kept;
	if (change == MHD_CONNECTION_NOTIFY_STARTED)
		VEC_PUSH(&server->clients, (struct client){connection, monotonic_ns() + PATIENCE_NS});
}

// The oldest make way, so that idle clients cannot keep a scrape out.
static void *run(void *argument)
{
	struct http_server *server = argument;
	while (!atomic_load(&server->must_stop) && MHD_run_wait(server->daemon, WAIT_MS) == MHD_YES) {
		for (size_t i = 0; i < server->clients.count; i++) {
			const struct client *client = &server->clients.items[i];
			if (monotonic_ns() > client->deadline_ns || server->clients.count - i > MOST_CONNECTIONS / 2)
				hang_up(client);
		}
	}
	return NULL;
}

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

static struct error *open_socket(const char *address, int *out)
{
	struct addrinfo *found = NULL;
	TRY(resolve(address, &found));
	AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct error *error = NULL;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
	    bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, SOMAXCONN))
		error = error_advise(error_from_errno("cannot listen on %s", address),
				     "give --listen another port or address");
	freeaddrinfo(found);
	*out = error ? -1 : take_fd(&fd);
	return error;
}

static char *url_of(int fd)
{
	struct sockaddr_storage address = {0};
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	getsockname(fd, (struct sockaddr *)&address, &size);
	getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	return must_format(address.ss_family == AF_INET6 ? "http://[%s]:%s/metrics" : "http://%s:%s/metrics", host,
			   port);
}

static void destroy(struct http_server *server)
{
	if (server->daemon)
		MHD_stop_daemon(server->daemon);
	VEC_FREE(&server->clients);
	free(server->url);
	free(server);
}

struct error *http_start(const char *address, const struct metrics *metrics, struct http_server **out)
{
	int fd = -1;
	TRY(open_socket(address, &fd));
	struct http_server *server = NEW(struct http_server);
	server->metrics = metrics;
	server->url = url_of(fd);
	server->daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, serve, server, MHD_OPTION_LISTEN_SOCKET, fd,
					  MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
					  MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_SIZE,
					  MHD_OPTION_NOTIFY_CONNECTION, note_connection, server, MHD_OPTION_END);
	struct error *error = server->daemon ? thread_start(&server->thread, run, server)
					     : error_create("cannot start to serve %s", server->url);
	if (error)
		destroy(server);
	else
		*out = server;
	return error;
}

const char *http_url(const struct http_server *server)
{
	return server->url;
}

void http_stop(struct http_server *server)
{
	if (!server)
		return;
	atomic_store(&server->must_stop, true);
	pthread_join(server->thread, NULL);
	destroy(server);
}
