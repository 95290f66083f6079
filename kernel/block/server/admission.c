// SPDX-License-Identifier: GPL-2.0
/* Which addresses and keys may use an export, and the account that is kept of every refusal. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/hash.h>
#include <linux/slab.h>

#include "export.h"

/* A client that waits to be allowed again asks twice a second. */
#define CUT_OFF_JIFFIES (3 * HZ)

static u64 refusals[IBNBD_NR_CAUSES];	/* under the mutex */
static DEFINE_RATELIMIT_STATE(refusal_limit, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);

/* An export that trusts its RDMA network is not opened to TCP by another export's wish. */
bool ibnbd_allows(const union ibtrs_addr *src, const void *context)
{
	const struct ibnbd_export *export = context;

	lockdep_assert_held(&ibnbd_srv_mutex);
	return (export->tcp || !ibtrs_addr_is_tcp(src)) && ibtrs_allow_contains(export->allow, src);
}

static bool forbids(const union ibtrs_addr *src, const void *export)
{
	return !ibnbd_allows(src, export);
}

static bool allows_nothing(const union ibtrs_addr *src, const void *unused)
{
	return false;
}

static bool is_same(const union ibtrs_addr *src, const void *addr)
{
	return ibtrs_addr_equal(src, addr);
}

static bool is_absent(const struct ibnbd_peer *peer)
{
	return ibtrs_srv_liveness(peer->session) == IBTRS_SRV_ABSENT;
}

#define for_each_source(src, peer) \
	for ((src) = (peer)->sources; (src) < (peer)->sources + min_t(unsigned int, \
	     (peer)->nr_sources, IBTRS_MAX_PATHS); (src)++)

static void remember_source(struct ibnbd_peer *peer, const union ibtrs_addr *new)
{
	const union ibtrs_addr *src;

	for_each_source(src, peer) {
		if (ibtrs_addr_equal(src, new))
			return;
	}
	peer->sources[peer->nr_sources++ % IBTRS_MAX_PATHS] = *new;
}

/* An export that the session has open, and that keeps it from using @src. */
static const struct ibnbd_export *barred_by(struct ibnbd_peer *peer, const union ibtrs_addr *src)
{
	struct ibnbd_srv_open *open;
	unsigned long handle;

	xa_for_each(&peer->opens, handle, open) {
		if (!ibnbd_allows(src, open->export))
			return open->export;
	}
	return NULL;
}

/* Why an export keeps out a session that is secured like this, whatever its addresses. */
enum ibnbd_cause ibnbd_distrusts(const struct ibnbd_export *export,
				 const struct ibtrs_security *security)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	if (export->keys &&
	    !(security->keyed && ibtrs_key_list_contains(export->keys, &security->peer)))
		return IBNBD_CAUSE_KEY;
	return security->protection < export->least_protection ? IBNBD_CAUSE_UNPROTECTED :
								 IBNBD_CAUSE_NONE;
}

bool ibnbd_may_use(struct ibnbd_peer *peer, const struct ibnbd_export *export)
{
	return !ibnbd_distrusts(export, &peer->security) &&
	       ibtrs_srv_has_path(peer->session, ibnbd_allows, export);
}

/* What follows "the export" in a sentence that says why it distrusts a session. */
static void explain_distrust(const struct ibnbd_export *export,
			     const struct ibtrs_security *security, char *text, size_t size)
{
	if (ibnbd_distrusts(export, security) == IBNBD_CAUSE_UNPROTECTED)
		scnprintf(text, size, "needs protect=%s, and the session has %s",
			  ibtrs_protection_name(export->least_protection),
			  ibtrs_protection_name(security->protection));
	else if (security->keyed)
		scnprintf(text, size, "does not allow key " IBTRS_KEY_FMT, security->peer.bytes);
	else
		strscpy(text, "needs a key, and the session has none", size);
}

