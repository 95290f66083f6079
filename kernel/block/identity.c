// SPDX-License-Identifier: GPL-2.0
/* Whether a device that has lost its handle may carry on with what the server now offers. */
#include "device.h"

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

/* Returns NULL if it may. Under session->lock. */
const char *ibnbd_why_not_resume(struct ibnbd_device *device, const struct ibnbd_info *offer)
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
