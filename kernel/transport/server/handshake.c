// SPDX-License-Identifier: GPL-2.0
/*
 * The server's part of a connection's Noise handshake. A work item takes each of the client's two
 * messages. Until the second is verified, the connection carries nothing else.
 */
#include <crypto/sha2.h>

#include "native.h"

static int take_first(struct ibtrs_srv_channel *channel)
{
	struct ibtrs_srv_path *path = ibtrs_srv_path_of(&channel->base.conn);
	struct ibtrs_seal *seal = channel->base.seal;
	struct ibtrs_handshake answer;
	int err;

	channel->noise = ibtrs_noise_new();
	err = PTR_ERR_OR_ZERO(channel->noise) ?:
	      ibtrs_noise_respond(channel->noise, &seal->prologue, &seal->incoming, &answer);
	if (err == -EBADMSG) {
		/* The client disconnects, or runs into the deadline. */
		ibtrs_srv_note_refusal(&path->route.src, IBTRS_WRONG_KEY, NULL);
		answer = (struct ibtrs_handshake){ .verdict = IBTRS_WRONG_KEY };
	} else if (err) {
		return err;
	}
	ibtrs_seal_exchange(seal, &answer, !err);
	return 0;
}

/* Each connection must know the secret id whose hash it has shown. The first says whose it is. */
static int identify(struct ibtrs_conn *conn, const struct ibtrs_key *client, const u8 *session_id)
{
	struct ibtrs_srv_path *path = ibtrs_srv_path_of(conn);
	u8 hash[SHA256_DIGEST_SIZE];

	sha256(session_id, IBTRS_ID_SIZE, hash);
	if (!ibtrs_srv_ids_equal(path->connect.session_id, hash))
		return -EBADMSG;
	if (conn == path->link.conns[0]) {
		path->security.peer = *client;
		memcpy(path->session_id, session_id, IBTRS_ID_SIZE);
	}
	return 0;
}

static int take_last(struct ibtrs_srv_channel *channel)
{
	struct ibtrs_seal *seal = channel->base.seal;
	struct ibtrs_traffic_keys keys;
	u8 session_id[IBTRS_ID_SIZE];
	struct ibtrs_key client;
	int err;

	err = ibtrs_noise_accept(channel->noise, &seal->incoming, &client, session_id, &keys) ?:
	      identify(&channel->base.conn, &client, session_id) ?: ibtrs_seal_start(seal, &keys);
	memzero_explicit(&keys, sizeof(keys));
	ibtrs_noise_free(channel->noise);
	channel->noise = NULL;
	return err;
}

void ibtrs_srv_handshake_work(struct work_struct *work)
{
	struct ibtrs_srv_channel *channel = container_of(work, typeof(*channel), handshake);
	struct ibtrs_link *link = channel->base.conn.link;
	int err = channel->noise ? take_last(channel) : take_first(channel);

	if (err == -EBADMSG)
		ibtrs_link_violation(link, "the client could not prove its key and its session");
	else if (err == -EPROTO)
		ibtrs_link_violation(link, "a handshake message of the wrong size");
	else if (err)
		ibtrs_link_fail(link, err, "the handshake failed: %pe", ERR_PTR(err));
}
