// Sets a walk up, and ends it.
#pragma once

#include "model/state.h"

// Everything passes the filter's patterns, until walk_apply_filter().
void walk_init(struct walk *walk, struct trace *trace, struct filter *filter, struct call_visitor *visitor);
void walk_apply_filter(struct walk *walk);
// Catches up with a trace that has gained functions, threads or processes.
void walk_grow(struct walk *walk);
// Ends every call, and frees the walk but for its summary.
void walk_finish(struct walk *walk);
// The same, without the visitor's hearing of it.
void walk_discard(struct walk *walk);

// Has the visitor give each open call that it has heard of a new tag.
void walk_tag_again(struct walk *walk);

placed_stack_vec walk_list_stacks(const struct walk *walk);
