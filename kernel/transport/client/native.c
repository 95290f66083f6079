// SPDX-License-Identifier: GPL-2.0
/* The native protocol's handshake and control records. */
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/utsname.h>

#include "native.h"
#include "path.h"
#include "wire/rtrs.h"

#define REMINDER_JIFFIES (HZ / 5)

static_assert(IBTRS_CONNECT_SIZE == IBTRS_CLT_PRIVATE_DATA_SIZE);

/* @why is the server's, and may be empty. */
static int turned_away(struct ibtrs_clt_link *link, u16 verdict, const char *why)
{
	static const int errors[] = {
		[IBTRS_MALFORMED] = -EPROTO,
		[IBTRS_TRY_AGAIN] = -EAGAIN,
		[IBTRS_TOO_MANY_SESSIONS] = -EUSERS,
		[IBTRS_TOO_MANY_PATHS] = -ENOSPC,
		[IBTRS_SESSION_GONE] = -ESTALE,
		[IBTRS_DUPLICATE_PATH] = -EEXIST,
		[IBTRS_NOT_ALLOWED] = -EACCES,
		[IBTRS_STALE_ATTEMPT] = -EAGAIN,
		[IBTRS_BUDGET_USED_UP] = -EDQUOT,
		[IBTRS_SHARE_USED_UP] = -EDQUOT,
		[IBTRS_NO_KEY] = -EBADE,
		[IBTRS_WRONG_KEY] = -EBADE,
		[IBTRS_NOT_TRUSTED] = -EKEYREJECTED,
	};

	if (verdict >= ARRAY_SIZE(errors) || !errors[verdict])
		return ibtrs_link_fail(&link->base, -ECONNREFUSED,
				       "the server refused, with code %u",
				       verdict);
	/* A path that was removed while its link was down has left without a word. */
	if (verdict == IBTRS_DUPLICATE_PATH && !ibtrs_clt_path_has_twin(link->path))
		return ibtrs_link_fail(&link->base, -EAGAIN,
				       "the server has yet to drop an earlier path from this address");
	link->session_gone = verdict == IBTRS_SESSION_GONE && link->asked.incarnation;
	return ibtrs_link_fail(&link->base, errors[verdict], "%s%s%s", ibtrs_verdict_text(verdict),
			       *why ? ": " : "", why);
}

/* Before the handshake's end anybody may have said it, so it must not cost a session its life. */
int ibtrs_clt_turned_away_unproven(struct ibtrs_clt_link *link, u16 verdict)
{
	if (link->session->security.keyed && verdict == IBTRS_SESSION_GONE)
		return ibtrs_link_violation(&link->base, "a verdict that needs the server's key");
	return turned_away(link, verdict, "");
}

static void take_acceptance(struct ibtrs_channel *channel, const struct ibtrs_answer *answer,
			    const void *data, size_t size)
{
	struct ibtrs_seal *seal = channel->seal;

	if (seal && !(answer->version.features & IBTRS_FEATURE_PROTECTS)) {
		ibtrs_link_fail(channel->conn.link, -ENOPROTOOPT,
				"the server's release has no keys and no protection");
		return;
	}
	if (seal)
		ibtrs_prologue_set_answer(&seal->prologue, data, size);
	ibtrs_channel_set_credits(channel, answer->credits, true);
}

static bool is_from_mainline(const void *data, size_t size)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);

	return rtrs_get_preamble(&in) != -ENOMSG;
}

