/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A peer is a pair of addresses, and all that travels between them.
 *
 * It has a session of the transport at a time, and outlives it. Messages have sequence numbers of
 * their own and stay here until they are acknowledged, so a new session can resume where the last
 * ended. A receiver that has no room resumes in the same way, and thus never has to drop anything.
 *
 * Lock order: the peers' mutex, the transport's locks, peer->lock, then a socket's lock or the
 * regions', then a namespace's watch_lock or a memory's lock.
 */
#ifndef IRDS_PEER_H
#define IRDS_PEER_H

#include <linux/kobject.h>
#include <linux/refcount.h>
#include <linux/timer.h>
#include <linux/workqueue.h>

#include <ibtrs/keys.h>
#include <ibtrs/text.h>

#include "compat/kernel.h"
#include "rds/message.h"
#include "rds/net.h"

#define IRDS_NR_PORTS		65536
#define IRDS_MAX_FURTHER_PATHS	(IBTRS_MAX_PATHS - 1)

struct irds_session;

enum irds_carriers {
	IRDS_RDMA,
	IRDS_BOTH,
	IRDS_TCP,
};

struct irds_params {
	struct ibtrs_param port;
	struct ibtrs_param tos;
	struct ibtrs_param max_peers;
	struct ibtrs_param max_peers_per_user;
	struct ibtrs_param max_queued_per_peer;
	struct ibtrs_param idle_timeout_s;
	struct ibtrs_param tcp_port;
	enum irds_carriers carriers;
};

struct irds_routes {
	unsigned int count;
	struct ibtrs_route each[IRDS_MAX_FURTHER_PATHS];
};

/* For any one port, these lists hold ever newer messages from the last to the first. */
struct irds_outbound {
	struct list_head waiting;		/* for an operation, their own or an earlier one */
	struct list_head queue;
	struct list_head held;			/* for a congested port */
	struct list_head sent;
	struct irds_message *partial;		/* the last sent, if some of its data is left */
	u32 partial_done;
	u64 last_sequence;
	unsigned int nr_charged;		/* messages of sockets */
	unsigned int nr_replies;

	bool resumed;				/* the peer has said where to go on */
	bool start_due;
	u32 round;

	struct list_head ops;			/* those that run come first */
	u64 last_call_id;
	u64 last_asked_id;			/* of the last ASK that has gone */

	unsigned int nr_congested;
	DECLARE_BITMAP(congested, IRDS_NR_PORTS);	/* also read without the lock */
};

struct irds_inbound {
	u64 taken;				/* the last sequence */
	u64 acknowledged;
	bool ack_due;
	struct timer_list delay;		/* ends each wait to resume or to share a frame */

	bool listening;				/* the peer has started this round */
	bool resume_due;
	bool resume_delayed;
	u32 round;

	struct irds_datagram head;		/* of the datagram that is arriving */
	u32 missing;				/* how much of it */
	struct irds_message *partial;		/* NULL if no socket wants it */

	/* Our ports whose congestion the peer must be told of. Set without the lock. */
	bool has_news;
	DECLARE_BITMAP(news, IRDS_NR_PORTS);
};

struct irds_peer {
	struct kobject kobj;
	struct rcu_head rcu;
	struct irds_pair pair;
	u64 incarnation;
	refcount_t users;			/* one is the table's; the state work frees it */
	atomic_t nr_queued;			/* datagrams in sockets, which hold its kobject */

	/* Under the peers' mutex. The first two are also read under RCU. */
	struct hlist_node node;
	struct list_head entry;
	bool allowed;
	bool awake;				/* else it has nothing but its memory of the past */
	bool gone;
	kuid_t payer;				/* who woke it, or invalid */

	/* The state work's own. */
	struct delayed_work state_work;
	struct irds_session *own;		/* the session that this end has opened */
	struct irds_session *leaving;		/* the last, if it may still have loans */
	unsigned long next_connect;
	u64 traffic_seen;			/* the sum of both sequences */
	unsigned long idle_since;

	spinlock_t lock;			/* guards the rest; taken with softirqs off */
	struct irds_session __rcu *session;
	struct irds_session *offer;		/* one that the other end has opened */
	unsigned long needed_since;		/* when it began to lack a session */
	u64 their_incarnation;
	struct irds_routes routes;
	struct irds_outbound out;
	struct irds_inbound in;
};

