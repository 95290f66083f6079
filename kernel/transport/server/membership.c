// SPDX-License-Identifier: GPL-2.0
/* How paths join and leave sessions, and what a service may ask about them. */
#include <linux/export.h>

#include "path.h"
#include "trace.h"

struct ibtrs_srv_session *ibtrs_srv_find_session(struct ibtrs_srv_listener *listener, const u8 *id)
{
	struct ibtrs_srv_session *session;

	list_for_each_entry(session, &listener->sessions, entry) {
		if (ibtrs_srv_ids_equal(session->id, id))
			return session;
	}
	return NULL;
}

static bool same_route(const struct ibtrs_srv_path *a, const struct ibtrs_srv_path *b)
{
	return !strcmp(a->name, b->name);
}

/*
 * A client often reconnects before the server has noticed the failure. Sets @must_wait if what
 * stands in the new path's way is on its way out.
 */
static enum ibtrs_verdict displace_rivals(struct ibtrs_srv_session *session,
					  struct ibtrs_srv_path *path, bool *must_wait)
{
	struct ibtrs_srv_path *rival;

	list_for_each_entry(rival, &session->paths, session_entry) {
		bool same_id = ibtrs_srv_ids_equal(rival->connect.path_id, path->connect.path_id);

		if (!same_id && !same_route(rival, path))
			continue;
		if (same_id && rival->connect.generation >= path->connect.generation) {
			ibtrs_link_count(&rival->link, IBTRS_STAT_CONNECT_RACES, 1);
			return IBTRS_STALE_ATTEMPT;
		}
		if (!ibtrs_link_failed(&rival->link)) {
			if (!same_id && !ibtrs_link_is_quiet(&rival->link))
				return IBTRS_DUPLICATE_PATH;
			ibtrs_link_count(&path->link, IBTRS_STAT_STALE_CONNECTIONS, 1);
			ibtrs_link_fail(&rival->link, -ECONNRESET, "the client has replaced it");
		}
		*must_wait = true;
	}
	return IBTRS_ACCEPTED;
}

static void enter(struct ibtrs_srv_session *session, struct ibtrs_srv_path *path)
{
	struct ibtrs_terms *terms = &path->hello.terms;

	terms->incarnation = session->hello.terms.incarnation;
	terms->max_io_size = min(terms->max_io_size, session->hello.terms.max_io_size);
	terms->queue_depth = min(terms->queue_depth, session->hello.terms.queue_depth);

	path->session = session;
	(*ibtrs_srv_half_open(path->listener, &path->route))--;
	session->nr_paths++;
	spin_lock_bh(&session->lock);
	list_add_tail(&path->session_entry, &session->paths);
	spin_unlock_bh(&session->lock);
}

/* Under the listener's mutex. The path counts as half open again. */
void ibtrs_srv_leave(struct ibtrs_srv_path *path)
{
	struct ibtrs_srv_session *session = path->session;

	if (path->admitted) {
		session->protocol_errors += ibtrs_stats_sum(path->link.stats,
							    IBTRS_STAT_PROTOCOL_ERRORS);
		session->damaged_frames += ibtrs_stats_sum(path->link.stats,
							   IBTRS_STAT_DAMAGED_FRAMES);
		trace_ibtrs_srv_path_state(path);
		kobject_uevent(&path->kobj, KOBJ_CHANGE);
		kobject_del(&path->kobj);
	}
	spin_lock_bh(&session->lock);
	list_del(&path->session_entry);
	spin_unlock_bh(&session->lock);
	session->nr_paths--;
	(*ibtrs_srv_half_open(path->listener, &path->route))++;
	path->session = NULL;
	ibtrs_srv_session_review(session);
}

static enum ibtrs_verdict screen(struct ibtrs_srv_session *session, struct ibtrs_srv_path *path)
{
	const struct ibtrs_srv_ops *ops = path->listener->config.ops;
	int err = ops->screen ? ops->screen(session, &path->route.src, &path->security,
					    path->refusal) : 0;

	/* An earlier client has words only for the other verdict. */
	if (err == -EKEYREJECTED && path->connect.version.features & IBTRS_FEATURE_PROTECTS)
		return IBTRS_NOT_TRUSTED;
	return err ? IBTRS_NOT_ALLOWED : IBTRS_ACCEPTED;
}

