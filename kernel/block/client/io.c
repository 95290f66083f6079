// SPDX-License-Identifier: GPL-2.0
/*
 * A mapped device's I/O. The transport sees a request through any loss of paths. It comes back
 * here only if its handle has become worthless, and is then held until there is a new one.
 *
 * A request that gets no tag goes back to the block layer, which tries it again on its own CPU.
 */
#include "device.h"
#include "trace.h"

#define INLINE_SG	2
/* Each takes a new handle, so only a server that honours none of them gets this far. */
#define MAX_REPLAYS	64

struct ibnbd_command {
	struct list_head entry;
	u64 handle;
	u64 flush_epoch;
	unsigned long started;
	blk_status_t status;
	struct sg_table table;
	unsigned int nr_sg;
	unsigned int replays;
	int error;				/* as the server or the transport last gave it */
	const struct ibnbd_pr_change *change;	/* only for REQ_OP_DRV_OUT */
	struct scatterlist inline_sg[INLINE_SG];
};

const unsigned int ibnbd_command_size = sizeof(struct ibnbd_command);

static struct ibnbd_device *device_of(struct ibnbd_command *command)
{
	return blk_mq_rq_from_pdu(command)->q->queuedata;
}

static unsigned int queue_of(const struct blk_mq_hw_ctx *hctx)
{
	return hctx->queue_num | (hctx->type == HCTX_TYPE_POLL ? IBTRS_POLLED_QUEUE : 0);
}

static void unmap_data(struct ibnbd_command *command)
{
	if (command->nr_sg)
		sg_free_table_chained(&command->table, INLINE_SG);
	command->nr_sg = 0;
}

static void ibnbd_end_request(struct request *request)
{
	struct ibnbd_command *command = blk_mq_rq_to_pdu(request);

	unmap_data(command);
	ibtrs_uncache_bios(request);
	blk_mq_end_request(request, command->status);
}

static bool is_kept(struct ibnbd_command *command, blk_status_t status)
{
	struct request *request = blk_mq_rq_from_pdu(command);
	struct ibnbd_device *device = device_of(command);
	bool kept;

	unmap_data(command);
	spin_lock_bh(&device->session->lock);
	/* This is no fault, and udev may well be examining a witness or a leg that is leaving. */
	if (device->leg.role == IBNBD_DETACHED)
		request->rq_flags |= RQF_QUIET;
	kept = ibnbd_leg_keeps(device, request, status);
	if (kept) {
		command->replays = 0;
		list_add_tail(&command->entry, &device->held);
	}
	spin_unlock_bh(&device->session->lock);
	return kept;
}

static void end_command(struct ibnbd_command *command, blk_status_t status)
{
	struct request *request = blk_mq_rq_from_pdu(command);

	if (unlikely(status) && is_kept(command, status))
		return;
	command->status = status;
	if (!blk_mq_complete_request_remote(request))
		ibnbd_end_request(request);
}

/* Under session->lock. Only the first request to find that @handle is dead changes anything. */
void ibnbd_lose_handle(struct ibnbd_device *device, u64 handle)
{
	lockdep_assert_held(&device->session->lock);
	if (device->handle && device->handle == handle) {
		WRITE_ONCE(device->handle, 0);
		ibnbd_kick(device);
	}
}

static void requeue(struct ibnbd_command *command)
{
	struct request *request = blk_mq_rq_from_pdu(command);

	request->rq_flags |= RQF_DONTPREP;
	blk_mq_requeue_request(request, true);
}

/* Let a request wait for a handle or the gate, unless its device has given up. */
static void hold(struct ibnbd_command *command)
{
	struct ibnbd_device *device = device_of(command);
	bool refused;

	unmap_data(command);
	spin_lock_bh(&device->session->lock);
	refused = device->leg.role == IBNBD_DETACHED ||
		  (device->refuses_io && !ibnbd_is_attached(device));
	if (!refused && device->handle && !device->gated)
		requeue(command);
	else if (!refused)
		list_add_tail(&command->entry, &device->held);
	spin_unlock_bh(&device->session->lock);
	if (refused)
		end_command(command, BLK_STS_IOERR);
}

/*
 * A device that shares its session may hold only as many tags as are still free, less one for each
 * device's first. So a disk that hangs leaves the others half of what it found.
 */
static bool has_its_share(struct ibnbd_device *device)
{
	unsigned int nr_devices = READ_ONCE(device->session->nr_devices);
	unsigned int held = atomic_read(&device->nr_tags);

	return nr_devices > 1 && held &&
	       held + min(nr_devices, device->transport.queue_depth / 4) >=
	       ibtrs_clt_free_tags(device->session->transport);
}

