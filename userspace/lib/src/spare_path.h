// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/model.h"
#include "ibtrs/system.h"

namespace ibtrs {

/// A path that was just added needs a moment before the one that it replaces can go.
void wait_until_spare(const System &system, const ClientPath &path);

/// Until `settled` returns true, or for as long as a path may take to connect.
void wait_for_paths(const std::function<bool()> &settled);

} // namespace ibtrs
