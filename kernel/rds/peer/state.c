// SPDX-License-Identifier: GPL-2.0
/*
 * A peer's state work decides which session it has. It is one work item, so nothing here races
 * with anything else here, and each run starts from how things stand.
 *
 * Whichever end has something to send connects. If both do, each finds an offer beside its own
 * session, and both keep the one whose client outranks. An end whose own session is down takes any
 * offer. Should both give way, both connect again after a random pause.
 *
 * The closing of a server's session waits for this work, which must never wait for that: with
 * enough peers, each kind of worker would hold all the places that the other needs.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>

#include "rds/remote_memory/op.h"

#define TICK_JIFFIES		(HZ / 4)
#define LEAST_PAUSE_JIFFIES	(HZ / 2)

/* A client that is alive comes back by itself, but one that has restarted knows nothing of us. */
#define SERVER_TIMEOUT_JIFFIES	(3 * HZ)

/* How long a client with nothing to send goes on trying to reconnect. */
#define CLIENT_TIMEOUT_JIFFIES	(60 * HZ)

static struct irds_session *current_session(struct irds_peer *peer)
{
	/* Only the state work changes it. */
	return rcu_dereference_protected(peer->session, true);
}

static bool is_down_for(const struct irds_session *session, unsigned long timeout)
{
	return !READ_ONCE(session->up) &&
	       time_after(jiffies, READ_ONCE(session->down_since) + timeout);
}

static bool is_usable(struct irds_session *session)
{
	return !READ_ONCE(session->broken) && READ_ONCE(session->peer->allowed) &&
	       irds_session_has_key_for(session, &session->peer->pair) && !irds_peers_closing();
}

/* A sender may be waiting to hear that a port has cleared. */
static bool has_demand(struct irds_peer *peer)
{
	return READ_ONCE(peer->out.nr_charged) || READ_ONCE(peer->out.nr_congested);
}

/* Paths may have been added since the greeting. */
static bool has_further_paths(struct irds_peer *peer, struct irds_session *session)
{
	if (session->client_has_paths)
		return true;
	return session->is_client ? READ_ONCE(peer->routes.count) :
				    irds_sees_further_paths(session);
}

/* Returns in how many jiffies the session should be looked at again, or 0 if it has been idle. */
static unsigned long until_idle(struct irds_peer *peer, struct irds_session *session)
{
	/* The client goes first, because its goodbye is no failure at the other end. */
	unsigned long timeout = irds_params.idle_timeout_s.value * HZ *
				(session->is_client ? 1 : 2);
	u64 traffic;

	/* The server could not reopen the client's further paths, of which one may be the last. */
	if (!timeout || has_further_paths(peer, session))
		return MAX_JIFFY_OFFSET;
	spin_lock_bh(&peer->lock);
	traffic = peer->in.taken + peer->out.last_sequence;
	spin_unlock_bh(&peer->lock);
	if (traffic != peer->traffic_seen || has_demand(peer))
		peer->idle_since = jiffies;
	peer->traffic_seen = traffic;
	return time_before(jiffies, peer->idle_since + timeout) ? DIV_ROUND_UP(timeout, 8) : 0;
}

/* No device touches a program's pages for the last session, so the next may move the same data. */
static void wind_up(struct irds_peer *peer)
{
	spin_lock_bh(&peer->lock);
	irds_outbound_suspend(peer);
	irds_inbound_restart(&peer->in);
	spin_unlock_bh(&peer->lock);
	irds_count(irds_init_net, IRDS_CONN_RESET, 1);
}

static void detach(struct irds_peer *peer)
{
	struct irds_session *session = current_session(peer);

	WRITE_ONCE(session->broken, true);
	spin_lock_bh(&peer->lock);
	if (READ_ONCE(session->up))
		WRITE_ONCE(peer->needed_since, jiffies);
	RCU_INIT_POINTER(peer->session, NULL);
	spin_unlock_bh(&peer->lock);
	synchronize_rcu();

	if (session->is_client) {
		irds_transfers_cancel(session);
		wind_up(peer);
	} else {
		peer->leaving = session;
		irds_dismiss(session);
	}
}

static void see_off(struct irds_peer *peer)
{
	if (!peer->leaving || !irds_is_drained(peer->leaving))
		return;
	wind_up(peer);
	irds_let_go(peer->leaving);
	peer->leaving = NULL;
}

/* Returns whether another session can be attached now. */
static bool make_way(struct irds_peer *peer)
{
	if (current_session(peer))
		detach(peer);
	return !peer->leaving;
}

static void meet(struct irds_peer *peer, struct irds_session *session)
{
	if (peer->their_incarnation == session->theirs.incarnation)
		return;
	if (peer->their_incarnation) {
		pr_info_ratelimited("%s: the peer has restarted\n", irds_session_name(session));
		irds_outbound_forget(peer);
	}
	WRITE_ONCE(peer->their_incarnation, session->theirs.incarnation);
	peer->in.taken = 0;
	peer->in.acknowledged = 0;
}

/* A server greets back, and says no more until its client has attached too and resumes. */
static void attach(struct irds_peer *peer, struct irds_session *session)
{
	if (session->is_client)
		ibtrs_clt_query(session->client.transport, &session->client.limits);
	irds_note_congested_ports(peer);
	peer->idle_since = jiffies;

	spin_lock_bh(&peer->lock);
	meet(peer, session);
	session->open = session->is_client;
	session->hello_due = !session->is_client;
	irds_inbound_restart(&peer->in);
	rcu_assign_pointer(peer->session, session);
	irds_ops_advance(peer);
	irds_unlock_and_push(peer, true);
	irds_session_prompt(session, true);
}

