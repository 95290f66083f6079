// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/volumes.h"

#include "export_plan.h"
#include "ibtrs/exports.h"
#include "ibtrs/reader.h"
#include "ibtrs/saving.h"
#include "ibtrs/sysfs.h"
#include "layout.h"
#include "thin.h"
#include "volume_turn.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

namespace ibtrs {
namespace {

std::string new_id() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}", random(), random());
}

std::string new_tag() {
    return "ibtrs-" + new_id();
}

void check_size(std::int64_t bytes) {
    if (bytes < least_volume_bytes) {
        throw Error(Failure::invalid, "a volume's size", fmt::format("cannot be {} bytes", bytes),
                    "Give at least 1M, with its unit, like 20G.");
    }
}

/// The volume once what was cut short on it is finished. Empty if there is none then.
std::optional<VolumeFile> settled(const System &system, VolumeTurn &turn, std::string_view name) {
    auto file = find_volume_file(system, name);
    if (file && file->pending) {
        turn.finish(*file);
        file = find_volume_file(system, name);
    }
    return file;
}

VolumeFile existing_volume(const System &system, VolumeTurn &turn, std::string_view name) {
    auto file = settled(system, turn, name);
    return file ? std::move(*file) : volume_file(system, name);
}

/// Before a logical volume goes.
void finish_copies_of(const System &system, VolumeTurn &turn, const VolumeFile &source) {
    for (const VolumeFile &file : read_volume_files(system).sound) {
        if (file.source_tag == source.tag) {
            turn.finish(file);
        }
    }
}

void check_pool(VolumeTurn &turn, const VolumeFile &file) {
    // Asking LVM would double the cost of a new volume.
    if (is_known_to_zero_and_discard(file.pool)) {
        return;
    }
    const auto &all = turn.group_of(file);
    const auto pool = std::ranges::find(all, file.pool.volume, &LogicalVolume::name);
    const std::string name = file.pool.text();
    if (pool == all.end() || !pool->is_thin_pool) {
        throw Error(pool == all.end() ? Failure::not_found : Failure::invalid, "pool " + name,
                    pool == all.end() ? "does not exist" : "is no thin pool",
                    "Make one, as in: lvcreate --thin --size 1T " + file.pool.group + "/POOL");
    }
    if (!pool->zeroes_new_blocks) {
        throw Error(Failure::unsupported, "pool " + name,
                    "does not zero its blocks, so a volume could show another's old data",
                    "Turn that on: lvchange --zero y " + name);
    }
    if (pool->ignores_discards) {
        throw Error(Failure::unsupported, "pool " + name,
                    "ignores discards, so a volume could never give space back",
                    "While it is inactive: lvchange --discards passdown " + name);
    }
}

/// LVM itself refuses the name of a logical volume that is not active.
void check_name_is_free(const System &system, const VolumeFile &file) {
    const auto taken = [&](const std::string &by, const char *next_step) {
        return Error(Failure::exists, file.object(), "would have the name of " + by, next_step);
    };
    if (Reader(system.root).find_export(file.name())) {
        throw taken("an export that is no volume", "Choose another name.");
    }
    if (std::ranges::count(saved_exports(system), file.name(), &ExportSpec::name) > 0) {
        throw taken("an export that is saved in " + system.config_file,
                    "Choose another name, or save the configuration without that export.");
    }
    if (disk_at(system, file.spec.device)) {
        throw taken(fmt::format("the logical volume {}, which is not its own", file.place().text()),
                    "Choose another name. To serve that one: ibtrsctl export add");
    }
}

/// Returns false if there is no volume of that name yet.
bool repeat_making(const System &system, VolumeTurn &turn, const VolumeFile &wanted,
                   const Volumes::Rules &rules) {
    const auto file = settled(system, turn, wanted.name());
    if (!file) {
        return false;
    }
    if (file->pool != wanted.pool || file->origin_id != wanted.origin_id ||
        file->is_snapshot != wanted.is_snapshot ||
        (!file->origin && file->size_bytes != wanted.size_bytes)) {
        throw Error(Failure::exists, file->object(), "exists, with another pool, size or origin",
                    "Choose another name, or look at it: ibtrsctl volume list " + file->name());
    }
    ExportSpec spec = file->spec;
    rules(spec);
    if (spec != file->spec) {
        throw Error(Failure::exists, file->object(), "exists, and its export has other settings",
                    "Change them: ibtrsctl export set " + file->name());
    }
    turn.finish(*file);
    return true;
}

void make_volume(const Control &control, VolumeTurn &turn, VolumeFile file,
                 const Volumes::Rules &rules) {
    const System &system = control.system();
    if (repeat_making(system, turn, file, rules)) {
        return;
    }
    file.id = new_id();
    file.tag = new_tag();
    file.pending = "make";
    file.spec.device = "/dev/" + file.place().text();
    rules(file.spec);
    check_pool(turn, file);
    check_name_is_free(system, file);
    control.start_server(std::nullopt);
    file.listen_port = Reader(system.root).listen_port();
    file.tcp_port = Reader(system.root).tcp_port();
    turn.add(std::move(file));
}

