// SPDX-License-Identifier: GPL-2.0
/* The control messages of sendmsg(), which the socket layer has copied into the kernel. */
#include <linux/slab.h>

#include "op.h"
#include "region.h"

static int note(const struct cmsghdr **place, const struct cmsghdr *cmsg, size_t size)
{
	if (*place || cmsg->cmsg_len < CMSG_LEN(size))
		return -EINVAL;
	*place = cmsg;
	return 0;
}

static int note_control(struct irds_controls *controls, const struct cmsghdr *cmsg)
{
	switch (cmsg->cmsg_type) {
	case RDS_CMSG_RDMA_ARGS:
		return note(&controls->rdma, cmsg, sizeof(struct rds_rdma_args));
	case RDS_CMSG_RDMA_DEST:
		return note(&controls->cookie, cmsg, sizeof(rds_rdma_cookie_t));
	case RDS_CMSG_RDMA_MAP:
		return note(&controls->cookie, cmsg, sizeof(struct rds_get_mr_args));
	case RDS_CMSG_ATOMIC_FADD:
	case RDS_CMSG_ATOMIC_CSWP:
	case RDS_CMSG_MASKED_ATOMIC_FADD:
	case RDS_CMSG_MASKED_ATOMIC_CSWP:
		return note(&controls->atomic, cmsg, sizeof(struct rds_atomic_args));
	default:
		return -EINVAL;
	}
}

int irds_controls_parse(struct msghdr *msg, struct irds_controls *controls)
{
	struct cmsghdr *cmsg;

	for_each_cmsghdr(cmsg, msg) {
		if (!CMSG_OK(msg, cmsg) ||
		    (cmsg->cmsg_level == SOL_RDS && note_control(controls, cmsg)))
			return -EINVAL;
	}
	return controls->cookie && (controls->rdma || controls->atomic) ? -EINVAL : 0;
}

int irds_cookie_for(struct irds_sock *rs, const struct cmsghdr *cmsg, const struct irds_addr *to,
		    u64 *cookie)
{
	if (cmsg->cmsg_type == RDS_CMSG_RDMA_MAP)
		return irds_region_make(rs, CMSG_DATA(cmsg), to, cookie);
	memcpy(cookie, CMSG_DATA(cmsg), sizeof(*cookie));
	return irds_region_exists(rs, *cookie) ? 0 : -EINVAL;
}

/* Whether no socket is to get the datagram, if it is empty. */
bool irds_controls_are_silent(const struct irds_controls *controls)
{
	u64 flags = controls->rdma || controls->atomic ? RDS_RDMA_SILENT : 0;

	if (controls->rdma)
		flags &= ((const struct rds_rdma_args *)CMSG_DATA(controls->rdma))->flags;
	if (controls->atomic)
		flags &= ((const struct rds_atomic_args *)CMSG_DATA(controls->atomic))->flags;
	return flags;
}

/* Takes @memory over, which may be an error. */
static struct irds_op *new_op(struct irds_sock *rs, struct irds_memory *memory, u64 flags,
			      u64 token)
{
	bool notifies = flags & RDS_RDMA_NOTIFY_ME || READ_ONCE(rs->reports_errors);
	struct irds_notice *notice;
	struct irds_op *op;

	if (IS_ERR(memory))
		return ERR_CAST(memory);
	op = kzalloc(sizeof(*op), GFP_KERNEL_ACCOUNT);
	notice = op && notifies ? irds_notice_new(rs) : NULL;
	if (!op || IS_ERR(notice)) {
		kfree(op);
		irds_memory_revoke(memory, jiffies);
		return notice ? ERR_CAST(notice) : ERR_PTR(-ENOMEM);
	}
	if (notice) {
		notice->report.user_token = token;
		notice->only_on_error = !(flags & RDS_RDMA_NOTIFY_ME);
	}
	INIT_LIST_HEAD(&op->entry);
	op->rs = rs;
	op->memory = memory;
	op->notice = notice;
	op->fenced = flags & RDS_RDMA_FENCE;
	op->call.size = memory->size;
	return op;
}

