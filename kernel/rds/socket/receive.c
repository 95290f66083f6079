// SPDX-License-Identifier: GPL-2.0
/* A socket's receive queue, and recvmsg(). */
#include <linux/sched/clock.h>

#include "rds/peer/peer.h"
#include "rds/trace.h"
#include "socket.h"

/* Notices are in no buffer, so this bounds those that a program never reads. */
#define MAX_NOTICES 65536

static void account(struct irds_sock *rs, int change)
{
	u32 limit = irds_recv_limit(rs);

	WRITE_ONCE(rs->recv_bytes, rs->recv_bytes + change);
	if (!rs->congested && rs->recv_bytes > limit)
		irds_set_congested(rs, true);
	else if (rs->congested && rs->recv_bytes < min(limit, rs->shortage_bytes ?: limit) / 2)
		irds_set_congested(rs, false);
	if (!rs->congested)
		rs->shortage_bytes = 0;
}

/* There is no memory for more. If it holds @bytes, its senders wait until half has been read. */
void irds_congest_if_above(struct irds_sock *rs, u32 bytes)
{
	spin_lock_bh(&rs->lock);
	if (rs->recv_bytes >= bytes && !rs->congested) {
		rs->shortage_bytes = rs->recv_bytes;
		irds_set_congested(rs, true);
	}
	spin_unlock_bh(&rs->lock);
}

/* A peer that is still receiving has other references, so the last goes in a reader. */
static void free_received(struct irds_message *message)
{
	struct irds_peer *peer = message->in.peer;

	if (peer && atomic_dec_and_test(&peer->nr_queued))
		kobject_put(&peer->kobj);
	irds_message_free(message);
}

/* Takes the datagram over. Under RCU, or for the caller's own socket. */
void irds_deliver(struct irds_sock *rs, struct irds_message *message)
{
	u32 size = message->head.size;
	bool closed;

	trace_ibtrs_rds_deliver(rs, &message->in.from, message->head.from_port, size);
	if (sock_flag(&rs->sk, SOCK_RCVTSTAMP))
		message->in.stamp = ktime_get_real();
	if (READ_ONCE(rs->traces.rx_traces))
		message->in.queued_ns = local_clock();

	spin_lock_bh(&rs->lock);
	closed = rs->closed;
	if (!closed) {
		list_add_tail(&message->entry, &rs->incoming);
		account(rs, irds_cost(size));
	}
	spin_unlock_bh(&rs->lock);

	if (closed) {
		irds_count(rs->net, IRDS_RECV_DROP_NO_SOCK, 1);
		free_received(message);
		return;
	}
	irds_count(rs->net, IRDS_RECV_QUEUED, 1);
	irds_count(rs->net, IRDS_RECV_BYTES_ADDED, size);
	rs->sk.sk_data_ready(&rs->sk);
}

static void discard(struct irds_sock *rs, struct irds_message *message)
{
	spin_lock_bh(&rs->lock);
	list_del(&message->entry);
	account(rs, -irds_cost(message->head.size));
	spin_unlock_bh(&rs->lock);
	irds_count(rs->net, IRDS_RECV_BYTES_FREED, message->head.size);
	free_received(message);
}

static struct irds_message *first_datagram(struct irds_sock *rs)
{
	struct irds_message *message;

	spin_lock_bh(&rs->lock);
	message = list_first_entry_or_null(&rs->incoming, struct irds_message, entry);
	spin_unlock_bh(&rs->lock);
	return message;
}

struct irds_notice *irds_notice_new(struct irds_sock *rs)
{
	struct irds_notice *notice = kzalloc(sizeof(*notice), GFP_KERNEL_ACCOUNT);

	if (!notice)
		return ERR_PTR(-ENOMEM);
	if (atomic_inc_return(&rs->nr_notices) <= MAX_NOTICES)
		return notice;
	irds_notice_free(rs, notice);
	return ERR_PTR(-ENOSPC);
}

void irds_notice_free(struct irds_sock *rs, struct irds_notice *notice)
{
	atomic_dec(&rs->nr_notices);
	kfree(notice);
}

void irds_notify(struct irds_sock *rs, struct irds_notice *notice, int status)
{
	if (notice->only_on_error && status == RDS_RDMA_SUCCESS) {
		irds_notice_free(rs, notice);
		return;
	}
	notice->report.status = status;
	spin_lock_bh(&rs->lock);
	list_add_tail(&notice->entry, &rs->notices);
	rs->sk.sk_data_ready(&rs->sk);
	spin_unlock_bh(&rs->lock);
}

static struct irds_notice *first_notice(struct irds_sock *rs)
{
	struct irds_notice *notice;

	spin_lock_bh(&rs->lock);
	notice = list_first_entry_or_null(&rs->notices, struct irds_notice, entry);
	spin_unlock_bh(&rs->lock);
	return notice;
}

static void discard_notice(struct irds_sock *rs, struct irds_notice *notice)
{
	spin_lock_bh(&rs->lock);
	list_del(&notice->entry);
	spin_unlock_bh(&rs->lock);
	irds_notice_free(rs, notice);
}

/* For a socket that closes, and has no operation left. Its port clears. */
void irds_stop_receiving(struct irds_sock *rs)
{
	struct irds_message *message;
	struct irds_notice *notice;

	spin_lock_bh(&rs->lock);
	rs->closed = true;
	spin_unlock_bh(&rs->lock);
	while ((message = first_datagram(rs)))
		discard(rs, message);
	while ((notice = first_notice(rs)))
		discard_notice(rs, notice);
}

