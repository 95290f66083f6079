// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/model.h"
#include "ibtrs/system.h"

namespace ibtrs {

/// A path that was just added needs a moment before the one that it replaces can go.
void wait_until_spare(const System &system, const ClientPath &path);

} // namespace ibtrs
