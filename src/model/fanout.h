// One visitor that stands for several, and passes everything on to each in turn. Each member has tags of its own.
#pragma once

#include "model/visitor.h"

typedef VEC(struct call_visitor *) visitor_vec;

// The walk then goes as far as any member needs, and until one of them is done. So a member may be shown more than it
// would be alone, such as payloads, or calls that began outside the times that it asked for.
struct call_visitor *fanout_create(const visitor_vec *members);
// The members stay.
void fanout_destroy(struct call_visitor *visitor);
