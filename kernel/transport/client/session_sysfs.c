// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibtrs_client/<session>/, and the uevents of sessions and paths. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "compat/kernel.h"
#include "path.h"
#include "request.h"

#define MOST_ATTEMPTS	9999
#define LEAST_DELAY_MS	100
#define MOST_DELAY_MS	600000

static const struct {
	const char *name;
	const char *entries;
} policies[IBTRS_CLT_NR_POLICIES] = {
	[IBTRS_CLT_ROUND_ROBIN] = { "round-robin", "RR" },
	[IBTRS_CLT_MIN_INFLIGHT] = { "min-inflight", "MI" },
	[IBTRS_CLT_MIN_LATENCY] = { "min-latency", "ML" },
};

static struct ibtrs_clt_session *session_of(const struct kobject *kobj)
{
	return container_of(kobj, struct ibtrs_clt_session, kobj);
}

IBTRS_SHOW(state, "%s", ibtrs_clt_session_state(session_of(kobj)))
IBTRS_SHOW(protocol, "%s", session_of(kobj)->protocol->name)
IBTRS_SHOW(protect, "%s", ibtrs_protection_name(session_of(kobj)->security.protection))
IBTRS_SHOW(port, "%u", session_of(kobj)->port)
IBTRS_SHOW(tcp_port, "%u", session_of(kobj)->tcp_port)
IBTRS_SHOW(poll_queues, "%u", session_of(kobj)->nr_poll_queues)
IBTRS_SHOW(queue_depth, "%u", READ_ONCE(session_of(kobj)->terms.queue_depth))
IBTRS_SHOW(max_io_size, "%u", READ_ONCE(session_of(kobj)->terms.max_io_size))
IBTRS_SHOW(user_queue_depth, "%u", READ_ONCE(session_of(kobj)->user_queue_depth))
IBTRS_SHOW(max_reconnect_attempts, "%d", READ_ONCE(session_of(kobj)->max_reconnect_attempts))
IBTRS_SHOW(reconnect_delay_ms, "%d", READ_ONCE(session_of(kobj)->reconnect_delay_ms))
IBTRS_SHOW(tos, "%d", READ_ONCE(session_of(kobj)->tos))
IBTRS_SHOW(heartbeat_ms, "%u", READ_ONCE(session_of(kobj)->timers.heartbeat_ms))
IBTRS_SHOW(path_timeout_ms, "%u", READ_ONCE(session_of(kobj)->timers.timeout_ms))

static ssize_t peer_hostname_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct ibtrs_clt_session *session = session_of(kobj);
	int length;

	mutex_lock(&session->mutex);
	length = sysfs_emit(buf, "%s\n", session->terms.hostname);
	mutex_unlock(&session->mutex);
	return length;
}

static ssize_t store_setting(struct kobj_attribute *attribute, const char *buf, size_t count,
			     int min, int max, int *setting)
{
	int value;
	int err = ibtrs_store_int(attribute->attr.name, buf, count, min, max, &value);

	if (err)
		return err;
	WRITE_ONCE(*setting, value);
	return count;
}

static ssize_t max_reconnect_attempts_store(struct kobject *kobj, struct kobj_attribute *attribute,
					    const char *buf, size_t count)
{
	return store_setting(attribute, buf, count, -1, MOST_ATTEMPTS,
			     &session_of(kobj)->max_reconnect_attempts);
}

static ssize_t reconnect_delay_ms_store(struct kobject *kobj, struct kobj_attribute *attribute,
					const char *buf, size_t count)
{
	return store_setting(attribute, buf, count, LEAST_DELAY_MS, MOST_DELAY_MS,
			     &session_of(kobj)->reconnect_delay_ms);
}

static ssize_t tos_store(struct kobject *kobj, struct kobj_attribute *attribute, const char *buf,
			 size_t count)
{
	return store_setting(attribute, buf, count, 0, U8_MAX, &session_of(kobj)->tos);
}

static ssize_t heartbeat_ms_store(struct kobject *kobj, struct kobj_attribute *attribute,
				  const char *buf, size_t count)
{
	int ms;
	int err = ibtrs_store_int(attribute->attr.name, buf, count, IBTRS_MIN_HEARTBEAT_MS,
				  IBTRS_MAX_HEARTBEAT_MS, &ms);

	return err ?: ibtrs_clt_set_timers(session_of(kobj), ms, 0) ?: count;
}

