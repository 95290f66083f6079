// SPDX-License-Identifier: GPL-2.0
#include "mounts.h"

#include "calls.h"
#include "ibtrs/descriptor.h"
#include "ibtrs/text.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <libmount.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>

namespace ibtrs::csi {
namespace {

namespace fs = std::filesystem;

void for_each_mount(const std::function<void(libmnt_fs *)> &visit) {
    const std::unique_ptr<libmnt_table, decltype(&mnt_unref_table)> table(
        mnt_new_table_from_file("/proc/self/mountinfo"), mnt_unref_table);
    const std::unique_ptr<libmnt_iter, decltype(&mnt_free_iter)> each(
        mnt_new_iter(MNT_ITER_FORWARD), mnt_free_iter);
    if (!table || !each) {
        throw system_error("the table of mounts", "read", errno);
    }
    for (libmnt_fs *entry = nullptr; mnt_table_next_fs(table.get(), each.get(), &entry) == 0;) {
        visit(entry);
    }
}

bool has_ro(const char *options) {
    return options != nullptr && mnt_optstr_get_option(options, "ro", nullptr, nullptr) == 0;
}

} // namespace

std::string checked_path(const std::string &path, std::string_view field) {
    require(!path.empty(), field);
    const fs::path whole(path.substr(0, path.find_last_not_of('/') + 1));
    if (!whole.is_absolute() || path.find('\0') != std::string::npos || whole.filename() == "." ||
        whole.filename() == "..") {
        throw Refusal(Code::INVALID_ARGUMENT, fmt::format("{} cannot be {}. Give an absolute path.",
                                                          field, in_quotes(path)));
    }
    return fs::weakly_canonical(whole.parent_path()) / whole.filename();
}

std::vector<Mount> mounts_of(const std::string &node) {
    struct stat device {};
    std::vector<Mount> mounts;
    if (::stat(node.c_str(), &device) != 0) {
        return mounts;
    }
    const std::string root = "/" + fs::path(node).filename().string();
    for_each_mount([&](libmnt_fs *entry) {
        const dev_t number = mnt_fs_get_devno(entry);
        if (number == device.st_rdev ||
            (number == device.st_dev && root == mnt_fs_get_root(entry))) {
            mounts.push_back({mnt_fs_get_target(entry), mnt_fs_get_fstype(entry),
                              has_ro(mnt_fs_get_vfs_options(entry)),
                              has_ro(mnt_fs_get_fs_options(entry))});
        }
    });
    return mounts;
}

std::optional<Mount> mount_at(const std::string &node, const std::string &path) {
    const auto mounts = mounts_of(node);
    const auto found = std::ranges::find(mounts, path, &Mount::path);
    return found != mounts.end() ? std::optional(*found) : std::nullopt;
}

bool is_mount_point(const std::string &path) {
    bool found = false;
    for_each_mount([&](libmnt_fs *entry) { found = found || path == mnt_fs_get_target(entry); });
    return found;
}

MountOptions MountOptions::parse(const std::string &text) {
    constexpr unsigned long allowed = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC |
                                      MS_SYNCHRONOUS | MS_DIRSYNC | MS_NOATIME | MS_NODIRATIME |
                                      MS_RELATIME | MS_STRICTATIME | MS_LAZYTIME | MS_NOSYMFOLLOW;
    MountOptions options;
    char *data = nullptr;
    // Those that only mount(8) knows, like nofail, are dropped.
    const bool is_valid = mnt_optstr_get_flags(text.c_str(), &options.flags,
                                               mnt_get_builtin_optmap(MNT_LINUX_MAP)) == 0 &&
                          mnt_split_optstr(text.c_str(), nullptr, nullptr, &data, 0, 0) == 0;
    const std::unique_ptr<char, decltype(&std::free)> owner(data, std::free);
    // They are not repeated, since they may hold secrets.
    if (!is_valid || (options.flags & ~allowed) != 0 || text.find('\0') != std::string::npos) {
        throw Refusal(
            Code::INVALID_ARGUMENT,
            "mount_flags may have only a file system's options, and none like bind or remount");
    }
    options.data = data != nullptr ? data : "";
    return options;
}

void mount_device(const std::string &node, const std::string &path, const std::string &type,
                  const MountOptions &options) {
    if (!fs::is_directory(fs::symlink_status(path))) {
        throw Refusal(Code::FAILED_PRECONDITION, in_quotes(path) + " is no folder");
    }
    if (::mount(node.c_str(), path.c_str(), type.c_str(), options.flags, options.data.c_str()) !=
        0) {
        const int error = errno;
        throw Refusal(
            error == EINVAL || error == EROFS ? Code::FAILED_PRECONDITION : Code::INTERNAL,
            fmt::format("{}. {}", system_error(node, "mounted as " + type, error).what(),
                        error == EROFS
                            ? "Its journal must be replayed, so mount it for writing once."
                            : "Check mount_flags, and see dmesg on the node."));
    }
}

void bind_mount(const std::string &source, const std::string &path, bool is_read_only) {
    // If neither can be made, the mount says why.
    if (fs::is_block_file(source)) {
        ::mknod(path.c_str(), S_IFREG | 0600, 0);
    } else {
        ::mkdir(path.c_str(), 0750);
    }
    if (fs::is_symlink(path)) {
        throw Refusal(Code::FAILED_PRECONDITION, in_quotes(path) + " is a symbolic link");
    }
    mount_attr attributes{};
    attributes.attr_set = is_read_only ? MOUNT_ATTR_RDONLY : 0;
    const Descriptor tree(
        ::open_tree(AT_FDCWD, source.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
    if (!tree ||
        ::mount_setattr(tree.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes) != 0 ||
        ::move_mount(tree.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH) != 0) {
        throw Refusal(Code::FAILED_PRECONDITION,
                      system_error(in_quotes(path), "mounted on", errno).what());
    }
}

void unmount(const std::string &path) {
    if (::umount2(path.c_str(), UMOUNT_NOFOLLOW) != 0) {
        throw system_error(in_quotes(path), "unmounted", errno);
    }
}

void remove_mount_point(const std::string &path) {
    const fs::file_status status = fs::symlink_status(path);
    if ((fs::is_directory(status) || fs::is_regular_file(status)) && fs::is_empty(path)) {
        fs::remove(path);
    }
}

} // namespace ibtrs::csi
