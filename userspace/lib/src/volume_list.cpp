// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "ibtrs/volumes.h"
#include "layout.h"
#include "thin.h"
#include "volume_file.h"

namespace ibtrs {
namespace {

Volume volume_of(const System &system, const VolumeFile &file) {
    Volume volume{file.name(),      file.pool.text(), file.spec.device,
                  file.is_snapshot, file.origin,      file.pending ? "unfinished" : "stopped",
                  file.size_bytes};
    // Only these two files, since there may be thousands of volumes.
    if (const auto exported = Folder::open(system.root + layout::exported(file.name()))) {
        const std::string state = exported->read("state").value_or("running");
        volume.state = state.substr(0, state.find(':'));
        volume.sessions = split(exported->read("sessions").value_or(""), "\n").size();
    }
    if (const auto usage = system.examine_pool ? examine_thin_volume(file.place()) : std::nullopt) {
        volume.size_bytes = usage->size_bytes;
        volume.used_bytes = usage->used_bytes;
    }
    return volume;
}

VolumeListing listing_of(const System &system, const VolumeFiles &files) {
    VolumeListing listing{{}, pools_of(system, files), {}};
    for (const VolumeFile &file : files.sound) {
        listing.volumes.push_back(volume_of(system, file));
    }
    for (const auto &[name, error] : files.faulty) {
        listing.warnings.emplace_back(error.what());
    }
    return listing;
}

} // namespace

VolumeListing list_volumes(const System &system) {
    return listing_of(system, read_volume_files(system));
}

VolumeListing list_volume(const System &system, std::string_view name) {
    return listing_of(system, {{volume_file(system, name)}, {}});
}

Error name_of_volume(const std::string &name) {
    return {Failure::exists, "export " + name, "belongs to the volume of that name",
            "Choose another name. Volumes are not part of a configuration."};
}

std::optional<std::string> volume_on(const System &system, const std::string &disk) try {
    const auto folder = Folder::open(system.root + "/class/block/" + disk + "/dm");
    const auto place = lvm_name_of(folder ? folder->read("name").value_or("") : "");
    const auto file = place ? find_volume_file(system, place->volume) : std::nullopt;
    return file && file->place() == place ? std::optional(file->name()) : std::nullopt;
} catch (const Error &) {
    return std::nullopt; // a volume whose file is faulty is never activated
}

} // namespace ibtrs
