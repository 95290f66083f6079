// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrs {

inline constexpr std::string_view blanks = " \t\r\n";

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

/// The trimmed pieces between any of the separators, empty ones left out.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = blanks);

/// Writes each byte outside printable ASCII as \xNN, so that no text can steer a terminal.
std::string printable(std::string_view text);

/// For messages: in quotes, printable, and cut short if long.
std::string in_quotes(std::string_view text);

/// Like 512, 20G or 1.5TiB. As in coreutils, K and KiB are 1024, and KB is 1000.
std::optional<std::int64_t> parse_bytes(std::string_view text);

/// Empty unless all of the text is one decimal number that fits.
template <typename Number> std::optional<Number> parse_number(std::string_view text) {
    Number number{};
    const char *end = text.data() + text.size();
    const auto result = std::from_chars(text.data(), end, number);
    if (result.ec != std::errc{} || result.ptr != end) {
        return std::nullopt;
    }
    return number;
}

} // namespace ibtrs
