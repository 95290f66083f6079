// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"
#include "ibtrsctl/selection.h"
#include "ibtrsctl/units.h"

namespace ibtrsctl {
namespace {

Lines path_table(const PathList &paths) {
    std::vector<Row> rows{
        heading({"SESSION", "SIDE", "PATH", "STATE", "SOURCE", "ADAPTER", "RTT", "LAST FAILURE"})};
    for (const ClientPath &path : paths.client) {
        const std::string state = path.connected() && path.shunned() ? *path.standby : path.phase;
        rows.push_back({path.session, "client", path.name, state_text(state), path.source,
                        format_adapter(path), format_duration(path.rtt_us), path.last_failure});
    }
    for (const ServerPath &path : paths.server) {
        rows.push_back({path.session, "server", path.name, state_text(path.state), path.source,
                        format_adapter(path), "-", "-"});
    }
    return aligned(rows);
}

ClientPath selected_client_path(Context &context) {
    const ClientSession session = selected_client_session(context);
    return select_path(session.paths, session.name, context.arguments.at("PATH"),
                       context.system.resolve);
}

/// The change is made, so a session that has closed since is no failure.
void confirm_paths(Context &context, Side side, const std::string &session) {
    PathList paths;
    if (side == Side::client) {
        paths.client = context.reader.find_client_session(session).value_or(ClientSession{}).paths;
    } else {
        paths.server = context.reader.find_server_session(session).value_or(ServerSession{}).paths;
    }
    context.confirm(paths);
}

void run_path_list(Context &context) {
    context.show(selected_paths(context), path_table);
}

void run_path_add(Context &context) {
    const PathSpec path = parse_path(context.arguments.at("PATH"), context.system.resolve);
    const std::string session = selected_client_session(context).name;
    warn_of_foreign_sources(context, {path});
    context.control.add_path(session, path);
    confirm_paths(context, Side::client, session);
}

void run_path_set(Context &context) {
    const ClientPath path = selected_client_path(context);
    context.control.set_path_priority(
        path, context.arguments.number_of(Place::client_path, "priority").value_or(0));
    confirm_paths(context, Side::client, path.session);
}

void run_path_remove(Context &context) {
    const ClientPath path = selected_client_path(context);
    context.control.remove_path(path, context.arguments.force());
    context.confirm(Removal{"path", path.name});
}

void run_path_disconnect(Context &context) {
    const PathList found = selected_paths(context);
    const Side side = found.client.empty() ? Side::server : Side::client;
    const Path &path = found.client.empty() ? static_cast<const Path &>(found.server.front())
                                            : found.client.front();
    context.control.disconnect_path(side, path, context.arguments.force());
    confirm_paths(context, side, path.session);
}

void run_path_reconnect(Context &context) {
    const ClientPath path = selected_client_path(context);
    context.control.reconnect_path(path);
    confirm_paths(context, Side::client, path.session);
}

} // namespace

Commands path_commands() {
    const Parameter session = required(session_parameter());
    const Parameter path = required(path_parameter());
    const Parameter force = flag("--force", "Even if it is the session's last working path.");
    return {{.name = "path list",
             .summary = "List the paths of all sessions, or of one.",
             .description = "A path's last failure stays in view after it has recovered. One that "
                            "is connected but on standby for a fault shows as flapping or lossy.",
             .parameters = {session_parameter()},
             .example = "store",
             .kind = "path_list",
             .run = run_path_list},
            {.name = "path add",
             .summary = "Add a path to a session.",
             .description = "Runs on the client. The path connects in the background.",
             .parameters = {session, required(positional("PATH",
                                                         "[SOURCE,]DESTINATION, as addresses or "
                                                         "host names. Put tcp: before it for TCP.",
                                                         Offer::hosts))},
             .example = "store 198.51.100.2,198.51.100.1",
             .kind = "path_list",
             .run = run_path_add},
            {.name = "path set",
             .summary = "Change a path's priority.",
             .description = "Runs on the client. I/O moves at once.",
             .parameters = {session, path,
                            required(option_for(attribute(Place::client_path, "priority")))},
             .example = "store 198.51.100.1 --priority 30",
             .kind = "path_list",
             .run = run_path_set},
            {.name = "path remove",
             .summary = "Remove a path from a session.",
             .description = "Runs on the client. Requests on the path move to the others.",
             .parameters = {session, path, force},
             .example = "store 198.51.100.1",
             .kind = "removal",
             .run = run_path_remove},
            {.name = "path disconnect",
             .summary = "Take a path down.",
             .description = "On the client, the path stays down until it is told to reconnect. On "
                            "the server it is closed, and its client may come back.",
             .parameters = {session, path, force},
             .example = "store 198.51.100.1",
             .kind = "path_list",
             .run = run_path_disconnect},
            {.name = "path reconnect",
             .summary = "Connect a path anew.",
             .description = "Runs on the client, and returns at once.",
             .parameters = {session, path},
             .example = "store 198.51.100.1",
             .kind = "path_list",
             .run = run_path_reconnect}};
}

} // namespace ibtrsctl
