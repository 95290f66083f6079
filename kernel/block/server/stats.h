/* SPDX-License-Identifier: GPL-2.0 */
/* The I/O of each open, counted on each CPU. An export's is that of its opens, present and past. */
#ifndef IBNBD_STATS_H
#define IBNBD_STATS_H

#include <linux/types.h>

#define IBNBD_FIRST_BUCKET_SHIFT	5	/* below 32 µs, and each further one twice that */
#define IBNBD_NR_BUCKETS		17	/* the last has no bound */

struct ibnbd_export;
struct ibnbd_srv_io;
struct ibnbd_srv_open;

enum ibnbd_io_kind {
	IBNBD_READS,
	IBNBD_WRITES,
	IBNBD_DISCARDS,			/* and write-zeroes */
	IBNBD_FLUSHES,
	IBNBD_NR_IO_KINDS
};

/* Only of u64, so that it can be summed as an array. */
struct ibnbd_stats {
	struct {
		u64 in_flight;		/* only the sum over all CPUs means anything */
		u64 done;
		u64 bytes;
		u64 ns;
	} kinds[IBNBD_NR_IO_KINDS];
	u64 errors;
	u64 conflicts;
	u64 throttled;
	u64 buckets[IBNBD_WRITES + 1][IBNBD_NR_BUCKETS];
};

void ibnbd_stats_begin(struct ibnbd_srv_io *io);
void ibnbd_stats_end(const struct ibnbd_srv_io *io, int err);

/* Under ibnbd_srv_mutex. */
void ibnbd_stats_add(struct ibnbd_stats *sum, const struct ibnbd_srv_open *open);
bool ibnbd_stats_has_writes(const struct ibnbd_srv_open *open);
int ibnbd_stats_show(const struct ibnbd_export *export, char *buf);
ssize_t ibnbd_stats_read_clients(const struct ibnbd_export *export, char *buf, loff_t offset,
				 size_t count);

#endif
