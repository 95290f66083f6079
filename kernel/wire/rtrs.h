/* SPDX-License-Identifier: GPL-2.0 */
/* Mainline's RTRS 2.0. Documentation/mainline.md describes the exchange. */
#ifndef IBTRS_WIRE_RTRS_H
#define IBTRS_WIRE_RTRS_H

#include "connect.h"

#define RTRS_MAGIC		0x1bbd
#define RTRS_VERSION_MAJOR	2

#define RTRS_CONNECT_SIZE	56
#define RTRS_ANSWER_SIZE	56
#define RTRS_GREETING_SIZE	272
#define RTRS_NAME_SIZE		255
#define RTRS_OFFER_HEAD_SIZE	8
#define RTRS_REGION_SIZE	16
#define RTRS_NEW_KEY_SIZE	8
#define RTRS_WRITE_SIZE		4
#define RTRS_READ_SIZE		24	/* with its one region */
#define RTRS_MAX_HEADER		264	/* the longest that RNBD has */

#define RTRS_PAYLOAD_BITS	28
#define RTRS_REPLY_CHUNK_BITS	19
#define RTRS_MAX_ERRNO		511

enum rtrs_type {
	RTRS_GREETING,
	RTRS_OFFER,
	RTRS_WRITE,
	RTRS_READ,
	RTRS_NEW_KEY,
};

/* The top four bits of the immediate data. */
enum rtrs_signal {
	RTRS_REQUEST = 0,
	RTRS_REPLY = 1,
	RTRS_REPLY_AFTER_INVALIDATION = 2,
	RTRS_PING = 8,
	RTRS_PONG = 9,
};

#define RTRS_READ_WANTS_INVALIDATION	1
#define RTRS_ANSWER_RENEWS_KEYS		2

struct rtrs_connect {
	__u16 index;
	__u16 connections;
	__u16 generation;
	bool may_begin_session;
	__u8 path_id[IBTRS_ID_SIZE];
	__u8 session_id[IBTRS_ID_SIZE];
};

struct rtrs_answer {
	int error;
	__u16 chunks;
	__u32 max_io_size;
	__u32 max_header_size;
	bool renews_keys;
};

struct rtrs_region {
	__u64 address;
	__u32 key;
	__u32 size;
};

/* It follows a request's data and header in the chunk. */
struct rtrs_request {
	bool write;
	bool wants_invalidation;
	__u16 header_size;
	struct rtrs_region sink;	/* of a read; all 0 if it has no data */
};

static inline void rtrs_put_preamble(struct ibtrs_cursor *out)
{
	ibtrs_put16(out, RTRS_MAGIC);
	ibtrs_put16(out, RTRS_VERSION_MAJOR << 8);
}

/* -ENOMSG for another protocol, or -EPROTONOSUPPORT for another major version. */
static inline int rtrs_get_preamble(struct ibtrs_cursor *in)
{
	__u16 magic = ibtrs_get16(in);
	__u16 version = ibtrs_get16(in);

	if (in->overrun || magic != RTRS_MAGIC)
		return -ENOMSG;
	return version >> 8 == RTRS_VERSION_MAJOR ? 0 : -EPROTONOSUPPORT;
}

static inline void rtrs_encode_connect(__u8 data[RTRS_CONNECT_SIZE],
				       const struct rtrs_connect *connect)
{
	struct ibtrs_cursor out = ibtrs_cursor(data, RTRS_CONNECT_SIZE);

	ibtrs_put16(&out, 0);
	rtrs_put_preamble(&out);
	ibtrs_put16(&out, connect->index);
	ibtrs_put16(&out, connect->connections);
	ibtrs_put16(&out, connect->generation);
	ibtrs_put_bytes(&out, connect->path_id, IBTRS_ID_SIZE);
	ibtrs_put_bytes(&out, connect->session_id, IBTRS_ID_SIZE);
	ibtrs_put8(&out, connect->may_begin_session);
	ibtrs_put_zeroes(&out, out.left);
}

