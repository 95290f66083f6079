// SPDX-License-Identifier: GPL-2.0
/*
 * The rtrs protocol's requests and replies. With always_invalidate, a chunk's key is invalidated
 * before its request is read, and the reply brings a new one.
 */
#include <linux/nospec.h>

#include "server.h"

#define REPLY_WRS 4

static struct ibtrs_srv_rtrs *control_of(struct ibtrs_srv_rtrs *rtrs)
{
	return ibtrs_srv_rtrs_of(rtrs->base.conn.link->conns[0]);
}

/* A copy, because the client may go on writing through another path's key. */
static struct ibtrs_cursor copy_out(struct ibtrs_srv_view *view, u32 offset, void *to, u32 size)
{
	size = min_t(u32, size, IBTRS_SRV_CHUNK_SIZE - offset);
	ibtrs_pages_to_cpu(view->mr->device, view->sg, offset, size);
	return ibtrs_cursor(to, sg_pcopy_to_buffer(view->sg, IBTRS_SRV_CHUNK_PAGES, to, size,
						   offset));
}

static void start(struct ibtrs_srv_rtrs *rtrs, struct ibtrs_srv_view *view)
{
	struct ibtrs_srv_path *path = ibtrs_srv_path_of(&rtrs->base.conn);
	struct ibtrs_srv_attempt attempt = { .conn = &rtrs->base.conn };
	u8 description[RTRS_READ_SIZE], header[IBTRS_MAX_HEADER];
	struct rtrs_request request;
	struct ibtrs_cursor in;

	in = copy_out(view, view->offset, description, sizeof(description));
	if (!rtrs_get_request(&in, view->offset, &request) ||
	    view->offset - request.header_size > path->hello.terms.max_io_size) {
		ibtrs_link_violation(&path->link, "a malformed request");
		return;
	}

	view->wants_invalidation = request.wants_invalidation;
	attempt.wire = (struct ibtrs_request){
		.slot = view - control_of(rtrs)->views,
		.op = request.write ? IBTRS_OP_WRITE : IBTRS_OP_READ,
		.size = view->offset - request.header_size,
		.header_size = min_t(u16, request.header_size, IBTRS_MAX_HEADER),
		.address = request.sink.address,
		.key = request.sink.key,
	};
	copy_out(view, attempt.wire.size, header, attempt.wire.header_size);
	/* Not for a read: if it is a repeat, the disk may already have filled these pages. */
	if (request.write)
		ibtrs_pages_to_cpu(view->mr->device, view->sg, 0, attempt.wire.size);
	ibtrs_srv_slot_receive_unnumbered(ibtrs_srv_slot_at(path->session, attempt.wire.slot),
					  &attempt, header);
}

/* Returns NULL unless it names a chunk that the client may use now. */
static struct ibtrs_srv_view *claim_view(struct ibtrs_srv_rtrs *control, u32 position)
{
	struct ibtrs_srv_view *view;
	u32 chunk, offset;

	/* Pairs with the posting of the offer. */
	if (!smp_load_acquire(&control->offered))
		return NULL;
	chunk = position >> control->offset_bits;
	offset = position - (chunk << control->offset_bits);
	if (chunk >= control->nr_views || offset >= IBTRS_SRV_CHUNK_SIZE)
		return NULL;
	view = &control->views[array_index_nospec(chunk, control->nr_views)];
	if (atomic_xchg(&view->in_use, 1))
		return NULL;
	view->offset = offset;
	return view;
}

void ibtrs_srv_rtrs_received(struct ibtrs_rtrs_conn *base, const struct ib_wc *wc, const void *data)
{
	struct ibtrs_srv_rtrs *rtrs = ibtrs_srv_rtrs_of(&base->conn);
	u32 immediate = be32_to_cpu(wc->ex.imm_data);
	struct ibtrs_srv_view *view = NULL;

	if (wc->opcode == IB_WC_RECV_RDMA_WITH_IMM && rtrs_signal_of(immediate) == RTRS_REQUEST)
		view = claim_view(control_of(rtrs), rtrs_payload_of(immediate));
	if (!view) {
		ibtrs_link_violation(base->conn.link, "no request for a free chunk");
	} else if (!ibtrs_srv_params.always_invalidate) {
		start(rtrs, view);
	} else {
		spin_lock(&base->conn.lock);
		list_add_tail(&view->entry, &rtrs->to_invalidate);
		spin_unlock(&base->conn.lock);
	}
}

