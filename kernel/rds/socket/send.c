// SPDX-License-Identifier: GPL-2.0
/* sendmsg(), and the send buffer. */
#include "rds/remote_memory/op.h"
#include "rds/remote_memory/region.h"
#include "rds/trace.h"

#define KNOWN_FLAGS \
	(MSG_DONTWAIT | MSG_CMSG_COMPAT | MSG_NOSIGNAL | MSG_EOR | MSG_BATCH | MSG_ZEROCOPY)

/* One call of sendmsg(). */
struct sending {
	struct irds_sock *rs;
	struct msghdr *msg;
	struct irds_controls controls;
	struct irds_endpoint to;
	struct irds_peer *peer;		/* NULL for local delivery */
	long timeout;
	u32 size;
	bool ack_now;
	struct list_head messages;
};

static int find_destination(struct sending *sending)
{
	const struct irds_addr *from = &sending->rs->binding.addr, *to = &sending->to.addr;
	struct msghdr *msg = sending->msg;

	if (!msg->msg_namelen)
		sending->to = irds_connected_to(sending->rs);
	else if (irds_endpoint_parse(msg->msg_name, msg->msg_namelen, &sending->to))
		return -EINVAL;
	if (!irds_is_bound(sending->rs) || !irds_addr_is_set(to))
		return -ENOTCONN;
	if (irds_addr_is_ipv4(from) != irds_addr_is_ipv4(to))
		return -EOPNOTSUPP;
	return from->scope && to->scope && from->scope != to->scope ? -EINVAL : 0;
}

static int find_peer(struct sending *sending)
{
	struct irds_sock *rs = sending->rs;
	struct irds_pair pair = { rs->binding.addr, sending->to.addr };
	struct irds_peer *peer;

	/* The transport lives in the initial namespace. */
	if (rs->net != irds_init_net || irds_addr_is_loopback(&pair.local))
		return irds_addr_is_mine(rs->binding.net, &pair.remote) ? 0 : -ENETUNREACH;
	if (irds_addr_is_loopback(&pair.remote) || irds_addr_equal(&pair.local, &pair.remote))
		return 0;

	peer = irds_peer_find_awake(&pair);
	if (!peer) {
		if (irds_pair_stays_on_host(&pair))
			return 0;
		if (!irds_allows_peer(&pair))
			return -EACCES;
		peer = irds_peer_get(&pair, ns_capable_noaudit(&init_user_ns, CAP_NET_ADMIN) ?
					    INVALID_UID : rs->user);
		if (IS_ERR(peer))
			return PTR_ERR(peer);
	}
	sending->peer = peer;
	return READ_ONCE(peer->allowed) ? 0 : -EACCES;
}

static bool is_congested(const struct sending *sending)
{
	if (sending->peer)
		return test_bit(sending->to.port, sending->peer->out.congested);
	return irds_port_is_congested(sending->rs->binding.net, &sending->to.addr,
				      sending->to.port);
}

/* @left is what a wait has returned. */
static int after_wait(struct sending *sending, long left)
{
	if (left <= 0)
		return left ?: -ETIMEDOUT;
	sending->timeout = left;
	return 0;
}

static int wait_for_port(struct sending *sending)
{
	struct irds_net *net = sending->rs->net;

	if (!is_congested(sending))
		return 0;
	if (sending->timeout) {
		irds_count(net, IRDS_CONG_SEND_BLOCKED, 1);
		return after_wait(sending, wait_event_interruptible_timeout(net->port_cleared,
									    !is_congested(sending),
									    sending->timeout));
	}
	irds_watch_port(sending->rs, sending->to.port);
	if (!is_congested(sending))
		return 0;
	irds_count(net, IRDS_CONG_SEND_ERROR, 1);
	return -ENOBUFS;
}

/* A read or write beside an atomic goes first, with a silent datagram of its own. */
static bool has_two_ops(const struct sending *sending)
{
	return sending->controls.atomic && sending->controls.rdma;
}

static u32 cost_of(const struct sending *sending)
{
	return irds_cost(sending->size) + (has_two_ops(sending) ? irds_cost(0) : 0);
}

/* The last datagram may overfill the buffer, so that POLLOUT always means that one will go. */
static bool try_to_charge(struct sending *sending)
{
	struct irds_sock *rs = sending->rs;
	u32 limit = irds_send_limit(rs);
	bool has_room;

	spin_lock_bh(&rs->lock);
	has_room = rs->send_bytes < limit;
	if (has_room)
		WRITE_ONCE(rs->send_bytes, rs->send_bytes + cost_of(sending));
	sending->ack_now = rs->send_bytes >= limit / 2;
	spin_unlock_bh(&rs->lock);
	return has_room;
}

static int charge(struct sending *sending)
{
	if (try_to_charge(sending))
		return 0;
	irds_count(sending->rs->net, IRDS_SEND_QUEUE_FULL, 1);
	if (!sending->timeout)
		return -EAGAIN;
	return after_wait(sending, wait_event_interruptible_timeout(*sk_sleep(&sending->rs->sk),
								    try_to_charge(sending),
								    sending->timeout));
}

static void refund(struct irds_sock *rs, u32 cost)
{
	u32 limit = irds_send_limit(rs);
	bool was_full = rs->send_bytes >= limit;

	lockdep_assert_held(&rs->lock);
	WRITE_ONCE(rs->send_bytes, rs->send_bytes - cost);
	if (was_full && rs->send_bytes < limit)
		rs->sk.sk_write_space(&rs->sk);
	if (!rs->send_bytes) {
		smp_mb(); /* a closing socket's wait is seen, or it sees this */
		wake_up_var(&rs->send_bytes);
	}
}

