// SPDX-License-Identifier: GPL-2.0
/* Mapping and unmapping a device. A map that fails logs one line, and leaves nothing behind. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>
#include <linux/slab.h>

#include "device.h"

#define DEFAULT_NO_PATH_TIMEOUT_S	600
#define DEFAULT_STALL_TIMEOUT_S		30
#define CLOSE_TIMEOUT_JIFFIES		HZ

/* Why a map fails: a word for programs, and a sentence. */
struct refusal {
	const char *cause;
	char text[IBTRS_WHY_SIZE];
};

#define refuse(err, why, word, fmt, ...) \
	((why)->cause = (word), scnprintf((why)->text, IBTRS_WHY_SIZE, fmt, ##__VA_ARGS__), (err))

void ibnbd_device_release(struct kobject *kobj)
{
	struct ibnbd_device *device = container_of(kobj, struct ibnbd_device, kobj);

	kfree(device->vote);
	kfree(device->call.answer);
	kfree(device);
}

static struct ibnbd_device *new_device(struct ibnbd_session *session,
				       const struct ibnbd_map_options *options)
{
	struct ibnbd_device *device = kzalloc(sizeof(*device), GFP_KERNEL);

	if (!device)
		return NULL;
	device->call.answer = kzalloc(IBNBD_INFO_MAX_SIZE, GFP_KERNEL);
	if (!device->call.answer) {
		kfree(device);
		return NULL;
	}
	kobject_init(&device->kobj, &ibnbd_device_type);
	device->kobj.kset = ibnbd_clt_kset;
	device->session = session;
	strscpy(device->session_name, session->name, sizeof(device->session_name));
	strscpy(device->export, options->export, sizeof(device->export));
	strscpy(device->link_name, options->export, sizeof(device->link_name));
	strreplace(device->link_name, '/', '!');
	device->writable = options->writable;
	device->writer = get_random_u64() | 1;
	device->no_path_timeout_s = DEFAULT_NO_PATH_TIMEOUT_S;
	device->stall_timeout_s = DEFAULT_STALL_TIMEOUT_S;
	device->number = -1;
	ibnbd_identify_host(&device->caller);
	device->caller.flags = options->force ? IBNBD_CALLER_FORCES : 0;
	ibnbd_init_state(device);
	mutex_init(&device->mutex);
	mutex_init(&device->pr_mutex);
	INIT_DELAYED_WORK(&device->state_work, ibnbd_state_work);
	INIT_LIST_HEAD(&device->caller_entry);
	INIT_LIST_HEAD(&device->held);
	INIT_LIST_HEAD(&device->leg.entry);
	return device;
}

static int enlist(struct ibnbd_device *device)
{
	struct ibnbd_session *session = device->session;
	struct ibnbd_device *other;
	int err = 0;

	spin_lock_bh(&session->lock);
	list_for_each_entry(other, &session->devices, entry) {
		if (!READ_ONCE(other->unmapped) && !strcmp(other->export, device->export))
			err = -EEXIST;
	}
	if (!err) {
		kobject_get(&device->kobj);
		list_add_tail(&device->entry, &session->devices);
		ibnbd_session_count_devices(session);
		ibnbd_kick(device);
	}
	spin_unlock_bh(&session->lock);
	return err;
}

/* Returns true to one caller only, who must then unmap the device. */
bool ibnbd_claim(struct ibnbd_device *device)
{
	bool won;

	spin_lock_bh(&device->session->lock);
	won = !device->claimed;
	device->claimed = true;
	spin_unlock_bh(&device->session->lock);
	return won;
}

void ibnbd_unmap(struct ibnbd_device *device)
{
	struct ibnbd_session *session = device->session;

	ibnbd_disk_remove(device);
	mutex_lock(&device->mutex);
	WRITE_ONCE(device->unmapped, true);
	ibnbd_kick(device);
	mutex_unlock(&device->mutex);

	/* So that the export is free when this returns, unless the server is not answering. */
	wait_event_timeout(session->changed,
			   list_empty_careful(&device->entry) || !READ_ONCE(session->up),
			   CLOSE_TIMEOUT_JIFFIES);
	kobject_put(&device->kobj);
	ibnbd_session_put(session);
}

static bool has_answer(struct ibnbd_device *device)
{
	return READ_ONCE(device->ever_opened) || READ_ONCE(device->state) == IBNBD_FAILED;
}

static int wait_connected(struct ibnbd_session *session, struct refusal *why)
{
	int err = ibtrs_clt_wait_connected(session->transport, why->text, sizeof(why->text));

	why->cause = err ? "no_path" : NULL;
	return err;
}

static int wait_for_answer(struct ibnbd_device *device, struct refusal *why)
{
	struct ibnbd_session *session = device->session;
	int err = 0;

	while (!err && !has_answer(device)) {
		err = wait_connected(session, why);
		if (!err && wait_event_interruptible(session->changed,
						     has_answer(device) || !READ_ONCE(session->up)))
			err = -EINTR;
		cond_resched();
	}
	return err;
}

static int map_on(struct ibnbd_session *session, const struct ibnbd_map_options *options,
		  struct refusal *why)
{
	struct ibnbd_device *device;
	int err;

	/* A call can take a tag only once the session has been up. */
	err = wait_connected(session, why);
	if (err)
		return err;
	device = new_device(session, options);
	if (!device)
		return -ENOMEM;
	err = enlist(device);
	if (err) {
		kobject_put(&device->kobj);
		return refuse(err, why, "mapped", "it is mapped on that session already");
	}

	ibnbd_session_hold(session);
	err = wait_for_answer(device, why) ?: ibnbd_disk_add(device);
	if (!err)
		return 0;
	ibnbd_claim(device);
	mutex_lock(&device->mutex);
	if (device->error)
		err = refuse(err, why, ibnbd_cause_name(device->failure.cause), "%s",
			     device->failure.reason);
	else if (err == -EOPNOTSUPP)
		err = refuse(err, why, "block_size",
			     "its blocks are larger than this host's pages");
	mutex_unlock(&device->mutex);
	ibnbd_unmap(device);
	return err;
}

/* A map that says nothing of it takes the session as it is. */
static int check_security(struct ibnbd_session *session, const struct ibnbd_map_options *options,
			  struct refusal *why)
{
	const struct ibtrs_security *wanted = &options->security;
	struct ibtrs_security has;

	ibtrs_clt_security(session->transport, &has);
	if (wanted->keyed && !(has.keyed && ibtrs_key_equal(&has.peer, &wanted->peer)))
		return refuse(-EINVAL, why, "other", "the session has %s server_key",
			      has.keyed ? "another" : "no");
	if ((wanted->keyed || options->protect_given) && wanted->protection != has.protection)
		return refuse(-EINVAL, why, "other", "the session has protect=%s",
			      ibtrs_protection_name(has.protection));
	return 0;
}

/* A session that exists gains the paths that it lacks, and loses them again if the map fails. */
static int map_on_existing(struct ibnbd_session *session, const struct ibnbd_map_options *options,
			   struct refusal *why)
{
	unsigned long added = 0;
	unsigned int i;
	int err;

	if (options->port && options->port != session->port)
		return refuse(-EINVAL, why, "other", "the session uses port %u", session->port);
	if (options->tcp_port && options->tcp_port != session->tcp_port)
		return refuse(-EINVAL, why, "other", "the session uses tcp_port %u",
			      session->tcp_port);
	if (options->ops && options->ops != session->ops)
		return refuse(-EINVAL, why, "other", "the session has protocol=%s",
			      session->ops->name);
	if (options->poll_queues >= 0 && options->poll_queues != session->poll_queues)
		return refuse(-EINVAL, why, "other", "the session has poll_queues=%u",
			      session->poll_queues);
	err = check_security(session, options, why);
	for (i = 0; !err && i < options->nr_routes; i++) {
		err = ibtrs_clt_add_path(session->transport, &options->routes[i]);
		if (!err)
			__set_bit(i, &added);
		else if (err == -EEXIST)
			err = 0;
	}
	if (err == -ENOSPC)
		err = refuse(err, why, "other", "a session has at most %d paths", IBTRS_MAX_PATHS);
	if (!err)
		err = map_on(session, options, why);
	if (err) {
		for_each_set_bit(i, &added, IBTRS_MAX_PATHS)
			ibtrs_clt_remove_path(session->transport, &options->routes[i]);
	} else if (options->tos >= 0) {
		ibtrs_clt_set_tos(session->transport, options->tos);
	}
	return err;
}

/* Maps on one session take turns, so that none relies on a path that another takes back. */
static int map_in_turn(struct ibnbd_session *session, bool is_new,
		       const struct ibnbd_map_options *options, struct refusal *why)
{
	int err;

	if (mutex_lock_interruptible(&session->map_mutex))
		return -EINTR;
	err = is_new ? map_on(session, options, why) : map_on_existing(session, options, why);
	mutex_unlock(&session->map_mutex);
	return err;
}

static const char *usual_words(int err)
{
	switch (err) {
	case -ENOENT:
		return "there is no such session; give a path to open it";
	case -EEXIST:
		return "two paths are the same, or another service has a session of that name";
	case -ENODEV:
		return "mainline's protocol needs RDMA, and the modules were built without it";
	case -ENOKEY:
		return IBNBD_NO_KEY;
	case -EINTR:
		return "interrupted";
	case -ENOMEM:
		return "out of memory";
	default:
		return "could not make the device";
	}
}

int ibnbd_map(const struct ibnbd_map_options *options)
{
	struct ibnbd_session *session;
	struct refusal why = {};
	bool is_new;
	int err;

	session = ibnbd_session_get(options, &is_new);
	err = PTR_ERR_OR_ZERO(session);
	if (!err) {
		err = map_in_turn(session, is_new, options, &why);
		ibnbd_session_put(session);
	}
	if (!err)
		return 0;
	return ibtrs_refuse_as(err, why.cause ?: "other", "map_device: export %s on session %s: %s",
			       options->export, options->session,
			       why.cause ? why.text : usual_words(err));
}
