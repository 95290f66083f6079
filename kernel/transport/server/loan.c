// SPDX-License-Identifier: GPL-2.0
/* Requests whose data moves to or from the service's own pages. What travels inline is copied. */
#include <linux/export.h>
#include <linux/highmem.h>

#include "slot.h"

void ibtrs_srv_loan_read(struct ibtrs_srv_loan *loan, void *to)
{
	struct bvec_iter iter;
	struct bio_vec piece;

	for_each_bvec(piece, loan->vecs, iter, loan->iter) {
		memcpy_from_page(to, piece.bv_page, piece.bv_offset, piece.bv_len);
		to += piece.bv_len;
	}
}

static void write_page(struct ibtrs_srv_loan *loan, struct page *from)
{
	size_t done = 0;

	while (done < PAGE_SIZE && loan->iter.bi_size) {
		struct bio_vec piece = mp_bvec_iter_bvec(loan->vecs, loan->iter);
		size_t length = min_t(size_t, piece.bv_len, PAGE_SIZE - done);

		memcpy_page(piece.bv_page, piece.bv_offset, from, done, length);
		flush_dcache_page(piece.bv_page);
		bvec_iter_advance_single(loan->vecs, &loan->iter, length);
		done += length;
	}
}

/**
 * ibtrs_srv_lend() - have a request's data move to or from the service's pages, and then succeed
 * @request: the request, which the service must not touch afterwards
 * @loan: exactly its size
 *
 * If its path fails before all of the data has moved, the request is served again, even a write.
 * The loan is returned before that.
 *
 * Context: any.
 */
void ibtrs_srv_lend(struct ibtrs_srv_request *request, struct ibtrs_srv_loan *loan)
{
	struct page *page;

	if (request->size && list_empty(&request->pages)) {
		ibtrs_srv_slot_borrow(container_of(request, struct ibtrs_srv_slot, request), loan);
		return;
	}
	ibtrs_srv_for_each_page(page, request)
		write_page(loan, page);
	loan->returned(loan);
	ibtrs_srv_respond(request, 0, 0);
}
EXPORT_SYMBOL_GPL(ibtrs_srv_lend);
