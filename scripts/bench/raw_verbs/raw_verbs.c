// SPDX-License-Identifier: GPL-2.0
/*
 * The benchmark's limit: RDMA WRITEs between two queue pairs of one device, with no protocol, no
 * block layer and no fio. Loading the module measures, and its ops_per_s parameter is the result.
 *
 * A round posts `depth` writes with one doorbell, and waits for one completion.
 */
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <rdma/rdma_cm.h>

#define PORT		4421
#define MAX_SIZE	SZ_128K
#define MAX_DEPTH	32
#define STEP_MS		5000

static char *address = "";
static unsigned int size = SZ_4K;
static unsigned int depth = 1;
static unsigned int runtime_ms = 100;
static unsigned long ops_per_s;

module_param(address, charp, 0444);
MODULE_PARM_DESC(address, "An IPv4 address of this host, on an RDMA device");
module_param(size, uint, 0444);
MODULE_PARM_DESC(size, "Bytes in a write, up to 131072");
module_param(depth, uint, 0444);
MODULE_PARM_DESC(depth, "Writes in flight, up to 32");
module_param(runtime_ms, uint, 0444);
MODULE_PARM_DESC(runtime_ms, "How long to measure");
module_param(ops_per_s, ulong, 0444);
MODULE_PARM_DESC(ops_per_s, "The result");

static DECLARE_COMPLETION(step_ended);
static int step_error;

static struct rdma_cm_id *listener, *writer, *target;
static struct ib_pd *pd;
static struct ib_cq *cq;
static struct ib_mr *sink;
static struct scatterlist memory;	/* the source, and after it the sink */
static struct ib_rdma_wr writes[MAX_DEPTH];

static void end_step(int err)
{
	step_error = err;
	complete(&step_ended);
}

static int wait_for_step(void)
{
	return wait_for_completion_timeout(&step_ended, msecs_to_jiffies(STEP_MS)) ? step_error :
										     -ETIMEDOUT;
}

static void on_cq_interrupt(struct ib_cq *cq, void *context)
{
	end_step(0);
}

static int create_qp(struct rdma_cm_id *cm_id)
{
	struct ib_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap.max_send_wr = MAX_DEPTH,
		.cap.max_recv_wr = 1,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};

	return rdma_create_qp(cm_id, pd, &attr);
}

static int on_cm_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	struct rdma_conn_param param = {};

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		if (target || !pd || cm_id->device != pd->device)
			return -ECONNREFUSED;
		target = cm_id;
		if (create_qp(cm_id) || rdma_accept(cm_id, &param))
			end_step(-ECONNREFUSED);
	} else if (cm_id == writer) {
		end_step(event->status ? -ECONNRESET : 0);
	}
	return 0;
}

