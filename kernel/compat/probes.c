// SPDX-License-Identifier: GPL-2.0
/*
 * Questions for the kernel's headers. Distributions backport so much that a version says little.
 *
 * Kbuild compiles this file once for each PROBE_<name>. Where that succeeds, compat/probed.h
 * defines IBTRS_HAVE_<name>. Nothing here is linked.
 */
#include <linux/blk-mq.h>
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/net.h>
#include <linux/pr.h>
#include <linux/skbuff.h>

#ifdef PROBE_HEX_HEADER
#include <linux/hex.h>
#endif

#define ASSERT_TYPE(callback, type) static_assert(__same_type(callback, (type)NULL))

static inline void probe(const struct kset_uevent_ops *uevents, const struct bin_attribute *binary,
			 const struct module_attribute *of_module)
{
#ifdef PROBE_CONST_UEVENT_KOBJECT
	ASSERT_TYPE(uevents->uevent, int (*)(const struct kobject *, struct kobj_uevent_env *));
#endif
#ifdef PROBE_CONST_BIN_ATTRIBUTE
	ASSERT_TYPE(binary->read,
		    ssize_t (*)(struct file *, struct kobject *, const struct bin_attribute *,
				char *, loff_t, size_t));
#endif
#ifdef PROBE_CONST_MODULE_ATTRIBUTE
	ASSERT_TYPE(of_module->show,
		    ssize_t (*)(const struct module_attribute *, struct module_kobject *, char *));
#endif
#ifdef PROBE_UNQUOTED_NAMESPACE
	MODULE_IMPORT_NS(IBTRS_PRIVATE);
#endif
#ifdef PROBE_SOCKADDR_UNSIZED
	(void)sizeof(struct sockaddr_unsized);
#endif
#ifdef PROBE_UBUF_OPS
	(void)sizeof(struct ubuf_info_ops);
#endif
#ifdef PROBE_TIMER_DELETE_SYNC
	(void)timer_delete_sync;
#endif
#ifdef PROBE_HRTIMER_SETUP
	(void)hrtimer_setup;
#endif
#ifdef PROBE_WQ_PERCPU
	(void)WQ_PERCPU;
#endif
#ifdef PROBE_BLK_MODE
	(void)sizeof(blk_mode_t);
#endif
#ifdef PROBE_BDEV_HANDLE
	(void)bdev_open_by_path;
#endif
#ifdef PROBE_BDEV_FILE
	(void)bdev_fput;
#endif
#ifdef PROBE_BDEV_ROT
	(void)bdev_rot;
#endif
#ifdef PROBE_DISK_WITH_LIMITS
	blk_mq_alloc_disk(NULL, NULL, NULL);
#endif
#ifdef PROBE_LIMITS_FEATURES
	(void)BLK_FEAT_WRITE_CACHE;
#endif
#ifdef PROBE_DISABLE_OPERATIONS
	(void)blk_queue_disable_write_zeroes;
#endif
#ifdef PROBE_SHOULD_MERGE
	(void)BLK_MQ_F_SHOULD_MERGE;
#endif
#ifdef PROBE_MAP_SG_WITH_QUEUE
	blk_rq_map_sg(NULL, NULL, NULL);
#endif
#ifdef PROBE_MAP_KERN_WITH_QUEUE
	blk_rq_map_kern(NULL, NULL, NULL, 0, 0);
#endif
#ifdef PROBE_PR_STATUS
	(void)PR_STS_PATH_FAILED;
#endif
#ifdef PROBE_PR_READ_KEYS
	(void)sizeof(struct pr_keys);
#endif
}