static struct ibtrs_clt_tag *get_tag(struct ibnbd_device *device)
{
	struct ibnbd_session *session = device->session;
	struct ibtrs_clt_tag *tag;

	if (has_its_share(device))
		return NULL;
	tag = ibtrs_clt_get_tag(session->transport, 0);
	if (IS_ERR(tag))
		return NULL;
	atomic_inc(&device->nr_tags);
	return tag;
}

static void put_tag(struct ibnbd_device *device, struct ibtrs_clt_tag *tag)
{
	/* Pairs with take_offer(), which must see the request's epoch. */
	atomic_dec_return_release(&device->nr_tags);
	ibtrs_clt_put_tag(tag);
}

static void raise_to(atomic64_t *epoch, s64 value)
{
	s64 old = atomic64_read(epoch);

	while (old < value && !atomic64_try_cmpxchg(epoch, &old, value))
		;
}

/* A flush covers the writes that had been acknowledged when it was sent. */
static void track_cache(struct ibnbd_device *device, struct request *request)
{
	struct ibnbd_command *command = blk_mq_rq_to_pdu(request);

	if (req_op(request) == REQ_OP_FLUSH)
		raise_to(&device->flushed_epoch, command->flush_epoch);
	else if (op_is_write(req_op(request)) && req_op(request) != REQ_OP_DRV_OUT &&
		 !(request->cmd_flags & REQ_FUA) && !READ_ONCE(device->leg.role))
		raise_to(&device->written_epoch, atomic64_read(&device->epoch) + 1);
}

/* A change to the reservations that may have run would mean something else the second time. */
static bool may_replay(const struct request *request, int err)
{
	return err == -ESTALE || err == -ENOTCONN ||
	       (err == -ECONNRESET && req_op(request) != REQ_OP_DRV_OUT);
}

static void ibnbd_io_done(struct ibtrs_clt_tag *tag, int err, u32 size)
{
	struct ibnbd_command *command = *(struct ibnbd_command **)tag->priv;
	struct request *request = blk_mq_rq_from_pdu(command);
	struct ibnbd_device *device = device_of(command);

	if (!err && tag->dir == IBTRS_READ && size != tag->size)
		err = -EIO;
	trace_ibnbd_clt_done(request, command->handle, err);
	if (!err && device->sends_flushes)
		track_cache(device, request);
	put_tag(device, tag);

	command->error = err;
	if (unlikely(err) && may_replay(request, err) && command->replays++ < MAX_REPLAYS) {
		spin_lock(&device->session->lock);
		if (err == -ECONNRESET && op_is_write(req_op(request)))
			device->writes_in_doubt = true;
		ibnbd_lose_handle(device, command->handle);
		spin_unlock(&device->session->lock);
		hold(command);
		return;
	}
	/* The block layer writes the zeroes itself only if the disk no longer offers this. */
	if (unlikely(err == -EOPNOTSUPP) && req_op(request) == REQ_OP_WRITE_ZEROES)
		ibtrs_disable_write_zeroes(request->q);
	/* These two would tell the layers above to try again, which nothing here has earned. */
	end_command(command, err == -EAGAIN || err == -EBUSY ? BLK_STS_IOERR :
							       errno_to_blk_status(err));
}

static u16 wire_op(const struct request *request)
{
	switch (req_op(request)) {
	case REQ_OP_READ:
		return IBNBD_OP_READ;
	case REQ_OP_WRITE:
		return IBNBD_OP_WRITE;
	case REQ_OP_FLUSH:
		return IBNBD_OP_FLUSH;
	case REQ_OP_DISCARD:
		return IBNBD_OP_DISCARD;
	case REQ_OP_WRITE_ZEROES:
		return IBNBD_OP_WRITE_ZEROES;
	case REQ_OP_DRV_OUT:
		return IBNBD_OP_PR_OUT;
	case REQ_OP_DRV_IN:
		return IBNBD_OP_PR_IN;
	default:
		return 0;
	}
}

