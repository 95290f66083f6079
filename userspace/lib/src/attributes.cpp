// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/attributes.h"

#include "ibtrs/address.h"
#include "ibtrs/error.h"
#include "ibtrs/keys.h"
#include "ibtrs/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

namespace ibtrs {
namespace {

constexpr std::size_t longest_name = 63;
constexpr std::size_t longest_wwid = 127;
constexpr std::size_t longest_device = 255;
constexpr std::size_t longest_rnbd_path = 119;

/// A blank would start another option of the same write.
bool is_one_word(std::string_view text, std::size_t longest) {
    return !text.empty() && text.size() <= longest &&
           std::ranges::all_of(text, [](char byte) { return byte > ' ' && byte <= '~'; });
}

bool is_name(std::string_view text) {
    constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz0123456789_.:@-";
    const std::string lowered = lower_case(text);
    return is_one_word(text, longest_name) && letters.find(lowered[0]) < letters.find('_') &&
           lowered.find_first_not_of(letters) == std::string::npos;
}

bool is_rnbd_path(std::string_view text) {
    constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz0123456789_.:@+/-";
    return is_one_word(text, longest_rnbd_path) && text.starts_with('/') &&
           lower_case(text).find_first_not_of(letters) == std::string::npos;
}

std::optional<std::string> chosen(std::span<const Choice> choices, std::string_view value) {
    const std::string lowered = lower_case(value);
    for (const Choice &choice : choices) {
        if (lowered == lower_case(choice.name) ||
            std::ranges::count(split(choice.aliases), lowered) > 0) {
            return std::string(choice.name);
        }
    }
    return std::nullopt;
}

std::optional<std::string> canonical(const Attribute &attribute, std::string_view value) {
    static constexpr auto truths =
        std::to_array<Choice>({{"1", "true yes on"}, {"0", "false no off"}});
    const auto kept_if = [&](bool valid) {
        return valid ? std::optional<std::string>(value) : std::nullopt;
    };
    switch (attribute.type) {
    case Type::integer: {
        const auto number = parse_number<std::int64_t>(value);
        if (!number || *number < attribute.range.least || *number > attribute.range.most) {
            return std::nullopt;
        }
        return std::to_string(*number);
    }
    case Type::bytes: {
        const auto bytes = parse_bytes(value).value_or(-1);
        const bool fits = bytes >= attribute.range.least && bytes <= attribute.range.most;
        return fits || bytes == 0 ? std::optional(std::to_string(bytes)) : std::nullopt;
    }
    case Type::boolean:
        return chosen(truths, value);
    case Type::choice:
        return chosen(attribute.choices, value);
    case Type::name:
        return kept_if(is_name(value));
    case Type::wwid:
        return kept_if(is_one_word(value, longest_wwid));
    case Type::device:
        return kept_if(is_one_word(value, longest_device) && value.starts_with('/'));
    case Type::target:
        return kept_if(is_name(value) || is_rnbd_path(value));
    default:
        throw std::logic_error(fmt::format("{} holds no plain value", attribute.file));
    }
}

std::string choices_in_words(std::span<const Choice> choices) {
    std::string words;
    for (const Choice &choice : choices) {
        words += words.empty() ? "" : &choice == &choices.back() ? " or " : ", ";
        words += choice.name;
        if (!choice.aliases.empty()) {
            words += fmt::format(" ({})", fmt::join(split(choice.aliases), ", "));
        }
    }
    return words;
}

} // namespace

const Attribute &attribute(Place place, std::string_view file) {
    for (const Attribute &row : attributes()) {
        if (row.place == place && row.file == file) {
            return row;
        }
    }
    throw std::logic_error(fmt::format("{} is not in the attribute table", file));
}

std::vector<const Attribute *> settings_of(Place place) {
    std::vector<const Attribute *> settings;
    for (const Attribute &row : attributes()) {
        if (row.place == place && row.access == Access::read_write &&
            (row.type == Type::integer || row.type == Type::choice || row.type == Type::bytes)) {
            settings.push_back(&row);
        }
    }
    return settings;
}

std::string accepted_values(const Attribute &attribute) {
    const Range range = attribute.range;
    switch (attribute.type) {
    case Type::integer:
        if (range.bounded()) {
            return fmt::format("a whole number from {} to {}", range.least, range.most);
        }
        return range.least == 0 ? "a whole number"
                                : fmt::format("a whole number from {} up", range.least);
    case Type::bytes:
        return fmt::format("0, or {} to {} bytes", range.least, range.most);
    case Type::boolean:
        return "1 (true) or 0 (false)";
    case Type::choice:
        return choices_in_words(attribute.choices);
    case Type::name:
        return fmt::format("1 to {} letters, digits or _.:@- that start with a letter or digit",
                           longest_name);
    case Type::wwid:
        return fmt::format("1 to {} printable ASCII characters without blanks", longest_wwid);
    case Type::device:
        return fmt::format("an absolute path of up to {} ASCII characters without blanks",
                           longest_device);
    case Type::target:
        return fmt::format("an export's name, or with protocol rtrs a device's path of up to {} "
                           "letters, digits or _.:@+/-",
                           longest_rnbd_path);
    case Type::key:
        return "a public key of 64 hexadecimal digits";
    case Type::key_list:
        return "entries joined by commas";
    case Type::address:
        return "ip:<IPv4 or IPv6> or gid:<GID>";
    case Type::path:
        return "[<source>,]<destination>";
    case Type::path_list:
        return "a [<source>,]<destination> line for each";
    case Type::allow_list:
        return fmt::format("any, or up to {} IP or gid: networks joined by commas",
                           max_allow_entries);
    default:
        return "text";
    }
}

std::string checked_value(const Attribute &attribute, std::string_view value,
                          std::string_view object) {
    if (attribute.type == Type::key) {
        return checked_key(value, std::string(object));
    }
    if (auto text = canonical(attribute, trim(value))) {
        return *text;
    }
    throw Error(Failure::invalid, std::string(object), "cannot be " + in_quotes(value),
                fmt::format("Give {}.", accepted_values(attribute)));
}

std::string checked_name(std::string_view name, std::string_view object) {
    return checked_value(attribute(Place::block_device, "session"), name, object);
}

} // namespace ibtrs
