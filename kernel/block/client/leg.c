// SPDX-License-Identifier: GPL-2.0
/*
 * A device as the leg of a mirror. md goes on without a disk at its first error, and does not even
 * look at a flush's. So an attached leg fails nothing: its I/O waits, and is tried again, until the
 * mirror's service has recorded that the leg is stale, and detaches it.
 *
 * While one leg is lost, its mirror's others wait too. Another client may have taken that one over,
 * and they would then serve stale data.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "device.h"

#define RETRY_JIFFIES	HZ
/* Longer, so that a leg whose every retry fails never seems well. */
#define FAULT_JIFFIES	(2 * HZ)

static const char *const role_names[] = {
	[IBNBD_NO_LEG]		= "none",
	[IBNBD_DETACHED]	= "detached",
	[IBNBD_ATTACHED]	= "attached",
	[IBNBD_SOLE]		= "sole",
};

static DEFINE_SPINLOCK(legs_lock);	/* guards the list, and each leg's mirror and is_lost */
static LIST_HEAD(legs);

/* Under session->lock. Returns whether a request that has failed must be held instead. */
bool ibnbd_leg_keeps(struct ibnbd_device *device, struct request *request, blk_status_t status)
{
	struct ibnbd_leg *leg = &device->leg;

	if (!ibnbd_is_attached(device) || blk_rq_is_passthrough(request))
		return false;
	if (status == BLK_STS_NOTSUPP &&
	    (req_op(request) == REQ_OP_DISCARD || req_op(request) == REQ_OP_WRITE_ZEROES))
		return false;
	/* No wait brings a bad sector back, and md has no other leg to go on with. */
	if (leg->role == IBNBD_SOLE && req_op(request) == REQ_OP_READ && status == BLK_STS_MEDIUM)
		return false;
	leg->error = blk_status_to_errno(status);
	leg->failed_at = jiffies;
	WRITE_ONCE(device->gated, true);
	ibnbd_kick(device);
	return true;
}

/* Whether the leg has lately kept a request that failed, and why. */
bool ibnbd_leg_has_fault(struct ibnbd_device *device, struct ibnbd_fault *fault)
{
	struct ibnbd_leg *leg = &device->leg;
	int err;

	spin_lock_bh(&device->session->lock);
	if (!ibnbd_is_attached(device) || time_after(jiffies, leg->failed_at + FAULT_JIFFIES))
		leg->error = 0;
	err = leg->error;
	spin_unlock_bh(&device->session->lock);

	switch (err) {
	case 0:
		return false;
	case -EBADE:
		return ibnbd_blame(true, fault, ANOTHER_WRITER,
				   "the server no longer takes this device for its mirror's owner");
	case -ENODATA:
		return ibnbd_blame(true, fault, MEDIA_ERROR, "the server's disk has media errors");
	case -ENOSPC:
		return ibnbd_blame(true, fault, NO_SPACE, "the server's disk is out of space");
	default:
		return ibnbd_blame(true, fault, IO_ERROR, "the server fails I/O: %pe",
				   ERR_PTR(err));
	}
}

/* Tell the mirror's other legs of a change. Returns whether one of them is lost. */
static bool meet_others(struct ibnbd_device *device, bool is_lost)
{
	bool is_news, found = false;
	struct ibnbd_device *other;

	spin_lock(&legs_lock);
	is_news = device->leg.is_lost != is_lost;
	device->leg.is_lost = is_lost;
	list_for_each_entry(other, &legs, leg.entry) {
		if (other == device || strcmp(other->leg.mirror, device->leg.mirror))
			continue;
		found |= other->leg.is_lost;
		if (is_news)
			ibnbd_kick(other);
	}
	spin_unlock(&legs_lock);
	return found;
}

/* After the state's review. Returns in how many jiffies it must be called again at the latest. */
long ibnbd_leg_review(struct ibnbd_device *device)
{
	struct ibnbd_leg *leg = &device->leg;
	bool must_wait, has_error;

	lockdep_assert_held(&device->mutex);
	if (!leg->role)
		return MAX_JIFFY_OFFSET;
	must_wait = meet_others(device, ibnbd_is_attached(device) &&
				!ibnbd_is_connected(device->state));

	spin_lock_bh(&device->session->lock);
	has_error = leg->error;
	ibnbd_gate_io(device, must_wait || leg->role == IBNBD_DETACHED ||
		      (has_error && time_before(jiffies, leg->failed_at + RETRY_JIFFIES)));
	spin_unlock_bh(&device->session->lock);
	return has_error ? RETRY_JIFFIES / 4 : MAX_JIFFY_OFFSET;
}

