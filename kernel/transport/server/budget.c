// SPDX-License-Identifier: GPL-2.0
/*
 * The memory that clients can make a server set aside: rings, slot tables, reserves and chunks. All
 * of it counts against one budget, and against the share of the address that caused it. The pool
 * of pages for data has a limit of its own.
 */
#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "budget.h"
#include "session.h"

#define USUAL_SHARE ((u64)SZ_2G)

struct ibtrs_srv_share {
	struct list_head entry;
	union ibtrs_addr addr;
	u64 bytes;
};

/* Guards the shares, every charge, and the total. It is taken last. */
static DEFINE_MUTEX(budget_mutex);
static LIST_HEAD(shares);
static u64 total;

u64 ibtrs_srv_budget(void)
{
	return (u64)ibtrs_srv_params.memory_limit_mb.value * SZ_1M ?:
	       (u64)totalram_pages() * PAGE_SIZE / 2;
}

u64 ibtrs_srv_share_limit(void)
{
	return (u64)ibtrs_srv_params.address_limit_mb.value * SZ_1M ?:
	       min(USUAL_SHARE, ibtrs_srv_budget() / 4 * 3);
}

u64 ibtrs_srv_budget_used(void)
{
	u64 used;

	mutex_lock(&budget_mutex);
	used = total;
	mutex_unlock(&budget_mutex);
	return used;
}

static struct ibtrs_srv_share *find_or_add_share(const union ibtrs_addr *addr)
{
	struct ibtrs_srv_share *share;
	union ibtrs_addr plain;

	addr = ibtrs_addr_plain(addr, &plain);
	list_for_each_entry(share, &shares, entry) {
		if (ibtrs_addr_equal(&share->addr, addr))
			return share;
	}
	share = kzalloc(sizeof(*share), GFP_KERNEL);
	if (share) {
		share->addr = *addr;
		list_add(&share->entry, &shares);
	}
	return share;
}

static void drop_if_empty(struct ibtrs_srv_share *share)
{
	if (share && !share->bytes) {
		list_del(&share->entry);
		kfree(share);
	}
}

static bool exceeds(u64 bytes, u64 limit, bool for_known_session)
{
	return bytes > (for_known_session ? limit : limit - limit / 8);
}

/*
 * Add to a charge, which stays with the address that it was first made to. The last eighth of each
 * limit is kept from newcomers, so that they cannot keep a session from reconnecting.
 */
enum ibtrs_verdict ibtrs_srv_charge(struct ibtrs_srv_charge *charge, const union ibtrs_addr *addr,
				    u64 bytes, bool for_known_session)
{
	enum ibtrs_verdict verdict = IBTRS_ACCEPTED;
	struct ibtrs_srv_share *share;

	mutex_lock(&budget_mutex);
	share = charge->share ?: find_or_add_share(addr);
	if (!share)
		verdict = IBTRS_TRY_AGAIN;
	else if (exceeds(share->bytes + bytes, ibtrs_srv_share_limit(), for_known_session))
		verdict = IBTRS_SHARE_USED_UP;
	else if (exceeds(total + bytes, ibtrs_srv_budget(), for_known_session))
		verdict = IBTRS_BUDGET_USED_UP;

	if (verdict == IBTRS_ACCEPTED) {
		charge->share = share;
		charge->bytes += bytes;
		share->bytes += bytes;
		total += bytes;
	}
	drop_if_empty(share);
	mutex_unlock(&budget_mutex);
	return verdict;
}

void ibtrs_srv_refund(struct ibtrs_srv_charge *charge)
{
	mutex_lock(&budget_mutex);
	if (charge->share)
		charge->share->bytes -= charge->bytes;
	total -= charge->bytes;
	drop_if_empty(charge->share);
	*charge = (struct ibtrs_srv_charge){};
	mutex_unlock(&budget_mutex);
}
