/* SPDX-License-Identifier: GPL-2.0 */
/* The RDS service. Each of its messages is a row of records, with the same heads as a frame's. */
#ifndef IBTRS_WIRE_RDS_H
#define IBTRS_WIRE_RDS_H

#include "frame.h"

#define IRDS_DEFAULT_PORT	1236
#define IRDS_DEFAULT_TCP_PORT	1246
#define IRDS_VERSION		1
#define IRDS_MAX_SIZE		1048576	/* of a datagram, and of a read or write */
#define IRDS_ADDRESS_SIZE	16
#define IRDS_MAX_RECORD		96	/* without a datagram's data */
#define IRDS_MAX_REPLIES	4096	/* that the other side has not acknowledged */

enum irds_record_type {
	IRDS_REC_HELLO = 1,
	IRDS_REC_RESUME,
	IRDS_REC_START,
	IRDS_REC_ACK,
	IRDS_REC_CONGESTION,
	IRDS_REC_DATAGRAM,
	IRDS_REC_FRAGMENT,
	IRDS_REC_ASK,
	IRDS_REC_ANSWER,
};

#define IRDS_HELLO_HAS_PATHS	1
#define IRDS_CONGESTION_ON	1

enum irds_datagram_flags {
	IRDS_ACK_NOW = 1,
	IRDS_SILENT = 2,	/* no socket gets it */
	IRDS_HAS_COOKIE = 4,
	IRDS_ENDS_CALL = 8,
};

enum irds_verb {
	IRDS_READ,
	IRDS_WRITE,
	IRDS_ADD,
	IRDS_SWAP,
};

/* The first two are also what a program is told. */
enum irds_outcome {
	IRDS_DONE,
	IRDS_REFUSED,
	IRDS_FAILED,
};

struct irds_hello {
	__u64 incarnation;
	__u8 from[IRDS_ADDRESS_SIZE];
	__u8 to[IRDS_ADDRESS_SIZE];
	bool has_paths;
};

struct irds_datagram {
	__u64 sequence;
	__u64 cookie;
	__u64 call_id;		/* of the call that it ends, and that call's key */
	__u32 call_key;
	__u32 size;
	__u16 from_port;
	__u16 to_port;
	__u8 flags;
};

/* An operation on a region. */
struct irds_call {
	__u64 id;
	__u64 offset;		/* from the start of the region's first page */
	__u32 key;
	__u32 size;
	__u8 verb;

	/* An atomic's. */
	__u64 value;
	__u64 value_mask;	/* the bits that an addition does not carry from, or a swap sets */
	__u64 compare;
	__u64 compare_mask;
};

struct irds_answer {
	__u64 id;
	__u64 value;
	__u8 outcome;
};

/* The header of a request, which moves some of a read's or write's data. */
struct irds_part {
	struct irds_call call;
	__u32 offset;
	bool servers_call;
};

#define IRDS_CALL_SIZE		57
#define IRDS_ANSWER_BODY_SIZE	17
#define IRDS_PART_SIZE		(IRDS_CALL_SIZE + 5)

static inline bool irds_is_atomic(const struct irds_call *call)
{
	return call->verb >= IRDS_ADD;
}

/* Whether a part's request is a write, which moves data to the server. */
static inline bool irds_moves_to_server(const struct irds_part *part)
{
	return (part->call.verb == IRDS_WRITE) != part->servers_call;
}

static inline void irds_put_head(struct ibtrs_cursor *out, __u8 type, __u8 flags, size_t body_size)
{
	ibtrs_put_record_head(out, type, flags, IBTRS_RECORD_HEAD_SIZE + body_size);
}

static inline void irds_encode_hello(struct ibtrs_cursor *out, const struct irds_hello *hello)
{
	irds_put_head(out, IRDS_REC_HELLO, hello->has_paths ? IRDS_HELLO_HAS_PATHS : 0,
		      10 + 2 * IRDS_ADDRESS_SIZE);
	ibtrs_put16(out, IRDS_VERSION);
	ibtrs_put64(out, hello->incarnation);
	ibtrs_put_bytes(out, hello->from, IRDS_ADDRESS_SIZE);
	ibtrs_put_bytes(out, hello->to, IRDS_ADDRESS_SIZE);
}

