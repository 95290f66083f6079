// SPDX-License-Identifier: GPL-2.0
/* The block server's requests on an rtrs session, which are RNBD's. Nothing in them is trusted. */
#include <linux/highmem.h>
#include <linux/random.h>

#include "block/server/export.h"
#include "wire/rnbd.h"

/* RNBD never repeats an open, so it waits for as long as a dead holder's session can last. */
#define OPEN_TIMEOUT_JIFFIES	(40 * HZ)
#define OPEN_RETRY_JIFFIES	(HZ / 20)

/* One count for the server, from a random start, so that a client's old id names no other disk. */
static u32 next_id(void)
{
	static u32 last_id;

	lockdep_assert_held(&ibnbd_srv_mutex);
	if (!last_id || last_id == RNBD_NO_DEVICE - 1)
		last_id = get_random_u32() / 2;
	return ++last_id;
}

int ibnbd_srv_admit_rtrs(const union ibtrs_addr *src)
{
	static const struct ibtrs_security unsecured;
	struct ibnbd_export *export = NULL;
	int err = -EPROTONOSUPPORT;

	mutex_lock(&ibnbd_srv_mutex);
	while (err && (export = ibnbd_export_after(export))) {
		if (export->rtrs && ibnbd_allows(src, export))
			err = ibnbd_distrusts(export, &unsecured) ? -EKEYREJECTED : 0;
		else if (export->rtrs && err != -EKEYREJECTED)
			err = -EACCES;
	}
	mutex_unlock(&ibnbd_srv_mutex);
	return err;
}

/* The path is only compared, never looked up. Several exports may have one device. */
static int find_export(struct ibnbd_srv_call *call, const struct rnbd_open *wish,
		       struct ibnbd_export **found)
{
	struct ibnbd_export *export = NULL;
	int err = ibnbd_srv_check_access(call, NULL);

	while (err && (export = ibnbd_export_after(export))) {
		if (strcmp(wish->path, export->name) && strcmp(wish->path, export->device))
			continue;
		*found = export;
		err = export->rtrs ? ibnbd_srv_check_access(call, export) :
		      ibnbd_blame(-EACCES, &call->refusal, NOT_ALLOWED, "the export lacks rtrs=1");
		if (!err && wish->write && !export->writable)
			err = ibnbd_blame(-EROFS, &call->refusal, READ_ONLY,
					  "the export is read-only");
	}
	return err;
}

static struct ibnbd_srv_open *open_of(struct ibnbd_peer *peer, struct ibnbd_export *export)
{
	struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry) {
		if (open->peer == peer)
			return open;
	}
	return NULL;
}

static int try_to_open(struct ibnbd_srv_call *call, const struct rnbd_open *wish,
		       struct ibnbd_export *export, struct ibnbd_info *info)
{
	struct ibnbd_srv_open *open = open_of(call->peer, export);
	bool by_device = *wish->path == '/';
	int err;

	ibnbd_export_describe(export, info);
	if (info->logical_block_size > U16_MAX)
		return ibnbd_blame(-EOPNOTSUPP, &call->refusal, OTHER,
				   "RNBD cannot describe blocks of %u bytes",
				   info->logical_block_size);
	/* A repeat gets the same id. A second device must not, or one close would end both. */
	if (open && (open->by_device != by_device || open->writes != wish->write))
		return ibnbd_blame(-EEXIST, &call->refusal, OTHER,
				   "the session has the export open under another name");

	call->wish.instance = info->instance;
	call->wish.generation = info->generation;
	call->head.handle = open ? open->handle : next_id();
	call->head.flags = (wish->write ? IBNBD_OPEN_WRITE : 0) |
			   (info->flags & IBNBD_INFO_WRITE_CACHE ? 0 : IBNBD_OPEN_NO_FLUSHES);
	err = ibnbd_srv_open_export(call, export);
	if (!err)
		open_of(call->peer, export)->by_device = by_device;
	return err;
}

static int open_once(struct ibnbd_srv_call *call, const struct rnbd_open *wish,
		     struct ibnbd_info *info, bool last_try)
{
	struct ibnbd_export *export = NULL;
	int err;

