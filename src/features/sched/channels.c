#include "features/sched/channels.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>

#include "features/sched/format.h"
#include "features/sched/point_ids.h"

enum {
	MOST_PEERS_KEPT = 1 << 16
};

void unix_peers_deinit(struct unix_peers *peers)
{
	map_deinit(&peers->by_inode);
	if (peers->has_tried)
		auto_close(&peers->netlink_fd);
}

// The kernel answers before the request returns. It knows only the sockets of weft's network namespace.
static uint32_t ask_for_peer(int netlink_fd, uint32_t inode)
{
	struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = {
		.header = {.nlmsg_len = sizeof(request),
			   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
			   .nlmsg_flags = NLM_F_REQUEST},
		.body = {.sdiag_family = AF_UNIX,
			 .udiag_ino = inode,
			 .udiag_show = UDIAG_SHOW_PEER,
			 .udiag_cookie = {UINT32_MAX, UINT32_MAX}},
	};
	// The rest of the answer is dropped.
	struct {
		struct nlmsghdr header;
		struct unix_diag_msg body;
		struct nlattr attribute;
		uint32_t peer;
	} answer = {0};
	if (send(netlink_fd, &request, sizeof(request), 0) < 0 ||
	    recv(netlink_fd, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer))
		return 0;
	bool has_peer = answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && answer.attribute.nla_type == UNIX_DIAG_PEER;
	return has_peer && answer.body.udiag_ino == inode ? answer.peer : 0;
}

// A connection that has not been accepted has no peer yet, so only a peer is remembered.
static uint32_t peer_of(struct unix_peers *peers, uint32_t inode)
{
	uint32_t peer = map_get(&peers->by_inode, inode);
	if (peer != NO_INDEX)
		return peer;
	if (!peers->has_tried)
		peers->netlink_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	peers->has_tried = true;
	peer = peers->netlink_fd < 0 ? 0 : ask_for_peer(peers->netlink_fd, inode);
	if (!peer || peer == NO_INDEX)
		return 0;
	if (peers->by_inode.count >= MOST_PEERS_KEPT)
		map_clear(&peers->by_inode);
	map_put(&peers->by_inode, inode, peer);
	return peer;
}

void channels_translate(const struct transcriber *at, struct unix_peers *peers, const uint64_t *values, bool is_join,
			struct point_event *event)
{
	uint32_t kind = values[CHANNEL_DETAIL] & CHANNEL_KIND_MASK;
	uint32_t flags = values[CHANNEL_DETAIL] & (CHANNEL_GIVES | CHANNEL_FAILED);
	uint64_t key = values[CHANNEL_KEY];
	if (kind == CHANNEL_UNIX && (flags & CHANNEL_GIVES))
		key = peer_of(peers, (uint32_t)key);
	if (kind == CHANNEL_COUNTER)
		key = ((uint64_t)at->code->trace_process + 1) << 32 | (uint32_t)key;
	if (kind == CHANNEL_FUTEX && is_join) {
		kind = CHANNEL_END;
		key = values[CHANNEL_EXPECTED];
	}
	// A hash would take ten bytes.
	if (kind == CHANNEL_PIPE || kind == CHANNEL_NETWORK)
		key >>= 22;
	event->kind = EVENT_CHANNEL;
	event->detail = kind | flags;
	event->value = key;
}
