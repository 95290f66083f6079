// SPDX-License-Identifier: GPL-2.0
/* What both ends of a session do alike: greet, compose and consume. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "rds/remote_memory/op.h"

static_assert(2 * IRDS_MAX_RECORD <= IBTRS_MIN_STREAM_ROOM);

void irds_session_init(struct irds_session *session, bool is_client)
{
	session->is_client = is_client;
	session->down_since = jiffies;
	spin_lock_init(&session->security_lock);
	INIT_LIST_HEAD(&session->transfers);
}

bool irds_session_has_key_for(struct irds_session *session, const struct irds_pair *pair)
{
	bool fits;

	spin_lock(&session->security_lock);
	fits = irds_key_fits_peer(pair, &session->security);
	spin_unlock(&session->security_lock);
	return fits;
}

/* Have whoever looks after the session look at it. From any context. */
static void kick(struct irds_session *session)
{
	struct irds_peer *peer = READ_ONCE(session->peer);

	if (peer)
		irds_peer_kick(peer);
	else
		mod_delayed_work(irds_wq, &session->server.screening, 0);
}

void irds_session_set_up(struct irds_session *session, bool up)
{
	WRITE_ONCE(session->down_since, jiffies);
	WRITE_ONCE(session->up, up);
	kick(session);
}

void irds_session_break(struct irds_session *session)
{
	WRITE_ONCE(session->broken, true);
	kick(session);
}

void irds_session_prompt(struct irds_session *session, bool now)
{
	if (session->is_client)
		ibtrs_clt_prompt(session->client.transport, now);
	else
		ibtrs_srv_prompt(session->server.transport, now);
}

static bool has_output(struct irds_session *session)
{
	struct irds_peer *peer = session->peer;

	return session->open &&
	       (irds_outbound_is_ready(&peer->out) || irds_inbound_is_ready(&peer->in));
}

/* Drop the peer's lock, and set off what has become ready under it. A poll must not say @now. */
void irds_unlock_and_push(struct irds_peer *peer, bool now)
	__releases(&peer->lock)
{
	struct irds_session *session = irds_session_of(peer);
	bool speaks = session && has_output(session);
	bool submits = session && !list_empty(&session->transfers) && !session->gathers;

	rcu_read_lock();
	spin_unlock_bh(&peer->lock);
	if (submits)
		irds_transfers_submit(session);
	if (speaks)
		irds_session_prompt(session, now);
	if (submits)
		ibtrs_clt_commit(session->client.transport, 0);
	rcu_read_unlock();
}

/*
 * The same for what can wait. A server that is about to respond to a request saves a frame so. If
 * no response takes it along, the end of the delay does.
 */
void irds_unlock_and_offer(struct irds_peer *peer)
	__releases(&peer->lock)
{
	if (irds_ops_await_request(peer)) {
		if (has_output(irds_session_of(peer)))
			irds_inbound_start_delay(&peer->in);
		ibtrs_srv_offer(irds_session_of(peer)->server.transport);
		spin_unlock_bh(&peer->lock);
	} else {
		irds_unlock_and_push(peer, false);
	}
}

static void put_hello(struct irds_session *session, struct ibtrs_cursor *to)
{
	const struct irds_peer *peer = session->peer;
	struct irds_hello hello = {
		.incarnation = peer->incarnation,
		.has_paths = session->is_client && session->client_has_paths,
	};

	memcpy(hello.from, &peer->pair.local.ip, sizeof(hello.from));
	memcpy(hello.to, &peer->pair.remote.ip, sizeof(hello.to));
	irds_encode_hello(to, &hello);
}

static void put_records(struct irds_session *session, struct ibtrs_cursor *to)
{
	struct irds_peer *peer = session->peer;

	/* Operations gather only to share a frame, and here is one. */
	if (!session->is_client)
		irds_ops_advance(peer);
	if (has_output(session)) {
		irds_inbound_compose(peer, to);
		irds_outbound_compose(peer, to);
	}
}

/* It is prompted only once it has a peer. */
static size_t irds_stream_compose(void *priv, void *to, size_t room)
{
	struct ibtrs_cursor out = ibtrs_cursor(to, room);
	struct irds_session *session = priv;
	struct irds_peer *peer = session->peer;

	rcu_read_lock();
	spin_lock(&peer->lock);
	if (session->hello_due && !READ_ONCE(session->broken)) {
		session->hello_due = false;
		put_hello(session, &out);
	} else if (irds_session_carries(session)) {
		put_records(session, &out);
	}
	spin_unlock(&peer->lock);
	rcu_read_unlock();
	return room - out.left;
}

static bool mirrors(const struct irds_hello *hello, const struct irds_pair *pair)
{
	return !memcmp(hello->from, &pair->remote.ip, sizeof(hello->from)) &&
	       !memcmp(hello->to, &pair->local.ip, sizeof(hello->to));
}

static bool take_hello(struct irds_session *session, struct ibtrs_frame *message)
{
	struct ibtrs_record record;

	if (!ibtrs_next_record(message, &record) || record.type != IRDS_REC_HELLO ||
	    !irds_decode_hello(&record, &session->theirs))
		return false;
	if (session->is_client && !mirrors(&session->theirs, &session->peer->pair))
		return false;
	/* Whoever sees this may read the greeting. */
	smp_store_release(&session->greeted, true);
	kick(session);
	return true;
}

static bool take_records(struct irds_session *session, struct ibtrs_frame *message)
{
	struct irds_peer *peer = READ_ONCE(session->peer);
	struct ibtrs_record record;
	bool sound = true, urgent = false;

	if (!peer)
		return false;
	rcu_read_lock();
	spin_lock_bh(&peer->lock);
	while (sound && message->records.left && irds_session_carries(session)) {
		sound = ibtrs_next_record(message, &record) && irds_inbound_take(peer, &record);
		urgent |= sound && record.type != IRDS_REC_ACK && record.type != IRDS_REC_ANSWER;
	}
	if (urgent)
		irds_unlock_and_push(peer, false);
	else
		irds_unlock_and_offer(peer);
	rcu_read_unlock();
	return sound;
}

static void irds_stream_consume(void *priv, const void *data, size_t size)
{
	struct ibtrs_frame message = { .records = ibtrs_cursor(data, size) };
	struct irds_session *session = priv;

	if (READ_ONCE(session->broken) ||
	    (session->greeted ? take_records(session, &message) : take_hello(session, &message)))
		return;
	irds_count(irds_init_net, IRDS_PROTOCOL_ERRORS, 1);
	pr_warn_ratelimited("%s: %s; ending the session\n", irds_session_name(session),
			    session->greeted ? "the peer has broken the protocol" :
					       "its greeting is not of version 1, or is for other addresses");
	irds_session_break(session);
}

const struct ibtrs_stream_ops irds_stream_ops = {
	.compose = irds_stream_compose,
	.consume = irds_stream_consume,
};
