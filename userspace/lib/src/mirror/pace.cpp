// SPDX-License-Identifier: GPL-2.0
#include "pace.h"

namespace ibtrs::mirror {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t least_speed = 1024;
constexpr std::int64_t full_speed = std::int64_t{4} << 20;
/// A copy moves each byte twice, so it then takes a fifth of the whole.
constexpr std::int64_t users_share = 8;

constexpr auto longest_pause = 300s;
constexpr auto calm_time = 600s;

} // namespace

std::optional<std::int64_t> Pace::limit(const ArrayState &array, Clock::time_point now) {
    const std::int64_t elapsed_ms = (now - measured_at_) / 1ms;
    if (elapsed_ms < 900) {
        return std::nullopt;
    }
    const std::int64_t users_speed =
        (array.sectors_moved - measured_.sectors_moved) / 2 * 1000 / elapsed_ms;
    const bool is_busy = 2 * (array.busy_ms - measured_.busy_ms) > elapsed_ms;
    measured_ = array;
    measured_at_ = now;
    return is_busy ? std::max(users_speed / users_share, least_speed) : full_speed;
}

std::optional<std::int64_t> Pace::seconds_left(const ArrayState &array, Clock::time_point now) {
    if (!array.progress || !first_progress_ || array.progress < first_progress_) {
        first_progress_ = array.progress;
        first_progress_at_ = now;
        return std::nullopt;
    }
    const double done = *array.progress - *first_progress_;
    const std::chrono::duration<double> taken = now - first_progress_at_;
    return done > 0 ? std::optional(
                          static_cast<std::int64_t>(taken.count() * (1 - *array.progress) / done))
                    : std::nullopt;
}

void Backoff::note_failure(Clock::time_point now) {
    pause_ = pause_ == 0s || now - until_ > calm_time ? 1s : std::min(2 * pause_, longest_pause);
    until_ = now + pause_;
}

std::int64_t Backoff::seconds_left(Clock::time_point now) const {
    return is_over(now) ? 0 : std::chrono::ceil<std::chrono::seconds>(until_ - now).count();
}

} // namespace ibtrs::mirror
