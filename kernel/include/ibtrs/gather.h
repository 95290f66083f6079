/* SPDX-License-Identifier: GPL-2.0 */
/* From pieces of pages to the scatterlist of one request or one registration. */
#ifndef IBTRS_GATHER_H
#define IBTRS_GATHER_H

#include <linux/bvec.h>
#include <linux/scatterlist.h>

unsigned int ibtrs_gather(struct scatterlist *sg, unsigned int max_sg, const struct bio_vec *vecs,
			  struct bvec_iter *iter, u32 *size, bool whole);

#endif
