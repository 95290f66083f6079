// SPDX-License-Identifier: GPL-2.0
/* The sessions that devices share. One closes with its last device. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "device.h"

static DEFINE_MUTEX(sessions_mutex);
static LIST_HEAD(sessions);
static DECLARE_WAIT_QUEUE_HEAD(session_closed);
static unsigned long nr_closed;

static void ibnbd_session_event(void *priv, enum ibtrs_clt_event event)
{
	struct ibnbd_session *session = priv;
	struct ibnbd_device *device;

	spin_lock_bh(&session->lock);
	WRITE_ONCE(session->up, event == IBTRS_CLT_UP);
	if (event == IBTRS_CLT_RESET)
		WRITE_ONCE(session->resets, session->resets + 1);
	list_for_each_entry(device, &session->devices, entry) {
		if (event == IBTRS_CLT_RESET)
			ibnbd_lose_handle(device, device->handle);
		ibnbd_kick(device);
	}
	spin_unlock_bh(&session->lock);
	wake_up_all(&session->changed);
}

static void take_notice(struct ibnbd_device *device, const struct ibnbd_notice *notice)
{
	switch (notice->type) {
	case IBNBD_NOTICE_CHANGED:
		/* It may overtake the answer to the OPEN that made its handle. */
		if (device->handle && device->handle != notice->handle)
			break;
		WRITE_ONCE(device->changes, device->changes + 1);
		ibnbd_kick(device);
		break;
	case IBNBD_NOTICE_REVOKED:
		ibnbd_lose_handle(device, notice->handle);
		break;
	case IBNBD_NOTICE_SHUTDOWN:
		if (notice->handle && notice->handle != READ_ONCE(device->last_handle))
			break;
		if (notice->flags & IBNBD_NOTICE_FLUSHED &&
		    device->opened_in == device->session->resets)
			device->server_flushed = true;
		ibnbd_lose_handle(device, device->handle);
		break;
	}
}

static void ibnbd_session_message(void *priv, const void *data, size_t size)
{
	struct ibtrs_cursor in = ibtrs_cursor(data, size);
	struct ibnbd_session *session = priv;
	struct ibnbd_device *device;
	struct ibnbd_notice notice;

	if (!ibnbd_get_notice(&in, &notice))
		return;
	spin_lock_bh(&session->lock);
	list_for_each_entry(device, &session->devices, entry)
		take_notice(device, &notice);
	spin_unlock_bh(&session->lock);
}

/* Only calls wait for this. The block layer tries I/O again by itself. */
static void ibnbd_session_tag_freed(void *priv)
{
	struct ibnbd_session *session = priv;
	struct ibnbd_device *caller, *next;

	spin_lock_bh(&session->lock);
	list_for_each_entry_safe(caller, next, &session->callers, caller_entry) {
		list_del_init(&caller->caller_entry);
		ibnbd_kick(caller);
	}
	spin_unlock_bh(&session->lock);
}

static const struct ibtrs_clt_ops transport_ops = {
	.event = ibnbd_session_event,
	.message = ibnbd_session_message,
	.tag_freed = ibnbd_session_tag_freed,
};

/* How the server is reached. @config then points into @options. */
void ibnbd_describe_paths(const struct ibnbd_map_options *options, struct ibtrs_clt_config *config)
{
	config->routes = options->routes;
	config->nr_routes = options->nr_routes;
	config->port = options->port ?: IBNBD_DEFAULT_PORT;
	config->tcp_port = options->tcp_port ?: IBNBD_DEFAULT_TCP_PORT;
	config->tos = max(options->tos, 0);
	config->security = options->security;
}

static int open_transport(struct ibnbd_session *session, const struct ibnbd_map_options *options)
{
	struct ibtrs_clt_config config = {
		.name = session->name,
		.protocol = session->ops->protocol,
		.nr_poll_queues = session->poll_queues,
		.tag_private_size = sizeof(void *),
		.ops = &transport_ops,
		.priv = session,
	};

	ibnbd_describe_paths(options, &config);
	session->port = config.port;
	session->tcp_port = config.tcp_port;
	session->transport = ibtrs_clt_open(&config);
	return PTR_ERR_OR_ZERO(session->transport);
}

static struct ibnbd_session *new_session(const struct ibnbd_map_options *options)
{
	struct ibnbd_session *session = kzalloc(sizeof(*session), GFP_KERNEL);
	int err;

