/* SPDX-License-Identifier: GPL-2.0 */
/* What differs between kernels, outside the block layer. probes.c decides each case. */
#ifndef IBTRS_COMPAT_KERNEL_H
#define IBTRS_COMPAT_KERNEL_H

#include <linux/hrtimer.h>
#include <linux/sysfs.h>
#include <linux/timer.h>
#include <linux/workqueue.h>

#include "compat/probed.h"

#ifdef IBTRS_HAVE_CONST_UEVENT_KOBJECT
#define IBTRS_UEVENT_KOBJECT const struct kobject
#else
#define IBTRS_UEVENT_KOBJECT struct kobject
#endif

#ifdef IBTRS_HAVE_CONST_BIN_ATTRIBUTE
#define IBTRS_BIN_CONST const
#else
#define IBTRS_BIN_CONST
#endif

/* An entry of a group's table, whose constness changed apart from the callbacks'. */
#define IBTRS_BIN_ENTRY typeof(*((struct attribute_group *)NULL)->bin_attrs)

#ifdef IBTRS_HAVE_CONST_MODULE_ATTRIBUTE
#define IBTRS_MODULE_ATTRIBUTE const struct module_attribute
#else
#define IBTRS_MODULE_ATTRIBUTE struct module_attribute
#endif

/* For what the transport's modules export only to each other. Services have include/. */
#ifdef IBTRS_HAVE_UNQUOTED_NAMESPACE
#define IBTRS_NAMESPACE IBTRS_PRIVATE
#else
#define IBTRS_NAMESPACE "IBTRS_PRIVATE"
#endif

#ifndef IBTRS_HAVE_SOCKADDR_UNSIZED
#define sockaddr_unsized sockaddr
#endif

#ifndef IBTRS_HAVE_TIMER_DELETE_SYNC
#define timer_delete_sync del_timer_sync
#endif

#ifndef IBTRS_HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef IBTRS_HAVE_WQ_PERCPU
#define WQ_PERCPU 0
#endif

#ifdef IBTRS_HAVE_HEX_HEADER
#include <linux/hex.h>
#endif

#endif
