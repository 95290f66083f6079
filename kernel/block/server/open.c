// SPDX-License-Identifier: GPL-2.0
/*
 * Who has an export open.
 *
 * A handle fences I/O. Once it is revoked nothing more is accepted under it, and no writer gets a
 * new one until all that was written under it has left the disk's queue. So a write that its
 * client has given up cannot land after a later one.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>
#include <linux/slab.h>

#include "export.h"

#define SHUTDOWN_SETTLE_JIFFIES	(60 * HZ)
#define SHUTDOWN_TELL_JIFFIES	HZ

static LIST_HEAD(peers);
bool ibnbd_srv_shutting_down;

static int notify(struct ibnbd_peer *peer, enum ibnbd_notice_type type, u64 handle, u16 flags)
{
	struct ibnbd_notice notice = { .handle = handle, .type = type, .flags = flags };
	u8 message[IBNBD_NOTICE_SIZE];
	struct ibtrs_cursor out = ibtrs_cursor(message, sizeof(message));

	ibnbd_put_notice(&out, &notice);
	return ibtrs_srv_send(peer->session, message, sizeof(message), false);
}

static void ibnbd_srv_free_open(struct work_struct *work)
{
	struct ibnbd_srv_open *open = container_of(work, struct ibnbd_srv_open, drained);

	mutex_lock(&ibnbd_srv_mutex);
	if (list_is_singular(&open->export->opens))
		ibnbd_export_kick(open->export);
	ibnbd_stats_add(&open->export->past_stats, open);
	list_del(&open->entry);
	mutex_unlock(&ibnbd_srv_mutex);
	wake_up_all(&ibnbd_srv_changed);
	percpu_ref_exit(&open->io);
	free_percpu(open->stats);
	kfree(open);
}

/* A grace period has passed since the revocation, so no lookup still sees the open. */
static void ibnbd_srv_open_drained(struct percpu_ref *io)
{
	queue_work(ibnbd_srv_wq, &container_of(io, struct ibnbd_srv_open, io)->drained);
}

void ibnbd_srv_close_open(struct ibnbd_srv_open *open)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	if (open->writes && open->token == open->export->ownership.sole_writer)
		ibnbd_writer_start_lease(open->export, open->peer);
	xa_erase(&open->peer->opens, open->handle);
	open->peer->nr_opens--;
	open->peer = NULL;
	percpu_ref_kill(&open->io);
	ibnbd_throttle_purge(open);
}

/* A client that misses the notice learns of it from its next I/O. @why is NULL if it is logged. */
void ibnbd_srv_revoke(struct ibnbd_srv_open *open, const char *why)
{
	if (why)
		pr_warn_ratelimited("export %s is taken from %s: %s\n", open->export->name,
				    open->session, why);
	notify(open->peer, IBNBD_NOTICE_REVOKED, open->handle, 0);
	ibnbd_srv_close_open(open);
}

void ibnbd_srv_revoke_all(struct ibnbd_export *export, const char *why)
{
	struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry) {
		if (open->peer)
			ibnbd_srv_revoke(open, why);
	}
}

/* Have every client ask for the description again. RNBD has no way to tell one. */
int ibnbd_srv_announce(struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open;
	int err = 0;

	list_for_each_entry(open, &export->opens, entry) {
		if (open->peer && ibnbd_speaks_native(open->peer))
			err = notify(open->peer, IBNBD_NOTICE_CHANGED, open->handle, 0) ?: err;
	}
	return err;
}

static bool wants_to_write(const struct ibnbd_srv_call *call)
{
	return call->head.flags & IBNBD_OPEN_WRITE;
}

/* The session's older handle goes, and so does the device's in an earlier session. */
static int close_predecessors(struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	struct ibnbd_srv_open *other;

	list_for_each_entry(other, &export->opens, entry) {
		if (other->peer == call->peer && other->handle > call->head.handle)
			return -ESTALE;
		if (other->peer == call->peer ||
		    (other->peer && other->writes && wants_to_write(call) &&
		     other->token == call->wish.writer))
			ibnbd_srv_close_open(other);
	}
	return 0;
}

/* A reader waits too, for its own reads. Otherwise each new handle could fill a hung disk anew. */
static int check_drained(struct ibnbd_srv_call *call, const struct ibnbd_export *export)
{
	const struct ibnbd_srv_open *other;

	list_for_each_entry(other, &export->opens, entry) {
		if (other->peer)
			continue;
		if ((other->writes && wants_to_write(call)) || other->token == call->wish.writer)
			return ibnbd_blame(-EAGAIN, &call->refusal, DRAINING,
					   "the server's disk still holds earlier I/O");
	}
	return 0;
}

