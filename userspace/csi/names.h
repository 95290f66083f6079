// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "calls.h"

// No text of a caller's becomes the name of a file, an export or a logical volume, unless it is
// made of small letters, digits and hyphens.

namespace ibtrs::csi {

enum class Kind { volume, snapshot };

/// What a volume or a snapshot is called on the servers, like "csi-pvc-1234".
std::string own_name(Kind kind, std::string_view callers_name);
/// Empty unless own_name() could have made it.
std::optional<Kind> kind_of(std::string_view name);
bool is_server_name(std::string_view text);

/// Like "csi-pvc-1234:left,right,third", with the members' servers.
struct Id {
    std::string name;
    std::vector<std::string> servers;

    static Id of(const pb::Manifest &manifest);
    static std::optional<Id> parse(Kind kind, std::string_view text);
    /// Throws Refusal, since nothing can have such an id.
    static Id existing(Kind kind, std::string_view text);
    std::string text() const;
    bool operator==(const Id &) const = default;
};

Refusal no_such(std::string_view id);

/// Of a node's session to a server, which all volumes with those settings share.
std::string session_name(const std::string &server, const pb::Settings &settings);
std::string server_in_session(std::string_view session);

/// A node's id is "<name>@<its host's public key>", so the controller needs no list of nodes.
std::string node_id(std::string_view name, std::string_view key);
std::string name_in_node_id(std::string_view id);
/// Throws Refusal if it has none.
std::string key_in_node_id(std::string_view id);

} // namespace ibtrs::csi
