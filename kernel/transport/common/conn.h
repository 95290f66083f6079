/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A connection, as the carrier below it and the protocol above it both see it.
 *
 * Its poll runs on one CPU at a time, so what only that touches needs no lock.
 * Either the carrier and kicks start it, or with caller_polls only ibtrs_conn_poll() does.
 */
#ifndef IBTRS_COMMON_CONN_H
#define IBTRS_COMMON_CONN_H

#include "carrier.h"
#include "link.h"

enum ibtrs_conn_flags {
	IBTRS_CONN_KICKED,		/* the carrier clears it as a poll begins */
	IBTRS_CONN_HEARD,		/* since the watchdog's last tick */
	IBTRS_CONN_SPOKE,
	IBTRS_CONN_HEARTBEAT_DUE,
};

/* The carrier's calls upward. They come from the poll, with softirqs off and without the lock. */
struct ibtrs_conn_ops {
	/* @revoked is NULL, or the key that the frame has made useless. */
	void (*received)(struct ibtrs_conn *conn, const u8 *frame, u32 size, const u32 *revoked);
	/* Also while the link is being fenced, and then no piece completes a transfer. */
	void (*transferred)(struct ibtrs_conn *conn, struct ibtrs_piece *piece);
	/* Ends every poll, so that what a whole batch of completions caused is sent together. */
	void (*polled)(struct ibtrs_conn *conn);
};

/* Work that the watchdog expects to move on. Each count has one writer at a time, and wraps. */
struct ibtrs_progress {
	u32 begun;
	u32 ended;

	/* The watchdog's own. */
	u32 ended_seen;
	bool was_busy;
	u32 stuck_ms;
};

/* It comes first in a protocol's own structure, which is freed through it. */
struct ibtrs_conn {
	struct rcu_head rcu;
	struct ibtrs_link *link;
	const struct ibtrs_conn_ops *ops;
	const struct ibtrs_carrier *carrier;
	void *carrier_data;
	unsigned int index;
	bool measures_rtt;
	bool caller_polls;
	bool suspect;			/* it has gone silent, and its requests go elsewhere */
	unsigned long flags;
	atomic_t outstanding;		/* requests that have not been answered */

	spinlock_t poll_lock;		/* held by ibtrs_conn_poll(), before any other */
	spinlock_t lock;		/* guards all that is sent; taken with softirqs off */
	bool stopped;			/* set under both */

	/* Written by the carrier, under the lock. */
	u8 *frame;			/* where the next one is to be built */
	u32 frames_posted;
	u32 pieces_posted;
	unsigned int nr_deferred;	/* work that waits for the next send or push */

	/* Written by the carrier, in the poll. Frames complete in order, but pieces need not. */
	u32 frames_completed;
	u32 pieces_completed;

	struct ibtrs_progress sending;	/* all work that will complete in a poll */
	struct ibtrs_progress fetching;	/* bytes that the peer has been asked to send */

	/* The watchdog's own. */
	bool watched;
	u32 silent_ms;
	bool is_late;			/* the last ping was; also set as answers come */
};

void *ibtrs_conn_alloc(const struct ibtrs_carrier *carrier, size_t size);
void ibtrs_conn_init(struct ibtrs_conn *conn, struct ibtrs_link *link, unsigned int index,
		     const struct ibtrs_conn_ops *ops);
unsigned int ibtrs_conn_poll(struct ibtrs_conn *conn);
void ibtrs_conn_heartbeat(struct ibtrs_conn *conn);
void ibtrs_conn_stop(struct ibtrs_conn *conn);
void ibtrs_conn_free(struct ibtrs_conn *conn);

/* Have the poll run soon. Safe in any context, until ibtrs_conn_free(). */
static inline void ibtrs_conn_kick(struct ibtrs_conn *conn)
{
	if (!test_and_set_bit(IBTRS_CONN_KICKED, &conn->flags))
		conn->carrier->kick(conn);
}

static inline void ibtrs_conn_note(struct ibtrs_conn *conn, enum ibtrs_conn_flags flag)
{
	if (!test_bit(flag, &conn->flags))
		set_bit(flag, &conn->flags);
}

static inline void ibtrs_progress_begin(struct ibtrs_progress *progress, u32 amount)
{
	WRITE_ONCE(progress->begun, progress->begun + amount);
}

static inline void ibtrs_progress_end(struct ibtrs_progress *progress, u32 amount)
{
	WRITE_ONCE(progress->ended, progress->ended + amount);
}

/* Whether a piece of a transfer is still to complete. Under the lock. */
static inline bool ibtrs_conn_is_transferring(const struct ibtrs_conn *conn)
{
	return conn->pieces_posted != READ_ONCE(conn->pieces_completed);
}

/* Work may be posted only while this holds, under the lock. */
static inline bool ibtrs_conn_usable(const struct ibtrs_conn *conn)
{
	return !conn->stopped && !ibtrs_link_failed(conn->link);
}

#endif
