// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>

#include "conn.h"

void ibtrs_link_init(struct ibtrs_link *link, const struct ibtrs_link_ops *ops,
		     const struct ibtrs_carrier *carrier, struct ibtrs_stats __percpu *stats)
{
	link->ops = ops;
	link->carrier = carrier;
	link->stats = stats;
	link->rtt_us = IBTRS_RTT_UNKNOWN;
	init_completion(&link->step);
	spin_lock_init(&link->lock);
	timer_setup(&link->watchdog, ibtrs_watchdog_tick, 0);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_init, IBTRS_NAMESPACE);

/* The first failure is the one that is kept. Returns @err. */
int ibtrs_link_fail(struct ibtrs_link *link, int err, const char *fmt, ...)
{
	unsigned long flags;
	va_list args;

	spin_lock_irqsave(&link->lock, flags);
	if (!link->error) {
		va_start(args, fmt);
		vsnprintf(link->reason, sizeof(link->reason), fmt, args);
		va_end(args);
		/* Whoever sees the error may read the reason. */
		smp_store_release(&link->error, err);
		complete_all(&link->step);
		link->ops->failed(link);
	}
	spin_unlock_irqrestore(&link->lock, flags);
	return err;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_fail, IBTRS_NAMESPACE);

int ibtrs_link_violation(struct ibtrs_link *link, const char *what)
{
	ibtrs_link_count(link, IBTRS_STAT_PROTOCOL_ERRORS, 1);
	return ibtrs_link_fail(link, -EPROTO, "protocol error: %s", what);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_violation, IBTRS_NAMESPACE);

/* Wait for link->step. Returns the error of a link that has failed. */
int ibtrs_link_end_of_step(struct ibtrs_link *link)
{
	/* Idle, because a silent peer is no reason to count as load or as a hung task. */
	wait_for_completion_state(&link->step, TASK_IDLE);
	return READ_ONCE(link->error);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_end_of_step, IBTRS_NAMESPACE);

/* From here on, taking the link apart takes the connection apart. Callers take turns. */
void ibtrs_link_add_conn(struct ibtrs_link *link, struct ibtrs_conn *conn)
{
	/* The watchdog may already be walking the array. */
	smp_store_release(&link->conns[conn->index], conn);
	if (conn->index >= link->nr_conns)
		WRITE_ONCE(link->nr_conns, conn->index + 1);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_add_conn, IBTRS_NAMESPACE);

unsigned int ibtrs_link_outstanding(struct ibtrs_link *link)
{
	unsigned int i, total = 0;

	for (i = 0; i < READ_ONCE(link->nr_conns); i++) {
		/* Pairs with ibtrs_link_add_conn(). */
		struct ibtrs_conn *conn = smp_load_acquire(&link->conns[i]);

		if (conn)
			total += atomic_read(&conn->outstanding);
	}
	return total;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_outstanding, IBTRS_NAMESPACE);

/* The link must have failed. Afterwards no completion is handled, and nothing is posted. */
void ibtrs_link_stop(struct ibtrs_link *link)
{
	/* Taking the lock also waits for whoever failed the link to leave its callback. */
	spin_lock_irq(&link->lock);
	link->awaited = NULL;
	spin_unlock_irq(&link->lock);
	timer_delete_sync(&link->watchdog);
	ibtrs_link_each_conn(link, ibtrs_conn_stop);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_stop, IBTRS_NAMESPACE);

void ibtrs_link_free_conns(struct ibtrs_link *link)
{
	ibtrs_link_each_conn(link, ibtrs_conn_free);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_free_conns, IBTRS_NAMESPACE);
