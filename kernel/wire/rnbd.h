/* SPDX-License-Identifier: GPL-2.0 */
/* Mainline's RNBD, up to 2.2, to and from the block service's own terms. */
#ifndef IBTRS_WIRE_RNBD_H
#define IBTRS_WIRE_RNBD_H

#include "block.h"

#define RNBD_VERSION		2
#define RNBD_SESSION_INFO_SIZE	36
#define RNBD_OPEN_SIZE		264
#define RNBD_OPENED_SIZE	56
/* RNBD allows 255, but the transport passes on only the start of so long a header. */
#define RNBD_PATH_SIZE		120
#define RNBD_SECTOR_SIZE	512
#define RNBD_NO_DEVICE		0xffffffff	/* an id that no server gives out */

enum rnbd_type {
	RNBD_SESSION_INFO,
	RNBD_SESSION_INFO_ANSWER,
	RNBD_OPEN,
	RNBD_OPENED,
	RNBD_IO,
	RNBD_CLOSE,
};

enum rnbd_access {
	RNBD_READ_ONLY,
	RNBD_READ_WRITE,
	RNBD_MIGRATION,
};

#define RNBD_OPS		6
#define RNBD_OP_MASK		0xff
#define RNBD_IO_SYNC		0x100
#define RNBD_IO_FUA		0x200
#define RNBD_IO_PREFLUSH	0x400
#define RNBD_IO_NO_UNMAP	0x800
#define RNBD_CACHE_FUA		1
#define RNBD_CACHE_WRITE_BACK	2

struct rnbd_open {
	bool write;
	char path[RNBD_PATH_SIZE];
};

static inline void rnbd_put_type(struct ibtrs_cursor *out, enum rnbd_type type)
{
	ibtrs_put16(out, type);
	ibtrs_put16(out, 0);
}

/* Every message starts with this. The other decoders take what follows it. */
static inline __u16 rnbd_get_type(struct ibtrs_cursor *in)
{
	__u16 type = ibtrs_get16(in);

	ibtrs_skip(in, 2);
	return type;
}

static inline void rnbd_put_session_info_answer(struct ibtrs_cursor *out, __u8 client_version)
{
	rnbd_put_type(out, RNBD_SESSION_INFO_ANSWER);
	ibtrs_put8(out, client_version < RNBD_VERSION ? client_version : RNBD_VERSION);
	ibtrs_put_zeroes(out, RNBD_SESSION_INFO_SIZE - 5);
}

/* Zeroes must follow, up to RNBD_OPEN_SIZE. */
static inline void rnbd_put_open(struct ibtrs_cursor *out, const struct rnbd_open *open)
{
	rnbd_put_type(out, RNBD_OPEN);
	ibtrs_put8(out, open->write ? RNBD_READ_WRITE : RNBD_READ_ONLY);
	ibtrs_put8(out, 0);
	ibtrs_put_bytes(out, open->path, strlen(open->path));
	ibtrs_put_zeroes(out, RNBD_PATH_SIZE - strlen(open->path));
}

/* Returns 0, -EINVAL or -ENAMETOOLONG. */
static inline int rnbd_get_open(struct ibtrs_cursor *in, struct rnbd_open *open)
{
	__u8 access = ibtrs_get8(in);

	ibtrs_skip(in, 1);
	ibtrs_get_bytes(in, open->path, RNBD_PATH_SIZE);
	open->write = access != RNBD_READ_ONLY;
	if (in->overrun || access > RNBD_MIGRATION)
		return -EINVAL;
	return memchr(open->path, 0, RNBD_PATH_SIZE) ? 0 : -ENAMETOOLONG;
}

static inline void rnbd_put_opened(struct ibtrs_cursor *out, __u32 id,
				   const struct ibnbd_info *info)
{
	__u32 physical = info->physical_block_size;

	rnbd_put_type(out, RNBD_OPENED);
	ibtrs_put32(out, id);
	ibtrs_put64(out, info->sectors);
	ibtrs_put32(out, IBNBD_MAX_RANGE_SECTORS);	/* in one request: no limit of the disk's */
	ibtrs_put32(out, info->max_write_zeroes_sectors);
	ibtrs_put32(out, info->max_discard_sectors);
	ibtrs_put32(out, info->discard_granularity);
	ibtrs_put32(out, info->discard_alignment);
	ibtrs_put16(out, (__u16)(physical <= 0x8000 ? physical : 0x8000));
	ibtrs_put16(out, (__u16)info->logical_block_size);
	ibtrs_put16(out, 0xffff);			/* segments, likewise */
	ibtrs_put16(out, 0);				/* no secure erase */
	ibtrs_put8(out, 0);
	ibtrs_put8(out, info->flags & IBNBD_INFO_WRITE_CACHE ?
			RNBD_CACHE_WRITE_BACK | RNBD_CACHE_FUA : 0);
	ibtrs_put_zeroes(out, 10);
}

