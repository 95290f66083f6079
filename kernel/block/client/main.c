// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/random.h>
#include <linux/siphash.h>
#include <linux/utsname.h>

#include "device.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

static char host_id[IBTRS_NAME_SIZE];
module_param_string(host_id, host_id, sizeof(host_id), 0644);
MODULE_PARM_DESC(host_id, "What tells this host from others of its name, across reboots (default none)");

struct workqueue_struct *ibnbd_clt_wq;
static u64 this_load;

/* The name counts too, because hosts that were cloned from one image may share an id. */
void ibnbd_identify_host(struct ibnbd_caller *caller)
{
	char text[sizeof(host_id) + __NEW_UTS_LEN + 1] __aligned(SIPHASH_ALIGNMENT);
	siphash_key_t no_key = {};
	int length;

	kernel_param_lock(THIS_MODULE);
	length = scnprintf(text, sizeof(text), "%s %s", strim(host_id), init_utsname()->nodename);
	kernel_param_unlock(THIS_MODULE);
	caller->host = siphash(text, length, &no_key) | 1;
	caller->boot = this_load;
}

static int __init ibnbd_clt_init(void)
{
	int err;

	this_load = get_random_u64();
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
