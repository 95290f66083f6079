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
	struct ibnbd_caller caller = device->caller;

	/* Force is for the map. A device that resumes must never take an export from another. */
	if (device->ever_opened)
		caller.flags &= ~IBNBD_CALLER_FORCES;
	strscpy(wish.name, device->export, sizeof(wish.name));
	ibnbd_put_head(&out, &device->call.head);
	if (device->call.head.op != IBNBD_OP_CLOSE) {
		ibnbd_put_open(&out, &wish);
		ibnbd_put_caller(&out, &caller);
	}
	tag->header_size = sizeof(tag->header) - out.left;
}

static int take_answer(struct ibnbd_device *device, int result, struct ibnbd_answer *answer)
{
	struct ibnbd_fault *fault = &answer->health.fault;
	struct ibtrs_cursor in;
	int err;

	if (result < 0)
		return result;
	in = ibtrs_cursor(device->call.answer, result);
	err = ibnbd_get_refusal(in, fault);
	if (!err && !ibnbd_get_info(&in, &answer->info))
		return -EPROTO;
	if (!err)
		ibnbd_get_health(&in, &answer->health);
	ibtrs_make_printable(fault->reason);
	return err;
}

/* The very same kernel object, so not even its cache can have been lost. */
static bool never_left(const struct ibnbd_identity *was, const struct ibnbd_identity *is)
{
	return !memcmp(was->boot_id, is->boot_id, sizeof(is->boot_id)) &&
	       was->diskseq == is->diskseq && was->start_sector == is->start_sector;
}

static bool doubts_disk(const struct ibnbd_device *device, const struct ibnbd_identity *is,
			struct ibnbd_fault *why)
{
	const struct ibnbd_identity *was = &device->info.identity;

	if (never_left(was, is) || (*is->wwid && !strcmp(was->wwid, is->wwid)))
		return false;
	/* No operator can excuse this one. */
	if (*was->wwid && *is->wwid)
		return ibnbd_blame(true, why, ANOTHER_DISK,
				   "the export is another disk now: its identity has changed to %s",
				   is->wwid);
	return ibnbd_blame(!ibnbd_is_excused(device, IBNBD_CAUSE_ANOTHER_DISK), why, ANOTHER_DISK,
			   "the export is another disk now, or cannot prove that it is the same");
}

static bool doubts_writers(const struct ibnbd_device *device, const struct ibnbd_info *offer,
			   struct ibnbd_fault *why)
{
	bool others_wrote = offer->generation && !(offer->flags & IBNBD_INFO_YOU_WROTE_LAST);
	const struct ibnbd_info *known = &device->info;

	if (!device->writable || ibnbd_is_excused(device, IBNBD_CAUSE_ANOTHER_WRITER))
		return false;
	/* Another writer may come at any moment, and the write must not run again after that. */
	if (device->writes_in_doubt && (known->flags | offer->flags) & IBNBD_INFO_SHARED)
		return ibnbd_blame(true, why, ANOTHER_WRITER,
				   "the server lost the session during a write, which another writer may have seen");
	if (others_wrote && !(known->flags & offer->flags & IBNBD_INFO_SHARED))
		return ibnbd_blame(true, why, ANOTHER_WRITER,
				   "another writer has had the export meanwhile");
	return false;
}

static bool objects(struct ibnbd_device *device, const struct ibnbd_info *offer,
		    struct ibnbd_fault *why)
{
	bool unflushed = !device->server_flushed && atomic64_read(&device->written_epoch) >
						    atomic64_read(&device->flushed_epoch);
	const struct ibnbd_info *known = &device->info;
	bool has_left = device->disk_was_away || !never_left(&known->identity, &offer->identity);

	if (device->opened_in == device->session->resets && offer->instance != known->instance &&
	    !ibnbd_is_excused(device, IBNBD_CAUSE_REMOVED))
		return ibnbd_blame(true, why, REMOVED, IBNBD_REMOVED);
	if (doubts_disk(device, &offer->identity, why) ||
	    ibnbd_geometry_objects(device, offer, why))
		return true;
	if (unflushed && has_left && !ibnbd_is_excused(device, IBNBD_CAUSE_LOST_WRITES))
		return ibnbd_blame(true, why, LOST_WRITES, "%s, and may have lost unflushed writes",
				   device->disk_was_away || offer->instance == known->instance ?
				   "the server's disk has been away" : "the server has restarted");
	return doubts_writers(device, offer, why);
}

const struct ibnbd_protocol_ops ibnbd_native_ops = {
	.name = "native",
	.protocol = IBTRS_PROTOCOL_NATIVE,
	.answer_size = IBNBD_INFO_MAX_SIZE,
	.put_io = put_io,
	.put_call = put_call,
	.take_answer = take_answer,
	.objects = objects,
};
