/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IBTRS_COMMON_REFUSAL_H
#define IBTRS_COMMON_REFUSAL_H

#include <linux/kobject.h>

/* /sys/kernel/ibtrs_core/. Programs take all that is in the other two folders for sessions. */
extern struct kobject *ibtrs_core_dir;

int ibtrs_refusal_module_init(void);
void ibtrs_refusal_module_exit(void);

#endif
