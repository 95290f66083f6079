// SPDX-License-Identifier: GPL-2.0
/*
 * Failing over long before the path's timeout. suspicion.h says when.
 *
 * The slot table makes a second attempt safe at any time, so a request whose data has been copied
 * just moves, and its link stays up. One that has exposed its pages cannot end before its key is
 * dead, and an invalidation would queue behind the sends that are stuck. Only failing the link
 * helps there. That costs a reconnect if the alarm was false, so it comes later.
 *
 * A link's timer runs only while it has requests and its session has another link.
 */
#include "native.h"

static unsigned long tick_jiffies(struct ibtrs_clt_link *link)
{
	return max(msecs_to_jiffies(READ_ONCE(link->base.timers.timeout_ms) /
				    IBTRS_CLT_TICKS_PER_TIMEOUT), 1UL);
}

static void start_tick(struct ibtrs_clt_link *link)
{
	WRITE_ONCE(link->last_tick, jiffies);
	mod_timer(&link->suspicion_timer, jiffies + tick_jiffies(link));
}

/* Under the lock of a usable connection of @link. */
void ibtrs_clt_watch_requests(struct ibtrs_clt_link *link)
{
	if (!timer_pending(&link->suspicion_timer) && READ_ONCE(link->session->nr_joined) > 1 &&
	    link->features & IBTRS_FEATURE_MOVES)
		start_tick(link);
}

static struct ibtrs_clt_channel *first_channel(struct ibtrs_clt_link *link)
{
	return ibtrs_clt_channel_of(link->base.conns[0]);
}

static bool others_were_heard(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_link *other;
	u32 heard = 0;

	ibtrs_clt_for_each_link(other, link->session) {
		if (other->path != link->path)
			heard += READ_ONCE(first_channel(other)->base.nr_heard);
	}
	swap(heard, link->others_heard);
	return heard != link->others_heard;
}

static void ping_others(struct ibtrs_clt_link *link)
{
	struct ibtrs_clt_link *other;

	ibtrs_clt_for_each_link(other, link->session) {
		/* If this misses a ping, the cost is one empty frame. */
		if (other->path != link->path && !data_race(first_channel(other)->base.ping_sent))
			ibtrs_conn_heartbeat(other->base.conns[0]);
	}
}

/* While a connection is overdue, each of its frames is signalled. */
static bool has_delivered(struct ibtrs_clt_channel *channel)
{
	struct ibtrs_conn *conn = &channel->base.conn;
	u32 completed = READ_ONCE(conn->frames_completed), before = channel->completed_seen;

	if (conn->carrier->traffic) {
		channel->completed_seen = conn->carrier->traffic(conn);
		return channel->completed_seen != before;
	}
	channel->completed_seen = completed;
	return conn->link->completes_on_delivery &&
	       (completed != before || completed == READ_ONCE(conn->frames_posted));
}

static enum ibtrs_clt_trust judge(struct ibtrs_clt_channel *channel, struct ibtrs_clt_tick *tick)
{
	struct ibtrs_clt_suspicion *suspicion = &channel->suspicion;
	struct ibtrs_conn *conn = &channel->base.conn;
	bool suspect;
	u32 nr_heard;

	/* A caller who has stopped polling must not make the peer seem silent. */
	if (conn->caller_polls && suspicion->trust != IBTRS_CLT_TRUSTED)
		ibtrs_conn_poll(conn);
	nr_heard = READ_ONCE(channel->base.nr_heard);
	tick->delivered = has_delivered(channel);
	if (channel->waited && nr_heard == channel->nr_heard_seen)
		ibtrs_clt_accuse(suspicion, tick);
	else
		ibtrs_clt_acquit(suspicion);
	channel->nr_heard_seen = nr_heard;
	channel->waited = suspicion->trust != IBTRS_CLT_TRUSTED || atomic_read(&conn->outstanding);

	WRITE_ONCE(channel->overdue, suspicion->trust != IBTRS_CLT_TRUSTED);
	suspect = suspicion->trust >= IBTRS_CLT_SUSPECT;
	if (suspect != conn->suspect) {
		WRITE_ONCE(conn->suspect, suspect);
		ibtrs_link_count(conn->link, IBTRS_STAT_SUSPICIONS, suspect);
	}
	return suspicion->trust;
}

