// SPDX-License-Identifier: GPL-2.0
/* The order of a peer's operations, and their ends. */
#include <linux/highmem.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "op.h"
#include "rds/trace.h"

/* So much data is worth a frame of its own. */
#define BATCH_BYTES	SZ_256K

/* A write this small may be a flag that the owner polls, to learn of the data before it. */
#define FLAG_BYTES	64

void irds_op_free(struct irds_op *op)
{
	if (op->memory)
		irds_memory_abandon(op->memory);
	if (op->notice)
		irds_notice_free(op->rs, op->notice);
	kfree(op);
}

static void end_with(struct irds_op *op, int status)
{
	op->state = IRDS_OP_ENDED;
	op->status = status;
	trace_ibtrs_rds_op_end(op);
	list_del_init(&op->entry);
}

void irds_op_end(struct irds_op *op, const struct irds_answer *answer)
{
	const struct bio_vec *result = op->memory->vecs;

	if (answer->outcome == IRDS_REFUSED) {
		irds_note_bad_key(op->rs);
		end_with(op, RDS_RDMA_REMOTE_ERROR);
		return;
	}
	if (answer->outcome != IRDS_DONE) {
		end_with(op, RDS_RDMA_OTHER_ERROR);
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

/* Report and free an operation that has ended. Returns whether its datagram is to be sent. */
bool irds_op_precedes(struct irds_op *op, struct irds_message *message)
{
	struct irds_notice *notice = op->notice;
	struct irds_sock *rs = op->rs;
	int status = op->status;

	message->head.flags |= IRDS_ENDS_CALL;
	message->head.call_id = op->call.id;
	message->head.call_key = op->call.key;
	message->out.op = NULL;
	op->notice = NULL;
	irds_op_free(op);
	if (notice)
		irds_notify(rs, notice, status);
	return status == RDS_RDMA_SUCCESS;
}

/* @op is about to fail. An atomic that shares its datagram must not announce it. */
static void fail_dependant(struct irds_peer *peer, struct irds_op *op)
{
	struct irds_op *next = list_next_entry(op, entry);

	if (!list_is_last(&op->entry, &peer->out.ops) && next->needs_previous &&
	    next->call.id == op->call.id + 1 && next->state == IRDS_OP_WAITING)
		end_with(next, RDS_RDMA_CANCELED);
}

/* Requests take any path and are repeated after a failover, so only waiting keeps their order. */
static bool must_follow(const struct irds_op *op, const struct irds_op *earlier)
{
	const struct irds_call *a = &op->call, *b = &earlier->call;

	if (irds_is_atomic(a) || irds_is_atomic(b))
		return irds_is_atomic(a) != irds_is_atomic(b);
	if (b->verb == IRDS_READ && earlier->fenced)
		return true;
	if (a->verb == IRDS_WRITE && b->verb == IRDS_WRITE && a->size <= FLAG_BYTES &&
	    b->size > FLAG_BYTES)
		return true;
	return a->key == b->key && (a->verb == IRDS_WRITE || b->verb == IRDS_WRITE) &&
	       a->offset < b->offset + b->size && b->offset < a->offset + a->size;
}

/*
 * A frame costs far more than an operation in it. So while enough are running to keep the link
 * busy, new ones gather, and go with the datagrams of the next that end. On a server any number
 * wait for its next response, because a client with several requests out would hold them till then.
 */
static bool has_batch(struct irds_peer *peer)
{
	unsigned int running = 0, waiting = 0, bytes = 0;
	bool will_respond = irds_ops_await_request(peer);
	struct irds_op *op;

	list_for_each_entry(op, &peer->out.ops, entry) {
		if (op->state == IRDS_OP_RUNNING) {
			running++;
			continue;
		}
		bytes += op->call.size;
		waiting++;
		if (running == 1 || irds_is_atomic(&op->call) ||
		    (!will_respond && (waiting > running || bytes > BATCH_BYTES)))
			return true;
		/* None that follows could start, and the list may be long. */
		if (running + waiting > IRDS_MAX_RUNNING)
			break;
	}
	return false;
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
	message->head.call_id = call->id;
	/* The next session may have the other end as its client. */
	message->ends_with_session = !irds_is_atomic(call);
	list_add_tail(&message->entry, &peer->out.queue);
	return true;
}

static bool start(struct irds_session *session, struct irds_op *op)
{
	op->state = IRDS_OP_RUNNING;
	op->has_run = true;
	if (session->is_client && !irds_is_atomic(&op->call))
		return irds_transfer_for_op(session, op);
	return ask(session->peer, &op->call);
}

static struct irds_op *first_waiting(struct irds_peer *peer)
{
	struct irds_op *op;

	list_for_each_entry(op, &peer->out.ops, entry) {
		if (op->state == IRDS_OP_WAITING)
			return op;
	}
	return NULL;
}

static void start_ops(struct irds_peer *peer)
{
	struct irds_session *session = irds_session_of(peer);
	struct irds_op *op;

	/* The other end may have restarted, and what has started would then be in doubt. */
	if (!session || !READ_ONCE(session->up))
		return;
	while ((op = first_waiting(peer)) && may_start(peer, op)) {
		if (start(session, op))
			continue;
		fail_dependant(peer, op);
		end_with(op, RDS_RDMA_OTHER_ERROR);
	}
}

/* Start what may start, and queue what has nothing left to wait for. Notices keep that order. */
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

/* For a program's new datagram. Returns whether it was left to gather with operations. */
bool irds_ops_start_or_gather(struct irds_peer *peer)
{
	if (!has_batch(peer))
		return first_waiting(peer);
	irds_ops_advance(peer);
	return false;
}

/* Whether this is a server that has asked for a request which is short enough to wait for. */
bool irds_ops_await_request(struct irds_peer *peer)
{
	struct irds_op *op = list_first_entry_or_null(&peer->out.ops, struct irds_op, entry);
	struct irds_session *session = irds_session_of(peer);

	return session && !session->is_client && op && op->state == IRDS_OP_RUNNING &&
	       !irds_is_atomic(&op->call) && op->call.size <= BATCH_BYTES &&
	       (s64)(peer->out.last_asked_id - op->call.id) >= 0;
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

static void remove(struct irds_op *op)
{
	list_del(&op->entry);
	kfree(op);
}

/* Returns whether the operation's ASK had not gone, and now never will. */
static bool withdraw_ask(struct irds_peer *peer, const struct irds_op *op)
{
	struct irds_message *message;

	list_for_each_entry(message, &peer->out.queue, entry) {
		if (message->type == IRDS_REC_ASK && message->head.call_id == op->call.id) {
			irds_outbound_drop(peer, message);
			return true;
		}
	}
	return false;
}

/* Its memory and its notice go on the lists: the one must be revoked before the other is given. */
void irds_op_cancel(struct irds_peer *peer, struct irds_op *op, struct llist_head *memories,
		    struct list_head *notices)
{
	if (op->state != IRDS_OP_ENDED) {
		fail_dependant(peer, op);
		op->status = RDS_RDMA_CANCELED;
	}
	if (op->notice) {
		op->notice->report.status = op->status;
		list_add_tail(&op->notice->entry, notices);
	}
	__llist_add(&op->memory->node, memories);
	op->memory = NULL;
	op->notice = NULL;
	op->rs = NULL;
	if (op->state != IRDS_OP_RUNNING || withdraw_ask(peer, op))
		remove(op);
}

void irds_ops_answer(struct irds_peer *peer, const struct irds_answer *answer)
{
	struct irds_op *op = irds_op_find_running(peer, answer->id);

	if (!op)
		return;
	if (!op->rs) {
		remove(op);
	} else {
		if (answer->outcome != IRDS_DONE)
			fail_dependant(peer, op);
		irds_op_end(op, answer);
	}
	irds_ops_advance(peer);
}

/* The session has ended. Reads and writes start over in the next, and atomics are resumed. */
void irds_ops_suspend(struct irds_peer *peer)
{
	struct irds_op *op, *next;

	list_for_each_entry_safe(op, next, &peer->out.ops, entry) {
		if (irds_is_atomic(&op->call))
			continue;
		op->state = IRDS_OP_WAITING;
		if (!op->rs)
			remove(op);
	}
}

/* The other end has restarted. What has never run may already have a cookie of its new life. */
void irds_ops_forget(struct irds_peer *peer)
{
	struct irds_op *op;

	while ((op = list_first_entry_or_null(&peer->out.ops, struct irds_op, entry)) &&
	       op->has_run) {
		if (!op->rs) {
			remove(op);
			continue;
		}
		fail_dependant(peer, op);
		end_with(op, RDS_RDMA_DROPPED);
	}
}