static inline bool rnbd_get_opened(struct ibtrs_cursor *in, __u32 *id, struct ibnbd_info *info)
{
	memset(info, 0, sizeof(*info));
	*id = ibtrs_get32(in);
	info->sectors = ibtrs_get64(in);
	/* Write-zeroes is passed over: older servers mean write-same by its field and its code. */
	ibtrs_skip(in, 8);
	info->max_discard_sectors = ibtrs_get32(in);
	if (info->max_discard_sectors > IBNBD_MAX_RANGE_SECTORS)
		info->max_discard_sectors = IBNBD_MAX_RANGE_SECTORS;
	info->discard_granularity = ibtrs_get32(in);
	info->discard_alignment = ibtrs_get32(in);
	info->physical_block_size = ibtrs_get16(in);
	info->logical_block_size = ibtrs_get16(in);
	if (info->physical_block_size < info->logical_block_size)
		info->physical_block_size = info->logical_block_size;
	ibtrs_skip(in, 5);
	if (ibtrs_get8(in) & RNBD_CACHE_WRITE_BACK)
		info->flags = IBNBD_INFO_WRITE_CACHE;
	return !in->overrun && ibnbd_geometry_valid(info);
}

static inline void rnbd_put_close(struct ibtrs_cursor *out, __u32 id)
{
	rnbd_put_type(out, RNBD_CLOSE);
	ibtrs_put32(out, id);
}

/* 0 for a secure erase, which is not offered, and for what is unknown. */
static inline __u16 rnbd_to_op(__u32 code)
{
	static const __u16 ops[RNBD_OPS] = {
		IBNBD_OP_READ, IBNBD_OP_WRITE, IBNBD_OP_FLUSH, IBNBD_OP_DISCARD, 0,
		IBNBD_OP_WRITE_ZEROES,
	};

	return code < RNBD_OPS ? ops[code] : 0;
}

static inline __u32 rnbd_from_op(__u16 op)
{
	__u32 code = 0;

	while (code < RNBD_OPS && rnbd_to_op(code) != op)
		code++;
	return code;
}

/* The low half of the handle is the server's id for the device. */
static inline void rnbd_put_io(struct ibtrs_cursor *out, const struct ibnbd_head *head,
			       const struct ibnbd_range *range)
{
	rnbd_put_type(out, RNBD_IO);
	ibtrs_put32(out, (__u32)head->handle);
	ibtrs_put64(out, range->sector);
	ibtrs_put32(out, rnbd_from_op(head->op) | (head->flags & IBNBD_IO_SYNC ? RNBD_IO_SYNC : 0) |
			 (head->flags & IBNBD_IO_FUA ? RNBD_IO_FUA : 0) |
			 (head->flags & IBNBD_IO_PREFLUSH ? RNBD_IO_PREFLUSH : 0) |
			 (head->flags & IBNBD_IO_NO_UNMAP ? RNBD_IO_NO_UNMAP : 0));
	ibtrs_put32(out, range->sectors * RNBD_SECTOR_SIZE);
	ibtrs_put_zeroes(out, 8);			/* no priority, and padding */
}

static inline bool rnbd_get_io(struct ibtrs_cursor *in, struct ibnbd_head *head,
			       struct ibnbd_range *range)
{
	__u32 word, bytes;

	head->handle = ibtrs_get32(in);
	range->sector = ibtrs_get64(in);
	word = ibtrs_get32(in);
	bytes = ibtrs_get32(in);
	head->op = rnbd_to_op(word & RNBD_OP_MASK);
	head->flags = (__u16)((word & RNBD_IO_SYNC ? IBNBD_IO_SYNC : 0) |
			      (word & RNBD_IO_FUA ? IBNBD_IO_FUA : 0) |
			      (word & RNBD_IO_PREFLUSH ? IBNBD_IO_PREFLUSH : 0) |
			      (word & RNBD_IO_NO_UNMAP ? IBNBD_IO_NO_UNMAP : 0));
	range->sectors = bytes / RNBD_SECTOR_SIZE;
	/* A flush comes with whatever position its request happened to have. */
	if (head->op == IBNBD_OP_FLUSH)
		range->sector = 0;
	return !in->overrun && head->op && !(bytes % RNBD_SECTOR_SIZE) &&
	       range->sectors <= IBNBD_MAX_RANGE_SECTORS && range->sector < IBNBD_MAX_SECTORS;
}

#endif
