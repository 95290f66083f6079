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

#define MAX_OPENS		4096	/* in a session */
#define SHUTDOWN_DRAIN_JIFFIES	(30 * HZ)
#define SHUTDOWN_TELL_JIFFIES	HZ

static LIST_HEAD(peers);
static bool shutting_down;
static DECLARE_WAIT_QUEUE_HEAD(open_drained);

static int notify(struct ibnbd_peer *peer, enum ibnbd_notice_type type, u64 handle, u16 flags)
{
	struct ibnbd_notice notice = { .handle = handle, .type = type, .flags = flags };
	u8 message[IBNBD_NOTICE_SIZE];
	struct ibtrs_cursor out = ibtrs_cursor(message, sizeof(message));

	ibnbd_put_notice(&out, &notice);
	return ibtrs_srv_send(peer->session, message, sizeof(message), false);
}

static void free_open(struct work_struct *work)
{
	struct ibnbd_srv_open *open = container_of(work, struct ibnbd_srv_open, drained);

	mutex_lock(&ibnbd_srv_mutex);
	list_del(&open->entry);
	mutex_unlock(&ibnbd_srv_mutex);
	wake_up_all(&open_drained);
	percpu_ref_exit(&open->io);
	kfree(open);
}

/* A grace period has passed since the revocation, so no lookup still sees the open. */
static void on_drained(struct percpu_ref *io)
{
	queue_work(ibnbd_srv_wq, &container_of(io, struct ibnbd_srv_open, io)->drained);
}

static void close_open(struct ibnbd_srv_open *open)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	xa_erase(&open->peer->opens, open->handle);
	open->peer->nr_opens--;
	open->peer = NULL;
	percpu_ref_kill(&open->io);
}

/* A client that misses the notice learns of it from its next I/O. */
static void revoke(struct ibnbd_srv_open *open, const char *why)
{
	pr_warn_ratelimited("export %s is taken from %s: %s\n", open->export->name,
			    ibtrs_srv_name(open->peer->session), why);
	notify(open->peer, IBNBD_NOTICE_REVOKED, open->handle, 0);
	close_open(open);
}

void ibnbd_srv_revoke_all(struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry) {
		if (open->peer)
			revoke(open, "it is being removed");
	}
}

static bool is_absent(const struct ibnbd_peer *peer)
{
	return ibtrs_srv_liveness(peer->session) == IBTRS_SRV_ABSENT;
}

static bool speaks_native(const struct ibnbd_peer *peer)
{
	return ibtrs_srv_speaks(peer->session) == IBTRS_PROTOCOL_NATIVE;
}

/* A client with no path is judged by where its last ones came from. */
static bool may_keep(const struct ibnbd_peer *peer, const struct ibnbd_export *export)
{
	unsigned int i;

	if (ibtrs_srv_has_path(peer->session, ibnbd_allows, export))
		return true;
	for (i = 0; i < IBTRS_MAX_PATHS; i++) {
		if (peer->sources[i].sa.sa_family && ibnbd_allows(&peer->sources[i], export))
			return is_absent(peer);
	}
	return false;
}

static void remember_source(struct ibnbd_peer *peer, const union ibtrs_addr *src)
{
	unsigned int i;

	for (i = 0; i < IBTRS_MAX_PATHS; i++) {
		if (ibtrs_addr_equal(&peer->sources[i], src))
			return;
	}
	peer->sources[peer->nr_sources++ % IBTRS_MAX_PATHS] = *src;
}

bool ibnbd_allows(const union ibtrs_addr *src, const void *export)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	return ibtrs_allow_contains(((const struct ibnbd_export *)export)->allow, src);
}

/* A session keeps an export only while every one of its paths is allowed to use it. */
void ibnbd_srv_enforce_allow(struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry) {
		if (!open->peer)
			continue;
		if (may_keep(open->peer, export))
			ibtrs_srv_restrict(open->peer->session, ibnbd_allows, export);
		else
			revoke(open, "it is no longer allowed");
	}
}

