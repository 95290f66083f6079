// SPDX-License-Identifier: GPL-2.0
/* A channel's life, and what it receives. */
#include <linux/export.h>
#include <linux/slab.h>

#include "channel.h"
#include "msgq.h"
#include "transport/common/params.h"

static int read_records(struct ibtrs_channel *channel, struct ibtrs_frame *frame)
{
	struct ibtrs_link *link = channel->conn.link;
	struct ibtrs_record record;
	int err = 0;

	while (!err && frame->records.left) {
		if (!ibtrs_next_record(frame, &record))
			return ibtrs_link_violation(link, "a record runs past its frame");
		if (record.type == IBTRS_REC_MESSAGE)
			err = ibtrs_msgq_receive(link, frame, &record);
		else
			err = channel->ops->record(channel, frame, &record);
	}
	return err;
}

static void read_frame(struct ibtrs_channel *channel, const u8 *data, const struct ib_wc *wc)
{
	struct ibtrs_link *link = channel->conn.link;
	struct ibtrs_frame frame;

	if (!ibtrs_decode_frame(data, wc->byte_len, &frame)) {
		ibtrs_link_violation(link, "a malformed frame");
		return;
	}
	channel->credits_received += frame.trailer.credits;
	channel->ping_received |= frame.trailer.flags & IBTRS_FRAME_PING;
	channel->pong_received |= !!(frame.trailer.flags & IBTRS_FRAME_PONG);
	if (unlikely(frame.trailer.flags & IBTRS_FRAME_ECHO) && channel->ping_received)
		channel->echo_received = wc->byte_len;
	channel->key_invalidated = wc->wc_flags & IB_WC_WITH_INVALIDATE;
	channel->invalidated_key = wc->ex.invalidate_rkey;

	if (ibtrs_msgq_acknowledge(link, frame.trailer.message_ack) ||
	    read_records(channel, &frame))
		return;
	if (channel->key_invalidated)
		ibtrs_link_violation(link, "a frame invalidated a key that it did not answer");
}

static void on_received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_buffer *buffer = container_of(wc->wr_cqe, struct ibtrs_buffer, cqe);
	struct ibtrs_channel *channel = ibtrs_conn_channel(cq->cq_context);
	u32 size = min_t(u32, wc->byte_len, IBTRS_FRAME_SIZE);

	ibtrs_conn_note(&channel->conn, IBTRS_CONN_HEARD);
	ib_dma_sync_single_for_cpu(cq->device, buffer->sge.addr, size, DMA_FROM_DEVICE);
	read_frame(channel, buffer->data, wc);
	ib_dma_sync_single_for_device(cq->device, buffer->sge.addr, size, DMA_FROM_DEVICE);

	buffer->recv_wr.next = channel->to_repost;
	channel->to_repost = &buffer->recv_wr;
	channel->nr_to_repost++;
}

static int repost(struct ibtrs_channel *channel)
{
	int err = ib_post_recv(channel->conn.qp, channel->to_repost, NULL);

	channel->to_repost = NULL;
	channel->nr_to_repost = 0;
	if (err)
		return ibtrs_link_fail(channel->conn.link, -ECONNRESET, "the connection broke");
	return 0;
}

static void take_pong(struct ibtrs_channel *channel)
{
	s64 rtt_us = ktime_us_delta(ktime_get(), channel->ping_sent);

	if (!channel->ping_sent)
		return;
	channel->ping_sent = 0;
	if (channel->probing) {
		channel->probing = false;
		channel->ops->probed(channel);
	} else {
		ibtrs_link_note_rtt(&channel->conn, clamp_t(s64, rtt_us, 1, IBTRS_RTT_UNKNOWN));
	}
}

