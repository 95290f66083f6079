/* SPDX-License-Identifier: GPL-2.0 */
/* The answer to a LIST: a head, the server's addresses, and exports up to its end. */
#ifndef IBTRS_WIRE_LISTING_H
#define IBTRS_WIRE_LISTING_H

#include "block.h"
#include "ownership.h"

#define IBNBD_LISTING_SIZE		4096
#define IBNBD_LISTING_HEAD_SIZE		9
#define IBNBD_LISTED_ADDRESS_SIZE	16	/* IPv6, or IPv4 mapped into it */
#define IBNBD_MAX_LISTED_ADDRESSES	64
#define IBNBD_LISTED_EXPORT_SIZE	14	/* without its two names */
#define IBNBD_LISTED_TCP		0x10000U

struct ibnbd_listing_head {
	__u64 next;			/* the handle of a LIST that goes on, or 0 at the end */
	__u8 nr_addresses;
};

struct ibnbd_listed_export {
	__u64 sectors;
	__u32 flags;			/* of enum ibnbd_info_flags, and IBNBD_LISTED_TCP */
	char name[IBNBD_NAME_SIZE];
	char holder[IBNBD_HOSTNAME_SIZE];
};

static inline void ibnbd_put_listing_head(struct ibtrs_cursor *out,
					  const struct ibnbd_listing_head *head)
{
	ibtrs_put64(out, head->next);
	ibtrs_put8(out, head->nr_addresses);
}

static inline bool ibnbd_get_listing_head(struct ibtrs_cursor *in, struct ibnbd_listing_head *head)
{
	head->next = ibtrs_get64(in);
	head->nr_addresses = ibtrs_get8(in);
	return !in->overrun && (size_t)head->nr_addresses * IBNBD_LISTED_ADDRESS_SIZE <= in->left;
}

static inline void ibnbd_put_listed_export(struct ibtrs_cursor *out,
					   const struct ibnbd_listed_export *entry)
{
	ibtrs_put64(out, entry->sectors);
	ibtrs_put32(out, entry->flags);
	ibtrs_put_text(out, entry->name);
	ibtrs_put_text(out, entry->holder);
}

static inline bool ibnbd_get_listed_export(struct ibtrs_cursor *in,
					   struct ibnbd_listed_export *entry)
{
	entry->sectors = ibtrs_get64(in);
	entry->flags = ibtrs_get32(in);
	ibtrs_get_text(in, entry->name, sizeof(entry->name));
	ibtrs_get_text(in, entry->holder, sizeof(entry->holder));
	return !in->overrun && entry->sectors < IBNBD_MAX_SECTORS;
}

#endif
