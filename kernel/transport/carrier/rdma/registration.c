// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "conn.h"

#define SMALL_PAGES (SZ_128K / PAGE_SIZE + 1)

static void ibtrs_rdma_invalidated(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_rdma_registration *registration;

	registration = container_of(wc->wr_cqe, struct ibtrs_rdma_registration, invalidated);
	for (; registration; registration = registration->earlier)
		registration->key_state = IBTRS_RDMA_KEY_INVALID;
}

static int init_pool(struct ibtrs_rdma_pool *pool, struct ibtrs_link *link, unsigned int size,
		     unsigned int max_pages)
{
	int err = 0;

	INIT_LIST_HEAD(&pool->free);
	pool->mapper = ibtrs_rdma_mapper_for(link);
	pool->max_pages = max_pages;
	size = DIV_ROUND_UP(size, pool->mapper->pool_divisor);
	pool->all = kvcalloc(size, sizeof(*pool->all), GFP_KERNEL);
	if (!pool->all)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");

	for (; !err && pool->size < size; pool->size++) {
		struct ibtrs_rdma_registration *registration = &pool->all[pool->size];

		registration->mr = ibtrs_alloc_mr(link, max_pages);
		if (!registration->mr)
			return READ_ONCE(link->error);
		registration->pool = pool;
		registration->invalidated.done = ibtrs_rdma_invalidated;
		list_add_tail(&registration->entry, &pool->free);
		pool->nr_free++;
		if (pool->mapper->init)
			err = pool->mapper->init(registration, link);
	}
	return err;
}

/* After an error the link has failed, and the pools must still be freed. */
int ibtrs_rdma_pools_init(struct ibtrs_conn *conn, unsigned int small, unsigned int large)
{
	struct ibtrs_rdma_pools *pools = &ibtrs_rdma_conn(conn)->pools;
	struct ibtrs_link *link = conn->link;

	return init_pool(&pools->small, link, small, min_t(u32, SMALL_PAGES, link->max_pages)) ?:
	       init_pool(&pools->large, link, large, link->max_pages);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rdma_pools_init, IBTRS_NAMESPACE);

static void unmap(struct ibtrs_rdma_registration *registration, u32 received)
{
	registration->pool->mapper->unmap(registration, registration->exposure, received);
	registration->exposure->handle = NULL;
	registration->exposure = NULL;
}

static void unmap_pool(struct ibtrs_rdma_pool *pool)
{
	unsigned int i;

	for (i = 0; i < pool->size; i++) {
		if (pool->all[i].exposure)
			unmap(&pool->all[i], 0);
	}
}

/* The link's queue pairs must all be gone, so that no key is of any use. */
void ibtrs_rdma_pools_unmap(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_pools *pools = &ibtrs_rdma_conn(conn)->pools;

	unmap_pool(&pools->large);
	unmap_pool(&pools->small);
}

static void free_pool(struct ibtrs_rdma_pool *pool)
{
	while (pool->size) {
		struct ibtrs_rdma_registration *registration = &pool->all[--pool->size];
		struct ib_device *device = registration->mr->device;

		ib_dereg_mr(registration->mr);
		ibtrs_rdma_free_buffer(registration, device);
	}
	kvfree(pool->all);
}

void ibtrs_rdma_pools_free(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_pools *pools = &ibtrs_rdma_conn(conn)->pools;

	free_pool(&pools->large);
	free_pool(&pools->small);
}

static struct ibtrs_rdma_pool *pool_for(struct ibtrs_rdma_pools *pools,
					const struct ibtrs_exposure *exposure)
{
	bool small = ibtrs_pages_touched(exposure->sg, exposure->size) <= pools->small.max_pages;

	return small ? &pools->small : &pools->large;
}

static bool has_its_share(const struct ibtrs_rdma_pool *pool, const struct ibtrs_exposure *exposure)
{
	unsigned int i, held = 0;

	if (!exposure->leaves_room || 2 * pool->nr_free > pool->size)
		return false;
	for (i = 0; i < pool->size; i++)
		held += pool->all[i].exposure && pool->all[i].exposure->group == exposure->group;
	return held && held >= pool->nr_free;
}

