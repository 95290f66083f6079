// SPDX-License-Identifier: GPL-2.0
// A slot of an export's record. Its checksum is not the decoder's business.
#include <string>

#include "encoded.h"
#include "wire/ownership.h"

namespace fuzz {
namespace {

int ownership_error(Bytes input, std::size_t &end) {
    if (!input.starts_with(Bytes("IBNBREC\0", 8))) {
        return -EBADMSG;
    }
    if (input.size() < 12 || number_at(input, 8, 4) != 1) {
        return -EPROTONOSUPPORT;
    }
    return skip_text(input, end, 65) ? 0 : -EBADMSG;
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

} // namespace fuzz
