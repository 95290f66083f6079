/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A session's messages, in both directions, once and in order.
 *
 * One connection at a time carries them. When the carrier changes, all that is unacknowledged is
 * sent again and the receiver drops what it has had. A message is acknowledged only after its
 * delivery, so the window also bounds what a receiver holds for a slow service.
 *
 * A mailbox with a spool streams: see &struct ibtrs_stream_ops. It needs no allocation and no
 * worker, and an acknowledgment may wait for a frame that goes anyway.
 */
#ifndef IBTRS_PROTO_MSGQ_H
#define IBTRS_PROTO_MSGQ_H

#include <linux/slab.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "channel.h"

#define IBTRS_OUTBOX_BYTES SZ_512K

struct ibtrs_letter;
struct ibtrs_mailbox;

struct ibtrs_mailbox_ops {
	void (*deliver)(struct ibtrs_mailbox *mailbox, const void *data, size_t size);
	size_t (*compose)(struct ibtrs_mailbox *mailbox, void *to, size_t room);
};

struct ibtrs_mailbox {
	const struct ibtrs_mailbox_ops *ops;
	void *spool;			/* a ring that holds the outbox's letters, or NULL */
	unsigned long prompted;		/* the service may have something to compose */
	bool offered;			/* the same, but it is not worth a frame of its own */
	struct work_struct delivery;
	wait_queue_head_t room;

	spinlock_t lock;		/* guards the group below; nests inside a connection's */
	bool closed;
	struct ibtrs_conn *carrier;	/* also read under RCU */
	struct list_head outbox;
	struct ibtrs_letter *unsent;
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

/* mailbox.c */
void ibtrs_mailbox_init(struct ibtrs_mailbox *mailbox, const struct ibtrs_mailbox_ops *ops);
int ibtrs_mailbox_add_spool(struct ibtrs_mailbox *mailbox);
void ibtrs_mailbox_close(struct ibtrs_mailbox *mailbox);
void ibtrs_mailbox_reopen(struct ibtrs_mailbox *mailbox);
void ibtrs_mailbox_set_carrier(struct ibtrs_mailbox *mailbox, struct ibtrs_link *link);
int ibtrs_mailbox_send(struct ibtrs_mailbox *mailbox, const void *data, size_t size, bool wait);
bool ibtrs_mailbox_wait_sent(struct ibtrs_mailbox *mailbox, unsigned long timeout);
void ibtrs_mailbox_prompt(struct ibtrs_mailbox *mailbox, bool now);
void ibtrs_mailbox_kick(struct ibtrs_mailbox *mailbox);
void ibtrs_mailbox_fill(struct ibtrs_conn *conn, struct ibtrs_draft *draft);
int ibtrs_mailbox_acknowledge(struct ibtrs_link *link, u64 ack);

/* inbox.c */
void ibtrs_mailbox_deliver(struct work_struct *work);
bool ibtrs_mailbox_ack_due(struct ibtrs_conn *conn);
u64 ibtrs_mailbox_take_ack(struct ibtrs_link *link, bool alone);
int ibtrs_mailbox_receive(struct ibtrs_link *link, const struct ibtrs_frame *frame,
			  struct ibtrs_record *record);
int ibtrs_mailbox_module_init(void);
void ibtrs_mailbox_module_exit(void);

/* The link whose connection 0 carries the messages. Stable for whoever sets the carrier. */
static inline struct ibtrs_link *ibtrs_mailbox_carrier(struct ibtrs_mailbox *mailbox)
{
	return mailbox->carrier ? mailbox->carrier->link : NULL;
}

static inline struct ibtrs_mailbox *ibtrs_mailbox_carried_by(struct ibtrs_conn *conn)
{
	struct ibtrs_mailbox *mailbox = READ_ONCE(conn->link->mailbox);

	return mailbox && READ_ONCE(mailbox->carrier) == conn ? mailbox : NULL;
}

static inline void ibtrs_mailbox_free(struct ibtrs_mailbox *mailbox)
{
	kvfree(mailbox->spool);
}

#endif
