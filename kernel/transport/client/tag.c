// SPDX-License-Identifier: GPL-2.0
/* Tags. The reserved slots come first, and the ordinary ones after them. */
#include <linux/export.h>
#include <linux/slab.h>

#include "request.h"

static int init_bitmap(struct sbitmap *bitmap, unsigned int depth)
{
	int err = sbitmap_init_node(bitmap, depth, -1, GFP_KERNEL, NUMA_NO_NODE, false, true);

	/* A failure leaves a pointer that has been freed. */
	if (err)
		memset(bitmap, 0, sizeof(*bitmap));
	return err;
}

/* After an error they must still be freed. */
int ibtrs_clt_tags_init(struct ibtrs_clt_session *session, size_t private_size)
{
	unsigned int depth = session->queue_depth;
	unsigned int nr_slots = IBTRS_RESERVED_SLOTS + depth;

	session->requests = kvcalloc(nr_slots, sizeof(*session->requests), GFP_KERNEL);
	if (!session->requests || init_bitmap(&session->tags, depth) ||
	    init_bitmap(&session->reserved_tags, IBTRS_RESERVED_SLOTS))
		return -ENOMEM;

	while (session->nr_slots < nr_slots) {
		struct ibtrs_clt_request *request;

		request = kzalloc(size_add(sizeof(*request), private_size), GFP_KERNEL);
		if (!request)
			return -ENOMEM;
		request->session = session;
		request->slot = session->nr_slots;
		request->tag.priv = request + 1;
		session->requests[session->nr_slots++] = request;
	}
	return 0;
}

void ibtrs_clt_tags_free(struct ibtrs_clt_session *session)
{
	while (session->nr_slots)
		kfree(session->requests[--session->nr_slots]);
	kvfree(session->requests);
	sbitmap_free(&session->reserved_tags);
	sbitmap_free(&session->tags);
}

static void wake_tag_waiters(struct ibtrs_clt_session *session)
{
	WRITE_ONCE(session->tag_wanted, false);
	wake_up_all(&session->tag_freed);
	if (session->ops->tag_freed)
		session->ops->tag_freed(session->priv);
}

void ibtrs_clt_tags_limit(struct ibtrs_clt_session *session, unsigned int depth)
{
	lockdep_assert_held(&session->mutex);
	/* Only before the first tag is out: a resize is not safe against a search. */
	if (!session->user_queue_depth)
		sbitmap_resize(&session->tags, depth);
	/* Whoever sees a depth also sees the resized map and the session's terms. */
	smp_store_release(&session->user_queue_depth, depth);
	wake_tag_waiters(session);
}

static bool count_within(atomic_t *count, int limit)
{
	int old = atomic_read(count);

	while (old < limit) {
		if (atomic_try_cmpxchg(count, &old, old + 1))
			return true;
	}
	return false;
}

/* Tags are counted only while the user has set a limit, because every CPU shares the count. */
static struct ibtrs_clt_request *take(struct ibtrs_clt_session *session, bool reserved)
{
	unsigned int limit = READ_ONCE(session->user_queue_depth);
	bool limited = !reserved && limit < session->tags.depth;
	struct ibtrs_clt_request *request;
	int bit;

	if (limited && !count_within(&session->nr_limited, limit))
		return NULL;
	bit = sbitmap_get(reserved ? &session->reserved_tags : &session->tags);
	if (bit < 0) {
		if (limited)
			atomic_dec(&session->nr_limited);
		return NULL;
	}
	request = session->requests[reserved ? bit : IBTRS_RESERVED_SLOTS + bit];
	request->is_limited = limited;
	return request;
}

static struct ibtrs_clt_request *try_to_get(struct ibtrs_clt_session *session, bool reserved)
{
	struct ibtrs_clt_request *request = take(session, reserved);

	if (likely(request))
		return request;
	/* Either this second look finds a tag, or whoever puts one sees the flag. */
	smp_store_mb(session->tag_wanted, true);
	return take(session, reserved);
}

/**
 * ibtrs_clt_get_tag() - take a tag
 * @session: the session
 * @flags: of &enum ibtrs_clt_tag_flags
 *
 * Return: the tag, or ERR_PTR(): -EAGAIN, -EINTR, or -ENOTCONN if no path has ever worked.
 */
struct ibtrs_clt_tag *ibtrs_clt_get_tag(struct ibtrs_clt_session *session, unsigned int flags)
{
	bool reserved = flags & IBTRS_CLT_TAG_RESERVED;
	struct ibtrs_clt_request *request;

	/* Pairs with ibtrs_clt_tags_limit(). */
	if (unlikely(!smp_load_acquire(&session->user_queue_depth)))
		return ERR_PTR(-ENOTCONN);

	request = try_to_get(session, reserved);
	if (likely(request))
		return &request->tag;
	if (!(flags & IBTRS_CLT_TAG_WAIT))
		return ERR_PTR(-EAGAIN);
	wait_event_interruptible(session->tag_freed, (request = try_to_get(session, reserved)));
	return request ? &request->tag : ERR_PTR(-EINTR);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_get_tag);

/**
 * ibtrs_clt_put_tag() - give a tag back
 * @tag: a tag with no request in flight
 *
 * Context: any but a hard interrupt's.
 */
void ibtrs_clt_put_tag(struct ibtrs_clt_tag *tag)
{
	struct ibtrs_clt_request *request = ibtrs_clt_request_of(tag);
	struct ibtrs_clt_session *session = request->session;

	/* Its next user would wait behind a request that may be stuck in a disk. */
	if (unlikely(request->abandoned)) {
		ibtrs_clt_submit_cancel(request);
		return;
	}

	if (request->is_limited)
		atomic_dec(&session->nr_limited);
	smp_mb__before_atomic(); /* the tag's last use comes before its next */
	if (request->slot < IBTRS_RESERVED_SLOTS)
		sbitmap_put(&session->reserved_tags, request->slot);
	else
		sbitmap_put(&session->tags, request->slot - IBTRS_RESERVED_SLOTS);
	smp_mb__after_atomic(); /* pairs with try_to_get() */
	if (unlikely(READ_ONCE(session->tag_wanted)))
		wake_tag_waiters(session);
}
EXPORT_SYMBOL_GPL(ibtrs_clt_put_tag);

/**
 * ibtrs_clt_free_tags() - count the ordinary tags that nobody holds
 * @session: a session that has been connected
 *
 * Return: the count, which may be out of date at once.
 */
unsigned int ibtrs_clt_free_tags(struct ibtrs_clt_session *session)
{
	unsigned int limit = min(READ_ONCE(session->user_queue_depth), session->tags.depth);

	return limit - min(limit, sbitmap_weight(&session->tags));
}
EXPORT_SYMBOL_GPL(ibtrs_clt_free_tags);