/*
 * A server that has no export yet admits anybody, since its clients may be waiting for theirs. The
 * words name no export.
 */
static int screen_newcomer(const union ibtrs_addr *src, const struct ibtrs_security *security,
			   char why[IBTRS_SRV_WHY_SIZE])
{
	struct ibnbd_export *export = NULL, *nearest = NULL;
	char addr[IBTRS_ADDR_TEXT_SIZE];
	int length;

	while ((export = ibnbd_export_after(export))) {
		enum ibnbd_cause cause = ibnbd_distrusts(export, security);

		if (!ibnbd_allows(src, export))
			continue;
		if (!cause)
			return 0;
		if (!nearest || cause == IBNBD_CAUSE_UNPROTECTED)
			nearest = export;
	}
	if (nearest) {
		length = scnprintf(why, IBTRS_SRV_WHY_SIZE, "an export for this address ");
		explain_distrust(nearest, security, why + length, IBTRS_SRV_WHY_SIZE - length);
		return -EKEYREJECTED;
	}
	scnprintf(why, IBTRS_SRV_WHY_SIZE, "no export allows %s", ibtrs_format_addr(src, addr));
	return ibnbd_export_after(NULL) ? -EACCES : 0;
}

/* A session may change its key only for one that all of its exports allow. */
static int screen_path(struct ibnbd_peer *peer, const union ibtrs_addr *src,
		       const struct ibtrs_security *security, char why[IBTRS_SRV_WHY_SIZE])
{
	const struct ibnbd_export *barrier = barred_by(peer, src);
	char addr[IBTRS_ADDR_TEXT_SIZE];
	struct ibnbd_srv_open *open;
	unsigned long handle;
	int length;

	remember_source(peer, src);
	if (barrier) {
		scnprintf(why, IBTRS_SRV_WHY_SIZE,
			  "the session has export %s open, which does not allow %s", barrier->name,
			  ibtrs_format_addr(src, addr));
		return -EACCES;
	}
	xa_for_each(&peer->opens, handle, open) {
		if (!ibnbd_distrusts(open->export, security))
			continue;
		length = scnprintf(why, IBTRS_SRV_WHY_SIZE, "export %s ", open->export->name);
		explain_distrust(open->export, security, why + length, IBTRS_SRV_WHY_SIZE - length);
		return -EKEYREJECTED;
	}
	peer->security = *security;
	xa_for_each(&peer->opens, handle, open)
		ibnbd_writer_follow_key(open);
	return 0;
}

int ibnbd_srv_screen(struct ibtrs_srv_session *session, const union ibtrs_addr *src,
		     const struct ibtrs_security *security, char why[IBTRS_SRV_WHY_SIZE])
{
	int err;

	mutex_lock(&ibnbd_srv_mutex);
	err = session ? screen_path(ibtrs_srv_private(session), src, security, why) :
			screen_newcomer(src, security, why);
	mutex_unlock(&ibnbd_srv_mutex);
	if (!err)
		*why = '\0';
	return err;
}

static int check_trust(struct ibnbd_srv_call *call, const struct ibnbd_export *export)
{
	const struct ibtrs_security *security = &call->peer->security;
	struct ibnbd_fault *refusal = &call->refusal;
	enum ibnbd_cause cause = ibnbd_distrusts(export, security);
	int length;

	if (!cause)
		return 0;
	refusal->cause = cause;
	length = scnprintf(refusal->reason, IBNBD_REASON_SIZE, "export %s ", export->name);
	explain_distrust(export, security, refusal->reason + length, IBNBD_REASON_SIZE - length);
	return -EACCES;
}

