// SPDX-License-Identifier: GPL-2.0
/* A path's stats folder. */
#include <linux/log2.h>
#include <linux/slab.h>

#include "path.h"
#include "request.h"
#include "stats.h"

#define NUMBER_WIDTH sizeof(" 18446744073709551615")

static void count_latency(u64 (*table)[2], unsigned int buckets, enum ibtrs_dir dir, u64 time)
{
	table[min_t(unsigned int, fls64(time), buckets - 1)][dir]++;
	table[buckets][dir] = max(table[buckets][dir], time);
}

static unsigned int sg_bucket(unsigned int entries)
{
	return entries <= 4 ? entries : min(ilog2(entries) + 3, IBTRS_CLT_SG_BUCKETS - 1);
}

/* With softirqs off. */
void ibtrs_clt_count_request(struct ibtrs_clt_path *path, const struct ibtrs_clt_request *request)
{
	struct ibtrs_clt_stats *stats = this_cpu_ptr(path->io_stats);
	const struct ibtrs_clt_tag *tag = &request->tag;

	ibtrs_stats_add_io(path->stats, tag->dir == IBTRS_WRITE, tag->size);
	stats->sg_entries[sg_bucket(tag->nr_sg)]++;
	if (request->cpu != smp_processor_id()) {
		atomic64_inc(&per_cpu_ptr(path->io_stats, request->cpu)->migrations.from);
		atomic64_inc(&stats->migrations.to);
	}
	if (request->started) {
		u64 us = ktime_us_delta(ktime_get(), request->started);
		u64 ms = div_u64(us, USEC_PER_MSEC);

		stats->us.sum[tag->dir] += us;
		count_latency(stats->us.table, IBTRS_CLT_US_BUCKETS, tag->dir, us);
		count_latency(stats->ms, IBTRS_CLT_MS_BUCKETS, tag->dir, ms);
	}
}

/* A member of struct ibtrs_clt_stats, on every CPU. */
struct field {
	size_t offset;
	size_t size;
};

#define FIELD(member) \
	{ offsetof(struct ibtrs_clt_stats, member), sizeof_field(struct ibtrs_clt_stats, member) }

struct stats_file {
	struct kobj_attribute attribute;
	int (*show)(struct ibtrs_clt_path *path, const struct stats_file *file, char *buf);
	/* What a reset clears. */
	enum ibtrs_stats_file shared;
	struct field own;
	bool reconnects;
};

static u64 *field_on(struct ibtrs_clt_path *path, const struct field *field, int cpu)
{
	return (void *)per_cpu_ptr(path->io_stats, cpu) + field->offset;
}

static u64 sum(struct ibtrs_clt_path *path, const struct field *field, unsigned int index)
{
	u64 total = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		total += READ_ONCE(field_on(path, field, cpu)[index]);
	return total;
}

static u64 greatest(struct ibtrs_clt_path *path, const struct field *field, unsigned int index)
{
	u64 most = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		most = max(most, READ_ONCE(field_on(path, field, cpu)[index]));
	return most;
}

static int show_shared(struct ibtrs_clt_path *path, const struct stats_file *file, char *buf)
{
	return ibtrs_stats_show(path->stats, file->shared, buf);
}

static int show_rdma(struct ibtrs_clt_path *path, const struct stats_file *file, char *buf)
{
	int length = show_shared(path, file, buf);
	struct ibtrs_clt_link *link;
	unsigned int in_flight = 0;

	rcu_read_lock();
	link = ibtrs_clt_link_at(path->session, path->index);
	for (; link; link = ibtrs_clt_extension_of(link))
		in_flight += ibtrs_link_outstanding(&link->base);
	rcu_read_unlock();
	return length + sysfs_emit_at(buf, length, " %u %llu\n", in_flight,
				      ibtrs_stats_sum(path->stats, IBTRS_STAT_FAILED_OVER));
}

static int show_latency(struct ibtrs_clt_path *path, const struct field *table, const char *unit,
			char *buf)
{
	unsigned int buckets = table->size / sizeof(u64[2]) - 1;
	unsigned int row;
	int length = 0;

	for (row = 0; row < buckets; row++) {
		bool last = row == buckets - 1;

		length += sysfs_emit_at(buf, length, "%s %u %s: %llu %llu\n", last ? ">=" : "<",
					1U << (row - last), unit, sum(path, table, 2 * row),
					sum(path, table, 2 * row + 1));
	}
	return length + sysfs_emit_at(buf, length, "maximum %s: %llu %llu\n", unit,
				      greatest(path, table, 2 * row),
				      greatest(path, table, 2 * row + 1));
}

static int show_ms(struct ibtrs_clt_path *path, const struct stats_file *file, char *buf)
{
	return show_latency(path, &file->own, "ms", buf);
}

static int show_us(struct ibtrs_clt_path *path, const struct stats_file *file, char *buf)
{
	return show_latency(path, &(struct field)FIELD(us.table), "us", buf);
}

static int show_us_sum(struct ibtrs_clt_path *path, const struct stats_file *file, char *buf)
{
	static const struct field sums = FIELD(us.sum);

	return sysfs_emit(buf, "%llu %llu\n", sum(path, &sums, IBTRS_READ),
			  sum(path, &sums, IBTRS_WRITE));
}

