/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IBTRS_SERVER_BUDGET_H
#define IBTRS_SERVER_BUDGET_H

#include <ibtrs/common.h>

#include "wire/connect.h"

/* What a path or a session holds of the budget. It starts as zeroes. */
struct ibtrs_srv_charge {
	struct ibtrs_srv_share *share;
	u64 bytes;
};

enum ibtrs_verdict ibtrs_srv_charge(struct ibtrs_srv_charge *charge, const union ibtrs_addr *addr,
				    u64 bytes, bool for_known_session);
void ibtrs_srv_refund(struct ibtrs_srv_charge *charge);
u64 ibtrs_srv_budget(void);
u64 ibtrs_srv_budget_used(void);
u64 ibtrs_srv_share_limit(void);

#endif
