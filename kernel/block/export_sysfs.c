// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibnbd_server/ */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/slab.h>

#include "access.h"
#include "export.h"

#define ADD_USAGE "name=N device=/dev/X allow=CIDR[,CIDR...]|any [access=rw|ro] [shared=0|1] [wwid=ID] [rtrs=0|1]"

struct kset *ibnbd_srv_kset;

static struct ibnbd_export *export_of(const struct kobject *kobj)
{
	return container_of(kobj, struct ibnbd_export, kobj);
}

IBTRS_SHOW(device, "%s", export_of(kobj)->device)
IBTRS_SHOW(access, "%s", ibnbd_access_name(export_of(kobj)->writable))
IBTRS_SHOW(shared, "%d", export_of(kobj)->shared)
IBTRS_SHOW(size, "%lld", bdev_nr_bytes(export_of(kobj)->disk.bdev))
IBTRS_SHOW(wwid, "%s", export_of(kobj)->identity.wwid)
IBTRS_SHOW(wwid_source, "%s", export_of(kobj)->wwid_source)
IBTRS_SHOW(rtrs, "%d", export_of(kobj)->rtrs)
IBTRS_SHOW(remove, "Usage: echo 1|force > remove")

/* A binary attribute, because an export may have more readers than a page has room for. */
static ssize_t sessions_read(struct file *file, struct kobject *kobj,
			     IBTRS_BIN_CONST struct bin_attribute *attribute, char *buf,
			     loff_t offset, size_t count)
{
	struct ibnbd_srv_open *open;
	size_t done = 0;

	mutex_lock(&ibnbd_srv_mutex);
	list_for_each_entry(open, &export_of(kobj)->opens, entry) {
		char line[IBTRS_NAME_SIZE + sizeof("@12345678 rw\n")];
		size_t length;

		if (!open->peer)
			continue;
		length = scnprintf(line, sizeof(line), "%s %s\n",
				   ibtrs_srv_name(open->peer->session),
				   ibnbd_access_name(open->writer));
		done += memory_read_from_buffer(buf + done, count - done, &offset, line, length);
		offset -= min_t(loff_t, offset, length);
	}
	mutex_unlock(&ibnbd_srv_mutex);
	return done;
}
static BIN_ATTR_RO(sessions, 0);

static ssize_t allow_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	int length;

	mutex_lock(&ibnbd_srv_mutex);
	length = ibtrs_allow_show(export_of(kobj)->allow, buf);
	mutex_unlock(&ibnbd_srv_mutex);
	return length;
}

static int allow_take(struct kobject *kobj, char *text)
{
	struct ibtrs_allow *allow = ibtrs_allow_parse(text);
	struct ibnbd_export *export = export_of(kobj);

	if (IS_ERR(allow))
		return PTR_ERR(allow);
	mutex_lock(&ibnbd_srv_mutex);
	swap(export->allow, allow);
	ibnbd_srv_enforce_allow(export);
	mutex_unlock(&ibnbd_srv_mutex);
	kfree(allow);
	kobject_uevent(kobj, KOBJ_CHANGE);
	return 0;
}

IBTRS_STORE_TEXT(allow)

static ssize_t rescan_store(struct kobject *kobj, struct kobj_attribute *attribute, const char *buf,
			    size_t count)
{
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, NULL);

	if (err)
		return err;
	err = ibnbd_srv_announce_size(export_of(kobj));
	if (err)
		return ibtrs_refuse(err, "export %s: could not tell every client (%pe); try again",
				    export_of(kobj)->name, ERR_PTR(err));
	kobject_uevent(kobj, KOBJ_CHANGE);
	return count;
}

static ssize_t remove_store(struct kobject *kobj, struct kobj_attribute *attribute, const char *buf,
			    size_t count)
{
	bool force;
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, &force);

	if (err)
		return err;
	/* Once the file is gone, nothing else makes an unload wait for this. */
	if (!try_module_get(THIS_MODULE))
		return ibtrs_refuse(-ENODEV, "remove: the module is being unloaded");
	err = ibnbd_export_claim(export_of(kobj), force);
	if (!err) {
		sysfs_remove_file_self(kobj, &attribute->attr);
		ibnbd_export_remove(export_of(kobj));
	}
	module_put(THIS_MODULE);
	return err ?: count;
}

static struct attribute *export_attrs[] = {
	IBTRS_FILE_RO(access),
	IBTRS_FILE_RW(allow),
	IBTRS_FILE_RO(device),
	IBTRS_FILE_RW(remove),
	IBTRS_FILE_TRIGGER(rescan),
	IBTRS_FILE_RO(rtrs),
	IBTRS_FILE_RO(shared),
	IBTRS_FILE_RO(size),
	IBTRS_FILE_RO(wwid),
	IBTRS_FILE_RO(wwid_source),
	NULL
};

