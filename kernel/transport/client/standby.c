// SPDX-License-Identifier: GPL-2.0
/*
 * A link on standby is connected, but gets I/O only while no other link works.
 *
 *   recovering   its path has failed once, and must now stay up for a few seconds
 *   flapping     its path has failed again, and each further failure makes that time longer
 *   lossy        its packets have needed sending again, much more than another link's
 *
 * All but the watchdog's question runs in the path's work item.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "link.h"
#include "path.h"

/* A path that has been in use for this long starts again without a strike. */
#define FORGIVEN_AFTER_S	600
/* Two losses within ten seconds make a link lossy, and about twenty quiet seconds clear it. */
#define LOSSY_FROM		(IBTRS_ONE_LOSS * 3 / 2)
#define LOSSY_UNTIL		(IBTRS_ONE_LOSS / 4)

/* By the number of strikes. */
static const unsigned int probations_s[] = { 0, 5, 60, 600 };

static const struct {
	const char *name;
	const char *why;
} standbys[] = {
	[IBTRS_CLT_IN_USE]	= { "none", "" },
	[IBTRS_CLT_RECOVERING]	= { "recovering", "it has only just come back" },
	[IBTRS_CLT_FLAPPING]	= { "flapping", "it keeps failing" },
	[IBTRS_CLT_LOSSY]	= { "lossy", "it loses packets, or holds some back" },
};

const char *ibtrs_clt_standby_name(enum ibtrs_clt_standby standby)
{
	return standbys[standby].name;
}

const char *ibtrs_clt_standby_why(enum ibtrs_clt_standby standby)
{
	return standbys[standby].why;
}

static void strike(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_path *path = link->path;

	if (time_after64(get_jiffies_64(), link->trusted_from + FORGIVEN_AFTER_S * HZ))
		path->strikes = 0;
	if (path->strikes < ARRAY_SIZE(probations_s) - 1)
		path->strikes++;
}

static void put_on_probation(struct ibtrs_clt_link *link, enum ibtrs_clt_standby standby)
{
	WRITE_ONCE(link->probation, standby);
	WRITE_ONCE(link->trusted_from, get_jiffies_64() + probations_s[link->path->strikes] * HZ);
}

/* A failure counts against a path only if the network caused it, and spared a sound one. */
void ibtrs_clt_count_failure(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_link *other;
	bool spared;

	rcu_read_lock();
	other = ibtrs_clt_working_link(link->session, link);
	spared = other && READ_ONCE(other->standby) <= IBTRS_CLT_RECOVERING;
	rcu_read_unlock();
	if (spared && (link->base.error == -ETIMEDOUT || link->base.error == -ECONNRESET))
		strike(link);
	else if (!link->standby)
		link->path->strikes = 0;
}

/* For a link that is about to join. */
void ibtrs_clt_start_probation(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_path *path = link->path;

	/* The server has restarted, which was no fault of the path. */
	if (path->incarnation != link->granted.incarnation)
		path->strikes = 0;
	put_on_probation(link, path->strikes > 1 ? IBTRS_CLT_FLAPPING : IBTRS_CLT_RECOVERING);
	link->standby = path->strikes ? link->probation : IBTRS_CLT_IN_USE;
}

static u32 loss_of(struct ibtrs_clt_link *link)
{
	u32 loss = 0;

	rcu_read_lock();
	for (; link; link = ibtrs_clt_extension_of(link))
		loss = max(loss, READ_ONCE(link->base.loss));
	rcu_read_unlock();
	return loss;
}

/* A host that is overloaded delays every link, so only the difference between them counts. */
static bool is_lossy(struct ibtrs_clt_link *link)
{
	u32 loss = loss_of(link);
	struct ibtrs_clt_link *other;
	bool worse = false;

	if (READ_ONCE(link->session->policy) != IBTRS_CLT_MIN_LATENCY ||
	    loss < (READ_ONCE(link->standby) ? LOSSY_UNTIL : LOSSY_FROM))
		return false;
	rcu_read_lock();
	ibtrs_clt_for_each_link(other, link->session) {
		/* One that is held in reserve is idle, and so proves nothing. */
		if (READ_ONCE(other->priority) <= READ_ONCE(link->priority))
			worse |= !READ_ONCE(other->standby) && loss_of(other) < loss / 4;
	}
	rcu_read_unlock();
	return worse;
}

