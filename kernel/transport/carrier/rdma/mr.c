// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>

#include "mr.h"

/* For so many of the kernel's pages. If it returns NULL, the link has failed. */
struct ib_mr *ibtrs_alloc_mr(struct ibtrs_link *link, unsigned int pages)
{
	struct ibtrs_rdma_domain *domain = ibtrs_rdma_domain(link);
	struct ib_mr *mr = ib_alloc_mr(domain->pd, IB_MR_TYPE_MEM_REG,
				       pages * (PAGE_SIZE / domain->mr_page_size));

	if (!IS_ERR(mr))
		return mr;
	ibtrs_link_fail(link, PTR_ERR(mr), "could not make a memory registration: %pe", mr);
	return NULL;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_alloc_mr, IBTRS_NAMESPACE);

/* Returns how many bytes it covers. That is not all if the DMA addresses have a gap. */
u64 ibtrs_map_mr(struct ibtrs_link *link, struct ib_mr *mr, struct scatterlist *sg, int count)
{
	u32 page_size = ibtrs_rdma_domain(link)->mr_page_size;

	if (ib_map_mr_sg(mr, sg, count, NULL, page_size) <= 0)
		return 0;
	/* The peer has no business knowing where the pages are. */
	mr->iova &= page_size - 1;
	return mr->length;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_map_mr, IBTRS_NAMESPACE);

static dma_addr_t map_page(struct ib_device *device, struct page *page)
{
	if (ib_uses_virt_dma(device))
		return ib_dma_map_page(device, page, 0, PAGE_SIZE, DMA_BIDIRECTIONAL);
	return dma_map_page_attrs(device->dma_device, page, 0, PAGE_SIZE, DMA_BIDIRECTIONAL,
				  DMA_ATTR_SKIP_CPU_SYNC);
}

/*
 * Each page is mapped alone, because a part of a scatterlist cannot be synchronised. After an error
 * the link has failed, and nothing is mapped.
 */
int ibtrs_map_pages(struct ibtrs_link *link, struct scatterlist *sg, unsigned int count)
{
	struct ib_device *device = ibtrs_rdma_device(link);
	unsigned int i;

	for (i = 0; i < count; i++) {
		sg_dma_address(&sg[i]) = map_page(device, sg_page(&sg[i]));
		sg_dma_len(&sg[i]) = PAGE_SIZE;
		if (ib_dma_mapping_error(device, sg_dma_address(&sg[i]))) {
			ibtrs_unmap_pages(device, sg, i);
			return ibtrs_rdma_unmappable(link);
		}
	}
	ibtrs_pages_to_device(device, sg, count * PAGE_SIZE);
	return 0;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_map_pages, IBTRS_NAMESPACE);

/* Nothing is copied back from a bounce buffer: the pages may have newer contents by now. */
void ibtrs_unmap_pages(struct ib_device *device, struct scatterlist *sg, unsigned int count)
{
	while (!ib_uses_virt_dma(device) && count--)
		dma_unmap_page_attrs(device->dma_device, sg_dma_address(&sg[count]), PAGE_SIZE,
				     DMA_BIDIRECTIONAL, DMA_ATTR_SKIP_CPU_SYNC);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_unmap_pages, IBTRS_NAMESPACE);

/* Take over what the device has written there, and leave every other byte as it is. */
void ibtrs_pages_to_cpu(struct ib_device *device, struct scatterlist *sg, u32 offset, u32 size)
{
	while (!ib_uses_virt_dma(device) && size) {
		u32 start = offset_in_page(offset), part = min_t(u32, size, PAGE_SIZE - start);

		dma_sync_single_range_for_cpu(device->dma_device,
					      sg_dma_address(&sg[offset / PAGE_SIZE]), start, part,
					      DMA_BIDIRECTIONAL);
		offset += part;
		size -= part;
	}
}
EXPORT_SYMBOL_NS_GPL(ibtrs_pages_to_cpu, IBTRS_NAMESPACE);

/* Hand the first @size bytes back. */
void ibtrs_pages_to_device(struct ib_device *device, struct scatterlist *sg, u32 size)
{
	while (!ib_uses_virt_dma(device) && size) {
		u32 part = min_t(u32, size, PAGE_SIZE);

		dma_sync_single_for_device(device->dma_device, sg_dma_address(sg++), part,
					   DMA_BIDIRECTIONAL);
		size -= part;
	}
}
EXPORT_SYMBOL_NS_GPL(ibtrs_pages_to_device, IBTRS_NAMESPACE);
