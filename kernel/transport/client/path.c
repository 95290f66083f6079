// SPDX-License-Identifier: GPL-2.0
/* Adding and removing paths. */
#include <linux/export.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "link.h"
#include "path.h"
#include "stats.h"

#define RDMA_PRIORITY	10
#define TCP_PRIORITY	20

void ibtrs_clt_path_release(struct kobject *kobj)
{
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);

	free_percpu(path->io_stats);
	free_percpu(path->stats);
	kobject_put(&path->session->kobj);
	kfree(path);
}

static struct ibtrs_clt_path *new_path(struct ibtrs_clt_session *session,
				       const struct ibtrs_route *route)
{
	struct ibtrs_clt_path *path = kzalloc(sizeof(*path), GFP_KERNEL);

	if (!path)
		return NULL;
	kobject_init(&path->kobj, &ibtrs_clt_path_type);
	kobject_get(&session->kobj);
	path->session = session;
	path->route = *route;
	path->report.src = route->src;
	path->priority = ibtrs_addr_is_tcp(&route->dst) ? TCP_PRIORITY : RDMA_PRIORITY;
	get_random_bytes(path->id, sizeof(path->id));
	ibtrs_clt_path_init_state(path);

	path->stats = alloc_percpu(struct ibtrs_stats);
	path->io_stats = alloc_percpu(struct ibtrs_clt_stats);
	if (!path->stats || !path->io_stats || ibtrs_clt_connector_start(path)) {
		kobject_put(&path->kobj);
		return NULL;
	}
	return path;
}

/* Choose an index for a new path, and see whether another has its destination. */
static int find_place(struct ibtrs_clt_path *path, bool *shares_dst)
{
	struct ibtrs_clt_session *session = path->session;
	const struct ibtrs_route *route = &path->route;
	int place = -ENOSPC;
	int i;

	spin_lock_bh(&session->lock);
	for (i = IBTRS_MAX_PATHS - 1; i >= 0 && place != -EEXIST; i--) {
		struct ibtrs_clt_path *other = session->paths[i];

		if (!other) {
			place = i;
		} else if (ibtrs_addr_equal(&other->route.dst, &route->dst)) {
			*shares_dst = true;
			if (route->src.sa.sa_family == AF_UNSPEC ||
			    ibtrs_addr_equal(&other->report.src, &route->src))
				place = -EEXIST;
		}
	}
	spin_unlock_bh(&session->lock);
	return place;
}

static void set_path(struct ibtrs_clt_session *session, unsigned int index,
		     struct ibtrs_clt_path *path)
{
	spin_lock_bh(&session->lock);
	session->paths[index] = path;
	if (index >= session->nr_indexes)
		WRITE_ONCE(session->nr_indexes, index + 1);
	spin_unlock_bh(&session->lock);
	ibtrs_clt_session_announce(session);
}

static int insert(struct ibtrs_clt_path *path)
{
	char src[IBTRS_ADDR_TEXT_SIZE], dst[IBTRS_ADDR_TEXT_SIZE];
	struct ibtrs_clt_session *session = path->session;
	bool shares_dst = false;
	int index = find_place(path, &shares_dst);
	int err;

	if (index < 0)
		return index;
	path->index = index;
	err = kobject_add(&path->kobj, session->paths_dir, "%s%s%s",
			  shares_dst ? ibtrs_format_addr(&path->route.src, src) : "",
			  shares_dst ? "@" : "", ibtrs_format_addr(&path->route.dst, dst));
	if (err)
		return err;
	kobject_uevent(&path->kobj, KOBJ_ADD);
	set_path(session, index, path);
	ibtrs_clt_path_kick(path);
	return 0;
}

/**
 * ibtrs_clt_add_path() - add a path, which then connects by itself
 * @session: the session
 * @route: its addresses
 *
 * Return: 0, -EEXIST for a duplicate, -ENOSPC past %IBTRS_MAX_PATHS, -ESHUTDOWN or -ENOMEM.
 */
int ibtrs_clt_add_path(struct ibtrs_clt_session *session, const struct ibtrs_route *route)
{
	struct ibtrs_clt_path *path = new_path(session, route);
	unsigned int noio;
	int err;

	if (!path)
		return -ENOMEM;
	/* Failover takes this mutex, so reclaim under it must not wait for I/O. */
	noio = memalloc_noio_save();
	mutex_lock(&session->mutex);
	err = session->closing ? -ESHUTDOWN : insert(path);
	mutex_unlock(&session->mutex);
	memalloc_noio_restore(noio);
	if (err) {
		ibtrs_clt_connector_stop(path);
		kobject_put(&path->kobj);
	}
	return err;
}
EXPORT_SYMBOL_GPL(ibtrs_clt_add_path);

