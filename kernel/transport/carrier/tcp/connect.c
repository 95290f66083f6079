// SPDX-License-Identifier: GPL-2.0
/* Both ends of making a connection. */
#include <linux/ipv6.h>
#include <net/inet_ecn.h>
#include <net/ip.h>

#include "conn.h"

static void settle(struct ibtrs_conn *conn)
{
	if (conn->index)
		return;
	ibtrs_tcp_name(ibtrs_tcp_conn(conn)->socket, false, &conn->link->local_addr);
	conn->link->max_pages = IBTRS_MAX_EXPOSED_PAGES;
}

static void start_reading(struct ibtrs_conn *conn)
{
	/* Pairs with the poll. */
	smp_store_release(&ibtrs_tcp_conn(conn)->may_read, true);
	ibtrs_conn_kick(conn);
}

static int fail_to_connect(struct ibtrs_link *link, int err, u16 port)
{
	switch (err) {
	case -ECONNREFUSED:
		return ibtrs_link_fail(link, err,
				       "connection refused: nothing listens on TCP port %u", port);
	case -EAFNOSUPPORT:
		return ibtrs_link_fail(link, -EADDRNOTAVAIL, "IPv6 is disabled here");
	case -EADDRNOTAVAIL:
		return ibtrs_link_fail(link, err, "the source address is not one of this host's");
	case -EACCES:
	case -EPERM:
		return ibtrs_link_fail(link, -EHOSTUNREACH, "a firewall forbids TCP port %u", port);
	case -ENOMEM:
	case -ENOBUFS:
	case -ENFILE:
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");
	default:
		return ibtrs_link_fail(link, -EHOSTUNREACH,
				       "no route to the address, or a firewall rejects TCP port %u (%pe)",
				       port, ERR_PTR(err));
	}
}

static void set_tos(struct sock *sk, u8 tos)
{
	ip_sock_set_tos(sk, tos);
	if (IS_ENABLED(CONFIG_IPV6) && sk->sk_family == AF_INET6)
		inet6_sk(sk)->tclass = tos & ~INET_ECN_MASK;
}

static int start_connecting(struct ibtrs_conn *conn, const struct ibtrs_target *target)
{
	union ibtrs_addr src, dst;
	struct socket *socket;
	int err;

	ibtrs_addr_set_port(ibtrs_addr_plain(&target->route.src, &src), 0);
	ibtrs_addr_set_port(ibtrs_addr_plain(&target->route.dst, &dst), target->port);
	err = sock_create_kern(&init_net, dst.sa.sa_family, SOCK_STREAM, IPPROTO_TCP, &socket);
	if (err)
		return err;
	ibtrs_tcp_conn(conn)->connecting = true;
	ibtrs_tcp_take_socket(conn, socket);
	if (target->tos)
		set_tos(socket->sk, target->tos);

	if (src.sa.sa_family != AF_UNSPEC)
		err = kernel_bind(socket, (struct sockaddr_unsized *)&src, sizeof(src));
	if (err)
		return err;
	err = kernel_connect(socket, (struct sockaddr_unsized *)&dst, sizeof(dst), O_NONBLOCK);
	return err == -EINPROGRESS ? 0 : err;
}

/* Only a connected socket knows its source, so this goes as far as that. */
int ibtrs_tcp_resolve(struct ibtrs_conn *conn, const struct ibtrs_target *target)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	int err;

	tcp->is_client = true;
	ibtrs_link_await(conn->link, target->step_ms, "the server's TCP port to answer");
	err = start_connecting(conn, target);
	if (!err && ibtrs_link_end_of_step(conn->link))
		return READ_ONCE(conn->link->error);
	err = err ?: sock_error(tcp->socket->sk);
	if (err == -ECONNRESET || err == -EPIPE)
		return ibtrs_tcp_broke(conn, err);
	if (err)
		return fail_to_connect(conn->link, err, target->port);
	settle(conn);
	return 0;
}

int ibtrs_tcp_connect(struct ibtrs_conn *conn, const void *data, size_t size)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	int err = ibtrs_tcp_send_greeting(tcp->socket, IBTRS_TCP_CONNECT, data, size);

	if (err)
		return ibtrs_tcp_broke(conn, err);
	tcp->awaits_answer = true;
	start_reading(conn);
	return ibtrs_link_end_of_step(conn->link);
}

static struct ibtrs_tcp_conn_request *request_of(struct ibtrs_conn_request *base)
{
	return container_of(base, struct ibtrs_tcp_conn_request, base);
}

int ibtrs_tcp_adopt(struct ibtrs_conn *conn, struct ibtrs_conn_request *base)
{
	struct ibtrs_tcp_conn_request *request = request_of(base);

	request->conn = conn;
	ibtrs_tcp_take_socket(conn, request->socket);
	settle(conn);
	return 0;
}

void ibtrs_tcp_accept(struct ibtrs_conn_request *base, const void *data, size_t size)
{
	struct ibtrs_tcp_conn_request *request = request_of(base);
	int err = ibtrs_tcp_send_greeting(request->socket, IBTRS_TCP_ACCEPT, data, size);

	if (err)
		ibtrs_tcp_broke(request->conn, err);
	else
		start_reading(request->conn);
}

void ibtrs_tcp_reject(struct ibtrs_conn_request *base, const void *data, size_t size)
{
	ibtrs_tcp_send_greeting(request_of(base)->socket, IBTRS_TCP_REJECT, data, size);
}
