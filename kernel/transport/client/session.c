// SPDX-License-Identifier: GPL-2.0
/* Opening and closing a session. */
#include <linux/export.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "path.h"
#include "request.h"
#include "transport/proto/host_keys.h"

#define DEFAULT_HEARTBEAT_MS		200
#define DEFAULT_TIMEOUT_MS		1000
#define DEFAULT_RECONNECT_DELAY_MS	2000
#define PATIENT_ATTEMPTS		3
#define FAREWELL_JIFFIES		(HZ / 2)

/* Makes the check for a free name and its use one step. */
static DEFINE_MUTEX(names_mutex);

static void ibtrs_clt_deliver(struct ibtrs_msgq *msgq, const void *data, size_t size)
{
	struct ibtrs_clt_session *session = container_of(msgq, typeof(*session), msgq);

	if (session->stream)
		session->stream->consume(session->priv, data, size);
	else if (session->ops->message)
		session->ops->message(session->priv, data, size);
}

static size_t ibtrs_clt_compose(struct ibtrs_msgq *msgq, void *to, size_t room)
{
	struct ibtrs_clt_session *session = container_of(msgq, typeof(*session), msgq);

	return session->stream->compose(session->priv, to, room);
}

static const struct ibtrs_msgq_ops msgq_ops = {
	.deliver = ibtrs_clt_deliver,
	.compose = ibtrs_clt_compose,
};

void ibtrs_clt_session_release(struct kobject *kobj)
{
	struct ibtrs_clt_session *session = container_of(kobj, struct ibtrs_clt_session, kobj);

	ibtrs_msgq_free(&session->msgq);
	ibtrs_clt_tags_free(session);
	free_percpu(session->last_path);
	mutex_destroy(&session->mutex);
	kfree(session);
}

static void init_session(struct ibtrs_clt_session *session, const struct ibtrs_clt_config *config)
{
	kobject_init(&session->kobj, &ibtrs_clt_session_type);
	session->kobj.kset = ibtrs_clt_kset;
	session->protocol = IS_ENABLED(CONFIG_IBTRS_RDMA) &&
			    config->protocol == IBTRS_PROTOCOL_RTRS ?
			    &ibtrs_clt_rtrs : &ibtrs_clt_native;
	session->ops = config->ops;
	session->stream = config->stream;
	session->priv = config->priv;
	session->port = config->port;
	session->tcp_port = config->tcp_port;
	session->security = config->security;
	session->tos = config->tos;
	session->fewest_pages = IBTRS_MAX_EXPOSED_PAGES;
	session->queue_depth = min_not_zero(config->max_queue_depth,
					    ibtrs_clt_params.queue_depth.value);
	session->max_queues = min_not_zero(config->max_queues,
					   ibtrs_clt_params.connections_per_path.value);
	session->nr_poll_queues = config->nr_poll_queues;
	session->policy = IBTRS_CLT_MIN_LATENCY;
	session->max_reconnect_attempts = -1;
	session->reconnect_delay_ms = DEFAULT_RECONNECT_DELAY_MS;
	session->timers.heartbeat_ms = DEFAULT_HEARTBEAT_MS;
	session->timers.timeout_ms = DEFAULT_TIMEOUT_MS;
	get_random_bytes(session->id, sizeof(session->id));

	mutex_init(&session->mutex);
	spin_lock_init(&session->lock);
	init_waitqueue_head(&session->changed);
	init_waitqueue_head(&session->tag_freed);
	INIT_LIST_HEAD(&session->parked);
	ibtrs_msgq_init(&session->msgq, &msgq_ops);
	session->announced_state = ibtrs_clt_session_state(session);
}

static int publish(struct ibtrs_clt_session *session, const char *name)
{
	struct kobject *namesake;
	int err;

	mutex_lock(&names_mutex);
	namesake = kset_find_obj(ibtrs_clt_kset, name);
	err = namesake ? -EEXIST : kobject_add(&session->kobj, NULL, "%s", name);
	mutex_unlock(&names_mutex);
	kobject_put(namesake);
	if (err)
		return err;

	session->paths_dir = kobject_create_and_add("paths", &session->kobj);
	return session->paths_dir ? 0 : -ENOMEM;
}

static int check_security(const struct ibtrs_clt_config *config)
{
	const struct ibtrs_security *security = &config->security;

	if (security->protection >= IBTRS_NR_PROTECTIONS ||
	    (security->protection == IBTRS_PROTECT_ENCRYPT && !security->keyed) ||
	    (config->protocol != IBTRS_PROTOCOL_NATIVE &&
	     (security->keyed || security->protection)))
		return -EINVAL;
	return security->keyed && !ibtrs_host_has_key() ? -ENOKEY : 0;
}

/**
 * ibtrs_clt_open() - make a session, and start to connect its paths
 * @config: what to open. It is not needed afterwards.
 *
 * Return: the session, or ERR_PTR(): -EINVAL for a bad name, no path, too many polled queues or
 * security that cannot be had, -ENOKEY if that needs a key and this host has none, -EEXIST for a
 * name in use, -ENODEV for mainline's protocol in a build without RDMA, or
 * what ibtrs_clt_add_path() returns.
 */
