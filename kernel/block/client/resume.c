// SPDX-License-Identifier: GPL-2.0
/* Puts a device's past to the rules in resume.h, and their objection into words. */
#include "device.h"
#include "resume.h"

static bool explain(const struct ibnbd_device *device, const struct ibnbd_info *offer,
		    enum ibnbd_objection objection, struct ibnbd_fault *why)
{
	const struct ibnbd_info *known = &device->info;

	switch (objection) {
	case IBNBD_MAY_RESUME:
		break;
	case IBNBD_EXPORT_REPLACED:
		return ibnbd_blame(true, why, REMOVED, IBNBD_REMOVED);
	case IBNBD_OTHER_IDENTITY:
		return ibnbd_blame(true, why, ANOTHER_DISK,
				   "the export is another disk now: its identity has changed to %s",
				   offer->identity.wwid);
	case IBNBD_NO_IDENTITY:
		return ibnbd_blame(true, why, ANOTHER_DISK,
				   "the export is another disk now, or cannot prove that it is the same");
	case IBNBD_OTHER_BLOCK_SIZE:
		return ibnbd_blame(true, why, BLOCK_SIZE,
				   "the export is another disk now: its block size has changed from %u to %u bytes",
				   known->logical_block_size, offer->logical_block_size);
	case IBNBD_SMALLER:
		return ibnbd_blame(true, why, SHRUNK,
				   "the server's disk is smaller now: it has shrunk from %llu to %llu bytes",
				   known->sectors << SECTOR_SHIFT, offer->sectors << SECTOR_SHIFT);
	case IBNBD_CACHE_LOST:
		return ibnbd_blame(true, why, LOST_WRITES, "%s, and may have lost unflushed writes",
				   device->disk_was_away || offer->instance == known->instance ?
				   "the server's disk has been away" : "the server has restarted");
	case IBNBD_WRITE_IN_DOUBT:
		return ibnbd_blame(true, why, ANOTHER_WRITER,
				   "the server lost the session during a write, which another writer may have seen");
	case IBNBD_OTHERS_WROTE:
		return ibnbd_blame(true, why, ANOTHER_WRITER,
				   "another writer has had the export meanwhile");
	}
	return false;
}

/* Whether the server's disk has changed in a way that the gendisk cannot follow. */
bool ibnbd_geometry_objects(const struct ibnbd_device *device, const struct ibnbd_info *offer,
			    struct ibnbd_fault *why)
{
	struct ibnbd_history past = { .known = &device->info, .excused = device->excused };

	return explain(device, offer, ibnbd_judge_geometry(&past, offer), why);
}

/* Under session->lock. */
bool ibnbd_history_objects(struct ibnbd_device *device, const struct ibnbd_info *offer,
			   struct ibnbd_fault *why)
{
	struct ibnbd_history past = {
		.known = &device->info,
		.excused = device->excused,
		.writable = device->writable,
		.same_session = device->opened_in == device->session->resets,
		.disk_was_away = device->disk_was_away,
		.unflushed = !device->server_flushed && atomic64_read(&device->written_epoch) >
							atomic64_read(&device->flushed_epoch),
		.writes_in_doubt = device->writes_in_doubt,
	};

	return explain(device, offer, ibnbd_judge_offer(&past, offer), why);
}
