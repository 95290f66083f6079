// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibtrs_server/, and its uevents. No file takes a mutex, so removal may hold one. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "compat/kernel.h"
#include "path.h"

static struct ibtrs_srv_session *session_of(const struct kobject *kobj)
{
	return container_of(kobj, struct ibtrs_srv_session, kobj);
}

static struct ibtrs_srv_path *path_of(const struct kobject *kobj)
{
	return container_of(kobj, struct ibtrs_srv_path, kobj);
}

static const char *state_of(const struct kobject *kobj)
{
	bool connected = kobj->ktype == &ibtrs_srv_session_type ?
			 READ_ONCE(session_of(kobj)->connected) :
			 !ibtrs_link_failed(&path_of(kobj)->link);

	return connected ? "connected" : "disconnected";
}

IBTRS_SHOW(state, "%s", state_of(kobj))
IBTRS_SHOW(name, "%s", session_of(kobj)->hello.name)
IBTRS_SHOW(peer_hostname, "%s", session_of(kobj)->hello.terms.hostname)
IBTRS_SHOW(protect, "%s", ibtrs_protection_name(session_of(kobj)->security.protection))
IBTRS_SHOW(protocol, "%s", session_of(kobj)->protocol->name)
IBTRS_SHOW(queue_depth, "%u", session_of(kobj)->hello.terms.queue_depth)

static ssize_t client_key_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct ibtrs_srv_session *session = session_of(kobj);
	struct ibtrs_key key;

	if (!session->security.keyed)
		return sysfs_emit(buf, "\n");
	spin_lock_bh(&session->lock);
	key = session->security.peer;
	spin_unlock_bh(&session->lock);
	return sysfs_emit(buf, IBTRS_KEY_FMT "\n", key.bytes);
}

static void copy_path_fault(struct ibtrs_srv_session *session, char text[IBTRS_WIRE_WHY_SIZE])
{
	spin_lock_bh(&session->lock);
	strscpy(text, session->path_fault, IBTRS_WIRE_WHY_SIZE);
	spin_unlock_bh(&session->lock);
}

static ssize_t path_fault_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	char text[IBTRS_WIRE_WHY_SIZE];

	copy_path_fault(session_of(kobj), text);
	return sysfs_emit(buf, "%s\n", text);
}

/* After a pause, so that a client cannot flood udev. */
void ibtrs_srv_announce_path_fault(struct ibtrs_srv_session *session)
{
	queue_delayed_work(ibtrs_srv_session_wq, &session->reporter, HZ);
}

void ibtrs_srv_tell_path_fault(struct work_struct *work)
{
	struct ibtrs_srv_session *session = container_of(work, typeof(*session), reporter.work);
	char text[IBTRS_WIRE_WHY_SIZE];

	copy_path_fault(session, text);
	if (*text)
		pr_warn_ratelimited("%s: the client reports %s\n", ibtrs_srv_name(session), text);
	kobject_uevent(&session->kobj, KOBJ_CHANGE);
}

static struct attribute *session_attrs[] = {
	IBTRS_FILE_RO(client_key),
	IBTRS_FILE_RO(name),
	IBTRS_FILE_RO(path_fault),
	IBTRS_FILE_RO(peer_hostname),
	IBTRS_FILE_RO(protect),
	IBTRS_FILE_RO(protocol),
	IBTRS_FILE_RO(queue_depth),
	IBTRS_FILE_RO(state),
	NULL
};
ATTRIBUTE_GROUPS(session);

const struct kobj_type ibtrs_srv_session_type = {
	.release = ibtrs_srv_session_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = session_groups,
};

IBTRS_SHOW(hca_name, "%s", path_of(kobj)->link.hca_name)
IBTRS_SHOW(hca_port, "%u", path_of(kobj)->link.hca_port)

static ssize_t src_addr_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	char text[IBTRS_ADDR_TEXT_SIZE];

	return sysfs_emit(buf, "%s\n", ibtrs_format_addr(&path_of(kobj)->route.src, text));
}

static ssize_t dst_addr_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	char text[IBTRS_ADDR_TEXT_SIZE];

	return sysfs_emit(buf, "%s\n", ibtrs_format_addr(&path_of(kobj)->route.dst, text));
}

