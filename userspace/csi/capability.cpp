// SPDX-License-Identifier: GPL-2.0
#include "capability.h"

#include "ibtrs/mirrors.h"
#include "ibtrs/text.h"
#include "ibtrs/volumes.h"

#include <fmt/format.h>

namespace ibtrs::csi {
namespace {

/// LVM's usual extent.
constexpr std::int64_t size_unit = std::int64_t{4} << 20;
constexpr std::int64_t usual_size = std::int64_t{1} << 30;
constexpr std::int64_t largest_size = std::int64_t{1} << 50;

std::int64_t head_bytes(int copies) {
    return copies > 1 ? mirror_head_bytes : 0;
}

} // namespace

bool is_multi_node(Access::Mode mode) {
    return mode == Access::MULTI_NODE_READER_ONLY || mode == Access::MULTI_NODE_MULTI_WRITER;
}

bool only_reads(Access::Mode mode) {
    return mode == Access::SINGLE_NODE_READER_ONLY || mode == Access::MULTI_NODE_READER_ONLY;
}

bool allows_several_targets(Access::Mode mode) {
    return is_multi_node(mode) || mode == Access::SINGLE_NODE_MULTI_WRITER;
}

void require_whole(const Capability &capability) {
    require(capability.has_block() || capability.has_mount(), "volume_capability's access_type");
    require(capability.access_mode().mode() != Access::UNKNOWN, "volume_capability's access_mode");
}

std::optional<std::string> objection_to(const Capability &capability, int copies) {
    const Access::Mode mode = capability.access_mode().mode();
    const std::string &type = capability.mount().fs_type();
    if (mode == Access::MULTI_NODE_SINGLE_WRITER || !Access::Mode_IsValid(mode)) {
        return "that access mode is not supported";
    }
    if (mode == Access::MULTI_NODE_MULTI_WRITER && !capability.has_block()) {
        return "several nodes may write only to a raw block volume";
    }
    if (is_multi_node(mode) && copies > 1) {
        return "a volume with several copies can be on only one node at a time";
    }
    if (!type.empty() && type != "ext4" && type != "xfs") {
        return fmt::format("the file system can be ext4 or xfs, and not {}", in_quotes(type));
    }
    return std::nullopt;
}

std::optional<std::string> objection_to(const Capabilities &capabilities, int copies) {
    std::ranges::for_each(capabilities, require_whole);
    for (const Capability &capability : capabilities) {
        if (auto objection = objection_to(capability, copies)) {
            return objection;
        }
    }
    return std::nullopt;
}

std::int64_t size_within(const v1::CapacityRange &range, int copies, std::int64_t least) {
    if (range.required_bytes() < 0 || range.limit_bytes() < 0 ||
        (range.limit_bytes() != 0 && range.limit_bytes() < range.required_bytes())) {
        throw Refusal(Code::INVALID_ARGUMENT,
                      "capacity_range is negative, or ends before it starts");
    }
    std::int64_t wanted = std::max(range.required_bytes(), least);
    if (wanted == 0) {
        wanted =
            range.limit_bytes() == 0
                ? usual_size
                : std::min(usual_size, (range.limit_bytes() & -size_unit) - head_bytes(copies));
    }
    if (wanted > largest_size) {
        throw Refusal(Code::OUT_OF_RANGE,
                      fmt::format("a volume has at most {} bytes", largest_size));
    }
    const std::int64_t size =
        ((std::max<std::int64_t>(wanted, 1) + head_bytes(copies) + size_unit - 1) & -size_unit) -
        head_bytes(copies);
    if (!is_within(range, size)) {
        throw Refusal(Code::OUT_OF_RANGE,
                      fmt::format("the volume would have {} bytes, which is past the limit", size));
    }
    return size;
}

bool is_within(const v1::CapacityRange &range, std::int64_t size_bytes) {
    return size_bytes >= range.required_bytes() &&
           (range.limit_bytes() == 0 || size_bytes <= range.limit_bytes());
}

std::int64_t size_on(const pb::Member &member, const pb::Manifest &manifest) {
    return member.is_witness() ? least_volume_bytes
                               : manifest.size_bytes() + head_bytes(manifest.settings().copies());
}

} // namespace ibtrs::csi
