// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"

// Each volume has a file, which says what is wanted before LVM is asked for it.

namespace ibtrs {

/// Like "vg0/thin", or "vg0/vm1".
struct LvmName {
    std::string group;
    std::string volume;

    std::string text() const { return group + "/" + volume; }
    bool operator==(const LvmName &) const = default;
};

struct VolumeFile {
    LvmName pool;
    std::string id{};            ///< tells it from an earlier volume of its name
    std::string tag{};           ///< that its logical volume has, and no other
    std::int64_t size_bytes = 0; ///< as it was asked for; LVM rounds up
    bool is_snapshot = false;
    std::optional<std::string> origin{};
    std::optional<std::string> origin_id{};
    std::optional<std::string> pending{};      ///< "make" or "remove"
    std::optional<std::string> source_tag{};   ///< of what is to be copied
    std::optional<std::string> replaced_tag{}; ///< of what a rollback is to remove
    std::optional<std::int64_t> listen_port{};
    std::optional<std::int64_t> tcp_port{};
    ExportSpec spec{};

    const std::string &name() const { return spec.name; }
    LvmName place() const { return {pool.group, name()}; }
    std::string object() const { return "volume " + name(); }
};

struct VolumeFiles {
    std::vector<VolumeFile> sound;
    std::map<std::string, Error> faulty;
};

/// These throw Error for a name that LVM, udev or a shell could misread.
std::string checked_volume_name(std::string_view name);
LvmName checked_pool(std::string_view text);

/// Empty if there is none. Throws Error if it cannot be understood.
std::optional<VolumeFile> find_volume_file(const System &system, std::string_view name);
VolumeFile volume_file(const System &system, std::string_view name);
VolumeFiles read_volume_files(const System &system);
void write_volume_file(const System &system, const VolumeFile &file);
void delete_volume_file(const System &system, const std::string &name);

std::vector<Pool> pools_of(const System &system, const VolumeFiles &files);

} // namespace ibtrs
