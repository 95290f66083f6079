// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/processes.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ibtrs {

/// What an RDS6_INFO_* option of getsockopt() returns.
struct RdsTable {
    std::size_t row_size = 0;
    std::string bytes;
};

struct RdsTables {
    RdsTable sockets;
    RdsTable unsent;
    RdsTable unacknowledged;
    RdsTable unread;
    std::uint64_t own_inode = 0; ///< of the socket that asked
};

struct RdsSocket {
    std::uint64_t inode = 0;
    std::optional<std::string> local;
    std::optional<std::int64_t> local_port;
    std::optional<std::string> peer;
    std::optional<std::int64_t> peer_port;
    std::uint64_t send_buffer_bytes = 0;
    std::uint64_t send_messages = 0;
    std::uint64_t send_bytes = 0;
    std::uint64_t receive_buffer_bytes = 0;
    std::uint64_t receive_messages = 0;
    std::uint64_t receive_bytes = 0;
    std::vector<Process> processes;
};

/// In the order of their addresses and ports, without the one that asked.
std::vector<RdsSocket> sockets_in(const RdsTables &tables, const SocketOwners &owners);

} // namespace ibtrs