static void ibtrs_clt_native_answered(struct ibtrs_conn *conn, bool accepted, const void *data,
				      size_t size)
{
	struct ibtrs_answer answer = {};
	int err = ibtrs_decode_answer(data, size, &answer);

	if (!conn->index)
		ibtrs_clt_link_of(conn)->features = answer.version.features;
	if (err == -EPROTONOSUPPORT)
		ibtrs_link_fail(conn->link, err, "the server speaks version %u, and this client %u",
				answer.version.major, IBTRS_VERSION_MAJOR);
	else if (err == -ENOMSG && is_from_mainline(data, size))
		ibtrs_link_fail(conn->link, -EPROTONOSUPPORT,
				"the server is mainline RTRS; use protocol=rtrs");
	else if (err == -ENOMSG && accepted)
		ibtrs_link_fail(conn->link, -EPROTONOSUPPORT, "the server speaks another protocol");
	else if (!accepted && (err || answer.verdict == IBTRS_ACCEPTED))
		ibtrs_link_fail(conn->link, -ECONNREFUSED,
				"connection refused: no IBTRS server listens on port %u",
				ibtrs_clt_link_of(conn)->session->port);
	else if (err)
		ibtrs_link_violation(conn->link, "a malformed answer to the connect");
	else if (answer.verdict != IBTRS_ACCEPTED)
		ibtrs_clt_turned_away_unproven(ibtrs_clt_link_of(conn), answer.verdict);
	else
		take_acceptance(ibtrs_conn_channel(conn), &answer, data, size);
}

static bool within(const struct ibtrs_terms *granted, const struct ibtrs_terms *asked)
{
	return granted->max_io_size <= asked->max_io_size &&
	       granted->inline_size <= asked->inline_size &&
	       granted->queue_depth <= asked->queue_depth &&
	       granted->connections <= asked->connections;
}

static int take_welcome(struct ibtrs_clt_channel *channel, struct ibtrs_record *record)
{
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(&channel->base.conn);
	struct ibtrs_welcome welcome;

	if (!READ_ONCE(channel->awaits_welcome) || !ibtrs_decode_welcome(record, &welcome))
		return ibtrs_link_violation(&link->base, "a malformed or misplaced WELCOME");
	ibtrs_make_printable(welcome.why);
	if (welcome.verdict != IBTRS_ACCEPTED)
		return turned_away(link, welcome.verdict, welcome.why);
	if (!within(&welcome.terms, &link->asked))
		return ibtrs_link_violation(&link->base, "more was granted than was asked for");

	ibtrs_make_printable(welcome.terms.hostname);
	link->granted = welcome.terms;
	link->lease_s = max(welcome.lease_s, 1U);
	WRITE_ONCE(channel->awaits_welcome, false);
	complete(&link->base.step);
	return 0;
}

/* A record of a later version is passed over. */
static int ibtrs_clt_native_record(struct ibtrs_channel *base, const struct ibtrs_frame *frame,
				   struct ibtrs_record *record)
{
	struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(&base->conn);

	if (likely(record->type == IBTRS_REC_REPLY))
		return ibtrs_clt_native_reply(channel, frame, record);
	if (record->type == IBTRS_REC_DATA && base->frames_data)
		return ibtrs_clt_take_data(channel, frame, record);
	if (record->type == IBTRS_REC_FETCH && base->frames_data)
		return ibtrs_clt_take_fetch(channel, record);
	if (record->type == IBTRS_REC_WELCOME)
		return take_welcome(channel, record);
	if (record->type <= IBTRS_REC_LAST)
		return ibtrs_link_violation(base->conn.link,
					    "a record that only a client may send");
	return 0;
}

static bool goes_now(struct ibtrs_clt_channel *channel, struct ibtrs_tx_frame *tx,
		     enum ibtrs_record_type type, u32 most_size)
{
	return test_bit(type, &channel->records_due) && ibtrs_tx_fits(tx, most_size, 0) &&
	       __test_and_clear_bit(type, &channel->records_due);
}

static void fill_control(struct ibtrs_clt_channel *channel, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(&channel->base.conn);

	if (goes_now(channel, tx, IBTRS_REC_HELLO,
		     IBTRS_HELLO_SIZE + IBTRS_WIRE_HOSTNAME_SIZE + IBTRS_WIRE_NAME_SIZE)) {
		struct ibtrs_hello hello = { .terms = link->asked };

		strscpy(hello.terms.hostname, init_utsname()->nodename, IBTRS_WIRE_HOSTNAME_SIZE);
		strscpy(hello.name, ibtrs_clt_name(link->session), IBTRS_WIRE_NAME_SIZE);
		ibtrs_encode_hello(&tx->records, &hello);
		WRITE_ONCE(channel->awaits_welcome, true);
	}
	if (goes_now(channel, tx, IBTRS_REC_TIMERS, IBTRS_TIMERS_SIZE))
		ibtrs_encode_timers(&tx->records, &channel->timers);
	if (goes_now(channel, tx, IBTRS_REC_REPORT, IBTRS_REPORT_SIZE + IBTRS_WIRE_WHY_SIZE))
		ibtrs_encode_report(&tx->records, &channel->report);
	if (goes_now(channel, tx, IBTRS_REC_GOODBYE, IBTRS_GOODBYE_SIZE))
		ibtrs_encode_goodbye(&tx->records);
}

