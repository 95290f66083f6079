// SPDX-License-Identifier: GPL-2.0
/*
 * The rtrs protocol's handshake.
 *
 * A mainline server forgets what a session has open whenever its last path goes, says nothing of
 * it, and then hands the same device ids out again. So a session ends with its last link, and a
 * further link counts only once one of the others has answered after it.
 */
#include <linux/slab.h>

#include "client.h"
#include "transport/client/path.h"

#define SEND_WRS		64
#define MAX_CHUNKS		4096
#define VOUCH_POLL_JIFFIES	(HZ / 100)

static_assert(RTRS_CONNECT_SIZE == IBTRS_CLT_PRIVATE_DATA_SIZE);

static unsigned int slots_of(const struct ibtrs_clt_link *link)
{
	return IBTRS_RESERVED_SLOTS + link->granted.queue_depth;
}

static void turned_away(struct ibtrs_clt_link *link, int err)
{
	struct ibtrs_link *base = &link->base;

	switch (err) {
	case -ENXIO:
		link->session_gone = link->asked.incarnation;
		ibtrs_link_fail(base, -ESTALE, "this server does not know the session");
		break;
	case -EPROTONOSUPPORT:
		ibtrs_link_fail(base, err,
				"the server has no export with rtrs=1; use protocol=native");
		break;
	case -EACCES:
		ibtrs_link_fail(base, err, "the source address is not allowed");
		break;
	case -EOPNOTSUPP:
		ibtrs_link_fail(base, -EPROTONOSUPPORT,
				"the server's adapter needs always_invalidate=N; or use protocol=native");
		break;
	case -EEXIST:
	case -ECONNRESET:
		ibtrs_link_fail(base, -EAGAIN, "the server still holds the path's last connection");
		break;
	default:
		ibtrs_link_fail(base, -EAGAIN, "the server refused, with error %d", err);
	}
}

static void take_terms(struct ibtrs_clt_rtrs *rtrs, const struct rtrs_answer *answer)
{
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(&rtrs->base.conn);
	struct ibtrs_terms *terms = &link->granted;

	if (answer->chunks <= IBTRS_RESERVED_SLOTS || answer->chunks > MAX_CHUNKS ||
	    answer->max_io_size < PAGE_SIZE) {
		ibtrs_link_fail(&link->base, -EPROTONOSUPPORT,
				"the server offers %u chunks of %u bytes; it needs %u to %u of a page or more",
				answer->chunks, answer->max_io_size, IBTRS_RESERVED_SLOTS + 1,
				MAX_CHUNKS);
		return;
	}
	rtrs->server = *answer;
	rtrs->offset_bits = rtrs_offset_bits(answer->chunks);

	/* Each id is used for one server-side session only, so it can stand for that. */
	memcpy(&terms->incarnation, link->session_id, sizeof(terms->incarnation));
	terms->incarnation |= 1;
	terms->max_io_size = min(link->asked.max_io_size, answer->max_io_size);
	terms->queue_depth = min_t(u16, link->asked.queue_depth,
				   answer->chunks - IBTRS_RESERVED_SLOTS);
	terms->connections = link->asked.connections;
}

static void ibtrs_clt_rtrs_answered(struct ibtrs_conn *conn, bool accepted, const void *data,
				    size_t size)
{
	struct rtrs_answer answer = {};
	int err = rtrs_decode_answer(data, size, &answer);

	if (err == -EPROTONOSUPPORT || (err == -ENOMSG && accepted))
		ibtrs_link_fail(conn->link, -EPROTONOSUPPORT, "the server does not speak rtrs %u",
				RTRS_VERSION_MAJOR);
	else if (!accepted && (err || !answer.error))
		ibtrs_link_fail(conn->link, -ECONNREFUSED,
				"connection refused: no RTRS server listens on port %u",
				ibtrs_clt_link_of(conn)->session->port);
	else if (err)
		ibtrs_link_violation(conn->link, "a malformed answer to the connect");
	else if (answer.error)
		turned_away(ibtrs_clt_link_of(conn), answer.error);
	else if (!conn->index)
		take_terms(ibtrs_clt_rtrs_of(conn), &answer);
}

