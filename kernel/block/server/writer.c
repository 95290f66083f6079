// SPDX-License-Identifier: GPL-2.0
/*
 * Who may write. An exclusive export has a holder until that gives it back. Without force, a
 * newcomer gets it from a holder that has gone silent in one of these ways only:
 *
 *   the same host, rebooted      as soon as the old session misses heartbeats
 *   the same host otherwise      as soon as the old session has no path
 *   another host                 when the holder's lease has ended, unless the export says never
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "export.h"

static bool forces(const struct ibnbd_srv_call *call)
{
	return call->caller.flags & IBNBD_CALLER_FORCES;
}

static bool is_keyed(u64 host)
{
	return host && !(host & 1);
}

static u64 host_of(const struct ibtrs_key *key)
{
	struct ibtrs_cursor in = ibtrs_cursor(key, sizeof(*key));

	return ibtrs_get64(&in) << 2 | 2;
}

/* A host with a key is that key, whatever it says. One without cannot claim to be such a host. */
void ibnbd_writer_identify(struct ibnbd_srv_call *call)
{
	if (call->peer->security.keyed)
		call->caller.host = host_of(&call->peer->security.peer);
	else if (call->caller.host)
		call->caller.host |= 1;
}

/* A holder that has rotated its key is known by the new one. */
void ibnbd_writer_follow_key(struct ibnbd_srv_open *open)
{
	struct ibnbd_ownership *ownership = &open->export->ownership;
	u64 was = open->caller.host, host = host_of(&open->peer->security.peer);

	if (!open->peer->security.keyed || was == host)
		return;
	open->caller.host = host;
	ibnbd_reservation_follow_host(open->export, was, host);
	ibnbd_reservation_judge(open);
	if (ownership->sole_writer == open->token) {
		ownership->host = host;
		ibnbd_record_note_change(open->export);
	}
}

/* A client of version 1.0 has only its name to show. */
static bool is_same_host(const struct ibnbd_srv_call *call, u64 host, const char *hostname)
{
	if ((call->caller.host && host) || is_keyed(call->caller.host) || is_keyed(host))
		return call->caller.host == host;
	return !strcmp(ibtrs_srv_hostname(call->peer->session), hostname);
}

static bool has_rebooted(const struct ibnbd_srv_call *call, const struct ibnbd_srv_open *earlier)
{
	return call->caller.host && call->caller.host == earlier->caller.host &&
	       call->caller.boot != earlier->caller.boot;
}

static void note_takeover(const struct ibnbd_srv_call *call, struct ibnbd_export *export,
			  const char *loser)
{
	ibnbd_blame(0, &export->ousted, ANOTHER_WRITER,
		    "another writer, host %s, has taken the export from host %s%s",
		    ibtrs_srv_hostname(call->peer->session), loser,
		    forces(call) ? " by force" : "");
	export->ousted_until = get_jiffies_64() + IBNBD_SHOWN_JIFFIES;
}

static int wait_for_lease(struct ibnbd_srv_call *call, const struct ibnbd_export *export,
			  const char *hostname, unsigned int left_s)
{
	if (READ_ONCE(export->never_taken_over))
		return ibnbd_blame(-EBUSY, &call->refusal, HELD,
				   "another writer has the export: host %s, which is away, and the export is never taken over",
				   hostname);
	if (left_s)
		return ibnbd_blame(-EAGAIN, &call->refusal, LEASE,
				   "host %s holds the export and is away; its lease ends in %u s",
				   hostname, left_s);
	return 0;
}

/* Returns 0 if @holder must go, -EAGAIN if it may soon have to, or -EBUSY. */
static int challenge(struct ibnbd_srv_call *call, const struct ibnbd_srv_open *holder)
{
	enum ibtrs_srv_liveness liveness = ibtrs_srv_liveness(holder->peer->session);
	bool same_host = is_same_host(call, holder->caller.host, holder->hostname);

	if (forces(call))
		return 0;
	if (liveness == IBTRS_SRV_ALIVE)
		return ibnbd_blame(-EBUSY, &call->refusal, HELD,
				   "another writer has the export: session %s of host %s",
				   holder->session, holder->hostname);
	/* An RNBD writer has no identity, so one that has gone silent may be this very client. */
	if (same_host || !ibnbd_speaks_native(holder->peer))
		return has_rebooted(call, holder) || liveness == IBTRS_SRV_ABSENT ? 0 : -EAGAIN;
	return wait_for_lease(call, holder->export, holder->hostname,
			      ibtrs_srv_lease_left(holder->peer->session));
}

