/* SPDX-License-Identifier: GPL-2.0 */
/* What differs between kernels in the block layer. probes.c decides each case. */
#ifndef IBTRS_COMPAT_BLOCK_H
#define IBTRS_COMPAT_BLOCK_H

#include <linux/blk-mq.h>
#include <linux/blkdev.h>
#include <linux/file.h>
#include <linux/pr.h>

#include "kernel.h"

#ifndef IBTRS_HAVE_SHOULD_MERGE
#define BLK_MQ_F_SHOULD_MERGE 0
#endif

#ifndef IBTRS_HAVE_BDEV_ROT
#define bdev_rot(bdev) (!bdev_nonrot(bdev))
#endif

#ifdef IBTRS_HAVE_MAP_SG_WITH_QUEUE
#define blk_rq_map_sg(request, sg) blk_rq_map_sg((request)->q, request, sg)
#endif

#ifdef IBTRS_HAVE_MAP_KERN_WITH_QUEUE
#define blk_rq_map_kern(request, ...) blk_rq_map_kern((request)->q, request, __VA_ARGS__)
#endif

/* Before these had names, a reservation's ioctl returned SCSI's own result. */
#ifndef IBTRS_HAVE_PR_STATUS
#define PR_STS_IOERR			0x2
#define PR_STS_RESERVATION_CONFLICT	0x18
#define PR_STS_PATH_FAILED		0x10000
#endif

/*
 * Linux 6.1 warns if a bio from the polling task's cache is freed with softirqs off. No header
 * shows that, so this is done on every kernel that is older than blk_mode_t.
 */
static inline void ibtrs_uncache_bios(struct request *request)
{
#ifndef IBTRS_HAVE_BLK_MODE
	struct bio *bio;

	__rq_for_each_bio(bio, request)
		bio->bi_opf &= ~REQ_ALLOC_CACHE;
#endif
}

/* From any context, as the kernel's own drivers do when a disk refuses what it had offered. */
static inline void ibtrs_disable_write_zeroes(struct request_queue *queue)
{
#ifdef IBTRS_HAVE_DISABLE_OPERATIONS
	blk_queue_disable_write_zeroes(queue);
#else
	queue->limits.max_write_zeroes_sectors = 0;
#endif
}

static inline void ibtrs_disable_discard(struct request_queue *queue)
{
	queue->limits.max_discard_sectors = 0;
	queue->limits.max_hw_discard_sectors = 0;
}

/* An open block device. */
struct ibtrs_bdev {
	struct block_device *bdev;
	void *holder;
	struct file *file;
	struct bdev_handle *handle;
};

#ifdef IBTRS_HAVE_BLK_MODE
#define IBTRS_OPEN_MODE(holder) (BLK_OPEN_READ | ((holder) ? BLK_OPEN_WRITE : 0))
#else
#define IBTRS_OPEN_MODE(holder) (FMODE_READ | ((holder) ? FMODE_WRITE | FMODE_EXCL : 0))
#endif

/* With a @holder it is claimed and writable, and without one read-only. */
static inline int ibtrs_bdev_open(struct ibtrs_bdev *open, dev_t number, void *holder)
{
	open->holder = holder;
#if defined(IBTRS_HAVE_BDEV_FILE)
	open->file = bdev_file_open_by_dev(number, IBTRS_OPEN_MODE(holder), holder, NULL);
	open->bdev = IS_ERR(open->file) ? ERR_CAST(open->file) : file_bdev(open->file);
#elif defined(IBTRS_HAVE_BDEV_HANDLE)
	open->handle = bdev_open_by_dev(number, IBTRS_OPEN_MODE(holder), holder, NULL);
	open->bdev = IS_ERR(open->handle) ? ERR_CAST(open->handle) : open->handle->bdev;
#elif defined(IBTRS_HAVE_BLK_MODE)
	open->bdev = blkdev_get_by_dev(number, IBTRS_OPEN_MODE(holder), holder, NULL);
#else
	open->bdev = blkdev_get_by_dev(number, IBTRS_OPEN_MODE(holder), holder);
#endif
	return PTR_ERR_OR_ZERO(open->bdev);
}

static inline void ibtrs_bdev_close(struct ibtrs_bdev *open)
{
#if defined(IBTRS_HAVE_BDEV_FILE)
	bdev_fput(open->file);
	/* In a worker the disk would stay open for a moment, and an operator may be waiting. */
	flush_delayed_fput();
#elif defined(IBTRS_HAVE_BDEV_HANDLE)
	bdev_release(open->handle);
#elif defined(IBTRS_HAVE_BLK_MODE)
	blkdev_put(open->bdev, open->holder);
#else
	blkdev_put(open->bdev, IBTRS_OPEN_MODE(open->holder));
#endif
}

/* The queue's limits, with what later kernels have moved into them. */
struct ibtrs_disk_limits {
	struct queue_limits queue;
	bool write_cache;
	bool rotational;
};

static inline struct gendisk *ibtrs_alloc_limited_disk(struct blk_mq_tag_set *set,
						       struct queue_limits *limits, void *data)
{
#ifdef IBTRS_HAVE_DISK_WITH_LIMITS
	return blk_mq_alloc_disk(set, limits, data);
#else
	struct gendisk *disk = blk_mq_alloc_disk(set, data);
	struct request_queue *queue;

	if (IS_ERR(disk))
		return disk;
	queue = disk->queue;
	blk_queue_logical_block_size(queue, limits->logical_block_size);
	blk_queue_physical_block_size(queue, limits->physical_block_size);
	blk_queue_alignment_offset(queue, limits->alignment_offset);
	blk_queue_io_min(queue, limits->io_min);
	blk_queue_io_opt(queue, limits->io_opt);
	blk_queue_max_hw_sectors(queue, limits->max_hw_sectors);
	blk_queue_max_segments(queue, limits->max_segments);
	blk_queue_virt_boundary(queue, limits->virt_boundary_mask);
	blk_queue_segment_boundary(queue, limits->seg_boundary_mask);
	blk_queue_dma_alignment(queue, limits->dma_alignment);
	blk_queue_max_discard_sectors(queue, limits->max_hw_discard_sectors);
	blk_queue_max_write_zeroes_sectors(queue, limits->max_write_zeroes_sectors);
	queue->limits.discard_granularity = limits->discard_granularity;
	queue->limits.discard_alignment = limits->discard_alignment;
	return disk;
#endif
}

static inline struct gendisk *ibtrs_alloc_disk(struct blk_mq_tag_set *set,
					       struct ibtrs_disk_limits *limits, void *data)
{
#ifdef IBTRS_HAVE_LIMITS_FEATURES
	if (limits->write_cache)
		limits->queue.features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
	if (limits->rotational)
		limits->queue.features |= BLK_FEAT_ROTATIONAL;
	return ibtrs_alloc_limited_disk(set, &limits->queue, data);
#else
	struct gendisk *disk = ibtrs_alloc_limited_disk(set, &limits->queue, data);

	if (IS_ERR(disk))
		return disk;
	blk_queue_write_cache(disk->queue, limits->write_cache, limits->write_cache);
	if (!limits->rotational)
		blk_queue_flag_set(QUEUE_FLAG_NONROT, disk->queue);
	return disk;
#endif
}

/* Define @name##_open() and @name##_release() for a disk's operations. */
#ifdef IBTRS_HAVE_BLK_MODE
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
