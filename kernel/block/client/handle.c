// SPDX-License-Identifier: GPL-2.0
/*
 * A device's state work gets it a handle, gets another whenever that is lost, and closes the last.
 * Each run looks at how things stand and makes at most one call, so it never waits for the server.
 */
#include <linux/sched/mm.h>

#include "device.h"

#define FIRST_RETRY_MS	10U
#define LAST_RETRY_MS	500U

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

/* For a server that gives only an errno. Returns the errno to go on with. */
static int infer_fault(int err, struct ibnbd_fault *fault)
{
	switch (err) {
	case -ENOENT:
		return ibnbd_blame(err, fault, NO_EXPORT, "the server has no such export");
	case -EACCES:
		return ibnbd_blame(err, fault, NOT_ALLOWED,
				   "this client's address is not allowed to use the export");
	case -EROFS:
		return ibnbd_blame(err, fault, READ_ONLY,
				   "the export is read-only, so it needs access=ro");
	case -EBUSY:
		return ibnbd_blame(err, fault, HELD, "another writer has the export");
	case -EEXIST:
		return ibnbd_blame(err, fault, OTHER,
				   "the session has the export open under another name");
	case -ENOSPC:
		return ibnbd_blame(err, fault, TOO_MANY, "the session has too many devices");
	case -EAGAIN:
	case -ENOMEM:
	case -ESTALE:
	case -ESHUTDOWN:
	case -ENOTCONN:
	case -ECONNRESET:
	case -ECANCELED:
		return -EAGAIN;
	default:
		return ibnbd_blame(-EPROTO, fault, OTHER, "the server's answer makes no sense");
	}
}

/* Whether a device that has been open may wait for a refusal to pass. */
static bool may_outwait(const struct ibnbd_device *device, const struct ibnbd_fault *fault)
{
	/* A server that has restarted may not have made its exports yet. */
	if (fault->cause == IBNBD_CAUSE_NO_EXPORT)
		return !same_server_session(device);
	/* RNBD could not say afterwards whether somebody else has written. */
	if (ibnbd_is_denial(fault->cause) || fault->cause == IBNBD_CAUSE_READ_ONLY)
		return device->session->ops == &ibnbd_native_ops;
	return fault->cause == IBNBD_CAUSE_MISSING || fault->cause == IBNBD_CAUSE_RECORD;
}

static void take_refusal(struct ibnbd_device *device, int err, struct ibnbd_fault *fault)
{
	bool doubted = ibnbd_is_denial(device->told.cause);

	if (!fault->cause)
		err = infer_fault(err, fault);
	if (fault->cause)
		device->told = *fault;
	device->disk_was_away |= fault->cause == IBNBD_CAUSE_MISSING;
	/* The path that is allowed may be a moment behind one that is not. */
	retry_later(device, err == -EACCES ? LAST_RETRY_MS : FIRST_RETRY_MS);
	if (err == -EAGAIN || (err == -EACCES && !doubted) ||
	    (device->ever_opened && may_outwait(device, fault)))
		return;
	if (fault->cause == IBNBD_CAUSE_NO_EXPORT && device->ever_opened)
		ibnbd_blame(0, fault, REMOVED, IBNBD_REMOVED);
	ibnbd_fail(device, err, fault);
}

/* The description is of the disk that the device has, or is about to have. */
static void follow_disk(struct ibnbd_device *device, const struct ibnbd_answer *answer)
{
	device->info.sectors = answer->info.sectors;
	device->info.flags &= ~IBNBD_INFO_SHARED;
	device->info.flags |= answer->info.flags & IBNBD_INFO_SHARED;
	device->info.max_discard_sectors = answer->info.max_discard_sectors;
	device->info.max_write_zeroes_sectors = answer->info.max_write_zeroes_sectors;
	device->disk_read_only = answer->health.flags & IBNBD_HEALTH_READ_ONLY;
	device->told = answer->health.fault;
	if (device->writable && answer->info.flags & IBNBD_INFO_READ_ONLY) {
		device->disk_read_only = true;
		if (!device->told.cause)
			ibnbd_blame(0, &device->told, READ_ONLY,
				    "the server's operator has made the export read-only");
	}
	device->is_limited = answer->health.flags & IBNBD_HEALTH_LIMITED;
}

