// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibnbd_client/ and /sys/block/ibnbd<k>/ibnbd/ */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/ctype.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "block/access.h"
#include "device.h"

#define MAP_USAGE "session=S path=P [path=P...] export=N [access=rw|ro] [port=N] [protocol=native|rtrs] [poll_queues=N] [tos=N] [force=0|1]"
#define PATH_SIGNS "_.:@+/-"
#define MOST_TIMEOUT_S (INT_MAX / MSEC_PER_SEC)
#define MOST_IO_TIMEOUT_S 86400

struct kset *ibnbd_clt_kset;
struct kobject *ibnbd_devices_dir;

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
		err = ibtrs_refuse(-EBUSY, "ibnbd%d is open; close or unmount it, or write force",
				   device->number);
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
	IBTRS_FILE_RW(no_path_timeout_s),
	IBTRS_FILE_RO(openers),
	IBTRS_FILE_TRIGGER(revive),
	IBTRS_FILE_RO(session),
	IBTRS_FILE_RW(stall_timeout_s),
	IBTRS_FILE_RO(state),
	IBTRS_FILE_RW(unmap),
	IBTRS_FILE_RO(wwid),
	NULL
};
ATTRIBUTE_GROUPS(device);

const struct kobj_type ibnbd_device_type = {
	.release = ibnbd_device_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = device_groups,
};

static int parse_session(char *value, void *result)
{
	return ibtrs_parse_name("session", value, ((struct ibnbd_map_options *)result)->session);
}

static bool is_plain_path(const char *text)
{
	while (isalnum(*text) || (*text && strchr(PATH_SIGNS, *text)))
		text++;
	return !*text;
}

static int parse_export(char *value, void *result)
{
	struct ibnbd_map_options *options = result;

	if (*value != '/')
		return ibtrs_parse_name("export", value, options->export);
	if (!is_plain_path(value) || strscpy(options->export, value, sizeof(options->export)) < 0)
		return ibtrs_refuse(-EINVAL,
				    "export: \"%.64s\" is no device path; use up to %zu of A-Za-z0-9%s",
				    value, sizeof(options->export) - 1, PATH_SIGNS);
	return 0;
}

static int parse_path(char *value, void *result)
{
	struct ibnbd_map_options *options = result;
	struct ibtrs_route route;
	unsigned int i;
	int err = ibtrs_parse_route(value, &route);

	if (err)
		return err;
	for (i = 0; i < options->nr_routes; i++) {
		if (ibtrs_addr_equal(&options->routes[i].src, &route.src) &&
		    ibtrs_addr_equal(&options->routes[i].dst, &route.dst))
			return ibtrs_refuse(-EEXIST, "map_device: path %s is given twice", value);
	}
	if (options->nr_routes == IBTRS_MAX_PATHS)
		return ibtrs_refuse(-ENOSPC, "map_device: too many paths; give up to %d",
				    IBTRS_MAX_PATHS);
	options->routes[options->nr_routes++] = route;
	return 0;
}

static int parse_access(char *value, void *result)
{
	return ibnbd_parse_access(value, &((struct ibnbd_map_options *)result)->writable);
}

static int parse_port(char *value, void *result)
{
	struct ibnbd_map_options *options = result;

	return ibtrs_parse_int("port", value, 1, U16_MAX, &options->port);
}

static int parse_tos(char *value, void *result)
{
	return ibtrs_parse_int("tos", value, 0, U8_MAX, &((struct ibnbd_map_options *)result)->tos);
}

static int parse_protocol(char *value, void *result)
{
	struct ibnbd_map_options *options = result;

	if (!strcmp(value, ibnbd_native_ops.name))
		options->ops = &ibnbd_native_ops;
	else if (!strcmp(value, ibnbd_rnbd_ops.name))
		options->ops = &ibnbd_rnbd_ops;
	else
		return ibtrs_refuse(-EINVAL, "protocol: \"%.64s\" is unknown; use native or rtrs",
				    value);
	return 0;
}

