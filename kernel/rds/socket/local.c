// SPDX-License-Identifier: GPL-2.0
/* Delivery within a network namespace. It needs no peer, and is over when sendmsg() returns. */
#include <linux/highmem.h>

#include "rds/remote_memory/op.h"
#include "rds/remote_memory/region.h"

static atomic64_t last_call_id;

/* The two may be the same pages. */
static void copy(struct irds_memory *to, u32 to_offset, struct irds_memory *from, u32 from_offset,
		 u32 size)
{
	struct bvec_iter source = irds_memory_range(from, from_offset, size);
	struct bvec_iter target = irds_memory_range(to, to_offset, size);

	while (source.bi_size) {
		struct bio_vec in = mp_bvec_iter_bvec(from->vecs, source);
		struct bio_vec out = mp_bvec_iter_bvec(to->vecs, target);
		u32 length = min(in.bv_len, out.bv_len);
		void *in_bytes = bvec_kmap_local(&in);
		void *out_bytes = bvec_kmap_local(&out);

		memmove(out_bytes, in_bytes, length);
		kunmap_local(out_bytes);
		kunmap_local(in_bytes);
		flush_dcache_page(out.bv_page);
		bvec_iter_advance_single(from->vecs, &source, length);
		bvec_iter_advance_single(to->vecs, &target, length);
	}
}

static struct irds_answer perform(const struct irds_pair *pair, struct irds_op *op)
{
	const struct irds_call *call = &op->call;
	struct irds_use use = {};
	u32 offset;

	if (irds_is_atomic(call))
		return irds_region_atomic(op->rs->net, pair, call);
	if (!irds_region_use(op->rs->net, pair, call, &use, &offset))
		return (struct irds_answer){ .outcome = IRDS_REFUSED };
	if (call->verb == IRDS_WRITE)
		copy(use.memory, offset, op->memory, 0, call->size);
	else
		copy(op->memory, 0, use.memory, offset, call->size);
	irds_use_end(&use);
	return (struct irds_answer){ .outcome = IRDS_DONE };
}

/* Returns whether it has succeeded. */
static bool run_op(const struct irds_pair *pair, struct irds_message *message, bool cancelled)
{
	struct irds_op *op = message->out.op;
	struct irds_answer answer;

	op->status = RDS_RDMA_CANCELED;
	if (!cancelled) {
		op->call.id = atomic64_inc_return(&last_call_id);
		answer = perform(pair, op);
		irds_op_end(op, &answer);
		irds_region_call_ended(op->rs->net, pair, op->call.key, op->call.id);
	}
	irds_memory_revoke(op->memory, jiffies);
	op->memory = NULL;
	return irds_op_precedes(op, message);
}

static void answer_ping(struct irds_sock *rs, const struct irds_addr *to)
{
	struct irds_message *pong;

	irds_count(rs->net, IRDS_RECV_PING, 1);
	if (READ_ONCE(rs->congested))
		return;
	pong = irds_message_new(IRDS_REC_DATAGRAM, 0, GFP_KERNEL_ACCOUNT);
	if (!pong)
		return;
	pong->head.to_port = rs->binding.port;
	pong->in.from = *to;
	irds_count(rs->net, IRDS_SEND_QUEUED, 1);
	irds_count(rs->net, IRDS_SEND_PONG, 1);
	irds_deliver(rs, pong);
}

/* Its sender has found the port clear, so it is never refused. */
static void deliver(struct irds_sock *rs, const struct irds_addr *to, struct irds_message *message)
{
	struct irds_sock *receiver;

	if (message->head.to_port == IRDS_PING_PORT) {
		irds_message_free(message);
		answer_ping(rs, to);
		return;
	}

	memset(&message->in, 0, sizeof(message->in));
	message->in.from = rs->binding.addr;
	rcu_read_lock();
	receiver = irds_find_bound(rs->binding.net, to, message->head.to_port);
	if (receiver) {
		irds_deliver(receiver, message);
	} else {
		irds_count(rs->net, IRDS_RECV_DROP_NO_SOCK, 1);
		irds_message_free(message);
	}
	rcu_read_unlock();
}

/* Takes over the messages of one sendmsg(). */
void irds_send_locally(struct irds_sock *rs, const struct irds_addr *to, struct list_head *messages)
{
	struct irds_pair as_received = { .local = *to, .remote = rs->binding.addr };
	struct irds_message *message, *next;
	bool failed = false;

	list_for_each_entry_safe(message, next, messages, entry) {
		if (message->out.op)
			failed = !run_op(&as_received, message, failed);
		if (failed || message->head.flags & IRDS_SILENT)
			irds_message_free(message);
		else
			deliver(rs, to, message);
	}
}
