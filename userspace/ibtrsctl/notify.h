// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

namespace ibtrsctl {

/// Tells systemd that the service has started, with a line for `systemctl status`.
/// Does nothing outside a unit of the type `notify`.
void notify_ready(const std::string &status);

} // namespace ibtrsctl
