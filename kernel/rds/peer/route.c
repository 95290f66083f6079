// SPDX-License-Identifier: GPL-2.0
/* A peer's paths. The first joins its two addresses, and an operator sets the further ones. */
#include "peer.h"

static bool is_same(const struct ibtrs_route *a, const struct ibtrs_route *b)
{
	return ibtrs_addr_equal(&a->src, &b->src) && ibtrs_addr_equal(&a->dst, &b->dst);
}

/* One that leaves its source to the routing table may turn out to be the other. */
static bool clash(const struct ibtrs_route *a, const struct ibtrs_route *b)
{
	return ibtrs_addr_equal(&a->dst, &b->dst) &&
	       (!a->src.sa.sa_family || !b->src.sa.sa_family || is_same(a, b));
}

bool irds_routes_contain(const struct irds_routes *routes, const struct ibtrs_route *route)
{
	unsigned int i;

	for (i = 0; i < routes->count; i++) {
		if (is_same(&routes->each[i], route))
			return true;
	}
	return false;
}

int irds_routes_add(struct irds_routes *routes, const struct ibtrs_route *route)
{
	unsigned int i;

	for (i = 0; i < routes->count; i++) {
		if (clash(&routes->each[i], route))
			return -EEXIST;
	}
	if (i + (irds_params.carriers == IRDS_BOTH ? 1 : 0) == ARRAY_SIZE(routes->each))
		return -ENOSPC;
	routes->each[i] = *route;
	WRITE_ONCE(routes->count, i + 1);
	return 0;
}

int irds_routes_remove(struct irds_routes *routes, const struct ibtrs_route *route)
{
	unsigned int i, kept = 0;

	for (i = 0; i < routes->count; i++) {
		if (!is_same(&routes->each[i], route))
			routes->each[kept++] = routes->each[i];
	}
	WRITE_ONCE(routes->count, kept);
	return kept == i ? -ENOENT : 0;
}

void irds_first_route(const struct irds_pair *pair, struct ibtrs_route *route)
{
	irds_addr_for_transport(&pair->local, &route->src);
	irds_addr_for_transport(&pair->remote, &route->dst);
}

/* That route over each carrier that is in use. Returns how many there are. */
unsigned int irds_first_paths(const struct irds_pair *pair, struct ibtrs_route routes[2])
{
	unsigned int count = irds_params.carriers != IRDS_TCP;

	irds_first_route(pair, &routes[0]);
	if (irds_params.carriers == IRDS_RDMA)
		return count;
	routes[count] = routes[0];
	ibtrs_addr_mark_tcp(&routes[count].src);
	ibtrs_addr_mark_tcp(&routes[count].dst);
	return count + 1;
}

static bool clashes_with_first(const struct irds_pair *pair, const struct ibtrs_route *route)
{
	struct ibtrs_route first[2];
	unsigned int count = irds_first_paths(pair, first);

	return clash(&first[0], route) || clash(&first[count - 1], route);
}

/* Copies one of the further paths. Returns false past the last. */
bool irds_route_at(struct irds_peer *peer, unsigned int index, struct ibtrs_route *route)
{
	bool exists;

	spin_lock_bh(&peer->lock);
	exists = index < peer->routes.count;
	if (exists)
		*route = peer->routes.each[index];
	spin_unlock_bh(&peer->lock);
	return exists;
}

/* When it returns, a session of this end's has followed. */
int irds_change_route(const struct irds_pair *pair, const struct ibtrs_route *route, bool add)
{
	struct irds_peer *peer;
	int err;

	if (add && clashes_with_first(pair, route))
		return -EEXIST;
	peer = add ? irds_peer_get(pair, INVALID_UID) : irds_peer_find(pair);
	if (IS_ERR_OR_NULL(peer))
		return peer ? PTR_ERR(peer) : -ENOENT;

	spin_lock_bh(&peer->lock);
	if (add)
		err = irds_routes_add(&peer->routes, route);
	else
		err = irds_routes_remove(&peer->routes, route);
	spin_unlock_bh(&peer->lock);
	irds_peer_kick(peer);
	flush_delayed_work(&peer->state_work);
	irds_peer_put(peer);
	return err;
}
