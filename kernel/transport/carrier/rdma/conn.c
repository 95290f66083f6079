// SPDX-License-Identifier: GPL-2.0
#include "conn.h"

#define POLL_BUDGET 64

static atomic_t next_vector;
static struct workqueue_struct *poll_wq;

static void ibtrs_rdma_poll_work(struct work_struct *work)
{
	local_bh_disable();
	irq_poll_sched(&container_of(work, struct ibtrs_rdma_conn, poll_work)->poll);
	local_bh_enable();
}

/* A poll that is just ending ignores irq_poll_sched(), and looks at the kick's flag instead. */
void ibtrs_rdma_kick(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	/* A task may have more to send. If it serves requests, it runs this work itself next. */
	if (irq_count())
		irq_poll_sched(&rdma->poll);
	else
		queue_work(poll_wq, &rdma->poll_work);
}

void ibtrs_rdma_push(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	ibtrs_link_count(conn->link, IBTRS_STAT_WORK_REQUESTS, conn->nr_deferred);
	ibtrs_link_count(conn->link, IBTRS_STAT_DOORBELLS, 1);
	if (ib_post_send(rdma->qp, rdma->chain, NULL))
		ibtrs_link_fail(conn->link, -ECONNRESET, "the connection broke");
	rdma->chain_end = &rdma->chain;
	rdma->pools.last_invalidation = NULL;
	conn->nr_deferred = 0;
}

static void complete_one(struct ibtrs_conn *conn, struct ib_wc *wc)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	/* What a failed link leaves undone is cleaned up after its queue pairs are destroyed. */
	if (unlikely(ibtrs_link_failed(conn->link)))
		return;
	/* On iWARP a refusal's flush can overtake the event that gives its reason. */
	if (unlikely(wc->status == IB_WC_WR_FLUSH_ERR) && READ_ONCE(rdma->calling))
		return;
	if (unlikely(wc->status == IB_WC_WR_FLUSH_ERR))
		ibtrs_link_fail(conn->link, -ECONNRESET, "the connection broke");
	else if (unlikely(wc->status != IB_WC_SUCCESS))
		ibtrs_link_fail(conn->link, -ECONNRESET, "the RDMA device reported: %s",
				ib_wc_status_msg(wc->status));
	else if (wc->wr_cqe)
		wc->wr_cqe->done(rdma->cq, wc);
}

static int complete_batch(struct ibtrs_conn *conn, int budget)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);
	int done = 0;
	int i, n;

	do {
		n = ib_poll_cq(rdma->cq, min(IBTRS_RDMA_POLL_BATCH, budget - done),
			       rdma->completions);
		for (i = 0; i < n; i++, done++)
			complete_one(conn, &rdma->completions[i]);
	} while (n == IBTRS_RDMA_POLL_BATCH && done < budget);
	if (done)
		ibtrs_stats_add_poll(conn->link->stats, done);
	conn->ops->polled(conn);
	return done;
}

unsigned int ibtrs_rdma_poll(struct ibtrs_conn *conn)
{
	return complete_batch(conn, POLL_BUDGET);
}

