// SPDX-License-Identifier: GPL-2.0
/* The allow-list. It is a module parameter, so that it can be in force from the first moment. */
#include <linux/module.h>
#include <linux/slab.h>

#include <ibtrs/allow.h>

#include "peer.h"

/* Written under the module's parameter lock. Until then, anyone is allowed. */
static struct ibtrs_allow __rcu *allow;

bool irds_allows(const union ibtrs_addr *addr, const void *unused)
{
	const struct ibtrs_allow *list;
	bool allowed;

	rcu_read_lock();
	list = rcu_dereference(allow);
	allowed = !list || ibtrs_allow_contains(list, addr);
	rcu_read_unlock();
	return allowed;
}

bool irds_allows_peer(const struct irds_pair *pair)
{
	union ibtrs_addr remote;

	irds_addr_for_transport(&pair->remote, &remote);
	return irds_allows(&remote, NULL);
}

static int set_allow(const char *value, const struct kernel_param *param)
{
	char *text = ibtrs_copy_text("allow", value, strlen(value));
	struct ibtrs_allow *list;

	if (IS_ERR(text))
		return PTR_ERR(text);
	list = ibtrs_allow_parse(text);
	kfree(text);
	if (IS_ERR(list))
		return PTR_ERR(list);

	list = rcu_replace_pointer(allow, list, true);
	synchronize_rcu();
	kfree(list);
	irds_peers_apply_allow();
	return 0;
}

static int get_allow(char *buf, const struct kernel_param *param)
{
	static const struct ibtrs_allow anyone = { .any = true };

	return ibtrs_allow_show(rcu_dereference_protected(allow, true) ?: &anyone, buf);
}

static void free_allow(void *unused)
{
	kfree(rcu_dereference_protected(allow, true));
}

static const struct kernel_param_ops allow_ops = {
	.set = set_allow,
	.get = get_allow,
	.free = free_allow,
};

module_param_cb(allow, &allow_ops, NULL, 0644);
MODULE_PARM_DESC(allow, "The peers' addresses and their paths' sources: CIDR[,CIDR...] or any (default any)");
