#include "viewer/site.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <limits.h>
#include <microhttpd.h>
#include <sys/random.h>

#include "base/listener.h"

enum {
	MOST_CONNECTIONS = 64,
	REQUEST_SIZE = 32 << 10,
	IDLE_SECONDS = 30,
};

struct site {
	int fd; // until the library has it
	struct MHD_Daemon *daemon;
	char *secret; // with a slash before and after it
	char *url;
	char *given_host;
	bool is_local;
	struct cursor page;
	struct answerer *answerer;
};

// Without the port, which a tunnel may have changed, and without brackets. The caller frees it.
static char *host_of(const char *authority)
{
	if (*authority == '[')
		return must_strndup(authority + 1, strcspn(authority + 1, "]"));
	return must_strndup(authority, strcspn(authority, ":"));
}

static bool is_loopback(const char *host)
{
	struct in_addr four;
	struct in6_addr six;
	if (inet_pton(AF_INET, host, &four) == 1)
		return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return inet_pton(AF_INET6, host, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

// Another site could make its own name mean this machine, and its pages could then read the answers.
static bool is_own_host(const struct site *site, const char *header)
{
	AUTO_FREE char *host = host_of(header ? header : "");
	if (is_loopback(host) || !strcasecmp(host, "localhost") || (*host && !strcasecmp(host, site->given_host)))
		return true;
	char own_name[HOST_NAME_MAX + 1] = "";
	struct in6_addr address;
	gethostname(own_name, HOST_NAME_MAX);
	bool is_numeric = inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
	return !site->is_local && (is_numeric || !strcasecmp(host, own_name));
}

// Its time says nothing of how much was right.
static bool has_secret(const struct site *site, const char *path)
{
	size_t length = strlen(site->secret);
	if (strlen(path) < length)
		return false;
	volatile uint8_t difference = 0;
	for (size_t i = 0; i < length; i++)
		difference |= (uint8_t)(path[i] ^ site->secret[i]);
	return !difference;
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type, const void *bytes,
			       size_t size)
{
	const char *const headers[][2] = {
		{MHD_HTTP_HEADER_CONTENT_TYPE, type}, {"X-Content-Type-Options", "nosniff"},
		{"Cache-Control", "no-store"},        {"Referrer-Policy", "no-referrer"},
		{"X-Frame-Options", "DENY"},          {"Cross-Origin-Resource-Policy", "same-origin"},
		{MHD_HTTP_HEADER_ALLOW, "GET, HEAD"},
	};
	struct MHD_Response *response = MHD_create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_MUST_COPY);
	if (!response)
		out_of_memory();
	for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
		MHD_add_response_header(response, headers[i][0], headers[i][1]);
	enum MHD_Result result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *reason)
{
	return respond(connection, status, "text/plain; charset=utf-8", reason, strlen(reason));
}

static const char *find_field(void *connection, const char *key)
{
	return MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, key);
}

static enum MHD_Result answer(const struct site *site, struct MHD_Connection *connection, const char *topic)
{
	AUTO(reply_deinit) struct reply reply;
	reply_init(&reply, site->answerer->viewer);
	struct error *error =
		answerer_answer(site->answerer, &(struct question_form){topic, find_field, connection}, &reply);
	if (error) {
		enum MHD_Result result = refuse(connection, MHD_HTTP_BAD_REQUEST, error->message);
		error_destroy(error);
		return result;
	}
	reply_finish(&reply);
	return respond(connection, MHD_HTTP_OK, "application/json", reply.text, reply.size);
}

// The library says what these are.
// NOLINTBEGIN(readability-non-const-parameter)
static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path, const char *method,
			     const char *version, const char *body, size_t *body_size, void **state)
// NOLINTEND(readability-non-const-parameter)
{
	(void)version, (void)body;
	const struct site *site = context;
	if (!is_own_host(site, MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST)))
		return refuse(connection, MHD_HTTP_FORBIDDEN,
			      "This host name is not served; use the address that weft printed.");
	if (!has_secret(site, path))
		return refuse(connection, MHD_HTTP_NOT_FOUND,
			      "Nothing is here; use the whole address that weft printed.");
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and HEAD are served.");
	// An answer before the whole request has come would close the connection.
	if (!*state) {
		*state = context;
		return MHD_YES;
	}
	if (*body_size)
		return MHD_NO;
	const char *topic = path + strlen(site->secret);
	if (!*topic)
		return respond(connection, MHD_HTTP_OK, "text/html; charset=utf-8", site->page.at,
			       cursor_left(&site->page));
	if (!answerer_knows(topic))
		return refuse(connection, MHD_HTTP_NOT_FOUND, "The page asks no such question.");
	return answer(site, connection, topic);
}

struct error *site_create(const char *address, struct site **out)
{
	uint64_t random[2];
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return error_from_errno("cannot make up an address for the page");
	int fd = -1;
	TRY(listener_open(address, "--serve", &fd));
	AUTO_FREE char *authority = listener_authority(fd);
	AUTO_FREE char *host = host_of(authority);
	struct site *site = NEW(struct site);
	site->fd = fd;
	site->secret = must_format("/%016" PRIx64 "%016" PRIx64 "/", random[0], random[1]);
	site->url = must_format("http://%s%s", authority, site->secret);
	site->given_host = host_of(strchr(address, ':') ? address : "");
	site->is_local = is_loopback(host);
	*out = site;
	return NULL;
}

struct error *site_start(struct site *site, struct cursor page, struct answerer *answerer)
{
	site->page = page;
	site->answerer = answerer;
	site->daemon = MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC, 0, NULL,
		NULL, serve, site, MHD_OPTION_LISTEN_SOCKET, take_fd(&site->fd), MHD_OPTION_CONNECTION_LIMIT,
		(unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_SIZE,
		MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
	return site->daemon ? NULL : error_create("cannot start to serve the page");
}

void site_destroy(struct site *site)
{
	if (!site)
		return;
	if (site->daemon)
		MHD_stop_daemon(site->daemon);
	auto_close(&site->fd);
	free(site->secret);
	free(site->url);
	free(site->given_host);
	free(site);
}

const char *site_url(const struct site *site)
{
	return site->url;
}

bool site_is_local(const struct site *site)
{
	return site->is_local;
}