/* Returns whether the device's I/O was flowing until then, so that none of it is held. */
static bool assume_role(struct ibnbd_device *device, enum ibnbd_role role)
{
	struct ibnbd_session *session = device->session;
	struct ibnbd_device *other;
	bool was_flowing, has_legs = false;

	spin_lock_bh(&session->lock);
	was_flowing = device->state == IBNBD_RUNNING && device->handle && !device->gated;
	WRITE_ONCE(device->leg.role, role);
	if (!ibnbd_is_attached(device)) {
		device->leg.error = 0;
		WRITE_ONCE(device->gated, role == IBNBD_DETACHED);
	}
	list_for_each_entry(other, &session->devices, entry)
		has_legs |= other->leg.role != IBNBD_NO_LEG;
	ibtrs_clt_set_impatient(session->transport, has_legs);
	spin_unlock_bh(&session->lock);
	return was_flowing;
}

/* Under the device's mutex. @mirror is empty for IBNBD_NO_LEG. */
void ibnbd_leg_set_role(struct ibnbd_device *device, enum ibnbd_role role, const char *mirror)
{
	bool was_attached = ibnbd_is_attached(device);
	bool was_flowing = assume_role(device, role);

	if (was_attached && !ibnbd_is_attached(device)) {
		meet_others(device, false);
		/* A mirror that stops in good order gives nothing up. udev may be reading a leg. */
		if (role == IBNBD_DETACHED || !was_flowing)
			ibnbd_abort_io(device);
	}
	spin_lock(&legs_lock);
	strscpy(device->leg.mirror, mirror, sizeof(device->leg.mirror));
	list_del_init(&device->leg.entry);
	if (role)
		list_add(&device->leg.entry, &legs);
	spin_unlock(&legs_lock);
	ibnbd_leg_review(device);
	ibnbd_kick(device);
}

static int check_role(const struct ibnbd_device *device, enum ibnbd_role role, const char *mirror)
{
	if (!device->published || ibnbd_disk_is_shut(device))
		return ibtrs_refuse(-ENODEV, "leg: ibnbd%d is being unmapped", device->number);
	if (role && (!device->writable || device->session->ops != &ibnbd_native_ops))
		return ibtrs_refuse(-EINVAL, "leg: ibnbd%d needs access=rw and protocol=native",
				    device->number);
	if (role && device->leg.role && strcmp(device->leg.mirror, mirror))
		return ibtrs_refuse(-EBUSY, "leg: ibnbd%d belongs to mirror %s", device->number,
				    device->leg.mirror);
	return 0;
}

/* From what a user has written. A refusal is logged. */
int ibnbd_leg_take(struct ibnbd_device *device, char *text)
{
	int role = match_string(role_names, ARRAY_SIZE(role_names), strsep(&text, " "));
	char mirror[IBTRS_NAME_SIZE] = "";
	int err;

	if (role < 0 || !role != !text)
		return ibtrs_refuse(-EINVAL,
				    "leg: write none, or detached, attached or sole and a mirror's name");
	err = role ? ibtrs_parse_name("leg", text, mirror) : 0;
	if (err)
		return err;

	mutex_lock(&device->mutex);
	err = check_role(device, role, mirror);
	if (!err)
		ibnbd_leg_set_role(device, role, mirror);
	mutex_unlock(&device->mutex);
	return err;
}

ssize_t ibnbd_leg_show(struct ibnbd_device *device, char *buf)
{
	const char *mirror = device->leg.mirror;
	int length;

	spin_lock(&legs_lock);
	length = sysfs_emit(buf, "%s%s%s\n", role_names[READ_ONCE(device->leg.role)],
			    *mirror ? " " : "", mirror);
	spin_unlock(&legs_lock);
	return length;
}
