// SPDX-License-Identifier: GPL-2.0
/* Socket options and ioctls. Their checks and errors are those that programs know from in-tree. */
#include <uapi/ibtrs_rds.h>

#include "rds/remote_memory/region.h"

/* An option's value, as the program has passed it. */
struct argument {
	sockptr_t at;
	unsigned int size;
};

static int get_exactly(void *to, size_t size, struct argument value, int wrong_size)
{
	if (value.size != size)
		return wrong_size;
	return copy_from_sockptr(to, value.at, size) ? -EFAULT : 0;
}

static int get_switch(bool *on, struct argument value)
{
	int number;

	if (value.size < sizeof(number))
		return -EINVAL;
	if (copy_from_sockptr(&number, value.at, sizeof(number)))
		return -EFAULT;
	WRITE_ONCE(*on, number != 0);
	return 0;
}

/* The address's size says its family. */
static int cancel_sent_to(struct irds_sock *rs, struct argument value)
{
	union {
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	} name;
	bool is_ipv4 = value.size < sizeof(name.in6);
	struct in6_addr ip;

	if (!irds_is_bound(rs))
		return -ENOTCONN;
	if (value.size < sizeof(name.in))
		return -EINVAL;
	if (copy_from_sockptr(&name, value.at, is_ipv4 ? sizeof(name.in) : sizeof(name.in6)))
		return -EFAULT;
	if (is_ipv4)
		ipv6_addr_set_v4mapped(name.in.sin_addr.s_addr, &ip);
	else
		ip = name.in6.sin6_addr;
	irds_cancel_sent_to(rs, &ip, ntohs(is_ipv4 ? name.in.sin_port : name.in6.sin6_port));
	return 0;
}

static int get_mr(struct irds_sock *rs, struct argument value)
{
	struct rds_get_mr_args args;
	u64 cookie;

	return get_exactly(&args, sizeof(args), value, -EINVAL) ?:
	       irds_region_make(rs, &args, NULL, &cookie);
}

/* In-tree RDS never looks at the destination, so programs may leave it empty. */
static int get_mr_for_dest(struct irds_sock *rs, struct argument value)
{
	struct rds_get_mr_for_dest_args given;
	int err = get_exactly(&given, sizeof(given), value, -EINVAL);
	struct rds_get_mr_args args;
	struct irds_endpoint user;
	u64 cookie;

	if (err)
		return err;
	args = (struct rds_get_mr_args){ given.vec, given.cookie_addr, given.flags };
	if (given.dest_addr.ss_family == AF_UNSPEC)
		return irds_region_make(rs, &args, NULL, &cookie);
	if (irds_endpoint_parse(&given.dest_addr, sizeof(given.dest_addr), &user))
		return -EINVAL;
	return irds_region_make(rs, &args, &user.addr, &cookie);
}

/* A key is invalid at once, so RDS_RDMA_INVALIDATE and the flush of cookie 0 have nothing to do. */
static int free_mr(struct irds_sock *rs, struct argument value)
{
	struct rds_free_mr_args args;
	int err = get_exactly(&args, sizeof(args), value, -EINVAL);

	return err || !args.cookie ? err : irds_region_free(rs, args.cookie);
}

static int set_monitor(struct irds_sock *rs, struct argument value)
{
	bool on;
	int err = get_switch(&on, value);

	if (!err)
		irds_set_monitor(rs, on);
	return err;
}

static int choose_transport(struct irds_sock *rs, struct argument value)
{
	int transport, err;

	if (rs->transport != RDS_TRANS_NONE)
		return -EOPNOTSUPP;
	err = get_exactly(&transport, sizeof(transport), value, -EINVAL);
	if (err)
		return err;
	if (transport < 0 || transport >= RDS_TRANS_COUNT)
		return -EINVAL;
	if (transport != RDS_TRANS_TCP && rs->net != irds_init_net)
		return -EPROTOTYPE;
	if (transport != RDS_TRANS_IB)
		return -ENOPROTOOPT;
	WRITE_ONCE(rs->transport, transport);
	return 0;
}

static int set_stamping(struct sock *sk, struct argument value, bool new_format)
{
	int on, err = get_exactly(&on, sizeof(on), value, -EFAULT);

	if (err)
		return err;
	if (new_format)
		sock_set_flag(sk, SOCK_TSTAMP_NEW);
	sock_valbool_flag(sk, SOCK_RCVTSTAMP, on);
	return 0;
}

