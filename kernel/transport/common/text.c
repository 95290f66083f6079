// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) "ibtrs: " fmt

#include <linux/ctype.h>
#include <linux/export.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include <ibtrs/common.h>
#include <ibtrs/text.h>

static bool is_printable(char c)
{
	return c >= ' ' && c <= '~';
}

/**
 * ibtrs_copy_text() - copy what was written to a file, without surrounding blanks
 * @file: its name, for the log
 * @buf: what was written
 * @count: how many bytes
 *
 * Return: printable ASCII to kfree(), with every kind of blank turned into a space, or ERR_PTR().
 */
char *ibtrs_copy_text(const char *file, const char *buf, size_t count)
{
	char *text;
	size_t i;

	/* sysfs cuts a longer write short, and half a command must not run. */
	if (count >= PAGE_SIZE)
		return ERR_PTR(ibtrs_refuse(-E2BIG, "%s: a write must be shorter than %lu bytes",
					    file, PAGE_SIZE));
	for (i = 0; i < count; i++) {
		if (!is_printable(buf[i]) && !(isascii(buf[i]) && isspace(buf[i])))
			return ERR_PTR(ibtrs_refuse(-EINVAL,
						    "%s: byte %zu is 0x%02x; use printable ASCII",
						    file, i + 1, (u8)buf[i]));
	}

	for (; count && isspace(*buf); count--)
		buf++;
	while (count && isspace(buf[count - 1]))
		count--;
	text = kmemdup_nul(buf, count, GFP_KERNEL);
	if (!text)
		return ERR_PTR(ibtrs_refuse(-ENOMEM, "%s: out of memory", file));
	for (i = 0; i < count; i++) {
		if (isspace(text[i]))
			text[i] = ' ';
	}
	return text;
}
EXPORT_SYMBOL_GPL(ibtrs_copy_text);

/**
 * ibtrs_store_text() - pass what was written to a file on, as ibtrs_copy_text() makes it
 * @kobj: the file's folder
 * @attribute: the file
 * @buf: what was written
 * @count: how many bytes
 * @take: may change the text, and logs its own refusal
 *
 * Return: @count or a negative errno.
 */
ssize_t ibtrs_store_text(struct kobject *kobj, const struct kobj_attribute *attribute,
			 const char *buf, size_t count, int (*take)(struct kobject *, char *))
{
	char *text = ibtrs_copy_text(attribute->attr.name, buf, count);
	int err;

	if (IS_ERR(text))
		return PTR_ERR(text);
	err = take(kobj, text);
	kfree(text);
	return err ?: count;
}
EXPORT_SYMBOL_GPL(ibtrs_store_text);

/**
 * ibtrs_parse_options() - parse key=value words in any order
 * @file: the file they were written to, for the log
 * @text: from ibtrs_copy_text(). It is cut up in place.
 * @options: the keys that are accepted
 * @usage: what to show with a refusal
 * @result: passed to each option's parser
 *
 * Return: 0 or a negative errno.
 */
int ibtrs_parse_options(const char *file, char *text, const struct ibtrs_option *options,
			const char *usage, void *result)
{
	unsigned long seen = 0;
	unsigned int i;
	char *value;
	int err;

	while ((value = strsep(&text, " "))) {
		const char *key;

		if (!*value)
			continue;
		key = strsep(&value, "=");
		for (i = 0; options[i].key && strcmp(options[i].key, key); i++)
			;
		if (!options[i].key)
			return ibtrs_refuse(-EINVAL, "%s: unknown option \"%.64s\"; use %s", file,
					    key, usage);
		if (!value || !*value)
			return ibtrs_refuse(-EINVAL, "%s: %s has no value; use %s", file, key,
					    usage);
		if (__test_and_set_bit(i, &seen) && !options[i].repeats)
			return ibtrs_refuse(-EINVAL, "%s: %s is given twice; use %s", file, key,
					    usage);
		err = options[i].parse(value, result);
		if (err)
			return err;
	}

	for (i = 0; options[i].key; i++) {
		if (options[i].required && !test_bit(i, &seen))
			return ibtrs_refuse(-EINVAL, "%s: %s is missing; use %s", file,
					    options[i].key, usage);
	}
	return 0;
}
EXPORT_SYMBOL_GPL(ibtrs_parse_options);

/**
 * ibtrs_parse_int() - parse a decimal number within a range
 * @what: its name, for the log
 * @text: printable text
 * @min: the least value accepted
 * @max: the greatest
 * @value: set on success only
 *
 * Return: 0, -EINVAL or -ERANGE.
 */
int ibtrs_parse_int(const char *what, const char *text, int min, int max, int *value)
{
	int parsed;
	int err = kstrtoint(text, 10, &parsed);

	if (!err && (parsed < min || parsed > max))
		err = -ERANGE;
	if (err)
		return ibtrs_refuse(err, "%s: \"%.64s\" is not a whole number from %d to %d", what,
				    text, min, max);
	*value = parsed;
	return 0;
}
EXPORT_SYMBOL_GPL(ibtrs_parse_int);

/**
 * ibtrs_parse_switch() - parse "1" or "0"
 * @what: its name, for the log
 * @text: printable text
 * @on: which it was
 *
 * Return: 0 or -EINVAL.
 */
