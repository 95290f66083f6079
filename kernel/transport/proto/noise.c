// SPDX-License-Identifier: GPL-2.0
/* The names of the variables and of the steps are the specification's. */
#include <crypto/curve25519.h>
#include <crypto/hash.h>
#include <crypto/sha2.h>
#include <linux/export.h>
#include <linux/slab.h>

#include "compat/kernel.h"
#include "host_keys.h"
#include "noise.h"

#define HASH_SIZE SHA256_DIGEST_SIZE

static_assert(IBTRS_KEY_SIZE == CURVE25519_KEY_SIZE && IBTRS_KEY_SIZE == IBTRS_WIRE_KEY_SIZE);
static_assert(IBTRS_CIPHER_KEY_SIZE == HASH_SIZE);
static_assert(sizeof(struct ibtrs_prologue) >= IBTRS_KEY_SIZE + IBTRS_TAG_SIZE);

static const u8 protocol_name[HASH_SIZE] = "Noise_XK_25519_AESGCM_SHA256";

struct ibtrs_noise {
	struct crypto_shash *hmac;
	struct ibtrs_cipher cipher;
	u64 n;
	u8 ck[HASH_SIZE];
	u8 h[HASH_SIZE];
	struct ibtrs_key_pair s;
	struct ibtrs_key_pair e;
	struct ibtrs_key re;

	/* Working space. It is here so that freeing wipes it, and a scatterlist can point at it. */
	u8 shared[CURVE25519_KEY_SIZE];
	u8 temp_key[HASH_SIZE];
	u8 k[HASH_SIZE];
	u8 buffer[HASH_SIZE + sizeof(struct ibtrs_prologue)];
};

/* Returns ERR_PTR() on an error. */
struct ibtrs_noise *ibtrs_noise_new(void)
{
	struct ibtrs_noise *noise = kzalloc(sizeof(*noise), GFP_KERNEL);
	int err;

	if (!noise)
		return ERR_PTR(-ENOMEM);
	noise->hmac = crypto_alloc_shash("hmac(sha256)", 0, 0);
	err = PTR_ERR_OR_ZERO(noise->hmac) ?: ibtrs_cipher_init(&noise->cipher);
	if (!err)
		return noise;
	ibtrs_noise_free(noise);
	return ERR_PTR(err);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_noise_new, IBTRS_NAMESPACE);

/* @noise may be NULL or an error. */
void ibtrs_noise_free(struct ibtrs_noise *noise)
{
	if (IS_ERR_OR_NULL(noise))
		return;
	ibtrs_cipher_free(&noise->cipher);
	if (!IS_ERR(noise->hmac))
		crypto_free_shash(noise->hmac);
	kfree_sensitive(noise);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_noise_free, IBTRS_NAMESPACE);

static int hmac(struct ibtrs_noise *noise, const u8 key[HASH_SIZE], const u8 *data, size_t size,
		u8 result[HASH_SIZE])
{
	return crypto_shash_setkey(noise->hmac, key, HASH_SIZE) ?:
	       crypto_shash_tfm_digest(noise->hmac, data, size, result);
}

static int hkdf(struct ibtrs_noise *noise, const u8 *input, size_t size, u8 first[HASH_SIZE],
		u8 second[HASH_SIZE])
{
	int err;

	noise->buffer[0] = 1;
	err = hmac(noise, noise->ck, input, size, noise->temp_key) ?:
	      hmac(noise, noise->temp_key, noise->buffer, 1, first);
	if (err)
		return err;
	memcpy(noise->buffer, first, HASH_SIZE);
	noise->buffer[HASH_SIZE] = 2;
	return hmac(noise, noise->temp_key, noise->buffer, HASH_SIZE + 1, second);
}

/* Returns where @data now lies, behind the hash. */
static u8 *put_after_hash(struct ibtrs_noise *noise, const void *data, size_t size)
{
	memcpy(noise->buffer, noise->h, HASH_SIZE);
	return memcpy(noise->buffer + HASH_SIZE, data, size);
}

static void mix_hash(struct ibtrs_noise *noise, const void *data, size_t size)
{
	put_after_hash(noise, data, size);
	sha256(noise->buffer, HASH_SIZE + size, noise->h);
}

/* MixKey(DH()). A point of low order would give a secret that everybody knows. */
static int mix_dh(struct ibtrs_noise *noise, const struct ibtrs_key_pair *ours,
		  const struct ibtrs_key *theirs)
{
	if (!curve25519(noise->shared, ours->private, theirs->bytes))
		return -EBADMSG;
	noise->n = 0;
	return hkdf(noise, noise->shared, sizeof(noise->shared), noise->ck, noise->k) ?:
	       ibtrs_cipher_set_key(&noise->cipher, noise->k);
}

static int encrypt_and_hash(struct ibtrs_noise *noise, const u8 *plain, size_t size, u8 *to)
{
	u8 *text = put_after_hash(noise, plain, size);
	int err = ibtrs_encrypt(&noise->cipher, noise->n++, noise->buffer, noise->buffer, HASH_SIZE,
				size);

	if (err)
		return err;
	memcpy(to, text, size + IBTRS_TAG_SIZE);
	mix_hash(noise, to, size + IBTRS_TAG_SIZE);
	return 0;
}

