// SPDX-License-Identifier: GPL-2.0
/* What a device says on a native session. */
#include "device.h"

static void ibnbd_native_put_io(struct ibtrs_cursor *out, const struct ibnbd_head *head,
				const struct ibnbd_range *range)
{
	ibnbd_put_head(out, head);
	ibnbd_put_range(out, range);
}

static void ibnbd_native_put_call(struct ibtrs_clt_tag *tag, const struct ibnbd_device *device)
{
	struct ibtrs_cursor out = ibtrs_cursor(tag->header, sizeof(tag->header));
	struct ibnbd_open wish = {
		.writer = device->writer,
		.instance = device->offer.instance,
		.generation = device->offer.generation,
	};
	struct ibnbd_caller caller = device->caller;

	/* Force is for the map. A device that resumes must never take an export from another. */
	if (device->ever_opened)
		caller.flags &= ~IBNBD_CALLER_FORCES;
	strscpy(wish.name, device->export, sizeof(wish.name));
	ibnbd_put_head(&out, &device->call.head);
	if (device->call.head.op != IBNBD_OP_CLOSE) {
		ibnbd_put_open(&out, &wish);
		ibnbd_put_caller(&out, &caller);
	}
	tag->header_size = sizeof(tag->header) - out.left;
}

static int ibnbd_native_take_answer(struct ibnbd_device *device, int result,
				    struct ibnbd_answer *answer)
{
	struct ibnbd_fault *fault = &answer->health.fault;
	struct ibtrs_cursor in;
	int err;

	if (result < 0)
		return result;
	in = ibtrs_cursor(device->call.answer, result);
	err = ibnbd_get_refusal(in, fault);
	if (!err && !ibnbd_get_info(&in, &answer->info))
		return -EPROTO;
	if (!err)
		ibnbd_get_health(&in, &answer->health);
	ibtrs_make_printable(fault->reason);
	return err;
}

const struct ibnbd_protocol_ops ibnbd_native_ops = {
	.name = "native",
	.protocol = IBTRS_PROTOCOL_NATIVE,
	.answer_size = IBNBD_INFO_MAX_SIZE,
	.put_io = ibnbd_native_put_io,
	.put_call = ibnbd_native_put_call,
	.take_answer = ibnbd_native_take_answer,
	.objects = ibnbd_history_objects,
};
