// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>
#include <vector>

// Taking file systems, volumes and arrays off the running kernel's block devices.
// System describes each of these.

namespace ibtrs {

std::vector<std::string> mount_points(const std::string &name);
int unmount(const std::string &folder);
int stop_layer(const std::string &name);

} // namespace ibtrs
