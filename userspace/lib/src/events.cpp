// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/events.h"

#include "ibtrs/error.h"
#include "ibtrs/text.h"

#include <linux/netlink.h>
#include <poll.h>
#include <sodium.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace ibtrs {
namespace {

std::optional<std::string> from_hex(const std::optional<std::string> &digits) {
    std::string text(digits.value_or("").size() / 2, ' ');
    const bool is_hex =
        digits && ::sodium_hex2bin(reinterpret_cast<unsigned char *>(text.data()), text.size(),
                                   digits->data(), digits->size(), nullptr, nullptr, nullptr) == 0;
    return is_hex ? std::optional(text) : std::nullopt;
}

} // namespace

std::optional<Event> parse_uevent(std::string_view datagram) {
    const auto variables = split(datagram, std::string_view("\0", 1));
    const auto value = [&](std::string_view prefix) -> std::optional<std::string> {
        for (const std::string_view variable : variables) {
            if (variable.starts_with(prefix)) {
                return std::string(variable.substr(prefix.size()));
            }
        }
        return std::nullopt;
    };
    const std::string subsystem = value("SUBSYSTEM=").value_or("");
    Event event{value("ACTION=").value_or("change")};
    event.side = subsystem.ends_with("_client") ? "client" : "server";
    if (subsystem == "ibtrs_client" || subsystem == "ibtrs_server") {
        event.session = value("IBTRS_SESSION=");
        event.path = value("IBTRS_PATH=");
        event.state = value("IBTRS_STATE=");
        event.reason = value("IBTRS_REASON=");
        event.object = event.path ? "path" : event.session ? "session" : "server";
    } else if (subsystem == "ibnbd_client" || subsystem == "ibnbd_server") {
        event.device = value("IBNBD_DEVICE=");
        event.session = value("IBNBD_SESSION=");
        event.export_name = value("IBNBD_EXPORT=");
        event.state = value("IBNBD_STATE=");
        const auto refused = value("IBNBD_REFUSED=");
        event.cause = refused ? "refused" : value("IBNBD_CAUSE=");
        event.reason = refused ? refused : value("IBNBD_REASON=");
        event.object = event.side == "client" ? "device" : "export";
    } else if (value("DEVPATH=") == "/module/ibnbd_client") {
        event.mirror = from_hex(value("SYNTH_ARG_MIRROR="));
        event.state = value("SYNTH_ARG_STATE=");
        event.reason = from_hex(value("SYNTH_ARG_REASON="));
        event.side = "client";
        event.object = "mirror";
    }
    // The modules' plain folders send uevents too, which name nothing.
    return event.session || event.export_name || event.mirror || event.reason ? std::optional(event)
                                                                              : std::nullopt;
}

EventListener::EventListener()
    : socket_(
          ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT)) {
    sockaddr_nl address{};
    address.nl_family = AF_NETLINK;
    address.nl_groups = 1; // the kernel's, where udev's is 2
    if (!socket_ ||
        ::bind(socket_.get(), reinterpret_cast<sockaddr *>(&address), sizeof address) != 0) {
        throw system_error("the kernel's events", "received", errno);
    }
    // A switch that fails changes many paths at once. Only root may pass the system's limit.
    const int bytes = 16 << 20;
    if (::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof bytes) != 0) {
        ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes);
    }
}

std::optional<Event> EventListener::next(std::chrono::steady_clock::time_point deadline) {
    using namespace std::chrono;
    std::array<char, 8192> datagram{};
    for (auto now = steady_clock::now(); now < deadline; now = steady_clock::now()) {
        const auto left = std::min<milliseconds>(ceil<milliseconds>(deadline - now), hours(1));
        pollfd readable{socket_.get(), POLLIN, 0};
        ::poll(&readable, 1, static_cast<int>(left.count()));

        sockaddr_nl sender{};
        socklen_t sender_size = sizeof sender;
        const ssize_t size = ::recvfrom(socket_.get(), datagram.data(), datagram.size(), 0,
                                        reinterpret_cast<sockaddr *>(&sender), &sender_size);
        if (size < 0 && errno == ENOBUFS) {
            return Event{"lost"};
        }
        if (size < 0 && errno != EAGAIN && errno != EINTR) {
            throw system_error("the kernel's events", "received", errno);
        }
        if (size > 0 && sender.nl_pid == 0) {
            if (auto event = parse_uevent({datagram.data(), static_cast<std::size_t>(size)})) {
                return event;
            }
        }
    }
    return std::nullopt;
}

} // namespace ibtrs
