// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "chunks.h"

/* Not the listener's, because so much memory takes a while and other clients must not wait. */
static DEFINE_MUTEX(reserve_mutex);

static int fill(struct ibtrs_srv_slot *slot)
{
	/* A client that wants too much is refused. It is no reason to kill a process. */
	gfp_t gfp = GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN;
	unsigned int i;

	if (!slot->chunk)
		slot->chunk = kcalloc(IBTRS_SRV_CHUNK_PAGES, sizeof(*slot->chunk), gfp);
	if (!slot->chunk)
		return -ENOMEM;
	for (i = 0; i < IBTRS_SRV_CHUNK_PAGES; i++) {
		if (!slot->chunk[i])
			slot->chunk[i] = ibtrs_srv_own_page(&slot->session->reserve, gfp);
		if (!slot->chunk[i])
			return -ENOMEM;
	}
	return 0;
}

/* Every path calls it, and one that comes after a failure carries on from there. */
int ibtrs_srv_chunks_reserve(struct ibtrs_srv_session *session)
{
	unsigned int i;
	int err = 0;

	mutex_lock(&reserve_mutex);
	for (i = 0; !err && i < session->hello.terms.queue_depth; i++) {
		err = fill(ibtrs_srv_slot_at(session, i));
		cond_resched();
	}
	mutex_unlock(&reserve_mutex);
	return err;
}

void ibtrs_srv_chunks_free(struct ibtrs_srv_session *session)
{
	unsigned int i, page;

	for (i = 0; i < session->nr_slots; i++) {
		struct page **chunk = ibtrs_srv_slot_at(session, i)->chunk;

		if (!chunk)
			return;
		for (page = 0; page < IBTRS_SRV_CHUNK_PAGES && chunk[page]; page++)
			ibtrs_srv_free_page(chunk[page]);
		kfree(chunk);
	}
}

static int cover(struct ibtrs_srv_view *view, struct ibtrs_link *link, struct ib_mr **mr)
{
	*mr = ibtrs_alloc_mr(link, IBTRS_SRV_CHUNK_PAGES);
	if (!*mr)
		return READ_ONCE(link->error);
	if (ibtrs_map_mr(link, *mr, view->sg, IBTRS_SRV_CHUNK_PAGES) < IBTRS_SRV_CHUNK_SIZE)
		return ibtrs_rdma_unmappable(link);
	return 0;
}

/* After an error the link has failed, and the view must still be freed. */
int ibtrs_srv_view_init(struct ibtrs_srv_view *view, struct ibtrs_link *link, struct page **pages)
{
	unsigned int i;
	int err;

	sg_init_table(view->sg, IBTRS_SRV_CHUNK_PAGES);
	for (i = 0; i < IBTRS_SRV_CHUNK_PAGES; i++)
		sg_set_page(&view->sg[i], pages[i], PAGE_SIZE, 0);
	err = ibtrs_map_pages(link, view->sg, IBTRS_SRV_CHUNK_PAGES);
	view->mapped = !err;
	return err ?: cover(view, link, &view->mr) ?: cover(view, link, &view->source);
}

/* The link must be fenced. */
void ibtrs_srv_view_free(struct ibtrs_srv_view *view, struct ibtrs_link *link)
{
	if (view->source)
		ib_dereg_mr(view->source);
	if (view->mr)
		ib_dereg_mr(view->mr);
	if (view->mapped)
		ibtrs_unmap_pages(ibtrs_rdma_device(link), view->sg, IBTRS_SRV_CHUNK_PAGES);
}

struct ib_reg_wr ibtrs_srv_view_open_source(struct ibtrs_srv_view *view)
{
	return (struct ib_reg_wr){
		.wr.opcode = IB_WR_REG_MR,
		.mr = view->source,
		.key = view->source->rkey,
	};
}

/* Returns the work request that lets the client write the chunk, under a new key. */
struct ib_reg_wr ibtrs_srv_view_open(struct ibtrs_srv_view *view)
{
	ib_update_fast_reg_key(view->mr, ib_inc_rkey(view->mr->rkey));
	return (struct ib_reg_wr){
		.wr.opcode = IB_WR_REG_MR,
		.mr = view->mr,
		.key = view->mr->rkey,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE,
	};
}
