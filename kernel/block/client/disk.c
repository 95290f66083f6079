// SPDX-License-Identifier: GPL-2.0
/* A mapped device's gendisk, and its place in sysfs. */
#include <linux/idr.h>
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "device.h"

#define LEAST_QUEUE_DEPTH	32U
#define MOST_TAGS_LEFT		128U
#define SHUT			(INT_MIN / 2)
/* Long enough for udev to finish probing a device that has only just appeared. */
#define OPENER_GRACE_JIFFIES	(HZ / 2)

static DEFINE_IDA(numbers);
static DECLARE_WAIT_QUEUE_HEAD(disk_released);

static int ibnbd_disk_open(struct gendisk *disk)
{
	struct ibnbd_device *device = disk->private_data;

	if (!atomic_inc_unless_negative(&device->openers))
		return -ENXIO;
	kobject_get(&device->kobj);
	refcount_inc(&device->number_users);
	return 0;
}

/* A file system names its own sysfs folder after the disk, and keeps that until it lets go. */
static void put_number(struct ibnbd_device *device)
{
	if (refcount_dec_and_test(&device->number_users))
		ida_free(&numbers, device->number);
}

static void ibnbd_disk_release(struct gendisk *disk)
{
	struct ibnbd_device *device = disk->private_data;

	if (atomic_dec_and_test(&device->openers))
		wake_up_all(&disk_released);
	put_number(device);
	kobject_put(&device->kobj);
}

IBTRS_DISK_OPENERS(ibnbd, ibnbd_disk_open, ibnbd_disk_release)

static const struct block_device_operations native_disk_ops = {
	.owner = THIS_MODULE,
	.open = ibnbd_open,
	.release = ibnbd_release,
	.pr_ops = &ibnbd_pr_ops,
};

static const struct block_device_operations rnbd_disk_ops = {
	.owner = THIS_MODULE,
	.open = ibnbd_open,
	.release = ibnbd_release,
};

unsigned int ibnbd_disk_openers(struct ibnbd_device *device)
{
	return atomic_read(&device->openers) & ~SHUT;
}

bool ibnbd_disk_is_shut(const struct ibnbd_device *device)
{
	return atomic_read(&device->openers) < 0;
}

/* If so, nobody is left to submit I/O. */
bool ibnbd_disk_is_unused_for_good(struct ibnbd_device *device)
{
	return atomic_read(&device->openers) == SHUT;
}

static bool shut_if_unused(struct ibnbd_device *device)
{
	return atomic_cmpxchg(&device->openers, 0, SHUT) <= 0;
}

/* md would take an attached leg's errors for leave to go on without it. */
static bool shut_by_force(struct ibnbd_device *device)
{
	bool may;

	mutex_lock(&device->mutex);
	may = !ibnbd_is_attached(device);
	if (may)
		atomic_or(SHUT, &device->openers);
	mutex_unlock(&device->mutex);
	return may;
}

/* Admit no further opener. It fails if there is one, unless @force may be used. */
bool ibnbd_disk_shut(struct ibnbd_device *device, bool force)
{
	return (force && shut_by_force(device)) ||
	       wait_event_timeout(disk_released, shut_if_unused(device), OPENER_GRACE_JIFFIES);
}

/* A hint that is no multiple of the block size would only mislead. */
static u32 hint(u32 bytes, const struct ibnbd_info *info)
{
	return IS_ALIGNED(bytes, info->logical_block_size) ? bytes : 0;
}

static struct ibtrs_disk_limits limits_for(const struct ibnbd_device *device)
{
	const struct ibtrs_clt_limits *transport = &device->transport;
	const struct ibnbd_info *info = &device->info;
	u32 block_sectors = info->logical_block_size >> SECTOR_SHIFT;
	struct ibtrs_disk_limits limits = {
		.queue = {
			.logical_block_size = info->logical_block_size,
			.physical_block_size = info->physical_block_size,
			.alignment_offset = hint(info->alignment_offset, info),
			.io_min = hint(info->io_min, info),
			.io_opt = hint(info->io_opt, info),
			.max_hw_sectors = transport->max_io_size / PAGE_SIZE * PAGE_SECTORS,
			.max_segments = transport->max_pages,
			.virt_boundary_mask = PAGE_SIZE - 1,
			.seg_boundary_mask = ULONG_MAX,
			.dma_alignment = 3,
			.discard_granularity = hint(info->discard_granularity, info),
			.discard_alignment = hint(info->discard_alignment, info),
			.max_write_zeroes_sectors = round_down(info->max_write_zeroes_sectors,
							       block_sectors),
		},
		.write_cache = device->sends_flushes,
		.rotational = info->flags & IBNBD_INFO_ROTATIONAL,
	};

