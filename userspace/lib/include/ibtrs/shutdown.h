// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/plan.h"

#include <cstdint>
#include <vector>

// A host's shutdown, in the order that it needs these.

namespace ibtrs {

/// Lowers each disk's no_path_timeout_s to `seconds`, so that a dead server holds up no unmount.
std::vector<Step> plan_timeout_cap(const std::vector<Device> &devices, std::int64_t seconds);

/// Unmounts and stops whatever is still stacked on the disks, from the top, and unmaps them.
/// No unmap is forced: an array that saw one of its disks go would record it as failed.
std::vector<Step> plan_release(const System &system, const std::vector<Device> &devices);

/// Unloading the block server flushes its disks and tells its clients so, which lets them resume.
/// ibtrs_rds stays while a socket is open.
std::vector<Step> plan_unload(const System &system);

} // namespace ibtrs