/* From the poll. */
void ibtrs_srv_rtrs_start_invalidated(struct ibtrs_srv_rtrs *rtrs)
{
	struct ibtrs_srv_view *view, *next;
	LIST_HEAD(closed);

	spin_lock(&rtrs->base.conn.lock);
	list_for_each_entry_safe(view, next, &rtrs->invalidating, entry) {
		if (!ibtrs_rtrs_has_completed(&rtrs->base, view->mark))
			break;
		list_move_tail(&view->entry, &closed);
	}
	spin_unlock(&rtrs->base.conn.lock);

	list_for_each_entry_safe(view, next, &closed, entry) {
		if (!ibtrs_link_failed(rtrs->base.conn.link))
			start(rtrs, view);
	}
}

void ibtrs_srv_rtrs_take(struct ibtrs_conn *conn, struct ibtrs_srv_slot *slot)
{
	if (llist_add(&slot->node, &ibtrs_srv_rtrs_of(conn)->handed))
		ibtrs_conn_kick(conn);
}

static struct ib_send_wr *put_before(struct ib_send_wr *chain, struct ib_send_wr *wr)
{
	wr->next = chain;
	return wr;
}

/* In order: the chunk's new key, a read's data, the invalidation of its sink, and the status. */
static void reply(struct ibtrs_srv_rtrs *rtrs, struct ibtrs_srv_slot *slot)
{
	const struct ibtrs_request *wire = &slot->order.now.wire;
	struct ibtrs_srv_view *view = &control_of(rtrs)->views[wire->slot];
	u32 immediate = rtrs_immediate(view->wants_invalidation ? RTRS_REPLY_AFTER_INVALIDATION :
								  RTRS_REPLY,
				       rtrs_reply_payload(wire->slot, slot->status));
	struct ib_sge data_sge = { view->source->iova, slot->result_size, view->source->lkey };
	struct ib_rdma_wr status = {
		.wr.opcode = IB_WR_RDMA_WRITE_WITH_IMM,
		.wr.ex.imm_data = cpu_to_be32(immediate),
	};
	struct ib_send_wr invalidation = {
		.opcode = IB_WR_SEND_WITH_INV,
		.ex.invalidate_rkey = wire->key,
	};
	struct ib_rdma_wr data = {
		.wr = { .opcode = IB_WR_RDMA_WRITE, .sg_list = &data_sge, .num_sge = 1 },
		.remote_addr = wire->address,
		.rkey = wire->key,
	};
	struct ib_send_wr *chain = &status.wr;
	struct ib_reg_wr renewal;
	struct ib_sge key_sge;

	if (view->wants_invalidation)
		chain = put_before(chain, &invalidation);
	if (slot->result_size)
		chain = put_before(chain, &data.wr);
	if (ibtrs_srv_params.always_invalidate) {
		renewal = ibtrs_srv_view_open(view);
		chain = put_before(chain, &renewal.wr);
		rtrs_encode_new_key(ibtrs_rtrs_payload(&rtrs->base), wire->slot, renewal.key);
		key_sge = ibtrs_rtrs_seal_payload(&rtrs->base, RTRS_NEW_KEY_SIZE);
		status.wr.opcode = IB_WR_SEND_WITH_IMM;
		status.wr.sg_list = &key_sge;
		status.wr.num_sge = 1;
	}

	ibtrs_stats_add_io(rtrs->base.conn.link->stats, wire->op == IBTRS_OP_WRITE, wire->size);
	ibtrs_pages_to_device(view->mr->device, view->sg,
			      min_t(u32, view->offset + RTRS_READ_SIZE, IBTRS_SRV_CHUNK_SIZE));
	ibtrs_srv_slot_replied(slot);
	atomic_set_release(&view->in_use, 0);
	ibtrs_rtrs_post(&rtrs->base, chain);
}

/* What finds the send queue full stays on its list, and each poll tries again. */
void ibtrs_srv_rtrs_fill(struct ibtrs_srv_rtrs *rtrs)
{
	struct llist_node *handed = llist_reverse_order(llist_del_all(&rtrs->handed));
	struct ibtrs_srv_slot *slot, *next_slot;
	struct ibtrs_srv_view *view, *next_view;

	llist_for_each_entry(slot, handed, node)
		list_add_tail(&slot->entry, &rtrs->to_reply);

	list_for_each_entry_safe(view, next_view, &rtrs->to_invalidate, entry) {
		struct ib_send_wr wr = {
			.opcode = IB_WR_LOCAL_INV,
			.ex.invalidate_rkey = view->mr->rkey,
		};

		if (!ibtrs_rtrs_has_room(&rtrs->base, 1))
			return;
		view->mark = ibtrs_rtrs_post(&rtrs->base, &wr);
		list_move_tail(&view->entry, &rtrs->invalidating);
	}
	list_for_each_entry_safe(slot, next_slot, &rtrs->to_reply, entry) {
		if (!ibtrs_rtrs_has_room(&rtrs->base, REPLY_WRS))
			return;
		list_del(&slot->entry);
		reply(rtrs, slot);
	}
}
