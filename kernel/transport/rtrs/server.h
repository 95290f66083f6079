/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The server's end of mainline's rtrs protocol.
 *
 * Its requests have no sequence, so the slot numbers them. One that has failed over runs again only
 * if its first run has ended.
 */
#ifndef IBTRS_RTRS_SERVER_H
#define IBTRS_RTRS_SERVER_H

#include "chunks.h"
#include "conn.h"

struct ibtrs_srv_rtrs {
	struct ibtrs_rtrs_conn base;
	struct llist_head handed;	/* slots from any CPU, which the next sender takes */

	/* Connection 0's, for the whole path. */
	struct ibtrs_srv_view *views;
	unsigned int nr_views;
	unsigned int offset_bits;
	bool offered;			/* the client knows the chunks; read by every poll */
	bool watched;			/* the poll's own */

	/* Under the connection's lock. */
	bool offer_due;
	unsigned int nr_registered;
	u32 offer_mark;
	struct list_head to_invalidate;
	struct list_head invalidating;
	struct list_head to_reply;
};

static_assert(offsetof(struct ibtrs_srv_rtrs, base.conn) == 0);

static inline struct ibtrs_srv_rtrs *ibtrs_srv_rtrs_of(struct ibtrs_conn *conn)
{
	return container_of(conn, struct ibtrs_srv_rtrs, base.conn);
}

/* server_io.c */
void ibtrs_srv_rtrs_received(struct ibtrs_rtrs_conn *base, const struct ib_wc *wc,
			     const void *data);
void ibtrs_srv_rtrs_start_invalidated(struct ibtrs_srv_rtrs *rtrs);
void ibtrs_srv_rtrs_take(struct ibtrs_conn *conn, struct ibtrs_srv_slot *slot);
void ibtrs_srv_rtrs_fill(struct ibtrs_srv_rtrs *rtrs);

#endif
