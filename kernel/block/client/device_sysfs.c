// SPDX-License-Identifier: GPL-2.0
/* /sys/block/ibnbd<k>/ibnbd/ */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "block/access.h"
#include "device.h"

#define MOST_TIMEOUT_S (INT_MAX / MSEC_PER_SEC)
#define MOST_IO_TIMEOUT_S 86400

static struct ibnbd_device *device_of(const struct kobject *kobj)
{
	return container_of(kobj, struct ibnbd_device, kobj);
}

IBTRS_SHOW(session, "%s", device_of(kobj)->session_name)
IBTRS_SHOW(export, "%s", device_of(kobj)->export)
IBTRS_SHOW(access, "%s", ibnbd_access_name(device_of(kobj)->writable))
IBTRS_SHOW(wwid, "%s", device_of(kobj)->wwid)
IBTRS_SHOW(no_path_timeout_s, "%d", READ_ONCE(device_of(kobj)->no_path_timeout_s))
IBTRS_SHOW(stall_timeout_s, "%d", READ_ONCE(device_of(kobj)->stall_timeout_s))
IBTRS_SHOW(io_timeout_s, "%d", READ_ONCE(device_of(kobj)->io_timeout_s))
IBTRS_SHOW(cause, "%s", ibnbd_condition_cause(&device_of(kobj)->condition))
IBTRS_SHOW(openers, "%u", ibnbd_disk_openers(device_of(kobj)))
IBTRS_SHOW(unmap, "Usage: echo 1|force > unmap")

static ssize_t state_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return ibnbd_condition_show(&device_of(kobj)->condition, buf);
}

static ssize_t store_timeout(struct ibnbd_device *device, struct kobj_attribute *attribute,
			     const char *buf, size_t count, int least, int most, int *timeout)
{
	int seconds;
	int err = ibtrs_store_int(attribute->attr.name, buf, count, least, most, &seconds);

	if (err)
		return err;
	WRITE_ONCE(*timeout, seconds);
	ibnbd_kick(device);
	return count;
}

static ssize_t no_path_timeout_s_store(struct kobject *kobj, struct kobj_attribute *attribute,
				       const char *buf, size_t count)
{
	return store_timeout(device_of(kobj), attribute, buf, count, -1, MOST_TIMEOUT_S,
			     &device_of(kobj)->no_path_timeout_s);
}

static ssize_t stall_timeout_s_store(struct kobject *kobj, struct kobj_attribute *attribute,
				     const char *buf, size_t count)
{
	return store_timeout(device_of(kobj), attribute, buf, count, 1, MOST_IO_TIMEOUT_S,
			     &device_of(kobj)->stall_timeout_s);
}

static ssize_t io_timeout_s_store(struct kobject *kobj, struct kobj_attribute *attribute,
				  const char *buf, size_t count)
{
	return store_timeout(device_of(kobj), attribute, buf, count, 0, MOST_IO_TIMEOUT_S,
			     &device_of(kobj)->io_timeout_s);
}

static ssize_t revive_store(struct kobject *kobj, struct kobj_attribute *attribute, const char *buf,
			    size_t count)
{
	return ibtrs_store_trigger(attribute->attr.name, buf, count, NULL) ?:
	       ibnbd_revive(device_of(kobj)) ?: count;
}

static ssize_t leg_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return ibnbd_leg_show(device_of(kobj), buf);
}

static int leg_take(struct kobject *kobj, char *text)
{
	return ibnbd_leg_take(device_of(kobj), text);
}

IBTRS_STORE_TEXT(leg)

static ssize_t vote_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return ibnbd_vote_show(device_of(kobj), buf);
}

static int vote_take(struct kobject *kobj, char *text)
{
	return ibnbd_vote_take(device_of(kobj), text);
}

IBTRS_STORE_TEXT(vote)

static ssize_t unmap_store(struct kobject *kobj, struct kobj_attribute *attribute, const char *buf,
			   size_t count)
{
	struct ibnbd_device *device = device_of(kobj);
	bool force;
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, &force);

	if (err)
		return err;
	/* Once the file is gone, nothing else makes an unload wait for this. */
	if (!try_module_get(THIS_MODULE))
		return ibtrs_refuse(-ENODEV, "unmap: the module is being unloaded");
	if (!ibnbd_disk_shut(device, force)) {
		err = ibtrs_refuse(-EBUSY, "ibnbd%d is open; %s", device->number,
				   ibnbd_is_attached(device) ? "stop its mirror" :
				   "close or unmount it, or write force");
	} else if (ibnbd_claim(device)) {
		sysfs_remove_file_self(kobj, &attribute->attr);
		ibnbd_unmap(device);
	}
	module_put(THIS_MODULE);
	return err ?: count;
}

static struct attribute *device_attrs[] = {
	IBTRS_FILE_RO(access),
	IBTRS_FILE_RO(cause),
	IBTRS_FILE_RO(export),
	IBTRS_FILE_RW(io_timeout_s),
	IBTRS_FILE_RW(leg),
	IBTRS_FILE_RW(no_path_timeout_s),
	IBTRS_FILE_RO(openers),
	IBTRS_FILE_TRIGGER(revive),
	IBTRS_FILE_RO(session),
	IBTRS_FILE_RW(stall_timeout_s),
	IBTRS_FILE_RO(state),
	IBTRS_FILE_RW(unmap),
	IBTRS_FILE_RW(vote),
	IBTRS_FILE_RO(wwid),
	NULL
};
ATTRIBUTE_GROUPS(device);

const struct kobj_type ibnbd_device_type = {
	.release = ibnbd_device_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = device_groups,
};

static int describe(IBTRS_UEVENT_KOBJECT *kobj, struct kobj_uevent_env *env)
{
	struct ibnbd_device *device = device_of(kobj);

	return add_uevent_var(env, "IBNBD_DEVICE=ibnbd%d", device->number) ?:
	       add_uevent_var(env, "IBNBD_SESSION=%s", device->session_name) ?:
	       add_uevent_var(env, "IBNBD_EXPORT=%s", device->export) ?:
	       ibnbd_condition_uevent(&device->condition, env);
}

const struct kset_uevent_ops ibnbd_uevent_ops = {
	.uevent = describe,
};