static int create_id(struct rdma_cm_id **result)
{
	struct rdma_cm_id *cm_id;

	cm_id = rdma_create_id(&init_net, on_cm_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (!IS_ERR(cm_id))
		*result = cm_id;
	return PTR_ERR_OR_ZERO(cm_id);
}

static int create_resources(struct ib_device *device)
{
	struct ib_cq_init_attr cq_attr = { .cqe = 2 * (MAX_DEPTH + 1) };

	pd = ib_alloc_pd(device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	cq = ib_create_cq(device, on_cq_interrupt, NULL, NULL, &cq_attr);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	sink = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 2 * MAX_SIZE / PAGE_SIZE);
	if (IS_ERR(sink))
		return PTR_ERR(sink);
	return ib_dma_map_sg(device, &memory, 1, DMA_BIDIRECTIONAL) == 1 ? 0 : -ENOMEM;
}

static int connect_to_self(struct sockaddr *self)
{
	struct rdma_conn_param param = { .retry_count = 7 };

	return create_id(&listener) ?: rdma_bind_addr(listener, self) ?: rdma_listen(listener, 1) ?:
	       create_id(&writer) ?: rdma_resolve_addr(writer, NULL, self, STEP_MS) ?:
	       wait_for_step() ?: rdma_resolve_route(writer, STEP_MS) ?: wait_for_step() ?:
	       create_resources(writer->device) ?: create_qp(writer) ?:
	       rdma_connect(writer, &param) ?: wait_for_step();
}

/* The chain's last work request, and no other, must be signalled. */
static int run_chain(const struct ib_send_wr *chain)
{
	struct ib_wc wc;
	int err;

	ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	err = ib_post_send(writer->qp, chain, NULL) ?: wait_for_step();
	if (err)
		return err;
	return ib_poll_cq(cq, 1, &wc) == 1 && wc.status == IB_WC_SUCCESS ? 0 : -EIO;
}

static int register_sink(void)
{
	struct ib_reg_wr wr = {
		.wr = { .opcode = IB_WR_REG_MR, .send_flags = IB_SEND_SIGNALED },
		.mr = sink,
		.key = sink->rkey,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE,
	};

	if (ib_map_mr_sg(sink, &memory, 1, NULL, PAGE_SIZE) != 1)
		return -EINVAL;
	return run_chain(&wr.wr);
}

static int measure(void)
{
	struct ib_sge source = { sg_dma_address(&memory), size, pd->local_dma_lkey };
	u64 started, took, ops = 0;
	unsigned int i;
	int err;

	for (i = 0; i < depth; i++) {
		writes[i] = (struct ib_rdma_wr){
			.wr = { .sg_list = &source, .num_sge = 1, .opcode = IB_WR_RDMA_WRITE },
			.remote_addr = sink->iova + MAX_SIZE,
			.rkey = sink->rkey,
		};
		if (i)
			writes[i - 1].wr.next = &writes[i].wr;
	}
	writes[depth - 1].wr.send_flags = IB_SEND_SIGNALED;

	started = ktime_get_ns();
	do {
		err = run_chain(&writes[0].wr);
		ops += depth;
		took = ktime_get_ns() - started;
	} while (!err && took < (u64)runtime_ms * NSEC_PER_MSEC);
	ops_per_s = mul_u64_u64_div_u64(ops, NSEC_PER_SEC, took);
	return err;
}

static void close_end(struct rdma_cm_id *cm_id)
{
	struct ib_qp *qp = cm_id ? cm_id->qp : NULL;

	if (qp)
		rdma_disconnect(cm_id);
	if (cm_id)
		rdma_destroy_id(cm_id);
	if (qp)
		ib_destroy_qp(qp);
}

static void take_apart(void)
{
	close_end(listener);
	close_end(writer);
	close_end(target);
	if (!IS_ERR_OR_NULL(sink))
		ib_dereg_mr(sink);
	if (sg_dma_address(&memory))
		ib_dma_unmap_sg(pd->device, &memory, 1, DMA_BIDIRECTIONAL);
	if (!IS_ERR_OR_NULL(cq))
		ib_destroy_cq(cq);
	if (!IS_ERR_OR_NULL(pd))
		ib_dealloc_pd(pd);
}

static int __init raw_verbs_init(void)
{
	struct sockaddr_in self = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	void *buffer;
	int err;

	if (!in4_pton(address, -1, (u8 *)&self.sin_addr, -1, NULL) || !size || size > MAX_SIZE ||
	    !depth || depth > MAX_DEPTH || !runtime_ms)
		return -EINVAL;
	buffer = kzalloc(2 * MAX_SIZE, GFP_KERNEL);
	if (!buffer)
		return -ENOMEM;
	sg_init_one(&memory, buffer, 2 * MAX_SIZE);

	err = connect_to_self((struct sockaddr *)&self) ?: register_sink() ?: measure();
	take_apart();
	kfree(buffer);
	return err;
}

static void __exit raw_verbs_exit(void)
{
}

module_init(raw_verbs_init);
module_exit(raw_verbs_exit);

MODULE_DESCRIPTION("The IBTRS benchmark's limit: RDMA writes with no protocol");
MODULE_LICENSE("GPL");
