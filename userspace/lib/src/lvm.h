// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/descriptor.h"
#include "ibtrs/system.h"

#include <cstdint>
#include <string>
#include <vector>

namespace ibtrs {

struct LogicalVolume {
    std::string name;
    std::int64_t size_bytes = 0;
    std::vector<std::string> tags;
    bool is_thin_pool = false;
    bool zeroes_new_blocks = false;
    bool ignores_discards = false;
    std::string depends_on; ///< an old-style snapshot goes with its origin
};

/// The turn to change volumes, and LVM's commands during it. One that outlives this process runs
/// to its end, and keeps the turn until then.
class Lvm {
public:
    /// Waits for the turn.
    explicit Lvm(const System &system);

    /// Returns what it prints. Throws Error with LVM's own words, which names `object`.
    std::string run(const std::string &object, std::vector<std::string> arguments) const;
    std::vector<LogicalVolume> list(const std::string &object, const std::string &group) const;

private:
    Descriptor turn_;
};

} // namespace ibtrs
