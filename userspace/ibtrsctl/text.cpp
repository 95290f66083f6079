// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/text.h"

#include "ibtrs/text.h"

#include <algorithm>
#include <array>

namespace ibtrsctl {
namespace {

bool starts_character(char byte) {
    return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80U;
}

/// Takes up to `columns` characters, and counts them off.
std::string_view take_columns(std::string_view bytes, std::size_t &columns) {
    for (std::size_t at = 0; at < bytes.size(); ++at) {
        if (starts_character(bytes[at])) {
            if (columns == 0) {
                return bytes.substr(0, at);
            }
            --columns;
        }
    }
    return bytes;
}

} // namespace

Text::Text(const std::string &text, Tone tone)
    : spans_{{ibtrs::printable(text), tone}}, width_(spans_[0].bytes.size()) {}

Text Text::drawing(std::string characters, Tone tone) {
    Text text;
    text.width_ = static_cast<std::size_t>(std::ranges::count_if(characters, starts_character));
    text.spans_.push_back({std::move(characters), tone});
    return text;
}

Text &Text::operator+=(const Text &more) {
    spans_.insert(spans_.end(), more.spans_.begin(), more.spans_.end());
    width_ += more.width_;
    return *this;
}

std::string Text::render(bool colour, std::size_t columns) const {
    static constexpr std::array<std::string_view, 6> escapes{"",         "\x1b[1m",  "\x1b[2m",
                                                             "\x1b[32m", "\x1b[33m", "\x1b[31m"};
    std::string line;
    for (const Span &span : spans_) {
        const std::string_view shown = take_columns(span.bytes, columns);
        if (colour && span.tone != Tone::plain && !shown.empty()) {
            line.append(escapes.at(static_cast<std::size_t>(span.tone))).append(shown) += "\x1b[0m";
        } else {
            line += shown;
        }
    }
    line.erase(line.find_last_not_of(' ') + 1);
    return line;
}

Text state_text(const std::string &state) {
    const auto is_any = [&](std::initializer_list<std::string_view> states) {
        return std::ranges::find(states, state) != states.end();
    };
    if (is_any({"connected", "running", "ok", "done", "current", "present"})) {
        return {state, Tone::good};
    }
    if (state == "idle") {
        return state;
    }
    const bool bad = is_any({"disconnected", "unreachable", "failed", "problem", "stalled",
                             "missing", "fenced", "unattended"});
    return {state, bad ? Tone::bad : Tone::warning};
}

Lines aligned(const std::vector<Row> &rows, std::size_t first_number, std::size_t end_of_numbers) {
    std::vector<std::size_t> widths;
    for (const Row &row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        // A last cell may run on, unless it is a number.
        const std::size_t measured = row.size() - (row.size() > end_of_numbers ? 1 : 0);
        for (std::size_t column = 0; column < measured; ++column) {
            widths[column] = std::max(widths[column], row[column].width());
        }
    }
    Lines lines;
    for (const Row &row : rows) {
        Text &line = lines.emplace_back();
        for (std::size_t column = 0; column < row.size(); ++column) {
            const Text &cell = row[column];
            const std::size_t spare = std::max(widths[column], cell.width()) - cell.width();
            const bool number = column >= first_number && column < end_of_numbers;
            if (number) {
                line += std::string(spare, ' ');
            }
            line += cell;
            line += std::string(2 + (number ? 0 : spare), ' ');
        }
    }
    return lines;
}

Row heading(const std::vector<const char *> &titles) {
    Row row;
    for (const char *title : titles) {
        row.emplace_back(title, Tone::bold);
    }
    return row;
}

void append(Lines &lines, const Lines &more, const char *indent) {
    for (const Text &line : more) {
        lines.push_back(indent + line);
    }
}

std::string wrapped(std::string_view paragraph, std::size_t columns) {
    std::string lines;
    std::size_t used = 0;
    for (const std::string_view word : ibtrs::split(paragraph)) {
        if (used > 0) {
            const bool fits = used + 1 + word.size() <= columns;
            lines += fits ? ' ' : '\n';
            used = fits ? used + 1 : 0;
        }
        lines += word;
        used += word.size();
    }
    return lines;
}

} // namespace ibtrsctl
