// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/route.h"

#include "bytes.h"
#include "ibtrs/descriptor.h"
#include "ibtrs/error.h"
#include "ibtrs/text.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <map>

namespace ibtrs {
namespace {

/// Every payload used here is a multiple of four bytes, so none needs padding.
std::string route_attribute(unsigned short type, std::string_view payload) {
    const rtattr header{static_cast<unsigned short>(RTA_LENGTH(payload.size())), type};
    return std::string(bytes_of(header)).append(payload);
}

std::map<int, std::string_view> route_attributes(std::string_view bytes) {
    std::map<int, std::string_view> found;
    while (bytes.size() >= sizeof(rtattr)) {
        const auto header = from_bytes<rtattr>(bytes);
        if (header.rta_len < sizeof header || header.rta_len > bytes.size()) {
            break;
        }
        found[header.rta_type] = bytes.substr(sizeof header, header.rta_len - sizeof header);
        bytes.remove_prefix(std::min<std::size_t>(RTA_ALIGN(header.rta_len), bytes.size()));
    }
    return found;
}

std::string route_request(const PathSpec &path) {
    const Address &destination = path.destination;
    const std::size_t size = destination.size();
    rtmsg route{};
    route.rtm_family = destination.family == Address::Family::ipv4 ? AF_INET : AF_INET6;
    route.rtm_dst_len = static_cast<unsigned char>(size * 8);
    std::string attributes = route_attribute(RTA_DST, bytes_of(destination.bytes).substr(0, size));
    if (path.source) {
        route.rtm_src_len = route.rtm_dst_len;
        attributes += route_attribute(RTA_SRC, bytes_of(path.source->bytes).substr(0, size));
    }
    if (const std::uint32_t index = interface_index(destination.zone)) {
        attributes += route_attribute(RTA_OIF, bytes_of(index));
    }
    nlmsghdr header{};
    header.nlmsg_len = static_cast<std::uint32_t>(NLMSG_LENGTH(sizeof route) + attributes.size());
    header.nlmsg_type = RTM_GETROUTE;
    header.nlmsg_flags = NLM_F_REQUEST;
    return std::string(bytes_of(header)).append(bytes_of(route)).append(attributes);
}

std::string ask_kernel(const std::string &request) {
    const Descriptor kernel(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    std::string reply(8192, '\0');
    ssize_t size = -1;
    if (kernel && ::send(kernel.get(), request.data(), request.size(), 0) >= 0) {
        size = TEMP_FAILURE_RETRY(::recv(kernel.get(), reply.data(), reply.size(), 0));
    }
    if (size < 0) {
        throw system_error("the routing table", "read", errno);
    }
    reply.resize(static_cast<std::size_t>(size));
    return reply;
}

} // namespace

std::uint32_t interface_index(const std::string &zone) {
    const std::uint32_t named = zone.empty() ? 0 : ::if_nametoindex(zone.c_str());
    return named != 0 ? named : parse_number<std::uint32_t>(zone).value_or(0);
}

std::optional<Route> find_route(const PathSpec &path) {
    constexpr std::size_t headers = sizeof(nlmsghdr) + sizeof(rtmsg);
    const std::string message = ask_kernel(route_request(path));
    const std::string_view reply = message;
    if (reply.size() < headers || from_bytes<nlmsghdr>(reply).nlmsg_type != RTM_NEWROUTE) {
        return std::nullopt;
    }
    auto found = route_attributes(reply.substr(headers));

    Route route;
    route.local = from_bytes<rtmsg>(reply.substr(sizeof(nlmsghdr))).rtm_type == RTN_LOCAL;
    std::array<char, IF_NAMESIZE> interface {};
    ::if_indextoname(from_bytes<std::uint32_t>(found[RTA_OIF]), interface.data());
    route.interface = interface.data();
    route.source = path.source;
    if (!route.source && found.contains(RTA_PREFSRC)) {
        route.source = Address{path.destination.family,
                               from_bytes<decltype(Address::bytes)>(found[RTA_PREFSRC]), ""};
    }
    if (auto metrics = route_attributes(found[RTA_METRICS]); metrics.contains(RTAX_MTU)) {
        route.mtu = from_bytes<std::uint32_t>(metrics[RTAX_MTU]);
    }
    return route;
}

} // namespace ibtrs
