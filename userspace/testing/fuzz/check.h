// SPDX-License-Identifier: GPL-2.0
// A check runs one of the kernel's decoders on any bytes, and aborts unless what is accepted keeps
// the protocol's limits and encodes to the same bytes again. The limits are spelt out as numbers,
// so that changing a constant in kernel/wire/ does not change them too.
#pragma once

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <string_view>

namespace fuzz {

using Bytes = std::string_view;

inline Bytes bytes_at(const void *start, std::size_t size) {
    return {static_cast<const char *>(start), size};
}

struct Field {
    Field(const char *field, std::uint64_t value) : name(field), number(value) {}
    Field(const char *field, Bytes value) : name(field), bytes(value), is_bytes(true) {}

    const char *name;
    std::uint64_t number = 0;
    Bytes bytes;
    bool is_bytes = false;
};

/// Prints what was decoded as ibtrs-peer would, if it has a file.
struct Report {
    std::FILE *file = nullptr;

    void operator()(const char *part, std::initializer_list<Field> fields) const;
};

/// Returns whether the decoder accepted the bytes.
using Check = bool(Bytes input, Report report);

struct Target {
    const char *name;
    Check *check;
};

/// Ends the program, with a list of the names, if there is none.
Check *find_check(std::string_view name);

void require(bool holds, const char *promise);

/// The little-endian number at that place.
std::uint64_t number_at(Bytes bytes, std::size_t offset, std::size_t size);

Check check_connect, check_answer, check_frame, check_pdu;
Check check_block_header, check_description, check_refusal, check_notice;
Check check_ballot, check_listing, check_ownership, check_pr_change, check_pr_status;
Check check_rtrs_connect, check_rtrs_answer, check_rtrs_greeting, check_rtrs_offer;
Check check_rtrs_request, check_rtrs_new_key, check_rtrs_immediate, check_rnbd;
Check check_rds_message, check_rds_part;

} // namespace fuzz
