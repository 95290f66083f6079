// SPDX-License-Identifier: GPL-2.0
/* The RDS_INFO tables of one namespace. An IPv4 table leaves out IPv6, and an IPv6 one has both. */
#include <linux/slab.h>

#include "rds/peer/session.h"
#include "socket.h"

#define TRANSPORT_NAME "ibtrs"

struct table {
	struct irds_net *net;
	bool ipv6;
	size_t row_size;
	void *rows;			/* zeroed */
	size_t room;
	size_t count;			/* also of those that had no room */
};

/* Returns NULL if the row is only counted, or does not belong in the table. */
static void *add_row(struct table *table, const struct irds_addr *addr)
{
	if (addr && !table->ipv6 && !irds_addr_is_ipv4(addr))
		return NULL;
	if (table->count++ >= table->room)
		return NULL;
	return table->rows + (table->count - 1) * table->row_size;
}

static void list_counters(struct table *table)
{
	enum irds_counter counter;

	for (counter = 0; counter < IRDS_NR_COUNTERS; counter++) {
		struct rds_info_counter *row = add_row(table, NULL);

		if (!row)
			continue;
		strscpy(row->name, irds_counter_names[counter], sizeof(row->name));
		row->value = irds_counter_sum(table->net, counter);
	}
}

static void add_message(struct table *table, const struct irds_pair *pair,
			const struct irds_datagram *head, bool received)
{
	__be16 local_port = htons(received ? head->to_port : head->from_port);
	__be16 remote_port = htons(received ? head->from_port : head->to_port);
	void *row = add_row(table, &pair->local);

	if (row && table->ipv6)
		*(struct rds6_info_message *)row = (struct rds6_info_message){
			head->sequence, head->size, pair->local.ip, pair->remote.ip, local_port,
			remote_port };
	else if (row)
		*(struct rds_info_message *)row = (struct rds_info_message){
			head->sequence, head->size, irds_ipv4(&pair->local),
			irds_ipv4(&pair->remote), local_port, remote_port };
}

static void add_datagrams(struct table *table, struct irds_peer *peer, struct list_head *messages)
{
	struct irds_message *message;

	list_for_each_entry(message, messages, entry) {
		if (message->type == IRDS_REC_DATAGRAM)
			add_message(table, &peer->pair, &message->head, false);
	}
}

static void add_unsent(struct table *table, struct irds_peer *peer)
{
	add_datagrams(table, peer, &peer->out.held);
	add_datagrams(table, peer, &peer->out.queue);
	add_datagrams(table, peer, &peer->out.waiting);
}

static void add_sent(struct table *table, struct irds_peer *peer)
{
	add_datagrams(table, peer, &peer->out.sent);
}

static void add_connection(struct table *table, struct irds_peer *peer)
{
	u64 next_sent = peer->out.last_sequence + 1, next_taken = peer->in.taken + 1;
	const struct irds_pair *pair = &peer->pair;
	void *row = add_row(table, &pair->local);
	u8 flags = 0;

	if (irds_peer_is_connected(peer))
		flags = RDS_INFO_CONNECTION_FLAG_CONNECTED;
	else if (READ_ONCE(peer->awake))
		flags = RDS_INFO_CONNECTION_FLAG_CONNECTING;

	if (row && table->ipv6)
		*(struct rds6_info_connection *)row = (struct rds6_info_connection){
			next_sent, next_taken, pair->local.ip, pair->remote.ip, TRANSPORT_NAME,
			flags };
	else if (row)
		*(struct rds_info_connection *)row = (struct rds_info_connection){
			next_sent, next_taken, irds_ipv4(&pair->local), irds_ipv4(&pair->remote),
			TRANSPORT_NAME, flags };
}

/* The other fields describe one queue pair, where a session has one on each of its paths. */
static void add_rdma_connection(struct table *table, struct irds_peer *peer)
{
	struct rds6_info_rdma_connection *row6 = add_row(table, &peer->pair.local);
	struct rds_info_rdma_connection *row4 = (void *)row6;

	if (row6 && table->ipv6) {
		row6->src_addr = peer->pair.local.ip;
		row6->dst_addr = peer->pair.remote.ip;
	} else if (row4) {
		row4->src_addr = irds_ipv4(&peer->pair.local);
		row4->dst_addr = irds_ipv4(&peer->pair.remote);
	}
}

static void add_received(struct table *table, struct irds_sock *rs)
{
	struct irds_message *message;

	list_for_each_entry(message, &rs->incoming, entry) {
		struct irds_pair pair = { rs->binding.addr, message->in.from };

		add_message(table, &pair, &message->head, true);
	}
}

