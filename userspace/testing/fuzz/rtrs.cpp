// SPDX-License-Identifier: GPL-2.0
// Mainline's RTRS.
#include <bit>
#include <vector>

#include "encoded.h"
#include "wire/rtrs.h"

namespace fuzz {
namespace {

int rtrs_error(Bytes input, std::size_t at, bool valid) {
    if (input.size() < at + 4 || number_at(input, at, 2) != 0x1bbd) {
        return -ENOMSG;
    }
    if (number_at(input, at + 3, 1) != 2) {
        return -EPROTONOSUPPORT;
    }
    return valid ? 0 : -EPROTO;
}

/// Each chunk's number and each offset in it must fit in 28 bits together.
bool usable_answer(Bytes input) {
    const std::uint64_t chunks = number_at(input, 6, 2);
    const std::uint64_t header_size = number_at(input, 12, 4);
    const std::uint64_t chunk_size = number_at(input, 8, 4) + header_size;
    return chunks > 0 && header_size >= 288 &&
           chunk_size * std::bit_ceil(chunks < 2 ? 2 : chunks) <= 1 << 28;
}

/// The chunks that an offer's regions hold, up to the first that is not whole.
std::vector<rtrs_region> offered_chunks(Bytes input, std::uint32_t chunk_size, std::size_t most) {
    std::vector<rtrs_region> chunks;
    if (input.size() < 8 || number_at(input, 0, 2) != 1) {
        return chunks;
    }
    const std::size_t end = 8 + 16 * number_at(input, 2, 2);
    for (std::size_t at = 8; at < end && at + 16 <= input.size(); at += 16) {
        const std::uint64_t size = number_at(input, at + 12, 4);
        for (std::uint64_t index = 0; index < size / chunk_size && chunks.size() < most; ++index) {
            chunks.push_back({number_at(input, at, 8) + index * chunk_size,
                              static_cast<__u32>(number_at(input, at + 8, 4)), chunk_size});
        }
        if (size == 0 || size % chunk_size != 0) {
            break;
        }
    }
    return chunks;
}

bool check_offer_of(Bytes input, std::uint32_t chunk_size, unsigned count, Report report) {
    std::vector<rtrs_region> chunks(count);
    const auto offered = offered_chunks(input, chunk_size, count);
    const bool accepted =
        rtrs_decode_offer(input.data(), input.size(), chunk_size, chunks.data(), count);
    require(accepted == (offered.size() == count),
            "an offer is accepted if and only if it has enough whole chunks");
    for (unsigned index = 0; accepted && index < count; ++index) {
        const rtrs_region &chunk = chunks[index];
        require(Encoded(rtrs_put_region, &chunk).bytes() ==
                    Encoded(rtrs_put_region, &offered[index]).bytes(),
                "each chunk lies in its region");
        report("chunk", {{"address", chunk.address}, {"key", chunk.key}});
    }
    require(!accepted || Encoded(rtrs_put_offer_head, static_cast<__u16>(number_at(input, 2, 2)))
                             .bytes()
                             .starts_with(input.substr(0, 4)),
            "an offer's head is encoded as it came");
    return accepted;
}

bool usable_rtrs_request(Bytes input, std::uint64_t offset) {
    if (input.size() < 4 || number_at(input, 2, 2) > offset) {
        return false;
    }
    const std::uint64_t type = number_at(input, 0, 2);
    const std::uint64_t data_size = offset - number_at(input, 2, 2);
    if (type != 3 || input.size() < 8) {
        return type == 2;
    }
    const std::uint64_t regions = number_at(input, 6, 2);
    return regions == 0
               ? data_size == 0
               : regions == 1 && input.size() >= 24 && number_at(input, 20, 4) >= data_size;
}

} // namespace

bool check_rtrs_connect(Bytes input, Report report) {
    rtrs_connect connect;
    const int error = rtrs_decode_connect(input.data(), input.size(), &connect);
    require(error ==
                rtrs_error(input, 2,
                           input.size() >= 45 && number_at(input, 6, 2) < number_at(input, 8, 2)),
            "a connect request is accepted if and only if it is valid");
    if (error != 0) {
        return false;
    }
    __u8 again[RTRS_CONNECT_SIZE];
    rtrs_encode_connect(again, &connect);
    const Bytes encoded = bytes_at(again, sizeof again);
    require(rtrs_error(encoded, 2, true) == 0 && encoded.substr(6, 38) == input.substr(6, 38) &&
                (again[44] == 1) == ((number_at(input, 44, 1) & 0x81) != 0),
            "a connect request is encoded as it came");
    report("connect", {{"index", connect.index},
                       {"connections", connect.connections},
                       {"generation", connect.generation},
                       {"path", bytes_at(connect.path_id, IBTRS_ID_SIZE)},
                       {"session", bytes_at(connect.session_id, IBTRS_ID_SIZE)},
                       {"first", connect.may_begin_session ? 1U : 0U}});
    return true;
}

bool check_rtrs_answer(Bytes input, Report report) {
    rtrs_answer answer;
    const int error = rtrs_decode_answer(input.data(), input.size(), &answer);
    require(error == rtrs_error(input, 0,
                                input.size() >= 20 &&
                                    (number_at(input, 4, 2) != 0 || usable_answer(input))),
            "an answer is accepted if and only if it is valid");
    if (error != 0) {
        return false;
    }
    __u8 again[RTRS_ANSWER_SIZE];
    rtrs_encode_answer(again, &answer);
    const Bytes encoded = bytes_at(again, sizeof again);
    require(rtrs_error(encoded, 0, true) == 0 && encoded.substr(4, 12) == input.substr(4, 12) &&
                number_at(encoded, 16, 4) == (number_at(input, 16, 4) & 2),
            "an answer is encoded as it came");
    report("answer", {{"error", static_cast<__u16>(answer.error)},
                      {"chunks", answer.chunks},
                      {"max_io_size", answer.max_io_size},
                      {"max_header_size", answer.max_header_size},
                      {"renews_keys", answer.renews_keys ? 1U : 0U}});
    return true;
}

bool check_rtrs_greeting(Bytes input, Report report) {
    const char *name = rtrs_decode_greeting(input.data(), input.size());
    const bool valid = input.size() >= 257 && number_at(input, 0, 2) == 0 &&
                       input.substr(2, 255).find('\0') != Bytes::npos;
    require(name == (valid ? input.data() + 2 : nullptr),
            "a greeting is accepted if and only if its name ends");
    if (valid) {
        __u8 again[RTRS_GREETING_SIZE];
        rtrs_encode_greeting(again, name);
        require(input.starts_with(bytes_at(again, 2 + strlen(name) + 1)),
                "a greeting is encoded as it came");
        report("greeting", {{"name", Bytes(name)}});
    }
    return valid;
}

bool check_rtrs_offer(Bytes input, Report report) {
    check_offer_of(input, 4097, 3, {});
    return check_offer_of(input, 128 << 10, 8, report);
}

/// The input is the description's offset in its chunk, in 4 bytes, and then the description.
bool check_rtrs_request(Bytes input, Report report) {
    if (input.size() < 4) {
        return false;
    }
    const auto offset = static_cast<__u32>(number_at(input, 0, 4));
    input.remove_prefix(4);
    auto in = cursor_over(input);
    rtrs_request request;
    const bool accepted = rtrs_get_request(&in, offset, &request);
    require(accepted == usable_rtrs_request(input, offset),
            "a request is accepted if and only if it is valid");
    if (!accepted) {
        return false;
    }
    const Encoded encoded(rtrs_put_request, &request);
    const Bytes again = encoded.bytes();
    require(again.substr(0, 4) == input.substr(0, 4) &&
                (request.sink.size == 0 ? !request.wants_invalidation
                                        : number_at(again, 4, 2) == (number_at(input, 4, 2) & 1) &&
                                              again.substr(6) == input.substr(6, 18)),
            "a request is encoded as it came");
    report("request", {{"write", request.write ? 1U : 0U},
                       {"header_size", request.header_size},
                       {"invalidate", request.wants_invalidation ? 1U : 0U},
                       {"address", request.sink.address},
                       {"key", request.sink.key},
                       {"size", request.sink.size}});
    return true;
}

bool check_rtrs_new_key(Bytes input, Report report) {
    const auto chunk = static_cast<__u16>(input.size() < 4 ? 0 : number_at(input, 2, 2));
    __u32 key = 0;
    require(!rtrs_decode_new_key(input.data(), input.size(), chunk ^ 1, &key),
            "another chunk's key is refused");
    const bool accepted = rtrs_decode_new_key(input.data(), input.size(), chunk, &key);
    require(accepted == (input.size() >= 8 && number_at(input, 0, 2) == 4),
            "a new key is accepted if and only if it is whole");
    if (accepted) {
        __u8 again[RTRS_NEW_KEY_SIZE];
        rtrs_encode_new_key(again, chunk, key);
        require(input.starts_with(bytes_at(again, sizeof again)), "a key is encoded as it came");
        report("new-key", {{"chunk", chunk}, {"key", key}});
    }
    return accepted;
}

bool check_rtrs_immediate(Bytes input, Report report) {
    if (input.size() != 4) {
        return false;
    }
    const __u32 immediate = __builtin_bswap32(static_cast<__u32>(number_at(input, 0, 4)));
    const __u32 signal = rtrs_signal_of(immediate);
    const __u32 payload = rtrs_payload_of(immediate);
    require(signal < 16 && rtrs_immediate(static_cast<rtrs_signal>(signal), payload) == immediate,
            "immediate data is encoded as it came");
    report("immediate", {{"signal", signal}, {"payload", payload}});
    if (signal == RTRS_REPLY || signal == RTRS_REPLY_AFTER_INVALIDATION) {
        const __u32 chunk = rtrs_reply_chunk(payload);
        const int error = rtrs_reply_errno(payload);
        require(error <= 0 && error >= -511, "a reply's error is an errno");
        require(chunk > 0xffff || rtrs_reply_payload(static_cast<__u16>(chunk), error) == payload,
                "a reply is encoded as it came");
        report("reply", {{"chunk", chunk}, {"errno", static_cast<std::uint64_t>(-error)}});
    }
    return true;
}

} // namespace fuzz
