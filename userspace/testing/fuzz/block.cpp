// SPDX-License-Identifier: GPL-2.0
// The block service's headers, descriptions, refusals, notices and listings.
#include <bit>
#include <string>

#include "encoded.h"
#include "wire/listing.h"

namespace fuzz {
namespace {

constexpr std::uint64_t sector_limit = 1ULL << 53;
constexpr std::uint64_t longest_range = 1 << 22;
constexpr std::size_t reason_limit = 224;
constexpr std::uint64_t last_cause = 25;
constexpr std::uint64_t last_status = 20;

bool check_range(const ibnbd_head &head, Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_range range;
    const bool accepted = ibnbd_get_range(&in, &range);
    require(accepted == (input.size() >= 12 && range.sectors <= longest_range &&
                         range.sector < sector_limit),
            "a range is accepted if and only if it is valid");
    if (accepted) {
        require(Encoded(ibnbd_put_range, &range).bytes() == input.substr(0, 12),
                "a range is encoded as it came");
        report("io", {{"operation", head.op},
                      {"flags", head.flags},
                      {"handle", head.handle},
                      {"sectors", range.sectors},
                      {"sector", range.sector}});
    }
    return accepted;
}

void check_caller(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_caller caller;
    ibnbd_get_caller(&in, &caller);
    std::size_t at = 0;
    if (!skip_mark(input, at) || input.size() < 22 || number_at(input, at, 8) == 0) {
        require(caller.host == 0 && caller.boot == 0 && caller.flags == 0,
                "a caller that is not valid counts as none");
        return;
    }
    require(Encoded(ibnbd_put_caller, &caller).bytes() == input.substr(0, 22),
            "a caller is encoded as it came");
    report("addition",
           {{"host_id", caller.host}, {"boot", caller.boot}, {"caller_flags", caller.flags}});
}

bool check_open(const ibnbd_head &head, Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_open open;
    const bool accepted = ibnbd_get_open(&in, &open);
    std::size_t end = 24;
    require(accepted == (skip_text(input, end, 64) && open.writer != 0),
            "an OPEN is accepted if and only if it is valid");
    if (accepted) {
        require(Encoded(ibnbd_put_open, &open).bytes() == input.substr(0, end),
                "an OPEN is encoded as it came");
        report("open", {{"operation", head.op},
                        {"flags", head.flags},
                        {"handle", head.handle},
                        {"writer", open.writer},
                        {"instance", open.instance},
                        {"generation", open.generation},
                        {"export", text_in(open.name)}});
        check_caller(rest_of(in), report);
    }
    return accepted;
}

bool usable_description(const ibnbd_info &info) {
    const std::uint32_t logical = info.logical_block_size;
    const std::uint32_t physical = info.physical_block_size;
    for (const char letter : text_in(info.identity.wwid)) {
        if (letter < '!' || letter > '~') {
            return false;
        }
    }
    return std::has_single_bit(logical) && logical >= 512 && logical <= 65536 &&
           std::has_single_bit(physical) && physical >= logical && info.sectors < sector_limit &&
           info.max_discard_sectors <= longest_range &&
           info.max_write_zeroes_sectors <= longest_range;
}

/// Writes a number of two bytes as its decoder must take it: one above `last` becomes 1.
void settle_unknown(std::string &bytes, std::size_t at, std::uint64_t last) {
    if (number_at(bytes, at, 2) > last) {
        bytes.replace(at, 2, "\1\0", 2);
    }
}

void check_health(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_health health;
    ibnbd_get_health(&in, &health);
    const Bytes reason = text_in(health.fault.reason);
    std::size_t at = 0;
    std::size_t end = 8;
    if (!skip_mark(input, at) || !skip_text(input, end, reason_limit)) {
        require(health.flags == 0 && health.fault.cause == 0 && reason.empty(),
                "health that is not valid counts as good");
        return;
    }
    std::string expected(input.substr(0, end));
    settle_unknown(expected, 6, last_cause);
    require(Encoded(ibnbd_put_health, &health).bytes() == expected, "health is encoded as it came");
    report("addition",
           {{"health_flags", health.flags}, {"cause", health.fault.cause}, {"reason", reason}});
}

bool check_listed_export(struct ibtrs_cursor &in, Report report) {
    const Bytes input = rest_of(in);
    ibnbd_listed_export entry;
    const bool accepted = ibnbd_get_listed_export(&in, &entry);
    std::size_t end = 12;
    require(accepted == (skip_text(input, end, 64) && skip_text(input, end, 65) &&
                         entry.sectors < sector_limit),
            "a listed export is accepted if and only if it is valid");
    if (accepted) {
        require(Encoded(ibnbd_put_listed_export, &entry).bytes() == input.substr(0, end),
                "a listed export is encoded as it came");
        report("export", {{"sectors", entry.sectors},
                          {"flags", entry.flags},
                          {"name", text_in(entry.name)},
                          {"holder", text_in(entry.holder)}});
    }
    return accepted;
}

} // namespace

bool check_block_header(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_head head;
    const bool accepted = ibnbd_get_head(&in, &head);
    require(accepted == (input.size() >= 12), "a header is accepted if and only if it is whole");
    if (!accepted) {
        return false;
    }
    require(Encoded(ibnbd_put_head, &head).bytes() == input.substr(0, 12),
            "a header is encoded as it came");
    if (head.op >= IBNBD_OP_READ && head.op <= IBNBD_OP_WRITE_ZEROES) {
        return check_range(head, rest_of(in), report);
    }
    if (head.op == IBNBD_OP_QUERY || head.op == IBNBD_OP_OPEN) {
        return check_open(head, rest_of(in), report);
    }
    report("block", {{"operation", head.op}, {"flags", head.flags}, {"handle", head.handle}});
    return true;
}

bool check_description(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_info info;
    const bool accepted = ibnbd_get_info(&in, &info);
    std::size_t end = 96;
    require(accepted == (skip_text(input, end, 128) && usable_description(info)),
            "a description is accepted if and only if it is valid");
    if (!accepted) {
        return false;
    }
    require(Encoded(ibnbd_put_info, &info).bytes() == input.substr(0, end),
            "a description is encoded as it came");
    report("description", {{"instance", info.instance},
                           {"generation", info.generation},
                           {"sectors", info.sectors},
                           {"flags", info.flags},
                           {"logical_block_size", info.logical_block_size},
                           {"physical_block_size", info.physical_block_size},
                           {"alignment_offset", info.alignment_offset},
                           {"minimum_io", info.io_min},
                           {"optimal_io", info.io_opt},
                           {"discard_sectors", info.max_discard_sectors},
                           {"discard_granularity", info.discard_granularity},
                           {"discard_alignment", info.discard_alignment},
                           {"zeroes_sectors", info.max_write_zeroes_sectors},
                           {"boot_id", bytes_at(info.identity.boot_id, IBNBD_BOOT_ID_SIZE)},
                           {"diskseq", info.identity.diskseq},
                           {"first_sector", info.identity.start_sector},
                           {"wwid", text_in(info.identity.wwid)}});
    check_health(rest_of(in), report);
    return true;
}

bool check_refusal(Bytes input, Report report) {
    ibnbd_fault fault{};
    const int error = ibnbd_get_refusal(cursor_over(input), &fault);
    const Bytes reason = text_in(fault.reason);
    std::size_t at = 8;
    if (!skip_mark(input, at) || number_at(input, 0, 8) != 0) {
        require(error == 0 && fault.cause == 0 && reason.empty(), "no other answer is a refusal");
        return false;
    }
    std::size_t end = 16;
    const bool valid = skip_text(input, end, reason_limit) && number_at(input, 12, 2) != 0;
    require(error < 0 && (error != -EPROTO) == valid,
            "a refusal is accepted if and only if it is valid, and is never a success");
    if (!valid) {
        require(fault.cause == 0 && reason.empty(), "a malformed refusal names no cause");
        return false;
    }
    std::string expected(input.substr(0, end));
    settle_unknown(expected, 12, last_status);
    settle_unknown(expected, 14, last_cause);
    require(Encoded(ibnbd_put_refusal, error, &fault).bytes() == expected,
            "a refusal is encoded as it came");
    report("refusal",
           {{"status", ibtrs_errno_to_status(error)}, {"cause", fault.cause}, {"reason", reason}});
    return true;
}

bool check_notice(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_notice notice;
    const bool accepted = ibnbd_get_notice(&in, &notice);
    require(accepted == (input.size() >= 12), "a notice is accepted if and only if it is whole");
    if (accepted) {
        require(Encoded(ibnbd_put_notice, &notice).bytes() == input.substr(0, 12),
                "a notice is encoded as it came");
        report("notice",
               {{"type", notice.type}, {"flags", notice.flags}, {"handle", notice.handle}});
    }
    return accepted;
}

bool check_listing(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_listing_head head;
    bool accepted = ibnbd_get_listing_head(&in, &head);
    require(accepted == (input.size() >= 9 && input.size() >= 9 + 16 * number_at(input, 8, 1)),
            "a listing is accepted if and only if its addresses are whole");
    if (!accepted) {
        return false;
    }
    require(Encoded(ibnbd_put_listing_head, &head).bytes() == input.substr(0, 9),
            "a listing's head is encoded as it came");
    const Bytes addresses = input.substr(9, std::size_t{16} * head.nr_addresses);
    report("listing", {{"next", head.next}, {"addresses", addresses}});
    ibtrs_skip(&in, addresses.size());
    while (accepted && in.left > 0) {
        accepted = check_listed_export(in, report);
    }
    return accepted;
}

} // namespace fuzz
