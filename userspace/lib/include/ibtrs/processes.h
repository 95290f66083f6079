// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ibtrs {

struct Process {
    std::int64_t pid = 0;
    std::string command;

    bool operator==(const Process &) const = default;
};

/// By the inode of the socket.
using SocketOwners = std::map<std::uint64_t, std::vector<Process>>;

/// Passes over the processes that this user may not look into.
SocketOwners socket_owners(const std::string &proc_root = "/proc");

} // namespace ibtrs
