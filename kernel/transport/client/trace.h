/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ibtrs_client

#if !defined(IBTRS_CLIENT_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define IBTRS_CLIENT_TRACE_H

#include <linux/tracepoint.h>

#include "path.h"
#include "request.h"

TRACE_EVENT(ibtrs_clt_path_state,
	    TP_PROTO(const struct ibtrs_clt_path *path, enum ibtrs_clt_path_state old),
	    TP_ARGS(path, old),
	    TP_STRUCT__entry(__array(char, session, IBTRS_NAME_SIZE)
			     __array(char, path, IBTRS_PATH_NAME_SIZE)
			     __array(char, old, 16)
			     __array(char, new, 16)),
	    TP_fast_assign(strscpy_pad(__entry->session, ibtrs_clt_name(path->session),
				       IBTRS_NAME_SIZE);
			   strscpy_pad(__entry->path, ibtrs_clt_path_name(path),
				       IBTRS_PATH_NAME_SIZE);
			   strscpy_pad(__entry->old, ibtrs_clt_path_state_name(old), 16);
			   strscpy_pad(__entry->new, ibtrs_clt_path_state_name(path->state), 16);),
	    TP_printk("session=%s path=%s old=%s new=%s", __entry->session, __entry->path,
		      __entry->old, __entry->new)
);

DECLARE_EVENT_CLASS(ibtrs_clt_request,
		    TP_PROTO(const struct ibtrs_clt_request *request, int err),
		    TP_ARGS(request, err),
		    TP_STRUCT__entry(__array(char, session, IBTRS_NAME_SIZE)
				     __field(u64, sequence)
				     __field(u32, attempt)
				     __field(u32, size)
				     __field(int, err)
				     __field(u16, slot)
				     __field(bool, write)),
		    TP_fast_assign(strscpy_pad(__entry->session, ibtrs_clt_name(request->session),
					       IBTRS_NAME_SIZE);
				   __entry->sequence = request->sequence;
				   __entry->attempt = request->attempt;
				   __entry->size = request->tag.size;
				   __entry->err = err;
				   __entry->slot = request->slot;
				   __entry->write = request->tag.dir == IBTRS_WRITE;),
		    TP_printk("session=%s slot=%u sequence=%llu attempt=%u dir=%s size=%u err=%d",
			      __entry->session, __entry->slot, __entry->sequence, __entry->attempt,
			      __entry->write ? "write" : "read", __entry->size, __entry->err)
);

DEFINE_EVENT(ibtrs_clt_request, ibtrs_clt_submit,
	     TP_PROTO(const struct ibtrs_clt_request *request, int err), TP_ARGS(request, err));
DEFINE_EVENT(ibtrs_clt_request, ibtrs_clt_complete,
	     TP_PROTO(const struct ibtrs_clt_request *request, int err), TP_ARGS(request, err));
DEFINE_EVENT(ibtrs_clt_request, ibtrs_clt_failover,
	     TP_PROTO(const struct ibtrs_clt_request *request, int err), TP_ARGS(request, err));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
