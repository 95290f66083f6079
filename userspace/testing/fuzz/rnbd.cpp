// SPDX-License-Identifier: GPL-2.0
// Mainline's RNBD. Its decoders leave fields out, so only the rest is compared after encoding.
#include <algorithm>
#include <bit>

#include "encoded.h"
#include "wire/rnbd.h"

namespace fuzz {
namespace {

bool same_at(Bytes first, Bytes second, std::size_t offset, std::size_t size) {
    return first.substr(offset, size) == second.substr(offset, size);
}

bool check_rnbd_open(Bytes input, struct ibtrs_cursor in, Report report) {
    rnbd_open open;
    const int error = rnbd_get_open(&in, &open);
    if (input.size() < 126 || number_at(input, 4, 1) > 2) {
        require(error == -EINVAL, "a short OPEN or an unknown access is refused");
        return false;
    }
    if (input.substr(6, 120).find('\0') == Bytes::npos) {
        require(error == -ENAMETOOLONG, "a path that does not end is refused");
        return false;
    }
    require(error == 0, "a valid OPEN is accepted");
    const Bytes path = text_in(open.path);
    const Encoded encoded(rnbd_put_open, &open);
    require(same_at(encoded.bytes(), input, 0, 2) &&
                number_at(encoded.bytes(), 4, 1) == (number_at(input, 4, 1) == 0 ? 0 : 1) &&
                same_at(encoded.bytes(), input, 6, path.size() + 1),
            "an OPEN is encoded as it came");
    report("open", {{"write", open.write ? 1U : 0U}, {"path", path}});
    return true;
}

bool usable_opened(Bytes input) {
    const std::uint64_t logical = number_at(input, 38, 2);
    return std::has_single_bit(logical) && logical >= 512 &&
           std::has_single_bit(std::max(number_at(input, 36, 2), logical)) &&
           number_at(input, 8, 8) < 1ULL << 53;
}

bool check_rnbd_opened(Bytes input, struct ibtrs_cursor in, Report report) {
    ibnbd_info info;
    __u32 id = 0;
    const bool accepted = rnbd_get_opened(&in, &id, &info);
    require(accepted == (input.size() >= 46 && usable_opened(input)),
            "an answer to OPEN is accepted if and only if it is valid");
    if (!accepted) {
        return false;
    }
    require(info.max_discard_sectors == std::min<std::uint64_t>(number_at(input, 24, 4), 1 << 22) &&
                info.physical_block_size >= info.logical_block_size &&
                info.max_write_zeroes_sectors == 0,
            "a disk's limits are made usable");
    const Encoded encoded(rnbd_put_opened, id, &info);
    const Bytes again = encoded.bytes();
    require(
        again.size() == 56 && same_at(again, input, 0, 2) && same_at(again, input, 4, 12) &&
            number_at(again, 24, 4) == info.max_discard_sectors && same_at(again, input, 28, 8) &&
            number_at(again, 36, 2) == info.physical_block_size && same_at(again, input, 38, 2) &&
            (number_at(again, 45, 1) & 2) == (number_at(input, 45, 1) & 2),
        "an answer to OPEN is encoded as it came");
    report("opened", {{"device", id},
                      {"sectors", info.sectors},
                      {"discard_sectors", info.max_discard_sectors},
                      {"discard_granularity", info.discard_granularity},
                      {"discard_alignment", info.discard_alignment},
                      {"physical_block_size", info.physical_block_size},
                      {"logical_block_size", info.logical_block_size},
                      {"write_cache", info.flags == IBNBD_INFO_WRITE_CACHE ? 1U : 0U}});
    return true;
}

bool usable_io(Bytes input) {
    const std::uint64_t code = number_at(input, 16, 1);
    const std::uint64_t size = number_at(input, 20, 4);
    return (code <= 3 || code == 5) && size % 512 == 0 && size <= 1ULL << 31 &&
           (code == 2 || number_at(input, 8, 8) < 1ULL << 53);
}

bool check_rnbd_io(Bytes input, struct ibtrs_cursor in, Report report) {
    ibnbd_head head;
    ibnbd_range range;
    const bool accepted = rnbd_get_io(&in, &head, &range);
    require(accepted == (input.size() >= 24 && usable_io(input)),
            "I/O is accepted if and only if it is valid");
    if (!accepted) {
        return false;
    }
    const Encoded encoded(rnbd_put_io, &head, &range);
    const Bytes again = encoded.bytes();
    require(again.size() == 32 && same_at(again, input, 0, 2) && same_at(again, input, 4, 4) &&
                (head.op == IBNBD_OP_FLUSH ? range.sector == 0 : same_at(again, input, 8, 8)) &&
                number_at(again, 16, 4) == (number_at(input, 16, 4) & 0xfff) &&
                same_at(again, input, 20, 4),
            "I/O is encoded as it came");
    report("io", {{"operation", head.op},
                  {"flags", head.flags},
                  {"device", head.handle},
                  {"sector", range.sector},
                  {"sectors", range.sectors}});
    return true;
}

} // namespace

bool check_rnbd(Bytes input, Report report) {
    auto in = cursor_over(input);
    const __u16 type = rnbd_get_type(&in);
    require(in.overrun == (input.size() < 4), "a message has a type if and only if it is whole");
    switch (in.overrun ? -1 : type) {
    case RNBD_SESSION_INFO: {
        const __u8 version = ibtrs_get8(&in);
        const Encoded answer(rnbd_put_session_info_answer, version);
        require(answer.bytes().size() == 36 && number_at(answer.bytes(), 0, 2) == 1 &&
                    number_at(answer.bytes(), 4, 1) == std::min<unsigned>(version, 2),
                "the lower version is agreed");
        report("session-info", {{"version", version}});
        return true;
    }
    case RNBD_OPEN:
        return check_rnbd_open(input, in, report);
    case RNBD_OPENED:
        return check_rnbd_opened(input, in, report);
    case RNBD_IO:
        return check_rnbd_io(input, in, report);
    case RNBD_CLOSE: {
        const __u32 id = ibtrs_get32(&in);
        require(in.overrun || same_at(Encoded(rnbd_put_close, id).bytes(), input, 4, 4),
                "a CLOSE is encoded as it came");
        report("close", {{"device", id}});
        return !in.overrun;
    }
    default:
        return false;
    }
}

} // namespace fuzz
