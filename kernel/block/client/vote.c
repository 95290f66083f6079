// SPDX-License-Identifier: GPL-2.0
/*
 * How a mirror's service reads and changes what a server keeps for it. A write only starts the
 * call, since the service asks several servers at once, and must not wait for one that is dead.
 * All is under the device's mutex.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "device.h"

struct ibnbd_vote {
	u8 wire[ALIGN(IBNBD_BALLOT_SIZE, 256)];	/* for DMA, so it shares no cache line */
	struct ibnbd_ballot wish;
	enum ibnbd_op next;		/* the call that is to carry the wish, or 0 */
	int result;			/* of the latest wish, or -EINPROGRESS */
	struct ibnbd_ballot seen;
};

/* Returns whether there is a wish, which then comes before any other call. */
bool ibnbd_vote_start(struct ibnbd_device *device)
{
	struct ibnbd_vote *vote = device->vote;
	struct ibtrs_cursor out;

	if (!vote || !vote->next || device->unmapped)
		return false;
	out = ibtrs_cursor(vote->wire, sizeof(vote->wire));
	ibnbd_put_ballot(&out, &vote->wish);
	sg_init_one(&device->call.sg, vote->wire, IBNBD_BALLOT_SIZE);
	ibnbd_call_start(device, vote->next, 0);
	if (device->call.head.op)
		vote->next = 0;
	return true;
}

/* @result is the answer's size or an errno. */
void ibnbd_vote_finish(struct ibnbd_device *device, enum ibnbd_op op, int result)
{
	struct ibnbd_vote *vote = device->vote;
	struct ibtrs_cursor in = ibtrs_cursor(vote->wire, max(result, 0));

	/* It must not pass for the answer to a later wish. */
	if (vote->next)
		return;
	if (op == IBNBD_OP_BALLOT && result >= 0 && !ibnbd_get_ballot(&in, &vote->seen))
		result = -EPROTO;
	vote->result = min(result, 0);
	if (device->published)
		sysfs_notify(&device->kobj, NULL, "vote");
}

static int wish(struct ibnbd_device *device, u64 number, u16 flags, const char *text)
{
	struct ibnbd_vote *vote;

	if (!device->published || device->session->ops != &ibnbd_native_ops)
		return ibtrs_refuse(-EOPNOTSUPP, "vote: ibnbd%d needs protocol=native",
				    device->number);
	if (!device->vote)
		device->vote = kzalloc(sizeof(*device->vote), GFP_NOIO);
	vote = device->vote;
	if (!vote)
		return ibtrs_refuse(-ENOMEM, "vote: out of memory");
	vote->wish.number = number;
	vote->wish.flags = flags;
	strscpy(vote->wish.text, text, sizeof(vote->wish.text));
	vote->next = number ? IBNBD_OP_VOTE : IBNBD_OP_BALLOT;
	vote->result = -EINPROGRESS;
	ibnbd_kick(device);
	return 0;
}

/* From what a user has written. A refusal is logged. */
int ibnbd_vote_take(struct ibnbd_device *device, char *text)
{
	const char *verb = strsep(&text, " "), *digits = strsep(&text, " ");
	bool stores = !strcmp(verb, "store");
	u64 number = 0;
	bool is_valid;
	int err;

	if (digits && (stores || (!strcmp(verb, "claim") && !text)))
		is_valid = !kstrtou64(digits, 10, &number) && number;
	else
		is_valid = !digits && !strcmp(verb, "look");
	if (!is_valid)
		return ibtrs_refuse(-EINVAL,
				    "vote: write look, claim NUMBER or store NUMBER [TEXT]");
	if (text && !ibnbd_ballot_text_valid(text, strlen(text)))
		return ibtrs_refuse(-EINVAL, "vote: use up to %d printable characters of ASCII",
				    IBNBD_BALLOT_TEXT_SIZE - 1);

	mutex_lock(&device->mutex);
	err = wish(device, number, stores ? IBNBD_BALLOT_STORES : 0, text ?: "");
	mutex_unlock(&device->mutex);
	return err;
}

ssize_t ibnbd_vote_show(struct ibnbd_device *device, char *buf)
{
	const struct ibnbd_vote *vote;
	int length;

	mutex_lock(&device->mutex);
	vote = device->vote;
	if (!vote || vote->result == -EINPROGRESS)
		length = sysfs_emit(buf, "%s\n", vote ? "pending" : "none");
	else if (vote->result)
		length = sysfs_emit(buf, "refused %d\n", -vote->result);
	else if (vote->wish.number)
		length = sysfs_emit(buf, "granted\n");
	else
		length = sysfs_emit(buf, "seen %llu %d %d %s\n", vote->seen.number,
				    !!(vote->seen.flags & IBNBD_BALLOT_YOURS),
				    !!(vote->seen.flags & IBNBD_BALLOT_BLANK), vote->seen.text);
	mutex_unlock(&device->mutex);
	return length;
}
