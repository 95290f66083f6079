/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The slot table. slot_order.h has its rules, and says who has a slot in each state.
 *
 * Whoever has the slot may use its pages without the lock. A connection may also read the current
 * attempt, which changes only while the request is running.
 */
#ifndef IBTRS_SERVER_SLOT_H
#define IBTRS_SERVER_SLOT_H

#include <linux/llist.h>

#include "path.h"
#include "slot_order.h"

struct ibtrs_srv_slot {
	struct ibtrs_srv_request request;
	struct ibtrs_srv_session *session;
	struct page **chunk;		/* pages of its own that the client writes, or NULL */

	/* For whoever has the slot. */
	struct llist_node node;
	struct list_head entry;
	struct ibtrs_srv_claim claim;
	struct ibtrs_srv_account *account;
	struct ibtrs_srv_loan *loan;
	struct ibtrs_transfer transfer;
	int status;
	u32 result_size;
	bool resend;

	spinlock_t lock;		/* guards the rest; taken with interrupts off */
	struct ibtrs_slot_order order;
	u8 header[IBTRS_MAX_HEADER];
	u8 next_header[IBTRS_MAX_HEADER];
};

static inline size_t ibtrs_srv_slot_size(const struct ibtrs_srv_session *session)
{
	return ALIGN(sizeof(struct ibtrs_srv_slot) + session->listener->config.request_private_size,
		     SMP_CACHE_BYTES);
}

static inline struct ibtrs_srv_slot *ibtrs_srv_slot_at(struct ibtrs_srv_session *session,
						       unsigned int index)
{
	return session->slots + index * session->slot_size;
}

static inline void ibtrs_srv_return_loan(struct ibtrs_srv_loan **loan)
{
	if (*loan)
		(*loan)->returned(*loan);
	*loan = NULL;
}

/* slot.c */
int ibtrs_srv_slot_receive(struct ibtrs_srv_slot *slot, const struct ibtrs_srv_attempt *attempt,
			   const void *header, const void *data);
void ibtrs_srv_slot_receive_unnumbered(struct ibtrs_srv_slot *slot,
				       struct ibtrs_srv_attempt *attempt, const void *header);
void ibtrs_srv_slot_prepared(struct ibtrs_srv_slot *slot);
void ibtrs_srv_slot_fetched(struct ibtrs_srv_slot *slot);
bool ibtrs_srv_slot_is_recalled(struct ibtrs_srv_slot *slot);
void ibtrs_srv_slot_replied(struct ibtrs_srv_slot *slot);
void ibtrs_srv_slot_borrow(struct ibtrs_srv_slot *slot, struct ibtrs_srv_loan *loan);
int ibtrs_srv_slots_init(struct ibtrs_srv_session *session);
void ibtrs_srv_slots_forget(struct ibtrs_srv_session *session, const struct ibtrs_link *link);
bool ibtrs_srv_slots_orphaned(struct ibtrs_srv_session *session);
void ibtrs_srv_slots_drain(struct ibtrs_srv_session *session);

/* account.c */
bool ibtrs_srv_account_enter(struct ibtrs_srv_slot *slot);
void ibtrs_srv_account_leave(struct ibtrs_srv_slot *slot);

/* loan.c */
void ibtrs_srv_loan_read(struct ibtrs_srv_loan *loan, void *to);

/* dispatch.c */
int ibtrs_srv_dispatchers_init(struct ibtrs_srv_session *session);
void ibtrs_srv_dispatchers_flush(struct ibtrs_srv_session *session);
bool ibtrs_srv_lend_in_poll(struct ibtrs_srv_slot *slot);
void ibtrs_srv_dispatch(struct ibtrs_srv_slot *slot);
void ibtrs_srv_resume(struct ibtrs_srv_claim *claim);

#endif
