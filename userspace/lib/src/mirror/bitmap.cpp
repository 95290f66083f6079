// SPDX-License-Identifier: GPL-2.0
#include "bitmap.h"

#include "ibtrs/descriptor.h"
#include "ibtrs/error.h"

#include <endian.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <memory>

namespace ibtrs::mirror {
namespace {

// The format is in Linux's drivers/md/md-bitmap.h.
constexpr std::uint32_t bitmap_magic = 0x6d746962;
constexpr std::uint32_t little_endian_version = 4;
constexpr std::int64_t header_bytes = 256;
constexpr std::int64_t bits_at = bitmap_offset + header_bytes;
enum HeaderField : std::size_t {
    magic_at = 0,
    version_at = 4,
    events_cleared_at = 32,
    chunk_bytes_at = 52,
    daemon_sleep_at = 56,
    reserved_sectors_at = 64,
};

constexpr std::uint32_t clearing_period_s = 5;
constexpr std::int64_t largest_block = 65536;

/// A copy of the start of a disk, which bypasses the page cache.
class Head {
public:
    Head(std::string node, std::int64_t bytes)
        : node_(std::move(node)),
          size_(static_cast<std::size_t>((bytes + largest_block - 1) & -largest_block)),
          disk_(::open(node_.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC)) {
        check(disk_ ? ::pread(disk_.get(), buffer_->bytes.data(), size_, 0) : -1, "read");
    }

    std::array<std::uint8_t, data_offset> &bytes() { return buffer_->bytes; }

    void write_back() {
        const Descriptor disk(::open(node_.c_str(), O_WRONLY | O_DIRECT | O_DSYNC | O_CLOEXEC));
        check(disk ? ::pwrite(disk.get(), bytes().data(), size_, 0) : -1, "written");
    }

private:
    struct Buffer {
        alignas(largest_block) std::array<std::uint8_t, data_offset> bytes;
    };

    void check(ssize_t done, std::string_view verb) const {
        if (done != static_cast<ssize_t>(size_)) {
            throw system_error(node_, verb, done < 0 ? errno : EIO);
        }
    }

    std::string node_;
    std::size_t size_;
    std::unique_ptr<Buffer> buffer_ = std::make_unique_for_overwrite<Buffer>();
    Descriptor disk_;
};

bool is_used(Head &head) {
    return std::ranges::any_of(head.bytes(), [](std::uint8_t byte) { return byte != 0; });
}

} // namespace

std::int64_t chunk_bytes_for(std::int64_t size_bytes) {
    const auto usual = std::clamp(size_bytes / 1024, least_chunk_bytes, 64 * least_chunk_bytes);
    // The bitmap has room for the mirror to grow sixteenfold, at the least.
    return static_cast<std::int64_t>(std::bit_ceil(
        static_cast<std::uint64_t>(std::max(usual, size_bytes / (most_chunks / 16)))));
}

bool head_is_used(const std::string &node) {
    Head head(node, data_offset);
    return is_used(head);
}

void erase_head(const std::string &node) {
    Head head(node, data_offset);
    // Writing zeroes over zeroes would only take space from a thin pool.
    if (is_used(head)) {
        head.bytes().fill(0);
        head.write_back();
    }
}

void mark_chunks(const std::string &node, std::int64_t count) {
    Head head(node, data_offset);
    head.bytes().fill(0);
    std::fill_n(head.bytes().begin() + bits_at, (count + 7) / 8, 0xff);
    head.write_back();
}

void prepare_bitmap(const std::string &node, std::int64_t chunk_bytes) {
    Head head(node, bitmap_offset + header_bytes);
    const auto put = [&](HeaderField field, std::int64_t value) {
        const std::uint32_t little = htole32(static_cast<std::uint32_t>(value));
        std::memcpy(&head.bytes().at(bitmap_offset + field), &little, sizeof little);
    };
    put(magic_at, bitmap_magic);
    put(version_at, little_endian_version);
    // The array counts no events. If the two were equal, md would think no missing leg needs a bit.
    put(events_cleared_at, 1);
    put(chunk_bytes_at, chunk_bytes);
    put(daemon_sleep_at, clearing_period_s);
    put(reserved_sectors_at, (data_offset - bitmap_offset) / sector_bytes);
    head.write_back();
}

std::vector<ChunkRange> marked_chunks(const std::string &node, std::int64_t count) {
    Head head(node, bits_at + count / 8 + 1);
    std::vector<ChunkRange> ranges;
    for (std::int64_t chunk = 0; chunk < count; ++chunk) {
        if ((head.bytes().at(static_cast<std::size_t>(bits_at + chunk / 8)) >> chunk % 8 & 1) ==
            0) {
            continue;
        }
        if (ranges.empty() || ranges.back().last != chunk - 1) {
            ranges.push_back({chunk, chunk});
        }
        ranges.back().last = chunk;
    }
    return ranges;
}

} // namespace ibtrs::mirror
