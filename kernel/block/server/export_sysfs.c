// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibnbd_server/exports/<export>/ */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/slab.h>

#include "block/access.h"
#include "export.h"

#define ATTACH_USAGE "device=/dev/X [disk_id=ID] [force=0|1]"
#define MOST_STALL_TIMEOUT_S 86400

IBTRS_SHOW(device, "%s", export_of(kobj)->device)
IBTRS_SHOW(access, "%s", ibnbd_access_name(READ_ONCE(export_of(kobj)->writable)))
IBTRS_SHOW(shared, "%d", READ_ONCE(export_of(kobj)->shared))
IBTRS_SHOW(wwid, "%s", export_of(kobj)->wwid)
IBTRS_SHOW(wwid_source, "%s", export_of(kobj)->wwid_source)
IBTRS_SHOW(rtrs, "%d", export_of(kobj)->rtrs)
IBTRS_SHOW(tcp, "%d", READ_ONCE(export_of(kobj)->tcp))
IBTRS_SHOW(disk_id, "%s", export_of(kobj)->disk_id)
IBTRS_SHOW(file, "%s", export_of(kobj)->file ?: "")
IBTRS_SHOW(max_iops, "%llu", READ_ONCE(export_of(kobj)->throttle.limits[IBNBD_IOPS]))
IBTRS_SHOW(max_bandwidth, "%llu", READ_ONCE(export_of(kobj)->throttle.limits[IBNBD_BANDWIDTH]))
IBTRS_SHOW(record, "%s", export_of(kobj)->record.path ?: "")
IBTRS_SHOW(cause, "%s", ibnbd_condition_cause(&export_of(kobj)->condition))
IBTRS_SHOW(takeover, "%s", READ_ONCE(export_of(kobj)->never_taken_over) ? "never" : "lease")
IBTRS_SHOW(stall_timeout_s, "%d", READ_ONCE(export_of(kobj)->stall_timeout_s))
IBTRS_SHOW(min_protect, "%s", ibtrs_protection_name(READ_ONCE(export_of(kobj)->least_protection)))
IBTRS_SHOW(attach, "Usage: echo \"" ATTACH_USAGE "\" > attach")
IBTRS_SHOW(evict, "Usage: echo <session>|<host name> > evict")
IBTRS_SHOW(remove, "Usage: echo 1|force > remove")

/* Define <name>_show(), which prints with @emit under the mutex. That may use export and buf. */
#define SHOW_LOCKED(name, emit)									\
static ssize_t name##_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)	\
{												\
	struct ibnbd_export *export = export_of(kobj);						\
	int length;										\
												\
	mutex_lock(&ibnbd_srv_mutex);								\
	length = (emit);									\
	mutex_unlock(&ibnbd_srv_mutex);								\
	return length;										\
}

/* The same, for one line after a fresh look at the disk. */
#define SHOW_REVIEWED(name, format, ...) \
	SHOW_LOCKED(name, (ibnbd_health_review(export), sysfs_emit(buf, format "\n", __VA_ARGS__)))

static const char *const record_states[] = {
	[IBNBD_RECORD_NONE]		= "none",
	[IBNBD_RECORD_INTACT]		= "intact",
	[IBNBD_RECORD_DAMAGED]		= "damaged",
	[IBNBD_RECORD_UNWRITABLE]	= "unwritable",
};

SHOW_REVIEWED(size, "%llu", export->backing.info.sectors << SECTOR_SHIFT)
SHOW_REVIEWED(disk, "%s", export->backing.name)
SHOW_REVIEWED(holder, "%s", export->ownership.held ? export->ownership.hostname : "")
SHOW_REVIEWED(record_state, "%s", record_states[ibnbd_record_state(&export->record)])
SHOW_REVIEWED(reservation, "%s", ibnbd_reservation_type(export))

static ssize_t state_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return ibnbd_condition_show(&export_of(kobj)->condition, buf);
}

static ssize_t errors_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	atomic_long_t *errors = export_of(kobj)->backing.errors;

	return sysfs_emit(buf, "media %ld\nno_space %ld\nother %ld\n",
			  atomic_long_read(&errors[IBNBD_MEDIA_ERROR]),
			  atomic_long_read(&errors[IBNBD_NO_SPACE]),
			  atomic_long_read(&errors[IBNBD_IO_ERROR]));
}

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
		length = scnprintf(line, sizeof(line), "%s %s\n", open->session,
				   ibnbd_access_name(open->writes));
		done += memory_read_from_buffer(buf + done, count - done, &offset, line, length);
		offset -= min_t(loff_t, offset, length);
	}
	mutex_unlock(&ibnbd_srv_mutex);
	return done;
}
static BIN_ATTR_RO(sessions, 0);

