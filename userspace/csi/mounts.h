// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>
#include <vector>

// Nothing here looks into a mounted file system, which may hang or have been shut down.

namespace ibtrs::csi {

struct Mount {
    std::string path;
    std::string type;
    bool is_read_only = false;
    bool turned_read_only = false; ///< its file system, as after an error
};

/// With the links among its folders resolved. Throws Refusal unless it is absolute.
std::string checked_path(const std::string &path, std::string_view field);

/// Of the file system on a block device, and of the device's node itself.
std::vector<Mount> mounts_of(const std::string &node);
std::optional<Mount> mount_at(const std::string &node, const std::string &path);
bool is_mount_point(const std::string &path);

struct MountOptions {
    unsigned long flags = 0;
    std::string data;

    /// As in fstab. Throws Refusal for any that would make it another kind of mount.
    static MountOptions parse(const std::string &text);
};

void mount_device(const std::string &node, const std::string &path, const std::string &type,
                  const MountOptions &options);
/// In one step, so that it is never writable by mistake. It makes the folder or the file.
void bind_mount(const std::string &source, const std::string &path, bool is_read_only);
void unmount(const std::string &path);
/// Only an empty folder or file.
void remove_mount_point(const std::string &path);

} // namespace ibtrs::csi
