// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>

#include "conn.h"
#include "link.h"

void ibtrs_link_init(struct ibtrs_link *link, const struct ibtrs_link_ops *ops,
		     struct ibtrs_stats __percpu *stats)
{
	link->ops = ops;
	link->stats = stats;
	link->rtt_us = IBTRS_RTT_UNKNOWN;
	spin_lock_init(&link->lock);
	timer_setup(&link->watchdog, ibtrs_watchdog_tick, 0);
}
EXPORT_SYMBOL_GPL(ibtrs_link_init);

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
		link->ops->failed(link);
	}
	spin_unlock_irqrestore(&link->lock, flags);
	return err;
}
EXPORT_SYMBOL_GPL(ibtrs_link_fail);

int ibtrs_link_violation(struct ibtrs_link *link, const char *what)
{
	ibtrs_link_count(link, IBTRS_STAT_PROTOCOL_ERRORS, 1);
	return ibtrs_link_fail(link, -EPROTO, "protocol error: %s", what);
}
EXPORT_SYMBOL_GPL(ibtrs_link_violation);

/* The request is not at fault, so it moves to another link like all the others. */
int ibtrs_link_unmappable(struct ibtrs_link *link)
{
	ibtrs_link_count(link, IBTRS_STAT_MAPPING_FAILURES, 1);
	return ibtrs_link_fail(link, -ENOMEM, "could not map memory for the RDMA device");
}
EXPORT_SYMBOL_GPL(ibtrs_link_unmappable);

/* From here on, taking the link apart takes the connection apart. Callers take turns. */
void ibtrs_link_add_conn(struct ibtrs_link *link, struct ibtrs_conn *conn)
{
	/* The watchdog may already be walking the array. */
	smp_store_release(&link->conns[conn->index], conn);
	if (conn->index >= link->nr_conns)
		WRITE_ONCE(link->nr_conns, conn->index + 1);
}
EXPORT_SYMBOL_GPL(ibtrs_link_add_conn);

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
EXPORT_SYMBOL_GPL(ibtrs_link_outstanding);

/* The link must have failed. Like the next step, this may be repeated. */
void ibtrs_link_stop(struct ibtrs_link *link)
{
	unsigned int i;

	/* Taking the lock also waits for whoever failed the link to leave its callback. */
	spin_lock_irq(&link->lock);
	link->awaited = NULL;
	spin_unlock_irq(&link->lock);
	timer_delete_sync(&link->watchdog);

	for (i = 0; i < link->nr_conns; i++) {
		if (link->conns[i])
			ibtrs_conn_stop(link->conns[i]);
	}
}
EXPORT_SYMBOL_GPL(ibtrs_link_stop);

void ibtrs_link_close(struct ibtrs_link *link)
{
	unsigned int i;

	for (i = 0; i < link->nr_conns; i++) {
		if (link->conns[i])
			ibtrs_conn_close(link->conns[i]);
	}
}
EXPORT_SYMBOL_GPL(ibtrs_link_close);

void ibtrs_link_free_conns(struct ibtrs_link *link)
{
	unsigned int i;

	for (i = 0; i < link->nr_conns; i++) {
		if (link->conns[i])
			ibtrs_conn_free(link->conns[i]);
	}
}
EXPORT_SYMBOL_GPL(ibtrs_link_free_conns);
