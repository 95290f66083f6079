/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Whether a device that has lost its handle may carry on with the disk that it is offered. This
 * file is pure, and also compiles in user space.
 */
#ifndef IBNBD_RESUME_H
#define IBNBD_RESUME_H

#include "wire/block.h"

enum ibnbd_objection {
	IBNBD_MAY_RESUME,
	IBNBD_EXPORT_REPLACED,
	IBNBD_OTHER_IDENTITY,
	IBNBD_NO_IDENTITY,
	IBNBD_OTHER_BLOCK_SIZE,
	IBNBD_SMALLER,
	IBNBD_CACHE_LOST,
	IBNBD_WRITE_IN_DOUBT,
	IBNBD_OTHERS_WROTE,
};

/* What a device knows of its past. */
struct ibnbd_history {
	const struct ibnbd_info *known;	/* as last opened */
	unsigned long excused;		/* a bit for each cause that it was revived from */
	bool writable;
	bool same_session;		/* on the server, as when it was last opened */
	bool disk_was_away;
	bool unflushed;			/* an acknowledged write may be only in a cache */
	bool writes_in_doubt;		/* one was in flight when the session was lost */
};

static inline bool ibnbd_excuses(const struct ibnbd_history *past, enum ibnbd_cause cause)
{
	return past->excused >> cause & 1;
}

/* The very same kernel object, so not even its cache can have been lost. */
static inline bool ibnbd_never_left(const struct ibnbd_identity *was,
				    const struct ibnbd_identity *is)
{
	return !memcmp(was->boot_id, is->boot_id, sizeof(is->boot_id)) &&
	       was->diskseq == is->diskseq && was->start_sector == is->start_sector;
}

static inline enum ibnbd_objection ibnbd_judge_identity(const struct ibnbd_history *past,
							const struct ibnbd_identity *is)
{
	const struct ibnbd_identity *was = &past->known->identity;

	if (ibnbd_never_left(was, is) || (*is->wwid && !strcmp(was->wwid, is->wwid)))
		return IBNBD_MAY_RESUME;
	/* No operator can excuse this one. */
	if (*was->wwid && *is->wwid)
		return IBNBD_OTHER_IDENTITY;
	return ibnbd_excuses(past, IBNBD_CAUSE_ANOTHER_DISK) ? IBNBD_MAY_RESUME : IBNBD_NO_IDENTITY;
}

static inline enum ibnbd_objection ibnbd_judge_geometry(const struct ibnbd_history *past,
							const struct ibnbd_info *offer)
{
	if (offer->logical_block_size != past->known->logical_block_size)
		return IBNBD_OTHER_BLOCK_SIZE;
	if (offer->sectors < past->known->sectors && !ibnbd_excuses(past, IBNBD_CAUSE_SHRUNK))
		return IBNBD_SMALLER;
	return IBNBD_MAY_RESUME;
}

static inline enum ibnbd_objection ibnbd_judge_writers(const struct ibnbd_history *past,
						       const struct ibnbd_info *offer)
{
	bool others_wrote = offer->generation && !(offer->flags & IBNBD_INFO_YOU_WROTE_LAST);
	const struct ibnbd_info *known = past->known;

	if (!past->writable || ibnbd_excuses(past, IBNBD_CAUSE_ANOTHER_WRITER))
		return IBNBD_MAY_RESUME;
	/* Another writer may come at any moment, and the write must not run again after that. */
	if (past->writes_in_doubt && (known->flags | offer->flags) & IBNBD_INFO_SHARED)
		return IBNBD_WRITE_IN_DOUBT;
	if (others_wrote && !(known->flags & offer->flags & IBNBD_INFO_SHARED))
		return IBNBD_OTHERS_WROTE;
	return IBNBD_MAY_RESUME;
}

static inline enum ibnbd_objection ibnbd_judge_offer(const struct ibnbd_history *past,
						     const struct ibnbd_info *offer)
{
	const struct ibnbd_info *known = past->known;
	bool has_left = past->disk_was_away ||
			!ibnbd_never_left(&known->identity, &offer->identity);
	enum ibnbd_objection objection;

	if (past->same_session && offer->instance != known->instance &&
	    !ibnbd_excuses(past, IBNBD_CAUSE_REMOVED))
		return IBNBD_EXPORT_REPLACED;
	objection = ibnbd_judge_identity(past, &offer->identity);
	if (!objection)
		objection = ibnbd_judge_geometry(past, offer);
	if (objection)
		return objection;
	if (past->unflushed && has_left && !ibnbd_excuses(past, IBNBD_CAUSE_LOST_WRITES))
		return IBNBD_CACHE_LOST;
	return ibnbd_judge_writers(past, offer);
}

#endif
