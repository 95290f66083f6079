/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The echo service, a worked example of the transport's API. The server returns each message to
 * its sender, and keeps the data of a session's last write for the reads that follow it.
 */
#ifndef IBTRS_SAMPLES_ECHO_H
#define IBTRS_SAMPLES_ECHO_H

#define ECHO_PORT	1235
#define ECHO_TCP_PORT	1245

#endif
