// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "mailbox.h"

#define OUTBOX_BYTES	SZ_512K
#define MESSAGE_ALIGN	8

struct ibtrs_letter {
	struct list_head entry;
	u64 sequence;
	u32 size;
	u8 data[];
};

static struct workqueue_struct *delivery_wq;

static struct ibtrs_letter *new_letter(const void *data, size_t size, gfp_t gfp)
{
	struct ibtrs_letter *letter = kmalloc(struct_size(letter, data, size), gfp | __GFP_NOWARN);

	if (letter) {
		letter->size = size;
		memcpy(letter->data, data, size);
	}
	return letter;
}

static size_t letter_cost(const struct ibtrs_letter *letter)
{
	return struct_size(letter, data, letter->size);
}

static void kick_carrier(struct ibtrs_mailbox *mailbox)
{
	lockdep_assert_held(&mailbox->lock);
	if (mailbox->carrier)
		ibtrs_conn_kick(mailbox->carrier);
}

static void deliver_inbox(struct work_struct *work)
{
	struct ibtrs_mailbox *mailbox = container_of(work, struct ibtrs_mailbox, delivery);
	struct ibtrs_letter *letter, *next;
	LIST_HEAD(letters);

	spin_lock_bh(&mailbox->lock);
	list_splice_init(&mailbox->inbox, &letters);
	spin_unlock_bh(&mailbox->lock);

	list_for_each_entry_safe(letter, next, &letters, entry) {
		mailbox->deliver(mailbox, letter->data, letter->size);
		atomic64_set(&mailbox->last_delivered, letter->sequence);
		kfree(letter);
	}

	spin_lock_bh(&mailbox->lock);
	kick_carrier(mailbox);
	spin_unlock_bh(&mailbox->lock);
}

void ibtrs_mailbox_init(struct ibtrs_mailbox *mailbox,
			void (*deliver)(struct ibtrs_mailbox *, const void *, size_t))
{
	mailbox->deliver = deliver;
	INIT_WORK(&mailbox->delivery, deliver_inbox);
	init_waitqueue_head(&mailbox->room);
	spin_lock_init(&mailbox->lock);
	INIT_LIST_HEAD(&mailbox->outbox);
	INIT_LIST_HEAD(&mailbox->inbox);
}
EXPORT_SYMBOL_GPL(ibtrs_mailbox_init);

static struct ibtrs_letter *letter_after(struct ibtrs_mailbox *mailbox, struct ibtrs_letter *letter)
{
	if (list_is_last(&letter->entry, &mailbox->outbox))
		return NULL;
	return list_next_entry(letter, entry);
}

static void drop_outbox_to(struct ibtrs_mailbox *mailbox, u64 sequence)
{
	struct ibtrs_letter *letter, *next;

	list_for_each_entry_safe(letter, next, &mailbox->outbox, entry) {
		if (letter->sequence > sequence)
			break;
		if (mailbox->unsent == letter)
			mailbox->unsent = letter_after(mailbox, letter);
		mailbox->outbox_bytes -= letter_cost(letter);
		list_del(&letter->entry);
		kfree(letter);
	}
	wake_up_all(&mailbox->room);
}

/* No link may be in use. Delivers what has arrived, and drops what was not acknowledged. */
void ibtrs_mailbox_close(struct ibtrs_mailbox *mailbox)
{
	spin_lock_bh(&mailbox->lock);
	mailbox->closed = true;
	drop_outbox_to(mailbox, U64_MAX);
	spin_unlock_bh(&mailbox->lock);
	flush_work(&mailbox->delivery);
}
EXPORT_SYMBOL_GPL(ibtrs_mailbox_close);

/* Start a closed mailbox afresh, for a new server-side session. */
void ibtrs_mailbox_reopen(struct ibtrs_mailbox *mailbox)
{
	spin_lock_bh(&mailbox->lock);
	mailbox->closed = false;
	mailbox->last_queued = 0;
	mailbox->last_sent = 0;
	mailbox->last_received = 0;
	atomic64_set(&mailbox->last_acked, 0);
	atomic64_set(&mailbox->last_delivered, 0);
	atomic64_set(&mailbox->last_reported, 0);
	spin_unlock_bh(&mailbox->lock);
}
EXPORT_SYMBOL_GPL(ibtrs_mailbox_reopen);

/* @link may be NULL. A link must stop being the carrier before it is freed. */
void ibtrs_mailbox_set_carrier(struct ibtrs_mailbox *mailbox, struct ibtrs_link *link)
{
	spin_lock_bh(&mailbox->lock);
	WRITE_ONCE(mailbox->carrier, link ? link->conns[0] : NULL);
	mailbox->unsent = list_first_entry_or_null(&mailbox->outbox, struct ibtrs_letter, entry);
	kick_carrier(mailbox);
	spin_unlock_bh(&mailbox->lock);
}
EXPORT_SYMBOL_GPL(ibtrs_mailbox_set_carrier);

