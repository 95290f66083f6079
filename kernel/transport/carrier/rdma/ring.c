// SPDX-License-Identifier: GPL-2.0
#include <linux/gfp.h>
#include <linux/slab.h>

#include "conn.h"
#include "wire/frame.h"

/*
 * Some adapters receive into one piece only, so a buffer is contiguous. The frame size is the most
 * that the page allocator still treats as an ordinary request.
 */
static_assert(IBTRS_FRAME_SIZE <= PAGE_SIZE << PAGE_ALLOC_COSTLY_ORDER);

struct ibtrs_rdma_buffer {
	struct ib_cqe cqe;
	u8 *data;
	struct ib_sge sge;
	struct ib_recv_wr recv_wr;
};

/* Apart from the frame's buffer, which may carry a later frame by the time that this completes. */
struct ibtrs_rdma_tx_completion {
	struct ib_cqe cqe;
	u32 frame;
};

static void ibtrs_rdma_received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_rdma_buffer *buffer = container_of(wc->wr_cqe, typeof(*buffer), cqe);
	u32 size = min_t(u32, wc->byte_len, IBTRS_FRAME_SIZE);
	struct ibtrs_conn *conn = cq->cq_context;
	struct ibtrs_rdma_rings *rings = &ibtrs_rdma_conn(conn)->rings;

	ibtrs_conn_note(conn, IBTRS_CONN_HEARD);
	ib_dma_sync_single_for_cpu(cq->device, buffer->sge.addr, size, DMA_FROM_DEVICE);
	conn->ops->received(conn, buffer->data, wc->byte_len,
			    wc->wc_flags & IB_WC_WITH_INVALIDATE ? &wc->ex.invalidate_rkey : NULL);
	ib_dma_sync_single_for_device(cq->device, buffer->sge.addr, size, DMA_FROM_DEVICE);

	buffer->recv_wr.next = rings->to_repost;
	rings->to_repost = &buffer->recv_wr;
}

void ibtrs_rdma_refill(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	if (ib_post_recv(rdma->qp, rdma->rings.to_repost, NULL))
		ibtrs_link_fail(conn->link, -ECONNRESET, "the connection broke");
	rdma->rings.to_repost = NULL;
}

static void ibtrs_rdma_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_rdma_tx_completion *done = container_of(wc->wr_cqe, typeof(*done), cqe);
	struct ibtrs_conn *conn = cq->cq_context;

	/* Sends complete in order, so this one stands for the unsignalled ones before it. */
	WRITE_ONCE(conn->frames_completed, done->frame + 1);
	ibtrs_progress_end(&conn->sending, 1);
}

void ibtrs_rdma_send(struct ibtrs_conn *conn, const struct ibtrs_send *send)
{
	struct ibtrs_rdma_rings *rings = &ibtrs_rdma_conn(conn)->rings;
	struct ibtrs_rdma_tx_completion *done = &rings->completions[rings->next_completion];
	struct ibtrs_rdma_buffer *buffer = &rings->send.buffers[rings->next_buffer];
	struct ib_send_wr wr = {
		.wr_cqe = &done->cqe,
		.sg_list = &buffer->sge,
		.num_sge = 1,
		.opcode = send->revokes ? IB_WR_SEND_WITH_INV : IB_WR_SEND,
		.ex.invalidate_rkey = send->revoked_key,
	};

	*done = (struct ibtrs_rdma_tx_completion){ { ibtrs_rdma_sent }, conn->frames_posted++ };
	if (send->signalled) {
		wr.send_flags = IB_SEND_SIGNALED;
		ibtrs_progress_begin(&conn->sending, 1);
	}
	if (++rings->next_buffer == rings->send.size)
		rings->next_buffer = 0;
	if (++rings->next_completion == rings->nr_completions)
		rings->next_completion = 0;
	conn->frame = rings->send.buffers[rings->next_buffer].data;

	buffer->sge.length = send->size;
	ib_dma_sync_single_for_device(ibtrs_rdma_device(conn->link), buffer->sge.addr, send->size,
				      DMA_TO_DEVICE);
	ibtrs_rdma_defer(conn, &wr);
	ibtrs_rdma_push(conn);
}

