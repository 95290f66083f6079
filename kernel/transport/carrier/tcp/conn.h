/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A connection is a socket and a work item, which is its poll and alone reads and writes the
 * socket. It never waits for the peer: the socket's callbacks kick it when it can go on.
 *
 * Frames are copied into the socket. Large data is lent to it in chunks, and a chunk is back only
 * when the last packet that points to its pages has been freed, wherever that was held up.
 */
#ifndef IBTRS_TCP_CONN_H
#define IBTRS_TCP_CONN_H

#include <linux/uio.h>
#include <net/sock.h>

#include "transport/common/conn.h"
#include "wire/tcp.h"

#define IBTRS_TCP_CHUNKS	32
#define IBTRS_TCP_CHUNK_PIECES	(IBTRS_TCP_MAX_CHUNK / PAGE_SIZE + 1)

/* One that is to be sent. It has a frame, or else belongs to a chunk. */
struct ibtrs_tcp_pdu {
	struct list_head entry;
	u8 head[IBTRS_TCP_HEAD_SIZE];
	u32 body_size;
	u8 *frame;
	bool signalled;
};

struct ibtrs_tcp_pages {
	u32 size;
	unsigned int count;
	struct bio_vec pieces[IBTRS_TCP_CHUNK_PIECES];	/* each within one page */
};

struct ibtrs_tcp_chunk {
	struct list_head entry;
	struct ibtrs_conn *conn;
	struct ibtrs_tcp_pdu pdu;		/* it has a body if the pages are lent */
	struct ubuf_info users;			/* the PDU and the packets */
	bool is_back;
	struct ibtrs_piece piece;		/* on a server */
	const struct ibtrs_exposure *exposure;	/* on a client */
	struct ibtrs_tcp_pages pages;
};

struct ibtrs_tcp_receiver {
	u8 raw_head[IBTRS_TCP_HEAD_SIZE];
	struct ibtrs_tcp_head head;
	bool in_body;
	struct iov_iter to;			/* empty only while a READ waits for a chunk */
	struct kvec buffer;
	const struct ibtrs_exposure *exposure;	/* that a WRITE is filling */
	struct ibtrs_tcp_pages pages;
	u8 *frame;
};

/* What a socket had before we took it. */
struct ibtrs_tcp_callbacks {
	void (*data_ready)(struct sock *sk);
	void (*write_space)(struct sock *sk);
	void (*state_change)(struct sock *sk);
};

struct ibtrs_tcp_conn {
	struct ibtrs_conn *conn;
	struct socket *socket;
	struct ibtrs_tcp_callbacks original;
	struct work_struct work;
	bool is_client;
	bool connecting;			/* under the socket's lock */
	bool may_read;
	atomic_t nr_lent;

	/* Fixed once it is made. */
	u8 **buffers;
	unsigned int nr_buffers;
	struct ibtrs_tcp_pdu *frame_pdus;
	unsigned int nr_frame_pdus;
	struct ibtrs_tcp_chunk *chunks;
	unsigned int nr_keys;

	/* The work's own. */
	struct ibtrs_tcp_receiver receiver;
	bool awaits_answer;
	u32 sent;				/* of the first outgoing PDU */
	struct list_head fetching;		/* chunks whose READ has gone */

	/* Under the connection's lock. */
	bool will_send;				/* the work looks at @outgoing again by itself */
	unsigned int next_buffer;
	unsigned int next_frame_pdu;
	struct list_head outgoing;
	struct list_head idle;
	struct list_head lent;			/* they are taken back in this order */
	struct ibtrs_exposure **exposed;	/* by key */
};

/* The socket is the listener's until a connection has adopted it. */
struct ibtrs_tcp_conn_request {
	struct ibtrs_conn_request base;
	struct socket *socket;
	struct ibtrs_conn *conn;
};

static inline struct ibtrs_tcp_conn *ibtrs_tcp_conn(const struct ibtrs_conn *conn)
{
	return conn->carrier_data;
}

/* socket.c */
void ibtrs_tcp_save_callbacks(const struct sock *sk, struct ibtrs_tcp_callbacks *saved);
void ibtrs_tcp_set_callbacks(struct sock *sk, const struct ibtrs_tcp_callbacks *callbacks,
			     void *user);
void ibtrs_tcp_take_socket(struct ibtrs_conn *conn, struct socket *socket);
void ibtrs_tcp_close_socket(struct ibtrs_conn *conn);
void ibtrs_tcp_name(struct socket *socket, bool of_peer, union ibtrs_addr *name);
int ibtrs_tcp_send_greeting(struct socket *socket, enum ibtrs_tcp_type type, const void *data,
			    size_t size);
int ibtrs_tcp_broke(struct ibtrs_conn *conn, int err);

/* connect.c */
int ibtrs_tcp_resolve(struct ibtrs_conn *conn, const struct ibtrs_target *target);
int ibtrs_tcp_connect(struct ibtrs_conn *conn, const void *data, size_t size);
int ibtrs_tcp_adopt(struct ibtrs_conn *conn, struct ibtrs_conn_request *request);
void ibtrs_tcp_accept(struct ibtrs_conn_request *request, const void *data, size_t size);
void ibtrs_tcp_reject(struct ibtrs_conn_request *request, const void *data, size_t size);

/* listen.c */
int ibtrs_tcp_listen(struct ibtrs_acceptor *acceptor);
void ibtrs_tcp_unlisten(struct ibtrs_acceptor *acceptor);

/* send.c */
void ibtrs_tcp_queue(struct ibtrs_conn *conn, struct ibtrs_tcp_pdu *pdu,
		     const struct ibtrs_tcp_head *head);
void ibtrs_tcp_send(struct ibtrs_conn *conn, const struct ibtrs_send *send);
void ibtrs_tcp_transmit(struct ibtrs_conn *conn);

/* receive.c */
void ibtrs_tcp_expect_head(struct ibtrs_tcp_receiver *receiver);
void ibtrs_tcp_receive(struct ibtrs_conn *conn);

/* chunk.c */
int ibtrs_tcp_chunks_init(struct ibtrs_conn *conn);
struct ibtrs_tcp_chunk *ibtrs_tcp_chunk_get(struct ibtrs_conn *conn);
void ibtrs_tcp_chunk_lend(struct ibtrs_tcp_chunk *chunk, const struct ibtrs_tcp_head *head);
void ibtrs_tcp_chunk_finish(struct ibtrs_tcp_chunk *chunk);
void ibtrs_tcp_take_chunks_back(struct ibtrs_conn *conn);
void ibtrs_tcp_await_chunks(struct ibtrs_conn *conn);
bool ibtrs_tcp_transfer(struct ibtrs_conn *conn, struct ibtrs_transfer *transfer);

/* exposure.c */
int ibtrs_tcp_expose(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure);
bool ibtrs_tcp_revoke(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure);
void ibtrs_tcp_unexpose(struct ibtrs_exposure *exposure, u32 received);
int ibtrs_tcp_begin_write(struct ibtrs_conn *conn, struct ibtrs_tcp_receiver *receiver);
int ibtrs_tcp_answer_read(struct ibtrs_conn *conn, const struct ibtrs_tcp_head *head);

static inline void ibtrs_tcp_add_piece(struct ibtrs_tcp_pages *pages, struct page *page, u32 offset,
				       u32 size)
{
	pages->pieces[pages->count++] = (struct bio_vec){
		.bv_page = page,
		.bv_offset = offset,
		.bv_len = size,
	};
	pages->size += size;
}

#endif
