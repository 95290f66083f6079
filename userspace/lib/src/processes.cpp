// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/processes.h"

#include "ibtrs/error.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>

namespace ibtrs {
namespace {

/// A set, since a process may hold one socket under several descriptors.
std::set<std::uint64_t> sockets_among(const Folder &descriptors) {
    constexpr std::string_view prefix = "socket:[";
    std::set<std::uint64_t> inodes;
    for (const std::string &number : descriptors.subfolders()) {
        std::error_code closed;
        const std::string target =
            std::filesystem::read_symlink(fmt::format("{}/{}", descriptors.path(), number), closed);
        if (target.starts_with(prefix) && target.ends_with(']')) {
            const auto digits = target.substr(prefix.size(), target.size() - prefix.size() - 1);
            inodes.insert(parse_number<std::uint64_t>(digits).value_or(0));
        }
    }
    return inodes;
}

void add_sockets_of(const Folder &proc, std::int64_t pid, SocketOwners &owners) {
    const auto descriptors = proc.child(fmt::format("{}/fd", pid));
    const auto command = proc.read(fmt::format("{}/comm", pid));
    if (descriptors && command) {
        for (const std::uint64_t inode : sockets_among(*descriptors)) {
            owners[inode].push_back({pid, *command});
        }
    }
}

} // namespace

SocketOwners socket_owners(const std::string &proc_root) {
    SocketOwners owners;
    const auto proc = Folder::open(proc_root);
    if (!proc) {
        return owners;
    }
    for (const std::string &name : proc->subfolders()) {
        try {
            if (const auto pid = parse_number<std::int64_t>(name)) {
                add_sockets_of(*proc, *pid, owners);
            }
        } catch (const Error &) {
            continue; // it is another user's, or has just ended
        }
    }
    return owners;
}

} // namespace ibtrs
