// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>
#include <linux/highmem.h>
#include <linux/slab.h>

#include "slot.h"
#include "trace.h"

/* An inline write's data, copied out of its frame. */
struct inline_data {
	struct list_head pages;
	bool from_reserve;
};

static void let_go(struct ibtrs_conn **conn)
{
	if (*conn)
		atomic_dec(&(*conn)->outstanding);
	*conn = NULL;
}

/* For a step that the slot's connection takes. @status and @size are those of a plain reply. */
static void hand_to_conn(struct ibtrs_srv_slot *slot, enum ibtrs_slot_step step, int status,
			 u32 size)
{
	struct ibtrs_conn *conn = slot->order.now.conn;

	if (unlikely(step == IBTRS_SLOT_REPEAT_REPLY)) {
		ibtrs_link_count(conn->link, IBTRS_STAT_DUPLICATES, 1);
		status = slot->order.written_status;
	}
	slot->status = status;
	slot->result_size = size;
	slot->resend = step == IBTRS_SLOT_ASK_FOR_DATA;
	slot->session->protocol->take(conn, slot);
}

static void lend_chunk(struct ibtrs_srv_slot *slot)
{
	unsigned int i;

	for (i = 0; i < DIV_ROUND_UP(slot->request.size, PAGE_SIZE); i++)
		list_add_tail(&slot->chunk[i]->lru, &slot->request.pages);
}

/* Start on the current attempt. Returns whether the caller is to dispatch the slot. */
static bool begin(struct ibtrs_srv_slot *slot, const void *header, struct inline_data *copy)
{
	const struct ibtrs_request *wire = &slot->order.now.wire;
	bool copied = copy && !list_empty(&copy->pages);
	enum ibtrs_slot_step step;

	slot->request.dir = wire->op == IBTRS_OP_WRITE ? IBTRS_WRITE : IBTRS_READ;
	slot->request.size = wire->size;
	slot->request.header_size = wire->header_size;
	memcpy(slot->header, header, wire->header_size);

	step = ibtrs_slot_begin(&slot->order, copied || slot->chunk,
				ibtrs_srv_lends(slot->session));
	if (unlikely(step != IBTRS_SLOT_DISPATCH)) {
		hand_to_conn(slot, step, 0, 0);
		return false;
	}
	if (slot->chunk) {
		lend_chunk(slot);
	} else if (copied) {
		list_splice_init(&copy->pages, &slot->request.pages);
		slot->claim.from_reserve = copy->from_reserve;
	}
	return true;
}

/* Be done with the current attempt, whether or not it was answered. */
static void move_on(struct ibtrs_srv_slot *slot)
{
	struct ibtrs_srv_session *session = slot->session;

	if (slot->chunk)
		INIT_LIST_HEAD(&slot->request.pages);
	ibtrs_srv_pages_put(&session->reserve, &slot->request.pages, slot->claim.from_reserve);
	if (slot->account)
		ibtrs_srv_account_leave(slot);
	ibtrs_srv_return_loan(&slot->loan);
	let_go(&slot->order.now.conn);
	if (unlikely(ibtrs_slot_move_on(&slot->order))) {
		if (begin(slot, slot->next_header, NULL))
			ibtrs_srv_dispatch(slot);
	} else if (unlikely(READ_ONCE(session->ending))) {
		wake_up(&session->slot_idle);
	}
}

static void take_step(struct ibtrs_srv_slot *slot, enum ibtrs_slot_step step, int status, u32 size)
{
	if (unlikely(step == IBTRS_SLOT_MOVE_ON))
		move_on(slot);
	else if (step == IBTRS_SLOT_DISPATCH)
		ibtrs_srv_dispatch(slot);
	else
		hand_to_conn(slot, step, status, size);
}

/* It will not be answered, so a client that is still waiting there must be made to move. */
static void supersede(const struct ibtrs_srv_attempt *attempt)
{
	if (attempt->conn)
		ibtrs_link_fail(attempt->conn->link, -ECONNRESET,
				"the client has moved its requests to another path");
}

/* Returns a negative errno, or else what begin() does. */
static int arrive(struct ibtrs_srv_slot *slot, const struct ibtrs_srv_attempt *attempt,
		  const void *header, struct inline_data *copy)
{
	struct ibtrs_link *link = attempt->conn->link;
	enum ibtrs_slot_arrival arrival;
	struct ibtrs_conn *displaced;

	arrival = ibtrs_slot_arrive(&slot->order, attempt, &displaced);
	if (unlikely(arrival == IBTRS_SLOT_DIFFERS))
		return ibtrs_link_violation(link, "a repeated request differs from the first");
	if (likely(arrival != IBTRS_SLOT_STALE))
		atomic_inc(&attempt->conn->outstanding);
	if (likely(arrival == IBTRS_SLOT_BEGINS))
		return begin(slot, header, copy);

	let_go(&displaced);
	if (arrival != IBTRS_SLOT_WAITS) {
		ibtrs_link_count(link, IBTRS_STAT_DUPLICATES, 1);
		return 0;
	}
	memcpy(slot->next_header, header, attempt->wire.header_size);
	/*
	 * A client may move an inline request off a link that it keeps. If it has moved another, it
	 * has left that link, and only its end frees the pages that it is moving.
	 */
	if (ibtrs_slot_is_recalled(&slot->order) && slot->session->protocol->recall)
		slot->session->protocol->recall(slot->order.now.conn);
	else if (ibtrs_slot_is_held(&slot->order))
		supersede(&slot->order.now);
	return 0;
}

