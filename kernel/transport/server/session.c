// SPDX-License-Identifier: GPL-2.0
/* A session's life: made for its first path, and ended by its lease, its client or its listener. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/export.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "path.h"
#include "slot.h"

/* For a session that no client has used: a handshake that stops halfway must not hold it long. */
#define UNUSED_LEASE_S 5U

static atomic_t nr_sessions;
static atomic_t next_short_id;

static void ibtrs_srv_deliver(struct ibtrs_msgq *msgq, const void *data, size_t size)
{
	struct ibtrs_srv_session *session = container_of(msgq, typeof(*session), msgq);
	const struct ibtrs_srv_config *config = &session->listener->config;

	if (config->stream)
		config->stream->consume(session->priv, data, size);
	else if (config->ops->message)
		config->ops->message(session, data, size);
}

static size_t ibtrs_srv_compose(struct ibtrs_msgq *msgq, void *to, size_t room)
{
	struct ibtrs_srv_session *session = container_of(msgq, typeof(*session), msgq);

	return session->listener->config.stream->compose(session->priv, to, room);
}

static const struct ibtrs_msgq_ops msgq_ops = {
	.deliver = ibtrs_srv_deliver,
	.compose = ibtrs_srv_compose,
};

void ibtrs_srv_session_release(struct kobject *kobj)
{
	struct ibtrs_srv_session *session = container_of(kobj, struct ibtrs_srv_session, kobj);

	if (session->protocol->release_session)
		session->protocol->release_session(session);
	ibtrs_msgq_free(&session->msgq);
	ibtrs_srv_reserve_free(&session->reserve);
	free_percpu(session->dispatchers);
	kvfree(session->slots);
	ibtrs_srv_refund(&session->charge);
	kfree(session);
	if (atomic_dec_and_test(&nr_sessions))
		ibtrs_srv_pool_trim();
}

static void drop(struct ibtrs_srv_session *session)
{
	kobject_put(session->paths_dir);
	kobject_put(&session->kobj);
}

static void start_lease(struct ibtrs_srv_session *session, unsigned int seconds)
{
	WRITE_ONCE(session->expires, jiffies + seconds * HZ);
	mod_delayed_work(ibtrs_srv_session_wq, &session->expiry, seconds * HZ);
}

/* An ending session admits nobody, so one stalled request would keep its client from all else. */
static bool is_kept_by_a_request(struct ibtrs_srv_session *session)
{
	return session->protocol->id == IBTRS_PROTOCOL_NATIVE && !READ_ONCE(session->dismissed) &&
	       !session->listener->closing && ibtrs_srv_slots_orphaned(session);
}

static bool begin_to_end(struct ibtrs_srv_session *session)
{
	bool due;

	mutex_lock(&session->listener->mutex);
	if (READ_ONCE(session->dismissed))
		ibtrs_srv_session_review(session);
	due = !session->nr_paths && time_after_eq(jiffies, session->expires);
	if (due && is_kept_by_a_request(session)) {
		queue_delayed_work(ibtrs_srv_session_wq, &session->expiry, HZ);
		due = false;
	}
	if (due)
		WRITE_ONCE(session->ending, true);
	mutex_unlock(&session->listener->mutex);
	return due;
}

static void ibtrs_srv_session_expire(struct work_struct *work)
{
	struct ibtrs_srv_session *session = container_of(work, typeof(*session), expiry.work);
	struct ibtrs_srv_listener *listener = session->listener;

	if (!begin_to_end(session))
		return;
	if (session->used && !session->dismissed && !READ_ONCE(listener->closing))
		pr_info_ratelimited("%s: the session has expired\n", ibtrs_srv_name(session));

	cancel_delayed_work_sync(&session->reporter);
	ibtrs_msgq_close(&session->msgq);
	ibtrs_srv_slots_drain(session);
	if (listener->config.ops->close)
		listener->config.ops->close(session);
	/* Until now the service could dismiss it. */
	cancel_delayed_work(&session->expiry);

	mutex_lock(&listener->mutex);
	list_del(&session->entry);
	drop(session);
	wake_up_all(&listener->departed);
	mutex_unlock(&listener->mutex);
}

static void set_connected(struct ibtrs_srv_session *session, bool connected)
{
	const struct ibtrs_srv_ops *ops = session->listener->config.ops;
	unsigned int lease_s = min(ibtrs_srv_params.lease_s.value,
				   session->protocol->longest_lease_s);

	if (!connected) {
		start_lease(session, READ_ONCE(session->used) ? lease_s :
								min(lease_s, UNUSED_LEASE_S));
		/* The next link reports it again, if it still holds. */
		spin_lock_bh(&session->lock);
		session->path_fault[0] = '\0';
		spin_unlock_bh(&session->lock);
	}
	/* Pairs with ibtrs_srv_lease_left(). */
	smp_store_release(&session->connected, connected);
	kobject_uevent(&session->kobj, KOBJ_CHANGE);
	if (ops->event)
		ops->event(session, connected);
}

