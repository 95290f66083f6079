// SPDX-License-Identifier: GPL-2.0
/* An export's list of the source addresses that may use it. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/slab.h>

#include "export.h"

/* Takes "any" or prefixes with commas between them, and logs its own refusal. */
struct ibnbd_allow *ibnbd_allow_parse(char *text)
{
	bool any = !strcmp(text, "any");
	unsigned int i, count = !any;
	struct ibnbd_allow *allow;
	int err = 0;

	for (i = 0; text[i]; i++)
		count += text[i] == ',';
	if (count > IBNBD_MAX_ALLOWED)
		return ERR_PTR(ibtrs_refuse(-ENOSPC,
					    "allow: %u prefixes are too many; give up to %d",
					    count, IBNBD_MAX_ALLOWED));
	allow = kzalloc(struct_size(allow, prefixes, count), GFP_KERNEL);
	if (!allow)
		return ERR_PTR(ibtrs_refuse(-ENOMEM, "allow: out of memory"));

	allow->any = any;
	allow->count = count;
	for (i = 0; !err && i < count; i++)
		err = ibtrs_parse_prefix(strim(strsep(&text, ",")), &allow->prefixes[i]);
	if (err) {
		kfree(allow);
		return ERR_PTR(err);
	}
	return allow;
}

int ibnbd_allow_show(const struct ibnbd_allow *allow, char *buf)
{
	char text[IBTRS_ADDR_TEXT_SIZE];
	unsigned int i;
	int length = 0;

	for (i = 0; i < allow->count; i++)
		length += sysfs_emit_at(buf, length, "%s%s", i ? "," : "",
					ibtrs_format_prefix(&allow->prefixes[i], text));
	return length + sysfs_emit_at(buf, length, "%s\n", allow->any ? "any" : "");
}

bool ibnbd_allows(const union ibtrs_addr *src, const void *export)
{
	const struct ibnbd_allow *allow = ((const struct ibnbd_export *)export)->allow;
	unsigned int i;

	lockdep_assert_held(&ibnbd_srv_mutex);
	for (i = 0; i < allow->count; i++) {
		if (ibtrs_prefix_contains(&allow->prefixes[i], src))
			return true;
	}
	return allow->any;
}
