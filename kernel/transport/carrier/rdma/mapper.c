// SPDX-License-Identifier: GPL-2.0
/* The three ways to put a request's data behind a registration. */
#include <linux/highmem.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "registration.h"

static enum dma_data_direction direction(const struct ibtrs_exposure *data)
{
	return data->dir == IBTRS_WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
}

static int map_list(struct ib_mr *mr, struct ibtrs_link *link, struct scatterlist *sg,
		    unsigned int nr_sg, u64 size, enum dma_data_direction dir)
{
	int mapped = ib_dma_map_sg(mr->device, sg, nr_sg, dir);

	if (mapped <= 0)
		return -ENOMEM;
	if (ibtrs_map_mr(link, mr, sg, mapped) == size)
		return 0;
	ib_dma_unmap_sg(mr->device, sg, nr_sg, dir);
	return -EIO;
}

static int ibtrs_direct_map(struct ibtrs_rdma_registration *registration, struct ibtrs_link *link,
			    struct ibtrs_exposure *data)
{
	int err = map_list(registration->mr, link, data->sg, data->nr_sg, data->size,
			   direction(data));

	data->address = registration->mr->iova;
	return err;
}

static void ibtrs_direct_unmap(struct ibtrs_rdma_registration *registration,
			       struct ibtrs_exposure *data, u32 received)
{
	ib_dma_unmap_sg(registration->mr->device, data->sg, data->nr_sg, direction(data));
}

static const struct ibtrs_rdma_mapper direct_mapper = {
	.pool_divisor = 1,
	.map = ibtrs_direct_map,
	.unmap = ibtrs_direct_unmap,
};

static int alloc_buffer(struct ibtrs_rdma_registration *registration, struct ibtrs_link *link,
			unsigned int pages)
{
	registration->buffer = vzalloc(pages * PAGE_SIZE);
	registration->sg = kvcalloc(registration->pool->max_pages, sizeof(*registration->sg),
				    GFP_KERNEL);
	if (!registration->buffer || !registration->sg)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");
	return 0;
}

void ibtrs_rdma_free_buffer(struct ibtrs_rdma_registration *registration, struct ib_device *device)
{
	ibtrs_unmap_pages(device, registration->sg, registration->pages_kept_mapped);
	kvfree(registration->sg);
	vfree(registration->buffer);
}

static void set_buffer_page(struct ibtrs_rdma_registration *registration, unsigned int entry,
			    unsigned int page)
{
	sg_set_page(&registration->sg[entry],
		    vmalloc_to_page(registration->buffer + page * PAGE_SIZE), PAGE_SIZE, 0);
}

/* Copy @size bytes, from @skip into the request, to @offset in the buffer. */
static void copy_in(struct ibtrs_rdma_registration *registration, u32 offset,
		    struct ibtrs_exposure *data, u32 skip, u32 size)
{
	sg_pcopy_to_buffer(data->sg, data->nr_sg, registration->buffer + offset, size, skip);
	flush_kernel_vmap_range(registration->buffer + offset, size);
}

static void copy_out(struct ibtrs_rdma_registration *registration, u32 offset,
		     struct ibtrs_exposure *data, u32 skip, u32 size)
{
	invalidate_kernel_vmap_range(registration->buffer + offset, size);
	sg_pcopy_from_buffer(data->sg, data->nr_sg, registration->buffer + offset, size, skip);
}

/*
 * Bounce buffers have a largest size, and only one of a page or more is sure to start on a page.
 * So this mapper gives the device nothing but single, whole pages. Where a request has only a part
 * of its first or last page, a page of the buffer stands in, since the rest is someone else's.
 */
struct edges {
	u32 offset;	/* of the data in its first page */
	u32 head;	/* bytes in a first page that they do not start */
	u32 tail;	/* bytes at the start of a last page that they do not fill */
};

static struct edges edges_of(const struct ibtrs_exposure *data)
{
	u32 offset = offset_in_page(data->sg->offset);
	u32 head = offset ? min_t(u32, data->size, PAGE_SIZE - offset) : 0;

	return (struct edges){ offset, head, offset_in_page(data->size - head) };
}

static int ibtrs_paged_init(struct ibtrs_rdma_registration *registration, struct ibtrs_link *link)
{
	return alloc_buffer(registration, link, 2);
}

