// SPDX-License-Identifier: GPL-2.0
/*
 * One timer for each link: a deadline during the handshake, and the heartbeat after it.
 *
 * Silence is counted in ticks and not read from a clock. A host that was itself stalled or paused
 * therefore does not blame its peer.
 */
#include <linux/export.h>

#include "conn.h"
#include "link.h"

/* Failing over from the last link gains nothing, so it gets this much more patience. */
#define LAST_LINK_PATIENCE 10

/* Fail the link unless it is told to await something else, or is watched, within @ms. */
void ibtrs_link_await(struct ibtrs_link *link, unsigned int ms, const char *what)
{
	unsigned long flags;

	spin_lock_irqsave(&link->lock, flags);
	if (!link->error && !link->timers.heartbeat_ms) {
		link->awaited = what;
		link->deadline = jiffies + msecs_to_jiffies(ms);
		mod_timer(&link->watchdog, link->deadline);
	}
	spin_unlock_irqrestore(&link->lock, flags);
}
EXPORT_SYMBOL_GPL(ibtrs_link_await);

/* Start the heartbeat, or change its timing. */
void ibtrs_link_watch(struct ibtrs_link *link, const struct ibtrs_timers *timers)
{
	unsigned long flags;

	spin_lock_irqsave(&link->lock, flags);
	if (!link->error) {
		link->awaited = NULL;
		link->timers = *timers;
		mod_timer(&link->watchdog, jiffies + msecs_to_jiffies(timers->heartbeat_ms));
	}
	spin_unlock_irqrestore(&link->lock, flags);
}
EXPORT_SYMBOL_GPL(ibtrs_link_watch);

/* Whether a link that still counts as working has missed heartbeats. */
bool ibtrs_link_is_quiet(struct ibtrs_link *link)
{
	return READ_ONCE(link->conns[0]->silent_ms) > READ_ONCE(link->timers.heartbeat_ms);
}
EXPORT_SYMBOL_GPL(ibtrs_link_is_quiet);

/* The least of a few samples leaves out the time that a ping spent behind a burst of I/O. */
void ibtrs_link_note_rtt(struct ibtrs_link *link, u32 rtt_us)
{
	unsigned int i;

	link->rtt_samples[link->nr_rtt_samples++ % IBTRS_RTT_SAMPLES] = rtt_us;
	for (i = 0; i < IBTRS_RTT_SAMPLES && i < link->nr_rtt_samples; i++)
		rtt_us = min(rtt_us, link->rtt_samples[i]);
	WRITE_ONCE(link->rtt_us, rtt_us);
}

/* Returns for how long the connection has been silent while it had reason to hear something. */
static u32 watch_conn(struct ibtrs_conn *conn, u32 tick_ms)
{
	bool watched = !conn->index || atomic_read(&conn->outstanding);
	bool heard = test_and_clear_bit(IBTRS_CONN_HEARD, &conn->flags);
	bool spoke = test_and_clear_bit(IBTRS_CONN_SPOKE, &conn->flags);

	WRITE_ONCE(conn->silent_ms, heard || !conn->watched ? 0 : conn->silent_ms + tick_ms);
	conn->watched = watched;
	if (!watched)
		return 0;
	if (!heard || !spoke || conn->measures_rtt)
		ibtrs_conn_heartbeat(conn);
	return conn->silent_ms;
}

static void watch_conns(struct ibtrs_link *link, const struct ibtrs_timers *timers)
{
	unsigned int i, nr_conns = READ_ONCE(link->nr_conns);
	u32 silent_ms = 0;

	for (i = 0; i < nr_conns; i++) {
		/* Pairs with ibtrs_link_add_conn(). */
		struct ibtrs_conn *conn = smp_load_acquire(&link->conns[i]);

		if (!conn)
			continue;
		/* A caller who has stopped polling must not make the peer seem silent. */
		if (conn->caller_polls)
			ibtrs_conn_poll(conn);
		silent_ms = max(silent_ms, watch_conn(conn, timers->heartbeat_ms));
	}
	if (silent_ms < timers->timeout_ms)
		return;
	if (silent_ms >= LAST_LINK_PATIENCE * timers->timeout_ms || !link->ops->is_last(link))
		ibtrs_link_fail(link, -ETIMEDOUT, "the peer was silent for %u ms", silent_ms);
}

void ibtrs_watchdog_tick(struct timer_list *timer)
{
	struct ibtrs_link *link = container_of(timer, struct ibtrs_link, watchdog);
	struct ibtrs_timers timers = {};
	const char *missed = NULL;
	unsigned long flags;

	spin_lock_irqsave(&link->lock, flags);
	if (link->awaited && time_after_eq(jiffies, link->deadline))
		missed = link->awaited;
	if (!link->error && link->timers.heartbeat_ms) {
		timers = link->timers;
		mod_timer(timer, jiffies + msecs_to_jiffies(timers.heartbeat_ms));
	}
	spin_unlock_irqrestore(&link->lock, flags);

	if (missed)
		ibtrs_link_fail(link, -ETIMEDOUT, "timed out waiting for %s", missed);
	else if (timers.heartbeat_ms)
		watch_conns(link, &timers);
}
