// SPDX-License-Identifier: GPL-2.0
/* The native protocol's requests and replies. */
#include <linux/highmem.h>
#include <linux/nospec.h>
#include <linux/sizes.h>

#include "native.h"
#include "wire/status.h"

#define REPLY_BATCH_BYTES SZ_256K

int ibtrs_srv_native_request(struct ibtrs_conn *conn, const struct ibtrs_frame *frame,
			     struct ibtrs_record *record)
{
	struct ibtrs_srv_path *path = ibtrs_srv_path_of(conn);
	const struct ibtrs_terms *terms = &path->hello.terms;
	struct ibtrs_srv_session *session = path->session;
	struct ibtrs_srv_attempt attempt = { .conn = conn };
	struct ibtrs_request *wire = &attempt.wire;
	const void *header, *data = NULL;
	unsigned int index;

	if (!ibtrs_decode_request(record, wire, &header))
		return ibtrs_link_violation(&path->link, "a malformed request");
	if (wire->slot >= session->nr_slots || wire->size > terms->max_io_size ||
	    (!wire->registered && wire->size > terms->inline_size))
		return ibtrs_link_violation(&path->link, "a request past the session's limits");
	if (wire->op == IBTRS_OP_WRITE && !wire->registered && wire->size) {
		data = ibtrs_frame_payload(frame, wire->address, wire->size);
		if (!data)
			return ibtrs_link_violation(&path->link,
						    "a request's data lies outside its frame");
		ibtrs_link_count(&path->link, IBTRS_STAT_COPIED_BYTES, wire->size);
	}

	/* It may overtake the TIMERS on connection 0. */
	if (unlikely(!READ_ONCE(session->used)))
		WRITE_ONCE(session->used, true);
	index = array_index_nospec(wire->slot, session->nr_slots);
	return ibtrs_srv_slot_receive(ibtrs_srv_slot_at(session, index), &attempt, header, data);
}

void ibtrs_srv_native_take(struct ibtrs_conn *conn, struct ibtrs_srv_slot *slot)
{
	if (llist_add(&slot->node, &ibtrs_srv_channel_of(conn)->handed))
		ibtrs_conn_kick(conn);
}

void ibtrs_srv_native_recall(struct ibtrs_conn *conn)
{
	/* Whoever takes the flag also finds the slot, which was handed over before. */
	if (!xchg(&ibtrs_srv_channel_of(conn)->recall_due, true))
		ibtrs_conn_kick(conn);
}

static void describe_data(struct ibtrs_srv_slot *slot)
{
	bool fetch = slot->order.state == IBTRS_SRV_FETCHING;

	slot->transfer = (struct ibtrs_transfer){
		.dir = fetch ? IBTRS_WRITE : IBTRS_READ,
		.size = fetch ? slot->request.size : slot->result_size,
		.key = slot->order.now.wire.key,
		.address = slot->order.now.wire.address,
		.loan = &slot->loan,
		.pages = &slot->request.pages,
		.from_reserve = slot->claim.from_reserve,
	};
}

void ibtrs_srv_native_transferred(struct ibtrs_channel *channel, struct ibtrs_piece *piece)
{
	struct ibtrs_srv_session *session = ibtrs_srv_path_of(&channel->conn)->session;

	if (!list_empty(&piece->pages))
		ibtrs_srv_pages_put(&session->reserve, &piece->pages, piece->from_reserve);
	ibtrs_srv_return_loan(&piece->loan);
	if (piece->completes)
		ibtrs_srv_slot_fetched(container_of(piece->completes, struct ibtrs_srv_slot,
						    transfer));
}

static void collect_slots(struct ibtrs_srv_channel *channel)
{
	struct llist_node *first = llist_reverse_order(llist_del_all(&channel->handed));
	struct ibtrs_srv_slot *slot;

	llist_for_each_entry(slot, first, node) {
		bool moves = slot->order.now.wire.registered &&
			     (slot->order.state == IBTRS_SRV_FETCHING || slot->result_size);

		if (moves)
			describe_data(slot);
		list_add_tail(&slot->entry, moves ? &channel->to_move : &channel->to_reply);
	}
}

/* These may have waited for a credit that will never come, and the next attempt waits for them. */
static void drop_recalled(struct ibtrs_srv_channel *channel)
{
	struct ibtrs_srv_slot *slot, *next;

	collect_slots(channel);
	list_for_each_entry_safe(slot, next, &channel->to_reply, entry) {
		if (!ibtrs_srv_slot_is_recalled(slot))
			continue;
		list_del(&slot->entry);
		ibtrs_srv_slot_replied(slot);
	}
}

