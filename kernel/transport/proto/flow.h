/* SPDX-License-Identifier: GPL-2.0 */
/*
 * When a connection may send a frame. This file is pure, and also compiles in user space.
 *
 * A credit is a receive buffer that the peer has posted. A received frame is used up within its
 * poll and its buffer is posted again, so credits never wait for a disk or a service.
 *
 * The last credit and the last send buffer are kept for frames without records, and the last
 * credit is spent only on a frame that grants some. The two ends thus never both run out.
 *
 * @uncompleted is always the number of frames that have been sent and have not completed.
 */
#ifndef IBTRS_PROTO_FLOW_H
#define IBTRS_PROTO_FLOW_H

#include "wire/cursor.h"

struct ibtrs_flow {
	/* Fixed. */
	__u32 recv_frames;
	__u32 send_frames;
	__u32 max_unsignalled_frames;
	__u32 max_unsignalled_bytes;
	__u32 max_credits;

	__u32 credits;
	__u32 peer_credits;
	__u32 to_grant;
	__u32 unsignalled_frames;
	__u32 unsignalled_bytes;
};

static inline __u32 ibtrs_flow_max_uncompleted(const struct ibtrs_flow *flow)
{
	return flow->send_frames + flow->max_unsignalled_frames;
}

/* A frame has arrived when it has completed, or when its credit is back. */
static inline __u32 ibtrs_flow_under_way(const struct ibtrs_flow *flow, __u32 uncompleted)
{
	__u32 spent = flow->max_credits - flow->credits;

	return uncompleted < spent ? uncompleted : spent;
}

/*
 * A buffer is free when its frame has arrived, because the peer drops any repeat. Its place on the
 * send queue is freed only by a completion.
 */
static inline __u32 ibtrs_flow_free_buffers(const struct ibtrs_flow *flow, __u32 uncompleted)
{
	__u32 buffers = flow->send_frames - ibtrs_flow_under_way(flow, uncompleted);
	__u32 places = ibtrs_flow_max_uncompleted(flow) - uncompleted;

	return buffers < places ? buffers : places;
}

static inline bool ibtrs_flow_allows_records(const struct ibtrs_flow *flow, __u32 uncompleted)
{
	return flow->credits > 1 && ibtrs_flow_free_buffers(flow, uncompleted) > 1;
}

static inline bool ibtrs_flow_allows_empty(const struct ibtrs_flow *flow, __u32 uncompleted)
{
	return flow->credits > (flow->to_grant ? 0U : 1U) &&
	       ibtrs_flow_free_buffers(flow, uncompleted);
}

/* Whether the credits that the peer is owed are worth a frame of their own. */
static inline bool ibtrs_flow_grant_due(const struct ibtrs_flow *flow)
{
	return flow->to_grant >= flow->recv_frames / 2;
}

/* With this many under way, further requests wait to share a frame. */
static inline __u32 ibtrs_flow_busy_frames(const struct ibtrs_flow *flow)
{
	return (flow->send_frames + 2) / 3;
}

/* If so, a completion is still to come, and with it a poll. */
static inline bool ibtrs_flow_is_busy(const struct ibtrs_flow *flow, __u32 uncompleted)
{
	return ibtrs_flow_under_way(flow, uncompleted) >= ibtrs_flow_busy_frames(flow) &&
	       uncompleted > flow->unsignalled_frames;
}

/* Spend a credit on a frame. Returns how many that frame grants. */
static inline __u32 ibtrs_flow_spend(struct ibtrs_flow *flow)
{
	__u32 granted = flow->to_grant;

	flow->credits--;
	flow->peer_credits += granted;
	flow->to_grant = 0;
	return granted;
}

/* Whether to signal the frame that has just been paid for, and that @uncompleted includes. */
static inline bool ibtrs_flow_signals(struct ibtrs_flow *flow, __u32 uncompleted, __u32 size,
				      bool wanted)
{
	/* A ring that fills up must end in a signalled frame, or it might never empty. */
	bool filling = ibtrs_flow_free_buffers(flow, uncompleted) <= 1 ||
		       ibtrs_flow_under_way(flow, uncompleted) == ibtrs_flow_busy_frames(flow);

	flow->unsignalled_frames++;
	flow->unsignalled_bytes += size;
	if (!wanted && !filling && flow->unsignalled_frames <= flow->max_unsignalled_frames &&
	    flow->unsignalled_bytes <= flow->max_unsignalled_bytes)
		return false;
	flow->unsignalled_frames = 0;
	flow->unsignalled_bytes = 0;
	return true;
}

/*
 * Count a poll's frames, whose buffers must be posted again before anything is sent. Returns NULL,
 * or the rule that the peer has broken.
 */
static inline const char *ibtrs_flow_receive(struct ibtrs_flow *flow, __u32 frames, __u32 granted)
{
	if (frames > flow->peer_credits)
		return "a frame was sent without a credit";
	if (granted > flow->max_credits - flow->credits)
		return "more credits were granted than were spent";
	flow->peer_credits -= frames;
	flow->to_grant += frames;
	flow->credits += granted;
	return NULL;
}

#endif
