// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/export.h>
#include <linux/slab.h>

#include "path.h"
#include "transport/carrier/rdma/carrier.h"

static const struct ibtrs_srv_protocol *const protocols[] = { &ibtrs_srv_native, &ibtrs_srv_rtrs };

static const struct ibtrs_srv_protocol *protocol_of(const struct ibtrs_conn_request *request)
{
	u16 magic = ibtrs_peek_magic(request->data, request->size);
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(protocols); i++) {
		if (protocols[i]->magic == magic)
			return protocols[i];
	}
	return NULL;
}

static int ibtrs_srv_requested(struct ibtrs_acceptor *acceptor, struct ibtrs_conn_request *request)
{
	struct ibtrs_srv_listener *listener = container_of(acceptor, typeof(*listener), acceptor);
	const struct ibtrs_srv_protocol *protocol = protocol_of(request);
	int err;

	if (!protocol) {
		ibtrs_srv_note_refusal(&request->route.src, IBTRS_MALFORMED,
				       "it speaks another protocol");
		request->carrier->reject(request, NULL, 0);
		return -EPROTONOSUPPORT;
	}

	mutex_lock(&listener->mutex);
	err = protocol->requested(listener, request);
	mutex_unlock(&listener->mutex);
	return err;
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
	int err;

	if (!listener)
		return ERR_PTR(-ENOMEM);
	listener->config = *config;
	listener->acceptor.port = config->port;
	listener->acceptor.requested = ibtrs_srv_requested;
	init_waitqueue_head(&listener->departed);
	mutex_init(&listener->mutex);
	INIT_LIST_HEAD(&listener->sessions);
	INIT_LIST_HEAD(&listener->paths);

	err = ibtrs_rdma_carrier.listen(&listener->acceptor);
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

	ibtrs_rdma_carrier.unlisten(&listener->acceptor);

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
