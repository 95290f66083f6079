/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IBTRS_CLIENT_PATH_H
#define IBTRS_CLIENT_PATH_H

#include "link.h"
#include "path_table.h"

/* What sysfs shows of a path's last attempt. */
struct ibtrs_clt_path_report {
	union ibtrs_addr src;
	char hca_name[IBTRS_HCA_NAME_SIZE];
	u32 hca_port;
	int error;
	char reason[IBTRS_REASON_SIZE];
};

struct ibtrs_clt_path {
	struct kobject kobj;
	struct ibtrs_clt_session *session;	/* counted */
	unsigned int index;
	struct ibtrs_route route;		/* its source is under session->lock */
	u8 id[IBTRS_ID_SIZE];

	struct ibtrs_stats __percpu *stats;
	struct ibtrs_clt_stats __percpu *io_stats;
	bool timed;
	u8 priority;
	atomic_t reconnects;
	atomic_t failed_reconnects;

	struct task_struct *connector;
	wait_queue_head_t connect_wanted;
	struct ibtrs_clt_link *to_connect;

	/* The state machine's own. Others only read the state and the standby. */
	struct work_struct work;
	struct timer_list pause;
	enum ibtrs_clt_path_state state;
	enum ibtrs_clt_standby standby;
	unsigned int strikes;			/* failures that count against it */
	struct ibtrs_clt_link *link;
	struct ibtrs_clt_link *extension;	/* others may see whether there is one */
	struct ibtrs_clt_link *spent_extension;	/* release_work's, while that is queued */
	struct work_struct release_work;
	u64 generation;
	u64 incarnation;			/* of the session that it last joined */
	unsigned int retries;			/* since it was last up, or told to connect */

	/* Under session->lock. */
	enum ibtrs_clt_path_event order;
	bool waits_to_connect;
	bool claimed;				/* by whoever removes it */
	unsigned int failures;			/* counted like retries */
	struct ibtrs_clt_path_report report;
};

/* path.c */
void ibtrs_clt_path_release(struct kobject *kobj);
struct ibtrs_route ibtrs_clt_path_route(struct ibtrs_clt_path *path);
int ibtrs_clt_path_set_source(struct ibtrs_clt_path *path, const union ibtrs_addr *src);
bool ibtrs_clt_path_has_twin(struct ibtrs_clt_path *path);
bool ibtrs_clt_path_claim(struct ibtrs_clt_path *path);
void ibtrs_clt_path_remove(struct ibtrs_clt_path *path);
void ibtrs_clt_remove_paths(struct ibtrs_clt_session *session);

/* path_state.c */
void ibtrs_clt_path_init_state(struct ibtrs_clt_path *path);
void ibtrs_clt_path_kick(struct ibtrs_clt_path *path);
void ibtrs_clt_path_order(struct ibtrs_clt_path *path, enum ibtrs_clt_path_event order);
const char *ibtrs_clt_path_state_name(enum ibtrs_clt_path_state state);

/* serialise.c */
bool ibtrs_clt_lock_connect(struct ibtrs_clt_path *path);
void ibtrs_clt_unlock_connect(struct ibtrs_clt_path *path);

/* path_sysfs.c */
extern const struct kobj_type ibtrs_clt_path_type;

static inline struct ibtrs_clt_path *ibtrs_clt_path_of(const struct kobject *kobj)
{
	return container_of(kobj, struct ibtrs_clt_path, kobj);
}

static inline const char *ibtrs_clt_path_name(const struct ibtrs_clt_path *path)
{
	return kobject_name(&path->kobj);
}

static inline bool ibtrs_clt_path_connected(const struct ibtrs_clt_path *path)
{
	return READ_ONCE(path->state) == IBTRS_CLT_CONNECTED;
}

/* Whether an attempt has failed on something that the server's operator decides. */
static inline bool ibtrs_clt_is_denial(int err)
{
	return err == -EACCES || err == -EDQUOT || err == -EBADE || err == -EKEYREJECTED ||
	       err == -ENOPROTOOPT;
}

static inline bool ibtrs_clt_path_is_trying(const struct ibtrs_clt_path *path)
{
	enum ibtrs_clt_path_state state = READ_ONCE(path->state);

	return state == IBTRS_CLT_CONNECTING || state == IBTRS_CLT_RECONNECTING;
}

#endif
