// SPDX-License-Identifier: GPL-2.0
/* A message queue's life, and the messages that it sends. */
#include <linux/export.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "msgq.h"
#include "msgq_entry.h"

#define MESSAGE_ALIGN	8
#define LARGEST_ENTRY	(sizeof(struct ibtrs_msgq_entry) + IBTRS_MAX_MESSAGE)

static void kick_conn(struct ibtrs_msgq *msgq)
{
	lockdep_assert_held(&msgq->lock);
	if (msgq->conn)
		ibtrs_conn_kick(msgq->conn);
}

void ibtrs_msgq_kick(struct ibtrs_msgq *msgq)
{
	spin_lock_bh(&msgq->lock);
	kick_conn(msgq);
	spin_unlock_bh(&msgq->lock);
}

void ibtrs_msgq_init(struct ibtrs_msgq *msgq, const struct ibtrs_msgq_ops *ops)
{
	msgq->ops = ops;
	INIT_WORK(&msgq->delivery, ibtrs_msgq_deliver);
	init_waitqueue_head(&msgq->room);
	spin_lock_init(&msgq->lock);
	spin_lock_init(&msgq->inbox_lock);
	INIT_LIST_HEAD(&msgq->outbox);
	INIT_LIST_HEAD(&msgq->inbox);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_msgq_init, IBTRS_NAMESPACE);

/* Before its first link. */
int ibtrs_msgq_add_ring(struct ibtrs_msgq *msgq)
{
	msgq->ring = kvmalloc(IBTRS_OUTBOX_BYTES, GFP_KERNEL);
	return msgq->ring ? 0 : -ENOMEM;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_msgq_add_ring, IBTRS_NAMESPACE);

static struct ibtrs_msgq_entry *entry_after(struct ibtrs_msgq *msgq, struct ibtrs_msgq_entry *msg)
{
	if (list_is_last(&msg->entry, &msgq->outbox))
		return NULL;
	return list_next_entry(msg, entry);
}

static void drop_outbox_to(struct ibtrs_msgq *msgq, u64 sequence)
{
	struct ibtrs_msgq_entry *msg, *next;

	list_for_each_entry_safe(msg, next, &msgq->outbox, entry) {
		if (msg->sequence > sequence)
			break;
		if (msgq->unsent == msg)
			msgq->unsent = entry_after(msgq, msg);
		msgq->outbox_bytes -= ibtrs_msgq_entry_cost(msg);
		list_del(&msg->entry);
		if (!msgq->ring)
			kfree(msg);
	}
	wake_up_all(&msgq->room);
}

/* No link may be in use. Delivers what has arrived, and drops what was not acknowledged. */
void ibtrs_msgq_close(struct ibtrs_msgq *msgq)
{
	spin_lock_bh(&msgq->lock);
	msgq->closed = true;
	drop_outbox_to(msgq, U64_MAX);
	spin_unlock_bh(&msgq->lock);
	flush_work(&msgq->delivery);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_msgq_close, IBTRS_NAMESPACE);

/* Start a closed message queue afresh, for a new server-side session. No link may be in use. */
void ibtrs_msgq_reopen(struct ibtrs_msgq *msgq)
{
	spin_lock_bh(&msgq->lock);
	msgq->closed = false;
	msgq->last_queued = 0;
	msgq->last_sent = 0;
	atomic64_set(&msgq->last_acked, 0);
	msgq->last_received = 0;
	atomic64_set(&msgq->last_delivered, 0);
	atomic64_set(&msgq->last_reported, 0);
	spin_unlock_bh(&msgq->lock);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_msgq_reopen, IBTRS_NAMESPACE);

/* @link may be NULL. A link must stop carrying messages before it is freed. */
void ibtrs_msgq_set_link(struct ibtrs_msgq *msgq, struct ibtrs_link *link)
{
	spin_lock_bh(&msgq->lock);
	WRITE_ONCE(msgq->conn, link ? link->conns[0] : NULL);
	msgq->unsent = list_first_entry_or_null(&msgq->outbox, struct ibtrs_msgq_entry, entry);
	kick_conn(msgq);
	spin_unlock_bh(&msgq->lock);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_msgq_set_link, IBTRS_NAMESPACE);

