// SPDX-License-Identifier: GPL-2.0
#include "volume_turn.h"

#include "ibtrs/disks.h"
#include "ibtrs/exports.h"
#include "ibtrs/files.h"
#include "ibtrs/reader.h"
#include "refusals.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrs {
namespace {

/// A rollback makes the new logical volume under another name, before it removes the old one.
constexpr const char *successor_ending = "+new";

/// LVM takes only whole sectors, and then rounds up to its extents.
std::string size_option(std::int64_t bytes) {
    return fmt::format("{}k", (bytes + 1023) / 1024);
}

std::string beside(const VolumeFile &file, const std::string &name) {
    return LvmName{file.pool.group, name}.text();
}

void check_name(const VolumeFile &file, const LogicalVolume &volume, const std::string &tag) {
    if (volume.name != file.name()) {
        const std::string renamed = beside(file, volume.name);
        throw Error(Failure::invalid, file.object(),
                    "has had its logical volume renamed to " + renamed,
                    fmt::format("Rename it back, or make it your own: lvchange --deltag {} {}", tag,
                                renamed));
    }
}

void start_server_for(const Control &control, const VolumeFile &file) {
    // A server that runs has its ports from the configuration or from the operator.
    if (!Reader(control.system().root).listen_port()) {
        control.start_server(file.listen_port, file.tcp_port);
    }
}

} // namespace

const std::vector<LogicalVolume> &VolumeTurn::group_of(const VolumeFile &file) {
    if (!groups_.contains(file.pool.group)) {
        groups_.emplace(file.pool.group, lvm_.list(file.object(), file.pool.group));
    }
    return groups_.at(file.pool.group);
}

std::optional<LogicalVolume> VolumeTurn::tagged(const VolumeFile &file, const std::string &tag) {
    const auto &all = group_of(file);
    const auto found = std::ranges::find_if(
        all, [&](const LogicalVolume &volume) { return std::ranges::count(volume.tags, tag) > 0; });
    return found != all.end() ? std::optional(*found) : std::nullopt;
}

LogicalVolume VolumeTurn::logical_volume_of(const VolumeFile &file) {
    const auto found = tagged(file, file.tag);
    if (!found) {
        throw Error(Failure::not_found, file.object(),
                    fmt::format("has lost its logical volume, {} with the tag {}",
                                file.place().text(), file.tag),
                    "Bring that back, or forget it: ibtrsctl volume remove " + file.name());
    }
    check_name(file, *found, file.tag);
    return *found;
}

void VolumeTurn::run(const VolumeFile &file, std::vector<std::string> arguments) {
    groups_.erase(file.pool.group);
    arguments.insert(arguments.begin() + 1, "--yes");
    lvm_.run(file.object(), std::move(arguments));
}

/// Nothing else may activate it, or the initramfs would assemble what a client has put on it.
void VolumeTurn::create(const VolumeFile &file) {
    std::vector<std::string> arguments{"lvcreate", "--addtag", file.tag,   "--setactivationskip",
                                       "y",        "--name",   file.name()};
    if (file.replaced_tag) {
        arguments.back() += successor_ending;
    } else {
        arguments.emplace_back("--ignoreactivationskip");
    }
    if (!file.source_tag) {
        arguments.insert(arguments.end(), {"--virtualsize", size_option(file.size_bytes), "--thin",
                                           file.pool.text()});
    } else if (const auto source = tagged(file, *file.source_tag)) {
        arguments.insert(arguments.end(), {"--permission", file.is_snapshot ? "r" : "rw",
                                           "--snapshot", beside(file, source->name)});
    } else {
        throw Error(Failure::not_found, file.object(), "has lost what it was to be made from",
                    "Bring back the logical volume with the tag " + *file.source_tag);
    }
    run(file, std::move(arguments));
}

/// Empty if it is gone. Throws Error if the operator has shown a wish to keep it, or a part of it.
std::optional<LogicalVolume> VolumeTurn::disposable(const VolumeFile &file,
                                                    const std::string &tag) {
    auto volume = tagged(file, tag);
    if (volume && volume->name != file.name() + successor_ending) {
        check_name(file, *volume, tag);
    }
    const auto &all = group_of(file);
    if (const auto snapshot =
            volume ? std::ranges::find(all, volume->name, &LogicalVolume::depends_on) : all.end();
        snapshot != all.end()) {
        throw Error(Failure::busy, file.object(),
                    fmt::format("is the origin of {}, which LVM would remove with it",
                                beside(file, snapshot->name)),
                    "Remove that first, with lvremove.");
    }
    return volume;
}

void VolumeTurn::discard(const VolumeFile &file, const std::string &tag) {
    if (const auto volume = disposable(file, tag)) {
        run(file, {"lvremove", beside(file, volume->name)});
    }
}

