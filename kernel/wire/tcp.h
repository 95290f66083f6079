/* SPDX-License-Identifier: GPL-2.0 */
/* The PDUs in which a TCP stream carries what RDMA has verbs for. */
#ifndef IBTRS_WIRE_TCP_H
#define IBTRS_WIRE_TCP_H

#include "frame.h"

#define IBTRS_TCP_MAGIC		0x5449
#define IBTRS_TCP_HEAD_SIZE	16
#define IBTRS_TCP_MAX_GREETING	128
#define IBTRS_TCP_MAX_CHUNK	131072

enum ibtrs_tcp_type {
	IBTRS_TCP_CONNECT = 1,		/* these three have private data */
	IBTRS_TCP_ACCEPT,
	IBTRS_TCP_REJECT,
	IBTRS_TCP_FRAME,
	IBTRS_TCP_WRITE,		/* from the server, with data for an exposure */
	IBTRS_TCP_READ,			/* from the server, with no body */
	IBTRS_TCP_READ_DATA,		/* the client's answer to the oldest READ */
};

struct ibtrs_tcp_head {
	__u16 type;
	__u32 size;			/* of the body, or of what a READ asks for */
	__u32 key;
	__u32 offset;
};

static inline void ibtrs_tcp_encode_head(__u8 data[IBTRS_TCP_HEAD_SIZE],
					 const struct ibtrs_tcp_head *head)
{
	struct ibtrs_cursor out = ibtrs_cursor(data, IBTRS_TCP_HEAD_SIZE);

	ibtrs_put16(&out, IBTRS_TCP_MAGIC);
	ibtrs_put16(&out, head->type);
	ibtrs_put32(&out, head->size);
	ibtrs_put32(&out, head->key);
	ibtrs_put32(&out, head->offset);
}

static inline bool ibtrs_tcp_decode_head(const __u8 data[IBTRS_TCP_HEAD_SIZE],
					 struct ibtrs_tcp_head *head)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, IBTRS_TCP_HEAD_SIZE);
	__u16 magic = ibtrs_get16(&in);

	head->type = ibtrs_get16(&in);
	head->size = ibtrs_get32(&in);
	head->key = ibtrs_get32(&in);
	head->offset = ibtrs_get32(&in);
	if (magic != IBTRS_TCP_MAGIC || !head->type || head->type > IBTRS_TCP_READ_DATA)
		return false;
	if (head->type < IBTRS_TCP_FRAME)
		return head->size <= IBTRS_TCP_MAX_GREETING;
	if (head->type == IBTRS_TCP_FRAME)
		return head->size && head->size <= IBTRS_FRAME_SIZE;
	return head->size && head->size <= IBTRS_TCP_MAX_CHUNK;
}

#endif