static void put_header(struct ibtrs_clt_tag *tag, struct ibnbd_command *command)
{
	struct ibtrs_cursor out = ibtrs_cursor(tag->header, sizeof(tag->header));
	struct request *request = blk_mq_rq_from_pdu(command);
	struct ibnbd_device *device = request->q->queuedata;
	blk_opf_t flags = request->cmd_flags;
	struct ibnbd_head head = {
		.handle = command->handle,
		.op = wire_op(request),
		.flags = (flags & REQ_FUA ? IBNBD_IO_FUA : 0) |
			 (flags & REQ_SYNC ? IBNBD_IO_SYNC : 0) |
			 (flags & REQ_META ? IBNBD_IO_META : 0) |
			 (flags & REQ_NOUNMAP ? IBNBD_IO_NO_UNMAP : 0),
	};
	struct ibnbd_range range = {};

	/* md clears its bitmap without a flush, so a leg must lose nothing that it has taken. */
	if (READ_ONCE(device->leg.role))
		head.flags |= IBNBD_IO_LEG | IBNBD_IO_FUA;
	if (head.op != IBNBD_OP_FLUSH) {
		range.sector = blk_rq_pos(request);
		range.sectors = blk_rq_sectors(request);
	}
	if (likely(!blk_rq_is_passthrough(request)))
		device->session->ops->put_io(&out, &head, &range);
	else
		ibnbd_put_head(&out, &head);
	if (unlikely(head.op == IBNBD_OP_PR_OUT))
		ibnbd_put_pr_change(&out, command->change);
	tag->header_size = sizeof(tag->header) - out.left;
}

/* Under RCU, which is what a cancel waits for after the handle has been taken away. */
static void issue(struct ibnbd_command *command, struct ibtrs_clt_tag *tag)
{
	struct request *request = blk_mq_rq_from_pdu(command);
	struct ibnbd_device *device = device_of(command);

	if (req_op(request) == REQ_OP_FLUSH)
		command->flush_epoch = atomic64_inc_return(&device->epoch);

	*(struct ibnbd_command **)tag->priv = command;
	tag->dir = op_is_write(req_op(request)) || req_op(request) == REQ_OP_FLUSH ? IBTRS_WRITE :
										     IBTRS_READ;
	tag->sg = command->table.sgl;
	tag->nr_sg = command->nr_sg;
	tag->size = command->nr_sg ? blk_rq_bytes(request) : 0;
	tag->queue = queue_of(request->mq_hctx);
	tag->group = &device->io;
	tag->done = ibnbd_io_done;
	put_header(tag, command);
	trace_ibnbd_clt_issue(request, command->handle, 0);
	if (unlikely(ibtrs_clt_submit(tag))) {
		put_tag(device, tag);
		end_command(command, BLK_STS_IOERR);
	}
}

static blk_status_t map_data(struct request *request, struct ibnbd_command *command)
{
	if (req_op(request) != REQ_OP_READ && req_op(request) != REQ_OP_WRITE &&
	    req_op(request) != REQ_OP_DRV_IN)
		return wire_op(request) ? BLK_STS_OK : BLK_STS_NOTSUPP;

	/* Longer lists come from mempools, so waiting for them always ends. */
	command->table.sgl = command->inline_sg;
	if (sg_alloc_table_chained(&command->table, blk_rq_nr_phys_segments(request),
				   command->inline_sg, INLINE_SG))
		return BLK_STS_RESOURCE;
	command->nr_sg = blk_rq_map_sg(request, command->table.sgl);
	return BLK_STS_OK;
}

static void ibnbd_commit_rqs(struct blk_mq_hw_ctx *hctx)
{
	struct ibnbd_device *device = hctx->queue->queuedata;

	ibtrs_clt_commit(device->session->transport, queue_of(hctx));
}

static blk_status_t ibnbd_queue_rq(struct blk_mq_hw_ctx *hctx, const struct blk_mq_queue_data *data)
{
	struct ibnbd_command *command = blk_mq_rq_to_pdu(data->rq);
	struct ibnbd_device *device = device_of(command);
	struct ibtrs_clt_tag *tag = NULL;
	blk_status_t status;

	command->nr_sg = 0;
	command->handle = READ_ONCE(device->gated) ? 0 : READ_ONCE(device->handle);
	if (likely(command->handle)) {
		tag = get_tag(device);
		status = tag ? map_data(data->rq, command) : BLK_STS_RESOURCE;
		if (unlikely(status) && tag)
			put_tag(device, tag);
		if (unlikely(status))
			return status;
	}
	if (!(data->rq->rq_flags & RQF_DONTPREP))
		command->replays = 0;
	command->started = jiffies;
	blk_mq_start_request(data->rq);
	if (likely(tag))
		issue(command, tag);
	else
		hold(command);
	if (data->last)
		ibnbd_commit_rqs(hctx);
	return BLK_STS_OK;
}

/* The state work judges slow I/O, because it also knows whether there was a path. */
static enum blk_eh_timer_return ibnbd_timeout(struct request *request)
{
	struct ibnbd_device *device = request->q->queuedata;

	if (READ_ONCE(device->handle) && READ_ONCE(device->session->up))
		ibnbd_kick(device);
	return BLK_EH_RESET_TIMER;
}

static bool ibnbd_note_age(struct request *request, void *oldest)
{
	struct ibnbd_command *command = blk_mq_rq_to_pdu(request);
	long age = jiffies - READ_ONCE(command->started);

	if (!blk_mq_request_completed(request))
		*(long *)oldest = max(*(long *)oldest, age);
	return true;
}

