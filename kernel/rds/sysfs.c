// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibtrs_rds/. A peer's files must not take the peers' mutex, under which they go. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "rds/peer/session.h"

#define PATH_USAGE "local=<address> peer=<address> path=[<source>,]<destination>"

struct path_options {
	struct irds_pair pair;
	struct ibtrs_route route;
};

static struct kobject *root, *peers_dir;

static struct irds_peer *peer_of(struct kobject *kobj)
{
	return container_of(kobj, struct irds_peer, kobj);
}

static ssize_t show_addr(const struct irds_addr *addr, char *buf)
{
	char text[IBTRS_ADDR_TEXT_SIZE];

	return sysfs_emit(buf, "%s\n", irds_addr_format(addr, text));
}

static ssize_t local_addr_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return show_addr(&peer_of(kobj)->pair.local, buf);
}

static ssize_t peer_addr_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return show_addr(&peer_of(kobj)->pair.remote, buf);
}

static ssize_t show_under_lock(struct irds_peer *peer, char *buf,
			       const char *(*describe)(struct irds_peer *peer))
{
	int length;

	spin_lock_bh(&peer->lock);
	length = sysfs_emit(buf, "%s\n", describe(peer));
	spin_unlock_bh(&peer->lock);
	return length;
}

static const char *state_of(struct irds_peer *peer)
{
	if (irds_peer_is_connected(peer))
		return "connected";
	return irds_session_of(peer) || peer->out.nr_charged ? "connecting" : "idle";
}

static const char *role_of(struct irds_peer *peer)
{
	struct irds_session *session = irds_session_of(peer);

	if (!session)
		return "none";
	return session->is_client ? "client" : "server";
}

static const char *session_name_of(struct irds_peer *peer)
{
	struct irds_session *session = irds_session_of(peer);

	return session ? irds_session_name(session) : "";
}

static ssize_t state_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return show_under_lock(peer_of(kobj), buf, state_of);
}

static ssize_t role_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return show_under_lock(peer_of(kobj), buf, role_of);
}

static ssize_t session_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return show_under_lock(peer_of(kobj), buf, session_name_of);
}

static ssize_t paths_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	char src[IBTRS_ADDR_TEXT_SIZE], dst[IBTRS_ADDR_TEXT_SIZE];
	struct ibtrs_route route;
	unsigned int i;
	int length = 0;

	for (i = 0; irds_route_at(peer_of(kobj), i, &route); i++)
		length += sysfs_emit_at(buf, length, "%s%s%s\n", ibtrs_format_addr(&route.src, src),
					route.src.sa.sa_family ? "," : "",
					ibtrs_format_addr(&route.dst, dst));
	return length;
}

static struct attribute *peer_attrs[] = {
	IBTRS_FILE_RO(local_addr),
	IBTRS_FILE_RO(paths),
	IBTRS_FILE_RO(peer_addr),
	IBTRS_FILE_RO(role),
	IBTRS_FILE_RO(session),
	IBTRS_FILE_RO(state),
	NULL
};
ATTRIBUTE_GROUPS(peer);

static const struct kobj_type peer_type = {
	.release = irds_peer_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = peer_groups,
};

/* After an error its kobject must still be put. */
int irds_sysfs_add_peer(struct irds_peer *peer)
{
	char local[IBTRS_ADDR_TEXT_SIZE], remote[IBTRS_ADDR_TEXT_SIZE];

	return kobject_init_and_add(&peer->kobj, &peer_type, peers_dir, "%s@%s",
				    irds_addr_format(&peer->pair.local, local),
				    irds_addr_format(&peer->pair.remote, remote));
}

static int parse_addr(const char *what, const char *text, struct irds_addr *addr)
{
	struct irds_endpoint endpoint;
	struct ibtrs_route route;
	int err = strpbrk(text, ",@") ? 0 : ibtrs_parse_route(text, &route);

	if (err)
		return err;
	if (strpbrk(text, ",@") || irds_endpoint_parse(&route.dst, sizeof(route.dst), &endpoint))
		return ibtrs_refuse(-EINVAL,
				    "%s: \"%.80s\" is not one host's IP address, with its zone if it is link-local",
				    what, text);
	*addr = endpoint.addr;
	return 0;
}

static int parse_local(char *value, void *result)
{
	return parse_addr("local", value, &((struct path_options *)result)->pair.local);
}

static int parse_peer(char *value, void *result)
{
	return parse_addr("peer", value, &((struct path_options *)result)->pair.remote);
}

static int parse_path(char *value, void *result)
{
	return ibtrs_parse_route(value, &((struct path_options *)result)->route);
}

static const struct ibtrs_option path_option_table[] = {
	{ .key = "local", .parse = parse_local, .required = true },
	{ .key = "peer", .parse = parse_peer, .required = true },
	{ .key = "path", .parse = parse_path, .required = true },
	{}
};

static const char *explain(int err)
{
	switch (err) {
	case -EEXIST:
		return "the peer has that path; another to its destination needs another source";
	case -ENOENT:
		return "the peer has no such further path";
	case -ENOSPC:
		return "the peer has its 16 paths, or max_peers is reached";
	default:
		return "out of memory";
	}
}

static int change_path(const char *file, char *text, bool add)
{
	struct path_options options = {};
	int err = ibtrs_parse_options(file, text, path_option_table, PATH_USAGE, &options);

	if (err)
		return err;
	if (!irds_pair_is_sound(&options.pair))
		return ibtrs_refuse(-EINVAL,
				    "%s: local and peer must be two addresses of one family, and neither a loopback",
				    file);
	err = irds_change_route(&options.pair, &options.route, add);
	return err ? ibtrs_refuse(err, "%s: %s", file, explain(err)) : 0;
}

static int add_path_take(struct kobject *kobj, char *text)
{
	return change_path("add_path", text, true);
}

static int remove_path_take(struct kobject *kobj, char *text)
{
	return change_path("remove_path", text, false);
}

IBTRS_SHOW(add_path, "Usage: echo " PATH_USAGE " > add_path")
IBTRS_STORE_TEXT(add_path)
IBTRS_SHOW(remove_path, "Usage: echo " PATH_USAGE " > remove_path")
IBTRS_STORE_TEXT(remove_path)

static ssize_t counters_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	enum irds_counter counter;
	int length = 0;

	for (counter = 0; counter < IRDS_NR_COUNTERS; counter++)
		length += sysfs_emit_at(buf, length, "%s %llu\n", irds_counter_names[counter],
					irds_counter_sum(irds_init_net, counter));
	return length;
}

static struct attribute *root_attrs[] = {
	IBTRS_FILE_RW(add_path),
	IBTRS_FILE_RO(counters),
	IBTRS_FILE_RW(remove_path),
	NULL
};

static const struct attribute_group root_group = {
	.attrs = root_attrs,
};

int irds_sysfs_init(void)
{
	root = kobject_create_and_add("ibtrs_rds", kernel_kobj);
	if (!root)
		return -ENOMEM;
	peers_dir = kobject_create_and_add("peers", root);
	if (peers_dir && !sysfs_create_group(root, &root_group))
		return 0;
	irds_sysfs_exit();
	return -ENOMEM;
}

/* Afterwards no operator adds a peer. */
void irds_sysfs_stop(void)
{
	sysfs_remove_group(root, &root_group);
}

void irds_sysfs_exit(void)
{
	kobject_put(peers_dir);
	kobject_put(root);
}
