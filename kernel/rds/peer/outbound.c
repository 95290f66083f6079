// SPDX-License-Identifier: GPL-2.0
/* What goes to a peer, from its queueing to its acknowledgment. */
#include "rds/remote_memory/op.h"

void irds_outbound_init(struct irds_outbound *out)
{
	INIT_LIST_HEAD(&out->waiting);
	INIT_LIST_HEAD(&out->queue);
	INIT_LIST_HEAD(&out->held);
	INIT_LIST_HEAD(&out->sent);
	INIT_LIST_HEAD(&out->ops);
	/* A region must not take a call of this incarnation for one of the last. */
	out->last_call_id = get_random_u64();
	out->last_asked_id = out->last_call_id;
}

/* A socket's datagram, for which it has been charged. */
void irds_outbound_add(struct irds_peer *peer, struct irds_message *message)
{
	struct irds_sock *rs = message->out.sock;
	struct irds_outbound *out = &peer->out;
	struct irds_op *op = message->out.op;

	message->out.peer = peer;
	spin_lock(&rs->lock);
	list_add_tail(&message->out.sock_entry, &rs->outgoing);
	spin_unlock(&rs->lock);
	out->nr_charged++;

	if (!op && list_empty(&out->waiting)) {
		list_add_tail(&message->entry, &out->queue);
		return;
	}
	list_add_tail(&message->entry, &out->waiting);
	if (op) {
		op->call.id = ++out->last_call_id;
		list_add_tail(&op->entry, &out->ops);
	}
}

/* It is on no list yet. */
struct irds_message *irds_reply_new(struct irds_peer *peer, u8 type, u32 size)
{
	struct irds_message *message = irds_message_new(type, size, GFP_ATOMIC);

	if (message) {
		INIT_LIST_HEAD(&message->entry);
		message->is_reply = true;
		peer->out.nr_replies++;
	}
	return message;
}

/* It must have no operation. If it is half sent, the next record makes the receiver discard it. */
void irds_outbound_drop(struct irds_peer *peer, struct irds_message *message)
{
	struct irds_outbound *out = &peer->out;

	if (out->partial == message)
		out->partial = NULL;
	out->nr_replies -= message->is_reply;
	if (message->out.sock) {
		out->nr_charged--;
		irds_charge_ends(message);
	}
	list_del(&message->entry);
	irds_message_free(message);
}

bool irds_outbound_is_ready(const struct irds_outbound *out)
{
	return out->resumed && (out->start_due || out->partial || !list_empty(&out->queue));
}

static void put_data(struct irds_outbound *out, struct ibtrs_cursor *to, u32 size)
{
	irds_message_read(out->partial, out->partial_done, ibtrs_skip(to, size), size);
	out->partial_done += size;
	if (out->partial_done == out->partial->head.size)
		out->partial = NULL;
}

static void put_message(struct irds_outbound *out, struct ibtrs_cursor *to,
			struct irds_message *message)
{
	struct irds_datagram *head = &message->head;

	if (message->type == IRDS_REC_DATAGRAM && test_bit(head->to_port, out->congested) &&
	    !(head->flags & IRDS_SILENT)) {
		list_move_tail(&message->entry, &out->held);
		return;
	}

	list_move_tail(&message->entry, &out->sent);
	if (head->sequence)
		irds_count(irds_init_net, IRDS_SEND_AGAIN, 1);
	head->sequence = ++out->last_sequence;
	out->partial = message;
	out->partial_done = 0;
	if (message->type == IRDS_REC_ASK)
		out->last_asked_id = head->call_id;
	if (message->type == IRDS_REC_DATAGRAM) {
		put_data(out, to, irds_encode_datagram(to, head));
	} else {
		irds_encode_numbered(to, message->type, head->sequence, head->size);
		put_data(out, to, head->size);
	}
}

void irds_outbound_compose(struct irds_peer *peer, struct ibtrs_cursor *to)
{
	struct irds_outbound *out = &peer->out;

	while (to->left >= IRDS_MAX_RECORD && irds_outbound_is_ready(out)) {
		if (out->start_due) {
			irds_encode_start(to, out->round);
			out->start_due = false;
		} else if (out->partial) {
			put_data(out, to, irds_encode_fragment(to, out->partial->head.size -
								   out->partial_done));
		} else {
			put_message(out, to,
				    list_first_entry(&out->queue, struct irds_message, entry));
		}
	}
}

/* Like the next, it returns false if the peer speaks of what was never sent. */
bool irds_outbound_acknowledge(struct irds_peer *peer, u64 taken)
{
	struct irds_message *message, *next;
	unsigned int count = 0;

	if (taken > peer->out.last_sequence)
		return false;
	list_for_each_entry_safe(message, next, &peer->out.sent, entry) {
		if (message->head.sequence > taken)
			break;
		count += !!message->out.sock;
		irds_outbound_drop(peer, message);
	}
	irds_count(irds_init_net, IRDS_SEND_DROP_ACKED, count);
	return true;
}

/* The peer takes nothing after @taken until this round starts. It all goes again, renumbered. */
bool irds_outbound_resume(struct irds_peer *peer, u32 round, u64 taken)
{
	struct irds_outbound *out = &peer->out;

	if (!irds_outbound_acknowledge(peer, taken))
		return false;
	list_splice_init(&out->held, &out->queue);
	list_splice_init(&out->sent, &out->queue);
	out->partial = NULL;
	out->resumed = true;
	out->start_due = true;
	out->round = round;
	return true;
}

void irds_outbound_congest(struct irds_peer *peer, u16 port, bool on)
{
	struct irds_outbound *out = &peer->out;

	irds_count(irds_init_net, IRDS_CONG_UPDATE_RECEIVED, 1);
	if (on == test_bit(port, out->congested))
		return;
	change_bit(port, out->congested);
	out->nr_congested += on ? 1 : -1;
	if (on)
		return;
	list_splice_init(&out->held, &out->queue);
	irds_ports_cleared(irds_init_net, RDS_CONG_MONITOR_MASK(port));
}

static void drop_those_of_session(struct irds_peer *peer, struct list_head *messages)
{
	struct irds_message *message, *next;

	list_for_each_entry_safe(message, next, messages, entry) {
		if (message->ends_with_session)
			irds_outbound_drop(peer, message);
	}
}

/* The session has ended. The next one says afresh which ports are congested. */
void irds_outbound_suspend(struct irds_peer *peer)
{
	struct irds_outbound *out = &peer->out;
	unsigned int port;

	out->resumed = false;
	drop_those_of_session(peer, &out->queue);
	drop_those_of_session(peer, &out->sent);
	irds_ops_suspend(peer);
	for_each_set_bit(port, out->congested, IRDS_NR_PORTS)
		irds_outbound_congest(peer, port, false);
}

/*
 * The other end has lost its memory, so nobody knows whether it had what was sent. Sending that
 * again could deliver it twice. What sockets have not sent yet goes to the new incarnation.
 */
void irds_outbound_forget(struct irds_peer *peer)
{
	struct irds_outbound *out = &peer->out;
	struct irds_message *message, *next;

	list_for_each_entry_safe(message, next, &out->sent, entry) {
		irds_count(irds_init_net, IRDS_SEND_DROP_IN_DOUBT, !!message->out.sock);
		irds_outbound_drop(peer, message);
	}
	list_for_each_entry_safe(message, next, &out->queue, entry) {
		if (!message->out.sock)
			irds_outbound_drop(peer, message);
	}
	irds_ops_forget(peer);
}
