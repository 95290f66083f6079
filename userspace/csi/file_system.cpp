// SPDX-License-Identifier: GPL-2.0
#include "file_system.h"

#include "calls.h"
#include "ibtrs/descriptor.h"
#include "ibtrs/files.h"
#include "ibtrs/program.h"
#include "ibtrs/text.h"
#include "mounts.h"

#include <blkid.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sodium.h>
#include <sys/mount.h>

namespace ibtrs::csi {
namespace {

struct Signature {
    std::string type;
    std::string uuid;
};

void run_tool(const std::vector<std::string> &words) {
    const Descriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    ProgramResult result;
    try {
        result = run_program(words, nothing.get());
    } catch (const Error &error) {
        throw Refusal(Code::FAILED_PRECONDITION,
                      fmt::format("{}. Install e2fsprogs and xfsprogs.", error.what()));
    }
    if (result.status != 0) {
        throw Refusal(Code::INTERNAL, fmt::format("{} has failed: {}", words.front(),
                                                  trim(result.err.substr(0, 400))));
    }
}

/// Empty only if the device has been read, and has no signature that libblkid knows.
std::optional<Signature> signature_on(const std::string &node) {
    const std::unique_ptr<blkid_struct_probe, decltype(&blkid_free_probe)> probe(
        blkid_new_probe_from_filename(node.c_str()), blkid_free_probe);
    if (!probe) {
        throw system_error(node, "opened", errno);
    }
    blkid_probe_enable_partitions(probe.get(), 1);
    blkid_probe_set_superblocks_flags(probe.get(),
                                      BLKID_SUBLKS_TYPE | BLKID_SUBLKS_UUID | BLKID_SUBLKS_BADCSUM);
    const auto value = [&](const char *name) {
        const char *text = "";
        blkid_probe_lookup_value(probe.get(), name, &text, nullptr);
        return std::string(text);
    };
    const int result = blkid_do_safeprobe(probe.get());
    if (result == 1) {
        return std::nullopt;
    }
    if (result != 0) {
        throw Refusal(Code::FAILED_PRECONDITION,
                      node + " cannot be read, or has several signatures. See them: wipefs");
    }
    return Signature{value("TYPE").empty() ? "a partition table" : value("TYPE"), value("UUID")};
}

std::string uuid_for(const std::string &volume) {
    std::array<unsigned char, 16> hash{};
    crypto_generichash(hash.data(), hash.size(),
                       reinterpret_cast<const unsigned char *>(volume.data()), volume.size(),
                       nullptr, 0);
    std::string text = fmt::format("{:02x}", fmt::join(hash, ""));
    for (const std::size_t at : {20U, 16U, 12U, 8U}) {
        text.insert(at, "-");
    }
    return text;
}

/// mkfs.xfs writes its signature first, with a mark that it clears last. mke2fs writes it last.
bool is_own_unfinished(const Signature &found, const std::string &volume, const std::string &node) {
    constexpr std::size_t in_progress_at = 126;
    return found.type == "xfs" && found.uuid == uuid_for(volume) &&
           read_file(node, in_progress_at + 1).at(in_progress_at) != 0;
}

/// A new volume reads as zeroes, so discarding would only take time, and zeroing space too.
void format(const std::string &volume, const std::string &node, const std::string &type) {
    if (type == "xfs") {
        run_tool({"mkfs.xfs", "-q", "-f", "-K", "-m", "uuid=" + uuid_for(volume), node});
    } else {
        run_tool({"mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-E",
                  "nodiscard,assume_storage_prezeroed=1", node});
    }
}

} // namespace

void mount_file_system(const std::string &volume, const std::string &node, const std::string &path,
                       const v1::VolumeCapability::MountVolume &wanted, bool is_read_only) {
    MountOptions options =
        MountOptions::parse(fmt::to_string(fmt::join(wanted.mount_flags(), ",")));
    options.flags |= is_read_only ? MS_RDONLY : 0;
    const bool may_write = (options.flags & MS_RDONLY) == 0;
    bool is_new = false;
    if (!mount_at(node, path)) {
        const auto found = signature_on(node);
        is_new = !found || is_own_unfinished(*found, volume, node);
        const std::string type = !wanted.fs_type().empty()       ? wanted.fs_type()
                                 : found && found->type == "xfs" ? "xfs"
                                                                 : "ext4";
        if (is_new && !may_write) {
            throw Refusal(Code::FAILED_PRECONDITION, "it has no file system, and is read-only");
        }
        if (is_new) {
            format(volume, node, type);
        } else if (found && found->type != type) {
            throw Refusal(Code::FAILED_PRECONDITION,
                          fmt::format("it holds {}, and not {}. It has been left as it is.",
                                      found->type, type));
        }
        // A clone has its origin's UUID.
        options.data.insert(0, type == "xfs" ? "nouuid," : "");
        mount_device(node, path, type, options);
    }
    if (may_write && !is_new) {
        grow_file_system(node);
    }
}

void grow_file_system(const std::string &node) {
    const auto mounts = mounts_of(node);
    const auto writable = std::ranges::find(mounts, false, &Mount::is_read_only);
    if (writable == mounts.end()) {
        throw Refusal(
            Code::FAILED_PRECONDITION,
            "its file system is read-only here, and grows when it is next staged for writing");
    }
    run_tool(writable->type == "xfs" ? std::vector<std::string>{"xfs_growfs", "-d", writable->path}
                                     : std::vector<std::string>{"resize2fs", node});
}

} // namespace ibtrs::csi