/* What a link that has joined should be now. The watchdog asks at every tick. */
enum ibtrs_clt_standby ibtrs_clt_standby_due(struct ibtrs_clt_link *link)
{
	if (time_before64(get_jiffies_64(), READ_ONCE(link->trusted_from)))
		return READ_ONCE(link->probation);
	return is_lossy(link) ? IBTRS_CLT_LOSSY : IBTRS_CLT_IN_USE;
}

static void announce(struct ibtrs_clt_path *path, enum ibtrs_clt_standby standby)
{
	enum ibtrs_clt_standby old = path->standby;

	WRITE_ONCE(path->standby, standby);
	if (!ibtrs_clt_path_connected(path))
		return;
	if (standby > IBTRS_CLT_RECOVERING)
		pr_warn_ratelimited("%s: path %s is on standby: %s\n",
				    ibtrs_clt_name(path->session), ibtrs_clt_path_name(path),
				    standbys[standby].why);
	else if (old > IBTRS_CLT_RECOVERING)
		pr_info_ratelimited("%s: path %s is in use again\n", ibtrs_clt_name(path->session),
				    ibtrs_clt_path_name(path));
	if (standby > IBTRS_CLT_RECOVERING || old > IBTRS_CLT_RECOVERING)
		kobject_uevent(&path->kobj, KOBJ_CHANGE);
}

/* Name a path that has one of the faults which a server cannot see for itself. */
static void describe_bad_path(struct ibtrs_clt_session *session, struct ibtrs_report *report)
{
	unsigned int i;

	spin_lock_bh(&session->lock);
	for (i = 0; i < session->nr_indexes && !*report->text; i++) {
		struct ibtrs_clt_path *path = session->paths[i];
		enum ibtrs_clt_standby standby;
		const char *why = NULL;

		if (!path)
			continue;
		standby = READ_ONCE(path->standby);
		if (standby > IBTRS_CLT_RECOVERING)
			why = standbys[standby].why;
		else if (ibtrs_clt_path_is_trying(path) && path->report.error == -EMSGSIZE)
			why = path->report.reason;
		if (why)
			scnprintf(report->text, sizeof(report->text), "path %s: %s",
				  ibtrs_clt_path_name(path), why);
	}
	spin_unlock_bh(&session->lock);
}

/* Bring a path's standby up to date, and with it the messages' link and the server. */
void ibtrs_clt_review_standby(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_session *session = path->session;
	enum ibtrs_clt_standby standby = IBTRS_CLT_IN_USE;
	struct ibtrs_clt_link *best, *link = path->link;
	struct ibtrs_report report = {};

	if (link && link->joined) {
		standby = ibtrs_clt_standby_due(link);
		/* A link may lose nothing while it is idle, so it must earn its trust anew. */
		if (standby == IBTRS_CLT_LOSSY && link->standby != standby) {
			strike(link);
			put_on_probation(link, standby);
		}
		WRITE_ONCE(link->standby, standby);
		WRITE_ONCE(link->priority, READ_ONCE(path->priority));
	}
	if (standby != path->standby)
		announce(path, standby);

	mutex_lock(&session->mutex);
	ibtrs_clt_spare_messages(session);
	describe_bad_path(session, &report);
	best = ibtrs_clt_working_link(session, NULL);
	ibtrs_clt_for_each_link(link, session) {
		report.on_standby = READ_ONCE(link->standby) ||
				    (best && ibtrs_clt_rank(link) > ibtrs_clt_rank(best));
		if (session->protocol->report)
			session->protocol->report(link, &report);
	}
	mutex_unlock(&session->mutex);
}
