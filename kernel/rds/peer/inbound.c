// SPDX-License-Identifier: GPL-2.0
/* What comes from a peer, and what it is told about that. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/sched/clock.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>

#include "rds/remote_memory/op.h"
#include "rds/remote_memory/region.h"

#define DELAY_JIFFIES	2

/* What a congested socket still takes, because it was under way before its sender knew. */
#define GRACE_BYTES	SZ_512K

/* What a socket takes even if its cgroup is full, as one with a page cache usually is. */
#define ASSURED_BYTES	SZ_256K

/* Pings stop early, so that they cannot use up what atomics need. */
#define MAX_PONGS	(IRDS_MAX_REPLIES / 2)

static void irds_inbound_delay_ended(struct timer_list *timer)
{
	struct irds_peer *peer = container_of(timer, struct irds_peer, in.delay);
	struct irds_inbound *in = &peer->in;
	struct irds_session *session;

	spin_lock_bh(&peer->lock);
	session = irds_session_of(peer);
	/* The requests that it waits for may be on a path that has died. */
	if (session) {
		session->gathers = false;
		irds_ops_advance(peer);
	}
	in->ack_due = in->taken != in->acknowledged;
	in->resume_delayed = false;
	irds_unlock_and_push(peer, false);
}

void irds_inbound_init(struct irds_inbound *in)
{
	timer_setup(&in->delay, irds_inbound_delay_ended, 0);
}

/* What is left to share a frame must call this, and then waits for two jiffies at most. */
void irds_inbound_start_delay(struct irds_inbound *in)
{
	if (!timer_pending(&in->delay))
		mod_timer(&in->delay, jiffies + DELAY_JIFFIES);
}

static void discard_partial(struct irds_inbound *in)
{
	irds_message_free(in->partial);
	in->partial = NULL;
	in->missing = 0;
}

/* Take nothing more until the peer has gone back to what follows the last that was taken. */
void irds_inbound_restart(struct irds_inbound *in)
{
	discard_partial(in);
	in->listening = false;
	in->resume_due = true;
	in->round++;
}

static void restart_for_memory(struct irds_inbound *in)
{
	irds_count(irds_init_net, IRDS_RECV_NO_MEMORY, 1);
	irds_inbound_restart(in);
	in->resume_delayed = true;
	irds_inbound_start_delay(in);
}

static bool resumes_now(const struct irds_inbound *in)
{
	return in->resume_due && !in->resume_delayed;
}

bool irds_inbound_is_ready(const struct irds_inbound *in)
{
	return in->ack_due || resumes_now(in) || READ_ONCE(in->has_news);
}

static void put_news(struct irds_peer *peer, struct ibtrs_cursor *to)
{
	struct irds_inbound *in = &peer->in;
	unsigned int port;

	/* Pairs with the setting of both, which is in the other order. */
	smp_store_mb(in->has_news, false);
	for_each_set_bit(port, in->news, IRDS_NR_PORTS) {
		if (to->left < IRDS_MAX_RECORD) {
			WRITE_ONCE(in->has_news, true);
			return;
		}
		/* A change after this clearing is news again. */
		if (test_and_clear_bit(port, in->news))
			irds_encode_congestion(to, port, irds_port_is_congested(&init_net,
										&peer->pair.local,
										port));
		irds_count(irds_init_net, IRDS_CONG_UPDATE_QUEUED, 1);
	}
}

/* It comes first in a message. A resume follows the news, which say what not to send again. */
void irds_inbound_compose(struct irds_peer *peer, struct ibtrs_cursor *to)
{
	struct irds_inbound *in = &peer->in;

	if (in->acknowledged != in->taken)
		irds_encode_ack(to, in->taken);
	in->acknowledged = in->taken;
	in->ack_due = false;
	if (READ_ONCE(in->has_news))
		put_news(peer, to);
	if (resumes_now(in) && to->left >= IRDS_MAX_RECORD) {
		irds_encode_resume(to, in->round, in->taken);
		in->resume_due = false;
	}
}

static void note_taken(struct irds_inbound *in, u64 sequence, bool ack_now)
{
	in->taken = sequence;
	if (ack_now) {
		irds_count(irds_init_net, IRDS_RECV_ACK_REQUIRED, 1);
		in->ack_due = true;
	} else {
		irds_inbound_start_delay(in);
	}
}

