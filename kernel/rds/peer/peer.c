// SPDX-License-Identifier: GPL-2.0
/*
 * The table of peers, and their limits.
 *
 * A peer that has had a session is remembered while it rests, because only its last sequence lets
 * the other end resume without doubt. It is forgotten when its place is needed.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/hashtable.h>
#include <linux/jhash.h>
#include <linux/once.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "peer.h"

LIST_HEAD(irds_peers);

/* Guards the table and the list, which are also read under RCU, and all that follows. */
static DEFINE_MUTEX(peers_mutex);
static DEFINE_HASHTABLE(table, 10);
static unsigned int nr_peers;
static bool closing;
static DECLARE_WAIT_QUEUE_HEAD(peer_gone);

static u32 hash_of(const struct irds_pair *pair)
{
	static u32 seed;

	get_random_once(&seed, sizeof(seed));
	return jhash2((const u32 *)pair, sizeof(*pair) / sizeof(u32), seed);
}

static struct irds_peer *look_up(const struct irds_pair *pair)
{
	struct irds_peer *peer;

	hash_for_each_possible_rcu(table, peer, node, hash_of(pair),
				   lockdep_is_held(&peers_mutex)) {
		if (irds_addr_equal(&peer->pair.remote, &pair->remote) &&
		    irds_addr_equal(&peer->pair.local, &pair->local))
			return peer;
	}
	return NULL;
}

/* The quick way, for a sender. It stays awake until it is put. */
struct irds_peer *irds_peer_find_awake(const struct irds_pair *pair)
{
	struct irds_peer *peer;

	rcu_read_lock();
	peer = look_up(pair);
	if (peer && !refcount_inc_not_zero(&peer->users))
		peer = NULL;
	rcu_read_unlock();
	if (!peer)
		return NULL;

	smp_rmb(); /* pairs with irds_peer_rest() */
	if (READ_ONCE(peer->awake))
		return peer;
	irds_peer_put(peer);
	return NULL;
}

struct irds_peer *irds_peer_find(const struct irds_pair *pair)
{
	struct irds_peer *peer;

	mutex_lock(&peers_mutex);
	peer = look_up(pair);
	if (peer)
		refcount_inc(&peer->users);
	mutex_unlock(&peers_mutex);
	return peer;
}

void irds_peer_release(struct kobject *kobj)
{
	struct irds_peer *peer = container_of(kobj, struct irds_peer, kobj);

	kvfree_rcu(peer, rcu);
}

/* It has no user left. Its state work frees it. */
static void forget(struct irds_peer *peer)
{
	hash_del_rcu(&peer->node);
	list_del_rcu(&peer->entry);
	kobject_del(&peer->kobj);
	peer->gone = true;
	nr_peers--;
	wake_up(&peer_gone);
}

static bool make_room(void)
{
	struct irds_peer *peer;

	if (nr_peers < irds_params.max_peers.value)
		return true;
	list_for_each_entry(peer, &irds_peers, entry) {
		if (!peer->awake && !READ_ONCE(peer->routes.count) &&
		    refcount_dec_if_one(&peer->users)) {
			forget(peer);
			irds_peer_kick(peer);
			return true;
		}
	}
	pr_warn_ratelimited("max_peers (%u) is reached\n", irds_params.max_peers.value);
	return false;
}

/* A quarter of the peers is kept for operators and for the hosts that call. */
static bool may_wake_another(kuid_t payer)
{
	unsigned int most = irds_params.max_peers.value, own = 0, paid = 0;
	struct irds_peer *peer;

	if (!uid_valid(payer))
		return true;
	list_for_each_entry(peer, &irds_peers, entry) {
		own += uid_eq(peer->payer, payer);
		paid += uid_valid(peer->payer);
	}
	if (own >= irds_params.max_peers_per_user.value)
		pr_warn_ratelimited("user %u has reached max_peers_per_user (%u)\n",
				    from_kuid_munged(&init_user_ns, payer), own);
	else if (paid >= most - most / 4)
		pr_warn_ratelimited("ordinary users have three quarters of max_peers (%u)\n", most);
	else
		return true;
	return false;
}

static struct irds_peer *create(const struct irds_pair *pair)
{
	struct irds_peer *peer;
	int err;

