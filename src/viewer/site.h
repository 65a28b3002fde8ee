// Serves the page and the answers to its questions, under an address that cannot be guessed.
#pragma once

#include "viewer/questions.h"

struct site;

// Takes the port, and answers nothing yet. `address` is [ADDR:]PORT.
struct error *site_create(const char *address, struct site **out);
// The page and the answerer must outlive it.
struct error *site_start(struct site *site, struct cursor page, struct answerer *answerer);
// Waits for the answers that are under way. Takes NULL too.
void site_destroy(struct site *site);
// As in "http://127.0.0.1:40000/0123456789abcdef0123456789abcdef/".
const char *site_url(const struct site *site);
// Whether only this machine can reach it.
bool site_is_local(const struct site *site);
