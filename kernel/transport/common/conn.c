// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>
#include <linux/slab.h>

#include "conn.h"

/* A protocol's structure of @size bytes, zeroed. Until ibtrs_link_add_conn(), kfree() frees it. */
void *ibtrs_conn_alloc(const struct ibtrs_carrier *carrier, size_t size)
{
	size_t offset = ALIGN(size, sizeof(u64));
	struct ibtrs_conn *conn = kzalloc(offset + carrier->conn_size, GFP_KERNEL);

	if (conn) {
		conn->carrier = carrier;
		conn->carrier_data = (void *)conn + offset;
	}
	return conn;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_conn_alloc, IBTRS_NAMESPACE);

/* It stays stopped until the carrier has made its queues. */
void ibtrs_conn_init(struct ibtrs_conn *conn, struct ibtrs_link *link, unsigned int index,
		     const struct ibtrs_conn_ops *ops)
{
	conn->link = link;
	conn->index = index;
	conn->ops = ops;
	conn->stopped = true;
	spin_lock_init(&conn->poll_lock);
	spin_lock_init(&conn->lock);
	conn->carrier->init_conn(conn);
}

/* For a connection with caller_polls. Returns how many completions it handled. */
unsigned int ibtrs_conn_poll(struct ibtrs_conn *conn)
{
	unsigned int done = 0;

	/* Whoever has the lock is doing the same work. */
	if (!spin_trylock_bh(&conn->poll_lock))
		return 0;
	if (!conn->stopped)
		done = conn->carrier->poll(conn);
	spin_unlock_bh(&conn->poll_lock);
	return done;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_conn_poll, IBTRS_NAMESPACE);

void ibtrs_conn_heartbeat(struct ibtrs_conn *conn)
{
	set_bit(IBTRS_CONN_HEARTBEAT_DUE, &conn->flags);
	if (conn->caller_polls)
		ibtrs_conn_poll(conn);
	else
		ibtrs_conn_kick(conn);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_conn_heartbeat, IBTRS_NAMESPACE);

/*
 * Afterwards nothing is posted or polled. The last poll may still be on its way out, so the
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
		conn->carrier->stop(conn);
}

void ibtrs_conn_free(struct ibtrs_conn *conn)
{
	conn->carrier->exit_conn(conn);
	kfree_rcu(conn, rcu);
}
