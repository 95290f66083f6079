// SPDX-License-Identifier: GPL-2.0
// RDS remote memory. One host offers a region, and another writes it, adds to it and reads it.
#include <arpa/inet.h>
#include <linux/rds.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <iostream>
#include <system_error>

namespace {

struct Region {
    char text[24];
    alignas(8) __u64 counter;
};

template <typename Result> Result checked(Result result, const char *call) {
    if (result < 0) {
        throw std::system_error(errno, std::generic_category(), call);
    }
    return result;
}

sockaddr_in endpoint(const char *ipv4) {
    sockaddr_in address{AF_INET, htons(4000), {}, {}};
    if (::inet_pton(AF_INET, ipv4, &address.sin_addr) != 1) {
        throw std::invalid_argument(std::string(ipv4) + " is not an IPv4 address");
    }
    return address;
}

__u64 address_of(const void *memory) {
    return reinterpret_cast<__u64>(memory);
}

/// Closing it frees its regions and ends its operations, so declare their memory before it.
class Socket {
public:
    Socket(const sockaddr_in &local, const sockaddr_in &peer) : Socket() {
        checked(::bind(fd_, reinterpret_cast<const sockaddr *>(&local), sizeof local), "bind");
        checked(::connect(fd_, reinterpret_cast<const sockaddr *>(&peer), sizeof peer), "connect");
    }
    Socket(const Socket &) = delete;
    Socket(Socket &&) = delete;
    Socket &operator=(const Socket &) = delete;
    Socket &operator=(Socket &&) = delete;
    ~Socket() { ::close(fd_); }

    /// Sends an empty datagram with one control message.
    template <typename Value> void send(int type, const Value &value) const {
        alignas(cmsghdr) std::byte control[CMSG_SPACE(sizeof value)]{};
        const cmsghdr head{CMSG_LEN(sizeof value), SOL_RDS, type};
        std::memcpy(control, &head, sizeof head);
        std::memcpy(control + CMSG_LEN(0), &value, sizeof value);
        const msghdr message{nullptr, 0, nullptr, 0, control, sizeof control, 0};
        checked(::sendmsg(fd_, &message, 0), "sendmsg");
    }

    template <typename Value> Value receive(int type) const {
        alignas(cmsghdr) std::byte control[CMSG_SPACE(sizeof(Value))];
        msghdr message{nullptr, 0, nullptr, 0, control, sizeof control, 0};
        checked(::recvmsg(fd_, &message, 0), "recvmsg");
        const cmsghdr *head = CMSG_FIRSTHDR(&message);
        if (head == nullptr || head->cmsg_level != SOL_RDS || head->cmsg_type != type) {
            throw std::runtime_error("an unexpected message has arrived");
        }
        Value value{};
        std::memcpy(&value, CMSG_DATA(head), sizeof value);
        return value;
    }

    void wait_for_datagram() const { checked(::recv(fd_, nullptr, 0, 0), "recv"); }

    /// Starts an operation, and waits for its end.
    template <typename Args> void perform(int type, Args args) const {
        args.flags |= RDS_RDMA_NOTIFY_ME;
        send(type, args);
        const int status = receive<rds_rdma_notify>(RDS_CMSG_RDMA_STATUS).status;
        if (status != RDS_RDMA_SUCCESS) {
            throw std::runtime_error("an operation has status " + std::to_string(status));
        }
    }

private:
    Socket() : fd_(checked(::socket(AF_RDS, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "socket")) {}

    int fd_;
};

void offer(const sockaddr_in &local, const sockaddr_in &peer) {
    Region region{.text = "", .counter = 40};
    const Socket socket(local, peer);
    socket.send(RDS_CMSG_RDMA_MAP,
                rds_get_mr_args{{address_of(&region), sizeof region}, 0, RDS_RDMA_READWRITE});
    socket.wait_for_datagram();
    const std::string text(region.text, ::strnlen(region.text, sizeof region.text));
    std::cout << "the region holds \"" << text << "\" and " << region.counter << '\n';
}

void use(const sockaddr_in &local, const sockaddr_in &peer) {
    Region copy{.text = "hello", .counter = 0};
    const Socket socket(local, peer);
    std::cout << "waiting for a cookie" << std::endl;
    const auto cookie = socket.receive<rds_rdma_cookie_t>(RDS_CMSG_RDMA_DEST);
    const auto transfer = [&](__u64 size, __u64 flags) {
        const rds_iovec piece{address_of(&copy), size};
        socket.perform(RDS_CMSG_RDMA_ARGS,
                       rds_rdma_args{cookie, {0, size}, address_of(&piece), 1, flags, 0});
    };
    transfer(sizeof copy.text, RDS_RDMA_READWRITE | RDS_RDMA_SILENT);

    rds_atomic_args add{};
    add.cookie = cookie;
    add.local_addr = address_of(&copy.counter);
    add.remote_addr = offsetof(Region, counter);
    add.fadd.add = 2;
    add.flags = RDS_RDMA_SILENT;
    socket.perform(RDS_CMSG_ATOMIC_FADD, add);
    std::cout << "added 2 to " << copy.counter << '\n';

    // This read is not silent, so the owner gets its datagram once it has ended.
    transfer(sizeof copy, 0);
    std::cout << "read back " << copy.counter << '\n';
}

} // namespace

int main(int argc, char **argv) try {
    const std::string role = argc == 4 ? argv[1] : "";
    if (role != "offer" && role != "use") {
        throw std::invalid_argument("usage: ibtrs-rds-counter use|offer LOCAL PEER");
    }
    (role == "offer" ? offer : use)(endpoint(argv[2]), endpoint(argv[3]));
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
