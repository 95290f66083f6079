// SPDX-License-Identifier: GPL-2.0
/* The pool is a count, and a cache for each CPU in front of its own node's page allocator. */
#include <linux/highmem.h>
#include <linux/mempool.h>
#include <linux/percpu.h>
#include <linux/sizes.h>

#include "pool.h"
#include "session.h"
#include "transport/common/carrier.h"

#define MOST_CACHED	(SZ_4M / PAGE_SIZE)
#define SPARE_PAGES	(4 * IBTRS_MAX_IO_SIZE / PAGE_SIZE)
#define RETRY_JIFFIES	(HZ / 50)

struct page_cache {
	spinlock_t lock;		/* guards the rest; contended only by a trim */
	struct list_head pages;
	unsigned int count;
};

static DEFINE_PER_CPU(struct page_cache, caches);
static unsigned int cache_limit;
static atomic_long_t room;
static atomic_long_t last_owner;
static mempool_t spare;

int ibtrs_srv_pool_init(void)
{
	unsigned long limit = (unsigned long)ibtrs_srv_params.pool_limit_mb.value <<
			      (20 - PAGE_SHIFT);
	int cpu;

	atomic_long_set(&room, limit);
	/* Idle CPUs must not sit on what a busy one needs. */
	cache_limit = min(MOST_CACHED, limit / 2 / num_online_cpus());
	for_each_possible_cpu(cpu) {
		spin_lock_init(&per_cpu(caches, cpu).lock);
		INIT_LIST_HEAD(&per_cpu(caches, cpu).pages);
	}
	return mempool_init_page_pool(&spare, SPARE_PAGES, 0);
}

void ibtrs_srv_pool_exit(void)
{
	ibtrs_srv_pool_trim();
	mempool_exit(&spare);
}

/* How many more pages the pool may allocate. Its caches hold some beside those. */
unsigned long ibtrs_srv_pool_room(void)
{
	return max(atomic_long_read(&room), 0L);
}

/* Pages that lie side by side cost the disk and the adapter one entry, so those are preferred. */
static unsigned int allocate(struct list_head *pages, unsigned int count, gfp_t gfp)
{
	unsigned int done = 0, order = PAGE_ALLOC_COSTLY_ORDER;

	while (done < count) {
		struct page *page;
		unsigned int i;

		order = min_t(unsigned int, order, ilog2(count - done));
		page = alloc_pages((order ? gfp & ~__GFP_RECLAIM : gfp) | __GFP_NOWARN, order);
		if (!page && !order--)
			break;
		if (!page)
			continue;
		split_page(page, order);
		for (i = 0; i < 1U << order; i++, done++) {
			set_page_private(page + i, 0);
			list_add_tail(&page[i].lru, pages);
		}
	}
	return done;
}

/* A page of zeroes outside the pool's limit, which its session keeps for life. */
struct page *ibtrs_srv_own_page(const struct ibtrs_srv_reserve *reserve, gfp_t gfp)
{
	struct page *page = alloc_page(gfp | __GFP_ZERO);

	if (page)
		set_page_private(page, reserve->owner);
	return page;
}

void ibtrs_srv_free_page(struct page *page)
{
	set_page_private(page, 0);
	put_page(page);
}

static unsigned int release(struct list_head *pages)
{
	struct page *page, *next;
	unsigned int count = 0;

	list_for_each_entry_safe(page, next, pages, lru) {
		list_del(&page->lru);
		ibtrs_srv_free_page(page);
		count++;
	}
	return count;
}

/* Empty the caches. */
void ibtrs_srv_pool_trim(void)
{
	LIST_HEAD(pages);
	int cpu;

	for_each_possible_cpu(cpu) {
		struct page_cache *cache = per_cpu_ptr(&caches, cpu);

		spin_lock_irq(&cache->lock);
		list_splice_init(&cache->pages, &pages);
		cache->count = 0;
		spin_unlock_irq(&cache->lock);
	}
	atomic_long_add(release(&pages), &room);
}

static void put_in_pool(struct list_head *pages)
{
	struct page_cache *cache = raw_cpu_ptr(&caches);
	unsigned long flags;
	LIST_HEAD(kept);

	spin_lock_irqsave(&cache->lock, flags);
	cache->count += ibtrs_move_pages(pages, &kept, cache_limit - cache->count);
	list_splice(&kept, &cache->pages);
	spin_unlock_irqrestore(&cache->lock, flags);
	if (!list_empty(pages))
		atomic_long_add(release(pages), &room);
}

static bool get_from_pool(struct list_head *pages, unsigned int count, gfp_t gfp)
{
	struct page_cache *cache = raw_cpu_ptr(&caches);
	unsigned int cached, missing;
	unsigned long flags;

	spin_lock_irqsave(&cache->lock, flags);
	cached = ibtrs_move_pages(&cache->pages, pages, count);
	cache->count -= cached;
	spin_unlock_irqrestore(&cache->lock, flags);
	missing = count - cached;
	if (likely(!missing))
		return true;

	if (atomic_long_sub_return(missing, &room) >= 0)
		missing -= allocate(pages, missing, gfp);
	if (!missing)
		return true;
	atomic_long_add(missing, &room);
	put_in_pool(pages);
	return false;
}

