// SPDX-License-Identifier: GPL-2.0
/* Takes in the soft driver's devices, and gives them the profile's identity and limits. */
#include <linux/minmax.h>
#include <linux/module.h>
#include <rdma/iw_cm.h>

#include "adapter.h"

const struct adapter_profile *adapter;
const struct ib_device_ops *real;

static char *profile = "";
module_param(profile, charp, 0444);
MODULE_PARM_DESC(profile, "The adapter to resemble");

static bool bypass;
module_param(bypass, bool, 0644);
MODULE_PARM_DESC(bypass, "Leave the devices that are added from now on as they are");

static unsigned int mr_pages;
module_param(mr_pages, uint, 0644);
MODULE_PARM_DESC(mr_pages, "Most pages in a registration of the devices that are added from now on");

static u32 limit(u32 own, u32 adapters)
{
	return min_not_zero(own, adapters);
}

static int adapter_query_device(struct ib_device *device, struct ib_device_attr *attr,
				struct ib_udata *udata)
{
	int err = real->query_device(device, attr, udata);

	attr->page_size_cap = adapter->page_sizes ?: attr->page_size_cap;
	attr->max_fast_reg_page_list_len = limit(attr->max_fast_reg_page_list_len,
						 mr_pages ?: adapter->mr_pages);
	attr->max_send_sge = limit(attr->max_send_sge, adapter->sges);
	attr->max_recv_sge = limit(attr->max_recv_sge, adapter->sges);
	attr->max_sge_rd = limit(attr->max_sge_rd, adapter->read_sges);
	return err;
}

static int adapter_listen_on_ipv4(struct iw_cm_id *id, int backlog)
{
	if (id->local_addr.ss_family != AF_INET)
		return -EAFNOSUPPORT;
	return real->iw_create_listen(id, backlog);
}

int adapter_register_device(struct ib_device *device, const char *name, struct device *dma_device)
{
	if (bypass)
		return ib_register_device(device, name, dma_device);
	real = real ?: kmemdup(&device->ops, sizeof(device->ops), GFP_KERNEL);
	if (!real)
		return -ENOMEM;
	device->ops.driver_id = adapter->driver_id ?: real->driver_id;
	device->ops.query_device = adapter_query_device;
	if (adapter->listens_on_ipv4_only)
		device->ops.iw_create_listen = adapter_listen_on_ipv4;
	adapter_wrap_commands(device);
	adapter_wrap_queues(device);
	return ib_register_device(device, name, adapter_dma_device);
}
EXPORT_SYMBOL_GPL(adapter_register_device);

/* The driver must still find its devices when they bear another driver's id. */
struct ib_device *adapter_device_get_by_netdev(struct net_device *netdev, enum rdma_driver_id id)
{
	return ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
}
EXPORT_SYMBOL_GPL(adapter_device_get_by_netdev);

void adapter_unregister_driver(enum rdma_driver_id id)
{
	ib_unregister_driver(id);
	if (adapter->driver_id)
		ib_unregister_driver(adapter->driver_id);
}
EXPORT_SYMBOL_GPL(adapter_unregister_driver);

static int __init adapter_init(void)
{
	adapter = adapter_find_profile(profile);
	return adapter ? adapter_bus_init() : -EINVAL;
}

static void __exit adapter_exit(void)
{
	adapter_bus_exit();
	kfree(real);
}

module_init(adapter_init);
module_exit(adapter_exit);

MODULE_DESCRIPTION("Makes rxe and siw as strict as an adapter, for the IBTRS lab");
MODULE_LICENSE("GPL");
