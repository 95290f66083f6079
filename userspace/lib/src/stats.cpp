// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/stats.h"

#include "ibtrs/text.h"

#include <algorithm>
#include <cmath>

namespace ibtrs {
namespace {

using Counts = std::vector<std::uint64_t>;

/// The numbers that a text starts with.
Counts leading_counts(std::string_view text) {
    Counts counts;
    for (const std::string_view word : split(text)) {
        if (const auto count = parse_number<std::uint64_t>(word)) {
            counts.push_back(*count);
        } else if (parse_number<std::int64_t>(word)) {
            counts.push_back(0); // a sum over CPUs can dip below zero while it is taken
        } else {
            break;
        }
    }
    return counts;
}

template <typename... Members> bool assign_counts(std::string_view text, Members &...members) {
    const Counts counts = leading_counts(text);
    if (counts.size() < sizeof...(members)) {
        return false;
    }
    auto next = counts.begin();
    ((members = *next++), ...);
    return true;
}

/// A line like "< 8 us: 1 2".
struct LabelledLine {
    std::string_view first_word;
    std::optional<std::uint64_t> bound; ///< the second word
    Counts counts;
};

std::vector<LabelledLine> labelled_lines(std::string_view text, std::size_t least_counts) {
    std::vector<LabelledLine> lines;
    for (const std::string_view line : split(text, "\n")) {
        const auto colon = line.find(':');
        const auto label = split(line.substr(0, colon));
        Counts counts = leading_counts(line.substr(colon + 1));
        if (colon != std::string_view::npos && !label.empty() && counts.size() >= least_counts) {
            lines.push_back({label[0],
                             parse_number<std::uint64_t>(label.size() > 1 ? label[1] : ""),
                             std::move(counts)});
        }
    }
    return lines;
}

Latency latency_column(const std::vector<LabelledLine> &lines, std::size_t column) {
    std::vector<LatencyBucket> buckets;
    std::uint64_t max_us = 0;
    for (const auto &[first_word, bound, counts] : lines) {
        if (first_word == "<" && bound) {
            buckets.push_back({bound, counts[column]});
        } else if (first_word == ">=") {
            buckets.push_back({std::nullopt, counts[column]});
        } else if (first_word == "maximum") {
            max_us = counts[column];
            break;
        }
    }
    return summarise(std::move(buckets), max_us);
}

bool parse_latency(std::string_view text, PathStats &stats) {
    const auto lines = labelled_lines(text, 2);
    stats.read_latency = latency_column(lines, 0);
    stats.write_latency = latency_column(lines, 1);
    return !stats.read_latency->buckets.empty();
}

bool parse_scatterlists(std::string_view text, PathStats &stats) {
    for (const auto &[first_word, bound, counts] : labelled_lines(text, 1)) {
        if (const auto entries = parse_number<std::uint32_t>(first_word)) {
            stats.scatterlists.push_back({std::uint64_t{*entries} + 1, counts[0]});
        } else if (first_word == "<" && bound) {
            stats.scatterlists.push_back({bound, counts[0]});
        } else if (first_word == ">=") {
            stats.scatterlists.push_back({std::nullopt, counts[0]});
        }
    }
    return !stats.scatterlists.empty();
}

bool parse_migrations(std::string_view text, PathStats &stats) {
    for (LabelledLine &line : labelled_lines(text, 1)) {
        if (line.first_word == "from") {
            stats.migrations_from_cpu = std::move(line.counts);
        } else if (line.first_word == "to") {
            stats.migrations_to_cpu = std::move(line.counts);
        }
    }
    return !stats.migrations_from_cpu.empty() &&
           stats.migrations_from_cpu.size() == stats.migrations_to_cpu.size();
}

bool parse_polls(std::string_view text, PathStats &stats) {
    const auto words = split(text);
    const auto mean = parse_number<double>(words.size() > 1 ? words[1] : "");
    stats.completions_per_poll_mean = mean.value_or(0);
    return mean && std::isfinite(*mean) && assign_counts(text, stats.completions_per_poll_max);
}

bool parse_transport(std::string_view text, PathStats &stats) {
    for (const std::string_view line : split(text, "\n")) {
        const std::string_view name = split(line).front();
        if (const Counts counts = leading_counts(line.substr(name.size())); !counts.empty()) {
            stats.transport[std::string(name)] = counts[0];
        }
    }
    return !stats.transport.empty();
}

/// Reads and writes together, of the interval alone.
Latency latency_between(const PathStats &before, const PathStats &after) {
    std::vector<LatencyBucket> buckets;
    std::uint64_t max_us = 0;
    for (const auto member : {&PathStats::read_latency, &PathStats::write_latency}) {
        const auto &older = before.*member;
        const auto &newer = after.*member;
        if (!older || !newer || older->buckets.size() != newer->buckets.size()) {
            return {};
        }
        const bool was_reset = newer->requests < older->requests;
        buckets.resize(newer->buckets.size());
        for (std::size_t index = 0; index < buckets.size(); ++index) {
            buckets[index].below_us = newer->buckets[index].below_us;
            buckets[index].requests += growth(was_reset ? 0 : older->buckets[index].requests,
                                              newer->buckets[index].requests);
        }
        max_us = std::max(max_us, newer->max_us.value_or(0));
    }
    return summarise(std::move(buckets), max_us);
}

} // namespace

std::uint64_t growth(std::uint64_t before, std::uint64_t after) {
    return after >= before ? after - before : after;
}

bool parse_stats_file(std::string_view file, std::string_view text, PathStats &stats) {
    if (file == "rdma") {
        const auto take = [&](auto &...more) {
            return assign_counts(text, stats.reads, stats.read_bytes, stats.writes,
                                 stats.write_bytes, stats.in_flight, more...);
        };
        return stats.side == "server" ? take() : take(stats.failed_over);
    }
    if (file == "reconnects") {
        return assign_counts(text, stats.reconnects_succeeded, stats.reconnects_failed);
    }
    if (file == "user_ib_msgs") {
        return assign_counts(text, stats.messages_received, stats.messages_received_bytes,
                             stats.messages_sent, stats.messages_sent_bytes);
    }
    if (file == "wc_completion") {
        return parse_polls(text, stats);
    }
    if (file == "rdma_lat_us") {
        return parse_latency(text, stats);
    }
    if (file == "rdma_lat_sum") {
        return stats.read_latency && stats.write_latency &&
               assign_counts(text, stats.read_latency->sum_us, stats.write_latency->sum_us);
    }
    if (file == "sg_entries") {
        return parse_scatterlists(text, stats);
    }
    if (file == "cpu_migration") {
        return parse_migrations(text, stats);
    }
    if (file == "transport") {
        return parse_transport(text, stats);
    }
    return file == "rdma_lat"; // rdma_lat_us says the same more finely
}

Latency summarise(std::vector<LatencyBucket> buckets, std::uint64_t max_us) {
    Latency latency;
    latency.buckets = std::move(buckets);
    for (const LatencyBucket &bucket : latency.buckets) {
        latency.requests += bucket.requests;
    }
    if (latency.requests == 0) {
        return latency;
    }
    const auto percentile = [&](std::uint64_t per_mille) {
        // The rank, rounded up, in a form that cannot overflow.
        const std::uint64_t rank = latency.requests / 1000 * per_mille +
                                   (latency.requests % 1000 * per_mille + 999) / 1000;
        std::uint64_t seen = 0;
        for (const LatencyBucket &bucket : latency.buckets) {
            seen += bucket.requests;
            if (seen >= rank) {
                return std::min(bucket.below_us.value_or(max_us), max_us);
            }
        }
        return max_us;
    };
    latency.p50_us = percentile(500);
    latency.p90_us = percentile(900);
    latency.p99_us = percentile(990);
    latency.p999_us = percentile(999);
    latency.max_us = max_us;
    return latency;
}

PathRates rates_between(const PathStats &before, const PathStats &after, double seconds) {
    const auto rate = [&](std::uint64_t PathStats::*counter) {
        return static_cast<double>(growth(before.*counter, after.*counter)) / seconds;
    };
    const Latency latency = latency_between(before, after);
    return {.side = after.side,
            .session = after.session,
            .path = after.path,
            .state = after.state,
            .rtt_us = after.rtt_us,
            .in_flight = after.in_flight,
            .reads_per_s = rate(&PathStats::reads),
            .writes_per_s = rate(&PathStats::writes),
            .read_bytes_per_s = rate(&PathStats::read_bytes),
            .write_bytes_per_s = rate(&PathStats::write_bytes),
            .p50_us = latency.p50_us,
            .p99_us = latency.p99_us};
}

} // namespace ibtrs
