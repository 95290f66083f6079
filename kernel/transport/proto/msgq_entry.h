/* SPDX-License-Identifier: GPL-2.0 */
/* A message, as its queue keeps it. */
#ifndef IBTRS_PROTO_MSGQ_ENTRY_H
#define IBTRS_PROTO_MSGQ_ENTRY_H

#include <linux/list.h>
#include <linux/slab.h>

struct ibtrs_msgq_entry {
	struct list_head entry;
	u64 sequence;
	u32 size;
	u8 data[] __aligned(sizeof(u64));
};

static inline struct ibtrs_msgq_entry *ibtrs_msgq_entry_new(const void *data, size_t size,
							    gfp_t gfp)
{
	struct ibtrs_msgq_entry *msg = kmalloc(struct_size(msg, data, size), gfp | __GFP_NOWARN);

	if (msg) {
		msg->size = size;
		memcpy(msg->data, data, size);
	}
	return msg;
}

static inline size_t ibtrs_msgq_entry_cost(const struct ibtrs_msgq_entry *msg)
{
	return ALIGN(struct_size(msg, data, msg->size), sizeof(u64));
}

#endif
