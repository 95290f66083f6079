/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IBTRS_COMMON_ADDRESS_H
#define IBTRS_COMMON_ADDRESS_H

#include <rdma/rdma_cm.h>

#include <ibtrs/common.h>

/* "<source>@<destination>" */
#define IBTRS_PATH_NAME_SIZE (2 * IBTRS_ADDR_TEXT_SIZE)

void ibtrs_addr_set_port(union ibtrs_addr *addr, u16 port);
void ibtrs_local_addr(union ibtrs_addr *addr, const struct rdma_cm_id *cm_id);
void ibtrs_remote_addr(union ibtrs_addr *addr, const struct rdma_cm_id *cm_id);

static inline enum rdma_ucm_port_space ibtrs_port_space(const union ibtrs_addr *addr)
{
	return addr->sa.sa_family == AF_IB ? RDMA_PS_IB : RDMA_PS_TCP;
}

#endif