static void queue(struct ibtrs_msgq *msgq, struct ibtrs_msgq_entry *msg)
{
	msg->sequence = ++msgq->last_queued;
	list_add_tail(&msg->entry, &msgq->outbox);
	msgq->outbox_bytes += ibtrs_msgq_entry_cost(msg);
	if (!msgq->unsent)
		WRITE_ONCE(msgq->unsent, msg);
}

static int try_to_queue(struct ibtrs_msgq *msgq, struct ibtrs_msgq_entry *msg)
{
	int err = 0;

	spin_lock_bh(&msgq->lock);
	if (msgq->closed) {
		err = -ECONNRESET;
	} else if (msgq->outbox_bytes + ibtrs_msgq_entry_cost(msg) > IBTRS_OUTBOX_BYTES) {
		err = -EAGAIN;
	} else {
		queue(msgq, msg);
		kick_conn(msgq);
	}
	spin_unlock_bh(&msgq->lock);
	return err;
}

int ibtrs_msgq_send(struct ibtrs_msgq *msgq, const void *data, size_t size, bool wait)
{
	struct ibtrs_msgq_entry *msg;
	int err;

	if (msgq->ring)
		return -EOPNOTSUPP;
	if (size > IBTRS_MAX_MESSAGE)
		return -EMSGSIZE;
	msg = ibtrs_msgq_entry_new(data, size, GFP_NOIO);
	if (!msg)
		return -ENOMEM;

	err = try_to_queue(msgq, msg);
	while (wait && err == -EAGAIN) {
		if (wait_event_interruptible(msgq->room,
					     READ_ONCE(msgq->outbox_bytes) <=
					     IBTRS_OUTBOX_BYTES / 2))
			err = -EINTR;
		else
			err = try_to_queue(msgq, msg);
	}
	if (err)
		kfree(msg);
	return err;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_msgq_send, IBTRS_NAMESPACE);

bool ibtrs_msgq_wait_sent(struct ibtrs_msgq *msgq, unsigned long timeout)
{
	return wait_event_timeout(msgq->room, !READ_ONCE(msgq->outbox_bytes), timeout);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_msgq_wait_sent, IBTRS_NAMESPACE);

/* Takes no lock unless @now, so that a service may call it under those that it composes under. */
void ibtrs_msgq_prompt(struct ibtrs_msgq *msgq, bool now)
{
	struct ibtrs_conn *conn;

	/* Whatever holds an earlier prompt back ends in a poll or a kick. */
	if (!msgq->ring || xchg(&msgq->prompted, true))
		return;

	/* With softirqs off a kick queues no work, which a connection might not outlive. */
	rcu_read_lock_bh();
	conn = READ_ONCE(msgq->conn);
	if (conn && now) {
		spin_lock(&conn->lock);
		if (!ibtrs_channel_is_busy(ibtrs_conn_channel(conn)))
			ibtrs_channel_flush(ibtrs_conn_channel(conn));
		spin_unlock(&conn->lock);
	} else if (conn) {
		ibtrs_conn_kick(conn);
	}
	rcu_read_unlock_bh();
}
EXPORT_SYMBOL_NS_GPL(ibtrs_msgq_prompt, IBTRS_NAMESPACE);

/* Where the largest message would fit, or NULL. */
static struct ibtrs_msgq_entry *place_in_ring(struct ibtrs_msgq *msgq)
{
	struct ibtrs_msgq_entry *newest;
	void *oldest, *end;
	long place;

	if (list_empty(&msgq->outbox))
		return msgq->ring;
	oldest = list_first_entry(&msgq->outbox, struct ibtrs_msgq_entry, entry);
	newest = list_last_entry(&msgq->outbox, struct ibtrs_msgq_entry, entry);
	end = (void *)newest + ibtrs_msgq_entry_cost(newest);
	place = ibtrs_place_in_ring(oldest - msgq->ring, end - msgq->ring, IBTRS_OUTBOX_BYTES,
				    LARGEST_ENTRY);
	return place < 0 ? NULL : msgq->ring + place;
}

