/* SPDX-License-Identifier: GPL-2.0 */
/* What differs between kernels in their cryptography. */
#ifndef IBTRS_COMPAT_CRYPTO_H
#define IBTRS_COMPAT_CRYPTO_H

#include <crypto/aead.h>

/*
 * Where a softirq may find the vector registers in use, as on x86 before 6.15, the fast AES-GCM is
 * offered only behind a wrapper that may defer its work. This is the cipher within that wrapper.
 * It always works at once, and may be called only while may_use_simd(). Other kernels have none.
 */
static inline struct crypto_aead *ibtrs_alloc_simd_gcm(void)
{
	return crypto_alloc_aead("__gcm(aes)", CRYPTO_ALG_INTERNAL,
				 CRYPTO_ALG_INTERNAL | CRYPTO_ALG_ASYNC);
}

#endif