void copy_volume(const Control &control, std::string_view origin, std::string_view name,
                 bool is_snapshot, const Volumes::Rules &rules) {
    const std::string new_name = checked_volume_name(name);
    VolumeTurn turn(control);
    const VolumeFile source = existing_volume(control.system(), turn, origin);
    VolumeFile file{.pool = source.pool,
                    .size_bytes = turn.logical_volume_of(source).size_bytes,
                    .is_snapshot = is_snapshot,
                    .origin = source.name(),
                    .origin_id = source.id,
                    .source_tag = source.tag,
                    .spec = source.spec};
    file.spec.name = new_name;
    file.spec.access = is_snapshot ? "ro" : "rw";
    file.spec.shared = false;
    file.spec.disk_id = std::nullopt;
    make_volume(control, turn, std::move(file), rules);
}

void refuse_snapshot(const VolumeFile &file) {
    if (file.is_snapshot) {
        throw Error(Failure::invalid, file.object(), "is a snapshot, which never changes",
                    fmt::format("Make a volume of it: ibtrsctl volume clone {} NAME", file.name()));
    }
}

} // namespace

void Volumes::create(std::string_view name, std::string_view pool, std::int64_t size_bytes,
                     const Rules &rules) const {
    VolumeFile file{.pool = checked_pool(pool), .size_bytes = size_bytes};
    file.spec.name = checked_volume_name(name);
    check_size(size_bytes);
    VolumeTurn turn(control_);
    make_volume(control_, turn, std::move(file), rules);
}

void Volumes::snapshot(std::string_view origin, std::string_view name, const Rules &rules) const {
    copy_volume(control_, origin, name, true, rules);
}

void Volumes::clone(std::string_view origin, std::string_view name, const Rules &rules) const {
    copy_volume(control_, origin, name, false, rules);
}

void Volumes::grow(std::string_view name, std::int64_t size_bytes) const {
    check_size(size_bytes);
    VolumeTurn turn(control_);
    VolumeFile file = existing_volume(control_.system(), turn, name);
    refuse_snapshot(file);
    if (size_bytes < file.size_bytes) {
        throw Error(
            Failure::invalid, file.object(),
            fmt::format("has {} bytes, and cannot shrink to {}", file.size_bytes, size_bytes),
            "Give the whole size that it is to have.");
    }
    file.size_bytes = size_bytes;
    turn.extend(file);
    write_volume_file(control_.system(), file);
}

void Volumes::roll_back(std::string_view name, std::string_view snapshot) const {
    const System &system = control_.system();
    VolumeTurn turn(control_);
    const VolumeFile file = existing_volume(system, turn, name);
    const VolumeFile source = existing_volume(system, turn, snapshot);
    refuse_snapshot(file);
    if (!source.is_snapshot || source.origin_id != file.id) {
        throw Error(Failure::invalid, source.object(), "is no snapshot of " + file.name(),
                    "See those that are: ibtrsctl volume list");
    }
    finish_copies_of(system, turn, file);
    VolumeFile wanted = file;
    wanted.tag = new_tag();
    wanted.size_bytes = turn.logical_volume_of(source).size_bytes;
    wanted.pending = "make";
    wanted.source_tag = source.tag;
    wanted.replaced_tag = file.tag;
    wanted.spec.disk_id = std::nullopt;
    turn.replace(file, wanted, Force::no);
}

bool Volumes::remove(std::string_view name, Force force) const {
    const System &system = control_.system();
    const std::string checked = checked_volume_name(name);
    VolumeTurn turn(control_);
    const auto file = find_volume_file(system, checked);
    if (!file && Reader(system.root).find_export(checked)) {
        throw Error(Failure::invalid, "export " + checked, "is no volume",
                    "Remove it, and leave its disk as it is: ibtrsctl export remove " + checked);
    }
    if (!file) {
        return false;
    }
    finish_copies_of(system, turn, *file);
    VolumeFile wanted = *file;
    wanted.pending = "remove";
    turn.replace(*file, wanted, force);
    return true;
}

void Volumes::change_export(std::string_view name, const std::function<void()> &change) const {
    const System &system = control_.system();
    if (!is_volume(system, name)) {
        change();
        return;
    }
    const VolumeTurn turn(control_);
    VolumeFile file = volume_file(system, name);
    const auto keep_rules = [&] {
        const ExportSpec running = spec_of(Reader(system.root).export_named(name));
        if (running.disk_id == file.spec.disk_id) {
            file.spec = running;
            write_volume_file(system, file);
        }
    };
    try {
        change();
    } catch (const Error &) {
        keep_rules(); // a part of it may have worked
        throw;
    }
    keep_rules();
}

std::vector<Step> Volumes::plan_start() const {
    const System &system = control_.system();
    VolumeFiles files = read_volume_files(system);
    const std::vector<std::string> missing = Reader(system.root).missing_exports();
    std::erase_if(files.sound, [&](const VolumeFile &file) {
        return Folder::open(system.root + layout::exported(file.name())) &&
               std::ranges::count(missing, file.name()) == 0;
    });
    std::vector<Step> steps;
    if (files.sound.size() > 1) {
        steps.push_back({"activate", "the volumes", fmt::format("{} in all", files.sound.size()),
                         [all = files.sound](const Control &control) {
                             VolumeTurn(control).activate_all(all);
                         }});
    }
    for (const VolumeFile &planned : files.sound) {
        steps.push_back({"start_volume", planned.object(), planned.spec.device,
                         [name = planned.name()](const Control &control) {
                             VolumeTurn turn(control);
                             if (auto file = find_volume_file(control.system(), name)) {
                                 turn.finish(std::move(*file));
                             }
                         }});
    }
    for (const auto &[name, error] : files.faulty) {
        steps.push_back(doomed_step("start_volume", "volume " + name, "", error));
    }
    return steps;
}

} // namespace ibtrs
