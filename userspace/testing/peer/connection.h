// SPDX-License-Identifier: GPL-2.0
// One connection of the native protocol, in either role: its credits and its heartbeats.
// A bare one has neither frames nor credits, and leaves its protocol to the test.
#pragma once

#include <deque>

#include "frame.h"
#include "stream.h"

namespace peer {

/// One of the two.
struct End {
    Handle<rdma_cm_id> id;
    std::unique_ptr<Stream> stream;
};

class Connection {
public:
    using Receiver = std::function<void(Connection &, Part record)>;

    /// `greeting` is this side's private data, with the connection manager's options beside it.
    Connection(Number number, End end, Part greeting, Receiver receiver);

    Number number() const { return number_; }
    /// With `minor=0` in its greeting, it answers as version 1.0 does.
    bool knows_additions() const { return greeting_.number("minor") > 0; }
    bool is_bare() const { return greeting_.has("bare"); }
    rdma_cm_id *id() const { return id_.get(); }
    Stream *stream() const { return id_ ? nullptr : static_cast<Stream *>(carrier_.get()); }
    bool has_carrier() const { return carrier_ != nullptr; }
    Carrier &carrier();

    void connect();
    void accept(const Part &request);
    void established(std::string_view private_data);
    void rejected(const Bytes &private_data) const;
    void disconnected();

    /// Waits for a credit, unless the trailer has `force=1`. It may also have `invalidate=KEY`.
    void send(Frame frame);

    /// `deaf=1` stops reposting buffers, granting credits and answering pings. `trace=1` reports
    /// each frame. `acknowledgment=` goes in every later trailer.
    void set(Part settings);

    /// Prints an event that names this connection.
    void report(Line event) const;
    Carrier::Done reporting_failure() const;

private:
    rdma_conn_param prepare(Bytes &private_data);
    void post_receive();
    void receive(const Completion &completion);
    void receive_bare(const Completion &completion);
    void account_for(const Frame &frame, Number size);
    void flush();
    void transmit(Frame frame);

    Number number_;
    Handle<rdma_cm_id> id_;
    std::unique_ptr<Carrier> carrier_;
    Part greeting_;
    Receiver receiver_;
    std::deque<Frame> waiting_;

    Number buffers_ = 0;
    Number their_buffers_ = 0;
    std::int64_t credits_ = 0; // below zero after an overrun
    Number their_credits_ = 0;
    Number owed_ = 0;
    Number acknowledgment_ = 0;
    Number padding_due_ = 0; // for the answer to a probe
    bool pong_due_ = false;
    bool deaf_ = false;
    bool trace_ = false;
    bool closed_ = false;
};

} // namespace peer
