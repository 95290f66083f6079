// SPDX-License-Identifier: GPL-2.0
/* The native protocol's handshake and control records. */
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/utsname.h>

#include "native.h"
#include "transport/common/params.h"
#include "transport/proto/host_keys.h"

static void grant_terms(struct ibtrs_srv_path *path)
{
	struct ibtrs_terms *terms = &path->hello.terms;

	terms->max_io_size = min_t(u32, terms->max_io_size, IBTRS_MAX_IO_SIZE);
	terms->inline_size = min(terms->inline_size, ibtrs_params.inline_size.value);
	terms->queue_depth = min_t(u32, terms->queue_depth, ibtrs_srv_params.queue_depth.value);
	terms->connections = min_t(u32, terms->connections,
				   ibtrs_srv_params.connections_per_path.value);
}

static int take_hello(struct ibtrs_srv_channel *channel, struct ibtrs_record *record)
{
	struct ibtrs_srv_path *path = ibtrs_srv_path_of(&channel->base.conn);

	if (&channel->base.conn != path->link.conns[0] || channel->greeted ||
	    !ibtrs_decode_hello(record, &path->hello) || !ibtrs_name_valid(path->hello.name))
		return ibtrs_link_violation(&path->link, "a malformed or misplaced HELLO");
	channel->greeted = true;
	ibtrs_make_printable(path->hello.terms.hostname);
	grant_terms(path);
	queue_work(ibtrs_srv_path_wq, &path->admission);
	return 0;
}

static int take_timers(struct ibtrs_conn *conn, struct ibtrs_record *record)
{
	struct ibtrs_srv_path *path = ibtrs_srv_path_of(conn);
	struct ibtrs_timers timers;

	if (!ibtrs_decode_timers(record, &timers))
		return ibtrs_link_violation(&path->link, "timers out of range");
	if (conn->link == &path->link)
		ibtrs_srv_path_ready(path, &timers);
	else
		ibtrs_link_watch(conn->link, &timers);
	return 0;
}

static void take_report(struct ibtrs_srv_path *path, struct ibtrs_record *record)
{
	struct ibtrs_report report;

	if (!ibtrs_decode_report(record, &report))
		return;
	ibtrs_make_printable(report.text);
	ibtrs_srv_path_report(path, &report);
}

/* A record of a later version is passed over. */
static int ibtrs_srv_native_record(struct ibtrs_channel *base, const struct ibtrs_frame *frame,
				   struct ibtrs_record *record)
{
	struct ibtrs_srv_path *path = ibtrs_srv_path_of(&base->conn);
	struct ibtrs_srv_session *session = ibtrs_srv_served_by(path);

	if (record->type == IBTRS_REC_HELLO)
		return take_hello(ibtrs_srv_channel_of(&base->conn), record);
	if (record->type == IBTRS_REC_DATA && base->frames_data)
		return ibtrs_srv_take_data(ibtrs_srv_channel_of(&base->conn), frame, record);
	if (record->type == IBTRS_REC_REPORT && session)
		take_report(path, record);
	if (record->type > IBTRS_REC_LAST)
		return 0;
	if (!session)
		return ibtrs_link_violation(&path->link, "a record before the WELCOME");

	switch (record->type) {
	case IBTRS_REC_REQUEST:
		return ibtrs_srv_native_request(&base->conn, frame, record);
	case IBTRS_REC_TIMERS:
		return take_timers(&base->conn, record);
	case IBTRS_REC_GOODBYE:
		WRITE_ONCE(session->dismissed, true);
		return ibtrs_link_fail(&path->link, -ESHUTDOWN,
				       "the client has closed the session");
	default:
		return ibtrs_link_violation(&path->link, "a record that only a server may send");
	}
}

static void put_welcome(struct ibtrs_srv_channel *channel, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_srv_path *path = ibtrs_srv_path_of(&channel->base.conn);
	struct ibtrs_welcome welcome = { .verdict = channel->verdict };

	if (!ibtrs_tx_fits(tx, IBTRS_WELCOME_SIZE + sizeof(welcome), 0))
		return;
	strscpy(welcome.why, path->refusal, sizeof(welcome.why));
	if (welcome.verdict == IBTRS_ACCEPTED) {
		welcome.lease_s = ibtrs_srv_params.lease_s.value;
		welcome.terms = path->hello.terms;
		strscpy(welcome.terms.hostname, init_utsname()->nodename, IBTRS_WIRE_HOSTNAME_SIZE);
	}
	ibtrs_encode_welcome(&tx->records, &welcome);
	channel->welcome_due = false;
}

static void ibtrs_srv_native_fill_frame(struct ibtrs_channel *base, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_srv_channel *channel = ibtrs_srv_channel_of(&base->conn);

	if (unlikely(channel->welcome_due))
		put_welcome(channel, tx);
	ibtrs_srv_native_fill(channel, tx);
}

static void ibtrs_srv_native_handshake(struct ibtrs_channel *base)
{
	queue_work(ibtrs_srv_path_wq, &ibtrs_srv_channel_of(&base->conn)->handshake);
}

