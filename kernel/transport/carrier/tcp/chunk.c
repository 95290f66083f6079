// SPDX-License-Identifier: GPL-2.0
/* Large data on its way, and a server's transfers, which consist of that. */
#define pr_fmt(fmt) "ibtrs: " fmt

#include <linux/sizes.h>
#include <linux/wait_bit.h>

#include "compat/net.h"
#include "conn.h"

/* Frames queue behind both, at this end and at the other. */
#define MOST_QUEUED	SZ_256K
#define MOST_ASKED_FOR	SZ_1M

/* From any context. */
static void ibtrs_tcp_chunk_put(struct sk_buff *skb, struct ubuf_info *users, bool was_lent)
{
	struct ibtrs_tcp_chunk *chunk = container_of(users, struct ibtrs_tcp_chunk, users);
	struct ibtrs_conn *conn = chunk->conn;
	atomic_t *nr_lent = &ibtrs_tcp_conn(conn)->nr_lent;

	if (!refcount_dec_and_test(&users->refcnt))
		return;
	rcu_read_lock();
	/* Pairs with first_that_is_back(). */
	smp_store_release(&chunk->is_back, true);
	ibtrs_conn_kick(conn);
	if (atomic_dec_and_test(nr_lent))
		wake_up_var(nr_lent);
	rcu_read_unlock();
}

IBTRS_DEFINE_UBUF_SETTER(set_callback, ibtrs_tcp_chunk_put)

int ibtrs_tcp_chunks_init(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	struct ibtrs_tcp_chunk *chunk;

	tcp->chunks = kvcalloc(IBTRS_TCP_CHUNKS, sizeof(*tcp->chunks), GFP_KERNEL);
	if (!tcp->chunks)
		return -ENOMEM;
	for (chunk = tcp->chunks; chunk < tcp->chunks + IBTRS_TCP_CHUNKS; chunk++) {
		chunk->conn = conn;
		chunk->users.flags = SKBFL_ZEROCOPY_FRAG | SKBFL_DONT_ORPHAN;
		set_callback(&chunk->users);
		INIT_LIST_HEAD(&chunk->piece.pages);
		list_add_tail(&chunk->entry, &tcp->idle);
	}
	return 0;
}

/* Under the connection's lock. If there is none, a poll will follow when there is. */
struct ibtrs_tcp_chunk *ibtrs_tcp_chunk_get(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_chunk *chunk;

	chunk = list_first_entry_or_null(&ibtrs_tcp_conn(conn)->idle, typeof(*chunk), entry);
	if (chunk) {
		list_del(&chunk->entry);
		chunk->pages.count = 0;
		chunk->pages.size = 0;
		chunk->pdu.signalled = false;
	}
	return chunk;
}

/* Under the connection's lock. */
void ibtrs_tcp_chunk_lend(struct ibtrs_tcp_chunk *chunk, const struct ibtrs_tcp_head *head)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(chunk->conn);

	chunk->is_back = false;
	refcount_set(&chunk->users.refcnt, 1);
	atomic_inc(&tcp->nr_lent);
	list_add_tail(&chunk->entry, &tcp->lent);
	/* The watchdog thus also expects it back. */
	ibtrs_progress_begin(&chunk->conn->sending, 1);
	ibtrs_tcp_queue(chunk->conn, &chunk->pdu, head);
}

/* For the first of those that are lent or fetching. From the poll, without the lock. */
void ibtrs_tcp_chunk_finish(struct ibtrs_tcp_chunk *chunk)
{
	struct ibtrs_conn *conn = chunk->conn;
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	local_bh_disable();
	if (!tcp->is_client)
		conn->ops->transferred(conn, &chunk->piece);
	spin_lock(&conn->lock);
	list_move(&chunk->entry, &tcp->idle);
	spin_unlock(&conn->lock);
	local_bh_enable();
}

static struct ibtrs_tcp_chunk *first_that_is_back(struct ibtrs_conn *conn)
{
	struct list_head *lent = &ibtrs_tcp_conn(conn)->lent;
	struct ibtrs_tcp_chunk *chunk;

	/* If this misses one, its return brings another poll. */
	if (list_empty(lent))
		return NULL;
	spin_lock_bh(&conn->lock);
	chunk = list_first_entry(lent, struct ibtrs_tcp_chunk, entry);
	spin_unlock_bh(&conn->lock);
	/* Pairs with ibtrs_tcp_chunk_put(). */
	return smp_load_acquire(&chunk->is_back) ? chunk : NULL;
}

/* In order, because a read's loan goes with its last. */
void ibtrs_tcp_take_chunks_back(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_chunk *chunk;

	while ((chunk = first_that_is_back(conn))) {
		ibtrs_progress_end(&conn->sending, 1);
		ibtrs_tcp_chunk_finish(chunk);
	}
}

