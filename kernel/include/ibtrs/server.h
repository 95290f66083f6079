/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The server's API. samples/echo_server.c is a worked example.
 *
 * A service sees sessions, requests and messages. It never sees a write twice within a session,
 * and need not care whether the path that brought a request still exists when it responds.
 */
#ifndef IBTRS_SERVER_H
#define IBTRS_SERVER_H

#include <linux/bvec.h>
#include <linux/mm_types.h>

#include <ibtrs/common.h>
#include <ibtrs/keys.h>

#define IBTRS_SRV_WHY_SIZE 160

struct ibtrs_srv_account;
struct ibtrs_srv_batch;
struct ibtrs_srv_listener;
struct ibtrs_srv_session;

/**
 * struct ibtrs_srv_request - what a client asks for. It is the service's until it responds.
 * @dir: which way the data moves
 * @size: how much a write has brought, or a read has room for
 * @pages: the data, from the start of the first page. See ibtrs_srv_for_each_page(). Not for a
 *	service that lends.
 * @header: the client's header, unchecked and of any alignment
 * @header_size: its length
 * @priv: the request's private area
 */
struct ibtrs_srv_request {
	enum ibtrs_dir dir;
	u32 size;
	struct list_head pages;
	const void *header;
	unsigned int header_size;
	void *priv;
};

#define ibtrs_srv_for_each_page(page, request) list_for_each_entry(page, &(request)->pages, lru)

/**
 * struct ibtrs_srv_loan - a service's own pages, to or from which a request's data moves
 * @vecs: the pieces, of any alignment, and each within one page
 * @iter: the request's data among them. The transport advances it.
 * @returned: called once, when no device can touch the pages any more, whether or not the data has
 *	moved. It may run with interrupts off, and must not call the transport.
 */
struct ibtrs_srv_loan {
	const struct bio_vec *vecs;
	struct bvec_iter iter;
	void (*returned)(struct ibtrs_srv_loan *loan);
};

/**
 * enum ibtrs_srv_liveness - how a session's client is doing
 * @IBTRS_SRV_ABSENT: it has no path, and the session lasts only for its lease
 * @IBTRS_SRV_QUIET: it has paths, but all have missed heartbeats
 * @IBTRS_SRV_ALIVE: it has just been heard
 */
enum ibtrs_srv_liveness {
	IBTRS_SRV_ABSENT,
	IBTRS_SRV_QUIET,
	IBTRS_SRV_ALIVE,
};

/**
 * struct ibtrs_srv_ops - a service's callbacks, which are optional but for one of @serve and @lend
 * @open: a session begins. An error turns the client away for now.
 * @close: it has ended, and so have its requests and messages. Its last use is in here.
 * @admit: whether a new path may join it from @src. ibtrs_srv_restrict() already sees the path.
 * @admit_rtrs: whether @src may speak %IBTRS_PROTOCOL_RTRS, asked before any memory is set aside
 *	for it: 0, -EACCES, -EKEYREJECTED if it would need keys or protection, or -EPROTONOSUPPORT
 *	if nobody may. Without it, nobody may.
 * @event: it has gained its first path or lost its last
 * @serve: take requests with ibtrs_srv_next_request() until there is none. Several calls may run at
 *	once, and while one sleeps another takes the requests that it has left.
 * @lend: in place of @serve, take a request before its data has moved, for ibtrs_srv_lend() or a
 *	failing ibtrs_srv_respond(). If @gfp gives no memory it returns false, and the request comes
 *	again with %GFP_KERNEL, or fails. Several calls may run at once. It excludes @admit_rtrs.
 * @message: called once for each message, in order
 * @screen: like @admit, but it also judges @security, and is also asked before a session is made,
 *	with @session NULL. It returns 0, -EACCES for the address or -EKEYREJECTED for the rest, and
 *	the client is told @why. A session's level never changes. Its key does when its client
 *	rotates that, and is the last one that passed here.
 * @account: the account that a large request's pages count against, with a reference, or NULL. One
 *	account never holds more than the pool has left. @request has no pages yet.
 *
 * All run in process context but @lend, which may sleep only if @gfp allows that.
 */
