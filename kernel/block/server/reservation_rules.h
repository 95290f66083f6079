/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a change does to an export's persistent reservations, and what they let a host do. The rules
 * are SCSI's as LIO has them, with a host in place of an initiator port. This file is pure, and
 * also compiles in user space.
 */
#ifndef IBNBD_RESERVATION_RULES_H
#define IBNBD_RESERVATION_RULES_H

#include "wire/reservation.h"

#define IBNBD_PR_CONFLICT (-EBADE)

enum ibnbd_pr_rights {
	IBNBD_MAY_NOTHING,
	IBNBD_MAY_READ,
	IBNBD_MAY_WRITE,
};

static inline bool ibnbd_pr_all_hold(__u16 type)
{
	return type == IBNBD_PR_WRITE_EXCLUSIVE_ALL_REGS ||
	       type == IBNBD_PR_EXCLUSIVE_ACCESS_ALL_REGS;
}

/* Its index, or the count if @host is not registered. */
static inline unsigned int ibnbd_pr_find(const struct ibnbd_reservations *all, __u64 host)
{
	unsigned int i = 0;

	while (i < all->count && all->registrants[i].host != host)
		i++;
	return i;
}

/* 0 if @host is not registered. */
static inline __u64 ibnbd_pr_key_of(const struct ibnbd_reservations *all, __u64 host)
{
	unsigned int i = ibnbd_pr_find(all, host);

	return i < all->count ? all->registrants[i].key : 0;
}

static inline bool ibnbd_pr_holds(const struct ibnbd_reservations *all, __u64 host)
{
	return ibnbd_pr_key_of(all, host) && (all->holder == host || ibnbd_pr_all_hold(all->type));
}

static inline enum ibnbd_pr_rights ibnbd_pr_rights_of(const struct ibnbd_reservations *all,
						      __u64 host)
{
	bool admits_registrants = all->type >= IBNBD_PR_WRITE_EXCLUSIVE_REG_ONLY;
	bool bars_only_writes = all->type == IBNBD_PR_WRITE_EXCLUSIVE ||
				all->type == IBNBD_PR_WRITE_EXCLUSIVE_REG_ONLY ||
				all->type == IBNBD_PR_WRITE_EXCLUSIVE_ALL_REGS;

	if (!all->type || ibnbd_pr_holds(all, host) ||
	    (admits_registrants && ibnbd_pr_key_of(all, host)))
		return IBNBD_MAY_WRITE;
	return bars_only_writes ? IBNBD_MAY_READ : IBNBD_MAY_NOTHING;
}

static inline void ibnbd_pr_grant(struct ibnbd_reservations *all, __u64 host, __u16 type)
{
	all->type = type;
	all->holder = type && !ibnbd_pr_all_hold(type) ? host : 0;
}

/* The reservation goes with its last holder. */
static inline void ibnbd_pr_unregister(struct ibnbd_reservations *all, unsigned int index)
{
	struct ibnbd_registrant *gone = &all->registrants[index];

	if (gone->host == all->holder || all->count == 1)
		ibnbd_pr_grant(all, 0, IBNBD_PR_NONE);
	memmove(gone, gone + 1, (--all->count - index) * sizeof(*gone));
}

/* Those with @key, or all if that is 0, except for the host @spared. Returns how many. */
static inline unsigned int ibnbd_pr_unregister_all(struct ibnbd_reservations *all, __u64 key,
						   __u64 spared)
{
	unsigned int i, before = all->count;

	for (i = before; i--;) {
		if ((!key || all->registrants[i].key == key) && all->registrants[i].host != spared)
			ibnbd_pr_unregister(all, i);
	}
	return before - all->count;
}

static inline int ibnbd_pr_register(struct ibnbd_reservations *all, __u64 host, __u64 key)
{
	unsigned int i = ibnbd_pr_find(all, host);

	if (i == all->count && !key)
		return 0;
	if (i == IBNBD_MAX_REGISTRANTS)
		return -ENOSPC;
	if (i == all->count)
		all->registrants[all->count++].host = host;
	if (key)
		all->registrants[i].key = key;
	else
		ibnbd_pr_unregister(all, i);
	all->generation++;
	return 0;
}

static inline int ibnbd_pr_reserve(struct ibnbd_reservations *all, __u64 host, __u16 type)
{
	if (!type)
		return -EINVAL;
	if (all->type && (all->type != type || !ibnbd_pr_holds(all, host)))
		return IBNBD_PR_CONFLICT;
	ibnbd_pr_grant(all, host, type);
	return 0;
}

static inline int ibnbd_pr_release(struct ibnbd_reservations *all, __u64 host, __u16 type)
{
	if (!ibnbd_pr_holds(all, host))
		return 0;
	if (all->type != type)
		return IBNBD_PR_CONFLICT;
	ibnbd_pr_grant(all, 0, IBNBD_PR_NONE);
	return 0;
}

/* The holder's key, which is 0 if all hold it, takes the reservation. Any other only removes. */
static inline int ibnbd_pr_preempt(struct ibnbd_reservations *all, __u64 host, __u64 victim,
				   __u16 type)
{
	bool takes = all->type && victim == ibnbd_pr_key_of(all, all->holder);

	if (takes ? !type : !victim)
		return -EINVAL;
	if (!ibnbd_pr_unregister_all(all, victim, takes ? host : 0) && !takes)
		return IBNBD_PR_CONFLICT;
	if (takes)
		ibnbd_pr_grant(all, host, type);
	all->generation++;
	return 0;
}

/* @host is not 0. After an error nothing has changed. */
static inline int ibnbd_pr_apply(struct ibnbd_reservations *all, __u64 host,
				 const struct ibnbd_pr_change *change)
{
	__u64 key = ibnbd_pr_key_of(all, host);

	if (change->action == IBNBD_PR_REGISTER_IGNORING_KEY ||
	    (change->action == IBNBD_PR_REGISTER && change->key == key))
		return ibnbd_pr_register(all, host, change->other_key);
	if (!key || change->key != key)
		return IBNBD_PR_CONFLICT;

	switch (change->action) {
	case IBNBD_PR_RESERVE:
		return ibnbd_pr_reserve(all, host, change->type);
	case IBNBD_PR_RELEASE:
		return ibnbd_pr_release(all, host, change->type);
	case IBNBD_PR_CLEAR:
		ibnbd_pr_unregister_all(all, 0, 0);
		all->generation++;
		return 0;
	case IBNBD_PR_PREEMPT:
		return ibnbd_pr_preempt(all, host, change->other_key, change->type);
	default:
		return -EOPNOTSUPP;
	}
}

static inline void ibnbd_pr_describe(const struct ibnbd_reservations *all,
				     struct ibnbd_pr_status *status)
{
	unsigned int i;

	status->generation = all->generation;
	status->type = all->type;
	status->count = all->count;
	status->holder_key = ibnbd_pr_key_of(all, all->holder);
	for (i = 0; i < IBNBD_MAX_REGISTRANTS; i++)
		status->keys[i] = i < all->count ? all->registrants[i].key : 0;
}

#endif
