/* SPDX-License-Identifier: GPL-2.0 */
/* The one place that knows kernel versions. It covers Linux 6.1 and 6.12. */
#ifndef IBTRS_COMPAT_H
#define IBTRS_COMPAT_H

#include <linux/blk-mq.h>
#include <linux/blkdev.h>
#include <linux/file.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 2, 0)
#define IBTRS_UEVENT_KOBJECT const struct kobject
#else
#define IBTRS_UEVENT_KOBJECT struct kobject
#endif

/* Linux 6.1 warns if a bio from the polling task's cache is freed with softirqs off. */
static inline void ibtrs_uncache_bios(struct request *request)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
	struct bio *bio;

	__rq_for_each_bio(bio, request)
		bio->bi_opf &= ~REQ_ALLOC_CACHE;
#endif
}

/* An open block device. */
struct ibtrs_bdev {
	struct block_device *bdev;
	struct file *file;
	fmode_t mode;
};

/* The queue's limits, with what later kernels have moved into them. */
struct ibtrs_disk_limits {
	struct queue_limits queue;
	bool write_cache;
	bool rotational;
};

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0)

/* With a @holder it is claimed and writable, and without one read-only. */
static inline int ibtrs_bdev_open(struct ibtrs_bdev *open, const char *path, void *holder)
{
	open->file = bdev_file_open_by_path(path, BLK_OPEN_READ | (holder ? BLK_OPEN_WRITE : 0),
					    holder, NULL);
	if (IS_ERR(open->file))
		return PTR_ERR(open->file);
	open->bdev = file_bdev(open->file);
	return 0;
}

static inline void ibtrs_bdev_close(struct ibtrs_bdev *open)
{
	bdev_fput(open->file);
}

static inline struct gendisk *ibtrs_alloc_disk(struct blk_mq_tag_set *set,
					       struct ibtrs_disk_limits *limits, void *data)
{
	if (limits->write_cache)
		limits->queue.features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
	if (limits->rotational)
		limits->queue.features |= BLK_FEAT_ROTATIONAL;
	return blk_mq_alloc_disk(set, &limits->queue, data);
}

/* Define @name##_open() and @name##_release() for a disk's operations. */
#define IBTRS_DISK_OPENERS(name, get, put)					\
static int name##_open(struct gendisk *disk, blk_mode_t mode)			\
{										\
	return get(disk);							\
}										\
static void name##_release(struct gendisk *disk)				\
{										\
	put(disk);								\
}

#else

static inline int ibtrs_bdev_open(struct ibtrs_bdev *open, const char *path, void *holder)
{
	open->mode = FMODE_READ | (holder ? FMODE_WRITE | FMODE_EXCL : 0);
	open->bdev = blkdev_get_by_path(path, open->mode, holder);
	return PTR_ERR_OR_ZERO(open->bdev);
}

static inline void ibtrs_bdev_close(struct ibtrs_bdev *open)
{
	blkdev_put(open->bdev, open->mode);
}

static inline struct gendisk *ibtrs_alloc_disk(struct blk_mq_tag_set *set,
					       struct ibtrs_disk_limits *limits, void *data)
{
	const struct queue_limits *wanted = &limits->queue;
	struct gendisk *disk = blk_mq_alloc_disk(set, data);
	struct request_queue *queue;

	if (IS_ERR(disk))
		return disk;
	queue = disk->queue;
	blk_queue_logical_block_size(queue, wanted->logical_block_size);
	blk_queue_physical_block_size(queue, wanted->physical_block_size);
	blk_queue_alignment_offset(queue, wanted->alignment_offset);
	blk_queue_io_min(queue, wanted->io_min);
	blk_queue_io_opt(queue, wanted->io_opt);
	blk_queue_max_hw_sectors(queue, wanted->max_hw_sectors);
	blk_queue_max_segments(queue, wanted->max_segments);
	blk_queue_virt_boundary(queue, wanted->virt_boundary_mask);
	blk_queue_segment_boundary(queue, wanted->seg_boundary_mask);
	blk_queue_dma_alignment(queue, wanted->dma_alignment);
	blk_queue_max_discard_sectors(queue, wanted->max_hw_discard_sectors);
	blk_queue_max_write_zeroes_sectors(queue, wanted->max_write_zeroes_sectors);
	queue->limits.discard_granularity = wanted->discard_granularity;
	queue->limits.discard_alignment = wanted->discard_alignment;
	blk_queue_write_cache(queue, limits->write_cache, limits->write_cache);
	if (!limits->rotational)
		blk_queue_flag_set(QUEUE_FLAG_NONROT, queue);
	return disk;
}

#define IBTRS_DISK_OPENERS(name, get, put)					\
static int name##_open(struct block_device *bdev, fmode_t mode)			\
{										\
	return get(bdev->bd_disk);						\
}										\
static void name##_release(struct gendisk *disk, fmode_t mode)			\
{										\
	put(disk);								\
}

#endif

#endif
