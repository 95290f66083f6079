/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Parsing what users write to sysfs. Each parser logs one line when it refuses something, so its
 * caller only passes the error on.
 */
#ifndef IBTRS_TEXT_H
#define IBTRS_TEXT_H

#include <linux/kobject.h>
#include <linux/moduleparam.h>
#include <linux/printk.h>
#include <linux/types.h>

/* Log why a write is refused, keep that for the writer with @cause as a word, and give @err. */
#define ibtrs_refuse_as(err, cause, fmt, ...) ({					\
	int err_ = (err);							\
	ibtrs_note_refusal(err_, cause, pr_fmt(""), fmt, ##__VA_ARGS__);	\
	err_;									\
})
#define ibtrs_refuse(err, fmt, ...) ibtrs_refuse_as(err, "other", fmt, ##__VA_ARGS__)

#define IBTRS_NAME_RULE "1 to 63 of A-Za-z0-9_.:@- that start with a letter or digit"

/**
 * struct ibtrs_option - one key of a key=value list
 * @key: its name. An entry without one ends the table.
 * @required: refuse a list without it
 * @repeats: it may be given more than once
 * @parse: takes its value, which is printable and not empty, and logs its own refusal
 */
struct ibtrs_option {
	const char *key;
	bool required;
	bool repeats;
	int (*parse)(char *value, void *result);
};

/**
 * struct ibtrs_param - a module parameter with a range
 * @value: its default, then what the user gave
 * @min: the least value accepted
 * @max: the greatest
 */
struct ibtrs_param {
	unsigned int value;
	unsigned int min;
	unsigned int max;
};

extern const struct kernel_param_ops ibtrs_param_ops;

#define ibtrs_module_param(name, param) module_param_cb(name, &ibtrs_param_ops, &(param), 0444)

/* Define <name>_show(), which prints one line. Its arguments may use kobj. */
#define IBTRS_SHOW(name, format, ...)								\
static ssize_t name##_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)	\
{												\
	return sysfs_emit(buf, format "\n", ##__VA_ARGS__);					\
}

/* Define <name>_store(), which passes the text to <name>_take() as ibtrs_store_text() does. */
#define IBTRS_STORE_TEXT(name)									\
static ssize_t name##_store(struct kobject *kobj, struct kobj_attribute *attribute,		\
			    const char *buf, size_t count)					\
{												\
	return ibtrs_store_text(kobj, attribute, buf, count, name##_take);			\
}

/* Entries for a table of attributes, which use the functions <name>_show() and <name>_store(). */
#define IBTRS_FILE_RO(name)	(&(&(struct kobj_attribute)__ATTR_RO(name))->attr)
#define IBTRS_FILE_RW(name)	(&(&(struct kobj_attribute)__ATTR_RW(name))->attr)
#define IBTRS_FILE_TRIGGER(name) \
	(&(&(struct kobj_attribute)__ATTR(name, 0644, ibtrs_show_trigger, name##_store))->attr)

__printf(4, 5)
void ibtrs_note_refusal(int err, const char *cause, const char *speaker, const char *fmt, ...);
ssize_t ibtrs_show_trigger(struct kobject *kobj, struct kobj_attribute *attribute, char *buf);
char *ibtrs_copy_text(const char *file, const char *buf, size_t count);
ssize_t ibtrs_store_text(struct kobject *kobj, const struct kobj_attribute *attribute,
			 const char *buf, size_t count, int (*take)(struct kobject *, char *));
int ibtrs_parse_options(const char *file, char *text, const struct ibtrs_option *options,
			const char *usage, void *result);
int ibtrs_parse_int(const char *what, const char *text, int min, int max, int *value);
int ibtrs_parse_switch(const char *what, const char *text, bool *on);
int ibtrs_parse_name(const char *what, const char *text, char *name);
int ibtrs_store_int(const char *file, const char *buf, size_t count, int min, int max, int *value);
int ibtrs_store_trigger(const char *file, const char *buf, size_t count, bool *force);
int ibtrs_store_switch(const char *file, const char *buf, size_t count, bool *on);
bool ibtrs_name_valid(const char *name);
void ibtrs_make_printable(char *text);

#endif
