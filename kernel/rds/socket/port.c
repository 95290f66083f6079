// SPDX-License-Identifier: GPL-2.0
/* Which socket is bound to which address and port. */
#include <linux/random.h>
#include <linux/rhashtable.h>

#include "socket.h"

/* In-tree RDS keeps port 1 for itself. */
#define FIRST_PORT	2U
#define NR_PORTS	(U16_MAX + 1U - FIRST_PORT)

/* What SO_RDS_TRANSPORT shows for a loopback address. <linux/rds.h> has no name for it. */
#define TRANSPORT_LOOP	RDS_TRANS_COUNT

static const struct rhashtable_params table_params = {
	.head_offset = offsetof(struct irds_sock, node),
	.key_offset = offsetof(struct irds_sock, binding),
	.key_len = sizeof(struct irds_binding),
	.automatic_shrinking = true,
};

static struct rhashtable table;

/* Under RCU. The socket may be closing. */
struct irds_sock *irds_find_bound(struct net *net, const struct irds_addr *addr, u16 port)
{
	struct irds_binding binding = { net, *addr, port };

	return rhashtable_lookup(&table, &binding, table_params);
}

static int take_port(struct irds_sock *rs, u16 port)
{
	int err;

	rs->binding.port = port;
	err = rhashtable_lookup_insert_fast(&table, &rs->node, table_params);
	if (err)
		return err == -EEXIST ? -EADDRINUSE : -ENOMEM;
	return 0;
}

static int take_any_port(struct irds_sock *rs)
{
	unsigned int i, start = get_random_u32() % NR_PORTS;
	int err = -EADDRINUSE;

	for (i = 0; err == -EADDRINUSE && i < NR_PORTS; i++)
		err = take_port(rs, FIRST_PORT + (start + i) % NR_PORTS);
	return err;
}

static int bind_to(struct irds_sock *rs, const struct irds_endpoint *endpoint)
{
	u32 scope = endpoint->addr.scope, peer_scope = rs->connected.addr.scope;
	bool has_transport = rs->transport != RDS_TRANS_NONE;
	int err;

	if (rs->bound || (scope && peer_scope && scope != peer_scope))
		return -EINVAL;
	if (!irds_addr_is_mine(sock_net(&rs->sk), &endpoint->addr))
		return has_transport ? -ENOPROTOOPT : -EADDRNOTAVAIL;
	if (endpoint->port && endpoint->port < FIRST_PORT)
		return -EINVAL;

	rs->binding.net = sock_net(&rs->sk);
	rs->binding.addr = endpoint->addr;
	err = endpoint->port ? take_port(rs, endpoint->port) : take_any_port(rs);
	if (err)
		return err;
	if (!has_transport)
		WRITE_ONCE(rs->transport,
			   irds_addr_is_loopback(&endpoint->addr) ? TRANSPORT_LOOP : RDS_TRANS_IB);
	/* Pairs with irds_is_bound(). */
	smp_store_release(&rs->bound, true);
	return 0;
}

int irds_bind(struct socket *sock, struct sockaddr_unsized *name, int size)
{
	struct irds_endpoint endpoint;
	int err;

	if (irds_endpoint_parse(name, size, &endpoint))
		return -EINVAL;
	lock_sock(sock->sk);
	err = bind_to(irds_sock_of(sock), &endpoint);
	release_sock(sock->sk);
	return err;
}

void irds_unbind(struct irds_sock *rs)
{
	if (rs->bound)
		rhashtable_remove_fast(&table, &rs->node, table_params);
}

int irds_port_module_init(void)
{
	return rhashtable_init(&table, &table_params);
}

void irds_port_module_exit(void)
{
	rhashtable_destroy(&table);
}
