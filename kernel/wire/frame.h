/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A frame is one SEND: payloads, then records, then a trailer.
 *
 * With the payloads first they are aligned at no cost in padding, and a sender can copy each one
 * in before it knows how many records will follow.
 */
#ifndef IBTRS_WIRE_FRAME_H
#define IBTRS_WIRE_FRAME_H

#include "cursor.h"

#define IBTRS_FRAME_SIZE	32768
#define IBTRS_TRAILER_SIZE	16
#define IBTRS_RECORD_HEAD_SIZE	4
#define IBTRS_PAYLOAD_ALIGN	512

enum ibtrs_frame_flags {
	IBTRS_FRAME_PING = 1,
	IBTRS_FRAME_PONG = 2,
	IBTRS_FRAME_ECHO = 4,		/* with a ping: pad the answer to this frame's size */
	IBTRS_FRAME_READY = 8,		/* the sender can receive under the next key */
	IBTRS_FRAME_SWITCH = 16,	/* its frames after this one use the next key */
};

struct ibtrs_trailer {
	__u64 message_ack;
	__u16 records_size;
	__u16 credits;
	__u32 flags;
};

struct ibtrs_frame {
	const __u8 *payload;
	size_t payload_size;
	struct ibtrs_cursor records;
	struct ibtrs_trailer trailer;
};

struct ibtrs_record {
	__u8 type;
	__u8 flags;
	struct ibtrs_cursor body;
};

static inline void ibtrs_encode_trailer(void *to, const struct ibtrs_trailer *trailer)
{
	struct ibtrs_cursor out = ibtrs_cursor(to, IBTRS_TRAILER_SIZE);

	ibtrs_put64(&out, trailer->message_ack);
	ibtrs_put16(&out, trailer->records_size);
	ibtrs_put16(&out, trailer->credits);
	ibtrs_put32(&out, trailer->flags);
}

static inline bool ibtrs_decode_frame(const __u8 *data, size_t size, struct ibtrs_frame *frame)
{
	struct ibtrs_trailer *trailer = &frame->trailer;
	struct ibtrs_cursor in;

	if (size < IBTRS_TRAILER_SIZE || size > IBTRS_FRAME_SIZE)
		return false;
	size -= IBTRS_TRAILER_SIZE;
	in = ibtrs_cursor(data + size, IBTRS_TRAILER_SIZE);
	trailer->message_ack = ibtrs_get64(&in);
	trailer->records_size = ibtrs_get16(&in);
	trailer->credits = ibtrs_get16(&in);
	trailer->flags = ibtrs_get32(&in);
	if (trailer->records_size > size)
		return false;
	frame->payload = data;
	frame->payload_size = size - trailer->records_size;
	frame->records = ibtrs_cursor(data + frame->payload_size, trailer->records_size);
	return true;
}

/* Returns NULL unless the range lies within the frame's payloads. */
static inline const void *ibtrs_frame_payload(const struct ibtrs_frame *frame, __u64 offset,
					      __u32 size)
{
	if (offset > frame->payload_size || size > frame->payload_size - offset)
		return NULL;
	return frame->payload + offset;
}

static inline void ibtrs_put_record_head(struct ibtrs_cursor *out, __u8 type, __u8 flags,
					 size_t size)
{
	ibtrs_put8(out, type);
	ibtrs_put8(out, flags);
	ibtrs_put16(out, (__u16)(size - IBTRS_RECORD_HEAD_SIZE));
}

/* A body may be longer than its decoder needs: that is how later versions add fields. */
static inline bool ibtrs_next_record(struct ibtrs_frame *frame, struct ibtrs_record *record)
{
	size_t size;

	record->type = ibtrs_get8(&frame->records);
	record->flags = ibtrs_get8(&frame->records);
	size = ibtrs_get16(&frame->records);
	record->body = ibtrs_cursor(ibtrs_skip(&frame->records, size), size);
	return !frame->records.overrun;
}

#endif
