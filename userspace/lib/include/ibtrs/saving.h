// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/config.h"

#include <string>
#include <vector>

namespace ibtrs {

struct Saving {
    Config config;
    /// Entries of the earlier configuration that do not run, like "disk store/vol0".
    std::vector<std::string> kept{};
    std::vector<std::string> dropped{};
};

/// What runs, and whatever of `earlier` is only away: Control has not removed it since the boot.
Saving plan_save(const System &system, const Snapshot &running, const Config &earlier);

/// The names and disks of the exports that the boot applies. None if that file cannot be read.
std::vector<ExportSpec> saved_exports(const System &system);

/// `running` with the mirrors and the volumes' pools, and as missing the exports that the boot
/// could not make.
Snapshot with_absent_exports(const System &system, Snapshot running);

/// What `wanted` lists counts as only away from now on, even if it has been removed before.
void forget_removals(const System &system, const Config &wanted);

} // namespace ibtrs