static int set_traces(struct irds_sock *rs, struct argument value)
{
	struct rds_rx_trace_so traces;
	unsigned int i;

	if (get_exactly(&traces, sizeof(traces), value, -EFAULT) ||
	    traces.rx_traces > RDS_MSG_RX_DGRAM_TRACE_MAX)
		return -EFAULT;
	for (i = 0; i < traces.rx_traces; i++) {
		if (traces.rx_trace_pos[i] >= RDS_MSG_RX_DGRAM_TRACE_MAX)
			return -EFAULT;
	}
	if (mutex_lock_interruptible(&rs->read_mutex))
		return -ERESTARTSYS;
	rs->traces = traces;
	mutex_unlock(&rs->read_mutex);
	return 0;
}

static int set_under_socket_lock(struct irds_sock *rs, int option, struct argument value)
{
	int err;

	lock_sock(&rs->sk);
	if (option == SO_RDS_TRANSPORT)
		err = choose_transport(rs, value);
	else
		err = set_stamping(&rs->sk, value, option == SO_TIMESTAMP_NEW);
	release_sock(&rs->sk);
	return err;
}

int irds_setsockopt(struct socket *sock, int level, int option, sockptr_t at, unsigned int size)
{
	struct irds_sock *rs = irds_sock_of(sock);
	struct argument value = { at, size };

	if (level != SOL_RDS)
		return -ENOPROTOOPT;
	switch (option) {
	case RDS_CANCEL_SENT_TO:
		return cancel_sent_to(rs, value);
	case RDS_GET_MR:
		return get_mr(rs, value);
	case RDS_GET_MR_FOR_DEST:
		return get_mr_for_dest(rs, value);
	case RDS_FREE_MR:
		return free_mr(rs, value);
	case RDS_RECVERR:
		return get_switch(&rs->reports_errors, value);
	case IBTRS_RDS_ENFORCE_WRITE:
		return get_switch(&rs->enforces_write, value);
	case RDS_CONG_MONITOR:
		return set_monitor(rs, value);
	case SO_RDS_MSG_RXPATH_LATENCY:
		return set_traces(rs, value);
	case SO_RDS_TRANSPORT:
	case SO_TIMESTAMP_OLD:
	case SO_TIMESTAMP_NEW:
		return set_under_socket_lock(rs, option, value);
	default:
		return -ENOPROTOOPT;
	}
}

static int put_number(int number, char __user *to, int __user *size, int room)
{
	if (room < (int)sizeof(number))
		return -EINVAL;
	if (copy_to_user(to, &number, sizeof(number)) || put_user(sizeof(number), size))
		return -EFAULT;
	return 0;
}

int irds_getsockopt(struct socket *sock, int level, int option, char __user *value,
		    int __user *size)
{
	struct irds_sock *rs = irds_sock_of(sock);
	int room;

	if (level != SOL_RDS)
		return -ENOPROTOOPT;
	if (get_user(room, size))
		return -EFAULT;
	switch (option) {
	case RDS_INFO_FIRST ... RDS_INFO_LAST:
		return irds_get_info(rs, option, value, size, room);
	case RDS_RECVERR:
		return put_number(READ_ONCE(rs->reports_errors), value, size, room);
	case IBTRS_RDS_ENFORCE_WRITE:
		return put_number(READ_ONCE(rs->enforces_write), value, size, room);
	case SO_RDS_TRANSPORT:
		return put_number(READ_ONCE(rs->transport), value, size, room);
	default:
		return -ENOPROTOOPT;
	}
}

/* It is only remembered. All sockets share one session, whose traffic class is the operator's. */
static int set_tos(struct irds_sock *rs, const rds_tos_t __user *from)
{
	rds_tos_t tos;

	if (get_user(tos, from))
		return -EFAULT;
	if (READ_ONCE(rs->transport) != RDS_TRANS_IB)
		return -ENOIOCTLCMD;
	if (READ_ONCE(rs->tos) || READ_ONCE(rs->has_sent))
		return -EINVAL;
	WRITE_ONCE(rs->tos, tos);
	return 0;
}

int irds_ioctl(struct socket *sock, unsigned int command, unsigned long argument)
{
	rds_tos_t __user *tos = (rds_tos_t __user *)argument;
	struct irds_sock *rs = irds_sock_of(sock);

	if (command == SIOCRDSSETTOS)
		return set_tos(rs, tos);
	if (command == SIOCRDSGETTOS)
		return put_user(READ_ONCE(rs->tos), tos);
	return -ENOIOCTLCMD;
}
