// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "lvm.h"
#include "volume_file.h"

namespace ibtrs {

/// One process's turn to bring LVM and the exports to what the volumes' files say. Every step
/// starts from how things stand, so any of them may be repeated.
class VolumeTurn {
public:
    explicit VolumeTurn(const Control &control) : control_(control), lvm_(control.system()) {}

    /// Those of the file's volume group. They are valid until the next change.
    const std::vector<LogicalVolume> &group_of(const VolumeFile &file);
    /// Throws Error if the volume has lost it.
    LogicalVolume logical_volume_of(const VolumeFile &file);

    /// These two write `wanted` and carry it out. If its first step is refused, nothing has
    /// changed.
    void add(VolumeFile wanted);
    /// For a rollback or a removal, which end the logical volume that `present` has.
    void replace(const VolumeFile &present, const VolumeFile &wanted, Force force);
    /// Does what is pending, and exports the volume unless that was its removal.
    void finish(VolumeFile file);
    void extend(const VolumeFile &file);
    /// Many at once, which is much quicker. What fails here is tried and explained by finish().
    void activate_all(const std::vector<VolumeFile> &files);

private:
    std::optional<LogicalVolume> tagged(const VolumeFile &file, const std::string &tag);
    void run(const VolumeFile &file, std::vector<std::string> arguments);
    void create(const VolumeFile &file);
    void begin(const VolumeFile &wanted, const std::optional<VolumeFile> &present);
    std::optional<LogicalVolume> disposable(const VolumeFile &file, const std::string &tag);
    void discard(const VolumeFile &file, const std::string &tag);
    void complete(VolumeFile &file);
    void remove(const VolumeFile &file);
    void start(VolumeFile &file);
    bool is_active(const VolumeFile &file) const;

    const Control &control_;
    Lvm lvm_;
    std::map<std::string, std::vector<LogicalVolume>> groups_;
};

} // namespace ibtrs
