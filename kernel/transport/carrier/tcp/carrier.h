/* SPDX-License-Identifier: GPL-2.0 */
/* The TCP carrier, on kernel sockets. */
#ifndef IBTRS_TCP_CARRIER_H
#define IBTRS_TCP_CARRIER_H

#include "transport/common/carrier.h"

extern const struct ibtrs_carrier ibtrs_tcp_carrier;

int ibtrs_tcp_module_init(void);
void ibtrs_tcp_module_exit(void);

#endif
