/* SPDX-License-Identifier: GPL-2.0 */
/* The client's end of the native protocol. */
#ifndef IBTRS_CLIENT_NATIVE_H
#define IBTRS_CLIENT_NATIVE_H

#include "request.h"
#include "suspicion.h"
#include "transport/proto/channel.h"

struct ibtrs_clt_channel {
	struct ibtrs_channel base;
	bool awaits_welcome;

	/* Under the connection's lock. */
	unsigned long records_due;		/* a bit for each type of control record */
	struct ibtrs_timers timers;
	struct ibtrs_report report;		/* the last, sent or due */
	bool has_report;
	struct list_head inline_queue;
	struct list_head registered_queue;	/* apart, so that small requests can pass */
	struct list_head fetched;		/* writes with data still to go in frames */
	struct list_head rejected;
	u32 demand;				/* for an extension; also read without it */

	/* The poll's own. The lists have requests that have had their reply. */
	struct list_head answered;
	struct list_head to_resend;
	bool expects_late_replies;		/* to requests that have moved away */

	/* The suspicion timer's own, but senders read @overdue, and the poll clears @must_move. */
	struct ibtrs_clt_suspicion suspicion;
	u32 nr_heard_seen;
	u32 completed_seen;
	bool waited;
	bool overdue;
	bool must_move;
};

static_assert(offsetof(struct ibtrs_clt_channel, base.conn) == 0);

static inline struct ibtrs_clt_channel *ibtrs_clt_channel_of(struct ibtrs_conn *conn)
{
	return container_of(conn, struct ibtrs_clt_channel, base.conn);
}

/* native.c */
int ibtrs_clt_turned_away_unproven(struct ibtrs_clt_link *link, u16 verdict);
int ibtrs_clt_wait_for_server(struct ibtrs_conn *conn);

/* handshake.c */
void ibtrs_clt_show_session_id(const struct ibtrs_clt_link *link, u8 shown[IBTRS_ID_SIZE]);
int ibtrs_clt_shake_hands(struct ibtrs_conn *conn);

/* native_io.c */
bool ibtrs_clt_native_submit(struct ibtrs_conn *conn, struct ibtrs_clt_request *request);
void ibtrs_clt_native_commit(struct ibtrs_conn *conn);
void ibtrs_clt_native_fill(struct ibtrs_clt_channel *channel, struct ibtrs_tx_frame *tx);
int ibtrs_clt_native_reply(struct ibtrs_clt_channel *channel, const struct ibtrs_frame *frame,
			   struct ibtrs_record *record);
void ibtrs_clt_native_polled(struct ibtrs_channel *base);

/* framed.c */
int ibtrs_clt_take_fetch(struct ibtrs_clt_channel *channel, struct ibtrs_record *record);
int ibtrs_clt_take_data(struct ibtrs_clt_channel *channel, const struct ibtrs_frame *frame,
			struct ibtrs_record *record);
void ibtrs_clt_put_data(struct ibtrs_clt_channel *channel, struct ibtrs_tx_frame *tx);
bool ibtrs_clt_framed_reply_suits(const struct ibtrs_reply *reply,
				  const struct ibtrs_clt_request *request);

/* early_failover.c */
void ibtrs_clt_watch_requests(struct ibtrs_clt_link *link);
void ibtrs_clt_move_requests(struct ibtrs_clt_channel *channel);

#endif
