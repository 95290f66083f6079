/* SPDX-License-Identifier: GPL-2.0 */
/* An AF_RDS socket. It is freed after an RCU grace period. peer.h has the lock order. */
#ifndef IRDS_SOCKET_H
#define IRDS_SOCKET_H

#include <linux/rds.h>
#include <linux/rhashtable-types.h>
#include <net/sock.h>

#include "compat/kernel.h"
#include "rds/message.h"
#include "rds/net.h"

#define IRDS_PING_PORT 0

struct irds_binding {
	struct net *net;
	struct irds_addr addr;
	u32 port;
};

struct irds_sock {
	struct sock sk;
	struct irds_net *net;
	struct list_head entry;			/* under net->mutex */
	kuid_t user;				/* whose limits it counts against */

	/* Set once, under the socket lock. Others look at irds_is_bound() first. */
	struct rhash_head node;
	struct irds_binding binding;
	bool bound;

	/* Options, each read and written whole. */
	int transport;
	u8 tos;
	bool has_sent;
	bool reports_errors;
	bool enforces_write;
	struct rds_rx_trace_so traces;

	struct mutex read_mutex;		/* keeps the first datagram in place for a reader */
	atomic_t nr_notices;			/* of operations under way too */
	struct list_head regions;		/* under the regions' lock */

	/* Under net->watch_lock. A mask has a bit for each port modulo 64. */
	struct list_head watch_entry;
	bool monitors;
	u64 watched_ports;
	u64 cleared_ports;

	spinlock_t lock;			/* guards the rest; taken with softirqs off */
	struct irds_endpoint connected;
	struct list_head outgoing;		/* its messages that peers hold */
	u32 send_bytes;
	struct list_head incoming;
	u32 recv_bytes;
	u32 shortage_bytes;			/* at which memory ran out, or 0 */
	bool congested;
	bool closed;
	struct list_head notices;
};

/* How an operation has ended. It is made with the operation, so that it cannot be lost. */
struct irds_notice {
	struct list_head entry;
	struct rds_rdma_notify report;
	bool only_on_error;
};

/* What a sendmsg()'s control messages ask for. */
struct irds_controls {
	const struct cmsghdr *rdma;
	const struct cmsghdr *atomic;
	const struct cmsghdr *cookie;		/* RDMA_DEST or RDMA_MAP */
};

static inline struct irds_sock *irds_sock_of(const struct socket *sock)
{
	return container_of(sock->sk, struct irds_sock, sk);
}

static inline bool irds_is_bound(const struct irds_sock *rs)
{
	/* Pairs with irds_bind(). */
	return smp_load_acquire(&rs->bound);
}

static inline struct irds_endpoint irds_connected_to(struct irds_sock *rs)
{
	struct irds_endpoint connected;

	spin_lock_bh(&rs->lock);
	connected = rs->connected;
	spin_unlock_bh(&rs->lock);
	return connected;
}

/* The socket layer doubles what a program asks for, and RDS counts only payload. */
static inline u32 irds_send_limit(const struct irds_sock *rs)
{
	return READ_ONCE(rs->sk.sk_sndbuf) / 2;
}

static inline u32 irds_recv_limit(const struct irds_sock *rs)
{
	return READ_ONCE(rs->sk.sk_rcvbuf) / 2;
}

/* socket.c */
int irds_socket_module_init(void);
void irds_socket_module_exit(void);

/* port.c */
int irds_bind(struct socket *sock, struct sockaddr_unsized *name, int size);
void irds_unbind(struct irds_sock *rs);
struct irds_sock *irds_find_bound(struct net *net, const struct irds_addr *addr, u16 port);
int irds_port_module_init(void);
void irds_port_module_exit(void);

/* option.c */
int irds_setsockopt(struct socket *sock, int level, int option, sockptr_t value, unsigned int size);
int irds_getsockopt(struct socket *sock, int level, int option, char __user *value,
		    int __user *size);
int irds_ioctl(struct socket *sock, unsigned int command, unsigned long argument);

/* info.c */
int irds_get_info(struct irds_sock *rs, int option, char __user *to, int __user *size, int room);

/* send.c */
int irds_sendmsg(struct socket *sock, struct msghdr *msg, size_t size);
void irds_charge_ends(struct irds_message *message);

/* control.c */
int irds_controls_parse(struct msghdr *msg, struct irds_controls *controls);
bool irds_controls_are_silent(const struct irds_controls *controls);
struct irds_op *irds_op_for_rdma(struct irds_sock *rs, const struct cmsghdr *cmsg);
struct irds_op *irds_op_for_atomic(struct irds_sock *rs, const struct cmsghdr *cmsg);
int irds_cookie_for(struct irds_sock *rs, const struct cmsghdr *cmsg, const struct irds_addr *to,
		    u64 *cookie);

/* cancel.c */
void irds_cancel_sent_to(struct irds_sock *rs, const struct in6_addr *ip, u16 port);
void irds_cancel_all(struct irds_sock *rs);

/* receive.c */
void irds_deliver(struct irds_sock *rs, struct irds_message *message);
void irds_congest_if_above(struct irds_sock *rs, u32 bytes);
struct irds_notice *irds_notice_new(struct irds_sock *rs);
void irds_notice_free(struct irds_sock *rs, struct irds_notice *notice);
void irds_notify(struct irds_sock *rs, struct irds_notice *notice, int status);
void irds_stop_receiving(struct irds_sock *rs);
int irds_recvmsg(struct socket *sock, struct msghdr *msg, size_t size, int flags);

/* congestion.c */
bool irds_port_is_congested(struct net *net, const struct irds_addr *addr, u16 port);
void irds_set_congested(struct irds_sock *rs, bool congested);
void irds_ports_cleared(struct irds_net *net, u64 ports);
void irds_watch_port(struct irds_sock *rs, u16 port);
void irds_set_monitor(struct irds_sock *rs, bool on);
u64 irds_take_cleared_ports(struct irds_sock *rs);

#endif
