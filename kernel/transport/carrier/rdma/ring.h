/* SPDX-License-Identifier: GPL-2.0 */
/* A ring of frame buffers, mapped for one device for as long as the ring lives. */
#ifndef IBTRS_RDMA_RING_H
#define IBTRS_RDMA_RING_H

#include "transport/common/link.h"

struct ibtrs_buffer {
	struct ib_cqe cqe;
	u8 *data;
	struct ib_sge sge;
	struct ib_recv_wr recv_wr;
};

struct ibtrs_ring {
	struct ibtrs_buffer *buffers;
	unsigned int size;
	enum dma_data_direction direction;
};

int ibtrs_ring_init(struct ibtrs_ring *ring, struct ibtrs_link *link, unsigned int size,
		    enum dma_data_direction direction);
void ibtrs_ring_free(struct ibtrs_ring *ring, struct ib_device *device);

#endif
