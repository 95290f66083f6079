// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "path.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

struct ibtrs_srv_params ibtrs_srv_params = {
	.queue_depth		= { 640, 1, IBTRS_MAX_QUEUE_DEPTH },
	.connections_per_path	= { 64, 1, IBTRS_MAX_CONNS },
	.max_sessions		= { 1024, 1, 65536 },
	.pool_limit_mb		= { 512, 0, 1048576 },
	.memory_limit_mb	= { 0, 0, 16777216 },
	.address_limit_mb	= { 0, 0, 16777216 },
	.lease_s		= { 60, 1, 86400 },
	.rtrs_queue_depth	= { 512, 8, 2048 },
	.always_invalidate	= true,
};

ibtrs_module_param(queue_depth, ibtrs_srv_params.queue_depth);
MODULE_PARM_DESC(queue_depth, "Most requests in flight in a session (1 to 4096, default 640)");
ibtrs_module_param(connections_per_path, ibtrs_srv_params.connections_per_path);
MODULE_PARM_DESC(connections_per_path, "Most connections in a path (1 to 128, default 64)");
ibtrs_module_param(max_sessions, ibtrs_srv_params.max_sessions);
MODULE_PARM_DESC(max_sessions, "Most sessions of all services together (1 to 65536, default 1024)");
ibtrs_module_param(pool_limit_mb, ibtrs_srv_params.pool_limit_mb);
MODULE_PARM_DESC(pool_limit_mb, "MiB for data, beyond each session's reserve (0 to 1048576, default 512)");
ibtrs_module_param(memory_limit_mb, ibtrs_srv_params.memory_limit_mb);
MODULE_PARM_DESC(memory_limit_mb, "MiB for all sessions and connections (0 to 16777216; default 0, which is half of the memory)");
ibtrs_module_param(address_limit_mb, ibtrs_srv_params.address_limit_mb);
MODULE_PARM_DESC(address_limit_mb, "MiB of that for one client address (0 to 16777216; default 0, which is 2048 or three quarters, if less)");
ibtrs_module_param(lease_s, ibtrs_srv_params.lease_s);
MODULE_PARM_DESC(lease_s, "Seconds that a session lasts with no path (1 to 86400, default 60)");
ibtrs_module_param(rtrs_queue_depth, ibtrs_srv_params.rtrs_queue_depth);
MODULE_PARM_DESC(rtrs_queue_depth, "Chunks of 128 KiB for an rtrs session (8 to 2048, default 512)");
module_param_named(always_invalidate, ibtrs_srv_params.always_invalidate, bool, 0444);
MODULE_PARM_DESC(always_invalidate, "Give an rtrs chunk a new key for each request (default Y)");

/* Apart, so that sessions which wait for a stalled disk delay no failover. */
struct workqueue_struct *ibtrs_srv_path_wq;
struct workqueue_struct *ibtrs_srv_session_wq;
struct workqueue_struct *ibtrs_srv_request_wq;
struct kset *ibtrs_srv_kset;

static int __init ibtrs_srv_init(void)
{
	int err = ibtrs_srv_pool_init();

	if (err)
		return err;
	err = -ENOMEM;
	ibtrs_srv_request_wq = alloc_workqueue("ibtrs_requests",
					       WQ_PERCPU | WQ_HIGHPRI | WQ_MEM_RECLAIM,
					       WQ_MAX_ACTIVE);
	if (!ibtrs_srv_request_wq)
		goto exit_pool;
	ibtrs_srv_session_wq = alloc_workqueue("ibtrs_sessions", WQ_UNBOUND, 0);
	if (!ibtrs_srv_session_wq)
		goto destroy_request_wq;
	ibtrs_srv_path_wq = alloc_workqueue("ibtrs_paths", WQ_UNBOUND | WQ_HIGHPRI, 0);
	if (!ibtrs_srv_path_wq)
		goto destroy_session_wq;
	ibtrs_srv_kset = kset_create_and_add("ibtrs_server", &ibtrs_srv_uevent_ops, kernel_kobj);
	if (!ibtrs_srv_kset)
		goto destroy_path_wq;
	err = ibtrs_srv_refusals_module_init();
	if (err)
		goto unregister_kset;
	return 0;

unregister_kset:
	kset_unregister(ibtrs_srv_kset);
destroy_path_wq:
	destroy_workqueue(ibtrs_srv_path_wq);
destroy_session_wq:
	destroy_workqueue(ibtrs_srv_session_wq);
destroy_request_wq:
	destroy_workqueue(ibtrs_srv_request_wq);
exit_pool:
	ibtrs_srv_pool_exit();
	return err;
}

static void __exit ibtrs_srv_exit(void)
{
	destroy_workqueue(ibtrs_srv_path_wq);
	destroy_workqueue(ibtrs_srv_session_wq);
	destroy_workqueue(ibtrs_srv_request_wq);
	ibtrs_srv_refusals_module_exit();
	kset_unregister(ibtrs_srv_kset);
	ibtrs_srv_pool_exit();
}

module_init(ibtrs_srv_init);
module_exit(ibtrs_srv_exit);

MODULE_DESCRIPTION("IBTRS multipath RDMA transport: the server");
MODULE_VERSION(IBTRS_RELEASE);
MODULE_IMPORT_NS(IBTRS_NAMESPACE);
MODULE_LICENSE("GPL");