/* The holder has no open: it is cut off, its session has ended, or the server has restarted. */
static int challenge_record(struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	const struct ibnbd_ownership *ownership = &export->ownership;
	u64 left = max_t(s64, export->held_until - get_jiffies_64(), 0);
	int err = 0;

	if (!ownership->held || export->shared || ownership->sole_writer == call->wish.writer ||
	    is_same_host(call, ownership->host, ownership->hostname))
		return 0;
	if (!forces(call))
		err = wait_for_lease(call, export, ownership->hostname, DIV_ROUND_UP_ULL(left, HZ));
	if (!err)
		note_takeover(call, export, ownership->hostname);
	return err;
}

static bool is_rival(const struct ibnbd_srv_call *call, const struct ibnbd_srv_open *other)
{
	return other->peer && other->writes && other->peer != call->peer &&
	       other->token != call->wish.writer;
}

/*
 * On a shared export, only this very client's last life must go, whose writes may still wait for a
 * limit. Any silent RNBD writer may be that.
 */
static int make_way_in_shared(const struct ibnbd_srv_call *call, struct ibnbd_srv_open *other)
{
	enum ibtrs_srv_liveness liveness = ibtrs_srv_liveness(other->peer->session);
	bool rebooted = has_rebooted(call, other);

	if ((ibnbd_speaks_native(other->peer) && !rebooted) || liveness == IBTRS_SRV_ALIVE)
		return 0;
	if (liveness == IBTRS_SRV_QUIET && !rebooted)
		return -EAGAIN;
	ibnbd_srv_revoke(other, "it is silent, and another writer has come");
	return 0;
}

/* The last writer no longer holds the export, and cannot resume on it. */
void ibnbd_writer_depose(struct ibnbd_export *export)
{
	export->ownership.generation++;
	export->ownership.sole_writer = 0;
	export->ownership.held = false;
	ibnbd_record_note_change(export);
}

/* Revoke the writers that must go before the caller may write, or say why one stays. */
int ibnbd_writer_make_way(struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	char why[IBNBD_HOSTNAME_SIZE + 32];
	struct ibnbd_srv_open *other;
	int err;

	list_for_each_entry(other, &export->opens, entry) {
		if (!is_rival(call, other))
			continue;
		err = export->shared ? make_way_in_shared(call, other) : challenge(call, other);
		if (err)
			return err;
		if (export->shared)
			continue;
		snprintf(why, sizeof(why), "host %s takes it over%s",
			 ibtrs_srv_hostname(call->peer->session), forces(call) ? " by force" : "");
		/* An RNBD writer may be this very client, and that is no fault. */
		if (forces(call) || (ibnbd_speaks_native(other->peer) &&
				     !is_same_host(call, other->caller.host, other->hostname)))
			note_takeover(call, export, other->hostname);
		ibnbd_srv_revoke(other, why);
		/* The loser must not win it back while its writes drain. */
		ibnbd_writer_depose(export);
	}
	return challenge_record(call, export);
}

/* A writer has been given a handle. */
void ibnbd_writer_note(const struct ibnbd_srv_open *open)
{
	struct ibnbd_export *export = open->export;
	struct ibnbd_ownership *ownership = &export->ownership;
	bool held = !export->shared && ibnbd_speaks_native(open->peer);
	const struct ibnbd_srv_open *other;

	open->peer->written |= ibnbd_export_mark(export);
	open->peer->lost &= ~ibnbd_export_mark(export);
	export->holder_peer = open->peer->token;
	export->holder_handle = open->handle;
	if (ownership->sole_writer == open->token && ownership->held == held &&
	    ownership->host == open->caller.host)
		return;

	ownership->generation += ownership->sole_writer != open->token;
	ownership->sole_writer = open->token;
	list_for_each_entry(other, &export->opens, entry) {
		if (other->writes && other->token != open->token)
			ownership->sole_writer = 0;
	}
	ownership->held = held;
	ownership->host = open->caller.host;
	strscpy(ownership->hostname, open->hostname, sizeof(ownership->hostname));
	ibnbd_record_note_change(export);
}

