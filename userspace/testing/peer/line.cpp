// SPDX-License-Identifier: GPL-2.0
#include "line.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <stdexcept>

namespace peer {
namespace {

constexpr std::string_view hex_digits = "0123456789abcdef";

template <class T> const T &field_of(const Part &part, const std::string &field) {
    const auto found = part.fields.find(field);
    if (found == part.fields.end() || !std::holds_alternative<T>(found->second)) {
        throw std::invalid_argument(part.name + " needs another kind of " + field);
    }
    return std::get<T>(found->second);
}

Number parse_number(std::string_view text, int base) {
    Number number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
    if (error != std::errc() || end != text.end()) {
        throw std::invalid_argument("not a number: " + std::string(text));
    }
    return number;
}

Value parse_value(std::string_view text) {
    if (!text.starts_with('x')) {
        return parse_number(text, 10);
    }
    Bytes bytes;
    for (std::size_t at = 1; at < text.size(); at += 2) {
        bytes += static_cast<char>(parse_number(text.substr(at, 2), 16));
    }
    return bytes;
}

std::string format_value(const Value &value) {
    if (const auto *number = std::get_if<Number>(&value)) {
        return std::to_string(*number);
    }
    std::string text = "x";
    for (const char byte : std::get<Bytes>(value)) {
        text += hex_digits[static_cast<unsigned char>(byte) >> 4];
        text += hex_digits[static_cast<unsigned char>(byte) & 15];
    }
    return text;
}

} // namespace

Number Part::number(const std::string &field) const {
    return field_of<Number>(*this, field);
}

const Bytes &Part::bytes(const std::string &field) const {
    return field_of<Bytes>(*this, field);
}

Number Part::take(const std::string &field, Number otherwise) {
    const Number value = has(field) ? number(field) : otherwise;
    fields.erase(field);
    return value;
}

Bytes Part::take_bytes(const std::string &field, const Bytes &otherwise) {
    Bytes value = has(field) ? bytes(field) : otherwise;
    fields.erase(field);
    return value;
}

void Part::expect_all_taken() const {
    if (!fields.empty()) {
        throw std::invalid_argument(name + " has no field " + fields.begin()->first);
    }
}

Part Part::with(const Part &other) const {
    Part result{name, other.fields};
    result.fields.insert(fields.begin(), fields.end());
    return result;
}

Line parse_line(std::string_view text) {
    Line line(1);
    while (!text.empty()) {
        const auto word = text.substr(0, text.find(' '));
        text.remove_prefix(std::min(text.size(), word.size() + 1));
        if (word == ";") {
            line.emplace_back();
        } else if (line.back().name.empty()) {
            line.back().name = word;
        } else if (const auto equals = word.find('='); equals != std::string_view::npos) {
            line.back().fields[std::string(word.substr(0, equals))] =
                parse_value(word.substr(equals + 1));
        } else {
            throw std::invalid_argument("not a field: " + std::string(word));
        }
    }
    return line;
}

void print(const Line &line) {
    std::string text;
    for (const auto &part : line) {
        text += (text.empty() ? "" : " ; ") + part.name;
        for (const auto &[field, value] : part.fields) {
            text += ' ' + field + '=' + format_value(value);
        }
    }
    std::puts(text.c_str());
    std::fflush(stdout);
}

} // namespace peer
