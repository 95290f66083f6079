// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What a host knows of its block devices. A `name` is the kernel's, like "nvme0n1p2" or "dm-0".

namespace ibtrs {

/// Marks a wwid as read from the disk, so that it is read anew each time and never saved.
inline constexpr std::string_view own_wwid_prefix = "own.";

/// For the disks whose id the server's module cannot always ask for: NVMe, virtio, md, and LVM,
/// LUKS and multipath volumes, with their partitions.
std::optional<std::string> own_wwid(const std::string &sysfs_root, const std::string &name);

/// What finds a disk again under any name: the id behind own_wwid(), or a SCSI disk's.
std::optional<std::string> disk_id(const std::string &sysfs_root, const std::string &name);

/// Several paths to one disk all have its id.
std::vector<std::string> disks_with_id(const std::string &sysfs_root, const std::string &id);

/// Empty unless it is a partition.
std::optional<std::string> whole_disk_of(const std::string &sysfs_root, const std::string &name);

/// Its file in /dev.
std::string node_of(std::string name);

/// EBUSY if the device is claimed, EROFS if it is read-only, or else 0 or why it cannot be opened.
int refusal_to_claim(const std::string &path);

/// What this host tells servers that it is. The machine's id cannot be told from it.
std::optional<std::string> host_id(const std::string &machine_id_file = "/etc/machine-id");

/// The arrays and volumes in stack_on(), without the device itself.
std::vector<std::string> layers_on(const std::string &sysfs_root, const std::string &name);

/// The device, its partitions and all that is stacked on them, each after what lies on top of it.
std::vector<std::string> stack_on(const std::string &sysfs_root, const std::string &name);

/// Empty unless the path leads to a block device.
std::optional<std::string> kernel_name(const std::string &path);

/// A link in `by_id` in place of a name like /dev/sdb, which may be another disk after a reboot.
/// A path that is a link already, or has none, stays as it is.
std::string lasting_path(const std::string &path, const std::string &by_id = "/dev/disk/by-id");

} // namespace ibtrs
