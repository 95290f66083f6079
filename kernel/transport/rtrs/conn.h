/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A connection that speaks mainline's rtrs protocol: what both of its ends do alike.
 *
 * Everything but the two greetings arrives as immediate data. Each chain of work requests ends in a
 * signalled one, and whoever waits for a chain keeps the mark that posting it returned.
 *
 * Mainline takes heartbeats on connection 0 alone. The others are probed with an empty RDMA WRITE,
 * which the peer's device acknowledges.
 */
#ifndef IBTRS_RTRS_CONN_H
#define IBTRS_RTRS_CONN_H

#include "transport/carrier/rdma/conn.h"
#include "wire/rtrs.h"

#define IBTRS_RTRS_SPARE_RECEIVES	8	/* for heartbeats */

struct ibtrs_rtrs_conn;

struct ibtrs_rtrs_ops {
	/* These two run in the poll, without the lock. */
	void (*greeted)(struct ibtrs_rtrs_conn *rtrs, const void *data, size_t size);
	/* Whatever is no heartbeat. Its payload has wc->byte_len bytes only if it was a SEND. */
	void (*received)(struct ibtrs_rtrs_conn *rtrs, const struct ib_wc *wc, const void *data);
	/* Post what is ready, for as long as there is room. Under the lock. */
	void (*fill)(struct ibtrs_rtrs_conn *rtrs);
	/* Ends each poll, without the lock. */
	void (*polled)(struct ibtrs_rtrs_conn *rtrs);
};

struct ibtrs_rtrs_shape {
	unsigned int send_wrs;		/* a power of two */
	unsigned int send_sges;
	unsigned int send_size;		/* the most that a chain carries of its own */
	unsigned int receives;
	unsigned int receive_size;
};

struct ibtrs_rtrs_buffer {
	u8 *data;
	u64 address;
	size_t size;
	enum dma_data_direction direction;
};

struct ibtrs_rtrs_tx_completion {
	struct ib_cqe cqe;
	u32 mark;
};

struct ibtrs_rtrs_conn {
	struct ibtrs_conn conn;
	const struct ibtrs_rtrs_ops *ops;
	struct ibtrs_rtrs_shape shape;
	struct ibtrs_rtrs_buffer own_greeting;
	struct ibtrs_rtrs_buffer peer_greeting;
	struct ibtrs_rtrs_buffer inbox;
	struct ibtrs_rtrs_buffer outbox;
	struct ib_cqe on_greeting;
	struct ib_cqe on_receive;

	/* The poll's own. */
	unsigned int next_receive;
	u32 completed;			/* also read under the lock */

	/* Under conn.lock. */
	struct ibtrs_rtrs_tx_completion *tx_completions;
	u32 posted;
	bool stalled;
	bool pong_due;
	ktime_t ping_sent;		/* 0 if no ping is unanswered */
	ktime_t answered_ping_sent;
};

void ibtrs_rtrs_init(struct ibtrs_rtrs_conn *rtrs, struct ibtrs_link *link, unsigned int index,
		     const struct ibtrs_rtrs_ops *ops);
int ibtrs_rtrs_create(struct ibtrs_rtrs_conn *rtrs, const struct ibtrs_rtrs_shape *shape);
int ibtrs_rtrs_expect_greeting(struct ibtrs_rtrs_conn *rtrs, size_t own_size, size_t peer_size);
int ibtrs_rtrs_post_receives(struct ibtrs_rtrs_conn *rtrs);
void ibtrs_rtrs_free(struct ibtrs_rtrs_conn *rtrs);

/* Under the lock. */
bool ibtrs_rtrs_has_room(struct ibtrs_rtrs_conn *rtrs, unsigned int wrs);
u8 *ibtrs_rtrs_payload(struct ibtrs_rtrs_conn *rtrs);
struct ib_sge ibtrs_rtrs_seal_payload(struct ibtrs_rtrs_conn *rtrs, u32 size);
u32 ibtrs_rtrs_post(struct ibtrs_rtrs_conn *rtrs, struct ib_send_wr *chain);
u32 ibtrs_rtrs_post_greeting(struct ibtrs_rtrs_conn *rtrs);
void ibtrs_rtrs_flush(struct ibtrs_rtrs_conn *rtrs);

static inline struct ibtrs_rtrs_conn *ibtrs_conn_rtrs(struct ibtrs_conn *conn)
{
	return container_of(conn, struct ibtrs_rtrs_conn, conn);
}

static inline bool ibtrs_rtrs_has_completed(const struct ibtrs_rtrs_conn *rtrs, u32 mark)
{
	return (s32)(READ_ONCE(rtrs->completed) - mark) >= 0;
}

#endif
