// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/export.h>
#include <linux/slab.h>

#include "path.h"
#include "transport/carrier/rdma/carrier.h"
#include "transport/carrier/tcp/carrier.h"

static const struct ibtrs_srv_protocol *protocol_of(const struct ibtrs_conn_request *request)
{
	u16 magic = ibtrs_peek_magic(request->data, request->size);

	if (IS_ENABLED(CONFIG_IBTRS_RDMA) && request->carrier == &ibtrs_rdma_carrier &&
	    magic == ibtrs_srv_rtrs.magic)
		return &ibtrs_srv_rtrs;
	return magic == ibtrs_srv_native.magic ? &ibtrs_srv_native : NULL;
}

static int ibtrs_srv_requested(struct ibtrs_acceptor *base, struct ibtrs_conn_request *request)
{
	struct ibtrs_srv_acceptor *acceptor = container_of(base, struct ibtrs_srv_acceptor, base);
	struct ibtrs_srv_listener *listener = acceptor->listener;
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
	listener->tcp.listener = listener;
	listener->tcp.base.requested = ibtrs_srv_requested;
	listener->rdma = listener->tcp;
	listener->rdma.base.port = config->port;
	init_waitqueue_head(&listener->departed);
	mutex_init(&listener->mutex);
	INIT_LIST_HEAD(&listener->sessions);
	INIT_LIST_HEAD(&listener->paths);

	err = IS_ENABLED(CONFIG_IBTRS_RDMA) ? ibtrs_rdma_carrier.listen(&listener->rdma.base) : 0;
	if (err) {
		pr_err("cannot listen on port %u: %pe\n", config->port, ERR_PTR(err));
		ibtrs_srv_close(listener);
		return ERR_PTR(err);
	}
	return listener;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_open);

/**
 * ibtrs_srv_listen_tcp() - start or stop accepting paths over TCP too
 * @listener: the listener
 * @port: where, on every address, or 0 to stop. Paths that it has accepted stay.
 *
 * The addresses of those paths are %IBTRS_AF_TCP. Callers must take turns, and may hold no lock
 * that the service's callbacks take.
 *
 * Return: 0, or an errno, usually -EADDRINUSE. It then does not listen on TCP.
 */
int ibtrs_srv_listen_tcp(struct ibtrs_srv_listener *listener, u16 port)
{
	struct ibtrs_acceptor *acceptor = &listener->tcp.base;
	int err;

	ibtrs_tcp_carrier.unlisten(acceptor);
	acceptor->port = port;
	err = port ? ibtrs_tcp_carrier.listen(acceptor) : 0;
	if (err)
		ibtrs_tcp_carrier.unlisten(acceptor);
	return err;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_listen_tcp);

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

	if (IS_ENABLED(CONFIG_IBTRS_RDMA))
		ibtrs_rdma_carrier.unlisten(&listener->rdma.base);
	ibtrs_srv_listen_tcp(listener, 0);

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