static bool has_offer_for(struct ibtrs_msgq *msgq, const struct ibtrs_tx_frame *tx)
{
	return READ_ONCE(msgq->offered) && ibtrs_tx_records_size(tx);
}

/* Have the service write a message that can go in @tx. */
static struct ibtrs_msgq_entry *compose(struct ibtrs_msgq *msgq, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_msgq_entry *msg;
	u32 room;

	if (!(READ_ONCE(msgq->prompted) || has_offer_for(msgq, tx)) ||
	    !ibtrs_may_send_message(msgq->last_queued + 1, atomic64_read(&msgq->last_acked)))
		return NULL;
	msg = place_in_ring(msgq);
	if (!msg || !ibtrs_tx_fits(tx, IBTRS_MESSAGE_SIZE, IBTRS_MIN_STREAM_ROOM))
		return NULL;
	room = min_t(u32, ibtrs_tx_room(tx, IBTRS_MESSAGE_SIZE), IBTRS_MAX_MESSAGE);

	WRITE_ONCE(msgq->offered, false);
	/* Either the service is found to have more, or its next prompt or offer counts. */
	smp_store_mb(msgq->prompted, false);
	msg->size = msgq->ops->compose(msgq, msg->data, room);
	if (!msg->size)
		return NULL;
	if (room - msg->size < IBTRS_MIN_STREAM_ROOM)
		WRITE_ONCE(msgq->prompted, true);
	queue(msgq, msg);
	return msg;
}

static bool has_messages(struct ibtrs_msgq *msgq)
{
	return READ_ONCE(msgq->unsent) || READ_ONCE(msgq->prompted);
}

void ibtrs_msgq_fill(struct ibtrs_conn *conn, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_msgq *msgq = ibtrs_msgq_on(conn);
	struct ibtrs_msgq_entry *msg;

	/* Whoever brings some afterwards kicks the connection. */
	if (!msgq || !(has_messages(msgq) || has_offer_for(msgq, tx)))
		return;

	spin_lock(&msgq->lock);
	while (msgq->conn == conn && (msg = msgq->unsent ?: compose(msgq, tx))) {
		struct ibtrs_message message = { msg->sequence, msg->size };

		if (!ibtrs_may_send_message(msg->sequence, atomic64_read(&msgq->last_acked)) ||
		    !ibtrs_tx_fits(tx, IBTRS_MESSAGE_SIZE, msg->size))
			break;
		message.offset = ibtrs_tx_add_payload(tx, msg->size, MESSAGE_ALIGN);
		memcpy(tx->payload + message.offset, msg->data, msg->size);
		ibtrs_encode_message(&tx->records, &message);
		ibtrs_link_count(conn->link, IBTRS_STAT_MESSAGES_SENT, 1);
		ibtrs_link_count(conn->link, IBTRS_STAT_MESSAGE_BYTES_SENT, msg->size);

		msgq->last_sent = max(msgq->last_sent, msg->sequence);
		msgq->unsent = entry_after(msgq, msg);
	}
	spin_unlock(&msgq->lock);
}

int ibtrs_msgq_acknowledge(struct ibtrs_link *link, u64 ack)
{
	struct ibtrs_msgq *msgq = READ_ONCE(link->msgq);
	enum ibtrs_sequence_verdict verdict;
	int err = 0;

	if (!msgq || ack <= (u64)atomic64_read(&msgq->last_acked))
		return 0;

	spin_lock(&msgq->lock);
	verdict = ibtrs_judge_ack(ack, atomic64_read(&msgq->last_acked), msgq->last_sent);
	if (verdict == IBTRS_SEQUENCE_IMPOSSIBLE) {
		err = ibtrs_link_violation(link, "a message that was never sent was acknowledged");
	} else if (verdict == IBTRS_SEQUENCE_NEW) {
		atomic64_set(&msgq->last_acked, ack);
		drop_outbox_to(msgq, ack);
		if (has_messages(msgq))
			kick_conn(msgq);
	}
	spin_unlock(&msgq->lock);
	return err;
}