	if (!make_room())
		return ERR_PTR(-ENOSPC);
	peer = kvzalloc(sizeof(*peer), GFP_KERNEL_ACCOUNT);
	if (!peer)
		return ERR_PTR(-ENOMEM);
	peer->pair = *pair;
	peer->incarnation = get_random_u64() | 1;
	refcount_set(&peer->users, 1);
	peer->allowed = irds_allows_peer(pair);
	peer->needed_since = jiffies;
	INIT_DELAYED_WORK(&peer->state_work, irds_peer_state_work);
	spin_lock_init(&peer->lock);
	irds_outbound_init(&peer->out);
	irds_inbound_init(&peer->in);

	err = irds_sysfs_add_peer(peer);
	if (err) {
		kobject_put(&peer->kobj);
		return ERR_PTR(err);
	}
	hash_add_rcu(table, &peer->node, hash_of(pair));
	list_add_tail_rcu(&peer->entry, &irds_peers);
	nr_peers++;
	return peer;
}

static struct irds_peer *find_or_wake(const struct irds_pair *pair, kuid_t payer)
{
	struct irds_peer *peer = look_up(pair);

	if (closing)
		return ERR_PTR(-ESHUTDOWN);
	if (peer && peer->awake)
		return peer;
	if (!may_wake_another(payer))
		return ERR_PTR(-EDQUOT);
	peer = peer ?: create(pair);
	if (IS_ERR(peer))
		return peer;

	peer->payer = payer;
	WRITE_ONCE(peer->next_connect, jiffies);
	WRITE_ONCE(peer->awake, true);
	irds_peer_kick(peer);
	return peer;
}

/* Find, wake or make a peer. @payer may be invalid, and is otherwise held to a user's limit. */
struct irds_peer *irds_peer_get(const struct irds_pair *pair, kuid_t payer)
{
	struct irds_peer *peer;

	mutex_lock(&peers_mutex);
	peer = find_or_wake(pair, payer);
	if (!IS_ERR(peer))
		refcount_inc(&peer->users);
	mutex_unlock(&peers_mutex);
	return peer;
}

static bool is_worth_remembering(struct irds_peer *peer)
{
	return !closing && (peer->their_incarnation || peer->routes.count);
}

static bool try_to_rest(struct irds_peer *peer)
{
	bool unused;

	spin_lock_bh(&peer->lock);
	unused = !peer->out.nr_charged && refcount_dec_if_one(&peer->users);
	spin_unlock_bh(&peer->lock);
	if (!unused)
		return false;

	WRITE_ONCE(peer->awake, false);
	peer->payer = INVALID_UID;
	if (is_worth_remembering(peer)) {
		smp_wmb(); /* whoever gets it again sees that it rests */
		refcount_set(&peer->users, 1);
	} else {
		forget(peer);
	}
	return true;
}

/* For the state work of a peer with no session. After true, the peer may have been freed. */
bool irds_peer_rest(struct irds_peer *peer)
{
	bool rests, gone;

	mutex_lock(&peers_mutex);
	rests = peer->gone || try_to_rest(peer);
	gone = peer->gone;
	mutex_unlock(&peers_mutex);
	if (!gone)
		return rests;

	timer_delete_sync(&peer->in.delay);
	cancel_delayed_work(&peer->state_work);
	spin_lock_bh(&peer->lock);
	irds_outbound_forget(peer);
	spin_unlock_bh(&peer->lock);
	kobject_put(&peer->kobj);
	return true;
}

void irds_peers_apply_allow(void)
{
	struct irds_peer *peer;

	mutex_lock(&peers_mutex);
	list_for_each_entry(peer, &irds_peers, entry) {
		WRITE_ONCE(peer->allowed, irds_allows_peer(&peer->pair));
		irds_peer_kick(peer);
	}
	mutex_unlock(&peers_mutex);
}

bool irds_peers_closing(void)
{
	return READ_ONCE(closing);
}

/* No socket may be left. */
void irds_peers_begin_to_close(void)
{
	struct irds_peer *peer;

	mutex_lock(&peers_mutex);
	WRITE_ONCE(closing, true);
	list_for_each_entry(peer, &irds_peers, entry)
		irds_peer_kick(peer);
	mutex_unlock(&peers_mutex);
}

void irds_peers_wait_closed(void)
{
	wait_event_idle(peer_gone, !READ_ONCE(nr_peers));
	flush_workqueue(irds_wq);
}
