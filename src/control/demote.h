// Carries out the budget's wishes in traced processes.
#pragma once

struct load;
struct process;

// A module that is loaded after a demotion begins with it, and the trace may not have heard of that from any other
// process. The catalog's lock and the drain's are held.
void demote_announce_load(struct process *process, const struct load *load);