/* Name the addresses that the session does use, and any that would do but for another export. */
static int explain_not_allowed(struct ibnbd_srv_call *call, const struct ibnbd_export *export)
{
	char addr[IBTRS_ADDR_TEXT_SIZE], *reason = call->refusal.reason;
	const struct ibnbd_export *barrier;
	struct ibnbd_peer *peer = call->peer;
	const char *joint = " from ";
	const union ibtrs_addr *src;
	int length;

	ibnbd_blame(0, &call->refusal, NOT_ALLOWED, "%s is not allowed to use export %s",
		    ibtrs_srv_hostname(peer->session), export->name);
	length = strlen(reason);
	for_each_source(src, peer) {
		if (!ibtrs_srv_has_path(peer->session, is_same, src))
			continue;
		length += scnprintf(reason + length, IBNBD_REASON_SIZE - length, "%s%s", joint,
				    ibtrs_format_addr(src, addr));
		joint = " or ";
	}
	for_each_source(src, peer) {
		barrier = ibnbd_allows(src, export) ? barred_by(peer, src) : NULL;
		if (barrier)
			length += scnprintf(reason + length, IBNBD_REASON_SIZE - length,
					    "; export %s keeps the session from using %s",
					    barrier->name, ibtrs_format_addr(src, addr));
	}
	return -EACCES;
}

/* Whether a session may use an export at all. @export may be NULL. Under the mutex. */
int ibnbd_srv_check_caller(struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	if (ibnbd_srv_shutting_down)
		return -ESHUTDOWN;
	if (!export)
		return ibnbd_blame(-ENOENT, &call->refusal, NO_EXPORT,
				   "the server has no such export");
	if (!ibtrs_srv_has_path(call->peer->session, ibnbd_allows, export))
		return is_absent(call->peer) ? -EAGAIN : explain_not_allowed(call, export);
	if (check_trust(call, export))
		return -EACCES;
	if (ibnbd_writer_is_evicted(export, call->wish.writer))
		return ibnbd_blame(-EBUSY, &call->refusal, EVICTED,
				   "the server's operator has evicted this client");
	return 0;
}

/* The same, and whether its disk is there to be used. */
int ibnbd_srv_check_access(struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	int err = ibnbd_srv_check_caller(call, export);
	struct ibnbd_health health;

	if (err)
		return err;
	ibnbd_health_review(export);
	/* To a device of an earlier export, a disk that is not ready would seem to have shrunk. */
	if (!export->backing.info.sectors && call->wish.instance &&
	    call->wish.instance != export->instance)
		return ibnbd_blame(-ENOENT, &call->refusal, MISSING,
				   "the server's disk %s has no size yet", export->device);
	if (export->backing.presence != IBNBD_PRESENT)
		err = -ENOENT;
	/* A new map would hang in its partition scan. Older clients know no such refusal. */
	else if (export->backing.stalled && call->caller.host && !call->wish.instance)
		err = -ETIMEDOUT;
	else
		return 0;
	ibnbd_health_describe(export, &health);
	call->refusal = health.fault;
	return err;
}

/* A session keeps an export only while every one of its paths is allowed to use it. */
void ibnbd_srv_restrict(struct ibnbd_peer *peer, struct ibnbd_export *export)
{
	if (ibtrs_srv_has_path(peer->session, forbids, export))
		pr_warn_ratelimited("%s loses each path that export %s does not allow, for all of its disks\n",
				    ibtrs_srv_name(peer->session), export->name);
	ibtrs_srv_restrict(peer->session, ibnbd_allows, export);
}

/* A client with no path is judged by where its last ones came from. */
static bool may_keep(struct ibnbd_peer *peer, const struct ibnbd_export *export)
{
	const union ibtrs_addr *src;

	if (ibnbd_distrusts(export, &peer->security))
		return false;
	if (ibtrs_srv_has_path(peer->session, ibnbd_allows, export))
		return true;
	for_each_source(src, peer) {
		if (!barred_by(peer, src))
			return is_absent(peer);
	}
	return false;
}

