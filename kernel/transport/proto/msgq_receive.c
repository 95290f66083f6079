// SPDX-License-Identifier: GPL-2.0
/* The messages that a queue receives, and their acknowledgment. */
#include <linux/slab.h>

#include "msgq.h"
#include "msgq_entry.h"

static struct workqueue_struct *delivery_wq;

void ibtrs_msgq_deliver(struct work_struct *work)
{
	struct ibtrs_msgq *msgq = container_of(work, struct ibtrs_msgq, delivery);
	struct ibtrs_msgq_entry *msg, *next;
	LIST_HEAD(entries);

	spin_lock_bh(&msgq->inbox_lock);
	list_splice_init(&msgq->inbox, &entries);
	spin_unlock_bh(&msgq->inbox_lock);

	list_for_each_entry_safe(msg, next, &entries, entry) {
		msgq->ops->deliver(msgq, msg->data, msg->size);
		atomic64_set(&msgq->last_delivered, msg->sequence);
		kfree(msg);
	}
	ibtrs_msgq_kick(msgq);
}

static bool ack_due(struct ibtrs_msgq *msgq)
{
	return ibtrs_ack_is_due(atomic64_read(&msgq->last_delivered),
				atomic64_read(&msgq->last_reported), msgq->ring);
}

bool ibtrs_msgq_ack_due(struct ibtrs_conn *conn)
{
	struct ibtrs_msgq *msgq = ibtrs_msgq_on(conn);

	return msgq && ack_due(msgq);
}

/* Every frame repeats the acknowledgment, so one that is lost with its link does no harm. */
u64 ibtrs_msgq_take_ack(struct ibtrs_link *link, bool alone)
{
	struct ibtrs_msgq *msgq = READ_ONCE(link->msgq);
	u64 ack;

	if (!msgq)
		return 0;
	ack = atomic64_read(&msgq->last_delivered);
	if (ack != atomic64_read(&msgq->last_reported)) {
		atomic64_set(&msgq->last_reported, ack);
		ibtrs_link_count(link, alone ? IBTRS_STAT_ACKS_ALONE : IBTRS_STAT_ACKS_PIGGYBACKED,
				 1);
	}
	return ack;
}

static int accept_message(struct ibtrs_msgq *msgq, struct ibtrs_link *link,
			  const struct ibtrs_message *message, const void *data)
{
	enum ibtrs_sequence_verdict verdict;
	struct ibtrs_msgq_entry *msg;

	verdict = ibtrs_judge_message(message->sequence, msgq->last_received,
				      atomic64_read(&msgq->last_delivered));
	if (verdict == IBTRS_SEQUENCE_OLD) {
		ibtrs_link_count(link, IBTRS_STAT_DUPLICATES, 1);
		return 0;
	}
	if (verdict == IBTRS_SEQUENCE_IMPOSSIBLE)
		return ibtrs_link_violation(link, "a message is out of order or past the window");

	if (msgq->ring) {
		msgq->ops->deliver(msgq, data, message->size);
		atomic64_set(&msgq->last_delivered, message->sequence);
		if (ack_due(msgq))
			ibtrs_msgq_kick(msgq);
	} else {
		/* The sender still has the message, and repeats it on its next link. */
		msg = ibtrs_msgq_entry_new(data, message->size, GFP_ATOMIC);
		if (!msg)
			return ibtrs_link_fail(link, -ENOMEM, "no memory for a message");
		msg->sequence = message->sequence;
		list_add_tail(&msg->entry, &msgq->inbox);
		queue_work(delivery_wq, &msgq->delivery);
	}
	msgq->last_received = message->sequence;
	ibtrs_link_count(link, IBTRS_STAT_MESSAGES_RECEIVED, 1);
	ibtrs_link_count(link, IBTRS_STAT_MESSAGE_BYTES_RECEIVED, message->size);
	return 0;
}

int ibtrs_msgq_receive(struct ibtrs_link *link, const struct ibtrs_frame *frame,
		       struct ibtrs_record *record)
{
	struct ibtrs_msgq *msgq = READ_ONCE(link->msgq);
	struct ibtrs_message message;
	const void *data = NULL;
	int err;

	if (msgq && ibtrs_decode_message(record, &message))
		data = ibtrs_frame_payload(frame, message.offset, message.size);
	if (!data)
		return ibtrs_link_violation(link, "a malformed or early message");

	spin_lock(&msgq->inbox_lock);
	err = accept_message(msgq, link, &message, data);
	spin_unlock(&msgq->inbox_lock);
	return err;
}

int ibtrs_msgq_module_init(void)
{
	/* A client that lost its session flushes this on the way to resuming I/O. */
	delivery_wq = alloc_workqueue("ibtrs_messages", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	return delivery_wq ? 0 : -ENOMEM;
}

void ibtrs_msgq_module_exit(void)
{
	destroy_workqueue(delivery_wq);
}
