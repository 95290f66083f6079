/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The block client: mapped devices, and the sessions that they share.
 *
 * Lock order: session->map_mutex, device->mutex, the transport's own, session->lock. I/O takes none
 * of this module's while its device has a handle.
 */
#ifndef IBNBD_DEVICE_H
#define IBNBD_DEVICE_H

#include <linux/kobject.h>
#include <linux/sizes.h>

#include <ibtrs/client.h>
#include <ibtrs/text.h>

#include "block/condition.h"
#include "compat/block.h"
#include "wire/ballot.h"
#include "wire/reservation.h"
#include "wire/rnbd.h"

#define IBNBD_REMOVED		"the export was removed"
#define IBNBD_NO_KEY		"this host has no key; \"ibtrsctl key show\" makes and loads one"
#define IBNBD_DISCOVERED_SIZE	SZ_2M
#define IBNBD_SLOW_JIFFIES	HZ	/* I/O that is this old has the state work look at it */

struct ibnbd_device;
struct ibnbd_vote;

/* To a QUERY or an OPEN. Of a refusal there is at most the fault. */
struct ibnbd_answer {
	struct ibnbd_info info;
	struct ibnbd_health health;
};

/* What devices say to a server, which follows from their session's protocol. */
struct ibnbd_protocol_ops {
	const char *name;
	enum ibtrs_protocol protocol;
	u32 answer_size;
	void (*put_io)(struct ibtrs_cursor *out, const struct ibnbd_head *head,
		       const struct ibnbd_range *range);
	/* Set the tag's header from device->call. */
	void (*put_call)(struct ibtrs_clt_tag *tag, const struct ibnbd_device *device);
	/* @result is the size of the answer to a QUERY or an OPEN, or an errno. */
	int (*take_answer)(struct ibnbd_device *device, int result, struct ibnbd_answer *answer);
	/* Whether a device that has lost its handle must not go on. Under session->lock. */
	bool (*objects)(struct ibnbd_device *device, const struct ibnbd_info *offer,
			struct ibnbd_fault *why);
};

struct ibnbd_session {
	char name[IBTRS_NAME_SIZE];
	const struct ibnbd_protocol_ops *ops;
	u16 port;
	u16 tcp_port;
	unsigned int poll_queues;
	struct ibtrs_clt_session *transport;
	struct kobject *dir;
	struct ibtrs_clt_group calls;
	wait_queue_head_t changed;	/* the session did, or one of its devices */
	atomic64_t last_handle;
	struct mutex map_mutex;		/* held for a whole map */

	/* Under the mutex of the list of sessions. */
	struct list_head entry;
	unsigned int users;		/* mapped devices and maps in progress; 0 while it closes */

	spinlock_t lock;		/* guards the rest; taken with softirqs off */
	bool up;
	bool closing;
	u64 resets;
	struct list_head devices;	/* also unmapped ones, until their handles are closed */
	unsigned int nr_devices;	/* also read without the lock */
	struct list_head callers;	/* devices that wait for a reserved tag */
};

/* device_state.c says what these mean. */
enum ibnbd_state {
	IBNBD_WAITING,
	IBNBD_RUNNING,
	IBNBD_STALLED,
	IBNBD_UNREACHABLE,
	IBNBD_FAILED,
};

/* What a device is to a mirror. leg.c says more. */
enum ibnbd_role {
	IBNBD_NO_LEG,
	IBNBD_DETACHED,			/* all of its I/O fails */
	IBNBD_ATTACHED,			/* none does */
	IBNBD_SOLE,			/* only the read of a bad sector does */
};

struct ibnbd_leg {
	enum ibnbd_role role;		/* changes under the device's mutex and session->lock */
	int error;			/* of its last request that failed; under session->lock */
	unsigned long failed_at;

	/* Under the lock in leg.c. */
	struct list_head entry;
	char mirror[IBTRS_NAME_SIZE];
	bool is_lost;
};

/* A device's one QUERY, OPEN, CLOSE, VOTE or BALLOT. */
struct ibnbd_call {
	struct ibnbd_head head;		/* its op is 0 if there is no call */
	u64 resets;			/* the session's, when it was made */
	unsigned int changes;		/* the device's */
	struct scatterlist sg;
	void *answer;
	struct ibnbd_answer decoded;
	int result;			/* the answer's size or an errno; under session->lock */
};

