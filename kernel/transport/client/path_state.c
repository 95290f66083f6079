// SPDX-License-Identifier: GPL-2.0
/*
 * A path's state machine, whose transitions are in path_table.h. One work item drives it, so
 * nothing here races with anything else here.
 *
 * Every transition but the one to connected first ends the link, if there is one.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "link.h"
#include "path.h"
#include "trace.h"

const char *ibtrs_clt_path_state_name(enum ibtrs_clt_path_state state)
{
	static const char *const names[] = {
		[IBTRS_CLT_CONNECTING]		= "connecting",
		[IBTRS_CLT_CONNECTED]		= "connected",
		[IBTRS_CLT_RECONNECTING]	= "reconnecting",
		[IBTRS_CLT_DISCONNECTED]	= "disconnected",
		[IBTRS_CLT_REMOVING]		= "removing",
	};

	return names[state];
}

/* Until a session has been up, whoever opens it reports why not. */
static bool worth_logging(const struct ibtrs_clt_path *path)
{
	return READ_ONCE(path->session->was_up) && !READ_ONCE(path->session->closing);
}

static void note_failure(struct ibtrs_clt_path *path, int err, const char *reason)
{
	bool was_connected = path->state == IBTRS_CLT_CONNECTED;
	struct ibtrs_clt_session *session = path->session;
	bool is_news = was_connected || err != path->report.error;

	if (worth_logging(path) && is_news)
		pr_warn_ratelimited("%s: path %s %s: %s\n", ibtrs_clt_name(session),
				    ibtrs_clt_path_name(path),
				    was_connected ? "failed" : "cannot connect", reason);
	if (path->state == IBTRS_CLT_RECONNECTING)
		atomic_inc(&path->failed_reconnects);

	spin_lock_bh(&session->lock);
	path->failures += !was_connected;
	path->report.error = err;
	strscpy(path->report.reason, reason, sizeof(path->report.reason));
	spin_unlock_bh(&session->lock);
	/* Any other failure changes the state, or is no more than a link that is still down. */
	if (is_news && !was_connected && (err == -EMSGSIZE || ibtrs_clt_is_denial(err)))
		kobject_uevent(&path->kobj, KOBJ_CHANGE);
}

/* An adapter repeats a frame before it gives up, so a quick end has another cause. */
static bool has_lost_a_probe(const struct ibtrs_clt_link *link)
{
	unsigned long repeated = READ_ONCE(link->tried_at) + msecs_to_jiffies(link->timeout_ms / 6);

	return (link->base.error == -ETIMEDOUT || link->base.error == -ECONNRESET) &&
	       time_after(jiffies, repeated);
}

static void note_link_failure(struct ibtrs_clt_link *link)
{
	u32 passed = READ_ONCE(link->size_passed), tried = READ_ONCE(link->size_tried);
	char reason[IBTRS_REASON_SIZE];

	if (link->joined)
		ibtrs_clt_count_failure(link);
	if (!passed || !tried || !has_lost_a_probe(link)) {
		note_failure(link->path, link->base.error, link->base.reason);
		return;
	}
	if (tried > passed)
		snprintf(reason, sizeof(reason),
			 "frames of %u bytes pass, but those of %u are lost; check the MTU", passed,
			 tried);
	else
		strscpy(reason, "only some of its connections pass large frames; check the MTU",
			sizeof(reason));
	note_failure(link->path, -EMSGSIZE, reason);
}

static void forget_failures(struct ibtrs_clt_path *path)
{
	path->retries = 0;
	spin_lock_bh(&path->session->lock);
	path->failures = 0;
	spin_unlock_bh(&path->session->lock);
}

static void pause_before_retry(struct ibtrs_clt_path *path)
{
	u32 ms = ibtrs_clt_pause_ms(path->retries, READ_ONCE(path->session->reconnect_delay_ms),
				    get_random_u32());

	path->retries++;
	mod_timer(&path->pause, jiffies + msecs_to_jiffies(ms));
}

static enum ibtrs_clt_path_event lost_or_gave_up(const struct ibtrs_clt_path *path)
{
	return ibtrs_clt_loss_event(path->retries,
				    READ_ONCE(path->session->max_reconnect_attempts));
}

/* Returns whether to try again at once: the session has been renewed, and so may now succeed. */
static bool end_link(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_link *link = path->link;
	bool renewed;

	if (!link)
		return false;
	path->link = NULL;
	ibtrs_link_fail(&link->base, -ESHUTDOWN, "closed");
	ibtrs_clt_link_dismantle(link);
	renewed = link->session_gone && ibtrs_clt_start_over(link);
	kfree_rcu(link, rcu);
	return renewed;
}

static void announce(struct ibtrs_clt_path *path, enum ibtrs_clt_path_state old)
{
	struct ibtrs_clt_session *session = path->session;

	if (path->state == old) {
		wake_up_all(&session->changed);
		return;
	}
	trace_ibtrs_clt_path_state(path, old);
	sysfs_notify(&path->kobj, NULL, "state");
	kobject_uevent(&path->kobj, KOBJ_CHANGE);
	mutex_lock(&session->mutex);
	ibtrs_clt_session_announce(session);
	mutex_unlock(&session->mutex);
}

