// SPDX-License-Identifier: GPL-2.0
// The RDS service's records, and the header of its requests.
#include "wire/rds.h"
#include "encoded.h"

namespace fuzz {
namespace {

constexpr std::uint32_t largest_datagram = 1 << 20;
constexpr std::size_t call_size = 57;

/// A record, and what its decoder has not touched.
struct RdsRecord {
    ibtrs_record record;
    Bytes body;

    /// Later versions may add to the end, so only so much of it is compared.
    template <class Encoder, class... Arguments>
    void encodes_again(Encoder encoder, const Arguments &...arguments) const {
        const Encoded encoded(encoder, arguments...);
        require(number_at(encoded.bytes(), 0, 1) == record.type &&
                    body.starts_with(encoded.bytes().substr(4)),
                "a record is encoded as it came");
    }
};

bool exactly_if(bool accepted, bool valid) {
    require(accepted == valid, "an RDS record is accepted if and only if it is valid");
    return accepted;
}

bool is_valid_call(Bytes bytes) {
    if (bytes.size() < call_size) {
        return false;
    }
    const std::uint64_t size = number_at(bytes, 20, 4);
    const std::uint64_t verb = number_at(bytes, 24, 1);
    return verb < 2 ? size >= 1 && size <= largest_datagram : verb < 4 && size == 8;
}

void report_call(Report report, const char *name, const irds_call &call, Field one, Field other) {
    report(name, {one,
                  other,
                  {"id", call.id},
                  {"offset", call.offset},
                  {"key", call.key},
                  {"size", call.size},
                  {"verb", call.verb},
                  {"value", call.value},
                  {"value_mask", call.value_mask},
                  {"compare", call.compare},
                  {"compare_mask", call.compare_mask}});
}

bool check_rds_hello(RdsRecord &in, Report report) {
    irds_hello hello;
    if (!exactly_if(irds_decode_hello(&in.record, &hello), in.body.size() >= 42 &&
                                                               number_at(in.body, 0, 2) == 1 &&
                                                               number_at(in.body, 2, 8) != 0)) {
        return false;
    }
    in.encodes_again(irds_encode_hello, &hello);
    report("hello", {{"flags", hello.has_paths ? 1U : 0U},
                     {"version", 1},
                     {"incarnation", hello.incarnation},
                     {"source", bytes_at(hello.from, sizeof hello.from)},
                     {"destination", bytes_at(hello.to, sizeof hello.to)}});
    return true;
}

bool check_resume(RdsRecord &in, Report report) {
    __u32 round;
    __u64 taken;
    if (!exactly_if(irds_decode_resume(&in.record, &round, &taken), in.body.size() >= 12)) {
        return false;
    }
    in.encodes_again(irds_encode_resume, round, taken);
    report("resume", {{"flags", in.record.flags}, {"round", round}, {"taken", taken}});
    return true;
}

bool check_start(RdsRecord &in, Report report) {
    __u32 round;
    if (!exactly_if(irds_decode_start(&in.record, &round), in.body.size() >= 4)) {
        return false;
    }
    in.encodes_again(irds_encode_start, round);
    report("start", {{"flags", in.record.flags}, {"round", round}});
    return true;
}

bool check_ack(RdsRecord &in, Report report) {
    __u64 taken;
    if (!exactly_if(irds_decode_ack(&in.record, &taken), in.body.size() >= 8)) {
        return false;
    }
    in.encodes_again(irds_encode_ack, taken);
    report("ack", {{"flags", in.record.flags}, {"taken", taken}});
    return true;
}

bool check_congestion(RdsRecord &in, Report report) {
    __u16 port;
    bool on;
    if (!exactly_if(irds_decode_congestion(&in.record, &port, &on), in.body.size() >= 2)) {
        return false;
    }
    in.encodes_again(irds_encode_congestion, port, on);
    report("congestion", {{"flags", on ? 1U : 0U}, {"port", port}});
    return true;
}

void report_datagram(Report report, const irds_datagram &head, Bytes data) {
    const auto with = [&](auto... further) {
        report("datagram", {{"flags", head.flags},
                            {"sequence", head.sequence},
                            {"size", head.size},
                            {"from_port", head.from_port},
                            {"to_port", head.to_port},
                            {"data", data},
                            further...});
    };
    if ((head.flags & 4) != 0) {
        with(Field{"cookie", head.cookie});
    } else if ((head.flags & 8) != 0) {
        with(Field{"call_id", head.call_id}, Field{"call_key", head.call_key});
    } else {
        with();
    }
}

bool check_datagram(RdsRecord &in, Report report) {
    const std::size_t fields =
        16U + ((in.record.flags & 4) != 0 ? 8U : 0U) + ((in.record.flags & 8) != 0 ? 12U : 0U);
    irds_datagram head;
    if (!exactly_if(irds_decode_datagram(&in.record, &head),
                    in.body.size() >= fields && number_at(in.body, 8, 4) <= largest_datagram &&
                        in.body.size() - fields <= number_at(in.body, 8, 4))) {
        return false;
    }
    in.encodes_again(irds_encode_datagram, &head);
    require(rest_of(in.record.body) == in.body.substr(fields), "a datagram's data is left");
    report_datagram(report, head, rest_of(in.record.body));
    return true;
}

bool check_ask(RdsRecord &in, Report report) {
    __u64 sequence;
    irds_call call;
    if (!exactly_if(irds_decode_ask(&in.record, &sequence, &call),
                    in.body.size() >= 8 && is_valid_call(in.body.substr(8)))) {
        return false;
    }
    in.encodes_again([&](struct ibtrs_cursor *out) {
        irds_encode_numbered(out, IRDS_REC_ASK, sequence, IRDS_CALL_SIZE);
        irds_put_call(out, &call);
    });
    report_call(report, "ask", call, {"flags", in.record.flags}, {"sequence", sequence});
    return true;
}

bool check_rds_answer(RdsRecord &in, Report report) {
    __u64 sequence;
    irds_answer answer;
    if (!exactly_if(irds_decode_answer(&in.record, &sequence, &answer), in.body.size() >= 25)) {
        return false;
    }
    in.encodes_again([&](struct ibtrs_cursor *out) {
        irds_encode_numbered(out, IRDS_REC_ANSWER, sequence, IRDS_ANSWER_BODY_SIZE);
        irds_put_answer(out, &answer);
    });
    report("answer", {{"flags", in.record.flags},
                      {"sequence", sequence},
                      {"id", answer.id},
                      {"value", answer.value},
                      {"outcome", answer.outcome}});
    return true;
}

bool check_fragment(RdsRecord &in, Report report) {
    report("fragment", {{"flags", in.record.flags}, {"data", in.body}});
    return true;
}

} // namespace

bool check_rds_message(Bytes input, Report report) {
    constexpr std::array by_type = {check_rds_hello, check_resume,     check_start,
                                    check_ack,       check_congestion, check_datagram,
                                    check_fragment,  check_ask,        check_rds_answer};
    ibtrs_frame message{};
    message.records = cursor_over(input);
    while (message.records.left != 0) {
        RdsRecord in{};
        if (!ibtrs_next_record(&message, &in.record) || in.record.type == 0) {
            return false;
        }
        in.body = rest_of(in.record.body);
        if (in.record.type <= by_type.size() && !by_type.at(in.record.type - 1U)(in, report)) {
            return false;
        }
    }
    return true;
}

bool check_rds_part(Bytes input, Report report) {
    constexpr std::uint32_t data_size = 8;
    auto in = cursor_over(input);
    irds_part part;
    const bool valid = input.size() >= call_size + 5 && is_valid_call(input) &&
                       number_at(input, 24, 1) < 2 &&
                       number_at(input, call_size, 4) + data_size <= number_at(input, 20, 4);
    if (!exactly_if(irds_get_part(&in, data_size, &part), valid)) {
        return false;
    }
    require(input.starts_with(Encoded(irds_put_part, &part).bytes().substr(0, call_size + 4)),
            "a part is encoded as it came");
    report_call(report, "part", part.call, {"part_offset", part.offset},
                {"servers_call", part.servers_call ? 1U : 0U});
    return true;
}

} // namespace fuzz
