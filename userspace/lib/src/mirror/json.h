// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/error.h"
#include "ibtrs/text.h"
#include "membership.h"

#include <nlohmann/json.hpp>

// JSON that only this library writes. Each document has a version.

template <typename Value> struct nlohmann::adl_serializer<std::optional<Value>> {
    static void to_json(json &to, const std::optional<Value> &value) {
        to = value ? json(*value) : json();
    }
    static void from_json(const json &from, std::optional<Value> &value) {
        value = from.is_null() ? std::nullopt : std::optional(from.get<Value>());
    }
};

namespace ibtrs::mirror {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Member, wwid, name, witness, current, present, joining, leaving)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Membership, name, id, stamp, owner, used, size_bytes,
                                   compared_bytes, chunk_bytes, block_bytes, timeout_ms, members)

inline constexpr int document_version = 1;

std::string format_document(const auto &value) {
    nlohmann::json json = value;
    json["version"] = document_version;
    return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

template <typename Value> Value parse_document(std::string_view text, const std::string &object) {
    try {
        const auto json = nlohmann::json::parse(text);
        if (json.at("version") != document_version) {
            throw Error(Failure::unsupported, object, "was written by a later release",
                        "Use that release.");
        }
        return json.get<Value>();
    } catch (const nlohmann::json::exception &error) {
        throw Error(Failure::failed, object, "cannot be understood: " + in_quotes(error.what()),
                    "Only ibtrsctl may write it.");
    }
}

} // namespace ibtrs::mirror
