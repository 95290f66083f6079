// SPDX-License-Identifier: GPL-2.0
/* The start and the end of a link. Both run in its path's work item. */
#include <linux/kthread.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "path.h"
#include "request.h"

#define DIALLER_GRACE_JIFFIES (HZ / 4)

static void on_failed(struct ibtrs_link *base)
{
	struct ibtrs_clt_link *link = container_of(base, struct ibtrs_clt_link, base);

	complete_all(&link->step);
	ibtrs_clt_path_poke(link->path);
}

static bool is_last(struct ibtrs_link *base)
{
	struct ibtrs_clt_link *link = container_of(base, struct ibtrs_clt_link, base);
	bool last;

	rcu_read_lock();
	last = !ibtrs_clt_working_link(link->session, link);
	rcu_read_unlock();
	return last;
}

static const struct ibtrs_link_ops link_ops = {
	.failed = on_failed,
	.is_last = is_last,
};

/* The path is poked when the link has been dialled or has failed. NULL means no memory. */
struct ibtrs_clt_link *ibtrs_clt_link_start(struct ibtrs_clt_path *path)
{
	struct ibtrs_clt_link *link = kzalloc(sizeof(*link), GFP_KERNEL);

	if (!link)
		return NULL;
	ibtrs_link_init(&link->base, &link_ops, path->stats);
	init_completion(&link->step);
	init_completion(&link->dialler_done);
	link->session = path->session;
	link->path = path;
	link->generation = ++path->generation;
	ibtrs_clt_introduce(link);

	/* A thread, because siw blocks in a TCP connect that only a signal can end. */
	link->dialler = kthread_create(ibtrs_clt_dial, link, "ibtrs_dial");
	if (IS_ERR(link->dialler)) {
		kfree(link);
		return NULL;
	}
	get_task_struct(link->dialler);
	wake_up_process(link->dialler);
	return link;
}

/* Take a failed link apart, and move its requests on. The caller frees it after RCU. */
void ibtrs_clt_link_dismantle(struct ibtrs_clt_link *link)
{
	struct ibtrs_link *base = &link->base;
	unsigned int i;

	/*
	 * Stopping interrupts the thread as a signal would. That is the last resort, because siw
	 * closes its listener if a client hangs up before it has been accepted.
	 */
	wait_for_completion_timeout(&link->dialler_done, DIALLER_GRACE_JIFFIES);
	kthread_stop(link->dialler);
	put_task_struct(link->dialler);

	if (link->joined)
		ibtrs_clt_withdraw(link);
	ibtrs_link_stop(base);
	ibtrs_link_close(base);
	for (i = 0; i < base->nr_conns; i++)
		link->session->protocol->release_conn(base->conns[i]);
	ibtrs_link_leave_device(base);
	if (link->joined) {
		ibtrs_clt_fail_over(link);
		ibtrs_clt_leave(link);
	}
	ibtrs_link_free_conns(base);
}