void ibnbd_srv_enforce_allow(struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open;

	export->cut_off_until = 0;
	list_for_each_entry(open, &export->opens, entry) {
		if (!open->peer)
			continue;
		if (may_keep(open->peer, export)) {
			ibnbd_srv_restrict(open->peer, export);
			continue;
		}
		/* Its requests would keep the export's pages for as long as it cares to be slow. */
		if (ibnbd_distrusts(export, &open->peer->security))
			ibtrs_srv_restrict(open->peer->session, allows_nothing, NULL);
		ibnbd_srv_revoke(open, "it is no longer allowed");
	}
}

static u64 *last_refusal_of(const struct ibnbd_srv_call *call)
{
	struct ibnbd_peer *peer = call->peer;

	return &peer->refused[hash_64(call->wish.writer, ilog2(ARRAY_SIZE(peer->refused)))];
}

/* A device that waits asks again and again. RNBD never does, and has no token to show it. */
static bool is_repeat(const struct ibnbd_srv_call *call)
{
	u64 key = call->wish.writer + call->refusal.cause, *last = last_refusal_of(call);
	bool repeat = *last == key && ibnbd_speaks_native(call->peer);

	*last = key;
	return repeat;
}

/* Its next refusal will be news. */
void ibnbd_srv_note_success(const struct ibnbd_srv_call *call)
{
	*last_refusal_of(call) = 0;
}

static void send_uevent(const struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	char *variables[2] = {};

	variables[0] = kasprintf(GFP_NOIO, "IBNBD_REFUSED=%s: %s",
				 ibtrs_srv_name(call->peer->session), call->refusal.reason);
	if (variables[0])
		kobject_uevent_env(&export->kobj, KOBJ_CHANGE, variables);
	kfree(variables[0]);
}

/* Under the mutex. @export may be NULL. A call that only has to be made again has no cause. */
void ibnbd_srv_note_refusal(const struct ibnbd_srv_call *call, struct ibnbd_export *export)
{
	const struct ibnbd_fault *refusal = &call->refusal;
	char name[IBNBD_NAME_SIZE];

	if (export && export->removed)
		export = NULL;
	/* Only a client that has had the export knows its instance. */
	if (ibnbd_is_denial(refusal->cause) && export && call->wish.instance == export->instance) {
		export->cut_off = *refusal;
		export->cut_off_until = get_jiffies_64() + CUT_OFF_JIFFIES;
	}
	if (!refusal->cause || refusal->cause == IBNBD_CAUSE_DRAINING || is_repeat(call))
		return;

	refusals[refusal->cause]++;
	strscpy(name, call->wish.name, sizeof(name));
	ibtrs_make_printable(name);
	if (!__ratelimit(&refusal_limit))
		return;
	pr_warn("%s may not open \"%s\": %s\n", ibtrs_srv_name(call->peer->session), name,
		refusal->reason);
	if (export)
		send_uevent(call, export);
}

int ibnbd_srv_show_refusals(char *buf)
{
	static const u8 causes[] = {
		IBNBD_CAUSE_NO_EXPORT, IBNBD_CAUSE_NOT_ALLOWED, IBNBD_CAUSE_READ_ONLY,
		IBNBD_CAUSE_HELD, IBNBD_CAUSE_LEASE, IBNBD_CAUSE_EVICTED, IBNBD_CAUSE_MISSING,
		IBNBD_CAUSE_ANOTHER_DISK, IBNBD_CAUSE_STALLED, IBNBD_CAUSE_RECORD,
		IBNBD_CAUSE_TOO_MANY, IBNBD_CAUSE_OTHER, IBNBD_CAUSE_KEY, IBNBD_CAUSE_UNPROTECTED,
	};
	unsigned int i;
	int length = 0;

	mutex_lock(&ibnbd_srv_mutex);
	for (i = 0; i < ARRAY_SIZE(causes); i++)
		length += sysfs_emit_at(buf, length, "%s %llu\n", ibnbd_cause_name(causes[i]),
					refusals[causes[i]]);
	mutex_unlock(&ibnbd_srv_mutex);
	return length;
}
