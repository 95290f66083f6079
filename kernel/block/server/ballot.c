// SPDX-License-Identifier: GPL-2.0
/*
 * An export's part in a mirror. The clients' service has the rules, and the server only keeps a
 * number and a text for it. It refuses an older number, answers once the newer is durable, and lets
 * nobody write but the device that has stored the text.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/highmem.h>
#include <linux/slab.h>

#include "export.h"

static_assert(IBNBD_BALLOT_SIZE <= PAGE_SIZE);

/* What is recorded of another disk that had this name says nothing of this one. */
static const struct ibnbd_membership *membership_of(const struct ibnbd_export *export)
{
	static const struct ibnbd_membership none;

	lockdep_assert_held(&ibnbd_srv_mutex);
	return strcmp(export->ownership.membership.wwid, export->wwid) ?
	       &none : &export->ownership.membership;
}

void ibnbd_ballot_judge(struct ibnbd_srv_open *open)
{
	const struct ibnbd_membership *membership = membership_of(open->export);
	bool owns = membership->voter == open->token &&
		    membership->ballot.flags & IBNBD_BALLOT_STORES;

	WRITE_ONCE(open->standing, !*membership->ballot.text ? IBNBD_NO_MIRROR :
				   owns ? IBNBD_MIRROR_OWNER : IBNBD_MIRROR_STRANGER);
}

static void note_change(struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry)
		ibnbd_ballot_judge(open);
	ibnbd_record_note_change(export);
	kobject_uevent(&export->kobj, KOBJ_CHANGE);
}

/* If so, no write of anybody else's is left in the disk. */
static bool is_sole_writer(const struct ibnbd_export *export, u64 token)
{
	const struct ibnbd_srv_open *open;
	bool found = false;

	list_for_each_entry(open, &export->opens, entry) {
		if (open->writes && open->token != token)
			return false;
		found |= open->writes && open->peer;
	}
	return found && !export->shared;
}

static int vote(struct ibnbd_export *export, u64 token, const struct ibnbd_ballot *ballot)
{
	struct ibnbd_membership *next = &export->ownership.membership;
	const struct ibnbd_membership *last = membership_of(export);
	bool same_voter = last->voter == token;

	if (ballot->number < last->ballot.number ||
	    (ballot->number == last->ballot.number && !same_voter))
		return -EBADE;
	/* One that has lost its handle may go on voting, since its disk may only hang. */
	if (!same_voter && !is_sole_writer(export, token))
		return -EBUSY;

	if (last != next)
		memset(next, 0, sizeof(*next));
	strscpy(next->wwid, export->wwid, sizeof(next->wwid));
	next->voter = token;
	next->ballot.number = ballot->number;
	if (ballot->flags & IBNBD_BALLOT_STORES) {
		strscpy(next->ballot.text, ballot->text, sizeof(next->ballot.text));
		next->ballot.flags = IBNBD_BALLOT_STORES;
	} else if (!same_voter) {
		next->ballot.flags = 0;
	}
	note_change(export);
	return ibnbd_record_wait(export) ? -EIO : 0;
}

static void describe(const struct ibnbd_export *export, u64 token, struct ibnbd_ballot *ballot)
{
	*ballot = membership_of(export)->ballot;
	if (membership_of(export)->voter == token)
		ballot->flags |= IBNBD_BALLOT_YOURS;
	if (ibnbd_backing_is_blank(&export->backing))
		ballot->flags |= IBNBD_BALLOT_BLANK;
}

static int answer(struct ibnbd_srv_call *call, struct ibnbd_ballot *ballot)
{
	struct ibnbd_export *export = ibnbd_export_find(call->wish.name);
	int err = ibnbd_srv_check_caller(call, export);

	if (err)
		return err;
	if (!export->record.path || !*export->wwid)
		return -ENODATA;
	if (call->head.op == IBNBD_OP_BALLOT) {
		describe(export, call->wish.writer, ballot);
		return 0;
	}
	kobject_get(&export->kobj);
	err = vote(export, call->wish.writer, ballot);
	kobject_put(&export->kobj);
	return err;
}

static int serve(struct ibnbd_srv_call *call, struct ibtrs_srv_request *request,
		 struct ibnbd_ballot *ballot)
{
	void *data = kmap_local_page(list_first_entry(&request->pages, struct page, lru));
	struct ibtrs_cursor cursor = ibtrs_cursor(data, IBNBD_BALLOT_SIZE);
	bool votes = call->head.op == IBNBD_OP_VOTE;
	int err = -EINVAL;

	if (!votes || ibnbd_get_ballot(&cursor, ballot)) {
		mutex_lock(&ibnbd_srv_mutex);
		err = answer(call, ballot);
		mutex_unlock(&ibnbd_srv_mutex);
	}
	if (!err && !votes)
		ibnbd_put_ballot(&cursor, ballot);
	kunmap_local(data);
	return err ?: votes ? 0 : IBNBD_BALLOT_SIZE - cursor.left;
}

/* VOTE and BALLOT. They need no handle, so that a server whose disk has failed still has a say. */
void ibnbd_srv_serve_ballot(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
			    const struct ibnbd_head *head, struct ibtrs_cursor *in)
{
	struct ibnbd_ballot *ballot = kmalloc(sizeof(*ballot), GFP_NOIO);
	struct ibnbd_srv_call call = { .peer = peer, .head = *head };
	int result = ballot ? -EINVAL : -ENOMEM;

	if (ballot && ibnbd_get_open(in, &call.wish) && request->size == IBNBD_BALLOT_SIZE &&
	    request->dir == (head->op == IBNBD_OP_VOTE ? IBTRS_WRITE : IBTRS_READ))
		result = serve(&call, request, ballot);
	kfree(ballot);
	ibtrs_srv_respond(request, min(result, 0), max(result, 0));
}

int ibnbd_ballot_show(const struct ibnbd_export *export, char *buf)
{
	return sysfs_emit(buf, "%s\n", membership_of(export)->ballot.text);
}

/* The number stays, so that a vote that is still on its way cannot bring the text back. */
int ibnbd_ballot_forget(struct ibnbd_export *export)
{
	struct ibnbd_membership *membership = &export->ownership.membership;

	if (export->removed || !*membership_of(export)->ballot.text)
		return 0;
	pr_warn("export %s leaves its mirror, by the operator's wish\n", export->name);
	membership->voter = 0;
	membership->ballot.text[0] = '\0';
	note_change(export);
	if (ibnbd_record_wait(export))
		return ibtrs_refuse_as(-EIO, "record", "mirror: %s cannot be written",
				       export->record.path);
	return 0;
}
