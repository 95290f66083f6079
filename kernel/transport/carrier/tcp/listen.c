// SPDX-License-Identifier: GPL-2.0
/*
 * Listening. A socket that has been accepted is a newcomer until its CONNECT is whole, and costs
 * nothing but itself. A client sends that at once, so when there are too many the oldest goes.
 *
 * One work item serves a listener's sockets. Those that it accepts inherit its callbacks.
 */
#include <net/ipv6.h>
#include <net/tcp.h>

#include "carrier.h"
#include "conn.h"

#define BACKLOG			1024
#define MOST_NEWCOMERS		128
#define ACCEPTS_IN_A_ROW	16
#define GREETING_JIFFIES	(5 * HZ)

static const sa_family_t families[] = { AF_INET, AF_INET6 };

struct newcomer {
	struct list_head entry;
	struct socket *socket;
	struct ibtrs_route route;
	const struct ibtrs_tcp_callbacks *original;
	unsigned long deadline;
	size_t size;
	u8 greeting[IBTRS_TCP_HEAD_SIZE + IBTRS_TCP_MAX_GREETING];
};

struct listener {
	struct ibtrs_acceptor *acceptor;
	struct socket *sockets[ARRAY_SIZE(families)];
	struct ibtrs_tcp_callbacks original[ARRAY_SIZE(families)];
	struct delayed_work work;
	bool open;

	/* The work's own. */
	struct list_head newcomers;
	unsigned int nr_newcomers;
};

/* A listening socket calls this without its lock, under RCU. */
static void ibtrs_tcp_listener_event(struct sock *sk)
{
	struct listener *listener = READ_ONCE(sk->sk_user_data);

	if (listener)
		mod_delayed_work(system_long_wq, &listener->work, 0);
}

static void close_newcomer(struct newcomer *newcomer)
{
	/* An orderly end could be held open by the peer, and is only for a REJECT to arrive. */
	if (newcomer->size < IBTRS_TCP_HEAD_SIZE)
		sock_no_linger(newcomer->socket->sk);
	sock_release(newcomer->socket);
}

static void let_go(struct listener *listener, struct newcomer *newcomer)
{
	ibtrs_tcp_set_callbacks(newcomer->socket->sk, newcomer->original, NULL);
	list_del(&newcomer->entry);
	listener->nr_newcomers--;
}

static void drop(struct listener *listener, struct newcomer *newcomer)
{
	let_go(listener, newcomer);
	close_newcomer(newcomer);
	kfree(newcomer);
}

/* With a @size of 0 it is refused, as one that speaks another protocol. */
static void present(struct listener *listener, struct newcomer *newcomer, size_t size)
{
	struct ibtrs_tcp_conn_request request = {
		.base.carrier = &ibtrs_tcp_carrier,
		.base.route = newcomer->route,
		.base.data = newcomer->greeting + IBTRS_TCP_HEAD_SIZE,
		.base.size = size,
		.base.allows_fetching = true,
		.socket = newcomer->socket,
	};

	let_go(listener, newcomer);
	if (listener->acceptor->requested(listener->acceptor, &request.base))
		close_newcomer(newcomer);
	kfree(newcomer);
}

/* Returns 0 once the greeting has @size bytes, -EAGAIN before that, or another error at its end. */
static int read_up_to(struct newcomer *newcomer, size_t size)
{
	struct kvec rest = { newcomer->greeting + newcomer->size, size - newcomer->size };
	struct msghdr msg = {};
	int got;

	if (newcomer->size >= size)
		return 0;
	got = kernel_recvmsg(newcomer->socket, &msg, &rest, 1, rest.iov_len, MSG_DONTWAIT);
	if (got <= 0)
		return got ?: -ECONNRESET;
	newcomer->size += got;
	return newcomer->size == size ? 0 : -EAGAIN;
}

/* One that leaves without a word is a port scan or a health check, and no news. */
static void hear(struct listener *listener, struct newcomer *newcomer)
{
	struct ibtrs_tcp_head head = {};
	int err = read_up_to(newcomer, IBTRS_TCP_HEAD_SIZE);

	if (!err && (!ibtrs_tcp_decode_head(newcomer->greeting, &head) ||
		     head.type != IBTRS_TCP_CONNECT))
		err = -EPROTO;
	err = err ?: read_up_to(newcomer, IBTRS_TCP_HEAD_SIZE + head.size);
	if (err == -EAGAIN && time_before(jiffies, newcomer->deadline))
		return;
	if (newcomer->size)
		present(listener, newcomer, err ? 0 : head.size);
	else
		drop(listener, newcomer);
}

/* An address that floods the port displaces only its own. */
static void make_room(struct listener *listener, const union ibtrs_addr *source)
{
	struct newcomer *newcomer;

	list_for_each_entry(newcomer, &listener->newcomers, entry) {
		if (ibtrs_addr_equal(&newcomer->route.src, source)) {
			drop(listener, newcomer);
			return;
		}
	}
	drop(listener, list_first_entry(&listener->newcomers, struct newcomer, entry));
}

