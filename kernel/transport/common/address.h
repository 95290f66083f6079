/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IBTRS_COMMON_ADDRESS_H
#define IBTRS_COMMON_ADDRESS_H

#include <ibtrs/common.h>

/* "<source>@<destination>" */
#define IBTRS_PATH_NAME_SIZE (2 * IBTRS_ADDR_TEXT_SIZE)

void ibtrs_addr_set_port(union ibtrs_addr *addr, u16 port);

#endif
