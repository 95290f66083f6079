// SPDX-License-Identifier: GPL-2.0
/* A client's pages, which the server reads and writes by PDUs. An exposure's id is its key. */
#include <linux/nospec.h>

#include "conn.h"

int ibtrs_tcp_expose(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure)
{
	struct ibtrs_exposure **entry = &ibtrs_tcp_conn(conn)->exposed[exposure->id];

	*entry = exposure;
	exposure->handle = entry;
	exposure->key = exposure->id;
	return 0;
}

bool ibtrs_tcp_revoke(struct ibtrs_conn *conn, struct ibtrs_exposure *exposure)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	struct ibtrs_tcp_chunk *chunk;

	tcp->exposed[exposure->id] = NULL;
	list_for_each_entry(chunk, &tcp->lent, entry) {
		if (chunk->exposure == exposure)
			return false;
	}
	/* A server may have begun a WRITE behind its reply. */
	return tcp->receiver.exposure != exposure;
}

void ibtrs_tcp_unexpose(struct ibtrs_exposure *exposure, u32 received)
{
	exposure->handle = NULL;
}

/* Under the connection's lock. With NULL the link has failed. */
static const struct ibtrs_exposure *find(struct ibtrs_conn *conn, const struct ibtrs_tcp_head *head,
					 enum ibtrs_dir dir)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	const struct ibtrs_exposure *exposure = NULL;

	if (head->key < tcp->nr_keys)
		exposure = tcp->exposed[array_index_nospec(head->key, tcp->nr_keys)];
	if (exposure && exposure->dir == dir && (u64)head->offset + head->size <= exposure->size)
		return exposure;
	ibtrs_link_violation(conn->link, "an access to memory that is not exposed for it");
	return NULL;
}

/* Only an exposure's ends lie within a page, so any chunk of it fits. */
static void describe(const struct ibtrs_exposure *exposure, const struct ibtrs_tcp_head *head,
		     struct ibtrs_tcp_pages *pages)
{
	struct scatterlist *sg = exposure->sg;
	u32 at = head->offset;

	pages->count = 0;
	pages->size = 0;
	while (pages->size < head->size) {
		u32 start, length;

		for (; at >= sg->length; sg = sg_next(sg))
			at -= sg->length;
		start = sg->offset + at;
		length = min3(head->size - pages->size, sg->length - at,
			      (u32)(PAGE_SIZE - offset_in_page(start)));
		ibtrs_tcp_add_piece(pages, pfn_to_page(page_to_pfn(sg_page(sg)) + PFN_DOWN(start)),
				    offset_in_page(start), length);
		at += length;
	}
}

int ibtrs_tcp_begin_write(struct ibtrs_conn *conn, struct ibtrs_tcp_receiver *receiver)
{
	spin_lock_bh(&conn->lock);
	receiver->exposure = find(conn, &receiver->head, IBTRS_READ);
	spin_unlock_bh(&conn->lock);
	if (!receiver->exposure)
		return -EPROTO;
	describe(receiver->exposure, &receiver->head, &receiver->pages);
	return 0;
}

/* With -EAGAIN, every chunk is still lent. */
int ibtrs_tcp_answer_read(struct ibtrs_conn *conn, const struct ibtrs_tcp_head *head)
{
	struct ibtrs_tcp_head answer = { .type = IBTRS_TCP_READ_DATA, .size = head->size };
	const struct ibtrs_exposure *exposure;
	struct ibtrs_tcp_chunk *chunk;

	spin_lock_bh(&conn->lock);
	exposure = find(conn, head, IBTRS_WRITE);
	chunk = exposure ? ibtrs_tcp_chunk_get(conn) : NULL;
	if (chunk) {
		chunk->exposure = exposure;
		describe(exposure, head, &chunk->pages);
		ibtrs_tcp_chunk_lend(chunk, &answer);
	}
	spin_unlock_bh(&conn->lock);
	if (!exposure)
		return -EPROTO;
	return chunk ? 0 : -EAGAIN;
}
