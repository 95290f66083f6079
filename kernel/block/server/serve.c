// SPDX-License-Identifier: GPL-2.0
/* The block server's requests. Nothing in a header is trusted. */
#include <linux/highmem.h>

#include "export.h"
#include "wire/listing.h"

/* A description, with the longest wwid and the longest reason. */
static_assert(96 + IBNBD_WWID_SIZE + 8 + IBNBD_REASON_SIZE <= IBNBD_INFO_MAX_SIZE);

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
	struct block_device *bdev = open->export->backing.disk.bdev;
	bool has_data = op == IBNBD_OP_READ || op == IBNBD_OP_WRITE;
	u32 block_sectors = bdev_logical_block_size(bdev) >> SECTOR_SHIFT;

	if (request->size != (has_data ? range->sectors << SECTOR_SHIFT : 0))
		return -EINVAL;
	/* The client's next call makes the server look at the disk. */
	if (unlikely(ibnbd_backing_is_gone(&open->export->backing)))
		return -ESTALE;
	/* It cannot be made FUA, so such a client must write its zeroes. */
	if (op == IBNBD_OP_WRITE_ZEROES && open->no_flushes && bdev_write_cache(bdev))
		return -EOPNOTSUPP;
	if (op == IBNBD_OP_FLUSH)
		return range->sectors || range->sector ? -EINVAL : 0;
	if (op != IBNBD_OP_READ && (!READ_ONCE(open->recorded) || bdev_read_only(bdev)))
		return -EROFS;
	if (!range->sectors || ((range->sector | range->sectors) & (block_sectors - 1)))
		return -EINVAL;
	return range->sector + range->sectors > bdev_nr_sectors(bdev) ? -EIO : 0;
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
	ibnbd_srv_submit(open, request, head, range);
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

/* Not inlined, so that I/O does not pay for its stack. */
static noinline void serve_query(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
				 const struct ibnbd_head *head, struct ibtrs_cursor *in)
{
	struct ibnbd_srv_call call = { .peer = peer, .head = *head };
	struct ibtrs_cursor out = { .left = IBNBD_INFO_MAX_SIZE };
	struct ibnbd_health health;
	struct ibnbd_info info;
	void *data;
	int err;

	if (!ibnbd_get_open(in, &call.wish) || request->dir != IBTRS_READ ||
	    request->size < IBNBD_INFO_MAX_SIZE) {
		ibtrs_srv_respond(request, -EINVAL, 0);
		return;
	}
	ibnbd_get_caller(in, &call.caller);
	err = ibnbd_srv_query(&call, &info, &health);
	if (err && !(call.caller.host && call.refusal.cause)) {
		ibtrs_srv_respond(request, err, 0);
		return;
	}

	data = kmap_local_page(list_first_entry(&request->pages, struct page, lru));
	out.at = data;
	if (err)
		ibnbd_put_refusal(&out, err, &call.refusal);
	else
		ibnbd_put_info(&out, &info);
	if (!err && call.caller.host)
		ibnbd_put_health(&out, &health);
	kunmap_local(data);
	ibtrs_srv_respond(request, 0, IBNBD_INFO_MAX_SIZE - out.left);
}

static void serve_list(struct ibnbd_peer *peer, struct ibtrs_srv_request *request, u64 from)
{
	size_t size;
	void *data;

	if (request->dir != IBTRS_READ || request->size < IBNBD_LISTING_SIZE) {
		ibtrs_srv_respond(request, -EINVAL, 0);
		return;
	}
	data = kmap_local_page(list_first_entry(&request->pages, struct page, lru));
	size = ibnbd_srv_list(peer, from, data);
	kunmap_local(data);
	ibtrs_srv_respond(request, 0, size);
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
	case IBNBD_OP_LIST:
		serve_list(peer, request, head.handle);
		break;
	default:
		ibtrs_srv_respond(request, -EOPNOTSUPP, 0);
	}
}

void ibnbd_srv_serve(struct ibtrs_srv_session *session, struct ibtrs_srv_batch *batch)
{
	struct ibnbd_peer *peer = ibtrs_srv_private(session);
	bool native = ibnbd_speaks_native(peer);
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

/* Each export has one, so a disk that hangs cannot take the pool, however many clients it has. */
struct ibtrs_srv_account *ibnbd_srv_account(struct ibtrs_srv_session *session,
					    const struct ibtrs_srv_request *request)
{
	struct ibtrs_cursor in = ibtrs_cursor(request->header, request->header_size);
	struct ibtrs_srv_account *account;
	struct ibnbd_srv_open *open;
	struct ibnbd_head head;

	if (!ibnbd_get_head(&in, &head))
		return NULL;
	open = get_open(ibtrs_srv_private(session), head.handle);
	if (!open)
		return NULL;
	account = ibtrs_srv_account_get(open->export->account);
	percpu_ref_put(&open->io);
	return account;
}
