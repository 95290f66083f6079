/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The client's API. samples/echo_client.c is a worked example.
 *
 * A request outlives every path failure: it is sent again, or waits for a path, until it is
 * answered, cancelled, or the server is found to have lost the session.
 */
#ifndef IBTRS_CLIENT_H
#define IBTRS_CLIENT_H

#include <linux/scatterlist.h>

#include <ibtrs/common.h>
#include <ibtrs/keys.h>

#define IBTRS_WHY_SIZE		256	/* holds any cause of ibtrs_clt_wait_connected() */
#define IBTRS_MAX_POLL_QUEUES	64
#define IBTRS_POLLED_QUEUE	BIT(30)	/* marks a queue's number: see ibtrs_clt_poll() */

struct ibtrs_clt_session;

/**
 * enum ibtrs_clt_event - what happens to a session
 * @IBTRS_CLT_UP: it has a working path, and had none
 * @IBTRS_CLT_DOWN: its last working path is gone. Requests and messages wait.
 * @IBTRS_CLT_RESET: the server no longer knows it. Unacknowledged messages have been dropped,
 *	waiting requests are about to fail, and the next path starts a new server-side session.
 *	A request also fails if the RCU section that submits it began before this event.
 */
enum ibtrs_clt_event {
	IBTRS_CLT_UP,
	IBTRS_CLT_DOWN,
	IBTRS_CLT_RESET,
};

/**
 * struct ibtrs_clt_ops - a service's callbacks, each optional
 * @event: called in order, in process context
 * @message: called once for each message, in order, in process context
 * @tag_freed: called in any context after ibtrs_clt_get_tag() gave -EAGAIN, when it is worth
 *	trying again
 *
 * They may get and put tags, submit, commit and send. They must not wait for a tag or a request, or
 * call anything else on their session.
 */
struct ibtrs_clt_ops {
	void (*event)(void *priv, enum ibtrs_clt_event event);
	void (*message)(void *priv, const void *data, size_t size);
	void (*tag_freed)(void *priv);
};

/**
 * struct ibtrs_clt_config - what a session is opened with
 * @name: its name in sysfs on both sides
 * @routes: its first paths
 * @nr_routes: how many
 * @port: where the server listens
 * @protocol: what it speaks
 * @tos: the traffic class of its connections, or 0 for the host's default
 * @max_queue_depth: the most tags that the service can use, or 0 for no limit of its own
 * @max_queues: the same for ordinary queues
 * @nr_poll_queues: how many polled queues to ask for, up to %IBTRS_MAX_POLL_QUEUES
 * @tag_private_size: the size of each tag's private area
 * @ops: the service's callbacks, which may run before ibtrs_clt_open() returns
 * @stream: if set, it takes the place of @ops->message and ibtrs_clt_send()
 * @priv: passed to them
 * @security: the server's key and the level of protection, which only the native protocol has
 * @tcp_port: where the server listens for paths whose addresses are %IBTRS_AF_TCP
 */
struct ibtrs_clt_config {
	const char *name;
	const struct ibtrs_route *routes;
	unsigned int nr_routes;
	u16 port;
	enum ibtrs_protocol protocol;
	u8 tos;
	unsigned int max_queue_depth;
	unsigned int max_queues;
	unsigned int nr_poll_queues;
	size_t tag_private_size;
	const struct ibtrs_clt_ops *ops;
	const struct ibtrs_stream_ops *stream;
	void *priv;
	struct ibtrs_security security;
	u16 tcp_port;
};

/**
 * struct ibtrs_clt_limits - what was negotiated. It holds for the session's life.
 * @queue_depth: the number of ordinary tags
 * @max_io_size: the most data in one request
 * @max_pages: the most pages that it may touch
 * @nr_queues: how many ordinary queues work in parallel
 * @nr_poll_queues: how many polled ones do, which a server may have cut
 */
struct ibtrs_clt_limits {
	unsigned int queue_depth;
	unsigned int max_io_size;
	unsigned int max_pages;
	unsigned int nr_queues;
	unsigned int nr_poll_queues;
};