static const struct ibtrs_channel_ops channel_ops = {
	.fill = ibtrs_srv_native_fill_frame,
	.record = ibtrs_srv_native_record,
	.transferred = ibtrs_srv_native_transferred,
	.handshake = ibtrs_srv_native_handshake,
};

static void ibtrs_srv_native_welcome(struct ibtrs_srv_path *path, enum ibtrs_verdict verdict)
{
	struct ibtrs_conn *conn = path->link.conns[0];
	struct ibtrs_srv_channel *channel = ibtrs_srv_channel_of(conn);

	spin_lock_bh(&conn->lock);
	channel->verdict = verdict;
	channel->welcome_due = true;
	ibtrs_channel_flush(&channel->base);
	spin_unlock_bh(&conn->lock);
}

/* @why is for the log, and may be NULL. */
static int reject(struct ibtrs_conn_request *request, enum ibtrs_verdict verdict, const char *why)
{
	u8 answer[IBTRS_ANSWER_SIZE];

	ibtrs_srv_note_refusal(&request->route.src, verdict, why);
	ibtrs_encode_answer(answer, 0, verdict);
	request->carrier->reject(request, answer, sizeof(answer));
	return -ECONNREFUSED;
}

/* Whatever goes wrong fails the link. */
static void take_in(struct ibtrs_channel *channel, struct ibtrs_conn_request *request,
		    unsigned int credits)
{
	const struct ibtrs_security *security = &ibtrs_srv_path_of(&channel->conn)->security;
	struct ibtrs_conn_shape shape = { .transfers = true };
	u8 answer[IBTRS_ANSWER_SIZE];

	if (ibtrs_srv_adopt(&channel->conn, request) ||
	    ibtrs_channel_create(channel, security, &shape)) {
		reject(request, IBTRS_TRY_AGAIN, NULL);
		return;
	}
	ibtrs_channel_set_credits(channel, credits, false);
	ibtrs_encode_answer(answer, shape.recv_frames, IBTRS_ACCEPTED);
	if (security->keyed) {
		ibtrs_prologue_set_connect(&channel->seal->prologue, request->data);
		ibtrs_prologue_set_answer(&channel->seal->prologue, answer, sizeof(answer));
		ibtrs_seal_exchange(channel->seal, NULL, true);
	}
	request->carrier->accept(request, answer, sizeof(answer));
}

static int ibtrs_srv_native_requested(struct ibtrs_srv_listener *listener,
				      struct ibtrs_conn_request *request)
{
	struct ibtrs_srv_channel *channel;
	struct ibtrs_connect connect = {};
	enum ibtrs_verdict verdict;
	struct ibtrs_link *link;
	int err;

	err = ibtrs_decode_connect(request->data, request->size, &connect);
	if (err == -EPROTONOSUPPORT) {
		char why[48];

		snprintf(why, sizeof(why), "it speaks version %u.%u", connect.version.major,
			 connect.version.minor);
		return reject(request, IBTRS_BAD_VERSION, why);
	}
	if (err || !request->allows_fetching)
		return reject(request, IBTRS_MALFORMED, NULL);
	if (connect.security & IBTRS_CONNECT_KEYED && !ibtrs_host_has_key())
		return reject(request, IBTRS_NO_KEY, NULL);

	channel = ibtrs_conn_alloc(request->carrier, sizeof(*channel));
	if (!channel)
		return reject(request, IBTRS_TRY_AGAIN, NULL);
	verdict = ibtrs_srv_link_for(listener, &ibtrs_srv_native, request, &connect, &link);
	if (verdict != IBTRS_ACCEPTED) {
		kfree(channel);
		return reject(request, verdict, NULL);
	}

	ibtrs_channel_init(&channel->base, link, connect.index, &channel_ops);
	INIT_WORK(&channel->handshake, ibtrs_srv_handshake_work);
	INIT_LIST_HEAD(&channel->to_move);
	INIT_LIST_HEAD(&channel->fetching);
	INIT_LIST_HEAD(&channel->to_reply);
	take_in(&channel->base, request, connect.credits);
	return 0;
}

static void ibtrs_srv_native_release(struct ibtrs_conn *conn)
{
	struct ibtrs_srv_channel *channel = ibtrs_srv_channel_of(conn);

	cancel_work_sync(&channel->handshake);
	ibtrs_noise_free(channel->noise);
	ibtrs_channel_free(&channel->base);
}

/* The rings, and a round figure for the device's queues and the chunks or the seal. */
static size_t ibtrs_srv_native_conn_bytes(void)
{
	size_t buffers = ibtrs_params.recv_ring.value + ibtrs_params.send_ring.value;

	return buffers * IBTRS_FRAME_SIZE + SZ_64K;
}

const struct ibtrs_srv_protocol ibtrs_srv_native = {
	.name = "native",
	.id = IBTRS_PROTOCOL_NATIVE,
	.magic = IBTRS_MAGIC,
	.longest_lease_s = UINT_MAX,
	.has_messages = true,
	.conn_bytes = ibtrs_srv_native_conn_bytes,
	.requested = ibtrs_srv_native_requested,
	.welcome = ibtrs_srv_native_welcome,
	.take = ibtrs_srv_native_take,
	.recall = ibtrs_srv_native_recall,
	.release_conn = ibtrs_srv_native_release,
};
