/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A session of the transport, of which this end is either the client or the server.
 *
 * It carries nothing but greetings until its peer's state work has made it peer->session. Only the
 * state work ends one that a peer knows of, so it can be used under RCU or the peer's lock.
 */
#ifndef IRDS_SESSION_H
#define IRDS_SESSION_H

#include <linux/completion.h>

#include <ibtrs/client.h>
#include <ibtrs/server.h>

#include "peer.h"

struct irds_session {
	bool is_client;
	struct irds_peer *peer;			/* counted; a server has none until screened */
	struct irds_hello theirs;		/* valid once greeted */
	unsigned long down_since;

	spinlock_t security_lock;		/* guards the next; taken last, and only by tasks */
	struct ibtrs_security security;

	/* Each read and written whole. */
	bool client_has_paths;
	bool greeted;
	bool up;
	bool broken;				/* it waits to be ended */

	/* Under peer->lock. */
	bool hello_due;
	bool open;				/* both ends have taken it into use */
	struct list_head transfers;		/* a client's, with data left to submit */
	unsigned int nr_requests;		/* in flight */
	bool gathers;				/* transfers wait for one of those to end */

	union {
		struct {
			struct ibtrs_clt_session *transport;
			char name[IBTRS_NAME_SIZE];
			struct ibtrs_clt_group requests;
			struct ibtrs_clt_limits limits;
			struct irds_routes routes;	/* the further paths that it has */
		} client;
		struct {
			struct ibtrs_srv_session *transport;
			struct delayed_work screening;
			unsigned long deadline;
			bool drained;			/* the transport is done with it */
			struct completion released;	/* and so is the state work */
		} server;
	};
};

extern const struct ibtrs_stream_ops irds_stream_ops;

static inline bool irds_session_greeted(const struct irds_session *session)
{
	/* Pairs with take_hello(). */
	return smp_load_acquire(&session->greeted);
}

static inline bool irds_session_carries(struct irds_session *session)
{
	return irds_session_of(session->peer) == session && !READ_ONCE(session->broken);
}

/* Under the peer's lock. */
static inline bool irds_peer_is_connected(struct irds_peer *peer)
{
	struct irds_session *session = irds_session_of(peer);

	return session && READ_ONCE(session->up) && !READ_ONCE(session->broken) &&
	       peer->out.resumed;
}

static inline const char *irds_session_name(const struct irds_session *session)
{
	if (session->is_client)
		return session->client.name;
	return ibtrs_srv_name(session->server.transport);
}

/* session.c */
void irds_session_init(struct irds_session *session, bool is_client);
bool irds_session_has_key_for(struct irds_session *session, const struct irds_pair *pair);
void irds_session_set_up(struct irds_session *session, bool up);
void irds_session_break(struct irds_session *session);
void irds_session_prompt(struct irds_session *session, bool now);
void irds_unlock_and_push(struct irds_peer *peer, bool now) __releases(&peer->lock);
void irds_unlock_and_offer(struct irds_peer *peer) __releases(&peer->lock);

/* connect.c */
struct irds_session *irds_open_session(struct irds_peer *peer);
void irds_update_paths(struct irds_session *session);
void irds_hang_up(struct irds_session *session);

/* listen.c */
bool irds_sees_further_paths(struct irds_session *session);
void irds_dismiss(struct irds_session *session);
bool irds_is_drained(const struct irds_session *session);
void irds_let_go(struct irds_session *session);
int irds_listen(void);
void irds_stop_listening(void);

#endif
