// SPDX-License-Identifier: GPL-2.0
/* Changing who may write to an export while it is in use. No handle is revoked for that. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "export.h"

#define POLL_JIFFIES	DIV_ROUND_UP(HZ, 100)
#define DRAIN_JIFFIES	(5 * HZ)

static bool has_barred_writes(const struct ibnbd_export *export)
{
	const struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry) {
		if ((!export->writable || open->rights < IBNBD_MAY_WRITE) &&
		    ibnbd_stats_has_writes(open))
			return true;
	}
	return false;
}

/**
 * ibnbd_await_barred_writes() - wait until the disk holds no write that would now be refused
 * @export: an export whose access or reservations have changed
 * @caller: the open that changed them, or NULL for the operator
 *
 * Context: under the mutex, which it drops meanwhile.
 * Return: false if a signal, the export's removal or the end of @caller came first.
 */
bool ibnbd_await_barred_writes(struct ibnbd_export *export, const struct ibnbd_srv_open *caller)
{
	struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry)
		ibnbd_throttle_purge(open);
	/* A write is checked and counted within one RCU section. */
	mutex_unlock(&ibnbd_srv_mutex);
	synchronize_rcu();
	mutex_lock(&ibnbd_srv_mutex);

	/* It polls, so that a write's end need not look for a waiter. */
	while (!ibnbd_srv_wait(!has_barred_writes(export), POLL_JIFFIES, !caller)) {
		if (export->removed || (caller ? !caller->peer : signal_pending(current)))
			return false;
	}
	return true;
}

static int allow_writes(struct ibnbd_export *export)
{
	int err = ibnbd_backing_claim(export);

	if (err)
		return err;
	WRITE_ONCE(export->writable, true);
	export->was_writable = true;
	ibnbd_export_announce(export);
	return 0;
}

static int forbid_writes(struct ibnbd_export *export)
{
	WRITE_ONCE(export->writable, false);
	ibnbd_export_announce(export);
	if (!ibnbd_await_barred_writes(export, NULL))
		return ibtrs_refuse(-EINPROGRESS,
				    "access: export %s is read-only, but its disk still holds writes; try again",
				    export->name);
	return ibnbd_backing_unclaim(export);
}

int ibnbd_export_set_access(struct ibnbd_export *export, bool writable)
{
	int err;

	mutex_lock(&ibnbd_srv_mutex);
	err = writable ? allow_writes(export) : forbid_writes(export);
	mutex_unlock(&ibnbd_srv_mutex);
	return err;
}

/* The next after @open, or the first if that is NULL. A revoked one counts until it drains. */
static struct ibnbd_srv_open *writer_after(struct ibnbd_export *export, struct ibnbd_srv_open *open)
{
	open = list_prepare_entry(open, &export->opens, entry);
	list_for_each_entry_continue(open, &export->opens, entry) {
		if (open->writes)
			return open;
	}
	return NULL;
}

static bool has_draining_writer(struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open = NULL;

	while ((open = writer_after(export, open)) && open->peer)
		;
	return open;
}

/* The writer that is left becomes the holder, and so can resume after a restart of the server. */
static int stop_sharing(struct ibnbd_export *export)
{
	struct ibnbd_srv_open *first, *second;

	if (!ibnbd_srv_wait(!has_draining_writer(export), DRAIN_JIFFIES, true))
		return ibtrs_refuse(-EBUSY,
				    "shared: the disk of export %s still holds writes of a client that has left; try again",
				    export->name);
	first = writer_after(export, NULL);
	second = first ? writer_after(export, first) : NULL;
	if (second)
		return ibtrs_refuse(-EBUSY,
				    "shared: both %s of host %s and %s of host %s may write to export %s; unmap or evict all writers but one",
				    first->session, first->hostname, second->session,
				    second->hostname, export->name);
	/* As the holder, it could repeat a write that another has since overwritten. */
	if (first && ibtrs_srv_liveness(first->peer->session) != IBTRS_SRV_ALIVE)
		return ibtrs_refuse(-EBUSY,
				    "shared: the last writer of export %s, host %s, is silent; wait for it, or evict it",
				    export->name, first->hostname);
	WRITE_ONCE(export->shared, false);
	if (first)
		ibnbd_writer_note(first);
	return 0;
}

static int change_sharing(struct ibnbd_export *export, bool shared)
{
	int err = 0;

	if (export->removed)
		return ibtrs_refuse(-ENODEV, "shared: export %s is being removed", export->name);
	if (shared) {
		WRITE_ONCE(export->shared, true);
		export->ownership.held = false;
		ibnbd_record_note_change(export);
	} else {
		err = stop_sharing(export);
	}
	if (err)
		return err;
	/* A record that cannot be written shows in the export's state. */
	ibnbd_record_wait(export);
	ibnbd_export_announce(export);
	return 0;
}

int ibnbd_export_set_shared(struct ibnbd_export *export, bool shared)
{
	int err = 0;

	mutex_lock(&ibnbd_srv_mutex);
	if (shared != export->shared)
		err = change_sharing(export, shared);
	mutex_unlock(&ibnbd_srv_mutex);
	return err;
}
