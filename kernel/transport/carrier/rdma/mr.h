/* SPDX-License-Identifier: GPL-2.0 */
/* Registrations, and pages that stay mapped, on whatever device a link has. */
#ifndef IBTRS_RDMA_MR_H
#define IBTRS_RDMA_MR_H

#include "domain.h"

struct ib_mr *ibtrs_alloc_mr(struct ibtrs_link *link, unsigned int pages);
u64 ibtrs_map_mr(struct ibtrs_link *link, struct ib_mr *mr, struct scatterlist *sg, int count);

/* @sg is an array of whole pages, which both the CPU and the device may write. */
int ibtrs_map_pages(struct ibtrs_link *link, struct scatterlist *sg, unsigned int count);
void ibtrs_unmap_pages(struct ib_device *device, struct scatterlist *sg, unsigned int count);
void ibtrs_pages_to_cpu(struct ib_device *device, struct scatterlist *sg, u32 offset, u32 size);
void ibtrs_pages_to_device(struct ib_device *device, struct scatterlist *sg, u32 size);

#endif
