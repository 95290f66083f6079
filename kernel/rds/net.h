/* SPDX-License-Identifier: GPL-2.0 */
/* What each network namespace has for itself. Only the initial one has peers. */
#ifndef IRDS_NET_H
#define IRDS_NET_H

#include <linux/mutex.h>
#include <linux/percpu.h>
#include <linux/wait.h>
#include <net/net_namespace.h>

enum irds_counter {
	IRDS_CONN_RESET,
	IRDS_RECV_DROP_NO_SOCK,
	IRDS_RECV_DELIVERED,
	IRDS_RECV_QUEUED,
	IRDS_RECV_REFUSED,
	IRDS_RECV_NO_MEMORY,
	IRDS_RECV_ACK_REQUIRED,
	IRDS_RECV_RDMA_BYTES,
	IRDS_RECV_PING,
	IRDS_SEND_QUEUE_FULL,
	IRDS_SEND_QUEUED,
	IRDS_SEND_DROP_ACKED,
	IRDS_SEND_DROP_IN_DOUBT,
	IRDS_SEND_AGAIN,
	IRDS_SEND_ACK_REQUIRED,
	IRDS_SEND_RDMA,
	IRDS_SEND_RDMA_BYTES,
	IRDS_SEND_ATOMIC,
	IRDS_SEND_PONG,
	IRDS_CONG_UPDATE_QUEUED,
	IRDS_CONG_UPDATE_RECEIVED,
	IRDS_CONG_SEND_ERROR,
	IRDS_CONG_SEND_BLOCKED,
	IRDS_RECV_BYTES_ADDED,
	IRDS_RECV_BYTES_FREED,
	IRDS_RDMA_REFUSED,
	IRDS_PAGES_PINNED,
	IRDS_PAGES_UNPINNED,
	IRDS_CONNECT_RACES,
	IRDS_PROTOCOL_ERRORS,
	IRDS_SESSIONS_REFUSED,

	IRDS_NR_COUNTERS
};

struct irds_counters {
	u64 count[IRDS_NR_COUNTERS];
};

struct irds_net {
	struct irds_counters __percpu *counters;

	struct mutex mutex;		/* guards the list; taken before any lock */
	struct list_head sockets;

	spinlock_t watch_lock;		/* guards the list, and its members' masks; taken last */
	struct list_head watchers;	/* sockets that were refused by a congested port */
	wait_queue_head_t port_cleared;
};

extern struct irds_net *irds_init_net;
extern const char *const irds_counter_names[IRDS_NR_COUNTERS];

static inline void irds_count(struct irds_net *net, enum irds_counter counter, u64 n)
{
	this_cpu_add(net->counters->count[counter], n);
}

struct irds_net *irds_net_of(const struct net *net);
u64 irds_counter_sum(struct irds_net *net, enum irds_counter counter);
int irds_net_module_init(void);
void irds_net_module_exit(void);

#endif
