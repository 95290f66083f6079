// SPDX-License-Identifier: GPL-2.0
#include "connection.h"

#include <algorithm>
#include <system_error>

#include "layouts.h"
#include "queues.h"

namespace peer {

Connection::Connection(Number number, End end, Part greeting, Receiver receiver)
    : number_(number), id_(std::move(end.id)), carrier_(std::move(end.stream)),
      greeting_(std::move(greeting)), receiver_(std::move(receiver)),
      trace_(greeting_.take("trace", 0) != 0) {
    if (id_) {
        id_->context = this;
    } else {
        stream()->on_end = [this] { disconnected(); };
    }
    greeting_.fields.try_emplace("minor", minor_version);
}

Carrier &Connection::carrier() {
    if (!carrier_) {
        throw std::logic_error("the connection has no route yet");
    }
    return *carrier_;
}

rdma_conn_param Connection::prepare(Bytes &private_data) {
    constexpr Number most_buffers = 64;
    rdma_conn_param parameters{};
    parameters.responder_resources =
        static_cast<std::uint8_t>(greeting_.take("responder_resources", 1));
    parameters.initiator_depth = static_cast<std::uint8_t>(greeting_.take("initiator_depth", 1));
    parameters.retry_count = 7;
    parameters.rnr_retry_count = is_bare() ? 7 : 0;
    greeting_.fields.try_emplace("credits", Number{is_bare() ? 32U : 8U});
    private_data = is_bare() ? greeting_.bytes("bare") : encode(greeting_);
    parameters.private_data = private_data.data();
    parameters.private_data_len = static_cast<std::uint8_t>(private_data.size());

    their_credits_ = buffers_ = std::clamp<Number>(greeting_.number("credits"), 1, most_buffers);
    if (id_) {
        carrier_ = std::make_unique<Queues>(*id_, buffers_);
    }
    for (Number count = 0; count < buffers_; ++count) {
        post_receive();
    }
    return parameters;
}

void Connection::connect() {
    Bytes private_data;
    auto parameters = prepare(private_data);
    if (id_) {
        check(rdma_connect(id(), &parameters), "rdma_connect");
        return;
    }
    stream()->on_answer = [this](bool accepted, const Bytes &answer) {
        accepted ? established(answer) : rejected(answer);
    };
    stream()->put(Pdu::connect, private_data);
}

void Connection::accept(const Part &request) {
    their_buffers_ = request.find("credits").value_or(0);
    credits_ = static_cast<std::int64_t>(their_buffers_);
    Bytes private_data;
    auto parameters = prepare(private_data);
    id_ ? check(rdma_accept(id(), &parameters), "rdma_accept")
        : stream()->put(Pdu::accept, private_data);
}

void Connection::established(std::string_view private_data) {
    if (greeting_.name == "connect" && is_bare()) {
        report({{"accepted", {{"bytes", Bytes(private_data)}}}});
    } else if (greeting_.name == "connect") {
        const Part answer = decode("accept", private_data);
        their_buffers_ = answer.number("credits");
        credits_ = static_cast<std::int64_t>(their_buffers_);
        report({Part{"accepted", {{"bytes", Bytes(private_data)}}}.with(answer)});
    }
}

// InfiniBand pads private data with zeroes. This does the same for the other carriers.
void Connection::rejected(const Bytes &private_data) const {
    const Part answer = decode("accept", private_data + Bytes(16, '\0'));
    report({Part{"rejected", {{"bytes", private_data}}}.with(answer)});
}

void Connection::disconnected() {
    closed_ = true;
    if (id_) {
        carrier().poll();
        rdma_disconnect(id());
    }
    report({{"closed"}});
}

void Connection::send(Frame frame) {
    waiting_.push_back(std::move(frame));
    flush();
}

void Connection::set(Part settings) {
    deaf_ = settings.take("deaf", deaf_ ? 1 : 0) != 0;
    trace_ = settings.take("trace", trace_ ? 1 : 0) != 0;
    acknowledgment_ = settings.take("acknowledgment", acknowledgment_);
    settings.expect_all_taken();
}

void Connection::report(Line event) const {
    event.front().fields["connection"] = number_;
    print(event);
}

Carrier::Done Connection::reporting_failure() const {
    return [this](const Completion &completion) {
        if (completion.status != IBV_WC_SUCCESS && completion.status != IBV_WC_WR_FLUSH_ERR) {
            report({{"failed", {{"why", ibv_wc_status_str(completion.status)}}}});
        }
    };
}

void Connection::post_receive() {
    carrier().receive(largest_frame, [this](const Completion &completion) {
        if (completion.status != IBV_WC_SUCCESS) {
            reporting_failure()(completion);
            return;
        }
        try {
            is_bare() ? receive_bare(completion) : receive(completion);
        } catch (const Violation &violation) {
            report({{"violation", {{"why", violation.what()}}}});
        } catch (const std::system_error &error) {
            // The other side may have closed the connection since it sent this frame.
            report({{"failed", {{"why", error.what()}}}});
        }
    });
}

void Connection::receive_bare(const Completion &completion) {
    // Mainline's heartbeats, which come whatever a test is doing.
    constexpr Number ping = 8UL << 28;
    constexpr Number pong = 9UL << 28;
    if (closed_) {
        return;
    }
    post_receive();
    if (completion.immediate == ping) {
        carrier().write({}, {}, reporting_failure(), pong);
        return;
    }
    Part event{"received", {{"data", Bytes(completion.data)}}};
    if (completion.immediate) {
        event.fields["immediate"] = *completion.immediate;
    }
    if (completion.invalidated) {
        event.fields["invalidated"] = *completion.invalidated;
    }
    report({event});
}

void Connection::receive(const Completion &completion) {
    Frame frame = decode_frame(completion.data);
    Part arrival{"frame"};
    if (completion.invalidated) {
        arrival.fields["invalidated"] = *completion.invalidated;
    }
    if (trace_) {
        report({arrival.with(frame.trailer).with({"", {{"bytes", Bytes(completion.data)}}})});
    }
    account_for(frame, completion.data.size());
    for (const auto &record : frame.records) {
        receiver_(*this, record.front().with(arrival));
    }
    flush();
}

void Connection::account_for(const Frame &frame, Number size) {
    const auto granted = static_cast<std::int64_t>(frame.trailer.number("credits"));
    if (their_credits_ == 0) {
        throw Violation("a frame was sent without a credit");
    }
    if (--their_credits_ == 0 && (granted == 0 || !frame.records.empty())) {
        throw Violation("the last credit was misspent");
    }
    credits_ += granted;
    if (credits_ > static_cast<std::int64_t>(their_buffers_)) {
        throw Violation("more credits were granted than spent");
    }
    if (!deaf_ && !closed_) {
        post_receive();
        ++owed_;
        const Number flags = frame.trailer.number("flags");
        pong_due_ |= (flags & ping_flag) != 0;
        if ((flags & ping_flag) != 0 && (flags & echo_flag) != 0 && knows_additions()) {
            padding_due_ = size - trailer_size;
        }
    }
}

void Connection::flush() {
    if (closed_) {
        return;
    }
    while (!waiting_.empty() && (credits_ > 1 || waiting_.front().trailer.has("force"))) {
        Frame frame = std::move(waiting_.front());
        waiting_.pop_front();
        transmit(std::move(frame));
    }
    const bool wanted = pong_due_ || 2 * owed_ >= buffers_;
    if (wanted && !deaf_ && credits_ > (owed_ > 0 ? 0 : 1)) {
        transmit({{"trailer", {{"front", Bytes(padding_due_, '\0')}}}, {}});
    }
}

void Connection::transmit(Frame frame) {
    Part &trailer = frame.trailer;
    trailer.fields.erase("force");
    std::optional<Number> invalidate;
    if (trailer.has("invalidate")) {
        invalidate = trailer.take("invalidate", 0);
    }
    trailer.fields.try_emplace("acknowledgment", acknowledgment_);
    trailer.fields.try_emplace("credits", deaf_ ? 0 : owed_);
    trailer.fields["flags"] = trailer.take("flags", 0) | (pong_due_ ? Number{pong_flag} : 0);
    const Number granted = std::min(owed_, trailer.number("credits"));
    carrier().send(encode_frame(std::move(frame)), invalidate, reporting_failure(), {});
    --credits_;
    owed_ -= granted;
    their_credits_ += granted;
    pong_due_ = false;
    padding_due_ = 0;
}

} // namespace peer
