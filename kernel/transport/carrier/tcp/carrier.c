// SPDX-License-Identifier: GPL-2.0
/* The carrier's table, a connection's poll, and the steps that concern all of its parts. */
#include <linux/export.h>
#include <linux/sched/mm.h>
#include <net/tcp.h>

#include "carrier.h"
#include "conn.h"

static struct workqueue_struct *client_wq, *server_wq;

static void ibtrs_tcp_kick(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	queue_work(tcp->is_client ? client_wq : server_wq, &tcp->work);
}

static void ibtrs_tcp_poll_work(struct work_struct *work)
{
	struct ibtrs_tcp_conn *tcp = container_of(work, struct ibtrs_tcp_conn, work);
	struct ibtrs_conn *conn = tcp->conn;
	unsigned int noio;

	test_and_clear_bit(IBTRS_CONN_KICKED, &conn->flags);
	/* Pairs with the greeting, until which the protocol is not ready for a frame. */
	if (!smp_load_acquire(&tcp->may_read) || READ_ONCE(conn->stopped))
		return;

	noio = memalloc_noio_save();
	WRITE_ONCE(tcp->will_send, true);
	ibtrs_tcp_take_chunks_back(conn);
	ibtrs_tcp_receive(conn);
	local_bh_disable();
	conn->ops->polled(conn);
	local_bh_enable();
	ibtrs_tcp_transmit(conn);
	memalloc_noio_restore(noio);
}

static void ibtrs_tcp_init_conn(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	tcp->conn = conn;
	INIT_WORK(&tcp->work, ibtrs_tcp_poll_work);
	INIT_LIST_HEAD(&tcp->fetching);
	INIT_LIST_HEAD(&tcp->outgoing);
	INIT_LIST_HEAD(&tcp->idle);
	INIT_LIST_HEAD(&tcp->lent);
	ibtrs_tcp_expect_head(&tcp->receiver);
}

/* Zeroed, because the padding between payloads is sent as it is. */
static u8 *new_buffer(void)
{
	return kzalloc(IBTRS_FRAME_SIZE, GFP_KERNEL | __GFP_NOWARN);
}

static int allocate(struct ibtrs_tcp_conn *tcp, const struct ibtrs_conn_shape *shape)
{
	tcp->nr_frame_pdus = shape->max_uncompleted;
	tcp->nr_keys = shape->nr_exposure_ids;
	tcp->frame_pdus = kvcalloc(tcp->nr_frame_pdus, sizeof(*tcp->frame_pdus), GFP_KERNEL);
	tcp->exposed = kvcalloc(tcp->nr_keys, sizeof(*tcp->exposed), GFP_KERNEL);
	tcp->buffers = kcalloc(shape->send_frames, sizeof(*tcp->buffers), GFP_KERNEL);
	tcp->receiver.frame = new_buffer();
	if (!tcp->frame_pdus || !tcp->exposed || !tcp->buffers || !tcp->receiver.frame)
		return -ENOMEM;
	for (; tcp->nr_buffers < shape->send_frames; tcp->nr_buffers++) {
		tcp->buffers[tcp->nr_buffers] = new_buffer();
		if (!tcp->buffers[tcp->nr_buffers])
			return -ENOMEM;
	}
	return shape->transfers || tcp->nr_keys ? ibtrs_tcp_chunks_init(tcp->conn) : 0;
}

/* Frames are used up as they are read, so one buffer serves all of the peer's credits. */
static int ibtrs_tcp_create(struct ibtrs_conn *conn, const struct ibtrs_conn_shape *shape)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	if (allocate(tcp, shape))
		return ibtrs_link_fail(conn->link, -ENOMEM, "out of memory");
	conn->frame = tcp->buffers[0];
	conn->stopped = false;
	return 0;
}

static void ibtrs_tcp_stop(struct ibtrs_conn *conn)
{
	cancel_work_sync(&ibtrs_tcp_conn(conn)->work);
}

static void await_callers_pages(struct ibtrs_conn *conn)
{
	if (ibtrs_tcp_conn(conn)->is_client)
		ibtrs_tcp_await_chunks(conn);
}

/* All are closed first, so that their packets drain together. */
static void ibtrs_tcp_fence(struct ibtrs_link *link)
{
	ibtrs_link_each_conn(link, ibtrs_tcp_close_socket);
	ibtrs_link_each_conn(link, await_callers_pages);
}

static void release_conn(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	/* A server's chunks own their pages, so its slots did not have to wait for them. */
	if (!tcp->is_client)
		ibtrs_tcp_await_chunks(conn);
	while (tcp->nr_buffers)
		kfree(tcp->buffers[--tcp->nr_buffers]);
	kfree(tcp->buffers);
	kfree(tcp->receiver.frame);
	kvfree(tcp->exposed);
	kvfree(tcp->frame_pdus);
	kvfree(tcp->chunks);
}

static void ibtrs_tcp_release(struct ibtrs_link *link)
{
	ibtrs_link_each_conn(link, release_conn);
}

static u32 ibtrs_tcp_traffic(struct ibtrs_conn *conn)
{
	const struct tcp_sock *tp = tcp_sk(ibtrs_tcp_conn(conn)->socket->sk);

	return READ_ONCE(tp->snd_una) + READ_ONCE(tp->rcv_nxt);
}

const struct ibtrs_carrier ibtrs_tcp_carrier = {
	.conn_size = sizeof(struct ibtrs_tcp_conn),
	.init_conn = ibtrs_tcp_init_conn,
	.exit_conn = ibtrs_tcp_stop,
	.listen = ibtrs_tcp_listen,
	.unlisten = ibtrs_tcp_unlisten,
	.resolve = ibtrs_tcp_resolve,
	.adopt = ibtrs_tcp_adopt,
	.create = ibtrs_tcp_create,
	.connect = ibtrs_tcp_connect,
	.accept = ibtrs_tcp_accept,
	.reject = ibtrs_tcp_reject,
	.stop = ibtrs_tcp_stop,
	.fence = ibtrs_tcp_fence,
	.release = ibtrs_tcp_release,
	.kick = ibtrs_tcp_kick,
	.traffic = ibtrs_tcp_traffic,
	.send = ibtrs_tcp_send,
	.expose = ibtrs_tcp_expose,
	.revoke = ibtrs_tcp_revoke,
	.unexpose = ibtrs_tcp_unexpose,
	.transfer = ibtrs_tcp_transfer,
};
EXPORT_SYMBOL_NS_GPL(ibtrs_tcp_carrier, IBTRS_NAMESPACE);

int ibtrs_tcp_module_init(void)
{
	/* At no high priority, so that a program can submit several requests for one frame. */
	client_wq = alloc_workqueue("ibtrs_tcp_client", WQ_PERCPU | WQ_MEM_RECLAIM, 0);
	if (!client_wq)
		return -ENOMEM;
	/* At that of the requests' workers, so that one thread receives, serves and replies. */
	server_wq = alloc_workqueue("ibtrs_tcp_server", WQ_PERCPU | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!server_wq) {
		destroy_workqueue(client_wq);
		return -ENOMEM;
	}
	return 0;
}

void ibtrs_tcp_module_exit(void)
{
	destroy_workqueue(server_wq);
	destroy_workqueue(client_wq);
	/* Whoever gave the last chunk back may still be on the way out. */
	synchronize_rcu();
}
