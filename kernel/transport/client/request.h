/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A request is a slot of the session. Once submitted it belongs either to the parked list or to
 * one connection, and only that connection's poll, or the teardown after it, takes it away. A
 * cancel may too, while it is unsent.
 */
#ifndef IBTRS_CLIENT_REQUEST_H
#define IBTRS_CLIENT_REQUEST_H

#include <linux/nospec.h>

#include "link.h"

struct ibtrs_clt_request {
	struct ibtrs_clt_session *session;
	struct list_head entry;
	struct ibtrs_conn *conn;
	u64 sequence;
	u32 attempt;			/* how often this sequence has been sent */
	u16 slot;
	bool unsent;			/* on a queue of @conn's, and under its lock */
	bool is_limited;		/* counted against user_queue_depth */
	bool is_cancel;
	bool abandoned;			/* given up while the server may still hold it */
	int cpu;
	ktime_t started;		/* 0 unless its path is timed */
	int status;
	u32 result_size;

	/* The protocol's. */
	struct ibtrs_conn *awaited_on;	/* set from its sending until its reply */
	struct ibtrs_exposure exposure;
	bool is_framed;			/* it is large, and its data travels in frames */
	bool was_fetched;
	u32 moved;

	struct ibtrs_clt_tag tag;
};

static inline struct ibtrs_clt_request *ibtrs_clt_request_of(struct ibtrs_clt_tag *tag)
{
	return container_of(tag, struct ibtrs_clt_request, tag);
}

/* For a slot that a server has named, and that is in range. */
static inline struct ibtrs_clt_request *ibtrs_clt_request_at(struct ibtrs_clt_session *session,
							     u32 slot)
{
	return session->requests[array_index_nospec(slot, session->nr_slots)];
}

/* For a request that is not exposed yet. */
static inline struct ibtrs_exposure *ibtrs_clt_describe_data(struct ibtrs_clt_request *request)
{
	const struct ibtrs_clt_tag *tag = &request->tag;

	request->exposure = (struct ibtrs_exposure){
		.sg = tag->sg,
		.nr_sg = tag->nr_sg,
		.size = tag->size,
		.dir = tag->dir,
		.id = request->slot,
		.group = tag->group,
		.leaves_room = tag->group && READ_ONCE(tag->group->leaves_room),
	};
	return &request->exposure;
}

/* A queued request is about to be sent. Under its connection's lock. */
static inline void ibtrs_clt_await_reply(struct ibtrs_clt_request *request)
{
	request->attempt++;
	request->unsent = false;
	list_del(&request->entry);
	/* The poll takes no lock to look at a request that it awaits. */
	smp_store_release(&request->awaited_on, request->conn);
}

/* request.c */
bool ibtrs_clt_enqueue(struct ibtrs_conn *conn, struct ibtrs_clt_request *request,
		       struct list_head *queue);
void ibtrs_clt_dequeue(struct ibtrs_clt_request *request);
void ibtrs_clt_reject(struct ibtrs_clt_request *request, struct list_head *rejected);
void ibtrs_clt_fail_rejected(struct ibtrs_conn *conn, struct list_head *rejected);
struct ibtrs_clt_request *ibtrs_clt_awaited(struct ibtrs_conn *conn, u32 slot);
void ibtrs_clt_submit_cancel(struct ibtrs_clt_request *request);
void ibtrs_clt_complete(struct ibtrs_clt_request *request);
void ibtrs_clt_fail(struct ibtrs_clt_request *request, int err);
void ibtrs_clt_take_off(struct ibtrs_clt_request *request, struct list_head *requests);
void ibtrs_clt_reroute(struct ibtrs_clt_session *session, struct list_head *requests);
void ibtrs_clt_fail_over(struct ibtrs_clt_link *link);
void ibtrs_clt_resume_parked(struct ibtrs_clt_session *session);
void ibtrs_clt_fail_parked(struct ibtrs_clt_session *session);

/* tag.c */
int ibtrs_clt_tags_init(struct ibtrs_clt_session *session, size_t private_size);
void ibtrs_clt_tags_free(struct ibtrs_clt_session *session);
void ibtrs_clt_tags_limit(struct ibtrs_clt_session *session, unsigned int depth);

#endif
