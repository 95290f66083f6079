/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IBTRS_COMMON_PARAMS_H
#define IBTRS_COMMON_PARAMS_H

#include <ibtrs/text.h>

struct ibtrs_params {
	struct ibtrs_param recv_ring;
	struct ibtrs_param send_ring;
	struct ibtrs_param inline_size;
	struct ibtrs_param unsignalled_count;
	struct ibtrs_param unsignalled_bytes;
	struct ibtrs_param retry_count;
	struct ibtrs_param rekey_mb;
};

extern struct ibtrs_params ibtrs_params;

#endif