extern struct irds_params irds_params;
extern struct workqueue_struct *irds_wq;
extern struct list_head irds_peers;

#define irds_for_each_peer_rcu(peer) list_for_each_entry_rcu(peer, &irds_peers, entry)

static inline struct irds_session *irds_session_of(struct irds_peer *peer)
{
	return rcu_dereference_check(peer->session, lockdep_is_held(&peer->lock));
}

static inline void irds_peer_put(struct irds_peer *peer)
{
	refcount_dec(&peer->users);
}

static inline void irds_peer_kick(struct irds_peer *peer)
{
	mod_delayed_work(irds_wq, &peer->state_work, 0);
}

/* peer.c */
struct irds_peer *irds_peer_find_awake(const struct irds_pair *pair);
struct irds_peer *irds_peer_find(const struct irds_pair *pair);
struct irds_peer *irds_peer_get(const struct irds_pair *pair, kuid_t payer);
bool irds_peer_rest(struct irds_peer *peer);
void irds_peer_release(struct kobject *kobj);
void irds_peers_apply_allow(void);
bool irds_peers_closing(void);
void irds_peers_begin_to_close(void);
void irds_peers_wait_closed(void);

/* state.c */
void irds_peer_state_work(struct work_struct *work);

/* route.c */
bool irds_routes_contain(const struct irds_routes *routes, const struct ibtrs_route *route);
int irds_routes_add(struct irds_routes *routes, const struct ibtrs_route *route);
int irds_routes_remove(struct irds_routes *routes, const struct ibtrs_route *route);
unsigned int irds_first_paths(const struct irds_pair *pair, struct ibtrs_route routes[2]);
void irds_first_route(const struct irds_pair *pair, struct ibtrs_route *route);
bool irds_route_at(struct irds_peer *peer, unsigned int index, struct ibtrs_route *route);
int irds_change_route(const struct irds_pair *pair, const struct ibtrs_route *route, bool add);

/* outbound.c, all under the lock. */
void irds_outbound_init(struct irds_outbound *out);
void irds_outbound_add(struct irds_peer *peer, struct irds_message *message);
struct irds_message *irds_reply_new(struct irds_peer *peer, u8 type, u32 size);
void irds_outbound_drop(struct irds_peer *peer, struct irds_message *message);
bool irds_outbound_is_ready(const struct irds_outbound *out);
void irds_outbound_compose(struct irds_peer *peer, struct ibtrs_cursor *to);
bool irds_outbound_acknowledge(struct irds_peer *peer, u64 taken);
bool irds_outbound_resume(struct irds_peer *peer, u32 round, u64 taken);
void irds_outbound_congest(struct irds_peer *peer, u16 port, bool on);
void irds_outbound_suspend(struct irds_peer *peer);
void irds_outbound_forget(struct irds_peer *peer);

/* inbound.c, all but the first under the lock. */
void irds_inbound_init(struct irds_inbound *in);
void irds_inbound_start_delay(struct irds_inbound *in);
void irds_inbound_restart(struct irds_inbound *in);
bool irds_inbound_is_ready(const struct irds_inbound *in);
void irds_inbound_compose(struct irds_peer *peer, struct ibtrs_cursor *to);
bool irds_inbound_take(struct irds_peer *peer, struct ibtrs_record *record);

/* congestion.c */
void irds_note_congested_ports(struct irds_peer *peer);

/* allow.c */
bool irds_allows(const union ibtrs_addr *addr, const void *unused);
bool irds_allows_peer(const struct irds_pair *pair);

/* keys.c */
bool irds_key_fits(const union ibtrs_addr *addr, const struct ibtrs_security *security);
bool irds_key_fits_peer(const struct irds_pair *pair, const struct ibtrs_security *security);
void irds_security_for(const struct irds_pair *pair, struct ibtrs_security *security);

/* sysfs.c */
int irds_sysfs_add_peer(struct irds_peer *peer);
int irds_sysfs_init(void);
void irds_sysfs_stop(void);
void irds_sysfs_exit(void);

#endif