static enum ibtrs_verdict join(struct ibtrs_srv_session *session, struct ibtrs_srv_path *path)
{
	const struct ibtrs_srv_ops *ops = path->listener->config.ops;
	enum ibtrs_verdict verdict;

	if (session->nr_paths >= IBTRS_MAX_PATHS)
		return IBTRS_TOO_MANY_PATHS;
	enter(session, path);
	verdict = ops->admit && !ops->admit(session, &path->route.src) ? IBTRS_NOT_ALLOWED :
									 screen(session, path);
	if (verdict != IBTRS_ACCEPTED) {
		ibtrs_srv_leave(path);
		return verdict;
	}
	spin_lock_bh(&session->lock);
	session->security.peer = path->security.peer;
	spin_unlock_bh(&session->lock);
	if (kobject_add(&path->kobj, session->paths_dir, "%s", path->name)) {
		ibtrs_srv_leave(path);
		return IBTRS_TRY_AGAIN;
	}

	ibtrs_link_count(&path->link, IBTRS_STAT_PROTOCOL_ERRORS, session->protocol_errors);
	ibtrs_link_count(&path->link, IBTRS_STAT_DAMAGED_FRAMES, session->damaged_frames);
	session->protocol_errors = 0;
	session->damaged_frames = 0;
	path->nr_expected = path->hello.terms.connections;
	WRITE_ONCE(path->link.msgq, &session->msgq);
	/* Pairs with ibtrs_srv_served_by(). */
	smp_store_release(&path->admitted, true);
	trace_ibtrs_srv_path_state(path);
	kobject_uevent(&path->kobj, KOBJ_ADD);
	ibtrs_srv_session_review(session);
	return IBTRS_ACCEPTED;
}

static enum ibtrs_verdict judge(struct ibtrs_srv_path *path, bool *must_wait)
{
	u64 incarnation = path->hello.terms.incarnation;
	struct ibtrs_srv_session *session;
	enum ibtrs_verdict verdict;

	if (path->listener->closing || ibtrs_link_failed(&path->link))
		return IBTRS_TRY_AGAIN;
	session = ibtrs_srv_find_session(path->listener, path->session_id);
	if (!session) {
		if (incarnation)
			return IBTRS_SESSION_GONE;
		verdict = screen(NULL, path) ?: ibtrs_srv_session_new(path, &session);
		if (verdict != IBTRS_ACCEPTED)
			return verdict;
	}

	/* The client must not hear that it is gone while a write of it may still be in a disk. */
	if (session->ending || READ_ONCE(session->dismissed))
		return IBTRS_TRY_AGAIN;
	if (incarnation && incarnation != session->hello.terms.incarnation)
		return IBTRS_SESSION_GONE;
	if (session->protocol != path->protocol ||
	    ibtrs_security_flags(&session->security) != path->connect.security)
		return IBTRS_MALFORMED;
	verdict = displace_rivals(session, path, must_wait);
	return verdict != IBTRS_ACCEPTED || *must_wait ? verdict : join(session, path);
}

/* The client has greeted. One that is turned away disconnects, or runs into the deadline. */
void ibtrs_srv_admit(struct work_struct *work)
{
	struct ibtrs_srv_path *path = container_of(work, struct ibtrs_srv_path, admission);
	struct ibtrs_srv_listener *listener = path->listener;
	enum ibtrs_verdict verdict;

	mutex_lock(&listener->mutex);
	for (;;) {
		bool must_wait = false;
		DEFINE_WAIT(wait);

		verdict = judge(path, &must_wait);
		if (verdict != IBTRS_ACCEPTED || !must_wait)
			break;
		prepare_to_wait(&listener->departed, &wait, TASK_IDLE);
		mutex_unlock(&listener->mutex);
		schedule();
		finish_wait(&listener->departed, &wait);
		mutex_lock(&listener->mutex);
	}
	mutex_unlock(&listener->mutex);

	if (verdict != IBTRS_ACCEPTED && !ibtrs_link_failed(&path->link))
		ibtrs_srv_note_refusal(&path->route.src, verdict, path->refusal);
	path->protocol->welcome(path, verdict);
}