struct ibtrs_route ibtrs_clt_path_route(struct ibtrs_clt_path *path)
{
	struct ibtrs_route route;

	spin_lock_bh(&path->session->lock);
	route = path->route;
	spin_unlock_bh(&path->session->lock);
	return route;
}

/* Another path to the same destination, from @src or from any source if that is none. */
static bool has_twin(const struct ibtrs_clt_path *path, const union ibtrs_addr *src)
{
	unsigned int i;

	lockdep_assert_held(&path->session->lock);
	for (i = 0; i < IBTRS_MAX_PATHS; i++) {
		const struct ibtrs_clt_path *other = path->session->paths[i];

		if (other && other != path &&
		    ibtrs_addr_equal(&other->route.dst, &path->route.dst) &&
		    (src->sa.sa_family == AF_UNSPEC || ibtrs_addr_equal(&other->report.src, src)))
			return true;
	}
	return false;
}

/* Whether another path of the session has the two addresses that this one last had. */
bool ibtrs_clt_path_has_twin(struct ibtrs_clt_path *path)
{
	bool found;

	spin_lock_bh(&path->session->lock);
	found = has_twin(path, &path->report.src);
	spin_unlock_bh(&path->session->lock);
	return found;
}

/* For its next attempts. @src may be none. Returns -EEXIST if that would duplicate another path. */
int ibtrs_clt_path_set_source(struct ibtrs_clt_path *path, const union ibtrs_addr *src)
{
	bool found;

	spin_lock_bh(&path->session->lock);
	found = has_twin(path, src);
	if (!found)
		path->route.src = *src;
	spin_unlock_bh(&path->session->lock);
	return found ? -EEXIST : 0;
}

static bool claim(struct ibtrs_clt_path *path)
{
	lockdep_assert_held(&path->session->lock);
	if (path->claimed)
		return false;
	path->claimed = true;
	return true;
}

/* Returns true to one caller only, who must then remove the path. */
bool ibtrs_clt_path_claim(struct ibtrs_clt_path *path)
{
	bool won;

	spin_lock_bh(&path->session->lock);
	won = claim(path);
	spin_unlock_bh(&path->session->lock);
	return won;
}

void ibtrs_clt_path_remove(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_session *session = path->session;
	unsigned int noio = memalloc_noio_save();

	ibtrs_clt_path_order(path, IBTRS_CLT_ORDER_REMOVE);
	flush_work(&path->work);
	kobject_del(&path->kobj);

	mutex_lock(&session->mutex);
	set_path(session, path->index, NULL);
	mutex_unlock(&session->mutex);
	memalloc_noio_restore(noio);

	/* Only now can nobody give it another order. */
	cancel_work_sync(&path->work);
	ibtrs_clt_connector_stop(path);
	kobject_put(&path->kobj);
}

/* Claim the path at @index, if it was added as @route or @route is NULL. */
static struct ibtrs_clt_path *claim_at(struct ibtrs_clt_session *session, unsigned int index,
				       const struct ibtrs_route *route)
{
	struct ibtrs_clt_path *path;

	spin_lock_bh(&session->lock);
	path = session->paths[index];
	if (path && route && !(ibtrs_addr_equal(&path->route.src, &route->src) &&
			       ibtrs_addr_equal(&path->route.dst, &route->dst)))
		path = NULL;
	if (path && !claim(path))
		path = NULL;
	spin_unlock_bh(&session->lock);
	return path;
}

/**
 * ibtrs_clt_remove_path() - remove a path, if the session still has it
 * @session: the session
 * @route: what it was added with, or NULL for every path
 */
void ibtrs_clt_remove_path(struct ibtrs_clt_session *session, const struct ibtrs_route *route)
{
	struct ibtrs_clt_path *claimed[IBTRS_MAX_PATHS];
	unsigned int i;

	/* All are ordered out first, so that they go in parallel. */
	for (i = 0; i < IBTRS_MAX_PATHS; i++) {
		claimed[i] = claim_at(session, i, route);
		if (claimed[i])
			ibtrs_clt_path_order(claimed[i], IBTRS_CLT_ORDER_REMOVE);
	}
	for (i = 0; i < IBTRS_MAX_PATHS; i++) {
		if (claimed[i])
			ibtrs_clt_path_remove(claimed[i]);
	}
}
EXPORT_SYMBOL_GPL(ibtrs_clt_remove_path);

/* For a session that is closing. A user may be in the middle of removing one. */
void ibtrs_clt_remove_paths(struct ibtrs_clt_session *session)
{
	ibtrs_clt_remove_path(session, NULL);
	mutex_lock(&session->mutex);
	wait_event_cmd(session->changed, !memchr_inv(session->paths, 0, sizeof(session->paths)),
		       mutex_unlock(&session->mutex), mutex_lock(&session->mutex));
	mutex_unlock(&session->mutex);
}
