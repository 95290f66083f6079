/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The records that frames carry. A decoder checks what needs no state; limits that a session has
 * negotiated are for its caller.
 */
#ifndef IBTRS_WIRE_RECORDS_H
#define IBTRS_WIRE_RECORDS_H

#include "connect.h"
#include "frame.h"

#define IBTRS_WIRE_NAME_SIZE		64
#define IBTRS_WIRE_HOSTNAME_SIZE	65
#define IBTRS_WIRE_WHY_SIZE		192
#define IBTRS_WIRE_MAX_HEADER		128
#define IBTRS_WIRE_MAX_MESSAGE		16384
#define IBTRS_MESSAGE_WINDOW		64
#define IBTRS_RESERVED_SLOTS		4
#define IBTRS_MAX_QUEUE_DEPTH		4096
#define IBTRS_MAX_INLINE		16384
#define IBTRS_MIN_IO_SIZE		65536
#define IBTRS_MIN_HEARTBEAT_MS		10
#define IBTRS_MAX_HEARTBEAT_MS		60000
#define IBTRS_MIN_TIMEOUT_MS		50
#define IBTRS_MAX_TIMEOUT_MS		600000

enum ibtrs_record_type {
	IBTRS_REC_HELLO = 1,
	IBTRS_REC_WELCOME,
	IBTRS_REC_TIMERS,
	IBTRS_REC_GOODBYE,
	IBTRS_REC_REQUEST,
	IBTRS_REC_REPLY,
	IBTRS_REC_MESSAGE,
	IBTRS_REC_LAST = IBTRS_REC_MESSAGE,	/* a later one is passed over if it is of no use */
	IBTRS_REC_REPORT,
	IBTRS_REC_HANDSHAKE,
	IBTRS_REC_FETCH,
	IBTRS_REC_DATA,
};

/* What a client asks for in HELLO, and what the server grants in WELCOME. */
struct ibtrs_terms {
	__u64 incarnation;
	__u32 max_io_size;
	__u32 inline_size;
	__u16 queue_depth;
	__u16 connections;
	char hostname[IBTRS_WIRE_HOSTNAME_SIZE];
};

struct ibtrs_hello {
	struct ibtrs_terms terms;
	char name[IBTRS_WIRE_NAME_SIZE];
};

struct ibtrs_welcome {
	__u16 verdict;
	__u32 lease_s;
	struct ibtrs_terms terms;
	char why[IBTRS_WIRE_WHY_SIZE];		/* of a refusal; may be empty */
};

/* What only a client knows: whether it shuns this path, and what is wrong with any of them. */
struct ibtrs_report {
	bool on_standby;
	char text[IBTRS_WIRE_WHY_SIZE];
};

struct ibtrs_timers {
	__u32 heartbeat_ms;
	__u32 timeout_ms;
};

enum ibtrs_op {
	IBTRS_OP_READ,
	IBTRS_OP_WRITE,
	IBTRS_OP_CANCEL,
};

#define IBTRS_REPORT_ON_STANDBY		1
#define IBTRS_REQUEST_REGISTERED	1
#define IBTRS_REPLY_RESEND		1

struct ibtrs_request {
	__u64 sequence;
	__u64 address;		/* of registered data, or an inline write's offset in its frame */
	__u32 attempt;
	__u32 size;
	__u32 key;
	__u16 slot;
	__u8 op;
	__u8 header_size;
	bool registered;
};

struct ibtrs_reply {
	__u64 sequence;
	__u32 attempt;
	__u32 size;
	__u32 offset;
	__u16 slot;
	__u16 status;
	bool resend;		/* no room for an inline write: send it again, registered */
};

struct ibtrs_message {
	__u64 sequence;
	__u32 size;
	__u32 offset;
};

/* The next part of a large request's data, on a connection that carries that in frames. */
struct ibtrs_data {
	__u32 size;
	__u32 offset;
	__u16 slot;
};

/* Whole records, with their heads and without what varies in length. */
#define IBTRS_HELLO_SIZE	26
#define IBTRS_WELCOME_SIZE	31
#define IBTRS_TIMERS_SIZE	12
#define IBTRS_GOODBYE_SIZE	4
#define IBTRS_REQUEST_SIZE	36
#define IBTRS_REPLY_SIZE	28
#define IBTRS_MESSAGE_SIZE	20
#define IBTRS_REPORT_SIZE	9
#define IBTRS_FETCH_SIZE	6
#define IBTRS_DATA_SIZE		14

static inline void ibtrs_put_terms(struct ibtrs_cursor *out, const struct ibtrs_terms *terms)
{
	ibtrs_put64(out, terms->incarnation);
	ibtrs_put32(out, terms->max_io_size);
	ibtrs_put32(out, terms->inline_size);
	ibtrs_put16(out, terms->queue_depth);
	ibtrs_put16(out, terms->connections);
	ibtrs_put_text(out, terms->hostname);
}

