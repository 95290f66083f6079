// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/system.h"
#include "membership.h"

#include <map>

// The mapped disks that are, or have been, a mirror's members.

namespace ibtrs::mirror {

/// As the kernel's `leg` file has them. The I/O of a detached disk fails, and an attached one's
/// waits.
enum class Role { none, detached, attached, sole };

struct Disk {
    Device device;
    Role role = Role::none;

    bool is_attached() const { return role >= Role::attached; }
    bool is_well() const { return device.state == "running"; }
};

/// By wwid.
using Disks = std::map<std::string, Disk>;

class DiskFinder {
public:
    DiskFinder(const System &system, std::string mirror)
        : system_(system), mirror_(std::move(mirror)) {}

    /// Those that have a role in the mirror, a member's wwid, or one of the `names`.
    Disks find(const Membership &membership, const std::vector<std::string> &names);
    void set_role(Disk &disk, Role role) const;

private:
    void search(const Membership &membership, const std::vector<std::string> &names);
    std::optional<Disk> read(const std::string &kernel_name) const;

    const System &system_;
    std::string mirror_;
    std::set<std::string> found_; ///< the kernel's names, since a search reads every disk
};

} // namespace ibtrs::mirror