struct ibtrs_clt_session *ibtrs_clt_open(const struct ibtrs_clt_config *config)
{
	struct ibtrs_clt_session *session;
	unsigned int i;
	int err;

	if (!ibtrs_name_valid(config->name) || !config->nr_routes ||
	    config->nr_poll_queues > IBTRS_MAX_POLL_QUEUES)
		return ERR_PTR(-EINVAL);
	if (!IS_ENABLED(CONFIG_IBTRS_RDMA) && config->protocol == IBTRS_PROTOCOL_RTRS)
		return ERR_PTR(-ENODEV);
	err = check_security(config);
	if (err)
		return ERR_PTR(err);
	session = kzalloc(sizeof(*session), GFP_KERNEL);
	if (!session)
		return ERR_PTR(-ENOMEM);
	init_session(session, config);

	/* Until it is complete, sysfs must not add a path. */
	mutex_lock(&session->mutex);
	session->last_path = alloc_percpu(unsigned int);
	err = session->last_path ? ibtrs_clt_tags_init(session, config->tag_private_size) : -ENOMEM;
	if (!err && session->stream)
		err = ibtrs_msgq_add_ring(&session->msgq);
	if (!err)
		err = publish(session, config->name);
	if (!err)
		kobject_uevent(&session->kobj, KOBJ_ADD);
	session->closing = err;
	mutex_unlock(&session->mutex);

	for (i = 0; !err && i < config->nr_routes; i++)
		err = ibtrs_clt_add_path(session, &config->routes[i]);
	if (err) {
		ibtrs_clt_close(session);
		return ERR_PTR(err);
	}
	return session;
}
EXPORT_SYMBOL_GPL(ibtrs_clt_open);

/* The server's own word says more than a path that never reached it. */
static bool is_verdict(int err)
{
	return err == -ECONNREFUSED || err == -EUSERS || err == -EPROTONOSUPPORT ||
	       ibtrs_clt_is_denial(err);
}

/* An error that a second try would only repeat. */
static bool is_final(int err)
{
	return is_verdict(err) || err == -ENODEV || err == -EADDRNOTAVAIL;
}

/* Returns 0 if a path works, -EINPROGRESS if one still may, or else the most telling failure. */
static int connect_outcome(struct ibtrs_clt_session *session, char *why, size_t size)
{
	int err = -EHOSTUNREACH;
	bool trying = false;
	unsigned int i;

	lockdep_assert_held(&session->lock);
	strscpy(why, "every path is disconnected", size);
	for (i = 0; i < session->nr_indexes; i++) {
		struct ibtrs_clt_path *path = session->paths[i];

		if (!path)
			continue;
		if (ibtrs_clt_path_connected(path))
			return 0;
		if (READ_ONCE(path->state) < IBTRS_CLT_DISCONNECTED &&
		    path->failures < (is_final(path->report.error) ? 1 : PATIENT_ATTEMPTS))
			trying = true;
		if (path->failures && !is_verdict(err)) {
			err = path->report.error;
			snprintf(why, size, "%s: %s", ibtrs_clt_path_name(path),
				 path->report.reason);
		}
	}
	return trying ? -EINPROGRESS : err;
}

static bool connect_settled(struct ibtrs_clt_session *session, int *err, char *why, size_t size)
{
	spin_lock_bh(&session->lock);
	*err = connect_outcome(session, why, size);
	spin_unlock_bh(&session->lock);
	return *err != -EINPROGRESS;
}

/**
 * ibtrs_clt_wait_connected() - wait until one path works, or none is likely to
 * @session: the session, whose paths keep trying whatever the result
 * @why: takes the cause of an error in words, or else empty text
 * @size: its size
 *
 * Return: 0, -EINTR, or why a path failed: -ECONNREFUSED, -EACCES, -EUSERS (the server is full),
 * -EDQUOT (so is its memory budget), -EPROTONOSUPPORT, -EHOSTUNREACH, -ETIMEDOUT, -EMSGSIZE (large
 * frames are lost) and -ENODEV are the usual causes. With keys or protection there are also -EBADE
 * (the server lacks the key given for it), -EKEYREJECTED (it refuses this host's key or level) and
 * -ENOPROTOOPT (it is too old).
 */
int ibtrs_clt_wait_connected(struct ibtrs_clt_session *session, char *why, size_t size)
{
	int err;

	if (wait_event_interruptible(session->changed, connect_settled(session, &err, why, size))) {
		strscpy(why, "interrupted", size);
		return -EINTR;
	}
	if (!err)
		*why = '\0';
	return err;
}
EXPORT_SYMBOL_GPL(ibtrs_clt_wait_connected);

/**
 * ibtrs_clt_query() - get a session's limits
 * @session: a session that has been connected
 * @limits: the result
 */
