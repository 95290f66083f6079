// SPDX-License-Identifier: GPL-2.0
/* Which link takes the next request. Everything here runs under RCU or a session's lock. */
#include "link.h"

/* Round trips that differ by less than this, plus half of the best, count as equal. */
#define RTT_SLACK_US 500

/* One on standby only if there is no other. */
struct ibtrs_clt_link *ibtrs_clt_working_link(struct ibtrs_clt_session *session,
					      const struct ibtrs_clt_link *except)
{
	struct ibtrs_clt_link *link, *last_resort = NULL;

	ibtrs_clt_for_each_link(link, session) {
		if (link != except && !READ_ONCE(link->standby))
			return link;
		if (link != except)
			last_resort = link;
	}
	return last_resort;
}

static bool is_eligible(const struct ibtrs_clt_link *link, bool on_standby_too)
{
	return likely(!READ_ONCE(link->standby)) || on_standby_too;
}

static u32 tolerable_rtt(struct ibtrs_clt_session *session, bool on_standby_too)
{
	struct ibtrs_clt_link *link;
	u32 best = IBTRS_RTT_UNKNOWN;

	ibtrs_clt_for_each_link(link, session) {
		if (is_eligible(link, on_standby_too))
			best = min(best, READ_ONCE(link->base.rtt_us));
	}
	return best + best / 2 + RTT_SLACK_US;
}

/*
 * Every policy is one search, which starts after this CPU's last choice so that ties take turns.
 * Load is that of the queue's own connection, which no other CPU writes.
 */
static struct ibtrs_conn *search(struct ibtrs_clt_session *session, unsigned int queue,
				 bool on_standby_too)
{
	enum ibtrs_clt_policy policy = READ_ONCE(session->policy);
	unsigned int nr_indexes = READ_ONCE(session->nr_indexes);
	unsigned int index = this_cpu_read(*session->turn);
	unsigned int least = UINT_MAX;
	struct ibtrs_conn *best = NULL;
	u32 max_rtt = U32_MAX;
	unsigned int n;

	if (policy == IBTRS_CLT_MIN_LATENCY && nr_indexes > 1)
		max_rtt = tolerable_rtt(session, on_standby_too);

	for (n = 0; n < nr_indexes && least; n++) {
		struct ibtrs_clt_link *link;
		struct ibtrs_conn *conn;
		unsigned int load;

		if (++index >= nr_indexes)
			index = 0;
		link = ibtrs_clt_link_at(session, index);
		if (!link || !is_eligible(link, on_standby_too) ||
		    READ_ONCE(link->base.rtt_us) > max_rtt)
			continue;
		conn = ibtrs_clt_conn_for(link, queue);
		load = policy == IBTRS_CLT_ROUND_ROBIN ? 0 : atomic_read(&conn->outstanding);
		if (load < least) {
			least = load;
			best = conn;
			this_cpu_write(*session->turn, index);
		}
	}
	return best;
}

struct ibtrs_conn *ibtrs_clt_choose(struct ibtrs_clt_session *session, unsigned int queue)
{
	return search(session, queue, false) ?: search(session, queue, true);
}
