// SPDX-License-Identifier: GPL-2.0
/* What a channel sends. Everything but the completion runs under the connection's lock. */
#include <linux/export.h>

#include "channel.h"
#include "msgq.h"
#include "transport/common/params.h"

static void on_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_tx_completion *completion = container_of(wc->wr_cqe, typeof(*completion), cqe);
	struct ibtrs_channel *channel = ibtrs_conn_channel(cq->cq_context);

	/* Sends complete in order, so this one stands for the unsignalled ones before it. */
	WRITE_ONCE(channel->frames_completed, completion->frame + 1);
	ibtrs_conn_note_sent(&channel->conn);
}

static unsigned int frames_uncompleted(const struct ibtrs_channel *channel)
{
	return channel->frames_posted - READ_ONCE(channel->frames_completed);
}

/* A frame has arrived when its send has completed, or when its credit is back. */
static unsigned int frames_under_way(const struct ibtrs_channel *channel)
{
	return min(frames_uncompleted(channel), channel->max_credits - channel->credits);
}

/*
 * A buffer is free when its frame has arrived, because the peer drops any repeat. Its place on the
 * send queue is freed only by a completion.
 */
static unsigned int free_buffers(const struct ibtrs_channel *channel)
{
	return min(channel->send_ring.size - frames_under_way(channel),
		   channel->max_uncompleted - frames_uncompleted(channel));
}

/* With this many under way, further requests wait to share a frame. */
static unsigned int busy_frames(const struct ibtrs_channel *channel)
{
	return DIV_ROUND_UP(channel->send_ring.size, 3);
}

/* Whether a completion is still to come, and with it a poll. */
static bool awaits_completion(const struct ibtrs_channel *channel)
{
	return frames_uncompleted(channel) > channel->unsignalled_frames;
}

static bool grant_due(const struct ibtrs_channel *channel)
{
	return channel->to_grant >= channel->recv_ring.size / 2;
}

static bool empty_frame_due(struct ibtrs_channel *channel)
{
	if (!free_buffers(channel) || !channel->credits ||
	    (channel->credits == 1 && !channel->to_grant))
		return false;
	return grant_due(channel) || channel->pong_due || channel->reminder_due ||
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

static bool must_signal(struct ibtrs_channel *channel, const struct ibtrs_tx_frame *tx, u32 size)
{
	/* A ring that fills up must end in a signalled frame, or it might never empty. */
	bool filling = free_buffers(channel) <= 1 ||
		       frames_under_way(channel) == busy_frames(channel);

	channel->unsignalled_frames++;
	channel->unsignalled_bytes += size;
	/* siw lends an unsignalled buffer to TCP, which may read it after it has been reused. */
	if (!tx->signalled && !filling && !channel->conn.link->iwarp &&
	    channel->unsignalled_frames <= ibtrs_params.unsignalled_count.value &&
	    channel->unsignalled_bytes <= ibtrs_params.unsignalled_bytes.value)
		return false;
	channel->unsignalled_frames = 0;
	channel->unsignalled_bytes = 0;
	return true;
}

/* Append the records and the trailer to the payloads. Returns the frame's size. */
static u32 finish_frame(struct ibtrs_channel *channel, const struct ibtrs_tx_frame *tx, u8 *data)
{
	struct ibtrs_link *link = channel->conn.link;
	struct ibtrs_trailer trailer = {
		.records_size = ibtrs_tx_records_size(tx),
		.credits = channel->to_grant,
		.flags = take_frame_flags(channel),
	};
	u8 *records = data + tx->payload_size;

	trailer.message_ack = ibtrs_msgq_take_ack(link, !trailer.records_size);
	if (!trailer.records_size && grant_due(channel))
		ibtrs_link_count(link, IBTRS_STAT_CREDIT_UPDATES, 1);
	channel->peer_credits += channel->to_grant;
	channel->to_grant = 0;

	memcpy(records, channel->records, trailer.records_size);
	ibtrs_encode_trailer(records + trailer.records_size, &trailer);
	return tx->payload_size + trailer.records_size + IBTRS_TRAILER_SIZE;
}

static void post_chain(struct ibtrs_channel *channel)
{
	struct ibtrs_link *link = channel->conn.link;

	ibtrs_link_count(link, IBTRS_STAT_WORK_REQUESTS, channel->chain_length);
	ibtrs_link_count(link, IBTRS_STAT_DOORBELLS, 1);
	if (ib_post_send(channel->conn.qp, channel->chain, NULL))
		ibtrs_link_fail(link, -ECONNRESET, "the connection broke");
	channel->chain = NULL;
	channel->chain_end = &channel->chain;
	channel->chain_length = 0;
}

static void post_frame(struct ibtrs_channel *channel, const struct ibtrs_tx_frame *tx)
{
	struct ibtrs_buffer *buffer = &channel->send_ring.buffers[channel->next_buffer];
	struct ibtrs_tx_completion *completion = &channel->tx_completions[channel->next_completion];
	struct ibtrs_link *link = channel->conn.link;
	struct ib_send_wr wr = {
		.wr_cqe = &completion->cqe,
		.sg_list = &buffer->sge,
		.num_sge = 1,
		.opcode = tx->invalidates ? IB_WR_SEND_WITH_INV : IB_WR_SEND,
		.ex.invalidate_rkey = tx->invalidate_key,
	};

	buffer->sge.length = finish_frame(channel, tx, buffer->data);
	*completion = (struct ibtrs_tx_completion){ { on_sent }, channel->frames_posted++ };
	channel->credits--;
	if (must_signal(channel, tx, buffer->sge.length)) {
		wr.send_flags = IB_SEND_SIGNALED;
		ibtrs_conn_note_posted(&channel->conn);
	}
	if (++channel->next_buffer == channel->send_ring.size)
		channel->next_buffer = 0;
	if (++channel->next_completion == channel->max_uncompleted)
		channel->next_completion = 0;

	ib_dma_sync_single_for_device(link->device, buffer->sge.addr, buffer->sge.length,
				      DMA_TO_DEVICE);
	ibtrs_conn_note(&channel->conn, IBTRS_CONN_SPOKE);
	ibtrs_link_count(link, IBTRS_STAT_FRAMES_SENT, 1);
	ibtrs_channel_chain(channel, &wr);
	post_chain(channel);
}

static void note_stall(struct ibtrs_channel *channel, bool stalled)
{
	if (stalled && !channel->stalled)
		ibtrs_link_count(channel->conn.link, channel->credits > 1 ?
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
		.number = channel->frames_posted,
	};

	if (channel->credits > 1 && free_buffers(channel) > 1)
		tx.payload = channel->send_ring.buffers[channel->next_buffer].data;
	if (unlikely(channel->padded_size) && tx.payload) {
		send_padded(channel, &tx);
		return true;
	}
	/* Messages and requests take turns to go first, so that neither starves the other. */
	if (tx.number % 2)
		ibtrs_msgq_fill(&channel->conn, &tx);
	channel->ops->fill(channel, &tx);
	ibtrs_msgq_fill(&channel->conn, &tx);
	note_stall(channel, tx.wanted && !tx.payload);

	if (ibtrs_tx_records_size(&tx) || empty_frame_due(channel))
		post_frame(channel, &tx);
	else if (channel->chain)
		post_chain(channel);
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
	       (frames_under_way(channel) >= busy_frames(channel) && awaits_completion(channel));
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_is_busy, IBTRS_NAMESPACE);
