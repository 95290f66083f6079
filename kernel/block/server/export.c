// SPDX-License-Identifier: GPL-2.0
/*
 * An export's life. Its watcher is the one work item that looks at its disk every second, and that
 * flushes and closes it. So nobody else has to wait for a disk that hangs.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>
#include <linux/slab.h>

#include "export.h"

#define DEFAULT_STALL_TIMEOUT_S	30
#define FORCED_REMOVAL_JIFFIES	HZ

DEFINE_MUTEX(ibnbd_srv_mutex); /* see export.h */
DECLARE_WAIT_QUEUE_HEAD(ibnbd_srv_changed);

/* Under the mutex. An export is listed until it has retired, maybe long after its removal. */
static LIST_HEAD(exports);
static u64 last_serial;
static struct kobject *exports_dir;

int ibnbd_exports_init(void)
{
	ibnbd_backing_module_init();
	exports_dir = kobject_create_and_add("exports", &ibnbd_srv_kset->kobj);
	return exports_dir ? 0 : -ENOMEM;
}

/* Nobody else can add or remove one any more. It waits as long as the disks take. */
void ibnbd_exports_exit(void)
{
	struct ibnbd_export *export;

	mutex_lock(&ibnbd_srv_mutex);
	while ((export = ibnbd_export_after(NULL))) {
		mutex_unlock(&ibnbd_srv_mutex);
		ibnbd_export_claim(export, true);
		ibnbd_export_remove(export, true);
		mutex_lock(&ibnbd_srv_mutex);
	}
	ibnbd_srv_wait(list_empty(&exports), MAX_SCHEDULE_TIMEOUT, false);
	mutex_unlock(&ibnbd_srv_mutex);
	flush_workqueue(ibnbd_srv_wq);
	kobject_put(exports_dir);
}

/* With no open left. A disk that went away has taken its volatile cache along. */
static void settle(struct ibnbd_export *export)
{
	struct ibnbd_backing *backing = &export->backing;
	int err = 0;

	if (export->was_writable && backing->presence != IBNBD_PRESENT) {
		err = -ENODEV;
	} else if (export->was_writable) {
		mutex_unlock(&ibnbd_srv_mutex);
		err = blkdev_issue_flush(backing->disk.bdev);
		if (err)
			pr_err("export %s: could not flush %s: %pe\n", export->name, export->device,
			       ERR_PTR(err));
		mutex_lock(&ibnbd_srv_mutex);
	}
	export->flush_failed = err;
	export->settled = true;
}

static void close_disk(struct ibnbd_backing *backing)
{
	mutex_unlock(&ibnbd_srv_mutex);
	ibtrs_bdev_close(&backing->disk);
	mutex_lock(&ibnbd_srv_mutex);
	backing->is_open = false;
}

static void retire(struct ibnbd_export *export)
{
	cancel_delayed_work(&export->watcher);
	ibnbd_throttle_stop(&export->throttle);
	ibnbd_record_close(export);
	mutex_lock(&ibnbd_srv_mutex);
	list_del(&export->entry);
	export->retired = true;
	mutex_unlock(&ibnbd_srv_mutex);
	wake_up_all(&ibnbd_srv_changed);
	kobject_put(&export->kobj);
}

static void ibnbd_export_watch(struct work_struct *work)
{
	struct ibnbd_export *export = container_of(work, struct ibnbd_export, watcher.work);
	struct ibnbd_backing *backing = &export->backing;
	bool idle, ends;

	ibnbd_backing_check_wwid(export);
	mutex_lock(&ibnbd_srv_mutex);
	ibnbd_health_tick(export);
	ibnbd_health_review(export);
	ibnbd_srv_judge_suspects(export);

	/* In each of the cases below, no further open can come. */
	idle = list_empty(&export->opens);
	ends = idle && export->unlisted;
	if ((ends || (idle && ibnbd_srv_shutting_down)) && !export->settled)
		settle(export);
	if (backing->is_open && (ends || (idle && backing->presence != IBNBD_PRESENT)))
		close_disk(backing);
	if (!ends)
		queue_delayed_work(ibnbd_srv_wq, &export->watcher, round_jiffies_relative(HZ));
	mutex_unlock(&ibnbd_srv_mutex);
	if (idle)
		wake_up_all(&ibnbd_srv_changed);
	if (ends)
		retire(export);
}

