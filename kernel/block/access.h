/* SPDX-License-Identifier: GPL-2.0 */
/* The access option, which exports and mapped devices both have. */
#ifndef IBNBD_ACCESS_H
#define IBNBD_ACCESS_H

#include <linux/string.h>

#include <ibtrs/text.h>

static inline const char *ibnbd_access_name(bool writable)
{
	return writable ? "rw" : "ro";
}

static inline int ibnbd_parse_access(const char *text, bool *writable)
{
	*writable = !strcmp(text, "rw");
	if (!*writable && strcmp(text, "ro"))
		return ibtrs_refuse(-EINVAL, "access: \"%.64s\" means nothing here; use rw or ro",
				    text);
	return 0;
}

#endif