int ibtrs_parse_switch(const char *what, const char *text, bool *on)
{
	*on = !strcmp(text, "1");
	if (!*on && strcmp(text, "0"))
		return ibtrs_refuse(-EINVAL, "%s: \"%.64s\" means nothing here; use 1 or 0", what,
				    text);
	return 0;
}
EXPORT_SYMBOL_GPL(ibtrs_parse_switch);

/**
 * ibtrs_name_valid() - whether text may name a session or an export
 * @name: the text
 *
 * Return: true if it follows IBTRS_NAME_RULE.
 */
bool ibtrs_name_valid(const char *name)
{
	size_t i;

	for (i = 0; name[i]; i++) {
		if (!isascii(name[i]) || !(isalnum(name[i]) || (i && strchr("_.:@-", name[i]))))
			return false;
	}
	return i && i < IBTRS_NAME_SIZE;
}
EXPORT_SYMBOL_GPL(ibtrs_name_valid);

/**
 * ibtrs_parse_name() - take the name of a session or an export
 * @what: which of them, for the log
 * @text: printable text
 * @name: IBTRS_NAME_SIZE bytes for the result
 *
 * Return: 0 or -EINVAL.
 */
int ibtrs_parse_name(const char *what, const char *text, char *name)
{
	if (!ibtrs_name_valid(text))
		return ibtrs_refuse(-EINVAL, "%s: \"%.80s\" is not a name; use " IBTRS_NAME_RULE,
				    what, text);
	strscpy(name, text, IBTRS_NAME_SIZE);
	return 0;
}
EXPORT_SYMBOL_GPL(ibtrs_parse_name);

/**
 * ibtrs_store_int() - parse a write of one number
 * @file: the file's name, for the log
 * @buf: what was written
 * @count: how many bytes
 * @min: the least value accepted
 * @max: the greatest
 * @value: set on success only
 *
 * Return: 0 or a negative errno.
 */
int ibtrs_store_int(const char *file, const char *buf, size_t count, int min, int max, int *value)
{
	char *text = ibtrs_copy_text(file, buf, count);
	int err;

	if (IS_ERR(text))
		return PTR_ERR(text);
	err = ibtrs_parse_int(file, text, min, max, value);
	kfree(text);
	return err;
}
EXPORT_SYMBOL_GPL(ibtrs_store_int);

/**
 * ibtrs_store_trigger() - parse a write of "1", which starts an action
 * @file: the file's name, for the log
 * @buf: what was written
 * @count: how many bytes
 * @force: if not NULL, "force" is accepted too, and this tells which it was
 *
 * Return: 0 or a negative errno.
 */
int ibtrs_store_trigger(const char *file, const char *buf, size_t count, bool *force)
{
	char *text = ibtrs_copy_text(file, buf, count);
	int err = 0;

	if (IS_ERR(text))
		return PTR_ERR(text);
	if (force)
		*force = !strcmp(text, "force");
	if (strcmp(text, "1") && !(force && *force))
		err = ibtrs_refuse(-EINVAL, "%s: \"%.64s\" means nothing here; write 1%s", file,
				   text, force ? " or force" : "");
	kfree(text);
	return err;
}
EXPORT_SYMBOL_GPL(ibtrs_store_trigger);

/**
 * ibtrs_show_trigger() - show the usage line of a file that starts an action
 * @kobj: its folder
 * @attribute: the file
 * @buf: the page to fill
 *
 * Return: the line's length.
 */
ssize_t ibtrs_show_trigger(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return sysfs_emit(buf, "Usage: echo 1 > %s\n", attribute->attr.name);
}
EXPORT_SYMBOL_GPL(ibtrs_show_trigger);

/**
 * ibtrs_store_switch() - parse a write of "1" or "0"
 * @file: the file's name, for the log
 * @buf: what was written
 * @count: how many bytes
 * @on: which it was
 *
 * Return: 0 or a negative errno.
 */
int ibtrs_store_switch(const char *file, const char *buf, size_t count, bool *on)
{
	char *text = ibtrs_copy_text(file, buf, count);
	int err = PTR_ERR_OR_ZERO(text);

	if (!err) {
		err = ibtrs_parse_switch(file, text, on);
		kfree(text);
	}
	return err;
}
EXPORT_SYMBOL_GPL(ibtrs_store_switch);

/**
 * ibtrs_make_printable() - make a peer's text safe for sysfs and the log
 * @text: each byte that is not printable ASCII becomes a question mark
 */
void ibtrs_make_printable(char *text)
{
	for (; *text; text++) {
		if (!is_printable(*text))
			*text = '?';
	}
}
EXPORT_SYMBOL_GPL(ibtrs_make_printable);

static int param_set(const char *text, const struct kernel_param *kp)
{
	struct ibtrs_param *param = kp->arg;
	int value;
	int err = ibtrs_store_int(kp->name, text, strlen(text), param->min, param->max, &value);

	if (!err)
		param->value = value;
	return err;
}

static int param_get(char *buf, const struct kernel_param *kp)
{
	const struct ibtrs_param *param = kp->arg;

	return sysfs_emit(buf, "%u\n", param->value);
}

const struct kernel_param_ops ibtrs_param_ops = {
	.set = param_set,
	.get = param_get,
};
EXPORT_SYMBOL_GPL(ibtrs_param_ops);