/* As many as fit, but at least one, so that a program with no room does not stall for ever. */
static int read_notices(struct irds_sock *rs, struct msghdr *msg)
{
	struct irds_notice *notice;
	int err;

	while ((notice = first_notice(rs))) {
		err = put_cmsg(msg, SOL_RDS, RDS_CMSG_RDMA_STATUS, sizeof(notice->report),
			       &notice->report);
		if (err)
			return err;
		discard_notice(rs, notice);
		if (msg->msg_controllen < CMSG_SPACE(sizeof(struct rds_rdma_notify)))
			break;
	}
	return 0;
}

static int put_stamp(struct irds_sock *rs, struct msghdr *msg, ktime_t stamp)
{
	struct __kernel_old_timeval old = ns_to_kernel_old_timeval(stamp);
	struct __kernel_sock_timeval new = { old.tv_sec, old.tv_usec };

	if (sock_flag(&rs->sk, SOCK_TSTAMP_NEW))
		return put_cmsg(msg, SOL_SOCKET, SO_TIMESTAMP_NEW, sizeof(new), &new);
	return put_cmsg(msg, SOL_SOCKET, SO_TIMESTAMP_OLD, sizeof(old), &old);
}

/* A datagram's head and its first data arrive together, so that stage takes no time. */
static int put_traces(struct irds_sock *rs, struct msghdr *msg, const struct irds_message *message)
{
	u64 now = local_clock(), queued = message->in.queued_ns ?: now;
	u64 stages[RDS_MSG_RX_DGRAM_TRACE_MAX] = {
		[RDS_MSG_RX_DGRAM_REASSEMBLE] = queued - (message->in.begun_ns ?: queued),
		[RDS_MSG_RX_DGRAM_DELIVERED] = now - queued,
	};
	struct rds_cmsg_rx_trace trace;
	unsigned int i;

	lockdep_assert_held(&rs->read_mutex);
	memset(&trace, 0, sizeof(trace));
	trace.rx_traces = rs->traces.rx_traces;
	for (i = 0; i < trace.rx_traces; i++) {
		trace.rx_trace_pos[i] = rs->traces.rx_trace_pos[i];
		trace.rx_trace[i] = stages[trace.rx_trace_pos[i]];
	}
	return put_cmsg(msg, SOL_RDS, RDS_CMSG_RXPATH_LATENCY, sizeof(trace), &trace);
}

static int put_controls(struct irds_sock *rs, struct msghdr *msg, struct irds_message *message)
{
	int err = 0;

	if (message->head.cookie)
		err = put_cmsg(msg, SOL_RDS, RDS_CMSG_RDMA_DEST, sizeof(message->head.cookie),
			       &message->head.cookie);
	if (!err && message->in.stamp && sock_flag(&rs->sk, SOCK_RCVTSTAMP))
		err = put_stamp(rs, msg, message->in.stamp);
	if (!err && rs->traces.rx_traces)
		err = put_traces(rs, msg, message);
	return err;
}

static int read_datagram(struct irds_sock *rs, struct msghdr *msg, size_t room, int flags)
{
	struct irds_message *message = first_datagram(rs);
	struct irds_endpoint from;
	u32 size, copied;
	int err;

	if (!message)
		return -EAGAIN;
	size = message->head.size;
	copied = min_t(size_t, size, room);
	err = irds_message_to_user(message, &msg->msg_iter, copied) ?:
	      put_controls(rs, msg, message);
	if (err)
		return err;

	if (copied < size)
		msg->msg_flags |= MSG_TRUNC;
	from = (struct irds_endpoint){ message->in.from, message->head.from_port };
	if (msg->msg_name)
		msg->msg_namelen = irds_endpoint_name(&from, msg->msg_name);
	irds_count(rs->net, IRDS_RECV_DELIVERED, 1);
	if (!(flags & MSG_PEEK))
		discard(rs, message);
	return flags & MSG_TRUNC ? size : copied;
}

/* Notifications come first, and alone. */
static int read_next(struct irds_sock *rs, struct msghdr *msg, size_t room, int flags)
{
	u64 ports;

	if (!list_empty(&rs->notices))
		return read_notices(rs, msg);
	ports = irds_take_cleared_ports(rs);
	if (ports && READ_ONCE(rs->monitors))
		return put_cmsg(msg, SOL_RDS, RDS_CMSG_CONG_UPDATE, sizeof(ports), &ports);
	return read_datagram(rs, msg, room, flags);
}

static bool is_readable(struct irds_sock *rs)
{
	return !list_empty(&rs->incoming) || !list_empty(&rs->notices) ||
	       (READ_ONCE(rs->monitors) && READ_ONCE(rs->cleared_ports));
}

int irds_recvmsg(struct socket *sock, struct msghdr *msg, size_t size, int flags)
{
	long timeout = sock_rcvtimeo(sock->sk, flags & MSG_DONTWAIT);
	struct irds_sock *rs = irds_sock_of(sock);
	int result;

	/* There is neither urgent data nor an error queue. */
	if (flags & (MSG_OOB | MSG_ERRQUEUE))
		return flags & MSG_OOB ? 0 : -EAGAIN;

	for (;;) {
		if (mutex_lock_interruptible(&rs->read_mutex))
			return -ERESTARTSYS;
		result = read_next(rs, msg, size, flags);
		mutex_unlock(&rs->read_mutex);
		if (result != -EAGAIN || !timeout)
			return result;
		timeout = wait_event_interruptible_timeout(*sk_sleep(sock->sk), is_readable(rs),
							   timeout);
		if (timeout <= 0)
			return timeout ?: -ETIMEDOUT;
	}
}
