// SPDX-License-Identifier: GPL-2.0
/* Telling peers of this host's congested ports, and telling senders of any that has cleared. */
#include "rds/peer/session.h"
#include "socket.h"

bool irds_port_is_congested(struct net *net, const struct irds_addr *addr, u16 port)
{
	struct irds_sock *rs;
	bool congested;

	rcu_read_lock();
	rs = irds_find_bound(net, addr, port);
	congested = rs && READ_ONCE(rs->congested);
	rcu_read_unlock();
	return congested;
}

/* It takes no lock, because a peer's may be held. The state is read when the news is sent. */
static void add_news(struct irds_peer *peer, u16 port)
{
	smp_mb__before_atomic(); /* the state, the bit and the flag are read in the other order */
	set_bit(port, peer->in.news);
	smp_mb__after_atomic(); /* as above */
	WRITE_ONCE(peer->in.has_news, true);
}

static void tell_peers(const struct irds_binding *binding)
{
	struct irds_session *session;
	struct irds_peer *peer;

	rcu_read_lock();
	irds_for_each_peer_rcu(peer) {
		if (!irds_addr_equal(&peer->pair.local, &binding->addr))
			continue;
		add_news(peer, binding->port);
		smp_mb(); /* a session that is attached after this look finds the news by itself */
		session = rcu_dereference(peer->session);
		if (session)
			irds_session_prompt(session, false);
	}
	rcu_read_unlock();
}

void irds_set_congested(struct irds_sock *rs, bool congested)
{
	lockdep_assert_held(&rs->lock);
	WRITE_ONCE(rs->congested, congested);
	if (rs->net == irds_init_net)
		tell_peers(&rs->binding);
	if (!congested)
		irds_ports_cleared(rs->net, RDS_CONG_MONITOR_MASK(rs->binding.port));
}

/* For a new session, whose other end takes every port to be clear. */
void irds_note_congested_ports(struct irds_peer *peer)
{
	struct irds_sock *rs;

	mutex_lock(&irds_init_net->mutex);
	list_for_each_entry(rs, &irds_init_net->sockets, entry) {
		if (irds_is_bound(rs) && READ_ONCE(rs->congested) &&
		    irds_addr_equal(&rs->binding.addr, &peer->pair.local))
			add_news(peer, rs->binding.port);
	}
	mutex_unlock(&irds_init_net->mutex);
}

void irds_ports_cleared(struct irds_net *net, u64 ports)
{
	struct irds_sock *rs, *next;

	spin_lock_bh(&net->watch_lock);
	list_for_each_entry_safe(rs, next, &net->watchers, watch_entry) {
		if (!(rs->watched_ports & ports))
			continue;
		WRITE_ONCE(rs->cleared_ports, rs->cleared_ports | (rs->watched_ports & ports));
		rs->watched_ports &= ~ports;
		if (!rs->watched_ports)
			list_del_init(&rs->watch_entry);
		rs->sk.sk_state_change(&rs->sk);
	}
	spin_unlock_bh(&net->watch_lock);
	wake_up_interruptible_all(&net->port_cleared);
}

/* The caller looks at the port again afterwards, so that it cannot miss its clearing. */
void irds_watch_port(struct irds_sock *rs, u16 port)
{
	spin_lock_bh(&rs->net->watch_lock);
	if (!rs->watched_ports)
		list_add_tail(&rs->watch_entry, &rs->net->watchers);
	rs->watched_ports |= RDS_CONG_MONITOR_MASK(port);
	spin_unlock_bh(&rs->net->watch_lock);
}

/* Turning it off also ends the watching. */
void irds_set_monitor(struct irds_sock *rs, bool on)
{
	spin_lock_bh(&rs->net->watch_lock);
	WRITE_ONCE(rs->monitors, on);
	if (!on) {
		list_del_init(&rs->watch_entry);
		rs->watched_ports = 0;
		WRITE_ONCE(rs->cleared_ports, 0);
	}
	spin_unlock_bh(&rs->net->watch_lock);
}

u64 irds_take_cleared_ports(struct irds_sock *rs)
{
	u64 ports;

	if (!READ_ONCE(rs->cleared_ports))
		return 0;
	spin_lock_bh(&rs->net->watch_lock);
	ports = rs->cleared_ports;
	WRITE_ONCE(rs->cleared_ports, 0);
	spin_unlock_bh(&rs->net->watch_lock);
	return ports;
}
