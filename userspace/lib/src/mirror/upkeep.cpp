// SPDX-License-Identifier: GPL-2.0
// Brings the array to what has been decided. Each function returns whether it has started a job.
#include "monitor.h"

#include <fmt/format.h>

namespace ibtrs::mirror {

void Monitor::start_job(const std::string &what, const std::function<void()> &work,
                        const std::function<void()> &done) {
    comparing_ = false;
    jobs_.start(work, [this, what, done](const std::optional<Error> &error) {
        obstacle_ = error;
        if (error) {
            log_(fmt::format("could not {}: {}", what, error->what()));
            job_backoff_.note_failure(Clock::now());
        } else if (done) {
            done();
        }
    });
    job_runs_ = true;
}

void Monitor::keep_up() {
    if (job_backoff_.is_over(Clock::now()) && !bring_up_array() && !tidy_array() && !rejoin()) {
        obstacle_.reset();
        compare();
    }
}

bool Monitor::bring_up_array() {
    if (array_ && !array_is_up()) {
        start_job("stop a half-made array", [&] { array_->stop(name_); });
        return true;
    }
    if (!journal_.confirmed || md_.size_bytes == journal_.last.size_bytes) {
        return false;
    }
    std::vector<std::string> legs;
    for (const std::string &wwid : journal_.last.current()) {
        if (disk_of(wwid) == nullptr || (!array_ && !disk_of(wwid)->is_well())) {
            return false;
        }
        legs.push_back(disk_of(wwid)->device.name);
    }
    start_job("start its array", [&] {
        (array_ ? *array_ : Array::assemble(system_, journal_.last, legs)).publish(journal_.last);
    });
    return true;
}

bool Monitor::tidy_array() {
    if (!array_) {
        return false;
    }
    for (const auto &entry : disks_) {
        const auto &[wwid, disk] = entry;
        const Member *member = journal_.last.find(wwid);
        if (disk.role == Role::detached && standing_of(wwid) != Standing::outside) {
            start_job("take a leg out", [&] { array_->eject(entry.second.device.name); });
            return true;
        }
        if (member != nullptr && !member->current && standing_of(wwid) == Standing::in_sync &&
            !with_bitmap_.contains(wwid)) {
            start_job(
                "write its bitmap", [&] { array_->write_bitmap(); },
                [this, leg = entry.first] { with_bitmap_.insert(leg); });
            return true;
        }
    }
    // md would start on a disk that is half added, and so not before that has been taken out.
    const auto is_unusable = [](const auto &entry) { return entry.second == Standing::unusable; };
    if (std::ranges::any_of(md_.disks, is_unusable) || !journal_.confirmed) {
        return false;
    }
    const std::size_t legs = journal_.last.count_legs();
    if (std::cmp_not_equal(md_.slots, legs) && md_.disks.size() <= legs) {
        start_job("change its number of legs", [&] { array_->set_slots(legs); });
    } else if (md_.action == "frozen") {
        start_job("thaw its array", [&] { array_->thaw(); });
    }
    return job_runs_;
}

bool Monitor::rejoin() {
    if (!array_ || !journal_.confirmed || has_lost_leg()) {
        return false;
    }
    for (auto &entry : disks_) {
        auto &[wwid, disk] = entry;
        const Member *member = journal_.last.find(wwid);
        if (member == nullptr || member->witness || member->joining || member->leaving ||
            standing_of(wwid) != Standing::outside || !disk.is_well() ||
            !quorum_.is_up_to_date(wwid) || !rejoins_[wwid].is_over(Clock::now())) {
            continue;
        }
        for (auto &[other_wwid, other] : disks_) {
            if (other.role == Role::sole) {
                finder_.set_role(other, Role::attached);
            }
        }
        with_bitmap_.erase(wwid);
        finder_.set_role(disk, Role::attached);
        start_job("add " + member->name,
                  [&] { array_->attach(entry.second.device.name, journal_.last); });
        return true;
    }
    return false;
}

/// What has never been written is made the same on every leg, and only what differs is copied.
void Monitor::compare() {
    Membership next = journal_.last;
    if (!array_ || md_.action != "idle" || next.compared_bytes >= md_.size_bytes ||
        next.current().size() != next.count_legs() || !journal_.confirmed) {
        return;
    }
    if (comparing_ || next.count_legs() == 1) {
        next.compared_bytes = md_.size_bytes;
        comparing_ = false;
        agree(next);
        return;
    }
    start_job(
        "compare its legs", [&] { array_->compare("repair", next.compared_bytes); },
        [this, stamp = next.stamp] { comparing_ = journal_.last.stamp == stamp; });
}

} // namespace ibtrs::mirror
