/* SPDX-License-Identifier: GPL-2.0 */
/* A channel is a connection that speaks the native protocol: frames, credits and heartbeats. */
#ifndef IBTRS_PROTO_CHANNEL_H
#define IBTRS_PROTO_CHANNEL_H

#include "flow.h"
#include "seal.h"
#include "transport/common/conn.h"

#define IBTRS_RECORDS_SIZE (4096 - IBTRS_TRAILER_SIZE)

struct ibtrs_channel;

/* The frame that is being built. */
struct ibtrs_tx_frame {
	u8 *start;
	u32 capacity;
	u8 *payload;			/* the same, or NULL if no record may be sent now */
	u32 payload_size;
	struct ibtrs_cursor records;
	bool wanted;			/* something did not fit */
	struct ibtrs_send send;
};

struct ibtrs_channel_ops {
	/* Add records to the frame, and defer work to go with it. Under the lock. */
	void (*fill)(struct ibtrs_channel *channel, struct ibtrs_tx_frame *tx);
	/* Take a record that is no message. On an error the link has failed. */
	int (*record)(struct ibtrs_channel *channel, const struct ibtrs_frame *frame,
		      struct ibtrs_record *record);
	/* Optional. Ends each poll, without the lock. */
	void (*polled)(struct ibtrs_channel *channel);
	/* For a side that transfers. See &struct ibtrs_conn_ops. */
	void (*transferred)(struct ibtrs_channel *channel, struct ibtrs_piece *piece);
	/* For a side that probes: the probe has been answered. Under the lock. */
	void (*probed)(struct ibtrs_channel *channel);
	/* The seal has the message of the handshake that it awaited. Likewise. */
	void (*handshake)(struct ibtrs_channel *channel);
	/* Optional. The handshake has ended, and both directions are open. Likewise. */
	void (*opened)(struct ibtrs_channel *channel);
};

struct ibtrs_channel {
	struct ibtrs_conn conn;
	const struct ibtrs_channel_ops *ops;
	struct ibtrs_seal *seal;	/* NULL without keys or protection */
	bool frames_data;		/* of large requests too, so that the seal covers it */

	/* The poll's own. */
	unsigned int frames_received;
	unsigned int credits_received;
	bool ping_received;
	bool pong_received;
	u32 echo_received;		/* the size of a probe */
	const u32 *revoked;		/* by the frame being read; its reply clears this */

	/* Under conn.lock. */
	struct ibtrs_flow flow;
	u32 nr_heard;			/* frames; also read without it */
	bool may_send;
	bool pong_due;
	bool reminder_due;
	bool probing;
	u32 padded_size;		/* of a probe or its answer that is still to go */
	bool stalled;
	ktime_t ping_sent;		/* 0 if no ping is unanswered */
	u8 *records;
};

void ibtrs_channel_init(struct ibtrs_channel *channel, struct ibtrs_link *link, unsigned int index,
			const struct ibtrs_channel_ops *ops);
int ibtrs_channel_create(struct ibtrs_channel *channel, const struct ibtrs_security *security,
			 struct ibtrs_conn_shape *shape);
void ibtrs_channel_set_credits(struct ibtrs_channel *channel, unsigned int credits, bool active);
void ibtrs_channel_free(struct ibtrs_channel *channel);

/* transmit.c */
void ibtrs_channel_flush(struct ibtrs_channel *channel);
void ibtrs_channel_probe(struct ibtrs_channel *channel, u32 size);
void ibtrs_channel_remind(struct ibtrs_channel *channel);
bool ibtrs_channel_is_busy(const struct ibtrs_channel *channel);
void *ibtrs_tx_add_data(struct ibtrs_tx_frame *tx, u16 slot, u32 *size);

/* Small and large requests take turns to go first, apart from the turns that messages take. */
static inline bool ibtrs_channel_favours_data(const struct ibtrs_channel *channel)
{
	return channel->conn.frames_posted & 2;
}

static inline struct ibtrs_channel *ibtrs_conn_channel(struct ibtrs_conn *conn)
{
	return container_of(conn, struct ibtrs_channel, conn);
}

/* Whether the frame that is being read has revoked @key. */
static inline bool ibtrs_channel_take_revocation(struct ibtrs_channel *channel, u32 key)
{
	if (!channel->revoked || *channel->revoked != key)
		return false;
	channel->revoked = NULL;
	return true;
}

static inline u32 ibtrs_tx_records_size(const struct ibtrs_tx_frame *tx)
{
	return IBTRS_RECORDS_SIZE - tx->records.left;
}

/* Whether a record and its payload fit. If not, the caller is asked again for the next frame. */
static inline bool ibtrs_tx_fits(struct ibtrs_tx_frame *tx, u32 record_size, u32 payload_size)
{
	u32 payloads = payload_size ? ALIGN(tx->payload_size, IBTRS_PAYLOAD_ALIGN) + payload_size
				    : tx->payload_size;

	if (tx->payload && record_size <= tx->records.left &&
	    payloads + ibtrs_tx_records_size(tx) + record_size + IBTRS_TRAILER_SIZE <=
	    tx->capacity)
		return true;
	tx->wanted = true;
	return false;
}

/* The largest payload that fits beside a record, once some payload is known to. */
static inline u32 ibtrs_tx_room(const struct ibtrs_tx_frame *tx, u32 record_size)
{
	return tx->capacity - IBTRS_TRAILER_SIZE - ibtrs_tx_records_size(tx) -
	       record_size - ALIGN(tx->payload_size, IBTRS_PAYLOAD_ALIGN);
}

/* Returns the offset of room for a payload that fits. */
static inline u32 ibtrs_tx_add_payload(struct ibtrs_tx_frame *tx, u32 size, u32 alignment)
{
	u32 offset = ALIGN(tx->payload_size, alignment);

	if (!size)
		return 0;
	tx->payload_size = offset + size;
	return offset;
}

#endif
