// SPDX-License-Identifier: GPL-2.0
/* What the drivers in drivers/infiniband/hw/ say of their adapters. */
#include <linux/sizes.h>

#include "adapter.h"

static const struct adapter_profile profiles[] = {
	{
		/* Only the DMA API, which the kernel's command line makes bounce. */
		.name = "bounce",
	}, {
		/* A work request has 512 bytes, and each entry takes 16. */
		.name = "mlx5",
		.sges = 30,
		.read_sges = 30,
		.refused_opcodes = BIT(IB_WR_RDMA_READ_WITH_INV),
		.has_firmware = true,
	}, {
		/* The X722's entries, which are the fewest. A close on iWARP ends with a timer. */
		.name = "irdma",
		.page_sizes = SZ_4K | SZ_2M,
		.sges = 3,
		.read_sges = 1,
		.has_firmware = true,
		.close_ms = 100,
	}, {
		/* HIP09. Its entries come from the firmware, so the source has no number. */
		.name = "hns",
		.driver_id = RDMA_DRIVER_HNS,
		.page_sizes = GENMASK(27, 12),
		.mr_pages = 512,
		.refused_opcodes = BIT(IB_WR_LOCAL_INV) | BIT(IB_WR_RDMA_READ_WITH_INV),
		.map_mr_sleeps = true,
		.has_firmware = true,
	}, {
		.name = "erdma",
		.mr_pages = 512,
		.sges = 6,
		.read_sges = 1,
		.listens_on_ipv4_only = true,
		.has_firmware = true,
	},
};

const struct adapter_profile *adapter_find_profile(const char *name)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(profiles); i++) {
		if (!strcmp(profiles[i].name, name))
			return &profiles[i];
	}
	return NULL;
}
