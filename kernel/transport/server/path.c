// SPDX-License-Identifier: GPL-2.0
/* A path's life: from its first connection's request to its teardown. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "path.h"
#include "slot.h"

#define MAX_HALF_OPEN		64
#define MAX_HALF_OPEN_OF_ONE	32
#define HANDSHAKE_STEP_MS	5000

static void ibtrs_srv_path_failed(struct ibtrs_link *link)
{
	queue_work(ibtrs_srv_path_wq, &container_of(link, struct ibtrs_srv_path, link)->end);
}

bool ibtrs_srv_path_is_last(struct ibtrs_link *link)
{
	struct ibtrs_srv_path *other, *path = link->owner;
	bool last = true;

	spin_lock(&path->session->lock);
	list_for_each_entry(other, &path->session->paths, session_entry) {
		if (other != path && other->ready && !ibtrs_link_failed(&other->link))
			last = false;
	}
	spin_unlock(&path->session->lock);
	return last;
}

static const struct ibtrs_link_ops link_ops = {
	.failed = ibtrs_srv_path_failed,
	.is_last = ibtrs_srv_path_is_last,
};

/* An orderly end is no news, and neither is a handshake that the client dropped. */
static void log_end(const struct ibtrs_srv_path *path)
{
	const struct ibtrs_link *link = &path->link;

	if (link->error == -ESHUTDOWN)
		return;
	if (path->admitted && !READ_ONCE(path->session->dismissed))
		pr_warn_ratelimited("%s: path %s is gone: %s\n", ibtrs_srv_name(path->session),
				    path->name, link->reason);
	else if (!path->admitted && link->error != -ECONNRESET)
		pr_warn_ratelimited("path %s did not connect: %s\n", path->name, link->reason);
}

static void ibtrs_srv_path_end_work(struct work_struct *work)
{
	struct ibtrs_srv_path *path = container_of(work, struct ibtrs_srv_path, end);
	struct ibtrs_srv_listener *listener = path->listener;
	struct ibtrs_link *link = &path->link;

	mutex_lock(&listener->mutex);
	list_del(&path->listener_entry);
	ibtrs_srv_cut_extension(path);
	mutex_unlock(&listener->mutex);

	ibtrs_link_stop(link);
	cancel_work_sync(&path->admission);
	if (path->session)
		ibtrs_srv_route_messages(path->session);
	link->carrier->fence(link);
	if (path->admitted)
		ibtrs_srv_slots_forget(path->session, link);
	ibtrs_srv_end_extension(path);

	ibtrs_link_each_conn(link, path->protocol->release_conn);
	link->carrier->release(link);
	ibtrs_srv_refund(&path->charge);
	log_end(path);

	mutex_lock(&listener->mutex);
	if (path->session)
		ibtrs_srv_leave(path);
	(*ibtrs_srv_half_open(listener, &path->route))--;
	listener->nr_paths--;
	wake_up_all(&listener->departed);
	mutex_unlock(&listener->mutex);
	ibtrs_link_free_conns(link);
	kobject_put(&path->kobj);
}

void ibtrs_srv_path_release(struct kobject *kobj)
{
	struct ibtrs_srv_path *path = container_of(kobj, struct ibtrs_srv_path, kobj);

	free_percpu(path->link.stats);
	kfree_rcu(path, rcu);
}

static struct ibtrs_srv_path *new_path(struct ibtrs_srv_listener *listener,
				       const struct ibtrs_srv_protocol *protocol,
				       const struct ibtrs_conn_request *request,
				       const struct ibtrs_connect *connect)
{
	struct ibtrs_stats __percpu *stats = alloc_percpu(struct ibtrs_stats);
	struct ibtrs_srv_path *path = kzalloc(sizeof(*path), GFP_KERNEL);
	char src[IBTRS_ADDR_TEXT_SIZE], dst[IBTRS_ADDR_TEXT_SIZE];

	if (!path || !stats) {
		free_percpu(stats);
		kfree(path);
		return NULL;
	}
	ibtrs_link_init(&path->link, &link_ops, request->carrier, stats);
	kobject_init(&path->kobj, &ibtrs_srv_path_type);
	INIT_WORK(&path->admission, ibtrs_srv_admit);
	INIT_WORK(&path->end, ibtrs_srv_path_end_work);
	INIT_WORK(&path->extension_end, ibtrs_srv_extension_end_work);
	path->link.owner = path;
	path->listener = listener;
	path->protocol = protocol;
	path->connect = *connect;
	memcpy(path->session_id, connect->session_id, IBTRS_ID_SIZE);
	path->security = ibtrs_security_from_flags(connect->security);
	path->route = request->route;
	snprintf(path->name, sizeof(path->name), "%s@%s", ibtrs_format_addr(&path->route.src, src),
		 ibtrs_format_addr(&path->route.dst, dst));

	list_add(&path->listener_entry, &listener->paths);
	listener->nr_paths++;
	(*ibtrs_srv_half_open(listener, &path->route))++;
	return path;
}

static struct ibtrs_srv_path *find_path(struct ibtrs_srv_listener *listener,
					const struct ibtrs_connect *connect)
{
	struct ibtrs_srv_path *path;

	list_for_each_entry(path, &listener->paths, listener_entry) {
		if (path->nr_expected && path->connect.generation == connect->generation &&
		    path->security.keyed == !!(connect->security & IBTRS_CONNECT_KEYED) &&
		    ibtrs_srv_ids_equal(path->connect.session_id, connect->session_id) &&
		    ibtrs_srv_ids_equal(path->connect.path_id, connect->path_id))
			return path;
	}
	return NULL;
}