/* The session gives back what it holds under @handle, or under any if that is 0. */
void ibnbd_writer_release(const struct ibnbd_peer *peer, u64 handle)
{
	struct ibnbd_export *export = NULL;

	while ((export = ibnbd_export_after(export))) {
		if (export->ownership.held && export->holder_peer == peer->token &&
		    (!handle || export->holder_handle == handle)) {
			export->ownership.held = false;
			ibnbd_record_note_change(export);
		}
	}
}

/* A holder without an open has the rest of @peer's lease, or a whole one if that is NULL. */
void ibnbd_writer_start_lease(struct ibnbd_export *export, const struct ibnbd_peer *peer)
{
	export->held_until = get_jiffies_64() +
			     (u64)ibtrs_srv_lease_left(peer ? peer->session : NULL) * HZ;
}

bool ibnbd_writer_is_evicted(const struct ibnbd_export *export, u64 token)
{
	unsigned int i;

	for (i = 0; i < IBNBD_MAX_EVICTED && export->ownership.evicted[i]; i++) {
		if (export->ownership.evicted[i] == token)
			return true;
	}
	return false;
}

static void ban(struct ibnbd_export *export, u64 token)
{
	struct ibnbd_ownership *ownership = &export->ownership;

	if (token && !ibnbd_writer_is_evicted(export, token)) {
		memmove(ownership->evicted + 1, ownership->evicted,
			sizeof(ownership->evicted) - sizeof(*ownership->evicted));
		ownership->evicted[0] = token;
	}
	if (ownership->sole_writer == token)
		ibnbd_writer_depose(export);
}

static bool ban_client(struct ibnbd_export *export, const char *client)
{
	bool found = export->ownership.held && !strcmp(export->ownership.hostname, client);
	struct ibnbd_srv_open *open;

	if (found)
		ban(export, export->ownership.sole_writer);
	list_for_each_entry(open, &export->opens, entry) {
		if (strcmp(open->session, client) && strcmp(open->hostname, client))
			continue;
		found = true;
		ban(export, open->token);
		if (open->peer)
			ibnbd_srv_revoke(open, "it is evicted");
	}
	return found;
}

static bool has_evicted_writes(const struct ibnbd_export *export)
{
	const struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry) {
		if (open->writes && ibnbd_writer_is_evicted(export, open->token))
			return true;
	}
	return false;
}

static int fence(struct ibnbd_export *export, const char *client)
{
	int err;

	if (export->removed || !ban_client(export, client))
		return ibtrs_refuse(-ENOENT,
				    "evict: \"%.80s\" has no hold on export %s; give a session or a host that has",
				    client, export->name);
	ibnbd_blame(0, &export->ousted, EVICTED, "the operator has evicted %s", client);
	export->ousted_until = get_jiffies_64() + IBNBD_SHOWN_JIFFIES;
	ibnbd_record_note_change(export);
	err = ibnbd_record_wait(export);
	ibnbd_srv_wait(!has_evicted_writes(export) || export->removed, MAX_SCHEDULE_TIMEOUT, true);
	if (has_evicted_writes(export))
		return ibtrs_refuse(-EINPROGRESS,
				    "evict: %s is cut off from export %s, but the disk still holds writes of it",
				    client, export->name);
	if (err)
		return ibtrs_refuse_as(err, "record",
				       "evict: %s is cut off only until the server restarts, because %s cannot be written: %pe",
				       client, export->record.path, ERR_PTR(err));
	return 0;
}

/* Fence the devices of a session or a host for good. Returns when their writes have ended. */
int ibnbd_writer_evict(struct ibnbd_export *export, const char *client)
{
	int err;

	mutex_lock(&ibnbd_srv_mutex);
	err = fence(export, client);
	mutex_unlock(&ibnbd_srv_mutex);
	return err;
}
