// SPDX-License-Identifier: GPL-2.0
/*
 * A refused write to sysfs returns only an errno. Its cause is logged, and is also kept here for
 * the thread that wrote, which can read it from /sys/kernel/ibtrs_core/last_refusal.
 */
#include <linux/export.h>
#include <linux/sched.h>
#include <linux/spinlock.h>

#include <ibtrs/text.h>

#include "compat/kernel.h"
#include "refusal.h"

#define NR_KEPT 64

struct refusal {
	pid_t thread;			/* 0 once it has been read */
	u64 start_time;			/* of that thread, since numbers are used again */
	char line[512];
};

static DEFINE_SPINLOCK(refusals_lock);
static struct refusal refusals[NR_KEPT];
static unsigned int oldest;

struct kobject *ibtrs_core_dir;
EXPORT_SYMBOL_NS_GPL(ibtrs_core_dir, IBTRS_NAMESPACE);

static struct refusal *find_own(void)
{
	struct refusal *refusal;

	for (refusal = refusals; refusal < refusals + NR_KEPT; refusal++) {
		if (refusal->thread == current->pid && refusal->start_time == current->start_time)
			return refusal;
	}
	return NULL;
}

/**
 * ibtrs_note_refusal() - log why a write is refused, and keep that for the writer
 * @err: the negative errno that the write will return
 * @cause: one word for programs
 * @speaker: what the log's line begins with
 * @fmt: the cause in words, and its arguments
 */
void ibtrs_note_refusal(int err, const char *cause, const char *speaker, const char *fmt, ...)
{
	struct refusal *refusal;
	va_list args;
	struct va_format words = { fmt, &args };

	va_start(args, fmt);
	pr_err("%s%pV\n", speaker, &words);
	spin_lock_bh(&refusals_lock);
	refusal = find_own() ?: &refusals[oldest++ % NR_KEPT];
	refusal->thread = current->pid;
	refusal->start_time = current->start_time;
	snprintf(refusal->line, sizeof(refusal->line), "%d %s %pV", -err, cause, &words);
	spin_unlock_bh(&refusals_lock);
	va_end(args);
}
EXPORT_SYMBOL_GPL(ibtrs_note_refusal);

static ssize_t last_refusal_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct refusal *refusal;
	int length;

	spin_lock_bh(&refusals_lock);
	refusal = find_own();
	length = sysfs_emit(buf, "%s\n", refusal ? refusal->line : "");
	if (refusal)
		refusal->thread = 0;
	spin_unlock_bh(&refusals_lock);
	return length;
}

static struct kobj_attribute last_refusal_file = __ATTR_RO(last_refusal);

int ibtrs_refusal_module_init(void)
{
	int err;

	ibtrs_core_dir = kobject_create_and_add("ibtrs_core", kernel_kobj);
	if (!ibtrs_core_dir)
		return -ENOMEM;
	err = sysfs_create_file(ibtrs_core_dir, &last_refusal_file.attr);
	if (err)
		kobject_put(ibtrs_core_dir);
	return err;
}

void ibtrs_refusal_module_exit(void)
{
	kobject_put(ibtrs_core_dir);
}
