// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>
#include <linux/slab.h>

#include "conn.h"

#define POLL_BUDGET 64

static atomic_t next_vector;
static struct workqueue_struct *poll_wq;

static void poll_in_worker(struct work_struct *work)
{
	local_bh_disable();
	irq_poll_sched(&container_of(work, struct ibtrs_conn, poll_work)->poll);
	local_bh_enable();
}

/* Have the poll run soon. Safe in any context, until ibtrs_conn_free(). */
void ibtrs_conn_kick(struct ibtrs_conn *conn)
{
	/* A poll that is just ending ignores irq_poll_sched(), and looks at the flag instead. */
	if (test_and_set_bit(IBTRS_CONN_KICKED, &conn->flags))
		return;
	/* A task may have more to send. If it serves requests, it runs this work itself next. */
	if (irq_count())
		irq_poll_sched(&conn->poll);
	else
		queue_work(poll_wq, &conn->poll_work);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_conn_kick, IBTRS_NAMESPACE);

void ibtrs_conn_heartbeat(struct ibtrs_conn *conn)
{
	set_bit(IBTRS_CONN_HEARTBEAT_DUE, &conn->flags);
	if (conn->caller_polls)
		ibtrs_conn_poll(conn);
	else
		ibtrs_conn_kick(conn);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_conn_heartbeat, IBTRS_NAMESPACE);

static void complete_one(struct ibtrs_conn *conn, struct ib_wc *wc)
{
	/* What a failed link leaves undone is cleaned up after its queue pairs are destroyed. */
	if (unlikely(ibtrs_link_failed(conn->link)))
		return;
	/* On iWARP a refusal's flush can overtake the event that gives its reason. */
	if (unlikely(wc->status == IB_WC_WR_FLUSH_ERR) &&
	    test_bit(IBTRS_CONN_CALLING, &conn->flags))
		return;
	if (unlikely(wc->status == IB_WC_WR_FLUSH_ERR))
		ibtrs_link_fail(conn->link, -ECONNRESET, "the connection broke");
	else if (unlikely(wc->status != IB_WC_SUCCESS))
		ibtrs_link_fail(conn->link, -ECONNRESET, "the RDMA device reported: %s",
				ib_wc_status_msg(wc->status));
	else if (wc->wr_cqe)
		wc->wr_cqe->done(conn->cq, wc);
}

static int complete_batch(struct ibtrs_conn *conn, int budget)
{
	int done = 0;
	int i, n;

	do {
		n = ib_poll_cq(conn->cq, min(IBTRS_POLL_BATCH, budget - done), conn->completions);
		for (i = 0; i < n; i++, done++)
			complete_one(conn, &conn->completions[i]);
	} while (n == IBTRS_POLL_BATCH && done < budget);
	if (done)
		ibtrs_stats_add_poll(conn->link->stats, done);
	conn->polled(conn);
	return done;
}

/* For a connection with caller_polls. Returns how many completions it handled. */
unsigned int ibtrs_conn_poll(struct ibtrs_conn *conn)
{
	unsigned int done = 0;

	/* Whoever has the lock is doing the same work. */
	if (!spin_trylock_bh(&conn->poll_lock))
		return 0;
	if (!conn->stopped)
		done = complete_batch(conn, POLL_BUDGET);
	spin_unlock_bh(&conn->poll_lock);
	return done;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_conn_poll, IBTRS_NAMESPACE);

