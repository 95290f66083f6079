// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/probe.h"

#include "ibtrs/descriptor.h"
#include "ibtrs/route.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>
#include <span>
#include <vector>

namespace ibtrs {
namespace {

using ProbeClock = std::chrono::steady_clock;

constexpr std::int64_t smallest_probe = 128;
constexpr std::int64_t largest_probe = 65535;
constexpr int probe_tries = 3;
constexpr std::chrono::milliseconds first_patience(200);
constexpr std::chrono::milliseconds least_patience(30);

/// Binds or connects.
bool aim(int socket, const Address &address, int (*call)(int, const sockaddr *, socklen_t)) {
    if (address.family == Address::Family::ipv4) {
        sockaddr_in in{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {}, .sin_zero = {}};
        std::memcpy(&in.sin_addr, address.bytes.data(), address.size());
        return call(socket, reinterpret_cast<sockaddr *>(&in), sizeof in) == 0;
    }
    sockaddr_in6 in6{};
    in6.sin6_family = AF_INET6;
    in6.sin6_scope_id = interface_index(address.zone);
    std::memcpy(&in6.sin6_addr, address.bytes.data(), address.size());
    return call(socket, reinterpret_cast<sockaddr *>(&in6), sizeof in6) == 0;
}

class Pinger {
public:
    explicit Pinger(const PathSpec &path)
        : ipv4_(path.destination.family == Address::Family::ipv4),
          socket_(::socket(ipv4_ ? AF_INET : AF_INET6, SOCK_RAW | SOCK_CLOEXEC,
                           ipv4_ ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6})),
          id_(static_cast<std::uint16_t>(std::random_device{}())) {
        // This neither fragments nor believes what the kernel has learnt of the route.
        const int mode = IP_PMTUDISC_PROBE;
        ready_ =
            socket_ &&
            ::setsockopt(socket_.get(), ipv4_ ? IPPROTO_IP : IPPROTO_IPV6,
                         ipv4_ ? IP_MTU_DISCOVER : IPV6_MTU_DISCOVER, &mode, sizeof mode) == 0 &&
            (!path.source || aim(socket_.get(), *path.source, ::bind)) &&
            aim(socket_.get(), path.destination, ::connect);
    }

    /// One lost packet must not pass for a limit, so it takes several to say no.
    bool passes(std::int64_t size) {
        for (int tries = 0; ready_ && tries < probe_tries; ++tries) {
            const auto sent = ProbeClock::now();
            if (send(size) && await_answer(size, sent + patience_)) {
                patience_ =
                    std::max<ProbeClock::duration>(least_patience, 4 * (ProbeClock::now() - sent));
                return true;
            }
        }
        return false;
    }

private:
    /// An echo's header is the same in both families. Its sequence is the size, and its data
    /// zeroes.
    bool send(std::int64_t size) const {
        const std::int64_t ip_header = ipv4_ ? 20 : 40;
        std::vector<std::uint8_t> packet(static_cast<std::size_t>(size - ip_header));
        icmphdr header{};
        header.type = ipv4_ ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
        header.un.echo = {id_, static_cast<std::uint16_t>(size)};
        // The kernel fills it in for IPv6.
        std::uint32_t sum = std::uint32_t{htons(ICMP_ECHO << 8)} + id_ + header.un.echo.sequence;
        sum = (sum & 0xffff) + (sum >> 16);
        header.checksum = ipv4_ ? static_cast<std::uint16_t>(~(sum + (sum >> 16))) : 0;
        std::memcpy(packet.data(), &header, sizeof header);
        return ::send(socket_.get(), packet.data(), packet.size(), 0) > 0;
    }

    bool await_answer(std::int64_t size, ProbeClock::time_point deadline) const {
        for (auto now = ProbeClock::now(); now < deadline; now = ProbeClock::now()) {
            pollfd readable{socket_.get(), POLLIN, 0};
            const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
            ::poll(&readable, 1, static_cast<int>(left.count()));
            std::array<std::uint8_t, 128> start{};
            if (::recv(socket_.get(), start.data(), start.size(), MSG_DONTWAIT) <= 0) {
                continue;
            }
            // Only IPv4 hands over its own header.
            icmphdr header{};
            std::memcpy(&header, &start.at(ipv4_ ? (start[0] & 0xfU) * 4 : 0), sizeof header);
            if (header.type == (ipv4_ ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY) &&
                header.un.echo.id == id_ && header.un.echo.sequence == size) {
                return true;
            }
        }
        return false;
    }

    bool ipv4_;
    Descriptor socket_;
    std::uint16_t id_;
    bool ready_ = false;
    ProbeClock::duration patience_ = first_patience;
};

} // namespace

std::optional<std::int64_t> largest_packet(const PathSpec &path, std::int64_t mtu) {
    Pinger pinger(path);
    std::int64_t good = smallest_probe;
    std::int64_t bad = std::min(mtu, largest_probe);
    if (bad <= good || !pinger.passes(good)) {
        return std::nullopt;
    }
    if (pinger.passes(bad)) {
        return mtu;
    }
    while (bad - good > 1) {
        const std::int64_t middle = (good + bad) / 2;
        (pinger.passes(middle) ? good : bad) = middle;
    }
    return good;
}

} // namespace ibtrs
