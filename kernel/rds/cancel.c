// SPDX-License-Identifier: GPL-2.0
/* Taking a socket's datagrams back from its peers. What the transport already has still arrives. */
#include "op.h"

#define LINGER_JIFFIES HZ

struct selection {
	const struct in6_addr *ip;	/* with the port, or NULL for any destination */
	u16 port;
	bool only_stuck;
};

/* Under RCU. */
static bool is_stuck(const struct irds_message *message)
{
	struct irds_peer *peer = message->out.peer;
	struct irds_session *session = rcu_dereference(peer->session);

	return !session || !READ_ONCE(session->up) ||
	       test_bit(message->head.to_port, peer->out.congested);
}

static bool selects(const struct selection *selection, const struct irds_message *message)
{
	if (selection->only_stuck)
		return is_stuck(message);
	return !selection->ip || (message->head.to_port == selection->port &&
				  ipv6_addr_equal(&message->out.peer->pair.remote.ip, selection->ip));
}

/* Put the selected datagrams on @taken, where an acknowledgment still finds them. */
static void set_aside(struct irds_sock *rs, const struct selection *selection,
		      struct list_head *taken)
{
	struct irds_message *message, *next;

	rcu_read_lock();
	spin_lock_bh(&rs->lock);
	list_for_each_entry_safe(message, next, &rs->outgoing, out.sock_entry) {
		if (selects(selection, message))
			list_move_tail(&message->out.sock_entry, taken);
	}
	spin_unlock_bh(&rs->lock);
	rcu_read_unlock();
}

/* The first of @taken, if it is for @peer. That peer's lock then keeps it there. */
static struct irds_message *first_for(struct irds_sock *rs, struct list_head *taken,
				      struct irds_peer *peer)
{
	struct irds_message *message;

	spin_lock(&rs->lock);
	message = list_first_entry_or_null(taken, struct irds_message, out.sock_entry);
	if (message && message->out.peer != peer)
		message = NULL;
	spin_unlock(&rs->lock);
	return message;
}

static struct irds_peer *get_first_peer(struct irds_sock *rs, struct list_head *taken)
{
	struct irds_peer *peer = NULL;

	spin_lock_bh(&rs->lock);
	if (!list_empty(taken)) {
		peer = list_first_entry(taken, struct irds_message, out.sock_entry)->out.peer;
		refcount_inc(&peer->users);
	}
	spin_unlock_bh(&rs->lock);
	return peer;
}

static void withdraw(struct irds_sock *rs, struct list_head *taken, struct list_head *ops)
{
	struct irds_message *message;
	struct irds_peer *peer;

	while ((peer = get_first_peer(rs, taken))) {
		spin_lock_bh(&peer->lock);
		while ((message = first_for(rs, taken, peer))) {
			if (message->out.op)
				list_move_tail(&message->out.op->entry, ops);
			irds_outbound_drop(peer, message);
		}
		irds_ops_advance(peer);
		irds_unlock_and_push(peer, true);
		irds_peer_put(peer);
		cond_resched();
	}
}

/* An operation's notice waits until nothing touches its pages. */
static void cancel(struct irds_sock *rs, const struct selection *selection)
{
	struct irds_op *op, *next;
	unsigned long deadline;
	LIST_HEAD(taken);
	LIST_HEAD(ops);

	set_aside(rs, selection, &taken);
	withdraw(rs, &taken, &ops);
	deadline = jiffies + IRDS_REVOKE_GRACE;
	list_for_each_entry_safe(op, next, &ops, entry) {
		if (op->state != IRDS_OP_ENDED) {
			irds_memory_revoke(op->memory, deadline);
			op->memory = NULL;
			op->notice.status = RDS_RDMA_CANCELED;
		}
		irds_op_notify(op);
	}
}

void irds_cancel_sent_to(struct irds_sock *rs, const struct in6_addr *ip, u16 port)
{
	cancel(rs, &(struct selection){ .ip = ip, .port = port });
}

/*
 * For a socket that closes. Programs send and exit, and expect that to arrive if nothing is in its
 * way. Here a datagram may still be waiting to share a frame, so it is given a moment.
 */
void irds_cancel_all(struct irds_sock *rs)
{
	cancel(rs, &(struct selection){ .only_stuck = true });
	wait_var_event_timeout(&rs->send_bytes, !READ_ONCE(rs->send_bytes), LINGER_JIFFIES);
	cancel(rs, &(struct selection){});
}