/* Returns whether there may be more. */
static bool accept_one(struct listener *listener, unsigned int index)
{
	struct newcomer *newcomer = kzalloc(sizeof(*newcomer), GFP_KERNEL);
	int err = -ENOMEM;

	if (newcomer)
		err = kernel_accept(listener->sockets[index], &newcomer->socket, O_NONBLOCK);
	if (err) {
		kfree(newcomer);
		/* The client's next attempt brings another try. */
		return err == -ECONNABORTED;
	}
	ibtrs_tcp_name(newcomer->socket, true, &newcomer->route.src);
	ibtrs_tcp_name(newcomer->socket, false, &newcomer->route.dst);
	if (listener->nr_newcomers == MOST_NEWCOMERS)
		make_room(listener, &newcomer->route.src);
	newcomer->original = &listener->original[index];
	newcomer->deadline = jiffies + GREETING_JIFFIES;
	list_add_tail(&newcomer->entry, &listener->newcomers);
	listener->nr_newcomers++;
	if (newcomer->route.src.sa.sa_family == AF_UNSPEC)
		drop(listener, newcomer);
	return true;
}

static void ibtrs_tcp_listener_work(struct work_struct *work)
{
	struct listener *listener = container_of(work, struct listener, work.work);
	struct newcomer *newcomer, *next;
	unsigned int i, count;

	/* Pairs with ibtrs_tcp_listen(). */
	if (!smp_load_acquire(&listener->open))
		return;
	for (i = 0; i < ARRAY_SIZE(families); i++) {
		for (count = 0; count < ACCEPTS_IN_A_ROW; count++) {
			if (!listener->sockets[i] || !accept_one(listener, i))
				break;
		}
		if (count == ACCEPTS_IN_A_ROW)
			mod_delayed_work(system_long_wq, &listener->work, 0);
	}
	list_for_each_entry_safe(newcomer, next, &listener->newcomers, entry)
		hear(listener, newcomer);
	if (listener->nr_newcomers)
		queue_delayed_work(system_long_wq, &listener->work, HZ);
}

static int listen_on(struct listener *listener, unsigned int index)
{
	struct ibtrs_tcp_callbacks callbacks;
	struct socket *socket;
	union ibtrs_addr any;
	int err;

	err = sock_create_kern(&init_net, families[index], SOCK_STREAM, IPPROTO_TCP, &socket);
	if (err)
		return err == -EAFNOSUPPORT ? 0 : err;
	listener->sockets[index] = socket;
	sock_set_reuseaddr(socket->sk);
	socket->sk->sk_ipv6only = families[index] == AF_INET6;
	ibtrs_tcp_save_callbacks(socket->sk, &listener->original[index]);
	callbacks = listener->original[index];
	callbacks.data_ready = ibtrs_tcp_listener_event;
	ibtrs_tcp_set_callbacks(socket->sk, &callbacks, listener);

	memset(&any, 0, sizeof(any));
	any.sa.sa_family = families[index];
	ibtrs_addr_set_port(&any, listener->acceptor->port);
	return kernel_bind(socket, (struct sockaddr_unsized *)&any, sizeof(any)) ?:
	       kernel_listen(socket, BACKLOG);
}

int ibtrs_tcp_listen(struct ibtrs_acceptor *acceptor)
{
	struct listener *listener = kzalloc(sizeof(*listener), GFP_KERNEL);
	unsigned int i;
	int err = 0;

	if (!listener)
		return -ENOMEM;
	listener->acceptor = acceptor;
	acceptor->carrier_data = listener;
	INIT_DELAYED_WORK(&listener->work, ibtrs_tcp_listener_work);
	INIT_LIST_HEAD(&listener->newcomers);
	for (i = 0; !err && i < ARRAY_SIZE(families); i++)
		err = listen_on(listener, i);
	/* Pairs with the work, which then finds every socket. */
	smp_store_release(&listener->open, !err);
	mod_delayed_work(system_long_wq, &listener->work, 0);
	return err;
}

/* Connections that it has made stay. */
void ibtrs_tcp_unlisten(struct ibtrs_acceptor *acceptor)
{
	struct listener *listener = acceptor->carrier_data;
	struct newcomer *newcomer, *next;
	unsigned int i;

	if (!listener)
		return;
	WRITE_ONCE(listener->open, false);
	cancel_delayed_work_sync(&listener->work);
	list_for_each_entry_safe(newcomer, next, &listener->newcomers, entry)
		drop(listener, newcomer);
	for (i = 0; i < ARRAY_SIZE(families); i++) {
		if (!listener->sockets[i])
			continue;
		ibtrs_tcp_set_callbacks(listener->sockets[i]->sk, &listener->original[i], NULL);
		sock_release(listener->sockets[i]);
	}
	synchronize_rcu();
	cancel_delayed_work_sync(&listener->work);
	kfree(listener);
	acceptor->carrier_data = NULL;
}