static int decrypt_and_hash(struct ibtrs_noise *noise, const u8 *from, size_t size, u8 *plain)
{
	u8 *text = put_after_hash(noise, from, size + IBTRS_TAG_SIZE);
	int err = ibtrs_decrypt(&noise->cipher, noise->n++, noise->buffer, noise->buffer, HASH_SIZE,
				size);

	if (err)
		return err;
	memcpy(plain, text, size);
	mix_hash(noise, from, size + IBTRS_TAG_SIZE);
	return 0;
}

static void initialize(struct ibtrs_noise *noise, const struct ibtrs_prologue *prologue,
		       const struct ibtrs_key *server)
{
	memcpy(noise->h, protocol_name, HASH_SIZE);
	memcpy(noise->ck, protocol_name, HASH_SIZE);
	mix_hash(noise, prologue, sizeof(*prologue));
	mix_hash(noise, server, sizeof(*server));
}

/* "e", a DH of it with @theirs, and an empty payload. */
static int write_opening(struct ibtrs_noise *noise, const struct ibtrs_key *theirs,
			 struct ibtrs_handshake *out)
{
	curve25519_generate_secret(noise->e.private);
	if (!curve25519_generate_public(noise->e.public.bytes, noise->e.private))
		return -EIO;
	*out = (struct ibtrs_handshake){ .size = IBTRS_NOISE_OPENING_SIZE };
	memcpy(out->message, &noise->e.public, IBTRS_KEY_SIZE);
	mix_hash(noise, &noise->e.public, IBTRS_KEY_SIZE);
	return mix_dh(noise, &noise->e, theirs) ?:
	       encrypt_and_hash(noise, out->message, 0, out->message + IBTRS_KEY_SIZE);
}

static int read_opening(struct ibtrs_noise *noise, const struct ibtrs_key_pair *ours,
			const struct ibtrs_handshake *in)
{
	if (in->size != IBTRS_NOISE_OPENING_SIZE)
		return -EPROTO;
	memcpy(&noise->re, in->message, IBTRS_KEY_SIZE);
	mix_hash(noise, &noise->re, IBTRS_KEY_SIZE);
	return mix_dh(noise, ours, &noise->re) ?:
	       decrypt_and_hash(noise, in->message + IBTRS_KEY_SIZE, 0, noise->temp_key);
}

static int split(struct ibtrs_noise *noise, u8 *to_server, u8 *to_client)
{
	return hkdf(noise, noise->shared, 0, to_server, to_client);
}

int ibtrs_noise_initiate(struct ibtrs_noise *noise, const struct ibtrs_prologue *prologue,
			 const struct ibtrs_key *server, struct ibtrs_handshake *out)
{
	if (!ibtrs_get_host_key(0, &noise->s))
		return -ENOKEY;
	initialize(noise, prologue, server);
	return write_opening(noise, server, out);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_noise_initiate, IBTRS_NAMESPACE);

/* The first message does not say which of this host's keys it is for, so each is tried. */
int ibtrs_noise_respond(struct ibtrs_noise *noise, const struct ibtrs_prologue *prologue,
			const struct ibtrs_handshake *in, struct ibtrs_handshake *out)
{
	unsigned int i;
	int err = -ENOKEY;

	for (i = 0; err && ibtrs_get_host_key(i, &noise->s); i++) {
		initialize(noise, prologue, &noise->s.public);
		err = read_opening(noise, &noise->s, in);
	}
	return err ?: write_opening(noise, &noise->re, out);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_noise_respond, IBTRS_NAMESPACE);

int ibtrs_noise_confirm(struct ibtrs_noise *noise, const struct ibtrs_handshake *in,
			const u8 session_id[IBTRS_ID_SIZE], struct ibtrs_handshake *out,
			struct ibtrs_traffic_keys *keys)
{
	*out = (struct ibtrs_handshake){ .size = IBTRS_NOISE_CLOSING_SIZE };
	return read_opening(noise, &noise->e, in) ?:
	       encrypt_and_hash(noise, noise->s.public.bytes, IBTRS_KEY_SIZE, out->message) ?:
	       mix_dh(noise, &noise->s, &noise->re) ?:
	       encrypt_and_hash(noise, session_id, IBTRS_ID_SIZE,
				out->message + IBTRS_NOISE_OPENING_SIZE) ?:
	       split(noise, keys->send, keys->receive);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_noise_confirm, IBTRS_NAMESPACE);

int ibtrs_noise_accept(struct ibtrs_noise *noise, const struct ibtrs_handshake *in,
		       struct ibtrs_key *client, u8 session_id[IBTRS_ID_SIZE],
		       struct ibtrs_traffic_keys *keys)
{
	if (in->size != IBTRS_NOISE_CLOSING_SIZE)
		return -EPROTO;
	return decrypt_and_hash(noise, in->message, IBTRS_KEY_SIZE, client->bytes) ?:
	       mix_dh(noise, &noise->e, client) ?:
	       decrypt_and_hash(noise, in->message + IBTRS_NOISE_OPENING_SIZE, IBTRS_ID_SIZE,
				session_id) ?:
	       split(noise, keys->receive, keys->send);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_noise_accept, IBTRS_NAMESPACE);
