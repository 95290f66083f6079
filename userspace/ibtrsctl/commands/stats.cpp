// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"
#include "ibtrsctl/selection.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ibtrsctl {
namespace {

std::string count_and_bytes(std::uint64_t count, std::uint64_t bytes) {
    return fmt::format("{} ({})", count, format_bytes(static_cast<double>(bytes)));
}

std::string scatterlist_summary(const std::vector<ScatterlistBucket> &buckets) {
    std::vector<std::string> parts;
    std::uint64_t least = 0;
    for (const auto &[below, requests] : buckets) {
        const std::string upwards = !below                ? " or more"
                                    : *below == least + 1 ? ""
                                                          : fmt::format("-{}", *below - 1);
        if (requests > 0) {
            parts.push_back(fmt::format("{}{}: {}", least, upwards, requests));
        }
        least = below.value_or(least);
    }
    return parts.empty() ? "-" : fmt::to_string(fmt::join(parts, ", "));
}

Lines counter_lines(const PathStats &stats) {
    std::vector<Row> rows{
        {"reads", count_and_bytes(stats.reads, stats.read_bytes)},
        {"writes", count_and_bytes(stats.writes, stats.write_bytes)},
        {"in flight", std::to_string(stats.in_flight)},
        {"messages in", count_and_bytes(stats.messages_received, stats.messages_received_bytes)},
        {"messages out", count_and_bytes(stats.messages_sent, stats.messages_sent_bytes)},
        {"completions a poll",
         fmt::format("{} on average, {} at most", stats.completions_per_poll_mean,
                     stats.completions_per_poll_max)}};
    if (stats.side == "client") {
        const auto &moved = stats.migrations_from_cpu;
        rows.push_back({"failed over", std::to_string(stats.failed_over.value_or(0))});
        rows.push_back({"reconnects", fmt::format("{} succeeded, {} failed",
                                                  stats.reconnects_succeeded.value_or(0),
                                                  stats.reconnects_failed.value_or(0))});
        rows.push_back({"round trip", format_duration(stats.rtt_us)});
        rows.push_back({"by scatterlist length", scatterlist_summary(stats.scatterlists)});
        rows.push_back({"on another CPU", std::to_string(std::reduce(moved.begin(), moved.end()))});
    }
    for (const auto &[name, count] : stats.transport) {
        if (count > 0) {
            rows.push_back({name, std::to_string(count)});
        }
    }
    return aligned(rows);
}

/// From the first bucket in use to the last.
Lines histogram(const std::vector<LatencyBucket> &buckets, bool unicode) {
    constexpr double longest_bar = 40;
    const auto used = [](const LatencyBucket &bucket) { return bucket.requests > 0; };
    const auto end = std::find_if(buckets.rbegin(), buckets.rend(), used).base();
    const auto most = std::ranges::max(buckets, {}, &LatencyBucket::requests).requests;
    std::vector<Row> rows;
    for (auto bucket = std::ranges::find_if(buckets, used); bucket < end; ++bucket) {
        const double share = static_cast<double>(bucket->requests) / static_cast<double>(most);
        std::string bar;
        for (auto left = std::lround(std::ceil(share * longest_bar)); left > 0; --left) {
            bar += unicode ? "█" : "#";
        }
        rows.push_back({bucket->below_us ? "< " + format_duration(bucket->below_us) : "longer",
                        std::to_string(bucket->requests), Text::drawing(bar)});
    }
    return aligned(rows, 0, 2);
}

void add_latency_lines(Lines &lines, const char *title, const std::optional<Latency> &latency,
                       bool unicode) {
    if (latency && latency->requests > 0) {
        lines.emplace_back(
            fmt::format("  {} latency: p50 {}, p90 {}, p99 {}, p99.9 {}, max {}", title,
                        format_duration(latency->p50_us), format_duration(latency->p90_us),
                        format_duration(latency->p99_us), format_duration(latency->p999_us),
                        format_duration(latency->max_us)));
        append(lines, histogram(latency->buckets, unicode), "    ");
    }
}

Lines stats_lines(const StatsReport &report, bool unicode) {
    Lines lines;
    for (const PathStats &stats : report.paths) {
        if (!lines.empty()) {
            lines.emplace_back();
        }
        lines.push_back(
            Text(fmt::format("{} session {}, path {}: ", stats.side, stats.session, stats.path),
                 Tone::bold) +
            state_text(stats.state));
        append(lines, counter_lines(stats), "  ");
        const std::size_t before = lines.size();
        add_latency_lines(lines, "read", stats.read_latency, unicode);
        add_latency_lines(lines, "write", stats.write_latency, unicode);
        if (stats.side == "client" && lines.size() == before) {
            lines.emplace_back("  No request was timed. See --timing.", Tone::dim);
        }
    }
    return lines.empty() ? Lines{"No paths."} : lines;
}

/// A path that has gone meanwhile has no counters left to change.
void unless_gone(const auto &change) {
    try {
        change();
    } catch (const Error &error) {
        if (error.failure != Failure::not_found) {
            throw;
        }
    }
}

std::optional<bool> given_timing(const Arguments &given) {
    const Attribute on_or_off{{}, {}, {}, Type::boolean, {}};
    const auto word = given.find("--timing");
    return word ? std::optional(checked_value(on_or_off, *word, "--timing") == "1") : std::nullopt;
}

void run_stats(Context &context) {
    const auto timing = given_timing(context.arguments);
    const bool reset = context.arguments.has("--reset");
    const PathList paths = selected_paths(context);
    StatsReport report{stats_of(context.reader, paths)};
    for (const ClientPath &path : paths.client) {
        if (reset) {
            unless_gone([&] { context.control.reset_stats(Side::client, path); });
        }
        if (timing) {
            unless_gone([&] { context.control.set_timing(path, *timing); });
        }
    }
    if (reset) {
        for (const ServerPath &path : paths.server) {
            unless_gone([&] { context.control.reset_stats(Side::server, path); });
        }
    }
    if (timing && !reset) {
        context.confirm(report);
        return;
    }
    context.show(std::move(report), [&](const StatsReport &read) {
        return stats_lines(read, context.environment.unicode);
    });
}

} // namespace

Commands stats_commands() {
    Parameter timing = option("--timing", "on|off",
                              "Start or stop timing requests on the client, which is off at first. "
                              "Starting empties the histograms.");
    timing.choices = {"on", "off"};
    return {{.name = "stats",
             .summary = "Show counters, latency histograms and percentiles.",
             .description = "A percentile is an upper bound: the end of its bucket, which is a "
                            "power of two, or the maximum if that is less. Transport counters of "
                            "zero are left out of the text.",
             .parameters = {session_parameter(), path_parameter(),
                            flag("--reset", "Show the counters, then set them to zero."), timing},
             .example = "store --reset",
             .kind = "stats",
             .run = run_stats}};
}

} // namespace ibtrsctl
