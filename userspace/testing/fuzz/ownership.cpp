// SPDX-License-Identifier: GPL-2.0
// Reservations, ballots, and a slot of an export's record. Its checksum is not the decoder's
// business.
#include <algorithm>
#include <string>

#include "encoded.h"
#include "wire/ownership.h"

namespace fuzz {
namespace {

bool skip_reservations(Bytes input, std::size_t &end) {
    if (input.size() < end + 16 || number_at(input, end + 4, 2) > 6 ||
        number_at(input, end + 6, 2) > 64) {
        return false;
    }
    end += 16 + 16 * number_at(input, end + 6, 2);
    return end <= input.size();
}

bool skip_ballot(Bytes input, std::size_t &end) {
    if (input.size() < end + 12) {
        return false;
    }
    const std::size_t length = number_at(input, end + 10, 2);
    const Bytes text = input.substr(end + 12, length);
    end += 12 + length;
    return text.size() == length && length < 2048 &&
           std::ranges::all_of(text, [](char each) { return each >= ' ' && each <= '~'; });
}

bool skip_membership(Bytes input, std::size_t &end) {
    end += 8;
    return skip_text(input, end, IBNBD_WWID_SIZE) && input.size() >= end + 8 &&
           number_at(input, end, 8) != 0 && skip_ballot(input, end);
}

int ownership_error(Bytes input, std::size_t &end) {
    if (!input.starts_with(Bytes("IBNBREC\0", 8))) {
        return -EBADMSG;
    }
    const auto version = input.size() < 12 ? 0 : number_at(input, 8, 4);
    if (version < 1 || version > 3) {
        return -EPROTONOSUPPORT;
    }
    const bool is_valid = skip_text(input, end, 65) &&
                          (version < 2 || skip_reservations(input, end)) &&
                          (version < 3 || skip_membership(input, end));
    return is_valid ? 0 : -EBADMSG;
}

} // namespace

bool check_ownership(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_ownership ownership;
    const int error = ibnbd_get_ownership(&in, &ownership);
    std::size_t end = 560;
    require(error == ownership_error(input, end), "a slot is accepted if and only if it is valid");
    if (error != 0) {
        return false;
    }
    std::string expected(input.substr(0, end));
    expected.replace(12, 4, {static_cast<char>(input[12] & 1), 0, 0, 0});
    // Without reservations, it is written as version 1.
    if (input[8] == 2 && ownership.reservations.generation == 0 &&
        ownership.reservations.count == 0) {
        expected[8] = 1;
        expected.resize(end - 16);
    }
    require(Encoded(ibnbd_put_ownership, &ownership).bytes() == expected,
            "a slot is encoded as it came, without unknown flags");
    report("ownership", {{"flags", ownership.held ? 1U : 0U},
                         {"sequence", ownership.sequence},
                         {"generation", ownership.generation},
                         {"sole_writer", ownership.sole_writer},
                         {"host_id", ownership.host},
                         {"evicted", bytes_at(ownership.evicted, sizeof ownership.evicted)},
                         {"host", text_in(ownership.hostname)}});
    return true;
}

bool check_ballot(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_ballot ballot;
    std::size_t end = 0;
    const bool accepted = ibnbd_get_ballot(&in, &ballot);
    require(accepted == skip_ballot(input, end), "a ballot is accepted if and only if it is valid");
    if (accepted) {
        require(Encoded(ibnbd_put_ballot, &ballot).bytes() == input.substr(0, end),
                "a ballot is encoded as it came");
        report(
            "ballot",
            {{"number", ballot.number}, {"flags", ballot.flags}, {"text", text_in(ballot.text)}});
    }
    return accepted;
}

bool check_pr_change(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_pr_change change;
    const bool accepted = ibnbd_get_pr_change(&in, &change);
    require(accepted == (input.size() >= 20 && number_at(input, 2, 2) <= 6),
            "a change is accepted if and only if it is whole and has a known type");
    if (accepted) {
        require(Encoded(ibnbd_put_pr_change, &change).bytes() == input.substr(0, 20),
                "a change is encoded as it came");
        report("pr-change", {{"action", change.action},
                             {"type", change.type},
                             {"key", change.key},
                             {"other_key", change.other_key}});
    }
    return accepted;
}

bool check_pr_status(Bytes input, Report report) {
    auto in = cursor_over(input);
    ibnbd_pr_status status;
    const bool accepted = ibnbd_get_pr_status(&in, &status);
    require(accepted == (input.size() >= 528 && number_at(input, 4, 2) <= 6 &&
                         number_at(input, 6, 2) <= 64),
            "a status is accepted if and only if it is whole and in range");
    if (accepted) {
        require(Encoded(ibnbd_put_pr_status, &status).bytes() == input.substr(0, 528),
                "a status is encoded as it came");
        report("pr-status", {{"generation", status.generation},
                             {"type", status.type},
                             {"holder_key", status.holder_key},
                             {"keys", bytes_at(status.keys, sizeof *status.keys * status.count)}});
    }
    return accepted;
}

} // namespace fuzz
