/* SPDX-License-Identifier: GPL-2.0 */
/* Listening and connecting, through the connection manager. */
#ifndef IBTRS_RDMA_CONNECT_H
#define IBTRS_RDMA_CONNECT_H

#include "domain.h"

struct ibtrs_rdma_conn_request {
	struct ibtrs_conn_request base;
	struct rdma_cm_id *cm_id;
	unsigned int reads;		/* that the client takes at once */
};

static inline struct rdma_cm_id *ibtrs_rdma_request_id(const struct ibtrs_conn_request *request)
{
	return container_of(request, struct ibtrs_rdma_conn_request, base)->cm_id;
}

static inline enum rdma_ucm_port_space ibtrs_rdma_port_space(const union ibtrs_addr *addr)
{
	return addr->sa.sa_family == AF_IB ? RDMA_PS_IB : RDMA_PS_TCP;
}

/* connect.c */
int ibtrs_rdma_resolve(struct ibtrs_conn *conn, const struct ibtrs_target *target);
int ibtrs_rdma_connect(struct ibtrs_conn *conn, const void *data, size_t size);
int ibtrs_rdma_requested(struct ibtrs_acceptor *acceptor, struct rdma_cm_id *cm_id,
			 const struct rdma_conn_param *param);
int ibtrs_rdma_adopt(struct ibtrs_conn *conn, struct ibtrs_conn_request *request);
void ibtrs_rdma_accept(struct ibtrs_conn_request *request, const void *data, size_t size);
void ibtrs_rdma_reject(struct ibtrs_conn_request *request, const void *data, size_t size);

/* endpoint.c */
int ibtrs_rdma_listen(struct ibtrs_acceptor *acceptor);
void ibtrs_rdma_unlisten(struct ibtrs_acceptor *acceptor);
int ibtrs_rdma_endpoint_module_init(void);
void ibtrs_rdma_endpoint_module_exit(void);

#endif
