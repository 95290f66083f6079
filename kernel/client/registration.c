// SPDX-License-Identifier: GPL-2.0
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
	INIT_LIST_HEAD(&pool->free);
	pool->max_pages = max_pages;
	pool->all = kvcalloc(size, sizeof(*pool->all), GFP_KERNEL);
	if (!pool->all)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");

	for (; pool->size < size; pool->size++) {
		struct ibtrs_clt_registration *registration = &pool->all[pool->size];
		struct ib_mr *mr = ib_alloc_mr(link->pd, IB_MR_TYPE_MEM_REG, max_pages);

		if (IS_ERR(mr))
			return ibtrs_link_fail(link, PTR_ERR(mr),
					       "could not make a memory registration: %pe", mr);
		registration->mr = mr;
		registration->pool = pool;
		registration->invalidated.done = on_invalidated;
		list_add_tail(&registration->entry, &pool->free);
	}
	return 0;
}

/* After an error the link has failed, and the pools must still be freed. */
int ibtrs_clt_mr_pools_init(struct ibtrs_clt_mr_pools *pools, struct ibtrs_clt_link *link)
{
	return init_pool(&pools->small, &link->base, ibtrs_clt_params.small_mr_pool.value,
			 min_t(unsigned int, SMALL_PAGES, link->max_pages)) ?:
	       init_pool(&pools->large, &link->base, ibtrs_clt_params.large_mr_pool.value,
			 link->max_pages);
}

static enum dma_data_direction direction(const struct ibtrs_clt_tag *tag)
{
	return tag->dir == IBTRS_WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
}

static void unmap(struct ib_device *device, struct ibtrs_clt_request *request)
{
	ib_dma_unmap_sg(device, request->tag.sg, request->tag.nr_sg, direction(&request->tag));
	request->registration = NULL;
}

static void free_pool(struct ibtrs_clt_mr_pool *pool)
{
	while (pool->size) {
		struct ibtrs_clt_registration *registration = &pool->all[--pool->size];
		struct ib_device *device = registration->mr->device;

		ib_dereg_mr(registration->mr);
		if (registration->request)
			unmap(device, registration->request);
	}
	kvfree(pool->all);
}

/* The queue pair must be gone. */
void ibtrs_clt_mr_pools_free(struct ibtrs_clt_mr_pools *pools)
{
	free_pool(&pools->large);
	free_pool(&pools->small);
}

static struct ibtrs_clt_registration *take(struct ibtrs_clt_mr_pools *pools,
					   struct ibtrs_link *link, unsigned int pages)
{
	bool small = pages <= pools->small.max_pages;
	struct ibtrs_clt_mr_pool *pool = small ? &pools->small : &pools->large;
	bool was_depleted = pool->depleted;

	pool->depleted = list_empty(&pool->free);
	if (!pool->depleted) {
		ibtrs_link_count(link, small ? IBTRS_STAT_SMALL_MR_USED : IBTRS_STAT_LARGE_MR_USED,
				 1);
		return list_first_entry(&pool->free, struct ibtrs_clt_registration, entry);
	}
	if (!was_depleted)
		ibtrs_link_count(link, small ? IBTRS_STAT_SMALL_MR_DEPLETED :
					       IBTRS_STAT_LARGE_MR_DEPLETED, 1);
	return NULL;
}

/* Returns the work request to post, or NULL if none is free or the link has failed. */
struct ib_send_wr *ibtrs_clt_register(struct ibtrs_clt_mr_pools *pools, struct ibtrs_link *link,
				      struct ibtrs_clt_request *request)
{
	struct ibtrs_clt_registration *registration;
	struct ibtrs_clt_tag *tag = &request->tag;
	struct ib_mr *mr;
	int mapped;

	registration = take(pools, link, ibtrs_clt_pages_touched(tag));
	if (!registration)
		return NULL;
	mr = registration->mr;
	mapped = ib_dma_map_sg(link->device, tag->sg, tag->nr_sg, direction(tag));
	if (mapped > 0) {
		list_del(&registration->entry);
		registration->request = request;
		request->registration = registration;
	}
	if (mapped <= 0 || ib_map_mr_sg(mr, tag->sg, mapped, NULL, PAGE_SIZE) != mapped ||
	    mr->length != tag->size) {
		request->mapping_failures++;
		ibtrs_link_unmappable(link);
		return NULL;
	}

	/* The server has no business knowing where the pages are. */
	mr->iova = offset_in_page(mr->iova);
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	registration->key_state = IBTRS_CLT_KEY_VALID;
	registration->wr = (struct ib_reg_wr){
		.wr.opcode = IB_WR_REG_MR,
		.mr = mr,
		.key = mr->rkey,
		.access = tag->dir == IBTRS_WRITE ? IB_ACCESS_REMOTE_READ :
						    IB_ACCESS_REMOTE_WRITE | IB_ACCESS_LOCAL_WRITE,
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

/* Its key must be invalid. */
void ibtrs_clt_unregister(struct ibtrs_clt_registration *registration)
{
	unmap(registration->mr->device, registration->request);
	registration->request = NULL;
	/* At the tail, so that a key's eight bits take longest to come round again. */
	list_add_tail(&registration->entry, &registration->pool->free);
}
