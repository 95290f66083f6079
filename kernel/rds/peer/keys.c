// SPDX-License-Identifier: GPL-2.0
/*
 * The peers' keys. All traffic with an address that is listed is encrypted. An address may have
 * several keys while it changes over: this end asks for the first, and accepts any.
 *
 * The list is a module parameter, so that it can be in force from the first moment.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/slab.h>

#include "peer.h"

#define MAX_ENTRIES 32	/* so many always fit in a page of text */

struct entry {
	struct ibtrs_prefix prefix;
	struct ibtrs_key key;
};

struct entries {
	unsigned int count;
	struct entry each[MAX_ENTRIES];
};

/* Written under the module's parameter lock. */
static struct entries __rcu *keys;

/* The first key of @addr, or with @wanted only that one. Returns whether it has any key at all. */
static bool look_up(const union ibtrs_addr *addr, const struct ibtrs_key *wanted,
		    struct ibtrs_security *found)
{
	const struct entries *list;
	bool listed = false;
	unsigned int i;

	*found = (struct ibtrs_security){};
	rcu_read_lock();
	list = rcu_dereference(keys);
	for (i = 0; list && i < list->count && !found->keyed; i++) {
		const struct entry *entry = &list->each[i];

		if (!ibtrs_prefix_contains(&entry->prefix, addr))
			continue;
		listed = true;
		if (!wanted || ibtrs_key_equal(wanted, &entry->key))
			*found = (struct ibtrs_security){ IBTRS_PROTECT_ENCRYPT, true, entry->key };
	}
	rcu_read_unlock();
	return listed;
}

/* Whether a session that is secured like this may speak for @addr. */
bool irds_key_fits(const union ibtrs_addr *addr, const struct ibtrs_security *security)
{
	struct ibtrs_security found;

	return !look_up(addr, &security->peer, &found) ||
	       (found.keyed && security->protection == IBTRS_PROTECT_ENCRYPT);
}

bool irds_key_fits_peer(const struct irds_pair *pair, const struct ibtrs_security *security)
{
	union ibtrs_addr remote;

	irds_addr_for_transport(&pair->remote, &remote);
	return irds_key_fits(&remote, security);
}

/* For a session that this end opens. */
void irds_security_for(const struct irds_pair *pair, struct ibtrs_security *security)
{
	union ibtrs_addr remote;

	irds_addr_for_transport(&pair->remote, &remote);
	look_up(&remote, NULL, security);
}

static int parse_entries(char *text, struct entries *list)
{
	int err = 0;

	if (!strcmp(text, "none"))
		return 0;
	while (!err && text) {
		char *key = strim(strsep(&text, ","));
		const char *prefix = strsep(&key, "=");

		if (!key)
			return ibtrs_refuse(-EINVAL, "keys: use CIDR=KEY[,CIDR=KEY...] or none");
		if (list->count == MAX_ENTRIES)
			return ibtrs_refuse(-ENOSPC, "keys: too many; give up to %d", MAX_ENTRIES);
		err = ibtrs_parse_key("keys", key, &list->each[list->count].key) ?:
		      ibtrs_parse_prefix(prefix, &list->each[list->count++].prefix);
	}
	return err;
}

static int set_keys(const char *value, const struct kernel_param *param)
{
	char *text = ibtrs_copy_text("keys", value, strlen(value));
	struct entries *list;
	int err;

	if (IS_ERR(text))
		return PTR_ERR(text);
	list = kzalloc(sizeof(*list), GFP_KERNEL);
	err = list ? parse_entries(text, list) : ibtrs_refuse(-ENOMEM, "keys: out of memory");
	kfree(text);
	if (!err) {
		list = rcu_replace_pointer(keys, list, true);
		synchronize_rcu();
		irds_peers_apply_allow();
	}
	kfree(list);
	return err;
}

static int get_keys(char *buf, const struct kernel_param *param)
{
	const struct entries *list = rcu_dereference_protected(keys, true);
	char text[IBTRS_ADDR_TEXT_SIZE];
	unsigned int i;
	int length = 0;

	for (i = 0; list && i < list->count; i++)
		length += sysfs_emit_at(buf, length, "%s%s=" IBTRS_KEY_FMT, i ? "," : "",
					ibtrs_format_prefix(&list->each[i].prefix, text),
					list->each[i].key.bytes);
	return length + sysfs_emit_at(buf, length, "\n");
}

static void free_keys(void *unused)
{
	kfree(rcu_dereference_protected(keys, true));
}

static const struct kernel_param_ops keys_ops = {
	.set = set_keys,
	.get = get_keys,
	.free = free_keys,
};

module_param_cb(keys, &keys_ops, NULL, 0644);
MODULE_PARM_DESC(keys, "Peers whose traffic is encrypted: CIDR=KEY[,CIDR=KEY...] or none (default none)");
