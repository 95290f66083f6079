/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ibtrs_server

#if !defined(IBTRS_SERVER_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define IBTRS_SERVER_TRACE_H

#include <linux/tracepoint.h>

#include "path.h"

#define IBTRS_SRV_NAME_SIZE (IBTRS_NAME_SIZE + sizeof("@12345678"))

TRACE_EVENT(ibtrs_srv_path_state,
	    TP_PROTO(const struct ibtrs_srv_path *path),
	    TP_ARGS(path),
	    TP_STRUCT__entry(__array(char, session, IBTRS_SRV_NAME_SIZE)
			     __array(char, path, IBTRS_PATH_NAME_SIZE)
			     __field(int, err)),
	    TP_fast_assign(strscpy_pad(__entry->session, ibtrs_srv_name(path->session),
				       IBTRS_SRV_NAME_SIZE);
			   strscpy_pad(__entry->path, path->name, IBTRS_PATH_NAME_SIZE);
			   __entry->err = path->link.error;),
	    TP_printk("session=%s path=%s new=%s err=%d", __entry->session, __entry->path,
		      __entry->err ? "disconnected" : "connected", __entry->err)
);

DECLARE_EVENT_CLASS(ibtrs_srv_slot,
		    TP_PROTO(const struct ibtrs_srv_session *session,
			     const struct ibtrs_request *wire, int err),
		    TP_ARGS(session, wire, err),
		    TP_STRUCT__entry(__array(char, session, IBTRS_SRV_NAME_SIZE)
				     __field(u64, sequence)
				     __field(u32, attempt)
				     __field(u32, size)
				     __field(int, err)
				     __field(u16, slot)
				     __field(u8, op)),
		    TP_fast_assign(strscpy_pad(__entry->session, ibtrs_srv_name(session),
					       IBTRS_SRV_NAME_SIZE);
				   __entry->sequence = wire->sequence;
				   __entry->attempt = wire->attempt;
				   __entry->size = wire->size;
				   __entry->err = err;
				   __entry->slot = wire->slot;
				   __entry->op = wire->op;),
		    TP_printk("session=%s slot=%u sequence=%llu attempt=%u op=%s size=%u err=%d",
			      __entry->session, __entry->slot, __entry->sequence, __entry->attempt,
			      __print_symbolic(__entry->op, { 0, "read" }, { 1, "write" },
					       { 2, "cancel" }),
			      __entry->size, __entry->err)
);

DEFINE_EVENT(ibtrs_srv_slot, ibtrs_srv_request,
	     TP_PROTO(const struct ibtrs_srv_session *session, const struct ibtrs_request *wire,
		      int err),
	     TP_ARGS(session, wire, err));
DEFINE_EVENT(ibtrs_srv_slot, ibtrs_srv_respond,
	     TP_PROTO(const struct ibtrs_srv_session *session, const struct ibtrs_request *wire,
		      int err),
	     TP_ARGS(session, wire, err));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