static inline bool irds_decode_hello(struct ibtrs_record *record, struct irds_hello *hello)
{
	__u16 version = ibtrs_get16(&record->body);

	hello->has_paths = record->flags & IRDS_HELLO_HAS_PATHS;
	hello->incarnation = ibtrs_get64(&record->body);
	ibtrs_get_bytes(&record->body, hello->from, IRDS_ADDRESS_SIZE);
	ibtrs_get_bytes(&record->body, hello->to, IRDS_ADDRESS_SIZE);
	return !record->body.overrun && version == IRDS_VERSION && hello->incarnation;
}

static inline void irds_encode_resume(struct ibtrs_cursor *out, __u32 round, __u64 taken)
{
	irds_put_head(out, IRDS_REC_RESUME, 0, 12);
	ibtrs_put32(out, round);
	ibtrs_put64(out, taken);
}

static inline bool irds_decode_resume(struct ibtrs_record *record, __u32 *round, __u64 *taken)
{
	*round = ibtrs_get32(&record->body);
	*taken = ibtrs_get64(&record->body);
	return !record->body.overrun;
}

static inline void irds_encode_start(struct ibtrs_cursor *out, __u32 round)
{
	irds_put_head(out, IRDS_REC_START, 0, 4);
	ibtrs_put32(out, round);
}

static inline bool irds_decode_start(struct ibtrs_record *record, __u32 *round)
{
	*round = ibtrs_get32(&record->body);
	return !record->body.overrun;
}

static inline void irds_encode_ack(struct ibtrs_cursor *out, __u64 taken)
{
	irds_put_head(out, IRDS_REC_ACK, 0, 8);
	ibtrs_put64(out, taken);
}

static inline bool irds_decode_ack(struct ibtrs_record *record, __u64 *taken)
{
	*taken = ibtrs_get64(&record->body);
	return !record->body.overrun;
}

static inline void irds_encode_congestion(struct ibtrs_cursor *out, __u16 port, bool on)
{
	irds_put_head(out, IRDS_REC_CONGESTION, on ? IRDS_CONGESTION_ON : 0, 2);
	ibtrs_put16(out, port);
}

static inline bool irds_decode_congestion(struct ibtrs_record *record, __u16 *port, bool *on)
{
	*on = record->flags & IRDS_CONGESTION_ON;
	*port = ibtrs_get16(&record->body);
	return !record->body.overrun;
}

/* Returns how much of its data the caller must add, which is as much as fits. */
static inline size_t irds_encode_datagram(struct ibtrs_cursor *out,
					  const struct irds_datagram *datagram)
{
	size_t fields = 16U + (datagram->flags & IRDS_HAS_COOKIE ? 8U : 0U) +
			(datagram->flags & IRDS_ENDS_CALL ? 12U : 0U);
	size_t room = out->left - IBTRS_RECORD_HEAD_SIZE - fields;
	size_t data = datagram->size < room ? datagram->size : room;

	irds_put_head(out, IRDS_REC_DATAGRAM, datagram->flags, fields + data);
	ibtrs_put64(out, datagram->sequence);
	ibtrs_put32(out, datagram->size);
	ibtrs_put16(out, datagram->from_port);
	ibtrs_put16(out, datagram->to_port);
	if (datagram->flags & IRDS_HAS_COOKIE)
		ibtrs_put64(out, datagram->cookie);
	if (datagram->flags & IRDS_ENDS_CALL) {
		ibtrs_put64(out, datagram->call_id);
		ibtrs_put32(out, datagram->call_key);
	}
	return data;
}

