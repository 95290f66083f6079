// SPDX-License-Identifier: GPL-2.0
/*
 * A mapped device's persistent reservations, which its server keeps. Each call travels as a request
 * of the disk, and so waits for a path and fails over as I/O does.
 */
#include <linux/slab.h>

#include "device.h"

static_assert((int)IBNBD_PR_WRITE_EXCLUSIVE == PR_WRITE_EXCLUSIVE &&
	      (int)IBNBD_PR_EXCLUSIVE_ACCESS_ALL_REGS == PR_EXCLUSIVE_ACCESS_ALL_REGS);

/* What is negative was never tried, or was refused. Of a failed path, the outcome is unknown. */
static int result_of(int err)
{
	switch (err) {
	case 0:
	case -EINVAL:
	case -ENODEV:
	case -ENOMEM:
	case -ENOSPC:
	case -EOPNOTSUPP:
	case -EROFS:
		return err;
	case -EBADE:
		return PR_STS_RESERVATION_CONFLICT;
	case -EIO:
		return PR_STS_IOERR;
	default:
		return PR_STS_PATH_FAILED;
	}
}

static int execute(struct block_device *bdev, const struct ibnbd_pr_change *wish, void *answer)
{
	struct ibnbd_device *device = bdev->bd_disk->private_data;
	int err;

	if (mutex_lock_interruptible(&device->pr_mutex))
		return -EINTR;
	err = ibnbd_execute_pr(bdev->bd_disk, wish, answer);
	mutex_unlock(&device->pr_mutex);
	return result_of(err);
}

static int change(struct block_device *bdev, enum ibnbd_pr_action action, u32 type, u64 key,
		  u64 other_key)
{
	struct ibnbd_pr_change wish = { action, type, key, other_key };

	return type < IBNBD_NR_PR_TYPES ? execute(bdev, &wish, NULL) : -EINVAL;
}

static int ibnbd_pr_register(struct block_device *bdev, u64 old_key, u64 new_key, u32 flags)
{
	if (flags & ~PR_FL_IGNORE_KEY)
		return -EOPNOTSUPP;
	return change(bdev, flags ? IBNBD_PR_REGISTER_IGNORING_KEY : IBNBD_PR_REGISTER, 0, old_key,
		      new_key);
}

static int ibnbd_pr_reserve(struct block_device *bdev, u64 key, enum pr_type type, u32 flags)
{
	return flags ? -EOPNOTSUPP : change(bdev, IBNBD_PR_RESERVE, type, key, 0);
}

static int ibnbd_pr_release(struct block_device *bdev, u64 key, enum pr_type type)
{
	return change(bdev, IBNBD_PR_RELEASE, type, key, 0);
}

/* Every preempt waits for the loser's writes, which is all that an abort could promise. */
static int ibnbd_pr_preempt(struct block_device *bdev, u64 key, u64 victim, enum pr_type type,
			    bool abort)
{
	return change(bdev, IBNBD_PR_PREEMPT, type, key, victim);
}

static int ibnbd_pr_clear(struct block_device *bdev, u64 key)
{
	return change(bdev, IBNBD_PR_CLEAR, 0, key, 0);
}

#ifdef IBTRS_HAVE_PR_READ_KEYS
static int read_status(struct block_device *bdev, struct ibnbd_pr_status *status)
{
	void *answer = kzalloc(IBNBD_PR_STATUS_SIZE, GFP_NOIO);
	struct ibtrs_cursor in = ibtrs_cursor(answer, IBNBD_PR_STATUS_SIZE);
	int result = answer ? execute(bdev, NULL, answer) : -ENOMEM;

	if (!result && !ibnbd_get_pr_status(&in, status))
		result = PR_STS_IOERR;
	kfree(answer);
	return result;
}

static int ibnbd_pr_read_keys(struct block_device *bdev, struct pr_keys *keys)
{
	struct ibnbd_pr_status status;
	int result = read_status(bdev, &status);

	if (result)
		return result;
	memcpy(keys->keys, status.keys, min_t(u32, keys->num_keys, status.count) * sizeof(u64));
	keys->generation = status.generation;
	keys->num_keys = status.count;
	return 0;
}

static int ibnbd_pr_read_reservation(struct block_device *bdev, struct pr_held_reservation *held)
{
	struct ibnbd_pr_status status;
	int result = read_status(bdev, &status);

	if (result)
		return result;
	held->generation = status.generation;
	held->key = status.holder_key;
	held->type = status.type;
	return 0;
}
#endif

const struct pr_ops ibnbd_pr_ops = {
	.pr_register = ibnbd_pr_register,
	.pr_reserve = ibnbd_pr_reserve,
	.pr_release = ibnbd_pr_release,
	.pr_preempt = ibnbd_pr_preempt,
	.pr_clear = ibnbd_pr_clear,
#ifdef IBTRS_HAVE_PR_READ_KEYS
	.pr_read_keys = ibnbd_pr_read_keys,
	.pr_read_reservation = ibnbd_pr_read_reservation,
#endif
};
