// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/plan.h"

namespace ibtrs {

/// Throws Error if the kernel's own module is in the way, or ours listens on another port.
void check_rds_can_start(const Snapshot &running, const RdsSpec &wanted);

std::vector<Step> plan_rds(const System &system, const std::optional<Rds> &running,
                           const RdsConfig &wanted, Force force);

} // namespace ibtrs