static void answer_ping(struct irds_peer *peer, u16 port)
{
	struct irds_message *pong;

	irds_count(irds_init_net, IRDS_RECV_PING, 1);
	if (port == IRDS_PING_PORT || test_bit(port, peer->out.congested) ||
	    peer->out.nr_replies >= MAX_PONGS)
		return;
	pong = irds_reply_new(peer, IRDS_REC_DATAGRAM, 0);
	if (!pong)
		return;
	pong->head.to_port = port;
	list_add_tail(&pong->entry, &peer->out.queue);
	irds_count(irds_init_net, IRDS_SEND_QUEUED, 1);
	irds_count(irds_init_net, IRDS_SEND_PONG, 1);
}

static struct irds_sock *find_receiver(struct irds_peer *peer)
{
	const struct irds_datagram *head = &peer->in.head;

	if (head->flags & IRDS_SILENT)
		return NULL;
	return irds_find_bound(&init_net, &peer->pair.local, head->to_port);
}

static bool is_overfull(struct irds_sock *rs)
{
	return READ_ONCE(rs->congested) &&
	       READ_ONCE(rs->recv_bytes) > irds_recv_limit(rs) + GRACE_BYTES;
}

/*
 * A socket's buffer does not bound what a peer can queue on many sockets. From half of the cap on
 * the fuller ones congest, and at the cap all that hold anything. An empty one still takes one, or
 * a program that waits on it would never read the others.
 */
static bool is_over_cap(struct irds_peer *peer, struct irds_sock *rs)
{
	unsigned int cap = irds_params.max_queued_per_peer.value;
	unsigned int queued = atomic_read(&peer->nr_queued);

	if (likely(queued < cap / 2))
		return false;
	irds_congest_if_above(rs, queued < cap ? cap / 64 * IRDS_LEAST_COST : 1);
	if (queued < cap || !READ_ONCE(rs->congested))
		return false;
	pr_warn_ratelimited("%s has reached max_queued_per_peer (%u); it waits until some are read\n",
			    kobject_name(&peer->kobj), cap);
	return true;
}

static void charge(struct irds_peer *peer, struct irds_message *message)
{
	/* Only the first and the last of a run touch the kobject. */
	if (atomic_inc_return(&peer->nr_queued) == 1)
		kobject_get(&peer->kobj);
	message->in.peer = peer;
}

/* All of its data is there. @rs may be NULL. */
static void finish_datagram(struct irds_peer *peer, struct irds_sock *rs)
{
	struct irds_inbound *in = &peer->in;
	const struct irds_datagram *head = &in->head;

	if (rs && (is_overfull(rs) || is_over_cap(peer, rs))) {
		irds_count(irds_init_net, IRDS_RECV_REFUSED, 1);
		irds_inbound_restart(in);
		return;
	}
	note_taken(in, head->sequence, head->flags & IRDS_ACK_NOW);

	if (rs && in->partial) {
		charge(peer, in->partial);
		irds_deliver(rs, in->partial);
		in->partial = NULL;
		return;
	}
	discard_partial(in);
	if (head->flags & IRDS_SILENT)
		return;
	if (head->to_port == IRDS_PING_PORT)
		answer_ping(peer, head->from_port);
	else
		irds_count(irds_init_net, IRDS_RECV_DROP_NO_SOCK, 1);
}

/* Returns whether that was the last. */
static bool add_data(struct irds_inbound *in, const struct ibtrs_cursor *data)
{
	if (in->partial)
		irds_message_write(in->partial, in->head.size - in->missing, data->at, data->left);
	in->missing -= data->left;
	return !in->missing;
}

/* The receiver's cgroup pays for it. GFP_ATOMIC may take that past its limit. */
static struct irds_message *new_datagram(struct irds_peer *peer, struct irds_sock *rs)
{
	gfp_t gfp = READ_ONCE(rs->recv_bytes) < ASSURED_BYTES ? GFP_ATOMIC : GFP_NOWAIT;
	struct mem_cgroup *previous = set_active_memcg(rs->sk.sk_memcg);
	struct irds_message *message;

	message = irds_message_new(IRDS_REC_DATAGRAM, peer->in.head.size, gfp | __GFP_ACCOUNT);
	set_active_memcg(previous);
	if (!message) {
		irds_congest_if_above(rs, ASSURED_BYTES);
		return NULL;
	}
	message->head = peer->in.head;
	message->in.from = peer->pair.remote;
	if (READ_ONCE(rs->traces.rx_traces))
		message->in.begun_ns = local_clock();
	return message;
}

