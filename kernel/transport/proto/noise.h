/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Noise_XK_25519_AESGCM_SHA256, as revision 34 of the Noise Protocol Framework defines it:
 *
 *   <- s
 *   ...
 *   -> e, es		ibtrs_noise_initiate()
 *   <- e, ee		ibtrs_noise_respond()
 *   -> s, se		ibtrs_noise_confirm(), and ibtrs_noise_accept() for the server
 *
 * All may sleep. -EBADMSG means that a message was not made with the right keys, and -ENOKEY that
 * this host has none. After any error the state can only be freed.
 */
#ifndef IBTRS_PROTO_NOISE_H
#define IBTRS_PROTO_NOISE_H

#include <ibtrs/keys.h>

#include "cipher.h"

struct ibtrs_noise;

/* The keys of a connection's two directions. Whoever has a copy must wipe it. */
struct ibtrs_traffic_keys {
	u8 send[IBTRS_CIPHER_KEY_SIZE];
	u8 receive[IBTRS_CIPHER_KEY_SIZE];
};

struct ibtrs_noise *ibtrs_noise_new(void);
void ibtrs_noise_free(struct ibtrs_noise *noise);

int ibtrs_noise_initiate(struct ibtrs_noise *noise, const struct ibtrs_prologue *prologue,
			 const struct ibtrs_key *server, struct ibtrs_handshake *out);
int ibtrs_noise_confirm(struct ibtrs_noise *noise, const struct ibtrs_handshake *in,
			const u8 session_id[IBTRS_ID_SIZE], struct ibtrs_handshake *out,
			struct ibtrs_traffic_keys *keys);

int ibtrs_noise_respond(struct ibtrs_noise *noise, const struct ibtrs_prologue *prologue,
			const struct ibtrs_handshake *in, struct ibtrs_handshake *out);
int ibtrs_noise_accept(struct ibtrs_noise *noise, const struct ibtrs_handshake *in,
		       struct ibtrs_key *client, u8 session_id[IBTRS_ID_SIZE],
		       struct ibtrs_traffic_keys *keys);

#endif
