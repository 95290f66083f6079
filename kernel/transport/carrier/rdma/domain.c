// SPDX-License-Identifier: GPL-2.0
/*
 * Ties links to RDMA devices. Each link has a protection domain of its own, so a key is of no use
 * on any other. A device that is being removed fails its links and waits for them to leave.
 */
#define pr_fmt(fmt) "ibtrs: " fmt

#include <linux/dma-map-ops.h>
#include <linux/export.h>
#include <linux/mutex.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/wait.h>

#include "carrier.h"
#include "domain.h"

static_assert(IBTRS_HCA_NAME_SIZE >= IB_DEVICE_NAME_MAX);

struct ibtrs_device {
	struct list_head domains;
	bool leaving;
};

/* Guards every struct ibtrs_device, and the client data that points to it. */
static DEFINE_MUTEX(devices_mutex);
static DECLARE_WAIT_QUEUE_HEAD(link_left);
static struct ib_client ibtrs_ib_client;
static unsigned int fewest_pages = IBTRS_MAX_EXPOSED_PAGES;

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

static unsigned int max_pages(struct ib_device *device)
{
	return min_t(u32, IBTRS_MAX_EXPOSED_PAGES,
		     device->attrs.max_fast_reg_page_list_len / (PAGE_SIZE / mr_page_size(device)));
}

/* What every device of this host can register at once. One that has left may come back. */
unsigned int ibtrs_rdma_fewest_pages(void)
{
	return READ_ONCE(fewest_pages);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rdma_fewest_pages, IBTRS_NAMESPACE);

/* hns has no IB_WR_LOCAL_INV and sleeps in ib_map_mr_sg(), and no capability says so. */
bool ibtrs_rdma_has_fixed_mrs_only(const struct ib_device *device)
{
	return device->ops.driver_id == RDMA_DRIVER_HNS;
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rdma_has_fixed_mrs_only, IBTRS_NAMESPACE);

/* Only bounce buffers limit a mapping's size. Without coherent caches, small mappings bounce. */
static bool may_bounce(struct device *device)
{
	return dma_max_mapping_size(device) != SIZE_MAX || !dev_is_dma_coherent(device);
}

static void note_traits(struct ibtrs_rdma_domain *domain, u32 port)
{
	struct ib_device *device = domain->device;
	struct ibtrs_link *link = domain->link;

	domain->iwarp = rdma_protocol_iwarp(device, port);
	domain->bounces = !ib_uses_virt_dma(device) && may_bounce(device->dma_device);
	domain->fixed_mrs_only = ibtrs_rdma_has_fixed_mrs_only(device);
	domain->mr_page_size = mr_page_size(device);

	strscpy(link->hca_name, device->name, sizeof(link->hca_name));
	link->hca_port = port;
	link->max_pages = max_pages(device);
	/* siw lends an unsignalled buffer to TCP, which may read it after it has been reused. */
	link->signals_every_frame = domain->iwarp;
	link->completes_on_delivery = !domain->iwarp;
}

static int ibtrs_rdma_add_device(struct ib_device *ib_device)
{
	struct ibtrs_device *device;

	if (!(ib_device->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) ||
	    !mr_page_size(ib_device))
		return -EOPNOTSUPP;
	device = kzalloc(sizeof(*device), GFP_KERNEL);
	if (!device)
		return -ENOMEM;
	INIT_LIST_HEAD(&device->domains);

	mutex_lock(&devices_mutex);
	ib_set_client_data(ib_device, &ibtrs_ib_client, device);
	WRITE_ONCE(fewest_pages, min(fewest_pages, max_pages(ib_device)));
	mutex_unlock(&devices_mutex);
	return 0;
}

