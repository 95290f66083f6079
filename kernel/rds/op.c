// SPDX-License-Identifier: GPL-2.0
/* The order of a peer's operations, and their ends. */
#include <linux/highmem.h>
#include <linux/slab.h>

#include "op.h"

void irds_op_free(struct irds_op *op)
{
	if (op->memory)
		irds_memory_abandon(op->memory);
	atomic_dec(&op->rs->nr_ops);
	kfree(op);
}

/* Hand an operation that has ended to its socket, or free it if nobody asked. */
void irds_op_notify(struct irds_op *op)
{
	struct irds_sock *rs = op->rs;

	if (!(op->flags & RDS_RDMA_NOTIFY_ME) && !(op->reports_errors && op->notice.status)) {
		irds_op_free(op);
		return;
	}
	spin_lock_bh(&rs->lock);
	list_add_tail(&op->entry, &rs->notices);
	rs->sk.sk_data_ready(&rs->sk);
	spin_unlock_bh(&rs->lock);
}

static void end_with(struct irds_op *op, int status)
{
	op->state = IRDS_OP_ENDED;
	op->notice.status = status;
	irds_memory_abandon(op->memory);
	op->memory = NULL;
	list_del_init(&op->entry);
}

void irds_op_end(struct irds_op *op, const struct irds_answer *answer)
{
	const struct bio_vec *result = op->memory->vecs;

	if (answer->outcome != IRDS_DONE) {
		end_with(op, answer->outcome == IRDS_REFUSED ? RDS_RDMA_REMOTE_ERROR :
							       RDS_RDMA_OTHER_ERROR);
		return;
	}
	if (irds_is_atomic(&op->call))
		memcpy_to_page(result->bv_page, result->bv_offset, (const char *)&answer->value,
			       sizeof(answer->value));
	else if (op->call.verb == IRDS_READ)
		irds_count(op->rs->net, IRDS_RECV_RDMA_BYTES, op->call.size);
	else
		irds_count(op->rs->net, IRDS_SEND_RDMA_BYTES, op->call.size);
	end_with(op, RDS_RDMA_SUCCESS);
}

/* Part an operation that has ended from its datagram. Returns whether that is to be sent. */
bool irds_op_precedes(struct irds_op *op, struct irds_message *message)
{
	bool succeeded = op->notice.status == RDS_RDMA_SUCCESS;

	message->head.flags |= IRDS_ENDS_CALL;
	if (op->flags & RDS_RDMA_SILENT && !message->head.size)
		message->head.flags |= IRDS_SILENT;
	message->head.call_id = op->call.id;
	message->head.call_key = op->call.key;
	message->out.op = NULL;
	irds_op_notify(op);
	return succeeded;
}

/* Requests take any path and are repeated after a failover, so only waiting keeps their order. */
static bool must_follow(const struct irds_op *op, const struct irds_op *earlier)
{
	const struct irds_call *a = &op->call, *b = &earlier->call;

	if (irds_is_atomic(a) || irds_is_atomic(b))
		return irds_is_atomic(a) != irds_is_atomic(b);
	if (b->verb == IRDS_READ && earlier->flags & RDS_RDMA_FENCE)
		return true;
	return a->key == b->key && (a->verb == IRDS_WRITE || b->verb == IRDS_WRITE) &&
	       a->offset < b->offset + b->size && b->offset < a->offset + a->size;
}

static bool may_start(struct irds_peer *peer, const struct irds_op *op)
{
	unsigned int running = 0;
	struct irds_op *earlier;

	list_for_each_entry(earlier, &peer->out.ops, entry) {
		if (earlier == op)
			break;
		if (++running == IRDS_MAX_RUNNING || must_follow(op, earlier))
			return false;
	}
	return true;
}

static bool ask(struct irds_peer *peer, const struct irds_call *call)
{
	struct irds_message *message = irds_message_new(IRDS_REC_ASK, IRDS_CALL_SIZE, GFP_ATOMIC);
	struct ibtrs_cursor out;

	if (!message)
		return false;
	out = ibtrs_cursor(message->bytes, IRDS_CALL_SIZE);
	irds_put_call(&out, call);
	/* The next session may have the other end as its client. */
	message->ends_with_session = !irds_is_atomic(call);
	list_add_tail(&message->entry, &peer->out.queue);
	return true;
}

static void start_ops(struct irds_peer *peer)
{
	struct irds_session *session = irds_session_of(peer);
	struct irds_op *op, *next;
	bool started;

	if (!session)
		return;
	list_for_each_entry_safe(op, next, &peer->out.ops, entry) {
		if (op->state == IRDS_OP_RUNNING)
			continue;
		if (!may_start(peer, op))
			break;
		op->state = IRDS_OP_RUNNING;
		if (session->is_client && !irds_is_atomic(&op->call))
			started = irds_transfer_for_op(session, op);
		else
			started = ask(peer, &op->call);
		if (!started)
			end_with(op, RDS_RDMA_OTHER_ERROR);
	}
}

/* Start what may start, and let go on what has nothing left to wait for. Notices keep that order. */
void irds_ops_advance(struct irds_peer *peer)
{
	struct irds_message *message, *next;

	lockdep_assert_held(&peer->lock);
	start_ops(peer);
	list_for_each_entry_safe(message, next, &peer->out.waiting, entry) {
		struct irds_op *op = message->out.op;

		if (op && op->state != IRDS_OP_ENDED)
			break;
		if (!op || irds_op_precedes(op, message))
			list_move_tail(&message->entry, &peer->out.queue);
		else
			irds_outbound_drop(peer, message);
	}
}

struct irds_op *irds_op_find_running(struct irds_peer *peer, u64 id)
{
	struct irds_op *op;

	list_for_each_entry(op, &peer->out.ops, entry) {
		if (op->state != IRDS_OP_RUNNING)
			break;
		if (op->call.id == id)
			return op;
	}
	return NULL;
}

/* The operation may have been cancelled meanwhile. */
void irds_ops_answer(struct irds_peer *peer, const struct irds_answer *answer)
{
	struct irds_op *op = irds_op_find_running(peer, answer->id);

	if (!op)
		return;
	irds_op_end(op, answer);
	irds_ops_advance(peer);
}

/* The session has ended. Reads and writes start over in the next, and atomics are resumed. */
void irds_ops_suspend(struct irds_peer *peer)
{
	struct irds_op *op;

	list_for_each_entry(op, &peer->out.ops, entry) {
		if (!irds_is_atomic(&op->call))
			op->state = IRDS_OP_WAITING;
	}
}

/* The other end has restarted, and its regions are gone. */
void irds_ops_forget(struct irds_peer *peer)
{
	struct irds_op *op, *next;

	list_for_each_entry_safe(op, next, &peer->out.ops, entry)
		end_with(op, RDS_RDMA_DROPPED);
}
