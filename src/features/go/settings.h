// What --goroutine, --label and --cgo ask for.
#pragma once

#include "code/go/module.h"
#include "features/table.h"
#include "probes/selection.h"

// Which goroutines to record. With neither list, all are.
struct goroutine_choice {
	pattern_vec goroutines; // ids, or start functions
	pattern_vec labels;     // KEY=VALUE
	bool rooted;            // only while they are within a root
};

static inline bool goroutine_choice_is_made(const struct goroutine_choice *choice)
{
	return choice->goroutines.count || choice->labels.count;
}

static inline bool goroutine_choice_mutes(const struct goroutine_choice *choice)
{
	return goroutine_choice_is_made(choice) || choice->rooted;
}

struct go_settings {
	struct goroutine_choice choice;
	bool cgo; // the stages of cgo calls too, whatever the rest says
	// Shallow copies of the modules so far, in which a plugin may find its release.
	VEC(struct go_module) hosts;
};

static inline struct go_settings *go_settings(const struct selection *selection)
{
	return selection->features[FEATURE_GO];
}
