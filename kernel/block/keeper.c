// SPDX-License-Identifier: GPL-2.0
/*
 * A device's keeper gets it a handle, gets another whenever that is lost, and closes the last.
 * Each run looks at how things stand and makes at most one call, so it never waits for the server.
 *
 *   running       it has a handle, and its session has a path
 *   waiting       it lacks one of them, and I/O waits
 *   unreachable   that has lasted for no_path_timeout_s, and I/O fails until it runs again
 *   failed        carrying on could damage data, and I/O fails until it is unmapped
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/sched/mm.h>

#include "device.h"

#define FIRST_RETRY_MS	10U
#define LAST_RETRY_MS	500U

static void set_state(struct ibnbd_device *device, enum ibnbd_state state)
{
	if (device->state == state)
		return;
	if (device->state == IBNBD_RUNNING)
		device->waiting_since = jiffies;
	/* Whoever sees that it has failed may read why. */
	smp_store_release(&device->state, state);
	if (device->published) {
		sysfs_notify(&device->kobj, NULL, "state");
		kobject_uevent(&device->kobj, KOBJ_CHANGE);
	}
}

void ibnbd_fail(struct ibnbd_device *device, int err, const char *why)
{
	lockdep_assert_held(&device->mutex);
	if (device->failure)
		return;
	device->error = err;
	device->failure = why;
	if (device->published)
		pr_err("%s: export %s of session %s has failed: %s\n", device->disk->disk_name,
		       device->export, device->session_name, why);
	set_state(device, IBNBD_FAILED);
	ibnbd_abort_io(device);
}

static void retry_later(struct ibnbd_device *device, unsigned int least_ms)
{
	device->retry_ms = clamp(2 * device->retry_ms, least_ms, LAST_RETRY_MS);
	device->retry_at = jiffies + msecs_to_jiffies(device->retry_ms);
	device->pausing = true;
}

/* Whether the server that answered is the one that gave the device its last handle. */
static bool same_server_session(const struct ibnbd_device *device)
{
	return device->opened_in == READ_ONCE(device->session->resets);
}

static void take_refusal(struct ibnbd_device *device, int err)
{
	switch (err) {
	case -ENOENT:
		/* A server that has restarted may not have made its exports yet. */
		if (!device->ever_opened)
			ibnbd_fail(device, err, "the server has no such export");
		else if (same_server_session(device))
			ibnbd_fail(device, err, IBNBD_REMOVED);
		break;
	case -EACCES:
		/* The path that is allowed may be a moment behind one that is not. */
		if (device->doubted_access)
			ibnbd_fail(device, err,
				   "this client's address is not allowed to use the export");
		device->doubted_access = true;
		retry_later(device, LAST_RETRY_MS);
		return;
	case -EROFS:
		ibnbd_fail(device, err, "the export is read-only, so it needs access=ro");
		break;
	case -EBUSY:
		ibnbd_fail(device, err, "another writer has the export");
		break;
	case -EEXIST:
		ibnbd_fail(device, err, "the session has the export open under another name");
		break;
	case -ENOSPC:
		ibnbd_fail(device, err, "the session has too many devices");
		break;
	case -EAGAIN:
	case -ENOMEM:
	case -ESTALE:
	case -ESHUTDOWN:
	case -ENOTCONN:
	case -ECONNRESET:
	case -ECANCELED:
		break;
	default:
		ibnbd_fail(device, -EPROTO, "the server's answer makes no sense");
	}
	retry_later(device, FIRST_RETRY_MS);
}

static void take_offer(struct ibnbd_device *device, const struct ibnbd_info *offer)
{
	const char *why = NULL;
	bool has_handle;

	spin_lock_bh(&device->session->lock);
	has_handle = device->handle;
	if (device->ever_opened && !has_handle)
		why = device->session->dialect->why_not_resume(device, offer);
	spin_unlock_bh(&device->session->lock);

	device->resizes_seen = device->call.resizes;
	if (why) {
		ibnbd_fail(device, -EIO, why);
	} else if (!has_handle) {
		device->offer = *offer;
		device->offer_accepted = true;
		if (!device->ever_opened)
			device->sends_flushes = offer->flags & IBNBD_INFO_WRITE_CACHE;
	} else if (offer->instance == device->info.instance) {
		device->info.sectors = offer->sectors;
	}
}

