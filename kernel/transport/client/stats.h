/* SPDX-License-Identifier: GPL-2.0 */
/* What only a client's path counts: latencies, scatterlists and CPUs. */
#ifndef IBTRS_CLIENT_STATS_H
#define IBTRS_CLIENT_STATS_H

#include <linux/atomic.h>
#include <linux/sysfs.h>

#define IBTRS_CLT_MS_BUCKETS	18
#define IBTRS_CLT_US_BUCKETS	28
#define IBTRS_CLT_SG_BUCKETS	9

struct ibtrs_clt_path;
struct ibtrs_clt_request;

/* Each pair holds reads, then writes. The last row of a table is the maximum. */
struct ibtrs_clt_stats {
	u64 ms[IBTRS_CLT_MS_BUCKETS + 1][2];
	struct {
		u64 table[IBTRS_CLT_US_BUCKETS + 1][2];
		u64 sum[2];
	} us;
	u64 sg_entries[IBTRS_CLT_SG_BUCKETS];
	struct {
		atomic64_t from;	/* counted by the CPU that the request went to */
		atomic64_t to;
	} migrations;
};

extern const struct attribute_group ibtrs_clt_stats_group;

void ibtrs_clt_count_request(struct ibtrs_clt_path *path, const struct ibtrs_clt_request *request);

#endif
