// SPDX-License-Identifier: GPL-2.0
/* The sessions that this end opens. All but the event runs in the peer's state work. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/jhash.h>
#include <linux/slab.h>

#include "rds/remote_memory/op.h"

static void irds_client_event(void *priv, enum ibtrs_clt_event event)
{
	if (event == IBTRS_CLT_RESET)
		irds_session_break(priv);
	else
		irds_session_set_up(priv, event == IBTRS_CLT_UP);
}

static const struct ibtrs_clt_ops client_ops = {
	.event = irds_client_event,
};

/* Two IPv6 addresses may not fit, and a name cannot hold a zone. */
static void make_name(const struct irds_pair *pair, char name[IBTRS_NAME_SIZE])
{
	struct ibtrs_route route;

	irds_first_route(pair, &route);
	if (pair->local.scope || pair->remote.scope ||
	    snprintf(name, IBTRS_NAME_SIZE, "rds-%pISc-%pISc", &route.src, &route.dst) >=
	    IBTRS_NAME_SIZE)
		snprintf(name, IBTRS_NAME_SIZE, "rds-%pISc-%08x", &route.dst,
			 jhash(pair, sizeof(*pair), 0));
}

/* Logs why if it returns NULL. */
struct irds_session *irds_open_session(struct irds_peer *peer)
{
	struct irds_session *session = kzalloc(sizeof(*session), GFP_KERNEL);
	struct ibtrs_route first[2];
	struct ibtrs_clt_config config = {
		.routes = first,
		.nr_routes = irds_first_paths(&peer->pair, first),
		.port = irds_params.port.value,
		.tcp_port = irds_params.tcp_port.value,
		.tos = irds_params.tos.value,
		.max_queue_depth = IRDS_MAX_RUNNING,
		/* One connection, so that requests and messages share their frames. */
		.max_queues = 1,
		.tag_private_size = irds_tag_private_size,
		.ops = &client_ops,
		.stream = &irds_stream_ops,
		.priv = session,
	};

	if (!session)
		return NULL;
	irds_session_init(session, true);
	make_name(&peer->pair, session->client.name);
	session->peer = peer;
	session->client_has_paths = READ_ONCE(peer->routes.count);
	session->hello_due = true;

	irds_security_for(&peer->pair, &session->security);
	config.security = session->security;
	config.name = session->client.name;
	session->client.transport = ibtrs_clt_open(&config);
	if (IS_ERR(session->client.transport)) {
		pr_warn_ratelimited("%s: could not open the session: %pe%s\n", config.name,
				    session->client.transport,
				    PTR_ERR(session->client.transport) == -ENOKEY ?
				    "; the peer has a key, and this host has none" : "");
		kfree(session);
		return NULL;
	}
	irds_session_prompt(session, false);
	return session;
}

static bool is_wanted(struct irds_peer *peer, const struct ibtrs_route *route)
{
	bool wanted;

	spin_lock_bh(&peer->lock);
	wanted = irds_routes_contain(&peer->routes, route);
	spin_unlock_bh(&peer->lock);
	return wanted;
}

/* Give the session the further paths that its peer has now. */
void irds_update_paths(struct irds_session *session)
{
	struct irds_routes *present = &session->client.routes;
	struct ibtrs_route route;
	unsigned int i;
	int err;

	for (i = present->count; i--;) {
		route = present->each[i];
		if (is_wanted(session->peer, &route))
			continue;
		ibtrs_clt_remove_path(session->client.transport, &route);
		irds_routes_remove(present, &route);
	}
	for (i = 0; irds_route_at(session->peer, i, &route); i++) {
		if (irds_routes_add(present, &route))
			continue;
		/* An operator may have given the session this very path by hand. */
		err = ibtrs_clt_add_path(session->client.transport, &route);
		if (!err || err == -EEXIST)
			continue;
		pr_warn_ratelimited("%s: could not add a path: %pe\n", session->client.name,
				    ERR_PTR(err));
		irds_routes_remove(present, &route);
	}
}

/* It must have no transfer left. */
void irds_hang_up(struct irds_session *session)
{
	WRITE_ONCE(session->broken, true);
	ibtrs_clt_close(session->client.transport);
	kfree(session);
}
