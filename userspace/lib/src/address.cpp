// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/address.h"

#include "ibtrs/error.h"
#include "ibtrs/text.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>

namespace ibtrs {
namespace {

constexpr std::string_view host_letters = "abcdefghijklmnopqrstuvwxyz0123456789-_.";
constexpr std::size_t longest_host_name = 253;

bool has_only_host_letters(std::string_view text) {
    return !text.empty() && lower_case(text).find_first_not_of(host_letters) == std::string::npos;
}

/// The resolver would take a mistyped "192.0.2" or "010.0.0.1" as some other address.
bool is_host_name(std::string_view text) {
    const auto labels = split(text, ".");
    if (!has_only_host_letters(text) || text.size() > longest_host_name || labels.empty()) {
        return false;
    }
    return labels.back().find_first_not_of("0123456789") != std::string_view::npos &&
           !lower_case(labels.back()).starts_with("0x");
}

/// As the kernel shows it: a full member's, and nothing for the default partition.
std::optional<std::string> pkey_text(std::string_view text) {
    constexpr std::uint16_t full_member = 0x8000;
    text.remove_prefix(lower_case(text).starts_with("0x") ? 2 : 0);
    std::uint16_t pkey = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), pkey, 16);
    pkey |= full_member;
    if (error != std::errc{} || end != text.end() || pkey == full_member) {
        return std::nullopt;
    }
    return pkey == UINT16_MAX ? "" : fmt::format("{:x}", pkey);
}

std::optional<std::string> zone_text(Address::Family family, std::string_view text) {
    if (family == Address::Family::gid) {
        return pkey_text(text);
    }
    if (family == Address::Family::ipv6 && text.size() < IF_NAMESIZE &&
        has_only_host_letters(text)) {
        return std::string(text);
    }
    return std::nullopt;
}

/// A path lies in one partition, which either end may name.
PathSpec joined(Address source, Address destination, std::string_view text) {
    if (source.family == Address::Family::gid) {
        if (!source.zone.empty() && !destination.zone.empty() && source.zone != destination.zone) {
            throw Error(Failure::invalid, "path " + in_quotes(text), "has two P_Keys",
                        "Give both ends the same one.");
        }
        source.zone = destination.zone = std::max(source.zone, destination.zone);
    }
    source.tcp = destination.tcp = source.tcp || destination.tcp;
    return {std::move(source), std::move(destination)};
}

std::string network_text(Address address, std::size_t bits) {
    for (std::size_t bit = bits; bit < address.size() * 8; ++bit) {
        address.bytes.at(bit / 8) &= static_cast<std::uint8_t>(~(0x80U >> (bit % 8)));
    }
    address.zone.clear();
    return fmt::format("{}/{}", address.bare(), bits);
}

std::vector<std::string> networks_of(std::string_view entry, const Resolver &resolve) {
    if (lower_case(entry) == "any") {
        return {"any"};
    }
    const auto slash = entry.find('/');
    if (slash == std::string_view::npos) {
        std::vector<std::string> hosts;
        for (const Address &address : parse_host(entry, resolve)) {
            hosts.push_back(network_text(address, address.size() * 8));
        }
        return hosts;
    }
    const auto address = parse_address(entry.substr(0, slash));
    const auto bits = parse_number<std::size_t>(trim(entry.substr(slash + 1)));
    if (!address || !bits || *bits > address->size() * 8) {
        throw Error(Failure::invalid, in_quotes(entry), "is not a network",
                    "Write it like 192.0.2.0/24, 2001:db8::/32 or gid:fe80::/64.");
    }
    return {network_text(*address, *bits)};
}

} // namespace

std::string Address::bare() const {
    std::array<char, INET6_ADDRSTRLEN> digits{};
    ::inet_ntop(family == Family::ipv4 ? AF_INET : AF_INET6, bytes.data(), digits.data(),
                digits.size());
    return fmt::format("{}{}{}{}", family == Family::gid ? "gid:" : "", digits.data(),
                       zone.empty() ? "" : "%", zone);
}

std::string Address::text() const {
    return family == Family::gid ? bare() : (tcp ? "tcp:" : "ip:") + bare();
}

std::string PathSpec::text() const {
    return source ? source->text() + "," + destination.text() : destination.text();
}

std::vector<Address> resolve_host(const std::string &host) {
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo *first = nullptr;
    if (const int status = ::getaddrinfo(host.c_str(), nullptr, &hints, &first)) {
        throw Error(Failure::not_found, "host " + host,
                    fmt::format("cannot be resolved: {}", ::gai_strerror(status)),
                    "Check the name, or give an IP address.");
    }
    const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(first, ::freeaddrinfo);
    std::vector<Address> addresses;
    for (const addrinfo *entry = first; entry != nullptr; entry = entry->ai_next) {
        std::array<char, NI_MAXHOST> digits{};
        ::getnameinfo(entry->ai_addr, entry->ai_addrlen, digits.data(), digits.size(), nullptr, 0,
                      NI_NUMERICHOST);
        if (auto address = parse_address(digits.data())) {
            addresses.push_back(*address);
        }
    }
    return addresses;
}

