// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/load_monitor.h"

#include "ibtrsctl/units.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

using Rank = double (*)(const LoadRates &);

constexpr auto sort_orders = std::to_array<Choice>({{"iops"}, {"bandwidth"}, {"time"}});

Rank rank_of(const Arguments &given) {
    const std::string order = checked_value({{}, {}, {}, Type::choice, {}, {}, sort_orders},
                                            given.find("--sort").value_or("iops"), "--sort");
    if (order == "bandwidth") {
        return [](const LoadRates &load) { return load.read_bytes_per_s + load.write_bytes_per_s; };
    }
    if (order == "time") {
        return [](const LoadRates &load) { return load.requests_per_s * load.mean_us.value_or(0); };
    }
    return [](const LoadRates &load) { return load.requests_per_s; };
}

Row load_row(const std::string &name, const LoadRates &load) {
    return {name,
            format_count(load.requests_per_s),
            format_bytes(load.read_bytes_per_s),
            format_bytes(load.write_bytes_per_s),
            format_duration(load.mean_us),
            std::to_string(load.in_flight),
            std::to_string(load.waiting),
            format_count(load.errors_per_s)};
}

} // namespace

Parameter sort_option() {
    Parameter sort =
        option("--sort", "WORD",
               "What ranks exports and their clients: iops unless given, bandwidth, or "
               "time in the disk.");
    for (const auto &order : sort_orders) {
        sort.choices.emplace_back(order.name);
    }
    return sort;
}

LoadMonitor::LoadMonitor(Context &context) : context_(context), rank_(rank_of(context.arguments)) {
    sample(1);
}

std::vector<ExportRates> LoadMonitor::sample(double seconds) {
    const auto session = context_.arguments.find("SESSION");
    const auto is_other = [&](const ClientRates &client) {
        return session && client.session != session && !client.session.starts_with(*session + "@");
    };
    std::vector<ExportRates> all;
    std::map<std::string, ExportLoad> present;
    for (ExportLoad &load : context_.reader.export_loads()) {
        ExportRates rates = rates_between(last_[load.name], load, seconds);
        present[rates.name] = std::move(load);
        std::erase_if(rates.clients, is_other);
        std::ranges::stable_sort(rates.clients, std::greater{}, rank_);
        if (!rates.clients.empty() || (!session && rates.requests_per_s > 0)) {
            all.push_back(std::move(rates));
        }
    }
    last_ = std::move(present);
    std::ranges::stable_sort(all, std::greater{}, rank_);
    return all;
}

Lines load_table(const std::vector<ExportRates> &exports, std::size_t most_rows) {
    if (exports.empty()) {
        return {};
    }
    std::vector<Row> rows{
        heading({"EXPORT", "IOPS", "READ/s", "WRITE/s", "MEAN", "DISK", "LIMIT", "ERR/s"})};
    auto next = exports.begin();
    for (; next != exports.end() && rows.size() <= most_rows; ++next) {
        rows.push_back(load_row(next->name, *next));
        for (const ClientRates &client : next->clients) {
            rows.push_back(load_row("  " + client.peer_hostname.value_or(client.session), client));
        }
    }
    Lines lines = aligned(rows, 1, rows.front().size());
    if (next != exports.end()) {
        lines.emplace_back(fmt::format("and {} more", exports.end() - next), Tone::dim);
    }
    return lines;
}

} // namespace ibtrsctl