/* Draw the consequences of a path that came or went, or of the listener's closing. */
void ibtrs_srv_session_review(struct ibtrs_srv_session *session)
{
	struct ibtrs_srv_path *path;

	lockdep_assert_held(&session->listener->mutex);
	if (session->ending)
		return;
	if (session->connected != !!session->nr_paths)
		set_connected(session, session->nr_paths);
	if (!READ_ONCE(session->dismissed) && !session->listener->closing)
		return;

	list_for_each_entry(path, &session->paths, session_entry)
		ibtrs_link_fail(&path->link, -ESHUTDOWN, "the session is over");
	if (!session->nr_paths)
		start_lease(session, 0);
}

/* Where the service lends, only an inline write needs pages. */
static size_t reserve_size(const struct ibtrs_srv_session *session)
{
	return ibtrs_srv_lends(session) ? IBTRS_MAX_INLINE : session->hello.terms.max_io_size;
}

static int set_up(struct ibtrs_srv_session *session)
{
	const struct ibtrs_srv_config *config = &session->listener->config;
	int err;

	if (config->stream && ibtrs_msgq_add_ring(&session->msgq))
		return -ENOMEM;
	err = ibtrs_srv_slots_init(session) ?:
	      kobject_add(&session->kobj, NULL, "%s@%08x", session->hello.name,
			  atomic_inc_return(&next_short_id));
	if (err)
		return err;
	session->paths_dir = kobject_create_and_add("paths", &session->kobj);
	if (!session->paths_dir)
		return -ENOMEM;
	return config->ops->open ? config->ops->open(session) : 0;
}

static enum ibtrs_verdict find_room(struct ibtrs_srv_session *session, const union ibtrs_addr *src)
{
	const struct ibtrs_srv_config *config = &session->listener->config;
	u64 fixed = sizeof(*session) + config->session_private_size + reserve_size(session) +
		    (config->stream ? IBTRS_OUTBOX_BYTES : 0);
	u64 slots = IBTRS_RESERVED_SLOTS + session->hello.terms.queue_depth;
	size_t each = ibtrs_srv_slot_size(session) + session->protocol->chunk_size;

	if (atomic_inc_return(&nr_sessions) > ibtrs_srv_params.max_sessions.value)
		return IBTRS_TOO_MANY_SESSIONS;
	return ibtrs_srv_charge(&session->charge, src, fixed + slots * each, false);
}

/* Under the listener's mutex. */
enum ibtrs_verdict ibtrs_srv_session_new(const struct ibtrs_srv_path *path,
					 struct ibtrs_srv_session **result)
{
	struct ibtrs_srv_listener *listener = path->listener;
	struct ibtrs_srv_session *session;
	enum ibtrs_verdict verdict;

	session = kzalloc(struct_size(session, priv, listener->config.session_private_size),
			  GFP_KERNEL);
	if (!session)
		return IBTRS_TRY_AGAIN;
	kobject_init(&session->kobj, &ibtrs_srv_session_type);
	session->kobj.kset = ibtrs_srv_kset;
	session->listener = listener;
	session->protocol = path->protocol;
	memcpy(session->id, path->session_id, IBTRS_ID_SIZE);
	memcpy(session->shown_id, path->connect.session_id, IBTRS_ID_SIZE);
	session->security = path->security;
	session->hello = path->hello;
	session->hello.terms.incarnation = get_random_u64() | 1;
	ibtrs_msgq_init(&session->msgq, &msgq_ops);
	ibtrs_srv_reserve_init(&session->reserve, reserve_size(session), ibtrs_srv_resume);
	init_waitqueue_head(&session->slot_idle);
	INIT_DELAYED_WORK(&session->expiry, ibtrs_srv_session_expire);
	INIT_DELAYED_WORK(&session->reporter, ibtrs_srv_tell_path_fault);
	spin_lock_init(&session->lock);
	INIT_LIST_HEAD(&session->paths);

	verdict = find_room(session, &path->route.src);
	if (verdict == IBTRS_ACCEPTED && set_up(session))
		verdict = IBTRS_TRY_AGAIN;
	if (verdict != IBTRS_ACCEPTED) {
		drop(session);
		return verdict;
	}
	list_add(&session->entry, &listener->sessions);
	start_lease(session, UNUSED_LEASE_S);
	kobject_uevent(&session->kobj, KOBJ_ADD);
	*result = session;
	return IBTRS_ACCEPTED;
}

