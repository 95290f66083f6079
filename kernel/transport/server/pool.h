/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Pages for the data of requests. They come from a server-wide pool with a limit, and when that is
 * used up from the session's reserve: its right to one largest request beyond the limit. So every
 * session makes progress whatever the others hold, and an idle one holds no page. A mempool stands
 * behind all reserves, for when the host itself has no memory. Only then can sessions that have
 * stalled hold up others, and it takes four of them.
 */
#ifndef IBTRS_SERVER_POOL_H
#define IBTRS_SERVER_POOL_H

#include <linux/list.h>
#include <linux/mm_types.h>
#include <linux/spinlock.h>
#include <linux/timer.h>

/* A wish for pages, which are linked through their lru member. */
struct ibtrs_srv_claim {
	struct list_head *pages;
	unsigned int count;
	bool from_reserve;
	struct list_head entry;
};

struct ibtrs_srv_reserve {
	unsigned long owner;		/* marks pages that hold nothing of another session */
	void (*granted)(struct ibtrs_srv_claim *claim);

	spinlock_t lock;		/* guards the rest; taken with interrupts off */
	unsigned int count;		/* of the pages that it may still take */
	struct list_head waiting;
	struct timer_list retry;	/* for a claim that the mempool could not meet */
};

int ibtrs_srv_pool_init(void);
void ibtrs_srv_pool_exit(void);
void ibtrs_srv_pool_trim(void);
unsigned long ibtrs_srv_pool_room(void);

void ibtrs_srv_reserve_init(struct ibtrs_srv_reserve *reserve, size_t size,
			    void (*granted)(struct ibtrs_srv_claim *claim));
void ibtrs_srv_reserve_free(struct ibtrs_srv_reserve *reserve);

struct page *ibtrs_srv_own_page(const struct ibtrs_srv_reserve *reserve, gfp_t gfp);
void ibtrs_srv_free_page(struct page *page);

bool ibtrs_srv_pages_get(struct ibtrs_srv_reserve *reserve, struct ibtrs_srv_claim *claim,
			 bool patient);
void ibtrs_srv_pages_put(struct ibtrs_srv_reserve *reserve, struct list_head *pages,
			 bool from_reserve);
void ibtrs_srv_pages_prepare(struct ibtrs_srv_reserve *reserve, struct list_head *pages,
			     bool for_read);

#endif
