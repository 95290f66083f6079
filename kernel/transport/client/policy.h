/* SPDX-License-Identifier: GPL-2.0 */
/* Which path takes the next request. This file is pure, and also compiles in user space. */
#ifndef IBTRS_CLIENT_POLICY_H
#define IBTRS_CLIENT_POLICY_H

#include <linux/types.h>

/* Round trips that differ by less than this, plus half of the best, count as equal. */
#define IBTRS_CLT_RTT_SLACK_US	500
#define IBTRS_CLT_NO_LINK	0xffffffffU

enum ibtrs_clt_policy {
	IBTRS_CLT_ROUND_ROBIN,
	IBTRS_CLT_MIN_INFLIGHT,
	IBTRS_CLT_MIN_LATENCY,
	IBTRS_CLT_NR_POLICIES
};

struct ibtrs_clt_candidate {
	__u32 rank;		/* only the least in the session is used; or IBTRS_CLT_NO_LINK */
	__u32 rtt_us;
	__u32 load;
};

/* Returns an index, or -1. The search starts after the @last choice, so that ties take turns. */
static inline int ibtrs_clt_best_path(enum ibtrs_clt_policy policy,
				      const struct ibtrs_clt_candidate *paths, int count, int last)
{
	__u32 rank = IBTRS_CLT_NO_LINK, rtt_us = 0;
	int i, n, best = -1;

	for (i = 0; i < count; i++) {
		if (paths[i].rank < rank || (paths[i].rank == rank && paths[i].rtt_us < rtt_us)) {
			rank = paths[i].rank;
			rtt_us = paths[i].rtt_us;
		}
	}
	if (rank == IBTRS_CLT_NO_LINK)
		return -1;
	rtt_us += rtt_us / 2 + IBTRS_CLT_RTT_SLACK_US;

	for (i = last, n = 0; n < count; n++) {
		if (++i >= count)
			i = 0;
		if (paths[i].rank != rank ||
		    (policy == IBTRS_CLT_MIN_LATENCY && paths[i].rtt_us > rtt_us))
			continue;
		if (policy == IBTRS_CLT_ROUND_ROBIN)
			return i;
		if (best < 0 || paths[i].load < paths[best].load)
			best = i;
	}
	return best;
}

#endif
