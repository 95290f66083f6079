// SPDX-License-Identifier: GPL-2.0
#include <linux/highmem.h>
#include <linux/random.h>
#include <linux/rhashtable.h>
#include <linux/slab.h>

#include "region.h"

struct irds_region {
	struct rcu_head rcu;
	struct rhash_head node;
	struct list_head entry;
	struct irds_sock *rs;
	struct irds_memory *memory;
	u32 key;
	bool writable;
	bool use_once;

	struct irds_addr user;		/* the only address that may use it, or none */
	bool claimed;			/* by its one call, whose parts may come many times */
	bool claim_writes;
	u64 claimant;
};

static const struct rhashtable_params table_params = {
	.head_offset = offsetof(struct irds_region, node),
	.key_offset = offsetof(struct irds_region, key),
	.key_len = sizeof_field(struct irds_region, key),
	.automatic_shrinking = true,
};

/* Guards the table, the sockets' lists and every region. Taken with softirqs off. */
static DEFINE_SPINLOCK(regions_lock);
static struct rhashtable table;

static struct irds_region *find(u32 key)
{
	lockdep_assert_held(&regions_lock);
	return rhashtable_lookup_fast(&table, &key, table_params);
}

static int insert(struct irds_region *region, u32 *key)
{
	int err;

	spin_lock_bh(&regions_lock);
	do {
		*key = get_random_u32();
	} while (!*key || find(*key));
	region->key = *key;
	err = rhashtable_insert_fast(&table, &region->node, table_params);
	if (!err)
		list_add(&region->entry, &region->rs->regions);
	spin_unlock_bh(&regions_lock);
	return err ? -ENOMEM : 0;
}

/* The caller becomes the memory's owner. */
static struct irds_memory *take_apart(struct irds_region *region)
{
	struct irds_memory *memory = region->memory;

	rhashtable_remove_fast(&table, &region->node, table_params);
	list_del(&region->entry);
	kfree_rcu(region, rcu);
	return memory;
}

static int check_range(const struct rds_iovec *range)
{
	u64 end = range->addr + range->bytes;

	if (end <= range->addr || PAGE_ALIGN(end) < end || range->bytes > U32_MAX)
		return -EINVAL;
	/* The largest that starts within a page touches one more. */
	if (offset_in_page(range->addr) + range->bytes > IRDS_MAX_SIZE + PAGE_SIZE)
		return -EMSGSIZE;
	return 0;
}

/* @only_for may be NULL. The cookie is also stored where @args say. */
int irds_region_make(struct irds_sock *rs, const struct rds_get_mr_args *args,
		     const struct irds_addr *only_for, u64 *cookie)
{
	bool writable = args->flags & RDS_RDMA_READWRITE || !READ_ONCE(rs->enforces_write);
	int err = irds_is_bound(rs) ? check_range(&args->vec) : -ENOTCONN;
	struct irds_region *region;
	struct irds_memory *memory;
	u32 key;

	if (err)
		return err;
	/* A pin for reading may hold a page that the program's next store leaves behind. */
	memory = irds_memory_pin(rs->net, &args->vec, 1, true);
	if (PTR_ERR_OR_ZERO(memory) == -EFAULT && !writable)
		memory = irds_memory_pin(rs->net, &args->vec, 1, false);
	if (IS_ERR(memory))
		return PTR_ERR(memory);
	irds_memory_show(memory);

	region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	if (region) {
		region->rs = rs;
		region->memory = memory;
		region->writable = writable;
		region->use_once = args->flags & RDS_RDMA_USE_ONCE;
		if (only_for)
			region->user = *only_for;
	}
	if (!region || insert(region, &key)) {
		kfree(region);
		irds_memory_revoke(memory, jiffies);
		return -ENOMEM;
	}

	*cookie = (u64)offset_in_page(args->vec.addr) << 32 | key;
	if (args->cookie_addr &&
	    copy_to_user(u64_to_user_ptr(args->cookie_addr), cookie, sizeof(*cookie))) {
		irds_region_free(rs, *cookie);
		return -EFAULT;
	}
	return 0;
}

static struct irds_region *find_own(struct irds_sock *rs, u64 cookie)
{
	struct irds_region *region = find(irds_cookie_key(cookie));

	return region && region->rs == rs ? region : NULL;
}

bool irds_region_exists(struct irds_sock *rs, u64 cookie)
{
	bool exists;

	spin_lock_bh(&regions_lock);
	exists = find_own(rs, cookie);
	spin_unlock_bh(&regions_lock);
	return exists;
}

/* Nothing touches its pages afterwards. */
int irds_region_free(struct irds_sock *rs, u64 cookie)
{
	struct irds_region *region;
	struct irds_memory *memory;

	spin_lock_bh(&regions_lock);
	region = find_own(rs, cookie);
	memory = region ? take_apart(region) : NULL;
	spin_unlock_bh(&regions_lock);
	if (!memory)
		return -EINVAL;
	irds_memory_revoke(memory, jiffies + IRDS_REVOKE_GRACE);
	return 0;
}

