/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A session's messages, in both directions, once and in order.
 *
 * One connection at a time carries them. When that changes, all that is unacknowledged is
 * sent again and the receiver drops what it has had. A message is acknowledged only after its
 * delivery, so the window also bounds what a receiver holds for a slow service.
 *
 * A queue with a ring streams: see &struct ibtrs_stream_ops. It needs no allocation and no
 * worker, and an acknowledgment may wait for a frame that goes anyway.
 */
#ifndef IBTRS_PROTO_MSGQ_H
#define IBTRS_PROTO_MSGQ_H

#include <linux/slab.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "channel.h"
#include "sequence.h"

#define IBTRS_OUTBOX_BYTES SZ_512K

struct ibtrs_msgq_entry;
struct ibtrs_msgq;

struct ibtrs_msgq_ops {
	void (*deliver)(struct ibtrs_msgq *msgq, const void *data, size_t size);
	size_t (*compose)(struct ibtrs_msgq *msgq, void *to, size_t room);
};

struct ibtrs_msgq {
	const struct ibtrs_msgq_ops *ops;
	void *ring;			/* holds the outbox's entries, or is NULL */
	unsigned long prompted;		/* the service may have something to compose */
	bool offered;			/* the same, but it is not worth a frame of its own */
	struct work_struct delivery;
	wait_queue_head_t room;

	spinlock_t lock;		/* guards the group below; nests inside a connection's */
	bool closed;
	struct ibtrs_conn *conn;	/* also read under RCU */
	struct list_head outbox;
	struct ibtrs_msgq_entry *unsent;
	size_t outbox_bytes;
	u64 last_queued;
	u64 last_sent;
	atomic64_t last_acked;

	spinlock_t inbox_lock;		/* guards the rest; taken by polls, before any other */
	struct list_head inbox;
	u64 last_received;
	atomic64_t last_delivered;
	atomic64_t last_reported;
};

/* msgq.c */
void ibtrs_msgq_init(struct ibtrs_msgq *msgq, const struct ibtrs_msgq_ops *ops);
int ibtrs_msgq_add_ring(struct ibtrs_msgq *msgq);
void ibtrs_msgq_close(struct ibtrs_msgq *msgq);
void ibtrs_msgq_reopen(struct ibtrs_msgq *msgq);
void ibtrs_msgq_set_link(struct ibtrs_msgq *msgq, struct ibtrs_link *link);
int ibtrs_msgq_send(struct ibtrs_msgq *msgq, const void *data, size_t size, bool wait);
bool ibtrs_msgq_wait_sent(struct ibtrs_msgq *msgq, unsigned long timeout);
void ibtrs_msgq_prompt(struct ibtrs_msgq *msgq, bool now);
void ibtrs_msgq_kick(struct ibtrs_msgq *msgq);
void ibtrs_msgq_fill(struct ibtrs_conn *conn, struct ibtrs_tx_frame *tx);
int ibtrs_msgq_acknowledge(struct ibtrs_link *link, u64 ack);

/* msgq_receive.c */
void ibtrs_msgq_deliver(struct work_struct *work);
bool ibtrs_msgq_ack_due(struct ibtrs_conn *conn);
u64 ibtrs_msgq_take_ack(struct ibtrs_link *link, bool alone);
int ibtrs_msgq_receive(struct ibtrs_link *link, const struct ibtrs_frame *frame,
		       struct ibtrs_record *record);
int ibtrs_msgq_module_init(void);
void ibtrs_msgq_module_exit(void);

/* The link whose connection 0 carries the messages. Stable for whoever sets it. */
static inline struct ibtrs_link *ibtrs_msgq_link(struct ibtrs_msgq *msgq)
{
	return msgq->conn ? msgq->conn->link : NULL;
}

static inline struct ibtrs_msgq *ibtrs_msgq_on(struct ibtrs_conn *conn)
{
	struct ibtrs_msgq *msgq = READ_ONCE(conn->link->msgq);

	return msgq && READ_ONCE(msgq->conn) == conn ? msgq : NULL;
}

static inline void ibtrs_msgq_free(struct ibtrs_msgq *msgq)
{
	kvfree(msgq->ring);
}

#endif
