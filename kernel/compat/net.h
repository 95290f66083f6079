/* SPDX-License-Identifier: GPL-2.0 */
/* What differs between kernels in their network stack. */
#ifndef IBTRS_COMPAT_NET_H
#define IBTRS_COMPAT_NET_H

#include <linux/skbuff.h>

#include "compat/probed.h"

/* Defines @name(), which gives a struct ubuf_info its @callback. */
#ifdef IBTRS_HAVE_UBUF_OPS
#define IBTRS_DEFINE_UBUF_SETTER(name, callback)				\
static void name(struct ubuf_info *ubuf)					\
{										\
	static const struct ubuf_info_ops ops = { .complete = (callback) };	\
										\
	ubuf->ops = &ops;							\
}
#else
#define IBTRS_DEFINE_UBUF_SETTER(name, function)				\
static void name(struct ubuf_info *ubuf)					\
{										\
	ubuf->callback = (function);						\
}
#endif

#endif
