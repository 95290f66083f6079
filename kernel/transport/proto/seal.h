/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a channel with keys or protection adds to its frames.
 *
 * With keys, each direction starts closed: its frames are in the clear, and carry only the
 * handshake. It opens when its first key comes into use, and later keys follow by the same rule:
 *
 *   1. The receiver prepares its next key, which may sleep, and then sends READY.
 *   2. The sender, whose own is prepared too, sends SWITCH when the present key has done enough.
 *   3. The frames after that one use the next key.
 *
 * A frame's nonce is its number in its direction, so one that is repeated, moved or left out makes
 * the next fail. Any failure ends the link, whose requests then fail over.
 */
#ifndef IBTRS_PROTO_SEAL_H
#define IBTRS_PROTO_SEAL_H

#include <linux/workqueue.h>

#include "noise.h"

struct ibtrs_channel;
struct ibtrs_tx_frame;

struct ibtrs_seal_direction {
	/* The poll's own for receiving, and under the connection's lock for sending. */
	bool open;
	unsigned int in_use;
	u64 nonce;
	u8 *plain;			/* never a buffer that a device can read or write */

	/* The other cipher and @upcoming are the renewal's own while this is false. */
	bool next_is_ready;
	struct ibtrs_cipher ciphers[2];
	u8 upcoming[IBTRS_CIPHER_KEY_SIZE + IBTRS_TAG_SIZE];
};

struct ibtrs_seal {
	struct ibtrs_channel *channel;
	enum ibtrs_protection protection;
	struct ibtrs_prologue prologue;
	struct ibtrs_seal_direction rx;
	struct ibtrs_seal_direction tx;
	struct work_struct renewal;

	/* Under the connection's lock. */
	struct ibtrs_handshake outgoing;
	bool outgoing_due;
	bool awaits_handshake;
	struct ibtrs_handshake incoming;	/* its reader's, until that awaits the next */
	bool ready_due;
	bool peer_is_ready;
	u64 bytes_sent;				/* under the present key */
	u64 renew_at;				/* in jiffies */
};

/* As a connect has them. */
static inline u16 ibtrs_security_flags(const struct ibtrs_security *security)
{
	return (security->keyed ? IBTRS_CONNECT_KEYED : 0) |
	       (security->protection == IBTRS_PROTECT_CHECKSUM ? IBTRS_CONNECT_CHECKSUMS : 0) |
	       (security->protection == IBTRS_PROTECT_ENCRYPT ? IBTRS_CONNECT_ENCRYPTS : 0);
}

static inline struct ibtrs_security ibtrs_security_from_flags(u16 flags)
{
	return (struct ibtrs_security){
		.keyed = flags & IBTRS_CONNECT_KEYED,
		.protection = flags & IBTRS_CONNECT_ENCRYPTS ? IBTRS_PROTECT_ENCRYPT :
			      flags & IBTRS_CONNECT_CHECKSUMS ? IBTRS_PROTECT_CHECKSUM :
								IBTRS_PROTECT_NONE,
	};
}

int ibtrs_seal_new(struct ibtrs_channel *channel, const struct ibtrs_security *security);
void ibtrs_seal_free(struct ibtrs_seal *seal);
void ibtrs_seal_exchange(struct ibtrs_seal *seal, const struct ibtrs_handshake *out, bool awaits);
int ibtrs_seal_start(struct ibtrs_seal *seal, const struct ibtrs_traffic_keys *keys);

/* For the poll. */
const u8 *ibtrs_unseal(struct ibtrs_seal *seal, const u8 *frame, u32 *size);
void ibtrs_seal_read_closed(struct ibtrs_seal *seal, struct ibtrs_frame *frame);
void ibtrs_seal_take_flags(struct ibtrs_seal *seal, u32 flags);

/* Under the connection's lock, in this order for each frame. */
void ibtrs_seal_begin_frame(struct ibtrs_seal *seal, struct ibtrs_tx_frame *tx);
void ibtrs_seal_fill_closed(struct ibtrs_seal *seal, struct ibtrs_tx_frame *tx);
bool ibtrs_seal_frame_due(const struct ibtrs_seal *seal);
u32 ibtrs_seal_flags(struct ibtrs_seal *seal);
u32 ibtrs_seal(struct ibtrs_seal *seal, u32 size, u32 flags);

int ibtrs_seal_module_init(void);
void ibtrs_seal_module_exit(void);

#endif