/* Fails as the preamble does, or with -EPROTO. */
static inline int rtrs_decode_connect(const void *data, size_t size, struct rtrs_connect *connect)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);
	int err;

	ibtrs_skip(&in, 2);
	err = rtrs_get_preamble(&in);
	if (err)
		return err;
	connect->index = ibtrs_get16(&in);
	connect->connections = ibtrs_get16(&in);
	connect->generation = ibtrs_get16(&in);
	ibtrs_get_bytes(&in, connect->path_id, IBTRS_ID_SIZE);
	ibtrs_get_bytes(&in, connect->session_id, IBTRS_ID_SIZE);
	/* A bit-field, so a big-endian client has it at the byte's other end. */
	connect->may_begin_session = ibtrs_get8(&in) & 0x81;
	return in.overrun || connect->index >= connect->connections ? -EPROTO : 0;
}

static inline void rtrs_encode_answer(__u8 data[RTRS_ANSWER_SIZE], const struct rtrs_answer *answer)
{
	struct ibtrs_cursor out = ibtrs_cursor(data, RTRS_ANSWER_SIZE);

	rtrs_put_preamble(&out);
	ibtrs_put16(&out, (__u16)answer->error);
	ibtrs_put16(&out, answer->chunks);
	ibtrs_put32(&out, answer->max_io_size);
	ibtrs_put32(&out, answer->max_header_size);
	ibtrs_put32(&out, answer->renews_keys ? RTRS_ANSWER_RENEWS_KEYS : 0);
	ibtrs_put_zeroes(&out, out.left);
}

/* A request's immediate data has the chunk's number above this many bits of offset. */
static inline unsigned int rtrs_offset_bits(__u16 chunks)
{
	unsigned int chunk_bits = 1;

	while (1U << chunk_bits < chunks)
		chunk_bits++;
	return RTRS_PAYLOAD_BITS - chunk_bits;
}

static inline __u64 rtrs_chunk_size(const struct rtrs_answer *answer)
{
	return (__u64)answer->max_io_size + answer->max_header_size;
}

/* Fails as rtrs_decode_connect() does. */
static inline int rtrs_decode_answer(const void *data, size_t size, struct rtrs_answer *answer)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);
	int err = rtrs_get_preamble(&in);

	if (err)
		return err;
	answer->error = (__s16)ibtrs_get16(&in);
	answer->chunks = ibtrs_get16(&in);
	answer->max_io_size = ibtrs_get32(&in);
	answer->max_header_size = ibtrs_get32(&in);
	answer->renews_keys = ibtrs_get32(&in) & RTRS_ANSWER_RENEWS_KEYS;
	if (in.overrun)
		return -EPROTO;
	if (answer->error)
		return 0;
	return answer->chunks && answer->max_header_size >= RTRS_MAX_HEADER + RTRS_READ_SIZE &&
	       rtrs_chunk_size(answer) <= 1U << rtrs_offset_bits(answer->chunks) ? 0 : -EPROTO;
}

static inline void rtrs_encode_greeting(__u8 data[RTRS_GREETING_SIZE], const char *name)
{
	struct ibtrs_cursor out = ibtrs_cursor(data, RTRS_GREETING_SIZE);

	ibtrs_put16(&out, RTRS_GREETING);
	ibtrs_put_bytes(&out, name, strlen(name));
	ibtrs_put_zeroes(&out, out.left);
}

/* Returns the session's name, which lies in @data, or NULL. */
static inline const char *rtrs_decode_greeting(const void *data, size_t size)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);
	__u16 type = ibtrs_get16(&in);
	const char *name = (const char *)ibtrs_skip(&in, RTRS_NAME_SIZE);

	return name && type == RTRS_GREETING && memchr(name, 0, RTRS_NAME_SIZE) ? name : NULL;
}

static inline void rtrs_put_region(struct ibtrs_cursor *out, const struct rtrs_region *region)
{
	ibtrs_put64(out, region->address);
	ibtrs_put32(out, region->key);
	ibtrs_put32(out, region->size);
}

static inline void rtrs_get_region(struct ibtrs_cursor *in, struct rtrs_region *region)
{
	region->address = ibtrs_get64(in);
	region->key = ibtrs_get32(in);
	region->size = ibtrs_get32(in);
}

static inline size_t rtrs_offer_size(__u16 regions)
{
	return RTRS_OFFER_HEAD_SIZE + (size_t)regions * RTRS_REGION_SIZE;
}

/* That many regions follow. */
static inline void rtrs_put_offer_head(struct ibtrs_cursor *out, __u16 regions)
{
	ibtrs_put16(out, RTRS_OFFER);
	ibtrs_put16(out, regions);
	ibtrs_put32(out, 0);
}

