/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The client's end of mainline's rtrs protocol. Connection 0 carries only the greetings and the
 * heartbeats. A request is written into the server's chunk that has its slot's number.
 */
#ifndef IBTRS_RTRS_CLIENT_H
#define IBTRS_RTRS_CLIENT_H

#include "conn.h"
#include "transport/client/request.h"

struct ibtrs_clt_rtrs {
	struct ibtrs_rtrs_conn base;

	/* Connection 0's, for the whole link. A chunk's key belongs to whoever has its request. */
	struct rtrs_answer server;
	unsigned int offset_bits;
	struct rtrs_region *chunks;

	/* Under the connection's lock. */
	struct list_head queue;
	struct list_head to_invalidate;
	struct list_head rejected;

	/* The poll's own. */
	struct list_head answered;
	bool key_invalidated;		/* by the server; the reply that follows clears this */
	u32 invalidated_key;
};

static_assert(offsetof(struct ibtrs_clt_rtrs, base.conn) == 0);

static inline struct ibtrs_clt_rtrs *ibtrs_clt_rtrs_of(struct ibtrs_conn *conn)
{
	return container_of(conn, struct ibtrs_clt_rtrs, base.conn);
}

/* client_io.c */
bool ibtrs_clt_rtrs_submit(struct ibtrs_conn *conn, struct ibtrs_clt_request *request);
void ibtrs_clt_rtrs_commit(struct ibtrs_conn *conn);
void ibtrs_clt_rtrs_fill(struct ibtrs_rtrs_conn *base);
void ibtrs_clt_rtrs_received(struct ibtrs_rtrs_conn *base, const struct ib_wc *wc,
			     const void *data);
void ibtrs_clt_rtrs_polled(struct ibtrs_rtrs_conn *base);

#endif
