// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/doctor.h"

namespace ibtrs {

/// The doctor's findings on exports, mapped disks and mirrors.
std::vector<Finding> diagnose_disks(const Snapshot &running);

/// What to do about a mapped disk that is not simply running.
std::string next_step_for(const Device &device);

} // namespace ibtrs
