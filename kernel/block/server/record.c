// SPDX-License-Identifier: GPL-2.0
/*
 * Each change goes into both slots, one after the other. A crash can thus tear only one, and
 * whichever slot is sound holds all that a client has been told. The one that may be torn or out of
 * date is always written first.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/crc32.h>
#include <linux/slab.h>

#include "export.h"

#define CHECKED_SIZE		(IBNBD_RECORD_SLOT_SIZE - sizeof(u32))
#define FILE_SIZE		(IBNBD_RECORD_SLOTS * IBNBD_RECORD_SLOT_SIZE)
#define TIMEOUT_JIFFIES		(10 * HZ)

struct slot {
	u8 bytes[IBNBD_RECORD_SLOT_SIZE];
	struct ibnbd_ownership ownership;
};

static u32 checksum_of(const struct slot *slot)
{
	return ~crc32_le(~0, slot->bytes, CHECKED_SIZE);
}

static struct ibtrs_cursor checksum_in(struct slot *slot)
{
	return ibtrs_cursor(slot->bytes + CHECKED_SIZE, sizeof(u32));
}

static int write_slot(struct file *file, unsigned int index, const struct slot *slot)
{
	loff_t position = index * IBNBD_RECORD_SLOT_SIZE;
	ssize_t done = kernel_write(file, slot->bytes, sizeof(slot->bytes), &position);

	if (done != sizeof(slot->bytes))
		return done < 0 ? done : -ENOSPC;
	return vfs_fsync(file, true);
}

static int write_slots(struct ibnbd_record *record, struct slot *slot)
{
	struct ibtrs_cursor out = ibtrs_cursor(slot->bytes, CHECKED_SIZE), end = checksum_in(slot);
	unsigned int i;
	int err;

	ibnbd_put_ownership(&out, &slot->ownership);
	if (WARN_ON_ONCE(out.overrun))
		return -E2BIG;
	ibtrs_put32(&end, checksum_of(slot));
	for (i = 0; i < IBNBD_RECORD_SLOTS; i++) {
		err = write_slot(record->file, record->next_slot, slot);
		if (err)
			return err;
		record->next_slot = (record->next_slot + 1) % IBNBD_RECORD_SLOTS;
	}
	return 0;
}

/* A work item, so that a file system that hangs holds up no request for long. */
static void ibnbd_record_save_work(struct work_struct *work)
{
	struct ibnbd_export *export = container_of(work, struct ibnbd_export, record.writer);
	struct slot *slot = kzalloc(sizeof(*slot), GFP_KERNEL);
	struct ibnbd_record *record = &export->record;
	u64 sequence;
	int err;

	mutex_lock(&ibnbd_srv_mutex);
	sequence = export->ownership.sequence;
	if (slot)
		slot->ownership = export->ownership;
	mutex_unlock(&ibnbd_srv_mutex);
	err = slot ? write_slots(record, slot) : -ENOMEM;
	kfree(slot);

	mutex_lock(&ibnbd_srv_mutex);
	record->error = err;
	record->tried = sequence;
	if (!err)
		record->saved = sequence;
	mutex_unlock(&ibnbd_srv_mutex);
	wake_up_all(&ibnbd_srv_changed);
}

static int read_slot(struct file *file, unsigned int index, struct slot *slot)
{
	struct ibtrs_cursor in = ibtrs_cursor(slot->bytes, CHECKED_SIZE), end = checksum_in(slot);
	loff_t position = index * IBNBD_RECORD_SLOT_SIZE;

	if (kernel_read(file, slot->bytes, sizeof(slot->bytes), &position) != sizeof(slot->bytes) ||
	    ibtrs_get32(&end) != checksum_of(slot))
		return -EBADMSG;
	return ibnbd_get_ownership(&in, &slot->ownership);
}