static ssize_t disconnect_store(struct kobject *kobj, struct kobj_attribute *attribute,
				const char *buf, size_t count)
{
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, NULL);

	if (err)
		return err;
	ibtrs_link_fail(&path_of(kobj)->link, -ECONNABORTED, "disconnected through sysfs");
	return count;
}

static struct attribute *path_attrs[] = {
	IBTRS_FILE_TRIGGER(disconnect),
	IBTRS_FILE_RO(dst_addr),
	IBTRS_FILE_RO(hca_name),
	IBTRS_FILE_RO(hca_port),
	IBTRS_FILE_RO(src_addr),
	IBTRS_FILE_RO(state),
	NULL
};

struct stats_file {
	struct kobj_attribute attribute;
	enum ibtrs_stats_file which;
};

static ssize_t show_stats(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	enum ibtrs_stats_file which = container_of(attribute, struct stats_file, attribute)->which;
	struct ibtrs_link *link = &path_of(kobj)->link;
	int length = ibtrs_stats_show(link->stats, which, buf);

	if (which == IBTRS_STATS_RDMA)
		length += sysfs_emit_at(buf, length, " %u\n", ibtrs_link_outstanding(link) +
					ibtrs_srv_extension_outstanding(path_of(kobj)));
	return length;
}

static ssize_t reset_stats(struct kobject *kobj, struct kobj_attribute *attribute, const char *buf,
			   size_t count)
{
	enum ibtrs_stats_file which = container_of(attribute, struct stats_file, attribute)->which;
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, NULL);

	if (err)
		return err;
	ibtrs_stats_reset(path_of(kobj)->link.stats, which);
	return count;
}

#define STATS_FILE(name, which) \
	(&(&(struct stats_file){ __ATTR(name, 0644, show_stats, reset_stats), \
				 which })->attribute.attr)

static struct attribute *stats_attrs[] = {
	STATS_FILE(rdma, IBTRS_STATS_RDMA),
	STATS_FILE(reset_all, IBTRS_STATS_ALL),
	STATS_FILE(transport, IBTRS_STATS_TRANSPORT),
	STATS_FILE(user_ib_msgs, IBTRS_STATS_MESSAGES),
	STATS_FILE(wc_completion, IBTRS_STATS_WC_COMPLETION),
	NULL
};

static const struct attribute_group path_group = { .attrs = path_attrs };
static const struct attribute_group stats_group = { .name = "stats", .attrs = stats_attrs };
static const struct attribute_group *path_groups[] = { &path_group, &stats_group, NULL };

const struct kobj_type ibtrs_srv_path_type = {
	.release = ibtrs_srv_path_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = path_groups,
};

static int describe_session(struct ibtrs_srv_session *session, struct kobj_uevent_env *env)
{
	char text[IBTRS_WIRE_WHY_SIZE];

	copy_path_fault(session, text);
	return add_uevent_var(env, "IBTRS_SESSION=%s", ibtrs_srv_name(session)) ?:
	       add_uevent_var(env, "IBTRS_STATE=%s", state_of(&session->kobj)) ?:
	       *text ? add_uevent_var(env, "IBTRS_REASON=%s", text) : 0;
}

static int describe_path(struct ibtrs_srv_path *path, struct kobj_uevent_env *env)
{
	/* Pairs with ibtrs_link_fail(), which wrote the reason first. */
	bool failed = smp_load_acquire(&path->link.error);

	return add_uevent_var(env, "IBTRS_SESSION=%s", ibtrs_srv_name(path->session)) ?:
	       add_uevent_var(env, "IBTRS_PATH=%s", path->name) ?:
	       add_uevent_var(env, "IBTRS_STATE=%s", state_of(&path->kobj)) ?:
	       failed ? add_uevent_var(env, "IBTRS_REASON=%s", path->link.reason) : 0;
}

/* A refusal's uevent brings its own variable. */
static int describe(IBTRS_UEVENT_KOBJECT *kobj, struct kobj_uevent_env *env)
{
	if (kobj->ktype == &ibtrs_srv_path_type)
		return describe_path(path_of(kobj), env);
	return kobj->ktype == &ibtrs_srv_session_type ? describe_session(session_of(kobj), env) : 0;
}

const struct kset_uevent_ops ibtrs_srv_uevent_ops = {
	.uevent = describe,
};
