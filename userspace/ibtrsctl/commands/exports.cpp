// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

namespace ibtrsctl {
namespace {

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
    return aligned(rows, 3, 5);
}

std::vector<std::string> given_allow_list(const Context &context) {
    return parse_allow_list(context.arguments.all("--allow"), context.system.resolve);
}

void confirm_export(Context &context, const std::string &name) {
    context.confirm(ExportList{{context.reader.export_named(name)}});
}

void run_export_add(Context &context) {
    constexpr Place place = Place::block_export;
    const Arguments &given = context.arguments;
    ExportSpec spec{.name = checked_name(given.at("NAME"), "an export's name"),
                    .device =
                        checked_value(attribute(place, "device"), given.at("DEVICE"), "the device"),
                    .allow = given_allow_list(context),
                    .access = given.value_of(place, "access").value_or("rw"),
                    .shared = given.has("--shared"),
                    .rtrs = given.has("--rtrs"),
                    .wwid = given.value_of(place, "wwid")};
    // A mainline client may ask for the device by the very path that was given.
    if (context.system.lasting_path && !spec.rtrs) {
        spec.device = context.system.lasting_path(spec.device);
    }
    context.control.start_server(given.number_of(Place::block_server_parameters, "port"));
    context.control.add_export(spec);
    confirm_export(context, spec.name);
}

void run_export_list(Context &context) {
    const auto name = context.arguments.find("NAME");
    Reader &reader = context.reader;
    context.show(ExportList{name ? std::vector{reader.export_named(*name)} : reader.exports()},
                 export_table);
}

void run_export_set(Context &context) {
    context.control.set_allow_list(context.arguments.at("NAME"), given_allow_list(context));
    confirm_export(context, context.arguments.at("NAME"));
}

void run_export_rescan(Context &context) {
    context.control.rescan_export(context.arguments.at("NAME"));
    confirm_export(context, context.arguments.at("NAME"));
}

void run_export_remove(Context &context) {
    context.control.remove_export(context.arguments.at("NAME"), context.arguments.force());
    context.confirm(Removal{"export", context.arguments.at("NAME")});
}

} // namespace

Commands export_commands() {
    constexpr Place place = Place::block_export;
    const Parameter name = positional("NAME", "The name that clients ask for.", Offer::exports);
    const Parameter allow = required(repeated(
        option("--allow", "LIST",
               "Who may use it: networks, addresses and host names joined by commas, or any.",
               Offer::hosts)));
    return {
        {.name = "export add",
         .summary = "Export a block device.",
         .description =
             "Loads the server's modules if need be. A writable export claims its "
             "device, which therefore must not be mounted. A name like /dev/sdb, which "
             "may be another disk after a reboot, is replaced by its link in /dev/disk/by-id.",
         .parameters = {required(positional("NAME", name.help)),
                        required(positional("DEVICE", "The block device.", Offer::files)), allow,
                        option_for(attribute(place, "access")),
                        flag("--shared", "Let several sessions write at once."),
                        option("--wwid", "ID",
                               "An id that proves to clients that this is the same disk after a "
                               "reboot, in place of the disk's own."),
                        flag("--rtrs", "Admit mainline RNBD clients too."),
                        option_for(attribute(Place::block_server_parameters, "port"))},
         .example = "vol0 /dev/nvme0n1 --allow 192.0.2.0/24,198.51.100.0/24",
         .kind = "export_list",
         .run = run_export_add},
        {.name = "export list",
         .summary = "List the exports, or one.",
         .description = "SESSIONS counts those that have the export open.",
         .parameters = {name},
         .example = "",
         .kind = "export_list",
         .run = run_export_list},
        {.name = "export set",
         .summary = "Replace an export's allow-list.",
         .description = "It takes effect at once, also for clients that have the export open.",
         .parameters = {required(name), allow},
         .example = "vol0 --allow 192.0.2.7",
         .kind = "export_list",
         .run = run_export_set},
        {.name = "export rescan",
         .summary = "Tell clients an export's new size.",
         .description = "Run it after the exported device has grown or shrunk.",
         .parameters = {required(name)},
         .example = "vol0",
         .kind = "export_list",
         .run = run_export_rescan},
        {.name = "export remove",
         .summary = "Remove an export.",
         .description = "Refuses while a client has the export open.",
         .parameters = {required(name), flag("--force", "Even so. The clients' I/O fails.")},
         .example = "vol0",
         .kind = "removal",
         .run = run_export_remove}};
}

} // namespace ibtrsctl
