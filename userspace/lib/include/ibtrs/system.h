// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/address.h"
#include "ibtrs/events.h"
#include "ibtrs/model.h"
#include "ibtrs/rds_pair.h"
#include "ibtrs/rds_sockets.h"
#include "ibtrs/route.h"

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrs {

/// All that the library takes from the machine, so that a test can stand in for any part.
struct System {
    /// Any root but /sys is not this kernel's, so the functions that ask the kernel stay unset.
    static System at(const std::string &root = "/sys");

    std::string root;
    std::function<int(const std::string &path, std::string_view value)> write;
    Resolver resolve;

    std::function<void(const std::string &name, const std::string &parameters)> load_module;
    std::function<bool(const std::string &name)> module_is_installed;
    std::function<std::optional<Route>(const PathSpec &path)> find_route;
    std::function<bool(const std::string &path)> is_block_device;
    std::function<std::optional<std::string>(const std::string &path)> kernel_name;
    std::function<std::string(const std::string &path)> lasting_path;
    std::function<EventSource()> listen;

    /// Of a block device, the latest first, without those that another mount covers.
    std::function<std::vector<std::string>(const std::string &name)> mount_points;
    // These return an errno or 0, and refuse what is in use.
    std::function<int(const std::string &folder)> unmount;
    std::function<int(const std::string &name)> stop_layer; ///< an md array or a dm volume
    std::function<int(const std::string &name)> unload_module;

    std::function<RdsTables()> read_rds_tables;
    std::function<SocketOwners()> socket_owners;
    /// The round trip to port 0. Empty after the timeout, or once the descriptor `stop` is
    /// readable.
    std::function<std::optional<std::chrono::nanoseconds>(
        const RdsPair &pair, std::chrono::nanoseconds timeout, int stop)>
        ping_rds;

    std::string state_folder; ///< for the exports' records; empty for none
    std::string run_folder;   ///< for what lasts until the next boot; empty for none
    std::string config_file;  ///< that the boot applies; empty for none
    std::function<std::optional<std::string>()> host_id;
    /// The errno that a writable export of a block device would meet, or 0.
    std::function<int(const std::string &path)> refusal_to_claim;
    std::function<std::optional<std::int64_t>(const PathSpec &path, std::int64_t mtu)>
        largest_packet;
    std::string key_folder;    ///< for the host's keys; empty for none
    std::string volume_folder; ///< for a file on each volume; empty for none
    std::function<bool(const std::string &path)> is_regular_file;
    std::function<Pool(const std::string &name)> examine_pool;
};

} // namespace ibtrs
