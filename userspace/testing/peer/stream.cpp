// SPDX-License-Identifier: GPL-2.0
#include "stream.h"

#include <array>
#include <system_error>
#include <tuple>
#include <utility>

#include <netinet/tcp.h>
#include <unistd.h>

#include "layouts.h"

namespace peer {
namespace {

constexpr std::size_t head_size = 16;
constexpr std::size_t largest_chunk = 128 << 10;

int opened(int socket, const char *call) {
    check(socket < 0 ? -1 : 0, call);
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    return socket;
}

int bound_socket(Address address) {
    const int socket = opened(::socket(address.get()->sa_family, SOCK_STREAM, 0), "socket");
    check(bind(socket, address.get(), sizeof(sockaddr_storage)), "bind");
    return socket;
}

Bytes head_of(Pdu type, Number size, Remote remote) {
    return encode({"pdu",
                   {{"type", static_cast<Number>(type)},
                    {"size", size},
                    {"key", remote.key},
                    {"offset", remote.address & 0xffffffff}}});
}

} // namespace

int listen_on_tcp(Address address) {
    const int socket = bound_socket(address);
    check(listen(socket, 16), "listen");
    return socket;
}

Stream::Stream(Address source, Address destination) : socket_(bound_socket(source)) {
    std::ignore = connect(socket_, destination.get(), sizeof(sockaddr_storage));
}

Stream::Stream(int listener) : socket_(opened(accept(listener, nullptr, nullptr), "accept")) {}

Stream::~Stream() {
    close(socket_);
}

// An error shows as the stream's end.
void Stream::put_bytes(std::string_view bytes) const {
    ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

void Stream::put(Pdu type, std::string_view body, Remote remote) const {
    put_bytes(head_of(type, body.size(), remote).append(body));
}

bool Stream::fill() {
    std::array<char, 65536> buffer;
    const auto size = recv(socket_, buffer.data(), buffer.size(), 0);
    ended_ = size <= 0;
    input_.append(buffer.data(), ended_ ? 0 : static_cast<std::size_t>(size));
    return !ended_;
}

std::optional<Part> Stream::next_pdu() {
    if (input_.size() < head_size) {
        return std::nullopt;
    }
    Part pdu = decode("pdu", input_);
    const Number size = Pdu{pdu.number("type")} == Pdu::read ? 0 : pdu.number("size");
    if (pdu.number("magic") != tcp_magic || pdu.number("size") > largest_chunk) {
        throw Violation("a malformed PDU");
    }
    if (input_.size() < head_size + size) {
        return std::nullopt;
    }
    pdu.fields["body"] = input_.substr(head_size, size);
    input_.erase(0, head_size + size);
    return pdu;
}

Bytes Stream::take_connect() {
    while (fill()) {
        if (const auto pdu = next_pdu()) {
            return pdu->bytes("body");
        }
    }
    throw std::system_error(ECONNRESET, std::generic_category(), "before the CONNECT");
}

Bytes &Stream::memory_for(const Part &pdu, unsigned access) {
    const auto found = exposed_.find(pdu.number("key"));
    if (found == exposed_.end() || (found->second.access & access) == 0 ||
        pdu.number("offset") + pdu.number("size") > found->second.content.size()) {
        // As an adapter would. A test may have named such memory on purpose.
        shutdown(socket_, SHUT_RDWR);
        throw std::system_error(EACCES, std::generic_category(), "remote access");
    }
    return found->second.content;
}

void Stream::take(const Part &pdu) {
    const Bytes body = pdu.bytes("body");
    const Number offset = pdu.number("offset");
    const Pdu type{pdu.number("type")};
    if (on_answer && (type == Pdu::accept || type == Pdu::reject)) {
        ended_ = type == Pdu::reject;
        std::exchange(on_answer, {})(type == Pdu::accept, body);
    } else if (type == Pdu::frame && !receives_.empty()) {
        const Done done = std::move(receives_.front());
        receives_.pop_front();
        done({IBV_WC_SUCCESS, body, {}, {}});
    } else if (type == Pdu::write) {
        memory_for(pdu, IBV_ACCESS_REMOTE_WRITE).replace(offset, body.size(), body);
    } else if (type == Pdu::read) {
        put(Pdu::read_data,
            memory_for(pdu, IBV_ACCESS_REMOTE_READ).substr(offset, pdu.number("size")));
    } else if (type == Pdu::read_data && !reads_.empty()) {
        if (reads_.front().data.append(body).size() >= reads_.front().size) {
            const Read read = std::move(reads_.front());
            reads_.pop_front();
            read.done({IBV_WC_SUCCESS, read.data, {}, {}});
        }
    } else {
        throw Violation("a misplaced PDU");
    }
}

void Stream::poll() {
    if (fill()) {
        while (const auto pdu = next_pdu()) {
            take(*pdu);
        }
        return;
    }
    for (const Read &read : std::exchange(reads_, {})) {
        read.done({IBV_WC_WR_FLUSH_ERR, {}, {}, {}});
    }
    on_answer ? on_answer(false, {}) : on_end();
}

void Stream::receive(Number /*size*/, Done done) {
    receives_.push_back(std::move(done));
}

void Stream::send(std::string_view data, std::optional<Number> /*invalidate*/, Done /*done*/,
                  std::optional<Number> /*immediate*/) {
    put(Pdu::frame, data);
}

void Stream::read(Remote source, Number size, Done done) {
    if (ended_) {
        done({IBV_WC_WR_FLUSH_ERR, {}, {}, {}});
        return;
    }
    reads_.push_back({size, std::move(done)});
    for (Number at = 0; at < size; at += largest_chunk) {
        put_bytes(head_of(Pdu::read, std::min<Number>(size - at, largest_chunk),
                          {source.address + at, source.key}));
    }
}

void Stream::write(Remote target, std::string_view data, Done done,
                   std::optional<Number> /*immediate*/) {
    for (std::size_t at = 0; at < data.size(); at += largest_chunk) {
        put(Pdu::write, data.substr(at, largest_chunk), {target.address + at, target.key});
    }
    done({ended_ ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS, {}, {}, {}});
}

Remote Stream::expose(std::string_view content, unsigned access, Done /*done*/) {
    const Number key = exposed_.size() + 1;
    exposed_[key] = {Bytes(content), access};
    return {0, key};
}

} // namespace peer
