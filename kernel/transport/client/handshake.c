// SPDX-License-Identifier: GPL-2.0
/* The client's part of a connection's Noise handshake, in the connector's thread. */
#include <crypto/sha2.h>

#include "native.h"

/* A keyed session's id admits a path, so only the handshake carries it. Its hash stands in. */
void ibtrs_clt_show_session_id(const struct ibtrs_clt_link *link, u8 shown[IBTRS_ID_SIZE])
{
	u8 hash[SHA256_DIGEST_SIZE];

	if (link->session->security.keyed)
		sha256(link->session_id, IBTRS_ID_SIZE, hash);
	memcpy(shown, link->session->security.keyed ? hash : link->session_id, IBTRS_ID_SIZE);
}

static int send_first(struct ibtrs_conn *conn, struct ibtrs_noise *noise)
{
	struct ibtrs_seal *seal = ibtrs_conn_channel(conn)->seal;
	struct ibtrs_security security;
	struct ibtrs_handshake first;
	int err;

	ibtrs_clt_security(ibtrs_clt_link_of(conn)->session, &security);
	err = ibtrs_noise_initiate(noise, &seal->prologue, &security.peer, &first);
	if (err == -ENOKEY)
		return ibtrs_link_fail(conn->link, err, "this host has no key");
	if (err == -EBADMSG)
		return ibtrs_link_fail(conn->link, -EBADE, "no host can have the server's key");
	if (!err)
		ibtrs_seal_exchange(seal, &first, true);
	return err;
}

static int send_last(struct ibtrs_conn *conn, struct ibtrs_noise *noise)
{
	struct ibtrs_seal *seal = ibtrs_conn_channel(conn)->seal;
	struct ibtrs_clt_link *link = ibtrs_clt_link_of(conn);
	struct ibtrs_traffic_keys keys;
	struct ibtrs_handshake last;
	int err;

	if (seal->incoming.verdict != IBTRS_ACCEPTED)
		return ibtrs_clt_turned_away_unproven(link, seal->incoming.verdict);
	err = ibtrs_noise_confirm(noise, &seal->incoming, link->session_id, &last, &keys);
	if (err == -EBADMSG)
		ibtrs_link_fail(conn->link, -EBADE, "the server could not prove its key");
	if (!err) {
		ibtrs_seal_exchange(seal, &last, false);
		err = ibtrs_seal_start(seal, &keys);
	}
	memzero_explicit(&keys, sizeof(keys));
	return err;
}

static int wait_for_step(struct ibtrs_conn *conn, const char *what)
{
	ibtrs_link_await(conn->link, ibtrs_clt_link_of(conn)->step_ms, what);
	return ibtrs_clt_wait_for_server(conn);
}

/* It returns when both directions are open. On an error the link has failed. */
int ibtrs_clt_shake_hands(struct ibtrs_conn *conn)
{
	struct ibtrs_noise *noise;
	int err;

	ibtrs_link_await(conn->link, IBTRS_LOCAL_STEP_MS, "the ciphers");
	noise = ibtrs_noise_new();
	err = PTR_ERR_OR_ZERO(noise) ?: send_first(conn, noise) ?:
	      wait_for_step(conn, "the server to prove its key") ?: send_last(conn, noise);
	ibtrs_noise_free(noise);
	if (err)
		return ibtrs_link_fail(conn->link, err, "the handshake failed: %pe", ERR_PTR(err));
	return wait_for_step(conn, "the end of the handshake");
}
