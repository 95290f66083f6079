// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/model.h"
#include "ibtrs/stats.h"

#include <string_view>

// The I/O that a server counts for each export, and for each of its clients.

namespace ibtrs {

struct Load {
    std::uint64_t reads = 0;
    std::uint64_t read_bytes = 0;
    std::uint64_t writes = 0;
    std::uint64_t write_bytes = 0;
    std::uint64_t others = 0;
    std::uint64_t errors = 0;
    std::uint64_t disk_ns = 0;
    std::uint64_t in_flight = 0;
    std::uint64_t waiting = 0;
};

struct ClientLoad : Load {
    std::optional<std::string> peer_hostname{};
};

struct ExportLoad {
    std::string name;
    Counters counters;                           ///< of the file `stats`
    std::map<std::string, ClientLoad> clients{}; ///< by session

    /// 0 if the module has none of that name.
    std::uint64_t counter(const std::string &key) const;
    Load total() const;
    /// `direction` is read or write.
    std::vector<LatencyBucket> histogram(const std::string &direction) const;
};

struct LoadRates {
    double requests_per_s = 0;
    double reads_per_s = 0;
    double writes_per_s = 0;
    double read_bytes_per_s = 0;
    double write_bytes_per_s = 0;
    double errors_per_s = 0;
    std::optional<double> mean_us{};
    std::uint64_t in_flight = 0;
    std::uint64_t waiting = 0;
};

struct ClientRates : LoadRates {
    std::string session;
    std::optional<std::string> peer_hostname;
};

struct ExportRates : LoadRates {
    std::string name;
    std::vector<ClientRates> clients{};
};

/// Takes in the file `session_stats`, passing over added fields. False if it is malformed.
bool parse_client_loads(std::string_view text, ExportLoad &load);

/// A client that is new counts from zero.
ExportRates rates_between(const ExportLoad &before, const ExportLoad &after, double seconds);

} // namespace ibtrs
