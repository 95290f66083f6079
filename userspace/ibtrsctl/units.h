// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/model.h"

#include <optional>
#include <string>

// Values as people read them.

namespace ibtrsctl {

std::string format_bytes(double bytes);                 ///< "1.50 GiB"
std::string format_count(double count);                 ///< "12.3k"
std::string format_duration(std::optional<double> us);  ///< "1.02 ms", or a dash
std::string format_adapter(const ibtrs::Path &path);    ///< "mlx5_0/1", or a dash
std::string format_extent(const ibtrs::Mirror &mirror); ///< "1 GiB, copying: 40%, 12 s left"
std::string time_now();                                 ///< RFC 3339 in UTC, to the millisecond

} // namespace ibtrsctl
