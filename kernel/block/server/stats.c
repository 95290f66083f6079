// SPDX-License-Identifier: GPL-2.0
/* Counts I/O from when it enters the disk until it leaves, and shows that. */
#include "export.h"

/* A long file is read a page at a time, so growing numbers must not move its lines. */
#define CLIENT_LINE_SIZE 256

static enum ibnbd_io_kind kind_of(const struct ibnbd_srv_io *io)
{
	static const u8 kinds[] = {
		[IBNBD_OP_READ]		= IBNBD_READS,
		[IBNBD_OP_WRITE]	= IBNBD_WRITES,
		[IBNBD_OP_FLUSH]	= IBNBD_FLUSHES,
		[IBNBD_OP_DISCARD]	= IBNBD_DISCARDS,
		[IBNBD_OP_WRITE_ZEROES]	= IBNBD_DISCARDS,
	};

	return kinds[io->op];
}

void ibnbd_stats_begin(struct ibnbd_srv_io *io)
{
	this_cpu_inc(io->open->stats->kinds[kind_of(io)].in_flight);
	io->started = ktime_get_ns();
}

/* From any context. */
void ibnbd_stats_end(const struct ibnbd_srv_io *io, int err)
{
	struct ibnbd_stats __percpu *stats = io->open->stats;
	enum ibnbd_io_kind kind = kind_of(io);
	u64 ns = ktime_get_ns() - io->started;

	this_cpu_dec(stats->kinds[kind].in_flight);
	this_cpu_inc(stats->kinds[kind].done);
	this_cpu_add(stats->kinds[kind].ns, ns);
	if (unlikely(err))
		this_cpu_inc(stats->errors);
	else
		this_cpu_add(stats->kinds[kind].bytes, (u64)io->sectors << SECTOR_SHIFT);
	if (kind <= IBNBD_WRITES) {
		int bucket = fls64(div_u64(ns, NSEC_PER_USEC) >> IBNBD_FIRST_BUCKET_SHIFT);

		this_cpu_inc(stats->buckets[kind][min(bucket, IBNBD_NR_BUCKETS - 1)]);
	}
}

void ibnbd_stats_add(struct ibnbd_stats *sum, const struct ibnbd_srv_open *open)
{
	unsigned int i;
	int cpu;

	for_each_possible_cpu(cpu) {
		const u64 *counters = (const u64 *)per_cpu_ptr(open->stats, cpu);

		for (i = 0; i < sizeof(*sum) / sizeof(u64); i++)
			((u64 *)sum)[i] += READ_ONCE(counters[i]);
	}
}

/* For an open that starts no more of them, so that the sum cannot be too low. */
bool ibnbd_stats_has_writes(const struct ibnbd_srv_open *open)
{
	u64 writes = 0;
	int cpu;

	for_each_possible_cpu(cpu) {
		const struct ibnbd_stats *stats = per_cpu_ptr(open->stats, cpu);

		writes += READ_ONCE(stats->kinds[IBNBD_WRITES].in_flight) +
			  READ_ONCE(stats->kinds[IBNBD_DISCARDS].in_flight);
	}
	return writes;
}

static u64 time_in_disk(const struct ibnbd_stats *stats)
{
	unsigned int kind;
	u64 ns = 0;

	for (kind = 0; kind < IBNBD_NR_IO_KINDS; kind++)
		ns += stats->kinds[kind].ns;
	return ns;
}

/* A request may begin on a CPU that has been read, and end on one that has not. */
static int in_flight(const struct ibnbd_stats *stats)
{
	unsigned int kind;
	int sum = 0;

	for (kind = 0; kind < IBNBD_NR_IO_KINDS; kind++)
		sum += stats->kinds[kind].in_flight;
	return max(sum, 0);
}

static int show_buckets(const u64 *buckets, const char *name, char *buf, int at)
{
	int i;

	for (i = 0; i < IBNBD_NR_BUCKETS - 1; i++)
		at += sysfs_emit_at(buf, at, "%s_below_%u_us %llu\n", name,
				    1U << (IBNBD_FIRST_BUCKET_SHIFT + i), buckets[i]);
	return at + sysfs_emit_at(buf, at, "%s_slower %llu\n", name, buckets[i]);
}

int ibnbd_stats_show(const struct ibnbd_export *export, char *buf)
{
	static const char *const names[] = { "read", "write", "discard", "flush" };
	struct ibnbd_stats sum = export->past_stats;
	const struct ibnbd_srv_open *open;
	unsigned int kind, waiting = 0;
	int at = 0;

	list_for_each_entry(open, &export->opens, entry) {
		ibnbd_stats_add(&sum, open);
		waiting += READ_ONCE(open->backlog.length);
	}
	for (kind = 0; kind < IBNBD_NR_IO_KINDS; kind++)
		at += sysfs_emit_at(buf, at, "%s_requests %llu\n%s_bytes %llu\n%s_ns %llu\n",
				    names[kind], sum.kinds[kind].done, names[kind],
				    sum.kinds[kind].bytes, names[kind], sum.kinds[kind].ns);
	at += sysfs_emit_at(buf, at,
			    "errors %llu\nconflicts %llu\nthrottled %llu\nin_flight %d\nwaiting %u\n",
			    sum.errors, sum.conflicts, sum.throttled, in_flight(&sum), waiting);
	for (kind = 0; kind <= IBNBD_WRITES; kind++)
		at = show_buckets(sum.buckets[kind], names[kind], buf, at);
	return at;
}

static noinline_for_stack void format_client(const struct ibnbd_srv_open *open, char *line)
{
	struct ibnbd_stats sum = {};
	int length;

	ibnbd_stats_add(&sum, open);
	length = scnprintf(line, CLIENT_LINE_SIZE, "%s %llu %llu %llu %llu %llu %llu %llu %d %u",
			   open->session, sum.kinds[IBNBD_READS].done, sum.kinds[IBNBD_READS].bytes,
			   sum.kinds[IBNBD_WRITES].done, sum.kinds[IBNBD_WRITES].bytes,
			   sum.kinds[IBNBD_DISCARDS].done + sum.kinds[IBNBD_FLUSHES].done,
			   sum.errors, time_in_disk(&sum), in_flight(&sum),
			   READ_ONCE(open->backlog.length));
	memset(line + length, ' ', CLIENT_LINE_SIZE - length);
	line[CLIENT_LINE_SIZE - 1] = '\n';
}

ssize_t ibnbd_stats_read_clients(const struct ibnbd_export *export, char *buf, loff_t offset,
				 size_t count)
{
	const struct ibnbd_srv_open *open;
	char line[CLIENT_LINE_SIZE];
	size_t done = 0;

	list_for_each_entry(open, &export->opens, entry) {
		if (!open->peer || done == count)
			continue;
		if (offset < sizeof(line)) {
			format_client(open, line);
			done += memory_read_from_buffer(buf + done, count - done, &offset, line,
							sizeof(line));
		}
		offset -= min_t(loff_t, offset, sizeof(line));
	}
	return done;
}
