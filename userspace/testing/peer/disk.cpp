// SPDX-License-Identifier: GPL-2.0
#include "disk.h"

#include <sys/random.h>

#include "layouts.h"
#include "verbs.h"

namespace peer {
namespace {

enum BlockOperation : Number {
    block_read = 1,
    block_write,
    block_flush,
    block_discard,
    block_write_zeroes,
    block_query,
    block_open,
    block_close,
};

enum Status : Number { invalid = 2, again = 8, stale = 9, unsupported = 11 };

constexpr Number disk_size = 2 << 20;
constexpr Number for_writing = 1;
constexpr Number sole_writer = 16;

} // namespace

Number random_number() {
    Number number = 0;
    check(getentropy(&number, sizeof number), "getentropy");
    return number | 1;
}

Part decode_block_header(std::string_view header) {
    const Number operation = decode("block", header).number("operation");
    if (operation == block_query || operation == block_open) {
        return decode("open", header);
    }
    return decode(operation >= block_read && operation < block_query ? "io" : "block", header);
}

Disk::Disk() : content(disk_size, '\0'), instance_(random_number()) {}

Outcome Disk::run(const Part &header, std::string_view data, Handles &handles) {
    if (header.name == "open") {
        return open(header, handles);
    }
    if (!handles.contains(header.number("handle"))) {
        return {stale};
    }
    if (header.name == "io") {
        return transfer(header, data);
    }
    if (header.number("operation") != block_close) {
        return {unsupported};
    }
    handles.erase(header.number("handle"));
    return {};
}

Outcome Disk::open(const Part &header, Handles &handles) {
    if (refusal) {
        return {0, encode(*refusal)};
    }
    if (header.number("operation") == block_open) {
        const bool writing = (header.number("flags") & for_writing) != 0;
        if (header.number("instance") != instance_ ||
            (writing && header.number("generation") != generation_)) {
            return {again};
        }
        if (writing && header.number("writer") != writer_) {
            writer_ = header.number("writer");
            ++generation_;
        }
        handles.insert(header.number("handle"));
    }
    Part truth{"description",
               {{"instance", instance_},
                {"generation", generation_},
                {"sectors", disk_size / sector_size},
                {"flags", header.number("writer") == writer_ ? sole_writer : 0},
                {"discard_sectors", disk_size / sector_size},
                {"discard_granularity", sector_size},
                {"zeroes_sectors", disk_size / sector_size},
                {"boot_id", std::to_string(instance_)},
                {"diskseq", Number{1}}}};
    if (header.has("host_id")) {
        truth.fields["cause"] = Number{0};
    }
    return {0, encode(truth.with(description))};
}

Outcome Disk::transfer(const Part &header, std::string_view data) {
    const Number size = header.number("sectors") * sector_size;
    if (size > disk_size || header.number("sector") > (disk_size - size) / sector_size) {
        return {invalid};
    }
    const Number offset = header.number("sector") * sector_size;
    switch (header.number("operation")) {
    case block_read:
        return {0, content.substr(offset, size)};
    case block_write:
        if (data.size() != size) {
            return {invalid};
        }
        content.replace(offset, size, data);
        return {};
    default:
        content.replace(offset, size, size, '\0');
        return {};
    }
}

} // namespace peer