static void ibtrs_clt_native_fill_frame(struct ibtrs_channel *base, struct ibtrs_tx_frame *tx)
{
	struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(&base->conn);

	if (unlikely(channel->records_due))
		fill_control(channel, tx);
	ibtrs_clt_native_fill(channel, tx);
}

static void ibtrs_clt_native_stepped(struct ibtrs_channel *channel)
{
	complete(&channel->conn.link->step);
}

static const struct ibtrs_channel_ops channel_ops = {
	.fill = ibtrs_clt_native_fill_frame,
	.record = ibtrs_clt_native_record,
	.polled = ibtrs_clt_native_polled,
	.probed = ibtrs_clt_native_stepped,
	.handshake = ibtrs_clt_native_stepped,
	.opened = ibtrs_clt_native_stepped,
};

static void send_control(struct ibtrs_clt_link *link, enum ibtrs_record_type type,
			 const struct ibtrs_timers *timers)
{
	struct ibtrs_conn *conn = link->base.conns[0];
	struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(conn);

	spin_lock_bh(&conn->lock);
	__set_bit(type, &channel->records_due);
	if (timers)
		channel->timers = *timers;
	/* A ping goes along, so that a new link's round trip is known at once. */
	set_bit(IBTRS_CONN_HEARTBEAT_DUE, &conn->flags);
	ibtrs_channel_flush(&channel->base);
	spin_unlock_bh(&conn->lock);
}

int ibtrs_clt_wait_for_server(struct ibtrs_conn *conn)
{
	unsigned long waited = 0, pause = conn->caller_polls ? 1 : REMINDER_JIFFIES;
	struct ibtrs_link *link = conn->link;

	while (wait_for_completion_interruptible_timeout(&link->step, pause) <= 0 &&
	       !ibtrs_link_failed(link)) {
		if (conn->caller_polls)
			ibtrs_conn_poll(conn);
		/* siw overlooks a frame that arrives while it accepts, until another follows. */
		waited += pause;
		if (!(waited % REMINDER_JIFFIES))
			ibtrs_channel_remind(ibtrs_conn_channel(conn));
	}
	return READ_ONCE(link->error);
}

/*
 * A probe that is lost ends its connection, so the first works its way up, to learn how much does
 * pass. Each further one is probed too, since a switch may send it another way.
 */
static int ibtrs_clt_native_prove(struct ibtrs_conn *conn)
{
	static const u32 sizes[] = { SZ_256, SZ_1K, SZ_2K, SZ_4K, IBTRS_FRAME_SIZE };
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(conn);
	unsigned int i = conn->index || link->parent ? ARRAY_SIZE(sizes) - 1 : 0;

	if (link->session->security.keyed && ibtrs_clt_shake_hands(conn))
		return READ_ONCE(link->base.error);
	for (; i < ARRAY_SIZE(sizes) && !conn->caller_polls; i++) {
		WRITE_ONCE(link->tried_at, jiffies);
		WRITE_ONCE(link->size_tried, sizes[i]);
		ibtrs_link_await(&link->base, link->step_ms, "the answer to a probe");
		ibtrs_channel_probe(ibtrs_conn_channel(conn), sizes[i]);
		if (ibtrs_clt_wait_for_server(conn))
			break;
		WRITE_ONCE(link->size_passed, sizes[i]);
		WRITE_ONCE(link->size_tried, 0);
	}
	return READ_ONCE(link->base.error);
}

