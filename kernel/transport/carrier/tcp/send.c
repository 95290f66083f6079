// SPDX-License-Identifier: GPL-2.0
/* One queue of PDUs, which keeps a read's reply behind its data. */
#include <net/tcp.h>

#include "conn.h"

/* Under the connection's lock. */
void ibtrs_tcp_queue(struct ibtrs_conn *conn, struct ibtrs_tcp_pdu *pdu,
		     const struct ibtrs_tcp_head *head)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	ibtrs_tcp_encode_head(pdu->head, head);
	pdu->body_size = head->type == IBTRS_TCP_READ ? 0 : head->size;
	list_add_tail(&pdu->entry, &tcp->outgoing);
	ibtrs_progress_begin(&conn->sending, IBTRS_TCP_HEAD_SIZE + pdu->body_size);
	if (!READ_ONCE(tcp->will_send))
		ibtrs_conn_kick(conn);
}

void ibtrs_tcp_send(struct ibtrs_conn *conn, const struct ibtrs_send *send)
{
	struct ibtrs_tcp_head head = { .type = IBTRS_TCP_FRAME, .size = send->size };
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	struct ibtrs_tcp_pdu *pdu = &tcp->frame_pdus[tcp->next_frame_pdu];

	pdu->frame = conn->frame;
	pdu->signalled = send->signalled;
	ibtrs_tcp_queue(conn, pdu, &head);
	conn->frames_posted++;
	if (++tcp->next_frame_pdu == tcp->nr_frame_pdus)
		tcp->next_frame_pdu = 0;
	if (++tcp->next_buffer == tcp->nr_buffers)
		tcp->next_buffer = 0;
	conn->frame = tcp->buffers[tcp->next_buffer];
}

static struct ibtrs_tcp_chunk *chunk_of(struct ibtrs_tcp_pdu *pdu)
{
	return container_of(pdu, struct ibtrs_tcp_chunk, pdu);
}

/* Send what is left of @msg, which begins at @start in its PDU. Returns whether all has gone. */
static bool send_rest(struct ibtrs_conn *conn, struct msghdr *msg, u32 start)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	iov_iter_advance(&msg->msg_iter, tcp->sent - start);
	msg->msg_flags |= MSG_DONTWAIT | MSG_NOSIGNAL;
	/* Only a call that sends nothing is sure to ask for the callback. */
	for (size_t left = msg_data_left(msg); left;) {
		int sent = sock_sendmsg(tcp->socket, msg);

		if (sent < 0 && sent != -EAGAIN)
			ibtrs_tcp_broke(conn, sent);
		if (sent <= 0)
			return false;
		ibtrs_link_count(conn->link, IBTRS_STAT_DOORBELLS, 1);
		ibtrs_progress_end(&conn->sending, sent);
		tcp->sent += sent;
		left -= sent;
	}
	return true;
}

static bool can_be_lent(const struct sock *sk, const struct ibtrs_tcp_pages *pages)
{
	unsigned int i;

	/* A probe for the MTU takes over pages from other packets, and never gives them back. */
	if (READ_ONCE(sock_net(sk)->ipv4.sysctl_tcp_mtu_probing) || inet_csk(sk)->icsk_mtup.enabled)
		return false;
	/* A packet takes a reference to each of its pages, which a slab's do not allow. */
	for (i = 0; i < pages->count; i++) {
		if (!sendpage_ok(pages->pieces[i].bv_page))
			return false;
	}
	return true;
}

static bool send_pages(struct ibtrs_conn *conn, struct ibtrs_tcp_chunk *chunk, bool more)
{
	struct msghdr msg = { .msg_flags = more ? MSG_MORE : 0 };
	struct ibtrs_tcp_pages *pages = &chunk->pages;

	if (can_be_lent(ibtrs_tcp_conn(conn)->socket->sk, pages)) {
		msg.msg_flags |= MSG_ZEROCOPY;
		msg.msg_ubuf = &chunk->users;
	}
	/* A request waits for these packets, so they must not wait for later bytes to be acked. */
	if (chunk->exposure)
		msg.msg_flags |= MSG_EOR;
	iov_iter_bvec(&msg.msg_iter, WRITE, pages->pieces, pages->count, pages->size);
	return send_rest(conn, &msg, IBTRS_TCP_HEAD_SIZE);
}

static bool send_pdu(struct ibtrs_conn *conn, struct ibtrs_tcp_pdu *pdu, bool more)
{
	u32 frame_size = pdu->frame ? pdu->body_size : 0;
	struct kvec copied[] = { { pdu->head, IBTRS_TCP_HEAD_SIZE }, { pdu->frame, frame_size } };
	bool has_pages = pdu->body_size != frame_size;
	struct msghdr msg = { .msg_flags = more || has_pages ? MSG_MORE : 0 };

	iov_iter_kvec(&msg.msg_iter, WRITE, copied, ARRAY_SIZE(copied),
		      IBTRS_TCP_HEAD_SIZE + frame_size);
	return send_rest(conn, &msg, 0) && (!has_pages || send_pages(conn, chunk_of(pdu), more));
}

/* Under the connection's lock. A frame is complete once the socket has its copy. */
static void conclude(struct ibtrs_conn *conn, struct ibtrs_tcp_pdu *pdu)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);

	list_del(&pdu->entry);
	tcp->sent = 0;
	if (pdu->frame)
		WRITE_ONCE(conn->frames_completed, conn->frames_completed + 1);
	else if (pdu->body_size)
		net_zcopy_put(&chunk_of(pdu)->users);
	else
		list_add_tail(&chunk_of(pdu)->entry, &tcp->fetching);
	if (pdu->signalled)
		ibtrs_conn_kick(conn);
}

/* Credits and chunks come back only in another poll, which bounds this. */
void ibtrs_tcp_transmit(struct ibtrs_conn *conn)
{
	struct ibtrs_tcp_conn *tcp = ibtrs_tcp_conn(conn);
	struct ibtrs_tcp_pdu *pdu = NULL;
	bool more;

	do {
		spin_lock_bh(&conn->lock);
		if (pdu)
			conclude(conn, pdu);
		pdu = ibtrs_conn_usable(conn) ?
		      list_first_entry_or_null(&tcp->outgoing, struct ibtrs_tcp_pdu, entry) : NULL;
		more = !list_is_singular(&tcp->outgoing);
		WRITE_ONCE(tcp->will_send, pdu);
		spin_unlock_bh(&conn->lock);
	} while (pdu && send_pdu(conn, pdu, more));
}
