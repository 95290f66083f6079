// SPDX-License-Identifier: GPL-2.0
/*
 * What a device says on an rtrs session: RNBD's messages.
 *
 * RNBD has no QUERY, but a second open of one path only describes the first, so both calls are
 * opens. The server chooses the id, and uses it again in its next session. A handle therefore
 * has the id in its low half, and the session that it belongs to in its high half.
 */
#include "block/client/device.h"

/* By then an IBTRS server no longer takes this client's last session for a living writer. */
#define OWN_SESSION_JIFFIES (2 * HZ)

static u64 handle_for(const struct ibnbd_call *call, u32 id)
{
	return (call->resets + 1) << 32 | id;
}

static void ibnbd_rnbd_put_io(struct ibtrs_cursor *out, const struct ibnbd_head *head,
			      const struct ibnbd_range *range)
{
	rnbd_put_io(out, head, range);
}

static void ibnbd_rnbd_put_call(struct ibtrs_clt_tag *tag, const struct ibnbd_device *device)
{
	struct ibtrs_cursor out = ibtrs_cursor(tag->header, sizeof(tag->header));
	const struct ibnbd_call *call = &device->call;
	struct rnbd_open wish = { .write = device->writable };
	u32 id = lower_32_bits(call->head.handle);

	if (call->head.op == IBNBD_OP_CLOSE) {
		bool still_its_own = call->head.handle == handle_for(call, id) &&
				     call->head.handle == READ_ONCE(device->rnbd_handle);

		rnbd_put_close(&out, still_its_own ? id : RNBD_NO_DEVICE);
		tag->header_size = sizeof(tag->header) - out.left;
		return;
	}
	strscpy(wish.path, device->export, sizeof(wish.path));
	rnbd_put_open(&out, &wish);
	ibtrs_put_zeroes(&out, out.left);
	tag->header_size = RNBD_OPEN_SIZE;
}

static int refusal_for(const struct ibnbd_device *device, int err)
{
	switch (err) {
	case -EPERM:
	case -EBUSY:
		return device->ever_opened && !ibnbd_has_waited(device, OWN_SESSION_JIFFIES) ?
		       -EAGAIN : -EBUSY;
	case -ENOTBLK:
	case -ENOTDIR:
	case -ENXIO:
	case -ENOMEDIUM:
	case -EINVAL:
		return -ENOENT;
	default:
		return err;
	}
}

/* A server's operator can close a device unannounced, and its id then goes to the next open. */
static void take_over(struct ibnbd_device *device, u64 handle)
{
	struct ibnbd_session *session = device->session;
	struct ibnbd_device *other;

	spin_lock_bh(&session->lock);
	list_for_each_entry(other, &session->devices, entry) {
		if (other == device || other->rnbd_handle != handle)
			continue;
		WRITE_ONCE(other->rnbd_handle, 0);
		ibnbd_lose_handle(other, handle);
	}
	WRITE_ONCE(device->rnbd_handle, handle);
	spin_unlock_bh(&session->lock);
}

/* RNBD says nothing else of which disk it is, who wrote it, or whether its cache was lost. */
static bool ibnbd_rnbd_objects(struct ibnbd_device *device, const struct ibnbd_info *offer,
			       struct ibnbd_fault *why)
{
	if (offer->flags & IBNBD_INFO_WRITE_CACHE && !device->sends_flushes)
		return ibnbd_blame(true, why, ANOTHER_DISK,
				   "the export has a volatile cache now, and this device sends no flushes");
	return ibnbd_geometry_objects(device, offer, why);
}

static int ibnbd_rnbd_take_answer(struct ibnbd_device *device, int result,
				  struct ibnbd_answer *answer)
{
	struct ibnbd_call *call = &device->call;
	struct ibtrs_cursor in;
	u32 id;

	if (result < 0)
		return refusal_for(device, result);
	in = ibtrs_cursor(call->answer, result);
	if (rnbd_get_type(&in) != RNBD_OPENED || !rnbd_get_opened(&in, &id, &answer->info))
		return -EPROTO;
	call->head.handle = handle_for(call, id);
	device->last_handle = call->head.handle;
	take_over(device, call->head.handle);
	/* Unlike a native server, it would not make up for the missing flushes. */
	if (device->offer_accepted && answer->info.flags & IBNBD_INFO_WRITE_CACHE &&
	    device->ever_opened && !device->sends_flushes)
		return -EAGAIN;
	return 0;
}

const struct ibnbd_protocol_ops ibnbd_rnbd_ops = {
	.name = "rtrs",
	.protocol = IBTRS_PROTOCOL_RTRS,
	.answer_size = RNBD_OPENED_SIZE,
	.put_io = ibnbd_rnbd_put_io,
	.put_call = ibnbd_rnbd_put_call,
	.take_answer = ibnbd_rnbd_take_answer,
	.objects = ibnbd_rnbd_objects,
};