/**
 * ibtrs_srv_private() - get a session's private area
 * @session: the session
 *
 * Return: the area, of the size that the listener was opened with.
 */
void *ibtrs_srv_private(struct ibtrs_srv_session *session)
{
	return session->priv;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_private);

/**
 * ibtrs_srv_name() - get a session's name in sysfs
 * @session: the session
 *
 * Return: "<name>@<short id>", which is safe to print.
 */
const char *ibtrs_srv_name(const struct ibtrs_srv_session *session)
{
	return kobject_name(&session->kobj);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_name);

/**
 * ibtrs_srv_hostname() - get the name that a session's client gave for its host
 * @session: the session
 *
 * Return: up to 64 characters, which are safe to print and prove nothing.
 */
const char *ibtrs_srv_hostname(const struct ibtrs_srv_session *session)
{
	return session->hello.terms.hostname;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_hostname);

/**
 * ibtrs_srv_lease_left() - see how long a session will last if no path of it works from now on
 * @session: the session, or NULL for any that has a path
 *
 * Return: seconds. At 0 it lasts only until its requests have ended.
 */
unsigned int ibtrs_srv_lease_left(struct ibtrs_srv_session *session)
{
	/* Pairs with set_connected(), which has started the lease by then. */
	if (!session || smp_load_acquire(&session->connected))
		return ibtrs_srv_params.lease_s.value;
	return DIV_ROUND_UP(max_t(long, READ_ONCE(session->expires) - jiffies, 0), HZ);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_lease_left);

/**
 * ibtrs_srv_was_dismissed() - whether a session ends on purpose
 * @session: the session
 *
 * Return: true if its client has closed it, or ibtrs_srv_dismiss() was called.
 */
bool ibtrs_srv_was_dismissed(const struct ibtrs_srv_session *session)
{
	return READ_ONCE(session->dismissed);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_was_dismissed);

/**
 * ibtrs_srv_speaks() - get a session's protocol
 * @session: the session
 *
 * Return: the protocol, which is the same for the session's life.
 */
enum ibtrs_protocol ibtrs_srv_speaks(const struct ibtrs_srv_session *session)
{
	return session->protocol->id;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_speaks);

/**
 * ibtrs_srv_send() - queue a message for the client
 * @session: the session
 * @data: the message, which is copied
 * @size: at most %IBTRS_MAX_MESSAGE
 * @wait: sleep, interruptibly, while too much is unacknowledged
 *
 * Context: process context.
 * Return: 0, -EAGAIN, -EINTR, -EMSGSIZE, -ENOMEM, -EOPNOTSUPP if the protocol has no messages or
 * the session streams them, or -ECONNRESET if the session is ending.
 */
int ibtrs_srv_send(struct ibtrs_srv_session *session, const void *data, size_t size, bool wait)
{
	if (!session->protocol->has_messages)
		return -EOPNOTSUPP;
	return ibtrs_msgq_send(&session->msgq, data, size, wait);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_send);

/**
 * ibtrs_srv_wait_sent() - wait until the client's service has had every message
 * @session: the session
 * @timeout: in jiffies
 *
 * Return: false if the time ran out.
 */
bool ibtrs_srv_wait_sent(struct ibtrs_srv_session *session, unsigned long timeout)
{
	return ibtrs_msgq_wait_sent(&session->msgq, timeout);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_wait_sent);

/**
 * ibtrs_srv_prompt() - say that a stream has something to compose
 * @session: the session
 * @now: as for ibtrs_clt_prompt()
 *
 * Context: any but a hard interrupt's.
 */
void ibtrs_srv_prompt(struct ibtrs_srv_session *session, bool now)
{
	ibtrs_msgq_prompt(&session->msgq, now);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_prompt);

/**
 * ibtrs_srv_offer() - say that a stream has something to compose if a response goes anyway
 * @session: the session
 *
 * That saves a frame. The response may never come, or take another connection than messages do,
 * so a service must prompt later for what is still there.
 *
 * Context: any.
 */
void ibtrs_srv_offer(struct ibtrs_srv_session *session)
{
	if (session->msgq.ring)
		WRITE_ONCE(session->msgq.offered, true);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_offer);

/**
 * ibtrs_srv_dismiss() - have a session end soon, without its lease
 * @session: the session. Its client finds it gone.
 *
 * Context: any.
 */
void ibtrs_srv_dismiss(struct ibtrs_srv_session *session)
{
	WRITE_ONCE(session->dismissed, true);
	mod_delayed_work(ibtrs_srv_session_wq, &session->expiry, 0);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_dismiss);
