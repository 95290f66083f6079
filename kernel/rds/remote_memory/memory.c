// SPDX-License-Identifier: GPL-2.0
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "compat/kernel.h"
#include "memory.h"
#include "rds/peer/session.h"

#define PIN_BATCH 32

static struct workqueue_struct *unpin_wq;

static unsigned int pages_touched(const struct rds_iovec *piece)
{
	return DIV_ROUND_UP(offset_in_page(piece->addr) + (u32)piece->bytes, PAGE_SIZE);
}

/* The limit is the user's, as for io_uring, because a socket can outlive many processes. */
static bool charge(struct irds_memory *memory, unsigned int pages)
{
	struct user_struct *user = current_user();

	if (!ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK)) {
		if (atomic_long_add_return(pages, &user->locked_vm) >
		    rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT) {
			atomic_long_sub(pages, &user->locked_vm);
			return false;
		}
		memory->user = get_uid(user);
	}
	irds_count(memory->net, IRDS_PAGES_PINNED, pages);
	return true;
}

static void uncharge(struct irds_memory *memory, unsigned int pages)
{
	if (memory->user)
		atomic_long_sub(pages, &memory->user->locked_vm);
	if (memory->mm)
		atomic64_sub(pages, &memory->mm->pinned_vm);
	irds_count(memory->net, IRDS_PAGES_UNPINNED, pages);
}

static void unpin(struct irds_memory *memory)
{
	unsigned int i;

	for (i = 0; i < memory->nr_vecs; i++)
		unpin_user_pages_dirty_lock(&memory->vecs[i].bv_page, 1, memory->writable);
	if (memory->mm)
		mmdrop(memory->mm);
	free_uid(memory->user);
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
	if (!memory)
		return ERR_PTR(-ENOMEM);
	*memory = (struct irds_memory){ .net = net, .writable = writable };
	spin_lock_init(&memory->lock);
	INIT_LIST_HEAD(&memory->uses);
	if (!charge(memory, pages)) {
		kvfree(memory);
		return ERR_PTR(-ENOMEM);
	}

	for (i = 0; !err && i < count; i++)
		err = pin_piece(memory, pieces[i]);
	if (!err)
		return memory;
	uncharge(memory, pages);
	unpin(memory);
	return ERR_PTR(err);
}

/* Have it count in the caller's VmPin. Not for an operation, which would then need a worker. */
void irds_memory_show(struct irds_memory *memory)
{
	memory->mm = current->mm;
	mmgrab(memory->mm);
	atomic64_add(memory->nr_vecs, &memory->mm->pinned_vm);
}

static void irds_unpin_work(struct work_struct *work)
{
	unpin(container_of(work, struct irds_memory, unpinning));
}

/* Making a page dirty may sleep, so it stops at the first that needs that. */
static void unpin_atomically(struct irds_memory *memory)
{
	for (; memory->nr_vecs; memory->nr_vecs--) {
		struct page *page = memory->vecs[memory->nr_vecs - 1].bv_page;

		if (memory->writable && !folio_test_dirty(page_folio(page)))
			break;
		unpin_user_page(page);
	}
}

/* The charge goes at once, so that a notice finds it gone. */
static void unpin_soon(struct irds_memory *memory)
{
	uncharge(memory, memory->nr_vecs);
	unpin_atomically(memory);
	if (!memory->nr_vecs && !memory->mm && !is_vmalloc_addr(memory)) {
		unpin(memory);
		return;
	}
	INIT_WORK(&memory->unpinning, irds_unpin_work);
	queue_work(unpin_wq, &memory->unpinning);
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
		unpin_soon(memory);
}

bool irds_memory_is_in_use(struct irds_memory *memory)
{
	unsigned long flags;
	bool used;

	spin_lock_irqsave(&memory->lock, flags);
	used = !list_empty(&memory->uses);
	spin_unlock_irqrestore(&memory->lock, flags);
	return used;
}

static void break_sessions(struct irds_memory *memory, bool only_if_down)
{
	struct irds_use *use;

	spin_lock_irq(&memory->lock);
	list_for_each_entry(use, &memory->uses, entry) {
		if (use->session && !(only_if_down && READ_ONCE(use->session->up)))
			irds_session_break(use->session);
	}
	spin_unlock_irq(&memory->lock);
}

/*
 * The owner lets go, and nothing touches the pages afterwards. A session that still uses them at
 * @deadline is ended, because nothing else takes them back from a device. The next one resumes.
 */
void irds_memory_revoke(struct irds_memory *memory, unsigned long deadline)
{
	long left = max_t(long, deadline - jiffies, 1);

	WRITE_ONCE(memory->revoked, true);
	break_sessions(memory, true);
	if (!wait_var_event_timeout(memory, !irds_memory_is_in_use(memory), left)) {
		break_sessions(memory, false);
		wait_var_event(memory, !irds_memory_is_in_use(memory));
	}
	uncharge(memory, memory->nr_vecs);
	unpin(memory);
}

/* They share one grace. */
void irds_memories_revoke(struct llist_head *memories)
{
	unsigned long deadline = jiffies + IRDS_REVOKE_GRACE;
	struct irds_memory *memory, *next;

	llist_for_each_entry(memory, memories->first, node)
		WRITE_ONCE(memory->revoked, true);
	llist_for_each_entry_safe(memory, next, memories->first, node) {
		irds_memory_revoke(memory, deadline);
		cond_resched();
	}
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
		unpin_soon(memory);
	} else if (unused) {
		smp_mb(); /* the waiter is seen, or it sees the list; only the address is used */
		wake_up_var(memory);
	}
}

int irds_memory_module_init(void)
{
	unpin_wq = alloc_workqueue("ibtrs_rds_unpin", WQ_PERCPU, WQ_MAX_ACTIVE);
	return unpin_wq ? 0 : -ENOMEM;
}

void irds_memory_module_exit(void)
{
	destroy_workqueue(unpin_wq);
}