std::optional<Address> parse_address(std::string_view text) {
    text = trim(text);
    const std::string prefix = lower_case(text.substr(0, 4));
    Address address;
    if (prefix == "gid:") {
        address.family = Address::Family::gid;
        text.remove_prefix(4);
    } else {
        address.tcp = prefix == "tcp:";
        text.remove_prefix(address.tcp ? 4 : prefix.starts_with("ip:") ? 3 : 0);
        if (text.find(':') != std::string_view::npos) {
            address.family = Address::Family::ipv6;
        }
    }
    if (const auto percent = text.find('%'); percent != std::string_view::npos) {
        const auto zone = zone_text(address.family, text.substr(percent + 1));
        if (!zone) {
            return std::nullopt;
        }
        address.zone = *zone;
        text = text.substr(0, percent);
    }
    const int family = address.family == Address::Family::ipv4 ? AF_INET : AF_INET6;
    if (text.find('\0') != std::string_view::npos ||
        ::inet_pton(family, std::string(text).c_str(), address.bytes.data()) != 1) {
        return std::nullopt;
    }
    return address;
}

std::vector<Address> parse_host(std::string_view text, const Resolver &resolve) {
    text = trim(text);
    if (auto address = parse_address(text)) {
        return {*address};
    }
    const bool tcp = lower_case(text).starts_with("tcp:");
    if (const auto host = text.substr(tcp ? 4 : 0); resolve && is_host_name(host)) {
        auto addresses = resolve(std::string(host));
        for (Address &address : addresses) {
            address.tcp = tcp;
        }
        return addresses;
    }
    throw Error(Failure::invalid, in_quotes(text), "is not an address or a host name",
                "Write it like 192.0.2.1, ip:2001:db8::1, tcp:192.0.2.1, gid:fe80::2:c903:1:2 or a "
                "host's name.");
}

PathSpec parse_path(std::string_view text, const Resolver &resolve) {
    const auto separator = text.find_first_of(",@");
    const bool has_source = separator != std::string_view::npos;
    const auto sources =
        has_source ? parse_host(text.substr(0, separator), resolve) : std::vector<Address>{};
    for (const Address &destination :
         parse_host(has_source ? text.substr(separator + 1) : text, resolve)) {
        if (!has_source) {
            return {std::nullopt, destination};
        }
        const auto source = std::ranges::find(sources, destination.family, &Address::family);
        if (source != sources.end()) {
            return joined(*source, destination, text);
        }
    }
    throw Error(Failure::invalid, "path " + in_quotes(text), "joins addresses of different kinds",
                "Make the source and the destination both IPv4, both IPv6 or both GIDs.");
}

std::vector<std::string> parse_allow_list(const std::vector<std::string> &lists,
                                          const Resolver &resolve) {
    std::vector<std::string> entries;
    const auto has = [&](std::string_view entry) {
        return std::ranges::find(entries, entry) != entries.end();
    };
    for (const std::string &list : lists) {
        for (const std::string_view entry : split(list, ",")) {
            for (std::string &network : networks_of(entry, resolve)) {
                if (!has(network)) {
                    entries.push_back(std::move(network));
                }
            }
            if (entries.size() > max_allow_entries) {
                throw Error(Failure::limit, "the allow-list",
                            fmt::format("has more than {} entries", max_allow_entries),
                            "Join addresses into networks.");
            }
        }
    }
    if (entries.empty() || (entries.size() > 1 && has("any"))) {
        throw Error(Failure::invalid, "the allow-list",
                    entries.empty() ? "is empty" : "mixes \"any\" with other entries",
                    "List the clients' networks, or give \"any\" alone to let in everyone.");
    }
    return entries;
}

std::vector<std::string> doubts_about_networks(const std::vector<std::string> &lists) {
    std::vector<std::string> doubts;
    for (const std::string &list : lists) {
        for (const std::string_view given : split(list, ",")) {
            const std::string_view entry = trim(given);
            const auto address = parse_address(entry.substr(0, entry.find('/')));
            if (!address || entry.find('/') == std::string_view::npos) {
                continue;
            }
            const std::string network = networks_of(entry, {}).front();
            if (parse_address(network.substr(0, network.find('/')))->bytes != address->bytes) {
                doubts.push_back(fmt::format("{} allows all of {}. For that host alone, give {}.",
                                             entry, network, address->bare()));
            }
        }
    }
    return doubts;
}

bool allows(const std::vector<std::string> &entries, const Address &address) {
    return std::ranges::any_of(parse_allow_list(entries), [&](const std::string &entry) {
        const auto bits = parse_number<std::size_t>(entry.substr(entry.find('/') + 1));
        return entry == "any" || (bits && entry == network_text(address, *bits));
    });
}

bool same_allow_list(const std::vector<std::string> &left, const std::vector<std::string> &right) {
    return std::ranges::is_permutation(parse_allow_list(left), parse_allow_list(right));
}

} // namespace ibtrs
