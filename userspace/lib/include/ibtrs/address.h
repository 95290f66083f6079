// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrs {

inline constexpr std::size_t max_paths = 16;
inline constexpr std::int64_t default_tcp_port = 1244;
inline constexpr std::size_t max_allow_entries = 64;

struct Address {
    enum class Family { ipv4, ipv6, gid };

    Family family = Family::ipv4;
    std::array<std::uint8_t, 16> bytes{};
    std::string zone; ///< the interface of a link-local IPv6 address, or the P_Key of a GID
    bool tcp = false; ///< it is an end of a path over TCP

    std::size_t size() const { return family == Family::ipv4 ? 4 : 16; }
    std::string text() const; ///< "ip:192.0.2.1" or "tcp:192.0.2.1"
    std::string bare() const; ///< "192.0.2.1"; a GID keeps its prefix
    bool operator==(const Address &) const = default;
};

struct PathSpec {
    std::optional<Address> source;
    Address destination;

    std::string text() const; ///< "ip:192.0.2.2,ip:192.0.2.1"
    std::int64_t usual_priority() const { return destination.tcp ? 20 : 10; }
    bool operator==(const PathSpec &) const = default;
};

/// A host's addresses, best first. Throws Error if it has none.
using Resolver = std::function<std::vector<Address>(const std::string &host)>;

std::vector<Address> resolve_host(const std::string &host);

/// `ip:<IPv4|IPv6>`, `tcp:<IPv4|IPv6>`, `gid:<GID>[%<P_Key>]` or a bare IP address.
std::optional<Address> parse_address(std::string_view text);

/// An address, or given a resolver the addresses of a host, best first.
std::vector<Address> parse_host(std::string_view text, const Resolver &resolve = {});

/// `[<source>,]<destination>`, or with `@`. Given a resolver, each may be a host name.
/// With `tcp:` before either, both are TCP's.
PathSpec parse_path(std::string_view text, const Resolver &resolve = {});

/// Turns comma lists of networks, addresses and hosts into `<network>/<bits>` entries, or `any`.
std::vector<std::string> parse_allow_list(const std::vector<std::string> &lists,
                                          const Resolver &resolve = {});

/// A warning for each entry like 192.0.2.2/2, whose address has bits that its length passes over.
std::vector<std::string> doubts_about_networks(const std::vector<std::string> &lists);

/// Whether such entries take in an address.
bool allows(const std::vector<std::string> &entries, const Address &address);

/// Whether two lists have the same entries, however they are spelled and ordered.
bool same_allow_list(const std::vector<std::string> &left, const std::vector<std::string> &right);

} // namespace ibtrs