static unsigned int free_spare(struct list_head *pages)
{
	struct page *page, *next;
	unsigned int count = 0;

	list_for_each_entry_safe(page, next, pages, lru) {
		list_del(&page->lru);
		set_page_private(page, 0);
		mempool_free(page, &spare);
		count++;
	}
	return count;
}

/* All or nothing, so that two claims cannot each sit on half of what the other needs. */
static bool get_from_reserve(struct ibtrs_srv_reserve *reserve, struct ibtrs_srv_claim *claim)
{
	unsigned int i;

	if (claim->count > reserve->count)
		return false;
	for (i = 0; i < claim->count; i++) {
		struct page *page = mempool_alloc(&spare, GFP_NOWAIT | __GFP_NOWARN);

		if (!page) {
			free_spare(claim->pages);
			mod_timer(&reserve->retry, jiffies + RETRY_JIFFIES);
			return false;
		}
		set_page_private(page, 0);
		list_add_tail(&page->lru, claim->pages);
	}
	reserve->count -= claim->count;
	return true;
}

static void serve_waiting(struct ibtrs_srv_reserve *reserve)
{
	struct ibtrs_srv_claim *claim, *next;

	list_for_each_entry_safe(claim, next, &reserve->waiting, entry) {
		if (!get_from_reserve(reserve, claim))
			break;
		list_del(&claim->entry);
		reserve->granted(claim);
	}
}

static void ibtrs_srv_reserve_retry(struct timer_list *timer)
{
	struct ibtrs_srv_reserve *reserve = container_of(timer, struct ibtrs_srv_reserve, retry);
	unsigned long flags;

	spin_lock_irqsave(&reserve->lock, flags);
	serve_waiting(reserve);
	spin_unlock_irqrestore(&reserve->lock, flags);
}

/* @granted is called, with interrupts off, for a claim that had to wait. */
void ibtrs_srv_reserve_init(struct ibtrs_srv_reserve *reserve, size_t size,
			    void (*granted)(struct ibtrs_srv_claim *claim))
{
	reserve->owner = atomic_long_inc_return(&last_owner);
	reserve->granted = granted;
	reserve->count = DIV_ROUND_UP(size, PAGE_SIZE);
	spin_lock_init(&reserve->lock);
	INIT_LIST_HEAD(&reserve->waiting);
	timer_setup(&reserve->retry, ibtrs_srv_reserve_retry, 0);
}

void ibtrs_srv_reserve_free(struct ibtrs_srv_reserve *reserve)
{
	timer_delete_sync(&reserve->retry);
}

/*
 * A patient caller may sleep, and if it gets no pages its claim waits in line. Any other may be in
 * a poll, and just goes without.
 */
bool ibtrs_srv_pages_get(struct ibtrs_srv_reserve *reserve, struct ibtrs_srv_claim *claim,
			 bool patient)
{
	unsigned long flags;
	bool got;

	claim->from_reserve = !get_from_pool(claim->pages, claim->count,
					     patient ? GFP_NOIO | __GFP_NORETRY : GFP_NOWAIT);
	if (likely(!claim->from_reserve))
		return true;

	spin_lock_irqsave(&reserve->lock, flags);
	got = list_empty(&reserve->waiting) && get_from_reserve(reserve, claim);
	if (!got && patient)
		list_add_tail(&claim->entry, &reserve->waiting);
	spin_unlock_irqrestore(&reserve->lock, flags);
	return got;
}

/* Some or all of a claim's pages, from any context. */
void ibtrs_srv_pages_put(struct ibtrs_srv_reserve *reserve, struct list_head *pages,
			 bool from_reserve)
{
	unsigned long flags;

	if (list_empty(pages))
		return;
	if (likely(!from_reserve)) {
		put_in_pool(pages);
		return;
	}

	spin_lock_irqsave(&reserve->lock, flags);
	reserve->count += free_spare(pages);
	serve_waiting(reserve);
	spin_unlock_irqrestore(&reserve->lock, flags);
}

/*
 * A disk may report success for a read and leave the pages as they were, so they must hold nothing
 * of another session. A write may cover only part of one, which then belongs to nobody.
 */
void ibtrs_srv_pages_prepare(struct ibtrs_srv_reserve *reserve, struct list_head *pages,
			     bool for_read)
{
	struct page *page;

	list_for_each_entry(page, pages, lru) {
		if (page_private(page) == reserve->owner)
			continue;
		if (for_read)
			clear_highpage(page);
		set_page_private(page, for_read ? reserve->owner : 0);
	}
}
