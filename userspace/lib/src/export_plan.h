// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/plan.h"

#include <set>

namespace ibtrs {

/// Removals come first, so that two exports can swap their disks. `unmapped` has the name of each
/// export that an earlier step unmaps on this host.
std::vector<Step> plan_exports(const System &system, const Snapshot &running, const Config &wanted,
                               const std::multiset<std::string> &unmapped, Force force);

/// A step that can only fail, and so says why in a dry run too.
Step doomed_step(std::string action, std::string object, std::string detail, const Error &error);

} // namespace ibtrs
