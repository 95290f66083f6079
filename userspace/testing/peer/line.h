// SPDX-License-Identifier: GPL-2.0
// Commands, answers and events are lines like `send connection=1 ; message payload=x6869`.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace peer {

using Number = std::uint64_t;
using Bytes = std::string;
using Value = std::variant<Number, Bytes>; // written in decimal, or as `x` and hexadecimal

/// A name and its fields. Asking for a field that is missing, or of the other kind, throws.
struct Part {
    std::string name;
    std::map<std::string, Value> fields = {};

    bool has(const std::string &field) const { return fields.contains(field); }
    Number number(const std::string &field) const;
    const Bytes &bytes(const std::string &field) const;

    std::optional<Number> find(const std::string &field) const {
        return has(field) ? std::optional(number(field)) : std::nullopt;
    }

    /// Removes a field and returns it, so that whatever is left at the end was misspelt.
    Number take(const std::string &field, Number otherwise);
    Bytes take_bytes(const std::string &field, const Bytes &otherwise = {});
    void expect_all_taken() const;

    /// A copy in which the other's fields replace these.
    Part with(const Part &other) const;
};

using Line = std::vector<Part>;

Line parse_line(std::string_view text);
void print(const Line &line);

} // namespace peer
