/* SPDX-License-Identifier: GPL-2.0 */
/* What a server keeps for a mirror, on the wire and in an export's record. */
#ifndef IBTRS_WIRE_BALLOT_H
#define IBTRS_WIRE_BALLOT_H

#include "cursor.h"

#define IBNBD_BALLOT_TEXT_SIZE	2048
#define IBNBD_BALLOT_SIZE	(12 + IBNBD_BALLOT_TEXT_SIZE)

enum ibnbd_ballot_flags {
	IBNBD_BALLOT_STORES = 1,	/* the number's giver has stored the text */
	IBNBD_BALLOT_YOURS = 2,		/* only in an answer: the caller gave the number */
	IBNBD_BALLOT_BLANK = 4,		/* likewise: the disk is known to read as zeroes */
};

struct ibnbd_ballot {
	__u64 number;
	__u16 flags;
	char text[IBNBD_BALLOT_TEXT_SIZE];	/* opaque to the kernel; empty for no mirror */
};

static inline bool ibnbd_ballot_text_valid(const char *text, size_t length)
{
	size_t i;

	for (i = 0; i < length; i++) {
		if (text[i] < ' ' || text[i] > '~')
			return false;
	}
	return length < IBNBD_BALLOT_TEXT_SIZE;
}

static inline void ibnbd_put_ballot(struct ibtrs_cursor *out, const struct ibnbd_ballot *ballot)
{
	__u16 length = (__u16)strlen(ballot->text);

	ibtrs_put64(out, ballot->number);
	ibtrs_put16(out, ballot->flags);
	ibtrs_put16(out, length);
	ibtrs_put_bytes(out, ballot->text, length);
}

static inline bool ibnbd_get_ballot(struct ibtrs_cursor *in, struct ibnbd_ballot *ballot)
{
	const char *text;
	size_t length;

	memset(ballot, 0, sizeof(*ballot));
	ballot->number = ibtrs_get64(in);
	ballot->flags = ibtrs_get16(in);
	length = ibtrs_get16(in);
	text = (const char *)ibtrs_skip(in, length);
	if (in->overrun || !ibnbd_ballot_text_valid(text, length))
		return false;
	memcpy(ballot->text, text, length);
	return true;
}

#endif
