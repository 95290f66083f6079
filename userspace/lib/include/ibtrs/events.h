// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/descriptor.h"

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace ibtrs {

struct Event {
    std::string action; ///< add, remove or change; "lost" if the kernel dropped some
    std::optional<std::string> object{}; ///< session, path, device, export, server or mirror
    std::optional<std::string> side{};
    std::optional<std::string> session{};
    std::optional<std::string> path{};
    std::optional<std::string> device{};
    std::optional<std::string> export_name{};
    std::optional<std::string> state{};
    std::optional<std::string> cause{};
    std::optional<std::string> reason{};
    std::optional<std::string> mirror{};
};

/// Empty for a uevent about anything else.
std::optional<Event> parse_uevent(std::string_view datagram);

/// Receives the kernel's uevents from its construction on.
class EventListener {
public:
    EventListener();

    /// Empty once the deadline has passed.
    std::optional<Event> next(std::chrono::steady_clock::time_point deadline);

private:
    Descriptor socket_;
};

/// Works like EventListener::next().
using EventSource = std::function<std::optional<Event>(std::chrono::steady_clock::time_point)>;

} // namespace ibtrs