static void take_handle(struct ibnbd_device *device, const struct ibnbd_info *info)
{
	struct ibnbd_session *session = device->session;
	bool usable;

	if (!device->ever_opened)
		strscpy(device->wwid, info->identity.wwid, sizeof(device->wwid));
	WRITE_ONCE(device->ever_opened, true);
	device->info = *info;
	device->last_handle = device->call.head.handle;
	device->retry_ms = 0;
	device->doubted_access = false;

	spin_lock_bh(&session->lock);
	if (device->server_flushed)
		atomic64_set(&device->flushed_epoch, atomic64_inc_return(&device->epoch));
	device->server_flushed = false;
	device->writes_in_doubt = false;
	device->opened_in = device->call.resets;
	usable = !device->failure && device->opened_in == session->resets;
	if (usable) {
		WRITE_ONCE(device->handle, device->last_handle);
		ibnbd_resume_io(device);
	}
	spin_unlock_bh(&session->lock);

	/* Even if its path is gone again: I/O now waits, so the clock must start afresh. */
	if (usable)
		set_state(device, IBNBD_RUNNING);
}

static void take_answer(struct ibnbd_device *device)
{
	u16 op = device->call.head.op;
	struct ibnbd_info info;
	int err = ibnbd_call_finish(device, &info);

	if (err == -EINPROGRESS)
		return;
	device->offer_accepted = false;
	if (op == IBNBD_OP_CLOSE)
		device->last_handle = 0;
	else if (err)
		take_refusal(device, err);
	else if (op == IBNBD_OP_QUERY)
		take_offer(device, &info);
	else
		take_handle(device, &info);
}

static void make_call(struct ibnbd_device *device)
{
	struct ibnbd_session *session = device->session;

	if (device->failure) {
		if (device->last_handle)
			ibnbd_call_start(device, IBNBD_OP_CLOSE, device->last_handle);
		return;
	}
	device->pausing = device->pausing && time_before(jiffies, device->retry_at);
	if (device->pausing)
		return;
	if (device->offer_accepted)
		ibnbd_call_start(device, IBNBD_OP_OPEN, atomic64_inc_return(&session->last_handle));
	else if (!READ_ONCE(device->handle) || device->resizes_seen != READ_ONCE(device->resizes))
		ibnbd_call_start(device, IBNBD_OP_QUERY, 0);
}

/* Returns in how many jiffies its patience ends. */
static long review_state(struct ibnbd_device *device)
{
	int timeout_s = READ_ONCE(device->no_path_timeout_s);
	u64 waited;

	if (device->failure)
		return MAX_JIFFY_OFFSET;
	if (READ_ONCE(device->handle) && READ_ONCE(device->session->up))
		set_state(device, IBNBD_RUNNING);
	else if (device->state == IBNBD_RUNNING)
		set_state(device, IBNBD_WAITING);
	if (device->state != IBNBD_WAITING || timeout_s < 0 || !device->ever_opened)
		return MAX_JIFFY_OFFSET;

	waited = jiffies - device->waiting_since;
	if (waited < (u64)timeout_s * HZ)
		return min_t(u64, (u64)timeout_s * HZ - waited, MAX_JIFFY_OFFSET - 1);
	if (device->published)
		pr_err("%s: export %s of session %s has been out of reach for %d s; its I/O fails\n",
		       device->disk->disk_name, device->export, device->session_name, timeout_s);
	set_state(device, IBNBD_UNREACHABLE);
	ibnbd_abort_io(device);
	return MAX_JIFFY_OFFSET;
}

/* An unmapped device leaves its session when the server holds nothing more for it. */
static bool leave(struct ibnbd_device *device)
{
	struct ibnbd_session *session = device->session;
	bool done;

	spin_lock_bh(&session->lock);
	done = !device->call.head.op && (!device->last_handle || session->closing);
	if (done) {
		list_del_init(&device->entry);
		list_del_init(&device->caller_entry);
		cancel_delayed_work(&device->keeper);
		wake_up_all(&session->changed);
	}
	spin_unlock_bh(&session->lock);
	return done;
}

void ibnbd_keeper_run(struct work_struct *work)
{
	struct ibnbd_device *device = container_of(work, struct ibnbd_device, keeper.work);
	unsigned int noio = memalloc_noio_save();
	long delay;
	bool gone;

	mutex_lock(&device->mutex);
	if (device->call.head.op)
		take_answer(device);
	delay = review_state(device);
	if (!device->call.head.op)
		make_call(device);
	if (device->published && get_capacity(device->disk) != device->info.sectors)
		set_capacity_and_notify(device->disk, device->info.sectors);

	if (device->pausing && !device->failure)
		delay = min_t(long, delay, max_t(long, device->retry_at - jiffies, 1));
	if (delay < MAX_JIFFY_OFFSET)
		queue_delayed_work(ibnbd_clt_wq, &device->keeper, delay);
	wake_up_all(&device->session->changed);
	gone = device->unmapped && leave(device);
	mutex_unlock(&device->mutex);

	if (gone)
		kobject_put(&device->kobj);
	memalloc_noio_restore(noio);
}
