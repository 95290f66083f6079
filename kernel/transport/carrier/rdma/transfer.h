/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Moves the data of registered requests, in chunks that are set up with the connection. The
 * kernel's rdma_rw would do the same, but allocates for every transfer.
 *
 * A window bounds what is in flight, because heartbeats queue up behind it.
 */
#ifndef IBTRS_RDMA_TRANSFER_H
#define IBTRS_RDMA_TRANSFER_H

#include "domain.h"

#define IBTRS_RDMA_CHUNKS 16

struct ibtrs_rdma_chunk;

struct ibtrs_rdma_transfers {
	struct ibtrs_rdma_chunk *chunks[IBTRS_RDMA_CHUNKS];
	unsigned int chunk_pages;
	u32 longest_entry;		/* of a scatterlist */
	unsigned int write_sges;
	unsigned int read_sges;
	unsigned int wrs_per_chunk;
	u32 bytes_started;		/* under the connection's lock */

	/* Written by the poll alone. */
	u32 bytes_done;
	u32 window;
	unsigned long quickest;
};

int ibtrs_rdma_transfers_init(struct ibtrs_conn *conn);
void ibtrs_rdma_transfers_unmap(struct ibtrs_conn *conn);
void ibtrs_rdma_transfers_free(struct ibtrs_conn *conn);
bool ibtrs_rdma_transfer(struct ibtrs_conn *conn, struct ibtrs_transfer *transfer);

#endif
