// SPDX-License-Identifier: GPL-2.0
/* Takes the stream apart. A head says where its body goes, so large data is copied only once. */
#include <net/tcp.h>

#include "conn.h"

static void expect_bytes(struct ibtrs_tcp_receiver *receiver, void *buffer, size_t size)
{
	receiver->buffer = (struct kvec){ buffer, size };
	iov_iter_kvec(&receiver->to, READ, &receiver->buffer, 1, size);
}

static void expect_pages(struct ibtrs_tcp_receiver *receiver, const struct ibtrs_tcp_pages *pages)
{
	iov_iter_bvec(&receiver->to, READ, pages->pieces, pages->count, pages->size);
}

void ibtrs_tcp_expect_head(struct ibtrs_tcp_receiver *receiver)
{
	receiver->in_body = false;
	receiver->exposure = NULL;
	expect_bytes(receiver, receiver->raw_head, IBTRS_TCP_HEAD_SIZE);
}

static struct ibtrs_tcp_chunk *oldest_read(struct ibtrs_tcp_conn *tcp)
{
	return list_first_entry_or_null(&tcp->fetching, struct ibtrs_tcp_chunk, entry);
}

static void take_answer(struct ibtrs_conn *conn, bool accepted, size_t size)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	tcp->awaits_answer = false;
	conn->link->ops->answered(conn, accepted, tcp->receiver.frame, size);
	complete(&conn->link->step);
}

static void end_body(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	const struct ibtrs_tcp_head *head = &tcp->receiver.head;

	if (likely(head->type == IBTRS_TCP_FRAME)) {
		local_bh_disable();
		conn->ops->received(conn, tcp->receiver.frame, head->size, NULL);
		local_bh_enable();
	} else if (head->type == IBTRS_TCP_READ_DATA) {
		ibtrs_progress_end(&conn->fetching, head->size);
		ibtrs_tcp_chunk_finish(oldest_read(tcp));
	} else if (tcp->awaits_answer) {
		take_answer(conn, head->type == IBTRS_TCP_ACCEPT, head->size);
	}
	ibtrs_tcp_expect_head(&tcp->receiver);
}

static bool is_in_turn(struct ibtrs_tcp_conn *tcp, const struct ibtrs_tcp_head *head)
{
	if (tcp->awaits_answer)
		return head->type == IBTRS_TCP_ACCEPT || head->type == IBTRS_TCP_REJECT;
	if (head->type == IBTRS_TCP_READ_DATA)
		return oldest_read(tcp) && oldest_read(tcp)->pages.size == head->size;
	return head->type == IBTRS_TCP_FRAME || (head->type > IBTRS_TCP_FRAME && tcp->is_client);
}

/* It leaves nothing expected if the link has failed, or if it must be called again later. */
static void end_head(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	struct ibtrs_tcp_receiver *receiver = &tcp->receiver;
	struct ibtrs_tcp_head *head = &receiver->head;

	if (unlikely(!ibtrs_tcp_decode_head(receiver->raw_head, head) || !is_in_turn(tcp, head))) {
		if (tcp->awaits_answer)
			take_answer(conn, true, 0);
		else
			ibtrs_link_violation(conn->link, "a malformed or misplaced PDU");
		return;
	}
	switch (head->type) {
	case IBTRS_TCP_READ:
		if (!ibtrs_tcp_answer_read(conn, head))
			ibtrs_tcp_expect_head(receiver);
		return;
	case IBTRS_TCP_WRITE:
		if (ibtrs_tcp_begin_write(conn, receiver))
			return;
		expect_pages(receiver, &receiver->pages);
		break;
	case IBTRS_TCP_READ_DATA:
		expect_pages(receiver, &oldest_read(tcp)->pages);
		break;
	default:
		expect_bytes(receiver, receiver->frame, head->size);
	}
	receiver->in_body = true;
	if (!head->size)
		end_body(conn);
}

static int ibtrs_tcp_consume(read_descriptor_t *descriptor, struct sk_buff *skb,
			     unsigned int offset, size_t size)
{
	struct ibtrs_conn *conn = descriptor->arg.data;
	struct ibtrs_tcp_receiver *receiver = &ibtrs_tcp_conn(conn)->receiver;
	size_t used = 0;

	while (used < size && iov_iter_count(&receiver->to) && !ibtrs_link_failed(conn->link)) {
		size_t part = min(size - used, iov_iter_count(&receiver->to));
		int err = skb_copy_datagram_iter(skb, offset + used, &receiver->to, part);

		if (unlikely(err))
			return ibtrs_tcp_broke(conn, err);
		used += part;
		if (iov_iter_count(&receiver->to))
			break;
		if (receiver->in_body)
			end_body(conn);
		else
			end_head(conn);
	}
	return used;
}

void ibtrs_tcp_receive(struct ibtrs_conn *conn)
{
	read_descriptor_t descriptor = { .arg.data = conn, .count = 1 };
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	struct sock *sk = tcp->socket->sk;
	bool has_ended;

	if (ibtrs_link_failed(conn->link))
		return;
	if (unlikely(!iov_iter_count(&tcp->receiver.to)))
		end_head(conn);
	if (skb_queue_empty_lockless(&sk->sk_receive_queue) &&
	    READ_ONCE(sk->sk_state) == TCP_ESTABLISHED)
		return;

	lock_sock(sk);
	if (tcp_read_sock(sk, &descriptor, ibtrs_tcp_consume) > 0)
		ibtrs_conn_note(conn, IBTRS_CONN_HEARD);
	has_ended = sk->sk_state != TCP_ESTABLISHED;
	release_sock(sk);
	if (has_ended)
		ibtrs_tcp_broke(conn, sock_error(sk));
}
