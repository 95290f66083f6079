// SPDX-License-Identifier: GPL-2.0
/*
 * Connecting a link, step by step. The link's watchdog gives each step a deadline, and whatever
 * goes wrong fails the link, which ends the step.
 *
 * Each path has a thread for this, because siw blocks in a TCP connect that only a signal can end.
 * It lives as long as the path: making a thread may wait for writeback, which may need this path.
 */
#include <linux/kthread.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "path.h"
#include "transport/carrier/rdma/carrier.h"

#define GRACE_JIFFIES (HZ / 4)

static bool is_tcp(const struct ibtrs_clt_link *link)
{
	return ibtrs_addr_is_tcp(&link->path->route.dst);
}

static int check_carrier(struct ibtrs_clt_link *link)
{
	if (!is_tcp(link) && !IS_ENABLED(CONFIG_IBTRS_RDMA))
		return ibtrs_link_fail(&link->base, -ENODEV,
				       "no RDMA device can be used, since the modules were built without RDMA");
	if (is_tcp(link) && (link->session->protocol->needs_rdma || !link->session->tcp_port))
		return ibtrs_link_fail(&link->base, -EPROTONOSUPPORT,
				       "the session's protocol or service has no TCP");
	return 0;
}

static int resolve(struct ibtrs_clt_link *link, struct ibtrs_conn *conn)
{
	struct ibtrs_target target = {
		.route = ibtrs_clt_path_route(link->path),
		.port = is_tcp(link) ? link->session->tcp_port : link->session->port,
		.tos = READ_ONCE(link->session->tos),
		.step_ms = link->step_ms,
		.timeout_ms = link->timeout_ms,
	};

	/* The routing table may choose only once: a path is one pair of addresses. */
	if (link->parent || conn->index)
		target.route.src = (link->parent ?: link)->base.local_addr;
	/* The resolver has the shorter deadline, because its error says more. */
	ibtrs_link_await(&link->base, 2 * link->step_ms, "a route");
	return conn->carrier->resolve(conn, &target);
}

static void note_adapter(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_path_report *report = &link->path->report;
	const struct ibtrs_link *base = &link->base;
	struct ibtrs_clt_session *session = link->session;
	unsigned int pages = base->max_pages;

	link->asked.max_io_size = min_t(u32, link->asked.max_io_size, pages * PAGE_SIZE);
	/* TCP stands in for RDMA paths that may have found no device yet. */
	if (IS_ENABLED(CONFIG_IBTRS_RDMA) && is_tcp(link))
		pages = ibtrs_rdma_fewest_pages();

	spin_lock_bh(&session->lock);
	WRITE_ONCE(session->fewest_pages, min(session->fewest_pages, pages));
	report->src = base->local_addr;
	strscpy(report->hca_name, base->hca_name, sizeof(report->hca_name));
	report->hca_port = base->hca_port;
	spin_unlock_bh(&session->lock);
}

static int call_server(struct ibtrs_clt_link *link, struct ibtrs_conn *conn)
{
	u8 private_data[IBTRS_CLT_PRIVATE_DATA_SIZE];
	int err;

	ibtrs_link_await(&link->base, IBTRS_LOCAL_STEP_MS,
			 is_tcp(link) ? "memory" : "the RDMA device");
	err = link->session->protocol->prepare(conn, private_data);
	if (err)
		return err;
	ibtrs_link_await(&link->base, link->step_ms, "the server to accept");
	return conn->carrier->connect(conn, private_data, sizeof(private_data));
}

static unsigned int conns_wanted(const struct ibtrs_clt_link *link)
{
	return link->first_queue + link->nr_queues + link->nr_polled;
}

static int add_conn(struct ibtrs_clt_link *link, unsigned int index)
{
	const struct ibtrs_clt_protocol *protocol = link->session->protocol;
	struct ibtrs_conn *conn = protocol->new_conn(link, index);
	int err;

	if (!conn)
		return ibtrs_link_fail(&link->base, -ENOMEM, "out of memory");
	conn->measures_rtt = !index;
	conn->caller_polls = index && index >= conns_wanted(link) - link->nr_polled;
	ibtrs_link_add_conn(&link->base, conn);

	err = resolve(link, conn);
	if (!err && !index && !link->parent) {
		note_adapter(link);
		/* Before the server sees it, or a restarted one would keep its smaller terms. */
		err = ibtrs_clt_check_adapter(link);
	}
	err = err ?: call_server(link, conn);
	return err || !protocol->prove ? err : protocol->prove(conn);
}

static int agree_on_terms(struct ibtrs_clt_link *link)
{
	const struct ibtrs_clt_protocol *protocol = link->session->protocol;
	int err = protocol->greet ? protocol->greet(link) : 0;

	if (err)
		return err;
	if (link->base.carrier->poll)
		link->nr_polled = ibtrs_clt_nr_polled(link->session, &link->granted);
	link->nr_queues = link->granted.connections - link->nr_polled;
	if (link->features & IBTRS_FEATURE_EXTENDS && ibtrs_clt_params.idle_s.value) {
		link->nr_further = link->nr_queues - 1;
		link->nr_queues = 1;
	}
	return 0;
}

static void connect_link(struct ibtrs_clt_link *link)
{
	const struct ibtrs_clt_protocol *protocol = link->session->protocol;
	unsigned int index;
	int err;

	err = check_carrier(link) ?: add_conn(link, 0);
	if (!err && !link->parent)
		err = agree_on_terms(link);
	for (index = 1; !err && index < conns_wanted(link); index++)
		err = add_conn(link, index);
	if (!err && protocol->conclude)
		err = protocol->conclude(link);
	if (!err) {
		/* Pairs with the state machine, which then reads all that was set up here. */
		smp_store_release(&link->established, true);
		ibtrs_clt_path_kick(link->path);
	}
}

static int ibtrs_clt_connector(void *data)
{
	unsigned int noio = memalloc_noio_save();
	struct ibtrs_clt_path *path = data;
	struct ibtrs_clt_link *link;

	allow_kernel_signal(SIGINT);
	for (;;) {
		wait_event_idle(path->connect_wanted,
				READ_ONCE(path->to_connect) || kthread_should_stop());
		link = xchg(&path->to_connect, NULL);
		if (!link)
			break;
		/* If one was meant for this link, that has failed and will not get far. */
		flush_signals(current);
		connect_link(link);
		complete(&link->connector_done);
	}
	memalloc_noio_restore(noio);
	return 0;
}

int ibtrs_clt_connector_start(struct ibtrs_clt_path *path)
{
	init_waitqueue_head(&path->connect_wanted);
	path->connector = kthread_run(ibtrs_clt_connector, path, "ibtrs_connect");
	return PTR_ERR_OR_ZERO(path->connector);
}

/* The path must have no link. */
void ibtrs_clt_connector_stop(struct ibtrs_clt_path *path)
{
	kthread_stop(path->connector);
}

void ibtrs_clt_connect(struct ibtrs_clt_link *link)
{
	/* Pairs with the connector, which then sees how the link was set up. */
	smp_store_release(&link->path->to_connect, link);
	wake_up(&link->path->connect_wanted);
}

/* Wait until the connector has let go of a link that has failed. */
void ibtrs_clt_stop_connecting(struct ibtrs_clt_link *link)
{
	if (wait_for_completion_timeout(&link->connector_done, GRACE_JIFFIES))
		return;
	/* The last resort, since siw closes its listener if a client hangs up unaccepted. */
	send_sig(SIGINT, link->path->connector, 1);
	wait_for_completion(&link->connector_done);
}
