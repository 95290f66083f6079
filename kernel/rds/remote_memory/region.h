/* SPDX-License-Identifier: GPL-2.0 */
/* Regions: memory that a program shows to others, under a random key that only this host knows. */
#ifndef IRDS_REGION_H
#define IRDS_REGION_H

#include "memory.h"
#include "rds/socket/socket.h"

/* A cookie is a key, and above it the region's offset in its first page. */
static inline u32 irds_cookie_key(u64 cookie)
{
	return lower_32_bits(cookie);
}

static inline u32 irds_cookie_offset(u64 cookie)
{
	return upper_32_bits(cookie);
}

/* For its socket. */
int irds_region_make(struct irds_sock *rs, const struct rds_get_mr_args *args,
		     const struct irds_addr *only_for, u64 *cookie);
bool irds_region_exists(struct irds_sock *rs, u64 cookie);
int irds_region_free(struct irds_sock *rs, u64 cookie);
void irds_regions_free(struct irds_sock *rs);

/* For a call that has come from pair->remote to pair->local. */
bool irds_region_use(struct irds_net *net, const struct irds_pair *pair,
		     const struct irds_call *call, struct irds_use *use, u32 *offset);
bool irds_region_call_ended(struct irds_net *net, const struct irds_pair *pair, u32 key, u64 id);
struct irds_answer irds_region_atomic(struct irds_net *net, const struct irds_pair *pair,
				      const struct irds_call *call);

int irds_region_module_init(void);
void irds_region_module_exit(void);

#endif
