// SPDX-License-Identifier: GPL-2.0
/*
 * Large requests on a protected link, whose data travels in frames. A write's is asked for once it
 * has its pages, and arrives in the order of asking. So a frame never waits for memory or a disk.
 */
#include <linux/highmem.h>

#include "native.h"

static struct bio_vec next_piece(const struct ibtrs_transfer *transfer)
{
	const struct ibtrs_srv_loan *loan = *transfer->loan;
	u32 offset = offset_in_page(transfer->moved);

	if (loan)
		return mp_bvec_iter_bvec(loan->vecs, loan->iter);
	return (struct bio_vec){
		.bv_page = list_first_entry(transfer->pages, struct page, lru),
		.bv_offset = offset,
		.bv_len = PAGE_SIZE - offset,
	};
}

/* The pages go round, and are in order again at the end. */
static void advance(struct ibtrs_transfer *transfer, u32 length)
{
	struct ibtrs_srv_loan *loan = *transfer->loan;

	transfer->moved += length;
	if (loan)
		bvec_iter_advance_single(loan->vecs, &loan->iter, length);
	else if (!offset_in_page(transfer->moved) || transfer->moved == transfer->size)
		list_rotate_left(transfer->pages);
}

/* From the frame for a write, and to it for a read. */
static void copy(struct ibtrs_link *link, struct ibtrs_transfer *transfer, void *frame, u32 size)
{
	ibtrs_link_count(link, IBTRS_STAT_COPIED_BYTES, size);
	while (size) {
		struct bio_vec piece = next_piece(transfer);
		u32 length = min(piece.bv_len, size);

		if (transfer->dir == IBTRS_WRITE)
			memcpy_to_page(piece.bv_page, piece.bv_offset, frame, length);
		else
			memcpy_from_page(frame, piece.bv_page, piece.bv_offset, length);
		advance(transfer, length);
		frame += length;
		size -= length;
	}
}

static bool put_fetch(struct ibtrs_srv_channel *channel, struct ibtrs_tx_frame *tx,
		      struct ibtrs_srv_slot *slot)
{
	if (!ibtrs_tx_fits(tx, IBTRS_FETCH_SIZE, 0))
		return false;
	ibtrs_encode_fetch(&tx->records, slot->order.now.wire.slot);
	list_move_tail(&slot->entry, &channel->fetching);
	ibtrs_progress_begin(&channel->base.conn.fetching, slot->transfer.size);
	return true;
}

static bool put_data(struct ibtrs_srv_channel *channel, struct ibtrs_tx_frame *tx,
		     struct ibtrs_srv_slot *slot)
{
	struct ibtrs_transfer *transfer = &slot->transfer;
	u32 size = transfer->size - transfer->moved;
	void *to = ibtrs_tx_add_data(tx, slot->order.now.wire.slot, &size);

	if (to)
		copy(channel->base.conn.link, transfer, to, size);
	if (transfer->moved < transfer->size)
		return false;
	list_move_tail(&slot->entry, &channel->to_reply);
	return true;
}

/* Under the connection's lock. */
void ibtrs_srv_move_in_frames(struct ibtrs_srv_channel *channel, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_srv_slot *slot, *next;

	list_for_each_entry_safe(slot, next, &channel->to_move, entry) {
		if (!(slot->transfer.dir == IBTRS_WRITE ? put_fetch : put_data)(channel, tx, slot))
			break;
	}
}

int ibtrs_srv_take_data(struct ibtrs_srv_channel *channel, const struct ibtrs_frame *frame,
			struct ibtrs_record *record)
{
	struct ibtrs_conn *conn = &channel->base.conn;
	struct ibtrs_srv_slot *slot;
	struct ibtrs_data data;
	const void *bytes = ibtrs_decode_data(frame, record, &data);

	/* Only this poll takes a slot off that list. */
	spin_lock(&conn->lock);
	slot = list_first_entry_or_null(&channel->fetching, struct ibtrs_srv_slot, entry);
	spin_unlock(&conn->lock);
	if (!bytes || !slot || data.slot != slot->order.now.wire.slot ||
	    data.size > slot->transfer.size - slot->transfer.moved)
		return ibtrs_link_violation(conn->link, "DATA that was not asked for");

	copy(conn->link, &slot->transfer, (void *)bytes, data.size);
	ibtrs_progress_end(&conn->fetching, data.size);
	if (slot->transfer.moved < slot->transfer.size)
		return 0;
	spin_lock(&conn->lock);
	list_del(&slot->entry);
	spin_unlock(&conn->lock);
	ibtrs_srv_slot_fetched(slot);
	return 0;
}
