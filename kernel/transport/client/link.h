/* SPDX-License-Identifier: GPL-2.0 */
/* The client's side of a link, and the table of operations that a wire protocol provides. */
#ifndef IBTRS_CLIENT_LINK_H
#define IBTRS_CLIENT_LINK_H

#include "session.h"
#include "transport/common/conn.h"

#define IBTRS_CLT_PRIVATE_DATA_SIZE 56

/* standby.c says what these mean. Those after IBTRS_CLT_RECOVERING are faults. */
enum ibtrs_clt_standby {
	IBTRS_CLT_IN_USE,
	IBTRS_CLT_RECOVERING,
	IBTRS_CLT_FLAPPING,
	IBTRS_CLT_LOSSY,
	IBTRS_CLT_NR_STANDBYS
};

/* Freed after an RCU grace period, like its connections. */
struct ibtrs_clt_link {
	struct rcu_head rcu;
	struct ibtrs_link base;
	struct ibtrs_clt_session *session;
	struct ibtrs_clt_path *path;
	struct ibtrs_clt_link *parent;		/* if it is an extension */
	struct ibtrs_clt_link __rcu *extension;	/* that is in use; changes under session->mutex */

	/* Fixed before it connects. */
	u8 session_id[IBTRS_ID_SIZE];
	u64 generation;
	struct ibtrs_terms asked;
	unsigned int timeout_ms;
	unsigned int step_ms;
	unsigned int first_queue;		/* the connections before it carry no requests */

	/* The handshake's results, each complete before the step that reads it. */
	u32 features;
	struct ibtrs_terms granted;
	unsigned int nr_queues;			/* ordinary connections */
	unsigned int nr_polled;			/* those after them */
	unsigned int nr_further;		/* those that are left to an extension */
	u32 lease_s;				/* 0 if the session ends with its last link */
	u32 size_passed;			/* of the largest probe that has been answered */
	u32 size_tried;				/* of the one that has not, or 0 */
	unsigned long tried_at;
	bool session_gone;
	bool established;
	struct completion connector_done;

	/* The path's work item's own. Others read the last four once it has joined. */
	bool joined;
	u8 priority;
	enum ibtrs_clt_standby standby;
	enum ibtrs_clt_standby probation;	/* what it is until it is trusted */
	u64 trusted_from;			/* in jiffies */

	/* early_failover.c's. */
	struct timer_list suspicion_timer;
	unsigned long last_tick;
	u32 others_heard;

	/* extension.c's. The times are in jiffies. */
	u32 demand_seen;
	bool was_put_off;
	u64 busy_until;
	u64 extend_from;
};

struct ibtrs_clt_protocol {
	const char *name;
	unsigned int max_header;
	unsigned int least_step_ms;		/* for each step of the handshake */
	unsigned int control_conns;		/* which come first, beyond those of the terms */
	bool needs_rdma;
	bool serialises_connects;
	bool has_messages;
	bool has_cancel;

	/* Setting up, in the connector's thread. An error means that the link has failed. */
	struct ibtrs_conn *(*new_conn)(struct ibtrs_clt_link *link, unsigned int index);
	int (*prepare)(struct ibtrs_conn *conn, u8 private_data[IBTRS_CLT_PRIVATE_DATA_SIZE]);
	void (*answered)(struct ibtrs_conn *conn, bool accepted, const void *data, size_t size);
	/* Optional, once a connection is up: see that it carries the largest frames. */
	int (*prove)(struct ibtrs_conn *conn);
	/* Optional, once connection 0 is up. Afterwards link->granted must be set. */
	int (*greet)(struct ibtrs_clt_link *link);
	/* Optional, once every connection is up. */
	int (*conclude)(struct ibtrs_clt_link *link);

	void (*set_timers)(struct ibtrs_clt_link *link, const struct ibtrs_timers *timers);
	/* Optional. It sends only what differs from the link's last report. */
	void (*report)(struct ibtrs_clt_link *link, const struct ibtrs_report *report);
	void (*say_goodbye)(struct ibtrs_clt_link *link);

	/* Queue a request for the next commit. Returns false if the link has failed. */
	bool (*submit)(struct ibtrs_conn *conn, struct ibtrs_clt_request *request);
	void (*commit)(struct ibtrs_conn *conn);

	/* Free what is the protocol's own, but not the connection itself. */
	void (*release_conn)(struct ibtrs_conn *conn);
};

extern const struct ibtrs_clt_protocol ibtrs_clt_native;
extern const struct ibtrs_clt_protocol ibtrs_clt_rtrs;

