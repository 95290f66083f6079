// SPDX-License-Identifier: GPL-2.0
/* The messages that a mailbox receives, and their acknowledgment. */
#include <linux/slab.h>

#include "msgq.h"
#include "msgq_entry.h"

/* A stream's sender has room for twice this many of the largest messages. */
#define STREAM_ACK_INTERVAL (IBTRS_MESSAGE_WINDOW / 4)

static struct workqueue_struct *delivery_wq;

void ibtrs_mailbox_deliver(struct work_struct *work)
{
	struct ibtrs_mailbox *mailbox = container_of(work, struct ibtrs_mailbox, delivery);
	struct ibtrs_letter *letter, *next;
	LIST_HEAD(letters);

	spin_lock_bh(&mailbox->inbox_lock);
	list_splice_init(&mailbox->inbox, &letters);
	spin_unlock_bh(&mailbox->inbox_lock);

	list_for_each_entry_safe(letter, next, &letters, entry) {
		mailbox->ops->deliver(mailbox, letter->data, letter->size);
		atomic64_set(&mailbox->last_delivered, letter->sequence);
		kfree(letter);
	}
	ibtrs_mailbox_kick(mailbox);
}

static bool ack_due(struct ibtrs_mailbox *mailbox)
{
	s64 unreported = atomic64_read(&mailbox->last_delivered) -
			 atomic64_read(&mailbox->last_reported);

	return unreported >= (mailbox->spool ? STREAM_ACK_INTERVAL : 1);
}

bool ibtrs_mailbox_ack_due(struct ibtrs_conn *conn)
{
	struct ibtrs_mailbox *mailbox = ibtrs_mailbox_carried_by(conn);

	return mailbox && ack_due(mailbox);
}

/* Every frame repeats the acknowledgment, so one that is lost with its link does no harm. */
u64 ibtrs_mailbox_take_ack(struct ibtrs_link *link, bool alone)
{
	struct ibtrs_mailbox *mailbox = READ_ONCE(link->mailbox);
	u64 ack;

	if (!mailbox)
		return 0;
	ack = atomic64_read(&mailbox->last_delivered);
	if (ack != atomic64_read(&mailbox->last_reported)) {
		atomic64_set(&mailbox->last_reported, ack);
		ibtrs_link_count(link, alone ? IBTRS_STAT_ACKS_ALONE : IBTRS_STAT_ACKS_PIGGYBACKED,
				 1);
	}
	return ack;
}

static int accept_message(struct ibtrs_mailbox *mailbox, struct ibtrs_link *link,
			  const struct ibtrs_message *message, const void *data)
{
	struct ibtrs_letter *letter;

	if (message->sequence <= mailbox->last_received) {
		ibtrs_link_count(link, IBTRS_STAT_DUPLICATES, 1);
		return 0;
	}
	if (message->sequence != mailbox->last_received + 1 ||
	    message->sequence - atomic64_read(&mailbox->last_delivered) > IBTRS_MESSAGE_WINDOW)
		return ibtrs_link_violation(link, "a message is out of order or past the window");

	if (mailbox->spool) {
		mailbox->ops->deliver(mailbox, data, message->size);
		atomic64_set(&mailbox->last_delivered, message->sequence);
		if (ack_due(mailbox))
			ibtrs_mailbox_kick(mailbox);
	} else {
		/* The sender still has the message, and repeats it on its next carrier. */
		letter = ibtrs_letter_new(data, message->size, GFP_ATOMIC);
		if (!letter)
			return ibtrs_link_fail(link, -ENOMEM, "no memory for a message");
		letter->sequence = message->sequence;
		list_add_tail(&letter->entry, &mailbox->inbox);
		queue_work(delivery_wq, &mailbox->delivery);
	}
	mailbox->last_received = message->sequence;
	ibtrs_link_count(link, IBTRS_STAT_MESSAGES_RECEIVED, 1);
	ibtrs_link_count(link, IBTRS_STAT_MESSAGE_BYTES_RECEIVED, message->size);
	return 0;
}

int ibtrs_mailbox_receive(struct ibtrs_link *link, const struct ibtrs_frame *frame,
			  struct ibtrs_record *record)
{
	struct ibtrs_mailbox *mailbox = READ_ONCE(link->mailbox);
	struct ibtrs_message message;
	const void *data = NULL;
	int err;

	if (mailbox && ibtrs_decode_message(record, &message))
		data = ibtrs_frame_payload(frame, message.offset, message.size);
	if (!data)
		return ibtrs_link_violation(link, "a malformed or early message");

	spin_lock(&mailbox->inbox_lock);
	err = accept_message(mailbox, link, &message, data);
	spin_unlock(&mailbox->inbox_lock);
	return err;
}

int ibtrs_mailbox_module_init(void)
{
	/* A client that lost its session flushes this on the way to resuming I/O. */
	delivery_wq = alloc_workqueue("ibtrs_messages", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	return delivery_wq ? 0 : -ENOMEM;
}

void ibtrs_mailbox_module_exit(void)
{
	destroy_workqueue(delivery_wq);
}
