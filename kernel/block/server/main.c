// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/reboot.h>

#include "export.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

static struct ibtrs_param port = { IBNBD_DEFAULT_PORT, 1, U16_MAX };
ibtrs_module_param(port, port);
MODULE_PARM_DESC(port, "The port to listen on (1 to 65535, default 1234)");

struct workqueue_struct *ibnbd_srv_wq;
static struct ibtrs_srv_listener *listener;

static const struct ibtrs_srv_ops service_ops = {
	.open = ibnbd_srv_peer_begin,
	.close = ibnbd_srv_peer_end,
	.screen = ibnbd_srv_screen,
	.admit_rtrs = ibnbd_srv_admit_rtrs,
	.serve = ibnbd_srv_serve,
	.account = ibnbd_srv_account,
};

static int ibnbd_srv_reboot_event(struct notifier_block *notifier, unsigned long action,
				  void *command)
{
	ibnbd_srv_shut_down();
	return NOTIFY_DONE;
}

static struct notifier_block reboot_notifier = {
	.notifier_call = ibnbd_srv_reboot_event,
};

static int __init ibnbd_srv_init(void)
{
	struct ibtrs_srv_config config = {
		.port = port.value,
		.session_private_size = sizeof(struct ibnbd_peer),
		.request_private_size = sizeof(struct ibnbd_srv_io),
		.ops = &service_ops,
	};
	int err;

	/* Not for reclaim, since it writes to a file system and closes disks. */
	ibnbd_srv_wq = alloc_workqueue("ibnbd_server", WQ_UNBOUND, WQ_MAX_ACTIVE);
	if (!ibnbd_srv_wq)
		return -ENOMEM;
	err = ibnbd_srv_submit_init();
	if (err)
		goto destroy_wq;
	listener = ibtrs_srv_open(&config);
	err = PTR_ERR_OR_ZERO(listener);
	if (err)
		goto exit_submit;
	ibnbd_srv_tcp_use(listener);
	err = ibnbd_srv_sysfs_init();
	if (err)
		goto close_listener;
	register_reboot_notifier(&reboot_notifier);
	return 0;

close_listener:
	ibtrs_srv_close(listener);
exit_submit:
	ibnbd_srv_submit_exit();
destroy_wq:
	destroy_workqueue(ibnbd_srv_wq);
	return err;
}

static void __exit ibnbd_srv_exit(void)
{
	unregister_reboot_notifier(&reboot_notifier);
	ibnbd_srv_sysfs_stop();
	ibnbd_srv_shut_down();
	ibnbd_srv_tcp_use(NULL);
	ibtrs_srv_close(listener);
	ibnbd_srv_sysfs_exit();
	ibnbd_srv_submit_exit();
	destroy_workqueue(ibnbd_srv_wq);
}

module_init(ibnbd_srv_init);
module_exit(ibnbd_srv_exit);

MODULE_DESCRIPTION("IBNBD remote block devices over IBTRS: the server");
MODULE_VERSION(IBTRS_RELEASE);
MODULE_LICENSE("GPL");
