// SPDX-License-Identifier: GPL-2.0
#include "membership.h"

#include "bitmap.h"
#include "json.h"

#include <algorithm>
#include <bit>

namespace ibtrs::mirror {
namespace {

constexpr std::int64_t most_timeout_ms = 600'000;

bool is_power_of_two(std::int64_t number) {
    return number > 0 && std::has_single_bit(static_cast<std::uint64_t>(number));
}

bool makes_sense(const Membership &membership) {
    Wwids distinct;
    for (const Member &member : membership.members) {
        if (!distinct.insert(member.wwid).second || (member.witness && member.current)) {
            return false;
        }
    }
    return distinct.size() <= most_legs + 1 && membership.count_legs() <= most_legs &&
           !membership.current().empty() && is_power_of_two(membership.chunk_bytes) &&
           membership.chunk_bytes >= least_chunk_bytes && membership.size_bytes > 0 &&
           membership.size_bytes / membership.chunk_bytes <= most_chunks &&
           membership.compared_bytes >= 0 && membership.timeout_ms >= 0 &&
           membership.timeout_ms <= most_timeout_ms;
}

/// Two voters have no majority that could outlast a fault. The current legs decide instead, so a
/// lone one can go on, and nobody else can start without it.
bool agree(const Membership &membership, const Wwids &members, bool Member::*without) {
    std::size_t voters = 0;
    std::size_t votes = 0;
    for (const Member &member : membership.members) {
        if (!(member.*without)) {
            ++voters;
            votes += members.count(member.wwid);
        }
    }
    return voters > 2 ? 2 * votes > voters : std::ranges::includes(members, membership.current());
}

std::optional<std::string> need_of(const Membership &membership, const Member &self) {
    if (membership.owner == 0 || !self.present) {
        return std::nullopt;
    }
    Membership without = membership;
    without.find(self.wwid)->current = false;
    if (without.current().empty()) {
        return "it has the only current leg";
    }
    Wwids others;
    for (const Member &member : membership.members) {
        if (member.present && member.wwid != self.wwid) {
            others.insert(member.wwid);
        }
    }
    if (!is_quorum(without, others)) {
        return "too few of the other members are there to decide without it";
    }
    return std::nullopt;
}

} // namespace

const Member *Membership::find(const std::string &wwid) const {
    const auto found = std::ranges::find(members, wwid, &Member::wwid);
    return found == members.end() ? nullptr : &*found;
}

Member *Membership::find(const std::string &wwid) {
    const auto found = std::ranges::find(members, wwid, &Member::wwid);
    return found == members.end() ? nullptr : &*found;
}

Wwids Membership::current() const {
    Wwids legs;
    for (const Member &member : members) {
        if (member.current) {
            legs.insert(member.wwid);
        }
    }
    return legs;
}

void Membership::set_current(const Wwids &legs) {
    for (Member &member : members) {
        member.current = legs.contains(member.wwid);
    }
}

std::size_t Membership::count_legs() const {
    return static_cast<std::size_t>(std::ranges::count(members, false, &Member::witness));
}

bool Membership::is_changing() const {
    return std::ranges::any_of(
        members, [](const Member &member) { return member.joining || member.leaving; });
}

std::string format_membership(const Membership &membership) {
    return format_document(membership);
}

Membership parse_membership(std::string_view text) {
    const std::string object = "the mirror's record";
    auto membership = parse_document<Membership>(text, object);
    if (!makes_sense(membership)) {
        throw Error(Failure::failed, object, "makes no sense", "Only ibtrsctl may write it.");
    }
    return membership;
}

bool old_members_agree(const Membership &membership, const Wwids &members) {
    return agree(membership, members, &Member::joining);
}

/// While a member joins or leaves, both the old voters and the new ones must agree.
bool is_quorum(const Membership &membership, const Wwids &members) {
    return old_members_agree(membership, members) && agree(membership, members, &Member::leaving);
}

Wwids legs_to_propose(Wwids sound, const Wwids &sure) {
    if (std::ranges::find_first_of(sound, sure) == sound.end()) {
        sound.insert(sure.begin(), sure.end());
    }
    return sound;
}

std::optional<MirrorPart> part_of(std::string_view text, const std::string &wwid) try {
    if (text.empty()) {
        return std::nullopt;
    }
    const Membership membership = parse_membership(text);
    const Member *self = membership.find(wwid);
    MirrorPart part{.mirror = membership.name, .role = "former", .stamp = membership.stamp};
    if (self != nullptr) {
        part.role = self->witness ? "witness" : self->current ? "current" : "stale";
        part.needed = need_of(membership, *self);
    }
    for (const std::string &leg : membership.current()) {
        part.current_legs.push_back(membership.find(leg)->name);
    }
    return part;
} catch (const Error &error) {
    return MirrorPart{"", "unknown", error.what()};
}

} // namespace ibtrs::mirror
