/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The states of a client's path. This file is pure, and also compiles in user space.
 *
 *   connecting     it has never been up, and is trying or pausing between attempts
 *   connected      its link carries requests
 *   reconnecting   like connecting, after it has been up or was told to reconnect
 *   disconnected   told to stay down, or out of attempts
 *   removing       on its way out
 */
#ifndef IBTRS_CLIENT_PATH_TABLE_H
#define IBTRS_CLIENT_PATH_TABLE_H

#include <linux/types.h>

#define IBTRS_CLT_FIRST_PAUSE_MS 100U

enum ibtrs_clt_path_state {
	IBTRS_CLT_UNCHANGED,		/* no state, but the answer to an event that is ignored */
	IBTRS_CLT_CONNECTING,
	IBTRS_CLT_CONNECTED,
	IBTRS_CLT_RECONNECTING,
	IBTRS_CLT_DISCONNECTED,
	IBTRS_CLT_REMOVING,
};

enum ibtrs_clt_path_event {
	IBTRS_CLT_NOTHING,
	IBTRS_CLT_LINK_UP,
	IBTRS_CLT_LINK_LOST,
	IBTRS_CLT_GAVE_UP,
	IBTRS_CLT_ORDER_DISCONNECT,
	IBTRS_CLT_ORDER_RECONNECT,
	IBTRS_CLT_ORDER_REMOVE,
	IBTRS_CLT_NR_EVENTS
};

static inline enum ibtrs_clt_path_state ibtrs_clt_transition(enum ibtrs_clt_path_state state,
							     enum ibtrs_clt_path_event event)
{
	enum ibtrs_clt_path_state trying = state == IBTRS_CLT_CONNECTING ? IBTRS_CLT_CONNECTING :
									   IBTRS_CLT_RECONNECTING;

	if (state == IBTRS_CLT_REMOVING)
		return IBTRS_CLT_UNCHANGED;
	switch (event) {
	case IBTRS_CLT_LINK_UP:
		return state == trying ? IBTRS_CLT_CONNECTED : IBTRS_CLT_UNCHANGED;
	case IBTRS_CLT_LINK_LOST:
		return state == IBTRS_CLT_DISCONNECTED ? IBTRS_CLT_UNCHANGED : trying;
	case IBTRS_CLT_GAVE_UP:
	case IBTRS_CLT_ORDER_DISCONNECT:
		return state == IBTRS_CLT_DISCONNECTED ? IBTRS_CLT_UNCHANGED :
							 IBTRS_CLT_DISCONNECTED;
	case IBTRS_CLT_ORDER_RECONNECT:
		return trying;
	case IBTRS_CLT_ORDER_REMOVE:
		return IBTRS_CLT_REMOVING;
	default:
		return IBTRS_CLT_UNCHANGED;
	}
}

/* What the loss of a link means. A negative @most sets no limit. */
static inline enum ibtrs_clt_path_event ibtrs_clt_loss_event(__u32 retries, int most)
{
	return most >= 0 && retries >= (__u32)most ? IBTRS_CLT_GAVE_UP : IBTRS_CLT_LINK_LOST;
}

/* The jitter keeps the clients of a restarted server from all calling at once. */
static inline __u32 ibtrs_clt_pause_ms(__u32 retries, __u32 longest_ms, __u32 random)
{
	__u32 ms = IBTRS_CLT_FIRST_PAUSE_MS << (retries < 16 ? retries : 16);

	if (ms > longest_ms)
		ms = longest_ms;
	return ms - random % (ms / 4);
}

#endif
