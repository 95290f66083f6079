// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/units.h"

#include <fmt/format.h>

#include <array>
#include <chrono>
#include <ctime>
#include <span>

namespace ibtrsctl {
namespace {

/// Three digits or so, and the largest unit that leaves one before the point.
std::string scaled(double value, double step, std::span<const char *const> units) {
    std::size_t unit = 0;
    for (; value >= step - 0.5 && unit + 1 < units.size(); ++unit) {
        value /= step;
    }
    const int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return fmt::format("{:.{}f}{}", value, decimals, units[unit]);
}

} // namespace

std::string format_bytes(double bytes) {
    return scaled(bytes, 1024, std::array{" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"});
}

std::string format_count(double count) {
    return scaled(count, 1000, std::array{"", "k", "M", "G"});
}

std::string format_duration(std::optional<double> us) {
    return us ? scaled(*us, 1000, std::array{" us", " ms", " s"}) : "-";
}

std::string format_adapter(const ibtrs::Path &path) {
    return path.hca_name   ? fmt::format("{}/{}", *path.hca_name, path.hca_port.value_or(0))
           : path.is_tcp() ? "TCP"
                           : "-";
}

std::string format_extent(const ibtrs::Mirror &mirror) {
    std::string text = format_bytes(static_cast<double>(mirror.size_bytes.value_or(0)));
    if (mirror.activity) {
        text += fmt::format(", {}: {:.0f}%", *mirror.activity, 100 * mirror.progress.value_or(0));
    }
    return text + (mirror.seconds_left ? fmt::format(", {} s left", *mirror.seconds_left) : "");
}

std::string time_now() {
    using namespace std::chrono;
    const auto now = system_clock::now();
    const std::time_t whole = system_clock::to_time_t(now);
    std::tm parts{};
    std::array<char, 32> text{};
    std::strftime(text.data(), text.size(), "%FT%T", ::gmtime_r(&whole, &parts));
    return fmt::format("{}.{:03}Z", text.data(),
                       floor<milliseconds>(now.time_since_epoch()).count() % 1000);
}

} // namespace ibtrsctl
