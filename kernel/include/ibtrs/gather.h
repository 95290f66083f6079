/* SPDX-License-Identifier: GPL-2.0 */
/* From pieces of pages to the scatterlist of one request or one registration. */
#ifndef IBTRS_GATHER_H
#define IBTRS_GATHER_H

#include <linux/bvec.h>
#include <linux/mm.h>
#include <linux/scatterlist.h>

unsigned int ibtrs_gather(struct scatterlist *sg, unsigned int max_sg, const struct bio_vec *vecs,
			  struct bvec_iter *iter, u32 *size, bool whole);

/**
 * ibtrs_take_run() - step over the pages of a request that lie side by side in memory
 * @page: one of the request's pages, and afterwards the one after the run
 * @most: the most bytes to take, which is not 0 and not more than the request has left
 *
 * Return: the length of the run in bytes.
 */
static inline u32 ibtrs_take_run(struct page **page, u32 most)
{
	unsigned long pfn = page_to_pfn(*page);
	u32 length = 0;

	do {
		length += PAGE_SIZE;
		*page = list_next_entry(*page, lru);
	} while (length < most && page_to_pfn(*page) == ++pfn);
	return min(length, most);
}

#endif