static ssize_t session_stats_read(struct file *file, struct kobject *kobj,
				  IBTRS_BIN_CONST struct bin_attribute *attribute, char *buf,
				  loff_t offset, size_t count)
{
	ssize_t done;

	mutex_lock(&ibnbd_srv_mutex);
	done = ibnbd_stats_read_clients(export_of(kobj), buf, offset, count);
	mutex_unlock(&ibnbd_srv_mutex);
	return done;
}
static BIN_ATTR_RO(session_stats, 0);

SHOW_LOCKED(allow, ibtrs_allow_show(export->allow, buf))
SHOW_LOCKED(allow_keys, ibtrs_key_list_show(export->keys, buf))
SHOW_LOCKED(mirror, ibnbd_ballot_show(export, buf))
SHOW_LOCKED(registrants, ibnbd_reservation_show_registrants(export, buf))
SHOW_LOCKED(stats, ibnbd_stats_show(export, buf))

static int access_take(struct kobject *kobj, char *text)
{
	bool writable;

	return ibnbd_parse_access(text, &writable) ?:
	       ibnbd_export_set_access(export_of(kobj), writable);
}

IBTRS_STORE_TEXT(access)

static int shared_take(struct kobject *kobj, char *text)
{
	bool shared;

	return ibtrs_parse_switch("shared", text, &shared) ?:
	       ibnbd_export_set_shared(export_of(kobj), shared);
}

IBTRS_STORE_TEXT(shared)

static int take_limit(struct ibnbd_export *export, enum ibnbd_limit which, const char *text)
{
	int err = ibnbd_throttle_take(&export->throttle, which, text);

	if (err)
		return err;
	mutex_lock(&ibnbd_srv_mutex);
	ibnbd_export_announce(export);
	mutex_unlock(&ibnbd_srv_mutex);
	return 0;
}

static int max_iops_take(struct kobject *kobj, char *text)
{
	return take_limit(export_of(kobj), IBNBD_IOPS, text);
}

IBTRS_STORE_TEXT(max_iops)

static int max_bandwidth_take(struct kobject *kobj, char *text)
{
	return take_limit(export_of(kobj), IBNBD_BANDWIDTH, text);
}

IBTRS_STORE_TEXT(max_bandwidth)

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

static int allow_keys_take(struct kobject *kobj, char *text)
{
	struct ibtrs_key_list *keys = ibtrs_key_list_parse("allow_keys", text);
	struct ibnbd_export *export = export_of(kobj);

	if (IS_ERR(keys))
		return PTR_ERR(keys);
	mutex_lock(&ibnbd_srv_mutex);
	swap(export->keys, keys);
	ibnbd_srv_enforce_allow(export);
	mutex_unlock(&ibnbd_srv_mutex);
	kfree(keys);
	kobject_uevent(kobj, KOBJ_CHANGE);
	return 0;
}

IBTRS_STORE_TEXT(allow_keys)

static int min_protect_take(struct kobject *kobj, char *text)
{
	struct ibnbd_export *export = export_of(kobj);
	enum ibtrs_protection level;
	int err = ibtrs_parse_protection("min_protect", text, &level);

	if (err)
		return err;
	mutex_lock(&ibnbd_srv_mutex);
	WRITE_ONCE(export->least_protection, level);
	ibnbd_srv_enforce_allow(export);
	mutex_unlock(&ibnbd_srv_mutex);
	kobject_uevent(kobj, KOBJ_CHANGE);
	return 0;
}

IBTRS_STORE_TEXT(min_protect)

static int mirror_take(struct kobject *kobj, char *text)
{
	int err;

	if (strcmp(text, "none"))
		return ibtrs_refuse(-EINVAL, "mirror: only a client can make one; write none");
	mutex_lock(&ibnbd_srv_mutex);
	err = ibnbd_ballot_forget(export_of(kobj));
	mutex_unlock(&ibnbd_srv_mutex);
	return err;
}

IBTRS_STORE_TEXT(mirror)

static int tcp_take(struct kobject *kobj, char *text)
{
	bool tcp;
	int err = ibtrs_parse_switch("tcp", text, &tcp);

	err = err ?: ibnbd_export_set_tcp(export_of(kobj), tcp);
	if (!err)
		kobject_uevent(kobj, KOBJ_CHANGE);
	return err;
}

IBTRS_STORE_TEXT(tcp)

static ssize_t rescan_store(struct kobject *kobj, struct kobj_attribute *attribute, const char *buf,
			    size_t count)
{
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, NULL);

	if (err)
		return err;
	mutex_lock(&ibnbd_srv_mutex);
	ibnbd_health_forgive(export_of(kobj));
	mutex_unlock(&ibnbd_srv_mutex);
	kobject_uevent(kobj, KOBJ_CHANGE);
	return count;
}

