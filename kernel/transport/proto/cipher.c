// SPDX-License-Identifier: GPL-2.0
#include <linux/scatterlist.h>
#include <linux/slab.h>

#include <crypto/gcm.h>
#include <asm/simd.h>

#include "cipher.h"
#include "compat/crypto.h"

struct operation {
	struct scatterlist source;
	struct scatterlist destination;
	__be32 iv[GCM_AES_IV_SIZE / sizeof(__be32)];
};

/* Each search in vain would run modprobe. */
static bool lacks_simd;

static struct crypto_aead *find_simd(void)
{
	struct crypto_aead *simd = READ_ONCE(lacks_simd) ? NULL : ibtrs_alloc_simd_gcm();

	if (PTR_ERR(simd) == -ENOENT)
		WRITE_ONCE(lacks_simd, true);
	return IS_ERR(simd) ? NULL : simd;
}

/* For one that is all zeroes. After an error it must still be freed. */
int ibtrs_cipher_init(struct ibtrs_cipher *cipher)
{
	struct crypto_aead *anywhere = crypto_alloc_aead("gcm(aes)", 0, CRYPTO_ALG_ASYNC);
	unsigned int context_size;

	if (IS_ERR(anywhere))
		return PTR_ERR(anywhere);
	cipher->anywhere = anywhere;
	cipher->simd = find_simd();
	context_size = max(crypto_aead_reqsize(anywhere),
			   crypto_aead_reqsize(cipher->simd ?: anywhere));
	cipher->request = kzalloc(sizeof(*cipher->request) + context_size, GFP_KERNEL);
	return cipher->request ? 0 : -ENOMEM;
}

/* The kernel wipes what it frees here. */
void ibtrs_cipher_free(struct ibtrs_cipher *cipher)
{
	kfree_sensitive(cipher->request);
	if (cipher->simd)
		crypto_free_aead(cipher->simd);
	if (cipher->anywhere)
		crypto_free_aead(cipher->anywhere);
}

/* May sleep. */
int ibtrs_cipher_set_key(struct ibtrs_cipher *cipher, const u8 key[IBTRS_CIPHER_KEY_SIZE])
{
	int err = crypto_aead_setkey(cipher->anywhere, key, IBTRS_CIPHER_KEY_SIZE);

	if (!err && cipher->simd)
		err = crypto_aead_setkey(cipher->simd, key, IBTRS_CIPHER_KEY_SIZE);
	return err;
}

static void prepare(struct ibtrs_cipher *cipher, struct operation *op, u64 nonce, u32 ad_size,
		    u32 size, bool in_place)
{
	struct aead_request *request = cipher->request;

	op->iv[0] = 0;
	op->iv[1] = cpu_to_be32(upper_32_bits(nonce));
	op->iv[2] = cpu_to_be32(lower_32_bits(nonce));
	aead_request_set_tfm(request, cipher->simd && may_use_simd() ? cipher->simd :
								       cipher->anywhere);
	aead_request_set_callback(request, 0, NULL, NULL);
	aead_request_set_ad(request, ad_size);
	aead_request_set_crypt(request, in_place ? &op->destination : &op->source,
			       &op->destination, size, (u8 *)op->iv);
}

/* A tag follows the @size bytes in @to. */
int ibtrs_encrypt(struct ibtrs_cipher *cipher, u64 nonce, const u8 *from, u8 *to, u32 ad_size,
		  u32 size)
{
	struct operation op;

	sg_init_one(&op.source, from, ad_size + size);
	sg_init_one(&op.destination, to, ad_size + size + IBTRS_TAG_SIZE);
	prepare(cipher, &op, nonce, ad_size, size, from == to);
	return crypto_aead_encrypt(cipher->request);
}

/* A tag follows the @size bytes in @from. With -EBADMSG, @to holds nothing that may be used. */
int ibtrs_decrypt(struct ibtrs_cipher *cipher, u64 nonce, const u8 *from, u8 *to, u32 ad_size,
		  u32 size)
{
	struct operation op;

	sg_init_one(&op.source, from, ad_size + size + IBTRS_TAG_SIZE);
	sg_init_one(&op.destination, to, ad_size + size + IBTRS_TAG_SIZE);
	prepare(cipher, &op, nonce, ad_size, size + IBTRS_TAG_SIZE, from == to);
	return crypto_aead_decrypt(cipher->request);
}
