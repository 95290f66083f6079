// SPDX-License-Identifier: GPL-2.0
/*
 * Reviving a failed device in place. The operator has read its state, and so excuses that one
 * cause. If there is a further one, the device fails again and says so.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>

#include "device.h"

#define TIMEOUT_JIFFIES (5 * HZ)

static int begin(struct ibnbd_device *device)
{
	u16 cause = device->failure.cause;

	if (!device->published || !device->error)
		return ibtrs_refuse(-EALREADY, "revive: ibnbd%d has not failed", device->number);
	if (cause == IBNBD_CAUSE_BLOCK_SIZE)
		return ibtrs_refuse(-EINVAL,
				    "revive: ibnbd%d cannot change its block size; map it again",
				    device->number);
	if (cause == IBNBD_CAUSE_SHRUNK && device->leg.role)
		return ibtrs_refuse(-EBUSY, "revive: ibnbd%d has shrunk; take it out of its mirror",
				    device->number);
	pr_warn("ibnbd%d is being revived, although %s\n", device->number, device->failure.reason);
	__set_bit(cause, &device->excused);
	/* The server knows the old token as evicted, and nobody knows who has written since. */
	if (cause == IBNBD_CAUSE_EVICTED)
		device->writer = get_random_u64() | 1;
	if (cause == IBNBD_CAUSE_EVICTED || cause == IBNBD_CAUSE_HELD)
		__set_bit(IBNBD_CAUSE_ANOTHER_WRITER, &device->excused);
	ibnbd_forget_failure(device);
	ibnbd_kick(device);
	return 0;
}

static bool has_outcome(const struct ibnbd_device *device)
{
	return READ_ONCE(device->state) != IBNBD_UNREACHABLE;
}

/* From the device's own sysfs file, so its disk and its session stay. */
int ibnbd_revive(struct ibnbd_device *device)
{
	int err;

	/* What is cached may differ from the disk now. No I/O succeeds yet that could add to it. */
	if (READ_ONCE(device->state) == IBNBD_FAILED)
		ibnbd_disk_forget_cache(device);
	mutex_lock(&device->mutex);
	err = begin(device);
	mutex_unlock(&device->mutex);
	if (err)
		return err;

	wait_event_interruptible_timeout(device->session->changed, has_outcome(device),
					 TIMEOUT_JIFFIES);
	mutex_lock(&device->mutex);
	if (device->error)
		err = ibtrs_refuse_as(-EIO, ibnbd_cause_name(device->failure.cause),
				      "revive: ibnbd%d has failed again: %s", device->number,
				      device->failure.reason);
	else if (!has_outcome(device))
		err = ibtrs_refuse(-EINPROGRESS,
				   "revive: ibnbd%d will run once it has its export%s%s",
				   device->number, device->told.cause ? ": " : "",
				   device->told.reason);
	mutex_unlock(&device->mutex);
	return err;
}
