// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/sizes.h>
#include <linux/slab.h>

#include "registration.h"

#define SMALL_PAGES (SZ_128K / PAGE_SIZE + 1)

static void on_invalidated(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_clt_registration *registration;

	registration = container_of(wc->wr_cqe, struct ibtrs_clt_registration, invalidated);
	for (; registration; registration = registration->earlier)
		registration->key_state = IBTRS_CLT_KEY_INVALID;
}

static int init_pool(struct ibtrs_clt_mr_pool *pool, struct ibtrs_link *link, unsigned int size,
		     unsigned int max_pages)
{
	int err = 0;

	INIT_LIST_HEAD(&pool->free);
	pool->mapper = ibtrs_clt_mapper_for(link);
	pool->max_pages = max_pages;
	size = DIV_ROUND_UP(size, pool->mapper->pool_divisor);
	pool->all = kvcalloc(size, sizeof(*pool->all), GFP_KERNEL);
	if (!pool->all)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");

	for (; !err && pool->size < size; pool->size++) {
		struct ibtrs_clt_registration *registration = &pool->all[pool->size];

		registration->mr = ibtrs_alloc_mr(link, max_pages);
		if (!registration->mr)
			return READ_ONCE(link->error);
		registration->pool = pool;
		registration->invalidated.done = on_invalidated;
		list_add_tail(&registration->entry, &pool->free);
		if (pool->mapper->init)
			err = pool->mapper->init(registration, link);
	}
	return err;
}

/* After an error the link has failed, and the pools must still be freed. */
int ibtrs_clt_mr_pools_init(struct ibtrs_clt_mr_pools *pools, struct ibtrs_clt_link *link)
{
	return init_pool(&pools->small, &link->base, ibtrs_clt_params.small_mr_pool.value,
			 min_t(unsigned int, SMALL_PAGES, link->max_pages)) ?:
	       init_pool(&pools->large, &link->base, ibtrs_clt_params.large_mr_pool.value,
			 link->max_pages);
}

static void unmap(struct ibtrs_clt_registration *registration, u32 received)
{
	registration->pool->mapper->unmap(registration, &registration->request->tag, received);
	registration->request->registration = NULL;
	registration->request = NULL;
}

static void unmap_pool(struct ibtrs_clt_mr_pool *pool)
{
	unsigned int i;

	for (i = 0; i < pool->size; i++) {
		if (pool->all[i].request)
			unmap(&pool->all[i], 0);
	}
}

/* The link's queue pairs must all be gone, so that no key is of any use. */
void ibtrs_clt_mr_pools_unmap(struct ibtrs_clt_mr_pools *pools)
{
	unmap_pool(&pools->large);
	unmap_pool(&pools->small);
}

static void free_pool(struct ibtrs_clt_mr_pool *pool)
{
	while (pool->size) {
		struct ibtrs_clt_registration *registration = &pool->all[--pool->size];
		struct ib_device *device = registration->mr->device;

		ib_dereg_mr(registration->mr);
		ibtrs_clt_free_buffer(registration, device);
	}
	kvfree(pool->all);
}

/* Slow, since each registration is a command to an adapter's firmware. */
void ibtrs_clt_mr_pools_free(struct ibtrs_clt_mr_pools *pools)
{
	free_pool(&pools->large);
	free_pool(&pools->small);
}

static struct ibtrs_clt_mr_pool *pool_for(struct ibtrs_clt_mr_pools *pools,
					  const struct ibtrs_clt_request *request)
{
	bool small = ibtrs_clt_pages_touched(&request->tag) <= pools->small.max_pages;

	return small ? &pools->small : &pools->large;
}

/* Whether a request must wait for one of its group's to end, and let other groups pass. */
bool ibtrs_clt_has_its_share(struct ibtrs_clt_mr_pools *pools,
			     const struct ibtrs_clt_request *request)
{
	const struct ibtrs_clt_group *group = request->tag.group;
	unsigned int i, held = 0, free = 0;
	struct ibtrs_clt_mr_pool *pool;

	if (!group || !READ_ONCE(group->leaves_room))
		return false;
	pool = pool_for(pools, request);
	for (i = 0; i < pool->size; i++) {
		const struct ibtrs_clt_request *holder = pool->all[i].request;

		free += !holder;
		held += holder && holder->tag.group == group;
	}
	return held && held >= free;
}