static void ibtrs_rdma_remove_device(struct ib_device *ib_device, void *client_data)
{
	struct ibtrs_device *device = client_data;
	struct ibtrs_rdma_domain *domain;

	mutex_lock(&devices_mutex);
	device->leaving = true;
	list_for_each_entry(domain, &device->domains, entry)
		ibtrs_link_fail(domain->link, -ENODEV, "RDMA device %s was removed",
				ib_device->name);
	wait_event_cmd(link_left, list_empty(&device->domains), mutex_unlock(&devices_mutex),
		       mutex_lock(&devices_mutex));
	ib_set_client_data(ib_device, &ibtrs_ib_client, NULL);
	mutex_unlock(&devices_mutex);
	kfree(device);
}

static struct ib_client ibtrs_ib_client = {
	.name = "ibtrs",
	.add = ibtrs_rdma_add_device,
	.remove = ibtrs_rdma_remove_device,
};

/* On an error the link has failed, and leaving the device is still up to the caller. */
int ibtrs_rdma_join_device(struct ibtrs_link *link, struct rdma_cm_id *cm_id)
{
	struct ibtrs_rdma_domain *domain = kzalloc(sizeof(*domain), GFP_KERNEL);
	struct ibtrs_device *device;
	struct ib_pd *pd;

	if (!domain)
		return ibtrs_link_fail(link, -ENOMEM, "out of memory");
	domain->link = link;
	domain->device = cm_id->device;

	mutex_lock(&devices_mutex);
	device = ib_get_client_data(cm_id->device, &ibtrs_ib_client);
	if (device && !device->leaving) {
		link->carrier_data = domain;
		list_add(&domain->entry, &device->domains);
	}
	mutex_unlock(&devices_mutex);
	if (!link->carrier_data) {
		kfree(domain);
		return ibtrs_link_fail(link, -ENODEV,
				       "RDMA device %s is leaving, or lacks fast registration",
				       cm_id->device->name);
	}

	pd = ib_alloc_pd(domain->device, 0);
	if (IS_ERR(pd))
		return ibtrs_link_fail(link, PTR_ERR(pd), "could not make a protection domain: %pe",
				       pd);
	domain->pd = pd;
	note_traits(domain, cm_id->port_num);
	return 0;
}

void ibtrs_rdma_leave_device(struct ibtrs_link *link)
{
	struct ibtrs_rdma_domain *domain = ibtrs_rdma_domain(link);

	if (!domain)
		return;
	if (domain->pd)
		ib_dealloc_pd(domain->pd);

	mutex_lock(&devices_mutex);
	list_del(&domain->entry);
	mutex_unlock(&devices_mutex);
	wake_up_all(&link_left);
	link->carrier_data = NULL;
	kfree(domain);
}

static const char *mapping_advice(const struct ibtrs_link *link)
{
	return ibtrs_rdma_domain(link)->bounces ?
	       "; give the host more bounce buffers, with swiotlb=" : "";
}

/* For the buffers that a link cannot start without. */
int ibtrs_rdma_unmappable(struct ibtrs_link *link)
{
	ibtrs_link_count(link, IBTRS_STAT_MAPPING_FAILURES, 1);
	return ibtrs_link_fail(link, -ENOMEM, "could not map memory for the RDMA device%s",
			       mapping_advice(link));
}
EXPORT_SYMBOL_NS_GPL(ibtrs_rdma_unmappable, IBTRS_NAMESPACE);

/* For a request's data. It waits, and each poll tries again, so at least each heartbeat's. */
void ibtrs_rdma_note_unmapped(struct ibtrs_link *link)
{
	static DEFINE_RATELIMIT_STATE(limit, 10 * HZ, 1);

	ibtrs_link_count(link, IBTRS_STAT_MAPPING_FAILURES, 1);
	if (__ratelimit(&limit))
		pr_warn("I/O waits for room to map its data for %s%s\n", link->hca_name,
			mapping_advice(link));
}

int ibtrs_rdma_domain_module_init(void)
{
	return ib_register_client(&ibtrs_ib_client);
}

void ibtrs_rdma_domain_module_exit(void)
{
	ib_unregister_client(&ibtrs_ib_client);
}
