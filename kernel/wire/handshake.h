/* SPDX-License-Identifier: GPL-2.0 */
/* The record that carries a connection's Noise messages. Documentation/security.md has the rest. */
#ifndef IBTRS_WIRE_HANDSHAKE_H
#define IBTRS_WIRE_HANDSHAKE_H

#include "records.h"

#define IBTRS_WIRE_KEY_SIZE	32
#define IBTRS_TAG_SIZE		16
#define IBTRS_CHECKSUM_SIZE	4

/* The first two messages, and the last, whose payload is the session's id. */
#define IBTRS_NOISE_OPENING_SIZE	(IBTRS_WIRE_KEY_SIZE + IBTRS_TAG_SIZE)
#define IBTRS_NOISE_CLOSING_SIZE	(IBTRS_NOISE_OPENING_SIZE + IBTRS_ID_SIZE + IBTRS_TAG_SIZE)

/* The connection manager may overwrite the first two bytes of its private data. */
#define IBTRS_UNBOUND_SIZE	2

#define IBTRS_HANDSHAKE_SIZE	7

/* The prologue. It ties the keys to the path, the connection and the level of protection. */
struct ibtrs_prologue {
	__u8 connect[IBTRS_CONNECT_SIZE - IBTRS_UNBOUND_SIZE];
	__u8 answer[IBTRS_ANSWER_SIZE - IBTRS_UNBOUND_SIZE];
};

struct ibtrs_handshake {
	__u16 verdict;
	__u8 size;
	__u8 message[IBTRS_NOISE_CLOSING_SIZE];
};

static inline void ibtrs_prologue_set_connect(struct ibtrs_prologue *prologue,
					      const __u8 data[IBTRS_CONNECT_SIZE])
{
	memcpy(prologue->connect, data + IBTRS_UNBOUND_SIZE, sizeof(prologue->connect));
}

/* One that is too short counts as zeroes. */
static inline void ibtrs_prologue_set_answer(struct ibtrs_prologue *prologue, const void *data,
					     size_t size)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);

	ibtrs_skip(&in, IBTRS_UNBOUND_SIZE);
	ibtrs_get_bytes(&in, prologue->answer, sizeof(prologue->answer));
}

static inline void ibtrs_encode_handshake(struct ibtrs_cursor *out,
					  const struct ibtrs_handshake *handshake)
{
	ibtrs_put_record_head(out, IBTRS_REC_HANDSHAKE, 0, IBTRS_HANDSHAKE_SIZE + handshake->size);
	ibtrs_put16(out, handshake->verdict);
	ibtrs_put8(out, handshake->size);
	ibtrs_put_bytes(out, handshake->message, handshake->size);
}

static inline bool ibtrs_decode_handshake(struct ibtrs_record *record,
					  struct ibtrs_handshake *handshake)
{
	handshake->verdict = ibtrs_get16(&record->body);
	handshake->size = ibtrs_get8(&record->body);
	if (handshake->size > sizeof(handshake->message))
		return false;
	ibtrs_get_bytes(&record->body, handshake->message, handshake->size);
	return !record->body.overrun;
}

#endif
