// SPDX-License-Identifier: GPL-2.0
/* A request's way to a link, from one link to the next, and back to its service. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/export.h>

#include "path.h"
#include "request.h"
#include "stats.h"
#include "trace.h"

#define CANCEL_GRACE_JIFFIES	HZ
#define CANCEL_POLL_JIFFIES	(HZ / 50)

static bool is_cancelled(const struct ibtrs_clt_request *request)
{
	return request->tag.group && READ_ONCE(request->tag.group->cancelled);
}

/* Put a request on one of a connection's queues. Returns false if the link has failed. */
bool ibtrs_clt_enqueue(struct ibtrs_conn *conn, struct ibtrs_clt_request *request,
		       struct list_head *queue)
{
	struct ibtrs_clt_path *path = ibtrs_clt_link_of(conn)->path;
	bool usable;

	spin_lock_bh(&conn->lock);
	usable = ibtrs_conn_usable(conn);
	if (likely(usable)) {
		WRITE_ONCE(request->conn, conn);
		request->started = READ_ONCE(path->timed) ? ktime_get() : 0;
		request->unsent = true;
		list_add_tail(&request->entry, queue);
		atomic_inc(&conn->outstanding);
	}
	spin_unlock_bh(&conn->lock);
	return usable;
}

/* Undo that, for a request that is unsent. Under its connection's lock. */
void ibtrs_clt_dequeue(struct ibtrs_clt_request *request)
{
	list_del(&request->entry);
	atomic_dec(&request->conn->outstanding);
	WRITE_ONCE(request->conn, NULL);
}

/*
 * For a queued request whose pages cannot be exposed. The fault is not the link's, so the next poll
 * fails that request alone.
 */
void ibtrs_clt_reject(struct ibtrs_clt_request *request, struct list_head *rejected)
{
	struct ibtrs_conn *conn = request->conn;

	pr_err_ratelimited("%s: a request fails, because %s cannot register its memory\n",
			   ibtrs_clt_name(request->session), conn->link->hca_name);
	ibtrs_link_count(conn->link, IBTRS_STAT_REGISTRATION_FAILURES, 1);
	list_move_tail(&request->entry, rejected);
	if (!conn->caller_polls)
		ibtrs_conn_kick(conn);
}

/* From the poll, without the lock. */
void ibtrs_clt_fail_rejected(struct ibtrs_conn *conn, struct list_head *rejected)
{
	while (unlikely(!list_empty(rejected))) {
		struct ibtrs_clt_request *request;

		spin_lock(&conn->lock);
		request = list_first_entry_or_null(rejected, typeof(*request), entry);
		if (request)
			ibtrs_clt_dequeue(request);
		spin_unlock(&conn->lock);
		if (request)
			ibtrs_clt_fail(request, -EIO);
	}
}

/* The request in a slot that a server has named, if @conn waits for its reply. */
struct ibtrs_clt_request *ibtrs_clt_awaited(struct ibtrs_conn *conn, u32 slot)
{
	struct ibtrs_clt_session *session = ibtrs_clt_link_of(conn)->session;
	struct ibtrs_clt_request *request;

	if (slot >= session->nr_slots)
		return NULL;
	request = ibtrs_clt_request_at(session, slot);
	/* Pairs with ibtrs_clt_await_reply(). */
	return smp_load_acquire(&request->awaited_on) == conn ? request : NULL;
}

static bool park(struct ibtrs_clt_request *request)
{
	struct ibtrs_clt_session *session = request->session;
	bool parked;

	spin_lock_bh(&session->lock);
	parked = !ibtrs_clt_working_link(session, NULL);
	if (parked)
		list_add_tail(&request->entry, &session->parked);
	spin_unlock_bh(&session->lock);
	return parked;
}

/* Hand a request to a connection, or park it. Returns false if it is cancelled. Under RCU. */
static bool route(struct ibtrs_clt_request *request)
{
	struct ibtrs_clt_session *session = request->session;
	struct ibtrs_conn *conn;

	if (unlikely(is_cancelled(request)))
		return false;
	do {
		conn = ibtrs_clt_choose(session, request->tag.queue);
	} while (conn ? !session->protocol->submit(conn, request) : !park(request));
	return true;
}

static bool start(struct ibtrs_clt_request *request)
{
	bool routed;

	WRITE_ONCE(request->sequence, request->sequence + 1);
	request->attempt = 0;
	request->cpu = raw_smp_processor_id();
	trace_ibtrs_clt_submit(request, 0);

	rcu_read_lock();
	routed = route(request);
	rcu_read_unlock();
	return routed;
}

/* One registration must be able to cover the data. */
static bool is_whole(const struct ibtrs_clt_tag *tag)
{
	struct scatterlist *sg;
	unsigned int i;
	u64 size = 0;

	for_each_sg(tag->sg, sg, tag->nr_sg, i) {
		if (i && offset_in_page(sg->offset))
			return false;
		if (i + 1 < tag->nr_sg && offset_in_page(sg->offset + sg->length))
			return false;
		size += sg->length;
	}
	return size == tag->size;
}

