// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrsctl {

enum class Tone { plain, bold, dim, good, warning, bad };

/// Part of a line for people. Whatever it is made from is made printable, so it cannot steer a
/// terminal, and its width is known.
class Text {
public:
    Text() = default;
    Text(const std::string &text, Tone tone = Tone::plain);
    Text(const char *text, Tone tone = Tone::plain) : Text(std::string(text), tone) {}
    /// A dash if there is none.
    Text(const std::optional<std::string> &text) : Text(text.value_or("-")) {}

    /// For this program's own UTF-8 characters, of one column each.
    static Text drawing(std::string characters, Tone tone = Tone::plain);

    Text &operator+=(const Text &more);
    friend Text operator+(Text left, const Text &right) {
        left += right;
        return left;
    }

    std::size_t width() const { return width_; }
    std::string render(bool colour,
                       std::size_t columns = std::numeric_limits<std::size_t>::max()) const;

private:
    struct Span {
        std::string bytes;
        Tone tone;
    };

    std::vector<Span> spans_;
    std::size_t width_ = 0;
};

using Lines = std::vector<Text>;
using Row = std::vector<Text>;

/// A state, in the tone of what it means.
Text state_text(const std::string &state);

/// Lines up the rows. The columns from `first_number` up to `end_of_numbers` go to the right.
Lines aligned(const std::vector<Row> &rows, std::size_t first_number = 0,
              std::size_t end_of_numbers = 0);
Row heading(const std::vector<const char *> &titles);

void append(Lines &lines, const Lines &more, const char *indent = "");

/// Breaks a paragraph at blanks.
std::string wrapped(std::string_view paragraph, std::size_t columns);

} // namespace ibtrsctl
