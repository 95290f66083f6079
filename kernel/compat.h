/* SPDX-License-Identifier: GPL-2.0 */
/* The one place that knows kernel versions. It covers Linux 6.1 and 6.12. */
#ifndef IBTRS_COMPAT_H
#define IBTRS_COMPAT_H

#include <linux/blk-mq.h>
#include <linux/blkdev.h>
#include <linux/file.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 2, 0)
#define IBTRS_UEVENT_KOBJECT const struct kobject
#else
#define IBTRS_UEVENT_KOBJECT struct kobject
#endif

#endif
