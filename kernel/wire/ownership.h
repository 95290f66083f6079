/* SPDX-License-Identifier: GPL-2.0 */
/* One slot of an export's record. Documentation/protocol.md describes every field. */
#ifndef IBTRS_WIRE_OWNERSHIP_H
#define IBTRS_WIRE_OWNERSHIP_H

#include "reservation.h"

#define IBNBD_RECORD_MAGIC	0x434552424e4249ULL	/* "IBNBREC" */
#define IBNBD_RECORD_PLAIN	1			/* the versions */
#define IBNBD_RECORD_RESERVED	2
#define IBNBD_RECORD_SLOTS	2
#define IBNBD_RECORD_SLOT_SIZE	4096			/* of which the last 4 are a checksum */
#define IBNBD_RECORD_HELD	1
#define IBNBD_HOSTNAME_SIZE	65
#define IBNBD_MAX_EVICTED	64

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
};

static inline void ibnbd_put_ownership(struct ibtrs_cursor *out,
				       const struct ibnbd_ownership *ownership)
{
	/* A release that knows no reservations must refuse such a record, and only such. */
	bool reserved = ownership->reservations.generation || ownership->reservations.count;
	unsigned int i;

	ibtrs_put64(out, IBNBD_RECORD_MAGIC);
	ibtrs_put32(out, reserved ? IBNBD_RECORD_RESERVED : IBNBD_RECORD_PLAIN);
	ibtrs_put32(out, ownership->held ? IBNBD_RECORD_HELD : 0);
	ibtrs_put64(out, ownership->sequence);
	ibtrs_put64(out, ownership->generation);
	ibtrs_put64(out, ownership->sole_writer);
	ibtrs_put64(out, ownership->host);
	for (i = 0; i < IBNBD_MAX_EVICTED; i++)
		ibtrs_put64(out, ownership->evicted[i]);
	ibtrs_put_text(out, ownership->hostname);
	if (reserved)
		ibnbd_put_reservations(out, &ownership->reservations);
}

/* -EPROTONOSUPPORT for another version, or -EBADMSG. */
static inline int ibnbd_get_ownership(struct ibtrs_cursor *in, struct ibnbd_ownership *ownership)
{
	unsigned int i, version;

	if (ibtrs_get64(in) != IBNBD_RECORD_MAGIC)
		return -EBADMSG;
	version = ibtrs_get32(in);
	if (version != IBNBD_RECORD_PLAIN && version != IBNBD_RECORD_RESERVED)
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
	if (version == IBNBD_RECORD_RESERVED &&
	    !ibnbd_get_reservations(in, &ownership->reservations))
		return -EBADMSG;
	return in->overrun ? -EBADMSG : 0;
}

#endif
