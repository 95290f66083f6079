/* SPDX-License-Identifier: GPL-2.0 */
/* A reply's status. It is not an errno, because those differ between architectures. */
#ifndef IBTRS_WIRE_STATUS_H
#define IBTRS_WIRE_STATUS_H

#include "cursor.h"

#define IBTRS_STATUS_IO_ERROR	1
#define IBTRS_STATUS_COUNT	21

/* A status is an index into this table, so it only ever grows at the end. */
static inline int ibtrs_status_to_errno(__u16 status)
{
	static const int errnos[IBTRS_STATUS_COUNT] = {
		0, EIO, EINVAL, ENOMEM, ENOENT, EACCES, EROFS, EBUSY, EAGAIN, ESTALE, ESHUTDOWN,
		EOPNOTSUPP, ENOSPC, ETIMEDOUT, ENOLINK, EREMOTEIO, EBADE, ENODATA, EILSEQ,
		EMSGSIZE, EFAULT,
	};

	return status < IBTRS_STATUS_COUNT ? -errnos[status] : -EIO;
}

static inline __u16 ibtrs_errno_to_status(int err)
{
	__u16 status;

	for (status = 0; status < IBTRS_STATUS_COUNT; status++) {
		if (ibtrs_status_to_errno(status) == err)
			return status;
	}
	return IBTRS_STATUS_IO_ERROR;
}

#endif
