// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/address.h"
#include "ibtrs/model.h"

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrs {

/// A session's first path joins the pair's own addresses.
inline constexpr std::size_t max_further_paths = max_paths - 1;

/// What names an RDS peer: two IP addresses of one family.
struct RdsPair {
    Address local;
    Address peer;

    std::string text() const; ///< "ip:192.0.2.2@ip:192.0.2.1"
    bool operator==(const RdsPair &) const = default;
};

/// The addresses of a host that an RDS socket can use, best first. Throws Error if there is none.
std::vector<Address> parse_rds_host(std::string_view text, const Resolver &resolve = {});
RdsPair parse_rds_pair(std::string_view local, std::string_view peer, const Resolver &resolve = {});
RdsPair pair_of(const RdsPeer &peer);

/// Throws Error if the pair cannot have this as a further path.
void check_further_path(const RdsPair &pair, const PathSpec &path);

// As sysfs shows them: an interface by its index, and a mapped IPv4 address as IPv4.
// The name of an interface that is not there stays.
Address kernel_form(const std::string &sysfs_root, Address address);
PathSpec kernel_form(const std::string &sysfs_root, const PathSpec &path);
RdsPair kernel_form(const std::string &sysfs_root, const RdsPair &pair);

/// An IPv4 address in place of the IPv6 address that it is mapped to.
Address unmapped(Address address);

} // namespace ibtrs
