/* SPDX-License-Identifier: GPL-2.0 */
/* The RDMA carrier. Only mainline's protocol, which is made of verbs, uses its other headers. */
#ifndef IBTRS_RDMA_CARRIER_H
#define IBTRS_RDMA_CARRIER_H

#include "transport/common/carrier.h"

extern const struct ibtrs_carrier ibtrs_rdma_carrier;

unsigned int ibtrs_rdma_fewest_pages(void);
int ibtrs_rdma_module_init(void);
void ibtrs_rdma_module_exit(void);

#endif
