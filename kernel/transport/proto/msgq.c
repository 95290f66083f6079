// SPDX-License-Identifier: GPL-2.0
/* A mailbox's life, and the messages that it sends. */
#include <linux/export.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "msgq.h"
#include "msgq_entry.h"

#define MESSAGE_ALIGN	8
#define LARGEST_LETTER	(sizeof(struct ibtrs_letter) + IBTRS_MAX_MESSAGE)

static void kick_carrier(struct ibtrs_mailbox *mailbox)
{
	lockdep_assert_held(&mailbox->lock);
	if (mailbox->carrier)
		ibtrs_conn_kick(mailbox->carrier);
}

void ibtrs_mailbox_kick(struct ibtrs_mailbox *mailbox)
{
	spin_lock_bh(&mailbox->lock);
	kick_carrier(mailbox);
	spin_unlock_bh(&mailbox->lock);
}

void ibtrs_mailbox_init(struct ibtrs_mailbox *mailbox, const struct ibtrs_mailbox_ops *ops)
{
	mailbox->ops = ops;
	INIT_WORK(&mailbox->delivery, ibtrs_mailbox_deliver);
	init_waitqueue_head(&mailbox->room);
	spin_lock_init(&mailbox->lock);
	spin_lock_init(&mailbox->inbox_lock);
	INIT_LIST_HEAD(&mailbox->outbox);
	INIT_LIST_HEAD(&mailbox->inbox);
}
EXPORT_SYMBOL_GPL(ibtrs_mailbox_init);

/* Before its first link. */
int ibtrs_mailbox_add_spool(struct ibtrs_mailbox *mailbox)
{
	mailbox->spool = kvmalloc(IBTRS_OUTBOX_BYTES, GFP_KERNEL);
	return mailbox->spool ? 0 : -ENOMEM;
}
EXPORT_SYMBOL_GPL(ibtrs_mailbox_add_spool);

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
		mailbox->outbox_bytes -= ibtrs_letter_cost(letter);
		list_del(&letter->entry);
		if (!mailbox->spool)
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