static int ibtrs_clt_native_greet(struct ibtrs_clt_link *link)
{
	ibtrs_link_await(&link->base, link->step_ms, "the server's welcome");
	send_control(link, IBTRS_REC_HELLO, NULL);
	return ibtrs_clt_wait_for_server(link->base.conns[0]);
}

static void ibtrs_clt_native_set_timers(struct ibtrs_clt_link *link,
					const struct ibtrs_timers *timers)
{
	send_control(link, IBTRS_REC_TIMERS, timers);
}

static void ibtrs_clt_native_report(struct ibtrs_clt_link *link, const struct ibtrs_report *report)
{
	struct ibtrs_conn *conn = link->base.conns[0];
	struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(conn);

	spin_lock_bh(&conn->lock);
	/* Even an empty first one goes, since the server may still have another link's. */
	if (!channel->has_report || memcmp(&channel->report, report, sizeof(*report))) {
		channel->has_report = true;
		channel->report = *report;
		__set_bit(IBTRS_REC_REPORT, &channel->records_due);
		ibtrs_channel_flush(&channel->base);
	}
	spin_unlock_bh(&conn->lock);
}

static void ibtrs_clt_native_goodbye(struct ibtrs_clt_link *link)
{
	send_control(link, IBTRS_REC_GOODBYE, NULL);
}

static struct ibtrs_conn *ibtrs_clt_native_new_conn(struct ibtrs_clt_link *link, unsigned int index)
{
	struct ibtrs_clt_channel *channel = ibtrs_conn_alloc(link->base.carrier, sizeof(*channel));

	if (!channel)
		return NULL;
	ibtrs_channel_init(&channel->base, &link->base, index, &channel_ops);
	INIT_LIST_HEAD(&channel->inline_queue);
	INIT_LIST_HEAD(&channel->registered_queue);
	INIT_LIST_HEAD(&channel->fetched);
	INIT_LIST_HEAD(&channel->answered);
	INIT_LIST_HEAD(&channel->to_resend);
	INIT_LIST_HEAD(&channel->rejected);
	return &channel->base.conn;
}

static int ibtrs_clt_native_prepare(struct ibtrs_conn *conn,
				    u8 private_data[IBTRS_CLT_PRIVATE_DATA_SIZE])
{
	struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(conn);
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(conn);
	struct ibtrs_connect connect = { .index = conn->index, .generation = link->generation };
	struct ibtrs_conn_shape shape = {
		.small_exposures = ibtrs_clt_params.small_mr_pool.value,
		.large_exposures = ibtrs_clt_params.large_mr_pool.value,
		.nr_exposure_ids = link->session->nr_slots,
	};
	const struct ibtrs_security *security = &link->session->security;
	int err = ibtrs_channel_create(&channel->base, security, &shape);

	if (err)
		return err;

	connect.credits = shape.recv_frames;
	connect.extends = link->parent;
	connect.security = ibtrs_security_flags(security);
	ibtrs_clt_show_session_id(link, connect.session_id);
	memcpy(connect.path_id, link->path->id, IBTRS_ID_SIZE);
	ibtrs_encode_connect(private_data, &connect);
	if (channel->base.seal)
		ibtrs_prologue_set_connect(&channel->base.seal->prologue, private_data);
	return 0;
}

static void ibtrs_clt_native_release(struct ibtrs_conn *conn)
{
	ibtrs_channel_free(ibtrs_conn_channel(conn));
}

const struct ibtrs_clt_protocol ibtrs_clt_native = {
	.name = "native",
	.max_header = IBTRS_MAX_HEADER,
	.least_step_ms = 1500,
	.has_messages = true,
	.has_cancel = true,
	.new_conn = ibtrs_clt_native_new_conn,
	.prepare = ibtrs_clt_native_prepare,
	.answered = ibtrs_clt_native_answered,
	.prove = ibtrs_clt_native_prove,
	.greet = ibtrs_clt_native_greet,
	.set_timers = ibtrs_clt_native_set_timers,
	.report = ibtrs_clt_native_report,
	.say_goodbye = ibtrs_clt_native_goodbye,
	.submit = ibtrs_clt_native_submit,
	.commit = ibtrs_clt_native_commit,
	.release_conn = ibtrs_clt_native_release,
};
