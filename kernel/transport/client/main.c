// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "session.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

struct ibtrs_clt_params ibtrs_clt_params = {
	.queue_depth		= { 640, 1, IBTRS_MAX_QUEUE_DEPTH },
	.connections_per_path	= { 16, 1, IBTRS_MAX_CONNS },
	.idle_s			= { 10, 0, 86400 },
	.small_mr_pool		= { 32, 1, 1024 },
	.large_mr_pool		= { 8, 1, 1024 },
};

ibtrs_module_param(queue_depth, ibtrs_clt_params.queue_depth);
MODULE_PARM_DESC(queue_depth, "Most requests in flight in a session (1 to 4096, default 640)");
ibtrs_module_param(connections_per_path, ibtrs_clt_params.connections_per_path);
MODULE_PARM_DESC(connections_per_path, "Cap on a path's one connection per CPU (1 to 128, default 16)");
ibtrs_module_param(idle_s, ibtrs_clt_params.idle_s);
MODULE_PARM_DESC(idle_s, "Seconds without load after which a path keeps one connection (0 to 86400, default 10; 0 always keeps all)");
ibtrs_module_param(small_mr_pool, ibtrs_clt_params.small_mr_pool);
MODULE_PARM_DESC(small_mr_pool, "Registrations of up to 128 KiB in a connection (1 to 1024, default 32)");
ibtrs_module_param(large_mr_pool, ibtrs_clt_params.large_mr_pool);
MODULE_PARM_DESC(large_mr_pool, "Registrations of up to 1 MiB in a connection (1 to 1024, default 8)");

struct workqueue_struct *ibtrs_clt_wq;
struct kset *ibtrs_clt_kset;

static int __init ibtrs_clt_init(void)
{
	/* Failover runs here, and writeback may be waiting for it. */
	ibtrs_clt_wq = alloc_workqueue("ibtrs_client", WQ_UNBOUND | WQ_MEM_RECLAIM | WQ_HIGHPRI, 0);
	if (!ibtrs_clt_wq)
		return -ENOMEM;
	ibtrs_clt_kset = kset_create_and_add("ibtrs_client", &ibtrs_clt_uevent_ops, kernel_kobj);
	if (!ibtrs_clt_kset) {
		destroy_workqueue(ibtrs_clt_wq);
		return -ENOMEM;
	}
	return 0;
}

static void __exit ibtrs_clt_exit(void)
{
	kset_unregister(ibtrs_clt_kset);
	destroy_workqueue(ibtrs_clt_wq);
}

module_init(ibtrs_clt_init);
module_exit(ibtrs_clt_exit);

MODULE_DESCRIPTION("IBTRS multipath RDMA transport: the client");
MODULE_VERSION(IBTRS_RELEASE);
MODULE_IMPORT_NS(IBTRS_NAMESPACE);
MODULE_LICENSE("GPL");
