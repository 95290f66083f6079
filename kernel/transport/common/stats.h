/* SPDX-License-Identifier: GPL-2.0 */
/* A path's counters. Those of one sysfs file are adjacent, so that a file is a range. */
#ifndef IBTRS_COMMON_STATS_H
#define IBTRS_COMMON_STATS_H

#include <linux/percpu.h>
#include <linux/types.h>

enum ibtrs_stat {
	IBTRS_STAT_READS,
	IBTRS_STAT_READ_BYTES,
	IBTRS_STAT_WRITES,
	IBTRS_STAT_WRITE_BYTES,
	IBTRS_STAT_FAILED_OVER,

	IBTRS_STAT_POLLS,
	IBTRS_STAT_POLLED,
	IBTRS_STAT_MOST_POLLED,

	IBTRS_STAT_MESSAGES_RECEIVED,
	IBTRS_STAT_MESSAGE_BYTES_RECEIVED,
	IBTRS_STAT_MESSAGES_SENT,
	IBTRS_STAT_MESSAGE_BYTES_SENT,

	IBTRS_STAT_FRAMES_SENT,
	IBTRS_STAT_FRAMES_RECEIVED,
	IBTRS_STAT_SEND_RING_FULL,
	IBTRS_STAT_RECV_RING_EMPTY,
	IBTRS_STAT_CREDIT_STALLS,
	IBTRS_STAT_CREDIT_UPDATES,
	IBTRS_STAT_ACKS_ALONE,
	IBTRS_STAT_ACKS_PIGGYBACKED,
	IBTRS_STAT_RECV_REFILLS,
	IBTRS_STAT_SMALL_MR_USED,
	IBTRS_STAT_SMALL_MR_DEPLETED,
	IBTRS_STAT_LARGE_MR_USED,
	IBTRS_STAT_LARGE_MR_DEPLETED,
	IBTRS_STAT_MAPPING_FAILURES,
	IBTRS_STAT_CONNECT_RACES,
	IBTRS_STAT_STALE_CONNECTIONS,
	IBTRS_STAT_DUPLICATES,
	IBTRS_STAT_PROTOCOL_ERRORS,
	IBTRS_STAT_WORK_REQUESTS,
	IBTRS_STAT_DOORBELLS,
	IBTRS_STAT_COMPLETIONS,
	IBTRS_STAT_COPIED_BYTES,
	IBTRS_STAT_REGISTRATION_FAILURES,
	IBTRS_STAT_SUSPICIONS,
	IBTRS_STAT_EXTENSIONS,
	IBTRS_STAT_EXTENSION_FAILURES,
	IBTRS_STAT_DAMAGED_FRAMES,
	IBTRS_STAT_KEY_RENEWALS,

	IBTRS_NR_STATS
};

enum ibtrs_stats_file {
	IBTRS_STATS_RDMA = 1,
	IBTRS_STATS_WC_COMPLETION,
	IBTRS_STATS_MESSAGES,
	IBTRS_STATS_TRANSPORT,
	IBTRS_STATS_ALL,
};

struct ibtrs_stats {
	u64 count[IBTRS_NR_STATS];
};

static inline void ibtrs_stats_add(struct ibtrs_stats __percpu *stats, enum ibtrs_stat stat, u64 n)
{
	this_cpu_add(stats->count[stat], n);
}

static inline void ibtrs_stats_add_io(struct ibtrs_stats __percpu *stats, bool write, u32 size)
{
	ibtrs_stats_add(stats, write ? IBTRS_STAT_WRITES : IBTRS_STAT_READS, 1);
	ibtrs_stats_add(stats, write ? IBTRS_STAT_WRITE_BYTES : IBTRS_STAT_READ_BYTES, size);
}

void ibtrs_stats_add_poll(struct ibtrs_stats __percpu *stats, unsigned int completions);
u64 ibtrs_stats_sum(struct ibtrs_stats __percpu *stats, enum ibtrs_stat stat);
int ibtrs_stats_show(struct ibtrs_stats __percpu *stats, enum ibtrs_stats_file file, char *buf);
void ibtrs_stats_reset(struct ibtrs_stats __percpu *stats, enum ibtrs_stats_file file);

#endif
