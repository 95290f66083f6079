// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/config.h"
#include "ibtrs/disks.h"
#include "ibtrs/files.h"
#include "ibtrs/text.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/export_options.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

namespace ibtrsctl {
namespace {

std::string users_of(const Export &exported) {
    std::vector<std::string> users;
    for (const ExportUser &user : exported.sessions) {
        users.push_back(fmt::format("{} ({}, {})", user.peer_hostname.value_or("?"), user.session,
                                    user.access));
    }
    if (exported.holder_is_away()) {
        users.push_back(*exported.holder + " (away)");
    }
    return fmt::to_string(fmt::join(users, ", "));
}

Lines limit_lines(const Export &exported) {
    Lines lines;
    if (exported.max_iops > 0) {
        lines.emplace_back(
            fmt::format("{} is limited to {} IOPS", exported.name, *exported.max_iops));
    }
    if (exported.max_bandwidth > 0) {
        lines.emplace_back(fmt::format("{} is limited to {}/s", exported.name,
                                       format_bytes(static_cast<double>(*exported.max_bandwidth))));
    }
    for (const Registrant &one : exported.registrants) {
        lines.emplace_back(
            fmt::format("{} has the reservation key {}, of {}{}", exported.name, one.key,
                        one.peer_hostname.value_or("a host that is away"),
                        one.holds ? ", which holds it " + exported.reservation.value_or("") : ""));
    }
    return lines;
}

Lines export_table(const ExportList &list) {
    std::vector<Row> rows{
        heading({"EXPORT", "DEVICE", "ACCESS", "SIZE", "SESSIONS", "WWID", "ALLOW"})};
    for (const Export &exported : list.exports) {
        rows.push_back({exported.name, exported.file.value_or(exported.device),
                        exported.access + (exported.shared ? ",shared" : ""),
                        format_bytes(static_cast<double>(exported.size_bytes)),
                        std::to_string(exported.sessions.size()), exported.wwid,
                        fmt::to_string(fmt::join(exported.allow, ","))});
    }
    Lines lines = aligned(rows, 3, 5);
    for (const Export &exported : list.exports) {
        for (const std::string &key : exported.allow_keys.value_or(std::vector<std::string>{})) {
            lines.emplace_back(fmt::format("{} allows key {}", exported.name, key));
        }
        if (exported.allow_keys && exported.allow_keys->empty()) {
            lines.emplace_back(exported.name + " asks for a key, and allows none");
        }
        if (exported.tcp == true) {
            lines.emplace_back(exported.name + " is offered over TCP too");
        }
        if (exported.min_protect.value_or("none") != "none") {
            lines.emplace_back(
                fmt::format("{} needs --protect {}", exported.name, *exported.min_protect));
        }
        append(lines, limit_lines(exported));
        if (const std::string users = users_of(exported); !users.empty()) {
            lines.emplace_back(fmt::format("{} is held by {}", exported.name, users));
        }
        if (exported.reason) {
            lines.push_back(exported.name + " is " + state_text(exported.state.value_or("")) +
                            ": " + *exported.reason);
        }
    }
    return lines;
}

void confirm_export(Context &context, const std::string &name) {
    context.confirm(ExportList{{context.reader.export_named(name)}});
}

/// A file may be named from the working folder.
std::string given_device(const Context &context) {
    std::filesystem::path device = context.arguments.at("DEVICE");
    if (device.is_relative() && is_regular_file(context.system, device)) {
        device = std::filesystem::canonical(std::filesystem::absolute(device).parent_path()) /
                 device.filename();
    }
    return checked_value(attribute(Place::block_export, "device"), device.string(), "the device");
}

void run_export_add(Context &context) {
    const Arguments &given = context.arguments;
    require_allowed(given, "export add");
    ExportSpec spec{.name = checked_name(given.at("NAME"), "an export's name"),
                    .device = given_device(context),
                    .allow = {"any"},
                    .wwid = given.value_of(Place::block_export, "wwid")};
    if (is_volume(context.system, spec.name)) {
        throw name_of_volume(spec.name);
    }
    given_rules(context)(spec);
    // A mainline client may ask for the device by the very path that was given.
    if (context.system.lasting_path && !spec.rtrs) {
        spec.device = context.system.lasting_path(spec.device);
    }
    context.control.start_server(given.number_of(Place::block_server_parameters, "port"),
                                 given.number_of(Place::block_server_parameters, "tcp_port"));
    context.control.add_export(spec);
    if (const auto twins =
            wwid_twins(context.reader.export_named(spec.name), context.reader.exports());
        !twins.empty()) {
        context.warn(
            fmt::format("export {} has the same wwid as {}, so clients would take one disk "
                        "for the other. Give each a --wwid of its own.",
                        spec.name, fmt::join(twins, ", ")));
    }
    confirm_export(context, spec.name);
}

void run_export_list(Context &context) {
    const auto name = context.arguments.find("NAME");
    Reader &reader = context.reader;
    context.show(ExportList{name ? std::vector{reader.export_named(*name)} : reader.exports()},
                 export_table);
}

void run_export_rescan(Context &context) {
    if (const auto name = context.arguments.find("NAME")) {
        context.control.rescan_export(*name, context.arguments.force());
        confirm_export(context, *name);
        return;
    }
    if (context.arguments.has("--force")) {
        throw Error(Failure::invalid, "--force", "needs the name of an export",
                    "See those that are missing: ibtrsctl export list");
    }
    for (const std::string &name : context.reader.missing_exports()) {
        try {
            context.control.reattach_export(name);
        } catch (const Error &error) {
            context.warn(error.what());
        }
    }
    if (context.json()) {
        context.confirm(ExportList{context.reader.exports()});
    }
}

void run_export_evict(Context &context) {
    context.control.evict(context.arguments.at("NAME"), context.arguments.at("CLIENT"));
    confirm_export(context, context.arguments.at("NAME"));
}

std::vector<ExportSpec> exports_in_file(const Context &context) {
    const std::string file =
        context.arguments.find("--config").value_or(context.system.config_file);
    try {
        return exported_disks(read_file(file, max_config_bytes + 1), file);
    } catch (const Error &error) {
        if (error.failure != Failure::not_found) {
            throw;
        }
        return {};
    }
}

void run_export_saved(Context &context) {
    SavedDisks report;
    for (const ExportSpec &spec : exports_in_file(context)) {
        if (spec.access == "rw") {
            report.exports.push_back({spec.name, spec.device, spec.disk_id});
        }
    }
    context.show(report, [](const SavedDisks &disks) {
        Lines lines;
        for (const SavedDisk &disk : disks.exports) {
            lines.emplace_back(
                fmt::format("{} {} {}", disk.name, disk.device, disk.disk_id.value_or("-")));
        }
        return lines;
    });
}

/// udev runs this early in the boot, so it asks no name server, and a broken file must not stop it.
std::vector<ExportSpec> known_exports(Context &context) {
    std::vector<ExportSpec> specs;
    for (const Export &exported : context.reader.exports()) {
        specs.push_back(spec_of(exported));
        // The name that it was exported by may lead to another disk by now.
        if (exported.disk) {
            specs.back().device = node_of(*exported.disk);
        }
        // A loop device that was made for an export is nobody else's, and may be writable.
        if (exported.file) {
            specs.back().access = "rw";
        }
    }
    try {
        std::ranges::move(exports_in_file(context), std::back_inserter(specs));
    } catch (const Error &error) {
        context.warn(error.what());
    }
    return specs;
}

void run_export_owner(Context &context) {
    const std::string &device = context.arguments.at("DEVICE");
    const auto name = disk_at(context.system, device);
    if (!name) {
        throw Error(Failure::not_found, device, "is no block device", "See the disks: lsblk");
    }
    const auto name_owner = [&](const std::string &export_name) {
        context.show(ExportOwner{export_name},
                     [](const ExportOwner &owner) { return Lines{owner.export_name}; });
    };
    // Even a snapshot, which would show its origin's signatures a second time.
    if (const auto volume = volume_on(context.system, *name)) {
        name_owner(*volume);
        return;
    }
    const char *devlinks = ::secure_getenv("DEVLINKS");
    const auto links = split(devlinks != nullptr ? devlinks : "");
    for (const ExportSpec &spec : known_exports(context)) {
        if (spec.access == "rw" &&
            is_disk_of(context.system, spec, *name, {links.begin(), links.end()})) {
            name_owner(spec.name);
            return;
        }
    }
    throw Error(Failure::not_found, device, "belongs to no writable export",
                "See the exports: ibtrsctl export list");
}

void run_export_remove(Context &context) {
    const std::string &name = context.arguments.at("NAME");
    context.control.remove_export(name, context.arguments.force());
    if (is_volume(context.system, name)) {
        context.warn(
            fmt::format("volume {0} keeps its data, and the next boot exports it again. To "
                        "delete it: ibtrsctl volume remove {0}",
                        name));
    }
    context.confirm(Removal{"export", name});
}

Commands export_upkeep_commands(const Parameter &name) {
    const Parameter config =
        option("--config", "FILE", "In place of /etc/ibtrs/config.json.", Offer::files);
    return {
        {.name = "export rescan",
         .summary = "Find a missing disk again, or accept a changed one.",
         .description = "Without a name, it only looks for the disks of missing exports, as udev "
                        "has it do. With one, that export's state also forgets a shrinking, a "
                        "refused operation, past errors, a takeover and a damaged record.",
         .parameters = {name, flag("--force", "Vouch that a disk with no id is the missing one.")},
         .example = "vol0",
         .kind = "export_list",
         .run = run_export_rescan},
        {.name = "export evict",
         .summary = "Fence a client of an export.",
         .description =
             "Its disk fails, and the export is free for another writer. It returns only "
             "when the client's writes have ended. To keep the host from mapping it "
             "again, take it off the allow-list too.",
         .parameters = {required(name),
                        required(positional("CLIENT", "Its host name, address or session."))},
         .example = "vol0 192.0.2.7",
         .kind = "export_list",
         .run = run_export_evict},
        {.name = "export owner",
         .summary = "Name the writable export that a disk belongs to.",
         .description = "It may be running or only saved, and a partition belongs to its disk's. "
                        "udev asks this, to keep md, LVM, LUKS and multipath off the disk.",
         .parameters = {required(positional("DEVICE", "The block device.", Offer::files)), config},
         .example = "/dev/nvme0n1p1",
         .kind = "export_owner",
         .run = run_export_owner},
        {.name = "export saved",
         .summary = "List the disks of the saved writable exports.",
         .description =
             "Each line has the export, its device and its disk_id. The initramfs holds "
             "this list, so that udev leaves those disks alone from the start of a boot.",
         .parameters = {config},
         .example = "",
         .kind = "saved_disks",
         .run = run_export_saved},
        {.name = "export remove",
         .summary = "Remove an export.",
         .description = "Refuses while a client has the export open. With --force it does not wait "
                        "for a disk that hangs, which then stays claimed until it answers.",
         .parameters = {required(name), flag("--force", "Even so. The clients' I/O fails.")},
         .example = "vol0",
         .kind = "removal",
         .run = run_export_remove}};
}

} // namespace

Commands export_commands() {
    const Parameter name = export_parameter();
    Commands all{
        {.name = "export add",
         .summary = "Export a block device, or a file.",
         .description =
             "Loads the server's modules if need be. A writable export claims its "
             "device, which therefore must not be mounted. A name like /dev/sdb, which "
             "may be another disk after a reboot, is replaced by its link in /dev/disk/by-id. "
             "A regular file gets a loop device with direct I/O. "
             "It needs --allow, --allow-key or both.",
         .parameters = with_rules(
             {required(positional("NAME", name.help)),
              required(positional("DEVICE", "The block device, or a regular file.", Offer::files))},
             {option("--wwid", "ID",
                     "An id that proves to clients that this is the same disk after a "
                     "reboot, in place of the disk's own."),
              option_for(attribute(Place::block_server_parameters, "port")),
              option_for(attribute(Place::block_server_parameters, "tcp_port"))}),
         .example = "vol0 /dev/nvme0n1 --allow 192.0.2.0/24,198.51.100.0/24",
         .kind = "export_list",
         .run = run_export_add},
        {.name = "export list",
         .summary = "List the exports, or one.",
         .description = "SESSIONS counts those that have the export open. Lines below the table "
                        "name them, and any limit, reservation or fault.",
         .parameters = {name},
         .example = "",
         .kind = "export_list",
         .run = run_export_list},
        export_set_command()};
    std::ranges::move(export_upkeep_commands(name), std::back_inserter(all));
    return all;
}

} // namespace ibtrsctl
