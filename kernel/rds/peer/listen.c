// SPDX-License-Identifier: GPL-2.0
/* The sessions that other hosts open. Each is screened, and then offered to its peer. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "rds/remote_memory/op.h"

#define SCREENING_JIFFIES	(10 * HZ)
#define RETRY_JIFFIES		(HZ / 10)

struct claim {
	struct irds_addr *addr;		/* takes the scope of the path that has it */
};

static struct ibtrs_srv_listener *listener;

static bool is_claimed(const union ibtrs_addr *src, const void *context)
{
	const struct claim *claim = context;
	struct irds_endpoint seen;
	union ibtrs_addr plain;

	if (irds_endpoint_parse(ibtrs_addr_plain(src, &plain), sizeof(plain), &seen) ||
	    !ipv6_addr_equal(&seen.addr.ip, &claim->addr->ip))
		return false;
	claim->addr->scope = seen.addr.scope;
	return true;
}

static bool is_same(const union ibtrs_addr *src, const void *addr)
{
	return ibtrs_addr_equal(src, addr);
}

/* @ours is a path as this end would open it. Without a source, any of our addresses will do. */
static bool has_reverse_of(struct irds_session *session, const struct ibtrs_route *ours)
{
	struct ibtrs_route theirs = { .src = ours->dst, .dst = ours->src };

	if (ours->src.sa.sa_family == AF_UNSPEC)
		return ibtrs_srv_has_path(session->server.transport, is_same, &theirs.src);
	return ibtrs_srv_has_route(session->server.transport, &theirs);
}

static bool has_first_path(struct irds_session *session, const struct irds_pair *pair)
{
	struct ibtrs_route first[2];
	unsigned int count = irds_first_paths(pair, first);

	return has_reverse_of(session, &first[0]) || has_reverse_of(session, &first[count - 1]);
}

static bool is_other(const union ibtrs_addr *src, const void *first)
{
	union ibtrs_addr plain;

	return !ibtrs_addr_equal(ibtrs_addr_plain(src, &plain), first);
}

/* For a server's session that has a peer. */
bool irds_sees_further_paths(struct irds_session *session)
{
	struct ibtrs_route first;

	irds_first_route(&session->peer->pair, &first);
	return !has_first_path(session, &session->peer->pair) ||
	       ibtrs_srv_has_path(session->server.transport, is_other, &first.dst);
}

/* It needs a path between the two addresses that it claims, or must be known in some other way. */
static bool is_vouched_for(struct irds_session *session, const struct irds_pair *pair)
{
	struct ibtrs_route route;
	struct irds_peer *peer;
	unsigned int i;
	bool vouched;

	if (has_first_path(session, pair))
		return true;
	peer = irds_peer_find(pair);
	if (!peer)
		return false;
	vouched = READ_ONCE(peer->their_incarnation) == session->theirs.incarnation;
	for (i = 0; !vouched && irds_route_at(peer, i, &route); i++)
		vouched = has_reverse_of(session, &route);
	irds_peer_put(peer);
	return vouched;
}

static bool offer(struct irds_session *session, struct irds_peer *peer)
{
	bool vacant;

	spin_lock_bh(&peer->lock);
	vacant = !peer->offer;
	if (vacant) {
		session->client_has_paths = session->theirs.has_paths;
		WRITE_ONCE(session->peer, peer);
		peer->offer = session;
		irds_peer_kick(peer);
	}
	spin_unlock_bh(&peer->lock);
	return vacant;
}

/* Returns why it was not offered, or NULL. Some causes may pass, and others are @final. */
static const char *try_to_offer(struct irds_session *session, bool *final)
{
	struct irds_pair pair = {};
	struct claim claim = { &pair.remote };
	struct irds_peer *peer;

	if (!irds_session_greeted(session))
		return "it has sent no greeting";
	memcpy(&pair.local.ip, session->theirs.to, sizeof(pair.local.ip));
	memcpy(&pair.remote.ip, session->theirs.from, sizeof(pair.remote.ip));
	ibtrs_srv_has_path(session->server.transport, is_claimed, &claim);
	if (irds_addr_is_link_local(&pair.local))
		pair.local.scope = pair.remote.scope ?: irds_addr_find_scope(&pair.local);

	*final = true;
	if (!irds_pair_is_sound(&pair) || !irds_addr_is_mine(&init_net, &pair.local))
		return "it is not for an address of this host";
	if (irds_pair_stays_on_host(&pair))
		return "it claims an address of this host";
	if (!irds_allows_peer(&pair))
		return "its address is not allowed";
	if (!irds_session_has_key_for(session, &pair))
		return "it lacks the key of the address that it claims";
	*final = false;
	if (!is_vouched_for(session, &pair))
		return "it has no path from the address that it claims, nor one that is set here";

	peer = irds_peer_get(&pair, INVALID_UID);
	if (IS_ERR(peer))
		return "there is no room for another peer";
	if (offer(session, peer))
		return NULL;
	irds_peer_put(peer);
	return "its peer is busy with another session";
}

