/* SPDX-License-Identifier: GPL-2.0 */
/* The connection manager's private data. Documentation/protocol.md describes every field. */
#ifndef IBTRS_WIRE_CONNECT_H
#define IBTRS_WIRE_CONNECT_H

#include "cursor.h"

#define IBTRS_MAGIC		0x4249
#define IBTRS_VERSION_MAJOR	1
#define IBTRS_VERSION_MINOR	1

#define IBTRS_FEATURE_MOVES	1U	/* a request may leave a path that is still open */
#define IBTRS_FEATURE_EXTENDS	2U	/* a path may gain and lose an extension */
#define IBTRS_FEATURE_PROTECTS	4U	/* keys, checksums and encryption */
#define IBTRS_FEATURES	(IBTRS_FEATURE_MOVES | IBTRS_FEATURE_EXTENDS | IBTRS_FEATURE_PROTECTS)

#define IBTRS_CONNECT_EXTENDS	1U
#define IBTRS_CONNECT_KEYED	2U
#define IBTRS_CONNECT_CHECKSUMS	4U
#define IBTRS_CONNECT_ENCRYPTS	8U
#define IBTRS_CONNECT_SECURITY \
	(IBTRS_CONNECT_KEYED | IBTRS_CONNECT_CHECKSUMS | IBTRS_CONNECT_ENCRYPTS)

#define IBTRS_CONNECT_SIZE	56
#define IBTRS_ANSWER_SIZE	16
#define IBTRS_ID_SIZE		16
#define IBTRS_MAX_CONNS		128
#define IBTRS_MIN_CREDITS	4
#define IBTRS_MAX_CREDITS	1024

/* Why a server turns a connection or a HELLO away. */
enum ibtrs_verdict {
	IBTRS_ACCEPTED,
	IBTRS_BAD_VERSION,
	IBTRS_MALFORMED,
	IBTRS_TRY_AGAIN,
	IBTRS_TOO_MANY_SESSIONS,
	IBTRS_TOO_MANY_PATHS,
	IBTRS_SESSION_GONE,
	IBTRS_DUPLICATE_PATH,
	IBTRS_NOT_ALLOWED,
	IBTRS_STALE_ATTEMPT,
	IBTRS_BUDGET_USED_UP,
	IBTRS_SHARE_USED_UP,
	IBTRS_NO_KEY,
	IBTRS_WRONG_KEY,
	IBTRS_NOT_TRUSTED,
	IBTRS_NR_VERDICTS
};

/* Any number is taken, because a later server may have further verdicts. */
static inline const char *ibtrs_verdict_text(__u16 verdict)
{
	switch (verdict) {
	case IBTRS_BAD_VERSION:
		return "the two hosts speak different major versions";
	case IBTRS_MALFORMED:
		return "the server did not understand the request";
	case IBTRS_TRY_AGAIN:
		return "the server is busy";
	case IBTRS_TOO_MANY_SESSIONS:
		return "the server has reached its max_sessions";
	case IBTRS_TOO_MANY_PATHS:
		return "the session has too many paths";
	case IBTRS_SESSION_GONE:
		return "this server does not know the session";
	case IBTRS_DUPLICATE_PATH:
		return "another path has the same two addresses";
	case IBTRS_NOT_ALLOWED:
		return "the source address is not allowed";
	case IBTRS_STALE_ATTEMPT:
		return "the server has given this attempt up";
	case IBTRS_BUDGET_USED_UP:
		return "the server has reached its memory_limit_mb";
	case IBTRS_SHARE_USED_UP:
		return "this address has reached the server's address_limit_mb";
	case IBTRS_NO_KEY:
		return "the server has no key";
	case IBTRS_WRONG_KEY:
		return "the server has another key than the one that was given for it";
	case IBTRS_NOT_TRUSTED:
		return "the server does not accept this host's key or protection";
	default:
		return "the server refused";
	}
}

struct ibtrs_version {
	__u8 major;
	__u8 minor;
	__u32 features;
};

struct ibtrs_connect {
	struct ibtrs_version version;
	__u16 credits;
	__u16 index;
	bool extends;			/* the index is one of the path's extension */
	__u16 security;			/* flags within IBTRS_CONNECT_SECURITY */
	__u64 generation;
	__u8 session_id[IBTRS_ID_SIZE];
	__u8 path_id[IBTRS_ID_SIZE];
};

struct ibtrs_answer {
	struct ibtrs_version version;
	__u16 credits;
	__u16 verdict;
};

