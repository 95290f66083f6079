// SPDX-License-Identifier: GPL-2.0
/*
 * The addresses that listeners listen on.
 *
 * IPv4 and GIDs have a wildcard each. IPv6 has none: the connection manager fails a wildcard if one
 * device refuses it, and drops a device that refuses one later, and erdma refuses all IPv6. So each
 * IPv6 address has an endpoint of its own, and one work item keeps those in step with the host's.
 */
#define pr_fmt(fmt) "ibtrs: " fmt

#include <linux/slab.h>
#include <net/addrconf.h>
#include <rdma/ib_cache.h>

#include "connect.h"

#define BACKLOG 128
/* An address can be bound only once it has passed DAD and has its GID, of which no event tells. */
#define FIRST_PAUSE_JIFFIES	(HZ / 50)
#define LAST_PAUSE_JIFFIES	(10 * HZ)

struct listener {
	struct list_head entry;
	struct ibtrs_acceptor *acceptor;
	struct list_head endpoints;
};

struct endpoint {
	struct list_head entry;
	struct listener *listener;
	union ibtrs_addr addr;
	int interface;			/* which has that address */
	struct rdma_cm_id *cm_id;	/* NULL while it cannot listen */
	int error;			/* why not */
	bool present;			/* in the host's list, during a scan */
	bool moved;			/* set by its id's events */
};

static void ibtrs_rdma_scan(struct work_struct *work);

/* Guards the list of listeners, and their endpoints. An id's events never take it. */
static DEFINE_MUTEX(endpoints_mutex);
static LIST_HEAD(listeners);
static DECLARE_DELAYED_WORK(scan_work, ibtrs_rdma_scan);
static unsigned long next_pause;

static void start_scanning(void)
{
	/* A listener that is added meanwhile starts its own. */
	if (list_empty(&listeners))
		return;
	WRITE_ONCE(next_pause, FIRST_PAUSE_JIFFIES);
	mod_delayed_work(system_long_wq, &scan_work, 0);
}

static int ibtrs_rdma_listen_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	struct endpoint *endpoint = cm_id->context;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return ibtrs_rdma_requested(endpoint->listener->acceptor, cm_id,
					    &event->param.conn);
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ||
	    event->event == RDMA_CM_EVENT_ADDR_CHANGE) {
		WRITE_ONCE(endpoint->moved, true);
		start_scanning();
	}
	return 0;
}

static int start_listening(struct endpoint *endpoint)
{
	union ibtrs_addr addr = endpoint->addr;
	struct rdma_cm_id *cm_id;
	int err;

	ibtrs_addr_set_port(&addr, endpoint->listener->acceptor->port);
	cm_id = rdma_create_id(&init_net, ibtrs_rdma_listen_event, endpoint,
			       ibtrs_rdma_port_space(&addr), IB_QPT_RC);
	if (IS_ERR(cm_id))
		return PTR_ERR(cm_id);
	err = rdma_set_afonly(cm_id, 1) ?: rdma_bind_addr(cm_id, &addr.sa) ?:
	      rdma_listen(cm_id, BACKLOG);
	if (err)
		rdma_destroy_id(cm_id);
	else
		endpoint->cm_id = cm_id;
	return err;
}

static void stop_listening(struct endpoint *endpoint)
{
	if (endpoint->cm_id)
		rdma_destroy_id(endpoint->cm_id);
	endpoint->cm_id = NULL;
	endpoint->moved = false;
}

static struct endpoint *add_endpoint(struct listener *listener,
				     const union ibtrs_addr *addr, gfp_t gfp)
{
	struct endpoint *endpoint = kzalloc(sizeof(*endpoint), gfp);

	if (endpoint) {
		endpoint->listener = listener;
		endpoint->addr = *addr;
		list_add_tail(&endpoint->entry, &listener->endpoints);
	}
	return endpoint;
}

static void remove_endpoint(struct endpoint *endpoint)
{
	stop_listening(endpoint);
	list_del(&endpoint->entry);
	kfree(endpoint);
}

/* If there is no memory for it now, a later scan adds it. */
static void note_address(struct listener *listener, const struct inet6_ifaddr *ifa)
{
	union ibtrs_addr addr = { .in6 = { .sin6_family = AF_INET6, .sin6_addr = ifa->addr } };
	int interface = ifa->idev->dev->ifindex;
	struct endpoint *endpoint;

	/* The connection manager would take it for a wildcard. */
	if (ipv6_addr_loopback(&ifa->addr))
		return;
	addr.in6.sin6_scope_id = ipv6_iface_scope_id(&ifa->addr, interface);
	list_for_each_entry(endpoint, &listener->endpoints, entry) {
		if (endpoint->interface == interface && ibtrs_addr_equal(&endpoint->addr, &addr))
			goto found;
	}
	endpoint = add_endpoint(listener, &addr, GFP_NOWAIT | __GFP_NOWARN);
	if (!endpoint)
		return;
	endpoint->interface = interface;
found:
	endpoint->present = true;
}

static void note_addresses(struct listener *listener)
{
	struct net_device *netdev;
	struct inet6_ifaddr *ifa;

	rcu_read_lock();
	for_each_netdev_rcu(&init_net, netdev) {
		struct inet6_dev *idev = __in6_dev_get(netdev);

		if (!idev)
			continue;
		read_lock_bh(&idev->lock);
		list_for_each_entry(ifa, &idev->addr_list, if_list)
			note_address(listener, ifa);
		read_unlock_bh(&idev->lock);
	}
	rcu_read_unlock();
}