static IBTRS_BIN_ENTRY export_long_attrs[] = { &bin_attr_sessions, NULL };

static const struct attribute_group export_group = {
	.attrs = export_attrs,
	.bin_attrs = export_long_attrs,
};
__ATTRIBUTE_GROUPS(export);

const struct kobj_type ibnbd_export_type = {
	.release = ibnbd_export_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = export_groups,
};

static int parse_name(char *value, void *result)
{
	return ibtrs_parse_name("name", value, ((struct ibnbd_export *)result)->name);
}

static int parse_device(char *value, void *result)
{
	struct ibnbd_export *export = result;

	if (*value != '/')
		return ibtrs_refuse(-EINVAL, "device: \"%.80s\" is no absolute path; use /dev/X",
				    value);
	export->device = kstrdup(value, GFP_KERNEL);
	return export->device ? 0 : ibtrs_refuse(-ENOMEM, "device: out of memory");
}

static int parse_allow(char *value, void *result)
{
	struct ibtrs_allow *allow = ibtrs_allow_parse(value);

	if (IS_ERR(allow))
		return PTR_ERR(allow);
	((struct ibnbd_export *)result)->allow = allow;
	return 0;
}

static int parse_access(char *value, void *result)
{
	return ibnbd_parse_access(value, &((struct ibnbd_export *)result)->writable);
}

static int parse_shared(char *value, void *result)
{
	return ibtrs_parse_switch("shared", value, &((struct ibnbd_export *)result)->shared);
}

static int parse_wwid(char *value, void *result)
{
	struct ibnbd_export *export = result;

	if (strscpy(export->identity.wwid, value, IBNBD_WWID_SIZE) < 0)
		return ibtrs_refuse(-EINVAL, "wwid: too long; use up to %d characters",
				    IBNBD_WWID_SIZE - 1);
	return 0;
}

static int parse_rtrs(char *value, void *result)
{
	return ibtrs_parse_switch("rtrs", value, &((struct ibnbd_export *)result)->rtrs);
}

static const struct ibtrs_option add_options[] = {
	{ .key = "name", .parse = parse_name, .required = true },
	{ .key = "device", .parse = parse_device, .required = true },
	{ .key = "allow", .parse = parse_allow, .required = true },
	{ .key = "access", .parse = parse_access },
	{ .key = "shared", .parse = parse_shared },
	{ .key = "wwid", .parse = parse_wwid },
	{ .key = "rtrs", .parse = parse_rtrs },
	{}
};

IBTRS_SHOW(add_export, "Usage: echo \"" ADD_USAGE "\" > add_export")

static int add_export_take(struct kobject *kobj, char *text)
{
	struct ibnbd_export *export = ibnbd_export_new();
	int err;

	if (!export)
		return ibtrs_refuse(-ENOMEM, "add_export: out of memory");
	err = ibtrs_parse_options("add_export", text, add_options, ADD_USAGE, export) ?:
	      ibnbd_export_add(export);
	if (err)
		kobject_put(&export->kobj);
	return err;
}

IBTRS_STORE_TEXT(add_export)

static struct kobj_attribute add_export_file = __ATTR_RW(add_export);

static int describe(IBTRS_UEVENT_KOBJECT *kobj, struct kobj_uevent_env *env)
{
	return add_uevent_var(env, "IBNBD_EXPORT=%s", export_of(kobj)->name);
}

static const struct kset_uevent_ops uevent_ops = {
	.uevent = describe,
};

int ibnbd_srv_sysfs_init(void)
{
	int err;

	ibnbd_srv_kset = kset_create_and_add("ibnbd_server", &uevent_ops, kernel_kobj);
	if (!ibnbd_srv_kset)
		return -ENOMEM;
	err = ibnbd_exports_init();
	if (err)
		goto unregister;
	err = sysfs_create_file(&ibnbd_srv_kset->kobj, &add_export_file.attr);
	if (!err)
		return 0;

	ibnbd_exports_exit();
unregister:
	kset_unregister(ibnbd_srv_kset);
	return err;
}

/* Take no further export. */
void ibnbd_srv_sysfs_stop(void)
{
	sysfs_remove_file(&ibnbd_srv_kset->kobj, &add_export_file.attr);
}

void ibnbd_srv_sysfs_exit(void)
{
	ibnbd_exports_exit();
	kset_unregister(ibnbd_srv_kset);
}