/* A peer that knows of it is kicked when it has drained. */
void irds_dismiss(struct irds_session *session)
{
	WRITE_ONCE(session->broken, true);
	ibtrs_srv_dismiss(session->server.transport);
}

static void screen(struct work_struct *work)
{
	struct irds_session *session = container_of(work, typeof(*session), server.screening.work);
	const char *objection;
	bool final = false;

	/* This run was asked for just before the session was offered. */
	if (session->peer) {
		irds_peer_kick(session->peer);
		return;
	}
	if (!READ_ONCE(session->broken)) {
		objection = try_to_offer(session, &final);
		if (!objection)
			return;
		if (!final && time_before(jiffies, session->server.deadline)) {
			queue_delayed_work(irds_wq, &session->server.screening, RETRY_JIFFIES);
			return;
		}
		irds_count(irds_init_net, IRDS_SESSIONS_REFUSED, 1);
		pr_warn_ratelimited("%s is refused: %s\n", irds_session_name(session), objection);
	}
	irds_dismiss(session);
}

/* Whether none of its loans is left. */
bool irds_is_drained(const struct irds_session *session)
{
	/* Pairs with irds_server_close(). */
	return smp_load_acquire(&session->server.drained);
}

/* The state work's last use of an offered session, which it has dismissed. */
void irds_let_go(struct irds_session *session)
{
	complete(&session->server.released);
}

static int irds_server_open(struct ibtrs_srv_session *transport)
{
	struct irds_session *session = ibtrs_srv_private(transport);

	irds_session_init(session, false);
	session->server.transport = transport;
	session->server.deadline = jiffies + SCREENING_JIFFIES;
	INIT_DELAYED_WORK(&session->server.screening, screen);
	init_completion(&session->server.released);
	return 0;
}

static void irds_server_close(struct ibtrs_srv_session *transport)
{
	struct irds_session *session = ibtrs_srv_private(transport);

	cancel_delayed_work_sync(&session->server.screening);
	if (!session->peer)
		return;
	/* Whoever sees this finds every loan returned. */
	smp_store_release(&session->server.drained, true);
	irds_session_break(session);
	wait_for_completion(&session->server.released);
	irds_peer_put(session->peer);
}

/* The state work judges the key again, so a list that changes meanwhile is not missed. */
static void take_security(struct irds_session *session, const struct ibtrs_security *security)
{
	struct irds_peer *peer;

	spin_lock(&session->security_lock);
	session->security = *security;
	spin_unlock(&session->security_lock);
	peer = READ_ONCE(session->peer);
	if (peer)
		irds_peer_kick(peer);
}

static int irds_server_screen(struct ibtrs_srv_session *transport, const union ibtrs_addr *src,
			      const struct ibtrs_security *security, char why[IBTRS_SRV_WHY_SIZE])
{
	if (!irds_allows(src, NULL)) {
		strscpy(why, "its address is not allowed to use RDS", IBTRS_SRV_WHY_SIZE);
		return -EACCES;
	}
	if (!irds_key_fits(src, security)) {
		strscpy(why, security->keyed ? "RDS has another key for its address" :
					       "RDS has a key for its address, and it shows none",
			IBTRS_SRV_WHY_SIZE);
		return -EKEYREJECTED;
	}
	if (transport)
		take_security(ibtrs_srv_private(transport), security);
	return 0;
}

static void irds_server_event(struct ibtrs_srv_session *transport, bool connected)
{
	irds_session_set_up(ibtrs_srv_private(transport), connected);
}

static const struct ibtrs_srv_ops server_ops = {
	.open = irds_server_open,
	.close = irds_server_close,
	.screen = irds_server_screen,
	.event = irds_server_event,
	.lend = irds_lend,
};

int irds_listen(void)
{
	struct ibtrs_srv_config config = {
		.port = irds_params.port.value,
		.session_private_size = sizeof(struct irds_session),
		.ops = &server_ops,
		.stream = &irds_stream_ops,
	};
	int err;

	listener = ibtrs_srv_open(&config);
	if (IS_ERR(listener))
		return PTR_ERR(listener);
	if (irds_params.carriers == IRDS_RDMA)
		return 0;
	err = ibtrs_srv_listen_tcp(listener, irds_params.tcp_port.value);
	if (err) {
		pr_err("cannot listen on TCP port %u: %pe\n", irds_params.tcp_port.value,
		       ERR_PTR(err));
		ibtrs_srv_close(listener);
	}
	return err;
}

void irds_stop_listening(void)
{
	ibtrs_srv_close(listener);
}
