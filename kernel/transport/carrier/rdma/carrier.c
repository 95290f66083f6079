// SPDX-License-Identifier: GPL-2.0
/* The carrier's table, and the steps that concern all the parts of a connection. */
#include <linux/export.h>

#include "carrier.h"
#include "conn.h"
#include "connect.h"

/* Each part bounds its own work on the send queue, which therefore cannot overflow. */
static int ibtrs_rdma_create(struct ibtrs_conn *conn, const struct ibtrs_conn_shape *shape)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);
	struct ib_qp_cap cap = {
		.max_send_wr = shape->max_uncompleted,
		.max_recv_wr = shape->recv_frames,
		.max_send_sge = 1,
		.max_recv_sge = 1,
	};
	int err;

	if (shape->transfers) {
		err = ibtrs_rdma_transfers_init(conn);
		cap.max_send_wr += IBTRS_RDMA_CHUNKS * rdma->transfers.wrs_per_chunk;
		cap.max_send_sge = rdma->transfers.write_sges;
	} else {
		err = ibtrs_rdma_pools_init(conn, shape->small_exposures, shape->large_exposures);
		cap.max_send_wr += ibtrs_rdma_pools_wrs(&rdma->pools);
	}
	return err ?: ibtrs_rdma_rings_init(conn, shape) ?: ibtrs_rdma_create_qp(conn, &cap) ?:
	       ibtrs_rdma_post_receives(conn);
}

/* All are disconnected first, because destroying one may wait for its disconnect to end. */
static void ibtrs_rdma_fence(struct ibtrs_link *link)
{
	ibtrs_link_each_conn(link, ibtrs_rdma_disconnect);
	ibtrs_link_each_conn(link, ibtrs_rdma_destroy_qp);
	ibtrs_link_each_conn(link, ibtrs_rdma_pools_unmap);
	ibtrs_link_each_conn(link, ibtrs_rdma_transfers_unmap);
}

/* Slow, since each registration and queue takes a command to an adapter's firmware. */
static void ibtrs_rdma_release(struct ibtrs_link *link)
{
	ibtrs_link_each_conn(link, ibtrs_rdma_pools_free);
	ibtrs_link_each_conn(link, ibtrs_rdma_transfers_free);
	ibtrs_link_each_conn(link, ibtrs_rdma_rings_free);
	ibtrs_link_each_conn(link, ibtrs_rdma_destroy_cq);
	ibtrs_rdma_leave_device(link);
}

const struct ibtrs_carrier ibtrs_rdma_carrier = {
	.conn_size = sizeof(struct ibtrs_rdma_conn),
	.init_conn = ibtrs_rdma_init_conn,
	.exit_conn = ibtrs_rdma_exit_conn,
	.listen = ibtrs_rdma_listen,
	.unlisten = ibtrs_rdma_unlisten,
	.resolve = ibtrs_rdma_resolve,
	.adopt = ibtrs_rdma_adopt,
	.create = ibtrs_rdma_create,
	.connect = ibtrs_rdma_connect,
	.accept = ibtrs_rdma_accept,
	.reject = ibtrs_rdma_reject,
	.stop = ibtrs_rdma_stop,
	.fence = ibtrs_rdma_fence,
	.release = ibtrs_rdma_release,
	.kick = ibtrs_rdma_kick,
	.poll = ibtrs_rdma_poll,
	.send = ibtrs_rdma_send,
	.push = ibtrs_rdma_push,
	.refill = ibtrs_rdma_refill,
	.expose = ibtrs_rdma_expose,
	.revoke = ibtrs_rdma_revoke,
	.unexpose = ibtrs_rdma_unexpose,
	.transfer = ibtrs_rdma_transfer,
};
EXPORT_SYMBOL_NS_GPL(ibtrs_rdma_carrier, IBTRS_NAMESPACE);

int ibtrs_rdma_module_init(void)
{
	int err = ibtrs_rdma_conn_module_init();

	if (err)
		return err;
	err = ibtrs_rdma_domain_module_init();
	if (err)
		goto exit_conn;
	err = ibtrs_rdma_endpoint_module_init();
	if (err)
		goto exit_domain;
	return 0;

exit_domain:
	ibtrs_rdma_domain_module_exit();
exit_conn:
	ibtrs_rdma_conn_module_exit();
	return err;
}

void ibtrs_rdma_module_exit(void)
{
	ibtrs_rdma_endpoint_module_exit();
	ibtrs_rdma_domain_module_exit();
	ibtrs_rdma_conn_module_exit();
}
