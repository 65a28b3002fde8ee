#include "features/watch/http.h"

#include <microhttpd.h>

#include "base/listener.h"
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
	TRY(listener_open(address, "--listen", &fd));
	struct http_server *server = NEW(struct http_server);
	server->metrics = metrics;
	AUTO_FREE char *authority = listener_authority(fd);
	server->url = must_format("http://%s/metrics", authority);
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
