/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A connection's registrations. Each shows the server one request's data at a time.
 *
 * Most devices get the request's own pages, under a fresh key. The others have a mapper that
 * copies some or all of the data through a buffer of the registration's.
 */
#ifndef IBTRS_RDMA_REGISTRATION_H
#define IBTRS_RDMA_REGISTRATION_H

#include "mr.h"
#include "transport/client/request.h"

#define IBTRS_CLT_READ_ACCESS	(IB_ACCESS_REMOTE_WRITE | IB_ACCESS_LOCAL_WRITE)
#define IBTRS_CLT_WRITE_ACCESS	IB_ACCESS_REMOTE_READ

enum ibtrs_clt_key_state {
	IBTRS_CLT_KEY_INVALID,
	IBTRS_CLT_KEY_VALID,
	IBTRS_CLT_KEY_INVALIDATING,
	IBTRS_CLT_KEY_KEPT,	/* valid, and may stay so: it covers only the buffer */
};

struct ibtrs_clt_registration {
	struct list_head entry;
	struct ibtrs_clt_mr_pool *pool;
	struct ib_mr *mr;
	struct ibtrs_clt_request *request;	/* whose data is mapped, or NULL */
	u64 address;				/* of that data, under the key */
	enum ibtrs_clt_key_state key_state;
	u32 frame;				/* what must complete before its pages are free */
	struct ib_reg_wr wr;
	struct ib_cqe invalidated;
	struct ibtrs_clt_registration *earlier;	/* for which that stands too */

	/* For a mapper that copies. */
	u8 *buffer;
	struct scatterlist *sg;
	unsigned int pages_kept_mapped;
};

struct ibtrs_clt_mapper {
	bool keeps_keys;
	unsigned int pool_divisor;		/* for one whose registrations cost much memory */
	/* Optional. After an error the link has failed. */
	int (*init)(struct ibtrs_clt_registration *registration, struct ibtrs_link *link);
	/* Put the data behind it, and set its address. -ENOMEM may pass, and -EIO will not. */
	int (*map)(struct ibtrs_clt_registration *registration, struct ibtrs_link *link,
		   struct ibtrs_clt_tag *tag);
	/* The server has said that it wrote @received bytes. */
	void (*unmap)(struct ibtrs_clt_registration *registration, struct ibtrs_clt_tag *tag,
		      u32 received);
};

struct ibtrs_clt_mr_pool {
	const struct ibtrs_clt_mapper *mapper;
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
	struct list_head rejected;		/* requests that no registration can cover */
};

/* registration.c */
int ibtrs_clt_mr_pools_init(struct ibtrs_clt_mr_pools *pools, struct ibtrs_clt_link *link);
void ibtrs_clt_mr_pools_unmap(struct ibtrs_clt_mr_pools *pools);
void ibtrs_clt_mr_pools_free(struct ibtrs_clt_mr_pools *pools);
bool ibtrs_clt_has_its_share(struct ibtrs_clt_mr_pools *pools,
			     const struct ibtrs_clt_request *request);
bool ibtrs_clt_register(struct ibtrs_clt_mr_pools *pools, struct ibtrs_clt_request *request);
void ibtrs_clt_fail_rejected(struct ibtrs_clt_mr_pools *pools, struct ibtrs_conn *conn);
struct ib_send_wr *ibtrs_clt_open_key(struct ibtrs_clt_registration *registration, int access);
struct ib_send_wr *ibtrs_clt_invalidate(struct ibtrs_clt_registration *registration,
					struct ibtrs_clt_registration *earlier);
void ibtrs_clt_unregister(struct ibtrs_clt_registration *registration);

/* mapper.c */
const struct ibtrs_clt_mapper *ibtrs_clt_mapper_for(const struct ibtrs_link *link);
void ibtrs_clt_free_buffer(struct ibtrs_clt_registration *registration, struct ib_device *device);

/* Each may have a registration and an invalidation on the send queue. */
static inline unsigned int ibtrs_clt_mr_pools_wrs(const struct ibtrs_clt_mr_pools *pools)
{
	return 2 * (pools->small.size + pools->large.size);
}

/* Whether the server can still reach the request's own pages with its key. */
static inline bool ibtrs_clt_is_exposed(const struct ibtrs_clt_registration *registration)
{
	return registration->key_state == IBTRS_CLT_KEY_VALID ||
	       registration->key_state == IBTRS_CLT_KEY_INVALIDATING;
}

#endif