static void ibtrs_clt_rtrs_greeted(struct ibtrs_rtrs_conn *base, const void *data, size_t size)
{
	struct ibtrs_clt_rtrs *rtrs = ibtrs_clt_rtrs_of(&base->conn);
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(&base->conn);

	if (rtrs_decode_offer(data, size, rtrs_chunk_size(&rtrs->server), rtrs->chunks,
			      slots_of(link)))
		complete(&link->base.step);
	else
		ibtrs_link_violation(&link->base, "a malformed list of chunks");
}

static void ask_for_chunks(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_rtrs *rtrs = ibtrs_clt_rtrs_of(link->base.conns[0]);
	struct ibtrs_rtrs_conn *base = &rtrs->base;

	rtrs->chunks = kvcalloc(slots_of(link), sizeof(*rtrs->chunks), GFP_KERNEL);
	if (!rtrs->chunks) {
		ibtrs_link_fail(&link->base, -ENOMEM, "out of memory");
		return;
	}
	if (ibtrs_rtrs_expect_greeting(base, RTRS_GREETING_SIZE,
				       rtrs_offer_size(rtrs->server.chunks)) ||
	    ibtrs_rtrs_post_receives(base))
		return;

	rtrs_encode_greeting(base->own_greeting.data, ibtrs_clt_name(link->session));
	spin_lock_bh(&base->conn.lock);
	if (ibtrs_rtrs_has_room(base, 1))
		ibtrs_rtrs_post_greeting(base);
	spin_unlock_bh(&base->conn.lock);
}

static bool has_answered(struct ibtrs_clt_link *link, ktime_t since)
{
	struct ibtrs_rtrs_conn *rtrs = ibtrs_conn_rtrs(link->base.conns[0]);
	bool answered;

	spin_lock_bh(&rtrs->conn.lock);
	answered = ktime_after(rtrs->answered_ping_sent, since);
	spin_unlock_bh(&rtrs->conn.lock);
	if (!answered)
		ibtrs_conn_heartbeat(&rtrs->conn);
	return answered;
}

/* A link for a session that has ended needs no more, because it will not be let in. */
static bool is_vouched_for(struct ibtrs_clt_link *link, ktime_t since)
{
	struct ibtrs_clt_session *session = link->session;
	struct ibtrs_clt_link *other;
	bool vouched;

	mutex_lock(&session->mutex);
	vouched = session->terms.incarnation != link->asked.incarnation;
	ibtrs_clt_for_each_link(other, session)
		vouched = vouched || has_answered(other, since);
	mutex_unlock(&session->mutex);
	return vouched;
}

static int ibtrs_clt_rtrs_conclude(struct ibtrs_clt_link *link)
{
	ktime_t established;
	int err;

	ibtrs_link_await(&link->base, link->step_ms, "the server's chunks");
	ask_for_chunks(link);
	err = ibtrs_link_end_of_step(&link->base);
	if (err || !link->asked.incarnation)
		return err;

	established = ktime_get();
	ibtrs_link_await(&link->base, link->step_ms, "another path to confirm the session");
	while (!ibtrs_link_failed(&link->base) && !is_vouched_for(link, established))
		schedule_timeout_idle(VOUCH_POLL_JIFFIES);
	return READ_ONCE(link->base.error);
}

/* The server keeps its own. A ping goes at once, so that a new link's round trip is known. */
static void ibtrs_clt_rtrs_set_timers(struct ibtrs_clt_link *link,
				      const struct ibtrs_timers *timers)
{
	ibtrs_conn_heartbeat(link->base.conns[0]);
}

static void ibtrs_clt_rtrs_goodbye(struct ibtrs_clt_link *link)
{
	ibtrs_link_fail(&link->base, -ESHUTDOWN, "closed");
}

static const struct ibtrs_rtrs_ops conn_ops = {
	.greeted = ibtrs_clt_rtrs_greeted,
	.received = ibtrs_clt_rtrs_received,
	.fill = ibtrs_clt_rtrs_fill,
	.polled = ibtrs_clt_rtrs_polled,
};

