/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* What ibtrs_rds adds to <linux/rds.h>. */
#ifndef _UAPI_IBTRS_RDS_H
#define _UAPI_IBTRS_RDS_H

/*
 * A boolean option at SOL_RDS. While it is set, a region that is made without RDS_RDMA_READWRITE
 * refuses writes and atomics, and may lie in read-only memory.
 */
#define IBTRS_RDS_ENFORCE_WRITE	0x4901

#endif
