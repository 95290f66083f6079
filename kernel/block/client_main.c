// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "device.h"

struct workqueue_struct *ibnbd_clt_wq;

static int __init ibnbd_clt_init(void)
{
	int err;

	ibnbd_clt_wq = alloc_workqueue("ibnbd_client", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!ibnbd_clt_wq)
		return -ENOMEM;
	err = ibnbd_clt_sysfs_init();
	if (err)
		destroy_workqueue(ibnbd_clt_wq);
	return err;
}

/* An open device pins the module, so all that are left can be unmapped. */
static void __exit ibnbd_clt_exit(void)
{
	struct ibnbd_device *device;

	ibnbd_clt_sysfs_stop();
	while ((device = ibnbd_claim_any_device()))
		ibnbd_unmap(device);
	destroy_workqueue(ibnbd_clt_wq);
	ibnbd_clt_sysfs_exit();
}

module_init(ibnbd_clt_init);
module_exit(ibnbd_clt_exit);

MODULE_DESCRIPTION("IBNBD remote block devices over IBTRS: the client");
MODULE_VERSION(IBTRS_RELEASE);
MODULE_LICENSE("GPL");
