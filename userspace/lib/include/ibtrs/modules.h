// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

namespace ibtrs {

// Both follow modprobe's configuration, and -d and -C in $MODPROBE_OPTIONS.

/// Loads a module and those that it needs, unless it is loaded.
void load_module(const std::string &name, const std::string &parameters);
bool module_is_installed(const std::string &name);

} // namespace ibtrs
