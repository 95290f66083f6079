// SPDX-License-Identifier: GPL-2.0
/*
 * A key has only 32 bits, so a user who is refused again and again is slowed down. That happens on
 * the user's own host, where it is known who guesses, and costs no other user of the session.
 */
#include <linux/hash.h>
#include <linux/sched/signal.h>

#include "op.h"

#define PENALTY_JIFFIES	DIV_ROUND_UP(HZ, 100)
#define CREDIT_JIFFIES	(10 * HZ)
#define BUCKET_BITS	8

/* When the users of a bucket will have paid for every refusal. */
static atomic64_t paid_at[1 << BUCKET_BITS];

static atomic64_t *bucket_of(struct irds_sock *rs)
{
	return &paid_at[hash_32(__kuid_val(rs->user), BUCKET_BITS)];
}

void irds_note_bad_key(struct irds_sock *rs)
{
	atomic64_t *bucket = bucket_of(rs);
	s64 old = atomic64_read(bucket), now = get_jiffies_64();

	while (!atomic64_try_cmpxchg(bucket, &old, max(old, now) + PENALTY_JIFFIES))
		;
}

/* It sleeps even on a socket that does not block, which would otherwise just try again. */
int irds_throttle_bad_keys(struct irds_sock *rs)
{
	s64 debt;

	while ((debt = atomic64_read(bucket_of(rs)) - get_jiffies_64() - CREDIT_JIFFIES) > 0) {
		if (ns_capable_noaudit(&init_user_ns, CAP_NET_ADMIN))
			break;
		schedule_timeout_interruptible(min_t(s64, debt, HZ));
		if (signal_pending(current))
			return -ERESTARTSYS;
	}
	return 0;
}
