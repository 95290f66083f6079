// SPDX-License-Identifier: GPL-2.0
/* The start and the end of a link. Both run in its path's work item. */
#include <linux/slab.h>

#include "path.h"
#include "request.h"
#include "transport/carrier/rdma/carrier.h"

static void ibtrs_clt_link_failed(struct ibtrs_link *base)
{
	ibtrs_clt_path_kick(container_of(base, struct ibtrs_clt_link, base)->path);
}

static bool ibtrs_clt_link_is_last(struct ibtrs_link *base)
{
	struct ibtrs_clt_link *link = container_of(base, struct ibtrs_clt_link, base);
	bool last;

	rcu_read_lock();
	last = !ibtrs_clt_working_link(link->session, link);
	rcu_read_unlock();
	return last;
}

static void ibtrs_clt_link_ticked(struct ibtrs_link *base)
{
	struct ibtrs_clt_link *link = container_of(base, struct ibtrs_clt_link, base);

	if (ibtrs_clt_standby_due(link) != READ_ONCE(link->standby))
		ibtrs_clt_path_kick(link->path);
}

static void ibtrs_clt_link_answered(struct ibtrs_conn *conn, bool accepted, const void *data,
				    size_t size)
{
	ibtrs_clt_link_of(conn)->session->protocol->answered(conn, accepted, data, size);
}

static const struct ibtrs_link_ops link_ops = {
	.failed = ibtrs_clt_link_failed,
	.is_last = ibtrs_clt_link_is_last,
	.ticked = ibtrs_clt_link_ticked,
	.answered = ibtrs_clt_link_answered,
};

/* The path is kicked when the link is established or has failed. NULL means no memory. */
struct ibtrs_clt_link *ibtrs_clt_link_start(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_link *link = kzalloc(sizeof(*link), GFP_KERNEL);

	if (!link)
		return NULL;
	ibtrs_link_init(&link->base, &link_ops, &ibtrs_rdma_carrier, path->stats);
	init_completion(&link->connector_done);
	timer_setup(&link->suspicion_timer, ibtrs_clt_suspicion_tick, 0);
	link->session = path->session;
	link->path = path;
	link->generation = ++path->generation;
	ibtrs_clt_introduce(link);
	ibtrs_clt_connect(link);
	return link;
}

/* Take a failed link apart, and move its requests on. The caller frees it after RCU. */
void ibtrs_clt_link_dismantle(struct ibtrs_clt_link *link)
{
	struct ibtrs_link *base = &link->base;

	ibtrs_clt_stop_connecting(link);
	if (link->joined)
		ibtrs_clt_withdraw(link);
	ibtrs_link_stop(base);
	timer_delete_sync(&link->suspicion_timer);
	ibtrs_link_fence(base);
	if (link->joined) {
		ibtrs_clt_fail_over(link);
		ibtrs_clt_leave(link);
	}

	ibtrs_link_each_conn(base, link->session->protocol->release_conn);
	ibtrs_link_release(base);
	ibtrs_link_free_conns(base);
}