static void take_offer(struct ibnbd_device *device, struct ibnbd_answer *answer)
{
	const struct ibnbd_info *offer = &answer->info;
	/* An old request may yet be acknowledged, from a cache that has since been lost. */
	bool too_early = atomic_read_acquire(&device->nr_tags) &&
			 memcmp(&offer->identity, &device->info.identity, sizeof(offer->identity));
	bool has_handle, refused = false;
	struct ibnbd_fault objection;

	spin_lock_bh(&device->session->lock);
	has_handle = device->handle;
	if (device->ever_opened && !has_handle)
		refused = device->session->ops->objects(device, offer, &objection);
	else if (has_handle && offer->instance == device->info.instance)
		refused = ibnbd_geometry_objects(device, offer, &objection);
	spin_unlock_bh(&device->session->lock);

	device->changes_seen = device->call.changes;
	if (refused) {
		ibnbd_fail(device, -EIO, &objection);
	} else if (!has_handle && too_early) {
		retry_later(device, FIRST_RETRY_MS);
	} else if (!has_handle) {
		device->offer = *offer;
		device->offer_accepted = true;
		if (!device->ever_opened)
			device->sends_flushes = offer->flags & IBNBD_INFO_WRITE_CACHE;
	} else if (offer->instance == device->info.instance) {
		follow_disk(device, answer);
	}
}

static void take_handle(struct ibnbd_device *device, const struct ibnbd_answer *answer)
{
	struct ibnbd_session *session = device->session;
	struct ibnbd_fault objection;
	bool usable;

	WRITE_ONCE(device->last_handle, device->call.head.handle);
	/* The disk may have changed since the QUERY, and the next one will say so. */
	if (device->ever_opened &&
	    (memcmp(&answer->info.identity, &device->offer.identity,
		    sizeof(device->offer.identity)) ||
	     ibnbd_geometry_objects(device, &answer->info, &objection)))
		return;
	if (!device->ever_opened)
		strscpy(device->wwid, answer->info.identity.wwid, sizeof(device->wwid));
	WRITE_ONCE(device->ever_opened, true);
	device->info = answer->info;
	follow_disk(device, answer);
	device->disk_was_away = false;
	device->retry_ms = 0;

	spin_lock_bh(&session->lock);
	if (device->server_flushed || ibnbd_is_excused(device, IBNBD_CAUSE_LOST_WRITES))
		atomic64_set(&device->flushed_epoch, atomic64_inc_return(&device->epoch));
	device->server_flushed = false;
	device->writes_in_doubt = false;
	device->opened_in = device->call.resets;
	usable = !device->error && device->opened_in == session->resets;
	if (usable) {
		WRITE_ONCE(device->handle, device->last_handle);
		ibnbd_resume_io(device);
	}
	spin_unlock_bh(&session->lock);

	device->excused = 0;
	if (usable)
		ibnbd_note_handle(device);
}

static void take_answer(struct ibnbd_device *device)
{
	struct ibnbd_answer *answer = &device->call.decoded;
	u16 op = device->call.head.op;
	int err = ibnbd_call_finish(device);

	if (err == -EINPROGRESS)
		return;
	if (ibnbd_is_vote(op)) {
		ibnbd_vote_finish(device, op, err);
		return;
	}
	device->offer_accepted = false;
	if (op == IBNBD_OP_CLOSE)
		WRITE_ONCE(device->last_handle, 0);
	else if (err)
		take_refusal(device, err, &answer->health.fault);
	else if (op == IBNBD_OP_QUERY)
		take_offer(device, answer);
	else
		take_handle(device, answer);
}

static void make_call(struct ibnbd_device *device)
{
	struct ibnbd_session *session = device->session;

	if (ibnbd_vote_start(device))
		return;
	if (device->error) {
		if (device->last_handle)
			ibnbd_call_start(device, IBNBD_OP_CLOSE, device->last_handle);
		return;
	}
	device->pausing = device->pausing && time_before(jiffies, device->retry_at);
	if (device->pausing)
		return;
	if (device->offer_accepted)
		ibnbd_call_start(device, IBNBD_OP_OPEN, atomic64_inc_return(&session->last_handle));
	else if (!READ_ONCE(device->handle) || device->changes_seen != READ_ONCE(device->changes))
		ibnbd_call_start(device, IBNBD_OP_QUERY, 0);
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
		ibnbd_session_count_devices(session);
		cancel_delayed_work(&device->state_work);
		wake_up_all(&session->changed);
	}
	spin_unlock_bh(&session->lock);
	return done;
}

void ibnbd_state_work(struct work_struct *work)
{
	struct ibnbd_device *device = container_of(work, struct ibnbd_device, state_work.work);
	unsigned int noio = memalloc_noio_save();
	long delay;
	bool gone;

	mutex_lock(&device->mutex);
	if (device->call.head.op)
		take_answer(device);
	if (device->published)
		ibnbd_disk_update(device);
	delay = ibnbd_review_state(device);
	delay = min_t(long, delay, ibnbd_leg_review(device));
	if (!device->call.head.op)
		make_call(device);

	if (device->pausing && !device->error)
		delay = min_t(long, delay, max_t(long, device->retry_at - jiffies, 1));
	if (delay < MAX_JIFFY_OFFSET)
		queue_delayed_work(ibnbd_clt_wq, &device->state_work, delay);
	wake_up_all(&device->session->changed);
	gone = device->unmapped && leave(device);
	mutex_unlock(&device->mutex);

	if (gone)
		kobject_put(&device->kobj);
	memalloc_noio_restore(noio);
}
