// SPDX-License-Identifier: GPL-2.0
/* Public keys and levels of protection as text. */
#define pr_fmt(fmt) "ibtrs: " fmt

#include <linux/export.h>
#include <linux/slab.h>

#include <ibtrs/keys.h>
#include <ibtrs/text.h>

#include "compat/kernel.h"

static const char *const protection_names[IBTRS_NR_PROTECTIONS] = {
	[IBTRS_PROTECT_NONE]		= "none",
	[IBTRS_PROTECT_CHECKSUM]	= "checksum",
	[IBTRS_PROTECT_ENCRYPT]		= "encrypt",
};

/**
 * ibtrs_parse_key() - parse a public key
 * @what: its name, for the log
 * @text: 64 hexadecimal digits. It is never logged, since it may be a private key by mistake.
 * @key: the result
 *
 * Return: 0, or -EINVAL after logging why.
 */
int ibtrs_parse_key(const char *what, const char *text, struct ibtrs_key *key)
{
	if (strlen(text) != 2 * IBTRS_KEY_SIZE || hex2bin(key->bytes, text, IBTRS_KEY_SIZE))
		return ibtrs_refuse(-EINVAL,
				    "%s: that is no key; give the 64 hexadecimal digits of \"ibtrsctl key show\"",
				    what);
	return 0;
}
EXPORT_SYMBOL_GPL(ibtrs_parse_key);

/**
 * ibtrs_key_list_parse() - parse keys with commas between them, "nobody" or "none"
 * @what: its name, for the log
 * @text: printable text, which is overwritten
 *
 * Return: a list for kfree(), which is empty for nobody, NULL for none, or ERR_PTR() after
 * logging why.
 */
struct ibtrs_key_list *ibtrs_key_list_parse(const char *what, char *text)
{
	struct ibtrs_key_list *list;
	unsigned int i, count = !!strcmp(text, "nobody");
	int err = 0;

	if (!strcmp(text, "none"))
		return NULL;
	for (i = 0; text[i]; i++)
		count += text[i] == ',';
	if (count > IBTRS_MAX_KEYS)
		return ERR_PTR(ibtrs_refuse(-ENOSPC, "%s: %u keys are too many; give up to %d",
					    what, count, IBTRS_MAX_KEYS));
	list = kzalloc(struct_size(list, keys, count), GFP_KERNEL);
	if (!list)
		return ERR_PTR(ibtrs_refuse(-ENOMEM, "%s: out of memory", what));

	list->count = count;
	for (i = 0; !err && i < count; i++)
		err = ibtrs_parse_key(what, strim(strsep(&text, ",")), &list->keys[i]);
	if (err) {
		kfree(list);
		return ERR_PTR(err);
	}
	return list;
}
EXPORT_SYMBOL_GPL(ibtrs_key_list_parse);

/**
 * ibtrs_key_list_show() - write a list as a line that ibtrs_key_list_parse() takes
 * @list: the list, or NULL for an empty line
 * @buf: a sysfs file's page
 *
 * Return: the line's length.
 */
int ibtrs_key_list_show(const struct ibtrs_key_list *list, char *buf)
{
	unsigned int i;
	int length = 0;

	for (i = 0; list && i < list->count; i++)
		length += sysfs_emit_at(buf, length, "%s" IBTRS_KEY_FMT, i ? "," : "",
					list->keys[i].bytes);
	return length + sysfs_emit_at(buf, length, "%s\n", list && !list->count ? "nobody" : "");
}
EXPORT_SYMBOL_GPL(ibtrs_key_list_show);

/**
 * ibtrs_key_list_contains() - whether a list has a key
 * @list: the list
 * @key: the key
 *
 * Return: true if it has.
 */
bool ibtrs_key_list_contains(const struct ibtrs_key_list *list, const struct ibtrs_key *key)
{
	unsigned int i;

	for (i = 0; i < list->count; i++) {
		if (ibtrs_key_equal(&list->keys[i], key))
			return true;
	}
	return false;
}
EXPORT_SYMBOL_GPL(ibtrs_key_list_contains);

/**
 * ibtrs_parse_protection() - parse the name of a level
 * @what: the setting's name, for the log
 * @text: printable text
 * @level: set on success only
 *
 * Return: 0, or -EINVAL after logging why.
 */
int ibtrs_parse_protection(const char *what, const char *text, enum ibtrs_protection *level)
{
	int found = match_string(protection_names, IBTRS_NR_PROTECTIONS, text);

	if (found < 0)
		return ibtrs_refuse(-EINVAL,
				    "%s: \"%.64s\" means nothing here; use encrypt, checksum or none",
				    what, text);
	*level = found;
	return 0;
}
EXPORT_SYMBOL_GPL(ibtrs_parse_protection);

/**
 * ibtrs_protection_name() - get the name of a level
 * @level: the level
 *
 * Return: what ibtrs_parse_protection() takes.
 */
const char *ibtrs_protection_name(enum ibtrs_protection level)
{
	return protection_names[level];
}
EXPORT_SYMBOL_GPL(ibtrs_protection_name);
