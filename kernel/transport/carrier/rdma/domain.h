/* SPDX-License-Identifier: GPL-2.0 */
/* The carrier's part of a link: its device, and a protection domain of its own. */
#ifndef IBTRS_RDMA_DOMAIN_H
#define IBTRS_RDMA_DOMAIN_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "transport/common/conn.h"

struct ibtrs_rdma_domain {
	struct ibtrs_link *link;
	struct ib_device *device;
	struct ib_pd *pd;
	struct list_head entry;		/* under the devices' mutex */
	bool iwarp;
	bool bounces;			/* its mappings may be copies, as with swiotlb */
	bool fixed_mrs_only;		/* no local invalidation, and mapping sleeps */
	u32 mr_page_size;
};

/* NULL until the link has joined a device. */
static inline struct ibtrs_rdma_domain *ibtrs_rdma_domain(const struct ibtrs_link *link)
{
	return link->carrier_data;
}

static inline struct ib_device *ibtrs_rdma_device(const struct ibtrs_link *link)
{
	return ibtrs_rdma_domain(link)->device;
}

static inline u32 ibtrs_rdma_lkey(const struct ibtrs_link *link)
{
	return ibtrs_rdma_domain(link)->pd->local_dma_lkey;
}

bool ibtrs_rdma_has_fixed_mrs_only(const struct ib_device *device);
int ibtrs_rdma_join_device(struct ibtrs_link *link, struct rdma_cm_id *cm_id);
void ibtrs_rdma_leave_device(struct ibtrs_link *link);
int ibtrs_rdma_unmappable(struct ibtrs_link *link);
void ibtrs_rdma_note_unmapped(struct ibtrs_link *link);
int ibtrs_rdma_domain_module_init(void);
void ibtrs_rdma_domain_module_exit(void);

#endif