static ssize_t path_timeout_ms_store(struct kobject *kobj, struct kobj_attribute *attribute,
				     const char *buf, size_t count)
{
	int ms;
	int err = ibtrs_store_int(attribute->attr.name, buf, count, IBTRS_MIN_TIMEOUT_MS,
				  IBTRS_MAX_TIMEOUT_MS, &ms);

	return err ?: ibtrs_clt_set_timers(session_of(kobj), 0, ms) ?: count;
}

static ssize_t user_queue_depth_store(struct kobject *kobj, struct kobj_attribute *attribute,
				      const char *buf, size_t count)
{
	struct ibtrs_clt_session *session = session_of(kobj);
	int most = READ_ONCE(session->terms.queue_depth);
	int depth, err;

	if (!most)
		return ibtrs_refuse(-ENOTCONN, "%s: user_queue_depth: wait for a path to connect",
				    ibtrs_clt_name(session));
	err = ibtrs_store_int(attribute->attr.name, buf, count, 1, most, &depth);
	if (err)
		return err;
	mutex_lock(&session->mutex);
	ibtrs_clt_tags_limit(session, depth);
	mutex_unlock(&session->mutex);
	return count;
}

static ssize_t mp_policy_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	enum ibtrs_clt_policy policy = READ_ONCE(session_of(kobj)->policy);

	return sysfs_emit(buf, "%s (%s: %d)\n", policies[policy].name, policies[policy].entries,
			  policy);
}

/* What the file shows is accepted too, so that a saved value can be written back. */
static bool names_policy(const char *text, enum ibtrs_clt_policy policy)
{
	char shown[32];

	snprintf(shown, sizeof(shown), "%s (%s: %d)", policies[policy].name,
		 policies[policy].entries, policy);
	return !strcasecmp(text, policies[policy].name) ||
	       !strcasecmp(text, policies[policy].entries) || !strcmp(text, shown) ||
	       (text[0] == '0' + policy && !text[1]);
}

static int mp_policy_take(struct kobject *kobj, char *text)
{
	enum ibtrs_clt_policy policy;

	for (policy = 0; policy < IBTRS_CLT_NR_POLICIES; policy++) {
		if (names_policy(text, policy)) {
			WRITE_ONCE(session_of(kobj)->policy, policy);
			return 0;
		}
	}
	return ibtrs_refuse(-EINVAL,
			    "mp_policy: \"%.64s\" is none of round-robin, min-inflight, min-latency",
			    text);
}

IBTRS_STORE_TEXT(mp_policy)

static ssize_t server_key_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct ibtrs_security security;

	ibtrs_clt_security(session_of(kobj), &security);
	return security.keyed ? sysfs_emit(buf, IBTRS_KEY_FMT "\n", security.peer.bytes) :
				sysfs_emit(buf, "\n");
}

/* Connections that are up stay, since the server has proved itself to them. */
static int server_key_take(struct kobject *kobj, char *text)
{
	struct ibtrs_clt_session *session = session_of(kobj);
	struct ibtrs_key key;
	int err = ibtrs_parse_key("server_key", text, &key);

	if (err)
		return err;
	if (!session->security.keyed)
		return ibtrs_refuse(-EINVAL,
				    "%s: server_key: the session has no keys; unmap its disks, and map them with the key",
				    ibtrs_clt_name(session));
	spin_lock_bh(&session->lock);
	session->security.peer = key;
	spin_unlock_bh(&session->lock);
	return 0;
}

IBTRS_STORE_TEXT(server_key)

static ssize_t add_path_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return sysfs_emit(buf, "Usage: echo [<source>,]<destination> > add_path\n");
}

