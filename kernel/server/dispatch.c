// SPDX-License-Identifier: GPL-2.0
/*
 * Takes requests from the polls, where nothing may sleep, to the service, which may. Each session
 * has a work item for each CPU, so a request stays where it arrived and a batch stays together.
 */
#include <linux/export.h>

#include "slot.h"

struct ibtrs_srv_batch {
	struct llist_node *first;
};

/* Returns false if the slot waits for its pages, and will be dispatched again. */
static bool find_pages(struct ibtrs_srv_slot *slot)
{
	struct ibtrs_srv_reserve *reserve = &slot->session->reserve;
	struct ibtrs_srv_request *request = &slot->request;

	if (request->size && list_empty(&request->pages)) {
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
	while (batch->first) {
		struct ibtrs_srv_slot *slot = llist_entry(batch->first, typeof(*slot), node);

		batch->first = batch->first->next;
		if (!find_pages(slot))
			continue;
		if (slot->state == IBTRS_SRV_RUNNING)
			return &slot->request;
		ibtrs_srv_slot_prepared(slot);
	}
	return NULL;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_next_request);

static void serve(struct work_struct *work)
{
	struct ibtrs_srv_dispatcher *dispatcher = container_of(work, typeof(*dispatcher), work);
	struct ibtrs_srv_batch batch = { llist_reverse_order(llist_del_all(&dispatcher->slots)) };
	struct ibtrs_srv_session *session = dispatcher->session;

	session->listener->config.ops->serve(session, &batch);
}

/* With interrupts off. */
void ibtrs_srv_dispatch(struct ibtrs_srv_slot *slot)
{
	struct ibtrs_srv_dispatcher *dispatcher = this_cpu_ptr(slot->session->dispatchers);

	if (llist_add(&slot->node, &dispatcher->slots))
		queue_work_on(smp_processor_id(), ibtrs_srv_request_wq, &dispatcher->work);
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

		INIT_WORK(&dispatcher->work, serve);
		dispatcher->session = session;
	}
	return 0;
}

void ibtrs_srv_dispatchers_flush(struct ibtrs_srv_session *session)
{
	int cpu;

	for_each_possible_cpu(cpu)
		flush_work(&per_cpu_ptr(session->dispatchers, cpu)->work);
}
