// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "rds/peer/session.h"
#include "rds/remote_memory/region.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

/* By default, peers cannot take all of the sessions that the server has for every service. */
struct irds_params irds_params = {
	.port			= { IRDS_DEFAULT_PORT, 1, U16_MAX },
	.tos			= { 0, 0, U8_MAX },
	.max_peers		= { 768, 1, 65536 },
	.max_peers_per_user	= { 256, 1, 65536 },
	.max_queued_per_peer	= { 65536, 64, 16777216 },
	.idle_timeout_s		= { 300, 0, 86400 },
	.tcp_port		= { IRDS_DEFAULT_TCP_PORT, 1, U16_MAX },
};

ibtrs_module_param(port, irds_params.port);
MODULE_PARM_DESC(port, "The port that every host listens on (1 to 65535, default 1236)");
ibtrs_module_param(tos, irds_params.tos);
MODULE_PARM_DESC(tos, "Traffic class of sessions opened here, or 0 for the port's (0 to 255, default 0)");
ibtrs_module_param(max_peers, irds_params.max_peers);
MODULE_PARM_DESC(max_peers, "Most pairs of addresses (1 to 65536, default 768)");
ibtrs_module_param(max_peers_per_user, irds_params.max_peers_per_user);
MODULE_PARM_DESC(max_peers_per_user, "Most sessions that an ordinary user may cause (1 to 65536, default 256)");
ibtrs_module_param(max_queued_per_peer, irds_params.max_queued_per_peer);
MODULE_PARM_DESC(max_queued_per_peer, "Most datagrams of one peer in all sockets (64 to 16777216, default 65536)");
ibtrs_module_param(idle_timeout_s, irds_params.idle_timeout_s);
MODULE_PARM_DESC(idle_timeout_s, "Seconds without traffic that close a session, or 0 for never (0 to 86400, default 300)");
ibtrs_module_param(tcp_port, irds_params.tcp_port);
MODULE_PARM_DESC(tcp_port, "The port that every host listens on for TCP (1 to 65535, default 1246)");

static const char *const carrier_names[] = {
	[IRDS_RDMA] = "rdma",
	[IRDS_BOTH] = "both",
	[IRDS_TCP] = "tcp",
};

static int set_carriers(const char *value, const struct kernel_param *param)
{
	int index = sysfs_match_string(carrier_names, value);

	if (index < 0)
		return ibtrs_refuse(-EINVAL, "carriers: use rdma, both or tcp");
	irds_params.carriers = index;
	return 0;
}

static int get_carriers(char *buf, const struct kernel_param *param)
{
	return sysfs_emit(buf, "%s\n", carrier_names[irds_params.carriers]);
}

module_param_call(carriers, set_carriers, get_carriers, NULL, 0444);
MODULE_PARM_DESC(carriers, "What joins a peer's two addresses: rdma, both or tcp (default rdma)");

struct workqueue_struct *irds_wq;

static void close_peers(bool listening)
{
	irds_sysfs_stop();
	irds_peers_begin_to_close();
	if (listening)
		irds_stop_listening();
	irds_peers_wait_closed();
	irds_sysfs_exit();
}

static int __init irds_init(void)
{
	bool listening;
	int err;

	irds_wq = alloc_workqueue("ibtrs_rds", WQ_UNBOUND, WQ_MAX_ACTIVE);
	if (!irds_wq)
		return -ENOMEM;
	err = irds_net_module_init();
	if (err)
		goto destroy_wq;
	err = irds_port_module_init();
	if (err)
		goto exit_net;
	err = irds_region_module_init();
	if (err)
		goto exit_port;
	err = irds_memory_module_init();
	if (err)
		goto exit_region;
	err = irds_sysfs_init();
	if (err)
		goto exit_memory;

	/* The family comes last, because a socket cannot be taken back. */
	err = irds_listen();
	listening = !err;
	if (listening)
		err = irds_socket_module_init();
	if (!err)
		return 0;

	close_peers(listening);
exit_memory:
	irds_memory_module_exit();
exit_region:
	irds_region_module_exit();
exit_port:
	irds_port_module_exit();
exit_net:
	irds_net_module_exit();
destroy_wq:
	destroy_workqueue(irds_wq);
	return err;
}

static void __exit irds_exit(void)
{
	irds_socket_module_exit();
	close_peers(true);
	irds_memory_module_exit();
	irds_region_module_exit();
	irds_port_module_exit();
	irds_net_module_exit();
	destroy_workqueue(irds_wq);
}

module_init(irds_init);
module_exit(irds_exit);

/* There is no alias for the family, so that no ordinary user can have this loaded. */
MODULE_DESCRIPTION("RDS sockets over IBTRS");
MODULE_VERSION(IBTRS_RELEASE);
MODULE_LICENSE("GPL");
