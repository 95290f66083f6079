// SPDX-License-Identifier: GPL-2.0
/* The address family, and a socket's life. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/poll.h>
#include <linux/user_namespace.h>

#include "rds/remote_memory/region.h"

static int irds_release(struct socket *sock)
{
	struct irds_sock *rs;

	if (!sock->sk)
		return 0;
	rs = irds_sock_of(sock);
	irds_unbind(rs);
	irds_set_monitor(rs, false);
	irds_regions_free(rs);
	irds_cancel_all(rs);
	irds_stop_receiving(rs);

	mutex_lock(&rs->net->mutex);
	list_del(&rs->entry);
	mutex_unlock(&rs->net->mutex);
	sock_orphan(&rs->sk);
	sock->sk = NULL;
	sock_put(&rs->sk);
	return 0;
}

static int irds_connect(struct socket *sock, struct sockaddr_unsized *name, int size, int flags)
{
	struct irds_sock *rs = irds_sock_of(sock);
	struct irds_endpoint to;
	int err = irds_endpoint_parse(name, size, &to);

	if (err)
		return err;
	lock_sock(sock->sk);
	if (rs->bound && rs->binding.addr.scope && to.addr.scope &&
	    rs->binding.addr.scope != to.addr.scope) {
		err = -EINVAL;
	} else {
		spin_lock_bh(&rs->lock);
		rs->connected = to;
		spin_unlock_bh(&rs->lock);
	}
	release_sock(sock->sk);
	return err;
}

static int irds_getname(struct socket *sock, struct sockaddr *name, int of_peer)
{
	struct irds_sock *rs = irds_sock_of(sock);
	struct irds_endpoint connected = irds_connected_to(rs);
	bool is_connected = irds_addr_is_set(&connected.addr);
	int size = sizeof(struct sockaddr_in);
	sa_family_t family = AF_UNSPEC;

	if (of_peer)
		return is_connected ? irds_endpoint_name(&connected, name) : -ENOTCONN;
	if (irds_is_bound(rs)) {
		struct irds_endpoint bound = { rs->binding.addr, rs->binding.port };

		return irds_endpoint_name(&bound, name);
	}

	/* All that is known of an unbound socket is its destination's family. */
	if (is_connected) {
		size = irds_endpoint_name(&connected, name);
		family = name->sa_family;
	}
	memset(name, 0, size);
	name->sa_family = family;
	return size;
}

static __poll_t irds_poll(struct file *file, struct socket *sock, poll_table *wait)
{
	struct irds_sock *rs = irds_sock_of(sock);
	__poll_t events = 0;

	sock_poll_wait(file, sock, wait);
	if (!list_empty(&rs->incoming) || !list_empty(&rs->notices))
		events |= EPOLLIN | EPOLLRDNORM;
	if (READ_ONCE(rs->cleared_ports))
		events |= EPOLLIN | EPOLLRDNORM | (READ_ONCE(rs->monitors) ? 0 : EPOLLWRBAND);
	if (READ_ONCE(rs->send_bytes) < irds_send_limit(rs))
		events |= EPOLLOUT | EPOLLWRNORM;
	return events;
}

static const struct proto_ops socket_ops = {
	.family = AF_RDS,
	.owner = THIS_MODULE,
	.release = irds_release,
	.bind = irds_bind,
	.connect = irds_connect,
	.socketpair = sock_no_socketpair,
	.accept = sock_no_accept,
	.getname = irds_getname,
	.poll = irds_poll,
	.ioctl = irds_ioctl,
	.listen = sock_no_listen,
	.shutdown = sock_no_shutdown,
	.setsockopt = irds_setsockopt,
	.getsockopt = irds_getsockopt,
	.sendmsg = irds_sendmsg,
	.recvmsg = irds_recvmsg,
	.mmap = sock_no_mmap,
};

static struct proto protocol = {
	.name = "RDS",
	.owner = THIS_MODULE,
	.obj_size = sizeof(struct irds_sock),
};

/* A user who makes a user namespace must not gain the limits of all of its ids. */
static kuid_t responsible_user(void)
{
	struct user_namespace *namespace;
	kuid_t user = current_uid();

	for (namespace = current_user_ns(); namespace->parent; namespace = namespace->parent)
		user = namespace->owner;
	return user;
}

static int irds_socket_create(struct net *net, struct socket *sock, int number, int in_kernel)
{
	struct irds_sock *rs;
	struct sock *sk;

	if (sock->type != SOCK_SEQPACKET || number)
		return -ESOCKTNOSUPPORT;
	sk = sk_alloc(net, AF_RDS, GFP_KERNEL_ACCOUNT, &protocol, in_kernel);
	if (!sk)
		return -ENOMEM;
	sock_init_data(sock, sk);
	sock_set_flag(sk, SOCK_RCU_FREE);
	sock->ops = &socket_ops;

	rs = irds_sock_of(sock);
	rs->net = irds_net_of(net);
	rs->user = responsible_user();
	rs->transport = RDS_TRANS_NONE;
	mutex_init(&rs->read_mutex);
	spin_lock_init(&rs->lock);
	INIT_LIST_HEAD(&rs->regions);
	INIT_LIST_HEAD(&rs->watch_entry);
	INIT_LIST_HEAD(&rs->outgoing);
	INIT_LIST_HEAD(&rs->incoming);
	INIT_LIST_HEAD(&rs->notices);

	mutex_lock(&rs->net->mutex);
	list_add_tail(&rs->entry, &rs->net->sockets);
	mutex_unlock(&rs->net->mutex);
	return 0;
}

static const struct net_proto_family family = {
	.family = AF_RDS,
	.create = irds_socket_create,
	.owner = THIS_MODULE,
};

int irds_socket_module_init(void)
{
	int err = proto_register(&protocol, 0);

	if (err)
		return err;
	err = sock_register(&family);
	if (err == -EEXIST)
		pr_err("the in-tree module rds already holds AF_RDS; unload it first\n");
	if (err)
		proto_unregister(&protocol);
	return err;
}

void irds_socket_module_exit(void)
{
	sock_unregister(AF_RDS);
	proto_unregister(&protocol);
}
