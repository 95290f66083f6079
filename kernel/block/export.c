// SPDX-License-Identifier: GPL-2.0
/* An export's life, and the identity of its disk. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>
#include <linux/slab.h>
#include <linux/uuid.h>

#include "export.h"

DEFINE_MUTEX(ibnbd_srv_mutex); /* see export.h */

/* The list changes under both mutexes. This one comes first, and may be held across I/O. */
static DEFINE_MUTEX(list_mutex);
static LIST_HEAD(exports);

static struct kobject *exports_dir;
static uuid_t boot_id;

/* The kernel offers it only as a file. Without that, a reload merely passes for a reboot. */
static void read_boot_id(void)
{
	struct file *file = filp_open("/proc/sys/kernel/random/boot_id", O_RDONLY, 0);
	char text[UUID_STRING_LEN + 1] = "";
	loff_t position = 0;

	if (!IS_ERR(file)) {
		kernel_read(file, text, UUID_STRING_LEN, &position);
		fput(file);
	}
	if (uuid_parse(text, &boot_id))
		uuid_gen(&boot_id);
}

int ibnbd_exports_init(void)
{
	read_boot_id();
	exports_dir = kobject_create_and_add("exports", &ibnbd_srv_kset->kobj);
	return exports_dir ? 0 : -ENOMEM;
}

/* Nobody else can add or remove one any more. */
void ibnbd_exports_exit(void)
{
	struct ibnbd_export *export, *next;

	list_for_each_entry_safe(export, next, &exports, entry) {
		ibnbd_export_claim(export, true);
		ibnbd_export_remove(export);
	}
	kobject_put(exports_dir);
}

struct ibnbd_export *ibnbd_export_new(void)
{
	struct ibnbd_export *export = kzalloc(sizeof(*export), GFP_KERNEL);

	if (!export)
		return NULL;
	kobject_init(&export->kobj, &ibnbd_export_type);
	export->kobj.kset = ibnbd_srv_kset;
	export->writable = true;
	export->instance = get_random_u64();
	INIT_LIST_HEAD(&export->opens);
	return export;
}

void ibnbd_export_release(struct kobject *kobj)
{
	struct ibnbd_export *export = container_of(kobj, struct ibnbd_export, kobj);

	kfree(export->allow);
	kfree(export->device);
	kfree(export);
}

static struct ibnbd_export *find_listed(const char *name)
{
	struct ibnbd_export *export;

	lockdep_assert_held(&ibnbd_srv_mutex);
	list_for_each_entry(export, &exports, entry) {
		if (!strcmp(export->name, name))
			return export;
	}
	return NULL;
}

struct ibnbd_export *ibnbd_export_find(const char *name)
{
	struct ibnbd_export *export = find_listed(name);

	return export && !export->removed ? export : NULL;
}

/* The next that is not being removed, or the first if @export is NULL. */
struct ibnbd_export *ibnbd_export_after(struct ibnbd_export *export)
{
	lockdep_assert_held(&ibnbd_srv_mutex);
	export = list_prepare_entry(export, &exports, entry);
	list_for_each_entry_continue(export, &exports, entry) {
		if (!export->removed)
			return export;
	}
	return NULL;
}

static bool read_wwid(struct block_device *bdev, enum blk_unique_id type, const char *prefix,
		      char *wwid)
{
	struct gendisk *disk = bdev->bd_disk;
	u8 id[16];
	int length = disk->fops->get_unique_id ? disk->fops->get_unique_id(disk, id, type) : 0;

	if (length <= 0 || length > sizeof(id) || !memchr_inv(id, 0, length))
		return false;
	length = scnprintf(wwid, IBNBD_WWID_SIZE, "%s.%*phN", prefix, length, id);
	if (bdev_is_partition(bdev))
		scnprintf(wwid + length, IBNBD_WWID_SIZE - length, "-start%llu",
			  (u64)get_start_sect(bdev));
	return true;
}

static void identify(struct ibnbd_export *export)
{
	struct ibnbd_identity *identity = &export->identity;
	struct block_device *bdev = export->disk.bdev;

	export_uuid(identity->boot_id, &boot_id);
	identity->diskseq = bdev->bd_disk->diskseq;
	identity->start_sector = get_start_sect(bdev);
	if (*identity->wwid)
		export->wwid_source = "operator";
	else if (read_wwid(bdev, BLK_UID_NAA, "naa", identity->wwid) ||
		 read_wwid(bdev, BLK_UID_EUI64, "eui", identity->wwid))
		export->wwid_source = "disk";
	else
		export->wwid_source = "none";
}

/* Another medium can appear under an open device. The export is then as good as removed. */
bool ibnbd_medium_changed(const struct ibnbd_export *export)
{
	if (likely(READ_ONCE(export->disk.bdev->bd_disk->diskseq) == export->identity.diskseq))
		return false;
	pr_err_ratelimited("export %s: %s has another medium; remove the export and add it again\n",
			   export->name, export->device);
	return true;
}

static int check_disk(struct ibnbd_export *export)
{
	int err;

	if (bdev_is_zoned(export->disk.bdev))
		return ibtrs_refuse(-EOPNOTSUPP,
				    "add_export: %s is zoned; give a conventional disk",
				    export->device);
	/* Clients bypass this host's page cache, whose writeback would land on top of theirs. */
	err = sync_blockdev(export->disk.bdev);
	if (err)
		return ibtrs_refuse(err,
				    "add_export: could not write back what is cached of %s: %pe",
				    export->device, ERR_PTR(err));
	return 0;
}