static int ibtrs_rdma_irq_poll(struct irq_poll *poll, int budget)
{
	struct ibtrs_rdma_conn *rdma = container_of(poll, struct ibtrs_rdma_conn, poll);
	struct ibtrs_conn *conn = rdma->conn;
	int done;

	test_and_clear_bit(IBTRS_CONN_KICKED, &conn->flags);
	done = complete_batch(conn, budget);
	if (done == budget)
		return done;

	/* ibtrs_rdma_stop() may stop waiting here, and then relies on this being softirq. */
	irq_poll_complete(poll);
	smp_mb__after_atomic(); /* pairs with the flag's setting in ibtrs_conn_kick() */
	spin_lock(&conn->lock);
	if (ibtrs_conn_usable(conn) &&
	    (ib_req_notify_cq(rdma->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0 ||
	     test_bit(IBTRS_CONN_KICKED, &conn->flags)))
		irq_poll_sched(poll);
	spin_unlock(&conn->lock);
	return done;
}

static void ibtrs_rdma_irq_work(struct irq_work *work)
{
	irq_poll_sched(&container_of(work, struct ibtrs_rdma_conn, interrupt)->poll);
}

/*
 * A software device calls this from a task, where a softirq would wait for ksoftirqd. An interrupt
 * of our own is cheaper than that switch, and gives such a device the same path as an adapter.
 */
static void ibtrs_rdma_cq_event(struct ib_cq *cq, void *context)
{
	struct ibtrs_conn *conn = context;
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	/* An adapter that fails calls this even for a queue that was never armed. */
	if (conn->caller_polls)
		return;
	if (irq_count())
		irq_poll_sched(&rdma->poll);
	else
		irq_work_queue(&rdma->interrupt);
}

static void ibtrs_rdma_async_event(struct ib_event *event, void *context)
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
void ibtrs_rdma_init_conn(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	rdma->conn = conn;
	rdma->chain_end = &rdma->chain;
	init_irq_work(&rdma->interrupt, ibtrs_rdma_irq_work);
	INIT_WORK(&rdma->poll_work, ibtrs_rdma_poll_work);
	irq_poll_init(&rdma->poll, POLL_BUDGET, ibtrs_rdma_irq_poll);
	irq_poll_disable(&rdma->poll);
}

/* For a connection that has been resolved or adopted. On an error the link has failed. */
int ibtrs_rdma_create_qp(struct ibtrs_conn *conn, const struct ib_qp_cap *cap)
{
	struct ibtrs_rdma_domain *domain = ibtrs_rdma_domain(conn->link);
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);
	struct ibtrs_link *link = conn->link;
	struct ib_cq_init_attr cq_attr = {
		/* A queue pair that fails completes even its unsignalled work. */
		.cqe = cap->max_send_wr + cap->max_recv_wr,
		.comp_vector = (unsigned int)atomic_inc_return(&next_vector) %
			       domain->device->num_comp_vectors,
	};
	struct ib_qp_init_attr qp_attr = {
		.event_handler = ibtrs_rdma_async_event,
		.qp_context = conn,
		.cap = *cap,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_cq *cq;
	int err;

	if (rdma->cm_id->device != domain->device)
		return ibtrs_link_fail(link, -ENODEV, "the route moved to another RDMA device");

	cq = ib_create_cq(domain->device, ibtrs_rdma_cq_event, ibtrs_rdma_async_event, conn,
			  &cq_attr);
	if (IS_ERR(cq))
		return ibtrs_link_fail(link, PTR_ERR(cq), "could not make a completion queue: %pe",
				       cq);
	rdma->cq = cq;

	qp_attr.send_cq = cq;
	qp_attr.recv_cq = cq;
	err = rdma_create_qp(rdma->cm_id, domain->pd, &qp_attr);
	if (err)
		return ibtrs_link_fail(link, err, "could not make a queue pair: %pe", ERR_PTR(err));
	rdma->qp = rdma->cm_id->qp;

	conn->stopped = false;
	irq_poll_enable(&rdma->poll);
	if (!conn->caller_polls)
		ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	return 0;
}

void ibtrs_rdma_stop(struct ibtrs_conn *conn)
{
	irq_poll_disable(&ibtrs_rdma_conn(conn)->poll);
}

void ibtrs_rdma_disconnect(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	if (rdma->qp)
		rdma_disconnect(rdma->cm_id);
}

/*
 * Destroying the queue pair does all that draining it would, and cannot fail or wait for the peer.
 * The id goes first, because an iWARP id holds its queue pair.
 */
void ibtrs_rdma_destroy_qp(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	if (rdma->cm_id)
		rdma_destroy_id(rdma->cm_id);
	if (rdma->qp)
		ib_destroy_qp(rdma->qp);
	rdma->cm_id = NULL;
	rdma->qp = NULL;
}

void ibtrs_rdma_destroy_cq(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	if (rdma->cq)
		ib_destroy_cq(rdma->cq);
	rdma->cq = NULL;
}

void ibtrs_rdma_exit_conn(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	irq_work_sync(&rdma->interrupt);
	cancel_work_sync(&rdma->poll_work);
}

int ibtrs_rdma_conn_module_init(void)
{
	poll_wq = alloc_workqueue("ibtrs_polls", WQ_PERCPU | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	return poll_wq ? 0 : -ENOMEM;
}

void ibtrs_rdma_conn_module_exit(void)
{
	destroy_workqueue(poll_wq);
}
