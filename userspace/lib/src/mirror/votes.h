// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/error.h"
#include "ibtrs/system.h"
#include "membership.h"

#include <functional>
#include <map>

// Asking several servers at once, each through the device that is mapped from it.

namespace ibtrs::mirror {

struct Ballot {
    Number number = 0;
    bool is_mine = false; ///< this device gave that number
    bool is_blank = false;
    std::string text;
};

/// By wwid. A server that has not answered is in none of these.
struct Answers {
    Wwids granted;
    std::map<std::string, Ballot> ballots;
    std::map<std::string, Error> refusals;
};

class Votes {
public:
    /// Says whether to stop waiting for the rest.
    using Enough = std::function<bool(const Answers &)>;

    Votes(const System &system, std::vector<Device> devices)
        : system_(system), devices_(std::move(devices)) {}

    Answers look(const Enough &enough = {}) const { return ask("look", enough); }
    /// The ballots are those that the number has been granted for, as they are from then on.
    Answers claim(Number number, const Enough &enough = {}) const;
    /// An empty text takes the exports out of their mirror.
    Answers store(Number number, const std::string &text, const Enough &enough = {}) const;

    /// Throws Error unless every server has answered, and none has refused.
    const Answers &require_all(const Answers &answers) const;

private:
    Answers ask(const std::string &question, const Enough &enough) const;

    const System &system_;
    std::vector<Device> devices_;
};

std::string name_of(const Device &device);
/// Whether its session has a path, whatever has become of its disk.
bool can_be_asked(const System &system, const Device &device);
Number highest_number(const Answers &answers);
/// Empty unless it can be understood.
std::optional<Membership> membership_in(const Ballot &ballot);
/// The latest of this name. Throws Error if two different mirrors have the name.
std::optional<Membership> newest_of(const Answers &answers, const std::string &name);

} // namespace ibtrs::mirror