static int ibtrs_paged_map(struct ibtrs_rdma_registration *registration, struct ibtrs_link *link,
			   struct ibtrs_exposure *data)
{
	unsigned int i = 0, pages = ibtrs_pages_touched(data->sg, data->size);
	struct edges edges = edges_of(data);
	struct sg_page_iter iter;

	sg_init_table(registration->sg, pages);
	for_each_sg_page(data->sg, &iter, data->nr_sg, 0) {
		/* An entry's offset may span whole pages, which the walk does not pass over. */
		if (iter.sg_pgoffset >= iter.sg->offset / PAGE_SIZE && i < pages)
			sg_set_page(&registration->sg[i++], sg_page_iter_page(&iter), PAGE_SIZE, 0);
	}
	/* Even for a read, which may come back short. */
	if (edges.head) {
		set_buffer_page(registration, 0, 0);
		copy_in(registration, edges.offset, data, 0, edges.head);
	}
	if (edges.tail) {
		set_buffer_page(registration, pages - 1, 1);
		copy_in(registration, PAGE_SIZE, data, data->size - edges.tail, edges.tail);
	}
	data->address = edges.offset;
	return map_list(registration->mr, link, registration->sg, pages, pages * PAGE_SIZE,
			direction(data));
}

static void ibtrs_paged_unmap(struct ibtrs_rdma_registration *registration,
			      struct ibtrs_exposure *data, u32 received)
{
	struct edges edges = edges_of(data);

	ib_dma_unmap_sg(registration->mr->device, registration->sg,
			ibtrs_pages_touched(data->sg, data->size), direction(data));
	if (received && edges.head)
		copy_out(registration, edges.offset, data, 0, edges.head);
	if (received && edges.tail)
		copy_out(registration, PAGE_SIZE, data, data->size - edges.tail, edges.tail);
}

static const struct ibtrs_rdma_mapper paged_mapper = {
	.pool_divisor = 1,
	.init = ibtrs_paged_init,
	.map = ibtrs_paged_map,
	.unmap = ibtrs_paged_unmap,
};

/*
 * A device that cannot invalidate a key must never get a caller's pages. So this mapper registers
 * its buffer once, while it may sleep, and copies all data through it. The server can reach the
 * buffer at any time, but finds only what it has been sent or has sent itself.
 */
static int ibtrs_copying_init(struct ibtrs_rdma_registration *registration, struct ibtrs_link *link)
{
	unsigned int i, pages = registration->pool->max_pages;
	int err = alloc_buffer(registration, link, pages);

	if (err)
		return err;
	sg_init_table(registration->sg, pages);
	for (i = 0; i < pages; i++)
		set_buffer_page(registration, i, i);
	err = ibtrs_map_pages(link, registration->sg, pages);
	if (err)
		return err;
	registration->pages_kept_mapped = pages;
	if (ibtrs_map_mr(link, registration->mr, registration->sg, pages) != pages * PAGE_SIZE)
		return ibtrs_rdma_unmappable(link);
	return 0;
}

static int ibtrs_copying_map(struct ibtrs_rdma_registration *registration, struct ibtrs_link *link,
			     struct ibtrs_exposure *data)
{
	if (data->dir == IBTRS_WRITE)
		copy_in(registration, 0, data, 0, data->size);
	data->address = 0;
	ibtrs_pages_to_device(registration->mr->device, registration->sg, data->size);
	ibtrs_link_count(link, IBTRS_STAT_COPIED_BYTES, data->size);
	return 0;
}

static void ibtrs_copying_unmap(struct ibtrs_rdma_registration *registration,
				struct ibtrs_exposure *data, u32 received)
{
	ibtrs_pages_to_cpu(registration->mr->device, registration->sg, 0, received);
	copy_out(registration, 0, data, 0, received);
}

static const struct ibtrs_rdma_mapper copying_mapper = {
	.keeps_keys = true,
	.pool_divisor = 4,
	.init = ibtrs_copying_init,
	.map = ibtrs_copying_map,
	.unmap = ibtrs_copying_unmap,
};

const struct ibtrs_rdma_mapper *ibtrs_rdma_mapper_for(const struct ibtrs_link *link)
{
	if (ibtrs_rdma_domain(link)->fixed_mrs_only)
		return &copying_mapper;
	return ibtrs_rdma_domain(link)->bounces ? &paged_mapper : &direct_mapper;
}
