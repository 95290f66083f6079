/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A session: its paths, the links that work now, its tags and the requests that wait for a link.
 *
 * Lock order: session->mutex, a connection's poll_lock, the inbox's lock, session->lock, a
 * connection's lock, the message queue's, a link's.
 * The data path reads session->links under RCU, and takes only its connection's lock.
 */
#ifndef IBTRS_CLIENT_SESSION_H
#define IBTRS_CLIENT_SESSION_H

#include <linux/kobject.h>
#include <linux/mutex.h>
#include <linux/sbitmap.h>

#include <ibtrs/client.h>
#include <ibtrs/text.h>

#include "policy.h"
#include "transport/proto/msgq.h"

struct ibtrs_clt_link;
struct ibtrs_clt_path;
struct ibtrs_clt_protocol;
struct ibtrs_clt_request;

struct ibtrs_clt_params {
	struct ibtrs_param queue_depth;
	struct ibtrs_param connections_per_path;
	struct ibtrs_param idle_s;
	struct ibtrs_param small_mr_pool;
	struct ibtrs_param large_mr_pool;
};

struct ibtrs_clt_session {
	struct kobject kobj;			/* its count keeps the memory, not the session */
	struct kobject *paths_dir;
	const struct ibtrs_clt_protocol *protocol;
	const struct ibtrs_clt_ops *ops;
	const struct ibtrs_stream_ops *stream;
	void *priv;
	u16 port;
	u16 tcp_port;
	struct ibtrs_security security;		/* the key may change, under the spinlock */
	unsigned int queue_depth;		/* these three as asked for */
	unsigned int max_queues;
	unsigned int nr_poll_queues;
	wait_queue_head_t changed;		/* a path's state did, or the list of paths */
	struct ibtrs_msgq msgq;

	/* Settings, each read and written whole. */
	enum ibtrs_clt_policy policy;
	int max_reconnect_attempts;
	int reconnect_delay_ms;
	int tos;
	bool impatient;

	struct ibtrs_clt_request **requests;	/* by slot */
	unsigned int nr_slots;
	struct sbitmap tags;
	struct sbitmap reserved_tags;
	atomic_t nr_limited;
	bool tag_wanted;
	wait_queue_head_t tag_freed;
	unsigned int __percpu *last_path;

	struct mutex mutex;			/* guards the group below, and orders events */
	bool closing;
	bool was_up;
	const char *announced_state;
	struct ibtrs_timers timers;
	u8 id[IBTRS_ID_SIZE];
	struct ibtrs_terms terms;		/* all 0 until the first path has connected */
	unsigned int max_pages;
	unsigned int user_queue_depth;
	unsigned int nr_joined;			/* links that may hold requests */
	u64 lease_ends;				/* in jiffies, once none does */

	spinlock_t lock;			/* guards the rest; the arrays need both locks */
	struct list_head parked;
	bool reset_due;				/* no link may work until it has been reset */
	struct ibtrs_clt_path *connecting;	/* if only one may at a time */
	unsigned int fewest_pages;		/* that a path's adapter can expose at once */
	unsigned int nr_indexes;		/* one past the highest ever used */
	struct ibtrs_clt_path *paths[IBTRS_MAX_PATHS];
	struct ibtrs_clt_link __rcu *links[IBTRS_MAX_PATHS];
};

extern struct ibtrs_clt_params ibtrs_clt_params;
extern struct workqueue_struct *ibtrs_clt_wq;
extern struct kset *ibtrs_clt_kset;

static inline const char *ibtrs_clt_name(const struct ibtrs_clt_session *session)
{
	return kobject_name(&session->kobj);
}

/* Polled connections come last, and leave at least one ordinary one. */
static inline unsigned int ibtrs_clt_nr_polled(const struct ibtrs_clt_session *session,
					       const struct ibtrs_terms *terms)
{
	return min(session->nr_poll_queues, terms->connections - 1U);
}

/* session.c */
void ibtrs_clt_session_release(struct kobject *kobj);
const char *ibtrs_clt_session_state(struct ibtrs_clt_session *session);
void ibtrs_clt_session_announce(struct ibtrs_clt_session *session);

/* membership.c */
void ibtrs_clt_introduce(struct ibtrs_clt_link *link);
int ibtrs_clt_check_adapter(struct ibtrs_clt_link *link);
int ibtrs_clt_join(struct ibtrs_clt_link *link);
void ibtrs_clt_withdraw(struct ibtrs_clt_link *link);
void ibtrs_clt_spare_messages(struct ibtrs_clt_session *session);
void ibtrs_clt_leave(struct ibtrs_clt_link *link);
void ibtrs_clt_force_reset(struct ibtrs_clt_session *session);
bool ibtrs_clt_start_over(struct ibtrs_clt_link *link);
void ibtrs_clt_apply_timers(struct ibtrs_clt_link *link);
int ibtrs_clt_set_timers(struct ibtrs_clt_session *session, u32 heartbeat_ms, u32 timeout_ms);

/* policy.c */
struct ibtrs_conn *ibtrs_clt_choose(struct ibtrs_clt_session *session, unsigned int queue);
struct ibtrs_clt_link *ibtrs_clt_working_link(struct ibtrs_clt_session *session,
					      const struct ibtrs_clt_link *except);

/* session_sysfs.c */
extern const struct kobj_type ibtrs_clt_session_type;
extern const struct kset_uevent_ops ibtrs_clt_uevent_ops;

#endif
