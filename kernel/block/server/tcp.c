// SPDX-License-Identifier: GPL-2.0
/* The server listens on TCP exactly while some export is offered there. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "export.h"

static struct ibtrs_param tcp_port = { IBNBD_DEFAULT_TCP_PORT, 1, U16_MAX };
ibtrs_module_param(tcp_port, tcp_port);
MODULE_PARM_DESC(tcp_port, "The port for exports that have tcp=1 (1 to 65535, default 1244)");

/* It guards these and each export's tcp, and comes before ibnbd_srv_mutex. */
static DEFINE_MUTEX(tcp_mutex);
static struct ibtrs_srv_listener *listener;
static unsigned int nr_exports;

/* With NULL, the listener may be closed afterwards. */
void ibnbd_srv_tcp_use(struct ibtrs_srv_listener *new)
{
	mutex_lock(&tcp_mutex);
	listener = new;
	mutex_unlock(&tcp_mutex);
}

static int count_export(bool comes)
{
	int err = 0;

	if (listener && nr_exports == !comes)
		err = ibtrs_srv_listen_tcp(listener, comes ? tcp_port.value : 0);
	if (err)
		return ibtrs_refuse(err,
				    "tcp: cannot listen on port %u (%pe); free it, or load ibnbd_server with another tcp_port",
				    tcp_port.value, ERR_PTR(err));
	nr_exports += comes ? 1 : -1;
	return 0;
}

/* It must be off before the export is freed. Turning it off cannot fail. */
int ibnbd_export_set_tcp(struct ibnbd_export *export, bool tcp)
{
	int err;

	mutex_lock(&tcp_mutex);
	err = tcp == export->tcp ? 0 : count_export(tcp);
	if (!err) {
		mutex_lock(&ibnbd_srv_mutex);
		WRITE_ONCE(export->tcp, tcp);
		ibnbd_srv_enforce_allow(export);
		mutex_unlock(&ibnbd_srv_mutex);
	}
	mutex_unlock(&tcp_mutex);
	return err;
}
