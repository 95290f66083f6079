// SPDX-License-Identifier: GPL-2.0
#include <net/netns/generic.h>

#include "net.h"

/* Where in-tree RDS counts the same thing, the name is the same. */
const char *const irds_counter_names[IRDS_NR_COUNTERS] = {
	[IRDS_CONN_RESET]		= "conn_reset",
	[IRDS_RECV_DROP_NO_SOCK]	= "recv_drop_no_sock",
	[IRDS_RECV_DELIVERED]		= "recv_delivered",
	[IRDS_RECV_QUEUED]		= "recv_queued",
	[IRDS_RECV_REFUSED]		= "recv_refused",
	[IRDS_RECV_NO_MEMORY]		= "recv_no_memory",
	[IRDS_RECV_ACK_REQUIRED]	= "recv_ack_required",
	[IRDS_RECV_RDMA_BYTES]		= "recv_rdma_bytes",
	[IRDS_RECV_PING]		= "recv_ping",
	[IRDS_SEND_QUEUE_FULL]		= "send_queue_full",
	[IRDS_SEND_QUEUED]		= "send_queued",
	[IRDS_SEND_DROP_ACKED]		= "send_drop_acked",
	[IRDS_SEND_DROP_IN_DOUBT]	= "send_drop_in_doubt",
	[IRDS_SEND_AGAIN]		= "send_again",
	[IRDS_SEND_ACK_REQUIRED]	= "send_ack_required",
	[IRDS_SEND_RDMA]		= "send_rdma",
	[IRDS_SEND_RDMA_BYTES]		= "send_rdma_bytes",
	[IRDS_SEND_ATOMIC]		= "send_atomic",
	[IRDS_SEND_PONG]		= "send_pong",
	[IRDS_CONG_UPDATE_QUEUED]	= "cong_update_queued",
	[IRDS_CONG_UPDATE_RECEIVED]	= "cong_update_received",
	[IRDS_CONG_SEND_ERROR]		= "cong_send_error",
	[IRDS_CONG_SEND_BLOCKED]	= "cong_send_blocked",
	[IRDS_RECV_BYTES_ADDED]		= "recv_bytes_added_to_sock",
	[IRDS_RECV_BYTES_FREED]		= "recv_bytes_freed_fromsock",
	[IRDS_RDMA_REFUSED]		= "rdma_refused",
	[IRDS_PAGES_PINNED]		= "pages_pinned",
	[IRDS_PAGES_UNPINNED]		= "pages_unpinned",
	[IRDS_CONNECT_RACES]		= "connect_races",
	[IRDS_PROTOCOL_ERRORS]		= "protocol_errors",
	[IRDS_SESSIONS_REFUSED]		= "sessions_refused",
};

struct irds_net *irds_init_net;
static unsigned int net_id;

struct irds_net *irds_net_of(const struct net *net)
{
	return net_generic(net, net_id);
}

u64 irds_counter_sum(struct irds_net *net, enum irds_counter counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(net->counters, cpu)->count[counter]);
	return sum;
}

static int irds_net_enter(struct net *namespace)
{
	struct irds_net *net = irds_net_of(namespace);

	mutex_init(&net->mutex);
	INIT_LIST_HEAD(&net->sockets);
	spin_lock_init(&net->watch_lock);
	INIT_LIST_HEAD(&net->watchers);
	init_waitqueue_head(&net->port_cleared);
	net->counters = alloc_percpu(struct irds_counters);
	return net->counters ? 0 : -ENOMEM;
}

static void irds_net_leave(struct net *namespace)
{
	free_percpu(irds_net_of(namespace)->counters);
}

static struct pernet_operations net_ops = {
	.init = irds_net_enter,
	.exit = irds_net_leave,
	.id = &net_id,
	.size = sizeof(struct irds_net),
};

int irds_net_module_init(void)
{
	int err = register_pernet_subsys(&net_ops);

	if (!err)
		irds_init_net = irds_net_of(&init_net);
	return err;
}

void irds_net_module_exit(void)
{
	unregister_pernet_subsys(&net_ops);
}
