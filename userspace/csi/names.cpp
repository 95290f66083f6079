// SPDX-License-Identifier: GPL-2.0
#include "names.h"

#include "ibtrs/keys.h"
#include "ibtrs/text.h"

#include <fmt/format.h>
#include <sodium.h>

namespace ibtrs::csi {
namespace {

// An id with three servers then has at most the 128 bytes that CSI allows.
constexpr std::size_t longest_plain_name = 48;
constexpr std::size_t longest_server_name = 24;
constexpr std::size_t most_members = 3;

bool is_plain(std::string_view text, std::size_t longest) {
    return !text.empty() && text.size() <= longest &&
           text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
}

std::string_view prefix_of(Kind kind) {
    return kind == Kind::volume ? "csi" : "csis";
}

} // namespace

std::string own_name(Kind kind, std::string_view callers_name) {
    if (is_plain(callers_name, longest_plain_name)) {
        return fmt::format("{}-{}", prefix_of(kind), callers_name);
    }
    std::array<unsigned char, 16> hash{};
    crypto_generichash(hash.data(), hash.size(),
                       reinterpret_cast<const unsigned char *>(callers_name.data()),
                       callers_name.size(), nullptr, 0);
    return fmt::format("{}.{:02x}", prefix_of(kind), fmt::join(hash, ""));
}

std::optional<Kind> kind_of(std::string_view name) {
    const std::size_t end = name.find_first_of("-.");
    for (const Kind kind : {Kind::volume, Kind::snapshot}) {
        if (end != std::string::npos && name.substr(0, end) == prefix_of(kind) &&
            is_plain(name.substr(end + 1), longest_plain_name)) {
            return kind;
        }
    }
    return std::nullopt;
}

bool is_server_name(std::string_view text) {
    return is_plain(text, longest_server_name);
}

Id Id::of(const pb::Manifest &manifest) {
    Id id{manifest.name(), {}};
    for (const pb::Member &member : manifest.members()) {
        id.servers.push_back(member.server());
    }
    return id;
}

std::optional<Id> Id::parse(Kind kind, std::string_view text) {
    const auto parts = split(text, ":,");
    if (parts.size() < 2 || parts.size() > 1 + most_members || kind_of(parts[0]) != kind) {
        return std::nullopt;
    }
    Id id{std::string(parts[0]), {parts.begin() + 1, parts.end()}};
    const bool is_valid = id.text() == text && std::ranges::all_of(id.servers, is_server_name);
    return is_valid ? std::optional(std::move(id)) : std::nullopt;
}

Id Id::existing(Kind kind, std::string_view text) {
    auto id = parse(kind, text);
    if (!id) {
        throw no_such(text);
    }
    return std::move(*id);
}

std::string Id::text() const {
    return fmt::format("{}:{}", name, fmt::join(servers, ","));
}

Refusal no_such(std::string_view id) {
    return {Code::NOT_FOUND, in_quotes(id) + " does not exist"};
}

std::string session_name(const std::string &server, const pb::Settings &settings) {
    return fmt::format("{}{}.{}.{}", csi_session_prefix, server, settings.paths(),
                       settings.protect());
}

std::string server_in_session(std::string_view session) {
    const auto parts = split(session, ".");
    return std::string(session.starts_with(csi_session_prefix) && parts.size() > 1 ? parts[1] : "");
}

std::string node_id(std::string_view name, std::string_view key) {
    return fmt::format("{}@{}", name, key);
}

std::string name_in_node_id(std::string_view id) {
    return std::string(id.substr(0, id.rfind('@')));
}

std::string key_in_node_id(std::string_view id) try {
    const std::size_t at = id.rfind('@');
    return checked_key(at == std::string::npos ? "" : id.substr(at + 1), "its key");
} catch (const Error &) {
    throw Refusal(Code::NOT_FOUND, in_quotes(id) + " is not the id of a node of this driver");
}

} // namespace ibtrs::csi
