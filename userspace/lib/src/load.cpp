// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/load.h"

#include "ibtrs/text.h"

#include <fmt/format.h>

#include <array>

namespace ibtrs {
namespace {

LoadRates load_rates(const Load &before, const Load &after, double seconds) {
    const auto rate = [&](std::uint64_t Load::*counter) {
        return static_cast<double>(growth(before.*counter, after.*counter)) / seconds;
    };
    const double requests = rate(&Load::reads) + rate(&Load::writes) + rate(&Load::others);
    return {.requests_per_s = requests,
            .reads_per_s = rate(&Load::reads),
            .writes_per_s = rate(&Load::writes),
            .read_bytes_per_s = rate(&Load::read_bytes),
            .write_bytes_per_s = rate(&Load::write_bytes),
            .errors_per_s = rate(&Load::errors),
            .mean_us =
                requests > 0 ? std::optional(rate(&Load::disk_ns) / requests / 1000) : std::nullopt,
            .in_flight = after.in_flight,
            .waiting = after.waiting};
}

} // namespace

std::uint64_t ExportLoad::counter(const std::string &key) const {
    const auto found = counters.find(key);
    return found != counters.end() ? found->second : 0;
}

Load ExportLoad::total() const {
    return {.reads = counter("read_requests"),
            .read_bytes = counter("read_bytes"),
            .writes = counter("write_requests"),
            .write_bytes = counter("write_bytes"),
            .others = counter("discard_requests") + counter("flush_requests"),
            .errors = counter("errors"),
            .disk_ns = counter("read_ns") + counter("write_ns") + counter("discard_ns") +
                       counter("flush_ns"),
            .in_flight = counter("in_flight"),
            .waiting = counter("waiting")};
}

std::vector<LatencyBucket> ExportLoad::histogram(const std::string &direction) const {
    std::vector<LatencyBucket> buckets;
    for (std::uint64_t bound = 1; bound != 0; bound *= 2) {
        if (const auto found = counters.find(fmt::format("{}_below_{}_us", direction, bound));
            found != counters.end()) {
            buckets.push_back({bound, found->second});
        }
    }
    buckets.push_back({std::nullopt, counter(direction + "_slower")});
    return buckets;
}

bool parse_client_loads(std::string_view text, ExportLoad &load) {
    constexpr std::array columns{&Load::reads,       &Load::read_bytes, &Load::writes,
                                 &Load::write_bytes, &Load::others,     &Load::errors,
                                 &Load::disk_ns,     &Load::in_flight,  &Load::waiting};
    for (const std::string_view line : split(text, "\n")) {
        const auto words = split(line);
        if (words.size() <= columns.size()) {
            return false;
        }
        Load &client = load.clients[std::string(words.front())];
        for (std::size_t index = 0; index < columns.size(); ++index) {
            const auto number = parse_number<std::uint64_t>(words[index + 1]);
            if (!number) {
                return false;
            }
            client.*columns.at(index) = *number;
        }
    }
    return true;
}

ExportRates rates_between(const ExportLoad &before, const ExportLoad &after, double seconds) {
    ExportRates rates{load_rates(before.total(), after.total(), seconds), after.name};
    for (const auto &[session, client] : after.clients) {
        const auto earlier = before.clients.find(session);
        rates.clients.push_back(
            {load_rates(earlier != before.clients.end() ? earlier->second : ClientLoad{}, client,
                        seconds),
             session, client.peer_hostname});
    }
    return rates;
}

} // namespace ibtrs
