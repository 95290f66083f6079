// SPDX-License-Identifier: GPL-2.0
/*
 * A device's calls to the server. They use reserved tags, so that waiting I/O cannot hold up the
 * recovery that it waits for. None is cancelled before its session closes, so a device always
 * learns whether the server holds a handle for it.
 */
#include "device.h"

static void ibnbd_call_done(struct ibtrs_clt_tag *tag, int err, u32 size)
{
	struct ibnbd_device *device = *(struct ibnbd_device **)tag->priv;
	struct ibnbd_session *session = device->session;

	ibtrs_clt_put_tag(tag);
	spin_lock_bh(&session->lock);
	device->call.result = err ?: size;
	ibnbd_kick(device);
	spin_unlock_bh(&session->lock);
}

static void fill_tag(struct ibtrs_clt_tag *tag, struct ibnbd_device *device)
{
	const struct ibnbd_protocol_ops *ops = device->session->ops;
	struct ibnbd_call *call = &device->call;
	u16 op = call->head.op;

	ops->put_call(tag, device);
	/* A vote brings its own buffer. */
	if (!ibnbd_is_vote(op))
		sg_init_one(&call->sg, call->answer, ops->answer_size);
	*(struct ibnbd_device **)tag->priv = device;
	tag->dir = op == IBNBD_OP_CLOSE || op == IBNBD_OP_VOTE ? IBTRS_WRITE : IBTRS_READ;
	tag->sg = &call->sg;
	tag->nr_sg = op != IBNBD_OP_CLOSE;
	tag->size = tag->nr_sg ? call->sg.length : 0;
	tag->queue = 0;
	tag->group = &device->session->calls;
	tag->done = ibnbd_call_done;
}

/* Make a call if there is a tag for it. Either way, the state work is kicked when it can go on. */
void ibnbd_call_start(struct ibnbd_device *device, enum ibnbd_op op, u64 handle)
{
	struct ibnbd_session *session = device->session;
	struct ibtrs_clt_tag *tag = ERR_PTR(-ESHUTDOWN);
	struct ibnbd_call *call = &device->call;
	int err;

	/* One RCU section, so that the cancel of a session that closes cannot miss this call. */
	rcu_read_lock();
	spin_lock_bh(&session->lock);
	if (!session->closing)
		tag = ibtrs_clt_get_tag(session->transport, IBTRS_CLT_TAG_RESERVED);
	if (IS_ERR(tag))
		list_move_tail(&device->caller_entry, &session->callers);
	call->resets = session->resets;
	call->changes = device->changes;
	call->result = -EINPROGRESS;
	spin_unlock_bh(&session->lock);

	if (!IS_ERR(tag)) {
		call->head = (struct ibnbd_head){ .handle = handle, .op = op };
		if (op == IBNBD_OP_OPEN && device->writable)
			call->head.flags |= IBNBD_OPEN_WRITE;
		if (op == IBNBD_OP_OPEN && !device->sends_flushes)
			call->head.flags |= IBNBD_OPEN_NO_FLUSHES;
		fill_tag(tag, device);
		err = ibtrs_clt_submit(tag);
		if (err)
			ibnbd_call_done(tag, err, 0);
		ibtrs_clt_commit(session->transport, 0);
	}
	rcu_read_unlock();
}

/* Returns the call's outcome, or -EINPROGRESS. A QUERY or an OPEN also sets call.decoded. */
int ibnbd_call_finish(struct ibnbd_device *device)
{
	struct ibnbd_call *call = &device->call;
	u16 op = call->head.op;
	int result;

	spin_lock_bh(&device->session->lock);
	result = call->result;
	spin_unlock_bh(&device->session->lock);
	if (result == -EINPROGRESS)
		return result;

	call->head.op = 0;
	if (op == IBNBD_OP_CLOSE || ibnbd_is_vote(op))
		return result;
	memset(&call->decoded, 0, sizeof(call->decoded));
	return device->session->ops->take_answer(device, result, &call->decoded);
}
