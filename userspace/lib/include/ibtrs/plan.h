// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/config.h"
#include "ibtrs/control.h"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ibtrs {

struct Step {
    std::string action; ///< "add_export"
    std::string object; ///< "export vol0"; a failure skips the later steps on the same object
    std::string detail;
    std::function<void(const Control &)> run;
    std::string part{}; ///< set if a refusal would concern only this disk or RDS peer

    std::string outcome = "planned"; ///< later "done", "failed" or "skipped"
    std::optional<Error> error{};
    std::optional<Error> foreseen{}; ///< what it would fail with, as things stood when planned
};

/// The steps that lead from what runs to what is wanted: none if they agree.
/// Throws Error for what would leave the host half changed, like an export that is in use.
std::vector<Step> plan(const System &system, const Snapshot &running, const Config &wanted,
                       Force force);

/// The same, but a disk that is late or dead, or RDS that cannot start, fails only its own steps.
std::vector<Step> plan_boot(const System &system, const Snapshot &running, const Config &wanted,
                            Force force);

/// Goes on after a failure, so that one dead server does not keep the others unmapped.
/// Called again, it tries only the steps that are not done.
void carry_out(std::vector<Step> &steps, const Control &control,
               const std::function<void(const Step &)> &after_each = {});

/// Changes nothing, but gives each step the outcome that it is known to have. Others stay planned.
void rehearse(std::vector<Step> &steps);

} // namespace ibtrs