/* Apply what the trailers of this poll's frames said, and give their buffers back. */
static void account_frames(struct ibtrs_channel *channel)
{
	struct ibtrs_link *link = channel->conn.link;
	unsigned int frames = channel->nr_to_repost;

	if (frames > channel->peer_credits) {
		ibtrs_link_violation(link, "a frame was sent without a credit");
		return;
	}
	if (channel->credits_received > channel->max_credits - channel->credits) {
		ibtrs_link_violation(link, "more credits were granted than were spent");
		return;
	}
	channel->peer_credits -= frames;
	channel->credits += channel->credits_received;
	channel->pong_due |= channel->ping_received;
	if (unlikely(channel->echo_received) && !channel->probing)
		channel->padded_size = channel->echo_received;
	if (channel->pong_received)
		take_pong(channel);
	channel->credits_received = 0;
	channel->ping_received = false;
	channel->pong_received = false;
	channel->echo_received = 0;
	channel->may_send = true;

	ibtrs_link_count(link, IBTRS_STAT_FRAMES_RECEIVED, frames);
	ibtrs_link_count(link, IBTRS_STAT_RECV_REFILLS, 1);
	if (channel->peer_credits <= 1)
		ibtrs_link_count(link, IBTRS_STAT_RECV_RING_EMPTY, 1);
	if (!repost(channel))
		channel->to_grant += frames;
}

static void on_polled(struct ibtrs_conn *conn)
{
	struct ibtrs_channel *channel = ibtrs_conn_channel(conn);

	spin_lock(&conn->lock);
	if (channel->nr_to_repost && ibtrs_conn_usable(conn))
		account_frames(channel);
	ibtrs_channel_flush(channel);
	spin_unlock(&conn->lock);
	if (channel->ops->polled)
		channel->ops->polled(channel);
}

void ibtrs_channel_init(struct ibtrs_channel *channel, struct ibtrs_link *link, unsigned int index,
			const struct ibtrs_channel_ops *ops)
{
	ibtrs_conn_init(&channel->conn, link, index, on_polled);
	channel->ops = ops;
	channel->chain_end = &channel->chain;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_init, IBTRS_NAMESPACE);

/*
 * @extra_wrs is the most work requests that the caller ever has on the send queue. With the ring
 * that bounds the queue, so it cannot overflow. On an error the link has failed.
 */
int ibtrs_channel_create(struct ibtrs_channel *channel, unsigned int extra_wrs,
			 unsigned int send_sges)
{
	struct ibtrs_link *link = channel->conn.link;
	unsigned int frames = ibtrs_params.send_ring.value + ibtrs_params.unsignalled_count.value;
	struct ib_qp_cap cap = {
		.max_send_wr = frames + extra_wrs,
		.max_recv_wr = ibtrs_params.recv_ring.value,
		.max_send_sge = send_sges,
		.max_recv_sge = 1,
	};
	unsigned int i;
	int err;

	channel->records = kmalloc(IBTRS_RECORDS_SIZE, GFP_KERNEL);
	channel->tx_completions = kcalloc(frames, sizeof(*channel->tx_completions), GFP_KERNEL);
	if (!channel->records || !channel->tx_completions)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");
	err = ibtrs_ring_init(&channel->recv_ring, link, ibtrs_params.recv_ring.value,
			      DMA_FROM_DEVICE) ?:
	      ibtrs_ring_init(&channel->send_ring, link, ibtrs_params.send_ring.value,
			      DMA_TO_DEVICE);
	if (err)
		return err;
	channel->peer_credits = channel->recv_ring.size;
	channel->max_uncompleted = frames;

	err = ibtrs_conn_create_qp(&channel->conn, &cap);
	for (i = 0; !err && i < channel->recv_ring.size; i++) {
		struct ibtrs_buffer *buffer = &channel->recv_ring.buffers[i];

		buffer->cqe.done = on_received;
		err = ib_post_recv(channel->conn.qp, &buffer->recv_wr, NULL);
		if (err)
			ibtrs_link_fail(link, err, "could not post a buffer: %pe", ERR_PTR(err));
	}
	return err;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_create, IBTRS_NAMESPACE);

/* The passive side stays silent until it has received a frame, as iWARP demands. */
void ibtrs_channel_set_credits(struct ibtrs_channel *channel, unsigned int credits, bool active)
{
	spin_lock_bh(&channel->conn.lock);
	channel->credits = credits;
	channel->max_credits = credits;
	channel->may_send = active;
	spin_unlock_bh(&channel->conn.lock);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_set_credits, IBTRS_NAMESPACE);

/* Frees the buffers of a channel whose connection is closed. */
void ibtrs_channel_free(struct ibtrs_channel *channel)
{
	struct ib_device *device = channel->conn.link->device;

	ibtrs_ring_free(&channel->send_ring, device);
	ibtrs_ring_free(&channel->recv_ring, device);
	kfree(channel->tx_completions);
	kfree(channel->records);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_free, IBTRS_NAMESPACE);