/**
 * struct ibtrs_clt_group - requests that can be cancelled together
 * @cancelled: false, but during ibtrs_clt_cancel()
 * @leaves_room: it may hold only as many of a connection's registrations as are still free, so that
 *	it cannot stall other groups. The caller may change this at any time.
 */
struct ibtrs_clt_group {
	bool cancelled;
	bool leaves_room;
};

/**
 * struct ibtrs_clt_tag - the right to have one request in flight, and that request
 * @dir: which way the data moves
 * @sg: the data. Only the first entry may start, and only the last may end, within a page.
 * @nr_sg: the number of entries
 * @size: their total length, which may be 0
 * @queue: any number. Requests with the same number share a connection on each path.
 * @group: its group, or NULL
 * @done: called once, with softirqs off, when no device can touch the data any more. @size is
 *	what a read returned. @err is the server's status, -ECANCELED, -EIO if the device cannot
 *	register the data, or after %IBTRS_CLT_RESET either -ENOTCONN (never sent) or -ECONNRESET
 *	(it may have run).
 * @priv: the tag's private area
 * @header_size: the length of @header
 * @header: passed to the server's service
 *
 * The caller sets all but @priv before each ibtrs_clt_submit(), and changes nothing until @done.
 */
struct ibtrs_clt_tag {
	enum ibtrs_dir dir;
	struct scatterlist *sg;
	unsigned int nr_sg;
	u32 size;
	unsigned int queue;
	struct ibtrs_clt_group *group;
	void (*done)(struct ibtrs_clt_tag *tag, int err, u32 size);
	void *priv;
	unsigned int header_size;
	u8 header[IBTRS_MAX_HEADER];
};

/**
 * enum ibtrs_clt_tag_flags - how to get a tag
 * @IBTRS_CLT_TAG_WAIT: sleep, interruptibly, until one is free
 * @IBTRS_CLT_TAG_RESERVED: take one of the few that ordinary I/O cannot use up
 */
enum ibtrs_clt_tag_flags {
	IBTRS_CLT_TAG_WAIT = 1,
	IBTRS_CLT_TAG_RESERVED = 2,
};

struct ibtrs_clt_session *ibtrs_clt_open(const struct ibtrs_clt_config *config);
int ibtrs_clt_wait_connected(struct ibtrs_clt_session *session, char *why, size_t size);
void ibtrs_clt_close(struct ibtrs_clt_session *session);
void ibtrs_clt_query(struct ibtrs_clt_session *session, struct ibtrs_clt_limits *limits);
void ibtrs_clt_security(struct ibtrs_clt_session *session, struct ibtrs_security *security);
void ibtrs_clt_set_tos(struct ibtrs_clt_session *session, u8 tos);
void ibtrs_clt_set_impatient(struct ibtrs_clt_session *session, bool impatient);
int ibtrs_clt_add_path(struct ibtrs_clt_session *session, const struct ibtrs_route *route);
void ibtrs_clt_remove_path(struct ibtrs_clt_session *session, const struct ibtrs_route *route);

struct ibtrs_clt_tag *ibtrs_clt_get_tag(struct ibtrs_clt_session *session, unsigned int flags);
void ibtrs_clt_put_tag(struct ibtrs_clt_tag *tag);
unsigned int ibtrs_clt_free_tags(struct ibtrs_clt_session *session);
int ibtrs_clt_submit(struct ibtrs_clt_tag *tag);
void ibtrs_clt_commit(struct ibtrs_clt_session *session, unsigned int queue);
unsigned int ibtrs_clt_poll(struct ibtrs_clt_session *session, unsigned int queue);
void ibtrs_clt_cancel(struct ibtrs_clt_session *session, struct ibtrs_clt_group *group);

int ibtrs_clt_send(struct ibtrs_clt_session *session, const void *data, size_t size, bool wait);
void ibtrs_clt_prompt(struct ibtrs_clt_session *session, bool now);

#endif
