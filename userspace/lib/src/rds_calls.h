// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/rds_pair.h"
#include "ibtrs/rds_sockets.h"

#include <chrono>
#include <optional>

// The calls on AF_RDS sockets, which System describes. Each first sees that ibtrs_rds is loaded.

namespace ibtrs {

RdsTables read_rds_tables();
std::optional<std::chrono::nanoseconds> ping_rds(const RdsPair &pair,
                                                 std::chrono::nanoseconds timeout, int stop);

} // namespace ibtrs