/**
 * ibtrs_clt_submit() - queue a request
 * @tag: the request
 *
 * It may wait for ibtrs_clt_commit(), so that a batch shares one frame.
 *
 * Context: any but a hard interrupt's.
 * Return: 0 if its @done will be called, or -EMSGSIZE, -EINVAL or -ECANCELED.
 */
int ibtrs_clt_submit(struct ibtrs_clt_tag *tag)
{
	struct ibtrs_clt_request *request = ibtrs_clt_request_of(tag);
	struct ibtrs_clt_session *session = request->session;

	if (!is_whole(tag))
		return -EINVAL;
	if (tag->size > session->terms.max_io_size ||
	    tag->header_size > session->protocol->max_header ||
	    ibtrs_pages_touched(tag->sg, tag->size) > session->max_pages)
		return -EMSGSIZE;
	request->is_cancel = false;
	return start(request) ? 0 : -ECANCELED;
}
EXPORT_SYMBOL_GPL(ibtrs_clt_submit);

/**
 * ibtrs_clt_commit() - send what has been submitted to a queue
 * @session: the session
 * @queue: the queue
 *
 * Context: any but a hard interrupt's.
 */
void ibtrs_clt_commit(struct ibtrs_clt_session *session, unsigned int queue)
{
	struct ibtrs_clt_link *link;

	rcu_read_lock();
	ibtrs_clt_for_each_link(link, session)
		session->protocol->commit(ibtrs_clt_conn_for(link, queue));
	rcu_read_unlock();
}
EXPORT_SYMBOL_GPL(ibtrs_clt_commit);

/**
 * ibtrs_clt_poll() - complete what has been answered on a polled queue
 * @session: the session
 * @queue: a number with %IBTRS_POLLED_QUEUE set
 *
 * Such a queue raises no interrupt. If nobody polls it, it moves on only once in each heartbeat.
 * Its requests fail over like any other.
 *
 * Context: any but a hard interrupt's.
 * Return: how many completions of the RDMA devices it handled.
 */
unsigned int ibtrs_clt_poll(struct ibtrs_clt_session *session, unsigned int queue)
{
	struct ibtrs_clt_link *link;
	unsigned int done = 0;

	rcu_read_lock();
	ibtrs_clt_for_each_link(link, session) {
		struct ibtrs_conn *conn = ibtrs_clt_conn_for(link, queue);

		if (conn->caller_polls && atomic_read(&conn->outstanding))
			done += ibtrs_conn_poll(conn);
	}
	rcu_read_unlock();
	return done;
}
EXPORT_SYMBOL_GPL(ibtrs_clt_poll);

static void ibtrs_clt_cancel_done(struct ibtrs_clt_tag *tag, int err, u32 size)
{
	ibtrs_clt_put_tag(tag);
}

/* The server answers a cancel when the slot's last request has ended, or can no longer start. */
void ibtrs_clt_submit_cancel(struct ibtrs_clt_request *request)
{
	struct ibtrs_clt_session *session = request->session;

	request->tag = (struct ibtrs_clt_tag){
		.done = ibtrs_clt_cancel_done,
		.priv = request->tag.priv,
	};
	request->abandoned = false;
	request->is_cancel = true;
	start(request);
	ibtrs_clt_commit(session, 0);
}

static void finish(struct ibtrs_clt_request *request, int err, u32 size)
{
	trace_ibtrs_clt_complete(request, err);
	request->tag.done(&request->tag, err, size);
}

/* The server has answered, and the request's pages are the caller's again. */
void ibtrs_clt_complete(struct ibtrs_clt_request *request)
{
	if (!request->is_cancel)
		ibtrs_clt_count_request(ibtrs_clt_link_of(request->conn)->path, request);
	WRITE_ONCE(request->conn, NULL);
	finish(request, request->status, request->result_size);
}

/* End a request that no connection has, without an answer. */
void ibtrs_clt_fail(struct ibtrs_clt_request *request, int err)
{
	bool server_may_hold = request->attempt && err != -ECONNRESET;

	if (request->session->protocol->has_cancel)
		request->abandoned = server_may_hold;
	else if (server_may_hold)
		ibtrs_clt_force_reset(request->session);
	local_bh_disable();
	finish(request, err, 0);
	local_bh_enable();
}

static void commit_all(struct ibtrs_clt_session *session)
{
	struct ibtrs_clt_link *link;

	ibtrs_clt_for_each_link(link, session) {
		for (; link; link = ibtrs_clt_extension_of(link))
			ibtrs_link_each_conn(&link->base, session->protocol->commit);
	}
}

/*
 * Under RCU from before the requests left their last place, so that ibtrs_clt_cancel() either
 * finds each in its next place or is noticed here.
 */
void ibtrs_clt_reroute(struct ibtrs_clt_session *session, struct list_head *requests)
{
	struct ibtrs_clt_request *request, *next;

	list_for_each_entry_safe(request, next, requests, entry) {
		if (!route(request))
			ibtrs_clt_fail(request, -ECANCELED);
	}
	commit_all(session);
}

