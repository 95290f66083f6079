// SPDX-License-Identifier: GPL-2.0
/* Which link takes the next request. Everything here runs under RCU or a session's lock. */
#include "link.h"

#define SUSPECT_RANK (IBTRS_CLT_NO_LINK - 1)

/* The one that ranks best, on any path but that of @except. */
struct ibtrs_clt_link *ibtrs_clt_working_link(struct ibtrs_clt_session *session,
					      const struct ibtrs_clt_link *except)
{
	struct ibtrs_clt_link *link, *best = NULL;

	ibtrs_clt_for_each_link(link, session) {
		if ((!except || link->path != except->path) &&
		    (!best || ibtrs_clt_rank(link) < ibtrs_clt_rank(best)))
			best = link;
	}
	return best;
}

/* Load is that of the queue's own connection, which under load no other CPU writes. */
static noinline_for_stack struct ibtrs_conn *choose_among(struct ibtrs_clt_session *session,
							  unsigned int queue, int count)
{
	struct ibtrs_clt_candidate paths[IBTRS_MAX_PATHS];
	struct ibtrs_conn *conns[IBTRS_MAX_PATHS];
	int i;

	for (i = 0; i < count; i++) {
		struct ibtrs_clt_link *link = ibtrs_clt_link_at(session, i);

		paths[i] = (struct ibtrs_clt_candidate){ .rank = IBTRS_CLT_NO_LINK };
		if (!link)
			continue;
		conns[i] = ibtrs_clt_conn_for(link, queue);
		paths[i].rank = READ_ONCE(conns[i]->suspect) ? SUSPECT_RANK : ibtrs_clt_rank(link);
		paths[i].rtt_us = READ_ONCE(link->base.rtt_us);
		paths[i].load = atomic_read(&conns[i]->outstanding);
	}
	i = ibtrs_clt_best_path(READ_ONCE(session->policy), paths, count,
				this_cpu_read(*session->last_path));
	if (i < 0)
		return NULL;
	this_cpu_write(*session->last_path, i);
	return conns[i];
}

struct ibtrs_conn *ibtrs_clt_choose(struct ibtrs_clt_session *session, unsigned int queue)
{
	int count = READ_ONCE(session->nr_indexes);
	struct ibtrs_clt_link *link;

	if (count > 1)
		return choose_among(session, queue, count);
	link = ibtrs_clt_link_at(session, 0);
	return link ? ibtrs_clt_conn_for(link, queue) : NULL;
}
