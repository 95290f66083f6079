// SPDX-License-Identifier: GPL-2.0
/*
 * How links join and leave a session, and what happens when the server has lost it.
 *
 * A server-side session is known by the client's random id and by the server's random
 * incarnation. A request is replayed only into the incarnation that it was first sent to.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>

#include "path.h"
#include "request.h"
#include "transport/common/params.h"

static void tell_service(struct ibtrs_clt_session *session, enum ibtrs_clt_event event)
{
	lockdep_assert_held(&session->mutex);
	if (session->ops->event && !session->closing)
		session->ops->event(session->priv, event);
}

/* Before a link connects, give it what it will present to the server. */
void ibtrs_clt_introduce(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_session *session = link->session;
	unsigned int polled = link->base.carrier->poll ? session->nr_poll_queues : 0;
	struct ibtrs_terms *asked = &link->asked;

	mutex_lock(&session->mutex);
	memcpy(link->session_id, session->id, IBTRS_ID_SIZE);
	link->timeout_ms = session->timers.timeout_ms;
	link->step_ms = max(session->protocol->least_step_ms, link->timeout_ms);
	asked->incarnation = session->terms.incarnation;
	asked->max_io_size = session->terms.max_io_size ?: IBTRS_MAX_IO_SIZE;
	asked->queue_depth = session->terms.queue_depth ?: session->queue_depth;
	mutex_unlock(&session->mutex);
	link->first_queue = session->protocol->control_conns;
	asked->inline_size = ibtrs_params.inline_size.value;
	asked->connections = polled +
			     min3(num_online_cpus(), session->max_queues, IBTRS_MAX_CONNS - polled);
}

static bool is_current(const struct ibtrs_clt_link *link)
{
	return !memcmp(link->session_id, link->session->id, IBTRS_ID_SIZE);
}

/* The first link to join fixes them for good, so it leaves room for those that are on their way. */
static void fix_terms(struct ibtrs_clt_session *session, const struct ibtrs_clt_link *first)
{
	unsigned int pages = max_t(u32, READ_ONCE(session->fewest_pages),
				   IBTRS_MIN_IO_SIZE / PAGE_SIZE);
	struct ibtrs_terms *terms = &session->terms;
	unsigned int touched;

	*terms = first->granted;
	terms->max_io_size = min_t(u32, terms->max_io_size, pages * PAGE_SIZE);
	touched = DIV_ROUND_UP(terms->max_io_size, PAGE_SIZE) + 1;
	WRITE_ONCE(session->max_pages, min3(pages, first->base.max_pages, touched));
	ibtrs_clt_tags_limit(session, terms->queue_depth);
}

/* Fails a link whose adapter is too weak for the session's requests. */
int ibtrs_clt_check_adapter(struct ibtrs_clt_link *link)
{
	unsigned int needed = READ_ONCE(link->session->max_pages);

	if (link->base.max_pages >= needed)
		return 0;
	return ibtrs_link_fail(&link->base, -ERANGE,
			       "its RDMA device registers %u pages, and the session needs %u",
			       link->base.max_pages, needed);
}

static int accept_terms(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_session *session = link->session;
	const struct ibtrs_terms *granted = &link->granted;
	struct ibtrs_terms *terms = &session->terms;
	int err;

	if (!is_current(link) ||
	    (terms->incarnation && terms->incarnation != granted->incarnation)) {
		link->session_gone = true;
		return ibtrs_link_fail(&link->base, -ESTALE, "%s", !is_current(link) ?
				       "the session was lost while it connected" :
				       "it leads to another server than the session's other paths");
	}
	if (granted->max_io_size < terms->max_io_size || granted->queue_depth < terms->queue_depth)
		return ibtrs_link_fail(&link->base, -ERANGE,
				       "it offers %u requests of %u bytes, and the session has %u of %u",
				       granted->queue_depth, granted->max_io_size,
				       terms->queue_depth, terms->max_io_size);
	err = ibtrs_clt_check_adapter(link);
	if (err)
		return err;

	if (!terms->queue_depth)
		fix_terms(session, link);
	terms->incarnation = granted->incarnation;
	strscpy(terms->hostname, granted->hostname, sizeof(terms->hostname));
	return 0;
}

static void fail_if_reset_due(struct ibtrs_clt_link *link)
{
	if (link->session->reset_due)
		ibtrs_link_fail(&link->base, -ECANCELED, "a request of its session was given up");
}

/*
 * The server may still be using a slot, and the protocol cannot ask when it is done. Only a new
 * session makes the slot safe again, and the last link to leave starts one.
 */
void ibtrs_clt_force_reset(struct ibtrs_clt_session *session)
{
	struct ibtrs_clt_link *link;

	spin_lock_bh(&session->lock);
	session->reset_due = true;
	ibtrs_clt_for_each_link(link, session)
		fail_if_reset_due(link);
	spin_unlock_bh(&session->lock);
}

static void set_link(struct ibtrs_clt_session *session, unsigned int index,
		     struct ibtrs_clt_link *link)
{
	spin_lock_bh(&session->lock);
	if (link)
		fail_if_reset_due(link);
	rcu_assign_pointer(session->links[index], link);
	spin_unlock_bh(&session->lock);
}

/* To a link and its extension, under the session's mutex. */
void ibtrs_clt_apply_timers(struct ibtrs_clt_link *link)
{
	for (; link; link = ibtrs_clt_extension_of(link)) {
		ibtrs_link_watch(&link->base, &link->session->timers);
		link->session->protocol->set_timers(link, &link->session->timers);
	}
}

