// What tables, exports and the page ask of features. A feature's waits reach them through model/hooks.h.
#pragma once

#include "model/visitor.h"
#include "present/datum.h"
#include "present/span.h"

enum payload_role {
	PAYLOAD_OF_ENTRY,
	PAYLOAD_OF_EXIT,
	PAYLOAD_OF_INSTANT,
};

// Payloads from one origin have the same fields.
struct payload_origin {
	enum payload_role role;
	uint32_t number; // a function, or an instant's detail
};

struct field {
	const char *name; // "" if it has none
	struct datum datum;
};

struct scene;

struct present_hooks {
	// The first returns 0 for an origin that the feature knows nothing of. The payload may be empty or malformed.
	size_t (*count_fields)(const struct trace *trace, struct payload_origin origin);
	struct field (*read_field)(const struct trace *trace, struct payload_origin origin, struct payload payload,
				   size_t index);

	// Whether a function is the language's, and so of little interest in a stack.
	bool (*is_library)(struct trace *trace, uint32_t function);

	// For spans of its own in a timeline. The first returns a visitor, or NULL if the trace has none. The second
	// follows the walk, and frees the visitor. Either it or the visitor adds the spans.
	struct call_visitor *(*begin_spans)(struct scene *scene);
	void (*end_spans)(struct scene *scene, struct call_visitor *visitor);
	// For the lanes and the kinds of span that only it fills.
	const char *lane_titles[LANE_COUNT];
	const char *span_categories[SPAN_KIND_COUNT];
};