static void act_on(struct ibtrs_clt_channel *channel, const struct ibtrs_clt_tick *tick,
		   const struct ibtrs_clt_link *heir)
{
	struct ibtrs_conn *conn = &channel->base.conn;

	if (conn->suspect && tick->witnessed && atomic_read(&conn->outstanding)) {
		if (channel->suspicion.trust == IBTRS_CLT_CONDEMNED &&
		    READ_ONCE(heir->standby) <= IBTRS_CLT_RECOVERING)
			ibtrs_link_fail(conn->link, -ETIMEDOUT,
					"the peer was silent for %llu ms, while another path was heard",
					div_u64(channel->suspicion.silent_us, USEC_PER_MSEC));
		WRITE_ONCE(channel->must_move, true);
	}
	/* Each further frame also makes the adapters notice and repeat one that was lost. */
	ibtrs_conn_heartbeat(conn);
}

/* Returns whether a connection still waits to hear something. */
static bool review(struct ibtrs_clt_link *link, const struct ibtrs_clt_link *heir)
{
	/* A host that was itself paused must not blame its peer. */
	unsigned long elapsed = min(jiffies - READ_ONCE(link->last_tick), 2 * tick_jiffies(link));
	struct ibtrs_clt_tick tick = {
		.elapsed_us = jiffies_to_usecs(elapsed),
		.timeout_us = READ_ONCE(link->base.timers.timeout_ms) * USEC_PER_MSEC,
		.rtt_us = READ_ONCE(link->base.rtt_us),
		.witness_rtt_us = heir ? READ_ONCE(heir->base.rtt_us) % IBTRS_RTT_UNKNOWN : 0,
		.witnessed = others_were_heard(link) && heir,
	};
	bool waits = false, overdue = false;
	unsigned int i;

	for (i = 0; i < link->base.nr_conns; i++) {
		struct ibtrs_clt_channel *channel = ibtrs_clt_channel_of(link->base.conns[i]);

		if (judge(channel, &tick) != IBTRS_CLT_TRUSTED) {
			act_on(channel, &tick, heir);
			overdue = true;
		}
		waits |= channel->waited;
	}
	if (overdue)
		ping_others(link);
	return waits;
}

void ibtrs_clt_suspicion_tick(struct timer_list *timer)
{
	struct ibtrs_clt_link *link = container_of(timer, struct ibtrs_clt_link, suspicion_timer);

	rcu_read_lock();
	/* It goes on even with no other link left, or a connection might stay suspect for ever. */
	if (!ibtrs_link_failed(&link->base) &&
	    review(link, ibtrs_clt_working_link(link->session, link)))
		start_tick(link);
	rcu_read_unlock();
}

static bool has_better_place(struct ibtrs_clt_request *request)
{
	struct ibtrs_conn *conn = ibtrs_clt_choose(request->session, request->tag.queue);

	return conn && !READ_ONCE(conn->suspect);
}

static void take_unsent(struct list_head *queue, struct list_head *moving)
{
	struct ibtrs_clt_request *request, *next;

	list_for_each_entry_safe(request, next, queue, entry) {
		if (!has_better_place(request))
			continue;
		list_del(&request->entry);
		ibtrs_clt_take_off(request, moving);
	}
}

static void take_inline(struct ibtrs_clt_channel *channel, struct list_head *moving)
{
	struct ibtrs_conn *conn = &channel->base.conn;
	unsigned int slot;

	for (slot = 0; slot < ibtrs_clt_link_of(conn)->session->nr_slots; slot++) {
		struct ibtrs_clt_request *request = ibtrs_clt_awaited(conn, slot);

		/* The server would take the move of a large one for the end of this link. */
		if (request && !request->exposure.handle && !request->is_framed &&
		    has_better_place(request)) {
			channel->expects_late_replies = true;
			ibtrs_clt_take_off(request, moving);
		}
	}
}

/* From the poll, which alone may take a request that it awaits. Without the lock. */
void ibtrs_clt_move_requests(struct ibtrs_clt_channel *channel)
{
	struct ibtrs_conn *conn = &channel->base.conn;
	LIST_HEAD(moving);

	WRITE_ONCE(channel->must_move, false);
	rcu_read_lock();
	spin_lock(&conn->lock);
	if (ibtrs_conn_usable(conn) && READ_ONCE(conn->suspect)) {
		take_inline(channel, &moving);
		take_unsent(&channel->inline_queue, &moving);
		take_unsent(&channel->registered_queue, &moving);
	}
	spin_unlock(&conn->lock);
	if (!list_empty(&moving))
		ibtrs_clt_reroute(ibtrs_clt_link_of(conn)->session, &moving);
	rcu_read_unlock();
}
