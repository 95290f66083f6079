// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibtrs_client/<session>/paths/<path>/ */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "link.h"
#include "path.h"
#include "stats.h"

static struct ibtrs_clt_path_report report_of(struct kobject *kobj)
{
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	struct ibtrs_clt_path_report report;

	spin_lock_bh(&path->session->lock);
	report = path->report;
	spin_unlock_bh(&path->session->lock);
	return report;
}

static ssize_t state_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	bool connected = ibtrs_clt_path_connected(ibtrs_clt_path_of(kobj));

	return sysfs_emit(buf, "%s\n", connected ? "connected" : "disconnected");
}

static ssize_t detail_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	enum ibtrs_clt_path_state state = READ_ONCE(ibtrs_clt_path_of(kobj)->state);
	struct ibtrs_clt_path_report report = report_of(kobj);

	return sysfs_emit(buf, "%s%s%s\n", ibtrs_clt_path_state_name(state),
			  report.error ? ": " : "", report.reason);
}

static ssize_t standby_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	enum ibtrs_clt_standby standby = READ_ONCE(ibtrs_clt_path_of(kobj)->standby);

	return sysfs_emit(buf, "%s%s%s\n", ibtrs_clt_standby_name(standby), standby ? ": " : "",
			  ibtrs_clt_standby_why(standby));
}

static ssize_t spec_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct ibtrs_route route = ibtrs_clt_path_route(ibtrs_clt_path_of(kobj));
	char src[IBTRS_ADDR_TEXT_SIZE], dst[IBTRS_ADDR_TEXT_SIZE];

	ibtrs_format_addr(&route.src, src);
	return sysfs_emit(buf, "%s%s%s\n", src, *src ? "," : "",
			  ibtrs_format_addr(&route.dst, dst));
}

IBTRS_SHOW(priority, "%u", READ_ONCE(ibtrs_clt_path_of(kobj)->priority))

static ssize_t priority_store(struct kobject *kobj, struct kobj_attribute *attribute,
			      const char *buf, size_t count)
{
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	int priority;
	int err = ibtrs_store_int(attribute->attr.name, buf, count, 0, U8_MAX, &priority);

	if (err)
		return err;
	WRITE_ONCE(path->priority, priority);
	ibtrs_clt_path_kick(path);
	flush_work(&path->work);
	return count;
}

IBTRS_SHOW(set_source, "Usage: echo [<source>,]<destination> > set_source")

static int set_source_take(struct kobject *kobj, char *text)
{
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	struct ibtrs_route route;
	int err = ibtrs_parse_route(text, &route);

	if (err)
		return err;
	if (!ibtrs_addr_equal(&route.dst, &path->route.dst))
		return ibtrs_refuse(-EINVAL, "set_source: path %s has another destination than %s",
				    ibtrs_clt_path_name(path), text);
	if (ibtrs_clt_path_set_source(path, &route.src))
		return ibtrs_refuse(-EEXIST, "set_source: another path of %s is already %s",
				    ibtrs_clt_name(path->session), text);
	return 0;
}

IBTRS_STORE_TEXT(set_source)

static ssize_t src_addr_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct ibtrs_clt_path_report report = report_of(kobj);
	char text[IBTRS_ADDR_TEXT_SIZE];

	return sysfs_emit(buf, "%s\n", ibtrs_format_addr(&report.src, text));
}

static ssize_t dst_addr_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	char text[IBTRS_ADDR_TEXT_SIZE];

	return sysfs_emit(buf, "%s\n", ibtrs_format_addr(&path->route.dst, text));
}

static ssize_t hca_name_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct ibtrs_clt_path_report report = report_of(kobj);

	return sysfs_emit(buf, "%s\n", report.hca_name);
}

static ssize_t hca_port_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	u32 port = report_of(kobj).hca_port;

	return port ? sysfs_emit(buf, "%u\n", port) : sysfs_emit(buf, "\n");
}

static ssize_t rtt_us_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	struct ibtrs_clt_link *link;
	u32 rtt_us;

	rcu_read_lock();
	link = ibtrs_clt_link_at(path->session, path->index);
	rtt_us = link ? READ_ONCE(link->base.rtt_us) : IBTRS_RTT_UNKNOWN;
	rcu_read_unlock();
	return sysfs_emit(buf, "%u\n", rtt_us == IBTRS_RTT_UNKNOWN ? 0 : rtt_us);
}

static ssize_t connections_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	unsigned int connections = 0;
	struct ibtrs_clt_link *link;

	rcu_read_lock();
	link = ibtrs_clt_link_at(path->session, path->index);
	for (; link; link = ibtrs_clt_extension_of(link))
		connections += link->base.nr_conns;
	rcu_read_unlock();
	return sysfs_emit(buf, "%u\n", connections);
}

/* Returns when the old link is gone, so that the state read next is no longer the old one. */
static ssize_t give_order(struct kobject *kobj, struct kobj_attribute *attribute, const char *buf,
			  size_t count, enum ibtrs_clt_path_event order)
{
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, NULL);

	if (err)
		return err;
	ibtrs_clt_path_order(path, order);
	flush_work(&path->work);
	return count;
}

static ssize_t disconnect_store(struct kobject *kobj, struct kobj_attribute *attribute,
				const char *buf, size_t count)
{
	return give_order(kobj, attribute, buf, count, IBTRS_CLT_ORDER_DISCONNECT);
}

static ssize_t reconnect_store(struct kobject *kobj, struct kobj_attribute *attribute,
			       const char *buf, size_t count)
{
	return give_order(kobj, attribute, buf, count, IBTRS_CLT_ORDER_RECONNECT);
}

static ssize_t remove_path_store(struct kobject *kobj, struct kobj_attribute *attribute,
				 const char *buf, size_t count)
{
	struct ibtrs_clt_path *path = ibtrs_clt_path_of(kobj);
	int err = ibtrs_store_trigger(attribute->attr.name, buf, count, NULL);

	if (err)
		return err;
	/* The claim keeps the path and its session. Once they go, only this keeps the code. */
	if (ibtrs_clt_path_claim(path)) {
		__module_get(THIS_MODULE);
		sysfs_remove_file_self(kobj, &attribute->attr);
		ibtrs_clt_path_remove(path);
		module_put(THIS_MODULE);
	}
	return count;
}

static struct attribute *path_attrs[] = {
	IBTRS_FILE_RO(connections),
	IBTRS_FILE_RO(detail),
	IBTRS_FILE_TRIGGER(disconnect),
	IBTRS_FILE_RO(dst_addr),
	IBTRS_FILE_RO(hca_name),
	IBTRS_FILE_RO(hca_port),
	IBTRS_FILE_RW(priority),
	IBTRS_FILE_TRIGGER(reconnect),
	IBTRS_FILE_TRIGGER(remove_path),
	IBTRS_FILE_RO(rtt_us),
	IBTRS_FILE_RW(set_source),
	IBTRS_FILE_RO(spec),
	IBTRS_FILE_RO(src_addr),
	IBTRS_FILE_RO(standby),
	IBTRS_FILE_RO(state),
	NULL
};

static const struct attribute_group path_group = { .attrs = path_attrs };
static const struct attribute_group *path_groups[] = { &path_group, &ibtrs_clt_stats_group, NULL };

const struct kobj_type ibtrs_clt_path_type = {
	.release = ibtrs_clt_path_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = path_groups,
};
