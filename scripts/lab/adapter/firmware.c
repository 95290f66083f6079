// SPDX-License-Identifier: GPL-2.0
/* The verbs that an adapter's firmware carries out. Each sleeps, and a test can hold one back. */
#include <linux/delay.h>
#include <linux/module.h>

#include "adapter.h"

/* No driver's source has a figure, so this is a guess on the slow side. */
#define COMMAND_US	1000
#define HELD_POLL_MS	10
/* rxe takes 7 retries to mean no end of them, which adapters do only for a busy receiver. */
#define MOST_RETRIES	6

static char held[16];
module_param_string(held, held, sizeof(held), 0644);
MODULE_PARM_DESC(held, "The verb that does not return until this is changed");

static void command(const char *verb)
{
	might_sleep();
	if (adapter->has_firmware)
		usleep_range(COMMAND_US, COMMAND_US + COMMAND_US / 10);
	while (sysfs_streq(held, verb))
		schedule_timeout_idle(msecs_to_jiffies(HELD_POLL_MS));
}

static int adapter_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	command("alloc_pd");
	return real->alloc_pd(pd, udata);
}

static int adapter_dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	command("dealloc_pd");
	return real->dealloc_pd(pd, udata);
}

static struct ib_mr *adapter_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 pages)
{
	command("alloc_mr");
	if (WARN_ON(pages > pd->device->attrs.max_fast_reg_page_list_len))
		return ERR_PTR(-EINVAL);
	return real->alloc_mr(pd, type, pages);
}

static int adapter_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	command("dereg_mr");
	return real->dereg_mr(mr, udata);
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
#define cq_caller ib_udata
#else
#define cq_caller uverbs_attr_bundle
#endif

static int adapter_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
			     struct cq_caller *caller)
{
	command("create_cq");
	return real->create_cq(cq, attr, caller);
}

static int adapter_destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	command("destroy_cq");
	return real->destroy_cq(cq, udata);
}

static int adapter_create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	const struct ib_device_attr *limits = &qp->device->attrs;
	int err = 0;

	command("create_qp");
	if (WARN_ON(attr->cap.max_send_sge > limits->max_send_sge ||
		    attr->cap.max_recv_sge > limits->max_recv_sge))
		return -EINVAL;
	/* Before the driver has rounded the sizes up. */
	if (attr->qp_type == IB_QPT_RC && !udata)
		err = adapter_track_qp(qp, &attr->cap);
	if (!err)
		err = real->create_qp(qp, attr, udata);
	if (err)
		adapter_forget_qp(qp);
	return err;
}

static int adapter_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			     struct ib_udata *udata)
{
	command("modify_qp");
	if (mask & IB_QP_STATE && (attr->qp_state == IB_QPS_ERR || attr->qp_state == IB_QPS_SQD))
		adapter_note_disconnect(qp);
	if (mask & IB_QP_RETRY_CNT)
		attr->retry_cnt = min_t(u8, attr->retry_cnt, MOST_RETRIES);
	return real->modify_qp(qp, attr, mask, udata);
}

static int adapter_destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	adapter_wait_closed(qp);
	command("destroy_qp");
	adapter_forget_qp(qp);
	return real->destroy_qp(qp, udata);
}

void adapter_wrap_commands(struct ib_device *device)
{
	device->ops.alloc_pd = adapter_alloc_pd;
	device->ops.dealloc_pd = adapter_dealloc_pd;
	device->ops.alloc_mr = adapter_alloc_mr;
	device->ops.dereg_mr = adapter_dereg_mr;
	device->ops.create_cq = adapter_create_cq;
	device->ops.destroy_cq = adapter_destroy_cq;
	device->ops.create_qp = adapter_create_qp;
	device->ops.modify_qp = adapter_modify_qp;
	device->ops.destroy_qp = adapter_destroy_qp;
}
