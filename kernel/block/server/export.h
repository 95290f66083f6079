/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The block server: exports, the disks behind them, and the opens that sessions have on them.
 *
 * One mutex guards them all. It is never held across I/O or the removal of a sysfs file, and the
 * data path does not take it. An export's disk is closed or replaced only while it has no open.
 */
#ifndef IBNBD_EXPORT_H
#define IBNBD_EXPORT_H

#include <linux/llist.h>
#include <linux/percpu-refcount.h>
#include <linux/sched/signal.h>
#include <linux/xarray.h>

#include <ibtrs/allow.h>
#include <ibtrs/server.h>
#include <ibtrs/text.h>

#include "block/condition.h"
#include "compat/block.h"
#include "record.h"
#include "reservation_rules.h"
#include "stats.h"
#include "throttle.h"

#define IBNBD_SESSION_NAME_SIZE	(IBTRS_NAME_SIZE + sizeof("@12345678"))
#define IBNBD_MAX_OPENS		4096	/* in a session */
#define IBNBD_SHOWN_JIFFIES	(60 * HZ)	/* how long a past event stays in the state */

enum ibnbd_presence {
	IBNBD_PRESENT,
	IBNBD_MISSING,
	IBNBD_REPLACED,			/* the device is there, and holds another disk */
};

enum ibnbd_disk_error {
	IBNBD_IO_ERROR,
	IBNBD_MEDIA_ERROR,
	IBNBD_NO_SPACE,
	IBNBD_NR_DISK_ERRORS
};

/* What an open is to the mirror that its export belongs to. */
enum ibnbd_standing {
	IBNBD_NO_MIRROR,
	IBNBD_MIRROR_STRANGER,
	IBNBD_MIRROR_OWNER,
};

/* An export's I/O on one CPU. */
struct ibnbd_lane {
	long in_flight[2];		/* by epoch; only the sum over all lanes means anything */
	struct work_struct worker;	/* for those that wait */
	spinlock_t lock;		/* guards the rest */
	bool busy;			/* somebody is in the disk's driver, or the worker is due */
	struct bio_list waiting;
};

/* What is known of the disk behind an export. */
struct ibnbd_backing {
	struct ibtrs_bdev disk;
	struct ibnbd_lane __percpu *lanes;
	unsigned int epoch;		/* that new I/O counts in */
	struct llist_head suspects;	/* failed I/O, which may be the first sign of a removal */
	u64 errors_trusted_until;	/* in jiffies, like every u64 time here */
	atomic_long_t errors[IBNBD_NR_DISK_ERRORS];
	unsigned long refused_ops;	/* a bit for each enum ibnbd_op */

	/* The watcher's own. */
	struct llist_node *old_suspects;
	u64 suspected_since;
	u64 epoch_began;
	long errors_seen[IBNBD_NR_DISK_ERRORS];

	/* Under ibnbd_srv_mutex. */
	bool is_open;
	enum ibnbd_presence presence;
	char name[BDEVNAME_SIZE];	/* the kernel's, or empty while it is away */
	struct ibnbd_info info;		/* as last seen; the data path reads the identity */
	bool read_only;
	bool stalled;
	bool was_blank;			/* when it was opened, as user space says */
	unsigned long written_then;	/* in sectors, by the disk's own count */
	struct ibnbd_info usual;	/* the most that it has offered since the last rescan */
	u64 error_shown_until[IBNBD_NR_DISK_ERRORS];
};

struct ibnbd_export {
	struct kobject kobj;
	char name[IBTRS_NAME_SIZE];
	char *device;
	char *file;			/* behind a loop device, as user space says; or NULL */
	char disk_id[IBNBD_WWID_SIZE];	/* by which user space finds the disk; may be empty */
	char wwid[IBNBD_WWID_SIZE];
	const char *wwid_source;
	bool wwid_is_disks;
	bool rtrs;
	bool starts_with_tcp;
	u64 instance;			/* tells it from an earlier export of its name */
	u64 serial;			/* rises with each export */

	/* Settings, each read and written whole. */
	bool never_taken_over;
	int stall_timeout_s;

	struct ibtrs_srv_account *account;
	struct ibnbd_backing backing;
	struct ibnbd_throttle throttle;
	struct ibnbd_record record;
	struct ibnbd_condition condition;
	struct delayed_work watcher;

