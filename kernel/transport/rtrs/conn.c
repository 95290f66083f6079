// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>
#include <linux/slab.h>

#include "conn.h"

#define RNR_FOR_EVER 7	/* a mainline client posts its receives late */

static int init_buffer(struct ibtrs_rtrs_buffer *buffer, struct ibtrs_link *link, size_t size,
		       enum dma_data_direction direction)
{
	u8 *data;

	if (!size)
		return 0;
	data = kzalloc(size, GFP_KERNEL | __GFP_NOWARN);
	if (!data)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");
	buffer->address = ib_dma_map_single(ibtrs_rdma_device(link), data, size, direction);
	if (ib_dma_mapping_error(ibtrs_rdma_device(link), buffer->address)) {
		kfree(data);
		return ibtrs_rdma_unmappable(link);
	}
	buffer->data = data;
	buffer->size = size;
	buffer->direction = direction;
	return 0;
}

static void free_buffer(struct ibtrs_rtrs_buffer *buffer, struct ibtrs_link *link)
{
	if (buffer->data)
		ib_dma_unmap_single(ibtrs_rdma_device(link), buffer->address, buffer->size,
				    buffer->direction);
	kfree(buffer->data);
}

static struct ib_sge give_to_device(struct ibtrs_rtrs_conn *rtrs, struct ibtrs_rtrs_buffer *buffer,
				    size_t offset, u32 size)
{
	struct ibtrs_link *link = rtrs->conn.link;

	if (size)
		ib_dma_sync_single_for_device(ibtrs_rdma_device(link), buffer->address + offset,
					      size, buffer->direction);
	return (struct ib_sge){ buffer->address + offset, size, ibtrs_rdma_lkey(link) };
}

static const u8 *take_from_device(struct ibtrs_rtrs_conn *rtrs, struct ibtrs_rtrs_buffer *buffer,
				  size_t offset, u32 size)
{
	if (!size)
		return NULL;
	ib_dma_sync_single_for_cpu(ibtrs_rdma_device(rtrs->conn.link), buffer->address + offset,
				   size, buffer->direction);
	return buffer->data + offset;
}

static int post_receive(struct ibtrs_rtrs_conn *rtrs, struct ib_cqe *cqe, struct ib_sge sge)
{
	struct ib_recv_wr wr = { .wr_cqe = cqe, .sg_list = &sge, .num_sge = !!sge.length };

	if (ib_post_recv(ibtrs_rdma_conn(&rtrs->conn)->qp, &wr, NULL))
		return ibtrs_link_fail(rtrs->conn.link, -ECONNRESET, "the connection broke");
	return 0;
}

static int post_inbox(struct ibtrs_rtrs_conn *rtrs, unsigned int index)
{
	u32 size = rtrs->shape.receive_size;

	return post_receive(rtrs, &rtrs->on_receive,
			    give_to_device(rtrs, &rtrs->inbox, index * size, size));
}

static void take_pong(struct ibtrs_rtrs_conn *rtrs)
{
	s64 rtt_us = ktime_us_delta(ktime_get(), rtrs->ping_sent);

	if (!rtrs->ping_sent)
		return;
	if (rtrs->conn.measures_rtt)
		ibtrs_link_note_rtt(&rtrs->conn, clamp_t(s64, rtt_us, 1, IBTRS_RTT_UNKNOWN));
	rtrs->answered_ping_sent = rtrs->ping_sent;
	rtrs->ping_sent = 0;
}

static bool take_heartbeat(struct ibtrs_rtrs_conn *rtrs, const struct ib_wc *wc)
{
	u32 signal = rtrs_signal_of(be32_to_cpu(wc->ex.imm_data));

	if (rtrs->conn.index || !(wc->wc_flags & IB_WC_WITH_IMM) ||
	    (signal != RTRS_PING && signal != RTRS_PONG))
		return false;
	spin_lock(&rtrs->conn.lock);
	if (signal == RTRS_PING)
		rtrs->pong_due = true;
	else
		take_pong(rtrs);
	spin_unlock(&rtrs->conn.lock);
	return true;
}

/* Receives complete in the order of their posting, so counting them finds the buffer. */
static void ibtrs_rtrs_received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_rtrs_conn *rtrs = ibtrs_conn_rtrs(cq->cq_context);
	unsigned int index = rtrs->next_receive;
	u32 size = rtrs->shape.receive_size;

	ibtrs_conn_note(&rtrs->conn, IBTRS_CONN_HEARD);
	ibtrs_link_count(rtrs->conn.link, IBTRS_STAT_FRAMES_RECEIVED, 1);
	if (!take_heartbeat(rtrs, wc))
		rtrs->ops->received(rtrs, wc,
				    take_from_device(rtrs, &rtrs->inbox, index * size, size));
	rtrs->next_receive = (index + 1) % rtrs->shape.receives;
	post_inbox(rtrs, index);
}

