/* SPDX-License-Identifier: GPL-2.0 */
/* The addresses of sockets. None of these structures has padding, but an endpoint at its end. */
#ifndef IRDS_ADDRESS_H
#define IRDS_ADDRESS_H

#include <net/ipv6.h>

#include <ibtrs/common.h>

struct irds_addr {
	struct in6_addr ip;		/* IPv4 is mapped */
	u32 scope;			/* 0 unless it is link-local */
};

struct irds_endpoint {
	struct irds_addr addr;
	u16 port;
};

struct irds_pair {
	struct irds_addr local;
	struct irds_addr remote;
};

static inline bool irds_addr_equal(const struct irds_addr *a, const struct irds_addr *b)
{
	return ipv6_addr_equal(&a->ip, &b->ip) && a->scope == b->scope;
}

static inline bool irds_addr_is_set(const struct irds_addr *addr)
{
	return !ipv6_addr_any(&addr->ip);
}

static inline bool irds_addr_is_ipv4(const struct irds_addr *addr)
{
	return ipv6_addr_v4mapped(&addr->ip);
}

static inline bool irds_addr_is_link_local(const struct irds_addr *addr)
{
	return ipv6_addr_type(&addr->ip) & IPV6_ADDR_LINKLOCAL;
}

static inline bool irds_addr_is_loopback(const struct irds_addr *addr)
{
	return ipv6_addr_loopback(&addr->ip) || ipv6_addr_v4mapped_loopback(&addr->ip);
}

static inline __be32 irds_ipv4(const struct irds_addr *addr)
{
	return addr->ip.s6_addr32[3];
}

int irds_endpoint_parse(const void *name, int size, struct irds_endpoint *endpoint);
int irds_endpoint_name(const struct irds_endpoint *endpoint, void *name);
void irds_addr_for_transport(const struct irds_addr *addr, union ibtrs_addr *result);
const char *irds_addr_format(const struct irds_addr *addr, char text[IBTRS_ADDR_TEXT_SIZE]);
bool irds_addr_is_mine(struct net *net, const struct irds_addr *addr);
u32 irds_addr_find_scope(const struct irds_addr *mine);
bool irds_pair_is_sound(const struct irds_pair *pair);
bool irds_pair_stays_on_host(const struct irds_pair *pair);

#endif
