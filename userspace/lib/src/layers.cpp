// SPDX-License-Identifier: GPL-2.0
#include "layers.h"

#include "ibtrs/descriptor.h"
#include "ibtrs/disks.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <linux/major.h>
#include <linux/raid/md_u.h>
#include <mntent.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <memory>

namespace ibtrs {
namespace {

struct Mount {
    std::string source;
    std::string folder;
};

/// The latest first.
std::vector<Mount> mount_table() {
    const std::unique_ptr<FILE, int (*)(FILE *)> file(::setmntent("/proc/self/mounts", "re"),
                                                      ::endmntent);
    std::vector<Mount> mounts;
    while (const mntent *entry = file ? ::getmntent(file.get()) : nullptr) {
        mounts.push_back({entry->mnt_fsname, entry->mnt_dir});
    }
    std::ranges::reverse(mounts);
    return mounts;
}

int stop_array(const std::string &node) {
    const Descriptor array(::open(node.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
    return array && ::ioctl(array.get(), STOP_ARRAY, nullptr) == 0 ? 0 : errno;
}

int remove_volume(const std::string &node) {
    struct stat status {};
    const Descriptor control(::open("/dev/mapper/control", O_RDWR | O_CLOEXEC));
    if (!control || ::stat(node.c_str(), &status) != 0) {
        return errno;
    }
    dm_ioctl request{};
    request.version[0] = DM_VERSION_MAJOR;
    request.data_size = sizeof(request);
    request.dev = status.st_rdev;
    return ::ioctl(control.get(), DM_DEV_REMOVE, &request) == 0 ? 0 : errno;
}

} // namespace

std::vector<std::string> mount_points(const std::string &name) {
    std::vector<std::string> folders;
    std::vector<std::string> covered;
    for (const Mount &mount : mount_table()) {
        if (!mount.source.starts_with("/dev/") || kernel_name(mount.source) != name) {
            covered.push_back(mount.folder);
        } else if (std::ranges::find(covered, mount.folder) == covered.end()) {
            folders.push_back(mount.folder);
        }
    }
    return folders;
}

int unmount(const std::string &folder) {
    // If it stays busy, at least what has been written so far is safe.
    if (const Descriptor open(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); open) {
        ::syncfs(open.get());
    }
    // The kernel would take this as a wish to make the root read-only.
    if (folder == "/") {
        return EBUSY;
    }
    return ::umount2(folder.c_str(), UMOUNT_NOFOLLOW) == 0 ? 0 : errno;
}

int stop_layer(const std::string &name) {
    const std::string node = "/dev/" + name;
    const int error = name.starts_with("dm-") ? remove_volume(node) : stop_array(node);
    return error == ENOENT || error == ENXIO || error == ENODEV ? 0 : error;
}

} // namespace ibtrs
