// SPDX-License-Identifier: GPL-2.0
/*
 * Connecting a link, step by step. The link's watchdog gives each step a deadline, and whatever
 * goes wrong fails the link, which ends the step.
 *
 * Each path has a thread for this, because siw blocks in a TCP connect that only a signal can end.
 * It lives as long as the path: making a thread may wait for writeback, which may need this path.
 */
#include <linux/ipv6.h>
#include <linux/kthread.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <rdma/ib_cm.h>

#include "transport/client/link.h"
#include "transport/client/path.h"
#include "transport/common/params.h"

#define GRACE_JIFFIES		(HZ / 4)
/* An adapter waits 4096 ns << n for an acknowledgment. These are 67 ms and 4.3 s. */
#define ACK_UNIT_NS		4096
#define LEAST_ACK_TIMEOUT	14
#define MOST_ACK_TIMEOUT	20

/*
 * Between a sixth and a third of the path's timeout. A lost packet is thus sent again well before
 * the watchdog judges the link, and the adapter's eight tries do not run out before that.
 */
static u8 ack_timeout(const struct ibtrs_clt_link *link)
{
	u64 units = div_u64((u64)link->timeout_ms * NSEC_PER_MSEC, 3 * ACK_UNIT_NS);

	return clamp_t(int, fls64(units) - 1, LEAST_ACK_TIMEOUT, MOST_ACK_TIMEOUT);
}

static void fail_to_resolve(struct ibtrs_link *link, int err)
{
	if (err == -ENODEV)
		ibtrs_link_fail(link, err, "no RDMA device serves this address");
	else if (err == -EADDRNOTAVAIL)
		ibtrs_link_fail(link, err, "the source address is not one of this host's");
	else if (err == -ENOMEM)
		ibtrs_link_fail(link, err, "out of memory");
	else if (err == -ETIMEDOUT)
		ibtrs_link_fail(link, -EHOSTUNREACH, "nobody answers for the address");
	else
		ibtrs_link_fail(link, -EHOSTUNREACH, "no route to the address (%pe)", ERR_PTR(err));
}

static int on_cm_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	struct ibtrs_conn *conn = cm_id->context;
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(conn);
	const struct rdma_conn_param *answer = &event->param.conn;

	/* After a reboot, queue pairs have their old numbers. The refusal also ends the old one. */
	if (event->event == RDMA_CM_EVENT_REJECTED && event->status == IB_CM_REJ_STALE_CONN) {
		ibtrs_link_fail(&link->base, -EAGAIN,
				"the server still had a connection from before this host's restart");
		return 0;
	}

	switch (event->event) {
	case RDMA_CM_EVENT_ESTABLISHED:
		clear_bit(IBTRS_CONN_CALLING, &conn->flags);
		fallthrough;
	case RDMA_CM_EVENT_REJECTED:
		link->session->protocol->answered(conn, event->event == RDMA_CM_EVENT_ESTABLISHED,
						  answer->private_data, ibtrs_private_size(answer));
		fallthrough;
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		complete(&link->step);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		fail_to_resolve(&link->base, event->status);
		break;
	default:
		ibtrs_conn_cm_event(conn, event);
	}
	return 0;
}

/* Wait for link->step. Returns the error of a link that has failed. */
int ibtrs_clt_end_of_step(struct ibtrs_clt_link *link)
{
	/* Idle, because a silent peer is no reason to count as load or as a hung task. */
	wait_for_completion_state(&link->step, TASK_IDLE);
	return READ_ONCE(link->base.error);
}

