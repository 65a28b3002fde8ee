// Completes what the agent says of a channel, so that both of its sides get the same key.
#pragma once

#include "capture/transcript.h"

// A zeroed one is ready.
struct unix_peers {
	struct map by_inode;
	int netlink_fd;
	bool has_tried;
};

void unix_peers_deinit(struct unix_peers *peers);
// `values` are a POINT_CHANNEL's. `is_join` says that the system call waited for a thread to end.
void channels_translate(const struct transcriber *at, struct unix_peers *peers, const uint64_t *values, bool is_join,
			struct point_event *event);
