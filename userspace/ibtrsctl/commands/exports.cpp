// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/config.h"
#include "ibtrs/disks.h"
#include "ibtrs/files.h"
#include "ibtrs/text.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/selection.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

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

Lines export_table(const ExportList &list) {
    std::vector<Row> rows{
        heading({"EXPORT", "DEVICE", "ACCESS", "SIZE", "SESSIONS", "WWID", "ALLOW"})};
    for (const Export &exported : list.exports) {
        rows.push_back({exported.name, exported.device,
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

std::vector<std::string> given_networks(Context &context, const std::string &option) {
    return allow_list_of(context, context.arguments.all(option));
}

void confirm_export(Context &context, const std::string &name) {
    context.confirm(ExportList{{context.reader.export_named(name)}});
}

void run_export_add(Context &context) {
    constexpr Place place = Place::block_export;
    const Arguments &given = context.arguments;
    const AllowedKeys keys = given.has("--allow-key")
                                 ? parse_key_list(given.all("--allow-key"), "--allow-key")
                                 : std::nullopt;
    if (!keys && !given.has("--allow")) {
        throw Error(Failure::invalid, "the command line", "is wrong: --allow is required",
                    "Give it or --allow-key, as in: ibtrsctl export add --help");
    }
    ExportSpec spec{.name = checked_name(given.at("NAME"), "an export's name"),
                    .device =
                        checked_value(attribute(place, "device"), given.at("DEVICE"), "the device"),
                    .allow = given.has("--allow") ? given_networks(context, "--allow")
                                                  : std::vector<std::string>{"any"},
                    .access = given.value_of(place, "access").value_or("rw"),
                    .shared = given.has("--shared"),
                    .rtrs = given.has("--rtrs"),
                    .wwid = given.value_of(place, "wwid")};
    spec.takeover = given.value_of(place, "takeover").value_or(spec.takeover);
    spec.stall_timeout_s = given.number_of(place, "stall_timeout_s").value_or(spec.stall_timeout_s);
    spec.allow_keys = keys;
    spec.tcp = given.has("--tcp");
    spec.min_protect = given.value_of(place, "min_protect").value_or(spec.min_protect);
    if (keys || spec.min_protect == "encrypt") {
        ensure_host_key(context);
    }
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

std::vector<std::string> edited_allow_list(Context &context, const Export &exported) {
    const Arguments &given = context.arguments;
    auto allow = given.has("--allow") ? given_networks(context, "--allow")
                                      : parse_allow_list(exported.allow);
    if (given.has("--allow-add")) {
        std::ranges::move(given_networks(context, "--allow-add"), std::back_inserter(allow));
    }
    for (const std::string &entry :
         given.has("--allow-remove")
             ? parse_allow_list(given.all("--allow-remove"), context.system.resolve)
             : std::vector<std::string>{}) {
        if (std::erase(allow, entry) == 0) {
            throw Error(Failure::not_found, "export " + exported.name, "does not list " + entry,
                        fmt::format("It lists {}.", fmt::join(exported.allow, ", ")));
        }
    }
    return parse_allow_list(allow);
}

/// Taking the last key away leaves a list that allows nobody, and not an export that is open.
AllowedKeys edited_keys(const Arguments &given, const Export &exported) {
    const auto keys_of = [&](const std::string &option) {
        return parse_key_list(given.all(option), option);
    };
    AllowedKeys keys = given.has("--allow-key") ? keys_of("--allow-key") : exported.allow_keys;
    for (const std::string &key : keys_of("--allow-key-add").value_or(std::vector<std::string>{})) {
        (keys ? *keys : keys.emplace()).push_back(key);
    }
    for (const std::string &key :
         keys_of("--allow-key-remove").value_or(std::vector<std::string>{})) {
        if (!keys || std::erase(*keys, key) == 0) {
            throw Error(Failure::not_found, "export " + exported.name, "does not list key " + key,
                        "See those that it does: ibtrsctl export list " + exported.name);
        }
    }
    return parse_key_list({key_list_text(keys)}, "export " + exported.name);
}

Text cut_off_line(const CutOff &cut, bool dry_run) {
    const std::string who =
        fmt::format("{} ({})", cut.peer_hostname.value_or("a client"), cut.session);
    const std::string addresses = fmt::to_string(fmt::join(cut.addresses, ", "));
    if (cut.addresses.empty()) {
        return fmt::format("{} has no path now, and {} cut off unless its addresses are listed.",
                           who, dry_run ? "would be" : "is");
    }
    if (cut.loses_export) {
        return fmt::format("{} {}, at {}. Its I/O waits until it is allowed again.",
                           dry_run ? "Would cut off" : "Cut off", who, addresses);
    }
    return fmt::format("{} the paths from {} from {}, for all of that session's disks.",
                       dry_run ? "Would take" : "Took", addresses, who);
}

std::vector<CutOffReport> cut_off_by_change(Context &context, const Export &exported,
                                            const ExportSpec &wanted) {
    const auto sessions = context.reader.server_sessions();
    std::vector<CutOffReport> all;
    for (CutOff &cut : distrusted_by(wanted.allow_keys, wanted.min_protect, exported, sessions)) {
        all.push_back({std::move(cut)});
    }
    auto by_address = cut_off_by(wanted.allow, exported, sessions);
    if (!wanted.tcp) {
        std::ranges::move(cut_off_without_tcp(exported, sessions), std::back_inserter(by_address));
    }
    for (CutOff &cut : by_address) {
        if (std::ranges::count(all, cut.session, &CutOff::session) == 0) {
            all.push_back({std::move(cut)});
        }
    }
    return all;
}

/// Keys come before the addresses change and go after, so that it is never open meanwhile.
void change_access(Context &context, const ExportSpec &current, const ExportSpec &wanted) {
    if (wanted.allow_keys && wanted.allow_keys != current.allow_keys) {
        if (!current.allow_keys) {
            ensure_host_key(context);
        }
        context.control.set_allowed_keys(wanted.name, wanted.allow_keys);
    }
    if (context.arguments.has("--allow") || wanted.allow != current.allow) {
        context.control.set_allow_list(wanted.name, wanted.allow);
    }
    if (!wanted.allow_keys && current.allow_keys) {
        context.control.set_allowed_keys(wanted.name, std::nullopt);
    }
    if (wanted.tcp != current.tcp) {
        context.control.set_export_tcp(wanted.name, wanted.tcp);
    }
}

void run_export_set(Context &context) {
    static constexpr std::array edits{"--allow",     "--allow-add",     "--allow-remove",
                                      "--allow-key", "--allow-key-add", "--allow-key-remove",
                                      "--tcp",       "--no-tcp"};
    const Arguments &given = context.arguments;
    const Settings settings = given.optional_settings(Place::block_export);
    if (settings.empty() &&
        std::ranges::none_of(edits, [&](const char *name) { return given.has(name); })) {
        throw Error(Failure::invalid, "the command line", "changes nothing: --allow is missing",
                    "Give it, or another option of: ibtrsctl export set --help");
    }
    const bool dry_run = given.has("--dry-run");
    Export exported = context.reader.export_named(given.at("NAME"));
    ExportSpec wanted = spec_of(exported);
    wanted.allow = edited_allow_list(context, exported);
    wanted.allow_keys = edited_keys(given, exported);
    wanted.min_protect =
        given.value_of(Place::block_export, "min_protect").value_or(wanted.min_protect);
    if (given.has("--tcp") && given.has("--no-tcp")) {
        throw Error(Failure::invalid, "the command line", "has both --tcp and --no-tcp",
                    "Give one.");
    }
    wanted.tcp = (wanted.tcp || given.has("--tcp")) && !given.has("--no-tcp");

    ExportList report;
    report.cut_off = cut_off_by_change(context, exported, wanted);
    if (dry_run) {
        exported.allow = wanted.allow;
        exported.allow_keys = wanted.allow_keys;
        exported.tcp = wanted.tcp;
    } else {
        context.control.set_export(exported.name, settings);
        change_access(context, spec_of(exported), wanted);
        exported = context.reader.export_named(exported.name);
    }
    report.exports = {exported};
    context.show(report, [&](const ExportList &list) {
        Lines lines;
        if (dry_run) {
            lines.emplace_back(
                fmt::format("{} would allow {}.", exported.name, fmt::join(wanted.allow, ", ")));
        }
        for (const CutOff &cut : list.cut_off) {
            lines.push_back(cut_off_line(cut, dry_run));
        }
        return lines;
    });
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
    for (const Export &exported : context.reader.exports()) {
        try {
            context.control.reattach_export(exported.name);
        } catch (const Error &error) {
            context.warn(error.what());
        }
    }
    context.confirm(ExportList{context.reader.exports()});
}

void run_export_evict(Context &context) {
    context.control.evict(context.arguments.at("NAME"), context.arguments.at("CLIENT"));
    confirm_export(context, context.arguments.at("NAME"));
}

std::vector<ExportSpec> saved_exports(const Context &context) {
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
    for (const ExportSpec &spec : saved_exports(context)) {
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
    }
    try {
        std::ranges::move(saved_exports(context), std::back_inserter(specs));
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
    const char *devlinks = ::secure_getenv("DEVLINKS");
    const auto links = split(devlinks != nullptr ? devlinks : "");
    for (const ExportSpec &spec : known_exports(context)) {
        if (spec.access == "rw" &&
            is_disk_of(context.system, spec, *name, {links.begin(), links.end()})) {
            context.show(ExportOwner{spec.name},
                         [](const ExportOwner &owner) { return Lines{owner.export_name}; });
            return;
        }
    }
    throw Error(Failure::not_found, device, "belongs to no writable export",
                "See the exports: ibtrsctl export list");
}

void run_export_remove(Context &context) {
    context.control.remove_export(context.arguments.at("NAME"), context.arguments.force());
    context.confirm(Removal{"export", context.arguments.at("NAME")});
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
    constexpr Place place = Place::block_export;
    const Parameter name = positional("NAME", "The name that clients ask for.", Offer::exports);
    const auto networks = [](const char *option_name, const char *help) {
        return repeated(option(option_name, "LIST", help, Offer::hosts));
    };
    const Parameter allow = networks(
        "--allow", "Who may use it: networks, addresses and host names joined by commas, or any.");
    const auto keys = [](const char *option_name, const char *help) {
        return repeated(option(option_name, "KEY", help));
    };
    const Parameter allow_key =
        keys("--allow-key", "The public keys that may use it, from an address that may.");
    const Parameter min_protect = option_for(attribute(place, "min_protect"));
    const Parameter tcp = flag("--tcp", "Offer it over TCP too, to the same addresses and keys.");
    const Parameter takeover = option_for(attribute(place, "takeover"));
    const Parameter stall_timeout = option_for(attribute(place, "stall_timeout_s"));
    Commands all{
        {.name = "export add",
         .summary = "Export a block device.",
         .description =
             "Loads the server's modules if need be. A writable export claims its "
             "device, which therefore must not be mounted. A name like /dev/sdb, which "
             "may be another disk after a reboot, is replaced by its link in /dev/disk/by-id. "
             "It needs --allow, --allow-key or both.",
         .parameters = {required(positional("NAME", name.help)),
                        required(positional("DEVICE", "The block device.", Offer::files)), allow,
                        allow_key, min_protect, option_for(attribute(place, "access")),
                        flag("--shared", "Let several sessions write at once."),
                        option("--wwid", "ID",
                               "An id that proves to clients that this is the same disk after a "
                               "reboot, in place of the disk's own."),
                        flag("--rtrs", "Admit mainline RNBD clients too."), takeover, stall_timeout,
                        option_for(attribute(Place::block_server_parameters, "port")), tcp,
                        option_for(attribute(Place::block_server_parameters, "tcp_port"))},
         .example = "vol0 /dev/nvme0n1 --allow 192.0.2.0/24,198.51.100.0/24",
         .kind = "export_list",
         .run = run_export_add},
        {.name = "export list",
         .summary = "List the exports, or one.",
         .description = "SESSIONS counts those that have the export open. Lines below the table "
                        "name them, and any fault.",
         .parameters = {name},
         .example = "",
         .kind = "export_list",
         .run = run_export_list},
        {.name = "export set",
         .summary = "Change who may use an export, or its settings.",
         .description = "--allow and --allow-key replace a whole list, and --allow-key none stops "
                        "asking for keys. A change takes effect at once, and the "
                        "command names whoever it cuts off. Their I/O waits, and carries on if "
                        "they are allowed again before anybody else has written.",
         .parameters = {required(name), allow,
                        networks("--allow-add", "Entries to add to the list."),
                        networks("--allow-remove", "Entries to take from it."), allow_key,
                        keys("--allow-key-add", "Keys to add to the list."),
                        keys("--allow-key-remove",
                             "Keys to revoke. Without its last, it allows nobody."),
                        min_protect, tcp, flag("--no-tcp", "Stop offering it over TCP."), takeover,
                        stall_timeout, flag("--dry-run", "Only say whom it would cut off.")},
         .example = "vol0 --allow-add 192.0.2.7",
         .kind = "export_list",
         .run = run_export_set}};
    std::ranges::move(export_upkeep_commands(name), std::back_inserter(all));
    return all;
}

} // namespace ibtrsctl
