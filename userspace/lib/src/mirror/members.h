// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"
#include "votes.h"

// Readying mapped disks to become members, and setting them free again. All throw Error.

namespace ibtrs::mirror {

/// Maps it if need be, on a session that exists.
Device map_member(const Control &control, const std::string &name);
void check_different_servers(const std::vector<std::string> &names);
std::int64_t block_bytes_of(const System &system, const Device &device);

/// Checks that the disks are in no mirror, unless forced. Returns their ballots.
/// `is_leftover` accepts a record that an earlier try has left.
Answers check_vacant(const System &system, const std::vector<Device> &devices, Force force,
                     const std::function<bool(const Membership &)> &is_leftover);
void check_empty(const Device &leg, Force force);
/// Takes them out of any mirror. Returns the highest number they have.
Number vacate(const System &system, const std::vector<Device> &devices, const Answers &seen);

/// The mapped disks whose servers say that they belong to this mirror.
std::vector<Device> find_members(const System &system, const std::string &name,
                                 std::optional<Membership> &newest);

} // namespace ibtrs::mirror