bool ibnbd_srv_admit(struct ibtrs_srv_session *session, const union ibtrs_addr *src)
{
	struct ibnbd_peer *peer = ibtrs_srv_private(session);
	struct ibnbd_srv_open *open;
	unsigned long handle;
	bool allowed = true;

	mutex_lock(&ibnbd_srv_mutex);
	xa_for_each(&peer->opens, handle, open)
		allowed &= ibnbd_allows(src, open->export);
	if (allowed)
		remember_source(peer, src);
	mutex_unlock(&ibnbd_srv_mutex);
	return allowed;
}

int ibnbd_srv_announce_size(struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open;
	int err = 0;

	mutex_lock(&ibnbd_srv_mutex);
	list_for_each_entry(open, &export->opens, entry) {
		/* RNBD has no way to tell a client. */
		if (open->peer && speaks_native(open->peer))
			err = notify(open->peer, IBNBD_NOTICE_RESIZED, open->handle, 0) ?: err;
	}
	mutex_unlock(&ibnbd_srv_mutex);
	return err;
}

/* Returns 0, -EAGAIN if @other is on its way out or may soon be, or why it stays. */
static int make_way(struct ibnbd_srv_open *other, struct ibnbd_peer *peer, u64 handle, u64 writer)
{
	bool both_write = writer && other->writer;

	if (!other->peer)
		return both_write ? -EAGAIN : 0;
	if (other->peer == peer && other->handle > handle)
		return -ESTALE;
	if (other->peer == peer || (both_write && other->writer == writer)) {
		close_open(other);
		return both_write ? -EAGAIN : 0;
	}
	/* An RNBD writer has no token, so one that has gone silent may be this very client. */
	if (!both_write || (other->export->shared && speaks_native(other->peer)))
		return 0;

	switch (ibtrs_srv_liveness(other->peer->session)) {
	case IBTRS_SRV_ALIVE:
		return other->export->shared ? 0 : -EBUSY;
	case IBTRS_SRV_ABSENT:
		revoke(other, "it has no path, and another writer has come");
		fallthrough;
	default:
		return -EAGAIN;
	}
}

static void note_writer(struct ibnbd_export *export, u64 writer)
{
	struct ibnbd_srv_open *other;

	if (export->sole_writer != writer)
		export->generation++;
	export->sole_writer = writer;
	list_for_each_entry(other, &export->opens, entry) {
		if (other->writer && other->writer != writer)
			export->sole_writer = 0;
	}
}

static int add_open(struct ibnbd_peer *peer, struct ibnbd_export *export,
		    const struct ibnbd_head *head, u64 writer)
{
	struct ibnbd_srv_open *open = kzalloc(sizeof(*open), GFP_NOIO);

	if (!open)
		return -ENOMEM;
	open->export = export;
	open->peer = peer;
	open->handle = head->handle;
	open->writer = writer;
	open->no_flushes = head->flags & IBNBD_OPEN_NO_FLUSHES;
	INIT_WORK(&open->drained, free_open);
	if (percpu_ref_init(&open->io, on_drained, 0, GFP_NOIO))
		goto free;
	if (xa_insert(&peer->opens, open->handle, open, GFP_NOIO))
		goto exit_ref;

	peer->nr_opens++;
	list_add_tail(&open->entry, &export->opens);
	if (writer)
		note_writer(export, writer);
	ibtrs_srv_restrict(peer->session, ibnbd_allows, export);
	return 0;

exit_ref:
	percpu_ref_exit(&open->io);
free:
	kfree(open);
	return -ENOMEM;
}

/* Under the mutex, once ibnbd_srv_check_access() has agreed. */
int ibnbd_srv_open_export(struct ibnbd_peer *peer, struct ibnbd_export *export,
			  const struct ibnbd_head *head, const struct ibnbd_open *wish)
{
	u64 writer = head->flags & IBNBD_OPEN_WRITE ? wish->writer : 0;
	struct ibnbd_srv_open *other = xa_load(&peer->opens, head->handle);
	int err = 0;

	/* An OPEN is a read to the transport, so it may come twice. */
	if (other)
		return other->handle == head->handle && other->export == export &&
		       other->writer == writer ? 0 : -EINVAL;
	if (writer && !export->writable)
		return -EROFS;
	if (wish->instance != export->instance ||
	    (writer && wish->generation != export->generation))
		return -EAGAIN;
	if (peer->nr_opens >= MAX_OPENS)
		return -ENOSPC;

	list_for_each_entry(other, &export->opens, entry) {
		err = make_way(other, peer, head->handle, writer) ?: err;
		if (err && err != -EAGAIN)
			break;
	}
	return err ?: add_open(peer, export, head, writer);
}

