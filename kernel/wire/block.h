/* SPDX-License-Identifier: GPL-2.0 */
/* The block service's request headers, answers and messages. */
#ifndef IBTRS_WIRE_BLOCK_H
#define IBTRS_WIRE_BLOCK_H

#include "status.h"

#define IBNBD_DEFAULT_PORT	1234
#define IBNBD_DEFAULT_TCP_PORT	1244
#define IBNBD_NAME_SIZE		64
#define IBNBD_WWID_SIZE		128
#define IBNBD_REASON_SIZE	224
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
	IBNBD_OP_LIST,
	IBNBD_OP_PR_OUT,
	IBNBD_OP_PR_IN,
	IBNBD_OP_VOTE,
	IBNBD_OP_BALLOT,
};

enum ibnbd_io_flags {
	IBNBD_IO_FUA = 1,
	IBNBD_IO_SYNC = 2,
	IBNBD_IO_META = 4,
	IBNBD_IO_NO_UNMAP = 8,
	IBNBD_IO_LEG = 16,		/* for a mirror, and valid only from its owner */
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
	IBNBD_NOTICE_CHANGED = 1,
	IBNBD_NOTICE_REVOKED,
	IBNBD_NOTICE_SHUTDOWN,		/* every handle of the session is revoked */
};

enum ibnbd_notice_flags {
	IBNBD_NOTICE_FLUSHED = 1,
};

/* What is wrong with an export or a device. The numbers are on the wire, so the list only grows. */
enum ibnbd_cause {
	IBNBD_CAUSE_NONE,
	IBNBD_CAUSE_OTHER,
	IBNBD_CAUSE_NO_PATH,
	IBNBD_CAUSE_NO_EXPORT,
	IBNBD_CAUSE_REMOVED,
	IBNBD_CAUSE_STALLED,
	IBNBD_CAUSE_MISSING,
	IBNBD_CAUSE_ANOTHER_DISK,
	IBNBD_CAUSE_SHRUNK,
	IBNBD_CAUSE_BLOCK_SIZE,
	IBNBD_CAUSE_READ_ONLY,
	IBNBD_CAUSE_UNSUPPORTED,
	IBNBD_CAUSE_MEDIA_ERROR,
	IBNBD_CAUSE_NO_SPACE,
	IBNBD_CAUSE_NOT_ALLOWED,
	IBNBD_CAUSE_HELD,
	IBNBD_CAUSE_LEASE,
	IBNBD_CAUSE_DRAINING,
	IBNBD_CAUSE_ANOTHER_WRITER,
	IBNBD_CAUSE_LOST_WRITES,
	IBNBD_CAUSE_EVICTED,
	IBNBD_CAUSE_RECORD,
	IBNBD_CAUSE_TOO_MANY,
	IBNBD_CAUSE_IO_ERROR,
	IBNBD_CAUSE_KEY,
	IBNBD_CAUSE_UNPROTECTED,
	IBNBD_NR_CAUSES
};

/* Whether the export's operator keeps the client out, and could let it in again. */
static inline bool ibnbd_is_denial(__u16 cause)
{
	return cause == IBNBD_CAUSE_NOT_ALLOWED || cause == IBNBD_CAUSE_KEY ||
	       cause == IBNBD_CAUSE_UNPROTECTED;
}

enum ibnbd_caller_flags {
	IBNBD_CALLER_FORCES = 1,
};

enum ibnbd_health_flags {
	IBNBD_HEALTH_READ_ONLY = 1,	/* the disk is, for now */
	IBNBD_HEALTH_LIMITED = 2,	/* I/O may wait long for its turn */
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

/* QUERY, OPEN, VOTE and BALLOT. An OPEN needs the export to be still as a QUERY found it. */
struct ibnbd_open {
	__u64 writer;
	__u64 instance;
	__u64 generation;
	char name[IBNBD_NAME_SIZE];
};

/* What version 1.1 adds to them. It is all zeroes for an earlier client. */
struct ibnbd_caller {
	__u64 host;			/* lasts across reboots, and is not 0 */
	__u64 boot;			/* does not */
	__u16 flags;
};

struct ibnbd_fault {
	__u16 cause;
	char reason[IBNBD_REASON_SIZE];
};

/* What version 1.1 adds to a description. */
struct ibnbd_health {
	__u16 flags;
	struct ibnbd_fault fault;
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

static inline void ibnbd_put_caller(struct ibtrs_cursor *out, const struct ibnbd_caller *caller)
{
	ibtrs_put_addition(out);
	ibtrs_put64(out, caller->host);
	ibtrs_put64(out, caller->boot);
	ibtrs_put16(out, caller->flags);
}

static inline void ibnbd_get_caller(struct ibtrs_cursor *in, struct ibnbd_caller *caller)
{
	bool marked = ibtrs_get_addition(in);

	caller->host = ibtrs_get64(in);
	caller->boot = ibtrs_get64(in);
	caller->flags = ibtrs_get16(in);
	if (!marked || in->overrun || !caller->host)
		memset(caller, 0, sizeof(*caller));
}

static inline void ibnbd_put_fault(struct ibtrs_cursor *out, const struct ibnbd_fault *fault)
{
	ibtrs_put16(out, fault->cause);
	ibtrs_put_text(out, fault->reason);
}

static inline void ibnbd_get_fault(struct ibtrs_cursor *in, struct ibnbd_fault *fault)
{
	fault->cause = ibtrs_get16(in);
	if (fault->cause >= IBNBD_NR_CAUSES)
		fault->cause = IBNBD_CAUSE_OTHER;
	ibtrs_get_text(in, fault->reason, sizeof(fault->reason));
}

static inline void ibnbd_put_health(struct ibtrs_cursor *out, const struct ibnbd_health *health)
{
	ibtrs_put_addition(out);
	ibtrs_put16(out, health->flags);
	ibnbd_put_fault(out, &health->fault);
}

static inline void ibnbd_get_health(struct ibtrs_cursor *in, struct ibnbd_health *health)
{
	bool marked = ibtrs_get_addition(in);

	health->flags = ibtrs_get16(in);
	ibnbd_get_fault(in, &health->fault);
	if (!marked || in->overrun)
		memset(health, 0, sizeof(*health));
}

/* A failed request carries no data, so a refusal in words is an answer with an instance of 0. */
static inline void ibnbd_put_refusal(struct ibtrs_cursor *out, int err,
				     const struct ibnbd_fault *fault)
{
	ibtrs_put64(out, 0);
	ibtrs_put_addition(out);
	ibtrs_put16(out, ibtrs_errno_to_status(err));
	ibnbd_put_fault(out, fault);
}

/* Returns the refusal's negative errno, or 0 if this is none. */
static inline int ibnbd_get_refusal(struct ibtrs_cursor in, struct ibnbd_fault *fault)
{
	int err;

	if (ibtrs_get64(&in) || !ibtrs_get_addition(&in))
		return 0;
	err = ibtrs_status_to_errno(ibtrs_get16(&in));
	ibnbd_get_fault(&in, fault);
	if (err && !in.overrun)
		return err;
	memset(fault, 0, sizeof(*fault));
	return -EPROTO;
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
