// SPDX-License-Identifier: GPL-2.0
/* A connection's socket: its options, its callbacks and its end. */
#include <linux/sizes.h>
#include <net/tcp.h>

#include "conn.h"

/* What waits in a socket delays every frame behind it, and gains nothing. */
#define MOST_UNSENT SZ_128K

static void ibtrs_tcp_data_ready(struct sock *sk)
{
	ibtrs_conn_kick(sk->sk_user_data);
}

static void ibtrs_tcp_write_space(struct sock *sk)
{
	if (!sk_stream_is_writeable(sk))
		return;
	clear_bit(SOCK_NOSPACE, &sk->sk_socket->flags);
	ibtrs_conn_kick(sk->sk_user_data);
}

static void ibtrs_tcp_state_change(struct sock *sk)
{
	struct ibtrs_conn *conn = sk->sk_user_data;
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	if (tcp->connecting)
		complete(&conn->link->step);
	else
		ibtrs_conn_kick(conn);
	tcp->connecting = false;
}

void ibtrs_tcp_save_callbacks(const struct sock *sk, struct ibtrs_tcp_callbacks *saved)
{
	saved->data_ready = sk->sk_data_ready;
	saved->write_space = sk->sk_write_space;
	saved->state_change = sk->sk_state_change;
}

/* A connected socket calls back only under its lock, so afterwards the earlier ones are done. */
void ibtrs_tcp_set_callbacks(struct sock *sk, const struct ibtrs_tcp_callbacks *callbacks,
			     void *user)
{
	lock_sock(sk);
	WRITE_ONCE(sk->sk_user_data, user);
	WRITE_ONCE(sk->sk_data_ready, callbacks->data_ready);
	WRITE_ONCE(sk->sk_write_space, callbacks->write_space);
	WRITE_ONCE(sk->sk_state_change, callbacks->state_change);
	release_sock(sk);
}

/* From here on the link's teardown closes it. */
void ibtrs_tcp_take_socket(struct ibtrs_conn *conn, struct socket *socket)
{
	static const struct ibtrs_tcp_callbacks callbacks = {
		.data_ready = ibtrs_tcp_data_ready,
		.write_space = ibtrs_tcp_write_space,
		.state_change = ibtrs_tcp_state_change,
	};
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	struct sock *sk = socket->sk;

	tcp->socket = socket;
	tcp_sock_set_nodelay(sk);
	lock_sock(sk);
	WRITE_ONCE(tcp_sk(sk)->notsent_lowat, MOST_UNSENT);
	/* Writeback may need this socket, and memory may come back only through that. */
	sk->sk_allocation = GFP_NOIO;
	sk_set_memalloc(sk);
	release_sock(sk);
	ibtrs_tcp_save_callbacks(sk, &tcp->original);
	ibtrs_tcp_set_callbacks(sk, &callbacks, conn);
}

/* With a reset, which drops all that the socket has not sent, and waits for nobody. */
void ibtrs_tcp_close_socket(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	struct sock *sk;

	if (!tcp->socket)
		return;
	sk = tcp->socket->sk;
	ibtrs_tcp_set_callbacks(sk, &tcp->original, NULL);
	sock_no_linger(sk);
	sock_hold(sk);
	sock_release(tcp->socket);
	/* Only now is the backlog sure to hold no packet that was let in on the reserves. */
	sk_clear_memalloc(sk);
	sock_put(sk);
	tcp->socket = NULL;
}

/* It has no family if the connection has already ended. */
void ibtrs_tcp_name(struct socket *socket, bool of_peer, union ibtrs_addr *name)
{
	if ((of_peer ? kernel_getpeername : kernel_getsockname)(socket, &name->sa) > 0)
		ibtrs_addr_mark_tcp(name);
	else
		name->sa.sa_family = AF_UNSPEC;
}

/* For a socket that has sent nothing yet, and so has room. */
int ibtrs_tcp_send_greeting(struct socket *socket, enum ibtrs_tcp_type type, const void *data,
			    size_t size)
{
	struct msghdr msg = { .msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL };
	u8 head[IBTRS_TCP_HEAD_SIZE];
	struct kvec parts[] = { { head, sizeof(head) }, { (void *)data, size } };
	int sent;

	ibtrs_tcp_encode_head(head, &(struct ibtrs_tcp_head){ .type = type, .size = size });
	sent = kernel_sendmsg(socket, &msg, parts, ARRAY_SIZE(parts), sizeof(head) + size);
	if (sent < 0 && sent != -EAGAIN)
		return sent;
	return sent == sizeof(head) + size ? 0 : -ENOMEM;
}

/* Fail the link for a socket's error, which is 0 after an orderly end. */
int ibtrs_tcp_broke(struct ibtrs_conn *conn, int err)
{
	if (!err || err == -ECONNRESET || err == -EPIPE)
		return ibtrs_link_fail(conn->link, -ECONNRESET, "the peer disconnected");
	return ibtrs_link_fail(conn->link, -ECONNRESET, "the connection broke: %pe", ERR_PTR(err));
}
