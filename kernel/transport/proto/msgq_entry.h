/* SPDX-License-Identifier: GPL-2.0 */
/* A message that a mailbox keeps. */
#ifndef IBTRS_PROTO_MSGQ_ENTRY_H
#define IBTRS_PROTO_MSGQ_ENTRY_H

#include <linux/list.h>
#include <linux/slab.h>

struct ibtrs_letter {
	struct list_head entry;
	u64 sequence;
	u32 size;
	u8 data[] __aligned(sizeof(u64));
};

static inline struct ibtrs_letter *ibtrs_letter_new(const void *data, size_t size, gfp_t gfp)
{
	struct ibtrs_letter *letter = kmalloc(struct_size(letter, data, size), gfp | __GFP_NOWARN);

	if (letter) {
		letter->size = size;
		memcpy(letter->data, data, size);
	}
	return letter;
}

static inline size_t ibtrs_letter_cost(const struct ibtrs_letter *letter)
{
	return ALIGN(struct_size(letter, data, letter->size), sizeof(u64));
}

#endif
