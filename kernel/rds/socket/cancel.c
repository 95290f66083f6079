// SPDX-License-Identifier: GPL-2.0
/* Taking a socket's datagrams back from its peers. What the transport already has still arrives. */
#include "rds/remote_memory/op.h"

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

	if (!session)
		return time_after(jiffies, READ_ONCE(peer->needed_since) + LINGER_JIFFIES);
	return !READ_ONCE(session->up) || test_bit(message->head.to_port, peer->out.congested);
}

static bool selects(const struct selection *selection, const struct irds_message *message)
{
	if (selection->only_stuck)
		return is_stuck(message);
	return !selection->ip ||
	       (message->head.to_port == selection->port &&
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

/* Under the peer's lock, which keeps them on @its. */
static void pick_those_for(struct irds_sock *rs, struct irds_peer *peer, struct list_head *taken,
			   struct list_head *its)
{
	struct irds_message *message, *next;

	spin_lock(&rs->lock);
	list_for_each_entry_safe(message, next, taken, out.sock_entry) {
		if (message->out.peer == peer)
			list_move_tail(&message->out.sock_entry, its);
	}
	spin_unlock(&rs->lock);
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

/* An operation's notice waits until nothing touches its pages. */
static void cancel(struct irds_sock *rs, const struct selection *selection)
{
	struct irds_notice *notice, *next_notice;
	struct irds_message *message, *next;
	struct irds_peer *peer;
	LLIST_HEAD(memories);
	LIST_HEAD(notices);
	LIST_HEAD(taken);

	set_aside(rs, selection, &taken);
	while ((peer = get_first_peer(rs, &taken))) {
		LIST_HEAD(its);

		spin_lock_bh(&peer->lock);
		pick_those_for(rs, peer, &taken, &its);
		list_for_each_entry_safe(message, next, &its, out.sock_entry) {
			if (message->out.op)
				irds_op_cancel(peer, message->out.op, &memories, &notices);
			irds_outbound_drop(peer, message);
		}
		irds_ops_advance(peer);
		irds_unlock_and_push(peer, true);
		irds_peer_put(peer);
		cond_resched();
	}

	irds_memories_revoke(&memories);
	list_for_each_entry_safe(notice, next_notice, &notices, entry)
		irds_notify(rs, notice, notice->report.status);
}

void irds_cancel_sent_to(struct irds_sock *rs, const struct in6_addr *ip, u16 port)
{
	cancel(rs, &(struct selection){ .ip = ip, .port = port });
}

/*
 * For a socket that closes. Programs send and exit, and expect that to arrive if nothing is in its
 * way. A datagram may still be waiting to share a frame, or for a session that it has just caused,
 * so it is given a moment.
 */
void irds_cancel_all(struct irds_sock *rs)
{
	cancel(rs, &(struct selection){ .only_stuck = true });
	wait_var_event_timeout(&rs->send_bytes, !READ_ONCE(rs->send_bytes), LINGER_JIFFIES);
	cancel(rs, &(struct selection){});
}
