// SPDX-License-Identifier: GPL-2.0
/* The requests that a session's server gets. Each is lent the pages of a region or an operation. */
#include <linux/slab.h>

#include "op.h"
#include "region.h"

struct irds_loan {
	struct ibtrs_srv_loan base;
	struct irds_use use;
};

static void irds_loan_returned(struct ibtrs_srv_loan *base)
{
	struct irds_loan *loan = container_of(base, struct irds_loan, base);

	irds_use_end(&loan->use);
	kfree(loan);
}

static int use_op(struct irds_peer *peer, const struct irds_call *call, struct irds_use *use)
{
	struct irds_op *op = irds_op_find_running(peer, call->id);

	if (!op || !op->memory || op->call.verb != call->verb || op->call.size != call->size)
		return -ENOENT;
	irds_use_begin(use, op->memory);
	return 0;
}

static int find_memory(const struct irds_part *part, struct irds_use *use, u32 *offset)
{
	struct irds_peer *peer = use->session->peer;
	int err = 0;

	*offset = 0;
	spin_lock_bh(&peer->lock);
	if (!irds_session_carries(use->session))
		err = -ESTALE;
	else if (part->servers_call)
		err = use_op(peer, &part->call, use);
	else if (!irds_region_use(irds_init_net, &peer->pair, &part->call, use, offset))
		err = -EACCES;
	spin_unlock_bh(&peer->lock);
	return err;
}

static int try_to_lend(struct irds_session *session, struct ibtrs_srv_request *request, gfp_t gfp)
{
	struct ibtrs_cursor in = ibtrs_cursor(request->header, request->header_size);
	struct irds_loan *loan;
	struct irds_part part;
	u32 offset;
	int err;

	if (!READ_ONCE(session->peer) || !irds_get_part(&in, request->size, &part) ||
	    request->dir != irds_part_dir(&part))
		return -EINVAL;
	loan = kmalloc(sizeof(*loan), gfp);
	if (!loan)
		return -ENOMEM;
	loan->use.session = session;
	err = find_memory(&part, &loan->use, &offset);
	if (err) {
		kfree(loan);
		return err;
	}

	loan->base.vecs = loan->use.memory->vecs;
	loan->base.iter = irds_memory_range(loan->use.memory, offset + part.offset, request->size);
	loan->base.returned = irds_loan_returned;
	ibtrs_srv_lend(request, &loan->base);
	return 0;
}

bool irds_lend(struct ibtrs_srv_session *transport, struct ibtrs_srv_request *request, gfp_t gfp)
{
	int err = try_to_lend(ibtrs_srv_private(transport), request, gfp);

	if (err == -ENOMEM)
		return false;
	if (err)
		ibtrs_srv_respond(request, err, 0);
	return true;
}
