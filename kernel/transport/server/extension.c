// SPDX-License-Identifier: GPL-2.0
/*
 * A path's extension is a second link, which its client makes under load and ends when it is idle.
 * It carries only requests. It may end at any time and leave its path as it was, but never
 * outlives it.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "slot.h"

struct ibtrs_srv_extension {
	struct rcu_head rcu;
	struct ibtrs_link link;
	struct ibtrs_srv_charge charge;
};

static void ibtrs_srv_extension_failed(struct ibtrs_link *link)
{
	struct ibtrs_srv_path *path = link->owner;

	queue_work(ibtrs_srv_path_wq, &path->extension_end);
}

static const struct ibtrs_link_ops link_ops = {
	.failed = ibtrs_srv_extension_failed,
	.is_last = ibtrs_srv_path_is_last,
};

static void set_extension(struct ibtrs_srv_path *path, struct ibtrs_srv_extension *extension)
{
	lockdep_assert_held(&path->listener->mutex);
	spin_lock_bh(&path->session->lock);
	path->extension = extension;
	spin_unlock_bh(&path->session->lock);
}

/* The path works without it, so it may not take what the budget keeps for reconnecting. */
static enum ibtrs_verdict charge(struct ibtrs_srv_path *path, struct ibtrs_srv_extension *extension,
				 size_t further_bytes)
{
	return ibtrs_srv_charge(&extension->charge, &path->route.src,
				path->protocol->conn_bytes() + further_bytes, false);
}

static enum ibtrs_verdict begin(struct ibtrs_srv_path *path)
{
	struct ibtrs_srv_extension *extension;
	enum ibtrs_verdict verdict;

	if (path->extension)
		return IBTRS_TRY_AGAIN;
	extension = kzalloc(sizeof(*extension), GFP_KERNEL);
	if (!extension)
		return IBTRS_TRY_AGAIN;
	verdict = charge(path, extension, sizeof(*extension));
	if (verdict != IBTRS_ACCEPTED) {
		kfree(extension);
		return verdict;
	}
	ibtrs_link_init(&extension->link, &link_ops, path->link.carrier, path->link.stats);
	extension->link.owner = path;
	ibtrs_link_count(&path->link, IBTRS_STAT_EXTENSIONS, 1);
	set_extension(path, extension);
	/* Whoever has just failed the path may have found nothing to cut. */
	if (ibtrs_link_failed(&path->link))
		ibtrs_srv_cut_extension(path);
	return IBTRS_ACCEPTED;
}

static enum ibtrs_verdict join(struct ibtrs_srv_path *path, unsigned int index)
{
	struct ibtrs_srv_extension *extension = path->extension;

	if (!extension || ibtrs_link_failed(&extension->link) || extension->link.conns[index])
		return IBTRS_STALE_ATTEMPT;
	return charge(path, extension, 0);
}

/* Connection 0 makes the extension, and the others join it. Under the listener's mutex. */
enum ibtrs_verdict ibtrs_srv_extend(struct ibtrs_srv_path *path, unsigned int index,
				    struct ibtrs_link **link)
{
	enum ibtrs_verdict verdict;

	if (path->link.nr_conns + index >= path->nr_expected)
		return IBTRS_MALFORMED;
	verdict = index ? join(path, index) : begin(path);
	if (verdict == IBTRS_ACCEPTED)
		*link = &path->extension->link;
	else if (verdict != IBTRS_TRY_AGAIN)
		ibtrs_link_count(&path->link, IBTRS_STAT_EXTENSION_FAILURES, 1);
	return verdict;
}

/* It takes no further frame. Under the listener's mutex or the session's lock. */
void ibtrs_srv_cut_extension(struct ibtrs_srv_path *path)
{
	if (path->extension)
		ibtrs_link_fail(&path->extension->link, -ESHUTDOWN, "its path has failed");
}

/* For a path that is in a session. */
unsigned int ibtrs_srv_extension_outstanding(struct ibtrs_srv_path *path)
{
	unsigned int outstanding;

	spin_lock_bh(&path->session->lock);
	outstanding = path->extension ? ibtrs_link_outstanding(&path->extension->link) : 0;
	spin_unlock_bh(&path->session->lock);
	return outstanding;
}

/* If the fault was found here, the client sees only that its connection broke. */
static void log_end(const struct ibtrs_srv_path *path, const struct ibtrs_link *link)
{
	if (link->error != -ESHUTDOWN && link->error != -ECONNRESET)
		pr_warn_ratelimited("%s: path %s has lost its connections for each CPU: %s\n",
				    ibtrs_srv_name(path->session), path->name, link->reason);
}

/* An extension that there is has failed. */
static void dismantle(struct ibtrs_srv_path *path)
{
	struct ibtrs_srv_extension *extension;
	struct ibtrs_link *link;

	/* This also waits for a connection that is still joining. */
	mutex_lock(&path->listener->mutex);
	extension = path->extension;
	mutex_unlock(&path->listener->mutex);
	if (!extension)
		return;

	link = &extension->link;
	ibtrs_link_stop(link);
	link->carrier->fence(link);
	ibtrs_srv_slots_forget(path->session, link);
	ibtrs_link_each_conn(link, path->protocol->release_conn);
	link->carrier->release(link);
	ibtrs_srv_refund(&extension->charge);
	log_end(path, link);

	mutex_lock(&path->listener->mutex);
	set_extension(path, NULL);
	mutex_unlock(&path->listener->mutex);
	ibtrs_link_free_conns(link);
	kfree_rcu(extension, rcu);
}

void ibtrs_srv_extension_end_work(struct work_struct *work)
{
	dismantle(container_of(work, struct ibtrs_srv_path, extension_end));
}

/* After the cut. Waiting for work that has not started could use up the workqueue's workers. */
void ibtrs_srv_end_extension(struct ibtrs_srv_path *path)
{
	cancel_work_sync(&path->extension_end);
	dismantle(path);
}
