/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The memory that an rtrs client writes its requests into: a chunk for each slot of the session,
 * made of single pages. Each path shows it to the client through registrations of its own.
 */
#ifndef IBTRS_RTRS_CHUNKS_H
#define IBTRS_RTRS_CHUNKS_H

#include <linux/sizes.h>

#include "transport/carrier/rdma/mr.h"
#include "transport/server/slot.h"

/* As a mainline server has them by default, so that its clients can be moved here. */
#define IBTRS_SRV_CHUNK_SIZE		SZ_128K
#define IBTRS_SRV_CHUNK_HEADER_SIZE	SZ_4K
#define IBTRS_SRV_CHUNK_PAGES		DIV_ROUND_UP(IBTRS_SRV_CHUNK_SIZE, PAGE_SIZE)

/* One path's view of one chunk. */
struct ibtrs_srv_view {
	struct ib_mr *mr;		/* the client's */
	struct ib_mr *source;		/* stays valid, since a read's data may be sent again */
	bool mapped;
	atomic_t in_use;		/* from a request's arrival until its reply */

	/* For the connection on which it is in use. */
	struct list_head entry;
	u32 offset;			/* of the request's description */
	u32 mark;			/* of its key's invalidation */
	bool wants_invalidation;

	struct scatterlist sg[IBTRS_SRV_CHUNK_PAGES];
};

int ibtrs_srv_chunks_reserve(struct ibtrs_srv_session *session);
void ibtrs_srv_chunks_free(struct ibtrs_srv_session *session);

int ibtrs_srv_view_init(struct ibtrs_srv_view *view, struct ibtrs_link *link, struct page **pages);
void ibtrs_srv_view_free(struct ibtrs_srv_view *view, struct ibtrs_link *link);
struct ib_reg_wr ibtrs_srv_view_open(struct ibtrs_srv_view *view);
struct ib_reg_wr ibtrs_srv_view_open_source(struct ibtrs_srv_view *view);

#endif
