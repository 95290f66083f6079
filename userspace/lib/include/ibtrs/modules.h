// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

namespace ibtrs {

// These follow modprobe's configuration, and -d and -C in $MODPROBE_OPTIONS.

/// Loads a module and those that it needs, unless it is loaded.
void load_module(const std::string &name, const std::string &parameters);
bool module_is_installed(const std::string &name);
/// Returns an errno, or 0 if it is not loaded any more. Its file need not exist.
int unload_module(const std::string &name);

} // namespace ibtrs
