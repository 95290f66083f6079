// SPDX-License-Identifier: GPL-2.0
/* A request's way through the disk. */
#include <linux/bio.h>

#include <ibtrs/gather.h>

#include "export.h"
#include "trace.h"

/* A disk that is being pulled fails I/O for a moment before the kernel lets go of it. */
#define SUSPECT_JIFFIES	(HZ / 2)
#define TRUST_JIFFIES	(60 * HZ)

static_assert(IBTRS_MAX_IO_SIZE <= BIO_MAX_VECS * PAGE_SIZE);

static struct bio_set bios;
struct workqueue_struct *ibnbd_srv_io_wq;

static void respond(struct ibnbd_srv_io *io, int err)
{
	struct ibtrs_srv_request *request = io->request;

	trace_ibnbd_srv_done(io, err);
	percpu_ref_put(&io->open->io);
	ibtrs_srv_respond(request, err, request->size);
}

/* ESTALE has the client wait for the disk, and send it again. */
static int error_for_lost_disk(const struct ibnbd_srv_io *io)
{
	/* Another writer may have seen a part of it, so it must not run twice. */
	return READ_ONCE(io->open->export->shared) && io->op != IBNBD_OP_READ ? io->error : -ESTALE;
}

static int count_error(struct ibnbd_srv_io *io)
{
	struct ibnbd_backing *backing = &io->open->export->backing;
	bool optional = io->op == IBNBD_OP_DISCARD || io->op == IBNBD_OP_WRITE_ZEROES;
	int err = io->error;

	/* The client then writes the zeroes itself, as the block layer does for a local user. */
	if (io->op == IBNBD_OP_WRITE_ZEROES && !bdev_write_zeroes_sectors(backing->disk.bdev))
		err = -EOPNOTSUPP;
	if (optional && err == -EOPNOTSUPP)
		set_bit(io->op, &backing->refused_ops);
	else
		atomic_long_inc(&backing->errors[err == -ENODATA ? IBNBD_MEDIA_ERROR :
						 err == -ENOSPC ? IBNBD_NO_SPACE : IBNBD_IO_ERROR]);
	return err;
}

static void on_error(struct ibnbd_srv_io *io, int err)
{
	struct ibnbd_export *export = io->open->export;
	struct ibnbd_backing *backing = &export->backing;
	bool suspect = err == -EIO || err == -ENOLINK || err == -ENODEV;

	io->error = err;
	if (ibnbd_backing_is_gone(backing)) {
		ibnbd_export_kick(export);
		respond(io, error_for_lost_disk(io));
	} else if (suspect &&
		   time_after64(get_jiffies_64(), READ_ONCE(backing->errors_trusted_until))) {
		llist_add(&io->node, &backing->suspects);
	} else {
		respond(io, count_error(io));
	}
}

/* For the watcher, under the mutex. A disk that outlasts its first errors is then believed. */
void ibnbd_srv_judge_suspects(struct ibnbd_export *export)
{
	struct ibnbd_backing *backing = &export->backing;
	bool gone = backing->presence != IBNBD_PRESENT;
	u64 now = get_jiffies_64();
	struct ibnbd_srv_io *io, *next;

	if (!backing->old_suspects) {
		backing->old_suspects = llist_del_all(&backing->suspects);
		backing->suspected_since = now;
	}
	if (!backing->old_suspects || !(gone || now - backing->suspected_since >= SUSPECT_JIFFIES))
		return;
	if (!gone)
		WRITE_ONCE(backing->errors_trusted_until, now + TRUST_JIFFIES);
	llist_for_each_entry_safe(io, next, backing->old_suspects, node)
		respond(io, gone ? error_for_lost_disk(io) : count_error(io));
	backing->old_suspects = NULL;
}

static void ibnbd_srv_bio_done(struct bio *bio)
{
	int err = blk_status_to_errno(bio->bi_status);
	struct ibnbd_srv_io *io = bio->bi_private;

	bio_put(bio);
	this_cpu_dec(io->open->export->backing.lanes->in_flight[io->epoch]);
	ibnbd_stats_end(io, err);
	if (unlikely(err))
		on_error(io, err);
	else
		respond(io, 0);
}

