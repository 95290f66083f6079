/* SPDX-License-Identifier: GPL-2.0 */
/* One slot of an export's record. Documentation/protocol.md describes every field. */
#ifndef IBTRS_WIRE_OWNERSHIP_H
#define IBTRS_WIRE_OWNERSHIP_H

#include "ballot.h"
#include "block.h"
#include "reservation.h"

#define IBNBD_RECORD_MAGIC	0x434552424e4249ULL	/* "IBNBREC" */
#define IBNBD_RECORD_PLAIN	1			/* the versions */
#define IBNBD_RECORD_RESERVED	2
#define IBNBD_RECORD_MIRRORED	3
#define IBNBD_RECORD_SLOTS	2
#define IBNBD_RECORD_SLOT_SIZE	4096			/* of which the last 4 are a checksum */
#define IBNBD_RECORD_HELD	1
#define IBNBD_HOSTNAME_SIZE	65
#define IBNBD_MAX_EVICTED	64

struct ibnbd_membership {
	__u64 voter;				/* the token that gave the ballot's number */
	char wwid[IBNBD_WWID_SIZE];		/* the disk that it is about */
	struct ibnbd_ballot ballot;
};

struct ibnbd_ownership {
	__u64 sequence;				/* how often any of this has changed */
	__u64 generation;			/* how often the writer has */
	__u64 sole_writer;			/* who alone has written since then, or 0 */

	/* The last writer of an exclusive export. */
	bool held;				/* it has not given the export back */
	__u64 host;				/* 0 if it gave none */
	char hostname[IBNBD_HOSTNAME_SIZE];

	__u64 evicted[IBNBD_MAX_EVICTED];	/* tokens, the latest first; 0 is none */
	struct ibnbd_reservations reservations;
	struct ibnbd_membership membership;
};

/* A release that does not know a part must refuse a record that has it, and only such. */
static inline __u32 ibnbd_record_version(const struct ibnbd_ownership *ownership)
{
	if (ownership->membership.ballot.number)
		return IBNBD_RECORD_MIRRORED;
	if (ownership->reservations.generation || ownership->reservations.count)
		return IBNBD_RECORD_RESERVED;
	return IBNBD_RECORD_PLAIN;
}

static inline void ibnbd_put_membership(struct ibtrs_cursor *out,
					const struct ibnbd_membership *membership)
{
	ibtrs_put64(out, membership->voter);
	ibtrs_put_text(out, membership->wwid);
	ibnbd_put_ballot(out, &membership->ballot);
}

static inline bool ibnbd_get_membership(struct ibtrs_cursor *in,
					struct ibnbd_membership *membership)
{
	membership->voter = ibtrs_get64(in);
	ibtrs_get_text(in, membership->wwid, sizeof(membership->wwid));
	return ibnbd_get_ballot(in, &membership->ballot) && membership->ballot.number;
}

static inline void ibnbd_put_ownership(struct ibtrs_cursor *out,
				       const struct ibnbd_ownership *ownership)
{
	__u32 version = ibnbd_record_version(ownership);
	unsigned int i;

	ibtrs_put64(out, IBNBD_RECORD_MAGIC);
	ibtrs_put32(out, version);
	ibtrs_put32(out, ownership->held ? IBNBD_RECORD_HELD : 0);
	ibtrs_put64(out, ownership->sequence);
	ibtrs_put64(out, ownership->generation);
	ibtrs_put64(out, ownership->sole_writer);
	ibtrs_put64(out, ownership->host);
	for (i = 0; i < IBNBD_MAX_EVICTED; i++)
		ibtrs_put64(out, ownership->evicted[i]);
	ibtrs_put_text(out, ownership->hostname);
	if (version >= IBNBD_RECORD_RESERVED)
		ibnbd_put_reservations(out, &ownership->reservations);
	if (version >= IBNBD_RECORD_MIRRORED)
		ibnbd_put_membership(out, &ownership->membership);
}

/* -EPROTONOSUPPORT for another version, or -EBADMSG. */
static inline int ibnbd_get_ownership(struct ibtrs_cursor *in, struct ibnbd_ownership *ownership)
{
	unsigned int i, version;

	if (ibtrs_get64(in) != IBNBD_RECORD_MAGIC)
		return -EBADMSG;
	version = ibtrs_get32(in);
	if (version < IBNBD_RECORD_PLAIN || version > IBNBD_RECORD_MIRRORED)
		return -EPROTONOSUPPORT;
	ownership->held = ibtrs_get32(in) & IBNBD_RECORD_HELD;
	ownership->sequence = ibtrs_get64(in);
	ownership->generation = ibtrs_get64(in);
	ownership->sole_writer = ibtrs_get64(in);
	ownership->host = ibtrs_get64(in);
	for (i = 0; i < IBNBD_MAX_EVICTED; i++)
		ownership->evicted[i] = ibtrs_get64(in);
	ibtrs_get_text(in, ownership->hostname, sizeof(ownership->hostname));
	memset(&ownership->reservations, 0, sizeof(ownership->reservations));
	memset(&ownership->membership, 0, sizeof(ownership->membership));
	if (version >= IBNBD_RECORD_RESERVED &&
	    !ibnbd_get_reservations(in, &ownership->reservations))
		return -EBADMSG;
	if (version >= IBNBD_RECORD_MIRRORED && !ibnbd_get_membership(in, &ownership->membership))
		return -EBADMSG;
	return in->overrun ? -EBADMSG : 0;
}

#endif
