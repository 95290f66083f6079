// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"
#include "ibtrsctl/selection.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

namespace ibtrsctl {
namespace {

Lines device_table(const DeviceList &list) {
    std::vector<Row> rows{
        heading({"DEVICE", "SESSION", "EXPORT", "ACCESS", "SIZE", "TIMEOUT", "STATE"})};
    for (const Device &device : list.devices) {
        const std::int64_t timeout = device.no_path_timeout_s;
        rows.push_back({device.node, device.session, device.export_name, device.access,
                        format_bytes(static_cast<double>(device.size_bytes)),
                        timeout < 0 ? "never" : fmt::format("{} s", timeout),
                        state_text(device.state) + (device.reason ? ": " + *device.reason : "")});
    }
    return aligned(rows, 4, 6);
}

/// A map that gives no path asks the server of the session that exists.
Discovery discover_for(Context &context, const MapSpec &spec) {
    DiscoverSpec wish{spec.paths,      spec.port,    spec.tos,
                      spec.server_key, spec.protect, spec.tcp_port};
    if (spec.protocol == "rtrs") {
        throw Error(Failure::invalid, "--all-paths", "does not work with protocol rtrs",
                    "Give each --path.");
    }
    if (spec.paths.empty() || context.reader.find_client_session(spec.session)) {
        const ClientSession session = context.reader.client_session(spec.session);
        wish = {
            {}, session.port, session.tos, session.server_key, session.protect, session.tcp_port};
        for (const ClientPath &path : session.paths) {
            wish.paths.push_back(parse_path(path.spec));
        }
    }
    return context.control.discover(wish);
}

void run_map(Context &context) {
    const Arguments &given = context.arguments;
    const MapSpec spec{.session = given.at("SESSION"),
                       .export_name = given.at("EXPORT"),
                       .paths = given.paths(context.system.resolve),
                       .access = given.value_of(Place::block_device, "access").value_or("rw"),
                       .port = given.number_of(Place::client_session, "port"),
                       .protocol = given.value_of(Place::client_session, "protocol"),
                       .tos = given.number_of(Place::client_session, "tos"),
                       .poll_queues = given.number_of(Place::client_session, "poll_queues"),
                       .take_over = given.has("--force"),
                       .server_key = given.value_of(Place::client_session, "server_key"),
                       .protect = given.value_of(Place::client_session, "protect"),
                       .tcp_port = given.number_of(Place::client_session, "tcp_port")};
    warn_of_foreign_sources(context, spec.paths);
    if (spec.server_key) {
        ensure_host_key(context);
    }
    const Discovery found = given.has("--all-paths") ? discover_for(context, spec) : Discovery{};
    const Device device = context.control.map(spec);
    if (given.has("--all-paths")) {
        for (const std::string &path : context.control.add_working_paths(device, found)) {
            context.warn("left out the path to " + path);
        }
    }
    context.show(DeviceList{{device}},
                 [](const DeviceList &list) { return Lines{list.devices.front().node}; });
}

Lines discovery_table(const Discovery &found) {
    if (found.exports.empty()) {
        return {Text("The server has no export that this host may open.")};
    }
    std::vector<Row> rows{heading({"EXPORT", "ACCESS", "SIZE", "HOLDER"})};
    for (const DiscoveredExport &exported : found.exports) {
        rows.push_back(
            {exported.name,
             exported.access + (exported.shared ? ",shared" : "") + (exported.tcp ? ",tcp" : ""),
             format_bytes(static_cast<double>(exported.size_bytes)), exported.holder});
    }
    Lines lines = aligned(rows, 2, 3);
    lines.emplace_back(fmt::format("The server is at {}.", fmt::join(found.addresses, ", ")));
    return lines;
}

void run_discover(Context &context) {
    constexpr Place place = Place::client_session;
    const Arguments &given = context.arguments;
    const DiscoverSpec spec{{parse_path(given.at("ADDRESS"), context.system.resolve)},
                            given.number_of(place, "port"),
                            given.number_of(place, "tos"),
                            given.value_of(place, "server_key"),
                            given.value_of(place, "protect"),
                            given.number_of(place, "tcp_port")};
    if (spec.server_key) {
        ensure_host_key(context);
    }
    context.show(DiscoveryReport{context.control.discover(spec)}, discovery_table);
}

void run_unmap(Context &context) {
    const Device device = context.reader.device(context.arguments.at("DEVICE"));
    context.control.unmap(device, context.arguments.force());
    context.confirm(Removal{"device", device.name});
}

void run_device_list(Context &context) {
    const auto name = context.arguments.find("DEVICE");
    Reader &reader = context.reader;
    context.show(DeviceList{name ? std::vector{reader.device(*name)} : reader.devices()},
                 device_table);
}

void run_device_set(Context &context) {
    const Settings settings = context.arguments.settings(Place::block_device);
    const Device device = context.reader.device(context.arguments.at("DEVICE"));
    context.control.set_device(device, settings);
    context.confirm(DeviceList{{context.reader.device(device.name)}});
}

void run_device_revive(Context &context) {
    const Device device = context.reader.device(context.arguments.at("DEVICE"));
    context.control.revive(device, context.arguments.force());
    context.confirm(DeviceList{{context.reader.device(device.name)}});
}

Parameter session_option(std::string_view key) {
    return option_for(attribute(Place::client_session, key));
}

} // namespace

Commands device_commands() {
    return {
        {.name = "discover",
         .summary = "List the exports of a server that this host may open.",
         .description = "Loads the client's modules if need be. Exports that ask for a key show "
                        "only with --server-key. It also gives the server's addresses.",
         .parameters = {required(positional("ADDRESS", "[SOURCE,]DESTINATION, as for --path.",
                                            Offer::hosts)),
                        session_option("port"), session_option("tos"), session_option("tcp_port"),
                        session_option("server_key"), session_option("protect")},
         .example = "192.0.2.1",
         .kind = "discovery",
         .run = run_discover},
        {.name = "map",
         .summary = "Map a server's export, and print the new device.",
         .description = "Loads the client's modules if need be. A new session needs one "
                        "working path, and its others keep trying. Further exports can share "
                        "the session, which closes with its last disk. If another host holds the "
                        "export and is away, it waits for that host's lease to end.",
         .parameters =
             {required(positional("SESSION", "The session to open or to share.", Offer::sessions)),
              required(positional("EXPORT", "The server's name for the disk.")),
              repeated(option("--path", "PATH",
                              "[SOURCE,]DESTINATION, as addresses or host names. "
                              "Needed for a new session.",
                              Offer::hosts)),
              option_for(attribute(Place::block_device, "access")), session_option("port"),
              session_option("protocol"), session_option("tos"), session_option("poll_queues"),
              session_option("tcp_port"), session_option("server_key"), session_option("protect"),
              flag("--all-paths", "Also try each other address of the server, in the first "
                                  "path's family, and keep the paths that work."),
              flag("--force",
                   "Take the export from any other writer at once. That one's disk fails.")},
         .example = "store vol0 --path 192.0.2.1 --path 198.51.100.1",
         .kind = "device_list",
         .run = run_map},
        {.name = "unmap",
         .summary = "Remove a mapped disk.",
         .description =
             "Refuses if the disk stays open for a second, which lets udev finish with it.",
         .parameters = {required(device_parameter()),
                        flag("--force", "Even so. Its users' I/O fails.")},
         .example = "/dev/ibnbd0",
         .kind = "removal",
         .run = run_unmap},
        {.name = "device list",
         .summary = "List the mapped disks, or one.",
         .description = "TIMEOUT is how long I/O waits when there is no path.",
         .parameters = {device_parameter()},
         .example = "",
         .kind = "device_list",
         .run = run_device_list},
        {.name = "device set",
         .summary = "Change the settings of a mapped disk.",
         .description = "They last until the disk is unmapped.",
         .parameters = with_settings(required(device_parameter()), Place::block_device),
         .example = "store/vol0 --no-path-timeout-s 30",
         .kind = "device_list",
         .run = run_device_set},
        {.name = "device revive",
         .summary = "Let a failed disk run again, in place.",
         .description = "Without --force, it only says what may have been lost. With it, the "
                        "disk carries on in spite of that one cause. A disk whose block size "
                        "or wwid has changed must be mapped again.",
         .parameters = {required(device_parameter()),
                        flag("--force", "Accept what may have been lost.")},
         .example = "store/vol0 --force",
         .kind = "device_list",
         .run = run_device_revive}};
}

} // namespace ibtrsctl
