/* SPDX-License-Identifier: GPL-2.0 */
/* An export's limits on its rate of I/O. */
#ifndef IBNBD_THROTTLE_H
#define IBNBD_THROTTLE_H

#include <linux/hrtimer.h>
#include <linux/workqueue.h>

struct ibnbd_srv_io;
struct ibnbd_srv_open;

enum ibnbd_limit {
	IBNBD_IOPS,
	IBNBD_BANDWIDTH,
	IBNBD_NR_LIMITS
};

struct ibnbd_throttle {
	struct hrtimer timer;		/* it or the worker is due while any request waits */
	struct work_struct worker;

	spinlock_t lock;		/* guards the rest; taken last, and only by tasks */
	bool is_limited;		/* also read without it, like the limits */
	u64 limits[IBNBD_NR_LIMITS];	/* for each second, or 0 */
	u64 paid_until[IBNBD_NR_LIMITS];	/* in ktime's nanoseconds */
	struct list_head turns;		/* the backlogs that are not empty */
};

/* An open's requests that wait for the limits. Under the throttle's lock. */
struct ibnbd_backlog {
	struct list_head turn;
	struct list_head waiting;
	unsigned int length;		/* also read without it */
};

void ibnbd_throttle_init(struct ibnbd_throttle *throttle);
void ibnbd_throttle_stop(struct ibnbd_throttle *throttle);
int ibnbd_throttle_take(struct ibnbd_throttle *throttle, enum ibnbd_limit which, const char *text);
bool ibnbd_throttle_holds(struct ibnbd_srv_io *io);
void ibnbd_throttle_purge(struct ibnbd_srv_open *open);

#endif
