/* SPDX-License-Identifier: GPL-2.0 */
/* A connection's registrations. Each shows the server one request's pages, under a fresh key. */
#ifndef IBTRS_CLIENT_REGISTRATION_H
#define IBTRS_CLIENT_REGISTRATION_H

#include "request.h"

enum ibtrs_clt_key_state {
	IBTRS_CLT_KEY_INVALID,
	IBTRS_CLT_KEY_VALID,
	IBTRS_CLT_KEY_INVALIDATING,
};

struct ibtrs_clt_registration {
	struct list_head entry;
	struct ibtrs_clt_mr_pool *pool;
	struct ib_mr *mr;
	struct ibtrs_clt_request *request;	/* whose pages are mapped, or NULL */
	enum ibtrs_clt_key_state key_state;
	u32 frame;				/* what must complete before its pages are free */
	struct ib_reg_wr wr;
	struct ib_cqe invalidated;
	struct ibtrs_clt_registration *earlier;	/* for which that stands too */
};

struct ibtrs_clt_mr_pool {
	struct ibtrs_clt_registration *all;
	unsigned int size;
	unsigned int max_pages;
	struct list_head free;
	bool depleted;
};

/* Under the connection's lock. */
struct ibtrs_clt_mr_pools {
	struct ibtrs_clt_mr_pool small;
	struct ibtrs_clt_mr_pool large;
};

int ibtrs_clt_mr_pools_init(struct ibtrs_clt_mr_pools *pools, struct ibtrs_clt_link *link);
void ibtrs_clt_mr_pools_free(struct ibtrs_clt_mr_pools *pools);
struct ib_send_wr *ibtrs_clt_register(struct ibtrs_clt_mr_pools *pools, struct ibtrs_link *link,
				      struct ibtrs_clt_request *request);
struct ib_send_wr *ibtrs_clt_invalidate(struct ibtrs_clt_registration *registration,
					struct ibtrs_clt_registration *earlier);
void ibtrs_clt_unregister(struct ibtrs_clt_registration *registration);

/* Each may have a registration and an invalidation on the send queue. */
static inline unsigned int ibtrs_clt_mr_pools_wrs(const struct ibtrs_clt_mr_pools *pools)
{
	return 2 * (pools->small.size + pools->large.size);
}

#endif