	mutex_lock(&ibnbd_srv_mutex);
	err = find_export(call, wish, &export);
	if (export)
		kobject_get(&export->kobj);
	if (!err) {
		call->refusal.cause = IBNBD_CAUSE_NONE;
		err = try_to_open(call, wish, export, info);
	}
	if (err == -EAGAIN && last_try && call->refusal.cause != IBNBD_CAUSE_DRAINING)
		err = ibnbd_blame(-EBUSY, &call->refusal, HELD, "another writer has the export");
	if (err && err != -EAGAIN)
		ibnbd_srv_note_refusal(call, export);
	mutex_unlock(&ibnbd_srv_mutex);
	if (export)
		kobject_put(&export->kobj);
	return err;
}

static int serve_open(struct ibnbd_peer *peer, struct ibtrs_cursor *in, struct ibtrs_cursor *out)
{
	struct ibnbd_srv_call call = { .peer = peer, .wish.writer = peer->token };
	unsigned long deadline = jiffies + OPEN_TIMEOUT_JIFFIES;
	struct ibnbd_info info;
	struct rnbd_open wish;
	int err = rnbd_get_open(in, &wish);

	if (err)
		return err;
	strscpy(call.wish.name, wish.path, sizeof(call.wish.name));
	for (;;) {
		bool last_try = time_after(jiffies, deadline);

		err = open_once(&call, &wish, &info, last_try);
		if (err != -EAGAIN || last_try ||
		    ibtrs_srv_liveness(peer->session) == IBTRS_SRV_ABSENT)
			break;
		schedule_timeout_idle(OPEN_RETRY_JIFFIES);
	}
	if (!err)
		rnbd_put_opened(out, call.head.handle, &info);
	return err;
}

static void serve_question(struct ibnbd_peer *peer, struct ibtrs_srv_request *request, u16 type,
			   struct ibtrs_cursor *in)
{
	u32 size = type == RNBD_OPEN ? RNBD_OPENED_SIZE : RNBD_SESSION_INFO_SIZE;
	u8 answer[RNBD_OPENED_SIZE];
	struct ibtrs_cursor out = ibtrs_cursor(answer, size);
	int err = 0;

	if (request->dir != IBTRS_READ || request->size < size)
		err = -EINVAL;
	else if (type == RNBD_OPEN)
		err = serve_open(peer, in, &out);
	else
		rnbd_put_session_info_answer(&out, ibtrs_get8(in));
	if (!err)
		memcpy_to_page(list_first_entry(&request->pages, struct page, lru), 0,
			       (const char *)answer, size);
	ibtrs_srv_respond(request, err, size);
}

/* The block layer can put a flush before nothing but a write. */
static bool can_preflush(const struct ibnbd_head *head)
{
	return head->op == IBNBD_OP_WRITE || head->op == IBNBD_OP_FLUSH;
}

static void serve_io(struct ibnbd_peer *peer, struct ibtrs_srv_request *request,
		     struct ibtrs_cursor *in)
{
	struct ibnbd_range range;
	struct ibnbd_head head;

	/* Without data the direction means nothing: a mainline client sends a flush as a read. */
	if (rnbd_get_io(in, &head, &range) &&
	    (!(head.flags & IBNBD_IO_PREFLUSH) || can_preflush(&head)) &&
	    (!request->size || request->dir == ibnbd_direction_of(head.op)))
		ibnbd_srv_serve_io(peer, request, &head, &range);
	else
		ibtrs_srv_respond(request, -EINVAL, 0);
}

void ibnbd_srv_serve_rnbd(struct ibnbd_peer *peer, struct ibtrs_srv_request *request)
{
	struct ibtrs_cursor in = ibtrs_cursor(request->header, request->header_size);
	u16 type = rnbd_get_type(&in);
	u32 id;

	if (in.overrun) {
		ibtrs_srv_respond(request, -EINVAL, 0);
		return;
	}
	switch (type) {
	case RNBD_IO:
		serve_io(peer, request, &in);
		break;
	case RNBD_SESSION_INFO:
	case RNBD_OPEN:
		serve_question(peer, request, type, &in);
		break;
	case RNBD_CLOSE:
		id = ibtrs_get32(&in);
		if (!in.overrun)
			ibnbd_srv_close_handle(peer, id);
		ibtrs_srv_respond(request, in.overrun ? -EINVAL : 0, 0);
		break;
	default:
		ibtrs_srv_respond(request, -EINVAL, 0);
	}
}
