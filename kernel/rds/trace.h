/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ibtrs_rds

#if !defined(IRDS_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define IRDS_TRACE_H

#include <linux/tracepoint.h>

#include "rds/remote_memory/op.h"

DECLARE_EVENT_CLASS(ibtrs_rds_datagram,
		    TP_PROTO(const struct irds_sock *rs, const struct irds_addr *remote, u16 port,
			     u32 size),
		    TP_ARGS(rs, remote, port, size),
		    TP_STRUCT__entry(__array(u8, local, sizeof(struct in6_addr))
				     __array(u8, remote, sizeof(struct in6_addr))
				     __field(u32, size)
				     __field(u16, local_port)
				     __field(u16, remote_port)),
		    TP_fast_assign(memcpy(__entry->local, &rs->binding.addr.ip, sizeof(remote->ip));
				   memcpy(__entry->remote, &remote->ip, sizeof(remote->ip));
				   __entry->size = size;
				   __entry->local_port = rs->binding.port;
				   __entry->remote_port = port;),
		    TP_printk("local=[%pI6c]:%u remote=[%pI6c]:%u size=%u", __entry->local,
			      __entry->local_port, __entry->remote, __entry->remote_port,
			      __entry->size)
);

DEFINE_EVENT(ibtrs_rds_datagram, ibtrs_rds_send,
	     TP_PROTO(const struct irds_sock *rs, const struct irds_addr *remote, u16 port,
		      u32 size),
	     TP_ARGS(rs, remote, port, size));
DEFINE_EVENT(ibtrs_rds_datagram, ibtrs_rds_deliver,
	     TP_PROTO(const struct irds_sock *rs, const struct irds_addr *remote, u16 port,
		      u32 size),
	     TP_ARGS(rs, remote, port, size));

/* The key is left out, because it is a secret. */
TRACE_EVENT(ibtrs_rds_op_end,
	    TP_PROTO(const struct irds_op *op),
	    TP_ARGS(op),
	    TP_STRUCT__entry(__field(u64, id)
			     __field(u32, size)
			     __field(int, status)
			     __field(u8, verb)),
	    TP_fast_assign(__entry->id = op->call.id;
			   __entry->size = op->call.size;
			   __entry->status = op->status;
			   __entry->verb = op->call.verb;),
	    TP_printk("id=%llu verb=%s size=%u status=%d", __entry->id,
		      __print_symbolic(__entry->verb, { 0, "read" }, { 1, "write" }, { 2, "add" },
				       { 3, "swap" }),
		      __entry->size, __entry->status)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
