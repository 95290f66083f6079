// SPDX-License-Identifier: GPL-2.0
/*
 * The requests of a session's client. A transfer moves the data of one read or write, this end's or
 * the other's, in as many parts as its memory has gaps. All is under the peer's lock but the
 * submitting, because the transport composes under locks of its own.
 */
#include <linux/slab.h>

#include <ibtrs/gather.h>

#include "op.h"
#include "region.h"

/* As many as leave a tag within 8 KiB. */
#define PART_PAGES 240

struct irds_transfer {
	struct list_head entry;		/* empty once nothing is left to submit */
	struct irds_use use;
	struct bvec_iter left;
	struct irds_part next;
	unsigned int in_flight;
	enum irds_outcome outcome;
	struct irds_message *answer;	/* for a call of the server's */
};

struct irds_tag_area {
	struct irds_transfer *transfer;
	struct scatterlist sg[PART_PAGES];
};

const size_t irds_tag_private_size = sizeof(struct irds_tag_area);

static struct irds_transfer *new_transfer(struct irds_session *session,
					  const struct irds_call *call)
{
	struct irds_transfer *transfer = kzalloc(sizeof(*transfer), GFP_ATOMIC | __GFP_NOWARN);

	if (transfer) {
		transfer->use.session = session;
		transfer->next.call = *call;
	}
	return transfer;
}

static void start(struct irds_transfer *transfer, u32 offset)
{
	transfer->left = irds_memory_range(transfer->use.memory, offset, transfer->next.call.size);
	list_add_tail(&transfer->entry, &transfer->use.session->transfers);
}

/* Returns false if there is no memory. */
bool irds_transfer_for_op(struct irds_session *session, struct irds_op *op)
{
	struct irds_transfer *transfer = new_transfer(session, &op->call);

	if (!transfer)
		return false;
	irds_use_begin(&transfer->use, op->memory);
	start(transfer, 0);
	session->gathers = false;
	return true;
}

static void send_answer(struct irds_peer *peer, struct irds_message *message,
			const struct irds_answer *answer)
{
	struct ibtrs_cursor out = ibtrs_cursor(message->bytes, IRDS_ANSWER_BODY_SIZE);

	irds_put_answer(&out, answer);
	list_add_tail(&message->entry, &peer->out.queue);
}

/* An ASK. Returns false, with nothing done, if there is no memory. */
bool irds_take_call(struct irds_session *session, const struct irds_call *call)
{
	struct irds_answer answer = { .id = call->id, .outcome = IRDS_REFUSED };
	struct irds_peer *peer = session->peer;
	struct irds_transfer *transfer;
	struct irds_message *message;
	u32 offset;

	message = irds_reply_new(peer, IRDS_REC_ANSWER, IRDS_ANSWER_BODY_SIZE);
	if (!message)
		return false;
	if (irds_is_atomic(call)) {
		answer = irds_region_atomic(irds_init_net, &peer->pair, call);
		send_answer(peer, message, &answer);
		return true;
	}

	message->ends_with_session = true;
	transfer = new_transfer(session, call);
	if (!transfer) {
		irds_outbound_drop(peer, message);
		return false;
	}
	if (irds_region_use(irds_init_net, &peer->pair, call, &transfer->use, &offset)) {
		transfer->next.servers_call = true;
		transfer->answer = message;
		start(transfer, offset);
		/* Like this end's operations, it can go with what follows the next that ends. */
		session->gathers = session->nr_requests > 1;
	} else {
		kfree(transfer);
		send_answer(peer, message, &answer);
	}
	return true;
}

/* One that a broken session leaves undone has no outcome: its operation starts over. */
static void conclude(struct irds_transfer *transfer)
{
	struct irds_answer answer = { .id = transfer->next.call.id, .outcome = transfer->outcome };
	struct irds_session *session = transfer->use.session;
	bool counts = irds_session_carries(session);

	irds_use_end(&transfer->use);
	if (transfer->answer && counts)
		send_answer(session->peer, transfer->answer, &answer);
	else if (transfer->answer)
		irds_outbound_drop(session->peer, transfer->answer);
	else if (counts)
		irds_ops_answer(session->peer, &answer);
	kfree(transfer);
}

static bool means_session_lost(int err)
{
	return err == -ECONNRESET || err == -ENOTCONN || err == -ECANCELED || err == -ESTALE;
}

