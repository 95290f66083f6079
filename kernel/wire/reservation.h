/* SPDX-License-Identifier: GPL-2.0 */
/* Persistent reservations, on the wire and in an export's record. */
#ifndef IBTRS_WIRE_RESERVATION_H
#define IBTRS_WIRE_RESERVATION_H

#include "cursor.h"

#define IBNBD_MAX_REGISTRANTS	64
#define IBNBD_PR_STATUS_SIZE	(16 + 8 * IBNBD_MAX_REGISTRANTS)

enum ibnbd_pr_action {
	IBNBD_PR_REGISTER = 1,
	IBNBD_PR_REGISTER_IGNORING_KEY,
	IBNBD_PR_RESERVE,
	IBNBD_PR_RELEASE,
	IBNBD_PR_CLEAR,
	IBNBD_PR_PREEMPT,
};

/* The numbers are those of Linux's enum pr_type. */
enum ibnbd_pr_type {
	IBNBD_PR_NONE,
	IBNBD_PR_WRITE_EXCLUSIVE,
	IBNBD_PR_EXCLUSIVE_ACCESS,
	IBNBD_PR_WRITE_EXCLUSIVE_REG_ONLY,
	IBNBD_PR_EXCLUSIVE_ACCESS_REG_ONLY,
	IBNBD_PR_WRITE_EXCLUSIVE_ALL_REGS,
	IBNBD_PR_EXCLUSIVE_ACCESS_ALL_REGS,
	IBNBD_NR_PR_TYPES
};

struct ibnbd_pr_change {
	__u16 action;
	__u16 type;
	__u64 key;			/* the caller's */
	__u64 other_key;		/* its new one, or the one to preempt */
};

/* What a client is told. It names no host. */
struct ibnbd_pr_status {
	__u32 generation;
	__u16 type;
	__u16 count;
	__u64 holder_key;		/* 0 if there is no single holder */
	__u64 keys[IBNBD_MAX_REGISTRANTS];
};

struct ibnbd_registrant {
	__u64 host;
	__u64 key;
};

struct ibnbd_reservations {
	__u32 generation;
	__u16 type;
	__u16 count;
	__u64 holder;			/* a host, or 0 if there is no single holder */
	struct ibnbd_registrant registrants[IBNBD_MAX_REGISTRANTS];
};

static inline void ibnbd_put_pr_change(struct ibtrs_cursor *out,
				       const struct ibnbd_pr_change *change)
{
	ibtrs_put16(out, change->action);
	ibtrs_put16(out, change->type);
	ibtrs_put64(out, change->key);
	ibtrs_put64(out, change->other_key);
}

static inline bool ibnbd_get_pr_change(struct ibtrs_cursor *in, struct ibnbd_pr_change *change)
{
	change->action = ibtrs_get16(in);
	change->type = ibtrs_get16(in);
	change->key = ibtrs_get64(in);
	change->other_key = ibtrs_get64(in);
	return !in->overrun && change->type < IBNBD_NR_PR_TYPES;
}

static inline void ibnbd_put_pr_status(struct ibtrs_cursor *out,
				       const struct ibnbd_pr_status *status)
{
	unsigned int i;

	ibtrs_put32(out, status->generation);
	ibtrs_put16(out, status->type);
	ibtrs_put16(out, status->count);
	ibtrs_put64(out, status->holder_key);
	for (i = 0; i < IBNBD_MAX_REGISTRANTS; i++)
		ibtrs_put64(out, status->keys[i]);
}

static inline bool ibnbd_get_pr_status(struct ibtrs_cursor *in, struct ibnbd_pr_status *status)
{
	unsigned int i;

	status->generation = ibtrs_get32(in);
	status->type = ibtrs_get16(in);
	status->count = ibtrs_get16(in);
	status->holder_key = ibtrs_get64(in);
	for (i = 0; i < IBNBD_MAX_REGISTRANTS; i++)
		status->keys[i] = ibtrs_get64(in);
	return !in->overrun && status->type < IBNBD_NR_PR_TYPES &&
	       status->count <= IBNBD_MAX_REGISTRANTS;
}

static inline void ibnbd_put_reservations(struct ibtrs_cursor *out,
					  const struct ibnbd_reservations *all)
{
	unsigned int i;

	ibtrs_put32(out, all->generation);
	ibtrs_put16(out, all->type);
	ibtrs_put16(out, all->count);
	ibtrs_put64(out, all->holder);
	for (i = 0; i < all->count; i++) {
		ibtrs_put64(out, all->registrants[i].host);
		ibtrs_put64(out, all->registrants[i].key);
	}
}

static inline bool ibnbd_get_reservations(struct ibtrs_cursor *in, struct ibnbd_reservations *all)
{
	unsigned int i;

	all->generation = ibtrs_get32(in);
	all->type = ibtrs_get16(in);
	all->count = ibtrs_get16(in);
	all->holder = ibtrs_get64(in);
	if (all->type >= IBNBD_NR_PR_TYPES || all->count > IBNBD_MAX_REGISTRANTS)
		return false;
	for (i = 0; i < all->count; i++) {
		all->registrants[i].host = ibtrs_get64(in);
		all->registrants[i].key = ibtrs_get64(in);
	}
	return !in->overrun;
}

#endif