static void come_up(struct ibtrs_clt_path *path)
{
	if (path->state == IBTRS_CLT_RECONNECTING) {
		atomic_inc(&path->reconnects);
		pr_info_ratelimited("%s: path %s is connected again\n",
				    ibtrs_clt_name(path->session), ibtrs_clt_path_name(path));
	}
	forget_failures(path);
}

static void handle(struct ibtrs_clt_path *path, enum ibtrs_clt_path_event event)
{
	enum ibtrs_clt_path_state old = path->state, new = ibtrs_clt_transition(old, event);

	if (!new)
		return;
	if (event == IBTRS_CLT_LINK_UP) {
		come_up(path);
	} else if (event == IBTRS_CLT_ORDER_RECONNECT) {
		forget_failures(path);
		path->strikes = 0;
	} else if (event == IBTRS_CLT_GAVE_UP && worth_logging(path)) {
		pr_err("%s: path %s stays down after %u attempts to reconnect\n",
		       ibtrs_clt_name(path->session), ibtrs_clt_path_name(path), path->retries);
	}

	WRITE_ONCE(path->state, new);
	timer_delete_sync(&path->pause);
	if (new != IBTRS_CLT_CONNECTED && !end_link(path) && event == IBTRS_CLT_LINK_LOST)
		pause_before_retry(path);
	announce(path, old);
}

static enum ibtrs_clt_path_event take_order(struct ibtrs_clt_path *path)
{
	enum ibtrs_clt_path_event order;

	spin_lock_bh(&path->session->lock);
	order = path->order;
	path->order = IBTRS_CLT_NOTHING;
	spin_unlock_bh(&path->session->lock);
	return order;
}

static bool should_connect(struct ibtrs_clt_path *path)
{
	return ibtrs_clt_path_is_trying(path) && !path->link && !timer_pending(&path->pause) &&
	       !READ_ONCE(path->session->closing);
}

/* Events are derived from how things stand, so that none can be lost or come late. */
static enum ibtrs_clt_path_event next_event(struct ibtrs_clt_path *path)
{
	enum ibtrs_clt_path_event order = take_order(path);
	struct ibtrs_clt_link *link;

	if (order)
		return order;
	if (should_connect(path) && ibtrs_clt_lock_connect(path)) {
		path->link = ibtrs_clt_link_start(path);
		if (!path->link) {
			note_failure(path, -ENOMEM, "out of memory");
			return lost_or_gave_up(path);
		}
	}

	link = path->link;
	if (!link)
		return IBTRS_CLT_NOTHING;
	/* Pairs with the end of connect_link(). */
	if (!link->joined && smp_load_acquire(&link->established) &&
	    !ibtrs_link_failed(&link->base) && !ibtrs_clt_join(link))
		return IBTRS_CLT_LINK_UP;
	if (link->joined)
		ibtrs_clt_review_extension(link);
	/* Pairs with ibtrs_link_fail(), which wrote the reason first. */
	if (!smp_load_acquire(&link->base.error))
		return IBTRS_CLT_NOTHING;
	note_link_failure(link);
	return lost_or_gave_up(path);
}

static void ibtrs_clt_path_work(struct work_struct *work)
{
	struct ibtrs_clt_path *path = container_of(work, struct ibtrs_clt_path, work);
	unsigned int noio = memalloc_noio_save();
	enum ibtrs_clt_path_event event;

	while ((event = next_event(path)))
		handle(path, event);
	ibtrs_clt_review_standby(path);
	if (path->link ? path->link->joined : !should_connect(path))
		ibtrs_clt_unlock_connect(path);
	memalloc_noio_restore(noio);
}

void ibtrs_clt_path_kick(struct ibtrs_clt_path *path)
{
	queue_work(ibtrs_clt_wq, &path->work);
}

static void ibtrs_clt_path_pause_ended(struct timer_list *timer)
{
	ibtrs_clt_path_kick(container_of(timer, struct ibtrs_clt_path, pause));
}

/* The last order counts, but none overrides a removal. Flush the work to wait for it. */
void ibtrs_clt_path_order(struct ibtrs_clt_path *path, enum ibtrs_clt_path_event order)
{
	spin_lock_bh(&path->session->lock);
	if (path->order != IBTRS_CLT_ORDER_REMOVE)
		path->order = order;
	spin_unlock_bh(&path->session->lock);
	ibtrs_clt_path_kick(path);
}

void ibtrs_clt_path_init_state(struct ibtrs_clt_path *path)
{
	path->state = IBTRS_CLT_CONNECTING;
	INIT_WORK(&path->work, ibtrs_clt_path_work);
	INIT_WORK(&path->release_work, ibtrs_clt_extension_release_work);
	timer_setup(&path->pause, ibtrs_clt_path_pause_ended, 0);
}
