/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ibnbd_server

#if !defined(IBNBD_SERVER_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define IBNBD_SERVER_TRACE_H

#include <linux/tracepoint.h>

#include "export.h"

DECLARE_EVENT_CLASS(ibnbd_srv_io,
		    TP_PROTO(const struct ibnbd_srv_io *io, int err),
		    TP_ARGS(io, err),
		    TP_STRUCT__entry(__array(char, export, IBTRS_NAME_SIZE)
				     __array(char, session, IBNBD_SESSION_NAME_SIZE)
				     __field(u64, handle)
				     __field(u64, sector)
				     __field(int, err)
				     __field(u16, op)),
		    TP_fast_assign(strscpy_pad(__entry->export, io->open->export->name,
					       IBTRS_NAME_SIZE);
				   strscpy_pad(__entry->session, io->open->session,
					       IBNBD_SESSION_NAME_SIZE);
				   __entry->handle = io->open->handle;
				   __entry->sector = io->sector;
				   __entry->err = err;
				   __entry->op = io->op;),
		    TP_printk("export=%s session=%s handle=%llu op=%s sector=%llu err=%d",
			      __entry->export, __entry->session, __entry->handle,
			      __print_symbolic(__entry->op, { 1, "read" }, { 2, "write" },
					       { 3, "flush" }, { 4, "discard" },
					       { 5, "write-zeroes" }),
			      __entry->sector, __entry->err)
);

DEFINE_EVENT(ibnbd_srv_io, ibnbd_srv_issue,
	     TP_PROTO(const struct ibnbd_srv_io *io, int err),
	     TP_ARGS(io, err));
DEFINE_EVENT(ibnbd_srv_io, ibnbd_srv_done,
	     TP_PROTO(const struct ibnbd_srv_io *io, int err),
	     TP_ARGS(io, err));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
