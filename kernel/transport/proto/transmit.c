// SPDX-License-Identifier: GPL-2.0
/* What a channel sends. Everything here runs under the connection's lock. */
#include <linux/export.h>

#include "channel.h"
#include "msgq.h"

static u32 uncompleted(const struct ibtrs_channel *channel)
{
	return channel->conn.frames_posted - READ_ONCE(channel->conn.frames_completed);
}

static bool empty_frame_due(struct ibtrs_channel *channel)
{
	if (!ibtrs_flow_allows_empty(&channel->flow, uncompleted(channel)))
		return false;
	return ibtrs_flow_grant_due(&channel->flow) || channel->pong_due || channel->reminder_due ||
	       test_bit(IBTRS_CONN_HEARTBEAT_DUE, &channel->conn.flags) ||
	       ibtrs_msgq_ack_due(&channel->conn);
}

static u32 take_frame_flags(struct ibtrs_channel *channel)
{
	u32 flags = channel->pong_due ? IBTRS_FRAME_PONG : 0;

	channel->pong_due = false;
	channel->reminder_due = false;
	if (test_bit(IBTRS_CONN_HEARTBEAT_DUE, &channel->conn.flags)) {
		clear_bit(IBTRS_CONN_HEARTBEAT_DUE, &channel->conn.flags);
		if (!channel->ping_sent) {
			channel->ping_sent = ktime_get();
			flags |= IBTRS_FRAME_PING | (channel->probing ? IBTRS_FRAME_ECHO : 0);
		}
	}
	return flags;
}

/* Append the records and the trailer to the payloads. Returns the frame's size. */
static u32 finish_frame(struct ibtrs_channel *channel, const struct ibtrs_tx_frame *tx)
{
	struct ibtrs_link *link = channel->conn.link;
	struct ibtrs_trailer trailer = {
		.records_size = ibtrs_tx_records_size(tx),
		.flags = take_frame_flags(channel),
	};
	u8 *records = channel->conn.frame + tx->payload_size;

	trailer.message_ack = ibtrs_msgq_take_ack(link, !trailer.records_size);
	if (!trailer.records_size && ibtrs_flow_grant_due(&channel->flow))
		ibtrs_link_count(link, IBTRS_STAT_CREDIT_UPDATES, 1);
	trailer.credits = ibtrs_flow_spend(&channel->flow);

	memcpy(records, channel->records, trailer.records_size);
	ibtrs_encode_trailer(records + trailer.records_size, &trailer);
	return tx->payload_size + trailer.records_size + IBTRS_TRAILER_SIZE;
}

static void post_frame(struct ibtrs_channel *channel, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_conn *conn = &channel->conn;
	struct ibtrs_send *send = &tx->send;

	send->size = finish_frame(channel, tx);
	send->signalled = ibtrs_flow_signals(&channel->flow, uncompleted(channel) + 1, send->size,
					     send->signalled || conn->link->signals_every_frame);
	ibtrs_conn_note(conn, IBTRS_CONN_SPOKE);
	ibtrs_link_count(conn->link, IBTRS_STAT_FRAMES_SENT, 1);
	conn->carrier->send(conn, send);
}

static void note_stall(struct ibtrs_channel *channel, bool stalled)
{
	if (stalled && !channel->stalled)
		ibtrs_link_count(channel->conn.link, channel->flow.credits > 1 ?
				 IBTRS_STAT_SEND_RING_FULL : IBTRS_STAT_CREDIT_STALLS, 1);
	channel->stalled = stalled;
}

/* The padding is whatever earlier frames of this connection have left in the buffer. */
static void send_padded(struct ibtrs_channel *channel, struct ibtrs_tx_frame *tx)
{
	tx->payload_size = channel->padded_size - IBTRS_TRAILER_SIZE;
	channel->padded_size = 0;
	if (channel->probing)
		set_bit(IBTRS_CONN_HEARTBEAT_DUE, &channel->conn.flags);
	post_frame(channel, tx);
}

/* Returns whether to go on with another frame. */
static bool send_frame(struct ibtrs_channel *channel)
{
	struct ibtrs_tx_frame tx = {
		.records = ibtrs_cursor(channel->records, IBTRS_RECORDS_SIZE),
	};
	struct ibtrs_conn *conn = &channel->conn;

	if (ibtrs_flow_allows_records(&channel->flow, uncompleted(channel)))
		tx.payload = conn->frame;
	if (unlikely(channel->padded_size) && tx.payload) {
		send_padded(channel, &tx);
		return true;
	}
	/* Messages and requests take turns to go first, so that neither starves the other. */
	if (conn->frames_posted % 2)
		ibtrs_msgq_fill(conn, &tx);
	channel->ops->fill(channel, &tx);
	ibtrs_msgq_fill(conn, &tx);
	note_stall(channel, tx.wanted && !tx.payload);

	if (ibtrs_tx_records_size(&tx) || empty_frame_due(channel))
		post_frame(channel, &tx);
	else if (conn->nr_deferred)
		conn->carrier->push(conn);
	return tx.wanted && tx.payload;
}

/* Send all that is ready. What has no credit or buffer stays queued, and each poll tries again. */
void ibtrs_channel_flush(struct ibtrs_channel *channel)
{
	lockdep_assert_held(&channel->conn.lock);

	while (channel->may_send && ibtrs_conn_usable(&channel->conn) && send_frame(channel))
		;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_flush, IBTRS_NAMESPACE);

/* Send a frame of @size bytes, and ask for one back. Only before the heartbeat has started. */
void ibtrs_channel_probe(struct ibtrs_channel *channel, u32 size)
{
	spin_lock_bh(&channel->conn.lock);
	channel->probing = true;
	channel->padded_size = size;
	ibtrs_channel_flush(channel);
	spin_unlock_bh(&channel->conn.lock);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_probe, IBTRS_NAMESPACE);

/* Send a frame, though there may be nothing to say. */
void ibtrs_channel_remind(struct ibtrs_channel *channel)
{
	spin_lock_bh(&channel->conn.lock);
	channel->reminder_due = true;
	ibtrs_channel_flush(channel);
	spin_unlock_bh(&channel->conn.lock);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_remind, IBTRS_NAMESPACE);

/*
 * Whether new work does better to wait for the next poll, and share a frame with what follows it.
 * That poll was asked for, or is due when the peer's device has acknowledged what is under way.
 */
bool ibtrs_channel_is_busy(const struct ibtrs_channel *channel)
{
	lockdep_assert_held(&channel->conn.lock);

	if (channel->conn.caller_polls)
		return false;
	return test_bit(IBTRS_CONN_KICKED, &channel->conn.flags) ||
	       ibtrs_flow_is_busy(&channel->flow, uncompleted(channel));
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_is_busy, IBTRS_NAMESPACE);
