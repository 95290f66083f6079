// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/keys.h"

#include "ibtrs/error.h"
#include "ibtrs/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace ibtrs {
namespace {

constexpr std::size_t key_digits = 64;

std::vector<std::string_view> entries_of(const std::vector<std::string> &lists) {
    std::vector<std::string_view> entries;
    for (const std::string &list : lists) {
        std::ranges::copy(split(list, ",\n"), std::back_inserter(entries));
    }
    return entries;
}

void check_count(std::size_t count, std::size_t most, const std::string &object) {
    if (count > most) {
        throw Error(Failure::limit, object, fmt::format("has {} keys", count),
                    fmt::format("Give up to {}.", most));
    }
}

} // namespace

std::string checked_key(std::string_view text, const std::string &object) {
    std::string key = lower_case(trim(text));
    const char *next_step = "Give what `ibtrsctl key show` prints on the other host.";
    if (key.find("private") != std::string::npos) {
        throw Error(Failure::invalid, object, "is a private key, which must not leave its host",
                    next_step);
    }
    if (key.size() != key_digits) {
        throw Error(Failure::invalid, object,
                    fmt::format("is no key: it has {} characters, not {}", key.size(), key_digits),
                    next_step);
    }
    if (const auto at = key.find_first_not_of("0123456789abcdef"); at != std::string::npos) {
        throw Error(Failure::invalid, object,
                    fmt::format("is no key: character {} is no hexadecimal digit", at + 1),
                    next_step);
    }
    return key;
}

AllowedKeys parse_key_list(const std::vector<std::string> &lists, const std::string &object) {
    const auto entries = entries_of(lists);
    const auto is_only = [&](std::string_view word) {
        return entries.size() == 1 && entries.front() == word;
    };
    if (is_only("none")) {
        return std::nullopt;
    }
    std::set<std::string> keys;
    if (!is_only("nobody")) {
        // An empty word is most likely a variable that was not set.
        for (const std::string &list : lists) {
            if (entries_of({list}).empty()) {
                checked_key("", object);
            }
        }
        for (const std::string_view entry : entries) {
            keys.insert(checked_key(entry, object));
        }
    }
    check_count(keys.size(), max_allowed_keys, object);
    return std::vector(keys.begin(), keys.end());
}

std::string key_list_text(const AllowedKeys &keys) {
    return !keys ? "none" : keys->empty() ? "nobody" : fmt::to_string(fmt::join(*keys, ","));
}

std::vector<std::string> parse_rds_keys(const std::vector<std::string> &lists,
                                        const Resolver &resolve) {
    const std::string object = "the list of RDS keys";
    const auto given = entries_of(lists);
    std::vector<std::string> entries;
    if (lists.empty() || (given.size() == 1 && given.front() == "none")) {
        return entries;
    }
    for (const std::string_view entry : given.empty() ? std::vector<std::string_view>{""} : given) {
        const auto sign = entry.find('=');
        const std::string peer(trim(entry.substr(0, sign)));
        if (sign == std::string_view::npos || sign + 1 == entry.size() || peer == "any") {
            throw Error(Failure::invalid, object, "has an entry that is no PEER=KEY",
                        "Give an address, a network or a host name, then = and its key.");
        }
        const std::string key =
            checked_key(entry.substr(sign + 1), "the key of " + printable(peer));
        for (const std::string &network : parse_allow_list({peer}, resolve)) {
            entries.push_back(fmt::format("{}={}", network, key));
        }
    }
    check_count(entries.size(), max_rds_keys, object);
    return entries;
}

} // namespace ibtrs