static struct ibtrs_srv_session *claimed_by(struct ibtrs_srv_listener *listener,
					    const struct ibtrs_connect *connect)
{
	struct ibtrs_srv_session *session;

	list_for_each_entry(session, &listener->sessions, entry) {
		if (ibtrs_srv_ids_equal(session->shown_id, connect->session_id))
			return session;
	}
	return NULL;
}

/* A session counts once its first path is up. Until then it is a newcomer's. */
static bool is_known(struct ibtrs_srv_listener *listener, const struct ibtrs_connect *connect)
{
	struct ibtrs_srv_session *session = claimed_by(listener, connect);

	return session && READ_ONCE(session->used);
}

/* Neither one address nor any number of strangers can keep a session from reconnecting. */
static bool has_room_for(struct ibtrs_srv_listener *listener, const struct ibtrs_route *route,
			 const struct ibtrs_connect *connect)
{
	bool known = claimed_by(listener, connect);
	struct ibtrs_srv_path *path;
	unsigned int from_there = 0;

	list_for_each_entry(path, &listener->paths, listener_entry)
		from_there += !path->session && ibtrs_addr_equal(&path->route.src, &route->src);
	return from_there < MAX_HALF_OPEN_OF_ONE &&
	       *ibtrs_srv_half_open(listener, route) < (known ? 2 : 1) * MAX_HALF_OPEN;
}

static enum ibtrs_verdict begin_path(struct ibtrs_srv_listener *listener,
				     const struct ibtrs_srv_protocol *protocol,
				     const struct ibtrs_conn_request *request,
				     const struct ibtrs_connect *connect,
				     struct ibtrs_link **link)
{
	const struct ibtrs_route *route = &request->route;
	struct ibtrs_srv_charge charge = {};
	struct ibtrs_srv_path *path;
	enum ibtrs_verdict verdict;

	if (!has_room_for(listener, route, connect))
		return IBTRS_TRY_AGAIN;
	verdict = ibtrs_srv_charge(&charge, &route->src, sizeof(*path) + protocol->conn_bytes(),
				   is_known(listener, connect));
	if (verdict != IBTRS_ACCEPTED)
		return verdict;
	path = new_path(listener, protocol, request, connect);
	if (!path) {
		ibtrs_srv_refund(&charge);
		return IBTRS_TRY_AGAIN;
	}
	path->charge = charge;
	*link = &path->link;
	return IBTRS_ACCEPTED;
}

static enum ibtrs_verdict join_path(struct ibtrs_srv_listener *listener,
				    const struct ibtrs_srv_protocol *protocol,
				    const struct ibtrs_conn_request *request,
				    const struct ibtrs_connect *connect,
				    struct ibtrs_link **link)
{
	struct ibtrs_srv_path *path = find_path(listener, connect);
	const struct ibtrs_route *route = &request->route;

	if (!path || ibtrs_link_failed(&path->link))
		return IBTRS_STALE_ATTEMPT;
	/* The allow-list has judged connection 0's address, so no other may come in beside it. */
	if (path->protocol != protocol || connect->index >= path->nr_expected ||
	    connect->security != path->connect.security ||
	    !ibtrs_addr_equal(&route->src, &path->route.src) ||
	    !ibtrs_addr_equal(&route->dst, &path->route.dst))
		return IBTRS_MALFORMED;
	if (connect->extends)
		return ibtrs_srv_extend(path, connect->index, link);
	/* It has proved no key yet, and its failure would be that of a path in use. */
	if (path->link.conns[connect->index] || path->extension ||
	    (path->security.keyed && READ_ONCE(path->ready))) {
		ibtrs_link_count(&path->link, IBTRS_STAT_CONNECT_RACES, 1);
		return IBTRS_STALE_ATTEMPT;
	}
	*link = &path->link;
	return ibtrs_srv_charge(&path->charge, &route->src, protocol->conn_bytes(),
				is_known(listener, connect));
}

/* Connection 0 makes a path, and the others join it. Under the listener's mutex. */
enum ibtrs_verdict ibtrs_srv_link_for(struct ibtrs_srv_listener *listener,
				      const struct ibtrs_srv_protocol *protocol,
				      const struct ibtrs_conn_request *request,
				      const struct ibtrs_connect *connect,
				      struct ibtrs_link **link)
{
	if (connect->index || connect->extends)
		return join_path(listener, protocol, request, connect, link);
	return begin_path(listener, protocol, request, connect, link);
}

/* From here on the request is the connection's. On an error the link has failed. */
int ibtrs_srv_adopt(struct ibtrs_conn *conn, struct ibtrs_conn_request *request)
{
	ibtrs_link_add_conn(conn->link, conn);
	ibtrs_link_await(conn->link, HANDSHAKE_STEP_MS, "the client's next step");
	return conn->carrier->adopt(conn, request);
}

/* The client has put the path to use, or changed its timers. From a poll. */
void ibtrs_srv_path_ready(struct ibtrs_srv_path *path, const struct ibtrs_timers *timers)
{
	struct ibtrs_srv_session *session = path->session;

	spin_lock(&session->lock);
	WRITE_ONCE(path->ready, true);
	spin_unlock(&session->lock);
	WRITE_ONCE(session->used, true);
	ibtrs_link_watch(&path->link, timers);
	ibtrs_srv_route_messages(session);
}

/* From a poll. */
void ibtrs_srv_path_report(struct ibtrs_srv_path *path, const struct ibtrs_report *report)
{
	struct ibtrs_srv_session *session = path->session;

	spin_lock(&session->lock);
	path->on_standby = report->on_standby;
	if (strcmp(session->path_fault, report->text)) {
		strscpy(session->path_fault, report->text, sizeof(session->path_fault));
		ibtrs_srv_announce_path_fault(session);
	}
	spin_unlock(&session->lock);
	ibtrs_srv_route_messages(session);
}
