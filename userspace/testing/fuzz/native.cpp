// SPDX-License-Identifier: GPL-2.0
// The native protocol's private data and frames, and the PDUs of TCP.
#include <algorithm>

#include "encoded.h"
#include "wire/handshake.h"
#include "wire/status.h"
#include "wire/tcp.h"

namespace fuzz {
namespace {

int preamble_error(Bytes input) {
    if (input.size() < 10 || number_at(input, 2, 2) != 0x4249) {
        return -ENOMSG;
    }
    return number_at(input, 4, 1) == 1 ? 0 : -EPROTONOSUPPORT;
}

bool usable_credits(std::uint64_t credits) {
    return credits >= 4 && credits <= 1024;
}

void require_same_record(const Encoded &encoded, const ibtrs_record &record, unsigned known_flags) {
    const Bytes head = encoded.bytes().substr(0, 4);
    const Bytes body = encoded.bytes().substr(4);
    require(number_at(head, 0, 1) == record.type &&
                number_at(head, 1, 1) == (record.flags & known_flags) &&
                number_at(head, 2, 2) == body.size(),
            "a record's head is encoded as it came");
    require(rest_of(record.body).starts_with(body), "a record's body is encoded as it came");
}

/// The decoder must find exactly the ranges that lie within the payloads.
void report_payload(const ibtrs_frame &frame, std::uint64_t offset, std::uint32_t size,
                    Report report) {
    const auto *found = static_cast<const __u8 *>(ibtrs_frame_payload(&frame, offset, size));
    const bool inside = offset <= 32768 && offset + size <= frame.payload_size;
    require(found == (inside ? frame.payload + offset : nullptr), "a payload lies in its frame");
    if (inside && size > 0) {
        report("payload", {{"data", bytes_at(found, size)}});
    }
}

bool usable_terms(const ibtrs_terms &terms) {
    return terms.max_io_size >= 65536 && terms.queue_depth > 0 && terms.connections > 0;
}

bool check_hello(const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    ibtrs_hello hello;
    const bool accepted = ibtrs_decode_hello(&in, &hello);
    const ibtrs_terms &terms = hello.terms;
    const Bytes body = rest_of(record.body);
    std::size_t at = 20;
    require(accepted == (skip_text(body, at, 65) && skip_text(body, at, 64) && usable_terms(terms)),
            "a HELLO is accepted if and only if it is valid");
    if (accepted) {
        require_same_record(Encoded(ibtrs_encode_hello, &hello), record, 0);
        report("hello", {{"incarnation", terms.incarnation},
                         {"max_io_size", terms.max_io_size},
                         {"inline_size", terms.inline_size},
                         {"queue_depth", terms.queue_depth},
                         {"connections", terms.connections},
                         {"host", text_in(terms.hostname)},
                         {"name", text_in(hello.name)}});
    }
    return accepted;
}

bool check_welcome(const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    ibtrs_welcome welcome;
    const bool accepted = ibtrs_decode_welcome(&in, &welcome);
    const ibtrs_terms &terms = welcome.terms;
    std::size_t at = 26;
    const Bytes body = rest_of(record.body);
    require(accepted == (skip_text(body, at, 65) &&
                         (welcome.verdict != 0 || (usable_terms(terms) && terms.incarnation != 0))),
            "a WELCOME is accepted if and only if it is valid");
    if (accepted) {
        require_same_record(Encoded(ibtrs_encode_welcome, &welcome), record, 0);
        report("welcome", {{"verdict", welcome.verdict},
                           {"lease_s", welcome.lease_s},
                           {"incarnation", terms.incarnation},
                           {"max_io_size", terms.max_io_size},
                           {"inline_size", terms.inline_size},
                           {"queue_depth", terms.queue_depth},
                           {"connections", terms.connections},
                           {"host", text_in(terms.hostname)}});
        const bool marked = skip_mark(body, at);
        const std::size_t start = at + 1;
        const Bytes reason =
            marked && skip_text(body, at, 192) ? body.substr(start, at - start) : "";
        require(text_in(welcome.why) == reason, "a WELCOME has a reason only if that is valid");
        if (!reason.empty()) {
            report("addition", {{"reason", reason}});
        }
    }
    return accepted;
}

bool check_timers(const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    ibtrs_timers timers;
    const bool accepted = ibtrs_decode_timers(&in, &timers);
    const std::uint64_t heartbeat = timers.heartbeat_ms;
    const std::uint64_t timeout = timers.timeout_ms;
    require(accepted == (record.body.left >= 8 && heartbeat >= 10 && heartbeat <= 60000 &&
                         timeout >= 50 && timeout <= 600000 && timeout >= 2 * heartbeat),
            "TIMERS are accepted if and only if they are valid");
    if (accepted) {
        require_same_record(Encoded(ibtrs_encode_timers, &timers), record, 0);
        report("timers", {{"heartbeat_ms", heartbeat}, {"timeout_ms", timeout}});
    }
    return accepted;
}

bool usable_request(const ibtrs_request &request) {
    const bool placed = request.registered
                            ? request.size > 0 && request.address <= UINT64_MAX - request.size
                            : request.address % 512 == 0;
    return placed && request.header_size <= 128 && request.sequence > 0 && request.attempt > 0 &&
           (request.op < 2 || (request.op == 2 && request.size == 0));
}

bool check_request(const ibtrs_frame &frame, const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    ibtrs_request request;
    const void *header = nullptr;
    const bool accepted = ibtrs_decode_request(&in, &request, &header);
    require(accepted == (record.body.left >= 32U + request.header_size && usable_request(request)),
            "a request is accepted if and only if it is valid");
    if (!accepted) {
        return false;
    }
    require_same_record(Encoded(ibtrs_encode_request, &request, header), record, 1);
    report("request", {{"flags", request.registered ? 1U : 0U},
                       {"slot", request.slot},
                       {"operation", request.op},
                       {"sequence", request.sequence},
                       {"attempt", request.attempt},
                       {"size", request.size},
                       {"address", request.address},
                       {"key", request.key},
                       {"header", bytes_at(header, request.header_size)}});
    if (request.op == IBTRS_OP_WRITE && !request.registered) {
        report_payload(frame, request.address, request.size, report);
    }
    return true;
}

bool check_reply(const ibtrs_frame &frame, const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    ibtrs_reply reply;
    const bool accepted = ibtrs_decode_reply(&in, &reply);
    require(accepted == (record.body.left >= 24 && reply.offset % 512 == 0 &&
                         (reply.status == 0 || reply.size == 0)),
            "a reply is accepted if and only if it is valid");
    if (!accepted) {
        return false;
    }
    require_same_record(Encoded(ibtrs_encode_reply, &reply), record, 1);
    const int error = ibtrs_status_to_errno(reply.status);
    require(error <= 0 && ibtrs_errno_to_status(error) == (reply.status <= 20 ? reply.status : 1),
            "a known status has an errno of its own, and any other means EIO");
    report("reply", {{"flags", reply.resend ? 1U : 0U},
                     {"slot", reply.slot},
                     {"status", reply.status},
                     {"sequence", reply.sequence},
                     {"attempt", reply.attempt},
                     {"size", reply.size},
                     {"offset", reply.offset}});
    report_payload(frame, reply.offset, reply.size, report);
    return true;
}

bool check_message(const ibtrs_frame &frame, const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    ibtrs_message message;
    const bool accepted = ibtrs_decode_message(&in, &message);
    require(accepted == (record.body.left >= 16 && message.sequence > 0 && message.size <= 16384),
            "a message is accepted if and only if it is valid");
    if (accepted) {
        require_same_record(Encoded(ibtrs_encode_message, &message), record, 0);
        report(
            "message",
            {{"sequence", message.sequence}, {"size", message.size}, {"offset", message.offset}});
        report_payload(frame, message.offset, message.size, report);
    }
    return accepted;
}

/// One that is not valid is passed over, and does not spoil its frame.
void check_report(const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    ibtrs_report told;
    const bool accepted = ibtrs_decode_report(&in, &told);
    const Bytes body = rest_of(record.body);
    std::size_t at = 0;
    require(accepted == (skip_mark(body, at) && skip_text(body, at, 192)),
            "a REPORT is accepted if and only if it is valid");
    if (accepted) {
        require_same_record(Encoded(ibtrs_encode_report, &told), record, 1);
        report("report", {{"flags", told.on_standby ? 1U : 0U}, {"text", text_in(told.text)}});
    }
}

bool check_handshake(const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    ibtrs_handshake handshake;
    const bool accepted = ibtrs_decode_handshake(&in, &handshake);
    const Bytes body = rest_of(record.body);
    require(accepted == (body.size() >= 3 &&
                         number_at(body, 2, 1) <= std::min<std::size_t>(body.size() - 3, 80)),
            "a HANDSHAKE is accepted if and only if it is valid");
    if (accepted) {
        require_same_record(Encoded(ibtrs_encode_handshake, &handshake), record, 0);
        report("handshake", {{"verdict", handshake.verdict},
                             {"message", bytes_at(handshake.message, handshake.size)}});
    }
    return accepted;
}

bool check_fetch(const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    __u16 slot = 0;
    const bool accepted = ibtrs_decode_fetch(&in, &slot);
    require(accepted == (record.body.left >= 2), "a FETCH is accepted if and only if it is whole");
    if (accepted) {
        require_same_record(Encoded(ibtrs_encode_fetch, slot), record, 0);
        report("fetch", {{"slot", slot}});
    }
    return accepted;
}

bool check_data(const ibtrs_frame &frame, const ibtrs_record &record, Report report) {
    ibtrs_record in = record;
    ibtrs_data data;
    const void *found = ibtrs_decode_data(&frame, &in, &data);
    const bool valid = record.body.left >= 10 && data.size > 0 &&
                       std::uint64_t{data.offset} + data.size <= frame.payload_size;
    require(found == (valid ? frame.payload + data.offset : nullptr),
            "DATA is accepted if and only if it lies in its frame");
    if (valid) {
        require_same_record(Encoded(ibtrs_encode_data, &data), record, 0);
        report("data", {{"slot", data.slot}, {"size", data.size}, {"offset", data.offset}});
        report_payload(frame, data.offset, data.size, report);
    }
    return valid;
}

bool usable_security(Bytes connect) {
    const std::uint64_t flags = (number_at(connect, 6, 4) & 4) != 0 ? number_at(connect, 14, 2) : 0;
    return (flags & 8) == 0 || (flags & 6) == 2;
}

bool check_record(const ibtrs_frame &frame, const ibtrs_record &record, Report report) {
    switch (record.type) {
    case IBTRS_REC_HELLO:
        return check_hello(record, report);
    case IBTRS_REC_WELCOME:
        return check_welcome(record, report);
    case IBTRS_REC_TIMERS:
        return check_timers(record, report);
    case IBTRS_REC_GOODBYE:
        require_same_record(Encoded(ibtrs_encode_goodbye), record, 0);
        report("goodbye", {});
        return true;
    case IBTRS_REC_REQUEST:
        return check_request(frame, record, report);
    case IBTRS_REC_REPLY:
        return check_reply(frame, record, report);
    case IBTRS_REC_MESSAGE:
        return check_message(frame, record, report);
    case IBTRS_REC_REPORT:
        check_report(record, report);
        return true;
    case IBTRS_REC_HANDSHAKE:
        return check_handshake(record, report);
    case IBTRS_REC_FETCH:
        return check_fetch(record, report);
    case IBTRS_REC_DATA:
        return check_data(frame, record, report);
    default:
        return true;
    }
}

bool check_records(ibtrs_frame frame, Report report) {
    bool accepted = true;
    while (frame.records.left > 0) {
        const Bytes rest = rest_of(frame.records);
        ibtrs_record record;
        const bool whole = ibtrs_next_record(&frame, &record);
        require(whole == (rest.size() >= 4 && number_at(rest, 2, 2) <= rest.size() - 4),
                "a record is taken if and only if it is whole");
        if (!whole) {
            return false;
        }
        require(rest_of(record.body).data() == rest.data() + 4 &&
                    4 + record.body.left + frame.records.left == rest.size(),
                "records follow each other without a gap");
        accepted &= check_record(frame, record, report);
    }
    return accepted;
}

} // namespace

bool check_connect(Bytes input, Report report) {
    require(ibtrs_peek_magic(input.data(), input.size()) ==
                (input.size() < 4 ? 0 : number_at(input, 2, 2)),
            "the magic is found");
    ibtrs_connect connect;
    const int error = ibtrs_decode_connect(input.data(), input.size(), &connect);
    const bool valid = input.size() >= 56 && usable_credits(number_at(input, 10, 2)) &&
                       number_at(input, 12, 2) < 128 && usable_security(input);
    const int foreign = preamble_error(input);
    require(error == (foreign != 0 || valid ? foreign : -EPROTO),
            "a connect request is accepted if and only if it is valid");
    if (error != 0) {
        return false;
    }
    __u8 again[IBTRS_CONNECT_SIZE];
    ibtrs_encode_connect(again, &connect);
    const Bytes encoded = bytes_at(again, sizeof again);
    require(preamble_error(encoded) == 0 && encoded.substr(10, 4) == input.substr(10, 4) &&
                encoded.substr(16) == input.substr(16, 40),
            "a connect request is encoded as it came");
    require((connect.version.features & ~IBTRS_FEATURES) == 0, "unknown features are dropped");
    report("connect", {{"major", connect.version.major},
                       {"minor", connect.version.minor},
                       {"credits", connect.credits},
                       {"index", connect.index},
                       {"generation", connect.generation},
                       {"session", bytes_at(connect.session_id, IBTRS_ID_SIZE)},
                       {"path", bytes_at(connect.path_id, IBTRS_ID_SIZE)}});
    return true;
}

bool check_answer(Bytes input, Report report) {
    ibtrs_answer answer;
    const int error = ibtrs_decode_answer(input.data(), input.size(), &answer);
    const bool valid = input.size() >= 14 &&
                       (number_at(input, 12, 2) != 0 || usable_credits(number_at(input, 10, 2)));
    const int foreign = preamble_error(input);
    require(error == (foreign != 0 || valid ? foreign : -EPROTO),
            "an answer is accepted if and only if it is valid");
    if (error != 0) {
        return false;
    }
    __u8 again[IBTRS_ANSWER_SIZE];
    ibtrs_encode_answer(again, answer.credits, answer.verdict);
    const Bytes encoded = bytes_at(again, sizeof again);
    require(preamble_error(encoded) == 0 && encoded.substr(10, 4) == input.substr(10, 4),
            "an answer is encoded as it came");
    report("accept", {{"major", answer.version.major},
                      {"minor", answer.version.minor},
                      {"credits", answer.credits},
                      {"verdict", answer.verdict}});
    return true;
}

bool check_frame(Bytes input, Report report) {
    ibtrs_frame frame;
    const std::size_t size = input.size();
    const bool accepted =
        ibtrs_decode_frame(reinterpret_cast<const __u8 *>(input.data()), size, &frame);
    require(accepted == (size >= 16 && size <= 32768 && number_at(input, size - 8, 2) <= size - 16),
            "a frame is accepted if and only if its records fit");
    if (!accepted) {
        return false;
    }
    require(bytes_at(frame.payload, 0).data() == input.data() &&
                frame.records.at == frame.payload + frame.payload_size &&
                frame.payload_size + frame.records.left + 16 == size,
            "payloads, records and the trailer make up the frame");
    __u8 again[IBTRS_TRAILER_SIZE];
    ibtrs_encode_trailer(again, &frame.trailer);
    require(input.ends_with(bytes_at(again, sizeof again)), "a trailer is encoded as it came");
    report("trailer", {{"acknowledgment", frame.trailer.message_ack},
                       {"credits", frame.trailer.credits},
                       {"flags", frame.trailer.flags}});
    return check_records(frame, report);
}

bool check_pdu(Bytes input, Report report) {
    if (input.size() < 16) {
        return false;
    }
    ibtrs_tcp_head head;
    const bool accepted =
        ibtrs_tcp_decode_head(reinterpret_cast<const __u8 *>(input.data()), &head);
    const std::uint64_t type = number_at(input, 2, 2);
    const std::uint64_t size = number_at(input, 4, 4);
    const bool fits = type < 4 ? size <= 128 : size > 0 && size <= (type == 4 ? 32768 : 131072);
    require(accepted == (number_at(input, 0, 2) == 0x5449 && type >= 1 && type <= 7 && fits),
            "a PDU's head is accepted if and only if it is valid");
    if (accepted) {
        __u8 again[IBTRS_TCP_HEAD_SIZE];
        ibtrs_tcp_encode_head(again, &head);
        require(input.starts_with(bytes_at(again, sizeof again)), "a head is encoded as it came");
        report(
            "pdu",
            {{"type", head.type}, {"size", head.size}, {"key", head.key}, {"offset", head.offset}});
    }
    return accepted;
}

} // namespace fuzz
