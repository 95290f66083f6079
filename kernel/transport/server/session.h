/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Listeners and their sessions.
 *
 * Lock order: the carrier's own, listener->mutex, the inbox's lock, session->lock, a
 * connection's lock, a slot's, an account's, the reserve's or the message queue's, a link's. Small
 * requests take only their connection's and their slot's.
 */
#ifndef IBTRS_SERVER_SESSION_H
#define IBTRS_SERVER_SESSION_H

#include <linux/kobject.h>
#include <linux/mutex.h>

#include <ibtrs/server.h>
#include <ibtrs/text.h>

#include "budget.h"
#include "pool.h"
#include "transport/proto/msgq.h"

struct ibtrs_srv_path;

struct ibtrs_srv_params {
	struct ibtrs_param queue_depth;
	struct ibtrs_param connections_per_path;
	struct ibtrs_param max_sessions;
	struct ibtrs_param pool_limit_mb;
	struct ibtrs_param memory_limit_mb;
	struct ibtrs_param address_limit_mb;
	struct ibtrs_param lease_s;
	struct ibtrs_param rtrs_queue_depth;
	bool always_invalidate;
};

struct ibtrs_srv_acceptor {
	struct ibtrs_acceptor base;
	struct ibtrs_srv_listener *listener;
};

struct ibtrs_srv_listener {
	struct ibtrs_srv_config config;
	struct ibtrs_srv_acceptor rdma;
	struct ibtrs_srv_acceptor tcp;
	wait_queue_head_t departed;		/* a path or a session has */

	struct mutex mutex;			/* guards the rest, and orders events */
	bool closing;
	struct list_head sessions;
	struct list_head paths;			/* those that may still get a connection */
	unsigned int nr_paths;			/* until they are freed */
	unsigned int nr_half_open[2];		/* in no session, over RDMA and over TCP */
};

struct ibtrs_srv_session {
	struct kobject kobj;
	struct kobject *paths_dir;
	struct ibtrs_srv_listener *listener;
	const struct ibtrs_srv_protocol *protocol;
	u8 id[IBTRS_ID_SIZE];
	u8 shown_id[IBTRS_ID_SIZE];		/* in a connect. With keys it proves nothing. */
	struct ibtrs_security security;		/* the key may change, under the spinlock */
	struct ibtrs_hello hello;		/* its terms as granted */
	struct ibtrs_msgq msgq;
	struct ibtrs_srv_charge charge;
	struct delayed_work reporter;		/* announces a new path_fault */

	void *slots;
	size_t slot_size;
	unsigned int nr_slots;
	struct ibtrs_srv_dispatcher __percpu *dispatchers;
	atomic_t nr_extra_workers;
	struct ibtrs_srv_reserve reserve;
	wait_queue_head_t slot_idle;		/* woken only while it ends */

	bool used;				/* its client has learnt of it */
	bool dismissed;				/* by its client or its service */

	/* Under listener->mutex. */
	struct list_head entry;
	struct delayed_work expiry;
	unsigned long expires;
	bool ending;
	bool connected;
	unsigned int nr_paths;
	u64 protocol_errors;			/* of paths that they ended, for the next to show */
	u64 damaged_frames;			/* likewise */

	spinlock_t lock;			/* guards the rest, and the messages' link */
	struct list_head paths;			/* changes under both */
	char path_fault[IBTRS_WIRE_WHY_SIZE];	/* as the client reports it, or empty */

	u8 priv[] __aligned(sizeof(u64));
};

extern struct ibtrs_srv_params ibtrs_srv_params;
extern struct workqueue_struct *ibtrs_srv_path_wq;
extern struct workqueue_struct *ibtrs_srv_session_wq;
extern struct workqueue_struct *ibtrs_srv_request_wq;
extern struct kset *ibtrs_srv_kset;

/* Each carrier has places of its own, so that strangers on one network cannot close the other. */
static inline unsigned int *ibtrs_srv_half_open(struct ibtrs_srv_listener *listener,
						const struct ibtrs_route *route)
{
	return &listener->nr_half_open[ibtrs_addr_is_tcp(&route->src)];
}

/* An id admits a path, so the time that a comparison takes must say nothing about it. */
static inline bool ibtrs_srv_ids_equal(const u8 *a, const u8 *b)
{
	unsigned int i;
	u8 difference = 0;

	for (i = 0; i < IBTRS_ID_SIZE; i++)
		difference |= a[i] ^ b[i];
	return !difference;
}

static inline bool ibtrs_srv_lends(const struct ibtrs_srv_session *session)
{
	return session->listener->config.ops->lend;
}

/* session.c */
enum ibtrs_verdict ibtrs_srv_session_new(const struct ibtrs_srv_path *path,
					 struct ibtrs_srv_session **result);
void ibtrs_srv_session_release(struct kobject *kobj);
void ibtrs_srv_session_review(struct ibtrs_srv_session *session);

/* refusals.c */
void ibtrs_srv_note_refusal(const union ibtrs_addr *src, enum ibtrs_verdict verdict,
			    const char *why);
int ibtrs_srv_refusals_module_init(void);
void ibtrs_srv_refusals_module_exit(void);

/* sysfs.c */
void ibtrs_srv_announce_path_fault(struct ibtrs_srv_session *session);
void ibtrs_srv_tell_path_fault(struct work_struct *work);
extern const struct kobj_type ibtrs_srv_session_type;
extern const struct kobj_type ibtrs_srv_path_type;
extern const struct kset_uevent_ops ibtrs_srv_uevent_ops;

#endif
