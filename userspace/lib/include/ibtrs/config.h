// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"
#include "ibtrs/mirrors.h"
#include "ibtrs/model.h"

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrs {

/// A configuration is written in the first version that can hold it.
inline constexpr int config_version = 1;
inline constexpr int latest_config_version = 2;
inline constexpr std::size_t max_config_bytes = std::size_t{16} << 20;
inline constexpr std::size_t max_config_depth = 8;

struct DeviceConfig {
    std::string export_name;
    std::string access;
    std::int64_t no_path_timeout_s = 0;
    std::int64_t stall_timeout_s = 30;
    std::int64_t io_timeout_s = 0;

    bool operator==(const DeviceConfig &) const = default;
};

struct SessionConfig {
    std::string name;
    std::vector<PathSpec> paths;
    std::int64_t port = 0;
    std::string protocol;
    Settings settings; ///< all of them, but user_queue_depth only if there is a cap
    std::vector<DeviceConfig> devices;
    std::int64_t poll_queues = 0;
    std::optional<std::string> server_key{};
    std::string protect = "none";
    std::int64_t tcp_port = default_tcp_port;
    std::map<std::string, std::int64_t> priorities{}; ///< by a path's text, unless it is the usual

    bool operator==(const SessionConfig &) const = default;
};

struct RdsPeerConfig {
    RdsPair pair;
    std::vector<PathSpec> paths; ///< the further ones

    bool operator==(const RdsPeerConfig &) const = default;
};

struct RdsConfig {
    RdsSpec module;
    std::optional<std::vector<RdsPeerConfig>> peers;

    bool operator==(const RdsConfig &) const = default;
};

/// What is absent is left as it is, whereas an empty list asks for none.
struct Config {
    std::optional<std::int64_t> listen_port;
    std::optional<std::vector<ExportSpec>> exports;
    std::optional<std::vector<SessionConfig>> sessions;
    std::optional<RdsConfig> rds{}; ///< asks for ibtrs_rds to be loaded
    std::optional<std::int64_t> tcp_port{};
    std::optional<std::vector<MirrorSpec>> mirrors{};

    bool operator==(const Config &) const = default;
};

/// Leaves out sessions with no disk: they belong to other services.
Config config_of(const Snapshot &snapshot);
ExportSpec spec_of(const Export &exported);
DeviceConfig config_of(const Device &device);
/// Leaves out peers with no further path: traffic alone brings them back.
RdsConfig config_of(const Rds &rds);

std::string format_config(const Config &config);

/// Checks all of a file's content. An error starts with `origin`, and names a line or a key.
Config parse_config(std::string_view bytes, const std::string &origin,
                    const Resolver &resolve = {});

/// Only the name, the disk and the access of each export in such a file. It asks no name server,
/// and a mistake in any other key or entry does not stop it.
std::vector<ExportSpec> exported_disks(std::string_view bytes, const std::string &origin);

/// What is valid in such a file, and yet looks like a slip.
std::vector<std::string> doubts_about_config(std::string_view bytes);

/// Whether writing such a file anew would lose comments.
bool has_comments(std::string_view bytes);

} // namespace ibtrs
