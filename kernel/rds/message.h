/* SPDX-License-Identifier: GPL-2.0 */
/* What queues hold: a datagram, or the body of an ASK or an ANSWER. */
#ifndef IRDS_MESSAGE_H
#define IRDS_MESSAGE_H

#include <linux/uio.h>

#include "address.h"
#include "wire/rds.h"

/* What a smaller datagram is charged, so that a buffer also bounds their number. */
#define IRDS_LEAST_COST 64U

struct irds_op;
struct irds_peer;
struct irds_sock;

struct irds_message {
	struct list_head entry;
	struct irds_datagram head;		/* others use only its sequence and size */
	u8 type;				/* of its record */
	bool is_reply;				/* a pong or an ANSWER: the peer has caused it */
	bool ends_with_session;

	union {
		struct {			/* on its way to a peer */
			struct irds_sock *sock;	/* that is charged for it, or NULL */
			struct list_head sock_entry;
			struct irds_peer *peer;
			struct irds_op *op;	/* that must end first */
		} out;
		struct {			/* in a socket; a time is 0 unless that wanted it */
			struct irds_peer *peer;	/* that is charged for it, or NULL */
			struct irds_addr from;
			ktime_t stamp;
			u64 begun_ns;
			u64 queued_ns;
		} in;
	};

	union {
		DECLARE_FLEX_ARRAY(u8, bytes);
		DECLARE_FLEX_ARRAY(void *, pages);
	};
};

static inline u32 irds_cost(u32 size)
{
	return max(size, IRDS_LEAST_COST);
}

struct irds_message *irds_message_new(u8 type, u32 size, gfp_t gfp);
void irds_message_free(struct irds_message *message);
void irds_message_write(struct irds_message *message, u32 offset, const void *from, u32 size);
void irds_message_read(struct irds_message *message, u32 offset, void *to, u32 size);
int irds_message_from_user(struct irds_message *message, struct iov_iter *from);
int irds_message_to_user(struct irds_message *message, struct iov_iter *to, u32 size);

#endif