static void ibtrs_rtrs_greeted(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_rtrs_conn *rtrs = ibtrs_conn_rtrs(cq->cq_context);
	struct ibtrs_rtrs_buffer *buffer = &rtrs->peer_greeting;
	u32 size = wc->opcode == IB_WC_RECV ? min_t(size_t, wc->byte_len, buffer->size) : 0;

	rtrs->ops->greeted(rtrs, take_from_device(rtrs, buffer, 0, size), size);
}

static void ibtrs_rtrs_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_rtrs_conn *rtrs = ibtrs_conn_rtrs(cq->cq_context);

	WRITE_ONCE(rtrs->completed,
		   container_of(wc->wr_cqe, struct ibtrs_rtrs_tx_completion, cqe)->mark);
	/* Connection 0 must hear the peer's kernel, which its device may outlive. */
	if (rtrs->conn.index)
		ibtrs_conn_note(&rtrs->conn, IBTRS_CONN_HEARD);
}

/* If there is none, the caller leaves its work parked, and the next completion asks again. */
bool ibtrs_rtrs_has_room(struct ibtrs_rtrs_conn *rtrs, unsigned int wrs)
{
	bool full = rtrs->posted - READ_ONCE(rtrs->completed) + wrs > rtrs->shape.send_wrs;

	if (full && !rtrs->stalled)
		ibtrs_link_count(rtrs->conn.link, IBTRS_STAT_SEND_RING_FULL, 1);
	rtrs->stalled = full;
	return !full && ibtrs_conn_usable(&rtrs->conn);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_has_room, IBTRS_NAMESPACE);

/* A chain owns the payload and the completion of its first place in the send queue. */
static unsigned int next_place(const struct ibtrs_rtrs_conn *rtrs)
{
	return rtrs->posted & (rtrs->shape.send_wrs - 1);
}

/* Where the next chain may put what it carries. There must be room for the chain. */
u8 *ibtrs_rtrs_payload(struct ibtrs_rtrs_conn *rtrs)
{
	return rtrs->outbox.data + next_place(rtrs) * rtrs->shape.send_size;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_payload, IBTRS_NAMESPACE);

struct ib_sge ibtrs_rtrs_seal_payload(struct ibtrs_rtrs_conn *rtrs, u32 size)
{
	return give_to_device(rtrs, &rtrs->outbox, next_place(rtrs) * rtrs->shape.send_size, size);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_seal_payload, IBTRS_NAMESPACE);

/* There must be room for the chain. Returns its mark. */
u32 ibtrs_rtrs_post(struct ibtrs_rtrs_conn *rtrs, struct ib_send_wr *chain)
{
	struct ibtrs_rtrs_tx_completion *completion = &rtrs->tx_completions[next_place(rtrs)];
	struct ibtrs_link *link = rtrs->conn.link;
	struct ib_send_wr *last;
	unsigned int length = 1;

	lockdep_assert_held(&rtrs->conn.lock);
	for (last = chain; last->next; last = last->next)
		length++;
	rtrs->posted += length;
	*completion = (struct ibtrs_rtrs_tx_completion){ { ibtrs_rtrs_sent }, rtrs->posted };
	last->wr_cqe = &completion->cqe;
	last->send_flags |= IB_SEND_SIGNALED;

	ibtrs_conn_note(&rtrs->conn, IBTRS_CONN_SPOKE);
	ibtrs_link_count(link, IBTRS_STAT_WORK_REQUESTS, length);
	ibtrs_link_count(link, IBTRS_STAT_DOORBELLS, 1);
	if (last->opcode == IB_WR_RDMA_WRITE_WITH_IMM || last->opcode == IB_WR_SEND_WITH_IMM)
		ibtrs_link_count(link, IBTRS_STAT_FRAMES_SENT, 1);
	if (ib_post_send(ibtrs_rdma_conn(&rtrs->conn)->qp, chain, NULL))
		ibtrs_link_fail(link, -ECONNRESET, "the connection broke");
	return rtrs->posted;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_post, IBTRS_NAMESPACE);

u32 ibtrs_rtrs_post_greeting(struct ibtrs_rtrs_conn *rtrs)
{
	struct ib_sge sge = give_to_device(rtrs, &rtrs->own_greeting, 0, rtrs->own_greeting.size);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };

	return ibtrs_rtrs_post(rtrs, &wr);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_post_greeting, IBTRS_NAMESPACE);

static void post_empty_write(struct ibtrs_rtrs_conn *rtrs, enum ib_wr_opcode opcode, u32 immediate)
{
	struct ib_rdma_wr wr = { .wr.opcode = opcode, .wr.ex.imm_data = cpu_to_be32(immediate) };

	ibtrs_rtrs_post(rtrs, &wr.wr);
}

