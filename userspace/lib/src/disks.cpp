// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/disks.h"

#include "ibtrs/error.h"
#include "ibtrs/files.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <span>

namespace ibtrs {
namespace {

struct IdSource {
    std::string_view file;
    std::string_view required_start;
    std::string_view label;
};

// Other device-mapper uuids are free text, or made from the volume's name.
constexpr auto id_sources = std::to_array<IdSource>({{"wwid", "", ""},
                                                     {"dm/uuid", "LVM-", ""},
                                                     {"dm/uuid", "CRYPT-LUKS", ""},
                                                     {"dm/uuid", "mpath-", ""},
                                                     {"md/uuid", "", "md-"},
                                                     {"serial", "", "virtio-"}});

// The server's module reads this one itself, so it makes no wwid here.
constexpr auto scsi_id_sources = std::to_array<IdSource>({{"device/wwid", "", ""}});

// Best first. Those left out follow a disk's contents, or are shared by an NVMe drive's namespaces.
constexpr auto lasting_links =
    std::to_array<std::string_view>({"dm-uuid-", "md-uuid-", "wwn-", "nvme-eui.", "nvme-uuid.",
                                     "nvme-nvme.", "scsi-", "ata-", "virtio-"});

std::optional<Folder> block_folder(const std::string &sysfs_root, const std::string &name) {
    return Folder::open(sysfs_root + "/class/block/" + name);
}

/// kpartx gives a partition the uuid of its volume, after "part1-".
std::string_view without_partition(std::string_view id) {
    const auto end = id.starts_with("part") ? id.find_first_not_of("0123456789", 4) : id.npos;
    return end != id.npos && id[end] == '-' ? id.substr(end + 1) : id;
}

std::optional<std::string> id_of(const Folder &disk, std::span<const IdSource> sources) {
    for (const IdSource &source : sources) {
        try {
            const std::string id(trim(disk.read(source.file).value_or("")));
            if (without_partition(id).starts_with(source.required_start) &&
                id.find_first_not_of("0-") != std::string::npos) {
                return std::string(source.label) + id;
            }
        } catch (const Error &) {
            continue; // the driver has the file, but this disk has no id
        }
    }
    return std::nullopt;
}

/// FNV-1a, since the result must never change between releases.
std::uint64_t fingerprint(std::string_view text) {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const char byte : text) {
        hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    }
    return hash;
}

void collect_stack(const std::string &sysfs_root, const std::string &name,
                   std::set<std::string> &seen, std::vector<std::string> &stack) {
    const auto folder = block_folder(sysfs_root, name);
    if (!seen.insert(name).second || !folder) {
        return;
    }
    const auto holders = folder->child("holders");
    std::vector<std::string> above = holders ? holders->subfolders() : std::vector<std::string>{};
    std::ranges::copy_if(folder->subfolders(), std::back_inserter(above),
                         [&](const std::string &child) { return child.starts_with(name); });
    for (const std::string &layer : above) {
        collect_stack(sysfs_root, layer, seen, stack);
    }
    stack.push_back(name);
}

std::optional<std::string> id_from(const std::string &sysfs_root, const std::string &name,
                                   std::span<const IdSource> sources) {
    constexpr std::size_t longest_id = 120;
    const auto folder = block_folder(sysfs_root, name);
    const auto start = folder ? folder->read("start") : std::nullopt;
    const auto disk = block_folder(sysfs_root, start ? name + "/.." : name);
    auto id = disk ? id_of(*disk, sources) : std::nullopt;
    if (!id) {
        return std::nullopt;
    }
    *id += start ? "-start" + *start : "";
    const bool fits = id->size() <= longest_id && printable(*id) == *id && split(*id).size() == 1;
    return fits ? *id : fmt::format("{:016x}", fingerprint(*id));
}

} // namespace

std::optional<std::string> own_wwid(const std::string &sysfs_root, const std::string &name) {
    const auto id = id_from(sysfs_root, name, id_sources);
    return id ? std::optional(std::string(own_wwid_prefix) + *id) : std::nullopt;
}

