// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) "ibtrs: " fmt

#include <linux/export.h>
#include <linux/slab.h>

#include <ibtrs/allow.h>
#include <ibtrs/text.h>

/**
 * ibtrs_allow_parse() - parse "any", or prefixes with commas between them
 * @text: printable text, which is overwritten
 *
 * Return: a list for kfree(), or ERR_PTR() after logging why.
 */
struct ibtrs_allow *ibtrs_allow_parse(char *text)
{
	bool any = !strcmp(text, "any");
	unsigned int i, count = !any;
	struct ibtrs_allow *allow;
	int err = 0;

	for (i = 0; text[i]; i++)
		count += text[i] == ',';
	if (count > IBTRS_MAX_ALLOWED)
		return ERR_PTR(ibtrs_refuse(-ENOSPC,
					    "allow: %u prefixes are too many; give up to %d",
					    count, IBTRS_MAX_ALLOWED));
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
EXPORT_SYMBOL_GPL(ibtrs_allow_parse);

/**
 * ibtrs_allow_show() - write a list as a line that ibtrs_allow_parse() takes
 * @allow: the list
 * @buf: a sysfs file's page
 *
 * Return: the line's length.
 */
int ibtrs_allow_show(const struct ibtrs_allow *allow, char *buf)
{
	char text[IBTRS_ADDR_TEXT_SIZE];
	unsigned int i;
	int length = 0;

	for (i = 0; i < allow->count; i++)
		length += sysfs_emit_at(buf, length, "%s%s", i ? "," : "",
					ibtrs_format_prefix(&allow->prefixes[i], text));
	return length + sysfs_emit_at(buf, length, "%s\n", allow->any ? "any" : "");
}
EXPORT_SYMBOL_GPL(ibtrs_allow_show);

/**
 * ibtrs_allow_contains() - whether a list allows an address
 * @allow: the list
 * @addr: the address
 *
 * Return: true if it does.
 */
bool ibtrs_allow_contains(const struct ibtrs_allow *allow, const union ibtrs_addr *addr)
{
	unsigned int i;

	for (i = 0; i < allow->count; i++) {
		if (ibtrs_prefix_contains(&allow->prefixes[i], addr))
			return true;
	}
	return allow->any;
}
EXPORT_SYMBOL_GPL(ibtrs_allow_contains);
