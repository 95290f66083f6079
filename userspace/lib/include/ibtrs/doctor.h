// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/model.h"
#include "ibtrs/system.h"

#include <optional>
#include <string>
#include <vector>

namespace ibtrs {

struct Finding {
    std::string check;    ///< like route, mtu, path, export or device
    std::string severity; ///< ok, warning or problem
    std::string message;
    std::optional<std::string> next_step;
};

/// Examines the host, what runs on it, and paths that are yet to be used. It sends pings
/// along each path, to find the largest packet that passes.
std::vector<Finding> diagnose(const System &system, const Snapshot &running,
                              const std::vector<PathSpec> &planned_paths);

} // namespace ibtrs
