// SPDX-License-Identifier: GPL-2.0
/* Which link takes the next request. Everything here runs under RCU or a session's lock. */
#include "link.h"

/* Round trips that differ by less than this, plus half of the best, count as equal. */
#define RTT_SLACK_US 500

/* The one that is least on standby. */
struct ibtrs_clt_link *ibtrs_clt_working_link(struct ibtrs_clt_session *session,
					      const struct ibtrs_clt_link *except)
{
	struct ibtrs_clt_link *link, *best = NULL;

	ibtrs_clt_for_each_link(link, session) {
		if (link != except &&
		    (!best || READ_ONCE(link->standby) < READ_ONCE(best->standby)))
			best = link;
	}
	return best;
}

static u32 tolerable_rtt(struct ibtrs_clt_session *session, enum ibtrs_clt_standby worst)
{
	struct ibtrs_clt_link *link;
	u32 best = IBTRS_RTT_UNKNOWN;

	ibtrs_clt_for_each_link(link, session) {
		if (READ_ONCE(link->standby) <= worst)
			best = min(best, READ_ONCE(link->base.rtt_us));
	}
	return best + best / 2 + RTT_SLACK_US;
}

/*
 * Every policy is one search, which starts after this CPU's last choice so that ties take turns.
 * Load is that of the queue's own connection, which no other CPU writes.
 */
static struct ibtrs_conn *search(struct ibtrs_clt_session *session, unsigned int queue,
				 enum ibtrs_clt_standby worst)
{
	enum ibtrs_clt_policy policy = READ_ONCE(session->policy);
	unsigned int nr_indexes = READ_ONCE(session->nr_indexes);
	unsigned int index = this_cpu_read(*session->last_path);
	unsigned int least = UINT_MAX;
	struct ibtrs_conn *best = NULL;
	u32 max_rtt = U32_MAX;
	unsigned int n;

	if (policy == IBTRS_CLT_MIN_LATENCY && nr_indexes > 1)
		max_rtt = tolerable_rtt(session, worst);

	for (n = 0; n < nr_indexes && least; n++) {
		struct ibtrs_clt_link *link;
		struct ibtrs_conn *conn;
		unsigned int load;

		if (++index >= nr_indexes)
			index = 0;
		link = ibtrs_clt_link_at(session, index);
		if (!link || READ_ONCE(link->standby) > worst ||
		    READ_ONCE(link->base.rtt_us) > max_rtt)
			continue;
		conn = ibtrs_clt_conn_for(link, queue);
		load = policy == IBTRS_CLT_ROUND_ROBIN ? 0 : atomic_read(&conn->outstanding);
		if (load < least) {
			least = load;
			best = conn;
			this_cpu_write(*session->last_path, index);
		}
	}
	return best;
}

struct ibtrs_conn *ibtrs_clt_choose(struct ibtrs_clt_session *session, unsigned int queue)
{
	struct ibtrs_conn *conn = search(session, queue, IBTRS_CLT_IN_USE);
	struct ibtrs_clt_link *spare;

	if (likely(conn))
		return conn;
	spare = ibtrs_clt_working_link(session, NULL);
	return spare ? search(session, queue, READ_ONCE(spare->standby)) : NULL;
}
