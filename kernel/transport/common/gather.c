// SPDX-License-Identifier: GPL-2.0
#include <linux/export.h>

#include <ibtrs/gather.h>

static bool adjoins(const struct scatterlist *last, const struct bio_vec *next)
{
	return last->offset + last->length == PAGE_SIZE && !next->bv_offset;
}

/**
 * ibtrs_gather() - put as much of some pieces in a scatterlist as it can take
 * @sg: the scatterlist, which need not be initialised
 * @max_sg: its capacity
 * @vecs: the pieces, each within one page
 * @iter: what is left of them, which is not nothing. It is advanced.
 * @size: the most bytes to take, and afterwards how many were taken
 * @whole: stop at a gap, so that one registration can cover the result
 *
 * Return: the number of entries, which is at least 1.
 */
unsigned int ibtrs_gather(struct scatterlist *sg, unsigned int max_sg, const struct bio_vec *vecs,
			  struct bvec_iter *iter, u32 *size, bool whole)
{
	u32 wanted = min(*size, iter->bi_size), left = wanted;
	struct bvec_iter at = *iter;
	unsigned int n = 0;

	while (left && n < max_sg) {
		struct bio_vec piece = mp_bvec_iter_bvec(vecs, at);
		u32 length = min(piece.bv_len, left);

		if (whole && n && !adjoins(&sg[n - 1], &piece))
			break;
		sg[n] = (struct scatterlist){};
		sg_set_page(&sg[n++], piece.bv_page, length, piece.bv_offset);
		bvec_iter_advance_single(vecs, &at, length);
		left -= length;
	}
	sg_init_marker(sg, n);
	*iter = at;
	*size = wanted - left;
	return n;
}
EXPORT_SYMBOL_GPL(ibtrs_gather);
