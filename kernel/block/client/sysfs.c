// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibnbd_client/ */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/ctype.h>
#include <linux/slab.h>

#include "block/access.h"
#include "device.h"

#define SECURITY_USAGE "[server_key=KEY] [protect=encrypt|checksum|none]"
#define DISCOVER_USAGE "path=P [path=P...] [port=N] [tcp_port=N] [tos=N] " SECURITY_USAGE
#define MAP_USAGE "session=S path=P [path=P...] export=N [access=rw|ro] [port=N] [tcp_port=N] " \
		  "[protocol=native|rtrs] [poll_queues=N] [tos=N] [force=0|1] " SECURITY_USAGE
#define PATH_SIGNS "_.:@+/-"

struct kset *ibnbd_clt_kset;
struct kobject *ibnbd_devices_dir;

/* What the last discovery found. */
static DEFINE_MUTEX(discovered_mutex);
static char *discovered;
static size_t discovered_length;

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

static int parse_tcp_port(char *value, void *result)
{
	struct ibnbd_map_options *options = result;

	return ibtrs_parse_int("tcp_port", value, 1, U16_MAX, &options->tcp_port);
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

static int parse_server_key(char *value, void *result)
{
	struct ibnbd_map_options *options = result;

	options->security.keyed = true;
	return ibtrs_parse_key("server_key", value, &options->security.peer);
}

static int parse_protect(char *value, void *result)
{
	struct ibnbd_map_options *options = result;

	options->protect_given = true;
	return ibtrs_parse_protection("protect", value, &options->security.protection);
}

static const struct ibtrs_option map_options[] = {
	{ .key = "session", .parse = parse_session, .required = true },
	{ .key = "path", .parse = parse_path, .repeats = true },
	{ .key = "export", .parse = parse_export, .required = true },
	{ .key = "access", .parse = parse_access },
	{ .key = "port", .parse = parse_port },
	{ .key = "tcp_port", .parse = parse_tcp_port },
	{ .key = "protocol", .parse = parse_protocol },
	{ .key = "poll_queues", .parse = parse_poll_queues },
	{ .key = "tos", .parse = parse_tos },
	{ .key = "force", .parse = parse_force },
	{ .key = "server_key", .parse = parse_server_key },
	{ .key = "protect", .parse = parse_protect },
	{}
};

static const struct ibtrs_option discover_options[] = {
	{ .key = "path", .parse = parse_path, .required = true, .repeats = true },
	{ .key = "port", .parse = parse_port },
	{ .key = "tcp_port", .parse = parse_tcp_port },
	{ .key = "tos", .parse = parse_tos },
	{ .key = "server_key", .parse = parse_server_key },
	{ .key = "protect", .parse = parse_protect },
	{}
};

IBTRS_SHOW(map_device, "Usage: echo \"" MAP_USAGE "\" > map_device")
IBTRS_SHOW(discover, "Usage: echo \"" DISCOVER_USAGE "\" > discover")

static struct ibnbd_map_options *new_options(void)
{
	struct ibnbd_map_options *options = kzalloc(sizeof(*options), GFP_KERNEL);

	if (options) {
		options->writable = true;
		options->tos = -1;
		options->poll_queues = -1;
	}
	return options;
}

static int settle_security(struct ibnbd_map_options *options)
{
	struct ibtrs_security *security = &options->security;

	if (!options->protect_given && security->keyed)
		security->protection = IBTRS_PROTECT_ENCRYPT;
	if (options->ops == &ibnbd_rnbd_ops && (security->keyed || security->protection))
		return ibtrs_refuse(-EINVAL,
				    "protocol: rtrs has no keys and no protection; leave them out");
	if (security->protection == IBTRS_PROTECT_ENCRYPT && !security->keyed)
		return ibtrs_refuse(-EINVAL, "protect: encrypt needs keys; give server_key");
	return 0;
}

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
	struct ibnbd_map_options *options = new_options();
	int err;

	if (!options)
		return ibtrs_refuse(-ENOMEM, "map_device: out of memory");
	err = ibtrs_parse_options("map_device", text, map_options, MAP_USAGE, options) ?:
	      check_names(options) ?: settle_security(options) ?: ibnbd_map(options);
	kfree(options);
	return err;
}

IBTRS_STORE_TEXT(map_device)

static int discover_take(struct kobject *kobj, char *text)
{
	char *found = kvmalloc(IBNBD_DISCOVERED_SIZE, GFP_KERNEL);
	struct ibnbd_map_options *options = new_options();
	ssize_t length;

	if (!found || !options)
		length = ibtrs_refuse(-ENOMEM, "discover: out of memory");
	else
		length = ibtrs_parse_options("discover", text, discover_options, DISCOVER_USAGE,
					     options) ?:
			 settle_security(options) ?: ibnbd_discover(options, found);

	mutex_lock(&discovered_mutex);
	kvfree(discovered);
	discovered = length > 0 ? kvmalloc(length, GFP_KERNEL) : NULL;
	discovered_length = discovered ? length : 0;
	if (discovered)
		memcpy(discovered, found, length);
	else if (length > 0)
		length = ibtrs_refuse(-ENOMEM, "discover: out of memory");
	mutex_unlock(&discovered_mutex);
	kfree(options);
	kvfree(found);
	return min_t(ssize_t, length, 0);
}

IBTRS_STORE_TEXT(discover)

static ssize_t discovered_read(struct file *file, struct kobject *kobj,
			       IBTRS_BIN_CONST struct bin_attribute *attribute, char *buf,
			       loff_t offset, size_t count)
{
	ssize_t done;

	mutex_lock(&discovered_mutex);
	done = memory_read_from_buffer(buf, count, &offset, discovered, discovered_length);
	mutex_unlock(&discovered_mutex);
	return done;
}
static BIN_ATTR_ADMIN_RO(discovered, 0);

static struct attribute *root_attrs[] = {
	IBTRS_FILE_RW(discover),
	IBTRS_FILE_RW(map_device),
	NULL
};

static IBTRS_BIN_ENTRY root_long_attrs[] = { &bin_attr_discovered, NULL };

static const struct attribute_group root_group = {
	.attrs = root_attrs,
	.bin_attrs = root_long_attrs,
};

int ibnbd_clt_sysfs_init(void)
{
	int err = -ENOMEM;

	ibnbd_clt_kset = kset_create_and_add("ibnbd_client", &ibnbd_uevent_ops, kernel_kobj);
	if (!ibnbd_clt_kset)
		return err;
	ibnbd_devices_dir = kobject_create_and_add("devices", &ibnbd_clt_kset->kobj);
	if (ibnbd_devices_dir)
		err = sysfs_create_group(&ibnbd_clt_kset->kobj, &root_group);
	if (err)
		ibnbd_clt_sysfs_exit();
	return err;
}

/* Wait for the maps in progress, and take no further one. */
void ibnbd_clt_sysfs_stop(void)
{
	sysfs_remove_group(&ibnbd_clt_kset->kobj, &root_group);
}

void ibnbd_clt_sysfs_exit(void)
{
	kvfree(discovered);
	kobject_put(ibnbd_devices_dir);
	kset_unregister(ibnbd_clt_kset);
}
