// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"
#include "ibtrsctl/load_monitor.h"
#include "ibtrsctl/screen.h"
#include "ibtrsctl/selection.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <thread>

namespace ibtrsctl {
namespace {

using Clock = std::chrono::steady_clock;
using History = std::deque<double>;

constexpr std::size_t history_length = 12;
constexpr std::size_t export_rows_on_screen = 12;

/// Scaled to its own highest value, with the newest on the right. Only zero is at the bottom.
Text sparkline(const History &history, bool unicode) {
    static constexpr std::array blocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static constexpr std::array letters{"_", ".", ",", "-", "=", "+", "*", "#"};
    const double highest = std::ranges::max(history);
    std::string graph(history_length - history.size(), ' ');
    for (const double value : history) {
        const double level = value > 0 ? std::ceil(value / highest * (blocks.size() - 1)) : 0;
        graph += (unicode ? blocks : letters).at(static_cast<std::size_t>(level));
    }
    return Text::drawing(graph);
}

/// Drops columns until the table fits, and keeps the best figure of latency that there is.
Lines fitted(std::vector<Row> rows, std::optional<std::size_t> columns, bool timed) {
    constexpr std::size_t first_number = 3;
    const auto lay_out = [&] { return aligned(rows, first_number, rows.front().size()); };
    Lines lines = lay_out();
    for (const std::string_view title : {"P50", timed ? "RTT" : "P99", "QUEUED", "IOPS HISTORY"}) {
        if (!columns || lines.front().render(false).size() <= *columns) {
            break;
        }
        const auto is_it = [&](const Text &cell) { return cell.render(false) == title; };
        const auto column = std::ranges::find_if(rows.front(), is_it) - rows.front().begin();
        for (Row &row : rows) {
            if (column < std::ssize(row)) {
                row.erase(row.begin() + column);
            }
        }
        lines = lay_out();
    }
    return lines;
}

/// Remembers each path's last reading and its recent rates.
class Monitor {
public:
    explicit Monitor(Context &context) : context_(context), exports_(context) {
        for (PathStats &stats : stats_of(context.reader, selected_paths(context))) {
            const std::string key = key_of(stats);
            paths_[key].last = std::move(stats);
        }
    }

    TopSample sample() {
        const Seconds interval = Clock::now() - std::exchange(taken_, Clock::now());
        TopSample sample{time_now(), interval.count(), {}, exports_.sample(interval.count())};
        std::map<std::string, Watched> present;
        for (PathStats &stats : stats_of(context_.reader, present_paths())) {
            const std::string key = key_of(stats);
            // A new path counts from zero.
            Watched &watched = present[key] = std::move(paths_[key]);
            const PathRates &rates =
                sample.paths.emplace_back(rates_between(watched.last, stats, interval.count()));
            watched.last = std::move(stats);
            watched.iops.push_back(rates.reads_per_s + rates.writes_per_s);
            if (watched.iops.size() > history_length) {
                watched.iops.pop_front();
            }
        }
        paths_ = std::move(present);
        return sample;
    }

    Lines table(const TopSample &sample, std::optional<std::size_t> columns = {}) const {
        std::vector<Row> rows{heading({"PATH", "STATE", "IOPS HISTORY", "IOPS", "READ/s", "WRITE/s",
                                       "P50", "P99", "RTT", "QUEUED"})};
        std::string session;
        for (const PathRates &path : sample.paths) {
            if (auto title = path.side + " session " + path.session; title != session) {
                session = std::move(title);
                rows.push_back({session});
            }
            rows.push_back({"  " + path.path, state_text(path.state),
                            sparkline(paths_.at(key_of(path)).iops, context_.environment.unicode),
                            format_count(path.reads_per_s + path.writes_per_s),
                            format_bytes(path.read_bytes_per_s),
                            format_bytes(path.write_bytes_per_s), format_duration(path.p50_us),
                            format_duration(path.p99_us), format_duration(path.rtt_us),
                            std::to_string(path.in_flight)});
        }
        Lines lines{Text(sample.time, Tone::dim)};
        append(lines, load_table(sample.exports, columns ? export_rows_on_screen : SIZE_MAX));
        const bool timed = std::ranges::any_of(
            sample.paths, [](const PathRates &path) { return path.p99_us.has_value(); });
        append(lines, fitted(std::move(rows), columns, timed));
        return lines;
    }

private:
    struct Watched {
        PathStats last;
        History iops;
    };

    static std::string key_of(const auto &path) {
        return fmt::format("{}/{}/{}", path.side, path.session, path.path);
    }

    /// A session that was there at the start may go, and come back.
    PathList present_paths() const {
        try {
            return selected_paths(context_);
        } catch (const Error &error) {
            if (error.failure != Failure::not_found) {
                throw;
            }
            return {};
        }
    }

    Context &context_;
    LoadMonitor exports_;
    std::map<std::string, Watched> paths_;
    Clock::time_point taken_ = Clock::now();
};

void run_top(Context &context) {
    const auto interval = std::chrono::ceil<Clock::duration>(
        context.arguments.seconds("--interval", 0.01).value_or(Seconds(1)));
    const auto count = context.arguments.number("--count", {1});
    Monitor monitor(context);
    if (context.environment.terminal && !context.json() && !count) {
        Screen screen(context);
        screen.draw({"Measuring. Press q to stop."});
        while (screen.wait_until(Clock::now() + interval)) {
            screen.draw(monitor.table(monitor.sample(), Screen::columns()));
        }
        return;
    }
    for (std::int64_t shown = 0; !count || shown < *count; ++shown) {
        std::this_thread::sleep_for(interval);
        context.show(
            monitor.sample(), [&](const TopSample &sample) { return monitor.table(sample); },
            Layout::one_line);
    }
}

} // namespace

Commands top_commands() {
    return {
        {.name = "top",
         .summary = "Watch the busiest exports and clients, and each path.",
         .description =
             "On a terminal it redraws one screen until q is pressed. Otherwise, "
             "or with --count, it prints one table after another, and with --json "
             "one line each. A narrow terminal gets fewer columns. P50 and P99 need "
             "stats --timing on. For exports, MEAN is a request's time in the disk, DISK counts "
             "the requests that are there, and LIMIT those that wait for a limit.",
         .parameters = {session_parameter(),
                        option("--interval", "SECONDS", "Between readings; 1 unless given."),
                        option("--count", "N", "Stop after this many readings."), sort_option()},
         .example = "--interval 0.5",
         .kind = "top_sample",
         .run = run_top}};
}

} // namespace ibtrsctl