static struct ibnbd_srv_open *new_open(const struct ibnbd_srv_call *call,
				       struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open = kzalloc(sizeof(*open), GFP_NOIO);

	if (!open)
		return NULL;
	open->stats = alloc_percpu_gfp(struct ibnbd_stats, GFP_NOIO | __GFP_NOWARN);
	if (!open->stats || percpu_ref_init(&open->io, ibnbd_srv_open_drained, 0, GFP_NOIO)) {
		free_percpu(open->stats);
		kfree(open);
		return NULL;
	}
	open->export = export;
	open->peer = call->peer;
	open->handle = call->head.handle;
	open->token = call->wish.writer;
	open->writes = wants_to_write(call);
	open->no_flushes = call->head.flags & IBNBD_OPEN_NO_FLUSHES;
	open->caller = call->caller;
	strscpy(open->session, ibtrs_srv_name(call->peer->session), sizeof(open->session));
	strscpy(open->hostname, ibtrs_srv_hostname(call->peer->session), sizeof(open->hostname));
	INIT_WORK(&open->drained, ibnbd_srv_free_open);
	INIT_LIST_HEAD(&open->backlog.waiting);
	ibnbd_reservation_judge(open);
	ibnbd_ballot_judge(open);
	return open;
}

static int add_open(struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	struct ibnbd_peer *peer = call->peer;
	struct ibnbd_srv_open *open;

	if (xa_reserve(&peer->opens, call->head.handle, GFP_NOIO))
		return -ENOMEM;
	open = new_open(call, export);
	if (!open) {
		xa_release(&peer->opens, call->head.handle);
		return -ENOMEM;
	}
	xa_store(&peer->opens, open->handle, open, GFP_NOIO);
	peer->nr_opens++;
	list_add_tail(&open->entry, &export->opens);
	if (open->writes)
		ibnbd_writer_note(open);
	ibnbd_srv_restrict(peer, export);
	return 0;
}

static int try_to_open(struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	struct ibnbd_srv_open *other = xa_load(&call->peer->opens, call->head.handle);
	bool writes = wants_to_write(call);

	/* An OPEN is a read to the transport, so it may come twice. */
	if (other)
		return other->handle == call->head.handle && other->export == export &&
		       other->writes == writes && (!writes || other->token == call->wish.writer) ?
		       0 : -EINVAL;
	if (writes && !export->writable)
		return ibnbd_blame(-EROFS, &call->refusal, READ_ONLY,
				   "the export is read-only, so it needs access=ro");
	/* A holder that waits for its own I/O to drain is not away. */
	if (writes && call->wish.writer == export->ownership.sole_writer)
		ibnbd_writer_start_lease(export, call->peer);
	if (call->wish.instance != export->instance ||
	    (writes && call->wish.generation != export->ownership.generation))
		return -EAGAIN;
	if (call->peer->nr_opens >= IBNBD_MAX_OPENS)
		return ibnbd_blame(-ENOSPC, &call->refusal, TOO_MANY,
				   "the session has %d devices, the most that it can",
				   IBNBD_MAX_OPENS);

	return close_predecessors(call, export) ?:
	       (writes ? ibnbd_writer_make_way(call, export) : 0) ?:
	       check_drained(call, export) ?: add_open(call, export);
}

static int blame_record(struct ibnbd_srv_call *call, int err)
{
	return ibnbd_blame(-EIO, &call->refusal, RECORD,
			   "the server cannot write the export's record: %pe", ERR_PTR(err));
}

/* A writer's handle counts only once a restart of the server could not forget whose it is. */
static int confirm_writer(struct ibnbd_srv_call *call, struct ibnbd_export *export, bool is_new)
{
	int err = ibnbd_record_wait(export);
	struct ibnbd_srv_open *open = xa_load(&call->peer->opens, call->head.handle);

	if (!open || open->export != export)
		return -EAGAIN;
	if (!err || open->recorded) {
		WRITE_ONCE(open->recorded, true);
		return 0;
	}
	ibnbd_srv_close_open(open);
	if (is_new)
		export->ownership.held = false;
	return blame_record(call, err);
}

/*
 * Once ibnbd_srv_check_access() has agreed. It may drop the mutex for a while, so the caller needs
 * a reference to @export.
 */
int ibnbd_srv_open_export(struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	bool is_new = call->wish.writer != export->ownership.sole_writer;
	int err;

	/* A writer that the record could not hold must not displace the one that it has. */
	if (wants_to_write(call) && is_new && export->record.error) {
		err = ibnbd_record_wait(export);
		return err ? blame_record(call, err) : -EAGAIN;
	}
	err = try_to_open(call, export);
	return err || !wants_to_write(call) ? err : confirm_writer(call, export, is_new);
}

/* A client of version 1.0 gives up for good on these errors, and waits on EAGAIN. */
static int for_earlier_client(const struct ibnbd_srv_call *call, const struct ibnbd_export *export,
			      int err)
{
	u16 cause = call->refusal.cause;
	bool passes = cause == IBNBD_CAUSE_MISSING || ibnbd_is_denial(cause) ||
		      cause == IBNBD_CAUSE_RECORD;

	return passes && export && call->wish.instance == export->instance ? -EAGAIN : err;
}

/* QUERY, and OPEN, which is a QUERY and more. */
int ibnbd_srv_query(struct ibnbd_srv_call *call, struct ibnbd_info *info,
		    struct ibnbd_health *health)
{
	struct ibnbd_export *export;
	int err;