/* While anything is unanswered, its answer serves as well as a new heartbeat's. */
static void beat(struct ibtrs_rtrs_conn *rtrs)
{
	clear_bit(IBTRS_CONN_HEARTBEAT_DUE, &rtrs->conn.flags);
	if (rtrs->conn.index) {
		if (ibtrs_rtrs_has_completed(rtrs, rtrs->posted))
			post_empty_write(rtrs, IB_WR_RDMA_WRITE, 0);
	} else if (!rtrs->ping_sent) {
		rtrs->ping_sent = ktime_get();
		post_empty_write(rtrs, IB_WR_RDMA_WRITE_WITH_IMM, rtrs_immediate(RTRS_PING, 0));
	}
}

void ibtrs_rtrs_flush(struct ibtrs_rtrs_conn *rtrs)
{
	if (!ibtrs_conn_usable(&rtrs->conn))
		return;
	if (rtrs->pong_due && ibtrs_rtrs_has_room(rtrs, 1)) {
		rtrs->pong_due = false;
		post_empty_write(rtrs, IB_WR_RDMA_WRITE_WITH_IMM, rtrs_immediate(RTRS_PONG, 0));
	}
	if (test_bit(IBTRS_CONN_HEARTBEAT_DUE, &rtrs->conn.flags) && ibtrs_rtrs_has_room(rtrs, 1))
		beat(rtrs);
	rtrs->ops->fill(rtrs);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_flush, IBTRS_NAMESPACE);

static void ibtrs_rtrs_polled(struct ibtrs_conn *conn)
{
	struct ibtrs_rtrs_conn *rtrs = ibtrs_conn_rtrs(conn);

	rtrs->ops->polled(rtrs);
	spin_lock(&conn->lock);
	ibtrs_rtrs_flush(rtrs);
	spin_unlock(&conn->lock);
}

static const struct ibtrs_conn_ops conn_ops = { .polled = ibtrs_rtrs_polled };

void ibtrs_rtrs_init(struct ibtrs_rtrs_conn *rtrs, struct ibtrs_link *link, unsigned int index,
		     const struct ibtrs_rtrs_ops *ops)
{
	ibtrs_conn_init(&rtrs->conn, link, index, &conn_ops);
	ibtrs_rdma_conn(&rtrs->conn)->rnr_retry_count = RNR_FOR_EVER;
	rtrs->ops = ops;
	rtrs->on_greeting.done = ibtrs_rtrs_greeted;
	rtrs->on_receive.done = ibtrs_rtrs_received;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_init, IBTRS_NAMESPACE);

/* After an error from this or the next two, the link has failed. */
int ibtrs_rtrs_create(struct ibtrs_rtrs_conn *rtrs, const struct ibtrs_rtrs_shape *shape)
{
	struct ibtrs_link *link = rtrs->conn.link;
	struct ib_qp_cap cap = {
		.max_send_wr = shape->send_wrs,
		.max_recv_wr = shape->receives + 1,
		.max_send_sge = shape->send_sges,
		.max_recv_sge = 1,
	};

	rtrs->shape = *shape;
	rtrs->tx_completions = kcalloc(shape->send_wrs, sizeof(*rtrs->tx_completions), GFP_KERNEL);
	if (!rtrs->tx_completions)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");
	return init_buffer(&rtrs->inbox, link, shape->receives * shape->receive_size,
			   DMA_FROM_DEVICE) ?:
	       init_buffer(&rtrs->outbox, link, shape->send_wrs * shape->send_size,
			   DMA_TO_DEVICE) ?:
	       ibtrs_rdma_create_qp(&rtrs->conn, &cap);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_create, IBTRS_NAMESPACE);

/* On connection 0, before any other receive is posted. */
int ibtrs_rtrs_expect_greeting(struct ibtrs_rtrs_conn *rtrs, size_t own_size, size_t peer_size)
{
	struct ibtrs_link *link = rtrs->conn.link;

	return init_buffer(&rtrs->own_greeting, link, own_size, DMA_TO_DEVICE) ?:
	       init_buffer(&rtrs->peer_greeting, link, peer_size, DMA_FROM_DEVICE) ?:
	       post_receive(rtrs, &rtrs->on_greeting,
			    give_to_device(rtrs, &rtrs->peer_greeting, 0, peer_size));
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_expect_greeting, IBTRS_NAMESPACE);

/* Before the peer has reason to send. One that does all the same only confuses its own payloads. */
int ibtrs_rtrs_post_receives(struct ibtrs_rtrs_conn *rtrs)
{
	unsigned int i;
	int err = 0;

	for (i = 0; !err && i < rtrs->shape.receives; i++)
		err = post_inbox(rtrs, i);
	return err;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_post_receives, IBTRS_NAMESPACE);

/* Frees the buffers of a connection that is closed. */
void ibtrs_rtrs_free(struct ibtrs_rtrs_conn *rtrs)
{
	free_buffer(&rtrs->peer_greeting, rtrs->conn.link);
	free_buffer(&rtrs->own_greeting, rtrs->conn.link);
	free_buffer(&rtrs->outbox, rtrs->conn.link);
	free_buffer(&rtrs->inbox, rtrs->conn.link);
	kfree(rtrs->tx_completions);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rtrs_free, IBTRS_NAMESPACE);
