// SPDX-License-Identifier: GPL-2.0
/*
 * The device that every mapping is made for, through the real DMA API.
 *
 * A soft driver takes a DMA address for a kernel pointer. So this device sees memory at the
 * addresses of the kernel's linear map, and the driver reads and writes what an adapter would: the
 * bounce buffer if there is one, and the page if not.
 */
#include <linux/dma-direct.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/slab.h>
#include <linux/swiotlb.h>

#include "adapter.h"

struct device *adapter_dma_device;
static struct platform_device *bus;
static DEFINE_XARRAY(hoard);	/* of DMA addresses, as pointers */

static void release_hoard(void)
{
	unsigned long index;
	void *address;

	xa_for_each(&hoard, index, address)
		dma_unmap_page(&bus->dev, (dma_addr_t)address, IO_TLB_SIZE, DMA_TO_DEVICE);
	xa_destroy(&hoard);
}

static int take_every_bounce_buffer(void)
{
	unsigned long index;
	dma_addr_t address;
	int err = 0;

	if (dma_max_mapping_size(&bus->dev) == SIZE_MAX)
		return -EOPNOTSUPP;
	for (index = 0; !err; index++) {
		address = dma_map_page(&bus->dev, ZERO_PAGE(0), 0, IO_TLB_SIZE, DMA_TO_DEVICE);
		if (dma_mapping_error(&bus->dev, address))
			break;
		err = xa_insert(&hoard, index, (void *)address, GFP_KERNEL);
	}
	return err;
}

static int set_exhausted(const char *text, const struct kernel_param *param)
{
	bool exhausted;
	int err = kstrtobool(text, &exhausted);

	if (err)
		return err;
	release_hoard();
	return exhausted ? take_every_bounce_buffer() : 0;
}

module_param_call(exhausted, set_exhausted, NULL, NULL, 0200);
MODULE_PARM_DESC(exhausted, "Hold all free bounce buffers, so that no mapping succeeds");

int adapter_bus_init(void)
{
	/* The device frees it. An empty region ends it. */
	struct bus_dma_region *map = kcalloc(2, sizeof(*map), GFP_KERNEL);

	if (!map)
		return -ENOMEM;
	map->dma_start = (dma_addr_t)__va(0);
	map->size = SZ_1T;
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 9, 0)
	map->offset = -map->dma_start;
#endif
	bus = platform_device_register_simple(KBUILD_MODNAME, PLATFORM_DEVID_NONE, NULL, 0);
	if (IS_ERR(bus)) {
		kfree(map);
		return PTR_ERR(bus);
	}
	bus->dev.dma_range_map = map;
#ifdef CONFIG_ARM64
	dev_set_dma_coherent(&bus->dev);
#endif
	WARN_ON(dma_coerce_mask_and_coherent(&bus->dev, DMA_BIT_MASK(64)));
	dma_set_max_seg_size(&bus->dev, SZ_2G);
	adapter_dma_device = &bus->dev;
	return 0;
}

void adapter_bus_exit(void)
{
	release_hoard();
	platform_device_unregister(bus);
}