struct ibnbd_export *ibnbd_export_new(void)
{
	struct ibnbd_export *export = kzalloc(sizeof(*export), GFP_KERNEL);

	if (!export)
		return NULL;
	export->backing.lanes = ibnbd_srv_alloc_lanes();
	export->account = ibtrs_srv_account_new();
	if (!export->backing.lanes || !export->account) {
		ibnbd_export_release(&export->kobj);
		return NULL;
	}
	kobject_init(&export->kobj, &ibnbd_export_type);
	export->kobj.kset = ibnbd_srv_kset;
	export->writable = true;
	export->stall_timeout_s = DEFAULT_STALL_TIMEOUT_S;
	export->instance = get_random_u64() | 1;
	ibnbd_condition_init(&export->condition, "running");
	ibnbd_throttle_init(&export->throttle);
	INIT_DELAYED_WORK(&export->watcher, ibnbd_export_watch);
	INIT_LIST_HEAD(&export->opens);
	return export;
}

void ibnbd_export_release(struct kobject *kobj)
{
	struct ibnbd_export *export = export_of(kobj);

	ibtrs_srv_account_put(export->account);
	free_percpu(export->backing.lanes);
	kfree(export->record.path);
	kfree(export->keys);
	kfree(export->allow);
	kfree(export->file);
	kfree(export->device);
	kfree(export);
}

struct ibnbd_export *ibnbd_export_find(const char *name)
{
	struct ibnbd_export *export = NULL;

	while ((export = ibnbd_export_after(export)) && strcmp(export->name, name))
		;
	return export;
}

/* The next that is not removed, or the first if @export is NULL. */
struct ibnbd_export *ibnbd_export_after(struct ibnbd_export *export)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	export = list_prepare_entry(export, &exports, entry);
	list_for_each_entry_continue(export, &exports, entry) {
		if (!export->removed)
			return export;
	}
	return NULL;
}

/* A removed export keeps its name until its folder is gone, and its record until it is saved. */
static int check_rivals(const struct ibnbd_export *export)
{
	const struct ibnbd_export *other;

	lockdep_assert_held(&ibnbd_srv_mutex);
	list_for_each_entry(other, &exports, entry) {
		if (!strcmp(other->name, export->name) && !other->unlisted)
			return ibtrs_refuse(-EEXIST,
					    "add_export: export %s exists; choose another name",
					    export->name);
		if (ibnbd_record_same_file(&other->record, &export->record) &&
		    (!other->removed || other->record.tried != other->ownership.sequence))
			return ibtrs_refuse_as(-EBUSY, "record",
					       "add_export: %s is the record of export %s; give another",
					       export->record.path, other->name);
	}
	return 0;
}

static int publish(struct ibnbd_export *export)
{
	int err = check_rivals(export);

	if (err)
		return err;
	err = kobject_add(&export->kobj, exports_dir, "%s", export->name);
	if (err)
		return ibtrs_refuse(err, "add_export: %pe", ERR_PTR(err));
	export->serial = ++last_serial;
	export->was_writable = export->writable;
	list_add_tail(&export->entry, &exports);
	ibnbd_writer_start_lease(export, NULL);
	kobject_uevent(&export->kobj, KOBJ_ADD);
	ibnbd_health_review(export);
	ibnbd_export_kick(export);
	return 0;
}

