// SPDX-License-Identifier: GPL-2.0
/*
 * Ties links to RDMA devices. Each link has a protection domain of its own, so a key is of no use
 * on any other. A device that is being removed fails its links and waits for them to leave.
 */
#include <linux/dma-map-ops.h>
#include <linux/export.h>
#include <linux/mutex.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/wait.h>

#include "transport/common/link.h"

struct ibtrs_device {
	struct list_head links;
	bool leaving;
};

/* Guards every struct ibtrs_device, and the client data that points to it. */
static DEFINE_MUTEX(devices_mutex);
static DECLARE_WAIT_QUEUE_HEAD(link_left);
static struct ib_client ibtrs_ib_client;

/*
 * 4 KiB where there is a choice: irdma takes any other size for that, and some IOMMUs keep only an
 * offset within 4 KiB. Software devices want the kernel's own. Returns 0 if the device has neither.
 */
static u32 mr_page_size(struct ib_device *device)
{
	if (device->attrs.page_size_cap & SZ_4K && !ib_uses_virt_dma(device))
		return SZ_4K;
	return device->attrs.page_size_cap & PAGE_SIZE;
}

/* hns has no IB_WR_LOCAL_INV and sleeps in ib_map_mr_sg(), and no capability says so. */
bool ibtrs_has_fixed_mrs_only(const struct ib_device *device)
{
	return device->ops.driver_id == RDMA_DRIVER_HNS;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_has_fixed_mrs_only, IBTRS_NAMESPACE);

/* Only bounce buffers limit a mapping's size. Without coherent caches, small mappings bounce. */
static bool may_bounce(struct device *device)
{
	return dma_max_mapping_size(device) != SIZE_MAX || !dev_is_dma_coherent(device);
}

static void note_traits(struct ibtrs_link *link, u32 port)
{
	struct ib_device *device = link->device;

	link->iwarp = rdma_protocol_iwarp(device, port);
	link->bounces = !ib_uses_virt_dma(device) && may_bounce(device->dma_device);
	link->fixed_mrs_only = ibtrs_has_fixed_mrs_only(device);
	link->mr_page_size = mr_page_size(device);
	link->max_mr_pages = device->attrs.max_fast_reg_page_list_len /
			     (PAGE_SIZE / link->mr_page_size);
}

static int add_device(struct ib_device *ib_device)
{
	struct ibtrs_device *device;

	if (!(ib_device->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) ||
	    !mr_page_size(ib_device))
		return -EOPNOTSUPP;
	device = kzalloc(sizeof(*device), GFP_KERNEL);
	if (!device)
		return -ENOMEM;
	INIT_LIST_HEAD(&device->links);

	mutex_lock(&devices_mutex);
	ib_set_client_data(ib_device, &ibtrs_ib_client, device);
	mutex_unlock(&devices_mutex);
	return 0;
}

static void remove_device(struct ib_device *ib_device, void *client_data)
{
	struct ibtrs_device *device = client_data;
	struct ibtrs_link *link;

	mutex_lock(&devices_mutex);
	device->leaving = true;
	list_for_each_entry(link, &device->links, device_entry)
		ibtrs_link_fail(link, -ENODEV, "RDMA device %s was removed", ib_device->name);
	wait_event_cmd(link_left, list_empty(&device->links), mutex_unlock(&devices_mutex),
		       mutex_lock(&devices_mutex));
	ib_set_client_data(ib_device, &ibtrs_ib_client, NULL);
	mutex_unlock(&devices_mutex);
	kfree(device);
}

static struct ib_client ibtrs_ib_client = {
	.name = "ibtrs",
	.add = add_device,
	.remove = remove_device,
};

/* On an error the link has failed, and leaving the device is still up to the caller. */
int ibtrs_link_join_device(struct ibtrs_link *link, struct rdma_cm_id *cm_id)
{
	struct ibtrs_device *device;
	struct ib_pd *pd;

	mutex_lock(&devices_mutex);
	device = ib_get_client_data(cm_id->device, &ibtrs_ib_client);
	if (device && !device->leaving) {
		link->device = cm_id->device;
		list_add(&link->device_entry, &device->links);
	}
	mutex_unlock(&devices_mutex);
	if (!link->device)
		return ibtrs_link_fail(link, -ENODEV,
				       "RDMA device %s is leaving, or lacks fast registration",
				       cm_id->device->name);

	pd = ib_alloc_pd(link->device, 0);
	if (IS_ERR(pd))
		return ibtrs_link_fail(link, PTR_ERR(pd), "could not make a protection domain: %pe",
				       pd);
	link->pd = pd;
	note_traits(link, cm_id->port_num);
	return 0;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_link_join_device, IBTRS_NAMESPACE);

void ibtrs_link_leave_device(struct ibtrs_link *link)
{
	if (!link->device)
		return;
	if (link->pd)
		ib_dealloc_pd(link->pd);
	link->pd = NULL;

	mutex_lock(&devices_mutex);
	list_del(&link->device_entry);
	link->device = NULL;
	mutex_unlock(&devices_mutex);
	wake_up_all(&link_left);
}

int ibtrs_domain_module_init(void)
{
	return ib_register_client(&ibtrs_ib_client);
}

void ibtrs_domain_module_exit(void)
{
	ib_unregister_client(&ibtrs_ib_client);
}
