// SPDX-License-Identifier: GPL-2.0
/*
 * An account may hold only as many of the pool's pages as are still free, and always one request's.
 * So requests that never end, as in a disk that hangs, leave at least half of what they found.
 */
#include <linux/export.h>
#include <linux/kref.h>
#include <linux/slab.h>

#include "slot.h"

struct ibtrs_srv_account {
	struct kref ref;
	spinlock_t lock;		/* guards the rest; taken with interrupts off */
	unsigned long pages;
	struct list_head waiting;	/* slots, which those that hold pages will wake */
};

/**
 * ibtrs_srv_account_new() - make an account, for requests that stall together
 *
 * Return: the account, with one reference, or NULL.
 */
struct ibtrs_srv_account *ibtrs_srv_account_new(void)
{
	struct ibtrs_srv_account *account = kzalloc(sizeof(*account), GFP_NOIO);

	if (account) {
		kref_init(&account->ref);
		spin_lock_init(&account->lock);
		INIT_LIST_HEAD(&account->waiting);
	}
	return account;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_account_new);

/**
 * ibtrs_srv_account_get() - take a further reference to an account
 * @account: the account
 *
 * Return: @account.
 */
struct ibtrs_srv_account *ibtrs_srv_account_get(struct ibtrs_srv_account *account)
{
	kref_get(&account->ref);
	return account;
}
EXPORT_SYMBOL_GPL(ibtrs_srv_account_get);

static void ibtrs_srv_account_release(struct kref *ref)
{
	kfree(container_of(ref, struct ibtrs_srv_account, ref));
}

/**
 * ibtrs_srv_account_put() - drop a reference to an account
 * @account: the account, or NULL
 *
 * Context: any.
 */
void ibtrs_srv_account_put(struct ibtrs_srv_account *account)
{
	if (account)
		kref_put(&account->ref, ibtrs_srv_account_release);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_account_put);

static unsigned int pages_of(const struct ibtrs_srv_slot *slot)
{
	return DIV_ROUND_UP(slot->request.size, PAGE_SIZE);
}

static bool try_to_charge(struct ibtrs_srv_account *account, const struct ibtrs_srv_slot *slot)
{
	if (account->pages && account->pages + pages_of(slot) > ibtrs_srv_pool_room())
		return false;
	account->pages += pages_of(slot);
	return true;
}

/*
 * Returns false if the slot must wait before it takes its pages, and will be dispatched again.
 * Small requests are left out, because the slots already bound what they can hold.
 */
bool ibtrs_srv_account_enter(struct ibtrs_srv_slot *slot)
{
	const struct ibtrs_srv_ops *ops = slot->session->listener->config.ops;
	struct ibtrs_srv_account *account;
	bool charged;

	if (slot->request.size <= IBTRS_MAX_INLINE || slot->account || !ops->account)
		return true;
	account = ops->account(slot->session, &slot->request);
	if (!account)
		return true;

	slot->account = account;
	spin_lock_irq(&account->lock);
	charged = list_empty(&account->waiting) && try_to_charge(account, slot);
	if (!charged)
		list_add_tail(&slot->entry, &account->waiting);
	spin_unlock_irq(&account->lock);
	return charged;
}

/* Under the lock of a slot that has an account, and has given its pages back. */
void ibtrs_srv_account_leave(struct ibtrs_srv_slot *slot)
{
	struct ibtrs_srv_account *account = slot->account;
	struct ibtrs_srv_slot *waiter, *next;

	slot->account = NULL;
	spin_lock(&account->lock);
	account->pages -= pages_of(slot);
	list_for_each_entry_safe(waiter, next, &account->waiting, entry) {
		if (!try_to_charge(account, waiter))
			break;
		list_del(&waiter->entry);
		ibtrs_srv_dispatch(waiter);
	}
	spin_unlock(&account->lock);
	ibtrs_srv_account_put(account);
}