static bool take_datagram(struct irds_peer *peer, struct ibtrs_record *record)
{
	struct irds_inbound *in = &peer->in;
	struct irds_sock *rs;

	if (!irds_decode_datagram(record, &in->head) || in->head.sequence <= in->taken)
		return false;
	if (in->head.flags & IRDS_ENDS_CALL &&
	    !irds_region_call_ended(irds_init_net, &peer->pair, in->head.call_key,
				    in->head.call_id))
		return false;
	in->missing = in->head.size;
	rs = find_receiver(peer);
	in->partial = rs ? new_datagram(peer, rs) : NULL;
	if (rs && !in->partial)
		restart_for_memory(in);
	else if (add_data(in, &record->body))
		finish_datagram(peer, rs);
	return true;
}

static bool take_fragment(struct irds_peer *peer, struct ibtrs_record *record)
{
	if (!record->body.left || record->body.left > peer->in.missing)
		return false;
	if (add_data(&peer->in, &record->body))
		finish_datagram(peer, find_receiver(peer));
	return true;
}

static bool take_ask(struct irds_peer *peer, struct ibtrs_record *record)
{
	struct irds_session *session = irds_session_of(peer);
	struct irds_call call;
	u64 sequence;

	if (!irds_decode_ask(record, &sequence, &call) || sequence <= peer->in.taken ||
	    !(session->is_client || irds_is_atomic(&call)) ||
	    peer->out.nr_replies >= IRDS_MAX_REPLIES)
		return false;
	if (irds_take_call(session, &call))
		note_taken(&peer->in, sequence, false);
	else
		restart_for_memory(&peer->in);
	return true;
}

/* A program must not be told that a buffer is its own again while the peer can still write it. */
static bool is_premature(struct irds_peer *peer, const struct irds_answer *answer)
{
	struct irds_op *op = irds_op_find_running(peer, answer->id);

	if (!op || irds_is_atomic(&op->call))
		return false;
	return irds_session_of(peer)->is_client ||
	       (op->memory && op->call.verb == IRDS_READ && irds_memory_is_in_use(op->memory));
}

static bool take_answer(struct irds_peer *peer, struct ibtrs_record *record)
{
	struct irds_answer answer;
	u64 sequence;

	if (!irds_decode_answer(record, &sequence, &answer) || sequence <= peer->in.taken ||
	    is_premature(peer, &answer))
		return false;
	note_taken(&peer->in, sequence, false);
	irds_ops_answer(peer, &answer);
	return true;
}

static bool take_in_round(struct irds_peer *peer, struct ibtrs_record *record)
{
	if (!peer->in.listening)
		return true;
	if (record->type == IRDS_REC_FRAGMENT)
		return take_fragment(peer, record);

	/* Its sender has cancelled a datagram that is still incomplete. */
	discard_partial(&peer->in);
	if (record->type == IRDS_REC_DATAGRAM)
		return take_datagram(peer, record);
	return record->type == IRDS_REC_ASK ? take_ask(peer, record) : take_answer(peer, record);
}

/* Returns false if it breaks the protocol. A record of a later version is passed over. */
bool irds_inbound_take(struct irds_peer *peer, struct ibtrs_record *record)
{
	u64 taken;
	u32 round;
	u16 port;
	bool on;

	switch (record->type) {
	case IRDS_REC_DATAGRAM ... IRDS_REC_ANSWER:
		return take_in_round(peer, record);
	case IRDS_REC_ACK:
		return irds_decode_ack(record, &taken) && irds_outbound_acknowledge(peer, taken);
	case IRDS_REC_CONGESTION:
		if (!irds_decode_congestion(record, &port, &on))
			return false;
		irds_outbound_congest(peer, port, on);
		return true;
	case IRDS_REC_RESUME:
		irds_session_of(peer)->open = true;
		return irds_decode_resume(record, &round, &taken) &&
		       irds_outbound_resume(peer, round, taken);
	case IRDS_REC_START:
		peer->in.listening = true;
		return irds_decode_start(record, &round) && round == peer->in.round;
	default:
		return record->type > IRDS_REC_ANSWER;
	}
}
