// SPDX-License-Identifier: GPL-2.0
/* Both ends of making a connection. */
#include <net/ipv6.h>
#include <rdma/ib_cm.h>

#include "carrier.h"
#include "conn.h"
#include "connect.h"
#include "transport/common/params.h"

#define MAX_READS		16	/* in flight on a connection */
/* An adapter waits 4096 ns << n for an acknowledgment. These are 67 ms and 4.3 s. */
#define ACK_UNIT_NS		4096
#define LEAST_ACK_TIMEOUT	14
#define MOST_ACK_TIMEOUT	20

/* A connection that has come in has its interface beside its addresses, and not in them. */
static void copy_addr(union ibtrs_addr *addr, const struct rdma_cm_id *cm_id,
		      const struct sockaddr_storage *from)
{
	memcpy(addr, from, sizeof(*addr));
	if (addr->sa.sa_family != AF_INET6)
		return;
	if (!(ipv6_addr_type(&addr->in6.sin6_addr) & IPV6_ADDR_LINKLOCAL))
		addr->in6.sin6_scope_id = 0;
	else if (!addr->in6.sin6_scope_id)
		addr->in6.sin6_scope_id = cm_id->route.addr.dev_addr.bound_dev_if;
}

static int settle(struct ibtrs_conn *conn)
{
	struct rdma_cm_id *cm_id = ibtrs_rdma_conn(conn)->cm_id;

	if (conn->index)
		return 0;
	copy_addr(&conn->link->local_addr, cm_id, &cm_id->route.addr.src_addr);
	return ibtrs_rdma_join_device(conn->link, cm_id);
}

static size_t private_size(const struct rdma_conn_param *param)
{
	return param->private_data ? param->private_data_len : 0;
}

/* The events that mean the same to both sides. */
static void take_event(struct ibtrs_conn *conn, const struct rdma_cm_event *event)
{
	struct ibtrs_link *link = conn->link;

	switch (event->event) {
	case RDMA_CM_EVENT_ESTABLISHED:
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		ibtrs_link_fail(link, -ECONNRESET, "the peer disconnected");
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		ibtrs_link_fail(link, -ENODEV, "the RDMA device was removed");
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		ibtrs_link_fail(link, -ECONNRESET, "the local address moved to another port");
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		ibtrs_link_fail(link, -EHOSTUNREACH, "the peer is unreachable");
		break;
	default:
		ibtrs_link_fail(link, -ECONNRESET, "the connection manager reported: %s (%d)",
				rdma_event_msg(event->event), event->status);
	}
}

static void fail_to_resolve(struct ibtrs_link *link, int err)
{
	if (err == -ENODEV)
		ibtrs_link_fail(link, err, "no RDMA device serves this address");
	else if (err == -EADDRNOTAVAIL)
		ibtrs_link_fail(link, err, "the source address is not one of this host's");
	else if (err == -ENOMEM)
		ibtrs_link_fail(link, err, "out of memory");
	else if (err == -ETIMEDOUT)
		ibtrs_link_fail(link, -EHOSTUNREACH, "nobody answers for the address");
	else
		ibtrs_link_fail(link, -EHOSTUNREACH, "no route to the address (%pe)", ERR_PTR(err));
}

static int ibtrs_rdma_client_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	const struct rdma_conn_param *answer = &event->param.conn;
	struct ibtrs_conn *conn = cm_id->context;
	struct ibtrs_link *link = conn->link;

	/* After a reboot, queue pairs have their old numbers. The refusal also ends the old one. */
	if (event->event == RDMA_CM_EVENT_REJECTED && event->status == IB_CM_REJ_STALE_CONN) {
		ibtrs_link_fail(link, -EAGAIN,
				"the server still had a connection from before this host's restart");
		return 0;
	}

	switch (event->event) {
	case RDMA_CM_EVENT_ESTABLISHED:
		WRITE_ONCE(ibtrs_rdma_conn(conn)->calling, false);
		fallthrough;
	case RDMA_CM_EVENT_REJECTED:
		link->ops->answered(conn, event->event == RDMA_CM_EVENT_ESTABLISHED,
				    answer->private_data, private_size(answer));
		fallthrough;
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		complete(&link->step);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		fail_to_resolve(link, event->status);
		break;
	default:
		take_event(conn, event);
	}
	return 0;
}

/*
 * Between a sixth and a third of the path's timeout. A lost packet is thus sent again well before
 * the watchdog judges the link, and the adapter's eight tries do not run out before that.
 */
static u8 ack_timeout(unsigned int timeout_ms)
{
	u64 units = div_u64((u64)timeout_ms * NSEC_PER_MSEC, 3 * ACK_UNIT_NS);

	return clamp_t(int, fls64(units) - 1, LEAST_ACK_TIMEOUT, MOST_ACK_TIMEOUT);
}