static int open_disk(struct ibnbd_export *export)
{
	int err = ibtrs_bdev_open(&export->disk, export->device, export->writable ? export : NULL);
	const char *device = export->device;

	if (err == -EBUSY)
		return ibtrs_refuse(err,
				    "add_export: %s is mounted, exported or otherwise claimed; free it, or use access=ro",
				    device);
	if ((err == -EACCES || err == -EROFS) && export->writable)
		return ibtrs_refuse(-EROFS, "add_export: %s is read-only; use access=ro", device);
	if (err == -ENOENT || err == -ENOTBLK)
		return ibtrs_refuse(err, "add_export: %s %s; give a block device's path", device,
				    err == -ENOENT ? "does not exist" : "is no block device");
	if (err)
		return ibtrs_refuse(err, "add_export: cannot open %s: %pe", device, ERR_PTR(err));

	err = check_disk(export);
	if (err)
		ibtrs_bdev_close(&export->disk);
	return err;
}

static int publish(struct ibnbd_export *export)
{
	int err;

	lockdep_assert_held(&ibnbd_srv_mutex);
	if (find_listed(export->name))
		return ibtrs_refuse(-EEXIST, "add_export: export %s exists; choose another name",
				    export->name);
	err = kobject_add(&export->kobj, exports_dir, "%s", export->name);
	if (err)
		return ibtrs_refuse(err, "add_export: %pe", ERR_PTR(err));
	list_add_tail(&export->entry, &exports);
	kobject_uevent(&export->kobj, KOBJ_ADD);
	return 0;
}

/* On success the export has taken over the caller's reference. A refusal is logged. */
int ibnbd_export_add(struct ibnbd_export *export)
{
	int err = open_disk(export);

	if (err)
		return err;
	identify(export);
	mutex_lock(&list_mutex);
	mutex_lock(&ibnbd_srv_mutex);
	err = publish(export);
	mutex_unlock(&ibnbd_srv_mutex);
	mutex_unlock(&list_mutex);
	if (err)
		ibtrs_bdev_close(&export->disk);
	return err;
}

static const struct ibnbd_peer *some_user(const struct ibnbd_export *export)
{
	const struct ibnbd_srv_open *open;

	list_for_each_entry(open, &export->opens, entry) {
		if (open->peer)
			return open->peer;
	}
	return NULL;
}

/* Take the export from its clients. The one caller who succeeds must then remove it. */
int ibnbd_export_claim(struct ibnbd_export *export, bool force)
{
	const struct ibnbd_peer *user;
	int err = 0;

	mutex_lock(&ibnbd_srv_mutex);
	user = some_user(export);
	if (export->removed) {
		err = ibtrs_refuse(-ENODEV, "export %s is already being removed", export->name);
	} else if (user && !force) {
		err = ibtrs_refuse(-EBUSY,
				   "export %s is in use by %s; unmap it there, or write force",
				   export->name, ibtrs_srv_name(user->session));
	} else {
		export->removed = true;
		ibnbd_srv_revoke_all(export);
	}
	mutex_unlock(&ibnbd_srv_mutex);
	return err;
}

static int flush_disk(struct ibnbd_export *export)
{
	int err = export->writable ? blkdev_issue_flush(export->disk.bdev) : 0;

	if (err)
		pr_err("export %s: could not flush %s: %pe\n", export->name, export->device,
		       ERR_PTR(err));
	return err;
}

/* Once every open is revoked. Returns whether all that was written is now on the disks. */
bool ibnbd_exports_settle(long timeout)
{
	unsigned long deadline = jiffies + timeout;
	struct ibnbd_export *export;
	bool settled = true;

	mutex_lock(&list_mutex);
	list_for_each_entry(export, &exports, entry) {
		if (!ibnbd_srv_wait_drained(export, max_t(long, deadline - jiffies, 1)) ||
		    flush_disk(export))
			settled = false;
	}
	mutex_unlock(&list_mutex);
	return settled;
}

void ibnbd_export_remove(struct ibnbd_export *export)
{
	ibnbd_srv_wait_drained(export, MAX_SCHEDULE_TIMEOUT);
	flush_disk(export);
	kobject_del(&export->kobj);

	mutex_lock(&list_mutex);
	mutex_lock(&ibnbd_srv_mutex);
	list_del(&export->entry);
	mutex_unlock(&ibnbd_srv_mutex);
	mutex_unlock(&list_mutex);
	ibtrs_bdev_close(&export->disk);
	kobject_put(&export->kobj);
}

void ibnbd_export_describe(const struct ibnbd_export *export, struct ibnbd_info *info)
{
	struct block_device *bdev = export->disk.bdev;

	*info = (struct ibnbd_info){
		.instance = export->instance,
		.generation = export->generation,
		.sectors = bdev_nr_sectors(bdev),
		.flags = (export->writable ? 0 : IBNBD_INFO_READ_ONLY) |
			 (export->shared ? IBNBD_INFO_SHARED : 0) |
			 (bdev_write_cache(bdev) ? IBNBD_INFO_WRITE_CACHE : 0) |
			 (bdev_rot(bdev) ? IBNBD_INFO_ROTATIONAL : 0),
		.logical_block_size = bdev_logical_block_size(bdev),
		.physical_block_size = bdev_physical_block_size(bdev),
		.alignment_offset = max(bdev_alignment_offset(bdev), 0),
		.io_min = bdev_io_min(bdev),
		.io_opt = bdev_io_opt(bdev),
		.max_discard_sectors = min(bdev_max_discard_sectors(bdev), IBNBD_MAX_RANGE_SECTORS),
		.discard_granularity = bdev_discard_granularity(bdev),
		.discard_alignment = bdev_discard_alignment(bdev),
		.max_write_zeroes_sectors = min(bdev_write_zeroes_sectors(bdev),
						IBNBD_MAX_RANGE_SECTORS),
		.identity = export->identity,
	};
}
