// SPDX-License-Identifier: GPL-2.0
#include <linux/sizes.h>
#include <linux/slab.h>

#include <ibtrs/gather.h>

#include "conn.h"

#define CHUNK_PAGES	(SZ_128K >= PAGE_SIZE ? SZ_128K / PAGE_SIZE : 1)
#define FULL_WINDOW	SZ_1M
#define LEAST_WINDOW	((u32)max_t(size_t, SZ_32K, PAGE_SIZE))
/* A chunk that takes this much longer than the quickest has stood in a queue. */
#define QUEUED_JIFFIES	(HZ / 25)

struct ibtrs_rdma_chunk {
	struct ib_cqe cqe;
	struct ibtrs_conn *conn;
	struct ibtrs_piece piece;
	bool in_flight;
	unsigned long started;
	u32 size;
	enum dma_data_direction direction;

	unsigned int nr_sg;
	struct scatterlist sg[CHUNK_PAGES];
	struct ib_sge sges[CHUNK_PAGES];
	struct ib_mr *sink;			/* iWARP reads only into a registration */
	struct ib_reg_wr reg_wr;
	struct ib_rdma_wr wrs[];
};

static struct ibtrs_rdma_transfers *transfers_of(const struct ibtrs_conn *conn)
{
	return &ibtrs_rdma_conn(conn)->transfers;
}

/* Chunks are used in turn. This counts from the one that is next, and so from the oldest. */
static struct ibtrs_rdma_chunk *chunk_after(const struct ibtrs_conn *conn, unsigned int n)
{
	return transfers_of(conn)->chunks[(conn->pieces_posted + n) % IBTRS_RDMA_CHUNKS];
}

static void end_chunk(struct ibtrs_rdma_chunk *chunk)
{
	struct ibtrs_conn *conn = chunk->conn;

	ib_dma_unmap_sg(ibtrs_rdma_device(conn->link), chunk->sg, chunk->nr_sg, chunk->direction);
	conn->ops->transferred(conn, &chunk->piece);
}

static void adapt_window(struct ibtrs_rdma_transfers *ctx, const struct ibtrs_rdma_chunk *chunk)
{
	unsigned long took = jiffies - chunk->started;
	u32 window = took > ctx->quickest && took - ctx->quickest > QUEUED_JIFFIES ?
		     ctx->window / 2 : ctx->window + chunk->size / 2;

	ctx->quickest = min(ctx->quickest, took);
	WRITE_ONCE(ctx->window, clamp_t(u32, window, LEAST_WINDOW, FULL_WINDOW));
}

static void ibtrs_rdma_transferred(struct ib_cq *cq, struct ib_wc *wc)
{
	struct ibtrs_rdma_chunk *chunk = container_of(wc->wr_cqe, struct ibtrs_rdma_chunk, cqe);
	struct ibtrs_conn *conn = chunk->conn;
	struct ibtrs_rdma_transfers *ctx = transfers_of(conn);

	/* iWARP completes a write as soon as TCP has it, which says nothing of the client. */
	if (chunk->direction == DMA_FROM_DEVICE)
		ibtrs_conn_note(conn, IBTRS_CONN_HEARD);
	ibtrs_progress_end(&conn->sending, 1);
	end_chunk(chunk);

	adapt_window(ctx, chunk);
	WRITE_ONCE(ctx->bytes_done, ctx->bytes_done + chunk->size);
	WRITE_ONCE(conn->pieces_completed, conn->pieces_completed + 1);
	/* The chunk may be filled again as soon as this is seen. */
	smp_store_release(&chunk->in_flight, false);
}

/* After an error the link has failed, and the chunks must still be freed. */
int ibtrs_rdma_transfers_init(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_transfers *ctx = transfers_of(conn);
	struct ibtrs_link *link = conn->link;
	const struct ib_device_attr *attrs = &ibtrs_rdma_device(link)->attrs;
	bool iwarp = ibtrs_rdma_domain(link)->iwarp;
	unsigned int i;

	ctx->window = LEAST_WINDOW;
	ctx->quickest = ULONG_MAX;
	ctx->chunk_pages = iwarp ? min_t(u32, CHUNK_PAGES, link->max_pages) : CHUNK_PAGES;
	/* A long bounce buffer may be hard to find. */
	ctx->longest_entry = ibtrs_rdma_domain(link)->bounces ? PAGE_SIZE :
			     ib_dma_max_seg_size(ibtrs_rdma_device(link)) & PAGE_MASK;
	ctx->write_sges = clamp_t(int, attrs->max_send_sge, 1, CHUNK_PAGES);
	ctx->read_sges = clamp_t(int, attrs->max_sge_rd, 1, ctx->write_sges);
	if (iwarp)
		ctx->wrs_per_chunk = max(2UL, DIV_ROUND_UP(CHUNK_PAGES, ctx->write_sges));
	else
		ctx->wrs_per_chunk = DIV_ROUND_UP(CHUNK_PAGES, ctx->read_sges);

	for (i = 0; i < IBTRS_RDMA_CHUNKS; i++) {
		struct ibtrs_rdma_chunk *chunk;

		chunk = kzalloc(struct_size(chunk, wrs, ctx->wrs_per_chunk), GFP_KERNEL);
		if (!chunk)
			return ibtrs_link_fail(link, -ENOMEM, "out of memory");
		chunk->cqe.done = ibtrs_rdma_transferred;
		chunk->conn = conn;
		INIT_LIST_HEAD(&chunk->piece.pages);
		ctx->chunks[i] = chunk;

		if (!iwarp)
			continue;
		chunk->sink = ibtrs_alloc_mr(link, ctx->chunk_pages);
		if (!chunk->sink)
			return READ_ONCE(link->error);
	}
	return 0;
}