/// Once its logical volume exists.
void VolumeTurn::complete(VolumeFile &file) {
    if (file.replaced_tag) {
        discard(file, *file.replaced_tag);
        if (const auto made = tagged(file, file.tag); made && made->name != file.name()) {
            run(file, {"lvrename", beside(file, made->name), file.name()});
        }
    } else if (const auto disk = disk_at(control_.system(), file.spec.device)) {
        file.spec.disk_id = disk_id(control_.system().root, *disk);
    }
    file.pending = file.source_tag = file.replaced_tag = std::nullopt;
    write_volume_file(control_.system(), file);
}

void VolumeTurn::remove(const VolumeFile &file) {
    if (file.replaced_tag) {
        discard(file, *file.replaced_tag);
    }
    discard(file, file.tag);
    delete_file(record_file(control_.system(), file.name()));
    delete_volume_file(control_.system(), file.name());
}

bool VolumeTurn::is_active(const VolumeFile &file) const {
    const auto disk = disk_at(control_.system(), file.spec.device);
    return disk && file.spec.disk_id && disk_id(control_.system().root, *disk) == file.spec.disk_id;
}

void VolumeTurn::start(VolumeFile &file) {
    const System &system = control_.system();
    if (!is_active(file)) {
        logical_volume_of(file);
        run(file, {"lvchange", "--activate", "y", "--ignoreactivationskip", file.place().text()});
        const auto disk = disk_at(system, file.spec.device);
        file.spec.disk_id = disk ? disk_id(system.root, *disk) : std::nullopt;
        write_volume_file(system, file);
    }
    const auto running = Reader(system.root).find_export(file.name());
    if (!running) {
        control_.add_export(file.spec);
    } else if (running->disk_id == file.spec.disk_id) {
        control_.reattach_export(file.name());
    } else {
        throw Error(Failure::exists, file.object(), "has the name of an export of another disk",
                    "Remove that export, and then: ibtrsctl volume start");
    }
}

void VolumeTurn::finish(VolumeFile file) {
    if (file.pending == "remove") {
        remove(file);
        return;
    }
    // First, since udev asks whose a new disk is only while the server is loaded.
    start_server_for(control_, file);
    if (file.pending) {
        if (!tagged(file, file.tag)) {
            create(file);
        }
        complete(file);
    }
    start(file);
}

void VolumeTurn::begin(const VolumeFile &wanted, const std::optional<VolumeFile> &present) {
    const System &system = control_.system();
    const bool removes = wanted.pending == "remove";
    write_volume_file(system, wanted);
    try {
        if (removes) {
            discard(wanted, wanted.tag);
        } else {
            create(wanted);
        }
    } catch (const Error &) {
        // Unless LVM has failed after doing it, for a repeat then goes on from there.
        if (tagged(wanted, wanted.tag).has_value() != removes) {
            throw;
        }
        if (present) {
            write_volume_file(system, *present);
        } else {
            delete_volume_file(system, wanted.name());
        }
        throw;
    }
}

void VolumeTurn::add(VolumeFile wanted) {
    begin(wanted, std::nullopt);
    complete(wanted);
    start(wanted);
}

void VolumeTurn::replace(const VolumeFile &present, const VolumeFile &wanted, Force force) {
    const System &system = control_.system();
    const auto volume = disposable(present, present.tag);
    const auto running = Reader(system.root).find_export(present.name());
    const bool was_exported = running && running->disk_id == present.spec.disk_id;
    if (was_exported && !running->sessions.empty() && wanted.pending != "remove") {
        Error in_use = export_in_use(*running);
        in_use.next_step = "Unmap it there, or fence a client that is dead: ibtrsctl export evict";
        throw Error(in_use);
    }
    if (was_exported) {
        control_.remove_export(present.name(), force);
    }
    try {
        // Whoever has it open on this host stops the change now, and not halfway.
        if (volume) {
            run(present, {"lvchange", "--activate", "n", beside(present, volume->name)});
        }
        begin(wanted, present);
    } catch (const Error &) {
        if (was_exported && !volume_file(system, present.name()).pending) {
            finish(present);
        }
        throw;
    }
    finish(wanted);
}

/// A crash may have come between LVM's change to its metadata and that to the device.
void VolumeTurn::extend(const VolumeFile &file) {
    if (logical_volume_of(file).size_bytes < file.size_bytes) {
        run(file, {"lvextend", "--size", size_option(file.size_bytes), file.place().text()});
    } else if (is_active(file)) {
        run(file, {"lvchange", "--refresh", file.place().text()});
    }
}

void VolumeTurn::activate_all(const std::vector<VolumeFile> &files) {
    std::vector<std::string> arguments{"lvchange", "--activate", "y", "--ignoreactivationskip"};
    const VolumeFile *first = nullptr;
    for (const VolumeFile &file : files) {
        if (!file.pending && !is_active(file)) {
            arguments.push_back("@" + file.tag);
            first = first != nullptr ? first : &file;
        }
    }
    try {
        if (first != nullptr) {
            start_server_for(control_, *first);
            run(*first, std::move(arguments));
        }
    } catch (const Error &) {
        return;
    }
}

} // namespace ibtrs
