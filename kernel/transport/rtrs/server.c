// SPDX-License-Identifier: GPL-2.0
/*
 * The rtrs protocol's handshake. A client makes all of a path's connections first, then names its
 * session, and is answered with the chunks.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "server.h"
#include "transport/carrier/rdma/connect.h"

#define SEND_WRS		256
#define ORPHAN_POLL_JIFFIES	(HZ / 20)

/* The wire has no way to agree on them. The last path lasts 30 s, as on a mainline server. */
static const struct ibtrs_timers timers = { .heartbeat_ms = 500, .timeout_ms = 3000 };

static void ibtrs_srv_rtrs_greeted(struct ibtrs_rtrs_conn *base, const void *data, size_t size)
{
	struct ibtrs_srv_path *path = ibtrs_srv_path_of(&base->conn);
	const char *name = rtrs_decode_greeting(data, size);

	if (!name) {
		ibtrs_link_violation(&path->link, "a malformed greeting");
	} else if (!ibtrs_name_valid(name)) {
		ibtrs_link_fail(&path->link, -EINVAL, "a session's name must be " IBTRS_NAME_RULE);
	} else {
		strscpy(path->hello.name, name, sizeof(path->hello.name));
		queue_work(ibtrs_srv_path_wq, &path->admission);
	}
}

static int make_views(struct ibtrs_srv_rtrs *rtrs, struct ibtrs_srv_path *path)
{
	unsigned int count = path->hello.terms.queue_depth;
	int err = ibtrs_srv_chunks_reserve(path->session);

	if (!err)
		rtrs->views = kvcalloc(count, sizeof(*rtrs->views), GFP_KERNEL);
	if (!rtrs->views)
		return ibtrs_link_fail(&path->link, -ENOMEM, "out of memory for the chunks");
	rtrs->offset_bits = rtrs_offset_bits(count);
	for (; !err && rtrs->nr_views < count; rtrs->nr_views++)
		err = ibtrs_srv_view_init(&rtrs->views[rtrs->nr_views], &path->link,
					  ibtrs_srv_slot_at(path->session, rtrs->nr_views)->chunk);
	return err;
}

/* The protocol has no words for a refusal at this point, so only the log has the cause. */
static void ibtrs_srv_rtrs_welcome(struct ibtrs_srv_path *path, enum ibtrs_verdict verdict)
{
	struct ibtrs_srv_rtrs *rtrs = ibtrs_srv_rtrs_of(path->link.conns[0]);

	if (verdict != IBTRS_ACCEPTED) {
		ibtrs_link_fail(&path->link, -ECONNREFUSED, "%s", ibtrs_verdict_text(verdict));
		return;
	}
	ibtrs_link_await(&path->link, IBTRS_LOCAL_STEP_MS, "the chunks to be set up");
	if (make_views(rtrs, path))
		return;
	/* A client that has given a request up would write the next one into a chunk in use. */
	ibtrs_link_await(&path->link, IBTRS_LOCAL_STEP_MS, "an earlier path's I/O to end");
	while (!ibtrs_link_failed(&path->link) && ibtrs_srv_slots_orphaned(path->session))
		schedule_timeout_idle(ORPHAN_POLL_JIFFIES);

	spin_lock_bh(&rtrs->base.conn.lock);
	rtrs->offer_due = true;
	ibtrs_rtrs_flush(&rtrs->base);
	spin_unlock_bh(&rtrs->base.conn.lock);
}

static void post_offer(struct ibtrs_srv_rtrs *rtrs)
{
	struct ibtrs_rtrs_buffer *buffer = &rtrs->base.own_greeting;
	struct ibtrs_cursor out = ibtrs_cursor(buffer->data, buffer->size);
	unsigned int i;

	rtrs_put_offer_head(&out, rtrs->nr_views);
	for (i = 0; i < rtrs->nr_views; i++) {
		struct ib_mr *mr = rtrs->views[i].mr;

		rtrs_put_region(&out,
				&(struct rtrs_region){ mr->iova, mr->rkey, IBTRS_SRV_CHUNK_SIZE });
	}
	rtrs->offer_due = false;
	/* Whichever poll sees this also sees the views. */
	smp_store_release(&rtrs->offered, true);
	rtrs->offer_mark = ibtrs_rtrs_post_greeting(&rtrs->base);
}

static void post_registrations(struct ibtrs_rtrs_conn *base, struct ibtrs_srv_view *view)
{
	struct ib_reg_wr source = ibtrs_srv_view_open_source(view);
	struct ib_reg_wr sink = ibtrs_srv_view_open(view);

	source.wr.next = &sink.wr;
	ibtrs_rtrs_post(base, &source.wr);
}