struct ibtrs_srv_ops {
	int (*open)(struct ibtrs_srv_session *session);
	void (*close)(struct ibtrs_srv_session *session);
	bool (*admit)(struct ibtrs_srv_session *session, const union ibtrs_addr *src);
	int (*admit_rtrs)(const union ibtrs_addr *src);
	void (*event)(struct ibtrs_srv_session *session, bool connected);
	void (*serve)(struct ibtrs_srv_session *session, struct ibtrs_srv_batch *batch);
	bool (*lend)(struct ibtrs_srv_session *session, struct ibtrs_srv_request *request,
		     gfp_t gfp);
	void (*message)(struct ibtrs_srv_session *session, const void *data, size_t size);
	int (*screen)(struct ibtrs_srv_session *session, const union ibtrs_addr *src,
		      const struct ibtrs_security *security, char why[IBTRS_SRV_WHY_SIZE]);
	struct ibtrs_srv_account *(*account)(struct ibtrs_srv_session *session,
					     const struct ibtrs_srv_request *request);
};

/**
 * struct ibtrs_srv_config - what a listener is opened with
 * @port: where to listen, on every address and RDMA device, present or future
 * @session_private_size: the size of each session's private area, which starts as zeroes
 * @request_private_size: the size of each request's
 * @ops: the service's callbacks
 * @stream: if set, it takes the place of @ops->message and ibtrs_srv_send()
 */
struct ibtrs_srv_config {
	u16 port;
	size_t session_private_size;
	size_t request_private_size;
	const struct ibtrs_srv_ops *ops;
	const struct ibtrs_stream_ops *stream;
};

/* Whether a client's address may stay. It must not sleep. */
typedef bool ibtrs_srv_filter_t(const union ibtrs_addr *src, const void *context);

struct ibtrs_srv_listener *ibtrs_srv_open(const struct ibtrs_srv_config *config);
int ibtrs_srv_listen_tcp(struct ibtrs_srv_listener *listener, u16 port);
void ibtrs_srv_close(struct ibtrs_srv_listener *listener);

void *ibtrs_srv_private(struct ibtrs_srv_session *session);
const char *ibtrs_srv_name(const struct ibtrs_srv_session *session);
const char *ibtrs_srv_hostname(const struct ibtrs_srv_session *session);
enum ibtrs_protocol ibtrs_srv_speaks(const struct ibtrs_srv_session *session);
enum ibtrs_srv_liveness ibtrs_srv_liveness(struct ibtrs_srv_session *session);
unsigned int ibtrs_srv_lease_left(struct ibtrs_srv_session *session);
bool ibtrs_srv_was_dismissed(const struct ibtrs_srv_session *session);
bool ibtrs_srv_has_route(struct ibtrs_srv_session *session, const struct ibtrs_route *route);
bool ibtrs_srv_has_path(struct ibtrs_srv_session *session, ibtrs_srv_filter_t *filter,
			const void *context);
void ibtrs_srv_restrict(struct ibtrs_srv_session *session, ibtrs_srv_filter_t *filter,
			const void *context);
void ibtrs_srv_dismiss(struct ibtrs_srv_session *session);

struct ibtrs_srv_account *ibtrs_srv_account_new(void);
struct ibtrs_srv_account *ibtrs_srv_account_get(struct ibtrs_srv_account *account);
void ibtrs_srv_account_put(struct ibtrs_srv_account *account);

struct ibtrs_srv_request *ibtrs_srv_next_request(struct ibtrs_srv_batch *batch);
void ibtrs_srv_respond(struct ibtrs_srv_request *request, int err, u32 size);
void ibtrs_srv_lend(struct ibtrs_srv_request *request, struct ibtrs_srv_loan *loan);

int ibtrs_srv_send(struct ibtrs_srv_session *session, const void *data, size_t size, bool wait);
bool ibtrs_srv_wait_sent(struct ibtrs_srv_session *session, unsigned long timeout);
void ibtrs_srv_prompt(struct ibtrs_srv_session *session, bool now);
void ibtrs_srv_offer(struct ibtrs_srv_session *session);

#endif
