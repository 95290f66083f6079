// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/address.h"

#include <cstdint>
#include <optional>

namespace ibtrs {

/// The largest IP packet, of up to `mtu` bytes, that reaches a path's destination unfragmented and
/// is answered. It sends pings. Empty if not even a small one is answered, or without CAP_NET_RAW.
std::optional<std::int64_t> largest_packet(const PathSpec &path, std::int64_t mtu);

} // namespace ibtrs