static struct irds_memory *take_apart_first(struct irds_sock *rs)
{
	struct irds_region *region;
	struct irds_memory *memory;

	spin_lock_bh(&regions_lock);
	region = list_first_entry_or_null(&rs->regions, struct irds_region, entry);
	memory = region ? take_apart(region) : NULL;
	spin_unlock_bh(&regions_lock);
	return memory;
}

void irds_regions_free(struct irds_sock *rs)
{
	struct irds_memory *memory;
	LLIST_HEAD(memories);

	while ((memory = take_apart_first(rs)))
		__llist_add(&memory->node, &memories);
	irds_memories_revoke(&memories);
}

static struct irds_region *find_visible(struct irds_net *net, const struct irds_pair *pair, u32 key)
{
	struct irds_region *region = find(key);

	if (!region || region->rs->net != net ||
	    !irds_addr_equal(&region->rs->binding.addr, &pair->local))
		return NULL;
	if (irds_addr_is_set(&region->user) && !irds_addr_equal(&region->user, &pair->remote))
		return NULL;
	return region;
}

static bool permits(const struct irds_region *region, const struct irds_call *call)
{
	const struct irds_memory *memory = region->memory;
	u32 start = memory->vecs[0].bv_offset;

	if (region->claimed && region->claimant != call->id)
		return false;
	if (call->verb != IRDS_READ && !region->writable)
		return false;
	if (irds_is_atomic(call) && !IS_ALIGNED(call->offset, sizeof(u64)))
		return false;
	return call->offset >= start && call->size <= memory->size &&
	       call->offset - start <= memory->size - call->size;
}

/* If the call is allowed, begins @use, and says where in its memory the call starts. */
bool irds_region_use(struct irds_net *net, const struct irds_pair *pair,
		     const struct irds_call *call, struct irds_use *use, u32 *offset)
{
	struct irds_region *region;
	bool allowed;

	spin_lock_bh(&regions_lock);
	region = find_visible(net, pair, call->key);
	allowed = region && permits(region, call);
	if (allowed) {
		irds_use_begin(use, region->memory);
		*offset = call->offset - region->memory->vecs[0].bv_offset;
	}
	if (allowed && region->use_once) {
		region->user = pair->remote;
		region->claimed = true;
		region->claim_writes |= call->verb != IRDS_READ;
		region->claimant = call->id;
	}
	spin_unlock_bh(&regions_lock);
	if (!allowed)
		irds_count(net, IRDS_RDMA_REFUSED, 1);
	return allowed;
}

/* Its caller says that the call has succeeded. Returns false if it is in fact still writing. */
bool irds_region_call_ended(struct irds_net *net, const struct irds_pair *pair, u32 key, u64 id)
{
	struct irds_region *region;
	bool honest = true;

	spin_lock_bh(&regions_lock);
	region = find_visible(net, pair, key);
	if (region && region->claimed && region->claimant == id) {
		honest = !region->claim_writes || !irds_memory_is_in_use(region->memory);
		if (honest)
			irds_memory_abandon(take_apart(region));
	}
	spin_unlock_bh(&regions_lock);
	return honest;
}

static u64 apply(const struct irds_call *call, u64 old)
{
	u64 mask = call->value_mask;

	/* A masked bit takes the carry from below, and passes none on. */
	if (call->verb == IRDS_ADD)
		return ((old & ~mask) + (call->value & ~mask)) ^ ((old ^ call->value) & mask);
	if ((old ^ call->compare) & call->compare_mask)
		return old;
	return (old & ~mask) | (call->value & mask);
}

/* It is atomic for the owner's own instructions too, which an adapter's need not be. */
struct irds_answer irds_region_atomic(struct irds_net *net, const struct irds_pair *pair,
				      const struct irds_call *call)
{
	struct irds_answer answer = { .id = call->id, .outcome = IRDS_REFUSED };
	struct irds_use use = {};
	atomic64_t *word;
	u32 offset;
	void *page;
	s64 old;

	if (!irds_region_use(net, pair, call, &use, &offset))
		return answer;
	page = kmap_local_page(use.memory->vecs[(u32)call->offset / PAGE_SIZE].bv_page);
	word = page + offset_in_page(call->offset);
	old = atomic64_read(word);
	while (!atomic64_try_cmpxchg(word, &old, apply(call, old)))
		;
	kunmap_local(page);
	irds_use_end(&use);

	answer.outcome = IRDS_DONE;
	answer.value = old;
	return answer;
}

int irds_region_module_init(void)
{
	return rhashtable_init(&table, &table_params);
}

void irds_region_module_exit(void)
{
	rhashtable_destroy(&table);
}
