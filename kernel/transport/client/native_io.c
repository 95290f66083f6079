// SPDX-License-Identifier: GPL-2.0
/*
 * The native protocol's requests and replies.
 *
 * Inline data is copied, so such a request ends with its reply. A registered one ends when the
 * carrier also says that its pages are safe. Those end in the order of their replies.
 */
#include "native.h"
#include "wire/status.h"

bool ibtrs_clt_native_submit(struct ibtrs_conn *conn, struct ibtrs_clt_request *request)
{
	struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(conn);
	bool is_inline = request->tag.size <= ibtrs_clt_link_of(conn)->granted.inline_size;

	return ibtrs_clt_enqueue(conn, request,
				 is_inline ? &channel->inline_queue : &channel->registered_queue);
}

void ibtrs_clt_native_commit(struct ibtrs_conn *conn)
{
	struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(conn);

	if (list_empty(&channel->inline_queue) && list_empty(&channel->registered_queue))
		return;
	spin_lock_bh(&conn->lock);
	if (!ibtrs_channel_is_busy(&channel->base))
		ibtrs_channel_flush(&channel->base);
	spin_unlock_bh(&conn->lock);
}

/* Count a further queue's request if it is on an extension, or meets another for want of one. */
static void count_demand(struct ibtrs_conn *conn)
{
	struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(conn);

	if (ibtrs_clt_link_of(conn)->parent || atomic_read(&conn->outstanding) > 1)
		WRITE_ONCE(channel->demand, channel->demand + 1);
}

/* @record says where the data is, and the rest is filled in here. */
static void put_request(struct ibtrs_tx_frame *tx, struct ibtrs_clt_request *request,
			struct ibtrs_request *record)
{
	const struct ibtrs_clt_tag *tag = &request->tag;

	if (tag->queue)
		count_demand(request->conn);
	record->slot = request->slot;
	record->sequence = request->sequence;
	record->attempt = request->attempt + 1;
	record->size = tag->size;
	record->header_size = tag->header_size;
	if (unlikely(request->is_cancel))
		record->op = IBTRS_OP_CANCEL;
	else
		record->op = tag->dir == IBTRS_WRITE ? IBTRS_OP_WRITE : IBTRS_OP_READ;
	ibtrs_encode_request(&tx->records, record, tag->header);
	request->is_framed = record->registered && !request->exposure.handle;
	ibtrs_clt_await_reply(request);
}

static bool put_inline(struct ibtrs_clt_channel *channel, struct ibtrs_tx_frame *tx,
		       struct ibtrs_clt_request *request)
{
	const struct ibtrs_clt_tag *tag = &request->tag;
	u32 size = tag->dir == IBTRS_WRITE ? tag->size : 0;
	struct ibtrs_request record = {};

	if (!ibtrs_tx_fits(tx, IBTRS_REQUEST_SIZE + tag->header_size, size))
		return false;
	if (size) {
		record.address = ibtrs_tx_add_payload(tx, size, IBTRS_PAYLOAD_ALIGN);
		sg_copy_to_buffer(tag->sg, tag->nr_sg, tx->payload + record.address, size);
		ibtrs_link_count(channel->base.conn.link, IBTRS_STAT_COPIED_BYTES, size);
	}
	put_request(tx, request, &record);
	return true;
}

static int put_registered(struct ibtrs_clt_channel *channel, struct ibtrs_tx_frame *tx,
			  struct ibtrs_clt_request *request)
{
	struct ibtrs_request record = { .registered = true };
	struct ibtrs_conn *conn = &channel->base.conn;
	int err;

	if (!ibtrs_tx_fits(tx, IBTRS_REQUEST_SIZE + request->tag.header_size, 0))
		return -EAGAIN;
	if (channel->base.frames_data) {
		request->was_fetched = false;
		request->moved = 0;
		put_request(tx, request, &record);
		return 0;
	}
	err = conn->carrier->expose(conn, ibtrs_clt_describe_data(request));
	if (err)
		return err;
	tx->send.signalled = true;
	record.address = request->exposure.address;
	record.key = request->exposure.key;
	put_request(tx, request, &record);
	return 0;
}

static void put_all_registered(struct ibtrs_clt_channel *channel, struct ibtrs_tx_frame *tx)
{
	const struct ibtrs_clt_group *passed_over = NULL;
	struct ibtrs_clt_request *request, *next;

	list_for_each_entry_safe(request, next, &channel->registered_queue, entry) {
		int err;

		if (passed_over && request->tag.group == passed_over)
			continue;
		err = put_registered(channel, tx, request);
		if (err == -EAGAIN)
			break;
		if (err == -EDQUOT)
			passed_over = request->tag.group;
		else if (unlikely(err))
			ibtrs_clt_reject(request, &channel->rejected);
	}
}

