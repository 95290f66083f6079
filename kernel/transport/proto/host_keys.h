/* SPDX-License-Identifier: GPL-2.0 */
/*
 * This host's key pairs. As a client it presents the first. As a server it answers to either, so
 * that its clients can change over one by one.
 */
#ifndef IBTRS_PROTO_HOST_KEYS_H
#define IBTRS_PROTO_HOST_KEYS_H

#include <ibtrs/keys.h>

#define IBTRS_MAX_HOST_KEYS 2

struct ibtrs_key_pair {
	u8 private[IBTRS_KEY_SIZE];
	struct ibtrs_key public;
};

bool ibtrs_host_has_key(void);
bool ibtrs_get_host_key(unsigned int index, struct ibtrs_key_pair *pair);
int ibtrs_host_keys_module_init(void);
void ibtrs_host_keys_module_exit(void);

#endif
