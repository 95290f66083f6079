// SPDX-License-Identifier: GPL-2.0
// A TCP connection and its PDUs.
#pragma once

#include <deque>

#include "carrier.h"

namespace peer {

enum class Pdu : Number { connect = 1, accept, reject, frame, write, read, read_data };

int listen_on_tcp(Address address);

class Stream : public Carrier {
public:
    /// A connect that fails is like one that is rejected with no data.
    Stream(Address source, Address destination);
    explicit Stream(int listener);
    Stream(const Stream &) = delete;
    Stream(Stream &&) = delete;
    Stream &operator=(const Stream &) = delete;
    Stream &operator=(Stream &&) = delete;
    ~Stream() override;

    /// It waits for that.
    Bytes take_connect();
    void put(Pdu type, std::string_view body, Remote remote = {}) const;
    void put_bytes(std::string_view bytes) const;

    int descriptor() const override { return ended_ ? -1 : socket_; }
    void poll() override;
    void receive(Number size, Done done) override;
    void send(std::string_view data, std::optional<Number> invalidate, Done done,
              std::optional<Number> immediate) override;
    void read(Remote source, Number size, Done done) override;
    void write(Remote target, std::string_view data, Done done,
               std::optional<Number> immediate) override;
    Remote expose(std::string_view content, unsigned access, Done done) override;
    std::string_view exposed(Number key) const override { return exposed_.at(key).content; }

    std::function<void(bool accepted, const Bytes &private_data)> on_answer;
    std::function<void()> on_end;

private:
    struct Exposed {
        Bytes content;
        unsigned access;
    };

    struct Read {
        Number size;
        Done done;
        Bytes data{};
    };

    bool fill();
    std::optional<Part> next_pdu();
    void take(const Part &pdu);
    Bytes &memory_for(const Part &pdu, unsigned access);

    int socket_;
    bool ended_ = false;
    Bytes input_;
    std::deque<Done> receives_;
    std::deque<Read> reads_;
    std::map<Number, Exposed> exposed_;
};

} // namespace peer
