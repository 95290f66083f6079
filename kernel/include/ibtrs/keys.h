/* SPDX-License-Identifier: GPL-2.0 */
/* Who is at the other end of a session, and how its traffic is protected. */
#ifndef IBTRS_KEYS_H
#define IBTRS_KEYS_H

#include <linux/string.h>
#include <linux/types.h>

#define IBTRS_KEY_SIZE	32
#define IBTRS_MAX_KEYS	48	/* in a list, which a page of text must hold */

/* For printing a &struct ibtrs_key, whose bytes are the argument. */
#define IBTRS_KEY_FMT	"%32phN"

/**
 * struct ibtrs_key - a host's public key
 * @bytes: a point on Curve25519
 */
struct ibtrs_key {
	u8 bytes[IBTRS_KEY_SIZE];
};

/**
 * struct ibtrs_key_list - some hosts
 * @count: the number of @keys
 * @keys: their keys
 */
struct ibtrs_key_list {
	unsigned int count;
	struct ibtrs_key keys[];
};

/**
 * enum ibtrs_protection - what is done for a session's traffic, from the least to the most
 * @IBTRS_PROTECT_NONE: nothing
 * @IBTRS_PROTECT_CHECKSUM: damage is found, and what was damaged is sent again
 * @IBTRS_PROTECT_ENCRYPT: it is secret, and cannot be changed unnoticed. This needs keys.
 * @IBTRS_NR_PROTECTIONS: how many levels there are
 */
enum ibtrs_protection {
	IBTRS_PROTECT_NONE,
	IBTRS_PROTECT_CHECKSUM,
	IBTRS_PROTECT_ENCRYPT,
	IBTRS_NR_PROTECTIONS
};

/**
 * struct ibtrs_security - how a session is secured. All zeroes is not at all.
 * @protection: its level
 * @keyed: each end proves its key on every connection
 * @peer: the other end's key, if so
 */
struct ibtrs_security {
	enum ibtrs_protection protection;
	bool keyed;
	struct ibtrs_key peer;
};

static inline bool ibtrs_key_equal(const struct ibtrs_key *a, const struct ibtrs_key *b)
{
	return !memcmp(a, b, sizeof(*a));
}

int ibtrs_parse_key(const char *what, const char *text, struct ibtrs_key *key);
struct ibtrs_key_list *ibtrs_key_list_parse(const char *what, char *text);
int ibtrs_key_list_show(const struct ibtrs_key_list *list, char *buf);
bool ibtrs_key_list_contains(const struct ibtrs_key_list *list, const struct ibtrs_key *key);
int ibtrs_parse_protection(const char *what, const char *text, enum ibtrs_protection *level);
const char *ibtrs_protection_name(enum ibtrs_protection level);

#endif