static int try_to_queue(struct ibtrs_mailbox *mailbox, struct ibtrs_letter *letter)
{
	int err = 0;

	spin_lock_bh(&mailbox->lock);
	if (mailbox->closed) {
		err = -ECONNRESET;
	} else if (mailbox->outbox_bytes + letter_cost(letter) > OUTBOX_BYTES) {
		err = -EAGAIN;
	} else {
		letter->sequence = ++mailbox->last_queued;
		list_add_tail(&letter->entry, &mailbox->outbox);
		mailbox->outbox_bytes += letter_cost(letter);
		if (!mailbox->unsent)
			WRITE_ONCE(mailbox->unsent, letter);
		kick_carrier(mailbox);
	}
	spin_unlock_bh(&mailbox->lock);
	return err;
}

int ibtrs_mailbox_send(struct ibtrs_mailbox *mailbox, const void *data, size_t size, bool wait)
{
	struct ibtrs_letter *letter;
	int err;

	if (size > IBTRS_MAX_MESSAGE)
		return -EMSGSIZE;
	letter = new_letter(data, size, GFP_NOIO);
	if (!letter)
		return -ENOMEM;

	err = try_to_queue(mailbox, letter);
	while (wait && err == -EAGAIN) {
		if (wait_event_interruptible(mailbox->room,
					     READ_ONCE(mailbox->outbox_bytes) <= OUTBOX_BYTES / 2))
			err = -EINTR;
		else
			err = try_to_queue(mailbox, letter);
	}
	if (err)
		kfree(letter);
	return err;
}
EXPORT_SYMBOL_GPL(ibtrs_mailbox_send);

bool ibtrs_mailbox_wait_sent(struct ibtrs_mailbox *mailbox, unsigned long timeout)
{
	return wait_event_timeout(mailbox->room, !READ_ONCE(mailbox->outbox_bytes), timeout);
}
EXPORT_SYMBOL_GPL(ibtrs_mailbox_wait_sent);

static struct ibtrs_mailbox *mailbox_carried_by(struct ibtrs_conn *conn)
{
	struct ibtrs_mailbox *mailbox = READ_ONCE(conn->link->mailbox);

	return mailbox && READ_ONCE(mailbox->carrier) == conn ? mailbox : NULL;
}

void ibtrs_mailbox_fill(struct ibtrs_conn *conn, struct ibtrs_draft *draft)
{
	struct ibtrs_mailbox *mailbox = mailbox_carried_by(conn);
	struct ibtrs_letter *letter;

	/* Whoever sets this afterwards kicks the carrier. */
	if (!mailbox || !READ_ONCE(mailbox->unsent))
		return;

	spin_lock(&mailbox->lock);
	while (mailbox->carrier == conn && (letter = mailbox->unsent)) {
		struct ibtrs_message message = { letter->sequence, letter->size };

		if (letter->sequence - atomic64_read(&mailbox->last_acked) > IBTRS_MESSAGE_WINDOW ||
		    !ibtrs_draft_fits(draft, IBTRS_MESSAGE_SIZE, letter->size))
			break;
		message.offset = ibtrs_draft_add_payload(draft, letter->size, MESSAGE_ALIGN);
		memcpy(draft->payload + message.offset, letter->data, letter->size);
		ibtrs_encode_message(&draft->records, &message);
		ibtrs_link_count(conn->link, IBTRS_STAT_MESSAGES_SENT, 1);
		ibtrs_link_count(conn->link, IBTRS_STAT_MESSAGE_BYTES_SENT, letter->size);

		mailbox->last_sent = max(mailbox->last_sent, letter->sequence);
		mailbox->unsent = letter_after(mailbox, letter);
	}
	spin_unlock(&mailbox->lock);
}

bool ibtrs_mailbox_ack_due(struct ibtrs_conn *conn)
{
	struct ibtrs_mailbox *mailbox = mailbox_carried_by(conn);

	return mailbox &&
	       atomic64_read(&mailbox->last_delivered) != atomic64_read(&mailbox->last_reported);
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

int ibtrs_mailbox_acknowledge(struct ibtrs_link *link, u64 ack)
{
	struct ibtrs_mailbox *mailbox = READ_ONCE(link->mailbox);
	int err = 0;

	if (!mailbox || ack <= (u64)atomic64_read(&mailbox->last_acked))
		return 0;

	spin_lock(&mailbox->lock);
	if (ack > mailbox->last_sent) {
		err = ibtrs_link_violation(link, "a message that was never sent was acknowledged");
	} else if (ack > atomic64_read(&mailbox->last_acked)) {
		atomic64_set(&mailbox->last_acked, ack);
		drop_outbox_to(mailbox, ack);
		if (mailbox->unsent)
			kick_carrier(mailbox);
	}
	spin_unlock(&mailbox->lock);
	return err;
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

	/* The sender still has the message, and repeats it on its next carrier. */
	letter = new_letter(data, message->size, GFP_ATOMIC);
	if (!letter)
		return ibtrs_link_fail(link, -ENOMEM, "no memory for a message");
	letter->sequence = ++mailbox->last_received;
	list_add_tail(&letter->entry, &mailbox->inbox);
	queue_work(delivery_wq, &mailbox->delivery);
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

	spin_lock(&mailbox->lock);
	err = accept_message(mailbox, link, &message, data);
	spin_unlock(&mailbox->lock);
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