/* In jiffies. The device must be published. */
unsigned long ibnbd_oldest_io(struct ibnbd_device *device)
{
	long oldest = 0;

	blk_mq_tagset_busy_iter(&device->tag_set, ibnbd_note_age, &oldest);
	return oldest;
}

static int ibnbd_poll(struct blk_mq_hw_ctx *hctx, struct io_comp_batch *batch)
{
	struct ibnbd_device *device = hctx->queue->queuedata;

	return ibtrs_clt_poll(device->session->transport, queue_of(hctx));
}

static void ibnbd_map_queues(struct blk_mq_tag_set *set)
{
	struct blk_mq_queue_map *ordinary = &set->map[HCTX_TYPE_DEFAULT];
	struct blk_mq_queue_map *polled = &set->map[HCTX_TYPE_POLL];
	struct ibnbd_device *device = set->driver_data;

	ordinary->nr_queues = min(device->transport.nr_queues, set->nr_hw_queues);
	blk_mq_map_queues(ordinary);
	if (set->nr_maps <= HCTX_TYPE_POLL)
		return;
	/* Reads have no queues of their own, and so share the ordinary ones. */
	set->map[HCTX_TYPE_READ].nr_queues = 0;
	polled->queue_offset = ordinary->nr_queues;
	polled->nr_queues = set->nr_hw_queues - ordinary->nr_queues;
	if (polled->nr_queues)
		blk_mq_map_queues(polled);
}

const struct blk_mq_ops ibnbd_mq_ops = {
	.queue_rq = ibnbd_queue_rq,
	.commit_rqs = ibnbd_commit_rqs,
	.complete = ibnbd_end_request,
	.timeout = ibnbd_timeout,
	.poll = ibnbd_poll,
	.map_queues = ibnbd_map_queues,
};

/* Make a @change to the reservations, or else read them into @answer. Returns an errno. */
int ibnbd_execute_pr(struct gendisk *disk, const struct ibnbd_pr_change *change, void *answer)
{
	struct ibnbd_command *command;
	struct request *request;
	int err = 0;

	request = blk_mq_alloc_request(disk->queue, change ? REQ_OP_DRV_OUT : REQ_OP_DRV_IN, 0);
	if (IS_ERR(request))
		return PTR_ERR(request);
	command = blk_mq_rq_to_pdu(request);
	command->change = change;
	command->error = -ENOLINK;
	if (!change)
		err = blk_rq_map_kern(request, answer, IBNBD_PR_STATUS_SIZE, GFP_NOIO);
	if (!err) {
		blk_execute_rq(request, false);
		err = command->error;
	}
	blk_mq_free_request(request);
	return err;
}

/* Under session->lock, once the device has a handle again. */
void ibnbd_resume_io(struct ibnbd_device *device)
{
	struct ibnbd_command *command, *next;

	lockdep_assert_held(&device->session->lock);
	device->refuses_io = false;
	list_for_each_entry_safe(command, next, &device->held, entry)
		requeue(command);
	INIT_LIST_HEAD(&device->held);
}

/* Under session->lock. */
void ibnbd_gate_io(struct ibnbd_device *device, bool gated)
{
	bool opens = device->gated && !gated;

	WRITE_ONCE(device->gated, gated);
	if (opens && device->handle)
		ibnbd_resume_io(device);
}

/*
 * Fail all of a device's I/O, now and until it is resumed. Its handle is not used again. An
 * attached leg only loses that handle.
 */
void ibnbd_abort_io(struct ibnbd_device *device)
{
	struct ibnbd_session *session = device->session;
	struct ibnbd_command *command, *next;
	LIST_HEAD(commands);
	bool was_refusing;

	lockdep_assert_held(&device->mutex);
	spin_lock_bh(&session->lock);
	WRITE_ONCE(device->handle, 0);
	if (ibnbd_is_attached(device)) {
		spin_unlock_bh(&session->lock);
		return;
	}
	was_refusing = device->refuses_io;
	device->refuses_io = true;
	device->writes_in_doubt = false;
	list_splice_init(&device->held, &commands);
	spin_unlock_bh(&session->lock);

	list_for_each_entry_safe(command, next, &commands, entry) {
		local_bh_disable();
		end_command(command, BLK_STS_IOERR);
		local_bh_enable();
	}
	/* A cancel takes two grace periods, which would be much of an ordinary unmap. */
	if (!was_refusing && device->disk &&
	    (!ibnbd_disk_is_unused_for_good(device) || atomic_read(&device->nr_tags)))
		ibtrs_clt_cancel(session->transport, &device->io);
}
