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

/* Anybody may read a leg. Only its mirror's owner may write, or be sure that it is current. */
static bool suits_mirror(const struct ibnbd_srv_io *io)
{
	enum ibnbd_standing standing = READ_ONCE(io->open->standing);

	if (io->flags & IBNBD_IO_LEG)
		return standing == IBNBD_MIRROR_OWNER;
	return standing == IBNBD_NO_MIRROR || io->op == IBNBD_OP_READ || io->op == IBNBD_OP_FLUSH;
}

/* Whether the request's client may make it, as things stand. It does not sleep. */
int ibnbd_srv_check_rights(const struct ibnbd_srv_io *io)
{
	struct ibnbd_srv_open *open = io->open;
	const struct ibnbd_export *export = open->export;

	if (unlikely(percpu_ref_is_dying(&open->io)))
		return -ESTALE;
	if (unlikely(!suits_mirror(io)))
		return IBNBD_PR_CONFLICT;
	if (io->op == IBNBD_OP_READ)
		return READ_ONCE(open->rights) >= IBNBD_MAY_READ ? 0 : IBNBD_PR_CONFLICT;
	if (io->op != IBNBD_OP_FLUSH &&
	    (!READ_ONCE(open->recorded) || !READ_ONCE(export->writable) ||
	     bdev_read_only(export->backing.disk.bdev)))
		return -EROFS;
	return READ_ONCE(open->rights) == IBNBD_MAY_WRITE ? 0 : IBNBD_PR_CONFLICT;
}

static int check_io(const struct ibnbd_srv_io *io)
{
	struct ibnbd_srv_open *open = io->open;
	struct block_device *bdev = open->export->backing.disk.bdev;
	bool has_data = io->op == IBNBD_OP_READ || io->op == IBNBD_OP_WRITE;
	u32 block_sectors = bdev_logical_block_size(bdev) >> SECTOR_SHIFT;
	int err;

	if (io->request->size != (has_data ? io->sectors << SECTOR_SHIFT : 0))
		return -EINVAL;
	/* The client's next call makes the server look at the disk. */
	if (unlikely(ibnbd_backing_is_gone(&open->export->backing)))
		return -ESTALE;
	/* It cannot be made FUA, so such a client must write its zeroes. */
	if (io->op == IBNBD_OP_WRITE_ZEROES && (open->no_flushes || io->flags & IBNBD_IO_LEG) &&
	    bdev_write_cache(bdev))
		return -EOPNOTSUPP;
	err = ibnbd_srv_check_rights(io);
	if (err)
		return err;
	if (io->op == IBNBD_OP_FLUSH)
		return io->sectors || io->sector ? -EINVAL : 0;
	if (!io->sectors || ((io->sector | io->sectors) & (block_sectors - 1)))
		return -EINVAL;
	return io->sector + io->sectors > bdev_nr_sectors(bdev) ? -EIO : 0;
}

void ibnbd_srv_refuse_io(struct ibnbd_srv_io *io, int err)
{
	if (err == IBNBD_PR_CONFLICT)
		this_cpu_inc(io->open->stats->conflicts);
	percpu_ref_put(&io->open->io);
	ibtrs_srv_respond(io->request, err, 0);
}

/* It is judged only now, since much may change while it waits for the limits. */
void ibnbd_srv_start_io(struct ibnbd_srv_io *io)
{
	int err;

	/* See ibnbd_await_barred_writes(). */
	rcu_read_lock();
	err = check_io(io);
	if (!err)
		ibnbd_stats_begin(io);
	rcu_read_unlock();
	if (err)
		ibnbd_srv_refuse_io(io, err);
	else
		ibnbd_srv_submit(io);
}

/* The caller has checked that the request's data, if it has any, moves the right way. */
void ibnbd_srv_serve_io(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
			const struct ibnbd_head *head, const struct ibnbd_range *range)
{
	struct ibnbd_srv_io *io = request->priv;

	io->open = get_open(peer, head->handle);
	if (!io->open) {
		ibtrs_srv_respond(request, -ESTALE, 0);
		return;
	}
	io->request = request;
	io->sector = range->sector;
	io->sectors = range->sectors;
	io->op = head->op;
	io->flags = head->flags;
	/* Version 1.0 promises that a flag which it does not know is ignored. */
	if (io->flags & IBNBD_IO_LEG && !io->open->caller.host)
		io->flags &= ~IBNBD_IO_LEG;
	if (!READ_ONCE(io->open->export->throttle.is_limited) || !ibnbd_throttle_holds(io))
		ibnbd_srv_start_io(io);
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

static int change_reservations(struct ibnbd_srv_open *open, struct ibtrs_srv_request *request,
			       struct ibtrs_cursor *in)
{
	struct ibnbd_pr_change change;

	/* Only a write is sure to come just once. */
	if (!ibnbd_get_pr_change(in, &change) || request->dir != IBTRS_WRITE)
		return -EINVAL;
	return ibnbd_reservation_change(open, &change);
}

static int read_reservations(struct ibnbd_srv_open *open, struct ibtrs_srv_request *request)
{
	struct ibnbd_pr_status status;
	struct ibtrs_cursor out;
	void *data;
	int err;

	if (request->dir != IBTRS_READ || request->size < IBNBD_PR_STATUS_SIZE)
		return -EINVAL;
	err = ibnbd_reservation_read(open, &status);
	if (err)
		return err;
	data = kmap_local_page(list_first_entry(&request->pages, struct page, lru));
	out = ibtrs_cursor(data, IBNBD_PR_STATUS_SIZE);
	ibnbd_put_pr_status(&out, &status);
	kunmap_local(data);
	return 0;
}

static noinline void serve_reservations(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
					const struct ibnbd_head *head, struct ibtrs_cursor *in)
{
	struct ibnbd_srv_open *open = get_open(peer, head->handle);
	bool reads = head->op == IBNBD_OP_PR_IN;
	int err = -ESTALE;

	if (open) {
		mutex_lock(&ibnbd_srv_mutex);
		err = reads ? read_reservations(open, request) :
			      change_reservations(open, request, in);
		mutex_unlock(&ibnbd_srv_mutex);
		percpu_ref_put(&open->io);
	}
	ibtrs_srv_respond(request, err, reads && !err ? IBNBD_PR_STATUS_SIZE : 0);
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
	case IBNBD_OP_PR_OUT:
	case IBNBD_OP_PR_IN:
		serve_reservations(peer, request, &head, &in);
		break;
	case IBNBD_OP_VOTE:
	case IBNBD_OP_BALLOT:
		ibnbd_srv_serve_ballot(peer, request, &head, &in);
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
