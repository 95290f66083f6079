// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace ibtrs {

std::string_view trim(std::string_view text) {
    const auto first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) {
        return {};
    }
    return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string lower_case(std::string_view text) {
    std::string lowered(text);
    for (char &letter : lowered) {
        if (letter >= 'A' && letter <= 'Z') {
            letter = static_cast<char>(letter - 'A' + 'a');
        }
    }
    return lowered;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> pieces;
    while (!text.empty()) {
        const auto end = std::min(text.find_first_of(separators), text.size());
        if (const auto piece = trim(text.substr(0, end)); !piece.empty()) {
            pieces.push_back(piece);
        }
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return pieces;
}

std::string printable(std::string_view text) {
    std::string safe;
    for (const char byte : text) {
        if (byte >= ' ' && byte <= '~') {
            safe += byte;
        } else {
            safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
        }
    }
    return safe;
}

std::string in_quotes(std::string_view text) {
    constexpr std::size_t longest = 80;
    return fmt::format("\"{}{}\"", printable(text.substr(0, longest)),
                       text.size() > longest ? "..." : "");
}

std::optional<std::int64_t> parse_bytes(std::string_view text) {
    constexpr std::string_view prefixes = "kmgtp";
    const auto end = std::min(text.find_first_not_of("0123456789."), text.size());
    const auto number = parse_number<double>(text.substr(0, end));
    const std::string unit = lower_case(trim(text.substr(end)));
    const auto power = unit.empty() ? 0 : prefixes.find(unit[0]) + 1;
    const std::string rest = unit.substr(power > 0 ? 1 : 0);
    if (!number || !(rest.empty() || rest == "b" || (power > 0 && rest == "ib"))) {
        return std::nullopt;
    }
    const double bytes = *number * std::pow(rest == "b" ? 1000 : 1024, power);
    const bool is_exact = bytes <= 0x1p53 && (power > 0 || bytes == std::floor(bytes));
    return is_exact ? std::optional(static_cast<std::int64_t>(std::ceil(bytes))) : std::nullopt;
}

} // namespace ibtrs
