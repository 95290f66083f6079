/* SPDX-License-Identifier: GPL-2.0 */
/* Limits and addresses, which both sides of the transport share. */
#ifndef IBTRS_COMMON_H
#define IBTRS_COMMON_H

#include <linux/in.h>
#include <linux/in6.h>
#include <linux/socket.h>
#include <linux/types.h>
#include <rdma/ib.h>

#define IBTRS_RELEASE		"0.2.0"

#define IBTRS_NAME_SIZE		64	/* of a session's name, with its terminator */
#define IBTRS_MAX_PATHS		16	/* in a session */
#define IBTRS_MAX_HEADER	128	/* bytes in a request's header */
#define IBTRS_MAX_MESSAGE	16384	/* bytes in a message */
#define IBTRS_MIN_STREAM_ROOM	256	/* bytes that a stream is offered at the least */
#define IBTRS_MAX_IO_SIZE	1048576	/* bytes of data in a request; a session may have less */
#define IBTRS_ADDR_TEXT_SIZE	64
#define IBTRS_AF_TCP		0x7463	/* an IP address that is reached by TCP, and not by RDMA */

/**
 * enum ibtrs_dir - which way a request's data moves
 * @IBTRS_READ: to the client. A read may run more than once.
 * @IBTRS_WRITE: to the server. Within one server-side session a write runs at most once.
 */
enum ibtrs_dir {
	IBTRS_READ,
	IBTRS_WRITE,
};

/**
 * enum ibtrs_protocol - what a session speaks on the wire
 * @IBTRS_PROTOCOL_NATIVE: IBTRS's own, with all that this API promises
 * @IBTRS_PROTOCOL_RTRS: mainline's RTRS 2.0. It has no messages, a write may run twice, a read
 *	never comes back short, and the session ends with its last path. A header may have up to 264
 *	bytes, of which only the first %IBTRS_MAX_HEADER count: a client sends zeroes for the rest,
 *	and a server drops it.
 */
enum ibtrs_protocol {
	IBTRS_PROTOCOL_NATIVE,
	IBTRS_PROTOCOL_RTRS,
};

/**
 * struct ibtrs_stream_ops - how a service that never sleeps sends and receives its messages
 * @compose: write the next message, of at most @room bytes, and return its size or 0 for none. It
 *	is called after a prompt or an offer, when a frame is about to go, so that one message can
 *	hold all that has become ready meanwhile. If it leaves %IBTRS_MIN_STREAM_ROOM, it has no
 *	more until the next. It runs under the transport's locks, and may only prompt without "now".
 * @consume: called once for each message, in order. It may prompt, submit and commit.
 *
 * Both run with softirqs off, one call of each at a time. @priv is a client's @priv, or the private
 * area of a server's session. The wire is the same as for other messages, but an acknowledgment
 * may wait for the next heartbeat.
 */
struct ibtrs_stream_ops {
	size_t (*compose)(void *priv, void *to, size_t room);
	void (*consume)(void *priv, const void *data, size_t size);
};

/**
 * union ibtrs_addr - one end of a path
 * @sa: its family, which is AF_UNSPEC for no address
 * @in: for AF_INET
 * @in6: for AF_INET6
 * @ib: for AF_IB
 * @tcp: for %IBTRS_AF_TCP. A server's service meets these only once it listens on TCP.
 * @tcp.family: that value
 * @tcp.ip: the address within, which ibtrs_addr_plain() gives
 */
union ibtrs_addr {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct sockaddr_ib ib;
	struct {
		sa_family_t family;
		struct sockaddr_in6 ip;
	} tcp;
};

/**
 * struct ibtrs_route - the two ends of a path
 * @src: the client's address, or none to let the routing table choose
 * @dst: the server's address
 */
struct ibtrs_route {
	union ibtrs_addr src;
	union ibtrs_addr dst;
};

/**
 * struct ibtrs_prefix - a range of addresses
 * @base: the first of them
 * @bits: how many leading bits they share
 */
struct ibtrs_prefix {
	union ibtrs_addr base;
	unsigned int bits;
};

static inline bool ibtrs_addr_is_tcp(const union ibtrs_addr *addr)
{
	return addr->sa.sa_family == IBTRS_AF_TCP;
}

void ibtrs_addr_mark_tcp(union ibtrs_addr *addr);
union ibtrs_addr *ibtrs_addr_plain(const union ibtrs_addr *addr, union ibtrs_addr *plain);
int ibtrs_parse_route(const char *text, struct ibtrs_route *route);
int ibtrs_parse_prefix(const char *text, struct ibtrs_prefix *prefix);
const char *ibtrs_format_addr(const union ibtrs_addr *addr, char text[IBTRS_ADDR_TEXT_SIZE]);
const char *ibtrs_format_prefix(const struct ibtrs_prefix *prefix, char text[IBTRS_ADDR_TEXT_SIZE]);
bool ibtrs_addr_equal(const union ibtrs_addr *a, const union ibtrs_addr *b);
bool ibtrs_prefix_contains(const struct ibtrs_prefix *prefix, const union ibtrs_addr *addr);

#endif
