// SPDX-License-Identifier: GPL-2.0
/*
 * What is wrong with an export, in its state, in the log, and as its clients are told.
 *
 * I/O counts in one of two epochs, and a new epoch begins only when the last has drained. So the
 * oldest I/O is as old as the present epoch, and the data path needs no clock and no shared word.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "export.h"

static bool has_drained(const struct ibnbd_backing *backing, unsigned int epoch)
{
	long in_flight = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		in_flight += READ_ONCE(per_cpu_ptr(backing->lanes, cpu)->in_flight[epoch]);
	return in_flight <= 0;
}

/* For the watcher, under the mutex. */
void ibnbd_health_tick(struct ibnbd_export *export)
{
	struct ibnbd_backing *backing = &export->backing;
	u64 now = get_jiffies_64();
	unsigned int kind;

	if (has_drained(backing, !backing->epoch)) {
		WRITE_ONCE(backing->epoch, !backing->epoch);
		backing->epoch_began = now;
	}
	backing->stalled = now - backing->epoch_began >=
			   (u64)READ_ONCE(export->stall_timeout_s) * HZ;

	for (kind = 0; kind < IBNBD_NR_DISK_ERRORS; kind++) {
		long errors = atomic_long_read(&backing->errors[kind]);

		if (errors == backing->errors_seen[kind])
			continue;
		backing->errors_seen[kind] = errors;
		backing->error_shown_until[kind] = now + IBNBD_SHOWN_JIFFIES;
	}
}

static bool is_shown(const struct ibnbd_backing *backing, enum ibnbd_disk_error kind)
{
	return time_before64(get_jiffies_64(), backing->error_shown_until[kind]);
}

static const char *lost_operation(const struct ibnbd_backing *backing)
{
	if (backing->usual.max_write_zeroes_sectors && !backing->info.max_write_zeroes_sectors)
		return "write-zeroes";
	if (backing->usual.max_discard_sectors && !backing->info.max_discard_sectors)
		return "discards";
	return NULL;
}

/* The worst of what a client feels too. Returns false if there is nothing. */
static bool find_disk_fault(const struct ibnbd_export *export, struct ibnbd_fault *fault)
{
	const struct ibnbd_backing *backing = &export->backing;

	if (backing->presence == IBNBD_MISSING)
		return ibnbd_blame(true, fault, MISSING, "the server's disk %s is gone",
				   export->device);
	if (backing->presence == IBNBD_REPLACED)
		return ibnbd_blame(true, fault, ANOTHER_DISK,
				   "the server's %s is another disk now: its identity has changed",
				   export->device);
	if (backing->stalled)
		return ibnbd_blame(true, fault, STALLED,
				   "the server's disk has left I/O unanswered for over %d s",
				   READ_ONCE(export->stall_timeout_s));
	if (backing->read_only)
		return ibnbd_blame(true, fault, READ_ONLY,
				   "the server's disk has turned read-only");
	if (is_shown(backing, IBNBD_NO_SPACE))
		return ibnbd_blame(true, fault, NO_SPACE, "the server's disk is out of space");
	if (is_shown(backing, IBNBD_MEDIA_ERROR))
		return ibnbd_blame(true, fault, MEDIA_ERROR, "the server's disk has media errors");
	if (is_shown(backing, IBNBD_IO_ERROR))
		return ibnbd_blame(true, fault, IO_ERROR, "the server's disk fails I/O");
	if (lost_operation(backing))
		return ibnbd_blame(true, fault, UNSUPPORTED,
				   "the server's disk refuses %s, which it had offered",
				   lost_operation(backing));
	return false;
}

/* A client finds these out for itself, or is not concerned. */
static bool find_own_fault(const struct ibnbd_export *export, struct ibnbd_fault *fault)
{
	const struct ibnbd_info *usual = &export->backing.usual, *info = &export->backing.info;
	const struct ibnbd_record *record = &export->record;

	if (info->logical_block_size != usual->logical_block_size)
		return ibnbd_blame(true, fault, BLOCK_SIZE,
				   "the disk's block size has changed from %u to %u bytes",
				   usual->logical_block_size, info->logical_block_size);
	if (info->sectors < usual->sectors)
		return ibnbd_blame(true, fault, SHRUNK,
				   "the disk has shrunk from %llu to %llu bytes",
				   usual->sectors << SECTOR_SHIFT, info->sectors << SECTOR_SHIFT);
	if (record->error)
		return ibnbd_blame(true, fault, RECORD,
				   "no new writer is admitted, because %s cannot be written: %pe",
				   record->path, ERR_PTR(record->error));
	if (time_before64(get_jiffies_64(), export->cut_off_until)) {
		*fault = export->cut_off;
		return true;
	}
	if (time_before64(get_jiffies_64(), export->ousted_until)) {
		*fault = export->ousted;
		return true;
	}
	if (record->was_damaged)
		return ibnbd_blame(true, fault, RECORD,
				   "%s was damaged, so who wrote before the export was made is unknown",
				   record->path);
	return false;
}

void ibnbd_health_describe(const struct ibnbd_export *export, struct ibnbd_health *health)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	*health = (struct ibnbd_health){
		.flags = (export->backing.read_only ? IBNBD_HEALTH_READ_ONLY : 0) |
			 (READ_ONCE(export->throttle.is_limited) ? IBNBD_HEALTH_LIMITED : 0),
	};
	find_disk_fault(export, &health->fault);
}

static const char *state_of(const struct ibnbd_backing *backing)
{
	if (backing->presence != IBNBD_PRESENT)
		return "missing";
	return backing->stalled ? "stalled" : "running";
}

/* Look at the disk, and tell everybody what has changed. Under the mutex. */
void ibnbd_health_review(struct ibnbd_export *export)
{
	struct ibnbd_fault fault = {};
	const char *state;

	if (export->removed)
		return;
	ibnbd_backing_look(export);
	state = state_of(&export->backing);
	find_disk_fault(export, &fault);
	export->must_announce |= fault.cause != export->cause_announced;
	export->cause_announced = fault.cause;
	/* A refused operation is the least of all faults, and may last for good. */
	if (!fault.cause || fault.cause == IBNBD_CAUSE_UNSUPPORTED)
		find_own_fault(export, &fault);

	if (ibnbd_condition_set(&export->condition, state, &fault)) {
		if (fault.cause)
			pr_err("export %s: %s\n", export->name, fault.reason);
		else
			pr_info("export %s is well again, on %s\n", export->name,
				export->backing.name);
		sysfs_notify(&export->kobj, NULL, "state");
		kobject_uevent(&export->kobj, KOBJ_CHANGE);
	}
	if (export->must_announce)
		export->must_announce = ibnbd_srv_announce(export);
}

/* The operator has seen what is past, and takes the disk as it is now. Under the mutex. */
void ibnbd_health_forgive(struct ibnbd_export *export)
{
	struct ibnbd_backing *backing = &export->backing;

	if (export->removed)
		return;
	WRITE_ONCE(backing->refused_ops, 0);
	ibnbd_backing_look(export);
	backing->usual = backing->info;
	memset(backing->error_shown_until, 0, sizeof(backing->error_shown_until));
	export->ousted_until = 0;
	export->record.was_damaged = false;
	if (export->record.error)
		ibnbd_record_note_change(export);
	export->must_announce = true;
	ibnbd_health_review(export);
}

/* A setting has changed that clients go by. Under the mutex. */
void ibnbd_export_announce(struct ibnbd_export *export)
{
	export->must_announce = true;
	ibnbd_health_review(export);
	kobject_uevent(&export->kobj, KOBJ_CHANGE);
}
