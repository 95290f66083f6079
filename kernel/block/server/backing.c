// SPDX-License-Identifier: GPL-2.0
/* The disk behind an export: opening it, seeing what it is now, and knowing it again. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/part_stat.h>
#include <linux/uuid.h>

#include "export.h"

#define RELEASE_TIMEOUT_JIFFIES (5 * HZ)

static uuid_t boot_id;

/* The kernel offers it only as a file. Without that, a reload merely passes for a reboot. */
void ibnbd_backing_module_init(void)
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

static bool read_id(struct block_device *bdev, enum blk_unique_id type, const char *prefix,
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

static bool read_wwid(struct block_device *bdev, char *wwid)
{
	/* Newer kernels answer for such a volume with the id of the disk below, which it shares. */
	if (str_has_prefix(bdev->bd_disk->disk_name, "dm-"))
		return false;
	return read_id(bdev, BLK_UID_NAA, "naa", wwid) || read_id(bdev, BLK_UID_EUI64, "eui", wwid);
}

static void read_geometry(const struct ibnbd_backing *backing, struct ibnbd_info *info)
{
	struct block_device *bdev = backing->disk.bdev;
	unsigned long refused = READ_ONCE(backing->refused_ops);

	info->sectors = bdev_nr_sectors(bdev);
	info->flags = (bdev_write_cache(bdev) ? IBNBD_INFO_WRITE_CACHE : 0) |
		      (bdev_rot(bdev) ? IBNBD_INFO_ROTATIONAL : 0);
	info->logical_block_size = bdev_logical_block_size(bdev);
	info->physical_block_size = bdev_physical_block_size(bdev);
	info->alignment_offset = max(bdev_alignment_offset(bdev), 0);
	info->io_min = bdev_io_min(bdev);
	info->io_opt = bdev_io_opt(bdev);
	info->discard_granularity = bdev_discard_granularity(bdev);
	info->discard_alignment = bdev_discard_alignment(bdev);
	info->max_discard_sectors = refused & BIT(IBNBD_OP_DISCARD) ? 0 :
		min(bdev_max_discard_sectors(bdev), IBNBD_MAX_RANGE_SECTORS);
	info->max_write_zeroes_sectors = refused & BIT(IBNBD_OP_WRITE_ZEROES) ? 0 :
		min(bdev_write_zeroes_sectors(bdev), IBNBD_MAX_RANGE_SECTORS);
}

static void install(struct ibnbd_export *export, const struct ibtrs_bdev *disk)
{
	struct ibnbd_backing *backing = &export->backing;
	struct ibnbd_identity *identity = &backing->info.identity;

	backing->disk = *disk;
	backing->is_open = true;
	backing->refused_ops = 0;
	backing->presence = IBNBD_PRESENT;
	snprintf(backing->name, sizeof(backing->name), "%pg", disk->bdev);
	export_uuid(identity->boot_id, &boot_id);
	identity->diskseq = disk->bdev->bd_disk->diskseq;
	identity->start_sector = get_start_sect(disk->bdev);
	strscpy(identity->wwid, export->wwid, sizeof(identity->wwid));
	read_geometry(backing, &backing->info);
}

static int check_disk(const char *file, const char *device, struct block_device *bdev)
{
	int err;

	if (bdev_is_zoned(bdev))
		return ibtrs_refuse(-EOPNOTSUPP, "%s: %s is zoned; give a conventional disk", file,
				    device);
	/* Clients bypass this host's page cache, whose writeback would land on top of theirs. */
	err = sync_blockdev(bdev);
	if (err)
		return ibtrs_refuse(err, "%s: could not write back what is cached of %s: %pe", file,
				    device, ERR_PTR(err));
	return 0;
}

/* @file is the one that was written, and @device the disk's name, for the log. */
static int open_number(const char *file, const char *device, dev_t number, void *holder,
		       struct ibtrs_bdev *disk)
{
	int err = ibtrs_bdev_open(disk, number, holder);

	if (!err && holder && bdev_read_only(disk->bdev)) {
		ibtrs_bdev_close(disk);
		err = -EROFS;
	}
	if (err == -EBUSY)
		return ibtrs_refuse_as(err, "disk",
				       "%s: %s is mounted, exported or otherwise claimed; free it, or use access=ro",
				       file, device);
	if ((err == -EACCES || err == -EROFS) && holder)
		return ibtrs_refuse_as(-EROFS, "disk", "%s: %s is read-only; use access=ro", file,
				       device);
	if (err)
		return ibtrs_refuse(err, "%s: cannot open %s: %pe", file, device, ERR_PTR(err));

	err = check_disk(file, device, disk->bdev);
	if (err)
		ibtrs_bdev_close(disk);
	return err;
}

static int open_disk(struct ibnbd_export *export, const char *file, const char *device,
		     struct ibtrs_bdev *disk)
{
	dev_t number;
	int err = lookup_bdev(device, &number);

	if (err == -ENOENT || err == -ENOTBLK)
		return ibtrs_refuse_as(err, "disk", "%s: %s %s; give a block device's path", file,
				       device,
				       err == -ENOENT ? "does not exist" : "is no block device");
	if (err)
		return ibtrs_refuse(err, "%s: cannot open %s: %pe", file, device, ERR_PTR(err));
	return open_number(file, device, number, READ_ONCE(export->writable) ? export : NULL, disk);
}

/* For an export that is not published yet. A refusal is logged. */
int ibnbd_backing_open(struct ibnbd_export *export)
{
	struct ibtrs_bdev disk;
	int err = open_disk(export, "add_export", export->device, &disk);

	if (err)
		return err;
	export->wwid_is_disks = !*export->wwid && read_wwid(disk.bdev, export->wwid);
	export->wwid_source = export->wwid_is_disks ? "disk" : *export->wwid ? "operator" : "none";
	install(export, &disk);
	export->backing.usual = export->backing.info;
	export->backing.written_then = part_stat_read(disk.bdev, sectors[STAT_WRITE]);
	return 0;
}

/* Under the mutex. The disk's own count also has what this host has written to it. */
bool ibnbd_backing_is_blank(const struct ibnbd_backing *backing)
{
	return backing->was_blank && backing->presence == IBNBD_PRESENT && backing->is_open &&
	       blk_queue_io_stat(bdev_get_queue(backing->disk.bdev)) &&
	       part_stat_read(backing->disk.bdev, sectors[STAT_WRITE]) == backing->written_then;
}

static bool is_same_disk(const struct ibnbd_export *export, struct block_device *bdev,
			 bool has_its_wwid, const struct ibnbd_attach_options *options)
{
	const struct ibnbd_identity *was = &export->backing.info.identity;

	if (export->wwid_is_disks)
		return has_its_wwid;
	return (bdev->bd_disk->diskseq == was->diskseq &&
		get_start_sect(bdev) == was->start_sector) ||
	       (*export->disk_id ? !strcmp(options->disk_id, export->disk_id) : options->force);
}

static int check_vacant(const struct ibnbd_export *export)
{
	if (export->removed || ibnbd_srv_shutting_down)
		return ibtrs_refuse(-ENODEV, "attach: export %s is being removed", export->name);
	if (export->backing.presence == IBNBD_PRESENT)
		return ibtrs_refuse(-EEXIST, "attach: export %s has its disk, %s", export->name,
				    export->backing.name);
	if (export->backing.is_open)
		return ibtrs_refuse(-EBUSY,
				    "attach: the last disk of export %s still holds I/O; try again",
				    export->name);
	return 0;
}

/* Give an export its disk back. */
int ibnbd_backing_attach(struct ibnbd_export *export, const struct ibnbd_attach_options *options)
{
	struct ibnbd_backing *backing = &export->backing;
	const char *device = options->device;
	char wwid[IBNBD_WWID_SIZE];
	struct ibtrs_bdev disk;
	bool has_its_wwid;
	int err;

	mutex_lock(&ibnbd_srv_mutex);
	ibnbd_health_review(export);
	ibnbd_srv_wait(!backing->is_open || backing->presence == IBNBD_PRESENT || export->removed,
		       RELEASE_TIMEOUT_JIFFIES, true);
	err = check_vacant(export);
	mutex_unlock(&ibnbd_srv_mutex);
	err = err ?: open_disk(export, "attach", device, &disk);
	if (err)
		return err;
	has_its_wwid = read_wwid(disk.bdev, wwid) && !strcmp(wwid, export->wwid);

	mutex_lock(&ibnbd_srv_mutex);
	err = check_vacant(export);
	if (!err && !is_same_disk(export, disk.bdev, has_its_wwid, options))
		err = ibtrs_refuse(-EMEDIUMTYPE,
				   "attach: %s cannot prove that it is the disk of export %s; %s",
				   device, export->name, export->wwid_is_disks || *export->disk_id ?
				   "to serve it, remove the export and add it again" :
				   "if you are sure of that, use force");
	if (!err && !!disk.holder != export->writable)
		err = ibtrs_refuse(-EAGAIN, "attach: the export's access has changed; try again");
	if (!err && !bdev_nr_sectors(disk.bdev))
		err = ibtrs_refuse(-ENOMEDIUM, "attach: %s has no size yet; try again", device);
	if (!err) {
		install(export, &disk);
		/* Even the same gendisk may have lost its cache, so clients must see a change. */
		generate_random_uuid(backing->info.identity.boot_id);
		ibnbd_srv_note_lost_cache(export);
		ibnbd_writer_start_lease(export, NULL);
		ibnbd_health_review(export);
	}
	mutex_unlock(&ibnbd_srv_mutex);
	if (err)
		ibtrs_bdev_close(&disk);
	return err;
}

static bool is_present(const struct ibnbd_export *export)
{
	return !export->removed && export->backing.presence == IBNBD_PRESENT;
}

/* Open the disk anew, and close the old way. The data path's pointer to it stays the same. */
static int reopen(struct ibnbd_export *export, bool claim)
{
	struct ibtrs_bdev disk, *present = &export->backing.disk;
	dev_t number = present->bdev->bd_dev;
	int err;

	mutex_unlock(&ibnbd_srv_mutex);
	err = open_number("access", export->device, number, claim ? export : NULL, &disk);
	mutex_lock(&ibnbd_srv_mutex);
	if (err)
		return err;
	if (is_present(export) && present->bdev == disk.bdev && (claim || !export->writable))
		swap(*present, disk);
	mutex_unlock(&ibnbd_srv_mutex);
	ibtrs_bdev_close(&disk);
	mutex_lock(&ibnbd_srv_mutex);
	return 0;
}

/* Under the mutex, which these two drop meanwhile. */
int ibnbd_backing_claim(struct ibnbd_export *export)
{
	int err = 0;

	while (!err && is_present(export) && !export->backing.disk.holder)
		err = reopen(export, true);
	return err;
}

int ibnbd_backing_unclaim(struct ibnbd_export *export)
{
	return is_present(export) && export->backing.disk.holder ? reopen(export, false) : 0;
}

static bool has_other_medium(const struct ibnbd_backing *backing)
{
	return READ_ONCE(backing->disk.bdev->bd_disk->diskseq) != backing->info.identity.diskseq;
}

static bool is_dead(const struct ibnbd_backing *backing)
{
	struct gendisk *disk = backing->disk.bdev->bd_disk;

	/* Some drivers only take the size away from a disk that has stopped answering. */
	return test_bit(GD_DEAD, &disk->state) ||
	       (!get_capacity(disk) && READ_ONCE(backing->info.sectors));
}

/* For the data path, which then leaves the rest to the watcher. */
bool ibnbd_backing_is_gone(const struct ibnbd_backing *backing)
{
	return is_dead(backing) || has_other_medium(backing);
}

static void lose(struct ibnbd_export *export, enum ibnbd_presence presence)
{
	export->backing.presence = presence;
	export->backing.name[0] = '\0';
	export->backing.was_blank = false;
	ibnbd_srv_revoke_all(export, NULL);
	if (!export->removed)
		ibnbd_export_kick(export);
}

/* For the watcher. An array can put another volume behind a device without the kernel noticing. */
void ibnbd_backing_check_wwid(struct ibnbd_export *export)
{
	struct ibnbd_backing *backing = &export->backing;
	char wwid[IBNBD_WWID_SIZE];
	bool present;

	if (!export->wwid_is_disks)
		return;
	mutex_lock(&ibnbd_srv_mutex);
	present = backing->presence == IBNBD_PRESENT && !is_dead(backing);
	mutex_unlock(&ibnbd_srv_mutex);
	if (!present || !read_wwid(backing->disk.bdev, wwid) || !strcmp(wwid, export->wwid))
		return;
	mutex_lock(&ibnbd_srv_mutex);
	lose(export, IBNBD_REPLACED);
	mutex_unlock(&ibnbd_srv_mutex);
}

/* Bring what is known of the disk up to date. It causes no I/O. */
void ibnbd_backing_look(struct ibnbd_export *export)
{
	struct ibnbd_backing *backing = &export->backing;
	struct ibnbd_info *info = &backing->info, *usual = &backing->usual, now = *info;
	bool read_only;

	lockdep_assert_held(&ibnbd_srv_mutex);
	if (backing->presence != IBNBD_PRESENT || export->settled)
		return;
	/* In this order, because a disk that is dying shrinks to nothing. */
	read_geometry(backing, &now);
	if (ibnbd_backing_is_gone(backing)) {
		lose(export, is_dead(backing) ? IBNBD_MISSING : IBNBD_REPLACED);
		return;
	}

	read_only = export->writable && bdev_read_only(backing->disk.bdev);
	if (memcmp(info, &now, offsetof(struct ibnbd_info, identity)) ||
	    read_only != backing->read_only)
		export->must_announce = true;
	memcpy(info, &now, offsetof(struct ibnbd_info, identity));
	backing->read_only = read_only;
	usual->sectors = max(usual->sectors, info->sectors);
}
