// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/mirrors.h"

#include <cstdint>
#include <string>
#include <vector>

// The first MiB of a leg, which holds md's write-intent bitmap and nothing else. Each of these
// waits for the leg's disk, and throws Error if that fails.

namespace ibtrs::mirror {

inline constexpr std::int64_t sector_bytes = 512;
inline constexpr std::int64_t bitmap_offset = 4096;
inline constexpr std::int64_t data_offset = mirror_head_bytes;
inline constexpr std::int64_t least_chunk_bytes = std::int64_t{1} << 20;
inline constexpr std::int64_t most_chunks = std::int64_t{1} << 22;

struct ChunkRange {
    std::int64_t first = 0;
    std::int64_t last = 0;

    bool operator==(const ChunkRange &) const = default;
};

/// Few enough chunks that a busy mirror seldom has to write its bitmap.
std::int64_t chunk_bytes_for(std::int64_t size_bytes);

/// Whether there is anything but zeroes, such as a file system's signature.
bool head_is_used(const std::string &node);
void erase_head(const std::string &node);
/// Leaves nothing in it but the marks of the first chunks.
void mark_chunks(const std::string &node, std::int64_t count);

/// Writes the header that md needs, and keeps the bits.
void prepare_bitmap(const std::string &node, std::int64_t chunk_bytes);
std::vector<ChunkRange> marked_chunks(const std::string &node, std::int64_t count);

} // namespace ibtrs::mirror
