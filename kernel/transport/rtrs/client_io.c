// SPDX-License-Identifier: GPL-2.0
/*
 * The rtrs protocol's requests and replies. All data is registered. A request ends when it has been
 * answered, its own chain has completed, and its key is harmless.
 */
#include "client.h"

#define REQUEST_WRS 2

static struct ibtrs_clt_rtrs *control_of(struct ibtrs_clt_rtrs *rtrs)
{
	return ibtrs_clt_rtrs_of(rtrs->base.conn.link->conns[0]);
}

bool ibtrs_clt_rtrs_submit(struct ibtrs_conn *conn, struct ibtrs_clt_request *request)
{
	return ibtrs_clt_enqueue(conn, request, &ibtrs_clt_rtrs_of(conn)->queue);
}

void ibtrs_clt_rtrs_commit(struct ibtrs_conn *conn)
{
	struct ibtrs_clt_rtrs *rtrs = ibtrs_clt_rtrs_of(conn);

	if (list_empty(&rtrs->queue))
		return;
	spin_lock_bh(&conn->lock);
	ibtrs_rtrs_flush(&rtrs->base);
	spin_unlock_bh(&conn->lock);
}

/* What follows the data in the chunk: the service's header, then the protocol's. */
static struct ib_sge describe(struct ibtrs_clt_rtrs *rtrs, const struct ibtrs_clt_request *request)
{
	struct ibtrs_cursor out = ibtrs_cursor(ibtrs_rtrs_payload(&rtrs->base),
					       rtrs->base.shape.send_size);
	const struct ibtrs_clt_tag *tag = &request->tag;
	size_t given = min_t(size_t, tag->header_size, IBTRS_MAX_HEADER);
	struct rtrs_request wire = {
		.write = tag->dir == IBTRS_WRITE,
		.header_size = tag->header_size,
	};

	if (request->exposure.handle && !wire.write) {
		wire.sink = (struct rtrs_region){ request->exposure.address, request->exposure.key,
						  tag->size };
		wire.wants_invalidation = true;
	}
	ibtrs_put_bytes(&out, tag->header, given);
	ibtrs_put_zeroes(&out, tag->header_size - given);
	rtrs_put_request(&out, &wire);
	return ibtrs_rtrs_seal_payload(&rtrs->base, rtrs->base.shape.send_size - out.left);
}

static bool send_request(struct ibtrs_clt_rtrs *rtrs, struct ibtrs_clt_request *request)
{
	struct ibtrs_clt_rtrs *control = control_of(rtrs);
	const struct rtrs_region *chunk = &control->chunks[request->slot];
	const struct ibtrs_clt_tag *tag = &request->tag;
	u32 position = (u32)request->slot << control->offset_bits | (tag->size + tag->header_size);
	struct ib_sge sges[2];
	struct ib_rdma_wr write = {
		.wr.opcode = IB_WR_RDMA_WRITE_WITH_IMM,
		.wr.ex.imm_data = cpu_to_be32(rtrs_immediate(RTRS_REQUEST, position)),
		.wr.sg_list = sges,
		.remote_addr = chunk->address + (tag->dir == IBTRS_READ ? tag->size : 0),
		.rkey = chunk->key,
	};
	struct ibtrs_rdma_registration *registration;
	struct ib_send_wr *opening = NULL;
	int err = 0;
	u32 mark;

	if (tag->size)
		err = ibtrs_rdma_register(&rtrs->base.conn, ibtrs_clt_describe_data(request));
	if (unlikely(err == -EIO))
		ibtrs_clt_reject(request, &rtrs->rejected);
	if (err)
		return false;
	registration = request->exposure.handle;
	/* A write's only gathers the pages, and is none of the server's business. */
	if (registration)
		opening = ibtrs_rdma_open_key(&request->exposure,
					      tag->dir == IBTRS_READ ? IBTRS_RDMA_READ_ACCESS : 0);
	if (opening)
		opening->next = &write.wr;
	if (registration && tag->dir == IBTRS_WRITE)
		sges[write.wr.num_sge++] = (struct ib_sge){ request->exposure.address, tag->size,
							    registration->mr->lkey };
	sges[write.wr.num_sge++] = describe(rtrs, request);

	ibtrs_clt_await_reply(request);
	mark = ibtrs_rtrs_post(&rtrs->base, opening ?: &write.wr);
	if (registration)
		registration->frame = mark;
	return true;
}

void ibtrs_clt_rtrs_fill(struct ibtrs_rtrs_conn *base)
{
	struct ibtrs_clt_rtrs *rtrs = ibtrs_clt_rtrs_of(&base->conn);
	struct ibtrs_rdma_registration *registration, *next_registration;
	struct ibtrs_clt_request *request, *next;

	list_for_each_entry_safe(registration, next_registration, &rtrs->to_invalidate, entry) {
		if (!ibtrs_rtrs_has_room(base, 1))
			return;
		list_del(&registration->entry);
		registration->frame = ibtrs_rtrs_post(base,
						      ibtrs_rdma_invalidate(registration, NULL));
		registration->key_state = IBTRS_RDMA_KEY_INVALID;
	}
	list_for_each_entry_safe(request, next, &rtrs->queue, entry) {
		if (!ibtrs_rtrs_has_room(base, REQUEST_WRS) || !send_request(rtrs, request))
			return;
	}
}

