// SPDX-License-Identifier: GPL-2.0
// The decisions: which legs are current, and whose I/O may fail.
#include "monitor.h"

#include "ibtrs/reader.h"

#include <filesystem>

namespace ibtrs::mirror {

using namespace std::chrono_literals;

Monitor::Monitor(const System &system, const std::string &name, Descriptor lock, Log log)
    : system_(system), name_(name), lock_(std::move(lock)), log_(std::move(log)),
      files_(system, name), journal_(files_.journal().value_or(Journal{})), finder_(system, name),
      quorum_(system, files_, journal_, name), jobs_(files_, Actor::job, lock_.get()),
      revivers_(files_, Actor::reviver, lock_.get()) {}

void Monitor::run() {
    const EventSource next_event = system_.listen();
    const auto concerns_members = [&](const Event &event) {
        return event.action != "change" || std::ranges::any_of(disks_, [&](const auto &entry) {
                   return event.device == entry.second.device.name;
               });
    };
    while (const auto wish = files_.wish()) {
        if (!step(*wish)) {
            return;
        }
        const bool is_copying = md_.action != "idle" && array_is_up();
        const auto due = Clock::now() + (is_copying || !journal_.owns ? 500ms : 1s);
        for (auto pause = job_runs_ ? 10ms : 200ms; Clock::now() < due && files_.wish() == wish;
             pause = std::min(2 * pause, 200ms)) {
            const auto event = next_event(Clock::now() + pause);
            if (event ? concerns_members(*event) : job_runs_ && !jobs_.are_running()) {
                break;
            }
        }
        // One step sees the outcome of them all.
        while (next_event(Clock::now() + 100us)) {
        }
    }
}

/// Returns false once the mirror has stopped.
bool Monitor::step(const Wish &wish) {
    try {
        look(wish);
        if (is_open(wish.request) && serve_without_array(wish.request)) {
            release();
            return false;
        }
        if (!journal_.owns) {
            try_to_start();
        }
        if (journal_.owns && !journal_.abandoned) {
            decide();
            assign_roles();
            revive();
        }
        if (journal_.owns && !job_runs_ && is_open(wish.request)) {
            serve(wish.request);
        }
        if (journal_.owns && !job_runs_ && !journal_.abandoned) {
            keep_up();
        }
        if (const auto speed = array_is_up() ? pace_.limit(md_, Clock::now()) : std::nullopt) {
            array_->limit_speed(*speed);
        }
    } catch (const Error &error) {
        obstacle_ = error;
    }
    report(wish);
    return true;
}

const Disk *Monitor::disk_of(const std::string &wwid) const {
    const auto found = disks_.find(wwid);
    return found == disks_.end() ? nullptr : &found->second;
}

Standing Monitor::standing_of(const std::string &wwid) const {
    const Disk *disk = disk_of(wwid);
    const auto found = disk != nullptr ? md_.disks.find(disk->device.name) : md_.disks.end();
    return found == md_.disks.end() ? Standing::outside : found->second;
}

void Monitor::look(const Wish &wish) {
    job_runs_ = jobs_.are_running();
    std::vector<std::string> names;
    if (!journal_.owns || written_.status.name.empty()) {
        names = wish.spec.members();
    }
    if (is_open(wish.request)) {
        names.push_back(wish.request.member);
    }
    disks_ = finder_.find(journal_.last, names);
    array_.reset();
    for (const auto &[wwid, disk] : disks_) {
        if (!array_ && disk.role != Role::none) {
            array_ = Array::holding(system_, disk.device.name);
        }
    }
    md_ = array_ ? array_->state() : ArrayState{};
    for (const Member &member : journal_.last.members) {
        const Disk *disk = disk_of(member.wwid);
        if (disk == nullptr || disk->role == Role::none || !can_be_asked(system_, disk->device)) {
            quorum_.doubt(member.wwid);
        }
    }
}

void Monitor::try_to_start() {
    revive();
    quorum_.start(disks_);
    obstacle_.reset();
}

/// Whether a leg has every acknowledged write, and can go on having them.
bool Monitor::is_sound(const Member &member) const {
    const Disk *disk = disk_of(member.wwid);
    if (member.witness || member.leaving || disk == nullptr || !disk->is_well()) {
        return false;
    }
    if (!array_is_up()) {
        return member.current;
    }
    return disk->is_attached() && standing_of(member.wwid) == Standing::in_sync &&
           (member.current || with_bitmap_.contains(member.wwid));
}

/// Asks the kernel anew.
bool Monitor::has_lost_leg() const {
    return std::ranges::any_of(disks_, [&](const auto &entry) {
        const Disk &disk = entry.second;
        return disk.is_attached() &&
               Reader(system_.root).find_device(disk.device.name).value_or(Device{}).state !=
                   "running";
    });
}

void Monitor::agree(const Membership &next) {
    quorum_.propose(next, disks_, [this] { return has_lost_leg(); });
}

void Monitor::decide() {
    bool has_laggards = false;
    if (Clock::now() >= next_look_ || has_lost_leg()) {
        has_laggards = quorum_.look_for_laggards(disks_, [this] { return has_lost_leg(); });
        next_look_ = Clock::now() + 900ms;
    }
    Membership next = journal_.last;
    Wwids sound;
    for (Member &member : next.members) {
        const Disk *disk = disk_of(member.wwid);
        member.present = disk != nullptr && can_be_asked(system_, disk->device) &&
                         quorum_.trouble_with(member.wwid) == nullptr;
        member.name = disk != nullptr ? name_of(disk->device) : member.name;
        if (is_sound(member)) {
            sound.insert(member.wwid);
        }
        member.joining =
            member.joining && !(journal_.confirmed && quorum_.is_up_to_date(member.wwid));
    }
    if (journal_.confirmed) {
        std::erase_if(next.members, [](const Member &member) { return member.leaving; });
    }
    next.set_current(legs_to_propose(sound, journal_.sure));
    if (next != journal_.last || !journal_.confirmed || has_laggards ||
        longest_timeout_ms(system_, disks_) > next.timeout_ms) {
        agree(next);
    }
}

void Monitor::assign_roles() {
    for (auto &[wwid, disk] : disks_) {
        const Member *member = journal_.last.find(wwid);
        const Standing standing = standing_of(wwid);
        const bool is_copying = standing >= Standing::copying || (job_runs_ && disk.is_attached());
        if (member != nullptr && member->current && (disk.is_attached() || !array_)) {
            const bool is_alone = array_is_up() && md_.disks.size() == 1 && !job_runs_;
            finder_.set_role(disk, is_alone ? Role::sole : Role::attached);
        } else if (!disk.is_attached()) {
            const bool is_free = member == nullptr && standing == Standing::outside;
            finder_.set_role(disk, is_free ? Role::none : Role::detached);
        } else if (journal_.confirmed &&
                   (member == nullptr || member->leaving || !disk.is_well() || !is_copying)) {
            // No server will ever take it for current, so writes may be acknowledged without it.
            finder_.set_role(disk, Role::detached);
            quorum_.doubt(wwid);
            with_bitmap_.erase(wwid);
            rejoins_[wwid].note_failure(Clock::now());
            comparing_ = false;
        }
    }
}

/// The server lets only the mirror's owner use a leg, so most causes that fail a disk are no
/// danger.
void Monitor::revive() {
    for (const auto &entry : disks_) {
        const auto &[wwid, disk] = entry;
        if (revivers_.are_running() || !disk.device.failure || disk.device.cause == "evicted" ||
            disk.device.cause == "shrunk" || quorum_.is_fenced() ||
            !revivals_[wwid].is_over(Clock::now())) {
            continue;
        }
        revivals_[wwid].note_failure(Clock::now());
        // The other legs will stop waiting for this one, so it must still be this host's.
        if (disk.role == Role::attached) {
            if (journal_.owns) {
                agree(journal_.last);
            }
            if (!journal_.confirmed || !quorum_.is_up_to_date(wwid)) {
                continue;
            }
        }
        // Its state says what has come of that.
        revivers_.start([&] { Control(system_).revive(entry.second.device, Force::yes); },
                        [](const std::optional<Error> &) {});
    }
}

/// The array is gone.
void Monitor::release() {
    if (journal_.owns && !journal_.abandoned && !quorum_.is_fenced()) {
        quorum_.look_for_laggards(disks_, [] { return false; });
        Membership next = journal_.last;
        next.owner = 0;
        // Whatever happens from here on, the mirror must be claimed anew.
        journal_.owns = false;
        agree(next);
    }
    for (auto &[wwid, disk] : disks_) {
        finder_.set_role(disk, Role::none);
    }
    std::error_code ignored;
    std::filesystem::remove(link_of(name_), ignored);
    files_.erase();
    log_("stopped");
    announce(system_, {name_, "stopped"});
}

} // namespace ibtrs::mirror
