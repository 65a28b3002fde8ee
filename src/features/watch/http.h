// Serves the metrics, on a thread that shares no lock with the recording.
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "features/watch/metrics.h"

struct http_server;

// `address` is [ADDR:]PORT, and a bare port means loopback.
struct error *http_start(const char *address, const struct metrics *metrics, struct http_server **out);
// As in "http://127.0.0.1:9464/metrics".
const char *http_url(const struct http_server *server);
// Takes NULL too.
void http_stop(struct http_server *server);
