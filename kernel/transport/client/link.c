// SPDX-License-Identifier: GPL-2.0
/* The start and the end of a link. Both run in its path's work item. */
#include <linux/slab.h>

#include "path.h"
#include "request.h"
#include "transport/carrier/rdma/carrier.h"
#include "transport/carrier/tcp/carrier.h"

static void ibtrs_clt_link_failed(struct ibtrs_link *base)
{
	ibtrs_clt_path_kick(container_of(base, struct ibtrs_clt_link, base)->path);
}

static bool ibtrs_clt_link_is_last(struct ibtrs_link *base)
{
	struct ibtrs_clt_link *link = container_of(base, struct ibtrs_clt_link, base);
	bool last;

	rcu_read_lock();
	last = !READ_ONCE(link->session->impatient) && !ibtrs_clt_working_link(link->session, link);
	rcu_read_unlock();
	return last;
}

static void ibtrs_clt_link_ticked(struct ibtrs_link *base)
{
	struct ibtrs_clt_link *link = container_of(base, struct ibtrs_clt_link, base);

	if (link->parent || link->nr_further)
		ibtrs_clt_weigh_demand(link);
	if (!link->parent && ibtrs_clt_standby_due(link) != READ_ONCE(link->standby))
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

/* Without RDMA, a link that would need it fails before it uses its carrier. */
static const struct ibtrs_carrier *carrier_of(const struct ibtrs_clt_path *path)
{
	return IS_ENABLED(CONFIG_IBTRS_RDMA) && !ibtrs_addr_is_tcp(&path->route.dst) ?
	       &ibtrs_rdma_carrier : &ibtrs_tcp_carrier;
}

struct ibtrs_clt_link *ibtrs_clt_link_new(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_link *link = kzalloc(sizeof(*link), GFP_KERNEL);

	if (!link)
		return NULL;
	ibtrs_link_init(&link->base, &link_ops, carrier_of(path), path->stats);
	init_completion(&link->connector_done);
	timer_setup(&link->suspicion_timer, ibtrs_clt_suspicion_tick, 0);
	link->session = path->session;
	link->path = path;
	return link;
}

/* The path is kicked when the link is established or has failed. NULL means no memory. */
struct ibtrs_clt_link *ibtrs_clt_link_start(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_link *link = ibtrs_clt_link_new(path);

	if (!link)
		return NULL;
	link->generation = ++path->generation;
	ibtrs_clt_introduce(link);
	ibtrs_clt_connect(link);
	return link;
}

/* Move the requests of a link that has failed, and that the connector has let go of. */
void ibtrs_clt_link_evacuate(struct ibtrs_clt_link *link)
{
	ibtrs_link_stop(&link->base);
	timer_delete_sync(&link->suspicion_timer);
	link->base.carrier->fence(&link->base);
	if (link->joined)
		ibtrs_clt_fail_over(link);
}

/* This is slow on an adapter, so it comes after all that I/O waits for. */
void ibtrs_clt_link_release(struct ibtrs_clt_link *link)
{
	struct ibtrs_link *base = &link->base;

	ibtrs_link_each_conn(base, link->session->protocol->release_conn);
	base->carrier->release(base);
	ibtrs_link_free_conns(base);
}

/* Take a path's failed link apart, with its extension. The caller frees it after RCU. */
void ibtrs_clt_link_dismantle(struct ibtrs_clt_link *link)
{
	ibtrs_clt_stop_connecting(link);
	if (link->joined)
		ibtrs_clt_withdraw(link);
	ibtrs_clt_link_evacuate(link);
	ibtrs_clt_end_extension(link);
	if (link->joined)
		ibtrs_clt_leave(link);
	ibtrs_clt_release_extension(link->path);
	ibtrs_clt_link_release(link);
}
