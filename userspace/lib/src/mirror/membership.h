// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/model.h"

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// What the servers keep for a mirror, and the rules for changing it. tests/model/mirror.pml checks
// these rules, and Documentation/mirrors.md explains them.

namespace ibtrs::mirror {

inline constexpr std::size_t most_legs = 3;

/// A claim raises the high half, and each of the owner's changes the low one.
using Number = std::uint64_t;

inline Number next_epoch(Number number, std::uint64_t leap = 1) {
    return ((number >> 32) + leap) << 32;
}

/// Members, by their wwids.
using Wwids = std::set<std::string>;

struct Member {
    std::string wwid;
    std::string name; ///< "<session>/<export>", as its last owner knew it
    bool witness = false;
    bool current = false; ///< it holds every acknowledged write
    bool present = true;  ///< the owner hears it
    bool joining = false;
    bool leaving = false;

    bool operator==(const Member &) const = default;
};

struct Membership {
    std::string name;
    std::uint64_t id = 0;
    Number stamp = 0;        ///< the number that it was stored with
    std::uint64_t owner = 0; ///< random for each start; 0 once it has stopped in good order
    bool used = false;       ///< it has been started
    std::int64_t size_bytes = 0;
    std::int64_t compared_bytes = 0; ///< from here on, what was never written may differ
    std::int64_t chunk_bytes = 0;
    std::int64_t block_bytes = 0;
    std::int64_t timeout_ms = 0; ///< the longest that the owner takes to miss a leg
    std::vector<Member> members;

    bool operator==(const Membership &) const = default;

    const Member *find(const std::string &wwid) const;
    Member *find(const std::string &wwid);
    Wwids current() const;
    void set_current(const Wwids &legs);
    std::size_t count_legs() const;
    std::int64_t count_chunks() const { return (size_bytes + chunk_bytes - 1) / chunk_bytes; }
    /// A member is joining or leaving.
    bool is_changing() const;
};

std::string format_membership(const Membership &membership);
/// Throws Error unless this release can use it.
Membership parse_membership(std::string_view text);

/// Whether these members may claim the mirror, or confirm this membership.
bool is_quorum(const Membership &membership, const Wwids &members);
/// The same, leaving out a member that is joining.
bool old_members_agree(const Membership &membership, const Wwids &members);

/// The legs to propose as current. `sure` were so in each proposal since the last that was
/// confirmed, any of which a server may hold.
Wwids legs_to_propose(Wwids sound, const Wwids &sure);

/// What an export is to its mirror, from its own record. Empty if it is in none.
std::optional<MirrorPart> part_of(std::string_view text, const std::string &wwid);

} // namespace ibtrs::mirror
