// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "calls.h"

// The ways in which a volume may be used, and the sizes that it may have.

namespace ibtrs::csi {

using Capability = v1::VolumeCapability;
using Capabilities = google::protobuf::RepeatedPtrField<Capability>;
using Access = Capability::AccessMode;

bool is_multi_node(Access::Mode mode);
bool only_reads(Access::Mode mode);
/// Whether one node may publish it at more than one path.
bool allows_several_targets(Access::Mode mode);

/// Throws Refusal if a part of it is missing.
void require_whole(const Capability &capability);
/// Why a volume with that many copies cannot be used so.
std::optional<std::string> objection_to(const Capability &capability, int copies);
std::optional<std::string> objection_to(const Capabilities &capabilities, int copies);

/// The least size in the range that a volume can have, and no less than `least`. Throws Refusal.
std::int64_t size_within(const v1::CapacityRange &range, int copies, std::int64_t least);
bool is_within(const v1::CapacityRange &range, std::int64_t size_bytes);
/// Of the logical volume on a member's server.
std::int64_t size_on(const pb::Member &member, const pb::Manifest &manifest);

} // namespace ibtrs::csi
