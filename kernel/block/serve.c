// SPDX-License-Identifier: GPL-2.0
/* The block server's requests. Nothing in a header is trusted. */
#include <linux/bio.h>
#include <linux/highmem.h>

#include "export.h"

static_assert(IBTRS_MAX_IO_SIZE <= BIO_MAX_VECS * PAGE_SIZE);

static struct bio_set bios;

static void on_bio_done(struct bio *bio)
{
	struct ibtrs_srv_request *request = bio->bi_private;
	struct ibnbd_srv_open *open = *(struct ibnbd_srv_open **)request->priv;
	int err = blk_status_to_errno(bio->bi_status);

	bio_put(bio);
	percpu_ref_put(&open->io);
	ibtrs_srv_respond(request, err, request->size);
}

static struct ibnbd_srv_open *get_open(struct ibnbd_peer *peer, u64 handle)
{
	struct ibnbd_srv_open *open;

	rcu_read_lock();
	open = xa_load(&peer->opens, handle);
	if (open && (open->handle != handle || !percpu_ref_tryget_live_rcu(&open->io)))
		open = NULL;
	rcu_read_unlock();
	return open;
}

static int check_io(const struct ibnbd_srv_open *open, const struct ibtrs_srv_request *request,
		    u16 op, const struct ibnbd_range *range)
{
	struct block_device *bdev = open->export->disk.bdev;
	bool has_data = op == IBNBD_OP_READ || op == IBNBD_OP_WRITE;
	u32 block_sectors = bdev_logical_block_size(bdev) >> SECTOR_SHIFT;

	if (request->size != (has_data ? range->sectors << SECTOR_SHIFT : 0))
		return -EINVAL;
	if (ibnbd_medium_changed(open->export))
		return -ESTALE;
	/* It cannot be made FUA, so such a client must write its zeroes. */
	if (op == IBNBD_OP_WRITE_ZEROES && open->no_flushes && bdev_write_cache(bdev))
		return -EOPNOTSUPP;
	if (op == IBNBD_OP_FLUSH)
		return range->sectors || range->sector ? -EINVAL : 0;
	if (op != IBNBD_OP_READ && (!open->writer || bdev_read_only(bdev)))
		return -EROFS;
	if (!range->sectors || ((range->sector | range->sectors) & (block_sectors - 1)))
		return -EINVAL;
	return range->sector + range->sectors > bdev_nr_sectors(bdev) ? -EIO : 0;
}

static blk_opf_t operation_of(const struct ibnbd_srv_open *open, const struct ibnbd_head *head)
{
	blk_opf_t hints = (head->flags & IBNBD_IO_SYNC ? REQ_SYNC : 0) |
			  (head->flags & IBNBD_IO_META ? REQ_META : 0);
	bool fua = head->flags & IBNBD_IO_FUA || open->no_flushes;

	switch (head->op) {
	case IBNBD_OP_READ:
		return REQ_OP_READ | hints;
	case IBNBD_OP_WRITE:
		/* The client has throttled its writeback already, and REQ_IDLE says not to here. */
		return REQ_OP_WRITE | hints | (hints & REQ_SYNC ? REQ_IDLE : 0) |
		       (head->flags & IBNBD_IO_PREFLUSH ? REQ_PREFLUSH : 0) |
		       (fua && bdev_write_cache(open->export->disk.bdev) ? REQ_FUA : 0);
	case IBNBD_OP_DISCARD:
		return REQ_OP_DISCARD;
	case IBNBD_OP_WRITE_ZEROES:
		return REQ_OP_WRITE_ZEROES | (head->flags & IBNBD_IO_NO_UNMAP ? REQ_NOUNMAP : 0);
	default:
		return REQ_OP_WRITE | REQ_PREFLUSH;
	}
}

static void submit(struct ibnbd_srv_open *open, struct ibtrs_srv_request *request,
		   const struct ibnbd_head *head, const struct ibnbd_range *range)
{
	u32 left = request->size;
	struct page *page;
	struct bio *bio;

	bio = bio_alloc_bioset(open->export->disk.bdev, DIV_ROUND_UP(left, PAGE_SIZE),
			       operation_of(open, head), GFP_NOIO, &bios);
	ibtrs_srv_for_each_page(page, request) {
		u32 part = min_t(u32, left, PAGE_SIZE);

		__bio_add_page(bio, page, part, 0);
		left -= part;
	}
	bio->bi_iter.bi_sector = range->sector;
	bio->bi_iter.bi_size = range->sectors << SECTOR_SHIFT;
	bio->bi_private = request;
	bio->bi_end_io = on_bio_done;
	*(struct ibnbd_srv_open **)request->priv = open;
	submit_bio(bio);
}