/* What is left of the body is the start of its data. */
static inline bool irds_decode_datagram(struct ibtrs_record *record, struct irds_datagram *datagram)
{
	struct ibtrs_cursor *in = &record->body;
	bool ends_call = record->flags & IRDS_ENDS_CALL;

	datagram->flags = record->flags;
	datagram->sequence = ibtrs_get64(in);
	datagram->size = ibtrs_get32(in);
	datagram->from_port = ibtrs_get16(in);
	datagram->to_port = ibtrs_get16(in);
	datagram->cookie = record->flags & IRDS_HAS_COOKIE ? ibtrs_get64(in) : 0;
	datagram->call_id = ends_call ? ibtrs_get64(in) : 0;
	datagram->call_key = ends_call ? ibtrs_get32(in) : 0;
	return !in->overrun && datagram->size <= IRDS_MAX_SIZE && in->left <= datagram->size;
}

/* Returns how much of what is @left the caller must add. */
static inline size_t irds_encode_fragment(struct ibtrs_cursor *out, size_t left)
{
	size_t room = out->left - IBTRS_RECORD_HEAD_SIZE;
	size_t data = left < room ? left : room;

	irds_put_head(out, IRDS_REC_FRAGMENT, 0, data);
	return data;
}

/* An ASK or an ANSWER. The caller adds the call or the answer, of @size bytes. */
static inline void irds_encode_numbered(struct ibtrs_cursor *out, __u8 type, __u64 sequence,
					size_t size)
{
	irds_put_head(out, type, 0, 8 + size);
	ibtrs_put64(out, sequence);
}

static inline void irds_put_call(struct ibtrs_cursor *out, const struct irds_call *call)
{
	ibtrs_put64(out, call->id);
	ibtrs_put64(out, call->offset);
	ibtrs_put32(out, call->key);
	ibtrs_put32(out, call->size);
	ibtrs_put8(out, call->verb);
	ibtrs_put64(out, call->value);
	ibtrs_put64(out, call->value_mask);
	ibtrs_put64(out, call->compare);
	ibtrs_put64(out, call->compare_mask);
}

static inline bool irds_get_call(struct ibtrs_cursor *in, struct irds_call *call)
{
	call->id = ibtrs_get64(in);
	call->offset = ibtrs_get64(in);
	call->key = ibtrs_get32(in);
	call->size = ibtrs_get32(in);
	call->verb = ibtrs_get8(in);
	call->value = ibtrs_get64(in);
	call->value_mask = ibtrs_get64(in);
	call->compare = ibtrs_get64(in);
	call->compare_mask = ibtrs_get64(in);
	if (in->overrun || call->verb > IRDS_SWAP)
		return false;
	return irds_is_atomic(call) ? call->size == 8 : call->size && call->size <= IRDS_MAX_SIZE;
}

static inline bool irds_decode_ask(struct ibtrs_record *record, __u64 *sequence,
				   struct irds_call *call)
{
	*sequence = ibtrs_get64(&record->body);
	return irds_get_call(&record->body, call);
}

static inline void irds_put_answer(struct ibtrs_cursor *out, const struct irds_answer *answer)
{
	ibtrs_put64(out, answer->id);
	ibtrs_put64(out, answer->value);
	ibtrs_put8(out, answer->outcome);
}

static inline bool irds_decode_answer(struct ibtrs_record *record, __u64 *sequence,
				      struct irds_answer *answer)
{
	*sequence = ibtrs_get64(&record->body);
	answer->id = ibtrs_get64(&record->body);
	answer->value = ibtrs_get64(&record->body);
	answer->outcome = ibtrs_get8(&record->body);
	return !record->body.overrun;
}

static inline void irds_put_part(struct ibtrs_cursor *out, const struct irds_part *part)
{
	irds_put_call(out, &part->call);
	ibtrs_put32(out, part->offset);
	ibtrs_put8(out, part->servers_call);
}

/* @size is that of the request's data. */
static inline bool irds_get_part(struct ibtrs_cursor *in, __u32 size, struct irds_part *part)
{
	bool sound = irds_get_call(in, &part->call);

	part->offset = ibtrs_get32(in);
	part->servers_call = ibtrs_get8(in) & 1;
	return sound && !in->overrun && !irds_is_atomic(&part->call) && size &&
	       part->offset < part->call.size && size <= part->call.size - part->offset;
}

#endif