	if (limits.queue.discard_granularity)
		limits.queue.max_hw_discard_sectors = round_down(info->max_discard_sectors,
								 block_sectors);
	/* If the largest request could touch too many pages, make each page count as a segment. */
	if (transport->max_pages <= transport->max_io_size / PAGE_SIZE)
		limits.queue.seg_boundary_mask = PAGE_SIZE - 1;
	return limits;
}

/* Not all of the session's, so that a disk that hangs while alone leaves a later one something. */
static unsigned int depth_for(unsigned int tags)
{
	return max(tags - min(DIV_ROUND_UP(tags, 2), MOST_TAGS_LEFT), LEAST_QUEUE_DEPTH);
}

static int make_disk(struct ibnbd_device *device)
{
	struct ibtrs_clt_limits *transport = &device->transport;
	struct blk_mq_tag_set *set = &device->tag_set;
	struct ibtrs_disk_limits limits;
	struct gendisk *disk;
	int err;

	if (device->info.logical_block_size > PAGE_SIZE)
		return -EOPNOTSUPP;
	ibtrs_clt_query(device->session->transport, transport);
	set->ops = &ibnbd_mq_ops;
	set->driver_data = device;
	set->nr_maps = transport->nr_poll_queues ? HCTX_MAX_TYPES : 1;
	set->nr_hw_queues = transport->nr_queues + transport->nr_poll_queues;
	set->queue_depth = depth_for(transport->queue_depth);
	set->timeout = IBNBD_SLOW_JIFFIES;
	set->numa_node = NUMA_NO_NODE;
	set->cmd_size = ibnbd_command_size;
	/* Stacking, so that a CPU can go offline while its requests wait for a path. */
	set->flags = BLK_MQ_F_SHOULD_MERGE | BLK_MQ_F_TAG_HCTX_SHARED | BLK_MQ_F_STACKING |
		     BLK_MQ_F_NO_SCHED_BY_DEFAULT;
	err = blk_mq_alloc_tag_set(set);
	if (err)
		return err;

	limits = limits_for(device);
	disk = ibtrs_alloc_disk(set, &limits, device);
	if (IS_ERR(disk)) {
		blk_mq_free_tag_set(set);
		return PTR_ERR(disk);
	}
	disk->fops = device->session->ops == &ibnbd_native_ops ? &native_disk_ops : &rnbd_disk_ops;
	disk->private_data = device;
	snprintf(disk->disk_name, sizeof(disk->disk_name), "ibnbd%d", device->number);
	set_capacity(disk, device->info.sectors);
	device->made_read_only = device->disk_read_only;
	set_disk_ro(disk, !device->writable || device->made_read_only);
	device->disk = disk;
	return 0;
}

static void fail_for(struct ibnbd_device *device, int err, const char *why)
{
	struct ibnbd_fault fault;

	ibnbd_fail(device, ibnbd_blame(err, &fault, OTHER, "%s", why), &fault);
}

static void ibnbd_disk_add_work(struct work_struct *work)
{
	struct ibnbd_device *device = container_of(work, struct ibnbd_device, adder);

	device->add_result = add_disk(device->disk);
	complete(&device->added);
}

