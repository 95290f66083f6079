// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "array.h"
#include "quorum.h"

// How fast a mirror copies, and how soon a leg may try again.

namespace ibtrs::mirror {

/// Keeps a copy from taking much of what the mirror's users get.
class Pace {
public:
    /// Returns a new limit, in KiB/s, about once a second.
    std::optional<std::int64_t> limit(const ArrayState &array, Clock::time_point now);
    /// Of the copy or the comparison that is under way, if enough of it has been seen.
    std::optional<std::int64_t> seconds_left(const ArrayState &array, Clock::time_point now);

private:
    ArrayState measured_{};
    Clock::time_point measured_at_{};
    std::optional<double> first_progress_;
    Clock::time_point first_progress_at_{};
};

/// Pauses that double while something keeps going wrong, and start over after a calm time.
class Backoff {
public:
    void note_failure(Clock::time_point now);
    bool is_over(Clock::time_point now) const { return now >= until_; }
    std::int64_t seconds_left(Clock::time_point now) const;

private:
    std::chrono::seconds pause_{0};
    Clock::time_point until_{};
};

} // namespace ibtrs::mirror