static void ibtrs_srv_rtrs_fill_queue(struct ibtrs_rtrs_conn *base)
{
	struct ibtrs_srv_rtrs *rtrs = ibtrs_srv_rtrs_of(&base->conn);

	while (unlikely(rtrs->offer_due) && ibtrs_rtrs_has_room(base, 2)) {
		if (rtrs->nr_registered < rtrs->nr_views)
			post_registrations(base, &rtrs->views[rtrs->nr_registered++]);
		else
			post_offer(rtrs);
	}
	ibtrs_srv_rtrs_fill(rtrs);
}

static bool offer_has_arrived(struct ibtrs_srv_rtrs *rtrs)
{
	bool arrived;

	spin_lock(&rtrs->base.conn.lock);
	arrived = rtrs->offered && ibtrs_rtrs_has_completed(&rtrs->base, rtrs->offer_mark);
	spin_unlock(&rtrs->base.conn.lock);
	return arrived;
}

static void ibtrs_srv_rtrs_polled(struct ibtrs_rtrs_conn *base)
{
	struct ibtrs_srv_rtrs *rtrs = ibtrs_srv_rtrs_of(&base->conn);

	if (unlikely(!base->conn.index && !rtrs->watched) && offer_has_arrived(rtrs)) {
		rtrs->watched = true;
		ibtrs_srv_path_ready(ibtrs_srv_path_of(&base->conn), &timers);
	}
	ibtrs_srv_rtrs_start_invalidated(rtrs);
}

static const struct ibtrs_rtrs_ops conn_ops = {
	.greeted = ibtrs_srv_rtrs_greeted,
	.received = ibtrs_srv_rtrs_received,
	.fill = ibtrs_srv_rtrs_fill_queue,
	.polled = ibtrs_srv_rtrs_polled,
};

static int reject(struct ibtrs_conn_request *request, int err)
{
	u8 answer[RTRS_ANSWER_SIZE];

	rtrs_encode_answer(answer, &(struct rtrs_answer){ .error = err });
	request->carrier->reject(request, answer, sizeof(answer));
	return err;
}

/* A mainline client shows only the errno. */
static int refuse(struct ibtrs_conn_request *request, int err, enum ibtrs_verdict verdict,
		  const char *why)
{
	char text[IBTRS_SRV_WHY_SIZE];

	snprintf(text, sizeof(text), "it speaks rtrs, and %s", why);
	ibtrs_srv_note_refusal(&request->route.src, verdict, text);
	return reject(request, err);
}

/* Whatever goes wrong fails the link. */
static void take_in(struct ibtrs_rtrs_conn *base, struct ibtrs_conn_request *request)
{
	unsigned int chunks = ibtrs_srv_params.rtrs_queue_depth.value;
	struct ibtrs_rtrs_shape shape = {
		.send_wrs = SEND_WRS,
		.send_sges = 1,
		.send_size = RTRS_NEW_KEY_SIZE,
		.receives = chunks + IBTRS_RTRS_SPARE_RECEIVES,
	};
	u8 answer[RTRS_ANSWER_SIZE];
	int err = ibtrs_rtrs_create(base, &shape);

	if (!err && !base->conn.index)
		err = ibtrs_rtrs_expect_greeting(base, rtrs_offer_size(chunks), RTRS_GREETING_SIZE);
	if (err || ibtrs_rtrs_post_receives(base)) {
		reject(request, -ENOMEM);
		return;
	}
	rtrs_encode_answer(answer, &(struct rtrs_answer){
		.chunks = chunks,
		.max_io_size = IBTRS_SRV_CHUNK_SIZE - IBTRS_SRV_CHUNK_HEADER_SIZE,
		.max_header_size = IBTRS_SRV_CHUNK_HEADER_SIZE,
		.renews_keys = ibtrs_srv_params.always_invalidate,
	});
	request->carrier->accept(request, answer, sizeof(answer));
}

/* Before anything is set aside for the client. Returns 0 or has refused it. */
static int screen(struct ibtrs_srv_listener *listener, struct ibtrs_conn_request *request,
		  const struct rtrs_connect *wire)
{
	const struct rdma_cm_id *cm_id = ibtrs_rdma_request_id(request);
	const struct ibtrs_srv_ops *ops = listener->config.ops;
	int err;

	if (rdma_protocol_iwarp(cm_id->device, cm_id->port_num))
		return refuse(request, -EPROTONOSUPPORT, IBTRS_MALFORMED,
			      "iWARP lacks the immediate data of rtrs");
	if (ibtrs_srv_params.always_invalidate && ibtrs_rdma_has_fixed_mrs_only(cm_id->device))
		return refuse(request, -EOPNOTSUPP, IBTRS_MALFORMED,
			      "this adapter cannot invalidate a key; load ibtrs_server with always_invalidate=N");
	err = ops->admit_rtrs ? ops->admit_rtrs(&request->route.src) : -EPROTONOSUPPORT;
	if (err == -EKEYREJECTED)
		return refuse(request, -EACCES, IBTRS_NOT_TRUSTED,
			      "its export needs a key or protection, which mainline's protocol lacks");
	if (err)
		return refuse(request, err, IBTRS_NOT_ALLOWED,
			      err == -EACCES ? "its source address is not allowed" :
					       "nothing here is exported with rtrs=1");
	if (wire->connections > IBTRS_LINK_MAX_CONNS)
		return refuse(request, -E2BIG, IBTRS_MALFORMED,
			      "it wants over " __stringify(IBTRS_LINK_MAX_CONNS) " connections");
	return 0;
}