	/* Under ibnbd_srv_mutex. */
	struct list_head entry;
	bool writable;			/* these two are also read without it */
	bool shared;
	bool was_writable;		/* ever, so the disk may need a flush */
	bool removed;
	bool unlisted;			/* its folder is gone */
	bool settled;			/* flushed, for its removal or the shutdown */
	bool flush_failed;
	bool retired;			/* its disk is closed for good */
	bool must_announce;
	u16 cause_announced;
	struct ibtrs_allow *allow;
	struct ibtrs_key_list *keys;	/* NULL if it asks for none */
	enum ibtrs_protection least_protection;
	bool tcp;			/* changes only in ibnbd_export_set_tcp() */
	struct list_head opens;
	struct ibnbd_ownership ownership;
	u64 holder_peer;		/* the token of the holder's last session, and its handle */
	u64 holder_handle;
	u64 held_until;			/* for a holder that has no open */
	struct ibnbd_fault cut_off;	/* a client that waits to be allowed again */
	u64 cut_off_until;
	struct ibnbd_fault ousted;	/* the last client that was made to give it up */
	u64 ousted_until;
	struct ibnbd_stats past_stats;	/* of the opens that have ended */
};

struct ibnbd_attach_options {
	const char *device;
	const char *disk_id;		/* as user space has read it from the device, or empty */
	bool force;			/* the operator vouches for a disk that has no id */
};

/* A session's private area. */
struct ibnbd_peer {
	struct ibtrs_srv_session *session;
	struct xarray opens;		/* by handle; read under RCU */
	u64 token;			/* random; also the writer of a client that brings none */

	/* Under ibnbd_srv_mutex. */
	struct list_head entry;
	struct ibtrs_security security;
	unsigned int nr_opens;
	u64 written;			/* see ibnbd_export_mark() */
	u64 lost;			/* those of them whose disk has been away since */
	u64 refused[8];			/* tells a device that is only trying again */
	unsigned int nr_sources;
	union ibtrs_addr sources[IBTRS_MAX_PATHS];	/* of the paths that last tried to join */
};

/* A call that names an export, and why it is refused. */
struct ibnbd_srv_call {
	struct ibnbd_peer *peer;
	struct ibnbd_head head;
	struct ibnbd_open wish;
	struct ibnbd_caller caller;
	struct ibnbd_fault refusal;
};

struct ibnbd_srv_open {
	struct percpu_ref io;
	struct ibnbd_export *export;
	u64 handle;
	u64 token;			/* the client device's */
	bool writes;
	bool recorded;			/* until then a writer's handle is of no use */
	bool no_flushes;
	bool by_device;			/* an RNBD client named the device, not the export */
	struct ibnbd_caller caller;
	char session[IBNBD_SESSION_NAME_SIZE];
	char hostname[IBNBD_HOSTNAME_SIZE];
	struct work_struct drained;
	struct ibnbd_stats __percpu *stats;
	struct ibnbd_backlog backlog;

	/* Under ibnbd_srv_mutex. */
	struct list_head entry;
	struct ibnbd_peer *peer;	/* NULL once revoked. It stays listed until its I/O ends. */
	enum ibnbd_pr_rights rights;	/* these two are also read without it */
	enum ibnbd_standing standing;
	bool in_reservation_call;
};

/* A request's private area, while it is I/O. It has a reference to its open. */
struct ibnbd_srv_io {
	struct ibtrs_srv_request *request;
	struct ibnbd_srv_open *open;
	union {
		struct list_head entry;	/* while it waits for the limits */
		u64 started;		/* while it is in the disk */
		struct llist_node node;	/* while it is a suspect */
	};
	u64 sector;
	u32 sectors;
	int error;
	u16 op;
	u16 flags;
	u16 epoch;
};

extern struct mutex ibnbd_srv_mutex;
extern struct wait_queue_head ibnbd_srv_changed;	/* an open, a disk or a record has */
extern bool ibnbd_srv_shutting_down;			/* under the mutex */
extern struct workqueue_struct *ibnbd_srv_wq;
extern struct workqueue_struct *ibnbd_srv_io_wq;
extern struct kset *ibnbd_srv_kset;

/* Sleep until @condition holds under the mutex, which is held before and afterwards. */
#define ibnbd_srv_wait(condition, timeout, interruptible) ({				\
	long left_ = (timeout);								\
	DEFINE_WAIT_FUNC(wait_, woken_wake_function);					\
											\
	add_wait_queue(&ibnbd_srv_changed, &wait_);					\
	while (!(condition) && left_ && !((interruptible) && signal_pending(current))) {	\
		mutex_unlock(&ibnbd_srv_mutex);						\
		left_ = wait_woken(&wait_, (interruptible) ? TASK_INTERRUPTIBLE : TASK_IDLE,	\
				   left_);						\
		mutex_lock(&ibnbd_srv_mutex);						\
	}										\
	remove_wait_queue(&ibnbd_srv_changed, &wait_);					\
	(condition);									\
})

