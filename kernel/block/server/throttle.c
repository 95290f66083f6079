// SPDX-License-Identifier: GPL-2.0
/*
 * A request may start once those before it have been paid for, in time, under each limit. The
 * export's clients take turns, and a timer lets requests go one by one, so that its neighbours
 * feel no bursts.
 *
 * blk-throttle would not do: it limits reads and writes apart, knows no partitions, and its queue
 * cannot be told from a disk that hangs.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/sizes.h>

#include "export.h"

/* So much unused time may be made up for, since a worker can be late. */
#define CREDIT_NS	(50 * NSEC_PER_MSEC)
#define TIMER_SLACK_NS	(50 * NSEC_PER_USEC)

static const struct {
	const char *name;
	u64 least, most;
} ranges[IBNBD_NR_LIMITS] = {
	/* At the least, one request goes every second. */
	[IBNBD_IOPS]		= { "max_iops", 1, 10000000 },
	[IBNBD_BANDWIDTH]	= { "max_bandwidth", SZ_1M, 1ULL << 40 },
};

static_assert(IBTRS_MAX_IO_SIZE <= SZ_1M);

static u64 next_start(const struct ibnbd_throttle *throttle)
{
	return max(throttle->paid_until[IBNBD_IOPS], throttle->paid_until[IBNBD_BANDWIDTH]);
}

static void charge(struct ibnbd_throttle *throttle, enum ibnbd_limit which, u64 amount, u64 now)
{
	u64 *paid_until = &throttle->paid_until[which];

	if (throttle->limits[which])
		*paid_until = max_t(s64, *paid_until, now - CREDIT_NS) +
			      div64_u64(amount * NSEC_PER_SEC, throttle->limits[which]);
}

/* If it is too early, the worker will run when it no longer is. */
static bool try_to_charge(struct ibnbd_throttle *throttle, const struct ibnbd_srv_io *io)
{
	u64 now = ktime_get_ns();

	if (now < next_start(throttle)) {
		hrtimer_start_range_ns(&throttle->timer, next_start(throttle), TIMER_SLACK_NS,
				       HRTIMER_MODE_ABS);
		return false;
	}
	charge(throttle, IBNBD_IOPS, 1, now);
	charge(throttle, IBNBD_BANDWIDTH, io->request->size, now);
	return true;
}

/* Returns whether the request must wait. The throttle then starts it later. */
bool ibnbd_throttle_holds(struct ibnbd_srv_io *io)
{
	struct ibnbd_throttle *throttle = &io->open->export->throttle;
	struct ibnbd_backlog *backlog = &io->open->backlog;
	bool holds;

	spin_lock(&throttle->lock);
	/* Under the lock, so that either this or ibnbd_throttle_purge() sees a loss of rights. */
	holds = !ibnbd_srv_check_rights(io) &&
		(!list_empty(&throttle->turns) || !try_to_charge(throttle, io));
	if (holds) {
		if (!backlog->length)
			list_add_tail(&backlog->turn, &throttle->turns);
		list_add_tail(&io->entry, &backlog->waiting);
		WRITE_ONCE(backlog->length, backlog->length + 1);
		this_cpu_inc(io->open->stats->throttled);
	}
	spin_unlock(&throttle->lock);
	return holds;
}

static void dequeue(struct ibnbd_srv_io *io)
{
	struct ibnbd_backlog *backlog = &io->open->backlog;

	list_del(&io->entry);
	WRITE_ONCE(backlog->length, backlog->length - 1);
	if (!backlog->length)
		list_del(&backlog->turn);
}

static struct ibnbd_srv_io *take_due(struct ibnbd_throttle *throttle)
{
	struct ibnbd_backlog *backlog;
	struct ibnbd_srv_io *io;

	backlog = list_first_entry_or_null(&throttle->turns, struct ibnbd_backlog, turn);
	if (!backlog)
		return NULL;
	io = list_first_entry(&backlog->waiting, struct ibnbd_srv_io, entry);
	if (!try_to_charge(throttle, io))
		return NULL;
	list_move_tail(&backlog->turn, &throttle->turns);
	dequeue(io);
	return io;
}

static void ibnbd_throttle_work(struct work_struct *work)
{
	struct ibnbd_throttle *throttle = container_of(work, struct ibnbd_throttle, worker);
	struct ibnbd_srv_io *io;

	for (;;) {
		spin_lock(&throttle->lock);
		io = take_due(throttle);
		spin_unlock(&throttle->lock);
		if (!io)
			return;
		ibnbd_srv_start_io(io);
		cond_resched();
	}
}

static enum hrtimer_restart ibnbd_throttle_timer(struct hrtimer *timer)
{
	queue_work(ibnbd_srv_io_wq, &container_of(timer, struct ibnbd_throttle, timer)->worker);
	return HRTIMER_NORESTART;
}

/* Under the mutex. What @open may no longer do must not wait until it may again. */
void ibnbd_throttle_purge(struct ibnbd_srv_open *open)
{
	struct ibnbd_throttle *throttle = &open->export->throttle;
	struct ibnbd_srv_io *io, *next;
	LIST_HEAD(refused);

	spin_lock(&throttle->lock);
	list_for_each_entry_safe(io, next, &open->backlog.waiting, entry) {
		io->error = ibnbd_srv_check_rights(io);
		if (io->error) {
			dequeue(io);
			list_add_tail(&io->entry, &refused);
		}
	}
	spin_unlock(&throttle->lock);

	list_for_each_entry_safe(io, next, &refused, entry)
		ibnbd_srv_refuse_io(io, io->error);
}

/* Set a limit from what a user has written. A refusal is logged. */
int ibnbd_throttle_take(struct ibnbd_throttle *throttle, enum ibnbd_limit which, const char *text)
{
	u64 limit;

	if (kstrtou64(text, 10, &limit) ||
	    (limit && (limit < ranges[which].least || limit > ranges[which].most)))
		return ibtrs_refuse(-EINVAL,
				    "%s: \"%.32s\" is no limit; use %llu to %llu, or 0 for none",
				    ranges[which].name, text, ranges[which].least,
				    ranges[which].most);

	spin_lock(&throttle->lock);
	WRITE_ONCE(throttle->limits[which], limit);
	WRITE_ONCE(throttle->is_limited,
		   throttle->limits[IBNBD_IOPS] || throttle->limits[IBNBD_BANDWIDTH]);
	throttle->paid_until[which] = ktime_get_ns();
	if (!list_empty(&throttle->turns))
		queue_work(ibnbd_srv_io_wq, &throttle->worker);
	spin_unlock(&throttle->lock);
	return 0;
}

void ibnbd_throttle_init(struct ibnbd_throttle *throttle)
{
	hrtimer_setup(&throttle->timer, ibnbd_throttle_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	INIT_WORK(&throttle->worker, ibnbd_throttle_work);
	spin_lock_init(&throttle->lock);
	INIT_LIST_HEAD(&throttle->turns);
}

/* With no open left, so nothing sets the timer again. */
void ibnbd_throttle_stop(struct ibnbd_throttle *throttle)
{
	hrtimer_cancel(&throttle->timer);
	cancel_work_sync(&throttle->worker);
}
