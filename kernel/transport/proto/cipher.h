/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Noise's AESGCM cipher functions. Encrypting and decrypting never sleep, and take one caller at a
 * time. Their buffers come from kmalloc(), and both begin with @ad_size bytes of associated data.
 */
#ifndef IBTRS_PROTO_CIPHER_H
#define IBTRS_PROTO_CIPHER_H

#include <linux/types.h>

#include "wire/handshake.h"

#define IBTRS_CIPHER_KEY_SIZE 32

struct ibtrs_cipher {
	struct crypto_aead *anywhere;
	struct crypto_aead *simd;	/* faster, or NULL */
	struct aead_request *request;
};

int ibtrs_cipher_init(struct ibtrs_cipher *cipher);
void ibtrs_cipher_free(struct ibtrs_cipher *cipher);
int ibtrs_cipher_set_key(struct ibtrs_cipher *cipher, const u8 key[IBTRS_CIPHER_KEY_SIZE]);
int ibtrs_encrypt(struct ibtrs_cipher *cipher, u64 nonce, const u8 *from, u8 *to, u32 ad_size,
		  u32 size);
int ibtrs_decrypt(struct ibtrs_cipher *cipher, u64 nonce, const u8 *from, u8 *to, u32 ad_size,
		  u32 size);

#endif