static void set_terms(struct ibtrs_srv_path *path, const struct rtrs_connect *wire, u64 incarnation)
{
	path->nr_expected = wire->connections;
	path->hello.terms = (struct ibtrs_terms){
		.incarnation = incarnation,
		.max_io_size = IBTRS_SRV_CHUNK_SIZE - IBTRS_SRV_CHUNK_HEADER_SIZE,
		.queue_depth = ibtrs_srv_params.rtrs_queue_depth.value,
		.connections = wire->connections,
	};
}

static int ibtrs_srv_rtrs_requested(struct ibtrs_srv_listener *listener,
				    struct ibtrs_conn_request *request)
{
	struct ibtrs_srv_session *session = NULL;
	struct ibtrs_connect connect = {};
	struct ibtrs_srv_rtrs *rtrs;
	enum ibtrs_verdict verdict;
	struct rtrs_connect wire;
	struct ibtrs_link *link;
	int err;

	err = rtrs_decode_connect(request->data, request->size, &wire);
	if (err)
		return refuse(request, err, IBTRS_MALFORMED,
			      "its request is malformed, or of another version");
	err = screen(listener, request, &wire);
	if (err)
		return err;
	if (!wire.may_begin_session) {
		session = ibtrs_srv_find_session(listener, wire.session_id);
		if (!session)
			return reject(request, -ENXIO);
	}

	rtrs = ibtrs_conn_alloc(request->carrier, sizeof(*rtrs));
	if (!rtrs)
		return reject(request, -ENOMEM);
	connect.index = wire.index;
	connect.generation = wire.generation;
	memcpy(connect.session_id, wire.session_id, IBTRS_ID_SIZE);
	memcpy(connect.path_id, wire.path_id, IBTRS_ID_SIZE);
	verdict = ibtrs_srv_link_for(listener, &ibtrs_srv_rtrs, request, &connect, &link);
	if (verdict != IBTRS_ACCEPTED) {
		kfree(rtrs);
		return refuse(request, -EBUSY, verdict, ibtrs_verdict_text(verdict));
	}
	if (!wire.index)
		set_terms(link->owner, &wire, session ? session->hello.terms.incarnation : 0);

	ibtrs_rtrs_init(&rtrs->base, link, wire.index, &conn_ops);
	INIT_LIST_HEAD(&rtrs->to_invalidate);
	INIT_LIST_HEAD(&rtrs->invalidating);
	INIT_LIST_HEAD(&rtrs->to_reply);
	if (ibtrs_srv_adopt(&rtrs->base.conn, request))
		refuse(request, -EBUSY, IBTRS_TRY_AGAIN, ibtrs_verdict_text(IBTRS_TRY_AGAIN));
	else
		take_in(&rtrs->base, request);
	return 0;
}

static void ibtrs_srv_rtrs_release(struct ibtrs_conn *conn)
{
	struct ibtrs_srv_rtrs *rtrs = ibtrs_srv_rtrs_of(conn);

	while (rtrs->nr_views)
		ibtrs_srv_view_free(&rtrs->views[--rtrs->nr_views], conn->link);
	kvfree(rtrs->views);
	ibtrs_rtrs_free(&rtrs->base);
}

/* A round figure for the device's queues, which is nearly all. */
static size_t ibtrs_srv_rtrs_conn_bytes(void)
{
	return SZ_128K;
}

const struct ibtrs_srv_protocol ibtrs_srv_rtrs = {
	.name = "rtrs",
	.id = IBTRS_PROTOCOL_RTRS,
	.magic = RTRS_MAGIC,
	/* Its clients open everything again after an outage, and never say goodbye. */
	.longest_lease_s = 1,
	.chunk_size = IBTRS_SRV_CHUNK_SIZE,
	.conn_bytes = ibtrs_srv_rtrs_conn_bytes,
	.requested = ibtrs_srv_rtrs_requested,
	.welcome = ibtrs_srv_rtrs_welcome,
	.take = ibtrs_srv_rtrs_take,
	.release_conn = ibtrs_srv_rtrs_release,
	.release_session = ibtrs_srv_chunks_free,
};