struct ibnbd_device {
	struct kobject kobj;		/* counted by its map, its session and each opener */
	struct ibnbd_session *session;	/* valid until it is unmapped */
	char session_name[IBTRS_NAME_SIZE];
	char export[RNBD_PATH_SIZE];	/* a name, or for RNBD a path */
	char link_name[RNBD_PATH_SIZE];	/* the same with ! for /, as sysfs has it */
	char wwid[IBNBD_WWID_SIZE];	/* as first opened */
	bool writable;
	struct ibnbd_caller caller;	/* how its host presents itself */
	struct ibnbd_condition condition;
	struct ibtrs_clt_group io;
	atomic_t nr_tags;		/* that its I/O holds */
	struct ibnbd_leg leg;
	struct mutex pr_mutex;		/* the server takes one call on reservations at a time */

	/* Settings, each read and written whole. */
	int no_path_timeout_s;
	int stall_timeout_s;
	int io_timeout_s;		/* 0 for none */

	/* Made by the map, and taken apart by the unmap. */
	int number;
	refcount_t number_users;	/* the map, and each opener */
	struct ibtrs_clt_limits transport;
	struct blk_mq_tag_set tag_set;
	struct gendisk *disk;
	struct work_struct adder;
	struct completion added;
	int add_result;
	bool disk_added;
	atomic_t openers;		/* negative once nobody may open it */

	/* A write is unflushed while its epoch is later than the last finished flush's. */
	bool sends_flushes;
	atomic64_t epoch;
	atomic64_t written_epoch;
	atomic64_t flushed_epoch;

	struct mutex mutex;		/* guards the group below; the state work runs under it */
	struct delayed_work state_work;
	struct ibnbd_call call;
	struct ibnbd_vote *vote;	/* NULL until its first */
	struct ibnbd_info info;		/* as last opened */
	struct ibnbd_info offer;	/* as last queried */
	u64 writer;			/* its token, by which a server knows it again */
	u64 last_handle;		/* which the server may still have open; notices read it */
	unsigned int changes_seen;
	bool offer_accepted;
	bool pausing;
	unsigned long retry_at;
	unsigned int retry_ms;
	struct ibnbd_fault told;	/* the server's last refusal, or word on its disk */
	bool disk_was_away;		/* since its last handle */
	bool disk_read_only;
	bool is_limited;		/* its export is */
	bool made_read_only;		/* what the gendisk was last told of that */
	bool timed_out;			/* its I/O fails until it has a new handle */
	bool reason_logged;
	unsigned long since;		/* it last gained or lost its connection, or was limited */
	unsigned long excused;		/* a bit for each cause that it was revived from */
	bool published;
	bool unmapped;
	int error;			/* 0 unless it has failed */
	struct ibnbd_fault failure;
	bool ever_opened;		/* these two are also read without the mutex */
	enum ibnbd_state state;

	/* Under session->lock. */
	struct list_head entry;
	struct list_head caller_entry;
	struct list_head held;		/* requests that wait for a handle or the gate */
	u64 handle;			/* for I/O, or 0; also read without the lock */
	u64 rnbd_handle;		/* the last, until another device is given its id */
	u64 opened_in;			/* session->resets at the time */
	bool gated;			/* I/O must not use that handle; read likewise */
	bool refuses_io;
	bool writes_in_doubt;
	bool server_flushed;
	unsigned int changes;		/* how many the server has announced */
	bool claimed;			/* by whoever unmaps it */
};

extern const struct ibnbd_protocol_ops ibnbd_native_ops;
extern const struct ibnbd_protocol_ops ibnbd_rnbd_ops;
extern struct workqueue_struct *ibnbd_clt_wq;
extern struct kset *ibnbd_clt_kset;
extern struct kobject *ibnbd_devices_dir;

static inline void ibnbd_kick(struct ibnbd_device *device)
{
	mod_delayed_work(ibnbd_clt_wq, &device->state_work, 0);
}

static inline bool ibnbd_is_connected(enum ibnbd_state state)
{
	return state == IBNBD_RUNNING || state == IBNBD_STALLED;
}

static inline bool ibnbd_is_attached(const struct ibnbd_device *device)
{
	return READ_ONCE(device->leg.role) >= IBNBD_ATTACHED;
}

static inline bool ibnbd_is_vote(u16 op)
{
	return op == IBNBD_OP_VOTE || op == IBNBD_OP_BALLOT;
}

static inline bool ibnbd_has_waited(const struct ibnbd_device *device, unsigned long timeout)
{
	return time_after_eq(jiffies, device->since + timeout);
}

static inline bool ibnbd_is_excused(const struct ibnbd_device *device, enum ibnbd_cause cause)
{
	return test_bit(cause, &device->excused);
}

/* What map_device or discover was given. */
struct ibnbd_map_options {
	char session[IBTRS_NAME_SIZE];
	char export[RNBD_PATH_SIZE];
	struct ibtrs_route routes[IBTRS_MAX_PATHS];
	unsigned int nr_routes;
	bool writable;
	bool force;
	const struct ibnbd_protocol_ops *ops;	/* NULL if it was left out */
	int port;			/* 0 if it was */
	int tcp_port;			/* likewise */
	int tos;			/* -1 if it was */
	int poll_queues;		/* likewise */
	struct ibtrs_security security;
	bool protect_given;
};

