// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"
#include "ibtrs/plan.h"

#include <functional>

// A volume is a logical volume in an LVM thin pool, and an export of the same name.

namespace ibtrs {

struct Volume {
    std::string name;
    std::string pool;
    std::string device;
    bool is_snapshot = false;
    std::optional<std::string> origin{};
    std::string state{};
    std::int64_t size_bytes = 0;
    std::optional<std::int64_t> used_bytes{};
    std::uint64_t sessions = 0;
};

struct VolumeListing {
    std::vector<Volume> volumes;
    std::vector<Pool> pools;
    std::vector<std::string> warnings; ///< on each volume that had to be left out
};

inline constexpr std::int64_t least_volume_bytes = std::int64_t{1} << 20;

bool is_volume(const System &system, std::string_view name);
/// For an ordinary export that was to have this name.
Error name_of_volume(const std::string &name);
/// The volume that a block device is, by the kernel's name for that.
std::optional<std::string> volume_on(const System &system, const std::string &disk);

/// Asks the kernel and not LVM, which takes long.
VolumeListing list_volumes(const System &system);
/// Throws Error if there is no such volume.
VolumeListing list_volume(const System &system, std::string_view name);

/// Changes volumes, and their exports with them. Each change lasts across reboots, may be
/// repeated, and is finished by its repeat if it was cut short. Processes take turns.
class Volumes {
public:
    /// Sets the rules of a volume's export. It may be called more than once.
    using Rules = std::function<void(ExportSpec &)>;

    explicit Volumes(const System &system) : control_(system) {}

    /// These three throw Error if the volume exists, and is not as they would have made it.
    void create(std::string_view name, std::string_view pool, std::int64_t size_bytes,
                const Rules &rules) const;
    /// Its export starts from the origin's rules, and is read-only.
    void snapshot(std::string_view origin, std::string_view name, const Rules &rules) const;
    void clone(std::string_view origin, std::string_view name, const Rules &rules) const;

    void grow(std::string_view name, std::int64_t size_bytes) const;
    /// The volume becomes another disk, with the snapshot's contents and size.
    void roll_back(std::string_view name, std::string_view snapshot) const;
    /// Returns false if there was nothing of that name. Force cuts clients off.
    bool remove(std::string_view name, Force force) const;

    /// Runs `change`, and if the export is a volume's, keeps its rules as they then are.
    void change_export(std::string_view name, const std::function<void()> &change) const;

    /// What a boot must do: finish what was cut short, and export every volume.
    std::vector<Step> plan_start() const;

private:
    Control control_;
};

} // namespace ibtrs
