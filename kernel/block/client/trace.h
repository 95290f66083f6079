/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ibnbd_client

#if !defined(IBNBD_CLIENT_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define IBNBD_CLIENT_TRACE_H

#include <linux/tracepoint.h>

#include "device.h"

/* The block layer's own tracepoints have the operation, and the transport's have the slot. */
DECLARE_EVENT_CLASS(ibnbd_clt_io,
		    TP_PROTO(const struct request *request, u64 handle, int err),
		    TP_ARGS(request, handle, err),
		    TP_STRUCT__entry(__field(u64, handle)
				     __field(u64, sector)
				     __field(u32, size)
				     __field(int, number)
				     __field(int, err)),
		    TP_fast_assign(const struct ibnbd_device *device = request->q->queuedata;

				   __entry->handle = handle;
				   __entry->sector = blk_rq_pos(request);
				   __entry->size = blk_rq_bytes(request);
				   __entry->number = device->number;
				   __entry->err = err;),
		    TP_printk("device=ibnbd%d handle=%llu sector=%llu size=%u err=%d",
			      __entry->number, __entry->handle, __entry->sector, __entry->size,
			      __entry->err)
);

DEFINE_EVENT(ibnbd_clt_io, ibnbd_clt_issue,
	     TP_PROTO(const struct request *request, u64 handle, int err),
	     TP_ARGS(request, handle, err));
DEFINE_EVENT(ibnbd_clt_io, ibnbd_clt_done,
	     TP_PROTO(const struct request *request, u64 handle, int err),
	     TP_ARGS(request, handle, err));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