/* session.c */
void ibnbd_describe_paths(const struct ibnbd_map_options *options, struct ibtrs_clt_config *config);
struct ibnbd_session *ibnbd_session_get(const struct ibnbd_map_options *options, bool *is_new);
void ibnbd_session_hold(struct ibnbd_session *session);
void ibnbd_session_put(struct ibnbd_session *session);
void ibnbd_session_count_devices(struct ibnbd_session *session);
struct ibnbd_device *ibnbd_claim_any_device(void);

/* handle.c */
void ibnbd_state_work(struct work_struct *work);

/* device_state.c */
void ibnbd_init_state(struct ibnbd_device *device);
long ibnbd_review_state(struct ibnbd_device *device);
void ibnbd_note_handle(struct ibnbd_device *device);
void ibnbd_fail(struct ibnbd_device *device, int err, const struct ibnbd_fault *fault);
void ibnbd_forget_failure(struct ibnbd_device *device);

/* resume.c */
bool ibnbd_geometry_objects(const struct ibnbd_device *device, const struct ibnbd_info *offer,
			    struct ibnbd_fault *why);
bool ibnbd_history_objects(struct ibnbd_device *device, const struct ibnbd_info *offer,
			   struct ibnbd_fault *why);

/* revive.c */
int ibnbd_revive(struct ibnbd_device *device);

/* leg.c */
bool ibnbd_leg_keeps(struct ibnbd_device *device, struct request *request, blk_status_t status);
bool ibnbd_leg_has_fault(struct ibnbd_device *device, struct ibnbd_fault *fault);
long ibnbd_leg_review(struct ibnbd_device *device);
void ibnbd_leg_set_role(struct ibnbd_device *device, enum ibnbd_role role, const char *mirror);
int ibnbd_leg_take(struct ibnbd_device *device, char *text);
ssize_t ibnbd_leg_show(struct ibnbd_device *device, char *buf);

/* vote.c */
bool ibnbd_vote_start(struct ibnbd_device *device);
void ibnbd_vote_finish(struct ibnbd_device *device, enum ibnbd_op op, int result);
int ibnbd_vote_take(struct ibnbd_device *device, char *text);
ssize_t ibnbd_vote_show(struct ibnbd_device *device, char *buf);

/* main.c */
void ibnbd_identify_host(struct ibnbd_caller *caller);

/* call.c */
void ibnbd_call_start(struct ibnbd_device *device, enum ibnbd_op op, u64 handle);
int ibnbd_call_finish(struct ibnbd_device *device);

/* io.c */
extern const struct blk_mq_ops ibnbd_mq_ops;
extern const unsigned int ibnbd_command_size;
unsigned long ibnbd_oldest_io(struct ibnbd_device *device);
void ibnbd_lose_handle(struct ibnbd_device *device, u64 handle);
void ibnbd_resume_io(struct ibnbd_device *device);
void ibnbd_gate_io(struct ibnbd_device *device, bool gated);
void ibnbd_abort_io(struct ibnbd_device *device);
int ibnbd_execute_pr(struct gendisk *disk, const struct ibnbd_pr_change *change, void *answer);

/* reservation.c */
extern const struct pr_ops ibnbd_pr_ops;

/* disk.c */
int ibnbd_disk_add(struct ibnbd_device *device);
void ibnbd_disk_remove(struct ibnbd_device *device);
void ibnbd_disk_update(struct ibnbd_device *device);
void ibnbd_disk_forget_cache(struct ibnbd_device *device);
unsigned int ibnbd_disk_openers(struct ibnbd_device *device);
bool ibnbd_disk_is_shut(const struct ibnbd_device *device);
bool ibnbd_disk_is_unused_for_good(struct ibnbd_device *device);
bool ibnbd_disk_shut(struct ibnbd_device *device, bool force);

/* map.c */
int ibnbd_map(const struct ibnbd_map_options *options);
bool ibnbd_claim(struct ibnbd_device *device);
void ibnbd_unmap(struct ibnbd_device *device);
void ibnbd_device_release(struct kobject *kobj);

/* discover.c */
ssize_t ibnbd_discover(const struct ibnbd_map_options *options, char *text);

/* device_sysfs.c */
extern const struct kobj_type ibnbd_device_type;
extern const struct kset_uevent_ops ibnbd_uevent_ops;

/* sysfs.c */
int ibnbd_clt_sysfs_init(void);
void ibnbd_clt_sysfs_stop(void);
void ibnbd_clt_sysfs_exit(void);

#endif
