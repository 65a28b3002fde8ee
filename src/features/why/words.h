// An inquiry's findings, as people would say them. Callers free every text, and none is escaped.
#pragma once

#include "features/why/inquiry.h"

// As in "thread 12 (worker)". It names the process too, unless that is `home`.
char *words_for_actor(const struct history *history, uint32_t actor, uint32_t home);
// As in "sleeping in flush (log.c:41) < commit".
char *words_for_state_and_place(const struct inquiry *inquiry, const struct cause *cause);
// The same, and ", on thread 12" if that is another.
char *words_for_cause(const struct inquiry *inquiry, const struct cause *cause, uint32_t home);
// As in "on queue_lock in push (queue.c:7)", for the wait of a hop.
char *words_for_hop(const struct inquiry *inquiry, const struct hop *hop);
// The hops that lead to the piece, from the call's own on.
index_vec words_list_chain(const struct inquiry *inquiry, const struct piece *piece);

char *words_for_call(const struct inquiry *inquiry, const struct explanation *explained);
char *words_for_tail(const struct inquiry *inquiry);
// What the trace lacks that would tell more, and how to get it; or NULL. This one is not to be freed.
const char *words_for_lack(const struct inquiry *inquiry, const cause_vec *causes);
// NULL for nothing; likewise.
const char *words_for_remark(enum remark remark);
