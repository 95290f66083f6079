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

static void ibtrs_channel_received(struct ibtrs_conn *conn, const u8 *data, u32 size,
				   const u32 *revoked)
{
	struct ibtrs_channel *channel = ibtrs_conn_channel(conn);
	struct ibtrs_link *link = conn->link;
	struct ibtrs_seal *seal = channel->seal;
	struct ibtrs_frame frame;

	channel->frames_received++;
	if (seal) {
		data = ibtrs_unseal(seal, data, &size);
		if (!data)
			return;
	}
	if (!ibtrs_decode_frame(data, size, &frame)) {
		ibtrs_link_violation(link, "a malformed frame");
		return;
	}
	channel->credits_received += frame.trailer.credits;
	channel->ping_received |= frame.trailer.flags & IBTRS_FRAME_PING;
	channel->pong_received |= !!(frame.trailer.flags & IBTRS_FRAME_PONG);
	if (unlikely(frame.trailer.flags & IBTRS_FRAME_ECHO) && channel->ping_received)
		channel->echo_received = size;
	channel->revoked = revoked;

	if (seal && unlikely(!seal->rx.open))
		ibtrs_seal_read_closed(seal, &frame);
	else if (ibtrs_msgq_acknowledge(link, frame.trailer.message_ack) ||
		 read_records(channel, &frame))
		return;
	if (seal)
		ibtrs_seal_take_flags(seal, frame.trailer.flags);
	if (channel->revoked)
		ibtrs_link_violation(link, "a frame invalidated a key that it did not answer");
}

static void ibtrs_channel_transferred(struct ibtrs_conn *conn, struct ibtrs_piece *piece)
{
	struct ibtrs_channel *channel = ibtrs_conn_channel(conn);

	channel->ops->transferred(channel, piece);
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
	unsigned int frames = channel->frames_received;
	const char *fault;

	fault = ibtrs_flow_receive(&channel->flow, frames, channel->credits_received);
	if (fault) {
		ibtrs_link_violation(link, fault);
		return;
	}
	WRITE_ONCE(channel->nr_heard, channel->nr_heard + frames);
	channel->pong_due |= channel->ping_received;
	if (unlikely(channel->echo_received) && !channel->probing)
		channel->padded_size = channel->echo_received;
	if (channel->pong_received)
		take_pong(channel);
	channel->frames_received = 0;
	channel->credits_received = 0;
	channel->ping_received = false;
	channel->pong_received = false;
	channel->echo_received = 0;
	channel->may_send = true;

	ibtrs_link_count(link, IBTRS_STAT_FRAMES_RECEIVED, frames);
	ibtrs_link_count(link, IBTRS_STAT_RECV_REFILLS, 1);
	if (channel->flow.peer_credits <= 1)
		ibtrs_link_count(link, IBTRS_STAT_RECV_RING_EMPTY, 1);
	if (channel->conn.carrier->refill)
		channel->conn.carrier->refill(&channel->conn);
}

static void ibtrs_channel_polled(struct ibtrs_conn *conn)
{
	struct ibtrs_channel *channel = ibtrs_conn_channel(conn);

	spin_lock(&conn->lock);
	if (channel->frames_received && ibtrs_conn_usable(conn))
		account_frames(channel);
	ibtrs_channel_flush(channel);
	spin_unlock(&conn->lock);
	if (channel->ops->polled)
		channel->ops->polled(channel);
}

static const struct ibtrs_conn_ops conn_ops = {
	.received = ibtrs_channel_received,
	.transferred = ibtrs_channel_transferred,
	.polled = ibtrs_channel_polled,
};

void ibtrs_channel_init(struct ibtrs_channel *channel, struct ibtrs_link *link, unsigned int index,
			const struct ibtrs_channel_ops *ops)
{
	ibtrs_conn_init(&channel->conn, link, index, &conn_ops);
	channel->ops = ops;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_init, IBTRS_NAMESPACE);

/* @shape says how the carrier may move data, and gets the rest. On an error the link has failed. */
int ibtrs_channel_create(struct ibtrs_channel *channel, const struct ibtrs_security *security,
			 struct ibtrs_conn_shape *shape)
{
	struct ibtrs_conn *conn = &channel->conn;
	struct ibtrs_flow *flow = &channel->flow;

	channel->records = kmalloc(IBTRS_RECORDS_SIZE, GFP_KERNEL);
	if (!channel->records)
		return ibtrs_link_fail(conn->link, -ENOMEM, "out of memory");
	if (ibtrs_seal_new(channel, security))
		return -ENOMEM;
	if (channel->frames_data)
		*shape = (struct ibtrs_conn_shape){};
	flow->recv_frames = ibtrs_params.recv_ring.value;
	flow->send_frames = ibtrs_params.send_ring.value;
	flow->max_unsignalled_frames = ibtrs_params.unsignalled_count.value;
	flow->max_unsignalled_bytes = ibtrs_params.unsignalled_bytes.value;
	flow->peer_credits = flow->recv_frames;

	shape->recv_frames = flow->recv_frames;
	shape->send_frames = flow->send_frames;
	shape->max_uncompleted = ibtrs_flow_max_uncompleted(flow);
	return conn->carrier->create(conn, shape);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_create, IBTRS_NAMESPACE);

/* The passive side stays silent until it has received a frame, as iWARP demands. */
void ibtrs_channel_set_credits(struct ibtrs_channel *channel, unsigned int credits, bool active)
{
	spin_lock_bh(&channel->conn.lock);
	channel->flow.credits = credits;
	channel->flow.max_credits = credits;
	channel->may_send = active;
	spin_unlock_bh(&channel->conn.lock);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_set_credits, IBTRS_NAMESPACE);

void ibtrs_channel_free(struct ibtrs_channel *channel)
{
	if (channel->seal)
		ibtrs_seal_free(channel->seal);
	kfree(channel->records);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_channel_free, IBTRS_NAMESPACE);
