/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Moves the data of registered requests, in chunks that are set up with the connection. The
 * kernel's rdma_rw would do the same, but allocates for every transfer.
 *
 * A window bounds what is in flight, because heartbeats queue up behind it.
 */
#ifndef IBTRS_RDMA_TRANSFER_H
#define IBTRS_RDMA_TRANSFER_H

#include "transport/proto/channel.h"
#include "transport/server/slot.h"

#define IBTRS_SRV_CHUNKS 16

struct ibtrs_srv_chunk;

struct ibtrs_srv_transfer_ctx {
	struct ibtrs_channel *channel;
	struct ibtrs_srv_chunk *chunks[IBTRS_SRV_CHUNKS];
	unsigned int chunk_pages;
	unsigned int write_sges;
	unsigned int read_sges;
	unsigned int wrs_per_chunk;

	/* Under the connection's lock. */
	unsigned int chunks_started;
	u32 bytes_started;

	/* Written by the poll alone. Chunks complete in order. */
	unsigned int chunks_done;
	u32 bytes_done;
	u32 window;
	unsigned long quickest;
};

int ibtrs_srv_transfer_init(struct ibtrs_srv_transfer_ctx *ctx, struct ibtrs_channel *channel);
void ibtrs_srv_transfer_unmap(struct ibtrs_srv_transfer_ctx *ctx);
void ibtrs_srv_transfer_free(struct ibtrs_srv_transfer_ctx *ctx);
bool ibtrs_srv_transfer(struct ibtrs_srv_transfer_ctx *ctx, struct ibtrs_srv_slot *slot);

/* Whether a completion is still to come. Under the connection's lock. */
static inline bool ibtrs_srv_transfer_is_busy(const struct ibtrs_srv_transfer_ctx *ctx)
{
	return ctx->chunks_started != READ_ONCE(ctx->chunks_done);
}

#endif
