// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/sizes.h>

#include "carrier/rdma/carrier.h"
#include "carrier/tcp/carrier.h"
#include "common/params.h"
#include "common/refusal.h"
#include "proto/host_keys.h"
#include "proto/msgq.h"

static_assert(IBTRS_NAME_SIZE == IBTRS_WIRE_NAME_SIZE);
static_assert(IBTRS_MAX_HEADER == IBTRS_WIRE_MAX_HEADER);
static_assert(IBTRS_MAX_MESSAGE == IBTRS_WIRE_MAX_MESSAGE);

struct ibtrs_params ibtrs_params = {
	.recv_ring		= { 12, IBTRS_MIN_CREDITS, IBTRS_MAX_CREDITS },
	.send_ring		= { 6, 4, 1024 },
	.inline_size		= { SZ_8K, 0, IBTRS_MAX_INLINE },
	.unsignalled_count	= { 31, 0, 512 },
	.unsignalled_bytes	= { SZ_256K, 0, SZ_16M },
	.retry_count		= { 7, 0, 7 },
	.rekey_mb		= { SZ_64K, 1, SZ_64K },
};
EXPORT_SYMBOL_NS_GPL(ibtrs_params, IBTRS_NAMESPACE);

ibtrs_module_param(recv_ring, ibtrs_params.recv_ring);
MODULE_PARM_DESC(recv_ring, "32 KiB receive buffers in a connection (4 to 1024, default 12)");
ibtrs_module_param(send_ring, ibtrs_params.send_ring);
MODULE_PARM_DESC(send_ring, "32 KiB send buffers in a connection (4 to 1024, default 6)");
ibtrs_module_param(inline_size, ibtrs_params.inline_size);
MODULE_PARM_DESC(inline_size, "Largest I/O that travels inside a frame (0 to 16384, default 8192)");
ibtrs_module_param(unsignalled_count, ibtrs_params.unsignalled_count);
MODULE_PARM_DESC(unsignalled_count, "Most frames in a row without a completion (0 to 512, default 31)");
ibtrs_module_param(unsignalled_bytes, ibtrs_params.unsignalled_bytes);
MODULE_PARM_DESC(unsignalled_bytes, "Most bytes in a row without a completion (0 to 16777216, default 262144)");
ibtrs_module_param(retry_count, ibtrs_params.retry_count);
MODULE_PARM_DESC(retry_count, "Times that the adapter sends a lost packet again (0 to 7, default 7)");
ibtrs_module_param(rekey_mb, ibtrs_params.rekey_mb);
MODULE_PARM_DESC(rekey_mb, "MiB that a connection sends under one key (1 to 65536, default 65536)");

static int __init ibtrs_core_init(void)
{
	int err = IS_ENABLED(CONFIG_IBTRS_RDMA) ? ibtrs_rdma_module_init() : 0;

	if (err)
		return err;
	err = ibtrs_tcp_module_init();
	if (err)
		goto exit_rdma;
	err = ibtrs_msgq_module_init();
	if (err)
		goto exit_tcp;
	err = ibtrs_seal_module_init();
	if (err)
		goto exit_msgq;
	err = ibtrs_refusal_module_init();
	if (err)
		goto exit_seal;
	err = ibtrs_host_keys_module_init();
	if (err)
		goto exit_refusal;
	return 0;

exit_refusal:
	ibtrs_refusal_module_exit();
exit_seal:
	ibtrs_seal_module_exit();
exit_msgq:
	ibtrs_msgq_module_exit();
exit_tcp:
	ibtrs_tcp_module_exit();
exit_rdma:
	if (IS_ENABLED(CONFIG_IBTRS_RDMA))
		ibtrs_rdma_module_exit();
	return err;
}

static void __exit ibtrs_core_exit(void)
{
	ibtrs_host_keys_module_exit();
	ibtrs_refusal_module_exit();
	ibtrs_seal_module_exit();
	ibtrs_msgq_module_exit();
	ibtrs_tcp_module_exit();
	if (IS_ENABLED(CONFIG_IBTRS_RDMA))
		ibtrs_rdma_module_exit();
}

module_init(ibtrs_core_init);
module_exit(ibtrs_core_exit);

MODULE_DESCRIPTION("IBTRS multipath RDMA transport: what client and server share");
MODULE_VERSION(IBTRS_RELEASE);
MODULE_LICENSE("GPL");
