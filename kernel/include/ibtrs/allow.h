/* SPDX-License-Identifier: GPL-2.0 */
/* A list of the addresses that may use a service. */
#ifndef IBTRS_ALLOW_H
#define IBTRS_ALLOW_H

#include <ibtrs/common.h>

#define IBTRS_MAX_ALLOWED 64

/**
 * struct ibtrs_allow - an allow-list
 * @any: every address is allowed
 * @count: the number of @prefixes
 * @prefixes: the addresses that are allowed
 */
struct ibtrs_allow {
	bool any;
	unsigned int count;
	struct ibtrs_prefix prefixes[];
};

struct ibtrs_allow *ibtrs_allow_parse(char *text);
int ibtrs_allow_show(const struct ibtrs_allow *allow, char *buf);
bool ibtrs_allow_contains(const struct ibtrs_allow *allow, const union ibtrs_addr *addr);

#endif