/* Some errors have a meaning of their own in the API, which a server must not be able to claim. */
static int status_of(u32 payload)
{
	int err = rtrs_reply_errno(payload);

	if (err == -ENOTCONN)
		return -ESTALE;
	return err == -ECONNRESET || err == -ECANCELED || err == -EINPROGRESS ? -EIO : err;
}

static const char *take_reply(struct ibtrs_clt_rtrs *rtrs, u32 payload, const void *data,
			      size_t size)
{
	struct ibtrs_clt_rtrs *control = control_of(rtrs);
	struct ibtrs_clt_request *request;

	request = ibtrs_clt_awaited(&rtrs->base.conn, rtrs_reply_chunk(payload));
	if (!request)
		return "a reply that fits no request";
	if (control->server.renews_keys &&
	    !rtrs_decode_new_key(data, size, request->slot, &control->chunks[request->slot].key))
		return "a reply without its chunk's new key";
	if (rtrs->key_invalidated) {
		struct ibtrs_rdma_registration *registration = request->exposure.handle;

		if (!registration || request->exposure.key != rtrs->invalidated_key)
			return "a key was invalidated that the reply does not answer";
		registration->key_state = IBTRS_RDMA_KEY_INVALID;
		rtrs->key_invalidated = false;
	}

	WRITE_ONCE(request->awaited_on, NULL);
	request->status = status_of(payload);
	request->result_size = request->tag.dir == IBTRS_READ && !request->status ?
			       request->tag.size : 0;
	list_add_tail(&request->entry, &rtrs->answered);
	return NULL;
}

void ibtrs_clt_rtrs_received(struct ibtrs_rtrs_conn *base, const struct ib_wc *wc, const void *data)
{
	struct ibtrs_clt_rtrs *rtrs = ibtrs_clt_rtrs_of(&base->conn);
	size_t size = wc->opcode == IB_WC_RECV ? min(wc->byte_len, base->shape.receive_size) : 0;
	u32 immediate = be32_to_cpu(wc->ex.imm_data);
	u32 signal = rtrs_signal_of(immediate);
	const char *fault = NULL;

	if (wc->wc_flags & IB_WC_WITH_INVALIDATE && !rtrs->key_invalidated) {
		rtrs->key_invalidated = true;
		rtrs->invalidated_key = wc->ex.invalidate_rkey;
	} else if (wc->wc_flags & IB_WC_WITH_IMM &&
		   (signal == RTRS_REPLY || signal == RTRS_REPLY_AFTER_INVALIDATION)) {
		fault = take_reply(rtrs, rtrs_payload_of(immediate), data, size);
	} else {
		fault = "something that is no reply";
	}
	if (fault)
		ibtrs_link_violation(base->conn.link, fault);
}

/* Take an answered request's registration one step on. Returns whether it is gone. */
static bool retire(struct ibtrs_clt_rtrs *rtrs, struct ibtrs_clt_request *request)
{
	struct ibtrs_rdma_registration *registration = request->exposure.handle;

	/* Until then the device may send a write's data again. */
	if (!ibtrs_rtrs_has_completed(&rtrs->base, registration->frame))
		return false;
	if (registration->key_state == IBTRS_RDMA_KEY_VALID) {
		registration->key_state = IBTRS_RDMA_KEY_INVALIDATING;
		list_add_tail(&registration->entry, &rtrs->to_invalidate);
	}
	if (ibtrs_rdma_is_exposed(registration))
		return false;
	rtrs->base.conn.carrier->unexpose(&request->exposure, request->result_size);
	return true;
}

void ibtrs_clt_rtrs_polled(struct ibtrs_rtrs_conn *base)
{
	struct ibtrs_clt_rtrs *rtrs = ibtrs_clt_rtrs_of(&base->conn);
	struct ibtrs_clt_request *request, *next;
	LIST_HEAD(finished);

	ibtrs_clt_fail_rejected(&base->conn, &rtrs->rejected);
	spin_lock(&base->conn.lock);
	list_for_each_entry_safe(request, next, &rtrs->answered, entry) {
		if (!request->exposure.handle || retire(rtrs, request)) {
			list_move_tail(&request->entry, &finished);
			atomic_dec(&base->conn.outstanding);
		}
	}
	spin_unlock(&base->conn.lock);

	/* Without the lock, because a service may submit from its callback. */
	list_for_each_entry_safe(request, next, &finished, entry)
		ibtrs_clt_complete(request);
}