static struct ibtrs_conn *ibtrs_clt_rtrs_new_conn(struct ibtrs_clt_link *link, unsigned int index)
{
	struct ibtrs_clt_rtrs *rtrs = ibtrs_conn_alloc(link->base.carrier, sizeof(*rtrs));

	if (!rtrs)
		return NULL;
	ibtrs_rtrs_init(&rtrs->base, &link->base, index, &conn_ops);
	INIT_LIST_HEAD(&rtrs->queue);
	INIT_LIST_HEAD(&rtrs->to_invalidate);
	INIT_LIST_HEAD(&rtrs->answered);
	INIT_LIST_HEAD(&rtrs->rejected);
	return &rtrs->base.conn;
}

static int create_queues(struct ibtrs_clt_rtrs *rtrs)
{
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(&rtrs->base.conn);
	struct ibtrs_rtrs_shape shape = {
		.send_wrs = SEND_WRS,
		.send_sges = 2,
		.receives = IBTRS_RTRS_SPARE_RECEIVES,
		.receive_size = RTRS_NEW_KEY_SIZE,
	};

	if (!rtrs->base.conn.index)
		return ibtrs_rtrs_create(&rtrs->base, &shape);
	shape.send_size = RTRS_MAX_HEADER + RTRS_READ_SIZE;
	/* A read is answered with an invalidation and a reply. */
	shape.receives += 2 * slots_of(link);
	return ibtrs_rdma_pools_init(&rtrs->base.conn, ibtrs_clt_params.small_mr_pool.value,
				     ibtrs_clt_params.large_mr_pool.value) ?:
	       ibtrs_rtrs_create(&rtrs->base, &shape) ?: ibtrs_rtrs_post_receives(&rtrs->base);
}

static int ibtrs_clt_rtrs_prepare(struct ibtrs_conn *conn,
				  u8 private_data[IBTRS_CLT_PRIVATE_DATA_SIZE])
{
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(conn);
	struct rtrs_connect connect = {
		.index = conn->index,
		.connections = link->first_queue + link->asked.connections,
		.generation = link->generation,
		.may_begin_session = !link->asked.incarnation,
	};

	if (ibtrs_rdma_domain(&link->base)->iwarp)
		return ibtrs_link_fail(&link->base, -EPROTONOSUPPORT,
				       "rtrs needs immediate data, which iWARP lacks; use protocol=native");
	memcpy(connect.session_id, link->session_id, IBTRS_ID_SIZE);
	memcpy(connect.path_id, link->path->id, IBTRS_ID_SIZE);
	rtrs_encode_connect(private_data, &connect);
	return create_queues(ibtrs_clt_rtrs_of(conn));
}

static void ibtrs_clt_rtrs_release(struct ibtrs_conn *conn)
{
	struct ibtrs_clt_rtrs *rtrs = ibtrs_clt_rtrs_of(conn);

	ibtrs_rtrs_free(&rtrs->base);
	kvfree(rtrs->chunks);
}

const struct ibtrs_clt_protocol ibtrs_clt_rtrs = {
	.name = "rtrs",
	.max_header = RTRS_MAX_HEADER,
	/* A mainline server sets up all of a session's chunks before it accepts. */
	.least_step_ms = 5000,
	.control_conns = 1,
	/* Two first paths at once would make two sessions of one name there. */
	.needs_rdma = true,
	.serialises_connects = true,
	.new_conn = ibtrs_clt_rtrs_new_conn,
	.prepare = ibtrs_clt_rtrs_prepare,
	.answered = ibtrs_clt_rtrs_answered,
	.conclude = ibtrs_clt_rtrs_conclude,
	.set_timers = ibtrs_clt_rtrs_set_timers,
	.say_goodbye = ibtrs_clt_rtrs_goodbye,
	.submit = ibtrs_clt_rtrs_submit,
	.commit = ibtrs_clt_rtrs_commit,
	.release_conn = ibtrs_clt_rtrs_release,
};
