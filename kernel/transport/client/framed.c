// SPDX-License-Identifier: GPL-2.0
/*
 * Large requests on a protected link. Their data must pass through the CPU anyway, so it travels
 * in frames, and the client exposes no memory. A write's goes when the server has asked for it.
 */
#include "native.h"

static struct ibtrs_clt_request *find(struct ibtrs_clt_channel *channel, u16 slot,
				      enum ibtrs_dir dir)
{
	struct ibtrs_clt_request *request = ibtrs_clt_awaited(&channel->base.conn, slot);

	return request && request->is_framed && request->tag.dir == dir ? request : NULL;
}

int ibtrs_clt_take_fetch(struct ibtrs_clt_channel *channel, struct ibtrs_record *record)
{
	struct ibtrs_conn *conn = &channel->base.conn;
	struct ibtrs_clt_request *request;
	u16 slot;

	request = ibtrs_decode_fetch(record, &slot) ? find(channel, slot, IBTRS_WRITE) : NULL;
	if (!request || request->was_fetched)
		return ibtrs_link_violation(conn->link, "a FETCH that fits no write");
	request->was_fetched = true;
	spin_lock(&conn->lock);
	list_add_tail(&request->entry, &channel->fetched);
	spin_unlock(&conn->lock);
	return 0;
}

int ibtrs_clt_take_data(struct ibtrs_clt_channel *channel, const struct ibtrs_frame *frame,
			struct ibtrs_record *record)
{
	struct ibtrs_link *link = channel->base.conn.link;
	struct ibtrs_clt_request *request;
	struct ibtrs_data data;
	const void *bytes;

	bytes = ibtrs_decode_data(frame, record, &data);
	request = bytes ? find(channel, data.slot, IBTRS_READ) : NULL;
	if (!request || data.size > request->tag.size - request->moved)
		return ibtrs_link_violation(link, "DATA that fits no read");
	sg_pcopy_from_buffer(request->tag.sg, request->tag.nr_sg, bytes, data.size, request->moved);
	ibtrs_link_count(link, IBTRS_STAT_COPIED_BYTES, data.size);
	request->moved += data.size;
	return 0;
}

/* Under the connection's lock. */
void ibtrs_clt_put_data(struct ibtrs_clt_channel *channel, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_clt_request *request, *next;

	list_for_each_entry_safe(request, next, &channel->fetched, entry) {
		const struct ibtrs_clt_tag *tag = &request->tag;
		u32 size = tag->size - request->moved;
		void *to = ibtrs_tx_add_data(tx, request->slot, &size);

		if (!to)
			return;
		sg_pcopy_to_buffer(tag->sg, tag->nr_sg, to, size, request->moved);
		ibtrs_link_count(channel->base.conn.link, IBTRS_STAT_COPIED_BYTES, size);
		if (request->moved + size < tag->size) {
			WRITE_ONCE(request->moved, request->moved + size);
			return;
		}
		list_del(&request->entry);
		/* Pairs with ibtrs_clt_framed_reply_suits(). */
		smp_store_release(&request->moved, tag->size);
	}
}

/* A reply comes after all of the data, or for a write that was never fetched. */
bool ibtrs_clt_framed_reply_suits(const struct ibtrs_reply *reply,
				  const struct ibtrs_clt_request *request)
{
	/* Pairs with ibtrs_clt_put_data(), which has then let go of the request. */
	u32 moved = smp_load_acquire(&request->moved);

	if (reply->resend)
		return false;
	if (request->tag.dir == IBTRS_READ)
		return reply->status || reply->size == moved;
	return !reply->size && (!request->was_fetched || moved == request->tag.size);
}