/* On success the export has taken over the caller's reference. A refusal is logged. */
int ibnbd_export_add(struct ibnbd_export *export)
{
	int err;

	/* First, or a second try at the same export would only find its disk claimed. */
	mutex_lock(&ibnbd_srv_mutex);
	err = check_rivals(export);
	mutex_unlock(&ibnbd_srv_mutex);
	err = err ?: ibnbd_backing_open(export);
	if (err)
		return err;

	err = ibnbd_record_open(export) ?: ibnbd_export_set_tcp(export, export->starts_with_tcp);
	if (!err) {
		mutex_lock(&ibnbd_srv_mutex);
		err = publish(export);
		mutex_unlock(&ibnbd_srv_mutex);
	}
	if (err) {
		ibnbd_export_set_tcp(export, false);
		ibnbd_record_close(export);
		ibtrs_bdev_close(&export->backing.disk);
	}
	return err;
}

static const struct ibnbd_srv_open *some_user(const struct ibnbd_export *export)
{
	const struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry) {
		if (open->peer)
			return open;
	}
	return NULL;
}

/* Take the export from its clients. The one caller who succeeds must then remove it. */
int ibnbd_export_claim(struct ibnbd_export *export, bool force)
{
	const struct ibnbd_srv_open *user;
	int err = 0;

	mutex_lock(&ibnbd_srv_mutex);
	user = some_user(export);
	if (export->removed) {
		err = ibtrs_refuse(-ENODEV, "export %s is already being removed", export->name);
	} else if (user && !force) {
		err = ibtrs_refuse(-EBUSY,
				   "export %s is in use by %s; unmap it there, or write force",
				   export->name, user->session);
	} else {
		kobject_get(&export->kobj);
		export->removed = true;
		ibnbd_srv_revoke_all(export, "it is being removed");
		/* Anybody may write to the disk from now on, unless this is only a restart. */
		if (export->ownership.sole_writer && !ibnbd_srv_shutting_down)
			ibnbd_writer_depose(export);
		if (!ibnbd_srv_shutting_down)
			ibnbd_reservation_forget(export);
	}
	mutex_unlock(&ibnbd_srv_mutex);
	wake_up_all(&ibnbd_srv_changed);
	return err;
}

/* Free the name at once, and wait for the disk's release: a moment with @force, or for a signal. */
void ibnbd_export_remove(struct ibnbd_export *export, bool force)
{
	kobject_del(&export->kobj);
	ibnbd_export_set_tcp(export, false);
	mutex_lock(&ibnbd_srv_mutex);
	export->unlisted = true;
	ibnbd_export_kick(export);
	if (!ibnbd_srv_wait(export->retired, force ? FORCED_REMOVAL_JIFFIES : MAX_SCHEDULE_TIMEOUT,
			    true))
		pr_warn("export %s is removed, but %s stays claimed until its I/O has ended\n",
			export->name, export->device);
	mutex_unlock(&ibnbd_srv_mutex);
	kobject_put(&export->kobj);
}

static u64 marks_of_unflushed(bool *some_pending)
{
	struct ibnbd_export *export = NULL;
	u64 marks = 0;

	*some_pending = false;
	while ((export = ibnbd_export_after(export))) {
		*some_pending |= !export->settled;
		if (!export->settled || export->flush_failed)
			marks |= ibnbd_export_mark(export);
	}
	return marks;
}

/* Under the mutex, at the shutdown. Returns the marks of those whose writes may not be durable. */
u64 ibnbd_exports_settle(long timeout)
{
	struct ibnbd_export *export = NULL;
	bool some_pending;
	u64 marks;

	while ((export = ibnbd_export_after(export)))
		ibnbd_export_kick(export);
	ibnbd_srv_wait((marks = marks_of_unflushed(&some_pending), !some_pending), timeout, false);
	return marks;
}

void ibnbd_export_describe(const struct ibnbd_export *export, struct ibnbd_info *info)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	*info = export->backing.info;
	info->instance = export->instance;
	info->generation = export->ownership.generation;
	info->flags |= (export->writable ? 0 : IBNBD_INFO_READ_ONLY) |
		       (export->shared ? IBNBD_INFO_SHARED : 0);
}