static inline struct ibnbd_export *export_of(const struct kobject *kobj)
{
	return container_of(kobj, struct ibnbd_export, kobj);
}

static inline enum ibtrs_dir ibnbd_direction_of(u16 op)
{
	return op == IBNBD_OP_READ ? IBTRS_READ : IBTRS_WRITE;
}

static inline bool ibnbd_speaks_native(const struct ibnbd_peer *peer)
{
	return ibtrs_srv_speaks(peer->session) == IBTRS_PROTOCOL_NATIVE;
}

/* A set of exports in one word, which now and then takes one for another. */
static inline u64 ibnbd_export_mark(const struct ibnbd_export *export)
{
	return BIT_ULL(export->instance >> 58);
}

/* Have the watcher run now. From any context, while the export has an open or is not unlisted. */
static inline void ibnbd_export_kick(struct ibnbd_export *export)
{
	mod_delayed_work(ibnbd_srv_wq, &export->watcher, 0);
}

/* export.c */
int ibnbd_exports_init(void);
void ibnbd_exports_exit(void);
struct ibnbd_export *ibnbd_export_new(void);
void ibnbd_export_release(struct kobject *kobj);
int ibnbd_export_add(struct ibnbd_export *export);
int ibnbd_export_claim(struct ibnbd_export *export, bool force);
void ibnbd_export_remove(struct ibnbd_export *export, bool force);
struct ibnbd_export *ibnbd_export_find(const char *name);
struct ibnbd_export *ibnbd_export_after(struct ibnbd_export *export);
u64 ibnbd_exports_settle(long timeout);
void ibnbd_export_describe(const struct ibnbd_export *export, struct ibnbd_info *info);

/* backing.c */
void ibnbd_backing_module_init(void);
int ibnbd_backing_open(struct ibnbd_export *export);
int ibnbd_backing_attach(struct ibnbd_export *export, const struct ibnbd_attach_options *options);
int ibnbd_backing_claim(struct ibnbd_export *export);
int ibnbd_backing_unclaim(struct ibnbd_export *export);
bool ibnbd_backing_is_gone(const struct ibnbd_backing *backing);
bool ibnbd_backing_is_blank(const struct ibnbd_backing *backing);
void ibnbd_backing_check_wwid(struct ibnbd_export *export);
void ibnbd_backing_look(struct ibnbd_export *export);

/* health.c */
void ibnbd_health_tick(struct ibnbd_export *export);
void ibnbd_health_describe(const struct ibnbd_export *export, struct ibnbd_health *health);
void ibnbd_health_review(struct ibnbd_export *export);
void ibnbd_health_forgive(struct ibnbd_export *export);
void ibnbd_export_announce(struct ibnbd_export *export);

/* submit.c */
int ibnbd_srv_submit_init(void);
void ibnbd_srv_submit_exit(void);
struct ibnbd_lane __percpu *ibnbd_srv_alloc_lanes(void);
void ibnbd_srv_submit(struct ibnbd_srv_io *io);
void ibnbd_srv_judge_suspects(struct ibnbd_export *export);

/* export_sysfs.c */
extern const struct kobj_type ibnbd_export_type;
int ibnbd_check_absolute(const char *key, const char *value);
int ibnbd_parse_takeover(char *value, void *result);

/* sysfs.c */
int ibnbd_srv_sysfs_init(void);
void ibnbd_srv_sysfs_stop(void);
void ibnbd_srv_sysfs_exit(void);

/* open.c */
int ibnbd_srv_open_export(struct ibnbd_srv_call *call, struct ibnbd_export *export);
int ibnbd_srv_query(struct ibnbd_srv_call *call, struct ibnbd_info *info,
		    struct ibnbd_health *health);
void ibnbd_srv_close_open(struct ibnbd_srv_open *open);
void ibnbd_srv_revoke(struct ibnbd_srv_open *open, const char *why);
void ibnbd_srv_revoke_all(struct ibnbd_export *export, const char *why);
void ibnbd_srv_close_handle(struct ibnbd_peer *peer, u64 handle);
int ibnbd_srv_announce(struct ibnbd_export *export);
int ibnbd_srv_peer_begin(struct ibtrs_srv_session *session);
void ibnbd_srv_peer_end(struct ibtrs_srv_session *session);
void ibnbd_srv_note_lost_cache(const struct ibnbd_export *export);
void ibnbd_srv_shut_down(void);