	if (!session)
		return ERR_PTR(-ENOMEM);
	strscpy(session->name, options->session, sizeof(session->name));
	session->ops = options->ops ?: &ibnbd_native_ops;
	session->poll_queues = max(options->poll_queues, 0);
	session->users = 1;
	init_waitqueue_head(&session->changed);
	mutex_init(&session->map_mutex);
	spin_lock_init(&session->lock);
	INIT_LIST_HEAD(&session->devices);
	INIT_LIST_HEAD(&session->callers);

	session->dir = kobject_create_and_add(session->name, ibnbd_devices_dir);
	err = session->dir ? open_transport(session, options) : -ENOMEM;
	if (err) {
		kobject_put(session->dir);
		kfree(session);
		return ERR_PTR(err);
	}
	list_add(&session->entry, &sessions);
	return session;
}

static struct ibnbd_session *find_session(const char *name)
{
	struct ibnbd_session *session;

	list_for_each_entry(session, &sessions, entry) {
		if (!strcmp(session->name, name))
			return session;
	}
	return NULL;
}

/* Find the session or open it. -ENOENT means that it does not exist, and no path was given. */
struct ibnbd_session *ibnbd_session_get(const struct ibnbd_map_options *options, bool *is_new)
{
	struct ibnbd_session *session;

	mutex_lock(&sessions_mutex);
	while ((session = find_session(options->session)) && !session->users) {
		unsigned long closed = nr_closed;

		mutex_unlock(&sessions_mutex);
		if (wait_event_interruptible(session_closed, READ_ONCE(nr_closed) != closed))
			return ERR_PTR(-EINTR);
		mutex_lock(&sessions_mutex);
	}
	*is_new = !session;
	if (session)
		session->users++;
	else
		session = options->nr_routes ? new_session(options) : ERR_PTR(-ENOENT);
	mutex_unlock(&sessions_mutex);
	return session;
}

void ibnbd_session_hold(struct ibnbd_session *session)
{
	mutex_lock(&sessions_mutex);
	session->users++;
	mutex_unlock(&sessions_mutex);
}

/* After a change to the list. Devices that share a session must leave room for each other. */
void ibnbd_session_count_devices(struct ibnbd_session *session)
{
	struct ibnbd_device *device;
	unsigned int count = 0;

	lockdep_assert_held(&session->lock);
	list_for_each_entry(device, &session->devices, entry) {
		WRITE_ONCE(device->io.leaves_room, !list_is_singular(&session->devices));
		count++;
	}
	WRITE_ONCE(session->nr_devices, count);
}

static bool has_devices(struct ibnbd_session *session)
{
	bool some;

	spin_lock_bh(&session->lock);
	some = !list_empty(&session->devices);
	spin_unlock_bh(&session->lock);
	return some;
}

/* What is left are unmapped devices. The server closes their handles when the session ends. */
static void dismiss_devices(struct ibnbd_session *session)
{
	struct ibnbd_device *device;

	spin_lock_bh(&session->lock);
	session->closing = true;
	list_for_each_entry(device, &session->devices, entry)
		ibnbd_kick(device);
	spin_unlock_bh(&session->lock);

	if (has_devices(session))
		ibtrs_clt_cancel(session->transport, &session->calls);
	wait_event(session->changed, !has_devices(session));
}

void ibnbd_session_put(struct ibnbd_session *session)
{
	bool last;

	mutex_lock(&sessions_mutex);
	last = !--session->users;
	mutex_unlock(&sessions_mutex);
	if (!last)
		return;

	dismiss_devices(session);
	ibtrs_clt_close(session->transport);
	kobject_put(session->dir);

	mutex_lock(&sessions_mutex);
	list_del(&session->entry);
	WRITE_ONCE(nr_closed, nr_closed + 1);
	mutex_unlock(&sessions_mutex);
	wake_up_all(&session_closed);
	kfree(session);
}

/* For the unload, when no map or unmap is in progress. The caller must unmap what it gets. */
struct ibnbd_device *ibnbd_claim_any_device(void)
{
	struct ibnbd_device *device, *found = NULL;
	struct ibnbd_session *session;

	session = list_first_entry_or_null(&sessions, struct ibnbd_session, entry);
	if (!session)
		return NULL;
	spin_lock_bh(&session->lock);
	list_for_each_entry(device, &session->devices, entry) {
		if (!device->claimed) {
			device->claimed = true;
			found = device;
			break;
		}
	}
	spin_unlock_bh(&session->lock);
	return found;
}