/* A bond's failover moves the GID to another device, and tells the id nothing. */
static bool has_lost_its_gid(const struct rdma_cm_id *cm_id)
{
	const struct ib_gid_attr *gid = cm_id->route.addr.dev_addr.sgid_attr;
	bool lost;

	if (!gid || !rdma_protocol_roce(cm_id->device, cm_id->port_num))
		return false;
	rcu_read_lock();
	lost = IS_ERR(rdma_read_gid_attr_ndev_rcu(gid));
	rcu_read_unlock();
	return lost;
}

static void refresh(struct endpoint *endpoint)
{
	int err;

	if (endpoint->cm_id && !READ_ONCE(endpoint->moved) && !has_lost_its_gid(endpoint->cm_id))
		return;
	stop_listening(endpoint);
	err = start_listening(endpoint);
	/* No RDMA device serves the address, it is not ready, or a second interface has it. */
	if (err && err != endpoint->error && err != -ENODEV && err != -EADDRNOTAVAIL &&
	    err != -EADDRINUSE)
		pr_warn("cannot listen on %pISc port %u (%pe); paths need another address\n",
			&endpoint->addr, endpoint->listener->acceptor->port, ERR_PTR(err));
	endpoint->error = err;
}

static void follow_ipv6_addresses(struct listener *listener)
{
	struct endpoint *endpoint, *next;

	note_addresses(listener);
	list_for_each_entry_safe(endpoint, next, &listener->endpoints, entry) {
		if (endpoint->addr.sa.sa_family != AF_INET6)
			continue;
		if (!endpoint->present) {
			remove_endpoint(endpoint);
			continue;
		}
		endpoint->present = false;
		refresh(endpoint);
	}
}

static void ibtrs_rdma_scan(struct work_struct *work)
{
	unsigned long pause = READ_ONCE(next_pause);
	struct listener *listener;

	/* An event may have begun the pauses anew, and has then asked for a run of its own. */
	if (pause <= LAST_PAUSE_JIFFIES && cmpxchg(&next_pause, pause, 2 * pause) == pause)
		queue_delayed_work(system_long_wq, &scan_work, pause);
	mutex_lock(&endpoints_mutex);
	list_for_each_entry(listener, &listeners, entry)
		follow_ipv6_addresses(listener);
	mutex_unlock(&endpoints_mutex);
}

static int listen_on_wildcard(struct listener *listener, sa_family_t family)
{
	struct endpoint *endpoint;
	union ibtrs_addr any;

	memset(&any, 0, sizeof(any));
	any.sa.sa_family = family;
	endpoint = add_endpoint(listener, &any, GFP_KERNEL);
	return endpoint ? start_listening(endpoint) : -ENOMEM;
}

int ibtrs_rdma_listen(struct ibtrs_acceptor *acceptor)
{
	struct listener *listener = kzalloc(sizeof(*listener), GFP_KERNEL);
	int err;

	if (!listener)
		return -ENOMEM;
	listener->acceptor = acceptor;
	acceptor->carrier_data = listener;
	INIT_LIST_HEAD(&listener->endpoints);

	mutex_lock(&endpoints_mutex);
	list_add(&listener->entry, &listeners);
	err = listen_on_wildcard(listener, AF_INET) ?: listen_on_wildcard(listener, AF_IB);
	if (!err)
		follow_ipv6_addresses(listener);
	mutex_unlock(&endpoints_mutex);
	start_scanning();
	return err;
}

void ibtrs_rdma_unlisten(struct ibtrs_acceptor *acceptor)
{
	struct listener *listener = acceptor->carrier_data;
	struct endpoint *endpoint, *next;

	if (!listener)
		return;
	mutex_lock(&endpoints_mutex);
	list_del(&listener->entry);
	list_for_each_entry_safe(endpoint, next, &listener->endpoints, entry)
		remove_endpoint(endpoint);
	mutex_unlock(&endpoints_mutex);
	kfree(listener);
}

static int ibtrs_rdma_addr_event(struct notifier_block *block, unsigned long event, void *data)
{
	start_scanning();
	return NOTIFY_DONE;
}

/* Only these can give an address a GID, or move one to another device. */
static int ibtrs_rdma_netdev_event(struct notifier_block *block, unsigned long event, void *data)
{
	if (event == NETDEV_UP || event == NETDEV_CHANGE || event == NETDEV_CHANGEADDR ||
	    event == NETDEV_CHANGEUPPER || event == NETDEV_BONDING_FAILOVER)
		start_scanning();
	return NOTIFY_DONE;
}

static int ibtrs_rdma_new_device(struct ib_device *device)
{
	start_scanning();
	return 0;
}

static struct notifier_block address_notifier = { .notifier_call = ibtrs_rdma_addr_event };
static struct notifier_block netdev_notifier = { .notifier_call = ibtrs_rdma_netdev_event };
static struct ib_client device_watcher = {
	.name = "ibtrs_endpoints",
	.add = ibtrs_rdma_new_device,
};

int ibtrs_rdma_endpoint_module_init(void)
{
	int err = register_inet6addr_notifier(&address_notifier);

	if (err)
		return err;
	err = register_netdevice_notifier_net(&init_net, &netdev_notifier);
	if (err)
		goto unregister_address;
	err = ib_register_client(&device_watcher);
	if (err)
		goto unregister_netdev;
	return 0;

unregister_netdev:
	unregister_netdevice_notifier_net(&init_net, &netdev_notifier);
unregister_address:
	unregister_inet6addr_notifier(&address_notifier);
	cancel_delayed_work_sync(&scan_work);
	return err;
}

void ibtrs_rdma_endpoint_module_exit(void)
{
	ib_unregister_client(&device_watcher);
	unregister_netdevice_notifier_net(&init_net, &netdev_notifier);
	unregister_inet6addr_notifier(&address_notifier);
	cancel_delayed_work_sync(&scan_work);
}