static void add_socket(struct table *table, struct irds_sock *rs)
{
	struct irds_binding bound = irds_is_bound(rs) ? rs->binding : (struct irds_binding){};
	const struct irds_endpoint *to = &rs->connected;
	void *row = add_row(table, &bound.addr);
	u64 inode = SOCK_INODE(rs->sk.sk_socket)->i_ino;

	if (row && table->ipv6)
		*(struct rds6_info_socket *)row = (struct rds6_info_socket){
			irds_send_limit(rs), bound.addr.ip, to->addr.ip, htons(bound.port),
			htons(to->port), irds_recv_limit(rs), inode };
	else if (row)
		*(struct rds_info_socket *)row = (struct rds_info_socket){
			irds_send_limit(rs), irds_ipv4(&bound.addr), irds_ipv4(&to->addr),
			htons(bound.port), htons(to->port), irds_recv_limit(rs), inode };
}

struct source {
	int option;
	size_t row_size;
	void (*of_peer)(struct table *table, struct irds_peer *peer);
	void (*of_socket)(struct table *table, struct irds_sock *rs);
};

static const struct source sources[] = {
	{ RDS_INFO_COUNTERS, sizeof(struct rds_info_counter) },
	{ RDS_INFO_CONNECTIONS, sizeof(struct rds_info_connection), add_connection },
	{ RDS_INFO_SEND_MESSAGES, sizeof(struct rds_info_message), add_unsent },
	{ RDS_INFO_RETRANS_MESSAGES, sizeof(struct rds_info_message), add_sent },
	{ RDS_INFO_RECV_MESSAGES, sizeof(struct rds_info_message), NULL, add_received },
	{ RDS_INFO_SOCKETS, sizeof(struct rds_info_socket), NULL, add_socket },
	{ RDS_INFO_TCP_SOCKETS, sizeof(struct rds_info_tcp_socket) },
	{ RDS_INFO_IB_CONNECTIONS, sizeof(struct rds_info_rdma_connection), add_rdma_connection },
	{ RDS6_INFO_CONNECTIONS, sizeof(struct rds6_info_connection), add_connection },
	{ RDS6_INFO_SEND_MESSAGES, sizeof(struct rds6_info_message), add_unsent },
	{ RDS6_INFO_RETRANS_MESSAGES, sizeof(struct rds6_info_message), add_sent },
	{ RDS6_INFO_RECV_MESSAGES, sizeof(struct rds6_info_message), NULL, add_received },
	{ RDS6_INFO_SOCKETS, sizeof(struct rds6_info_socket), NULL, add_socket },
	{ RDS6_INFO_TCP_SOCKETS, sizeof(struct rds6_info_tcp_socket) },
	{ RDS6_INFO_IB_CONNECTIONS, sizeof(struct rds6_info_rdma_connection), add_rdma_connection },
};

static void list_peers(struct table *table, const struct source *source)
{
	struct irds_peer *peer;

	rcu_read_lock();
	irds_for_each_peer_rcu(peer) {
		spin_lock_bh(&peer->lock);
		source->of_peer(table, peer);
		spin_unlock_bh(&peer->lock);
	}
	rcu_read_unlock();
}

static void list_sockets(struct table *table, const struct source *source)
{
	struct irds_sock *rs;

	mutex_lock(&table->net->mutex);
	list_for_each_entry(rs, &table->net->sockets, entry) {
		spin_lock_bh(&rs->lock);
		source->of_socket(table, rs);
		spin_unlock_bh(&rs->lock);
		cond_resched();
	}
	mutex_unlock(&table->net->mutex);
}

/* Returns the size of the whole table. */
static size_t fill(struct table *table, const struct source *source)
{
	table->count = 0;
	if (source->option == RDS_INFO_COUNTERS)
		list_counters(table);
	else if (source->of_socket)
		list_sockets(table, source);
	else if (source->of_peer && table->net == irds_init_net)
		list_peers(table, source);
	return table->count * table->row_size;
}

static int copy_out(struct table *table, const struct source *source, char __user *to,
		    int __user *size, size_t room)
{
	size_t needed = fill(table, source);

	/* It may grow between two looks. What is allocated follows it, not the caller's word. */
	while (needed <= room && table->count > table->room) {
		kvfree(table->rows);
		table->room = min(2 * needed, room) / table->row_size;
		table->rows = kvcalloc(table->room, table->row_size, GFP_KERNEL_ACCOUNT);
		if (!table->rows)
			return -ENOMEM;
		needed = fill(table, source);
	}
	if (put_user(min_t(size_t, needed, INT_MAX), size))
		return -EFAULT;
	if (needed > room)
		return -ENOSPC;
	return copy_to_user(to, table->rows, needed) ? -EFAULT : table->row_size;
}

/* Returns the size of a row. */
int irds_get_info(struct irds_sock *rs, int option, char __user *to, int __user *size, int room)
{
	struct table table = { .net = rs->net, .ipv6 = option >= RDS6_INFO_CONNECTIONS };
	const struct source *source;
	int result;

	if (room < 0 || room > INT_MAX - PAGE_SIZE + 1)
		return -EINVAL;
	for (source = sources; source->option != option; source++) {
		if (source == &sources[ARRAY_SIZE(sources) - 1])
			return -ENOPROTOOPT;
	}
	table.row_size = source->row_size;
	result = copy_out(&table, source, to, size, room);
	kvfree(table.rows);
	return result;
}
