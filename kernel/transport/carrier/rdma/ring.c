// SPDX-License-Identifier: GPL-2.0
#include <linux/gfp.h>
#include <linux/slab.h>

#include "ring.h"
#include "wire/frame.h"

/*
 * Some adapters receive into one piece only, so a buffer is contiguous. The frame size is the most
 * that the page allocator still treats as an ordinary request.
 */
static_assert(IBTRS_FRAME_SIZE <= PAGE_SIZE << PAGE_ALLOC_COSTLY_ORDER);

static int init_buffer(struct ibtrs_buffer *buffer, struct ibtrs_link *link,
		       enum dma_data_direction direction)
{
	/* Zeroed, because the padding between payloads is sent as it is. */
	buffer->data = kzalloc_node(IBTRS_FRAME_SIZE, GFP_KERNEL | __GFP_NOWARN,
				    ibdev_to_node(link->device));
	if (!buffer->data)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");
	buffer->sge.addr = ib_dma_map_single(link->device, buffer->data, IBTRS_FRAME_SIZE,
					     direction);
	if (ib_dma_mapping_error(link->device, buffer->sge.addr)) {
		kfree(buffer->data);
		return ibtrs_link_unmappable(link);
	}
	buffer->sge.length = IBTRS_FRAME_SIZE;
	buffer->sge.lkey = link->pd->local_dma_lkey;
	buffer->recv_wr.wr_cqe = &buffer->cqe;
	buffer->recv_wr.sg_list = &buffer->sge;
	buffer->recv_wr.num_sge = 1;
	return 0;
}

/* After an error the link has failed, and the ring must still be freed. */
int ibtrs_ring_init(struct ibtrs_ring *ring, struct ibtrs_link *link, unsigned int size,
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

void ibtrs_ring_free(struct ibtrs_ring *ring, struct ib_device *device)
{
	while (ring->size) {
		struct ibtrs_buffer *buffer = &ring->buffers[--ring->size];

		ib_dma_unmap_single(device, buffer->sge.addr, IBTRS_FRAME_SIZE, ring->direction);
		kfree(buffer->data);
	}
	kvfree(ring->buffers);
	ring->buffers = NULL;
}
