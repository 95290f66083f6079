/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A connection: one queue pair, one completion queue and the loop that polls it.
 *
 * The poll runs with softirqs off, on one CPU at a time, so what only it touches needs no lock.
 * Either interrupts and kicks start it, or with caller_polls only ibtrs_conn_poll() does.
 */
#ifndef IBTRS_RDMA_CONN_H
#define IBTRS_RDMA_CONN_H

#include <linux/irq_work.h>
#include <linux/list.h>
#include <linux/irq_poll.h>
#include <rdma/rdma_cm.h>

#include "transport/common/link.h"

#define IBTRS_POLL_BATCH 16

enum ibtrs_conn_flags {
	IBTRS_CONN_KICKED,
	IBTRS_CONN_CALLING,		/* a client's, until the server has accepted */
	IBTRS_CONN_HEARD,		/* since the watchdog's last tick */
	IBTRS_CONN_SPOKE,
	IBTRS_CONN_HEARTBEAT_DUE,
};

/* It comes first in a protocol's own structure, which is freed through it. */
struct ibtrs_conn {
	struct rcu_head rcu;
	struct ibtrs_link *link;
	/* Ends every poll, so that what a whole batch of completions caused is sent together. */
	void (*polled)(struct ibtrs_conn *conn);
	unsigned int index;
	bool measures_rtt;
	bool caller_polls;
	unsigned long flags;
	atomic_t outstanding;		/* requests that have not been answered */

	struct rdma_cm_id *cm_id;
	struct ib_qp *qp;
	struct ib_cq *cq;

	spinlock_t poll_lock;		/* held by ibtrs_conn_poll(), before any other */
	spinlock_t lock;		/* guards all that is sent; taken with softirqs off */
	bool stopped;			/* set under both */
	u32 nr_posted;			/* signalled work on the send queue; under the lock */
	u32 nr_sent;			/* how much of it has completed; the poll's own */

	/* The watchdog's own. */
	bool watched;
	u32 silent_ms;
	u32 nr_sent_seen;
	bool was_sending;
	u32 stuck_ms;
	bool is_late;				/* the last ping was; also set as answers come */

	struct irq_poll poll;
	struct irq_work interrupt;
	struct work_struct poll_work;
	struct ib_wc completions[IBTRS_POLL_BATCH];
};

void ibtrs_conn_init(struct ibtrs_conn *conn, struct ibtrs_link *link, unsigned int index,
		     void (*polled)(struct ibtrs_conn *conn));
int ibtrs_conn_create_qp(struct ibtrs_conn *conn, const struct ib_qp_cap *cap);
void ibtrs_conn_cm_event(struct ibtrs_conn *conn, const struct rdma_cm_event *event);
void ibtrs_conn_kick(struct ibtrs_conn *conn);
unsigned int ibtrs_conn_poll(struct ibtrs_conn *conn);
void ibtrs_conn_heartbeat(struct ibtrs_conn *conn);
void ibtrs_conn_stop(struct ibtrs_conn *conn);
void ibtrs_conn_disconnect(struct ibtrs_conn *conn);
void ibtrs_conn_destroy_qp(struct ibtrs_conn *conn);
void ibtrs_conn_destroy_cq(struct ibtrs_conn *conn);
void ibtrs_conn_free(struct ibtrs_conn *conn);
int ibtrs_conn_module_init(void);
void ibtrs_conn_module_exit(void);

static inline void ibtrs_conn_note(struct ibtrs_conn *conn, enum ibtrs_conn_flags flag)
{
	if (!test_bit(flag, &conn->flags))
		set_bit(flag, &conn->flags);
}

/* A protocol that calls these two has the watchdog notice a send queue that stands still. */
static inline void ibtrs_conn_note_posted(struct ibtrs_conn *conn)
{
	WRITE_ONCE(conn->nr_posted, conn->nr_posted + 1);
}

static inline void ibtrs_conn_note_sent(struct ibtrs_conn *conn)
{
	WRITE_ONCE(conn->nr_sent, conn->nr_sent + 1);
}

static inline size_t ibtrs_private_size(const struct rdma_conn_param *param)
{
	return param->private_data ? param->private_data_len : 0;
}

/* Work may be posted only while this holds, under the lock. */
static inline bool ibtrs_conn_usable(const struct ibtrs_conn *conn)
{
	return !conn->stopped && !ibtrs_link_failed(conn->link);
}

#endif
