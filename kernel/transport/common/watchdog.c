// SPDX-License-Identifier: GPL-2.0
/*
 * One timer for each link: a deadline during the handshake, and the heartbeat after it.
 *
 * Silence is counted in ticks and not read from a clock. A host that was itself stalled or paused
 * therefore does not blame its peer.
 *
 * Heartbeats are small, and may go on passing while the packets of a transfer are all lost. So a
 * send queue that stands still fails its link as silence does, and so does data that is withheld.
 */
#include <linux/export.h>

#include "conn.h"

/* Failing over from the last link gains nothing, so it gets this many timeouts. */
#define LAST_LINK_TIMEOUTS	10
#define LOSS_FADES_MS		13000
#define MOST_LOSS		(4 * IBTRS_ONE_LOSS)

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
EXPORT_SYMBOL_NS_GPL(ibtrs_link_await, IBTRS_NAMESPACE);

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
EXPORT_SYMBOL_NS_GPL(ibtrs_link_watch, IBTRS_NAMESPACE);

/* Whether a link that still counts as working has missed heartbeats. */
bool ibtrs_link_is_quiet(struct ibtrs_link *link)
{
	return READ_ONCE(link->conns[0]->silent_ms) > READ_ONCE(link->timers.heartbeat_ms);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_is_quiet, IBTRS_NAMESPACE);

/*
 * An adapter repeats a lost packet without a word, after a sixth to a third of the link's timeout.
 * What takes nearly that much longer than a round trip is the only sign of it.
 */
static bool is_late(struct ibtrs_link *link, u32 took_us)
{
	u32 timeout_ms = READ_ONCE(link->timers.timeout_ms);

	return timeout_ms && took_us > READ_ONCE(link->rtt_us) + timeout_ms * (USEC_PER_MSEC / 8);
}

/* One queue or one stall makes many things late in a row, and counts once. */
static void note_lateness(struct ibtrs_conn *conn, bool late)
{
	if (late && !READ_ONCE(conn->is_late))
		WRITE_ONCE(conn->link->was_late, true);
	WRITE_ONCE(conn->is_late, late);
}

/* The least of a few samples leaves out the time that a ping spent behind a burst of I/O. */
void ibtrs_link_note_rtt(struct ibtrs_conn *conn, u32 rtt_us)
{
	struct ibtrs_link *link = conn->link;
	unsigned int i;

	/* The answer may have lain there since the caller stopped polling. */
	if (!conn->caller_polls)
		note_lateness(conn, is_late(link, rtt_us));
	if (!conn->measures_rtt)
		return;
	link->rtt_samples[link->nr_rtt_samples++ % IBTRS_RTT_SAMPLES] = rtt_us;
	for (i = 0; i < IBTRS_RTT_SAMPLES && i < link->nr_rtt_samples; i++)
		rtt_us = min(rtt_us, link->rtt_samples[i]);
	WRITE_ONCE(link->rtt_us, rtt_us);
}

/* Returns for how long the connection has been silent while it had reason to hear something. */
static u32 watch_conn(struct ibtrs_conn *conn, u32 tick_ms)
{
	bool watched = !conn->index || atomic_read(&conn->outstanding) || READ_ONCE(conn->suspect);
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

/* Returns for how long there has been work, and none has ended. */
static u32 stuck_for(struct ibtrs_progress *progress, u32 tick_ms)
{
	u32 ended = READ_ONCE(progress->ended);

	progress->stuck_ms = progress->was_busy && ended == progress->ended_seen ?
			     progress->stuck_ms + tick_ms : 0;
	progress->was_busy = READ_ONCE(progress->begun) != ended;
	progress->ended_seen = ended;
	return progress->stuck_ms;
}

static u32 watch_progress(struct ibtrs_conn *conn, u32 tick_ms)
{
	u32 before_ms = conn->sending.stuck_ms, stuck_ms = stuck_for(&conn->sending, tick_ms);

	if (!before_ms && is_late(conn->link, stuck_ms * USEC_PER_MSEC))
		note_lateness(conn, true);
	return max(stuck_ms, stuck_for(&conn->fetching, tick_ms));
}

static void count_loss(struct ibtrs_link *link, u32 tick_ms)
{
	u32 loss = link->loss - min(link->loss, DIV_ROUND_UP(link->loss * tick_ms, LOSS_FADES_MS));

	if (READ_ONCE(link->was_late)) {
		WRITE_ONCE(link->was_late, false);
		loss = min_t(u32, loss + IBTRS_ONE_LOSS, MOST_LOSS);
	}
	WRITE_ONCE(link->loss, loss);
}

static bool is_overdue(struct ibtrs_link *link, u32 ms, u32 timeout_ms)
{
	return ms >= timeout_ms &&
	       (ms >= LAST_LINK_TIMEOUTS * timeout_ms || !link->ops->is_last(link));
}

static void watch_conns(struct ibtrs_link *link, const struct ibtrs_timers *timers)
{
	unsigned int i, nr_conns = READ_ONCE(link->nr_conns);
	u32 silent_ms = 0, stuck_ms = 0;

	for (i = 0; i < nr_conns; i++) {
		/* Pairs with ibtrs_link_add_conn(). */
		struct ibtrs_conn *conn = smp_load_acquire(&link->conns[i]);

		if (!conn)
			continue;
		/* A caller who has stopped polling must not make the peer seem silent. */
		if (conn->caller_polls)
			ibtrs_conn_poll(conn);
		silent_ms = max(silent_ms, watch_conn(conn, timers->heartbeat_ms));
		stuck_ms = max(stuck_ms, watch_progress(conn, timers->heartbeat_ms));
	}
	count_loss(link, timers->heartbeat_ms);

	/* A dead link is both, and silence is then the truer word. */
	if (is_overdue(link, silent_ms, timers->timeout_ms))
		ibtrs_link_fail(link, -ETIMEDOUT, "the peer was silent for %u ms", silent_ms);
	else if (silent_ms < stuck_ms / 2 && is_overdue(link, stuck_ms, timers->timeout_ms))
		ibtrs_link_fail(link, -ETIMEDOUT,
				"data made no progress for %u ms, although the peer was heard",
				stuck_ms);
	else if (link->ops->ticked)
		link->ops->ticked(link);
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
