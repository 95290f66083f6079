// SPDX-License-Identifier: GPL-2.0
// What the commands ask of a mirror that has been started. A request is answered once it holds.
#include "monitor.h"

#include <fmt/format.h>

namespace ibtrs::mirror {
namespace {

const Disk &disk_named(const Disks &disks, const std::string &name) {
    for (const auto &[wwid, disk] : disks) {
        if (name_of(disk.device) == name) {
            return disk;
        }
    }
    throw Error(Failure::not_found, name, "is not mapped for writing", "Map it: ibtrsctl map");
}

} // namespace

bool Monitor::is_open(const Request &request) const {
    return request.action != Action::none && request.id != journal_.answered;
}

void Monitor::answer(const Request &request, const std::optional<Error> &error) {
    journal_.answered = request.id;
    journal_.refusal = error ? std::optional(Complaint::of(*error)) : std::nullopt;
}

const Member &Monitor::member_named(const std::string &name) const {
    const auto found = std::ranges::find(journal_.last.members, name, &Member::name);
    if (found == journal_.last.members.end()) {
        throw Error(Failure::not_found, name, "is no member of mirror " + name_,
                    "See which are: ibtrsctl mirror status " + name_);
    }
    return *found;
}

/// For what must not wait for a job, since that may be waiting too. Returns whether to stop.
bool Monitor::serve_without_array(const Request &request) try {
    const bool is_stuck = journal_.status.state == "waiting" || journal_.status.state == "fenced";
    const std::string object = "mirror " + name_;
    if (request.action == Action::stop && !array_ && (!job_runs_ || !journal_.owns)) {
        return true;
    }
    if (request.action == Action::stop && is_stuck && !journal_.abandoned && has_lost_leg()) {
        if (!request.force) {
            throw Error(Failure::needs_force, object, "is " + journal_.status.state,
                        "End the programs that use it, and add --force. That gives up its I/O.");
        }
        journal_.abandoned = true;
        files_.write(journal_);
    }
    if (journal_.abandoned) {
        for (auto &[wwid, disk] : disks_) {
            finder_.set_role(disk, Role::detached);
        }
    }
    if (request.action == Action::trust) {
        const Disk &leg = disk_named(disks_, request.member);
        const std::string wwid = leg.device.wwid.value_or("");
        if (journal_.owns && !(is_sound(member_named(request.member)) && !quorum_.is_fenced())) {
            throw Error(Failure::busy, object, "is running on other legs, or is fenced",
                        "Stop it first: ibtrsctl mirror stop " + name_ + " --force");
        }
        log_("goes on with " + request.member + " alone, on the operator's word");
        quorum_.start_from(leg);
        answer(request);
    } else if (request.action != Action::stop && (is_stuck || journal_.abandoned) &&
               prepared_ != request.id && !journal_.last.is_changing()) {
        throw Error(Failure::busy, object, "cannot change while it is " + journal_.status.state,
                    "See why: ibtrsctl mirror status " + name_);
    }
    return false;
} catch (const Error &error) {
    answer(request, error);
    return false;
}

void Monitor::serve(const Request &request) try {
    if (request.action == Action::stop) {
        serve_stop(request);
    } else if (!array_is_up() || !journal_.confirmed) {
        return;
    } else if (request.action == Action::add) {
        serve_add(request);
    } else if (request.action == Action::remove) {
        serve_remove(request);
    } else if (request.action == Action::grow) {
        serve_grow(request);
    }
} catch (const Error &error) {
    answer(request, error);
}

void Monitor::serve_with_job(const Request &request, const std::function<void()> &work,
                             const std::function<void()> &done) {
    if (prepared_ == request.id) {
        done();
        return;
    }
    comparing_ = false;
    jobs_.start(work, [this, request](const std::optional<Error> &error) {
        if (error) {
            answer(request, error);
        } else {
            prepared_ = request.id;
        }
    });
    job_runs_ = true;
}

void Monitor::serve_stop(const Request &request) {
    if (array_) {
        serve_with_job(
            request, [&] { array_->stop(name_); }, [] {});
    }
}

void Monitor::serve_add(const Request &request) {
    const Device &device = disk_named(disks_, request.member).device;
    const std::string wwid = device.wwid.value_or("");
    Membership next = journal_.last;
    if (const Member *member = next.find(wwid)) {
        if (!member->joining) {
            answer(request);
        } else if (const Error *trouble = quorum_.trouble_with(wwid)) {
            throw Error(*trouble);
        }
        return;
    }
    if (next.is_changing()) {
        throw Error(Failure::busy, "mirror " + name_, "has a member that has not joined yet",
                    "Bring that one back, or remove it.");
    }
    const std::size_t slots = next.count_legs() + 1;
    next.members.push_back(
        {.wwid = wwid, .name = request.member, .witness = request.witness, .joining = true});
    if (request.witness) {
        agree(next);
        return;
    }
    // The bitmap must say that a new leg lacks everything before any server knows of that leg.
    serve_with_job(
        request, [&] { array_->make_room(journal_.last); },
        [&] {
            md_.slots = static_cast<std::int64_t>(slots);
            agree(next);
        });
}

void Monitor::serve_remove(const Request &request) {
    Membership next = journal_.last;
    if (std::ranges::count(next.members, request.member, &Member::name) == 0) {
        const bool is_free = std::ranges::none_of(disks_, [&](const auto &entry) {
            return name_of(entry.second.device) == request.member &&
                   entry.second.role != Role::none;
        });
        if (is_free) {
            answer(request);
        }
        return;
    }
    const Member member = member_named(request.member);
    if (member.leaving) {
        return;
    }
    if (next.is_changing() && !member.joining) {
        throw Error(Failure::busy, "mirror " + name_, "has a member that has not joined yet",
                    "Bring that one back, or remove it first.");
    }
    if (member.current && (next.count_legs() <= 2 || next.current().size() == 1)) {
        throw Error(Failure::invalid, request.member,
                    next.current().size() == 1 ? "is the only current leg"
                                               : "is one of only two legs",
                    "Add another leg first, and wait until that is current.");
    }
    next.find(member.wwid)->leaving = true;
    next.find(member.wwid)->current = false;
    if (member.joining) {
        std::erase_if(next.members, [](const Member &other) { return other.leaving; });
    }
    agree(next);
}

void Monitor::serve_grow(const Request &request) {
    Membership next = journal_.last;
    const std::string object = "mirror " + name_;
    std::int64_t room = most_chunks * next.chunk_bytes;
    std::string limit = "its bitmap";
    for (const Member &member : next.members) {
        if (!member.witness && !(member.current && is_sound(member))) {
            throw Error(Failure::busy, object, "cannot grow until " + member.name + " is current",
                        "Wait for that, or remove the leg.");
        }
        if (!member.witness && disk_of(member.wwid)->device.size_bytes - data_offset < room) {
            room = disk_of(member.wwid)->device.size_bytes - data_offset;
            limit = member.name;
        }
    }
    const std::int64_t wanted =
        (request.size_bytes != 0 ? request.size_bytes : room) & -data_offset;
    if (wanted > room || wanted < next.size_bytes) {
        throw Error(Failure::limit, object,
                    wanted > room ? fmt::format("has room for {} bytes in {}", room, limit)
                                  : fmt::format("has {} bytes, and never shrinks", next.size_bytes),
                    "Grow each leg on its server first. A leg needs 1 MiB more than the mirror.");
    }
    if (wanted == md_.size_bytes) {
        answer(request);
    } else if (wanted > next.size_bytes) {
        next.size_bytes = wanted;
        if (std::exchange(enlarged_bytes_, wanted) != wanted) {
            prepared_ = 0; // a leg has grown meanwhile
        }
        serve_with_job(
            request, [&] { array_->enlarge(journal_.last, next); }, [&] { agree(next); });
    }
}

} // namespace ibtrs::mirror