/* The link must be fenced. */
void ibtrs_rdma_transfers_unmap(struct ibtrs_conn *conn)
{
	unsigned int i;

	for (i = 0; i < IBTRS_RDMA_CHUNKS; i++) {
		struct ibtrs_rdma_chunk *chunk = chunk_after(conn, i);

		if (!chunk || !chunk->in_flight)
			continue;
		chunk->piece.completes = NULL;
		end_chunk(chunk);
	}
}

void ibtrs_rdma_transfers_free(struct ibtrs_conn *conn)
{
	struct ibtrs_rdma_transfers *ctx = transfers_of(conn);
	unsigned int i;

	for (i = 0; i < IBTRS_RDMA_CHUNKS && ctx->chunks[i]; i++) {
		if (ctx->chunks[i]->sink)
			ib_dereg_mr(ctx->chunks[i]->sink);
		kfree(ctx->chunks[i]);
	}
}

static bool needs_sink(const struct ibtrs_rdma_chunk *chunk)
{
	return chunk->sink && chunk->direction == DMA_FROM_DEVICE;
}

/* Put the transfer's next chunk->size bytes in the scatterlist, and return its length. */
static unsigned int gather_pages(struct ibtrs_rdma_chunk *chunk, struct ibtrs_transfer *transfer)
{
	struct page *next = list_first_entry(transfer->pages, struct page, lru);
	u32 left = chunk->size, longest = transfers_of(chunk->conn)->longest_entry;
	struct scatterlist *sg = chunk->sg;

	for (; left; left -= sg++->length) {
		struct page *first = next;

		*sg = (struct scatterlist){};
		sg_set_page(sg, first, ibtrs_take_run(&next, min(left, longest)), 0);
	}
	sg_mark_end(sg - 1);
	return sg - chunk->sg;
}

/* The same for a loan, whose pieces may make the chunk smaller. */
static unsigned int gather_loan(struct ibtrs_rdma_chunk *chunk, struct ibtrs_transfer *transfer)
{
	const struct ibtrs_srv_loan *loan = *transfer->loan;
	struct bvec_iter iter = loan->iter;
	struct scatterlist *last;
	unsigned int nr_sg;

	nr_sg = ibtrs_gather(chunk->sg, transfers_of(chunk->conn)->chunk_pages, loan->vecs, &iter,
			     &chunk->size, needs_sink(chunk));
	/* Two mappings must not share a cache line, so a page is not split between two chunks. */
	last = &chunk->sg[nr_sg - 1];
	if (iter.bi_size && nr_sg > 1 && offset_in_page(last->offset + last->length)) {
		chunk->size -= last->length;
		sg_init_marker(chunk->sg, --nr_sg);
	}
	return nr_sg;
}

/*
 * Returns the number of pieces, or 0 if there is no room to map them now. Bounce buffers may leave
 * a gap that the pages do not have, and a sink then ends there.
 */
static int map_chunk(struct ibtrs_rdma_chunk *chunk, struct ibtrs_transfer *transfer)
{
	struct ibtrs_link *link = chunk->conn->link;
	struct ib_device *device = ibtrs_rdma_device(link);

	while (chunk->size) {
		unsigned int nr_sg = *transfer->loan ? gather_loan(chunk, transfer) :
						       gather_pages(chunk, transfer);
		int mapped = ib_dma_map_sg(device, chunk->sg, nr_sg, chunk->direction);
		u32 covered = chunk->size;

		if (mapped <= 0)
			break;
		if (needs_sink(chunk))
			covered = ibtrs_map_mr(link, chunk->sink, chunk->sg, mapped);
		if (likely(covered == chunk->size)) {
			chunk->nr_sg = nr_sg;
			return mapped;
		}
		ib_dma_unmap_sg(device, chunk->sg, nr_sg, chunk->direction);
		chunk->size = covered;
	}
	return 0;
}

static void advance_loan(struct ibtrs_rdma_chunk *chunk, struct ibtrs_transfer *transfer)
{
	struct ibtrs_srv_loan *loan = *transfer->loan;

	bvec_iter_advance(loan->vecs, &loan->iter, chunk->size);
	if (chunk->direction == DMA_TO_DEVICE && !loan->iter.bi_size)
		swap(chunk->piece.loan, *transfer->loan);
}