	mutex_lock(&ibnbd_srv_mutex);
	ibnbd_writer_identify(call);
	export = ibnbd_export_find(call->wish.name);
	if (export)
		kobject_get(&export->kobj);
	err = ibnbd_srv_check_access(call, export);
	if (!err && call->head.op == IBNBD_OP_OPEN)
		err = ibnbd_srv_open_export(call, export);
	if (err) {
		ibnbd_srv_note_refusal(call, export);
		if (!call->caller.host)
			err = for_earlier_client(call, export, err);
	} else {
		if (call->head.op == IBNBD_OP_OPEN)
			ibnbd_srv_note_success(call);
		ibnbd_export_describe(export, info);
		ibnbd_health_describe(export, health);
		if (export->ownership.sole_writer == call->wish.writer)
			info->flags |= IBNBD_INFO_YOU_WROTE_LAST;
	}
	mutex_unlock(&ibnbd_srv_mutex);
	if (export)
		kobject_put(&export->kobj);
	return err;
}

void ibnbd_srv_close_handle(struct ibnbd_peer *peer, u64 handle)
{
	struct ibnbd_srv_open *open;

	mutex_lock(&ibnbd_srv_mutex);
	open = xa_load(&peer->opens, handle);
	if (open && open->handle == handle)
		ibnbd_srv_close_open(open);
	if (handle)
		ibnbd_writer_release(peer, handle);
	mutex_unlock(&ibnbd_srv_mutex);
}

int ibnbd_srv_peer_begin(struct ibtrs_srv_session *session)
{
	struct ibnbd_peer *peer = ibtrs_srv_private(session);

	peer->session = session;
	peer->token = get_random_u64() | 1;
	xa_init(&peer->opens);
	mutex_lock(&ibnbd_srv_mutex);
	list_add(&peer->entry, &peers);
	mutex_unlock(&ibnbd_srv_mutex);
	return 0;
}

static void close_all(struct ibnbd_peer *peer)
{
	struct ibnbd_srv_open *open;
	unsigned long handle;

	xa_for_each(&peer->opens, handle, open)
		ibnbd_srv_close_open(open);
}

void ibnbd_srv_peer_end(struct ibtrs_srv_session *session)
{
	struct ibnbd_peer *peer = ibtrs_srv_private(session);

	mutex_lock(&ibnbd_srv_mutex);
	close_all(peer);
	if (ibtrs_srv_was_dismissed(session))
		ibnbd_writer_release(peer, 0);
	list_del(&peer->entry);
	mutex_unlock(&ibnbd_srv_mutex);
	xa_destroy(&peer->opens);
}

/* No flush at a later shutdown can vouch for what was written until now. */
void ibnbd_srv_note_lost_cache(const struct ibnbd_export *export)
{
	struct ibnbd_peer *peer;

	lockdep_assert_held(&ibnbd_srv_mutex);
	list_for_each_entry(peer, &peers, entry)
		peer->lost |= peer->written & ibnbd_export_mark(export);
}

/* One disk that could not be flushed must not cost a session its others. */
static void tell_of_shutdown(struct ibnbd_peer *peer, u64 unflushed)
{
	struct ibnbd_export *export = NULL;

	if (!(peer->written & unflushed) && !peer->lost) {
		notify(peer, IBNBD_NOTICE_SHUTDOWN, 0, IBNBD_NOTICE_FLUSHED);
		return;
	}
	while ((export = ibnbd_export_after(export))) {
		/* A client of version 1.0 names no host, and would ignore the handle. */
		if (export->holder_peer == peer->token && export->ownership.host &&
		    export->settled && !export->flush_failed &&
		    !(peer->lost & ibnbd_export_mark(export)))
			notify(peer, IBNBD_NOTICE_SHUTDOWN, export->holder_handle,
			       IBNBD_NOTICE_FLUSHED);
	}
	notify(peer, IBNBD_NOTICE_SHUTDOWN, 0, 0);
}

/* Stop all I/O, flush every disk, and tell the clients, so that they may resume after a reboot. */
void ibnbd_srv_shut_down(void)
{
	unsigned long deadline;
	struct ibnbd_peer *peer;
	u64 unflushed;

	mutex_lock(&ibnbd_srv_mutex);
	ibnbd_srv_shutting_down = true;
	list_for_each_entry(peer, &peers, entry)
		close_all(peer);
	unflushed = ibnbd_exports_settle(SHUTDOWN_SETTLE_JIFFIES);

	list_for_each_entry(peer, &peers, entry)
		tell_of_shutdown(peer, unflushed);
	deadline = jiffies + SHUTDOWN_TELL_JIFFIES;
	list_for_each_entry(peer, &peers, entry) {
		long left = deadline - jiffies;

		if (left > 0 && ibtrs_srv_liveness(peer->session) != IBTRS_SRV_ABSENT)
			ibtrs_srv_wait_sent(peer->session, left);
	}
	mutex_unlock(&ibnbd_srv_mutex);
}
