// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/rds_pair.h"

#include "ibtrs/error.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"

#include <algorithm>

namespace ibtrs {
namespace {

bool is_link_local(const Address &address) {
    return address.family == Address::Family::ipv6 && address.bytes[0] == 0xfe &&
           (address.bytes[1] & 0xc0U) == 0x80;
}

bool names_one_host(const Address &address) {
    const auto &bytes = address.bytes;
    const bool multicast =
        address.family == Address::Family::ipv4 ? (bytes[0] & 0xf0U) == 0xe0 : bytes[0] == 0xff;
    return !multicast && bytes != Address{}.bytes && address.bare() != "255.255.255.255";
}

void check_socket_address(const Address &address) {
    const auto refuse = [&](const char *cause, const std::string &next_step) {
        throw Error(Failure::invalid, address.bare(), cause, next_step);
    };
    if (address.family == Address::Family::gid) {
        refuse("is not an IP address", "RDS sockets have IP addresses. Only a path may use a GID.");
    }
    if (!names_one_host(address)) {
        refuse("is not the address of one host", "Give no wildcard, multicast or broadcast.");
    }
    if (is_link_local(address) && address.zone.empty()) {
        refuse("is link-local, and names no interface",
               "Write it like " + address.bare() + "%eth0.");
    }
    if (!is_link_local(address) && !address.zone.empty()) {
        refuse("names an interface, but is not link-local", "Leave out the % and what follows it.");
    }
}

} // namespace

std::string RdsPair::text() const {
    return local.text() + "@" + peer.text();
}

std::vector<Address> parse_rds_host(std::string_view text, const Resolver &resolve) {
    auto addresses = parse_host(text, resolve);
    if (addresses.empty()) {
        throw Error(Failure::not_found, "host " + in_quotes(text), "has no IP address",
                    "Check the name, or give an IP address.");
    }
    for (Address &address : addresses) {
        address = unmapped(address);
        check_socket_address(address);
    }
    return addresses;
}

RdsPair parse_rds_pair(std::string_view local, std::string_view peer, const Resolver &resolve) {
    const auto locals = parse_rds_host(local, resolve);
    for (const Address &remote : parse_rds_host(peer, resolve)) {
        if (const auto own = std::ranges::find(locals, remote.family, &Address::family);
            own != locals.end()) {
            return {*own, remote};
        }
    }
    throw Error(Failure::invalid, "the pair of " + in_quotes(local) + " and " + in_quotes(peer),
                "mixes IPv4 and IPv6", "Give two addresses of one family.");
}

RdsPair pair_of(const RdsPeer &peer) {
    return {parse_host(peer.local).front(), parse_host(peer.peer).front()};
}

void check_further_path(const RdsPair &pair, const PathSpec &path) {
    if (pair.local == pair.peer) {
        throw Error(Failure::invalid, "RDS peer " + pair.text(), "is this host itself",
                    "Local delivery needs no path. Name another host.");
    }
    if (path == PathSpec{pair.local, pair.peer}) {
        throw Error(Failure::exists, "RDS peer " + pair.text(),
                    "has " + path.text() + " as its first path",
                    "Give only further paths, which join other addresses of the two hosts.");
    }
}

Address unmapped(Address address) {
    constexpr std::array<std::uint8_t, 12> prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    if (address.family != Address::Family::ipv6 ||
        !std::equal(prefix.begin(), prefix.end(), address.bytes.begin())) {
        return address;
    }
    Address ipv4;
    ipv4.tcp = address.tcp;
    std::copy(address.bytes.begin() + prefix.size(), address.bytes.end(), ipv4.bytes.begin());
    return ipv4;
}

Address kernel_form(const std::string &sysfs_root, Address address) {
    if (address.family == Address::Family::ipv6 && !address.zone.empty()) {
        if (const auto interface = Folder::open(sysfs_root + "/class/net/" + address.zone)) {
            address.zone = interface->read("ifindex").value_or(address.zone);
        }
    }
    return unmapped(std::move(address));
}

PathSpec kernel_form(const std::string &sysfs_root, const PathSpec &path) {
    return {path.source ? std::optional(kernel_form(sysfs_root, *path.source)) : std::nullopt,
            kernel_form(sysfs_root, path.destination)};
}

RdsPair kernel_form(const std::string &sysfs_root, const RdsPair &pair) {
    return {kernel_form(sysfs_root, pair.local), kernel_form(sysfs_root, pair.peer)};
}

} // namespace ibtrs
