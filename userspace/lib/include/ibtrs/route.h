// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/address.h"

#include <cstdint>
#include <optional>
#include <string>

namespace ibtrs {

struct Route {
    std::string interface;
    std::optional<Address> source;
    std::optional<std::int64_t> mtu; ///< set if the route has one of its own
    bool local = false;              ///< the destination is this host
};

/// Of an address's zone, which is a name or an index. 0 if there is no such name.
std::uint32_t interface_index(const std::string &zone);

/// Asks the kernel how it would send on an IP path. Nothing is sent. Empty if there is no route.
std::optional<Route> find_route(const PathSpec &path);

} // namespace ibtrs
