// SPDX-License-Identifier: GPL-2.0
/*
 * The verbs of the data path.
 *
 * A soft driver frees a place in the send queue as soon as its work is done. An adapter frees it
 * only when a completion for it, or for later work, has been polled.
 */
#include <linux/delay.h>
#include <linux/kfifo.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "adapter.h"

struct send_queue {
	struct ib_qp_cap cap;
	ktime_t closed;				/* 0 until it is disconnected */
	spinlock_t lock;			/* guards the rest */
	u32 posted;
	u32 freed;
	DECLARE_KFIFO_PTR(signalled, u32);	/* what @freed becomes with each completion */
};

static DEFINE_XARRAY(queues);

static unsigned int disconnects;
module_param(disconnects, uint, 0444);
MODULE_PARM_DESC(disconnects, "How many queue pairs have been disconnected");
static DEFINE_SPINLOCK(disconnects_lock);

static bool gaps;
module_param(gaps, bool, 0644);
MODULE_PARM_DESC(gaps, "Let no registration cover its memory, as if its addresses had gaps");

static unsigned long index_of(const struct ib_qp *qp)
{
	return (unsigned long)qp / sizeof(*qp);
}

int adapter_track_qp(struct ib_qp *qp, const struct ib_qp_cap *cap)
{
	struct send_queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL);
	int err;

	if (!queue)
		return -ENOMEM;
	queue->cap = *cap;
	spin_lock_init(&queue->lock);
	err = kfifo_alloc(&queue->signalled, cap->max_send_wr + 1, GFP_KERNEL) ?:
	      xa_insert(&queues, index_of(qp), queue, GFP_KERNEL);
	if (err) {
		kfifo_free(&queue->signalled);
		kfree(queue);
	}
	return err;
}

void adapter_forget_qp(struct ib_qp *qp)
{
	struct send_queue *queue = xa_erase(&queues, index_of(qp));

	if (queue)
		kfifo_free(&queue->signalled);
	kfree(queue);
}

void adapter_note_disconnect(struct ib_qp *qp)
{
	struct send_queue *queue = xa_load(&queues, index_of(qp));

	spin_lock(&disconnects_lock);
	if (queue && !queue->closed) {
		queue->closed = ktime_add_ms(ktime_get(), adapter->close_ms);
		disconnects++;
	}
	spin_unlock(&disconnects_lock);
}

void adapter_wait_closed(struct ib_qp *qp)
{
	struct send_queue *queue = xa_load(&queues, index_of(qp));
	s64 left_ms = queue ? ktime_ms_delta(queue->closed, ktime_get()) : 0;

	if (left_ms > 0)
		msleep(left_ms);
}

static bool is_valid(const struct ib_qp *qp, const struct send_queue *queue,
		     const struct ib_send_wr *wr)
{
	bool reads = wr->opcode == IB_WR_RDMA_READ || wr->opcode == IB_WR_RDMA_READ_WITH_INV;

	return !WARN(wr->opcode < BITS_PER_LONG && adapter->refused_opcodes & BIT(wr->opcode),
		     "%s has no opcode %d", adapter->name, wr->opcode) &&
	       !WARN_ON(wr->num_sge > queue->cap.max_send_sge) &&
	       !WARN_ON(reads && wr->num_sge > qp->device->attrs.max_sge_rd) &&
	       !WARN(queue->posted - queue->freed == queue->cap.max_send_wr,
		     "the send queue has overflowed");
}

static int adapter_post_send(struct ib_qp *qp, const struct ib_send_wr *chain,
			     const struct ib_send_wr **bad)
{
	struct send_queue *queue = xa_load(&queues, index_of(qp));
	const struct ib_send_wr *wr;
	unsigned long flags;

	if (!queue)
		return real->post_send(qp, chain, bad);
	spin_lock_irqsave(&queue->lock, flags);
	for (wr = chain; wr && is_valid(qp, queue, wr); wr = wr->next) {
		queue->posted++;
		if (wr->send_flags & IB_SEND_SIGNALED)
			kfifo_put(&queue->signalled, queue->posted);
	}
	spin_unlock_irqrestore(&queue->lock, flags);
	*bad = wr;
	return wr ? -EINVAL : real->post_send(qp, chain, bad);
}

static void free_places(struct send_queue *queue)
{
	unsigned long flags;

	spin_lock_irqsave(&queue->lock, flags);
	WARN_ON(!kfifo_get(&queue->signalled, &queue->freed));
	spin_unlock_irqrestore(&queue->lock, flags);
}

static int adapter_poll_cq(struct ib_cq *cq, int most, struct ib_wc *wcs)
{
	int i, count = real->poll_cq(cq, most, wcs);

	for (i = 0; i < count; i++) {
		struct send_queue *queue = xa_load(&queues, index_of(wcs[i].qp));

		if (queue && wcs[i].status == IB_WC_SUCCESS && !(wcs[i].opcode & IB_WC_RECV))
			free_places(queue);
	}
	return count;
}

static int adapter_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int count,
			     unsigned int *offset)
{
	/* Only the debug kernel checks might_sleep(). */
	if (WARN(adapter->map_mr_sleeps && (!preemptible() || rcu_preempt_depth()),
		 "%s sleeps in map_mr_sg", adapter->name) ||
	    WARN(!(mr->page_size & mr->device->attrs.page_size_cap),
		 "%s would misread pages of %u bytes", adapter->name, mr->page_size))
		return -EINVAL;
	return gaps ? 0 : real->map_mr_sg(mr, sg, count, offset);
}

void adapter_wrap_queues(struct ib_device *device)
{
	device->ops.post_send = adapter_post_send;
	device->ops.poll_cq = adapter_poll_cq;
	device->ops.map_mr_sg = adapter_map_mr_sg;
}
