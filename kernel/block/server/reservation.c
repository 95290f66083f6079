// SPDX-License-Identifier: GPL-2.0
/*
 * An export's persistent reservations. Each open caches what they let its host do, which is all
 * that the data path reads. A change is answered once it is durable, and once no write that it
 * forbids is left in the disk.
 */
#include "export.h"

/* So that a line for each registrant fits a page. */
#define SHOWN_HOSTNAME 32

static const char *const type_names[IBNBD_NR_PR_TYPES] = {
	[IBNBD_PR_NONE]				= "none",
	[IBNBD_PR_WRITE_EXCLUSIVE]		= "write-exclusive",
	[IBNBD_PR_EXCLUSIVE_ACCESS]		= "exclusive-access",
	[IBNBD_PR_WRITE_EXCLUSIVE_REG_ONLY]	= "write-exclusive-reg-only",
	[IBNBD_PR_EXCLUSIVE_ACCESS_REG_ONLY]	= "exclusive-access-reg-only",
	[IBNBD_PR_WRITE_EXCLUSIVE_ALL_REGS]	= "write-exclusive-all-regs",
	[IBNBD_PR_EXCLUSIVE_ACCESS_ALL_REGS]	= "exclusive-access-all-regs",
};

static struct ibnbd_reservations *reservations_of(struct ibnbd_export *export)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	return &export->ownership.reservations;
}

void ibnbd_reservation_judge(struct ibnbd_srv_open *open)
{
	WRITE_ONCE(open->rights,
		   ibnbd_pr_rights_of(reservations_of(open->export), open->caller.host));
}

static void note_change(struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry)
		ibnbd_reservation_judge(open);
	ibnbd_record_note_change(export);
}

static int check_call(const struct ibnbd_srv_open *open)
{
	if (!open->peer)
		return -ESTALE;
	if (!open->caller.host)
		return -EOPNOTSUPP;
	/* Each holds a worker while it waits. */
	return open->in_reservation_call ? -EBUSY : 0;
}

/* Even a conflict or a list of keys tells a host that another is fenced, so every answer waits. */
static int settle(struct ibnbd_srv_open *open)
{
	int err;

	open->in_reservation_call = true;
	ibnbd_await_barred_writes(open->export, open);
	err = ibnbd_record_wait(open->export);
	open->in_reservation_call = false;
	/* Not ESTALE, which would have the client make its change again. */
	if (!open->peer)
		return -ENOLINK;
	return err ? -EIO : 0;
}

/* These two need the caller's reference to @open, and drop the mutex for a while. */
int ibnbd_reservation_change(struct ibnbd_srv_open *open, const struct ibnbd_pr_change *change)
{
	int err = check_call(open) ?: open->recorded ? 0 : -EROFS;

	if (err)
		return err;
	err = ibnbd_pr_apply(reservations_of(open->export), open->caller.host, change);
	if (!err)
		note_change(open->export);
	return settle(open) ?: err;
}

int ibnbd_reservation_read(struct ibnbd_srv_open *open, struct ibnbd_pr_status *status)
{
	ibnbd_pr_describe(reservations_of(open->export), status);
	return check_call(open) ?: settle(open);
}

/* A host that has rotated its key keeps its registration. */
void ibnbd_reservation_follow_host(struct ibnbd_export *export, u64 was, u64 is)
{
	struct ibnbd_reservations *all = reservations_of(export);

	if (!ibnbd_pr_key_of(all, was) || ibnbd_pr_key_of(all, is))
		return;
	all->registrants[ibnbd_pr_find(all, was)].host = is;
	if (all->holder == was)
		all->holder = is;
	note_change(export);
}

/* The next export of this name may be another disk. */
void ibnbd_reservation_forget(struct ibnbd_export *export)
{
	struct ibnbd_reservations *all = reservations_of(export);

	if (!all->generation && !all->count)
		return;
	memset(all, 0, sizeof(*all));
	ibnbd_record_note_change(export);
}

const char *ibnbd_reservation_type(struct ibnbd_export *export)
{
	return type_names[reservations_of(export)->type];
}

static const char *name_of_host(const struct ibnbd_export *export, u64 host)
{
	const struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry) {
		if (open->caller.host == host)
			return open->hostname;
	}
	return "";
}

int ibnbd_reservation_show_registrants(struct ibnbd_export *export, char *buf)
{
	const struct ibnbd_reservations *all = reservations_of(export);
	const struct ibnbd_registrant *one;
	int length = 0;

	for (one = all->registrants; one < all->registrants + all->count; one++)
		length += sysfs_emit_at(buf, length, "0x%016llx %d %.*s\n", one->key,
					ibnbd_pr_holds(all, one->host), SHOWN_HOSTNAME,
					name_of_host(export, one->host));
	return length;
}