static int show_sg_entries(struct ibtrs_clt_path *path, const struct stats_file *file, char *buf)
{
	static const char *const labels[IBTRS_CLT_SG_BUCKETS] = {
		"0", "1", "2", "3", "4", "< 8", "< 16", "< 32", ">= 32"
	};
	unsigned int row;
	int length = 0;
	u64 total = 0;

	for (row = 0; row < IBTRS_CLT_SG_BUCKETS; row++) {
		u64 count = sum(path, &file->own, row);

		length += sysfs_emit_at(buf, length, "%s: %llu\n", labels[row], count);
		total += count;
	}
	return length + sysfs_emit_at(buf, length, "total: %llu\n", total);
}

static int show_reconnects(struct ibtrs_clt_path *path, const struct stats_file *file, char *buf)
{
	return sysfs_emit(buf, "%u %u\n", atomic_read(&path->reconnects),
			  atomic_read(&path->failed_reconnects));
}

static ssize_t show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	const struct stats_file *file = container_of(attribute, struct stats_file, attribute);

	return file->show(ibtrs_clt_path_of(kobj), file, buf);
}

static void clear(struct ibtrs_clt_path *path, const struct field *field)
{
	int cpu;

	for_each_possible_cpu(cpu)
		memset(field_on(path, field, cpu), 0, field->size);
}

static ssize_t reset(struct kobject *kobj, struct kobj_attribute *attribute, const char *buf,
		     size_t count)
{
	const struct stats_file *file = container_of(attribute, struct stats_file, attribute);
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, NULL);

	if (err)
		return err;
	if (file->shared)
		ibtrs_stats_reset(path->stats, file->shared);
	clear(path, &file->own);
	if (file->reconnects) {
		atomic_set(&path->reconnects, 0);
		atomic_set(&path->failed_reconnects, 0);
	}
	return count;
}

static ssize_t switch_timing(struct kobject *kobj, struct kobj_attribute *attribute,
			     const char *buf, size_t count)
{
	const struct stats_file *file = container_of(attribute, struct stats_file, attribute);
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	bool on;
	int err = ibtrs_store_switch(attribute->attr.name, buf, count, &on);

	if (err)
		return err;
	if (on)
		clear(path, &file->own);
	WRITE_ONCE(path->timed, on);
	return count;
}

#define STATS_FILE(name, store, ...) \
	static struct stats_file name##_file = { __ATTR(name, 0644, show, store), __VA_ARGS__ }

STATS_FILE(rdma, reset, show_rdma, IBTRS_STATS_RDMA);
STATS_FILE(rdma_lat, switch_timing, show_ms, .own = FIELD(ms));
STATS_FILE(rdma_lat_us, switch_timing, show_us, .own = FIELD(us));
STATS_FILE(rdma_lat_sum, switch_timing, show_us_sum, .own = FIELD(us));
STATS_FILE(sg_entries, reset, show_sg_entries, .own = FIELD(sg_entries));
STATS_FILE(reconnects, reset, show_reconnects, .reconnects = true);
STATS_FILE(wc_completion, reset, show_shared, IBTRS_STATS_WC_COMPLETION);
STATS_FILE(user_ib_msgs, reset, show_shared, IBTRS_STATS_MESSAGES);
STATS_FILE(transport, reset, show_shared, IBTRS_STATS_TRANSPORT);
STATS_FILE(reset_all, reset, show_shared, IBTRS_STATS_ALL, { 0, sizeof(struct ibtrs_clt_stats) },
	   true);

static const struct field migrations = FIELD(migrations);

/* A binary attribute, because with some hundred CPUs the text outgrows a page. */
static ssize_t cpu_migration_read(struct file *filp, struct kobject *kobj,
				  IBTRS_BIN_CONST struct bin_attribute *attribute, char *buf,
				  loff_t offset, size_t count)
{
	static const char *const labels[] = { "from:", "\nto:" };
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	size_t size = 2 * (num_possible_cpus() + 1) * NUMBER_WIDTH;
	char *text = kvmalloc(size, GFP_KERNEL);
	ssize_t length = 0;
	int row, cpu;

	if (!text)
		return -ENOMEM;
	for (row = 0; row < ARRAY_SIZE(labels); row++) {
		length += scnprintf(text + length, size - length, "%s", labels[row]);
		for_each_possible_cpu(cpu)
			length += scnprintf(text + length, size - length, " %llu",
					    field_on(path, &migrations, cpu)[row]);
	}
	text[length++] = '\n';
	length = memory_read_from_buffer(buf, count, &offset, text, length);
	kvfree(text);
	return length;
}

static ssize_t cpu_migration_write(struct file *filp, struct kobject *kobj,
				   IBTRS_BIN_CONST struct bin_attribute *attribute, char *buf,
				   loff_t offset, size_t count)
{
	int err = ibtrs_store_trigger("cpu_migration", buf, count, NULL);

	if (err)
		return err;
	clear(ibtrs_clt_path_of(kobj), &migrations);
	return count;
}
static BIN_ATTR_RW(cpu_migration, 0);

static struct attribute *text_files[] = {
	&rdma_file.attribute.attr,
	&rdma_lat_file.attribute.attr,
	&rdma_lat_us_file.attribute.attr,
	&rdma_lat_sum_file.attribute.attr,
	&sg_entries_file.attribute.attr,
	&reconnects_file.attribute.attr,
	&wc_completion_file.attribute.attr,
	&user_ib_msgs_file.attribute.attr,
	&transport_file.attribute.attr,
	&reset_all_file.attribute.attr,
	NULL
};

static IBTRS_BIN_ENTRY long_files[] = { &bin_attr_cpu_migration, NULL };

const struct attribute_group ibtrs_clt_stats_group = {
	.name = "stats",
	.attrs = text_files,
	.bin_attrs = long_files,
};
