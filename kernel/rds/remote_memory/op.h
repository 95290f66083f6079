/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An operation is a program's read, write or atomic on another's region. Its datagram follows when
 * it has succeeded.
 *
 * An atomic is an ASK and an ANSWER, which are taken exactly once like any message. The data of a
 * read or write moves in requests, which only a session's client can make. A server therefore ASKs
 * the client to make them, and lends its pages to each.
 */
#ifndef IRDS_OP_H
#define IRDS_OP_H

#include "memory.h"
#include "rds/peer/session.h"
#include "rds/socket/socket.h"

#define IRDS_MAX_RUNNING 32

enum irds_op_state {
	IRDS_OP_WAITING,
	IRDS_OP_RUNNING,
	IRDS_OP_ENDED,
};

/*
 * Under its peer's lock. One that is cancelled while it runs loses its socket, memory and notice,
 * and keeps its place in the order until it has ended.
 */
struct irds_op {
	struct list_head entry;
	struct irds_sock *rs;
	struct irds_memory *memory;	/* the data, or where an atomic's result goes */
	struct irds_notice *notice;	/* NULL if the program wants none */
	struct irds_call call;
	bool fenced;
	bool needs_previous;		/* the one with the id before its own shares its datagram */
	bool has_run;
	enum irds_op_state state;
	int status;
};

static inline enum ibtrs_dir irds_part_dir(const struct irds_part *part)
{
	return irds_moves_to_server(part) ? IBTRS_WRITE : IBTRS_READ;
}

/* op.c */
void irds_op_free(struct irds_op *op);
void irds_op_end(struct irds_op *op, const struct irds_answer *answer);
bool irds_op_precedes(struct irds_op *op, struct irds_message *message);
struct irds_op *irds_op_find_running(struct irds_peer *peer, u64 id);
void irds_op_cancel(struct irds_peer *peer, struct irds_op *op, struct llist_head *memories,
		    struct list_head *notices);
void irds_ops_advance(struct irds_peer *peer);
bool irds_ops_start_or_gather(struct irds_peer *peer);
bool irds_ops_await_request(struct irds_peer *peer);
void irds_ops_answer(struct irds_peer *peer, const struct irds_answer *answer);
void irds_ops_suspend(struct irds_peer *peer);
void irds_ops_forget(struct irds_peer *peer);

/* key_throttle.c */
void irds_note_bad_key(struct irds_sock *rs);
int irds_throttle_bad_keys(struct irds_sock *rs);

/* transfer.c */
extern const size_t irds_tag_private_size;
bool irds_transfer_for_op(struct irds_session *session, struct irds_op *op);
bool irds_take_call(struct irds_session *session, const struct irds_call *call);
void irds_transfers_submit(struct irds_session *session);
void irds_transfers_cancel(struct irds_session *session);

/* lend.c */
bool irds_lend(struct ibtrs_srv_session *transport, struct ibtrs_srv_request *request, gfp_t gfp);

/* local.c */
void irds_send_locally(struct irds_sock *rs, const struct irds_addr *to,
		       struct list_head *messages);

#endif
