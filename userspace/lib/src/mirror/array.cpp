// SPDX-License-Identifier: GPL-2.0
#include "array.h"

#include "ibtrs/disks.h"
#include "ibtrs/error.h"
#include "ibtrs/files.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "ibtrs/waiting.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/fs.h>
#include <linux/major.h>
#include <linux/raid/md_p.h>
#include <linux/raid/md_u.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <filesystem>

namespace ibtrs::mirror {
namespace {

/// Above those that mdadm chooses.
constexpr int first_array_number = 1024;
constexpr std::chrono::seconds md_patience(10);
constexpr std::string_view disk_prefix = "dev-";

std::int64_t number_in(const std::optional<std::string> &text, std::size_t word = 0) {
    const auto words = text ? split(*text) : std::vector<std::string_view>{};
    return word < words.size() ? parse_number<std::int64_t>(words[word]).value_or(0) : 0;
}

/// udev's rules read the mirror's name from it.
std::string name_file(const System &system, const std::string &array) {
    return fmt::format("{}/arrays/{}", system.run_folder, array);
}

std::string new_array(const System &system) {
    const std::string file = system.root + "/module/md_mod/parameters/new_array";
    system.load_module("raid1", "");
    for (int number = first_array_number;; ++number) {
        std::string name = fmt::format("md{}", number);
        const int error = system.write(file, name);
        if (error == 0) {
            return name;
        }
        if (error != EEXIST) {
            throw system_error("array " + name, "made", error);
        }
    }
}

Standing standing_of(const Folder &disk) {
    // In this order, because a disk is also called in_sync on its way to a slot.
    const auto slot = disk.read("slot");
    const std::string state = disk.read("state").value_or("faulty");
    if (!slot || slot == "none" || state.find("faulty") != std::string::npos) {
        return Standing::unusable;
    }
    return state.find("in_sync") != std::string::npos ? Standing::in_sync : Standing::copying;
}

} // namespace

std::string link_of(std::string_view mirror) {
    return fmt::format("/dev/ibtrs/{}", mirror);
}

Array::Array(const System &system, std::string name)
    : system_(&system), name_(std::move(name)), folder_(system.root + "/block/" + name_) {}

std::optional<Array> Array::holding(const System &system, const std::string &disk) {
    const auto holders = Folder::open(fmt::format("{}/block/{}/holders", system.root, disk));
    const auto names = holders ? holders->subfolders() : std::vector<std::string>{};
    if (names.empty() || !names.front().starts_with("md")) {
        return std::nullopt;
    }
    return Array(system, names.front());
}

std::optional<std::string> Array::read(const std::string &file) const try {
    const auto folder = Folder::open(folder_);
    return folder ? folder->read(file) : std::nullopt;
} catch (const Error &) {
    return std::nullopt; // md gives EBUSY for an array that is going
}

/// md is busy for a moment after each change, until its thread has looked at it.
void Array::write(const std::string &file, const auto &value) const {
    const std::string text = fmt::to_string(value);
    int error = 0;
    wait_for(md_patience, [&] {
        error = system_->write(fmt::format("{}/md/{}", folder_, file), text);
        return error != EBUSY;
    });
    if (error != 0) {
        throw system_error(fmt::format("{} of array {}", file, name_), "set to " + in_quotes(text),
                           error);
    }
}

ArrayState Array::state() const {
    const auto stat = read("stat");
    const auto completed = read("md/sync_completed");
    ArrayState state{.size_bytes = number_in(read("size")) * sector_bytes,
                     .slots = number_in(read("md/raid_disks")),
                     .action = read("md/sync_action").value_or("idle"),
                     .sectors_moved = number_in(stat, 2) + number_in(stat, 6),
                     .busy_ms = number_in(stat, 9)};
    if (const std::int64_t total = number_in(completed, 2); total > 0) {
        state.progress = static_cast<double>(number_in(completed)) / static_cast<double>(total);
    }
    const auto md = Folder::open(folder_ + "/md");
    for (const std::string &entry : md ? md->subfolders() : std::vector<std::string>{}) {
        if (const auto disk = entry.starts_with(disk_prefix) ? md->child(entry) : std::nullopt) {
            state.disks[entry.substr(disk_prefix.size())] = standing_of(*disk);
        }
    }
    return state;
}

void Array::limit_speed(std::int64_t most) const {
    if (number_in(read("md/sync_speed_max")) != most) {
        write("sync_speed_max", most);
    }
}

void Array::add_disk(const std::string &disk, std::int64_t size_bytes) const {
    const auto folder = Folder::open(system_->root + "/block/" + disk);
    const std::string entry = fmt::format("{}{}/", disk_prefix, disk);
    write("new_dev", folder ? folder->read("dev").value_or("") : "");
    write(entry + "offset", data_offset / sector_bytes);
    write(entry + "size", std::max(size_bytes >> 10, number_in(read("md/component_size"))));
}

Array Array::assemble(const System &system, const Membership &membership,
                      const std::vector<std::string> &disks) {
    for (const std::string &disk : disks) {
        prepare_bitmap(node_of(disk), membership.chunk_bytes);
    }
    Array array(system, new_array(system));
    const Descriptor device(::open(node_of(array.name_).c_str(), O_RDONLY | O_CLOEXEC));
    // Unlike sysfs, this call lets an array without superblocks have a bitmap at bitmap_offset.
    mdu_array_info_t info{};
    info.level = 1;
    info.raid_disks = static_cast<int>(membership.count_legs());
    info.not_persistent = 1;
    info.state = 1 << MD_SB_CLEAN;
    if (!device || ::ioctl(device.get(), SET_ARRAY_INFO, &info) != 0) {
        throw system_error("array " + array.name_, "set up", errno);
    }
    try {
        array.write("component_size", membership.size_bytes >> 10);
        // Newer kernels take a bitmap only once the array runs. Until then nobody may write.
        array.write("array_size", 0);
        for (int slot = 0; const std::string &disk : disks) {
            array.add_disk(disk, membership.size_bytes);
            array.write(fmt::format("{}{}/slot", disk_prefix, disk), slot++);
        }
        array.write("array_state", "active");
        // With md's start_ro, which Debian sets, that has left it read-only.
        array.write("array_state", "active");
        array.write("bitmap/location", fmt::format("+{}", bitmap_offset / sector_bytes));
    } catch (const Error &) {
        ::ioctl(device.get(), STOP_ARRAY, nullptr);
        throw;
    }
    return array;
}

void Array::publish(const Membership &membership) const {
    const std::filesystem::path link = link_of(membership.name);
    const bool is_new = number_in(read("size")) == 0;
    std::error_code failure;
    make_folder(system_->run_folder + "/arrays");
    replace_file(name_file(*system_, name_), fmt::format("IBTRS_MIRROR={}\n", membership.name));
    if (is_new) {
        make_folder(link.parent_path());
        std::filesystem::remove(link, failure);
        std::filesystem::create_symlink("../" + name_, link, failure);
    }
    if (failure && failure != std::errc::file_exists) {
        throw system_error(link, "made", failure.value());
    }
    write("array_size", membership.size_bytes >> 10);
    if (is_new) {
        ::ioctl(Descriptor(::open(link.c_str(), O_RDONLY | O_CLOEXEC)).get(), BLKRRPART);
        system_->write(folder_ + "/uevent", "change");
    }
}

void Array::stop(const std::string &mirror) const {
    int error = 0;
    // udev examines a disk for a moment whenever a writer has closed it.
    wait_for(std::chrono::seconds(2),
             [&] { return (error = system_->stop_layer(name_)) != EBUSY; });
    if (error == EBUSY) {
        throw Error(Failure::busy, "mirror " + mirror, "is in use",
                    "Unmount it, or end the programs that have it open.", error);
    }
    if (error != 0) {
        throw system_error("array " + name_, "stopped", error);
    }
    delete_file(name_file(*system_, name_));
}

/// Only while the array is frozen.
void Array::mark(const std::vector<ChunkRange> &ranges) const {
    constexpr std::size_t most_in_one_write = 4000;
    const std::string resync_start = read("md/resync_start").value_or("none");
    std::string text;
    for (const ChunkRange &range : ranges) {
        text += fmt::format("{}-{} ", range.first, range.last);
        if (text.size() > most_in_one_write || &range == &ranges.back()) {
            write("bitmap_set_bits", std::exchange(text, ""));
        }
    }
    // md now suspects the legs that it has, too.
    write("resync_start", resync_start);
}

int Array::free_slot() const {
    int slot = 0;
    while (Folder::open(fmt::format("{}/md/rd{}", folder_, slot))) {
        ++slot;
    }
    return slot;
}

void Array::attach(const std::string &disk, const Membership &membership) const {
    // md can let a write pass its own bit. If this leg alone got both, it alone knows of them.
    const auto marked = marked_chunks(node_of(disk), membership.count_chunks());
    const std::string entry = fmt::format("{}{}/", disk_prefix, disk);
    write("sync_action", "frozen");
    mark(marked);
    add_disk(disk, membership.size_bytes);
    // This makes it a disk that has been here before.
    write(entry + "state", "insync");
    write(entry + "slot", free_slot());
    thaw();
}

void Array::write_bitmap() const {
    write("bitmap_set_bits", "\n");
}

void Array::eject(const std::string &disk) const {
    const std::string entry = fmt::format("{}{}/", disk_prefix, disk);
    write("sync_action", "frozen");
    // md would count a disk that was half attached as a good one, and might find none left.
    if (read("md/" + entry + "slot") == "none" && read("md/" + entry + "state") == "in_sync") {
        write(entry + "slot", free_slot());
    }
    write(entry + "state", "faulty");
    write(entry + "state", "remove");
    thaw();
}

void Array::set_slots(std::size_t slots) const {
    write("sync_action", "frozen");
    write("raid_disks", slots);
    // Only a pass over them clears the bits that were kept for a leg that has gone.
    write("resync_start", 0);
    thaw();
}

void Array::make_room(const Membership &membership) const {
    write("sync_action", "frozen");
    write("raid_disks", membership.count_legs() + 1);
    mark({{0, membership.count_chunks() - 1}});
    thaw();
}

void Array::enlarge(const Membership &from, const Membership &to) const {
    const std::string resync_start = read("md/resync_start").value_or("none");
    write("sync_action", "frozen");
    for (const auto &[disk, standing] : state().disks) {
        write(fmt::format("{}{}/size", disk_prefix, disk), to.size_bytes >> 10);
    }
    write("component_size", to.size_bytes >> 10);
    // md takes the new chunks for marked, so no write would set their bits on the legs.
    mark({{from.count_chunks() - 1, to.count_chunks() - 1}});
    // Copying the new part would fill a thin leg. It is compared instead.
    write("resync_start", resync_start);
    thaw();
}

void Array::compare(const char *action, std::int64_t from_byte) const {
    write("sync_min", from_byte / sector_bytes);
    write("sync_action", action);
}

std::int64_t Array::mismatched_bytes() const {
    return number_in(read("md/mismatch_cnt")) * sector_bytes;
}

void Array::thaw() const {
    write("sync_action", "idle");
}

} // namespace ibtrs::mirror