static blk_opf_t operation_of(const struct ibnbd_srv_io *io)
{
	const struct ibnbd_srv_open *open = io->open;
	blk_opf_t hints = (io->flags & IBNBD_IO_SYNC ? REQ_SYNC : 0) |
			  (io->flags & IBNBD_IO_META ? REQ_META : 0);
	bool fua = io->flags & IBNBD_IO_FUA || open->no_flushes;

	switch (io->op) {
	case IBNBD_OP_READ:
		return REQ_OP_READ | hints;
	case IBNBD_OP_WRITE:
		/* The client has throttled its writeback already, and REQ_IDLE says not to here. */
		return REQ_OP_WRITE | hints | (hints & REQ_SYNC ? REQ_IDLE : 0) |
		       (io->flags & IBNBD_IO_PREFLUSH ? REQ_PREFLUSH : 0) |
		       (fua && bdev_write_cache(open->export->backing.disk.bdev) ? REQ_FUA : 0);
	case IBNBD_OP_DISCARD:
		return REQ_OP_DISCARD;
	case IBNBD_OP_WRITE_ZEROES:
		return REQ_OP_WRITE_ZEROES | (io->flags & IBNBD_IO_NO_UNMAP ? REQ_NOUNMAP : 0);
	default:
		return REQ_OP_WRITE | REQ_PREFLUSH;
	}
}

/* For whoever has made the lane busy. */
static void submit_and_pass_on(struct ibnbd_lane *lane, struct bio *bio)
{
	struct ibnbd_srv_open *open = ((struct ibnbd_srv_io *)bio->bi_private)->open;

	/* This keeps the lane, although the bio may have ended. */
	percpu_ref_get(&open->io);
	submit_bio(bio);
	spin_lock(&lane->lock);
	lane->busy = !bio_list_empty(&lane->waiting);
	if (unlikely(lane->busy))
		queue_work(ibnbd_srv_io_wq, &lane->worker);
	spin_unlock(&lane->lock);
	percpu_ref_put(&open->io);
}

static void ibnbd_srv_submit_next(struct work_struct *work)
{
	struct ibnbd_lane *lane = container_of(work, struct ibnbd_lane, worker);
	struct bio *bio;

	spin_lock(&lane->lock);
	bio = bio_list_pop(&lane->waiting);
	spin_unlock(&lane->lock);
	submit_and_pass_on(lane, bio);
}

/*
 * A disk whose queue is full puts its submitter to sleep. Whoever comes next on that CPU leaves its
 * bio in the lane, so that a disk that hangs holds one worker on each CPU and no more.
 */
static void submit_in_lane(struct ibnbd_lane *lane, struct bio *bio)
{
	bool was_busy;

	spin_lock(&lane->lock);
	was_busy = lane->busy;
	lane->busy = true;
	if (unlikely(was_busy))
		bio_list_add(&lane->waiting, bio);
	spin_unlock(&lane->lock);
	if (likely(!was_busy))
		submit_and_pass_on(lane, bio);
}

struct ibnbd_lane __percpu *ibnbd_srv_alloc_lanes(void)
{
	struct ibnbd_lane __percpu *lanes = alloc_percpu(struct ibnbd_lane);
	int cpu;

	if (!lanes)
		return NULL;
	for_each_possible_cpu(cpu) {
		INIT_WORK(&per_cpu_ptr(lanes, cpu)->worker, ibnbd_srv_submit_next);
		spin_lock_init(&per_cpu_ptr(lanes, cpu)->lock);
	}
	return lanes;
}

void ibnbd_srv_submit(struct ibnbd_srv_io *io)
{
	struct ibnbd_backing *backing = &io->open->export->backing;
	struct ibtrs_srv_request *request = io->request;
	struct page *next = list_first_entry(&request->pages, struct page, lru);
	u32 left = request->size;
	struct bio *bio;

	bio = bio_alloc_bioset(backing->disk.bdev, DIV_ROUND_UP(left, PAGE_SIZE),
			       operation_of(io), GFP_NOIO, &bios);
	while (left) {
		struct page *first = next;
		u32 run = ibtrs_take_run(&next, left);

		__bio_add_page(bio, first, run, 0);
		left -= run;
	}
	bio->bi_iter.bi_sector = io->sector;
	bio->bi_iter.bi_size = io->sectors << SECTOR_SHIFT;
	bio->bi_private = io;
	bio->bi_end_io = ibnbd_srv_bio_done;

	io->epoch = READ_ONCE(backing->epoch);
	this_cpu_inc(backing->lanes->in_flight[io->epoch]);
	trace_ibnbd_srv_issue(io, 0);
	submit_in_lane(raw_cpu_ptr(backing->lanes), bio);
}

int ibnbd_srv_submit_init(void)
{
	int err;

	ibnbd_srv_io_wq = alloc_workqueue("ibnbd_io", WQ_PERCPU | WQ_MEM_RECLAIM, WQ_MAX_ACTIVE);
	if (!ibnbd_srv_io_wq)
		return -ENOMEM;
	err = bioset_init(&bios, BIO_POOL_SIZE, 0, BIOSET_NEED_BVECS);
	if (err)
		destroy_workqueue(ibnbd_srv_io_wq);
	return err;
}

void ibnbd_srv_submit_exit(void)
{
	destroy_workqueue(ibnbd_srv_io_wq);
	bioset_exit(&bios);
}
