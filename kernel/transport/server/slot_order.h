/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The rules of one slot, which make a write run once however often and on whichever paths it
 * arrives. This file is pure, and also compiles in user space.
 *
 * A slot works on one attempt at a time, and remembers the newest one that has arrived meanwhile.
 *
 *   IDLE       nothing to do
 *   PREPARING  a registered write waits for pages; the dispatcher has it
 *   FETCHING   its data is being read from the client; its connection has it
 *   RUNNING    the request has claimed the slot; the dispatcher or the service has it
 *   REPLYING   its data and its reply are being sent; its connection has it
 *
 * A service that lends its pages has a registered write RUNNING first and FETCHING afterwards.
 */
#ifndef IBTRS_SERVER_SLOT_ORDER_H
#define IBTRS_SERVER_SLOT_ORDER_H

#include "wire/records.h"

struct ibtrs_conn;

enum ibtrs_srv_slot_state {
	IBTRS_SRV_IDLE,
	IBTRS_SRV_PREPARING,
	IBTRS_SRV_FETCHING,
	IBTRS_SRV_RUNNING,
	IBTRS_SRV_REPLYING,
};

struct ibtrs_srv_attempt {
	struct ibtrs_conn *conn;	/* where it waits for its reply, or NULL */
	struct ibtrs_request wire;
};

struct ibtrs_slot_order {
	enum ibtrs_srv_slot_state state;
	__u32 newest_attempt;
	__u64 newest_sequence;
	__u64 written_sequence;		/* of the last write that ran */
	int written_status;
	struct ibtrs_srv_attempt now;
	struct ibtrs_srv_attempt next;
};

enum ibtrs_slot_arrival {
	IBTRS_SLOT_STALE,		/* it is dropped */
	IBTRS_SLOT_BEGINS,		/* it is the current attempt, and is to be begun */
	IBTRS_SLOT_JOINS,		/* it gets the result of the run that is under way */
	IBTRS_SLOT_DIFFERS,		/* from that run, which breaks the protocol */
	IBTRS_SLOT_WAITS,		/* it is the next attempt */
};

/* What the caller must do. The slot is already in the state that goes with it. */
enum ibtrs_slot_step {
	IBTRS_SLOT_DISPATCH,		/* to get its pages, or to run */
	IBTRS_SLOT_FETCH,
	IBTRS_SLOT_REPLY,
	IBTRS_SLOT_REPEAT_REPLY,	/* with written_status */
	IBTRS_SLOT_ASK_FOR_DATA,	/* an inline write has lost it, and must come again */
	IBTRS_SLOT_MOVE_ON,		/* nobody waits for this attempt any more */
};

/* Whether a connection has the slot. */
static inline bool ibtrs_slot_is_held(const struct ibtrs_slot_order *slot)
{
	return slot->state == IBTRS_SRV_FETCHING || slot->state == IBTRS_SRV_REPLYING;
}

/* Whether the current attempt is the one to answer, and can be. */
static inline bool ibtrs_slot_is_wanted(const struct ibtrs_slot_order *slot)
{
	return slot->now.conn && slot->now.wire.sequence == slot->newest_sequence &&
	       slot->now.wire.attempt == slot->newest_attempt;
}

/* Whether a connection has the slot only to send a reply, for which nobody waits there any more. */
static inline bool ibtrs_slot_is_recalled(const struct ibtrs_slot_order *slot)
{
	return slot->state == IBTRS_SRV_REPLYING && !slot->now.wire.registered &&
	       !ibtrs_slot_is_wanted(slot);
}

static inline enum ibtrs_slot_step ibtrs_slot_enter(struct ibtrs_slot_order *slot,
						    enum ibtrs_srv_slot_state state,
						    enum ibtrs_slot_step step)
{
	slot->state = state;
	return step;
}

/* @displaced gets the connection of an attempt that will now never be answered, or NULL. */
static inline enum ibtrs_slot_arrival ibtrs_slot_arrive(struct ibtrs_slot_order *slot,
							const struct ibtrs_srv_attempt *attempt,
							struct ibtrs_conn **displaced)
{
	const struct ibtrs_request *now = &slot->now.wire, *wire = &attempt->wire;

