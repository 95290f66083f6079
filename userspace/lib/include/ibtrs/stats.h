// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrs {

struct LatencyBucket {
    std::optional<std::uint64_t> below_us; ///< the last bucket has no bound
    std::uint64_t requests = 0;
};

/// A percentile is the bound of its bucket, or the maximum if that is less.
struct Latency {
    std::uint64_t requests = 0;
    std::optional<std::uint64_t> p50_us;
    std::optional<std::uint64_t> p90_us;
    std::optional<std::uint64_t> p99_us;
    std::optional<std::uint64_t> p999_us;
    std::optional<std::uint64_t> max_us;
    std::vector<LatencyBucket> buckets;
    std::optional<std::uint64_t> sum_us{};
};

struct ScatterlistBucket {
    std::optional<std::uint64_t> below_entries;
    std::uint64_t requests = 0;
};

/// The optional members and the lists are the client's alone.
struct PathStats {
    std::string side;
    std::string session;
    std::string path;
    std::string state;
    std::optional<std::int64_t> rtt_us;
    std::uint64_t reads = 0;
    std::uint64_t read_bytes = 0;
    std::uint64_t writes = 0;
    std::uint64_t write_bytes = 0;
    std::uint64_t in_flight = 0;
    std::optional<std::uint64_t> failed_over;
    std::optional<std::uint64_t> reconnects_succeeded;
    std::optional<std::uint64_t> reconnects_failed;
    std::uint64_t completions_per_poll_max = 0;
    double completions_per_poll_mean = 0;
    std::uint64_t messages_received = 0;
    std::uint64_t messages_received_bytes = 0;
    std::uint64_t messages_sent = 0;
    std::uint64_t messages_sent_bytes = 0;
    std::optional<Latency> read_latency;
    std::optional<Latency> write_latency;
    std::vector<ScatterlistBucket> scatterlists;
    std::vector<std::uint64_t> migrations_from_cpu;
    std::vector<std::uint64_t> migrations_to_cpu;
    std::map<std::string, std::uint64_t> transport;
};

/// What a path did between two readings.
struct PathRates {
    std::string side;
    std::string session;
    std::string path;
    std::string state;
    std::optional<std::int64_t> rtt_us;
    std::uint64_t in_flight = 0;
    double reads_per_s = 0;
    double writes_per_s = 0;
    double read_bytes_per_s = 0;
    double write_bytes_per_s = 0;
    std::optional<std::uint64_t> p50_us;
    std::optional<std::uint64_t> p99_us;
};

/// Takes in one file of stats/, passing over added fields and lines. False if it is malformed.
bool parse_stats_file(std::string_view file, std::string_view text, PathStats &stats);

Latency summarise(std::vector<LatencyBucket> buckets, std::uint64_t max_us);

/// A counter that fell was reset, and counts from zero.
PathRates rates_between(const PathStats &before, const PathStats &after, double seconds);

/// By how much a counter has risen, or its value if it has been reset.
std::uint64_t growth(std::uint64_t before, std::uint64_t after);

} // namespace ibtrs
