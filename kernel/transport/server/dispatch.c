// SPDX-License-Identifier: GPL-2.0
/*
 * Takes requests from the polls, where nothing may sleep, to the service, which may. Each session
 * has a queue for each CPU, so a request stays where it arrived and a batch stays together.
 *
 * While a queue is not empty, a worker is pending for it. The workqueue starts that worker when the
 * running one sleeps or ends, so a request that blocks in one disk holds up no other.
 *
 * A service that lends seldom has to sleep, so it is first tried within the poll.
 */
#include <linux/export.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "slot.h"

#define MAX_BATCH 64

/* A worker, which is all that a service's batch needs to be. */
struct ibtrs_srv_batch {
	struct work_struct work;
	struct ibtrs_srv_dispatcher *dispatcher;
	unsigned int taken;
};

struct ibtrs_srv_dispatcher {
	struct ibtrs_srv_session *session;
	struct ibtrs_srv_batch own_worker;	/* with which it makes progress without memory */

	spinlock_t lock;			/* guards the rest; taken with interrupts off */
	struct list_head slots;
	bool worker_pending;
	bool own_worker_running;
};

static void ibtrs_srv_dispatch_work(struct work_struct *work);

static void call_worker(struct ibtrs_srv_dispatcher *dispatcher)
{
	struct ibtrs_srv_batch *worker = NULL;

	if (dispatcher->worker_pending)
		return;
	if (dispatcher->own_worker_running)
		worker = kmalloc(sizeof(*worker), GFP_NOWAIT | __GFP_NOWARN);
	if (worker) {
		INIT_WORK(&worker->work, ibtrs_srv_dispatch_work);
		worker->dispatcher = dispatcher;
		atomic_inc(&dispatcher->session->nr_extra_workers);
	} else {
		worker = &dispatcher->own_worker;
	}
	dispatcher->worker_pending = true;
	queue_work_on(smp_processor_id(), ibtrs_srv_request_wq, &worker->work);
}

static void call_service(struct ibtrs_srv_session *session, struct ibtrs_srv_batch *batch)
{
	const struct ibtrs_srv_ops *ops = session->listener->config.ops;
	struct ibtrs_srv_request *request;

	if (!ops->lend) {
		ops->serve(session, batch);
		return;
	}
	/* These found their slots busy, or their service short of memory. */
	while ((request = ibtrs_srv_next_request(batch))) {
		if (!ops->lend(session, request, GFP_KERNEL))
			ibtrs_srv_respond(request, -ENOMEM, 0);
	}
}

static void ibtrs_srv_dispatch_work(struct work_struct *work)
{
	struct ibtrs_srv_batch *worker = container_of(work, struct ibtrs_srv_batch, work);
	struct ibtrs_srv_dispatcher *dispatcher = worker->dispatcher;
	struct ibtrs_srv_session *session = dispatcher->session;
	bool own = worker == &dispatcher->own_worker;
	bool has_work;

	spin_lock_irq(&dispatcher->lock);
	dispatcher->worker_pending = false;
	dispatcher->own_worker_running |= own;
	has_work = !list_empty(&dispatcher->slots);
	spin_unlock_irq(&dispatcher->lock);

	worker->taken = 0;
	if (has_work)
		call_service(session, worker);

	if (own) {
		WRITE_ONCE(dispatcher->own_worker_running, false);
		return;
	}
	kfree(worker);
	if (atomic_dec_and_test(&session->nr_extra_workers))
		wake_up_var(&session->nr_extra_workers);
}

static struct ibtrs_srv_slot *take_slot(struct ibtrs_srv_dispatcher *dispatcher)
{
	struct ibtrs_srv_slot *slot;

	spin_lock_irq(&dispatcher->lock);
	slot = list_first_entry_or_null(&dispatcher->slots, struct ibtrs_srv_slot, entry);
	if (slot)
		list_del(&slot->entry);
	if (!list_empty(&dispatcher->slots))
		call_worker(dispatcher);
	spin_unlock_irq(&dispatcher->lock);
	return slot;
}