static int parse_poll_queues(char *value, void *result)
{
	struct ibnbd_map_options *options = result;

	return ibtrs_parse_int("poll_queues", value, 0, IBTRS_MAX_POLL_QUEUES,
			       &options->poll_queues);
}

static int parse_force(char *value, void *result)
{
	return ibtrs_parse_switch("force", value, &((struct ibnbd_map_options *)result)->force);
}

static const struct ibtrs_option map_options[] = {
	{ .key = "session", .parse = parse_session, .required = true },
	{ .key = "path", .parse = parse_path, .repeats = true },
	{ .key = "export", .parse = parse_export, .required = true },
	{ .key = "access", .parse = parse_access },
	{ .key = "port", .parse = parse_port },
	{ .key = "protocol", .parse = parse_protocol },
	{ .key = "poll_queues", .parse = parse_poll_queues },
	{ .key = "tos", .parse = parse_tos },
	{ .key = "force", .parse = parse_force },
	{}
};

IBTRS_SHOW(map_device, "Usage: echo \"" MAP_USAGE "\" > map_device")

static int check_names(const struct ibnbd_map_options *options)
{
	bool rtrs = options->ops == &ibnbd_rnbd_ops;

	if (!rtrs && *options->export == '/')
		return ibtrs_refuse(-EINVAL,
				    "export: a device path needs protocol=rtrs; use the export's name");
	if (rtrs && options->force)
		return ibtrs_refuse(-EINVAL,
				    "force: RNBD cannot take an export over; leave it out");
	/* A mainline server would only hang up. */
	if (rtrs && strchr(options->session, '.'))
		return ibtrs_refuse(-EINVAL,
				    "session: with protocol=rtrs, use a name without a dot");
	return 0;
}

static int map_device_take(struct kobject *kobj, char *text)
{
	struct ibnbd_map_options *options = kzalloc(sizeof(*options), GFP_KERNEL);
	int err;

	if (!options)
		return ibtrs_refuse(-ENOMEM, "map_device: out of memory");
	options->writable = true;
	options->tos = -1;
	options->poll_queues = -1;
	err = ibtrs_parse_options("map_device", text, map_options, MAP_USAGE, options) ?:
	      check_names(options) ?: ibnbd_map(options);
	kfree(options);
	return err;
}

IBTRS_STORE_TEXT(map_device)

static struct kobj_attribute map_device_file = __ATTR_RW(map_device);

static int describe(IBTRS_UEVENT_KOBJECT *kobj, struct kobj_uevent_env *env)
{
	struct ibnbd_device *device = device_of(kobj);

	return add_uevent_var(env, "IBNBD_DEVICE=ibnbd%d", device->number) ?:
	       add_uevent_var(env, "IBNBD_SESSION=%s", device->session_name) ?:
	       add_uevent_var(env, "IBNBD_EXPORT=%s", device->export) ?:
	       ibnbd_condition_uevent(&device->condition, env);
}

static const struct kset_uevent_ops uevent_ops = {
	.uevent = describe,
};

int ibnbd_clt_sysfs_init(void)
{
	int err = -ENOMEM;

	ibnbd_clt_kset = kset_create_and_add("ibnbd_client", &uevent_ops, kernel_kobj);
	if (!ibnbd_clt_kset)
		return err;
	ibnbd_devices_dir = kobject_create_and_add("devices", &ibnbd_clt_kset->kobj);
	if (ibnbd_devices_dir)
		err = sysfs_create_file(&ibnbd_clt_kset->kobj, &map_device_file.attr);
	if (err)
		ibnbd_clt_sysfs_exit();
	return err;
}

/* Wait for the maps in progress, and take no further one. */
void ibnbd_clt_sysfs_stop(void)
{
	sysfs_remove_file(&ibnbd_clt_kset->kobj, &map_device_file.attr);
}

void ibnbd_clt_sysfs_exit(void)
{
	kobject_put(ibnbd_devices_dir);
	kset_unregister(ibnbd_clt_kset);
}