/* The socket is closed, but its packets may still wait in a queue or an adapter, and be sent. */
void ibtrs_tcp_await_chunks(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	struct ibtrs_tcp_pdu *pdu;

	list_for_each_entry(pdu, &tcp->outgoing, entry) {
		if (!pdu->frame && pdu->body_size)
			net_zcopy_put(&container_of(pdu, struct ibtrs_tcp_chunk, pdu)->users);
	}
	while (!wait_var_event_timeout(&tcp->nr_lent, !atomic_read_acquire(&tcp->nr_lent), 3 * HZ))
		pr_warn_ratelimited("a closed TCP path waits for its interface to send or drop its packets; check that link for pause frames\n");
	ibtrs_tcp_take_chunks_back(conn);
}

static void gather_loan(struct ibtrs_tcp_chunk *chunk, struct ibtrs_transfer *transfer, u32 size)
{
	struct ibtrs_srv_loan *loan = *transfer->loan;
	struct ibtrs_tcp_pages *pages = &chunk->pages;

	while (pages->size < size && pages->count < IBTRS_TCP_CHUNK_PIECES) {
		struct bio_vec piece = bvec_iter_bvec(loan->vecs, loan->iter);
		u32 length = min(piece.bv_len, size - pages->size);

		ibtrs_tcp_add_piece(pages, piece.bv_page, piece.bv_offset, length);
		bvec_iter_advance_single(loan->vecs, &loan->iter, length);
	}
	if (transfer->dir == IBTRS_READ && !loan->iter.bi_size)
		swap(chunk->piece.loan, *transfer->loan);
}

/* A write keeps its pages. They go round, and are in order again after the last chunk. */
static void gather_pages(struct ibtrs_tcp_chunk *chunk, struct ibtrs_transfer *transfer, u32 size)
{
	struct ibtrs_tcp_pages *pages = &chunk->pages;
	struct page *page;

	list_for_each_entry(page, transfer->pages, lru) {
		ibtrs_tcp_add_piece(pages, page, 0, min_t(u32, size - pages->size, PAGE_SIZE));
		if (pages->size == size)
			break;
	}
	ibtrs_move_pages(transfer->pages,
			 transfer->dir == IBTRS_READ ? &chunk->piece.pages : transfer->pages,
			 pages->count);
}

static bool has_room(const struct ibtrs_conn *conn, enum ibtrs_dir dir)
{
	const struct ibtrs_progress *way = dir == IBTRS_READ ? &conn->sending : &conn->fetching;
	u32 most = dir == IBTRS_READ ? MOST_QUEUED : MOST_ASKED_FOR;

	return way->begun - READ_ONCE(way->ended) < most;
}

static void start_chunk(struct ibtrs_tcp_chunk *chunk, struct ibtrs_transfer *transfer)
{
	u32 size = min_t(u32, transfer->size - transfer->moved, IBTRS_TCP_MAX_CHUNK);
	struct ibtrs_tcp_head head = {
		.type = transfer->dir == IBTRS_READ ? IBTRS_TCP_WRITE : IBTRS_TCP_READ,
		.key = transfer->key,
		.offset = transfer->address + transfer->moved,
	};

	if (*transfer->loan)
		gather_loan(chunk, transfer, size);
	else
		gather_pages(chunk, transfer, size);
	head.size = chunk->pages.size;
	transfer->moved += head.size;
	chunk->piece.from_reserve = transfer->from_reserve;
	chunk->piece.completes = NULL;
	if (transfer->dir == IBTRS_READ) {
		ibtrs_tcp_chunk_lend(chunk, &head);
		return;
	}
	if (transfer->moved == transfer->size)
		chunk->piece.completes = transfer;
	ibtrs_progress_begin(&chunk->conn->fetching, head.size);
	ibtrs_tcp_queue(chunk->conn, &chunk->pdu, &head);
}

bool ibtrs_tcp_transfer(struct ibtrs_conn *conn, struct ibtrs_transfer *transfer)
{
	struct list_head *queue = &ibtrs_tcp_conn(conn)->outgoing;

	while (transfer->moved < transfer->size) {
		struct ibtrs_tcp_chunk *chunk;

		chunk = has_room(conn, transfer->dir) ? ibtrs_tcp_chunk_get(conn) : NULL;
		if (!chunk) {
			/* Room comes as the queue drains, and a poll must then follow. */
			if (!list_empty(queue))
				list_last_entry(queue, typeof(chunk->pdu), entry)->signalled = true;
			return false;
		}
		start_chunk(chunk, transfer);
	}
	return true;
}