/* Returns false if the slot waits for its pages, and will be dispatched again. */
static bool find_pages(struct ibtrs_srv_slot *slot)
{
	struct ibtrs_srv_reserve *reserve = &slot->session->reserve;
	struct ibtrs_srv_request *request = &slot->request;

	if (ibtrs_srv_lends(slot->session))
		return true;
	if (request->size && list_empty(&request->pages)) {
		if (!ibtrs_srv_account_enter(slot))
			return false;
		slot->claim.count = DIV_ROUND_UP(request->size, PAGE_SIZE);
		if (!ibtrs_srv_pages_get(reserve, &slot->claim, true))
			return false;
	}
	ibtrs_srv_pages_prepare(reserve, &request->pages, request->dir == IBTRS_READ);
	return true;
}

/**
 * ibtrs_srv_next_request() - take the next request of a batch
 * @batch: what the service's @serve was given
 *
 * Return: a request that needs one ibtrs_srv_respond(), or NULL at the batch's end.
 */
struct ibtrs_srv_request *ibtrs_srv_next_request(struct ibtrs_srv_batch *batch)
{
	struct ibtrs_srv_slot *slot;

	/* What is left has a worker pending, so a long batch can end and let other work run. */
	while (batch->taken++ < MAX_BATCH && (slot = take_slot(batch->dispatcher))) {
		if (!find_pages(slot))
			continue;
		if (slot->order.state == IBTRS_SRV_RUNNING)
			return &slot->request;
		ibtrs_srv_slot_prepared(slot);
	}
	return NULL;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_next_request);

/* Returns whether the service has taken it, so that its data can move at the end of this poll. */
bool ibtrs_srv_lend_in_poll(struct ibtrs_srv_slot *slot)
{
	const struct ibtrs_srv_ops *ops = slot->session->listener->config.ops;

	return ops->lend && ops->lend(slot->session, &slot->request, GFP_NOWAIT | __GFP_NOWARN);
}

/* From a poll, or under a spinlock. */
void ibtrs_srv_dispatch(struct ibtrs_srv_slot *slot)
{
	struct ibtrs_srv_dispatcher *dispatcher = this_cpu_ptr(slot->session->dispatchers);
	unsigned long flags;

	spin_lock_irqsave(&dispatcher->lock, flags);
	list_add_tail(&slot->entry, &dispatcher->slots);
	call_worker(dispatcher);
	spin_unlock_irqrestore(&dispatcher->lock, flags);
}

void ibtrs_srv_resume(struct ibtrs_srv_claim *claim)
{
	ibtrs_srv_dispatch(container_of(claim, struct ibtrs_srv_slot, claim));
}

int ibtrs_srv_dispatchers_init(struct ibtrs_srv_session *session)
{
	int cpu;

	session->dispatchers = alloc_percpu(struct ibtrs_srv_dispatcher);
	if (!session->dispatchers)
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		struct ibtrs_srv_dispatcher *dispatcher = per_cpu_ptr(session->dispatchers, cpu);

		dispatcher->session = session;
		INIT_WORK(&dispatcher->own_worker.work, ibtrs_srv_dispatch_work);
		dispatcher->own_worker.dispatcher = dispatcher;
		spin_lock_init(&dispatcher->lock);
		INIT_LIST_HEAD(&dispatcher->slots);
	}
	return 0;
}

/* Every slot must be idle, so that no further worker is called. */
void ibtrs_srv_dispatchers_flush(struct ibtrs_srv_session *session)
{
	int cpu;

	for_each_possible_cpu(cpu)
		flush_work(&per_cpu_ptr(session->dispatchers, cpu)->own_worker.work);
	wait_var_event(&session->nr_extra_workers, !atomic_read(&session->nr_extra_workers));
}