/* Start a closed mailbox afresh, for a new server-side session. No link may be in use. */
void ibtrs_mailbox_reopen(struct ibtrs_mailbox *mailbox)
{
	spin_lock_bh(&mailbox->lock);
	mailbox->closed = false;
	mailbox->last_queued = 0;
	mailbox->last_sent = 0;
	atomic64_set(&mailbox->last_acked, 0);
	mailbox->last_received = 0;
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

static void queue(struct ibtrs_mailbox *mailbox, struct ibtrs_letter *letter)
{
	letter->sequence = ++mailbox->last_queued;
	list_add_tail(&letter->entry, &mailbox->outbox);
	mailbox->outbox_bytes += ibtrs_letter_cost(letter);
	if (!mailbox->unsent)
		WRITE_ONCE(mailbox->unsent, letter);
}

static int try_to_queue(struct ibtrs_mailbox *mailbox, struct ibtrs_letter *letter)
{
	int err = 0;

	spin_lock_bh(&mailbox->lock);
	if (mailbox->closed) {
		err = -ECONNRESET;
	} else if (mailbox->outbox_bytes + ibtrs_letter_cost(letter) > IBTRS_OUTBOX_BYTES) {
		err = -EAGAIN;
	} else {
		queue(mailbox, letter);
		kick_carrier(mailbox);
	}
	spin_unlock_bh(&mailbox->lock);
	return err;
}

int ibtrs_mailbox_send(struct ibtrs_mailbox *mailbox, const void *data, size_t size, bool wait)
{
	struct ibtrs_letter *letter;
	int err;

	if (mailbox->spool)
		return -EOPNOTSUPP;
	if (size > IBTRS_MAX_MESSAGE)
		return -EMSGSIZE;
	letter = ibtrs_letter_new(data, size, GFP_NOIO);
	if (!letter)
		return -ENOMEM;

	err = try_to_queue(mailbox, letter);
	while (wait && err == -EAGAIN) {
		if (wait_event_interruptible(mailbox->room,
					     READ_ONCE(mailbox->outbox_bytes) <=
					     IBTRS_OUTBOX_BYTES / 2))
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

/* Takes no lock unless @now, so that a service may call it under those that it composes under. */
void ibtrs_mailbox_prompt(struct ibtrs_mailbox *mailbox, bool now)
{
	struct ibtrs_conn *conn;

	/* Whatever holds an earlier prompt back ends in a poll or a kick. */
	if (!mailbox->spool || xchg(&mailbox->prompted, true))
		return;

	/* With softirqs off a kick queues no work, which a connection might not outlive. */
	rcu_read_lock_bh();
	conn = READ_ONCE(mailbox->carrier);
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
EXPORT_SYMBOL_GPL(ibtrs_mailbox_prompt);

/* Where the largest letter would fit, or NULL. */
static struct ibtrs_letter *place_in_spool(struct ibtrs_mailbox *mailbox)
{
	struct ibtrs_letter *newest;
	void *oldest, *next;

	if (list_empty(&mailbox->outbox))
		return mailbox->spool;
	oldest = list_first_entry(&mailbox->outbox, struct ibtrs_letter, entry);
	newest = list_last_entry(&mailbox->outbox, struct ibtrs_letter, entry);
	next = (void *)newest + ibtrs_letter_cost(newest);
	if (next > oldest) {
		if (next + LARGEST_LETTER <= mailbox->spool + IBTRS_OUTBOX_BYTES)
			return next;
		next = mailbox->spool;
	}
	return next + LARGEST_LETTER <= oldest ? next : NULL;
}

static bool has_offer_for(struct ibtrs_mailbox *mailbox, const struct ibtrs_draft *draft)
{
	return READ_ONCE(mailbox->offered) && ibtrs_draft_records_size(draft);
}

/* Have the service write a letter that can go in @draft. */
static struct ibtrs_letter *compose(struct ibtrs_mailbox *mailbox, struct ibtrs_draft *draft)
{
	struct ibtrs_letter *letter;
	u32 room;

	if (!(READ_ONCE(mailbox->prompted) || has_offer_for(mailbox, draft)) ||
	    mailbox->last_queued - atomic64_read(&mailbox->last_acked) >= IBTRS_MESSAGE_WINDOW)
		return NULL;
	letter = place_in_spool(mailbox);
	if (!letter || !ibtrs_draft_fits(draft, IBTRS_MESSAGE_SIZE, IBTRS_MIN_STREAM_ROOM))
		return NULL;
	room = min_t(u32, ibtrs_draft_room(draft, IBTRS_MESSAGE_SIZE), IBTRS_MAX_MESSAGE);

	WRITE_ONCE(mailbox->offered, false);
	/* Either the service is found to have more, or its next prompt or offer counts. */
	smp_store_mb(mailbox->prompted, false);
	letter->size = mailbox->ops->compose(mailbox, letter->data, room);
	if (!letter->size)
		return NULL;
	if (room - letter->size < IBTRS_MIN_STREAM_ROOM)
		WRITE_ONCE(mailbox->prompted, true);
	queue(mailbox, letter);
	return letter;
}

static bool has_mail(struct ibtrs_mailbox *mailbox)
{
	return READ_ONCE(mailbox->unsent) || READ_ONCE(mailbox->prompted);
}

void ibtrs_mailbox_fill(struct ibtrs_conn *conn, struct ibtrs_draft *draft)
{
	struct ibtrs_mailbox *mailbox = ibtrs_mailbox_carried_by(conn);
	struct ibtrs_letter *letter;

	/* Whoever brings some afterwards kicks the carrier. */
	if (!mailbox || !(has_mail(mailbox) || has_offer_for(mailbox, draft)))
		return;

	spin_lock(&mailbox->lock);
	while (mailbox->carrier == conn && (letter = mailbox->unsent ?: compose(mailbox, draft))) {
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
		if (has_mail(mailbox))
			kick_carrier(mailbox);
	}
	spin_unlock(&mailbox->lock);
	return err;
}
