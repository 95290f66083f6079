// SPDX-License-Identifier: GPL-2.0
#include <net/addrconf.h>
#include <net/ip6_route.h>
#include <net/route.h>

#include "address.h"

static bool is_unicast(const struct irds_addr *addr)
{
	__be32 ipv4 = irds_ipv4(addr);

	if (irds_addr_is_ipv4(addr))
		return ipv4 && !ipv4_is_lbcast(ipv4) && !ipv4_is_multicast(ipv4);
	return ipv6_addr_type(&addr->ip) & IPV6_ADDR_UNICAST;
}

static int parse_ipv4(const struct sockaddr_in *in, struct irds_endpoint *endpoint)
{
	ipv6_addr_set_v4mapped(in->sin_addr.s_addr, &endpoint->addr.ip);
	endpoint->port = ntohs(in->sin_port);
	if (!in->sin_addr.s_addr)
		return -EDESTADDRREQ;
	return is_unicast(&endpoint->addr) ? 0 : -EINVAL;
}

static int parse_ipv6(const struct sockaddr_in6 *in6, struct irds_endpoint *endpoint)
{
	endpoint->addr.ip = in6->sin6_addr;
	endpoint->port = ntohs(in6->sin6_port);
	if (!is_unicast(&endpoint->addr))
		return -EPROTOTYPE;
	if (!irds_addr_is_link_local(&endpoint->addr))
		return 0;
	endpoint->addr.scope = in6->sin6_scope_id;
	return in6->sin6_scope_id ? 0 : -EINVAL;
}

/* Takes one host's address. The errors are those of connect(); other calls make each -EINVAL. */
int irds_endpoint_parse(const void *name, int size, struct irds_endpoint *endpoint)
{
	const struct sockaddr *any = name;

	*endpoint = (struct irds_endpoint){};
	if (size < (int)sizeof(any->sa_family))
		return -EINVAL;
	if (any->sa_family == AF_INET)
		return size < sizeof(struct sockaddr_in) ? -EINVAL : parse_ipv4(name, endpoint);
	if (IS_ENABLED(CONFIG_IPV6) && any->sa_family == AF_INET6)
		return size < sizeof(struct sockaddr_in6) ? -EINVAL : parse_ipv6(name, endpoint);
	return -EAFNOSUPPORT;
}

/* Writes a socket address, and returns its size. */
int irds_endpoint_name(const struct irds_endpoint *endpoint, void *name)
{
	if (irds_addr_is_ipv4(&endpoint->addr)) {
		*(struct sockaddr_in *)name = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_port = htons(endpoint->port),
			.sin_addr.s_addr = irds_ipv4(&endpoint->addr),
		};
		return sizeof(struct sockaddr_in);
	}
	*(struct sockaddr_in6 *)name = (struct sockaddr_in6){
		.sin6_family = AF_INET6,
		.sin6_port = htons(endpoint->port),
		.sin6_addr = endpoint->addr.ip,
		.sin6_scope_id = endpoint->addr.scope,
	};
	return sizeof(struct sockaddr_in6);
}

void irds_addr_for_transport(const struct irds_addr *addr, union ibtrs_addr *result)
{
	struct irds_endpoint endpoint = { *addr };

	memset(result, 0, sizeof(*result));
	irds_endpoint_name(&endpoint, result);
}

const char *irds_addr_format(const struct irds_addr *addr, char text[IBTRS_ADDR_TEXT_SIZE])
{
	union ibtrs_addr converted;

	irds_addr_for_transport(addr, &converted);
	return ibtrs_format_addr(&converted, text);
}

bool irds_addr_is_mine(struct net *net, const struct irds_addr *addr)
{
	struct net_device *device;
	bool mine;

	if (irds_addr_is_loopback(addr))
		return true;
	if (irds_addr_is_ipv4(addr))
		return inet_addr_type(net, irds_ipv4(addr)) == RTN_LOCAL;
	/* After ipv6.disable=1, IPv6 has no table to look in. */
	if (!ipv6_mod_enabled())
		return false;

	rcu_read_lock();
	device = addr->scope ? dev_get_by_index_rcu(net, addr->scope) : NULL;
	mine = (device || !addr->scope) && ipv6_chk_addr(net, &addr->ip, device, 0);
	rcu_read_unlock();
	return mine;
}

/* The interface that has a link-local address, or 0. */
u32 irds_addr_find_scope(const struct irds_addr *mine)
{
	struct net_device *device;
	u32 scope;

	rcu_read_lock();
	device = ipv6_mod_enabled() ? ipv6_dev_find(&init_net, &mine->ip, NULL) : NULL;
	scope = device ? device->ifindex : 0;
	rcu_read_unlock();
	return scope;
}

/* Whether a session could join the two. */
bool irds_pair_is_sound(const struct irds_pair *pair)
{
	const struct irds_addr *local = &pair->local, *remote = &pair->remote;

	return is_unicast(local) && is_unicast(remote) && !irds_addr_equal(local, remote) &&
	       !irds_addr_is_loopback(local) && !irds_addr_is_loopback(remote) &&
	       irds_addr_is_ipv4(local) == irds_addr_is_ipv4(remote);
}

static struct dst_entry *find_route(const struct irds_pair *pair)
{
	struct flowi4 flow4 = {
		.saddr = irds_ipv4(&pair->local),
		.daddr = irds_ipv4(&pair->remote),
	};
	struct flowi6 flow6 = { .saddr = pair->local.ip, .daddr = pair->remote.ip };
	struct rtable *route;

	if (ipv6_mod_enabled() && !irds_addr_is_ipv4(&pair->remote)) {
		flow6.flowi6_oif = pair->remote.scope;
		return ip6_route_output(&init_net, NULL, &flow6);
	}
	route = ip_route_output_key(&init_net, &flow4);
	return IS_ERR(route) ? NULL : &route->dst;
}

/* A routing rule can send even what is for one of this host's addresses over a cable. */
bool irds_pair_stays_on_host(const struct irds_pair *pair)
{
	struct dst_entry *route;
	bool stays;

	if (!irds_addr_is_mine(&init_net, &pair->remote))
		return false;
	route = find_route(pair);
	stays = !route || route->error || route->dev->flags & IFF_LOOPBACK;
	dst_release(route);
	return stays;
}
