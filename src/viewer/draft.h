// Makes a viewer's own index, once that of the calls is ready.
#pragma once

#include "present/scene.h"
#include "viewer/reply.h"

// It must stay in place.
struct draft {
	struct viewer *viewer;
	struct scene scene; // the caller may add steps
	struct reply head;  // and fields
};

// Adds what it needs to the pass, to which the caller may add more.
void draft_init(struct draft *draft, struct viewer *viewer, struct pass *pass);
// Once the pass has been run. It walks again if the trace has more than calls.
struct error *draft_finish(struct draft *draft);
void draft_deinit(struct draft *draft);
