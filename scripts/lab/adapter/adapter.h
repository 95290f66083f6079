/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A layer that makes rxe or siw as strict and as slow as an adapter. It is for the lab alone.
 *
 * The driver still does all the work. The lab renames three of the symbols that it imports, so that
 * it registers its devices here, where their operations are wrapped. What an adapter would refuse
 * or get wrong is a warning, which fails any test.
 */
#ifndef LAB_ADAPTER_H
#define LAB_ADAPTER_H

#include <linux/version.h>
#include <rdma/ib_verbs.h>

/* A limit of 0 leaves the soft driver's own. */
struct adapter_profile {
	const char *name;
	enum rdma_driver_id driver_id;
	u64 page_sizes;
	u32 mr_pages;
	u32 sges;
	u32 read_sges;
	unsigned long refused_opcodes;
	bool map_mr_sleeps;
	bool listens_on_ipv4_only;
	bool has_firmware;
	unsigned int close_ms;		/* from a queue pair's disconnect until it can go */
};

/* A guest has one profile and one soft driver. */
extern const struct adapter_profile *adapter;
extern const struct ib_device_ops *real;

/* profiles.c */
const struct adapter_profile *adapter_find_profile(const char *name);

/* bus.c */
extern struct device *adapter_dma_device;
int adapter_bus_init(void);
void adapter_bus_exit(void);

/* firmware.c */
void adapter_wrap_commands(struct ib_device *device);

/* queues.c */
void adapter_wrap_queues(struct ib_device *device);
int adapter_track_qp(struct ib_qp *qp, const struct ib_qp_cap *cap);
void adapter_note_disconnect(struct ib_qp *qp);
void adapter_wait_closed(struct ib_qp *qp);
void adapter_forget_qp(struct ib_qp *qp);

/* main.c, in place of the ib_*() functions of the same names. */
int adapter_register_device(struct ib_device *device, const char *name, struct device *dma_device);
struct ib_device *adapter_device_get_by_netdev(struct net_device *netdev, enum rdma_driver_id id);
void adapter_unregister_driver(enum rdma_driver_id id);

#endif
