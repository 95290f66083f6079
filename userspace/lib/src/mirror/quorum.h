// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "disks.h"
#include "run_files.h"
#include "votes.h"

namespace ibtrs::mirror {

using Clock = std::chrono::steady_clock;

/// How long this host may take to miss one of the disks.
std::int64_t longest_timeout_ms(const System &system, const Disks &disks);

/// Gets a membership agreed by the servers, and keeps the journal's account of that.
class Quorum {
public:
    Quorum(const System &system, const RunFiles &files, Journal &journal, std::string mirror)
        : system_(system), files_(files), journal_(journal), mirror_(std::move(mirror)) {}

    /// Makes this host the owner. Throws Error, which says what is lacking, if it may not be yet.
    void start(const Disks &disks);
    /// The same on the operator's word, with this leg as the only member.
    void start_from(const Disk &leg);

    /// Returns whether it has been confirmed. Once it is, `must_hurry` may leave the others'
    /// answers.
    bool propose(Membership next, const Disks &disks, const std::function<bool()> &must_hurry);
    /// Looks at the members that have missed a proposal. Returns whether to send them one.
    bool look_for_laggards(const Disks &disks, const std::function<bool()> &must_hurry);

    /// Its server may have restarted, or its disk have been mapped anew.
    void doubt(const std::string &wwid);
    /// Whether its server holds the latest proposal, and so lets this host use it.
    bool is_up_to_date(const std::string &wwid) const { return up_to_date_.contains(wwid); }
    const Error *trouble_with(const std::string &wwid) const;
    /// Another client has started the mirror.
    bool is_fenced() const { return fenced_; }

private:
    Votes reachable(const Disks &disks, const std::function<bool(const std::string &)> &only) const;
    Wwids members_in(const Answers &answers, const Membership &membership);
    void require_start(const Answers &answers, const Disks &disks);
    void claim_again(const Disks &disks, Number above);
    void take_over(Number number, Membership found, const Wwids &legs, const Disks &disks);

    const System &system_;
    const RunFiles &files_;
    Journal &journal_;
    std::string mirror_;
    Wwids vetted_; ///< their servers have been seen to have a record of this mirror
    Wwids up_to_date_;
    std::map<std::string, Error> troubles_;
    bool fenced_ = false;
};

} // namespace ibtrs::mirror
