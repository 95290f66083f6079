// SPDX-License-Identifier: GPL-2.0
/*
 * A device's state, which follows from how things stand. All is under the device's mutex.
 *
 *   running       it has a handle, and its session has a path
 *   stalled       the same, but the server's disk does not answer. I/O waits, up to io_timeout_s.
 *   waiting       it lacks a handle or a path, and I/O waits
 *   unreachable   that has lasted for no_path_timeout_s, and I/O fails until it runs again
 *   failed        carrying on could damage data, and I/O fails until it is revived
 *
 * The I/O of a mirror's attached leg waits in every state.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "device.h"

static const char *const state_names[] = {
	[IBNBD_WAITING]		= "waiting",
	[IBNBD_RUNNING]		= "running",
	[IBNBD_STALLED]		= "stalled",
	[IBNBD_UNREACHABLE]	= "unreachable",
	[IBNBD_FAILED]		= "failed",
};

static void log_change(const struct ibnbd_device *device, const struct ibnbd_fault *fault,
		       bool had_reason)
{
	const char *disk = device->disk->disk_name, *reason = fault->reason;

	if (device->state == IBNBD_FAILED)
		pr_err("%s: export %s of session %s has failed: %s\n", disk, device->export,
		       device->session_name, reason);
	else if (device->state == IBNBD_UNREACHABLE)
		pr_err("%s: export %s of session %s has been out of reach for %d s; its I/O fails%s%s\n",
		       disk, device->export, device->session_name,
		       READ_ONCE(device->no_path_timeout_s), *reason ? ": " : "", reason);
	else if (*reason)
		pr_err("%s: export %s of session %s is %s: %s\n", disk, device->export,
		       device->session_name, state_names[device->state], reason);
	else if (had_reason && device->state == IBNBD_RUNNING)
		pr_info("%s: export %s of session %s is well again\n", disk, device->export,
			device->session_name);
}

static void set_state(struct ibnbd_device *device, enum ibnbd_state state,
		      const struct ibnbd_fault *fault)
{
	bool had_reason = device->reason_logged;

	if (ibnbd_is_connected(state) != ibnbd_is_connected(device->state))
		device->since = jiffies;
	WRITE_ONCE(device->state, state);
	if (!ibnbd_condition_set(&device->condition, state_names[state], fault))
		return;
	if (!device->published) {
		if (fault->cause == IBNBD_CAUSE_LEASE)
			pr_info("export %s of session %s must wait: %s\n", device->export,
				device->session_name, fault->reason);
		return;
	}
	device->reason_logged = *fault->reason || (had_reason && state != IBNBD_RUNNING);
	log_change(device, fault, had_reason);
	sysfs_notify(&device->kobj, NULL, "state");
	kobject_uevent(&device->kobj, KOBJ_CHANGE);
}

void ibnbd_init_state(struct ibnbd_device *device)
{
	device->state = IBNBD_WAITING;
	device->since = jiffies;
	ibnbd_condition_init(&device->condition, state_names[device->state]);
}

void ibnbd_fail(struct ibnbd_device *device, int err, const struct ibnbd_fault *fault)
{
	lockdep_assert_held(&device->mutex);
	if (device->error)
		return;
	device->error = err;
	device->failure = *fault;
	set_state(device, IBNBD_FAILED, fault);
	ibnbd_abort_io(device);
}

/* I/O may flow again. Even if the path is gone once more, its wait starts afresh. */
void ibnbd_note_handle(struct ibnbd_device *device)
{
	device->timed_out = false;
	device->since = jiffies;
	set_state(device, IBNBD_RUNNING, &device->told);
}

