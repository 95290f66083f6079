// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>
#include <linux/math64.h>
#include <linux/sysfs.h>

#include "compat/kernel.h"
#include "stats.h"

static const struct {
	enum ibtrs_stat first;
	enum ibtrs_stat last;
} ranges[] = {
	[IBTRS_STATS_RDMA] = { IBTRS_STAT_READS, IBTRS_STAT_FAILED_OVER },
	[IBTRS_STATS_WC_COMPLETION] = { IBTRS_STAT_POLLS, IBTRS_STAT_MOST_POLLED },
	[IBTRS_STATS_MESSAGES] = { IBTRS_STAT_MESSAGES_RECEIVED, IBTRS_STAT_MESSAGE_BYTES_SENT },
	[IBTRS_STATS_TRANSPORT] = { IBTRS_STAT_FRAMES_SENT, IBTRS_NR_STATS - 1 },
	[IBTRS_STATS_ALL] = { 0, IBTRS_NR_STATS - 1 },
};

static const char *const transport_names[IBTRS_NR_STATS] = {
	[IBTRS_STAT_FRAMES_SENT]	= "frames_sent",
	[IBTRS_STAT_FRAMES_RECEIVED]	= "frames_received",
	[IBTRS_STAT_SEND_RING_FULL]	= "send_ring_full",
	[IBTRS_STAT_RECV_RING_EMPTY]	= "recv_ring_empty",
	[IBTRS_STAT_CREDIT_STALLS]	= "credit_stalls",
	[IBTRS_STAT_CREDIT_UPDATES]	= "credit_updates",
	[IBTRS_STAT_ACKS_ALONE]		= "acks_alone",
	[IBTRS_STAT_ACKS_PIGGYBACKED]	= "acks_piggybacked",
	[IBTRS_STAT_RECV_REFILLS]	= "recv_refills",
	[IBTRS_STAT_SMALL_MR_USED]	= "small_mr_used",
	[IBTRS_STAT_SMALL_MR_DEPLETED]	= "small_mr_depleted",
	[IBTRS_STAT_LARGE_MR_USED]	= "large_mr_used",
	[IBTRS_STAT_LARGE_MR_DEPLETED]	= "large_mr_depleted",
	[IBTRS_STAT_MAPPING_FAILURES]	= "mapping_failures",
	[IBTRS_STAT_CONNECT_RACES]	= "connect_races",
	[IBTRS_STAT_STALE_CONNECTIONS]	= "stale_connections",
	[IBTRS_STAT_DUPLICATES]		= "duplicates",
	[IBTRS_STAT_PROTOCOL_ERRORS]	= "protocol_errors",
	[IBTRS_STAT_WORK_REQUESTS]	= "work_requests",
	[IBTRS_STAT_DOORBELLS]		= "doorbells",
	[IBTRS_STAT_COMPLETIONS]	= "completions",
	[IBTRS_STAT_COPIED_BYTES]	= "copied_bytes",
	[IBTRS_STAT_REGISTRATION_FAILURES] = "registration_failures",
	[IBTRS_STAT_SUSPICIONS]		= "suspicions",
	[IBTRS_STAT_EXTENSIONS]		= "extensions",
	[IBTRS_STAT_EXTENSION_FAILURES]	= "extension_failures",
	[IBTRS_STAT_DAMAGED_FRAMES]	= "damaged_frames",
	[IBTRS_STAT_KEY_RENEWALS]	= "key_renewals",
};

void ibtrs_stats_add_poll(struct ibtrs_stats __percpu *stats, unsigned int completions)
{
	ibtrs_stats_add(stats, IBTRS_STAT_POLLS, 1);
	ibtrs_stats_add(stats, IBTRS_STAT_POLLED, completions);
	ibtrs_stats_add(stats, IBTRS_STAT_COMPLETIONS, completions);
	if (completions > this_cpu_read(stats->count[IBTRS_STAT_MOST_POLLED]))
		this_cpu_write(stats->count[IBTRS_STAT_MOST_POLLED], completions);
}

u64 ibtrs_stats_sum(struct ibtrs_stats __percpu *stats, enum ibtrs_stat stat)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(stats, cpu)->count[stat]);
	return sum;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_stats_sum, IBTRS_NAMESPACE);

static int show_four(struct ibtrs_stats __percpu *stats, enum ibtrs_stat first, const char *end,
		     char *buf)
{
	return sysfs_emit_at(buf, 0, "%llu %llu %llu %llu%s", ibtrs_stats_sum(stats, first),
			     ibtrs_stats_sum(stats, first + 1), ibtrs_stats_sum(stats, first + 2),
			     ibtrs_stats_sum(stats, first + 3), end);
}

static int show_polls(struct ibtrs_stats __percpu *stats, char *buf)
{
	u64 polls = ibtrs_stats_sum(stats, IBTRS_STAT_POLLS);
	u64 polled = ibtrs_stats_sum(stats, IBTRS_STAT_POLLED);
	u64 most = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		most = max(most, per_cpu_ptr(stats, cpu)->count[IBTRS_STAT_MOST_POLLED]);
	return sysfs_emit(buf, "%llu %llu\n", most, polls ? div64_u64(polled, polls) : 0);
}

static int show_transport(struct ibtrs_stats __percpu *stats, char *buf)
{
	enum ibtrs_stat stat;
	int length = 0;

	for (stat = IBTRS_STAT_FRAMES_SENT; stat < IBTRS_NR_STATS; stat++)
		length += sysfs_emit_at(buf, length, "%s %llu\n", transport_names[stat],
					ibtrs_stats_sum(stats, stat));
	return length;
}

/* The line of IBTRS_STATS_RDMA is left open, for each side to add its own fields. */
int ibtrs_stats_show(struct ibtrs_stats __percpu *stats, enum ibtrs_stats_file file, char *buf)
{
	switch (file) {
	case IBTRS_STATS_RDMA:
		return show_four(stats, IBTRS_STAT_READS, "", buf);
	case IBTRS_STATS_WC_COMPLETION:
		return show_polls(stats, buf);
	case IBTRS_STATS_MESSAGES:
		return show_four(stats, IBTRS_STAT_MESSAGES_RECEIVED, "\n", buf);
	case IBTRS_STATS_TRANSPORT:
		return show_transport(stats, buf);
	default:
		return sysfs_emit(buf, "Usage: echo 1 > reset_all\n");
	}
}
EXPORT_SYMBOL_NS_GPL(ibtrs_stats_show, IBTRS_NAMESPACE);

void ibtrs_stats_reset(struct ibtrs_stats __percpu *stats, enum ibtrs_stats_file file)
{
	enum ibtrs_stat stat;
	int cpu;

	for_each_possible_cpu(cpu) {
		for (stat = ranges[file].first; stat <= ranges[file].last; stat++)
			WRITE_ONCE(per_cpu_ptr(stats, cpu)->count[stat], 0);
	}
}
EXPORT_SYMBOL_NS_GPL(ibtrs_stats_reset, IBTRS_NAMESPACE);
