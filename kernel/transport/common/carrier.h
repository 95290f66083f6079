/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The seam below frames. A carrier makes connections, and moves frames and data over them in
 * order. It knows nothing of what a frame says, or of sessions, credits and slots.
 *
 * conn.h has its calls upward, and the counters in which it shows its progress.
 */
#ifndef IBTRS_COMMON_CARRIER_H
#define IBTRS_COMMON_CARRIER_H

#include <linux/scatterlist.h>

#include <ibtrs/server.h>

/* Data that starts within a page touches one more. */
#define IBTRS_MAX_EXPOSED_PAGES (IBTRS_MAX_IO_SIZE / PAGE_SIZE + 1)

struct ibtrs_conn;
struct ibtrs_link;

/* Where a client's connection leads. */
struct ibtrs_target {
	struct ibtrs_route route;
	u16 port;
	u8 tos;
	unsigned int step_ms;
	unsigned int timeout_ms;	/* the path's, within which a lost packet is repeated */
};

/* A client's wish for a connection. It lasts only for the call that brings it. */
struct ibtrs_conn_request {
	const struct ibtrs_carrier *carrier;
	struct ibtrs_route route;
	const void *data;
	size_t size;
	bool allows_fetching;		/* the client lets the server read what it exposes */
};

struct ibtrs_acceptor {
	u16 port;
	/* May sleep. It returns 0 if a connection has adopted the request, and else rejects it. */
	int (*requested)(struct ibtrs_acceptor *acceptor, struct ibtrs_conn_request *request);
	void *carrier_data;
};

struct ibtrs_conn_shape {
	unsigned int recv_frames;
	unsigned int send_frames;
	unsigned int max_uncompleted;	/* frames */
	unsigned int small_exposures;	/* at once, for a client */
	unsigned int large_exposures;
	unsigned int nr_exposure_ids;
	bool transfers;			/* for a server */
};

/* The frame that has been built in conn->frame. */
struct ibtrs_send {
	u32 size;
	bool signalled;			/* a poll must follow its completion */
	bool revokes;			/* its arrival makes one of the peer's keys useless */
	u32 revoked_key;
};

/* A client's pages, which the server may read or write. Only the ends may be within a page. */
struct ibtrs_exposure {
	struct scatterlist *sg;
	unsigned int nr_sg;
	u32 size;
	enum ibtrs_dir dir;
	unsigned int id;		/* no other of its connection has it meanwhile */
	const void *group;
	bool leaves_room;		/* its group may hold only as many as are still free */
	bool revoked;			/* by a frame from the server */

	/* The carrier's. */
	void *handle;			/* NULL unless the pages are exposed */
	u64 address;
	u32 key;
};

/* A server's data on its way to or from an exposure. It is in a loan, or else in whole pages. */
struct ibtrs_transfer {
	enum ibtrs_dir dir;		/* of its request */
	u32 size;
	u32 moved;			/* bytes that are under way or done */
	u32 key;
	u64 address;
	struct ibtrs_srv_loan **loan;
	struct list_head *pages;
	bool from_reserve;
};

/* A part of a transfer. A read's memory outlives its request, so the pieces take it over. */
struct ibtrs_piece {
	struct list_head pages;
	bool from_reserve;
	struct ibtrs_srv_loan *loan;		/* goes with a read's last piece */
	struct ibtrs_transfer *completes;	/* the write whose last data it fetches */
};

struct ibtrs_carrier {
	size_t conn_size;
	void (*init_conn)(struct ibtrs_conn *conn);
	void (*exit_conn)(struct ibtrs_conn *conn);

	/*
	 * Life. These may sleep. After an error from one that takes a connection, the link has
	 * failed. A link's connection 0 settles it on an adapter, in @resolve or @adopt.
	 */
	int (*listen)(struct ibtrs_acceptor *acceptor);
	/* Also after @listen has failed. */
	void (*unlisten)(struct ibtrs_acceptor *acceptor);
	int (*resolve)(struct ibtrs_conn *conn, const struct ibtrs_target *target);
	int (*adopt)(struct ibtrs_conn *conn, struct ibtrs_conn_request *request);
	int (*create)(struct ibtrs_conn *conn, const struct ibtrs_conn_shape *shape);
	/* It returns once the link's owner has had the server's answer. */
	int (*connect)(struct ibtrs_conn *conn, const void *data, size_t size);
	void (*accept)(struct ibtrs_conn_request *request, const void *data, size_t size);
	void (*reject)(struct ibtrs_conn_request *request, const void *data, size_t size);
	/* link.h says in which order these three end a link. */
	void (*stop)(struct ibtrs_conn *conn);
	void (*fence)(struct ibtrs_link *link);
	void (*release)(struct ibtrs_link *link);

	/* Progress. @kick runs in any context, and the others with softirqs off. */
	void (*kick)(struct ibtrs_conn *conn);
	/* Optional. Without it, no connection has caller_polls. */
	unsigned int (*poll)(struct ibtrs_conn *conn);
	/* Optional. It changes whenever bytes arrive or are acknowledged. Until the fence. */
	u32 (*traffic)(struct ibtrs_conn *conn);

	/* Frames. These and all below run under the connection's lock. */
	void (*send)(struct ibtrs_conn *conn, const struct ibtrs_send *send);
	/* Start the deferred work, with no frame behind it. Optional if there never is any. */
	void (*push)(struct ibtrs_conn *conn);
	/* Optional. Make the buffers of this poll's frames ready for others. */
	void (*refill)(struct ibtrs_conn *conn);

	/*
	 * A client's data. The next frame must carry the key, and be signalled.
	 * With -EAGAIN all must wait, and with -EDQUOT only this group. -EIO will not pass.
	 */
	int (*expose)(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure);
	/* Whether the pages are safe. If not, push what is deferred, and ask at each poll. */
	bool (*revoke)(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure);
	/* For pages that are safe, of which the server says that it wrote @received bytes. */
	void (*unexpose)(struct ibtrs_exposure *exposure, u32 received);

	/* A server's. It defers as much as there is room for, and returns whether that was all. */
	bool (*transfer)(struct ibtrs_conn *conn, struct ibtrs_transfer *transfer);
};

static inline unsigned int ibtrs_pages_touched(const struct scatterlist *sg, u32 size)
{
	return size ? DIV_ROUND_UP(offset_in_page(sg->offset) + size, PAGE_SIZE) : 0;
}

/* Move pages from the head of one list to the tail of another, or of the same. Returns how many. */
static inline unsigned int ibtrs_move_pages(struct list_head *from, struct list_head *to,
					    unsigned int most)
{
	struct list_head *last = from;
	unsigned int count;

	for (count = 0; count < most && !list_is_last(last, from); count++)
		last = last->next;
	if (count)
		list_bulk_move_tail(to, from->next, last);
	return count;
}

#endif