static void aim(struct irds_call *call, u64 cookie, u64 offset)
{
	call->key = irds_cookie_key(cookie);
	call->offset = irds_cookie_offset(cookie) + offset;
}

static bool pieces_fit(const struct rds_iovec *pieces, unsigned int count, u64 room)
{
	unsigned int i;

	for (i = 0; i < count; i++) {
		if (pieces[i].addr + pieces[i].bytes <= pieces[i].addr || pieces[i].bytes > room)
			return false;
		room -= pieces[i].bytes;
	}
	return true;
}

static struct irds_memory *pin_pieces(struct irds_sock *rs, const struct rds_rdma_args *args)
{
	struct irds_memory *memory = ERR_PTR(-EINVAL);
	struct rds_iovec *pieces;

	if (args->remote_vec.bytes > IRDS_MAX_SIZE || args->nr_local > UIO_MAXIOV)
		return ERR_PTR(-EMSGSIZE);
	if (!args->nr_local)
		return memory;
	pieces = vmemdup_user(u64_to_user_ptr(args->local_vec_addr),
			      args->nr_local * sizeof(*pieces));
	if (IS_ERR(pieces))
		return ERR_CAST(pieces);
	if (pieces_fit(pieces, args->nr_local, args->remote_vec.bytes))
		memory = irds_memory_pin(rs->net, pieces, args->nr_local,
					 !(args->flags & RDS_RDMA_READWRITE));
	kvfree(pieces);
	return memory;
}

struct irds_op *irds_op_for_rdma(struct irds_sock *rs, const struct cmsghdr *cmsg)
{
	const struct rds_rdma_args *args = CMSG_DATA(cmsg);
	struct irds_op *op = new_op(rs, pin_pieces(rs, args), args->flags, args->user_token);

	if (IS_ERR(op))
		return op;
	op->call.verb = args->flags & RDS_RDMA_READWRITE ? IRDS_WRITE : IRDS_READ;
	aim(&op->call, args->cookie, args->remote_vec.addr);
	irds_count(rs->net, IRDS_SEND_RDMA, 1);
	return op;
}

static void set_operands(struct irds_call *call, int type, const struct rds_atomic_args *args)
{
	bool masked = type == RDS_CMSG_MASKED_ATOMIC_FADD || type == RDS_CMSG_MASKED_ATOMIC_CSWP;

	/* The plain forms begin like the masked ones. */
	if (type == RDS_CMSG_ATOMIC_FADD || type == RDS_CMSG_MASKED_ATOMIC_FADD) {
		call->verb = IRDS_ADD;
		call->value = args->m_fadd.add;
		call->value_mask = masked ? args->m_fadd.nocarry_mask : 0;
	} else {
		call->verb = IRDS_SWAP;
		call->value = args->m_cswp.swap;
		call->value_mask = masked ? args->m_cswp.swap_mask : U64_MAX;
		call->compare = args->m_cswp.compare;
		call->compare_mask = masked ? args->m_cswp.compare_mask : U64_MAX;
	}
}

struct irds_op *irds_op_for_atomic(struct irds_sock *rs, const struct cmsghdr *cmsg)
{
	const struct rds_atomic_args *args = CMSG_DATA(cmsg);
	struct rds_iovec result = { args->local_addr, sizeof(u64) };
	struct irds_op *op;

	if (!IS_ALIGNED(result.addr, sizeof(u64)) || !pieces_fit(&result, 1, result.bytes))
		return ERR_PTR(-EFAULT);
	op = new_op(rs, irds_memory_pin(rs->net, &result, 1, true), args->flags, args->user_token);
	if (IS_ERR(op))
		return op;
	set_operands(&op->call, cmsg->cmsg_type, args);
	aim(&op->call, args->cookie, args->remote_addr);
	irds_count(rs->net, IRDS_SEND_ATOMIC, 1);
	return op;
}