/* The caller has checked that the request's data, if it has any, moves the right way. */
void ibnbd_srv_serve_io(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
			const struct ibnbd_head *head, const struct ibnbd_range *range)
{
	struct ibnbd_srv_open *open = get_open(peer, head->handle);
	int err;

	if (!open) {
		ibtrs_srv_respond(request, -ESTALE, 0);
		return;
	}
	err = check_io(open, request, head->op, range);
	if (err) {
		percpu_ref_put(&open->io);
		ibtrs_srv_respond(request, err, 0);
		return;
	}
	submit(open, request, head, range);
}

static void serve_io(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
		     struct ibnbd_head *head, struct ibtrs_cursor *in)
{
	struct ibnbd_range range;

	head->flags &= ~IBNBD_IO_PREFLUSH;
	if (ibnbd_get_range(in, &range) && request->dir == ibnbd_direction_of(head->op))
		ibnbd_srv_serve_io(peer, request, head, &range);
	else
		ibtrs_srv_respond(request, -EINVAL, 0);
}

static void serve_query(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
			const struct ibnbd_head *head, struct ibtrs_cursor *in)
{
	struct ibtrs_cursor out = { .left = IBNBD_INFO_MAX_SIZE };
	struct ibnbd_info info;
	struct ibnbd_open wish;
	int err = -EINVAL;

	if (ibnbd_get_open(in, &wish) && request->dir == IBTRS_READ &&
	    request->size >= IBNBD_INFO_MAX_SIZE)
		err = ibnbd_srv_query(peer, head, &wish, &info);
	if (!err) {
		void *data = kmap_local_page(list_first_entry(&request->pages, struct page, lru));

		out.at = data;
		ibnbd_put_info(&out, &info);
		kunmap_local(data);
	}
	ibtrs_srv_respond(request, err, IBNBD_INFO_MAX_SIZE - out.left);
}

static void serve_native(struct ibnbd_peer *peer, struct ibtrs_srv_request *request)
{
	struct ibtrs_cursor in = ibtrs_cursor(request->header, request->header_size);
	struct ibnbd_head head;

	if (!ibnbd_get_head(&in, &head)) {
		ibtrs_srv_respond(request, -EINVAL, 0);
		return;
	}
	switch (head.op) {
	case IBNBD_OP_READ:
	case IBNBD_OP_WRITE:
	case IBNBD_OP_FLUSH:
	case IBNBD_OP_DISCARD:
	case IBNBD_OP_WRITE_ZEROES:
		serve_io(peer, request, &head, &in);
		break;
	case IBNBD_OP_QUERY:
	case IBNBD_OP_OPEN:
		serve_query(peer, request, &head, &in);
		break;
	case IBNBD_OP_CLOSE:
		ibnbd_srv_close_handle(peer, head.handle);
		ibtrs_srv_respond(request, 0, 0);
		break;
	default:
		ibtrs_srv_respond(request, -EOPNOTSUPP, 0);
	}
}

void ibnbd_srv_serve(struct ibtrs_srv_session *session, struct ibtrs_srv_batch *batch)
{
	struct ibnbd_peer *peer = ibtrs_srv_private(session);
	bool native = ibtrs_srv_speaks(session) == IBTRS_PROTOCOL_NATIVE;
	struct ibtrs_srv_request *request;
	struct blk_plug plug;

	blk_start_plug(&plug);
	while ((request = ibtrs_srv_next_request(batch))) {
		if (native)
			serve_native(peer, request);
		else
			ibnbd_srv_serve_rnbd(peer, request);
	}
	blk_finish_plug(&plug);
}

int ibnbd_srv_serve_init(void)
{
	return bioset_init(&bios, BIO_POOL_SIZE, 0, BIOSET_NEED_BVECS);
}

void ibnbd_srv_serve_exit(void)
{
	bioset_exit(&bios);
}
