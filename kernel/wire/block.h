/* SPDX-License-Identifier: GPL-2.0 */
/* The block service's request headers, answers and messages. */
#ifndef IBTRS_WIRE_BLOCK_H
#define IBTRS_WIRE_BLOCK_H

#include "cursor.h"

#define IBNBD_DEFAULT_PORT	1234
#define IBNBD_NAME_SIZE		64
#define IBNBD_WWID_SIZE		128
#define IBNBD_BOOT_ID_SIZE	16
#define IBNBD_INFO_MAX_SIZE	512
#define IBNBD_NOTICE_SIZE	12
#define IBNBD_MIN_BLOCK_SIZE	512
#define IBNBD_MAX_BLOCK_SIZE	65536
#define IBNBD_MAX_SECTORS	(1ULL << 53)
#define IBNBD_MAX_RANGE_SECTORS	(1U << 22)

enum ibnbd_op {
	IBNBD_OP_READ = 1,
	IBNBD_OP_WRITE,
	IBNBD_OP_FLUSH,
	IBNBD_OP_DISCARD,
	IBNBD_OP_WRITE_ZEROES,
	IBNBD_OP_QUERY,
	IBNBD_OP_OPEN,
	IBNBD_OP_CLOSE,
};

enum ibnbd_io_flags {
	IBNBD_IO_FUA = 1,
	IBNBD_IO_SYNC = 2,
	IBNBD_IO_META = 4,
	IBNBD_IO_NO_UNMAP = 8,
	IBNBD_IO_PREFLUSH = 0x8000,	/* only from RNBD; no flag of the native wire */
};

enum ibnbd_open_flags {
	IBNBD_OPEN_WRITE = 1,
	IBNBD_OPEN_NO_FLUSHES = 2,	/* the client believes that there is no volatile cache */
};

enum ibnbd_info_flags {
	IBNBD_INFO_READ_ONLY = 1,
	IBNBD_INFO_SHARED = 2,
	IBNBD_INFO_WRITE_CACHE = 4,
	IBNBD_INFO_ROTATIONAL = 8,
	IBNBD_INFO_YOU_WROTE_LAST = 16,
};

enum ibnbd_notice_type {
	IBNBD_NOTICE_RESIZED = 1,
	IBNBD_NOTICE_REVOKED,
	IBNBD_NOTICE_SHUTDOWN,		/* every handle of the session is revoked */
};

enum ibnbd_notice_flags {
	IBNBD_NOTICE_FLUSHED = 1,
};

/* Every header starts with this. */
struct ibnbd_head {
	__u64 handle;
	__u16 op;
	__u16 flags;
};

struct ibnbd_range {
	__u64 sector;
	__u32 sectors;
};

/* QUERY and OPEN. An OPEN succeeds only if the export is still as a QUERY found it. */
struct ibnbd_open {
	__u64 writer;
	__u64 instance;
	__u64 generation;
	char name[IBNBD_NAME_SIZE];
};

struct ibnbd_identity {
	__u8 boot_id[IBNBD_BOOT_ID_SIZE];
	__u64 diskseq;
	__u64 start_sector;
	char wwid[IBNBD_WWID_SIZE];
};

struct ibnbd_info {
	__u64 instance;
	__u64 generation;
	__u64 sectors;
	__u32 flags;
	__u32 logical_block_size;
	__u32 physical_block_size;
	__u32 alignment_offset;
	__u32 io_min;
	__u32 io_opt;
	__u32 max_discard_sectors;
	__u32 discard_granularity;
	__u32 discard_alignment;
	__u32 max_write_zeroes_sectors;
	struct ibnbd_identity identity;
};

struct ibnbd_notice {
	__u64 handle;
	__u16 type;
	__u16 flags;
};

static inline void ibnbd_put_head(struct ibtrs_cursor *out, const struct ibnbd_head *head)
{
	ibtrs_put16(out, head->op);
	ibtrs_put16(out, head->flags);
	ibtrs_put64(out, head->handle);
}

static inline bool ibnbd_get_head(struct ibtrs_cursor *in, struct ibnbd_head *head)
{
	head->op = ibtrs_get16(in);
	head->flags = ibtrs_get16(in);
	head->handle = ibtrs_get64(in);
	return !in->overrun;
}

static inline void ibnbd_put_range(struct ibtrs_cursor *out, const struct ibnbd_range *range)
{
	ibtrs_put32(out, range->sectors);
	ibtrs_put64(out, range->sector);
}