static int init_buffer(struct ibtrs_rdma_buffer *buffer, struct ibtrs_link *link,
		       enum dma_data_direction direction)
{
	struct ib_device *device = ibtrs_rdma_device(link);

	/* Zeroed, because the padding between payloads is sent as it is. */
	buffer->data = kzalloc_node(IBTRS_FRAME_SIZE, GFP_KERNEL | __GFP_NOWARN,
				    ibdev_to_node(device));
	if (!buffer->data)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");
	buffer->sge.addr = ib_dma_map_single(device, buffer->data, IBTRS_FRAME_SIZE, direction);
	if (ib_dma_mapping_error(device, buffer->sge.addr)) {
		kfree(buffer->data);
		return ibtrs_rdma_unmappable(link);
	}
	buffer->cqe.done = ibtrs_rdma_received;
	buffer->sge.length = IBTRS_FRAME_SIZE;
	buffer->sge.lkey = ibtrs_rdma_lkey(link);
	buffer->recv_wr.wr_cqe = &buffer->cqe;
	buffer->recv_wr.sg_list = &buffer->sge;
	buffer->recv_wr.num_sge = 1;
	return 0;
}

static int init_ring(struct ibtrs_rdma_ring *ring, struct ibtrs_link *link, unsigned int size,
		     enum dma_data_direction direction)
{
	ring->direction = direction;
	ring->buffers = kvcalloc(size, sizeof(*ring->buffers), GFP_KERNEL);
	if (!ring->buffers)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");
	for (; ring->size < size; ring->size++) {
		if (init_buffer(&ring->buffers[ring->size], link, direction))
			return -ENOMEM;
	}
	return 0;
}

/* After an error the link has failed, and the rings must still be freed. */
int ibtrs_rdma_rings_init(struct ibtrs_conn *conn, const struct ibtrs_conn_shape *shape)
{
	struct ibtrs_rdma_rings *rings = &ibtrs_rdma_conn(conn)->rings;
	int err;

	rings->nr_completions = shape->max_uncompleted;
	rings->completions = kcalloc(rings->nr_completions, sizeof(*rings->completions),
				     GFP_KERNEL);
	if (!rings->completions)
		return ibtrs_link_fail(conn->link, -ENOMEM, "out of memory");
	err = init_ring(&rings->recv, conn->link, shape->recv_frames, DMA_FROM_DEVICE) ?:
	      init_ring(&rings->send, conn->link, shape->send_frames, DMA_TO_DEVICE);
	if (!err)
		conn->frame = rings->send.buffers[0].data;
	return err;
}

int ibtrs_rdma_post_receives(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);
	unsigned int i;
	int err = 0;

	for (i = 0; !err && i < rdma->rings.recv.size; i++)
		err = ib_post_recv(rdma->qp, &rdma->rings.recv.buffers[i].recv_wr, NULL);
	if (err)
		ibtrs_link_fail(conn->link, err, "could not post a buffer: %pe", ERR_PTR(err));
	return err;
}

static void free_ring(struct ibtrs_rdma_ring *ring, struct ibtrs_link *link)
{
	while (ring->size) {
		struct ibtrs_rdma_buffer *buffer = &ring->buffers[--ring->size];

		ib_dma_unmap_single(ibtrs_rdma_device(link), buffer->sge.addr, IBTRS_FRAME_SIZE,
				    ring->direction);
		kfree(buffer->data);
	}
	kvfree(ring->buffers);
}

void ibtrs_rdma_rings_free(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_rings *rings = &ibtrs_rdma_conn(conn)->rings;

	free_ring(&rings->send, conn->link);
	free_ring(&rings->recv, conn->link);
	kfree(rings->completions);
}
