// SPDX-License-Identifier: GPL-2.0
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "memory.h"
#include "session.h"

#define PIN_BATCH 32

static LLIST_HEAD(to_unpin);

static unsigned int pages_touched(const struct rds_iovec *piece)
{
	return DIV_ROUND_UP(offset_in_page(piece->addr) + (u32)piece->bytes, PAGE_SIZE);
}

static bool charge(unsigned int pages)
{
	u64 pinned = atomic64_add_return(pages, &current->mm->pinned_vm);

	if (pinned <= rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT || capable(CAP_IPC_LOCK))
		return true;
	atomic64_sub(pages, &current->mm->pinned_vm);
	return false;
}

static void uncharge(struct irds_memory *memory)
{
	atomic64_sub(memory->nr_vecs, &memory->mm->pinned_vm);
	irds_count(memory->net, IRDS_PAGES_UNPINNED, memory->nr_vecs);
}

static void unpin(struct irds_memory *memory)
{
	unsigned int i;

	for (i = 0; i < memory->nr_vecs; i++)
		unpin_user_pages_dirty_lock(&memory->vecs[i].bv_page, 1, memory->writable);
	mmdrop(memory->mm);
	kvfree(memory);
}

static int pin_piece(struct irds_memory *memory, struct rds_iovec piece)
{
	unsigned int flags = FOLL_LONGTERM | (memory->writable ? FOLL_WRITE : 0);
	struct page *pages[PIN_BATCH];

	while (piece.bytes) {
		int i, n = min_t(int, pages_touched(&piece), PIN_BATCH);

		n = pin_user_pages_fast(piece.addr & PAGE_MASK, n, flags, pages);
		if (n <= 0)
			return n ?: -EFAULT;
		for (i = 0; i < n; i++) {
			u32 offset = offset_in_page(piece.addr);
			u32 length = min_t(u32, piece.bytes, PAGE_SIZE - offset);

			bvec_set_page(&memory->vecs[memory->nr_vecs++], pages[i], length, offset);
			memory->size += length;
			piece.addr += length;
			piece.bytes -= length;
		}
	}
	return 0;
}

/* The pieces must not be empty or wrap, and their total must be small. */
struct irds_memory *irds_memory_pin(struct irds_net *net, const struct rds_iovec *pieces,
				    unsigned int count, bool writable)
{
	struct irds_memory *memory;
	unsigned int i, pages = 0;
	int err = 0;

	for (i = 0; i < count; i++) {
		if (pieces[i].addr + pieces[i].bytes > TASK_SIZE_MAX)
			return ERR_PTR(-EFAULT);
		pages += pages_touched(&pieces[i]);
	}
	if (!current->mm)
		return ERR_PTR(-EFAULT);
	if (!can_do_mlock())
		return ERR_PTR(-EPERM);
	memory = kvmalloc(struct_size(memory, vecs, pages), GFP_KERNEL_ACCOUNT);
	if (!memory || !charge(pages)) {
		kvfree(memory);
		return ERR_PTR(-ENOMEM);
	}
	*memory = (struct irds_memory){ .net = net, .mm = current->mm, .writable = writable };
	spin_lock_init(&memory->lock);
	INIT_LIST_HEAD(&memory->uses);
	mmgrab(memory->mm);

	for (i = 0; !err && i < count; i++)
		err = pin_piece(memory, pieces[i]);
	if (err) {
		atomic64_sub(pages, &memory->mm->pinned_vm);
		unpin(memory);
		return ERR_PTR(err);
	}
	irds_count(net, IRDS_PAGES_PINNED, pages);
	return memory;
}

static void unpin_all(struct work_struct *work)
{
	struct irds_memory *memory, *next;

	llist_for_each_entry_safe(memory, next, llist_del_all(&to_unpin), node) {
		unpin(memory);
		cond_resched();
	}
}

static DECLARE_WORK(unpinner, unpin_all);

/* Marking a page dirty may sleep. The charge goes at once, so that a notice finds it gone. */
static void unpin_later(struct irds_memory *memory)
{
	uncharge(memory);
	if (llist_add(&memory->node, &to_unpin))
		schedule_work(&unpinner);
}

/* Wait until all that was abandoned, and is not in use, has been unpinned. */
void irds_memory_flush(void)
{
	flush_work(&unpinner);
}

/* The owner lets go, and uses run their course. From any context. */
void irds_memory_abandon(struct irds_memory *memory)
{
	unsigned long flags;
	bool unused;

	spin_lock_irqsave(&memory->lock, flags);
	memory->abandoned = true;
	unused = list_empty(&memory->uses);
	spin_unlock_irqrestore(&memory->lock, flags);
	if (unused)
		unpin_later(memory);
}

static bool is_unused(struct irds_memory *memory, bool break_sessions)
{
	struct irds_use *use;
	bool unused;

	spin_lock_irq(&memory->lock);
	unused = list_empty(&memory->uses);
	list_for_each_entry(use, &memory->uses, entry) {
		if (break_sessions && use->session)
			irds_session_break(use->session);
	}
	spin_unlock_irq(&memory->lock);
	return unused;
}

/*
 * The owner lets go, and nothing touches the pages afterwards. A session that still uses them at
 * @deadline is ended, because nothing else takes them back from a device. The next one resumes.
 */
void irds_memory_revoke(struct irds_memory *memory, unsigned long deadline)
{
	long left = max_t(long, deadline - jiffies, 1);

	if (!wait_var_event_timeout(memory, is_unused(memory, false), left))
		wait_var_event(memory, is_unused(memory, true));
	uncharge(memory);
	unpin(memory);
}

/* The caller has set use->session, and keeps the owner from letting go meanwhile. */
void irds_use_begin(struct irds_use *use, struct irds_memory *memory)
{
	unsigned long flags;

	use->memory = memory;
	spin_lock_irqsave(&memory->lock, flags);
	list_add(&use->entry, &memory->uses);
	spin_unlock_irqrestore(&memory->lock, flags);
}

/* From any context. */
void irds_use_end(struct irds_use *use)
{
	struct irds_memory *memory = use->memory;
	bool unused, abandoned;
	unsigned long flags;

	spin_lock_irqsave(&memory->lock, flags);
	list_del(&use->entry);
	unused = list_empty(&memory->uses);
	abandoned = memory->abandoned;
	spin_unlock_irqrestore(&memory->lock, flags);

	if (unused && abandoned) {
		unpin_later(memory);
	} else if (unused) {
		smp_mb(); /* the waiter is seen, or it sees the list; only the address is used */
		wake_up_var(memory);
	}
}
