// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace ibtrsctl {
namespace {

Lines step_lines(const Step &step) {
    const std::string padding(std::string_view("skipped  ").size() - step.outcome.size(), ' ');
    Lines lines{state_text(step.outcome) + padding +
                fmt::format("{}: {} {}", step.object, step.action, step.detail)};
    if (step.error) {
        append(lines, {step.error->what(), step.error->next_step}, "         ");
    }
    return lines;
}

std::string result_of(const StepReport &report) {
    return report.error ? report.error->message : report.outcome;
}

} // namespace

void Retries::wait_because(const Error &error) {
    constexpr Seconds longest_pause(8);
    environment_.ready(fmt::format("Still trying: {}", error.what()));
    environment_.pause(pause_);
    pause_ = std::min(2 * pause_, longest_pause);
}

void StepLog::note(const Step &step) {
    const StepReport report{step.action, step.object, step.detail, step.outcome,
                            step.error ? std::optional(details_of(*step.error)) : std::nullopt};
    const auto [position, is_new] = positions_.emplace(
        fmt::format("{} {} {}", step.object, step.action, step.detail), reports_.size());
    if (is_new) {
        reports_.emplace_back();
    }
    StepReport &known = reports_[position->second];
    if (!context_.json() && result_of(known) != result_of(report)) {
        context_.print(step_lines(step));
    }
    known = report;
}

void StepLog::carry_out(std::vector<Step> &steps) {
    ibtrs::carry_out(steps, context_.control, [this](const Step &step) { note(step); });
}

void StepLog::carry_out_until_done(std::vector<Step> &steps, Retries &retries) {
    carry_out(steps);
    while (const Error *error = passing_failure(steps)) {
        retries.wait_because(*error);
        carry_out(steps);
    }
}

void StepLog::finish() {
    for (const StepReport &report : reports_) {
        if (report.error && context_.exit_status == 0) {
            context_.exit_status = static_cast<int>(report.error->exit_status);
        }
    }
    context_.show(ApplyReport{context_.arguments.has("--dry-run"), reports_},
                  [](const ApplyReport &done) {
                      return done.steps.empty() ? Lines{"Nothing to change."} : Lines{};
                  });
}

const Error *passing_failure(const std::vector<Step> &steps) {
    // A server that lacks its rtrs export so far counts as unsupported.
    constexpr std::array passing{Failure::not_found,   Failure::busy,      Failure::refused,
                                 Failure::unreachable, Failure::timed_out, Failure::limit,
                                 Failure::unsupported, Failure::failed};
    for (const Step &step : steps) {
        // A session's settings fail for as long as its maps do, so those decide.
        if (step.error && step.action != "set_session" &&
            std::ranges::find(passing, step.error->failure) != passing.end()) {
            return &*step.error;
        }
    }
    return nullptr;
}

} // namespace ibtrsctl