/* A write keeps its pages. They go round, and are in order again after the last chunk. */
static void advance_pages(struct ibtrs_rdma_chunk *chunk, struct ibtrs_transfer *transfer)
{
	struct list_head *pages = transfer->pages;
	struct list_head *owner = transfer->dir == IBTRS_READ ? &chunk->piece.pages : pages;

	ibtrs_move_pages(pages, owner, DIV_ROUND_UP(chunk->size, PAGE_SIZE));
	chunk->piece.from_reserve = transfer->from_reserve;
}

/* The key admits only the response to this read, which also invalidates it. */
static int describe_sink(struct ibtrs_rdma_chunk *chunk)
{
	struct ib_mr *sink = chunk->sink;

	ib_update_fast_reg_key(sink, ib_inc_rkey(sink->rkey));
	chunk->reg_wr = (struct ib_reg_wr){
		.wr.opcode = IB_WR_REG_MR,
		.mr = sink,
		.key = sink->rkey,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE,
	};
	ibtrs_rdma_defer(chunk->conn, &chunk->reg_wr.wr);
	chunk->sges[0] = (struct ib_sge){ sink->iova, chunk->size, sink->lkey };
	return 1;
}

static int describe_pages(struct ibtrs_rdma_chunk *chunk, int mapped)
{
	u32 lkey = ibtrs_rdma_lkey(chunk->conn->link);
	int i;

	for (i = 0; i < mapped; i++)
		chunk->sges[i] = (struct ib_sge){ sg_dma_address(&chunk->sg[i]),
						  sg_dma_len(&chunk->sg[i]), lkey };
	return mapped;
}

static void chain_chunk(struct ibtrs_rdma_chunk *chunk, unsigned int nr_sges, u64 address, u32 key)
{
	struct ibtrs_rdma_transfers *ctx = transfers_of(chunk->conn);
	bool fetch = chunk->direction == DMA_FROM_DEVICE;
	unsigned int most = fetch ? ctx->read_sges : ctx->write_sges;
	enum ib_wr_opcode read = chunk->sink ? IB_WR_RDMA_READ_WITH_INV : IB_WR_RDMA_READ;
	struct ib_sge *sge = chunk->sges;
	struct ib_rdma_wr *wr;

	for (wr = chunk->wrs; nr_sges; wr++) {
		unsigned int n = min(nr_sges, most);

		nr_sges -= n;
		*wr = (struct ib_rdma_wr){
			.wr.wr_cqe = nr_sges ? NULL : &chunk->cqe,
			.wr.sg_list = sge,
			.wr.num_sge = n,
			.wr.opcode = fetch ? read : IB_WR_RDMA_WRITE,
			/* siw lends unsignalled pages to TCP, which may read them much later. */
			.wr.send_flags = !nr_sges || chunk->sink ? IB_SEND_SIGNALED : 0,
			.remote_addr = address,
			.rkey = key,
		};
		for (; n; n--)
			address += sge++->length;
		ibtrs_rdma_defer(chunk->conn, &wr->wr);
	}
}

/* Counting completions would not do, because siw lets writes complete ahead of an earlier read. */
static bool has_room(const struct ibtrs_conn *conn, const struct ibtrs_rdma_chunk *chunk)
{
	const struct ibtrs_rdma_transfers *ctx = transfers_of(conn);

	/* Pairs with ibtrs_rdma_transferred(). */
	return !smp_load_acquire(&chunk->in_flight) &&
	       ctx->bytes_started - READ_ONCE(ctx->bytes_done) < READ_ONCE(ctx->window);
}

bool ibtrs_rdma_transfer(struct ibtrs_conn *conn, struct ibtrs_transfer *transfer)
{
	struct ibtrs_rdma_transfers *ctx = transfers_of(conn);
	bool fetch = transfer->dir == IBTRS_WRITE;

	while (transfer->moved < transfer->size) {
		struct ibtrs_rdma_chunk *chunk = chunk_after(conn, 0);
		u32 left = transfer->size - transfer->moved;
		int n;

		if (!has_room(conn, chunk))
			return false;
		chunk->size = min3(left, (u32)(ctx->chunk_pages * PAGE_SIZE),
				   (u32)round_down(READ_ONCE(ctx->window), PAGE_SIZE));
		chunk->direction = fetch ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
		chunk->started = jiffies;

		n = map_chunk(chunk, transfer);
		if (unlikely(!n)) {
			ibtrs_rdma_note_unmapped(conn->link);
			return false;
		}
		if (*transfer->loan)
			advance_loan(chunk, transfer);
		else
			advance_pages(chunk, transfer);
		n = needs_sink(chunk) ? describe_sink(chunk) : describe_pages(chunk, n);
		chunk->piece.completes = fetch && chunk->size == left ? transfer : NULL;
		chunk->in_flight = true;
		chain_chunk(chunk, n, transfer->address + transfer->moved, transfer->key);
		ibtrs_progress_begin(&conn->sending, 1);
		conn->pieces_posted++;
		ctx->bytes_started += chunk->size;
		transfer->moved += chunk->size;
	}
	return true;
}