static bool works(const struct ibtrs_srv_path *path)
{
	return !ibtrs_link_failed(&path->link);
}

static int fitness(const struct ibtrs_srv_path *path)
{
	return !path || !path->ready || !works(path) ? 0 : path->on_standby ? 1 : 2;
}

/* Keep the messages on a path that works, if there is one, and off any that is on standby. */
void ibtrs_srv_route_messages(struct ibtrs_srv_session *session)
{
	struct ibtrs_srv_path *path, *now = NULL, *heir;
	struct ibtrs_link *link;

	spin_lock_bh(&session->lock);
	link = ibtrs_msgq_link(&session->msgq);
	if (link)
		now = container_of(link, struct ibtrs_srv_path, link);
	heir = fitness(now) ? now : NULL;
	list_for_each_entry_reverse(path, &session->paths, session_entry) {
		if (fitness(path) > fitness(heir))
			heir = path;
	}
	if (heir != now)
		ibtrs_msgq_set_link(&session->msgq, heir ? &heir->link : NULL);
	spin_unlock_bh(&session->lock);
}

/**
 * ibtrs_srv_liveness() - see how a session's client is doing
 * @session: the session
 *
 * Return: the state of its best path.
 */
enum ibtrs_srv_liveness ibtrs_srv_liveness(struct ibtrs_srv_session *session)
{
	enum ibtrs_srv_liveness best = IBTRS_SRV_ABSENT;
	struct ibtrs_srv_path *path;

	spin_lock_bh(&session->lock);
	list_for_each_entry(path, &session->paths, session_entry) {
		if (!works(path) || best == IBTRS_SRV_ALIVE)
			continue;
		best = path->ready && !ibtrs_link_is_quiet(&path->link) ? IBTRS_SRV_ALIVE :
									  IBTRS_SRV_QUIET;
	}
	spin_unlock_bh(&session->lock);
	return best;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_liveness);

/**
 * ibtrs_srv_has_route() - whether a session has a working path between two addresses
 * @session: the session
 * @route: the client's address, and this host's
 *
 * Return: true if it has.
 */
bool ibtrs_srv_has_route(struct ibtrs_srv_session *session, const struct ibtrs_route *route)
{
	struct ibtrs_srv_path *path;
	bool found = false;

	spin_lock_bh(&session->lock);
	list_for_each_entry(path, &session->paths, session_entry)
		found |= works(path) && ibtrs_addr_equal(&path->route.src, &route->src) &&
			 ibtrs_addr_equal(&path->route.dst, &route->dst);
	spin_unlock_bh(&session->lock);
	return found;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_has_route);

/**
 * ibtrs_srv_has_path() - whether a session has a working path that a filter accepts
 * @session: the session
 * @filter: judges a path's source address
 * @context: passed to it
 *
 * Return: true if it has.
 */
bool ibtrs_srv_has_path(struct ibtrs_srv_session *session, ibtrs_srv_filter_t *filter,
			const void *context)
{
	struct ibtrs_srv_path *path;
	bool found = false;

	spin_lock_bh(&session->lock);
	list_for_each_entry(path, &session->paths, session_entry)
		found |= works(path) && filter(&path->route.src, context);
	spin_unlock_bh(&session->lock);
	return found;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_has_path);

/**
 * ibtrs_srv_restrict() - cut the paths of a session that a filter refuses
 * @session: the session
 * @filter: judges a path's source address
 * @context: passed to it
 *
 * They take no further frame. The service's @admit or @screen decides whether they may come back.
 */
void ibtrs_srv_restrict(struct ibtrs_srv_session *session, ibtrs_srv_filter_t *filter,
			const void *context)
{
	struct ibtrs_srv_path *path;

	spin_lock_bh(&session->lock);
	list_for_each_entry(path, &session->paths, session_entry) {
		if (filter(&path->route.src, context))
			continue;
		ibtrs_link_fail(&path->link, -EACCES, "the service no longer allows it");
		ibtrs_srv_cut_extension(path);
	}
	spin_unlock_bh(&session->lock);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_restrict);
