/* SPDX-License-Identifier: GPL-2.0 */
/* The server's end of the native protocol. */
#ifndef IBTRS_SERVER_NATIVE_H
#define IBTRS_SERVER_NATIVE_H

#include "slot.h"
#include "transport/proto/channel.h"

struct ibtrs_srv_channel {
	struct ibtrs_channel base;
	struct llist_head handed;	/* slots from any CPU, which the next sender takes */
	unsigned long recall_due;
	bool greeted;			/* the poll's own */
	struct work_struct handshake;
	struct ibtrs_noise *noise;	/* that work's own, between the client's two messages */

	/* Under the connection's lock. */
	bool welcome_due;
	enum ibtrs_verdict verdict;
	struct list_head to_move;
	struct list_head fetching;	/* writes whose data is to come in frames */
	struct list_head to_reply;
};

static_assert(offsetof(struct ibtrs_srv_channel, base.conn) == 0);

static inline struct ibtrs_srv_channel *ibtrs_srv_channel_of(struct ibtrs_conn *conn)
{
	return container_of(conn, struct ibtrs_srv_channel, base.conn);
}

/* handshake.c */
void ibtrs_srv_handshake_work(struct work_struct *work);

/* framed.c */
void ibtrs_srv_move_in_frames(struct ibtrs_srv_channel *channel, struct ibtrs_tx_frame *tx);
int ibtrs_srv_take_data(struct ibtrs_srv_channel *channel, const struct ibtrs_frame *frame,
			struct ibtrs_record *record);

/* native_io.c */
int ibtrs_srv_native_request(struct ibtrs_conn *conn, const struct ibtrs_frame *frame,
			     struct ibtrs_record *record);
void ibtrs_srv_native_take(struct ibtrs_conn *conn, struct ibtrs_srv_slot *slot);
void ibtrs_srv_native_recall(struct ibtrs_conn *conn);
void ibtrs_srv_native_fill(struct ibtrs_srv_channel *channel, struct ibtrs_tx_frame *tx);
void ibtrs_srv_native_transferred(struct ibtrs_channel *channel, struct ibtrs_piece *piece);

#endif