static int add_path_take(struct kobject *kobj, char *text)
{
	struct ibtrs_clt_session *session = session_of(kobj);
	struct ibtrs_route route;
	int err = ibtrs_parse_route(text, &route);

	if (err)
		return err;
	err = ibtrs_clt_add_path(session, &route);
	if (err == -EEXIST)
		return ibtrs_refuse(err,
				    "%s: path %s exists; a further one to that destination needs another source",
				    ibtrs_clt_name(session), text);
	if (err == -ENOSPC)
		return ibtrs_refuse(err, "%s: no room for path %s; a session has at most %d",
				    ibtrs_clt_name(session), text, IBTRS_MAX_PATHS);
	if (err)
		return ibtrs_refuse(err, "%s: could not add path %s: %pe", ibtrs_clt_name(session),
				    text, ERR_PTR(err));
	return 0;
}

IBTRS_STORE_TEXT(add_path)

static ssize_t reconnect_store(struct kobject *kobj, struct kobj_attribute *attribute,
			       const char *buf, size_t count)
{
	struct ibtrs_clt_session *session = session_of(kobj);
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, NULL);
	unsigned int i;

	if (err)
		return err;
	mutex_lock(&session->mutex);
	for (i = 0; i < session->nr_indexes; i++) {
		if (session->paths[i])
			ibtrs_clt_path_order(session->paths[i], IBTRS_CLT_ORDER_RECONNECT);
	}
	mutex_unlock(&session->mutex);
	return count;
}

static struct attribute *session_attrs[] = {
	IBTRS_FILE_RW(add_path),
	IBTRS_FILE_RW(heartbeat_ms),
	IBTRS_FILE_RO(max_io_size),
	IBTRS_FILE_RW(max_reconnect_attempts),
	IBTRS_FILE_RW(mp_policy),
	IBTRS_FILE_RW(path_timeout_ms),
	IBTRS_FILE_RO(peer_hostname),
	IBTRS_FILE_RO(poll_queues),
	IBTRS_FILE_RO(port),
	IBTRS_FILE_RO(protect),
	IBTRS_FILE_RO(protocol),
	IBTRS_FILE_RO(queue_depth),
	IBTRS_FILE_TRIGGER(reconnect),
	IBTRS_FILE_RW(reconnect_delay_ms),
	IBTRS_FILE_RW(server_key),
	IBTRS_FILE_RO(state),
	IBTRS_FILE_RO(tcp_port),
	IBTRS_FILE_RW(tos),
	IBTRS_FILE_RW(user_queue_depth),
	NULL
};
ATTRIBUTE_GROUPS(session);

const struct kobj_type ibtrs_clt_session_type = {
	.release = ibtrs_clt_session_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = session_groups,
};

static int add_reason(struct ibtrs_clt_path *path, struct kobj_uevent_env *env)
{
	enum ibtrs_clt_standby standby = READ_ONCE(path->standby);
	int err = 0;

	spin_lock_bh(&path->session->lock);
	if (ibtrs_clt_path_connected(path) && standby)
		err = add_uevent_var(env, "IBTRS_REASON=%s", ibtrs_clt_standby_why(standby));
	else if (!ibtrs_clt_path_connected(path) && path->report.error)
		err = add_uevent_var(env, "IBTRS_REASON=%s", path->report.reason);
	spin_unlock_bh(&path->session->lock);
	return err;
}

static int describe(IBTRS_UEVENT_KOBJECT *kobj, struct kobj_uevent_env *env)
{
	const struct ibtrs_clt_session *session;
	struct ibtrs_clt_path *path;

	if (kobj->ktype == &ibtrs_clt_session_type) {
		session = session_of(kobj);
		return add_uevent_var(env, "IBTRS_SESSION=%s", ibtrs_clt_name(session)) ?:
		       add_uevent_var(env, "IBTRS_STATE=%s", READ_ONCE(session->announced_state));
	}
	path = ibtrs_clt_path_of(kobj);
	return add_uevent_var(env, "IBTRS_SESSION=%s", ibtrs_clt_name(path->session)) ?:
	       add_uevent_var(env, "IBTRS_PATH=%s", ibtrs_clt_path_name(path)) ?:
	       add_uevent_var(env, "IBTRS_STATE=%s",
			      ibtrs_clt_path_state_name(READ_ONCE(path->state))) ?:
	       add_reason(path, env);
}

const struct kset_uevent_ops ibtrs_clt_uevent_ops = {
	.uevent = describe,
};
