// SPDX-License-Identifier: GPL-2.0
#include "layers.h"

#include "dm_task.h"
#include "ibtrs/descriptor.h"
#include "ibtrs/disks.h"

#include <fcntl.h>
#include <libmount.h>
#include <linux/major.h>
#include <linux/raid/md_u.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>
#include <memory>

namespace ibtrs {
namespace {

int stop_array(const std::string &node) {
    const Descriptor array(::open(node.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
    return array && ::ioctl(array.get(), STOP_ARRAY, nullptr) == 0 ? 0 : errno;
}

int remove_volume(const std::string &node) {
    struct stat status {};
    if (::stat(node.c_str(), &status) != 0) {
        return errno;
    }
    const DmTask task = new_dm_task(DM_DEVICE_REMOVE);
    if (!task) {
        return EPERM;
    }
    dm_task_set_major_minor(task.get(), static_cast<int>(major(status.st_rdev)),
                            static_cast<int>(minor(status.st_rdev)), 0);
    if (dm_task_run(task.get()) != 0) {
        return 0;
    }
    const int error = dm_task_get_errno(task.get());
    return error != 0 ? error : EIO;
}

} // namespace

std::vector<std::string> mount_points(const std::string &name) {
    const std::unique_ptr<libmnt_table, decltype(&mnt_unref_table)> table(
        mnt_new_table_from_file("/proc/self/mountinfo"), mnt_unref_table);
    const std::unique_ptr<libmnt_iter, decltype(&mnt_free_iter)> latest_first(
        mnt_new_iter(MNT_ITER_BACKWARD), mnt_free_iter);
    std::vector<std::string> folders;
    libmnt_fs *mount = nullptr;
    while (mnt_table_next_fs(table.get(), latest_first.get(), &mount) == 0) {
        // By the source and not by the device's number, which btrfs makes up.
        const char *source = mnt_fs_get_srcpath(mount);
        if (source == nullptr || !std::string_view(source).starts_with("/dev/") ||
            kernel_name(source) != name) {
            continue;
        }
        const char *folder = mnt_fs_get_target(mount);
        const char *on_top =
            mnt_fs_get_source(mnt_table_find_target(table.get(), folder, MNT_ITER_BACKWARD));
        if (on_top != nullptr && kernel_name(on_top) == name) {
            folders.emplace_back(folder);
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
