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

#define IBTRS_RDMA_READ_ACCESS	(IB_ACCESS_REMOTE_WRITE | IB_ACCESS_LOCAL_WRITE)
#define IBTRS_RDMA_WRITE_ACCESS	IB_ACCESS_REMOTE_READ

enum ibtrs_rdma_key_state {
	IBTRS_RDMA_KEY_INVALID,
	IBTRS_RDMA_KEY_VALID,
	IBTRS_RDMA_KEY_INVALIDATING,
	IBTRS_RDMA_KEY_KEPT,	/* valid, and may stay so: it covers only the buffer */
};

struct ibtrs_rdma_registration {
	struct list_head entry;
	struct ibtrs_rdma_pool *pool;
	struct ib_mr *mr;
	struct ibtrs_exposure *exposure;	/* that is mapped, or NULL */
	enum ibtrs_rdma_key_state key_state;
	u32 frame;				/* what must complete before its pages are free */
	struct ib_reg_wr wr;
	struct ib_cqe invalidated;
	struct ibtrs_rdma_registration *earlier;	/* for which that stands too */

	/* For a mapper that copies. */
	u8 *buffer;
	struct scatterlist *sg;
	unsigned int pages_kept_mapped;
};

struct ibtrs_rdma_mapper {
	bool keeps_keys;
	unsigned int pool_divisor;		/* for one whose registrations cost much memory */
	/* Optional. After an error the link has failed. */
	int (*init)(struct ibtrs_rdma_registration *registration, struct ibtrs_link *link);
	/* Map the data, and set its address. -ENOMEM may pass, and -EIO will not. */
	int (*map)(struct ibtrs_rdma_registration *registration, struct ibtrs_link *link,
		   struct ibtrs_exposure *data);
	/* The server has said that it wrote @received bytes. */
	void (*unmap)(struct ibtrs_rdma_registration *registration, struct ibtrs_exposure *data,
		      u32 received);
};

struct ibtrs_rdma_pool {
	const struct ibtrs_rdma_mapper *mapper;
	struct ibtrs_rdma_registration *all;
	unsigned int size;
	unsigned int max_pages;
	struct list_head free;
	unsigned int nr_free;
	bool depleted;
};

/* Under the connection's lock. */
struct ibtrs_rdma_pools {
	struct ibtrs_rdma_pool small;
	struct ibtrs_rdma_pool large;
	struct ibtrs_rdma_registration *last_invalidation;	/* among the deferred work */
};

/* registration.c */
int ibtrs_rdma_pools_init(struct ibtrs_conn *conn, unsigned int small, unsigned int large);
void ibtrs_rdma_pools_unmap(struct ibtrs_conn *conn);
void ibtrs_rdma_pools_free(struct ibtrs_conn *conn);
int ibtrs_rdma_register(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure);
struct ib_send_wr *ibtrs_rdma_open_key(struct ibtrs_exposure *exposure, int access);
struct ib_send_wr *ibtrs_rdma_invalidate(struct ibtrs_rdma_registration *registration,
					 struct ibtrs_rdma_registration *earlier);
int ibtrs_rdma_expose(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure);
bool ibtrs_rdma_revoke(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure);
void ibtrs_rdma_unexpose(struct ibtrs_exposure *exposure, u32 received);

/* mapper.c */
const struct ibtrs_rdma_mapper *ibtrs_rdma_mapper_for(const struct ibtrs_link *link);
void ibtrs_rdma_free_buffer(struct ibtrs_rdma_registration *registration, struct ib_device *device);

/* Each may have a registration and an invalidation on the send queue. */
static inline unsigned int ibtrs_rdma_pools_wrs(const struct ibtrs_rdma_pools *pools)
{
	return 2 * (pools->small.size + pools->large.size);
}

/* Whether the server can still reach the request's own pages with its key. */
static inline bool ibtrs_rdma_is_exposed(const struct ibtrs_rdma_registration *registration)
{
	return registration->key_state == IBTRS_RDMA_KEY_VALID ||
	       registration->key_state == IBTRS_RDMA_KEY_INVALIDATING;
}

#endif
