/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A link is one life of a path: its connections, from the first connect to the first failure.
 * It never recovers. A path that reconnects makes a new one. Under load a path has a second link,
 * its extension, with the connections of further CPUs.
 *
 * Anything may fail a link, from any context. Its owner then takes it apart in this order:
 *
 *   1. ibtrs_link_stop(): no completion is handled and nothing is posted any more.
 *   2. The carrier's fence: no device touches a request's memory for it any more.
 *   3. The owner moves its requests on. Failover waits for no more than this.
 *   4. The protocol frees what it has of its own.
 *   5. The carrier's release, by which it has given all back, and ibtrs_link_free_conns().
 */
#ifndef IBTRS_COMMON_LINK_H
#define IBTRS_COMMON_LINK_H

#include <linux/completion.h>
#include <linux/spinlock.h>
#include <linux/timer.h>

#include "address.h"
#include "compat/kernel.h"
#include "stats.h"
#include "wire/records.h"

#define IBTRS_REASON_SIZE	IBTRS_WIRE_WHY_SIZE
#define IBTRS_LOCAL_STEP_MS	30000	/* for a step of the handshake that no peer is part of */
#define IBTRS_HCA_NAME_SIZE	64
#define IBTRS_LINK_MAX_CONNS	768	/* a mainline client makes one for each possible CPU */
#define IBTRS_RTT_SAMPLES	4
#define IBTRS_RTT_UNKNOWN	(U32_MAX / 4)
#define IBTRS_ONE_LOSS		1024

struct ibtrs_carrier;
struct ibtrs_conn;
struct ibtrs_link;
struct ibtrs_msgq;

struct ibtrs_link_ops {
	/* Called once, with interrupts off. */
	void (*failed)(struct ibtrs_link *link);
	/* Whether no other link of the session works. Called from a timer. */
	bool (*is_last)(struct ibtrs_link *link);
	/* Optional. Ends each tick of the heartbeat. */
	void (*ticked)(struct ibtrs_link *link);
	/* For a client: what the server has said to a connect. May sleep. */
	void (*answered)(struct ibtrs_conn *conn, bool accepted, const void *data, size_t size);
};

struct ibtrs_link {
	const struct ibtrs_link_ops *ops;
	void *owner;				/* for its side to use */
	struct ibtrs_stats __percpu *stats;
	struct ibtrs_msgq *msgq;		/* set before the link carries traffic */

	const struct ibtrs_carrier *carrier;
	struct completion step;			/* of the handshake; a failure completes all */

	/* The carrier's, from when it has settled the link on an adapter. */
	void *carrier_data;
	union ibtrs_addr local_addr;
	char hca_name[IBTRS_HCA_NAME_SIZE];
	u32 hca_port;
	unsigned int max_pages;			/* in one exposure */
	bool signals_every_frame;
	bool completes_on_delivery;		/* a frame, and not as soon as it has left */

	unsigned int nr_conns;			/* one past the highest index in use */
	struct ibtrs_conn *conns[IBTRS_LINK_MAX_CONNS];

	/* Written by connection 0's poll. */
	u32 rtt_us;
	u32 rtt_samples[IBTRS_RTT_SAMPLES];
	unsigned int nr_rtt_samples;

	bool was_late;				/* something was, since the watchdog's last tick */
	u32 loss;				/* IBTRS_ONE_LOSS for each such tick, fading */

	spinlock_t lock;			/* guards everything below */
	int error;				/* also read without the lock */
	char reason[IBTRS_REASON_SIZE];
	struct timer_list watchdog;
	const char *awaited;			/* during the handshake only */
	unsigned long deadline;
	struct ibtrs_timers timers;
};

static inline bool ibtrs_link_failed(const struct ibtrs_link *link)
{
	return READ_ONCE(link->error);
}

static inline void ibtrs_link_count(struct ibtrs_link *link, enum ibtrs_stat stat, u64 n)
{
	ibtrs_stats_add(link->stats, stat, n);
}

/* For taking a link apart, when it gets no further connection. */
static inline void ibtrs_link_each_conn(struct ibtrs_link *link,
					void (*step)(struct ibtrs_conn *conn))
{
	unsigned int i;

	for (i = 0; i < link->nr_conns; i++) {
		if (link->conns[i])
			step(link->conns[i]);
	}
}

void ibtrs_link_init(struct ibtrs_link *link, const struct ibtrs_link_ops *ops,
		     const struct ibtrs_carrier *carrier, struct ibtrs_stats __percpu *stats);
__printf(3, 4) int ibtrs_link_fail(struct ibtrs_link *link, int err, const char *fmt, ...);
int ibtrs_link_violation(struct ibtrs_link *link, const char *what);
int ibtrs_link_end_of_step(struct ibtrs_link *link);
void ibtrs_link_add_conn(struct ibtrs_link *link, struct ibtrs_conn *conn);
unsigned int ibtrs_link_outstanding(struct ibtrs_link *link);
void ibtrs_link_stop(struct ibtrs_link *link);
void ibtrs_link_free_conns(struct ibtrs_link *link);

/* watchdog.c */
void ibtrs_watchdog_tick(struct timer_list *timer);
void ibtrs_link_await(struct ibtrs_link *link, unsigned int ms, const char *what);
void ibtrs_link_watch(struct ibtrs_link *link, const struct ibtrs_timers *timers);
bool ibtrs_link_is_quiet(struct ibtrs_link *link);
void ibtrs_link_note_rtt(struct ibtrs_conn *conn, u32 rtt_us);

#endif
