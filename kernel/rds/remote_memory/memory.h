/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A program's pinned pages. Their owner is a region or an operation, which alone starts uses. They
 * are unpinned when the owner has let go and the last use has ended.
 */
#ifndef IRDS_MEMORY_H
#define IRDS_MEMORY_H

#include <linux/bvec.h>
#include <linux/llist.h>
#include <linux/rds.h>
#include <linux/workqueue.h>

#include "rds/net.h"

/* Longer than a failover, so that only a session in real trouble is ended to get pages back. */
#define IRDS_REVOKE_GRACE (2 * HZ)

struct irds_session;

struct irds_memory {
	struct llist_node node;		/* for its owner */
	struct work_struct unpinning;
	struct irds_net *net;
	struct mm_struct *mm;		/* that shows it as VmPin, or NULL */
	struct user_struct *user;	/* who is held to the limit, or NULL */
	bool writable;
	bool revoked;			/* so uses should end early */
	u32 size;

	spinlock_t lock;		/* guards these two; taken with interrupts off */
	struct list_head uses;
	bool abandoned;

	unsigned int nr_vecs;
	struct bio_vec vecs[];		/* each within one page */
};

struct irds_use {
	struct list_head entry;
	struct irds_memory *memory;
	struct irds_session *session;	/* whose end would end it, or NULL if it is brief */
};

static inline struct bvec_iter irds_memory_range(const struct irds_memory *memory, u32 offset,
						 u32 size)
{
	struct bvec_iter iter = { .bi_size = offset + size };

	bvec_iter_advance(memory->vecs, &iter, offset);
	return iter;
}

struct irds_memory *irds_memory_pin(struct irds_net *net, const struct rds_iovec *pieces,
				    unsigned int count, bool writable);
void irds_memory_show(struct irds_memory *memory);
void irds_memory_abandon(struct irds_memory *memory);
void irds_memory_revoke(struct irds_memory *memory, unsigned long deadline);
void irds_memories_revoke(struct llist_head *memories);
bool irds_memory_is_in_use(struct irds_memory *memory);
void irds_use_begin(struct irds_use *use, struct irds_memory *memory);
void irds_use_end(struct irds_use *use);
int irds_memory_module_init(void);
void irds_memory_module_exit(void);

#endif
