// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <ibtrs/descriptor.h>

#include <linux/rds.h>
#include <netinet/in.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace load {

using Bytes = std::span<std::byte>;

sockaddr_in address_of(const std::string &ipv4, std::uint16_t port);

struct Received {
    std::size_t size = 0;
    sockaddr_in source{};
    std::optional<rds_rdma_cookie_t> cookie;
    std::uint64_t finished = 0; ///< RDMA operations
};

/// A blocking AF_RDS socket. A call or an RDMA operation that fails is thrown.
class Socket {
public:
    /// Its buffers hold `buffer_size` each, whatever the system's limits, which needs root.
    Socket(const sockaddr_in &local, int buffer_size);

    void send(const sockaddr_in &to, Bytes data);
    /// Sends a cookie for the memory with RDMA_MAP, the one way that in-tree RDS has to make one.
    rds_rdma_cookie_t offer(const sockaddr_in &to, Bytes memory);
    void withdraw(rds_rdma_cookie_t cookie);
    /// Starts RDMA with an empty message, without which in-tree RDS holds the notification back.
    void transfer(const sockaddr_in &to, rds_rdma_cookie_t cookie, Bytes memory, bool write);
    Received receive(Bytes room);

private:
    template <typename Value> void set_option(int level, int name, const Value &value);
    template <typename Value> void send_control(sockaddr_in to, int type, const Value &value);

    ibtrs::Descriptor descriptor_;
};

} // namespace load
