// SPDX-License-Identifier: GPL-2.0
/* What a device says on a native session, and whether it may carry on with what it is offered. */
#include "device.h"

static void put_io(struct ibtrs_cursor *out, const struct ibnbd_head *head,
		   const struct ibnbd_range *range)
{
	ibnbd_put_head(out, head);
	ibnbd_put_range(out, range);
}

static void put_call(struct ibtrs_clt_tag *tag, const struct ibnbd_device *device)
{
	struct ibtrs_cursor out = ibtrs_cursor(tag->header, sizeof(tag->header));
	struct ibnbd_open wish = {
		.writer = device->writer,
		.instance = device->offer.instance,
		.generation = device->offer.generation,
	};

	strscpy(wish.name, device->export, sizeof(wish.name));
	ibnbd_put_head(&out, &device->call.head);
	if (device->call.head.op != IBNBD_OP_CLOSE)
		ibnbd_put_open(&out, &wish);
	tag->header_size = sizeof(tag->header) - out.left;
}

static int take_answer(struct ibnbd_device *device, bool is_open, int result,
		       struct ibnbd_info *info)
{
	struct ibtrs_cursor in;

	if (result < 0)
		return result;
	in = ibtrs_cursor(device->call.answer, result);
	return ibnbd_get_info(&in, info) ? 0 : -EPROTO;
}

/* The very same kernel object, so not even its cache can have been lost. */
static bool never_left(const struct ibnbd_identity *was, const struct ibnbd_identity *is)
{
	return !memcmp(was->boot_id, is->boot_id, sizeof(is->boot_id)) &&
	       was->diskseq == is->diskseq && was->start_sector == is->start_sector;
}

static bool same_disk(const struct ibnbd_info *was, const struct ibnbd_info *is)
{
	if (was->logical_block_size != is->logical_block_size)
		return false;
	return never_left(&was->identity, &is->identity) ||
	       (*is->identity.wwid && !strcmp(was->identity.wwid, is->identity.wwid));
}

static const char *why_not_resume(struct ibnbd_device *device, const struct ibnbd_info *offer)
{
	bool others_wrote = offer->generation && !(offer->flags & IBNBD_INFO_YOU_WROTE_LAST);
	bool unflushed = !device->server_flushed && atomic64_read(&device->written_epoch) >
						    atomic64_read(&device->flushed_epoch);
	const struct ibnbd_info *known = &device->info;

	if (device->opened_in == device->session->resets && offer->instance != known->instance)
		return IBNBD_REMOVED;
	if (!same_disk(known, offer))
		return "the export is another disk now, or cannot prove that it is the same";
	if (unflushed && !never_left(&known->identity, &offer->identity))
		return "the server has restarted, and may have lost unflushed writes";
	if (!device->writable)
		return NULL;

	/* Sharing makes other writers no surprise, but a write must not run again after theirs. */
	if (others_wrote &&
	    (device->writes_in_doubt || !(known->flags & offer->flags & IBNBD_INFO_SHARED)))
		return "another writer has had the export meanwhile";
	if (device->writes_in_doubt && known->flags & IBNBD_INFO_SHARED &&
	    offer->instance != known->instance)
		return "the server restarted during a write, which another writer may have seen";
	return NULL;
}

const struct ibnbd_dialect ibnbd_native_dialect = {
	.name = "native",
	.protocol = IBTRS_PROTOCOL_NATIVE,
	.answer_size = IBNBD_INFO_MAX_SIZE,
	.put_io = put_io,
	.put_call = put_call,
	.take_answer = take_answer,
	.why_not_resume = why_not_resume,
};