/* A region holds one chunk or several. This finds the first @count. */
static inline bool rtrs_decode_offer(const void *data, size_t size, __u32 chunk_size,
				     struct rtrs_region *chunks, unsigned int count)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);
	__u16 type = ibtrs_get16(&in);
	__u16 regions = ibtrs_get16(&in);
	struct rtrs_region rest = { 0, 0, 0 };
	unsigned int i;

	ibtrs_skip(&in, 4);
	for (i = 0; i < count; i++) {
		if (!rest.size && regions) {
			rtrs_get_region(&in, &rest);
			regions--;
		}
		if (rest.size < chunk_size)
			return false;
		chunks[i] = rest;
		chunks[i].size = chunk_size;
		rest.address += chunk_size;
		rest.size -= chunk_size;
	}
	return type == RTRS_OFFER && !in.overrun;
}

static inline void rtrs_put_request(struct ibtrs_cursor *out, const struct rtrs_request *request)
{
	ibtrs_put16(out, request->write ? RTRS_WRITE : RTRS_READ);
	ibtrs_put16(out, request->header_size);
	if (request->write)
		return;
	ibtrs_put16(out, request->wants_invalidation ? RTRS_READ_WANTS_INVALIDATION : 0);
	ibtrs_put16(out, request->sink.size != 0);
	if (request->sink.size)
		rtrs_put_region(out, &request->sink);
}

/* @offset is where it lies in its chunk, which is the size of the data and the header. */
static inline bool rtrs_get_request(struct ibtrs_cursor *in, __u32 offset,
				    struct rtrs_request *request)
{
	__u16 type = ibtrs_get16(in);
	__u16 flags, regions;

	memset(request, 0, sizeof(*request));
	request->write = type == RTRS_WRITE;
	request->header_size = ibtrs_get16(in);
	if (in->overrun || request->header_size > offset)
		return false;
	if (request->write)
		return true;

	flags = ibtrs_get16(in);
	regions = ibtrs_get16(in);
	if (regions)
		rtrs_get_region(in, &request->sink);
	request->wants_invalidation = request->sink.size && flags & RTRS_READ_WANTS_INVALIDATION;
	return type == RTRS_READ && !in->overrun && regions <= 1 &&
	       request->sink.size >= offset - request->header_size;
}

static inline void rtrs_encode_new_key(__u8 data[RTRS_NEW_KEY_SIZE], __u16 chunk, __u32 key)
{
	struct ibtrs_cursor out = ibtrs_cursor(data, RTRS_NEW_KEY_SIZE);

	ibtrs_put16(&out, RTRS_NEW_KEY);
	ibtrs_put16(&out, chunk);
	ibtrs_put32(&out, key);
}

/* Fails unless the key is for @chunk. */
static inline bool rtrs_decode_new_key(const void *data, size_t size, __u16 chunk, __u32 *key)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);
	__u16 type = ibtrs_get16(&in);
	__u16 named = ibtrs_get16(&in);

	*key = ibtrs_get32(&in);
	return !in.overrun && type == RTRS_NEW_KEY && named == chunk;
}

static inline __u32 rtrs_immediate(enum rtrs_signal signal, __u32 payload)
{
	return (__u32)signal << RTRS_PAYLOAD_BITS | payload;
}

static inline __u32 rtrs_signal_of(__u32 immediate)
{
	return immediate >> RTRS_PAYLOAD_BITS;
}

static inline __u32 rtrs_payload_of(__u32 immediate)
{
	return immediate & ((1U << RTRS_PAYLOAD_BITS) - 1);
}

static inline __u32 rtrs_reply_payload(__u16 chunk, int err)
{
	__u32 number = err <= 0 && err >= -RTRS_MAX_ERRNO ? (__u32)-err : EIO;

	return number << RTRS_REPLY_CHUNK_BITS | chunk;
}

static inline __u32 rtrs_reply_chunk(__u32 payload)
{
	return payload & ((1U << RTRS_REPLY_CHUNK_BITS) - 1);
}

static inline int rtrs_reply_errno(__u32 payload)
{
	return -(int)(payload >> RTRS_REPLY_CHUNK_BITS);
}

#endif
