// SPDX-License-Identifier: GPL-2.0
/*
 * A connection for each CPU costs much memory at both ends, and a path that is idle gains nothing
 * by it. So a path's link has one ordinary connection, which all CPUs share. When their requests
 * start to meet there, the path makes a second link with the others, and ends it when it is idle.
 *
 * I/O never waits for this extension, and a failure to make it harms nothing. Once it is in use,
 * its failure is the path's. All but the watchdog's part runs in the path's work item.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "native.h"
#include "path.h"

/* Requests a second that would be better off on their own CPU's connection. */
#define LEAST_DEMAND	50
#define RETRY_JIFFIES	(30 * HZ)
#define SOON_JIFFIES	HZ

static bool is_due(const struct ibtrs_clt_link *link)
{
	u64 now = get_jiffies_64();

	return time_before64(now, READ_ONCE(link->busy_until)) &&
	       time_after_eq64(now, READ_ONCE(link->extend_from));
}

/* At each tick of the watchdog of a link that may be extended, or of its extension. */
void ibtrs_clt_weigh_demand(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_link *parent = link->parent ?: link;
	u32 demand = 0;
	unsigned int i;

	for (i = 0; i < link->nr_queues; i++)
		demand += READ_ONCE(ibtrs_clt_channel_of(link->base.conns[i])->demand);
	if (demand - link->demand_seen >
	    LEAST_DEMAND * READ_ONCE(link->base.timers.heartbeat_ms) / MSEC_PER_SEC)
		WRITE_ONCE(parent->busy_until,
			   get_jiffies_64() + (u64)ibtrs_clt_params.idle_s.value * HZ);
	link->demand_seen = demand;
	if (is_due(parent) != !!READ_ONCE(link->path->extension))
		ibtrs_clt_path_kick(link->path);
}

static void give_up_for_now(struct ibtrs_clt_link *link, const char *why)
{
	pr_warn_ratelimited("%s: path %s cannot add a connection for each CPU, and goes on with one: %s\n",
			    ibtrs_clt_name(link->session), ibtrs_clt_path_name(link->path), why);
	ibtrs_link_count(&link->base, IBTRS_STAT_EXTENSION_FAILURES, 1);
	WRITE_ONCE(link->extend_from, get_jiffies_64() + RETRY_JIFFIES);
}

static void start(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_link *extension = ibtrs_clt_link_new(link->path);

	if (!extension) {
		give_up_for_now(link, "out of memory");
		return;
	}
	extension->parent = link;
	memcpy(extension->session_id, link->session_id, IBTRS_ID_SIZE);
	extension->generation = link->generation;
	extension->timeout_ms = link->timeout_ms;
	extension->step_ms = link->step_ms;
	extension->granted = link->granted;
	extension->nr_queues = link->nr_further;
	WRITE_ONCE(link->path->extension, extension);
	ibtrs_clt_connect(extension);
}

static void join(struct ibtrs_clt_link *link, struct ibtrs_clt_link *extension)
{
	struct ibtrs_clt_session *session = link->session;

	if (extension->base.max_pages < session->max_pages) {
		ibtrs_link_fail(&extension->base, -ENODEV,
				"the route moved to another RDMA device");
		return;
	}
	mutex_lock(&session->mutex);
	extension->joined = true;
	ibtrs_clt_apply_timers(extension);
	rcu_assign_pointer(link->extension, extension);
	mutex_unlock(&session->mutex);
	ibtrs_link_count(&link->base, IBTRS_STAT_EXTENSIONS, 1);
	link->was_put_off = false;

	/* A request on the shared connection may now have its commit on another. */
	synchronize_rcu_expedited();
	session->protocol->commit(link->base.conns[0]);
}

void ibtrs_clt_extension_release_work(struct work_struct *work)
{
	struct ibtrs_clt_path *path = container_of(work, struct ibtrs_clt_path, release_work);
	struct ibtrs_clt_link *extension = path->spent_extension;

	if (!extension)
		return;
	path->spent_extension = NULL;
	ibtrs_clt_link_release(extension);
	kfree_rcu(extension, rcu);
}

/* Waiting for work that has not started could need a worker that there is no memory for. */
void ibtrs_clt_release_extension(struct ibtrs_clt_path *path)
{
	cancel_work_sync(&path->release_work);
	ibtrs_clt_extension_release_work(&path->release_work);
}

/* Its requests fail over. Its release is slow, and must not hold up a failover of its path. */
void ibtrs_clt_end_extension(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_path *path = link->path;
	struct ibtrs_clt_link *extension = path->extension;

	if (!extension)
		return;
	ibtrs_link_fail(&extension->base, -ESHUTDOWN, "closed");
	ibtrs_clt_stop_connecting(extension);
	mutex_lock(&link->session->mutex);
	RCU_INIT_POINTER(link->extension, NULL);
	mutex_unlock(&link->session->mutex);
	ibtrs_clt_link_evacuate(extension);

	ibtrs_clt_release_extension(path);
	WRITE_ONCE(path->extension, NULL);
	path->spent_extension = extension;
	queue_work(ibtrs_clt_wq, &path->release_work);
}

/* For a link that has joined. It may fail the link. */
void ibtrs_clt_review_extension(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_link *extension = link->path->extension;

	if (ibtrs_link_failed(&link->base))
		return;
	if (!extension) {
		if (is_due(link))
			start(link);
		return;
	}

	/* Pairs with ibtrs_link_fail(), which wrote the reason first. */
	if (smp_load_acquire(&extension->base.error)) {
		if (extension->joined) {
			ibtrs_link_fail(&link->base, extension->base.error, "%s",
					extension->base.reason);
			return;
		}
		/* The server may still be taking the last one apart. */
		if (extension->base.error == -EAGAIN && !link->was_put_off)
			WRITE_ONCE(link->extend_from, get_jiffies_64() + SOON_JIFFIES);
		else
			give_up_for_now(link, extension->base.reason);
		link->was_put_off = true;
		ibtrs_clt_end_extension(link);
	} else if (!extension->joined) {
		/* Pairs with the end of connect_link(). */
		if (smp_load_acquire(&extension->established))
			join(link, extension);
	} else if (!is_due(link) && !ibtrs_link_outstanding(&extension->base)) {
		ibtrs_clt_end_extension(link);
	}
}
