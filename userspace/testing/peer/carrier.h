// SPDX-License-Identifier: GPL-2.0
// What moves a connection's frames and data. It knows nothing of the protocol.
#pragma once

#include <functional>
#include <optional>

#include "verbs.h"

namespace peer {

struct Completion {
    ibv_wc_status status;
    std::string_view data; // what was received or read
    std::optional<Number> invalidated;
    std::optional<Number> immediate;
};

struct Remote {
    Number address;
    Number key;
};

class Carrier {
public:
    using Done = std::function<void(const Completion &)>;

    Carrier() = default;
    Carrier(const Carrier &) = delete;
    Carrier(Carrier &&) = delete;
    Carrier &operator=(const Carrier &) = delete;
    Carrier &operator=(Carrier &&) = delete;
    virtual ~Carrier() = default;

    /// Negative once there is nothing more to wait for.
    virtual int descriptor() const = 0;

    /// Calls the `Done` of all work that has completed.
    virtual void poll() = 0;

    virtual void receive(Number size, Done done) = 0;
    virtual void send(std::string_view data, std::optional<Number> invalidate, Done done,
                      std::optional<Number> immediate) = 0;
    virtual void read(Remote source, Number size, Done done) = 0;
    virtual void write(Remote target, std::string_view data, Done done,
                       std::optional<Number> immediate) = 0;

    /// Opens memory to the other side, under a key that it can invalidate.
    virtual Remote expose(std::string_view content, unsigned access, Done done) = 0;
    virtual std::string_view exposed(Number key) const = 0;
};

} // namespace peer