static int load(struct ibnbd_export *export)
{
	struct slot *slot = kzalloc(sizeof(*slot), GFP_KERNEL);
	struct ibnbd_record *record = &export->record;
	bool sound = false;
	unsigned int i;
	int err = 0;

	if (!slot)
		return ibtrs_refuse(-ENOMEM, "add_export: out of memory");
	for (i = 0; i < IBNBD_RECORD_SLOTS && err != -EPROTONOSUPPORT; i++) {
		err = read_slot(record->file, i, slot);
		if (!err && slot->ownership.sequence >= export->ownership.sequence) {
			export->ownership = slot->ownership;
			record->next_slot = (i + 1) % IBNBD_RECORD_SLOTS;
		}
		sound |= !err;
	}
	kfree(slot);
	if (err == -EPROTONOSUPPORT)
		return ibtrs_refuse_as(err, "record",
				       "add_export: record %s was written by a later release; use that one",
				       record->path);
	ibtrs_make_printable(export->ownership.hostname);
	record->was_damaged = !sound && i_size_read(file_inode(record->file));
	record->tried = export->ownership.sequence;
	record->saved = export->ownership.sequence;
	return 0;
}

/* Whoever names the file has made it, and its folder's entry durable. A refusal is logged. */
int ibnbd_record_open(struct ibnbd_export *export)
{
	struct ibnbd_record *record = &export->record;
	struct file *file;

	INIT_WORK(&record->writer, ibnbd_record_save_work);
	if (!record->path)
		return 0;
	file = filp_open(record->path, O_RDWR | O_NONBLOCK | O_LARGEFILE, 0);
	if (IS_ERR(file))
		return ibtrs_refuse_as(PTR_ERR(file), "record",
				       "add_export: cannot open record %s (%pe); make it, as an empty file",
				       record->path, file);
	record->file = file;
	/* A slip must not make it overwrite some other file. */
	if (!S_ISREG(file_inode(file)->i_mode) || i_size_read(file_inode(file)) > FILE_SIZE)
		return ibtrs_refuse_as(-EINVAL, "record",
				       "add_export: %s is no record; give an empty file",
				       record->path);
	return load(export);
}

/* Also after an error from ibnbd_record_open(). Nothing may change the ownership any more. */
void ibnbd_record_close(struct ibnbd_export *export)
{
	struct file *file = export->record.file;

	if (!file)
		return;
	flush_work(&export->record.writer);
	mutex_lock(&ibnbd_srv_mutex);
	export->record.file = NULL;
	mutex_unlock(&ibnbd_srv_mutex);
	fput(file);
}

enum ibnbd_record_state ibnbd_record_state(const struct ibnbd_record *record)
{
	if (!record->path)
		return IBNBD_RECORD_NONE;
	if (record->error)
		return IBNBD_RECORD_UNWRITABLE;
	return record->was_damaged ? IBNBD_RECORD_DAMAGED : IBNBD_RECORD_INTACT;
}

bool ibnbd_record_same_file(const struct ibnbd_record *a, const struct ibnbd_record *b)
{
	return a->file && b->file && file_inode(a->file) == file_inode(b->file);
}

/* The ownership has changed, or its last change could not be written. */
void ibnbd_record_note_change(struct ibnbd_export *export)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	export->ownership.sequence++;
	if (export->record.file)
		queue_work(ibnbd_srv_wq, &export->record.writer);
}

/* Returns 0 once the ownership as it now stands is durable. It drops the mutex meanwhile. */
int ibnbd_record_wait(struct ibnbd_export *export)
{
	struct ibnbd_record *record = &export->record;
	u64 sequence = export->ownership.sequence;

	if (!record->path || record->saved >= sequence)
		return 0;
	if (record->tried >= sequence) {
		ibnbd_record_note_change(export);
		sequence++;
	}
	if (!ibnbd_srv_wait(record->tried >= sequence || export->removed, TIMEOUT_JIFFIES, false))
		record->error = -ETIMEDOUT;
	return record->saved >= sequence ? 0 : record->error ?: -ENODEV;
}
