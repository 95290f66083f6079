// SPDX-License-Identifier: GPL-2.0
// Puts one load on AF_RDS, whichever module provides it, and prints the operations a second.
// It has no timeouts, because a counting guest's clock leaps while it waits for its host.
#include "rds_socket.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <vector>

namespace load {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char *usage = R"(usage:
  ibtrs-rds-load respond LOCAL [PEER]
      serves loads until it is killed; with PEER, it first pings that, and so opens the connection
  ibtrs-rds-load send|echo|read|write LOCAL PEER SIZE DEPTH MILLISECONDS)";
constexpr std::uint16_t responder_port = 18000;
constexpr std::size_t page = 4096;
constexpr std::uint64_t largest = 1 << 20;
constexpr int socket_buffer = 8 << 20;
constexpr std::uint64_t receipts_per_window = 4;
constexpr int warm_up_share = 5;

enum class Kind : std::uint64_t { send, echo, read, write };

/// The first datagram of a run. The last is one byte, and its answer is the responder's count.
struct Job {
    Kind kind;
    std::uint64_t size;
    std::uint64_t depth;

    bool is_rdma() const { return kind == Kind::read || kind == Kind::write; }
    std::uint64_t receipt_interval() const { return std::max(depth / receipts_per_window, 1UL); }
};
constexpr std::size_t end_size = 1;

void require(bool condition, const char *otherwise) {
    if (!condition) {
        throw std::runtime_error(otherwise);
    }
}

template <typename Value> Bytes bytes_of(Value &value) {
    return std::as_writable_bytes(std::span(&value, 1));
}

std::uint64_t number_in(Bytes data) {
    std::uint64_t number = 0;
    std::memcpy(&number, data.data(), sizeof number);
    return number;
}

void ping(Socket &socket, const std::string &host) {
    socket.send(address_of(host, 0), {});
    socket.receive({});
}

/// A page-aligned buffer for each operation in flight.
class Slots {
public:
    explicit Slots(const Job &job)
        : size_(job.size), stride_((job.size + page - 1) / page * page), count_(job.depth),
          memory_(stride_ * count_ + page),
          start_(-reinterpret_cast<std::uintptr_t>(memory_.data()) % page) {}

    Bytes operator[](std::uint64_t number) {
        return {&memory_[start_ + number % count_ * stride_], size_};
    }

    void fill() {
        for (std::uint64_t slot = 0; slot < count_; ++slot) {
            std::ranges::fill((*this)[slot], mark(slot));
        }
    }

    bool filled() {
        for (std::uint64_t slot = 0; slot < count_; ++slot) {
            if (std::ranges::count((*this)[slot], mark(slot)) != std::ssize((*this)[slot])) {
                return false;
            }
        }
        return true;
    }

private:
    static std::byte mark(std::uint64_t slot) { return static_cast<std::byte>(slot % 255 + 1); }

    std::size_t size_;
    std::size_t stride_;
    std::size_t count_;
    std::vector<std::byte> memory_;
    std::size_t start_;
};

std::uint64_t take_datagrams(Socket &socket, const sockaddr_in &driver, const Job &job) {
    std::vector<std::byte> data(job.size);
    std::uint64_t count = 0;
    for (std::size_t size = 0; (size = socket.receive(data).size) != end_size;) {
        require(size == job.size && number_in(data) == count, "a datagram is cut or out of order");
        ++count;
        if (job.kind == Kind::echo) {
            socket.send(driver, data);
        } else if (count % job.receipt_interval() == 0) {
            socket.send(driver, bytes_of(count));
        }
    }
    return count;
}

std::uint64_t lend_memory(Socket &socket, const sockaddr_in &driver, const Job &job) {
    Slots slots(job);
    if (job.kind == Kind::read) {
        slots.fill();
    }
    std::vector<rds_rdma_cookie_t> cookies(job.depth);
    for (std::uint64_t slot = 0; slot < job.depth; ++slot) {
        cookies[slot] = socket.offer(driver, slots[slot]);
    }
    std::uint64_t count = 0;
    while (socket.receive({}).size != end_size) {
        ++count;
    }
    require(slots.filled(), "the regions hold the wrong bytes");
    for (const rds_rdma_cookie_t cookie : cookies) {
        socket.withdraw(cookie);
    }
    return count;
}