static void copy_out(void *to, const struct ibtrs_srv_request *request, size_t size)
{
	struct page *page;

	ibtrs_srv_for_each_page(page, request) {
		size_t part = min(size, PAGE_SIZE);

		memcpy_from_page(to, page, 0, part);
		to += part;
		size -= part;
	}
}

static bool put_reply(struct ibtrs_link *link, struct ibtrs_tx_frame *tx,
		      struct ibtrs_srv_slot *slot, bool may_invalidate)
{
	const struct ibtrs_request *wire = &slot->order.now.wire;
	u32 inline_size = wire->registered ? 0 : slot->result_size;
	struct ibtrs_reply reply = {
		.slot = wire->slot,
		.sequence = wire->sequence,
		.attempt = wire->attempt,
		.status = ibtrs_errno_to_status(slot->status),
		.size = slot->result_size,
		.resend = slot->resend,
	};

	if (!ibtrs_tx_fits(tx, IBTRS_REPLY_SIZE, inline_size))
		return false;
	if (inline_size) {
		reply.offset = ibtrs_tx_add_payload(tx, inline_size, IBTRS_PAYLOAD_ALIGN);
		if (slot->loan)
			ibtrs_srv_loan_read(slot->loan, tx->payload + reply.offset);
		else
			copy_out(tx->payload + reply.offset, &slot->request, inline_size);
		ibtrs_link_count(link, IBTRS_STAT_COPIED_BYTES, inline_size);
	}
	/* A frame can invalidate one key. The client invalidates the others itself. */
	if (wire->registered && may_invalidate && !tx->send.revokes) {
		tx->send.revokes = true;
		tx->send.revoked_key = wire->key;
	}
	ibtrs_encode_reply(&tx->records, &reply);
	if (wire->op != IBTRS_OP_CANCEL && !slot->resend)
		ibtrs_stats_add_io(link->stats, wire->op == IBTRS_OP_WRITE, wire->size);
	return true;
}

/*
 * Where the service lends, requests end one by one as their data moves, and each reply would cost
 * a frame. So they gather while two more are under way to keep the link busy, and a poll will come.
 */
static bool replies_can_wait(struct ibtrs_srv_channel *channel, const struct ibtrs_tx_frame *tx)
{
	unsigned int ended = 0, bytes = 0;
	struct ibtrs_srv_slot *slot;

	if (ibtrs_tx_records_size(tx) || !ibtrs_conn_is_transferring(&channel->base.conn))
		return false;
	list_for_each_entry(slot, &channel->to_reply, entry) {
		bytes += slot->request.size;
		if (!ibtrs_srv_lends(slot->session) || bytes >= REPLY_BATCH_BYTES ||
		    ++ended + 1 >= atomic_read(&channel->base.conn.outstanding))
			return false;
	}
	return true;
}

/* A read's reply may follow its data at once, because the carrier keeps their order. */
static void move_by_carrier(struct ibtrs_srv_channel *channel)
{
	struct ibtrs_conn *conn = &channel->base.conn;
	struct ibtrs_srv_slot *slot, *next;

	list_for_each_entry_safe(slot, next, &channel->to_move, entry) {
		if (!conn->carrier->transfer(conn, &slot->transfer))
			break;
		if (slot->order.state == IBTRS_SRV_REPLYING)
			list_move_tail(&slot->entry, &channel->to_reply);
		else
			list_del(&slot->entry);
	}
}

static void put_replies(struct ibtrs_srv_channel *channel, struct ibtrs_tx_frame *tx)
{
	/* Replies that have gathered must also end together, so none of them gets ahead. */
	bool alone = list_is_singular(&channel->to_reply);
	struct ibtrs_srv_slot *slot, *next;

	list_for_each_entry_safe(slot, next, &channel->to_reply, entry) {
		if (!put_reply(channel->base.conn.link, tx, slot, !channel->base.frames_data &&
			       (alone || !ibtrs_srv_lends(slot->session))))
			break;
		list_del(&slot->entry);
		ibtrs_srv_slot_replied(slot);
	}
}

void ibtrs_srv_native_fill(struct ibtrs_srv_channel *channel, struct ibtrs_tx_frame *tx)
{
	if (unlikely(READ_ONCE(channel->recall_due)) && xchg(&channel->recall_due, false))
		drop_recalled(channel);
	if (!llist_empty(&channel->handed))
		collect_slots(channel);

	if (channel->base.frames_data) {
		if (!ibtrs_channel_favours_data(&channel->base))
			put_replies(channel, tx);
		ibtrs_srv_move_in_frames(channel, tx);
	} else {
		move_by_carrier(channel);
	}
	if (!replies_can_wait(channel, tx))
		put_replies(channel, tx);
}