static int poll_in_softirq(struct irq_poll *poll, int budget)
{
	struct ibtrs_conn *conn = container_of(poll, struct ibtrs_conn, poll);
	int done;

	test_and_clear_bit(IBTRS_CONN_KICKED, &conn->flags);
	done = complete_batch(conn, budget);
	if (done == budget)
		return done;

	/* ibtrs_conn_stop() may stop waiting here, and then relies on this being softirq. */
	irq_poll_complete(poll);
	smp_mb__after_atomic(); /* pairs with the flag's setting in ibtrs_conn_kick() */
	spin_lock(&conn->lock);
	if (ibtrs_conn_usable(conn) &&
	    (ib_req_notify_cq(conn->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0 ||
	     test_bit(IBTRS_CONN_KICKED, &conn->flags)))
		irq_poll_sched(poll);
	spin_unlock(&conn->lock);
	return done;
}

static void on_own_interrupt(struct irq_work *work)
{
	irq_poll_sched(&container_of(work, struct ibtrs_conn, interrupt)->poll);
}

/*
 * A software device calls this from a task, where a softirq would wait for ksoftirqd. An interrupt
 * of our own is cheaper than that switch, and gives such a device the same path as an adapter.
 */
static void on_cq_interrupt(struct ib_cq *cq, void *context)
{
	struct ibtrs_conn *conn = context;

	/* An adapter that fails calls this even for a queue that was never armed. */
	if (conn->caller_polls)
		return;
	if (irq_count())
		irq_poll_sched(&conn->poll);
	else
		irq_work_queue(&conn->interrupt);
}

static void on_async_event(struct ib_event *event, void *context)
{
	struct ibtrs_conn *conn = context;

	switch (event->event) {
	case IB_EVENT_CQ_ERR:
	case IB_EVENT_QP_FATAL:
	case IB_EVENT_QP_REQ_ERR:
	case IB_EVENT_QP_ACCESS_ERR:
		ibtrs_link_fail(conn->link, -ECONNRESET, "the RDMA device reported: %s",
				ib_event_msg(event->event));
		break;
	default:
		break;
	}
}

/* The poll stays disabled until there is a queue to poll. */
void ibtrs_conn_init(struct ibtrs_conn *conn, struct ibtrs_link *link, unsigned int index,
		     void (*polled)(struct ibtrs_conn *conn))
{
	conn->link = link;
	conn->index = index;
	conn->polled = polled;
	conn->stopped = true;
	spin_lock_init(&conn->poll_lock);
	spin_lock_init(&conn->lock);
	init_irq_work(&conn->interrupt, on_own_interrupt);
	INIT_WORK(&conn->poll_work, poll_in_worker);
	irq_poll_init(&conn->poll, POLL_BUDGET, poll_in_softirq);
	irq_poll_disable(&conn->poll);
}

/* Needs conn->cm_id. On an error the link has failed. */
int ibtrs_conn_create_qp(struct ibtrs_conn *conn, const struct ib_qp_cap *cap)
{
	struct ibtrs_link *link = conn->link;
	struct ib_cq_init_attr cq_attr = {
		/* A queue pair that fails completes even its unsignalled work. */
		.cqe = cap->max_send_wr + cap->max_recv_wr,
		.comp_vector = (unsigned int)atomic_inc_return(&next_vector) %
			       link->device->num_comp_vectors,
	};
	struct ib_qp_init_attr qp_attr = {
		.event_handler = on_async_event,
		.qp_context = conn,
		.cap = *cap,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_cq *cq;
	int err;

	if (conn->cm_id->device != link->device)
		return ibtrs_link_fail(link, -ENODEV, "the route moved to another RDMA device");

	cq = ib_create_cq(link->device, on_cq_interrupt, on_async_event, conn, &cq_attr);
	if (IS_ERR(cq))
		return ibtrs_link_fail(link, PTR_ERR(cq), "could not make a completion queue: %pe",
				       cq);
	conn->cq = cq;

	qp_attr.send_cq = cq;
	qp_attr.recv_cq = cq;
	err = rdma_create_qp(conn->cm_id, link->pd, &qp_attr);
	if (err)
		return ibtrs_link_fail(link, err, "could not make a queue pair: %pe", ERR_PTR(err));
	conn->qp = conn->cm_id->qp;

	conn->stopped = false;
	irq_poll_enable(&conn->poll);
	if (!conn->caller_polls)
		ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	return 0;
}

/* The events that mean the same to both sides. */
void ibtrs_conn_cm_event(struct ibtrs_conn *conn, const struct rdma_cm_event *event)
{
	struct ibtrs_link *link = conn->link;

	switch (event->event) {
	case RDMA_CM_EVENT_ESTABLISHED:
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		ibtrs_link_fail(link, -ECONNRESET, "the peer disconnected");
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		ibtrs_link_fail(link, -ENODEV, "the RDMA device was removed");
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		ibtrs_link_fail(link, -ECONNRESET, "the local address moved to another port");
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		ibtrs_link_fail(link, -EHOSTUNREACH, "the peer is unreachable");
		break;
	default:
		ibtrs_link_fail(link, -ECONNRESET, "the connection manager reported: %s (%d)",
				rdma_event_msg(event->event), event->status);
	}
}
EXPORT_SYMBOL_NS_GPL(ibtrs_conn_cm_event, IBTRS_NAMESPACE);

/*
 * Afterwards nothing is posted, polled or armed. The last poll may still be on its way out, so the
 * connection's memory must outlast an RCU grace period.
 */
void ibtrs_conn_stop(struct ibtrs_conn *conn)
{
	bool was_stopped;

	spin_lock_bh(&conn->poll_lock);
	spin_lock(&conn->lock);
	was_stopped = conn->stopped;
	conn->stopped = true;
	spin_unlock(&conn->lock);
	spin_unlock_bh(&conn->poll_lock);
	if (!was_stopped)
		irq_poll_disable(&conn->poll);
}

void ibtrs_conn_disconnect(struct ibtrs_conn *conn)
{
	if (conn->qp)
		rdma_disconnect(conn->cm_id);
}

/*
 * Destroying the queue pair does all that draining it would, and cannot fail or wait for the peer.
 * The id goes first, because an iWARP id holds its queue pair.
 */
void ibtrs_conn_destroy_qp(struct ibtrs_conn *conn)
{
	if (conn->cm_id)
		rdma_destroy_id(conn->cm_id);
	if (conn->qp)
		ib_destroy_qp(conn->qp);
	conn->cm_id = NULL;
	conn->qp = NULL;
}

void ibtrs_conn_destroy_cq(struct ibtrs_conn *conn)
{
	if (conn->cq)
		ib_destroy_cq(conn->cq);
	conn->cq = NULL;
}

void ibtrs_conn_free(struct ibtrs_conn *conn)
{
	irq_work_sync(&conn->interrupt);
	cancel_work_sync(&conn->poll_work);
	kfree_rcu(conn, rcu);
}

int ibtrs_conn_module_init(void)
{
	poll_wq = alloc_workqueue("ibtrs_polls", WQ_PERCPU | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	return poll_wq ? 0 : -ENOMEM;
}

void ibtrs_conn_module_exit(void)
{
	destroy_workqueue(poll_wq);
}