[[noreturn]] void respond(const std::string &local, const std::optional<std::string> &peer) {
    Socket socket(address_of(local, responder_port), socket_buffer);
    if (peer) {
        ping(socket, *peer);
    }
    std::puts("ready");
    std::fflush(stdout);
    for (;;) {
        Job job{};
        const Received first = socket.receive(bytes_of(job));
        require(first.size == sizeof job, "a run does not begin with its job");
        std::uint64_t count = job.is_rdma() ? lend_memory(socket, first.source, job)
                                            : take_datagrams(socket, first.source, job);
        socket.send(first.source, bytes_of(count));
    }
}

class Driver {
public:
    Driver(const std::string &local, const std::string &peer, const Job &job)
        : socket_(address_of(local, 0), socket_buffer),
          responder_(address_of(peer, responder_port)), job_(job), slots_(job), answer_(job.size) {
        if (job_.kind != Kind::read) {
            slots_.fill();
        }
        // In-tree RDS makes no region until both ends hold the connection to be up.
        ping(socket_, peer);
        socket_.send(responder_, bytes_of(job_));
        while (job_.is_rdma() && cookies_.size() < job_.depth) {
            cookies_.push_back(socket_.receive({}).cookie.value());
        }
    }

    /// From an empty window to an empty one, so that every operation counted was wholly timed.
    double operations_per_s(Clock::duration runtime) {
        const Clock::time_point start = Clock::now();
        const std::uint64_t before = finished_;
        do {
            while (started_ - finished_ < job_.depth) {
                start_one();
            }
            wait();
        } while (Clock::now() - start < runtime);
        while (finished_ < started_) {
            wait();
        }
        return static_cast<double>(finished_ - before) /
               std::chrono::duration<double>(Clock::now() - start).count();
    }

    void finish() {
        socket_.send(responder_, Bytes(answer_).first(end_size));
        socket_.receive(answer_);
        require(number_in(answer_) == started_, "the responder counts otherwise");
        require(!job_.is_rdma() || slots_.filled(), "the buffers hold the wrong bytes");
    }

private:
    void start_one() {
        if (job_.is_rdma()) {
            socket_.transfer(responder_, cookies_[started_ % job_.depth], slots_[started_],
                             job_.kind == Kind::write);
        } else {
            std::memcpy(slots_[0].data(), &started_, sizeof started_);
            socket_.send(responder_, slots_[0]);
        }
        ++started_;
    }

    void wait() {
        const Received received = socket_.receive(answer_);
        if (job_.is_rdma()) {
            finished_ += received.finished;
        } else {
            finished_ = number_in(answer_) + (job_.kind == Kind::echo ? 1 : 0);
        }
    }

    Socket socket_;
    sockaddr_in responder_;
    Job job_;
    Slots slots_;
    std::vector<std::byte> answer_;
    std::vector<rds_rdma_cookie_t> cookies_;
    std::uint64_t started_ = 0;
    std::uint64_t finished_ = 0;
};

std::uint64_t parse_number(const std::string &word, std::uint64_t least, std::uint64_t most) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || *end != '\0' || number < least || number > most) {
        throw std::invalid_argument(word + " is not a number from " + std::to_string(least) +
                                    " to " + std::to_string(most));
    }
    return number;
}

Job parse_job(const std::string &kind, const std::string &size, const std::string &depth) {
    const std::vector<std::string> kinds{"send", "echo", "read", "write"};
    const auto found = std::ranges::find(kinds, kind);
    require(found != kinds.end(), usage);
    Job job{static_cast<Kind>(found - kinds.begin()),
            parse_number(size, sizeof(std::uint64_t), largest), 0};
    // The window fits in half a buffer, so that no port is ever congested.
    job.depth = parse_number(depth, 1, socket_buffer / 2 / std::max(job.size, page));
    require(job.kind != Kind::send || job.depth % job.receipt_interval() == 0,
            "a quarter of the depth must divide it");
    return job;
}

void run(const std::vector<std::string> &words) {
    if ((words.size() == 2 || words.size() == 3) && words[0] == "respond") {
        respond(words[1], words.size() == 3 ? std::optional(words[2]) : std::nullopt);
    }
    require(words.size() == 6, usage);
    const std::chrono::milliseconds runtime(parse_number(words[5], 1, 3'600'000));
    Driver driver(words[1], words[2], parse_job(words[0], words[3], words[4]));
    driver.operations_per_s(runtime / warm_up_share);
    const double rate = driver.operations_per_s(runtime);
    driver.finish();
    std::printf("%.2f\n", rate);
}

} // namespace
} // namespace load

int main(int count, char **words) try {
    load::run({words + 1, words + count});
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "ibtrs-rds-load: %s\n", error.what());
    return 1;
}