void ibtrs_clt_query(struct ibtrs_clt_session *session, struct ibtrs_clt_limits *limits)
{
	mutex_lock(&session->mutex);
	limits->queue_depth = session->terms.queue_depth;
	limits->max_io_size = session->terms.max_io_size;
	limits->max_pages = session->max_pages;
	limits->nr_poll_queues = ibtrs_clt_nr_polled(session, &session->terms);
	limits->nr_queues = session->terms.connections - limits->nr_poll_queues;
	mutex_unlock(&session->mutex);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_query);

/**
 * ibtrs_clt_security() - see how a session is secured
 * @session: the session
 * @security: the result, with the key that its next connection will ask of the server
 */
void ibtrs_clt_security(struct ibtrs_clt_session *session, struct ibtrs_security *security)
{
	spin_lock_bh(&session->lock);
	*security = session->security;
	spin_unlock_bh(&session->lock);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_security);

/**
 * ibtrs_clt_set_tos() - set the traffic class of a session's future connections
 * @session: the session
 * @tos: the class, or 0 for the host's default
 */
void ibtrs_clt_set_tos(struct ibtrs_clt_session *session, u8 tos)
{
	WRITE_ONCE(session->tos, tos);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_set_tos);

/**
 * ibtrs_clt_set_impatient() - say whether a session's last path gets no more time than any other
 * @session: the session
 * @impatient: true for a service that has somewhere else to go
 */
void ibtrs_clt_set_impatient(struct ibtrs_clt_session *session, bool impatient)
{
	WRITE_ONCE(session->impatient, impatient);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_set_impatient);

/**
 * ibtrs_clt_send() - queue a message for the server
 * @session: the session
 * @data: the message, which is copied
 * @size: at most %IBTRS_MAX_MESSAGE
 * @wait: sleep, interruptibly, while too much is unacknowledged
 *
 * Context: process context.
 * Return: 0, -EAGAIN, -EINTR, -EMSGSIZE, -ENOMEM, -EOPNOTSUPP if the protocol has no messages or
 * the session streams them, or -ECONNRESET during a reset.
 */
int ibtrs_clt_send(struct ibtrs_clt_session *session, const void *data, size_t size, bool wait)
{
	if (!session->protocol->has_messages)
		return -EOPNOTSUPP;
	return ibtrs_msgq_send(&session->msgq, data, size, wait);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_send);

/**
 * ibtrs_clt_prompt() - say that a stream has something to compose
 * @session: the session
 * @now: compose and send within this call, unless a frame is about to go anyway. Otherwise it takes
 *	no lock, and leaves the work to a poll.
 *
 * Context: any but a hard interrupt's.
 */
void ibtrs_clt_prompt(struct ibtrs_clt_session *session, bool now)
{
	ibtrs_msgq_prompt(&session->msgq, now);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_prompt);

/* Spare the server its lease. It answers by disconnecting, and a dead one costs a moment. */
static void say_goodbye(struct ibtrs_clt_session *session)
{
	struct ibtrs_clt_link *link;
	unsigned int told = 0;

	if (READ_ONCE(session->nr_joined))
		ibtrs_msgq_wait_sent(&session->msgq, FAREWELL_JIFFIES);

	mutex_lock(&session->mutex);
	WRITE_ONCE(session->closing, true);
	ibtrs_clt_for_each_link(link, session) {
		session->protocol->say_goodbye(link);
		told = session->nr_joined;
	}
	mutex_unlock(&session->mutex);
	if (told)
		wait_event_timeout(session->changed, READ_ONCE(session->nr_joined) < told,
				   FAREWELL_JIFFIES);
}

/**
 * ibtrs_clt_close() - end a session and free it
 * @session: a session whose tags have all been put
 *
 * No callback runs after this returns.
 */
void ibtrs_clt_close(struct ibtrs_clt_session *session)
{
	say_goodbye(session);
	ibtrs_clt_remove_paths(session);
	ibtrs_msgq_close(&session->msgq);
	kobject_put(session->paths_dir);
	if (session->kobj.state_in_sysfs)
		kobject_del(&session->kobj);
	kobject_put(&session->kobj);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_close);

const char *ibtrs_clt_session_state(struct ibtrs_clt_session *session)
{
	bool some_up = false, some_down = false;
	unsigned int i;

	spin_lock_bh(&session->lock);
	for (i = 0; i < session->nr_indexes; i++) {
		if (session->paths[i] && ibtrs_clt_path_connected(session->paths[i]))
			some_up = true;
		else if (session->paths[i])
			some_down = true;
	}
	spin_unlock_bh(&session->lock);
	if (!some_up)
		return "disconnected";
	return some_down ? "degraded" : "connected";
}

/* Tell user space and waiters that a path has changed, come or gone. */
void ibtrs_clt_session_announce(struct ibtrs_clt_session *session)
{
	const char *state = ibtrs_clt_session_state(session);

	lockdep_assert_held(&session->mutex);
	if (strcmp(state, session->announced_state)) {
		WRITE_ONCE(session->announced_state, state);
		sysfs_notify(&session->kobj, NULL, "state");
		kobject_uevent(&session->kobj, KOBJ_CHANGE);
	}
	wake_up_all(&session->changed);
}
