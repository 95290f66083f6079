// SPDX-License-Identifier: GPL-2.0
#include "rds_calls.h"

#include "bytes.h"
#include "ibtrs/descriptor.h"
#include "ibtrs/reader.h"
#include "ibtrs/route.h"
#include "refusals.h"

#include <arpa/inet.h>
#include <linux/rds.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>

namespace ibtrs {
namespace {

using PingClock = std::chrono::steady_clock;

Descriptor open_rds_socket() {
    Reader().require_rds();
    Descriptor socket(::socket(AF_RDS, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!socket) {
        throw system_error("an RDS socket", "opened", errno);
    }
    return socket;
}

RdsTable read_rds_table(const Descriptor &socket, int option) {
    std::string bytes;
    while (true) {
        auto length = static_cast<socklen_t>(bytes.size());
        const int row_size = ::getsockopt(socket.get(), SOL_RDS, option, bytes.data(), &length);
        if (row_size >= 0) {
            bytes.resize(length);
            return {static_cast<std::size_t>(row_size), std::move(bytes)};
        }
        if (errno != ENOSPC || length <= bytes.size()) {
            throw system_error("a table of RDS", "read", errno);
        }
        // With room to spare, since it may grow until the next call.
        bytes.resize(std::size_t{length} + length / 2);
    }
}

/// With port 0, which picks a port when bound to, and is answered by the kernel when sent to.
class SocketAddress {
public:
    explicit SocketAddress(const Address &address) {
        if (address.family == Address::Family::ipv4) {
            sockaddr_in ipv4{};
            ipv4.sin_family = AF_INET;
            ipv4.sin_addr = from_bytes<in_addr>(bytes_of(address.bytes));
            store(bytes_of(ipv4));
        } else {
            sockaddr_in6 ipv6{};
            ipv6.sin6_family = AF_INET6;
            ipv6.sin6_addr = from_bytes<in6_addr>(bytes_of(address.bytes));
            ipv6.sin6_scope_id = interface_index(address.zone);
            if (ipv6.sin6_scope_id == 0 && !address.zone.empty()) {
                throw no_such_interface(address.zone);
            }
            store(bytes_of(ipv6));
        }
    }

    const sockaddr *get() const { return reinterpret_cast<const sockaddr *>(&storage_); }
    socklen_t size() const { return size_; }
    std::string_view bytes() const { return bytes_of(storage_); }

private:
    void store(std::string_view bytes) {
        storage_ = from_bytes<sockaddr_storage>(bytes);
        size_ = static_cast<socklen_t>(bytes.size());
    }

    sockaddr_storage storage_{};
    socklen_t size_ = 0;
};

/// Any program may send to the socket, but only a kernel sends from port 0.
bool take_answer(const Descriptor &socket, const SocketAddress &peer) {
    sockaddr_storage sender{};
    socklen_t size = sizeof sender;
    if (::recvfrom(socket.get(), nullptr, 0, 0, reinterpret_cast<sockaddr *>(&sender), &size) < 0) {
        if (errno != EAGAIN && errno != EINTR) {
            throw system_error("an RDS socket", "read", errno);
        }
        return false;
    }
    if (sender.ss_family == AF_INET) {
        const auto from = from_bytes<sockaddr_in>(bytes_of(sender));
        return from.sin_port == 0 &&
               from.sin_addr.s_addr == from_bytes<sockaddr_in>(peer.bytes()).sin_addr.s_addr;
    }
    const auto from = from_bytes<sockaddr_in6>(bytes_of(sender));
    const auto asked = from_bytes<sockaddr_in6>(peer.bytes());
    return from.sin6_port == 0 && bytes_of(from.sin6_addr) == bytes_of(asked.sin6_addr);
}

bool await_answer(const Descriptor &socket, const SocketAddress &peer,
                  PingClock::time_point deadline, int stop) {
    using std::chrono::milliseconds;
    for (auto now = PingClock::now(); now < deadline; now = PingClock::now()) {
        const auto left = std::min<milliseconds>(std::chrono::ceil<milliseconds>(deadline - now),
                                                 std::chrono::hours(1));
        std::array<pollfd, 2> sources{{{socket.get(), POLLIN, 0}, {stop, POLLIN, 0}}};
        ::poll(sources.data(), sources.size(), static_cast<int>(left.count()));
        if (take_answer(socket, peer)) {
            return true;
        }
        if (sources[1].revents != 0) {
            break;
        }
    }
    return false;
}

} // namespace

RdsTables read_rds_tables() {
    const Descriptor socket = open_rds_socket();
    struct stat status {};
    if (::fstat(socket.get(), &status) != 0) {
        throw system_error("an RDS socket", "examined", errno);
    }
    RdsTables tables;
    tables.own_inode = status.st_ino;
    tables.sockets = read_rds_table(socket, RDS6_INFO_SOCKETS);
    // In this order, a datagram that is sent meanwhile is not counted twice.
    tables.unacknowledged = read_rds_table(socket, RDS6_INFO_RETRANS_MESSAGES);
    tables.unsent = read_rds_table(socket, RDS6_INFO_SEND_MESSAGES);
    tables.unread = read_rds_table(socket, RDS6_INFO_RECV_MESSAGES);
    return tables;
}

std::optional<std::chrono::nanoseconds> ping_rds(const RdsPair &pair,
                                                 std::chrono::nanoseconds timeout, int stop) {
    // An answer is empty, so only a port of its own tells it from a late one to an earlier ping.
    const Descriptor socket = open_rds_socket();
    const SocketAddress local(pair.local);
    const SocketAddress peer(pair.peer);
    if (::bind(socket.get(), local.get(), local.size()) != 0) {
        throw explain_rds_ping(pair, errno);
    }
    const auto sent = PingClock::now();
    if (::sendto(socket.get(), nullptr, 0, 0, peer.get(), peer.size()) < 0) {
        throw explain_rds_ping(pair, errno);
    }
    const bool answered = await_answer(socket, peer, sent + timeout, stop);
    const auto round_trip = PingClock::now() - sent;
    // Closing would wait for the acknowledgement.
    ::setsockopt(socket.get(), SOL_RDS, RDS_CANCEL_SENT_TO, peer.get(), peer.size());
    return answered ? std::optional(round_trip) : std::nullopt;
}

} // namespace ibtrs
