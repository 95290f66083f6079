// SPDX-License-Identifier: GPL-2.0
#include "votes.h"

#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "layout.h"
#include "refusals.h"

#include <fmt/format.h>

#include <cerrno>
#include <thread>

namespace ibtrs::mirror {
namespace {

/// A server gives up on its record after ten seconds.
constexpr std::chrono::seconds vote_patience(12);

Error refusal_of(const Device &device, int error_number) {
    const auto refusal = [&](Failure failure, const char *cause, const char *next_step) {
        return Error(failure, name_of(device), cause, next_step, error_number);
    };
    switch (error_number) {
    case EBADE:
        return refusal(Failure::busy, "has been claimed by another client",
                       "See who has it, on its server: ibtrsctl export list");
    case EBUSY:
        return refusal(Failure::busy, "is shared, or is not held by this host",
                       "On its server: ibtrsctl export set NAME --no-shared");
    case ENODATA:
        return refusal(Failure::unsupported, "has no wwid or no record on its server",
                       "Export it with ibtrsctl, and give --wwid if its disk has no id.");
    case EOPNOTSUPP:
        return refusal(Failure::unsupported, "is on a server that knows no mirrors",
                       "Upgrade the server, and map it with the native protocol.");
    case EIO:
        return refusal(Failure::failed, "is on a server that cannot write its record",
                       "Run ibtrsctl doctor there.");
    case ENOENT:
        return refusal(Failure::not_found, "is not exported now", "Run ibtrsctl doctor there.");
    default:
        return system_error(name_of(device), "asked", error_number);
    }
}

/// Returns whether the answer is no longer to be waited for.
bool take_answer(const System &system, const Device &device, Answers &answers) {
    const auto folder = Folder::open(system.root + layout::device(device));
    const std::string line = (folder ? folder->read("vote") : std::nullopt).value_or("none");
    const auto words = split(line);
    const std::string wwid = device.wwid.value_or("");
    if (line == "granted") {
        answers.granted.insert(wwid);
    } else if (words.size() == 2 && words[0] == "refused") {
        answers.refusals.emplace(wwid, refusal_of(device, parse_number<int>(words[1]).value_or(0)));
    } else if (words.size() >= 4 && words[0] == "seen") {
        answers.ballots[wwid] = {parse_number<Number>(words[1]).value_or(0), words[2] == "1",
                                 words[3] == "1", words.size() > 4 ? words[4].data() : ""};
    }
    return line != "pending" || !can_be_asked(system, device);
}

} // namespace

std::string name_of(const Device &device) {
    return device.session + "/" + device.export_name;
}

bool can_be_asked(const System &system, const Device &device) {
    const auto session = Folder::open(system.root + layout::session(Side::client, device.session));
    return session && !session->read("state").value_or("disconnected").starts_with("disconnected");
}

Answers Votes::ask(const std::string &question, const Enough &enough) const {
    Answers answers;
    std::vector<Device> pending;
    for (const Device &device : devices_) {
        try {
            if (const int error =
                    system_.write(system_.root + layout::device(device) + "/vote", question)) {
                throw refusal_of(device, error);
            }
            pending.push_back(device);
        } catch (const Error &error) {
            answers.refusals.emplace(
                device.wwid.value_or(""),
                error.error_number == ENOENT ? modules_too_old(name_of(device), "mirrors") : error);
        }
    }
    const auto start = std::chrono::steady_clock::now();
    while (true) {
        std::erase_if(pending,
                      [&](const Device &device) { return take_answer(system_, device, answers); });
        const auto waited = std::chrono::steady_clock::now() - start;
        if (pending.empty() || waited > vote_patience || (enough && enough(answers))) {
            return answers;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1) + waited / 16);
    }
}

Answers Votes::claim(Number number, const Enough &enough) const {
    const Answers claimed = ask(fmt::format("claim {}", number), enough);
    std::vector<Device> granting = devices_;
    std::erase_if(granting, [&](const Device &device) {
        return !claimed.granted.contains(device.wwid.value_or(""));
    });
    Answers answers = Votes(system_, granting).look(enough);
    std::erase_if(answers.ballots, [&](const auto &entry) {
        return entry.second.number != number || !entry.second.is_mine;
    });
    answers.refusals.insert(claimed.refusals.begin(), claimed.refusals.end());
    return answers;
}

Answers Votes::store(Number number, const std::string &text, const Enough &enough) const {
    return ask(fmt::format("store {} {}", number, text), enough);
}

const Answers &Votes::require_all(const Answers &answers) const {
    for (const Device &device : devices_) {
        const std::string wwid = device.wwid.value_or("");
        if (answers.refusals.contains(wwid)) {
            throw Error(answers.refusals.at(wwid));
        }
        if (!answers.granted.contains(wwid) && !answers.ballots.contains(wwid)) {
            throw Error(Failure::unreachable, "the server of " + name_of(device), "does not answer",
                        "Find out why: ibtrsctl doctor");
        }
    }
    return answers;
}

Number highest_number(const Answers &answers) {
    Number highest = 0;
    for (const auto &[wwid, ballot] : answers.ballots) {
        highest = std::max(highest, ballot.number);
    }
    return highest;
}

std::optional<Membership> membership_in(const Ballot &ballot) try {
    return ballot.text.empty() ? std::nullopt : std::optional(parse_membership(ballot.text));
} catch (const Error &) {
    return std::nullopt;
}

std::optional<Membership> newest_of(const Answers &answers, const std::string &name) {
    std::optional<Membership> newest;
    for (const auto &[wwid, ballot] : answers.ballots) {
        auto found = ballot.text.empty() ? Membership{} : parse_membership(ballot.text);
        if (found.name != name) {
            continue;
        }
        if (newest && newest->id != found.id) {
            throw Error(Failure::invalid, "the name " + name, "belongs to two different mirrors",
                        "Give the legs of one of them, with --leg.");
        }
        if (!newest || found.stamp > newest->stamp) {
            newest = std::move(found);
        }
    }
    return newest;
}

} // namespace ibtrs::mirror
