// SPDX-License-Identifier: GPL-2.0
#include "disks.h"

#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "layout.h"
#include "refusals.h"
#include "votes.h"

#include <fmt/format.h>

#include <array>

namespace ibtrs::mirror {
namespace {

constexpr std::array<std::string_view, 4> role_names{"none", "detached", "attached", "sole"};

bool is_wanted(const std::string &wwid, const std::string &name, const Membership &membership,
               const std::vector<std::string> &names) {
    return membership.find(wwid) != nullptr || std::ranges::count(names, name) > 0;
}

} // namespace

std::optional<Disk> DiskFinder::read(const std::string &kernel_name) const {
    const auto device = Reader(system_.root).find_device(kernel_name);
    const auto folder =
        device ? Folder::open(system_.root + layout::device(*device)) : std::nullopt;
    if (!device || !folder || !device->wwid || device->access != "rw") {
        return std::nullopt;
    }
    const std::string text = folder->read("leg").value_or("none");
    const auto words = split(text);
    if (words.size() < 2) {
        return Disk{*device};
    }
    if (words[1] != mirror_) {
        return std::nullopt;
    }
    return Disk{*device,
                static_cast<Role>(std::ranges::find(role_names, words[0]) - role_names.begin())};
}

void DiskFinder::search(const Membership &membership, const std::vector<std::string> &names) {
    const auto block = Folder::open(system_.root + "/block");
    for (const std::string &name : block ? block->subfolders() : std::vector<std::string>{}) {
        const auto folder =
            name.starts_with("ibnbd") ? block->child(name + "/ibnbd") : std::nullopt;
        const auto text = [&](const char *file) { return folder->read(file).value_or(""); };
        if (folder &&
            (text("leg").ends_with(" " + mirror_) ||
             is_wanted(text("wwid"), text("session") + "/" + text("export"), membership, names))) {
            found_.insert(name);
        }
    }
}

Disks DiskFinder::find(const Membership &membership, const std::vector<std::string> &names) {
    Disks disks;
    const auto read_all = [&] {
        disks.clear();
        std::erase_if(found_, [&](const std::string &name) {
            const auto disk = read(name);
            const std::string wwid = disk ? disk->device.wwid.value_or("") : "";
            if (!disk || (disk->role == Role::none &&
                          !is_wanted(wwid, name_of(disk->device), membership, names))) {
                return true;
            }
            // Of two that claim one wwid, the one that is in use stays the member.
            if (!disks.contains(wwid) || disk->role > disks.at(wwid).role) {
                disks.insert_or_assign(wwid, *disk);
            }
            return false;
        });
    };
    const auto is_missing = [&](const Member &member) { return !disks.contains(member.wwid); };
    read_all();
    if (!names.empty() || std::ranges::any_of(membership.members, is_missing)) {
        search(membership, names);
        read_all();
    }
    return disks;
}

void DiskFinder::set_role(Disk &disk, Role role) const {
    if (disk.role == role) {
        return;
    }
    const std::string text = fmt::format("{} {}", role_names.at(static_cast<std::size_t>(role)),
                                         role == Role::none ? "" : mirror_);
    if (const int error =
            system_.write(system_.root + layout::device(disk.device) + "/leg", text)) {
        throw explain_refusal("device " + disk.device.name, "leg",
                              read_refusal(system_.root, error));
    }
    disk.role = role;
}

} // namespace ibtrs::mirror