/* Put a request that is on no list on @requests. No device may be able to touch its pages. */
void ibtrs_clt_take_off(struct ibtrs_clt_request *request, struct list_head *requests)
{
	struct ibtrs_conn *conn = request->conn;

	trace_ibtrs_clt_failover(request, READ_ONCE(conn->link->error));
	ibtrs_link_count(conn->link, IBTRS_STAT_FAILED_OVER, 1);
	atomic_dec(&conn->outstanding);
	WRITE_ONCE(request->conn, NULL);
	WRITE_ONCE(request->awaited_on, NULL);
	list_add_tail(&request->entry, requests);
}

/* No device can touch memory for @link any more, and its connections have let go of everything. */
void ibtrs_clt_fail_over(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_session *session = link->session;
	unsigned int slot;
	LIST_HEAD(requests);

	rcu_read_lock();
	for (slot = 0; slot < session->nr_slots; slot++) {
		struct ibtrs_clt_request *request = session->requests[slot];
		struct ibtrs_conn *conn = READ_ONCE(request->conn);

		if (conn && conn->link == &link->base)
			ibtrs_clt_take_off(request, &requests);
	}
	ibtrs_clt_reroute(session, &requests);
	rcu_read_unlock();
}

static void take_parked(struct ibtrs_clt_session *session, struct list_head *requests)
{
	spin_lock_bh(&session->lock);
	list_splice_init(&session->parked, requests);
	spin_unlock_bh(&session->lock);
}

/* What still has no link is parked again. */
void ibtrs_clt_resume_parked(struct ibtrs_clt_session *session)
{
	LIST_HEAD(requests);

	lockdep_assert_held(&session->mutex);
	rcu_read_lock();
	take_parked(session, &requests);
	ibtrs_clt_reroute(session, &requests);
	rcu_read_unlock();
}

void ibtrs_clt_fail_parked(struct ibtrs_clt_session *session)
{
	struct ibtrs_clt_request *request, *next;
	LIST_HEAD(requests);

	take_parked(session, &requests);
	list_for_each_entry_safe(request, next, &requests, entry)
		ibtrs_clt_fail(request, request->attempt ? -ECONNRESET : -ENOTCONN);
}

/* Cancel a request that still waits on @conn, perhaps for room to map it. Under RCU. */
static bool take_back(struct ibtrs_conn *conn, struct ibtrs_clt_request *request)
{
	bool waits;

	spin_lock_bh(&conn->lock);
	waits = ibtrs_conn_usable(conn) && READ_ONCE(request->conn) == conn && request->unsent &&
		is_cancelled(request);
	if (waits)
		ibtrs_clt_dequeue(request);
	spin_unlock_bh(&conn->lock);
	if (waits)
		ibtrs_clt_fail(request, -ECANCELED);
	return waits;
}

/* Whether a link holds one of the group's requests. With @cut, each such link is failed. */
static bool is_in_flight(struct ibtrs_clt_session *session, const struct ibtrs_clt_group *group,
			 bool cut)
{
	bool found = false;
	unsigned int slot;

	rcu_read_lock();
	for (slot = 0; slot < session->nr_slots; slot++) {
		struct ibtrs_clt_request *request = session->requests[slot];
		struct ibtrs_conn *conn = READ_ONCE(request->conn);

		if (!conn || READ_ONCE(request->tag.group) != group || take_back(conn, request))
			continue;
		found = true;
		/* Its answer may have come, with nobody left to poll for it. */
		if (conn->caller_polls)
			ibtrs_conn_poll(conn);
		if (cut)
			ibtrs_link_fail(conn->link, -ECANCELED, "a request on it was cancelled");
	}
	rcu_read_unlock();
	return found;
}

/**
 * ibtrs_clt_cancel() - end a group's requests without waiting for the server
 * @session: their session
 * @group: the group, to which nothing more is being submitted
 *
 * When it returns, each has completed, with its answer or with -ECANCELED. One that had been sent
 * may still run on the server. A link that still holds one after a second is reconnected, because
 * nothing else takes the pages back from the device.
 *
 * Context: process context, but none of the session's callbacks. One caller for a group.
 */
void ibtrs_clt_cancel(struct ibtrs_clt_session *session, struct ibtrs_clt_group *group)
{
	unsigned long deadline = jiffies + CANCEL_GRACE_JIFFIES;

	WRITE_ONCE(group->cancelled, true);
	synchronize_rcu();
	mutex_lock(&session->mutex);
	ibtrs_clt_resume_parked(session);
	mutex_unlock(&session->mutex);

	/* Polling spares every ordinary completion a wake-up. */
	while (is_in_flight(session, group, time_after(jiffies, deadline)))
		schedule_timeout_idle(CANCEL_POLL_JIFFIES);

	/* A request that has left its link reaches its callback within the same RCU section. */
	synchronize_rcu();
	WRITE_ONCE(group->cancelled, false);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_cancel);