static inline bool ibnbd_get_range(struct ibtrs_cursor *in, struct ibnbd_range *range)
{
	range->sectors = ibtrs_get32(in);
	range->sector = ibtrs_get64(in);
	return !in->overrun && range->sectors <= IBNBD_MAX_RANGE_SECTORS &&
	       range->sector < IBNBD_MAX_SECTORS;
}

static inline void ibnbd_put_open(struct ibtrs_cursor *out, const struct ibnbd_open *open)
{
	ibtrs_put64(out, open->writer);
	ibtrs_put64(out, open->instance);
	ibtrs_put64(out, open->generation);
	ibtrs_put_text(out, open->name);
}

static inline bool ibnbd_get_open(struct ibtrs_cursor *in, struct ibnbd_open *open)
{
	open->writer = ibtrs_get64(in);
	open->instance = ibtrs_get64(in);
	open->generation = ibtrs_get64(in);
	ibtrs_get_text(in, open->name, sizeof(open->name));
	return !in->overrun && open->writer;
}

static inline bool ibnbd_wwid_valid(const char *wwid)
{
	for (; *wwid; wwid++) {
		if (*wwid <= ' ' || *wwid > '~')
			return false;
	}
	return true;
}

static inline void ibnbd_put_info(struct ibtrs_cursor *out, const struct ibnbd_info *info)
{
	ibtrs_put64(out, info->instance);
	ibtrs_put64(out, info->generation);
	ibtrs_put64(out, info->sectors);
	ibtrs_put32(out, info->flags);
	ibtrs_put32(out, info->logical_block_size);
	ibtrs_put32(out, info->physical_block_size);
	ibtrs_put32(out, info->alignment_offset);
	ibtrs_put32(out, info->io_min);
	ibtrs_put32(out, info->io_opt);
	ibtrs_put32(out, info->max_discard_sectors);
	ibtrs_put32(out, info->discard_granularity);
	ibtrs_put32(out, info->discard_alignment);
	ibtrs_put32(out, info->max_write_zeroes_sectors);
	ibtrs_put_bytes(out, info->identity.boot_id, IBNBD_BOOT_ID_SIZE);
	ibtrs_put64(out, info->identity.diskseq);
	ibtrs_put64(out, info->identity.start_sector);
	ibtrs_put_text(out, info->identity.wwid);
}

static inline bool ibnbd_geometry_valid(const struct ibnbd_info *info)
{
	__u32 logical = info->logical_block_size;
	__u32 physical = info->physical_block_size;

	if (logical < IBNBD_MIN_BLOCK_SIZE || logical > IBNBD_MAX_BLOCK_SIZE || physical < logical)
		return false;
	if ((logical & (logical - 1)) || (physical & (physical - 1)))
		return false;
	return info->sectors < IBNBD_MAX_SECTORS &&
	       info->max_discard_sectors <= IBNBD_MAX_RANGE_SECTORS &&
	       info->max_write_zeroes_sectors <= IBNBD_MAX_RANGE_SECTORS;
}

static inline bool ibnbd_get_info(struct ibtrs_cursor *in, struct ibnbd_info *info)
{
	info->instance = ibtrs_get64(in);
	info->generation = ibtrs_get64(in);
	info->sectors = ibtrs_get64(in);
	info->flags = ibtrs_get32(in);
	info->logical_block_size = ibtrs_get32(in);
	info->physical_block_size = ibtrs_get32(in);
	info->alignment_offset = ibtrs_get32(in);
	info->io_min = ibtrs_get32(in);
	info->io_opt = ibtrs_get32(in);
	info->max_discard_sectors = ibtrs_get32(in);
	info->discard_granularity = ibtrs_get32(in);
	info->discard_alignment = ibtrs_get32(in);
	info->max_write_zeroes_sectors = ibtrs_get32(in);
	ibtrs_get_bytes(in, info->identity.boot_id, IBNBD_BOOT_ID_SIZE);
	info->identity.diskseq = ibtrs_get64(in);
	info->identity.start_sector = ibtrs_get64(in);
	ibtrs_get_text(in, info->identity.wwid, sizeof(info->identity.wwid));
	return !in->overrun && ibnbd_geometry_valid(info) && ibnbd_wwid_valid(info->identity.wwid);
}

static inline void ibnbd_put_notice(struct ibtrs_cursor *out, const struct ibnbd_notice *notice)
{
	ibtrs_put16(out, notice->type);
	ibtrs_put16(out, notice->flags);
	ibtrs_put64(out, notice->handle);
}

static inline bool ibnbd_get_notice(struct ibtrs_cursor *in, struct ibnbd_notice *notice)
{
	notice->type = ibtrs_get16(in);
	notice->flags = ibtrs_get16(in);
	notice->handle = ibtrs_get64(in);
	return !in->overrun;
}

#endif
