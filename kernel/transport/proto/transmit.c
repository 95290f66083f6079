// SPDX-License-Identifier: GPL-2.0
/* What a channel sends. Everything here runs under the connection's lock. */
#include <linux/export.h>

#include "channel.h"
#include "msgq.h"

#define LEAST_DATA 4096U	/* in a DATA record that is not a request's last */

static u32 uncompleted(const struct ibtrs_channel *channel)
{
	return channel->conn.frames_posted - READ_ONCE(channel->conn.frames_completed);
}

static bool is_open(const struct ibtrs_channel *channel)
{
	return likely(!channel->seal || channel->seal->tx.open);
}

static bool empty_frame_due(struct ibtrs_channel *channel)
{
	if (!ibtrs_flow_allows_empty(&channel->flow, uncompleted(channel)))
		return false;
	if (ibtrs_flow_grant_due(&channel->flow) || channel->reminder_due ||
	    (channel->seal && ibtrs_seal_frame_due(channel->seal)))
		return true;
	/*
	 * Records need two free buffers, and an empty frame one. Over a long round trip, what keeps
	 * recurring would take each buffer as it came back, so it goes with the records that wait.
	 */
	return !channel->stalled &&
	       (channel->pong_due || test_bit(IBTRS_CONN_HEARTBEAT_DUE, &channel->conn.flags) ||
		ibtrs_msgq_ack_due(&channel->conn));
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

/* Append the records and the trailer to the payloads. Returns the frame's size, or 0 for none. */
static u32 finish_frame(struct ibtrs_channel *channel, const struct ibtrs_tx_frame *tx)
{
	struct ibtrs_link *link = channel->conn.link;
	struct ibtrs_trailer trailer = {
		.records_size = ibtrs_tx_records_size(tx),
		.flags = take_frame_flags(channel),
	};
	u32 size = tx->payload_size + trailer.records_size + IBTRS_TRAILER_SIZE;
	u8 *records = tx->start + tx->payload_size;

	if (channel->seal)
		trailer.flags |= ibtrs_seal_flags(channel->seal);
	if (is_open(channel))
		trailer.message_ack = ibtrs_msgq_take_ack(link, !trailer.records_size);
	if (!trailer.records_size && ibtrs_flow_grant_due(&channel->flow))
		ibtrs_link_count(link, IBTRS_STAT_CREDIT_UPDATES, 1);
	trailer.credits = ibtrs_flow_spend(&channel->flow);

	memcpy(records, channel->records, trailer.records_size);
	ibtrs_encode_trailer(records + trailer.records_size, &trailer);
	return channel->seal ? ibtrs_seal(channel->seal, size, trailer.flags) : size;
}

static void post_frame(struct ibtrs_channel *channel, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_conn *conn = &channel->conn;
	struct ibtrs_send *send = &tx->send;

	send->size = finish_frame(channel, tx);
	if (unlikely(!send->size))
		return;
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
	tx->payload_size = min(channel->padded_size, tx->capacity) - IBTRS_TRAILER_SIZE;
	channel->padded_size = 0;
	if (channel->probing)
		set_bit(IBTRS_CONN_HEARTBEAT_DUE, &channel->conn.flags);
	post_frame(channel, tx);
}

/* What has waited for the handshake's end may follow at once. */
static bool send_closed(struct ibtrs_channel *channel, struct ibtrs_tx_frame *tx)
{
	ibtrs_seal_fill_closed(channel->seal, tx);
	if (ibtrs_tx_records_size(tx) || empty_frame_due(channel))
		post_frame(channel, tx);
	return is_open(channel);
}

/* Returns whether to go on with another frame. */
static bool send_frame(struct ibtrs_channel *channel)
{
	struct ibtrs_conn *conn = &channel->conn;
	struct ibtrs_tx_frame tx = {
		.start = conn->frame,
		.capacity = IBTRS_FRAME_SIZE,
		.records = ibtrs_cursor(channel->records, IBTRS_RECORDS_SIZE),
	};

	if (channel->seal)
		ibtrs_seal_begin_frame(channel->seal, &tx);
	if (ibtrs_flow_allows_records(&channel->flow, uncompleted(channel)))
		tx.payload = tx.start;
	if (!is_open(channel))
		return send_closed(channel, &tx);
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

/*
 * Add a DATA record for as much of @size bytes as fits, and set @size to that. Returns where they
 * go, or NULL. The caller is asked again if any are left.
 */
void *ibtrs_tx_add_data(struct ibtrs_tx_frame *tx, u16 slot, u32 *size)
{
	struct ibtrs_data data = { .slot = slot, .size = *size };
	u32 room;

	if (!ibtrs_tx_fits(tx, IBTRS_DATA_SIZE, min(*size, LEAST_DATA)))
		return NULL;
	room = ibtrs_tx_room(tx, IBTRS_DATA_SIZE);
	if (data.size > room) {
		data.size = round_down(room, IBTRS_PAYLOAD_ALIGN);
		tx->wanted = true;
	}
	data.offset = ibtrs_tx_add_payload(tx, data.size, IBTRS_PAYLOAD_ALIGN);
	ibtrs_encode_data(&tx->records, &data);
	*size = data.size;
	return tx->payload + data.offset;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_tx_add_data, IBTRS_NAMESPACE);