static inline bool ibtrs_get_terms(struct ibtrs_cursor *in, struct ibtrs_terms *terms)
{
	terms->incarnation = ibtrs_get64(in);
	terms->max_io_size = ibtrs_get32(in);
	terms->inline_size = ibtrs_get32(in);
	terms->queue_depth = ibtrs_get16(in);
	terms->connections = ibtrs_get16(in);
	ibtrs_get_text(in, terms->hostname, sizeof(terms->hostname));
	return terms->max_io_size >= IBTRS_MIN_IO_SIZE && terms->queue_depth && terms->connections;
}

static inline void ibtrs_encode_hello(struct ibtrs_cursor *out, const struct ibtrs_hello *hello)
{
	ibtrs_put_record_head(out, IBTRS_REC_HELLO, 0, IBTRS_HELLO_SIZE +
			      strlen(hello->terms.hostname) + strlen(hello->name));
	ibtrs_put_terms(out, &hello->terms);
	ibtrs_put_text(out, hello->name);
}

static inline bool ibtrs_decode_hello(struct ibtrs_record *record, struct ibtrs_hello *hello)
{
	bool usable = ibtrs_get_terms(&record->body, &hello->terms);

	ibtrs_get_text(&record->body, hello->name, sizeof(hello->name));
	return usable && !record->body.overrun;
}

static inline void ibtrs_encode_welcome(struct ibtrs_cursor *out,
					const struct ibtrs_welcome *welcome)
{
	size_t added = *welcome->why ? IBTRS_ADDITION_SIZE + 1 + strlen(welcome->why) : 0;

	ibtrs_put_record_head(out, IBTRS_REC_WELCOME, 0,
			      IBTRS_WELCOME_SIZE + strlen(welcome->terms.hostname) + added);
	ibtrs_put16(out, welcome->verdict);
	ibtrs_put32(out, welcome->lease_s);
	ibtrs_put_terms(out, &welcome->terms);
	if (added) {
		ibtrs_put_addition(out);
		ibtrs_put_text(out, welcome->why);
	}
}

static inline bool ibtrs_decode_welcome(struct ibtrs_record *record, struct ibtrs_welcome *welcome)
{
	struct ibtrs_cursor rest;
	bool usable;

	welcome->verdict = ibtrs_get16(&record->body);
	welcome->lease_s = ibtrs_get32(&record->body);
	usable = ibtrs_get_terms(&record->body, &welcome->terms) && welcome->terms.incarnation;
	rest = record->body;
	welcome->why[0] = '\0';
	if (ibtrs_get_addition(&rest))
		ibtrs_get_text(&rest, welcome->why, sizeof(welcome->why));
	return !record->body.overrun && (usable || welcome->verdict != IBTRS_ACCEPTED);
}

static inline bool ibtrs_timers_valid(const struct ibtrs_timers *timers)
{
	return timers->heartbeat_ms >= IBTRS_MIN_HEARTBEAT_MS &&
	       timers->heartbeat_ms <= IBTRS_MAX_HEARTBEAT_MS &&
	       timers->timeout_ms >= IBTRS_MIN_TIMEOUT_MS &&
	       timers->timeout_ms <= IBTRS_MAX_TIMEOUT_MS &&
	       timers->timeout_ms >= 2 * timers->heartbeat_ms;
}

static inline void ibtrs_encode_timers(struct ibtrs_cursor *out, const struct ibtrs_timers *timers)
{
	ibtrs_put_record_head(out, IBTRS_REC_TIMERS, 0, IBTRS_TIMERS_SIZE);
	ibtrs_put32(out, timers->heartbeat_ms);
	ibtrs_put32(out, timers->timeout_ms);
}

static inline bool ibtrs_decode_timers(struct ibtrs_record *record, struct ibtrs_timers *timers)
{
	timers->heartbeat_ms = ibtrs_get32(&record->body);
	timers->timeout_ms = ibtrs_get32(&record->body);
	return !record->body.overrun && ibtrs_timers_valid(timers);
}

static inline void ibtrs_encode_goodbye(struct ibtrs_cursor *out)
{
	ibtrs_put_record_head(out, IBTRS_REC_GOODBYE, 0, IBTRS_GOODBYE_SIZE);
}

static inline void ibtrs_encode_report(struct ibtrs_cursor *out, const struct ibtrs_report *report)
{
	ibtrs_put_record_head(out, IBTRS_REC_REPORT,
			      report->on_standby ? IBTRS_REPORT_ON_STANDBY : 0,
			      IBTRS_REPORT_SIZE + strlen(report->text));
	ibtrs_put_addition(out);
	ibtrs_put_text(out, report->text);
}

static inline bool ibtrs_decode_report(struct ibtrs_record *record, struct ibtrs_report *report)
{
	bool marked = ibtrs_get_addition(&record->body);

	report->on_standby = record->flags & IBTRS_REPORT_ON_STANDBY;
	ibtrs_get_text(&record->body, report->text, sizeof(report->text));
	return marked && !record->body.overrun;
}

