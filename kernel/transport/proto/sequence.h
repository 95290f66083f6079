/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How messages are numbered, acknowledged and kept. This file is pure, and also compiles in user
 * space. A sequence starts at 1, and each of the other numbers is that of the last message so far.
 */
#ifndef IBTRS_PROTO_SEQUENCE_H
#define IBTRS_PROTO_SEQUENCE_H

#include "wire/records.h"

/* A stream's sender has room for twice this many of the largest messages. */
#define IBTRS_STREAM_ACK_INTERVAL (IBTRS_MESSAGE_WINDOW / 4)

enum ibtrs_sequence_verdict {
	IBTRS_SEQUENCE_NEW,
	IBTRS_SEQUENCE_OLD,
	IBTRS_SEQUENCE_IMPOSSIBLE,
};

static inline bool ibtrs_may_send_message(__u64 sequence, __u64 acked)
{
	return sequence - acked <= IBTRS_MESSAGE_WINDOW;
}

static inline enum ibtrs_sequence_verdict ibtrs_judge_message(__u64 sequence, __u64 received,
							      __u64 delivered)
{
	if (sequence <= received)
		return IBTRS_SEQUENCE_OLD;
	if (sequence != received + 1 || !ibtrs_may_send_message(sequence, delivered))
		return IBTRS_SEQUENCE_IMPOSSIBLE;
	return IBTRS_SEQUENCE_NEW;
}

static inline enum ibtrs_sequence_verdict ibtrs_judge_ack(__u64 ack, __u64 acked, __u64 sent)
{
	if (ack <= acked)
		return IBTRS_SEQUENCE_OLD;
	return ack > sent ? IBTRS_SEQUENCE_IMPOSSIBLE : IBTRS_SEQUENCE_NEW;
}

/* Whether an acknowledgment is worth a frame of its own. */
static inline bool ibtrs_ack_is_due(__u64 delivered, __u64 reported, bool streams)
{
	return (__s64)(delivered - reported) >= (streams ? IBTRS_STREAM_ACK_INTERVAL : 1);
}

/*
 * Where @need bytes fit in a stream's ring of @size, or -1. The messages in it start at @oldest,
 * may wrap round, and end at @end.
 */
static inline long ibtrs_place_in_ring(long oldest, long end, long size, long need)
{
	if (end > oldest) {
		if (end + need <= size)
			return end;
		end = 0;
	}
	return end + need <= oldest ? end : -1;
}

#endif