/* Under its peer's lock. */
void irds_charge_ends(struct irds_message *message)
{
	struct irds_sock *rs = message->out.sock;

	spin_lock(&rs->lock);
	list_del(&message->out.sock_entry);
	refund(rs, irds_cost(message->head.size));
	spin_unlock(&rs->lock);
}

static struct irds_message *add_message(struct sending *sending, u32 size)
{
	struct irds_message *message;

	message = irds_message_new(IRDS_REC_DATAGRAM, size, GFP_KERNEL_ACCOUNT);
	if (!message)
		return NULL;
	message->head.from_port = sending->rs->binding.port;
	message->head.to_port = sending->to.port;
	message->head.flags = sending->ack_now ? IRDS_ACK_NOW : 0;
	message->out.sock = sending->rs;
	list_add_tail(&message->entry, &sending->messages);
	return message;
}

static int attach_op(struct irds_message *message, struct irds_op *op)
{
	if (IS_ERR(op))
		return PTR_ERR(op);
	message->out.op = op;
	return 0;
}

static int add_operations(struct sending *sending, struct irds_message *first,
			  struct irds_message *last)
{
	const struct irds_controls *controls = &sending->controls;
	int err = irds_throttle_bad_keys(sending->rs);

	if (!err && controls->rdma)
		err = attach_op(first, irds_op_for_rdma(sending->rs, controls->rdma));
	if (!err && controls->atomic)
		err = attach_op(last, irds_op_for_atomic(sending->rs, controls->atomic));
	if (err)
		return err;
	if (first != last) {
		first->head.flags |= IRDS_SILENT;
		last->out.op->needs_previous = true;
	}
	if (!sending->size && irds_controls_are_silent(controls))
		last->head.flags |= IRDS_SILENT;
	return 0;
}

static int build_messages(struct sending *sending)
{
	const struct irds_controls *controls = &sending->controls;
	struct irds_message *first, *message;
	int err;

	first = add_message(sending, has_two_ops(sending) ? 0 : sending->size);
	message = first && has_two_ops(sending) ? add_message(sending, sending->size) : first;
	if (!message)
		return -ENOMEM;
	err = irds_message_from_user(message, &sending->msg->msg_iter);
	if (!err && (controls->rdma || controls->atomic))
		err = add_operations(sending, first, message);

	/* Last, so that a region is made only for a datagram that goes. */
	if (!err && controls->cookie) {
		message->head.flags |= IRDS_HAS_COOKIE;
		err = irds_cookie_for(sending->rs, controls->cookie, &sending->to.addr,
				      &message->head.cookie);
	}
	return err;
}

static void abort_sending(struct sending *sending)
{
	struct irds_message *message, *next;

	list_for_each_entry_safe(message, next, &sending->messages, entry) {
		if (message->out.op)
			irds_op_free(message->out.op);
		irds_message_free(message);
	}
	if (sending->peer) {
		spin_lock_bh(&sending->rs->lock);
		refund(sending->rs, cost_of(sending));
		spin_unlock_bh(&sending->rs->lock);
	}
}

static void queue_for_peer(struct sending *sending)
{
	struct irds_peer *peer = sending->peer;
	struct irds_message *message, *next;

	if (sending->ack_now)
		irds_count(sending->rs->net, IRDS_SEND_ACK_REQUIRED, 1);
	spin_lock_bh(&peer->lock);
	if (!peer->out.nr_charged && !irds_session_of(peer)) {
		WRITE_ONCE(peer->needed_since, jiffies);
		irds_peer_kick(peer);
	}
	list_for_each_entry_safe(message, next, &sending->messages, entry)
		irds_outbound_add(peer, message);
	if (irds_ops_start_or_gather(peer)) {
		irds_inbound_start_delay(&peer->in);
		irds_unlock_and_offer(peer);
	} else {
		irds_unlock_and_push(peer, true);
	}
}

static int send(struct sending *sending)
{
	struct irds_sock *rs = sending->rs;
	int err = wait_for_port(sending);

	if (!err && sending->peer)
		err = charge(sending);
	if (err)
		return err;
	err = build_messages(sending);
	if (err) {
		abort_sending(sending);
		return err;
	}

	irds_count(rs->net, IRDS_SEND_QUEUED, 1);
	trace_ibtrs_rds_send(rs, &sending->to.addr, sending->to.port, sending->size);
	WRITE_ONCE(rs->has_sent, true);
	if (sending->peer)
		queue_for_peer(sending);
	else
		irds_send_locally(rs, &sending->to.addr, &sending->messages);
	return 0;
}

int irds_sendmsg(struct socket *sock, struct msghdr *msg, size_t size)
{
	struct irds_sock *rs = irds_sock_of(sock);
	struct sending sending = {
		.rs = rs,
		.msg = msg,
		.timeout = sock_sndtimeo(sock->sk, msg->msg_flags & MSG_DONTWAIT),
		.size = size,
		.messages = LIST_HEAD_INIT(sending.messages),
	};
	int err = msg->msg_flags & ~KNOWN_FLAGS ? -EOPNOTSUPP : find_destination(&sending);

	if (err)
		return err;
	if (size > IRDS_MAX_SIZE || size > irds_send_limit(rs))
		return -EMSGSIZE;
	if (msg->msg_flags & MSG_ZEROCOPY)
		return sock_flag(sock->sk, SOCK_ZEROCOPY) ? -EOPNOTSUPP : -EINVAL;
	if (!READ_ONCE(rs->monitors))
		irds_take_cleared_ports(rs);

	err = irds_controls_parse(msg, &sending.controls) ?: find_peer(&sending) ?: send(&sending);
	if (sending.peer)
		irds_peer_put(sending.peer);
	return err ?: size;
}
