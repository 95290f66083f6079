// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/plan.h"

namespace ibtrs {

/// Before their disks are unmapped.
std::vector<Step> plan_mirror_stops(const System &system, const std::vector<MirrorSpec> &wanted,
                                    Force force);
/// After their disks are mapped.
std::vector<Step> plan_mirror_starts(const System &system, const std::vector<MirrorSpec> &wanted);

} // namespace ibtrs
