// SPDX-License-Identifier: GPL-2.0
#include "rds_socket.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <system_error>

namespace load {
namespace {

constexpr std::size_t most_notifications = 32;

template <typename Result> Result checked(Result result, const char *call) {
    if (result < 0) {
        throw std::system_error(errno, std::generic_category(), call);
    }
    return result;
}

template <typename Value> Value payload_of(const cmsghdr *control) {
    Value value{};
    std::memcpy(&value, CMSG_DATA(control), sizeof value);
    return value;
}

rds_iovec vector_of(Bytes memory) {
    return {reinterpret_cast<std::uintptr_t>(memory.data()), memory.size()};
}

} // namespace

sockaddr_in address_of(const std::string &ipv4, std::uint16_t port) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    if (::inet_pton(AF_INET, ipv4.c_str(), &address.sin_addr) != 1) {
        throw std::invalid_argument(ipv4 + " is not an IPv4 address");
    }
    return address;
}

template <typename Value> void Socket::set_option(int level, int name, const Value &value) {
    checked(::setsockopt(descriptor_.get(), level, name, &value, sizeof value), "setsockopt");
}

template <typename Value> void Socket::send_control(sockaddr_in to, int type, const Value &value) {
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof value)> space{};
    const cmsghdr control{
        .cmsg_len = CMSG_LEN(sizeof value), .cmsg_level = SOL_RDS, .cmsg_type = type};
    std::memcpy(space.data(), &control, sizeof control);
    std::memcpy(space.data() + CMSG_LEN(0), &value, sizeof value);
    const msghdr message{&to, sizeof to, nullptr, 0, space.data(), space.size(), 0};
    checked(::sendmsg(descriptor_.get(), &message, 0), "sendmsg");
}

Socket::Socket(const sockaddr_in &local, int buffer_size)
    : descriptor_(checked(::socket(AF_RDS, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "socket")) {
    set_option(SOL_SOCKET, SO_SNDBUFFORCE, buffer_size);
    set_option(SOL_SOCKET, SO_RCVBUFFORCE, buffer_size);
    checked(::bind(descriptor_.get(), reinterpret_cast<const sockaddr *>(&local), sizeof local),
            "bind");
}

void Socket::send(const sockaddr_in &to, Bytes data) {
    checked(::sendto(descriptor_.get(), data.data(), data.size(), 0,
                     reinterpret_cast<const sockaddr *>(&to), sizeof to),
            "sendto");
}

rds_rdma_cookie_t Socket::offer(const sockaddr_in &to, Bytes memory) {
    rds_rdma_cookie_t cookie = 0;
    send_control(to, RDS_CMSG_RDMA_MAP,
                 rds_get_mr_args{.vec = vector_of(memory),
                                 .cookie_addr = reinterpret_cast<std::uintptr_t>(&cookie),
                                 .flags = RDS_RDMA_READWRITE});
    return cookie;
}

void Socket::withdraw(rds_rdma_cookie_t cookie) {
    set_option(SOL_RDS, RDS_FREE_MR, rds_free_mr_args{cookie, RDS_RDMA_INVALIDATE});
}

void Socket::transfer(const sockaddr_in &to, rds_rdma_cookie_t cookie, Bytes memory, bool write) {
    const rds_iovec local = vector_of(memory);
    send_control(to, RDS_CMSG_RDMA_ARGS,
                 rds_rdma_args{.cookie = cookie,
                               .remote_vec = {0, memory.size()},
                               .local_vec_addr = reinterpret_cast<std::uintptr_t>(&local),
                               .nr_local = 1,
                               .flags = RDS_RDMA_NOTIFY_ME | (write ? RDS_RDMA_READWRITE : 0U),
                               .user_token = 0});
}

Received Socket::receive(Bytes room) {
    Received received;
    alignas(cmsghdr) std::array<std::byte, most_notifications * CMSG_SPACE(sizeof(rds_rdma_notify))>
        space;
    iovec vector{room.data(), room.size()};
    msghdr message{&received.source, sizeof received.source, &vector, 1,
                   space.data(),     space.size(),           0};
    received.size = static_cast<std::size_t>(
        checked(::recvmsg(descriptor_.get(), &message, MSG_TRUNC), "recvmsg"));
    for (cmsghdr *control = CMSG_FIRSTHDR(&message); control != nullptr;
         control = CMSG_NXTHDR(&message, control)) {
        if (control->cmsg_type == RDS_CMSG_RDMA_DEST) {
            received.cookie = payload_of<rds_rdma_cookie_t>(control);
        } else if (control->cmsg_type == RDS_CMSG_RDMA_STATUS) {
            if (const int status = payload_of<rds_rdma_notify>(control).status; status != 0) {
                throw std::runtime_error("RDMA ended with status " + std::to_string(status));
            }
            ++received.finished;
        }
    }
    return received;
}

} // namespace load