/* Put the pages behind a registration, whose key is not open yet. Returns 0, -EAGAIN or -EIO. */
int ibtrs_rdma_register(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure)
{
	struct ibtrs_rdma_pools *pools = &ibtrs_rdma_conn(conn)->pools;
	struct ibtrs_rdma_pool *pool = pool_for(pools, exposure);
	struct ibtrs_rdma_registration *registration;
	struct ibtrs_link *link = conn->link;
	bool small = pool == &pools->small;
	int err;

	if (!pool->nr_free && !pool->depleted)
		ibtrs_link_count(link, small ? IBTRS_STAT_SMALL_MR_DEPLETED :
					       IBTRS_STAT_LARGE_MR_DEPLETED, 1);
	pool->depleted = !pool->nr_free;
	if (pool->depleted)
		return -EAGAIN;

	registration = list_first_entry(&pool->free, struct ibtrs_rdma_registration, entry);
	err = pool->mapper->map(registration, link, exposure);
	if (unlikely(err == -ENOMEM)) {
		ibtrs_rdma_note_unmapped(link);
		return -EAGAIN;
	}
	if (unlikely(err))
		return err;
	ibtrs_link_count(link, small ? IBTRS_STAT_SMALL_MR_USED : IBTRS_STAT_LARGE_MR_USED, 1);
	list_del(&registration->entry);
	pool->nr_free--;
	registration->exposure = exposure;
	exposure->handle = registration;
	return 0;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rdma_register, IBTRS_NAMESPACE);

/* Returns the work request to post ahead of the key's use, or NULL if a kept key serves again. */
struct ib_send_wr *ibtrs_rdma_open_key(struct ibtrs_exposure *exposure, int access)
{
	struct ibtrs_rdma_registration *registration = exposure->handle;
	bool keep = registration->pool->mapper->keeps_keys;
	struct ib_mr *mr = registration->mr;

	if (registration->key_state == IBTRS_RDMA_KEY_KEPT) {
		exposure->key = mr->rkey;
		return NULL;
	}
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	exposure->key = mr->rkey;
	registration->key_state = keep ? IBTRS_RDMA_KEY_KEPT : IBTRS_RDMA_KEY_VALID;
	registration->wr = (struct ib_reg_wr){
		.wr.opcode = IB_WR_REG_MR,
		.mr = mr,
		.key = mr->rkey,
		.access = keep ? IBTRS_RDMA_READ_ACCESS | IBTRS_RDMA_WRITE_ACCESS : access,
	};
	return &registration->wr.wr;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rdma_open_key, IBTRS_NAMESPACE);

/*
 * For a key that the server has left valid. Returns the work request to post. @earlier is NULL, or
 * one that will be posted just before it, and which then shares its completion.
 */
struct ib_send_wr *ibtrs_rdma_invalidate(struct ibtrs_rdma_registration *registration,
					 struct ibtrs_rdma_registration *earlier)
{
	if (earlier)
		earlier->wr.wr.send_flags = 0;
	registration->earlier = earlier;
	registration->wr.wr = (struct ib_send_wr){
		.wr_cqe = &registration->invalidated,
		.opcode = IB_WR_LOCAL_INV,
		.send_flags = IB_SEND_SIGNALED,
		.ex.invalidate_rkey = registration->mr->rkey,
	};
	return &registration->wr.wr;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rdma_invalidate, IBTRS_NAMESPACE);

int ibtrs_rdma_expose(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure)
{
	struct ibtrs_rdma_registration *registration;
	struct ib_send_wr *wr;
	int err;

	if (has_its_share(pool_for(&ibtrs_rdma_conn(conn)->pools, exposure), exposure))
		return -EDQUOT;
	err = ibtrs_rdma_register(conn, exposure);
	if (err)
		return err;
	wr = ibtrs_rdma_open_key(exposure, exposure->dir == IBTRS_WRITE ? IBTRS_RDMA_WRITE_ACCESS :
									  IBTRS_RDMA_READ_ACCESS);
	if (wr)
		ibtrs_rdma_defer(conn, wr);
	registration = exposure->handle;
	registration->frame = conn->frames_posted;
	return 0;
}

/* Until the frame that carried the key has completed, the device may repeat the registration. */
bool ibtrs_rdma_revoke(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure)
{
	struct ibtrs_rdma_pools *pools = &ibtrs_rdma_conn(conn)->pools;
	struct ibtrs_rdma_registration *registration = exposure->handle;

	if (exposure->revoked) {
		registration->key_state = IBTRS_RDMA_KEY_INVALID;
	} else if (registration->key_state == IBTRS_RDMA_KEY_VALID) {
		registration->key_state = IBTRS_RDMA_KEY_INVALIDATING;
		ibtrs_rdma_defer(conn, ibtrs_rdma_invalidate(registration,
							     pools->last_invalidation));
		pools->last_invalidation = registration;
	}
	return !ibtrs_rdma_is_exposed(registration) &&
	       (s32)(conn->frames_completed - registration->frame) > 0;
}

void ibtrs_rdma_unexpose(struct ibtrs_exposure *exposure, u32 received)
{
	struct ibtrs_rdma_registration *registration = exposure->handle;

	unmap(registration, received);
	/* At the tail, so that a key's eight bits take longest to come round again. */
	list_add_tail(&registration->entry, &registration->pool->free);
	registration->pool->nr_free++;
}
