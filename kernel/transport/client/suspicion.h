/* SPDX-License-Identifier: GPL-2.0 */
/*
 * When to stop waiting for a connection that has requests and hears nothing. This file is pure, and
 * also compiles in user space.
 *
 * A slow disk causes no silence, because the server still answers pings. Silence counts only while
 * another path is heard, so a host that pauses is not suspected either. A link that is merely full
 * speaks again, and each such false alarm doubles the time that it is given. It is not condemned
 * while its frames still reach the peer's adapter.
 */
#ifndef IBTRS_CLIENT_SUSPICION_H
#define IBTRS_CLIENT_SUSPICION_H

#include <linux/types.h>

/* Each time is the path's timeout divided by one of these. */
#define IBTRS_CLT_TICKS_PER_TIMEOUT	80
#define IBTRS_CLT_SUSPECT_DIVISOR	32
#define IBTRS_CLT_CONDEMN_DIVISOR	4

#define IBTRS_CLT_MOST_DOUBLINGS	5
#define IBTRS_CLT_TICKS_PER_HALVING	256

enum ibtrs_clt_trust {
	IBTRS_CLT_TRUSTED,
	IBTRS_CLT_OVERDUE,		/* it and the other paths are to be pinged */
	IBTRS_CLT_SUSPECT,		/* also, requests that expose no pages are to move */
	IBTRS_CLT_CONDEMNED,		/* also, its link is to fail if any requests are left */
};

/* What has happened since the last tick. */
struct ibtrs_clt_tick {
	__u32 elapsed_us;
	__u32 timeout_us;
	__u32 rtt_us;
	__u32 witness_rtt_us;
	bool witnessed;			/* another path was heard */
	bool delivered;			/* the peer's adapter acknowledged a frame, or has all */
};

struct ibtrs_clt_suspicion {
	enum ibtrs_clt_trust trust;
	__u64 silent_us;
	__u64 witnessed_us;
	__u64 delivered_at_us;		/* what witnessed_us was at the last delivery */
	__u32 doublings;
	__u32 calm_ticks;
};

/* For a connection that has been heard, or that has had no reason to be. */
static inline void ibtrs_clt_acquit(struct ibtrs_clt_suspicion *suspicion)
{
	if (suspicion->trust >= IBTRS_CLT_SUSPECT) {
		suspicion->doublings += suspicion->doublings < IBTRS_CLT_MOST_DOUBLINGS;
		suspicion->calm_ticks = 0;
	} else if (suspicion->doublings && ++suspicion->calm_ticks == IBTRS_CLT_TICKS_PER_HALVING) {
		suspicion->doublings--;
		suspicion->calm_ticks = 0;
	}
	suspicion->trust = IBTRS_CLT_TRUSTED;
	suspicion->silent_us = 0;
	suspicion->witnessed_us = 0;
	suspicion->delivered_at_us = 0;
}

/* For one that has been silent for the whole tick. */
static inline void ibtrs_clt_accuse(struct ibtrs_clt_suspicion *suspicion,
				    const struct ibtrs_clt_tick *tick)
{
	__u64 round_trips_us = 2ULL * tick->rtt_us;
	__u64 allowed_us = (__u64)tick->timeout_us << suspicion->doublings;

	suspicion->silent_us += tick->elapsed_us;
	if (suspicion->trust == IBTRS_CLT_TRUSTED) {
		if (suspicion->silent_us > round_trips_us)
			suspicion->trust = IBTRS_CLT_OVERDUE;
		return;
	}
	if (!tick->witnessed)
		return;

	/* A witness speaks once in each of its round trips, which may span several ticks. */
	suspicion->witnessed_us += (__u64)tick->elapsed_us + tick->witness_rtt_us;
	if (suspicion->witnessed_us > suspicion->silent_us)
		suspicion->witnessed_us = suspicion->silent_us;
	if (tick->delivered)
		suspicion->delivered_at_us = suspicion->witnessed_us;
	if (suspicion->witnessed_us - suspicion->delivered_at_us >=
	    allowed_us / IBTRS_CLT_CONDEMN_DIVISOR + round_trips_us)
		suspicion->trust = IBTRS_CLT_CONDEMNED;
	else if (suspicion->witnessed_us >= allowed_us / IBTRS_CLT_SUSPECT_DIVISOR + round_trips_us)
		suspicion->trust = IBTRS_CLT_SUSPECT;
}

#endif