static struct ibtrs_clt_registration *take(struct ibtrs_clt_mr_pools *pools,
					   struct ibtrs_clt_request *request)
{
	struct ibtrs_clt_mr_pool *pool = pool_for(pools, request);
	struct ibtrs_link *link = request->conn->link;
	bool small = pool == &pools->small;
	bool was_depleted = pool->depleted;

	pool->depleted = list_empty(&pool->free);
	if (!pool->depleted)
		return list_first_entry(&pool->free, struct ibtrs_clt_registration, entry);
	if (!was_depleted)
		ibtrs_link_count(link, small ? IBTRS_STAT_SMALL_MR_DEPLETED :
					       IBTRS_STAT_LARGE_MR_DEPLETED, 1);
	return NULL;
}

/* The fault is the request's and not the link's, so the next poll fails that request alone. */
static void reject(struct ibtrs_clt_mr_pools *pools, struct ibtrs_clt_request *request)
{
	struct ibtrs_conn *conn = request->conn;

	pr_err_ratelimited("%s: a request fails, because %s cannot register its memory\n",
			   ibtrs_clt_name(request->session), conn->link->device->name);
	ibtrs_link_count(conn->link, IBTRS_STAT_REGISTRATION_FAILURES, 1);
	list_move_tail(&request->entry, &pools->rejected);
	if (!conn->caller_polls)
		ibtrs_conn_kick(conn);
}

/* From the poll, without the lock. */
void ibtrs_clt_fail_rejected(struct ibtrs_clt_mr_pools *pools, struct ibtrs_conn *conn)
{
	while (unlikely(!list_empty(&pools->rejected))) {
		struct ibtrs_clt_request *request;

		spin_lock(&conn->lock);
		request = list_first_entry_or_null(&pools->rejected, typeof(*request), entry);
		if (request)
			ibtrs_clt_dequeue(request);
		spin_unlock(&conn->lock);
		if (request)
			ibtrs_clt_fail(request, -EIO);
	}
}

/*
 * For a queued request. Returns false if it must wait, for a free registration or for room to map
 * it, or if it has been rejected and has left its queue.
 */
bool ibtrs_clt_register(struct ibtrs_clt_mr_pools *pools, struct ibtrs_clt_request *request)
{
	struct ibtrs_link *link = request->conn->link;
	struct ibtrs_clt_registration *registration;
	int err;

	registration = take(pools, request);
	if (!registration)
		return false;
	err = registration->pool->mapper->map(registration, link, &request->tag);
	if (unlikely(err)) {
		if (err == -ENOMEM)
			ibtrs_link_note_unmapped(link);
		else
			reject(pools, request);
		return false;
	}
	ibtrs_link_count(link, registration->pool == &pools->small ? IBTRS_STAT_SMALL_MR_USED :
								     IBTRS_STAT_LARGE_MR_USED, 1);
	list_del(&registration->entry);
	registration->request = request;
	request->registration = registration;
	return true;
}

/* Returns the work request to post ahead of the key's use, or NULL if a kept key serves again. */
struct ib_send_wr *ibtrs_clt_open_key(struct ibtrs_clt_registration *registration, int access)
{
	bool keep = registration->pool->mapper->keeps_keys;
	struct ib_mr *mr = registration->mr;

	if (registration->key_state == IBTRS_CLT_KEY_KEPT)
		return NULL;
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	registration->key_state = keep ? IBTRS_CLT_KEY_KEPT : IBTRS_CLT_KEY_VALID;
	registration->wr = (struct ib_reg_wr){
		.wr.opcode = IB_WR_REG_MR,
		.mr = mr,
		.key = mr->rkey,
		.access = keep ? IBTRS_CLT_READ_ACCESS | IBTRS_CLT_WRITE_ACCESS : access,
	};
	return &registration->wr.wr;
}

/*
 * For a key that the server has left valid. Returns the work request to post. @earlier is NULL, or
 * one that will be posted just before it, and which then shares its completion.
 */
struct ib_send_wr *ibtrs_clt_invalidate(struct ibtrs_clt_registration *registration,
					struct ibtrs_clt_registration *earlier)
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

/* Its request has been answered, and is no longer exposed. */
void ibtrs_clt_unregister(struct ibtrs_clt_registration *registration)
{
	unmap(registration, registration->request->result_size);
	/* At the tail, so that a key's eight bits take longest to come round again. */
	list_add_tail(&registration->entry, &registration->pool->free);
}
