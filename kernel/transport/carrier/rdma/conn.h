/* SPDX-License-Identifier: GPL-2.0 */
/* The carrier's part of a connection: a queue pair, a completion queue and its poll. */
#ifndef IBTRS_RDMA_CONN_H
#define IBTRS_RDMA_CONN_H

#include <linux/irq_work.h>
#include <linux/list.h>
#include <linux/irq_poll.h>

#include "registration.h"
#include "ring.h"
#include "transfer.h"

#define IBTRS_RDMA_POLL_BATCH 16

struct ibtrs_rdma_conn {
	struct ibtrs_conn *conn;
	struct rdma_cm_id *cm_id;
	struct ib_qp *qp;
	struct ib_cq *cq;
	u8 rnr_retry_count;		/* 0, but for a peer that may have posted no receive */
	bool calling;			/* a client's, until the server has accepted */

	/* The deferred work, which shares one doorbell. Under the connection's lock. */
	struct ib_send_wr *chain;
	struct ib_send_wr **chain_end;

	struct ibtrs_rdma_rings rings;
	struct ibtrs_rdma_pools pools;
	struct ibtrs_rdma_transfers transfers;

	struct irq_poll poll;
	struct irq_work interrupt;
	struct work_struct poll_work;
	struct ib_wc completions[IBTRS_RDMA_POLL_BATCH];
};

void ibtrs_rdma_init_conn(struct ibtrs_conn *conn);
int ibtrs_rdma_create_qp(struct ibtrs_conn *conn, const struct ib_qp_cap *cap);
void ibtrs_rdma_kick(struct ibtrs_conn *conn);
unsigned int ibtrs_rdma_poll(struct ibtrs_conn *conn);
void ibtrs_rdma_push(struct ibtrs_conn *conn);
void ibtrs_rdma_stop(struct ibtrs_conn *conn);
void ibtrs_rdma_disconnect(struct ibtrs_conn *conn);
void ibtrs_rdma_destroy_qp(struct ibtrs_conn *conn);
void ibtrs_rdma_destroy_cq(struct ibtrs_conn *conn);
void ibtrs_rdma_exit_conn(struct ibtrs_conn *conn);
int ibtrs_rdma_conn_module_init(void);
void ibtrs_rdma_conn_module_exit(void);

static inline struct ibtrs_rdma_conn *ibtrs_rdma_conn(const struct ibtrs_conn *conn)
{
	return conn->carrier_data;
}

static inline void ibtrs_rdma_defer(struct ibtrs_conn *conn, struct ib_send_wr *wr)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);

	wr->next = NULL;
	*rdma->chain_end = wr;
	rdma->chain_end = &wr->next;
	conn->nr_deferred++;
}

#endif
