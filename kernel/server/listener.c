// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/export.h>
#include <linux/slab.h>
#include <rdma/ib_cm.h>

#include "path.h"

#define BACKLOG 128

/* One id for each: on siw, an IPv6 wildcard does not hear IPv4. */
static const sa_family_t families[IBTRS_SRV_FAMILIES] = { AF_INET, AF_INET6, AF_IB };

static const struct ibtrs_srv_protocol *const protocols[] = { &ibtrs_srv_native, &ibtrs_srv_rtrs };

static const struct ibtrs_srv_protocol *protocol_of(const struct rdma_conn_param *param)
{
	u16 magic = ibtrs_peek_magic(param->private_data, ibtrs_private_size(param));
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(protocols); i++) {
		if (protocols[i]->magic == magic)
			return protocols[i];
	}
	return NULL;
}

/* An error has the connection manager destroy the new id. */
static int on_cm_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	struct ibtrs_srv_listener *listener = cm_id->context;
	const struct ibtrs_srv_protocol *protocol;
	int err;

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;
	protocol = protocol_of(&event->param.conn);
	if (!protocol) {
		pr_warn_ratelimited("%pISc speaks another protocol on port %u\n",
				    &cm_id->route.addr.dst_addr, listener->config.port);
		rdma_reject(cm_id, NULL, 0, IB_CM_REJ_CONSUMER_DEFINED);
		return -EPROTONOSUPPORT;
	}

	mutex_lock(&listener->mutex);
	err = protocol->connect(listener, cm_id, &event->param.conn);
	mutex_unlock(&listener->mutex);
	return err;
}

static int listen_on(struct ibtrs_srv_listener *listener, unsigned int index)
{
	union ibtrs_addr any;
	struct rdma_cm_id *cm_id;
	int err;

	memset(&any, 0, sizeof(any));
	any.sa.sa_family = families[index];
	ibtrs_addr_set_port(&any, listener->config.port);
	cm_id = rdma_create_id(&init_net, on_cm_event, listener, ibtrs_port_space(&any), IB_QPT_RC);
	if (IS_ERR(cm_id))
		return PTR_ERR(cm_id);

	err = rdma_set_afonly(cm_id, 1) ?: rdma_bind_addr(cm_id, &any.sa) ?:
	      rdma_listen(cm_id, BACKLOG);
	if (err) {
		rdma_destroy_id(cm_id);
		/* A host may have been booted without IPv6. */
		return err == -EAFNOSUPPORT ? 0 : err;
	}
	listener->cm_ids[index] = cm_id;
	return 0;
}

/**
 * ibtrs_srv_open() - start to accept sessions
 * @config: what to open. It is not needed afterwards.
 *
 * Return: the listener, or ERR_PTR(): usually -EADDRINUSE.
 */
struct ibtrs_srv_listener *ibtrs_srv_open(const struct ibtrs_srv_config *config)
{
	struct ibtrs_srv_listener *listener = kzalloc(sizeof(*listener), GFP_KERNEL);
	unsigned int i;
	int err = 0;

	if (!listener)
		return ERR_PTR(-ENOMEM);
	listener->config = *config;
	init_waitqueue_head(&listener->departed);
	mutex_init(&listener->mutex);
	INIT_LIST_HEAD(&listener->sessions);
	INIT_LIST_HEAD(&listener->paths);

	for (i = 0; !err && i < IBTRS_SRV_FAMILIES; i++)
		err = listen_on(listener, i);
	if (err) {
		pr_err("cannot listen on port %u: %pe\n", config->port, ERR_PTR(err));
		ibtrs_srv_close(listener);
		return ERR_PTR(err);
	}
	return listener;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_open);

/**
 * ibtrs_srv_close() - end every session of a listener, and free it
 * @listener: the listener
 *
 * It waits for the service to respond to what it has been given, but for no client.
 */
void ibtrs_srv_close(struct ibtrs_srv_listener *listener)
{
	struct ibtrs_srv_session *session;
	struct ibtrs_srv_path *path;
	unsigned int i;

	for (i = 0; i < IBTRS_SRV_FAMILIES; i++) {
		if (listener->cm_ids[i])
			rdma_destroy_id(listener->cm_ids[i]);
	}

	mutex_lock(&listener->mutex);
	listener->closing = true;
	list_for_each_entry(path, &listener->paths, listener_entry)
		ibtrs_link_fail(&path->link, -ESHUTDOWN, "the service is closing");
	list_for_each_entry(session, &listener->sessions, entry)
		ibtrs_srv_session_review(session);
	wait_event_cmd(listener->departed, !listener->nr_paths && list_empty(&listener->sessions),
		       mutex_unlock(&listener->mutex), mutex_lock(&listener->mutex));
	mutex_unlock(&listener->mutex);

	/* The last to depart may still be inside mutex_unlock(). */
	flush_workqueue(ibtrs_srv_path_wq);
	flush_workqueue(ibtrs_srv_session_wq);
	mutex_destroy(&listener->mutex);
	kfree(listener);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_close);