/* After an error it submits no more, and it ends when nothing is left or in flight. */
static void review(struct irds_transfer *transfer, int err)
{
	if (means_session_lost(err))
		irds_session_break(transfer->use.session);
	if (err) {
		transfer->outcome = err == -EACCES ? IRDS_REFUSED : IRDS_FAILED;
		list_del_init(&transfer->entry);
	}
	if (!transfer->in_flight && list_empty(&transfer->entry))
		conclude(transfer);
}

static void end_part(struct irds_transfer *transfer, int err)
{
	struct irds_session *session = transfer->use.session;

	session->nr_requests--;
	session->gathers = false;
	transfer->in_flight--;
	review(transfer, err);
}

static void irds_transfer_done(struct ibtrs_clt_tag *tag, int err, u32 size)
{
	struct irds_transfer *transfer = ((struct irds_tag_area *)tag->priv)->transfer;
	struct irds_peer *peer = transfer->use.session->peer;

	if (!err && tag->dir == IBTRS_READ && size != tag->size)
		err = -EIO;
	ibtrs_clt_put_tag(tag);
	spin_lock_bh(&peer->lock);
	end_part(transfer, err);
	irds_unlock_and_push(peer, false);
}

static void fill_tag(struct ibtrs_clt_tag *tag, struct irds_transfer *transfer)
{
	struct ibtrs_cursor header = ibtrs_cursor(tag->header, IRDS_PART_SIZE);
	struct irds_session *session = transfer->use.session;
	const struct ibtrs_clt_limits *limits = &session->client.limits;
	struct irds_tag_area *area = tag->priv;

	area->transfer = transfer;
	tag->dir = irds_part_dir(&transfer->next);
	tag->sg = area->sg;
	tag->size = limits->max_io_size;
	tag->nr_sg = ibtrs_gather(area->sg, min_t(u32, limits->max_pages, PART_PAGES),
				  transfer->use.memory->vecs, &transfer->left, &tag->size, true);
	tag->queue = 0;
	tag->group = &session->client.requests;
	tag->done = irds_transfer_done;
	tag->header_size = IRDS_PART_SIZE;
	irds_put_part(&header, &transfer->next);

	transfer->next.offset += tag->size;
	transfer->in_flight++;
	session->nr_requests++;
	if (!transfer->left.bi_size)
		list_del_init(&transfer->entry);
}

static struct irds_transfer *next_transfer(struct irds_session *session)
{
	struct irds_transfer *transfer;

	while (!list_empty(&session->transfers)) {
		transfer = list_first_entry(&session->transfers, struct irds_transfer, entry);
		if (!READ_ONCE(transfer->use.memory->revoked))
			return transfer;
		review(transfer, -EACCES);
		irds_session_prompt(session, false);
	}
	return NULL;
}

static void submit_next(struct irds_session *session, struct ibtrs_clt_tag *tag)
{
	struct irds_transfer *transfer;
	int err;

	spin_lock_bh(&session->peer->lock);
	transfer = next_transfer(session);
	if (transfer)
		fill_tag(tag, transfer);
	spin_unlock_bh(&session->peer->lock);

	err = transfer ? ibtrs_clt_submit(tag) : 0;
	if (!transfer || err)
		ibtrs_clt_put_tag(tag);
	if (err) {
		spin_lock_bh(&session->peer->lock);
		end_part(transfer, err);
		spin_unlock_bh(&session->peer->lock);
		irds_session_prompt(session, false);
	}
}

/* Under RCU. What finds no tag goes when a request has ended. */
void irds_transfers_submit(struct irds_session *session)
{
	while (!list_empty(&session->transfers) && !READ_ONCE(session->broken)) {
		struct ibtrs_clt_tag *tag = ibtrs_clt_get_tag(session->client.transport, 0);

		if (IS_ERR(tag))
			break;
		submit_next(session, tag);
	}
}

/* For a session that has been broken for an RCU grace period. */
void irds_transfers_cancel(struct irds_session *session)
{
	struct irds_transfer *transfer, *next;

	ibtrs_clt_cancel(session->client.transport, &session->client.requests);
	spin_lock_bh(&session->peer->lock);
	list_for_each_entry_safe(transfer, next, &session->transfers, entry)
		conclude(transfer);
	INIT_LIST_HEAD(&session->transfers);
	spin_unlock_bh(&session->peer->lock);
}
