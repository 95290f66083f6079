// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/text.h"

#include <fmt/format.h>

#include <algorithm>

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

} // namespace ibtrs