static void close_own(struct irds_peer *peer)
{
	if (current_session(peer) == peer->own)
		detach(peer);
	irds_hang_up(peer->own);
	peer->own = NULL;
}

/* Only a client can add paths, so the end that has further ones comes first. */
static bool outranks_own(struct irds_peer *peer, const struct irds_session *offer)
{
	if (offer->client_has_paths != peer->own->client_has_paths)
		return offer->client_has_paths;
	return ipv6_addr_cmp(&peer->pair.remote.ip, &peer->pair.local.ip) < 0;
}

static bool prefers(struct irds_peer *peer, const struct irds_session *offer)
{
	struct irds_session *own = peer->own;

	if (!own || !READ_ONCE(own->up))
		return true;
	if (own == current_session(peer) && offer->theirs.incarnation != peer->their_incarnation)
		return true;
	irds_count(irds_init_net, IRDS_CONNECT_RACES, 1);
	return outranks_own(peer, offer);
}

static void judge_offer(struct irds_peer *peer)
{
	struct irds_session *offer;
	bool accepted;

	spin_lock_bh(&peer->lock);
	offer = peer->offer;
	spin_unlock_bh(&peer->lock);
	if (!offer)
		return;
	accepted = is_usable(offer) && prefers(peer, offer);
	if (accepted && peer->own)
		WRITE_ONCE(peer->own->broken, true);
	if (accepted && !make_way(peer))
		return;

	spin_lock_bh(&peer->lock);
	peer->offer = NULL;
	spin_unlock_bh(&peer->lock);
	if (accepted) {
		attach(peer, offer);
	} else {
		irds_dismiss(offer);
		irds_let_go(offer);
	}
}

static bool wants_own(struct irds_peer *peer)
{
	struct irds_session *session = current_session(peer);

	if (!READ_ONCE(peer->allowed) || irds_peers_closing())
		return false;
	if (!session)
		return has_demand(peer);
	if (session->is_client)
		return has_demand(peer) || !is_down_for(session, CLIENT_TIMEOUT_JIFFIES);
	if (READ_ONCE(peer->routes.count) && !session->client_has_paths && READ_ONCE(session->up))
		return true;
	return has_demand(peer) && is_down_for(session, SERVER_TIMEOUT_JIFFIES);
}

/* It would keep the other end from using its paths, and a greeting cannot be taken back. */
static bool has_outlived_its_paths(struct irds_session *own)
{
	return own->client_has_paths && !READ_ONCE(own->peer->routes.count);
}

/* The peer may have destroyed the key that it asks for. */
static bool has_outlived_its_key(struct irds_session *own)
{
	struct ibtrs_security now;

	irds_security_for(&own->peer->pair, &now);
	return !READ_ONCE(own->up) && !ibtrs_key_equal(&now.peer, &own->security.peer);
}

static void tend_own(struct irds_peer *peer)
{
	struct irds_session *own = peer->own;

	if (own && (!is_usable(own) || !wants_own(peer) || has_outlived_its_paths(own) ||
		    has_outlived_its_key(own)))
		close_own(peer);
	if (!peer->own && wants_own(peer) && time_after_eq(jiffies, peer->next_connect)) {
		peer->own = irds_open_session(peer);
		peer->next_connect = jiffies + LEAST_PAUSE_JIFFIES +
				  get_random_u32() % LEAST_PAUSE_JIFFIES;
	}
	if (peer->own)
		irds_update_paths(peer->own);
}

static void tend_sessions(struct irds_peer *peer)
{
	struct irds_session *session = current_session(peer), *own = peer->own;

	/* Whichever end has something to send next will connect, and go on where this one ends. */
	if (session && (!is_usable(session) || !until_idle(peer, session)))
		detach(peer);
	see_off(peer);
	if (own && own != current_session(peer) && is_usable(own) && irds_session_greeted(own) &&
	    make_way(peer))
		attach(peer, own);
	if (own && !is_usable(own))
		close_own(peer);
	judge_offer(peer);
	if (!peer->leaving)
		tend_own(peer);

	session = current_session(peer);
	if (session && !session->is_client)
		ibtrs_srv_restrict(session->server.transport, irds_allows, NULL);
}

/* None starts while the session is down. */
static void start_held_ops(struct irds_peer *peer)
{
	spin_lock_bh(&peer->lock);
	irds_ops_advance(peer);
	irds_unlock_and_push(peer, true);
}

/* Whether nothing but an event or idleness can change what is to be done. */
static bool is_settled(struct irds_peer *peer)
{
	struct irds_session *session = current_session(peer);

	return session && READ_ONCE(session->up) &&
	       (session->is_client || (!peer->own && !wants_own(peer)));
}

void irds_peer_state_work(struct work_struct *work)
{
	struct irds_peer *peer = container_of(work, struct irds_peer, state_work.work);

	tend_sessions(peer);
	start_held_ops(peer);
	if (is_settled(peer)) {
		if (irds_params.idle_timeout_s.value)
			queue_delayed_work(irds_wq, &peer->state_work,
					   until_idle(peer, current_session(peer)));
		return;
	}
	if (current_session(peer) || peer->own || !irds_peer_rest(peer))
		queue_delayed_work(irds_wq, &peer->state_work, TICK_JIFFIES);
}