static inline void ibtrs_encode_request(struct ibtrs_cursor *out,
					const struct ibtrs_request *request, const void *header)
{
	ibtrs_put_record_head(out, IBTRS_REC_REQUEST,
			      request->registered ? IBTRS_REQUEST_REGISTERED : 0,
			      IBTRS_REQUEST_SIZE + request->header_size);
	ibtrs_put16(out, request->slot);
	ibtrs_put8(out, request->op);
	ibtrs_put8(out, request->header_size);
	ibtrs_put64(out, request->sequence);
	ibtrs_put32(out, request->attempt);
	ibtrs_put32(out, request->size);
	ibtrs_put64(out, request->address);
	ibtrs_put32(out, request->key);
	ibtrs_put_bytes(out, header, request->header_size);
}

static inline bool ibtrs_decode_request(struct ibtrs_record *record, struct ibtrs_request *request,
					const void **header)
{
	struct ibtrs_cursor *in = &record->body;

	request->registered = record->flags & IBTRS_REQUEST_REGISTERED;
	request->slot = ibtrs_get16(in);
	request->op = ibtrs_get8(in);
	request->header_size = ibtrs_get8(in);
	request->sequence = ibtrs_get64(in);
	request->attempt = ibtrs_get32(in);
	request->size = ibtrs_get32(in);
	request->address = ibtrs_get64(in);
	request->key = ibtrs_get32(in);
	*header = ibtrs_skip(in, request->header_size);

	if (in->overrun || request->header_size > IBTRS_WIRE_MAX_HEADER)
		return false;
	if (!request->sequence || !request->attempt || request->op > IBTRS_OP_CANCEL)
		return false;
	if (request->op == IBTRS_OP_CANCEL && request->size)
		return false;
	if (request->registered)
		return request->size && request->address + request->size > request->address;
	return request->address % IBTRS_PAYLOAD_ALIGN == 0;
}

static inline void ibtrs_encode_reply(struct ibtrs_cursor *out, const struct ibtrs_reply *reply)
{
	ibtrs_put_record_head(out, IBTRS_REC_REPLY, reply->resend ? IBTRS_REPLY_RESEND : 0,
			      IBTRS_REPLY_SIZE);
	ibtrs_put16(out, reply->slot);
	ibtrs_put16(out, reply->status);
	ibtrs_put64(out, reply->sequence);
	ibtrs_put32(out, reply->attempt);
	ibtrs_put32(out, reply->size);
	ibtrs_put32(out, reply->offset);
}

static inline bool ibtrs_decode_reply(struct ibtrs_record *record, struct ibtrs_reply *reply)
{
	struct ibtrs_cursor *in = &record->body;

	reply->resend = record->flags & IBTRS_REPLY_RESEND;
	reply->slot = ibtrs_get16(in);
	reply->status = ibtrs_get16(in);
	reply->sequence = ibtrs_get64(in);
	reply->attempt = ibtrs_get32(in);
	reply->size = ibtrs_get32(in);
	reply->offset = ibtrs_get32(in);
	return !in->overrun && reply->offset % IBTRS_PAYLOAD_ALIGN == 0 &&
	       !(reply->status && reply->size);
}

static inline void ibtrs_encode_message(struct ibtrs_cursor *out,
					const struct ibtrs_message *message)
{
	ibtrs_put_record_head(out, IBTRS_REC_MESSAGE, 0, IBTRS_MESSAGE_SIZE);
	ibtrs_put64(out, message->sequence);
	ibtrs_put32(out, message->size);
	ibtrs_put32(out, message->offset);
}

static inline bool ibtrs_decode_message(struct ibtrs_record *record, struct ibtrs_message *message)
{
	message->sequence = ibtrs_get64(&record->body);
	message->size = ibtrs_get32(&record->body);
	message->offset = ibtrs_get32(&record->body);
	return !record->body.overrun && message->sequence &&
	       message->size <= IBTRS_WIRE_MAX_MESSAGE;
}

static inline void ibtrs_encode_fetch(struct ibtrs_cursor *out, __u16 slot)
{
	ibtrs_put_record_head(out, IBTRS_REC_FETCH, 0, IBTRS_FETCH_SIZE);
	ibtrs_put16(out, slot);
}

static inline bool ibtrs_decode_fetch(struct ibtrs_record *record, __u16 *slot)
{
	*slot = ibtrs_get16(&record->body);
	return !record->body.overrun;
}

static inline void ibtrs_encode_data(struct ibtrs_cursor *out, const struct ibtrs_data *data)
{
	ibtrs_put_record_head(out, IBTRS_REC_DATA, 0, IBTRS_DATA_SIZE);
	ibtrs_put16(out, data->slot);
	ibtrs_put32(out, data->size);
	ibtrs_put32(out, data->offset);
}

/* Returns where the data lies in the frame, or NULL. */
static inline const void *ibtrs_decode_data(const struct ibtrs_frame *frame,
					    struct ibtrs_record *record, struct ibtrs_data *data)
{
	data->slot = ibtrs_get16(&record->body);
	data->size = ibtrs_get32(&record->body);
	data->offset = ibtrs_get32(&record->body);
	if (record->body.overrun || !data->size)
		return NULL;
	return ibtrs_frame_payload(frame, data->offset, data->size);
}

#endif
