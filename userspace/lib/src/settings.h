// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/attributes.h"
#include "ibtrs/control.h"

namespace ibtrs {

/// Throws Error for a file that is no setting of the place, or for a value that it does not take.
Settings checked_settings(Place place, const Settings &settings);

/// " <file>=<value>", for a write that takes several.
std::string checked_option(Place place, std::string_view file, std::string_view value);

/// The same for the options of a map or a discovery that say how its session is secured.
std::string security_options(const std::optional<std::string> &server_key,
                             const std::optional<std::string> &protect);

} // namespace ibtrs
