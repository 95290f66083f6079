// SPDX-License-Identifier: GPL-2.0
/* /sys/kernel/ibtrs_core/private_keys, which can only be written, and public_keys. */
#define pr_fmt(fmt) "ibtrs: " fmt

#include <crypto/curve25519.h>
#include <linux/export.h>
#include <linux/mutex.h>

#include <ibtrs/text.h>

#include "compat/kernel.h"
#include "host_keys.h"
#include "noise.h"
#include "transport/common/refusal.h"

static DEFINE_SPINLOCK(keys_lock);
static struct ibtrs_key_pair keys[IBTRS_MAX_HOST_KEYS];
static unsigned int nr_keys;

/* It keeps the algorithms' modules loaded, so that no reconnect has to wait for modprobe. */
static DEFINE_MUTEX(algorithms_mutex);
static struct ibtrs_noise *algorithms;

bool ibtrs_host_has_key(void)
{
	return READ_ONCE(nr_keys);
}
EXPORT_SYMBOL_NS_GPL(ibtrs_host_has_key, IBTRS_NAMESPACE);

/* The caller must wipe its copy. */
bool ibtrs_get_host_key(unsigned int index, struct ibtrs_key_pair *pair)
{
	bool exists;

	spin_lock(&keys_lock);
	exists = index < nr_keys;
	if (exists)
		*pair = keys[index];
	spin_unlock(&keys_lock);
	return exists;
}

static int load_algorithms(void)
{
	struct ibtrs_noise *noise;

	mutex_lock(&algorithms_mutex);
	noise = algorithms ?: ibtrs_noise_new();
	if (!IS_ERR(noise))
		algorithms = noise;
	mutex_unlock(&algorithms_mutex);
	if (IS_ERR(noise))
		return ibtrs_refuse(PTR_ERR(noise),
				    "private_keys: cannot load gcm(aes) and hmac(sha256): %pe",
				    noise);
	return 0;
}

static int replace_keys(const u8 *private, size_t size)
{
	struct ibtrs_key_pair new[IBTRS_MAX_HOST_KEYS] = {};
	unsigned int i, count = size / IBTRS_KEY_SIZE;
	int err = load_algorithms();

	for (i = 0; !err && i < count; i++) {
		memcpy(new[i].private, private + i * IBTRS_KEY_SIZE, IBTRS_KEY_SIZE);
		if (!curve25519_generate_public(new[i].public.bytes, new[i].private))
			err = ibtrs_refuse(-EINVAL, "private_keys: a key is all zeroes");
	}
	if (!err) {
		spin_lock(&keys_lock);
		memcpy(keys, new, sizeof(keys));
		WRITE_ONCE(nr_keys, count);
		spin_unlock(&keys_lock);
	}
	memzero_explicit(new, sizeof(new));
	return err;
}

/* Binary, because only such a file's buffer may be wiped. */
static ssize_t private_keys_write(struct file *file, struct kobject *kobj,
				  IBTRS_BIN_CONST struct bin_attribute *attribute, char *buf,
				  loff_t offset, size_t count)
{
	int err;

	if (offset || count % IBTRS_KEY_SIZE || count > IBTRS_MAX_HOST_KEYS * IBTRS_KEY_SIZE)
		err = ibtrs_refuse(-EINVAL,
				   "private_keys: write one or two keys of 32 bytes at once, as \"ibtrsctl key show\" does");
	else
		err = replace_keys(buf, count);
	memzero_explicit(buf, count);
	return err ?: count;
}
static BIN_ATTR_WO(private_keys, 0);

static ssize_t public_keys_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	unsigned int i;
	int length = 0;

	spin_lock(&keys_lock);
	for (i = 0; i < nr_keys; i++)
		length += sysfs_emit_at(buf, length, "%s" IBTRS_KEY_FMT, i ? "," : "",
					keys[i].public.bytes);
	spin_unlock(&keys_lock);
	return length + sysfs_emit_at(buf, length, "\n");
}

static struct attribute *key_attrs[] = { IBTRS_FILE_RO(public_keys), NULL };
static IBTRS_BIN_ENTRY key_binary_attrs[] = { &bin_attr_private_keys, NULL };

static const struct attribute_group key_group = {
	.attrs = key_attrs,
	.bin_attrs = key_binary_attrs,
};

int ibtrs_host_keys_module_init(void)
{
	return sysfs_create_group(ibtrs_core_dir, &key_group);
}

void ibtrs_host_keys_module_exit(void)
{
	sysfs_remove_group(ibtrs_core_dir, &key_group);
	ibtrs_noise_free(algorithms);
	memzero_explicit(keys, sizeof(keys));
}