static int resolve(struct ibtrs_clt_link *link, struct ibtrs_conn *conn)
{
	struct ibtrs_route route = ibtrs_clt_path_route(link->path);
	bool has_src = route.src.sa.sa_family != AF_UNSPEC;
	int tos = READ_ONCE(link->session->tos);
	struct rdma_cm_id *cm_id;
	int err;

	/* The connection manager would look for the source in a table that does not exist. */
	if (route.dst.sa.sa_family == AF_INET6 && !ipv6_mod_enabled())
		return ibtrs_link_fail(&link->base, -EADDRNOTAVAIL, "IPv6 is disabled here");

	/* The routing table may choose only once: a path is one pair of addresses. */
	if (conn->index) {
		ibtrs_local_addr(&route.src, link->base.conns[0]->cm_id);
		has_src = true;
	}
	ibtrs_addr_set_port(&route.src, 0);
	ibtrs_addr_set_port(&route.dst, link->session->port);

	cm_id = rdma_create_id(&init_net, on_cm_event, conn, ibtrs_port_space(&route.dst),
			       IB_QPT_RC);
	if (IS_ERR(cm_id))
		return ibtrs_link_fail(&link->base, PTR_ERR(cm_id), "out of memory");
	conn->cm_id = cm_id;
	rdma_set_ack_timeout(cm_id, ack_timeout(link));
	/* Even a 0 would override the host's default_roce_tos. */
	if (tos)
		rdma_set_service_type(cm_id, tos);

	/* The resolver has the shorter deadline, because its error says more. */
	ibtrs_link_await(&link->base, 2 * link->step_ms, "a route");
	err = rdma_resolve_addr(cm_id, has_src ? &route.src.sa : NULL, &route.dst.sa,
				link->step_ms);
	if (!err && !ibtrs_clt_end_of_step(link)) {
		err = rdma_resolve_route(cm_id, link->step_ms);
		if (!err)
			ibtrs_clt_end_of_step(link);
	}
	if (err)
		fail_to_resolve(&link->base, err);
	return READ_ONCE(link->base.error);
}

static int settle_on_device(struct ibtrs_clt_link *link, struct rdma_cm_id *cm_id)
{
	struct ibtrs_clt_path_report *report = &link->path->report;
	int err = ibtrs_link_join_device(&link->base, cm_id);

	if (err)
		return err;
	/* Data that starts within a page touches one more. */
	link->max_pages = min_t(u32, link->base.max_mr_pages, IBTRS_MAX_IO_SIZE / PAGE_SIZE + 1);
	link->asked.max_io_size = min_t(u32, link->asked.max_io_size, link->max_pages * PAGE_SIZE);

	spin_lock_bh(&link->session->lock);
	ibtrs_local_addr(&report->src, cm_id);
	strscpy(report->hca_name, cm_id->device->name, sizeof(report->hca_name));
	report->hca_port = cm_id->port_num;
	spin_unlock_bh(&link->session->lock);
	return 0;
}

static int call_server(struct ibtrs_clt_link *link, struct ibtrs_conn *conn)
{
	u8 private_data[IBTRS_CLT_PRIVATE_DATA_SIZE];
	struct rdma_conn_param param = {
		.private_data = private_data,
		.private_data_len = sizeof(private_data),
		.responder_resources = min(link->base.device->attrs.max_qp_rd_atom,
					   IBTRS_MAX_RDMA_READS),
		.flow_control = 1,
		.retry_count = ibtrs_params.retry_count.value,
		.rnr_retry_count = link->session->protocol->rnr_retry_count,
	};
	int err;

	ibtrs_link_await(&link->base, IBTRS_LOCAL_STEP_MS, "the RDMA device");
	err = link->session->protocol->prepare(conn, private_data);
	if (err)
		return err;

	ibtrs_link_await(&link->base, link->step_ms, "the server to accept");
	set_bit(IBTRS_CONN_CALLING, &conn->flags);
	err = rdma_connect(conn->cm_id, &param);
	if (err == -ECONNREFUSED)
		link->session->protocol->answered(conn, false, NULL, 0);
	else if (err)
		ibtrs_link_fail(&link->base, err == -ENOMEM ? err : -EHOSTUNREACH,
				"could not connect: %pe", ERR_PTR(err));
	return ibtrs_clt_end_of_step(link);
}

static unsigned int conns_wanted(const struct ibtrs_clt_link *link)
{
	return link->first_queue + link->granted.connections;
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
	if (!err && !index)
		err = settle_on_device(link, conn->cm_id);
	err = err ?: call_server(link, conn);
	return err || !protocol->prove ? err : protocol->prove(conn);
}

static void connect_link(struct ibtrs_clt_link *link)
{
	const struct ibtrs_clt_protocol *protocol = link->session->protocol;
	unsigned int index;
	int err;

	err = add_conn(link, 0);
	if (!err && protocol->greet)
		err = protocol->greet(link);
	if (!err)
		link->nr_polled = ibtrs_clt_nr_polled(link->session, &link->granted);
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

static int run_connector(void *data)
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
	path->connector = kthread_run(run_connector, path, "ibtrs_connect");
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
