// SPDX-License-Identifier: GPL-2.0
/* The answer to a LIST. A client that may open nothing learns nothing. */
#include <linux/inetdevice.h>
#include <net/addrconf.h>

#include "export.h"
#include "wire/listing.h"

static_assert(IBNBD_LISTING_SIZE <= PAGE_SIZE);

static void put_address(struct ibtrs_cursor *out, struct ibnbd_listing_head *head,
			const struct in6_addr *address)
{
	if (head->nr_addresses == IBNBD_MAX_LISTED_ADDRESSES)
		return;
	ibtrs_put_bytes(out, address, IBNBD_LISTED_ADDRESS_SIZE);
	head->nr_addresses++;
}

static void put_addresses_of(struct net_device *device, struct ibtrs_cursor *out,
			     struct ibnbd_listing_head *head)
{
	struct in_device *ipv4 = __in_dev_get_rcu(device);
	struct inet6_dev *ipv6 = __in6_dev_get(device);
	const struct inet6_ifaddr *address6;
	const struct in_ifaddr *address;
	struct in6_addr mapped;

	if (ipv4) {
		in_dev_for_each_ifa_rcu(address, ipv4) {
			ipv6_addr_set_v4mapped(address->ifa_local, &mapped);
			put_address(out, head, &mapped);
		}
	}
	if (!ipv6)
		return;
	read_lock_bh(&ipv6->lock);
	list_for_each_entry(address6, &ipv6->addr_list, if_list) {
		if (!address6->scope && !(address6->flags & IFA_F_TEMPORARY))
			put_address(out, head, &address6->addr);
	}
	read_unlock_bh(&ipv6->lock);
}

/* Only a try shows which of them a client can reach. */
static void put_addresses(struct ibtrs_cursor *out, struct ibnbd_listing_head *head)
{
	struct net_device *device;

	rcu_read_lock();
	for_each_netdev_rcu(&init_net, device) {
		if ((READ_ONCE(device->flags) & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
			put_addresses_of(device, out, head);
	}
	rcu_read_unlock();
}

static bool put_export(struct ibtrs_cursor *out, const struct ibnbd_export *export)
{
	struct ibnbd_listed_export entry = {};
	struct ibnbd_info info;

	ibnbd_export_describe(export, &info);
	entry.sectors = info.sectors;
	entry.flags = info.flags | (export->tcp ? IBNBD_LISTED_TCP : 0);
	strscpy(entry.name, export->name, sizeof(entry.name));
	if (export->ownership.held)
		strscpy(entry.holder, export->ownership.hostname, sizeof(entry.holder));
	if (out->left < IBNBD_LISTED_EXPORT_SIZE + strlen(entry.name) + strlen(entry.holder))
		return false;
	ibnbd_put_listed_export(out, &entry);
	return true;
}

/* Exports are in the order of their serial numbers, and this starts at @from. Returns its size. */
size_t ibnbd_srv_list(struct ibnbd_peer *peer, u64 from, void *page)
{
	struct ibtrs_cursor start = ibtrs_cursor(page, IBNBD_LISTING_SIZE), out = start;
	struct ibnbd_listing_head head = {};
	struct ibnbd_export *export = NULL;
	bool addresses_due = !from;

	ibtrs_skip(&out, IBNBD_LISTING_HEAD_SIZE);
	mutex_lock(&ibnbd_srv_mutex);
	while (!head.next && (export = ibnbd_export_after(export))) {
		if (export->serial < from || !ibnbd_may_use(peer, export))
			continue;
		if (addresses_due)
			put_addresses(&out, &head);
		addresses_due = false;
		if (!put_export(&out, export))
			head.next = export->serial;
	}
	mutex_unlock(&ibnbd_srv_mutex);
	ibnbd_put_listing_head(&start, &head);
	return IBNBD_LISTING_SIZE - out.left;
}
