// SPDX-License-Identifier: GPL-2.0
#include "quorum.h"

#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "layout.h"

#include <fmt/format.h>

#include <random>
#include <thread>

namespace ibtrs::mirror {
namespace {

/// So that a forced start outranks whatever the other members have agreed on meanwhile.
constexpr std::uint64_t forced_leap = 1 << 16;

std::string names_in(const Membership &membership,
                     const std::function<bool(const Member &)> &only) {
    std::vector<std::string> names;
    for (const Member &member : membership.members) {
        if (only(member)) {
            names.push_back(member.name);
        }
    }
    return fmt::to_string(fmt::join(names, " or "));
}

Wwids usable_legs(const Membership &membership, const Wwids &members, const Disks &disks) {
    Wwids legs = membership.current();
    std::erase_if(legs, [&](const std::string &wwid) {
        return !members.contains(wwid) || !disks.at(wwid).is_well();
    });
    return legs;
}

} // namespace

std::int64_t longest_timeout_ms(const System &system, const Disks &disks) {
    std::int64_t longest = 0;
    for (const auto &[wwid, disk] : disks) {
        const auto session =
            Folder::open(system.root + layout::session(Side::client, disk.device.session));
        const auto text = session ? session->read("path_timeout_ms") : std::nullopt;
        longest = std::max(longest, parse_number<std::int64_t>(text.value_or("")).value_or(0));
    }
    return longest;
}

Votes Quorum::reachable(const Disks &disks,
                        const std::function<bool(const std::string &)> &only) const {
    std::vector<Device> devices;
    for (const auto &[wwid, disk] : disks) {
        if (only(wwid) && can_be_asked(system_, disk.device)) {
            devices.push_back(disk.device);
        }
    }
    return {system_, devices};
}

const Error *Quorum::trouble_with(const std::string &wwid) const {
    const auto found = troubles_.find(wwid);
    return found == troubles_.end() ? nullptr : &found->second;
}

/// A server that has lost its record has also forgotten its promises, so it has no say any more.
Wwids Quorum::members_in(const Answers &answers, const Membership &membership) {
    Wwids members;
    for (const auto &[wwid, error] : answers.refusals) {
        troubles_.insert_or_assign(wwid, error);
    }
    for (const auto &[wwid, ballot] : answers.ballots) {
        const Member *member = membership.find(wwid);
        if (member == nullptr) {
            continue;
        }
        if (membership_in(ballot).value_or(Membership{}).id == membership.id) {
            members.insert(wwid);
        } else if (!member->joining) {
            troubles_.insert_or_assign(
                wwid, Error(Failure::failed, member->name, "has lost its record of the mirror",
                            "Remove it from the mirror, and add it again with --force."));
        }
    }
    return members;
}

void Quorum::require_start(const Answers &answers, const Disks &disks) {
    const std::string object = "mirror " + mirror_;
    const char *next_step = "Bring that back. To accept the loss of data instead: ibtrsctl mirror "
                            "start NAME --trust LEG";
    const auto newest = newest_of(answers, mirror_);
    if (!newest && !answers.refusals.empty()) {
        throw Error(answers.refusals.begin()->second);
    }
    if (!newest) {
        throw Error(Failure::unreachable, object, "has no member that is mapped and answers",
                    "Map its legs and its witness, and see: ibtrsctl doctor");
    }
    journal_.last = *newest;
    const Wwids members = members_in(answers, *newest);
    if (usable_legs(*newest, members, disks).empty()) {
        throw Error(Failure::unreachable, object,
                    "needs a current leg: " + names_in(*newest, &Member::current), next_step);
    }
    if (!is_quorum(*newest, members)) {
        const auto is_away = [&](const Member &member) { return !members.contains(member.wwid); };
        throw Error(Failure::unreachable, object,
                    "cannot prove which legs are current without " + names_in(*newest, is_away),
                    next_step);
    }
}

void Quorum::take_over(Number number, Membership found, const Wwids &legs, const Disks &disks) {
    std::random_device random;
    found.owner = std::uniform_int_distribution<std::uint64_t>(1)(random);
    found.used = true;
    found.set_current(legs);
    journal_.number = number;
    journal_.sure = legs;
    if (!propose(std::move(found), disks, [] { return false; })) {
        throw troubles_.empty() ? Error(Failure::unreachable, "mirror " + mirror_,
                                        "has lost a member as it started", "It is tried again.")
                                : troubles_.begin()->second;
    }
    journal_.owns = true;
    files_.write(journal_);
}

void Quorum::start(const Disks &disks) {
    troubles_.clear();
    const Answers seen = reachable(disks, [](const std::string &) { return true; }).look();
    // A claim that is bound to fail would only disturb whoever runs the mirror.
    require_start(seen, disks);
    const Wwids members = members_in(seen, journal_.last);
    const Number number = next_epoch(highest_number(seen));
    const Answers claimed = reachable(disks, [&](const std::string &wwid) {
                                return members.contains(wwid);
                            }).claim(number);
    require_start(claimed, disks);

    const Membership found = journal_.last;
    vetted_ = members_in(claimed, found);
    Wwids legs = usable_legs(found, vetted_, disks);
    if (found.owner != 0) {
        // Its last writes may have reached only some legs.
        legs = {*legs.begin()};
        // It may still be reading from a leg that has not been claimed, until it misses this one.
        if (std::ranges::any_of(found.members, [&](const Member &member) {
                return !member.witness && !claimed.ballots.contains(member.wwid);
            })) {
            std::this_thread::sleep_for(std::chrono::milliseconds(2 * found.timeout_ms));
        }
    }
    take_over(number, found, legs, disks);
}

void Quorum::start_from(const Disk &leg) {
    const std::string wwid = leg.device.wwid.value_or("");
    const Votes votes(system_, {leg.device});
    const Answers seen = votes.require_all(votes.look());
    Membership found = newest_of(seen, mirror_).value_or(journal_.last);
    if (found.find(wwid) == nullptr || found.find(wwid)->witness) {
        throw Error(Failure::invalid, name_of(leg.device), "is no leg of mirror " + mirror_,
                    "See its legs: ibtrsctl mirror status");
    }
    found.members = {{wwid, name_of(leg.device)}};
    vetted_ = {wwid};
    troubles_.clear();
    fenced_ = false;
    take_over(next_epoch(std::max(highest_number(seen), journal_.number), forced_leap), found,
              {wwid}, {{wwid, leg}});
}

bool Quorum::propose(Membership next, const Disks &disks, const std::function<bool()> &must_hurry) {
    next.stamp = ++journal_.number;
    next.timeout_ms = longest_timeout_ms(system_, disks);
    std::erase_if(journal_.sure,
                  [&](const std::string &wwid) { return !next.current().contains(wwid); });
    journal_.last = next;
    journal_.confirmed = false;
    // First, so that a successor neither uses this number again, nor trusts an earlier proposal.
    files_.write(journal_);

    const std::string text = format_membership(next);
    const auto has_say = [&](const std::string &wwid) {
        return next.find(wwid) != nullptr && !next.find(wwid)->joining && vetted_.contains(wwid);
    };
    Answers answers = reachable(disks, has_say).store(next.stamp, text, [&](const Answers &yet) {
        return old_members_agree(next, yet.granted) && must_hurry();
    });
    // No rival's claim has reached a member that is joining, so it would accept anything.
    if (old_members_agree(next, answers.granted)) {
        const auto is_joining = [&](const std::string &wwid) {
            return next.find(wwid) != nullptr && next.find(wwid)->joining;
        };
        Answers more = reachable(disks, is_joining).store(next.stamp, text, [&](const Answers &) {
            return is_quorum(next, answers.granted) && must_hurry();
        });
        answers.granted.merge(more.granted);
        answers.refusals.merge(more.refusals);
    }
    vetted_ = up_to_date_ = answers.granted;
    std::erase_if(troubles_, [&](const auto &entry) { return up_to_date_.contains(entry.first); });
    members_in(answers, next);
    if (is_quorum(next, answers.granted)) {
        journal_.confirmed = true;
        journal_.sure = next.current();
        files_.write(journal_);
    }
    return journal_.confirmed;
}

/// Another client has tried to start the mirror, and has left a higher number behind.
void Quorum::claim_again(const Disks &disks, Number above) {
    const Number number = next_epoch(above);
    const auto is_vetted = [&](const std::string &wwid) { return vetted_.contains(wwid); };
    const Answers claimed = reachable(disks, is_vetted).claim(number);
    const auto newest = newest_of(claimed, mirror_);
    if (newest && newest->owner == journal_.last.owner &&
        is_quorum(*newest, members_in(claimed, *newest))) {
        journal_.number = number;
        journal_.confirmed = false;
    }
}

void Quorum::doubt(const std::string &wwid) {
    vetted_.erase(wwid);
    up_to_date_.erase(wwid);
}

bool Quorum::look_for_laggards(const Disks &disks, const std::function<bool()> &must_hurry) {
    const auto lags = [&](const std::string &wwid) {
        return journal_.last.find(wwid) != nullptr && !up_to_date_.contains(wwid);
    };
    const Answers seen = reachable(disks, lags).look([&](const Answers &yet) {
        vetted_.merge(members_in(yet, journal_.last));
        return is_quorum(journal_.last, vetted_) && must_hurry();
    });
    vetted_.merge(members_in(seen, journal_.last));
    bool found = false;
    for (const auto &[wwid, ballot] : seen.ballots) {
        const Membership theirs = membership_in(ballot).value_or(Membership{});
        fenced_ = fenced_ || (theirs.id == journal_.last.id && theirs.stamp > journal_.number);
        found = found || vetted_.contains(wwid) || journal_.last.find(wwid)->joining;
    }
    if (found && !fenced_ && highest_number(seen) > journal_.number) {
        claim_again(disks, highest_number(seen));
    }
    return found && !fenced_;
}

} // namespace ibtrs::mirror