int ibtrs_rdma_resolve(struct ibtrs_conn *conn, const struct ibtrs_target *target)
{
	struct ibtrs_route route = target->route;
	bool has_src = route.src.sa.sa_family != AF_UNSPEC;
	struct ibtrs_link *link = conn->link;
	struct rdma_cm_id *cm_id;
	int err;

	/* The connection manager would look for the source in a table that does not exist. */
	if (route.dst.sa.sa_family == AF_INET6 && !ipv6_mod_enabled())
		return ibtrs_link_fail(link, -EADDRNOTAVAIL, "IPv6 is disabled here");
	ibtrs_addr_set_port(&route.src, 0);
	ibtrs_addr_set_port(&route.dst, target->port);

	cm_id = rdma_create_id(&init_net, ibtrs_rdma_client_event, conn,
			       ibtrs_rdma_port_space(&route.dst), IB_QPT_RC);
	if (IS_ERR(cm_id))
		return ibtrs_link_fail(link, PTR_ERR(cm_id), "out of memory");
	ibtrs_rdma_conn(conn)->cm_id = cm_id;
	rdma_set_ack_timeout(cm_id, ack_timeout(target->timeout_ms));
	/* Even a 0 would override the host's default_roce_tos. */
	if (target->tos)
		rdma_set_service_type(cm_id, target->tos);

	err = rdma_resolve_addr(cm_id, has_src ? &route.src.sa : NULL, &route.dst.sa,
				target->step_ms);
	if (!err && !ibtrs_link_end_of_step(link)) {
		err = rdma_resolve_route(cm_id, target->step_ms);
		if (!err)
			ibtrs_link_end_of_step(link);
	}
	if (err)
		fail_to_resolve(link, err);
	return READ_ONCE(link->error) ?: settle(conn);
}

int ibtrs_rdma_connect(struct ibtrs_conn *conn, const void *data, size_t size)
{
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);
	struct rdma_conn_param param = {
		.private_data = data,
		.private_data_len = size,
		.responder_resources = min_t(u32, rdma->cm_id->device->attrs.max_qp_rd_atom,
					     MAX_READS),
		.flow_control = 1,
		.retry_count = ibtrs_params.retry_count.value,
		.rnr_retry_count = rdma->rnr_retry_count,
	};
	struct ibtrs_link *link = conn->link;
	int err;

	WRITE_ONCE(rdma->calling, true);
	err = rdma_connect(rdma->cm_id, &param);
	if (err == -ECONNREFUSED)
		link->ops->answered(conn, false, NULL, 0);
	else if (err)
		ibtrs_link_fail(link, err == -ENOMEM ? err : -EHOSTUNREACH,
				"could not connect: %pe", ERR_PTR(err));
	return ibtrs_link_end_of_step(link);
}

/* An error has the connection manager destroy the new id. */
int ibtrs_rdma_requested(struct ibtrs_acceptor *acceptor, struct rdma_cm_id *cm_id,
			 const struct rdma_conn_param *param)
{
	struct ibtrs_rdma_conn_request request = {
		.base.carrier = &ibtrs_rdma_carrier,
		.base.data = param->private_data,
		.base.size = private_size(param),
		.base.allows_fetching = param->initiator_depth,
		.cm_id = cm_id,
		.reads = param->initiator_depth,
	};

	copy_addr(&request.base.route.src, cm_id, &cm_id->route.addr.dst_addr);
	copy_addr(&request.base.route.dst, cm_id, &cm_id->route.addr.src_addr);
	return acceptor->requested(acceptor, &request.base);
}

static int ibtrs_rdma_server_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	take_event(cm_id->context, event);
	return 0;
}

/* From here on the link's teardown destroys the id, even after an error. */
int ibtrs_rdma_adopt(struct ibtrs_conn *conn, struct ibtrs_conn_request *request)
{
	struct rdma_cm_id *cm_id = ibtrs_rdma_request_id(request);

	ibtrs_rdma_conn(conn)->cm_id = cm_id;
	cm_id->context = conn;
	cm_id->event_handler = ibtrs_rdma_server_event;
	return settle(conn);
}

void ibtrs_rdma_accept(struct ibtrs_conn_request *base, const void *data, size_t size)
{
	struct ibtrs_rdma_conn_request *request = container_of(base, typeof(*request), base);
	struct rdma_cm_id *cm_id = request->cm_id;
	struct ibtrs_conn *conn = cm_id->context;
	struct ibtrs_rdma_conn *rdma = ibtrs_rdma_conn(conn);
	struct rdma_conn_param param = {
		.private_data = data,
		.private_data_len = size,
		.rnr_retry_count = rdma->rnr_retry_count,
	};
	int err;

	/* Only a connection that transfers ever reads. */
	if (rdma->transfers.chunks[0]) {
		param.initiator_depth = min_t(u32, cm_id->device->attrs.max_qp_init_rd_atom,
					      min_t(u32, request->reads, MAX_READS));
		param.flow_control = 1;
	}
	err = rdma_accept(cm_id, &param);
	if (err)
		ibtrs_link_fail(conn->link, -ECONNRESET, "could not accept: %pe", ERR_PTR(err));
}

void ibtrs_rdma_reject(struct ibtrs_conn_request *request, const void *data, size_t size)
{
	rdma_reject(ibtrs_rdma_request_id(request), data, size, IB_CM_REJ_CONSUMER_DEFINED);
}