/* Whether a session may use an export at all. @export may be NULL. Under the mutex. */
int ibnbd_srv_check_access(struct ibnbd_peer *peer, const struct ibnbd_export *export)
{
	if (shutting_down)
		return -ESHUTDOWN;
	if (!export || ibnbd_medium_changed(export))
		return -ENOENT;
	if (!ibtrs_srv_has_path(peer->session, ibnbd_allows, export))
		return is_absent(peer) ? -EAGAIN : -EACCES;
	return 0;
}

/* QUERY, and OPEN, which is a QUERY and more. */
int ibnbd_srv_query(struct ibnbd_peer *peer, const struct ibnbd_head *head,
		    const struct ibnbd_open *wish, struct ibnbd_info *info)
{
	struct ibnbd_export *export;
	int err;

	mutex_lock(&ibnbd_srv_mutex);
	export = ibnbd_export_find(wish->name);
	err = ibnbd_srv_check_access(peer, export);
	if (!err && head->op == IBNBD_OP_OPEN)
		err = ibnbd_srv_open_export(peer, export, head, wish);
	if (!err) {
		ibnbd_export_describe(export, info);
		if (export->sole_writer == wish->writer)
			info->flags |= IBNBD_INFO_YOU_WROTE_LAST;
	}
	mutex_unlock(&ibnbd_srv_mutex);
	return err;
}

void ibnbd_srv_close_handle(struct ibnbd_peer *peer, u64 handle)
{
	struct ibnbd_srv_open *open;

	mutex_lock(&ibnbd_srv_mutex);
	open = xa_load(&peer->opens, handle);
	if (open && open->handle == handle)
		close_open(open);
	mutex_unlock(&ibnbd_srv_mutex);
}

int ibnbd_srv_peer_begin(struct ibtrs_srv_session *session)
{
	struct ibnbd_peer *peer = ibtrs_srv_private(session);

	peer->session = session;
	peer->rnbd_writer = get_random_u64() | 1;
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
		close_open(open);
}

void ibnbd_srv_peer_end(struct ibtrs_srv_session *session)
{
	struct ibnbd_peer *peer = ibtrs_srv_private(session);

	mutex_lock(&ibnbd_srv_mutex);
	close_all(peer);
	list_del(&peer->entry);
	mutex_unlock(&ibnbd_srv_mutex);
	xa_destroy(&peer->opens);
}

/* For an export whose opens have all been revoked. Returns false if the time ran out. */
bool ibnbd_srv_wait_drained(struct ibnbd_export *export, long timeout)
{
	return wait_event_idle_timeout(open_drained, list_empty_careful(&export->opens), timeout);
}

/* Stop all I/O, flush every disk, and tell the clients, so that they may resume after a reboot. */
void ibnbd_srv_shut_down(void)
{
	unsigned long deadline;
	struct ibnbd_peer *peer;
	bool flushed;

	mutex_lock(&ibnbd_srv_mutex);
	shutting_down = true;
	list_for_each_entry(peer, &peers, entry)
		close_all(peer);
	mutex_unlock(&ibnbd_srv_mutex);

	flushed = ibnbd_exports_settle(SHUTDOWN_DRAIN_JIFFIES);

	mutex_lock(&ibnbd_srv_mutex);
	list_for_each_entry(peer, &peers, entry)
		notify(peer, IBNBD_NOTICE_SHUTDOWN, 0, flushed ? IBNBD_NOTICE_FLUSHED : 0);
	deadline = jiffies + SHUTDOWN_TELL_JIFFIES;
	list_for_each_entry(peer, &peers, entry) {
		long left = deadline - jiffies;

		if (left > 0 && ibtrs_srv_liveness(peer->session) != IBTRS_SRV_ABSENT)
			ibtrs_srv_wait_sent(peer->session, left);
	}
	mutex_unlock(&ibnbd_srv_mutex);
}