std::optional<std::string> disk_id(const std::string &sysfs_root, const std::string &name) {
    const auto id = id_from(sysfs_root, name, id_sources);
    return id ? id : id_from(sysfs_root, name, scsi_id_sources);
}

std::vector<std::string> disks_with_id(const std::string &sysfs_root, const std::string &id) {
    const auto all = Folder::open(sysfs_root + "/class/block");
    auto names = all ? all->subfolders() : std::vector<std::string>{};
    // The paths of a multipath NVMe disk are listed too, and cannot be opened.
    std::erase_if(names, [&](const std::string &name) {
        return disk_id(sysfs_root, name) != id || !all->read(name + "/dev");
    });
    return names;
}

std::optional<std::string> whole_disk_of(const std::string &sysfs_root, const std::string &name) {
    const auto folder = block_folder(sysfs_root, name);
    std::error_code failure;
    const auto place = std::filesystem::canonical(sysfs_root + "/class/block/" + name, failure);
    return folder && !failure && folder->read("start")
               ? std::optional(place.parent_path().filename().string())
               : std::nullopt;
}

std::string node_of(std::string name) {
    std::ranges::replace(name, '!', '/');
    return "/dev/" + name;
}

int refusal_to_claim(const std::string &path) {
    // Not for writing, since udev examines a disk again whenever a writer closes it.
    const Descriptor disk(::open(path.c_str(), O_RDONLY | O_EXCL | O_NONBLOCK | O_CLOEXEC));
    int read_only = 0;
    if (!disk || ::ioctl(disk.get(), BLKROGET, &read_only) != 0) {
        return errno;
    }
    return read_only != 0 ? EROFS : 0;
}

std::optional<std::string> host_id(const std::string &machine_id_file) {
    constexpr std::size_t digits = 32;
    try {
        const std::string id = read_file(machine_id_file, digits);
        return id.size() == digits
                   ? std::optional(fmt::format("{:016x}", fingerprint("ibtrs" + id)))
                   : std::nullopt;
    } catch (const Error &) {
        return std::nullopt; // the host's name alone must do
    }
}

std::vector<std::string> layers_on(const std::string &sysfs_root, const std::string &name) {
    auto layers = stack_on(sysfs_root, name);
    std::erase_if(layers, [&](const std::string &layer) {
        const auto folder = block_folder(sysfs_root, layer);
        return layer == name || !folder || !(folder->child("md") || folder->child("dm"));
    });
    return layers;
}

std::vector<std::string> stack_on(const std::string &sysfs_root, const std::string &name) {
    std::set<std::string> seen;
    std::vector<std::string> stack;
    collect_stack(sysfs_root, name, seen, stack);
    return stack;
}

std::optional<std::string> kernel_name(const std::string &path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0 || !S_ISBLK(status.st_mode)) {
        return std::nullopt;
    }
    std::error_code failure;
    const auto folder = std::filesystem::read_symlink(
        fmt::format("/sys/dev/block/{}:{}", major(status.st_rdev), minor(status.st_rdev)), failure);
    return failure ? std::nullopt : std::optional(folder.filename().string());
}

std::string lasting_path(const std::string &path, const std::string &by_id) {
    std::error_code ignored;
    if (std::filesystem::is_symlink(path, ignored)) {
        return path;
    }
    const auto node = std::filesystem::canonical(path, ignored);
    std::set<std::string> links;
    for (const auto &entry : std::filesystem::directory_iterator(by_id, ignored)) {
        if (!node.empty() && std::filesystem::canonical(entry, ignored) == node) {
            links.insert(entry.path().filename());
        }
    }
    for (const std::string_view kind : lasting_links) {
        for (const std::string &link : links) {
            if (link.starts_with(kind) && printable(link) == link) {
                return fmt::format("{}/{}", by_id, link);
            }
        }
    }
    return path;
}

} // namespace ibtrs