void ibtrs_clt_native_fill(struct ibtrs_clt_channel *channel, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_conn *conn = &channel->base.conn;
	struct ibtrs_clt_request *request, *next;

	if (!atomic_read(&conn->outstanding))
		return;
	ibtrs_clt_watch_requests(ibtrs_clt_link_of(conn));
	tx->send.signalled |= READ_ONCE(channel->overdue);

	/* These first: they need little room, which inline data could otherwise always fill. */
	put_all_registered(channel, tx);
	if (!list_empty(&channel->fetched) && ibtrs_channel_favours_data(&channel->base))
		ibtrs_clt_put_data(channel, tx);
	list_for_each_entry_safe(request, next, &channel->inline_queue, entry) {
		if (!put_inline(channel, tx, request))
			break;
	}
	if (!list_empty(&channel->fetched))
		ibtrs_clt_put_data(channel, tx);
}

/* Whether it may answer an attempt that has since moved to another path. */
static bool is_late(struct ibtrs_clt_channel *channel, const struct ibtrs_reply *reply)
{
	struct ibtrs_clt_session *session = ibtrs_clt_link_of(&channel->base.conn)->session;

	return channel->expects_late_replies && reply->slot < session->nr_slots &&
	       reply->sequence <= READ_ONCE(ibtrs_clt_request_at(session, reply->slot)->sequence);
}

static bool suits(const struct ibtrs_reply *reply, const struct ibtrs_clt_request *request)
{
	const struct ibtrs_clt_tag *tag = &request->tag;

	if (request->is_framed)
		return ibtrs_clt_framed_reply_suits(reply, request);
	if (tag->dir == IBTRS_READ)
		return !reply->resend && reply->size <= tag->size;
	return !reply->size && (!reply->resend || (tag->size && !request->exposure.handle));
}

int ibtrs_clt_native_reply(struct ibtrs_clt_channel *channel, const struct ibtrs_frame *frame,
			   struct ibtrs_record *record)
{
	struct ibtrs_link *link = channel->base.conn.link;
	struct ibtrs_clt_request *request;
	struct ibtrs_reply reply;

	if (!ibtrs_decode_reply(record, &reply))
		return ibtrs_link_violation(link, "a malformed reply");
	request = ibtrs_clt_awaited(&channel->base.conn, reply.slot);
	if (request && (request->sequence != reply.sequence || request->attempt != reply.attempt))
		request = NULL;
	if (unlikely(!request) && is_late(channel, &reply)) {
		ibtrs_link_count(link, IBTRS_STAT_DUPLICATES, 1);
		return 0;
	}
	if (!request || !suits(&reply, request))
		return ibtrs_link_violation(link, "a reply that fits no request");

	if (request->exposure.handle) {
		request->exposure.revoked = ibtrs_channel_take_revocation(&channel->base,
									  request->exposure.key);
	} else if (reply.size && !request->is_framed) {
		const void *data = ibtrs_frame_payload(frame, reply.offset, reply.size);

		if (!data)
			return ibtrs_link_violation(link, "a reply's data lies outside its frame");
		sg_copy_from_buffer(request->tag.sg, request->tag.nr_sg, data, reply.size);
		ibtrs_link_count(link, IBTRS_STAT_COPIED_BYTES, reply.size);
	}

	WRITE_ONCE(request->awaited_on, NULL);
	request->status = ibtrs_status_to_errno(reply.status);
	request->result_size = reply.size;
	list_add_tail(&request->entry, reply.resend ? &channel->to_resend : &channel->answered);
	return 0;
}

void ibtrs_clt_native_polled(struct ibtrs_channel *base)
{
	struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(&base->conn);
	struct ibtrs_conn *conn = &base->conn;
	struct ibtrs_clt_request *request, *next;
	bool earlier_waits = false;
	LIST_HEAD(finished);

	ibtrs_clt_fail_rejected(conn, &channel->rejected);
	if (unlikely(READ_ONCE(channel->must_move)))
		ibtrs_clt_move_requests(channel);
	if (list_empty(&channel->answered) && list_empty(&channel->to_resend))
		return;

	spin_lock(&conn->lock);
	list_for_each_entry_safe(request, next, &channel->answered, entry) {
		if (request->exposure.handle) {
			/* If one got ahead of its batch, its sequel would cost a frame. */
			earlier_waits |= !conn->carrier->revoke(conn, &request->exposure);
			if (earlier_waits)
				continue;
			conn->carrier->unexpose(&request->exposure, request->result_size);
		}
		list_move_tail(&request->entry, &finished);
		atomic_dec(&conn->outstanding);
	}
	list_splice_init(&channel->to_resend, &channel->registered_queue);
	if (!list_empty(&channel->registered_queue) || conn->nr_deferred)
		ibtrs_channel_flush(base);
	spin_unlock(&conn->lock);

	/* Without the lock, because a service may submit from its callback. */
	list_for_each_entry_safe(request, next, &finished, entry)
		ibtrs_clt_complete(request);
}