	*displaced = NULL;
	if (wire->sequence < slot->newest_sequence ||
	    (wire->sequence == slot->newest_sequence && wire->attempt <= slot->newest_attempt))
		return IBTRS_SLOT_STALE;
	slot->newest_sequence = wire->sequence;
	slot->newest_attempt = wire->attempt;

	if (slot->state == IBTRS_SRV_IDLE) {
		slot->now = *attempt;
		return IBTRS_SLOT_BEGINS;
	}
	if (slot->state != IBTRS_SRV_RUNNING || wire->sequence != now->sequence) {
		*displaced = slot->next.conn;
		slot->next = *attempt;
		return IBTRS_SLOT_WAITS;
	}
	if (wire->op != now->op || wire->size != now->size)
		return IBTRS_SLOT_DIFFERS;
	*displaced = slot->now.conn;
	slot->now = *attempt;
	return IBTRS_SLOT_JOINS;
}

/* Start on the current attempt. @has_data says that a write's data is already here. */
static inline enum ibtrs_slot_step ibtrs_slot_begin(struct ibtrs_slot_order *slot, bool has_data,
						    bool lends)
{
	const struct ibtrs_request *wire = &slot->now.wire;
	bool write = wire->op == IBTRS_OP_WRITE;

	if (wire->op == IBTRS_OP_CANCEL)
		return ibtrs_slot_enter(slot, IBTRS_SRV_REPLYING, IBTRS_SLOT_REPLY);
	if (write && wire->sequence == slot->written_sequence)
		return ibtrs_slot_enter(slot, IBTRS_SRV_REPLYING, IBTRS_SLOT_REPEAT_REPLY);
	if (!write || !wire->size || has_data || (wire->registered && lends))
		return ibtrs_slot_enter(slot, IBTRS_SRV_RUNNING, IBTRS_SLOT_DISPATCH);
	if (wire->registered)
		return ibtrs_slot_enter(slot, IBTRS_SRV_PREPARING, IBTRS_SLOT_DISPATCH);
	return ibtrs_slot_enter(slot, IBTRS_SRV_REPLYING, IBTRS_SLOT_ASK_FOR_DATA);
}

/* A write whose data is still the client's has pages to take it. */
static inline enum ibtrs_slot_step ibtrs_slot_prepared(struct ibtrs_slot_order *slot)
{
	if (!ibtrs_slot_is_wanted(slot))
		return IBTRS_SLOT_MOVE_ON;
	/* An inline attempt may have joined a registered one. */
	if (!slot->now.wire.registered)
		return ibtrs_slot_enter(slot, IBTRS_SRV_REPLYING, IBTRS_SLOT_ASK_FOR_DATA);
	return ibtrs_slot_enter(slot, IBTRS_SRV_FETCHING, IBTRS_SLOT_FETCH);
}

/* It has all its data, and claims the slot unless the client has given this attempt up. */
static inline enum ibtrs_slot_step ibtrs_slot_fetched(struct ibtrs_slot_order *slot)
{
	if (!ibtrs_slot_is_wanted(slot))
		return IBTRS_SLOT_MOVE_ON;
	return ibtrs_slot_enter(slot, IBTRS_SRV_RUNNING, IBTRS_SLOT_DISPATCH);
}

/* The service has responded, or a write's data has reached the pages that it lent. */
static inline enum ibtrs_slot_step ibtrs_slot_ended(struct ibtrs_slot_order *slot, int status)
{
	if (slot->now.wire.op == IBTRS_OP_WRITE) {
		slot->written_sequence = slot->now.wire.sequence;
		slot->written_status = status;
	}
	if (!ibtrs_slot_is_wanted(slot))
		return IBTRS_SLOT_MOVE_ON;
	return ibtrs_slot_enter(slot, IBTRS_SRV_REPLYING, IBTRS_SLOT_REPLY);
}

/* Be done with the current attempt. Returns whether another is now to be begun. */
static inline bool ibtrs_slot_move_on(struct ibtrs_slot_order *slot)
{
	slot->state = IBTRS_SRV_IDLE;
	slot->now.conn = NULL;
	if (!slot->next.conn)
		return false;
	slot->now = slot->next;
	slot->next.conn = NULL;
	return true;
}

#endif