/* Put a link that is established to work. On an error it has failed. */
int ibtrs_clt_join(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_session *session = link->session;
	int err;

	mutex_lock(&session->mutex);
	err = accept_terms(link);
	if (!err) {
		link->joined = true;
		link->priority = READ_ONCE(link->path->priority);
		ibtrs_clt_start_probation(link);
		link->path->incarnation = link->granted.incarnation;
		WRITE_ONCE(link->base.msgq, &session->msgq);
		ibtrs_clt_apply_timers(link);
		set_link(session, link->path->index, link);
		WRITE_ONCE(session->nr_joined, session->nr_joined + 1);
		if (!ibtrs_msgq_link(&session->msgq)) {
			ibtrs_msgq_set_link(&session->msgq, &link->base);
			WRITE_ONCE(session->was_up, true);
			tell_service(session, IBTRS_CLT_UP);
		}
		ibtrs_clt_resume_parked(session);
	}
	mutex_unlock(&session->mutex);
	return err;
}

/* The first step of a failed link's leaving. The session is up while a link carries messages. */
void ibtrs_clt_withdraw(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_session *session = link->session;
	struct ibtrs_clt_link *heir;

	mutex_lock(&session->mutex);
	set_link(session, link->path->index, NULL);
	if (ibtrs_msgq_link(&session->msgq) == &link->base) {
		heir = ibtrs_clt_working_link(session, NULL);
		ibtrs_msgq_set_link(&session->msgq, heir ? &heir->base : NULL);
		if (!heir)
			tell_service(session, IBTRS_CLT_DOWN);
	}
	mutex_unlock(&session->mutex);
}

/* Move the messages to the link that ranks best, unless theirs is as good. */
void ibtrs_clt_spare_messages(struct ibtrs_clt_session *session)
{
	struct ibtrs_link *link = ibtrs_msgq_link(&session->msgq);
	struct ibtrs_clt_link *heir = ibtrs_clt_working_link(session, NULL);

	lockdep_assert_held(&session->mutex);
	if (link && heir &&
	    ibtrs_clt_rank(heir) < ibtrs_clt_rank(container_of(link, struct ibtrs_clt_link, base)))
		ibtrs_msgq_set_link(&session->msgq, &heir->base);
}

static void reset(struct ibtrs_clt_session *session)
{
	pr_warn_ratelimited("%s: the server has lost the session; starting a new one\n",
			    ibtrs_clt_name(session));
	get_random_bytes(session->id, sizeof(session->id));
	session->terms.incarnation = 0;
	ibtrs_msgq_close(&session->msgq);
	tell_service(session, IBTRS_CLT_RESET);
	ibtrs_msgq_reopen(&session->msgq);
	/* What was being submitted for the old session must not reach the new one. */
	synchronize_rcu();
	ibtrs_clt_fail_parked(session);
	spin_lock_bh(&session->lock);
	session->reset_due = false;
	spin_unlock_bh(&session->lock);
}

/* The last step, once its requests have moved on. */
void ibtrs_clt_leave(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_session *session = link->session;

	mutex_lock(&session->mutex);
	WRITE_ONCE(session->nr_joined, session->nr_joined - 1);
	session->lease_ends = get_jiffies_64() + (u64)link->lease_s * HZ;
	if (!session->nr_joined && !link->lease_s && !session->closing)
		reset(session);
	mutex_unlock(&session->mutex);
	wake_up_all(&session->changed);
}

/*
 * @link's server did not know the session. If its path has never reached the session, it may just
 * be the wrong server, and is believed only when the right one must have given the session up.
 * Returns whether a new attempt would now present something else.
 */
bool ibtrs_clt_start_over(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_session *session = link->session;
	struct ibtrs_clt_link *other;
	bool credible, renewed;

	mutex_lock(&session->mutex);
	credible = link->path->incarnation == session->terms.incarnation;
	if (is_current(link) && !session->nr_joined &&
	    (credible || time_after64(get_jiffies_64(), session->lease_ends)))
		reset(session);
	renewed = !is_current(link);
	ibtrs_clt_for_each_link(other, session) {
		if (credible && !renewed && ibtrs_link_is_quiet(&other->base))
			ibtrs_link_fail(&other->base, -ECONNRESET, "the server has restarted");
	}
	mutex_unlock(&session->mutex);
	return renewed;
}

/* 0 keeps a value. */
int ibtrs_clt_set_timers(struct ibtrs_clt_session *session, u32 heartbeat_ms, u32 timeout_ms)
{
	struct ibtrs_clt_link *link;
	struct ibtrs_timers timers;
	int err = 0;

	mutex_lock(&session->mutex);
	timers.heartbeat_ms = heartbeat_ms ?: session->timers.heartbeat_ms;
	timers.timeout_ms = timeout_ms ?: session->timers.timeout_ms;
	if (ibtrs_timers_valid(&timers)) {
		session->timers = timers;
		ibtrs_clt_for_each_link(link, session)
			ibtrs_clt_apply_timers(link);
	} else {
		err = ibtrs_refuse(-ERANGE,
				   "%s: path_timeout_ms (%u) must be at least twice heartbeat_ms (%u)",
				   ibtrs_clt_name(session), timers.timeout_ms, timers.heartbeat_ms);
	}
	mutex_unlock(&session->mutex);
	return err;
}
