// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibnbd_server/, and the uevents of exports. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "block/access.h"
#include "export.h"

#define ADD_USAGE "name=N device=/dev/X allow=CIDR[,CIDR...]|any [access=rw|ro] [shared=0|1] [wwid=ID] [rtrs=0|1] [takeover=lease|never] [record=FILE] [disk_id=ID] [allow_keys=KEY[,KEY...]] [min_protect=LEVEL] [tcp=0|1] [max_iops=N] [max_bandwidth=BYTES] [file=FILE] [blank=0|1]"

struct kset *ibnbd_srv_kset;

static int parse_name(char *value, void *result)
{
	return ibtrs_parse_name("name", value, ((struct ibnbd_export *)result)->name);
}

static int take_path(const char *key, const char *value, char **path)
{
	int err = ibnbd_check_absolute(key, value);

	if (err)
		return err;
	*path = kstrdup(value, GFP_KERNEL);
	return *path ? 0 : ibtrs_refuse(-ENOMEM, "%s: out of memory", key);
}

static int parse_device(char *value, void *result)
{
	return take_path("device", value, &((struct ibnbd_export *)result)->device);
}

static int parse_file(char *value, void *result)
{
	return take_path("file", value, &((struct ibnbd_export *)result)->file);
}

static int parse_record(char *value, void *result)
{
	return take_path("record", value, &((struct ibnbd_export *)result)->record.path);
}

static int parse_allow(char *value, void *result)
{
	struct ibtrs_allow *allow = ibtrs_allow_parse(value);

	if (IS_ERR(allow))
		return PTR_ERR(allow);
	((struct ibnbd_export *)result)->allow = allow;
	return 0;
}

static int parse_allow_keys(char *value, void *result)
{
	struct ibtrs_key_list *keys = ibtrs_key_list_parse("allow_keys", value);

	if (IS_ERR(keys))
		return PTR_ERR(keys);
	((struct ibnbd_export *)result)->keys = keys;
	return 0;
}

static int parse_min_protect(char *value, void *result)
{
	return ibtrs_parse_protection("min_protect", value,
				      &((struct ibnbd_export *)result)->least_protection);
}

static int parse_access(char *value, void *result)
{
	return ibnbd_parse_access(value, &((struct ibnbd_export *)result)->writable);
}

static int parse_shared(char *value, void *result)
{
	return ibtrs_parse_switch("shared", value, &((struct ibnbd_export *)result)->shared);
}

static int take_id(const char *key, const char *value, char id[IBNBD_WWID_SIZE])
{
	if (strscpy(id, value, IBNBD_WWID_SIZE) < 0)
		return ibtrs_refuse(-EINVAL, "%s: too long; use up to %d characters", key,
				    IBNBD_WWID_SIZE - 1);
	return 0;
}

static int parse_wwid(char *value, void *result)
{
	return take_id("wwid", value, ((struct ibnbd_export *)result)->wwid);
}

static int parse_disk_id(char *value, void *result)
{
	return take_id("disk_id", value, ((struct ibnbd_export *)result)->disk_id);
}

static int parse_rtrs(char *value, void *result)
{
	return ibtrs_parse_switch("rtrs", value, &((struct ibnbd_export *)result)->rtrs);
}

static int parse_tcp(char *value, void *result)
{
	return ibtrs_parse_switch("tcp", value, &((struct ibnbd_export *)result)->starts_with_tcp);
}

static int parse_blank(char *value, void *result)
{
	return ibtrs_parse_switch("blank", value,
				  &((struct ibnbd_export *)result)->backing.was_blank);
}

static int parse_max_iops(char *value, void *result)
{
	return ibnbd_throttle_take(&((struct ibnbd_export *)result)->throttle, IBNBD_IOPS, value);
}

static int parse_max_bandwidth(char *value, void *result)
{
	return ibnbd_throttle_take(&((struct ibnbd_export *)result)->throttle, IBNBD_BANDWIDTH,
				   value);
}

static const struct ibtrs_option add_options[] = {
	{ .key = "name", .parse = parse_name, .required = true },
	{ .key = "device", .parse = parse_device, .required = true },
	{ .key = "allow", .parse = parse_allow, .required = true },
	{ .key = "access", .parse = parse_access },
	{ .key = "shared", .parse = parse_shared },
	{ .key = "wwid", .parse = parse_wwid },
	{ .key = "rtrs", .parse = parse_rtrs },
	{ .key = "takeover", .parse = ibnbd_parse_takeover },
	{ .key = "record", .parse = parse_record },
	{ .key = "disk_id", .parse = parse_disk_id },
	{ .key = "allow_keys", .parse = parse_allow_keys },
	{ .key = "min_protect", .parse = parse_min_protect },
	{ .key = "tcp", .parse = parse_tcp },
	{ .key = "max_iops", .parse = parse_max_iops },
	{ .key = "max_bandwidth", .parse = parse_max_bandwidth },
	{ .key = "file", .parse = parse_file },
	{ .key = "blank", .parse = parse_blank },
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

static ssize_t refusals_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return ibnbd_srv_show_refusals(buf);
}

static struct kobj_attribute refusals_file = __ATTR_RO(refusals);

static int describe(IBTRS_UEVENT_KOBJECT *kobj, struct kobj_uevent_env *env)
{
	return add_uevent_var(env, "IBNBD_EXPORT=%s", export_of(kobj)->name) ?:
	       ibnbd_condition_uevent(&export_of(kobj)->condition, env);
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
	err = sysfs_create_file(&ibnbd_srv_kset->kobj, &refusals_file.attr) ?:
	      sysfs_create_file(&ibnbd_srv_kset->kobj, &add_export_file.attr);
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
