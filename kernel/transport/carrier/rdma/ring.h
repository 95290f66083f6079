/* SPDX-License-Identifier: GPL-2.0 */
/* A connection's frame buffers, which stay mapped for as long as it lives. */
#ifndef IBTRS_RDMA_RING_H
#define IBTRS_RDMA_RING_H

#include "domain.h"

struct ibtrs_rdma_buffer;
struct ibtrs_rdma_tx_completion;

struct ibtrs_rdma_ring {
	struct ibtrs_rdma_buffer *buffers;
	unsigned int size;
	enum dma_data_direction direction;
};

struct ibtrs_rdma_rings {
	struct ibtrs_rdma_ring recv;
	struct ibtrs_rdma_ring send;
	struct ib_recv_wr *to_repost;		/* the poll's own */

	/* Under the connection's lock. */
	unsigned int next_buffer;
	struct ibtrs_rdma_tx_completion *completions;
	unsigned int nr_completions;
	unsigned int next_completion;
};

int ibtrs_rdma_rings_init(struct ibtrs_conn *conn, const struct ibtrs_conn_shape *shape);
int ibtrs_rdma_post_receives(struct ibtrs_conn *conn);
void ibtrs_rdma_refill(struct ibtrs_conn *conn);
void ibtrs_rdma_send(struct ibtrs_conn *conn, const struct ibtrs_send *send);
void ibtrs_rdma_rings_free(struct ibtrs_conn *conn);

#endif