/* admission.c */
bool ibnbd_allows(const union ibtrs_addr *src, const void *export);
enum ibnbd_cause ibnbd_distrusts(const struct ibnbd_export *export,
				 const struct ibtrs_security *security);
bool ibnbd_may_use(struct ibnbd_peer *peer, const struct ibnbd_export *export);
int ibnbd_srv_screen(struct ibtrs_srv_session *session, const union ibtrs_addr *src,
		     const struct ibtrs_security *security, char why[IBTRS_SRV_WHY_SIZE]);
int ibnbd_srv_check_caller(struct ibnbd_srv_call *call, struct ibnbd_export *export);
int ibnbd_srv_check_access(struct ibnbd_srv_call *call, struct ibnbd_export *export);
void ibnbd_srv_restrict(struct ibnbd_peer *peer, struct ibnbd_export *export);
void ibnbd_srv_enforce_allow(struct ibnbd_export *export);
void ibnbd_srv_note_refusal(const struct ibnbd_srv_call *call, struct ibnbd_export *export);
void ibnbd_srv_note_success(const struct ibnbd_srv_call *call);
int ibnbd_srv_show_refusals(char *buf);

/* tcp.c, without the mutex. */
void ibnbd_srv_tcp_use(struct ibtrs_srv_listener *listener);
int ibnbd_export_set_tcp(struct ibnbd_export *export, bool tcp);

/* listing.c */
size_t ibnbd_srv_list(struct ibnbd_peer *peer, u64 from, void *page);

/* writer.c, all but the last under the mutex. */
void ibnbd_writer_identify(struct ibnbd_srv_call *call);
void ibnbd_writer_follow_key(struct ibnbd_srv_open *open);
int ibnbd_writer_make_way(struct ibnbd_srv_call *call, struct ibnbd_export *export);
void ibnbd_writer_depose(struct ibnbd_export *export);
void ibnbd_writer_note(const struct ibnbd_srv_open *open);
void ibnbd_writer_release(const struct ibnbd_peer *peer, u64 handle);
void ibnbd_writer_start_lease(struct ibnbd_export *export, const struct ibnbd_peer *peer);
bool ibnbd_writer_is_evicted(const struct ibnbd_export *export, u64 token);
int ibnbd_writer_evict(struct ibnbd_export *export, const char *client);

/* mode.c */
bool ibnbd_await_barred_writes(struct ibnbd_export *export, const struct ibnbd_srv_open *caller);
int ibnbd_export_set_access(struct ibnbd_export *export, bool writable);
int ibnbd_export_set_shared(struct ibnbd_export *export, bool shared);

/* reservation.c, under the mutex. */
void ibnbd_reservation_judge(struct ibnbd_srv_open *open);
int ibnbd_reservation_change(struct ibnbd_srv_open *open, const struct ibnbd_pr_change *change);
int ibnbd_reservation_read(struct ibnbd_srv_open *open, struct ibnbd_pr_status *status);
void ibnbd_reservation_follow_host(struct ibnbd_export *export, u64 was, u64 is);
void ibnbd_reservation_forget(struct ibnbd_export *export);
const char *ibnbd_reservation_type(struct ibnbd_export *export);
int ibnbd_reservation_show_registrants(struct ibnbd_export *export, char *buf);

/* ballot.c, all but the first under the mutex. */
void ibnbd_srv_serve_ballot(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
			    const struct ibnbd_head *head, struct ibtrs_cursor *in);
void ibnbd_ballot_judge(struct ibnbd_srv_open *open);
int ibnbd_ballot_show(const struct ibnbd_export *export, char *buf);
int ibnbd_ballot_forget(struct ibnbd_export *export);

/* serve.c */
int ibnbd_srv_check_rights(const struct ibnbd_srv_io *io);
void ibnbd_srv_start_io(struct ibnbd_srv_io *io);
void ibnbd_srv_refuse_io(struct ibnbd_srv_io *io, int err);
void ibnbd_srv_serve(struct ibtrs_srv_session *session, struct ibtrs_srv_batch *batch);
void ibnbd_srv_serve_io(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
			const struct ibnbd_head *head, const struct ibnbd_range *range);
struct ibtrs_srv_account *ibnbd_srv_account(struct ibtrs_srv_session *session,
					    const struct ibtrs_srv_request *request);

/* block/rnbd/server.c */
int ibnbd_srv_admit_rtrs(const union ibtrs_addr *src);
void ibnbd_srv_serve_rnbd(struct ibnbd_peer *peer, struct ibtrs_srv_request *request);

#endif
