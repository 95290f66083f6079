// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/model.h"
#include "volume_file.h"

// What the kernel's device mapper says of LVM's thin pools and volumes.

namespace ibtrs {

struct ThinUsage {
    std::int64_t size_bytes = 0;
    std::int64_t used_bytes = 0;
};

Pool examine_pool(const std::string &name);
/// False too if the pool is not active.
bool is_known_to_zero_and_discard(const LvmName &pool);
/// Empty unless it is active, and the caller is root.
std::optional<ThinUsage> examine_thin_volume(const LvmName &name);
/// From the device mapper's name for a logical volume.
std::optional<LvmName> lvm_name_of(const std::string &mapper_name);

} // namespace ibtrs