static void copy_in(struct ibtrs_srv_reserve *reserve, struct inline_data *copy, const void *data,
		    size_t size)
{
	struct ibtrs_srv_claim claim = { &copy->pages, DIV_ROUND_UP(size, PAGE_SIZE) };
	struct page *page;

	if (!ibtrs_srv_pages_get(reserve, &claim, false))
		return;
	copy->from_reserve = claim.from_reserve;
	ibtrs_srv_pages_prepare(reserve, &copy->pages, false);
	list_for_each_entry(page, &copy->pages, lru) {
		size_t part = min(size, PAGE_SIZE);

		memcpy_to_page(page, 0, data, part);
		data += part;
		size -= part;
	}
}

/* From a poll, with all that needs no lock checked. @data is an inline write's, or NULL. */
int ibtrs_srv_slot_receive(struct ibtrs_srv_slot *slot, const struct ibtrs_srv_attempt *attempt,
			   const void *header, const void *data)
{
	struct ibtrs_srv_reserve *reserve = &slot->session->reserve;
	struct inline_data copy = { LIST_HEAD_INIT(copy.pages) };
	unsigned long flags;
	int begun;

	trace_ibtrs_srv_request(slot->session, &attempt->wire, 0);
	if (data)
		copy_in(reserve, &copy, data, attempt->wire.size);
	spin_lock_irqsave(&slot->lock, flags);
	begun = arrive(slot, attempt, header, &copy);
	spin_unlock_irqrestore(&slot->lock, flags);
	if (begun > 0 && !ibtrs_srv_lend_in_poll(slot))
		ibtrs_srv_dispatch(slot);
	if (unlikely(!list_empty(&copy.pages)))
		ibtrs_srv_pages_put(reserve, &copy.pages, copy.from_reserve);
	return min(begun, 0);
}

static bool repeats(const struct ibtrs_srv_slot *slot, const struct ibtrs_request *new,
		    const void *header)
{
	const struct ibtrs_request *now = &slot->order.now.wire;

	return slot->order.state != IBTRS_SRV_IDLE &&
	       now->sequence == slot->order.newest_sequence &&
	       new->op == now->op && new->size == now->size &&
	       new->header_size == now->header_size &&
	       !memcmp(header, slot->header, new->header_size);
}

/* For a protocol without sequences: it is a further attempt if it is what the slot is busy with. */
void ibtrs_srv_slot_receive_unnumbered(struct ibtrs_srv_slot *slot,
				       struct ibtrs_srv_attempt *attempt, const void *header)
{
	unsigned long flags;
	bool repeat;

	spin_lock_irqsave(&slot->lock, flags);
	repeat = repeats(slot, &attempt->wire, header);
	attempt->wire.sequence = slot->order.newest_sequence + !repeat;
	attempt->wire.attempt = repeat ? slot->order.newest_attempt + 1 : 1;
	trace_ibtrs_srv_request(slot->session, &attempt->wire, 0);
	supersede(&slot->order.now);
	supersede(&slot->order.next);
	if (arrive(slot, attempt, header, NULL) > 0)
		ibtrs_srv_dispatch(slot);
	spin_unlock_irqrestore(&slot->lock, flags);
}

/* A registered write has its pages. */
void ibtrs_srv_slot_prepared(struct ibtrs_srv_slot *slot)
{
	unsigned long flags;

	spin_lock_irqsave(&slot->lock, flags);
	take_step(slot, ibtrs_slot_prepared(&slot->order), 0, 0);
	spin_unlock_irqrestore(&slot->lock, flags);
}

static void conclude(struct ibtrs_srv_slot *slot, int err, u32 size)
{
	bool write = slot->request.dir == IBTRS_WRITE;

	trace_ibtrs_srv_respond(slot->session, &slot->order.now.wire, err);
	take_step(slot, ibtrs_slot_ended(&slot->order, err), err,
		  write || err ? 0 : min(size, slot->request.size));
}

/* A registered write has all its data. */
void ibtrs_srv_slot_fetched(struct ibtrs_srv_slot *slot)
{
	unsigned long flags;

	spin_lock_irqsave(&slot->lock, flags);
	if (slot->loan) {
		ibtrs_srv_return_loan(&slot->loan);
		conclude(slot, 0, 0);
	} else {
		take_step(slot, ibtrs_slot_fetched(&slot->order), 0, 0);
	}
	spin_unlock_irqrestore(&slot->lock, flags);
}