/* Every protocol that shares the port has its magic here. Returns 0 if there is none. */
static inline __u16 ibtrs_peek_magic(const void *data, size_t size)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);

	ibtrs_skip(&in, 2);
	return ibtrs_get16(&in);
}

static inline void ibtrs_put_preamble(struct ibtrs_cursor *out)
{
	ibtrs_put16(out, 0);
	ibtrs_put16(out, IBTRS_MAGIC);
	ibtrs_put8(out, IBTRS_VERSION_MAJOR);
	ibtrs_put8(out, IBTRS_VERSION_MINOR);
	ibtrs_put32(out, IBTRS_FEATURES);
}

static inline int ibtrs_get_preamble(struct ibtrs_cursor *in, struct ibtrs_version *version)
{
	__u16 magic;

	ibtrs_skip(in, 2);
	magic = ibtrs_get16(in);
	version->major = ibtrs_get8(in);
	version->minor = ibtrs_get8(in);
	version->features = ibtrs_get32(in) & IBTRS_FEATURES;
	if (in->overrun || magic != IBTRS_MAGIC)
		return -ENOMSG;
	return version->major == IBTRS_VERSION_MAJOR ? 0 : -EPROTONOSUPPORT;
}

static inline bool ibtrs_credits_valid(__u16 credits)
{
	return credits >= IBTRS_MIN_CREDITS && credits <= IBTRS_MAX_CREDITS;
}

static inline bool ibtrs_security_valid(__u16 flags)
{
	return !(flags & IBTRS_CONNECT_ENCRYPTS) ||
	       flags == (IBTRS_CONNECT_KEYED | IBTRS_CONNECT_ENCRYPTS);
}

static inline void ibtrs_encode_connect(__u8 data[IBTRS_CONNECT_SIZE],
					const struct ibtrs_connect *connect)
{
	struct ibtrs_cursor out = ibtrs_cursor(data, IBTRS_CONNECT_SIZE);

	ibtrs_put_preamble(&out);
	ibtrs_put16(&out, connect->credits);
	ibtrs_put16(&out, connect->index);
	ibtrs_put16(&out, connect->security | (connect->extends ? IBTRS_CONNECT_EXTENDS : 0));
	ibtrs_put64(&out, connect->generation);
	ibtrs_put_bytes(&out, connect->session_id, IBTRS_ID_SIZE);
	ibtrs_put_bytes(&out, connect->path_id, IBTRS_ID_SIZE);
}

/* -ENOMSG for another protocol, -EPROTONOSUPPORT for another major version, or -EPROTO. */
static inline int ibtrs_decode_connect(const void *data, size_t size,
				       struct ibtrs_connect *connect)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);
	int err = ibtrs_get_preamble(&in, &connect->version);
	__u16 flags;

	if (err)
		return err;
	connect->credits = ibtrs_get16(&in);
	connect->index = ibtrs_get16(&in);
	flags = ibtrs_get16(&in);
	connect->extends = (flags & IBTRS_CONNECT_EXTENDS) &&
			   (connect->version.features & IBTRS_FEATURE_EXTENDS);
	connect->security = connect->version.features & IBTRS_FEATURE_PROTECTS ?
			    flags & IBTRS_CONNECT_SECURITY : 0;
	connect->generation = ibtrs_get64(&in);
	ibtrs_get_bytes(&in, connect->session_id, IBTRS_ID_SIZE);
	ibtrs_get_bytes(&in, connect->path_id, IBTRS_ID_SIZE);
	if (in.overrun || !ibtrs_credits_valid(connect->credits) ||
	    connect->index >= IBTRS_MAX_CONNS || !ibtrs_security_valid(connect->security))
		return -EPROTO;
	return 0;
}

static inline void ibtrs_encode_answer(__u8 data[IBTRS_ANSWER_SIZE], __u16 credits, __u16 verdict)
{
	struct ibtrs_cursor out = ibtrs_cursor(data, IBTRS_ANSWER_SIZE);

	ibtrs_put_preamble(&out);
	ibtrs_put16(&out, credits);
	ibtrs_put16(&out, verdict);
	ibtrs_put16(&out, 0);
}

/* Fails as ibtrs_decode_connect() does. */
static inline int ibtrs_decode_answer(const void *data, size_t size, struct ibtrs_answer *answer)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);
	int err = ibtrs_get_preamble(&in, &answer->version);

	if (err)
		return err;
	answer->credits = ibtrs_get16(&in);
	answer->verdict = ibtrs_get16(&in);
	if (in.overrun ||
	    (answer->verdict == IBTRS_ACCEPTED && !ibtrs_credits_valid(answer->credits)))
		return -EPROTO;
	return 0;
}

#endif
