/* SPDX-License-Identifier: GPL-2.0 */
/* How an export or a mapped device is doing, as its state and cause files and its uevents say. */
#ifndef IBNBD_CONDITION_H
#define IBNBD_CONDITION_H

#include <linux/kobject.h>
#include <linux/spinlock.h>

#include "wire/block.h"

struct ibnbd_condition {
	spinlock_t lock;		/* guards the rest; taken last, and only by tasks */
	const char *state;
	struct ibnbd_fault fault;	/* its reason may be empty */
};

static inline const char *ibnbd_cause_name(enum ibnbd_cause cause)
{
	static const char *const names[IBNBD_NR_CAUSES] = {
		[IBNBD_CAUSE_NONE]		= "none",
		[IBNBD_CAUSE_OTHER]		= "other",
		[IBNBD_CAUSE_NO_PATH]		= "no_path",
		[IBNBD_CAUSE_NO_EXPORT]		= "no_export",
		[IBNBD_CAUSE_REMOVED]		= "removed",
		[IBNBD_CAUSE_STALLED]		= "stalled",
		[IBNBD_CAUSE_MISSING]		= "missing",
		[IBNBD_CAUSE_ANOTHER_DISK]	= "another_disk",
		[IBNBD_CAUSE_SHRUNK]		= "shrunk",
		[IBNBD_CAUSE_BLOCK_SIZE]	= "block_size",
		[IBNBD_CAUSE_READ_ONLY]		= "read_only",
		[IBNBD_CAUSE_UNSUPPORTED]	= "unsupported",
		[IBNBD_CAUSE_MEDIA_ERROR]	= "media_error",
		[IBNBD_CAUSE_NO_SPACE]		= "no_space",
		[IBNBD_CAUSE_NOT_ALLOWED]	= "not_allowed",
		[IBNBD_CAUSE_HELD]		= "held",
		[IBNBD_CAUSE_LEASE]		= "lease",
		[IBNBD_CAUSE_DRAINING]		= "draining",
		[IBNBD_CAUSE_ANOTHER_WRITER]	= "another_writer",
		[IBNBD_CAUSE_LOST_WRITES]	= "lost_writes",
		[IBNBD_CAUSE_EVICTED]		= "evicted",
		[IBNBD_CAUSE_RECORD]		= "record",
		[IBNBD_CAUSE_TOO_MANY]		= "too_many",
		[IBNBD_CAUSE_IO_ERROR]		= "io_error",
		[IBNBD_CAUSE_KEY]		= "key",
		[IBNBD_CAUSE_UNPROTECTED]	= "unprotected",
	};

	return names[cause];
}

/* Describe a fault, and evaluate to @result. */
#define ibnbd_blame(result, to, why, fmt, ...) ({				\
	struct ibnbd_fault *to_ = (to);						\
	to_->cause = IBNBD_CAUSE_##why;						\
	scnprintf(to_->reason, sizeof(to_->reason), fmt, ##__VA_ARGS__);	\
	(result);								\
})

static inline void ibnbd_condition_init(struct ibnbd_condition *condition, const char *state)
{
	spin_lock_init(&condition->lock);
	condition->state = state;
}

/* Returns whether that is news: other words for the same cause are not. */
static inline bool ibnbd_condition_set(struct ibnbd_condition *condition, const char *state,
				       const struct ibnbd_fault *fault)
{
	bool is_news;

	spin_lock(&condition->lock);
	is_news = strcmp(condition->state, state) || condition->fault.cause != fault->cause;
	condition->state = state;
	condition->fault = *fault;
	spin_unlock(&condition->lock);
	return is_news;
}

static inline ssize_t ibnbd_condition_show(struct ibnbd_condition *condition, char *buf)
{
	const char *reason = condition->fault.reason;
	int length;

	spin_lock(&condition->lock);
	length = sysfs_emit(buf, "%s%s%s\n", condition->state, *reason ? ": " : "", reason);
	spin_unlock(&condition->lock);
	return length;
}

static inline const char *ibnbd_condition_cause(const struct ibnbd_condition *condition)
{
	return ibnbd_cause_name(READ_ONCE(condition->fault.cause));
}

static inline int ibnbd_condition_uevent(struct ibnbd_condition *condition,
					 struct kobj_uevent_env *env)
{
	const struct ibnbd_fault *fault = &condition->fault;
	int err;

	spin_lock(&condition->lock);
	err = add_uevent_var(env, "IBNBD_STATE=%s", condition->state);
	if (!err && fault->cause)
		err = add_uevent_var(env, "IBNBD_CAUSE=%s", ibnbd_cause_name(fault->cause));
	if (!err && *fault->reason)
		err = add_uevent_var(env, "IBNBD_REASON=%s", fault->reason);
	spin_unlock(&condition->lock);
	return err;
}

#endif
