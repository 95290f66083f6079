// SPDX-License-Identifier: GPL-2.0
#include "check.h"

#include <cinttypes>
#include <cstdlib>

namespace fuzz {
namespace {

constexpr Target targets[] = {
    {"connect", check_connect},
    {"accept", check_answer},
    {"frame", check_frame},
    {"pdu", check_pdu},
    {"block-header", check_block_header},
    {"description", check_description},
    {"refusal", check_refusal},
    {"notice", check_notice},
    {"listing", check_listing},
    {"ownership", check_ownership},
    {"pr-change", check_pr_change},
    {"ballot", check_ballot},
    {"pr-status", check_pr_status},
    {"rtrs-connect", check_rtrs_connect},
    {"rtrs-answer", check_rtrs_answer},
    {"rtrs-greeting", check_rtrs_greeting},
    {"rtrs-offer", check_rtrs_offer},
    {"rtrs-request", check_rtrs_request},
    {"rtrs-new-key", check_rtrs_new_key},
    {"rtrs-immediate", check_rtrs_immediate},
    {"rnbd", check_rnbd},
    {"rds", check_rds_message},
    {"rds-part", check_rds_part},
};

} // namespace

void Report::operator()(const char *part, std::initializer_list<Field> fields) const {
    if (file == nullptr) {
        return;
    }
    std::fprintf(file, "\t%s", part);
    for (const Field &field : fields) {
        if (!field.is_bytes) {
            std::fprintf(file, " %s=%" PRIu64, field.name, field.number);
            continue;
        }
        std::fprintf(file, " %s=x", field.name);
        for (const char byte : field.bytes) {
            std::fprintf(file, "%02x", static_cast<unsigned char>(byte));
        }
    }
    std::fputc('\n', file);
}

Check *find_check(std::string_view name) {
    for (const Target &target : targets) {
        if (name == target.name) {
            return target.check;
        }
    }
    std::fputs("the targets are:", stderr);
    for (const Target &target : targets) {
        std::fprintf(stderr, " %s", target.name);
    }
    std::fputc('\n', stderr);
    std::exit(2);
}

void require(bool holds, const char *promise) {
    if (!holds) {
        std::fprintf(stderr, "broken promise: %s\n", promise);
        std::abort();
    }
}

std::uint64_t number_at(Bytes bytes, std::size_t offset, std::size_t size) {
    std::uint64_t number = 0;
    while (size-- > 0) {
        number = number << 8 | static_cast<unsigned char>(bytes.at(offset + size));
    }
    return number;
}

} // namespace fuzz