static ssize_t stall_timeout_s_store(struct kobject *kobj, struct kobj_attribute *attribute,
				     const char *buf, size_t count)
{
	int seconds;
	int err = ibtrs_store_int(attribute->attr.name, buf, count, 1, MOST_STALL_TIMEOUT_S,
				  &seconds);

	if (!err)
		WRITE_ONCE(export_of(kobj)->stall_timeout_s, seconds);
	return err ?: count;
}

int ibnbd_parse_takeover(char *value, void *result)
{
	bool never = !strcmp(value, "never");

	if (!never && strcmp(value, "lease"))
		return ibtrs_refuse(-EINVAL,
				    "takeover: \"%.64s\" means nothing here; use lease or never",
				    value);
	WRITE_ONCE(((struct ibnbd_export *)result)->never_taken_over, never);
	return 0;
}

static int takeover_take(struct kobject *kobj, char *text)
{
	return ibnbd_parse_takeover(text, export_of(kobj));
}

IBTRS_STORE_TEXT(takeover)

static int evict_take(struct kobject *kobj, char *text)
{
	if (!*text)
		return ibtrs_refuse(-EINVAL, "evict: give a session or a host name");
	return ibnbd_writer_evict(export_of(kobj), text);
}

IBTRS_STORE_TEXT(evict)

int ibnbd_check_absolute(const char *key, const char *value)
{
	if (*value != '/')
		return ibtrs_refuse(-EINVAL, "%s: \"%.80s\" is no absolute path; start it with /",
				    key, value);
	return 0;
}

static int parse_attached_device(char *value, void *result)
{
	((struct ibnbd_attach_options *)result)->device = value;
	return ibnbd_check_absolute("device", value);
}

static int parse_attached_id(char *value, void *result)
{
	((struct ibnbd_attach_options *)result)->disk_id = value;
	return 0;
}

static int parse_force(char *value, void *result)
{
	return ibtrs_parse_switch("force", value, &((struct ibnbd_attach_options *)result)->force);
}

static int attach_take(struct kobject *kobj, char *text)
{
	static const struct ibtrs_option keys[] = {
		{ .key = "device", .parse = parse_attached_device, .required = true },
		{ .key = "disk_id", .parse = parse_attached_id },
		{ .key = "force", .parse = parse_force },
		{}
	};
	struct ibnbd_attach_options options = { .disk_id = "" };

	return ibtrs_parse_options("attach", text, keys, ATTACH_USAGE, &options) ?:
	       ibnbd_backing_attach(export_of(kobj), &options);
}

IBTRS_STORE_TEXT(attach)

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
		ibnbd_export_remove(export_of(kobj), force);
	}
	module_put(THIS_MODULE);
	return err ?: count;
}

static struct attribute *export_attrs[] = {
	IBTRS_FILE_RW(access),
	IBTRS_FILE_RW(allow),
	IBTRS_FILE_RW(allow_keys),
	IBTRS_FILE_RW(attach),
	IBTRS_FILE_RO(cause),
	IBTRS_FILE_RO(device),
	IBTRS_FILE_RO(disk),
	IBTRS_FILE_RO(disk_id),
	IBTRS_FILE_RO(errors),
	IBTRS_FILE_RW(evict),
	IBTRS_FILE_RO(file),
	IBTRS_FILE_RO(holder),
	IBTRS_FILE_RW(max_bandwidth),
	IBTRS_FILE_RW(max_iops),
	IBTRS_FILE_RW(min_protect),
	IBTRS_FILE_RW(mirror),
	IBTRS_FILE_RO(record),
	IBTRS_FILE_RO(record_state),
	IBTRS_FILE_RO(registrants),
	IBTRS_FILE_RW(remove),
	IBTRS_FILE_TRIGGER(rescan),
	IBTRS_FILE_RO(reservation),
	IBTRS_FILE_RO(rtrs),
	IBTRS_FILE_RW(shared),
	IBTRS_FILE_RO(size),
	IBTRS_FILE_RW(stall_timeout_s),
	IBTRS_FILE_RO(state),
	IBTRS_FILE_RO(stats),
	IBTRS_FILE_RW(takeover),
	IBTRS_FILE_RW(tcp),
	IBTRS_FILE_RO(wwid),
	IBTRS_FILE_RO(wwid_source),
	NULL
};

static IBTRS_BIN_ENTRY export_long_attrs[] = { &bin_attr_sessions, &bin_attr_session_stats, NULL };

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