static long review_connected(struct ibnbd_device *device)
{
	int io_timeout_s = READ_ONCE(device->io_timeout_s);
	int stall_timeout_s = READ_ONCE(device->stall_timeout_s);
	unsigned long age = 0;
	struct ibnbd_fault fault = device->told;

	if (ibnbd_leg_has_fault(device, &fault)) {
		set_state(device, IBNBD_WAITING, &fault);
		return MAX_JIFFY_OFFSET;
	}
	/* For a leg, the timeout only tells the mirror's service that it is time to go on. */
	if (io_timeout_s && ibnbd_is_attached(device)) {
		stall_timeout_s = min(stall_timeout_s, io_timeout_s);
		io_timeout_s = 0;
	}
	/* Only the server can tell a wait for a limit from a disk that hangs. */
	if (READ_ONCE(device->gated) || (device->is_limited && fault.cause != IBNBD_CAUSE_STALLED))
		device->since = jiffies;
	/* What I/O has spent waiting for a path is not the disk's doing. */
	if (device->published && ibnbd_is_connected(device->state))
		age = min(ibnbd_oldest_io(device), jiffies - device->since);
	if (io_timeout_s && age >= io_timeout_s * HZ) {
		device->timed_out = true;
		return 0;
	}
	if (age >= stall_timeout_s * HZ && fault.cause != IBNBD_CAUSE_STALLED)
		ibnbd_blame(0, &fault, STALLED, "the server has left I/O unanswered for over %d s",
			    stall_timeout_s);
	set_state(device, fault.cause == IBNBD_CAUSE_STALLED ? IBNBD_STALLED : IBNBD_RUNNING,
		  &fault);
	return age >= IBNBD_SLOW_JIFFIES ? IBNBD_SLOW_JIFFIES / 2 : MAX_JIFFY_OFFSET;
}

/* Version 0.1 gave no reason for a missing path or export, and programs compare the whole line. */
static struct ibnbd_fault reason_to_wait(const struct ibnbd_device *device)
{
	struct ibnbd_fault fault = { .cause = IBNBD_CAUSE_NO_PATH };

	if (READ_ONCE(device->session->up))
		fault = device->told;
	if (fault.cause == IBNBD_CAUSE_NO_EXPORT ||
	    (fault.cause == IBNBD_CAUSE_DRAINING && !ibnbd_has_waited(device, 2 * HZ)))
		fault.reason[0] = '\0';
	return fault;
}

static long review_waiting(struct ibnbd_device *device)
{
	int timeout_s = ibnbd_is_attached(device) ? -1 : READ_ONCE(device->no_path_timeout_s);
	struct ibnbd_fault fault = reason_to_wait(device);
	u64 waited;

	set_state(device, device->state == IBNBD_UNREACHABLE ? IBNBD_UNREACHABLE : IBNBD_WAITING,
		  &fault);
	if (device->state != IBNBD_WAITING || timeout_s < 0 || !device->ever_opened)
		return MAX_JIFFY_OFFSET;

	waited = jiffies - device->since;
	if (waited < (u64)timeout_s * HZ)
		return min_t(u64, (u64)timeout_s * HZ - waited, MAX_JIFFY_OFFSET - 1);
	set_state(device, IBNBD_UNREACHABLE, &fault);
	ibnbd_abort_io(device);
	return MAX_JIFFY_OFFSET;
}

/* Returns in how many jiffies it must be called again at the latest. */
long ibnbd_review_state(struct ibnbd_device *device)
{
	long delay = MAX_JIFFY_OFFSET;
	struct ibnbd_fault fault;

	if (device->error)
		return delay;
	if (!device->timed_out)
		delay = READ_ONCE(device->handle) && READ_ONCE(device->session->up) ?
			review_connected(device) : review_waiting(device);
	if (!device->timed_out)
		return delay;

	ibnbd_blame(0, &fault, STALLED,
		    "I/O has passed its io_timeout_s, and fails until the server's disk answers");
	set_state(device, IBNBD_STALLED, &fault);
	if (!delay)
		ibnbd_abort_io(device);
	return MAX_JIFFY_OFFSET;
}

/* Start over as a device that has lost its handle, and do not fail again for the same cause. */
void ibnbd_forget_failure(struct ibnbd_device *device)
{
	struct ibnbd_fault none = {};

	device->error = 0;
	device->timed_out = false;
	device->told = none;
	/* Its I/O goes on failing, until there is a handle. */
	WRITE_ONCE(device->state, IBNBD_UNREACHABLE);
	ibnbd_condition_set(&device->condition, state_names[device->state], &none);
}