/* The scan for partitions may have to wait for a path, and that wait must be interruptible. */
static int add_interruptibly(struct ibnbd_device *device)
{
	int err = 0;

	init_completion(&device->added);
	INIT_WORK(&device->adder, ibnbd_disk_add_work);
	queue_work(system_long_wq, &device->adder);
	if (wait_for_completion_interruptible(&device->added)) {
		err = -EINTR;
		mutex_lock(&device->mutex);
		fail_for(device, err, "interrupted");
		mutex_unlock(&device->mutex);
	}
	flush_work(&device->adder);
	device->disk_added = !device->add_result;
	return err ?: device->add_result;
}

static int publish(struct ibnbd_device *device)
{
	struct kobject *disk_dir = &disk_to_dev(device->disk)->kobj;
	int err = sysfs_create_link(device->session->dir, disk_dir, device->link_name);

	if (err)
		return err;
	/* The last step that can fail, because from here on a user may unmap it. */
	err = kobject_add(&device->kobj, disk_dir, "ibnbd");
	if (err) {
		sysfs_remove_link(device->session->dir, device->link_name);
		return err;
	}
	device->published = true;
	kobject_uevent(&device->kobj, KOBJ_ADD);
	/* udev has seen the disk and its partitions before this folder said what they are. */
	disk_uevent(device->disk, KOBJ_CHANGE);
	ibnbd_kick(device);
	return 0;
}

/* After an error the disk must still be removed. */
int ibnbd_disk_add(struct ibnbd_device *device)
{
	unsigned int noio;
	int err;

	device->number = ida_alloc(&numbers, GFP_KERNEL);
	if (device->number < 0)
		return device->number;
	refcount_set(&device->number_users, 1);
	mutex_lock(&device->mutex);
	err = device->error ?: make_disk(device);
	mutex_unlock(&device->mutex);
	if (!err)
		err = add_interruptibly(device);
	if (err)
		return err;

	/* The disk is in use, so reclaim may wait for its state work. */
	noio = memalloc_noio_save();
	mutex_lock(&device->mutex);
	err = publish(device);
	mutex_unlock(&device->mutex);
	memalloc_noio_restore(noio);
	return err;
}

/* Let a published gendisk follow the server's disk. Under the device's mutex. */
void ibnbd_disk_update(struct ibnbd_device *device)
{
	struct gendisk *disk = device->disk;

	if (get_capacity(disk) != device->info.sectors)
		set_capacity_and_notify(disk, device->info.sectors);
	if (device->made_read_only != device->disk_read_only)
		set_disk_ro(disk, !device->writable || device->disk_read_only);
	device->made_read_only = device->disk_read_only;
	if (!device->info.max_discard_sectors)
		ibtrs_disable_discard(disk->queue);
	if (!device->info.max_write_zeroes_sectors)
		ibtrs_disable_write_zeroes(disk->queue);
}

/* Drop the clean pages of the disk and its partitions. A file system's own are not among them. */
void ibnbd_disk_forget_cache(struct ibnbd_device *device)
{
	struct block_device *part;
	unsigned long index;

	mutex_lock(&device->disk->open_mutex);
	xa_for_each(&device->disk->part_tbl, index, part) {
		/* These writes fail, which keeps them from landing after the revival. */
		sync_blockdev(part);
		invalidate_bdev(part);
	}
	mutex_unlock(&device->disk->open_mutex);
}

/* Whoever still has it open gets errors from here on. */
void ibnbd_disk_remove(struct ibnbd_device *device)
{
	struct gendisk *disk = device->disk;
	bool was_published;

	mutex_lock(&device->mutex);
	was_published = device->published;
	device->published = false;
	mutex_unlock(&device->mutex);
	if (was_published) {
		sysfs_remove_link(device->session->dir, device->link_name);
		kobject_del(&device->kobj);
	}

	mutex_lock(&device->mutex);
	/* In this order, so that a stale leg answers no read in between. */
	fail_for(device, -ENODEV, "it has been unmapped");
	if (device->leg.role)
		ibnbd_leg_set_role(device, IBNBD_NO_LEG, "");
	mutex_unlock(&device->mutex);

	if (device->disk_added) {
		blk_mark_disk_dead(disk);
		del_gendisk(disk);
	}
	if (disk) {
		put_disk(disk);
		blk_mq_free_tag_set(&device->tag_set);
	}
	if (device->number >= 0)
		put_number(device);
}