static inline struct ibtrs_clt_link *ibtrs_clt_link_of(const struct ibtrs_conn *conn)
{
	return container_of(conn->link, struct ibtrs_clt_link, base);
}

/* Only the links with the least get I/O. A sound one beats any on standby, at any priority. */
static inline u32 ibtrs_clt_rank(const struct ibtrs_clt_link *link)
{
	return READ_ONCE(link->standby) << BITS_PER_BYTE | READ_ONCE(link->priority);
}

/* A link's extension, if it has one that works. Under RCU or the session's mutex. */
static inline struct ibtrs_clt_link *ibtrs_clt_extension_of(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_link *extension;

	extension = rcu_dereference_check(link->extension, lockdep_is_held(&link->session->mutex));
	return extension && !ibtrs_link_failed(&extension->base) ? extension : NULL;
}

/* On a link that has no polled connection, a polled queue gets an ordinary one. Under RCU. */
static inline struct ibtrs_conn *ibtrs_clt_conn_for(struct ibtrs_clt_link *link, unsigned int queue)
{
	struct ibtrs_conn **conns = link->base.conns + link->first_queue;
	struct ibtrs_clt_link *extension;

	if (queue < link->nr_queues)
		return conns[queue];
	if (queue & IBTRS_POLLED_QUEUE && link->nr_polled)
		return conns[link->nr_queues + queue % link->nr_polled];
	extension = ibtrs_clt_extension_of(link);
	if (!extension)
		return conns[queue % link->nr_queues];
	if (unlikely(queue > extension->nr_queues))
		queue %= extension->nr_queues + 1;
	return queue ? extension->base.conns[queue - 1] : conns[0];
}

/* The link at @index if it works. Under RCU, or either of the session's locks. */
static inline struct ibtrs_clt_link *ibtrs_clt_link_at(struct ibtrs_clt_session *session,
						       unsigned int index)
{
	struct ibtrs_clt_link *link;

	link = rcu_dereference_check(session->links[index],
				     lockdep_is_held(&session->mutex) ||
				     lockdep_is_held(&session->lock));
	return link && !ibtrs_link_failed(&link->base) ? link : NULL;
}

/* The next link that works, from index @next on. */
static inline struct ibtrs_clt_link *ibtrs_clt_next_link(struct ibtrs_clt_session *session,
							 unsigned int *next)
{
	struct ibtrs_clt_link *link = NULL;

	while (!link && *next < READ_ONCE(session->nr_indexes))
		link = ibtrs_clt_link_at(session, (*next)++);
	return link;
}

#define ibtrs_clt_for_each_link(link, session) \
	for (unsigned int next_ = 0; ((link) = ibtrs_clt_next_link(session, &next_));)

/* link.c */
struct ibtrs_clt_link *ibtrs_clt_link_new(struct ibtrs_clt_path *path);
struct ibtrs_clt_link *ibtrs_clt_link_start(struct ibtrs_clt_path *path);
void ibtrs_clt_link_evacuate(struct ibtrs_clt_link *link);
void ibtrs_clt_link_release(struct ibtrs_clt_link *link);
void ibtrs_clt_link_dismantle(struct ibtrs_clt_link *link);

/* extension.c */
void ibtrs_clt_weigh_demand(struct ibtrs_clt_link *link);
void ibtrs_clt_review_extension(struct ibtrs_clt_link *link);
void ibtrs_clt_end_extension(struct ibtrs_clt_link *link);
void ibtrs_clt_release_extension(struct ibtrs_clt_path *path);
void ibtrs_clt_extension_release_work(struct work_struct *work);

/* early_failover.c */
void ibtrs_clt_suspicion_tick(struct timer_list *timer);

/* standby.c */
const char *ibtrs_clt_standby_name(enum ibtrs_clt_standby standby);
const char *ibtrs_clt_standby_why(enum ibtrs_clt_standby standby);
void ibtrs_clt_count_failure(struct ibtrs_clt_link *link);
void ibtrs_clt_start_probation(struct ibtrs_clt_link *link);
enum ibtrs_clt_standby ibtrs_clt_standby_due(struct ibtrs_clt_link *link);
void ibtrs_clt_review_standby(struct ibtrs_clt_path *path);

/* connect.c */
int ibtrs_clt_connector_start(struct ibtrs_clt_path *path);
void ibtrs_clt_connector_stop(struct ibtrs_clt_path *path);
void ibtrs_clt_connect(struct ibtrs_clt_link *link);
void ibtrs_clt_stop_connecting(struct ibtrs_clt_link *link);

#endif
