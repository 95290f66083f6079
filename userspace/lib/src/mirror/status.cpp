// SPDX-License-Identifier: GPL-2.0
// What the service says of a mirror.
#include "ibtrs/text.h"
#include "monitor.h"

#include <fmt/format.h>

namespace ibtrs::mirror {
namespace {

/// A uevent from user space may carry only letters and digits.
std::string as_hex(std::string_view text) {
    return fmt::format("{:02x}", fmt::join(text.begin(), text.end(), ""));
}

std::string sentence_on(const MirrorMember &member) {
    return fmt::format("{} is {}{}", member.name, member.state,
                       member.reason ? ": " + *member.reason : "");
}

std::optional<std::string> activity_of(const ArrayState &array) {
    if (array.action == "check" || array.action == "repair") {
        return "comparing";
    }
    return array.progress ? std::optional("copying") : std::nullopt;
}

} // namespace

void announce(const System &system, const Mirror &status) try {
    constexpr std::size_t longest_reason = 400;
    const std::string reason = printable(status.reason.value_or("")).substr(0, longest_reason);
    system.write(system.root + "/module/ibnbd_client/uevent",
                 fmt::format("change 00000000-0000-0000-0000-000000000000 MIRROR={} STATE={}{}",
                             as_hex(status.name), status.state,
                             reason.empty() ? "" : " REASON=" + as_hex(reason)));
} catch (const Error &) {
    return; // the module is not loaded yet, so nobody expects an event
}

MirrorMember Monitor::describe(const Member &member) const {
    const Disk *disk = disk_of(member.wwid);
    const Error *trouble = quorum_.trouble_with(member.wwid);
    MirrorMember status{member.name, member.witness};
    if (disk == nullptr) {
        status.reason = "it is not mapped for writing";
    } else {
        status.name = name_of(disk->device);
        status.device = disk->device.name;
        if (!can_be_asked(system_, disk->device)) {
            status.reason = "its server cannot be reached";
        } else if (trouble != nullptr) {
            status.reason = "it " + trouble->cause;
        } else if (!member.witness && !disk->is_well()) {
            status.reason = disk->device.reason.value_or("its disk is " + disk->device.state);
        }
    }
    if (member.witness) {
        status.state = status.reason ? "away" : "present";
    } else if (member.current) {
        status.state = "current";
    } else {
        status.state = disk != nullptr && disk->is_attached() ? "copying" : "stale";
    }
    const auto pause = rejoins_.find(member.wwid);
    if (status.state == "stale" && !status.reason && pause != rejoins_.end() &&
        pause->second.seconds_left(Clock::now()) > 1) {
        status.reason = "it has failed again and again, and gets a pause before its next try";
    }
    return status;
}

void Monitor::describe_state(Mirror &status) const {
    const auto set = [&](const char *state, std::string reason, std::string next_step) {
        status.state = state;
        status.reason = std::move(reason);
        status.next_step = std::move(next_step);
    };
    const auto has_state = [&](const char *state) {
        return std::ranges::find(status.members, state, &MirrorMember::state);
    };
    const auto unwell = std::ranges::find_if(status.members, [](const MirrorMember &member) {
        return member.reason || member.state == "stale";
    });
    const auto lost = std::ranges::find_if(disks_, [](const auto &entry) {
        return entry.second.is_attached() && !entry.second.is_well();
    });
    const std::string stop = fmt::format("ibtrsctl mirror stop {} --force", name_);
    if (journal_.abandoned) {
        set("fenced", "its I/O has been given up, and fails", "Unmount it, and then: " + stop);
    } else if (quorum_.is_fenced()) {
        set("fenced", "another client has taken it over",
            "End the programs that use it here, and then: " + stop);
    } else if (lost != disks_.end()) {
        const Member *member = journal_.last.find(lost->first);
        const bool is_last = journal_.last.current() == Wwids{lost->first};
        set("waiting",
            fmt::format("{}; {}", member != nullptr ? sentence_on(describe(*member)) : "",
                        is_last ? "no other leg is" : "too few members answer to go on without it"),
            lost->second.device.cause == "media_error"
                ? "Rewrite the bad sector, which its server's log names, and I/O goes on."
                : "Bring that back, and I/O goes on. See also: ibtrsctl doctor");
    } else if (!array_is_up()) {
        set("waiting", obstacle_ ? obstacle_->what() : "it is starting",
            obstacle_ ? obstacle_->next_step : "Wait a moment.");
    } else if (has_state("copying") != status.members.end()) {
        set("copying", sentence_on(*has_state("copying")), "Keep its current legs up meanwhile.");
    } else if (unwell != status.members.end()) {
        const Error *trouble = quorum_.trouble_with(
            journal_.last.members.at(static_cast<std::size_t>(unwell - status.members.begin()))
                .wwid);
        set("degraded", sentence_on(*unwell),
            trouble != nullptr ? trouble->next_step
                               : "It rejoins by itself. If it is gone for good: ibtrsctl mirror "
                                 "remove-leg, and add-leg");
    } else if (journal_.last.count_legs() < 2) {
        set("degraded", "it has only one leg", "Add one: ibtrsctl mirror add-leg");
    } else if (obstacle_) {
        set("degraded", obstacle_->what(), obstacle_->next_step);
    }
}

void Monitor::report(const Wish &wish) {
    Mirror status{name_, "running"};
    for (const Member &member : journal_.last.members) {
        status.members.push_back(describe(member));
    }
    if (status.members.empty()) {
        for (const std::string &name : wish.spec.members()) {
            status.members.push_back({name, name == wish.spec.witness, "unknown"});
        }
    }
    if (array_is_up()) {
        status.node = link_of(name_);
        status.array = array_->name();
        status.size_bytes = md_.size_bytes;
        status.activity = activity_of(md_);
        status.progress = md_.progress;
        status.seconds_left = pace_.seconds_left(md_, Clock::now());
    }
    describe_state(status);
    const bool is_news =
        status.state != written_.status.state || status.reason != written_.status.reason;
    journal_.status = status;
    if (journal_ != written_) {
        files_.write(written_ = journal_);
    }
    if (is_news) {
        announce(system_, status);
        log_(fmt::format("is {}{}", status.state, status.reason ? ": " + *status.reason : ""));
    }
}

} // namespace ibtrs::mirror