/* For a running read, or a running write whose data is still the client's. */
void ibtrs_srv_slot_borrow(struct ibtrs_srv_slot *slot, struct ibtrs_srv_loan *loan)
{
	unsigned long flags;

	spin_lock_irqsave(&slot->lock, flags);
	slot->loan = loan;
	if (slot->request.dir == IBTRS_READ)
		conclude(slot, 0, slot->request.size);
	else
		take_step(slot, ibtrs_slot_prepared(&slot->order), 0, 0);
	spin_unlock_irqrestore(&slot->lock, flags);
}

/**
 * ibtrs_srv_respond() - end a request
 * @request: the request, which the service must not touch afterwards
 * @err: 0 or a negative errno. One that the wire does not know arrives as -EIO.
 * @size: how much a successful read has put in its pages
 *
 * Context: any.
 */
void ibtrs_srv_respond(struct ibtrs_srv_request *request, int err, u32 size)
{
	struct ibtrs_srv_slot *slot = container_of(request, struct ibtrs_srv_slot, request);
	unsigned long flags;

	spin_lock_irqsave(&slot->lock, flags);
	conclude(slot, err, size);
	spin_unlock_irqrestore(&slot->lock, flags);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_respond);

/* For the connection that has the slot. Once true, it stays so. */
bool ibtrs_srv_slot_is_recalled(struct ibtrs_srv_slot *slot)
{
	unsigned long flags;
	bool recalled;

	spin_lock_irqsave(&slot->lock, flags);
	recalled = ibtrs_slot_is_recalled(&slot->order);
	spin_unlock_irqrestore(&slot->lock, flags);
	return recalled;
}

/* Called before the reply is posted, so that the client cannot reuse the slot too early. */
void ibtrs_srv_slot_replied(struct ibtrs_srv_slot *slot)
{
	unsigned long flags;

	spin_lock_irqsave(&slot->lock, flags);
	move_on(slot);
	spin_unlock_irqrestore(&slot->lock, flags);
}

/* After an error the session must still be released. */
int ibtrs_srv_slots_init(struct ibtrs_srv_session *session)
{
	unsigned int nr_slots = IBTRS_RESERVED_SLOTS + session->hello.terms.queue_depth;

	session->slot_size = ibtrs_srv_slot_size(session);
	session->slots = kvcalloc(nr_slots, session->slot_size, GFP_KERNEL);
	if (!session->slots)
		return -ENOMEM;

	for (; session->nr_slots < nr_slots; session->nr_slots++) {
		struct ibtrs_srv_slot *slot = ibtrs_srv_slot_at(session, session->nr_slots);

		slot->session = session;
		slot->request.header = slot->header;
		slot->request.priv = slot + 1;
		INIT_LIST_HEAD(&slot->request.pages);
		slot->claim.pages = &slot->request.pages;
		spin_lock_init(&slot->lock);
	}
	return ibtrs_srv_dispatchers_init(session);
}

static bool came_over(const struct ibtrs_srv_attempt *attempt, const struct ibtrs_link *link)
{
	return attempt->conn && attempt->conn->link == link;
}

/* @link's connections have let go of everything. What is running carries on without them. */
void ibtrs_srv_slots_forget(struct ibtrs_srv_session *session, const struct ibtrs_link *link)
{
	unsigned int i;

	for (i = 0; i < session->nr_slots; i++) {
		struct ibtrs_srv_slot *slot = ibtrs_srv_slot_at(session, i);

		spin_lock_irq(&slot->lock);
		if (came_over(&slot->order.next, link))
			let_go(&slot->order.next.conn);
		if (came_over(&slot->order.now, link)) {
			let_go(&slot->order.now.conn);
			if (ibtrs_slot_is_held(&slot->order))
				move_on(slot);
		}
		spin_unlock_irq(&slot->lock);
	}
}

static bool is_awaited(const struct ibtrs_srv_attempt *attempt)
{
	return attempt->conn && !ibtrs_link_failed(attempt->conn->link) &&
	       !ibtrs_link_is_quiet(attempt->conn->link);
}

/* Whether a request that its client may have given up is with the service, or waits for it. */
bool ibtrs_srv_slots_orphaned(struct ibtrs_srv_session *session)
{
	bool found = false;
	unsigned int i;

	for (i = 0; !found && i < session->nr_slots; i++) {
		struct ibtrs_srv_slot *slot = ibtrs_srv_slot_at(session, i);

		spin_lock_irq(&slot->lock);
		found = slot->order.state != IBTRS_SRV_IDLE && !ibtrs_slot_is_held(&slot->order) &&
			!is_awaited(&slot->order.now);
		spin_unlock_irq(&slot->lock);
	}
	return found;
}

static bool is_idle(struct ibtrs_srv_slot *slot)
{
	bool idle;

	spin_lock_irq(&slot->lock);
	idle = slot->order.state == IBTRS_SRV_IDLE;
	spin_unlock_irq(&slot->lock);
	return idle;
}

/* For a session that is ending, and so has no path. It waits as long as the service takes. */
void ibtrs_srv_slots_drain(struct ibtrs_srv_session *session)
{
	unsigned int i;

	for (i = 0; i < session->nr_slots; i++)
		wait_event_idle(session->slot_idle, is_idle(ibtrs_srv_slot_at(session, i)));
	ibtrs_srv_dispatchers_flush(session);
}
