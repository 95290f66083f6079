// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/selection.h"

#include <fmt/format.h>

namespace ibtrsctl {

Parameter session_parameter() {
    return positional("SESSION", "The name of a session.", Offer::sessions);
}

Parameter path_parameter() {
    return positional("PATH", "The name of a path, or [SOURCE,]DESTINATION.", Offer::paths);
}

Parameter device_parameter() {
    return positional("DEVICE", "A mapped disk: /dev/ibnbd0, ibnbd0 or SESSION/EXPORT.",
                      Offer::devices);
}

Parameter peer_parameter() {
    return positional("PEER", "The address or name of the other host.", Offer::hosts);
}

Parameter local_parameter() {
    return option("--local", "ADDRESS",
                  "This host's address. Unless given, the routing table chooses it.", Offer::hosts);
}

SessionList sessions_named(Reader &reader, const std::string &name) {
    if (auto session = reader.find_client_session(name)) {
        return {{std::move(*session)}, {}};
    }
    auto served = reader.server_sessions();
    std::erase_if(served, [&](const ServerSession &session) {
        return session.name != name && session.client_name != name;
    });
    return {{}, std::move(served)};
}

SessionList selected_sessions(Context &context) {
    Reader &reader = context.reader;
    const auto name = context.arguments.find("SESSION");
    if (!name) {
        return {reader.client_sessions(), reader.server_sessions()};
    }
    SessionList found = sessions_named(reader, *name);
    if (found.client.empty() && found.server.empty()) {
        // This throws, and tells a missing session from one that cannot be read.
        found.client.push_back(reader.client_session(*name));
    }
    return found;
}

ClientSession selected_client_session(Context &context) {
    SessionList found = selected_sessions(context);
    if (found.client.empty()) {
        throw Error(Failure::invalid, "session " + found.server.front().name,
                    "is served by this host, and only its client can do that",
                    "Run the command on the client.");
    }
    return std::move(found.client.front());
}

PathList paths_of(const SessionList &sessions) {
    PathList paths;
    for (const ClientSession &session : sessions.client) {
        paths.client.insert(paths.client.end(), session.paths.begin(), session.paths.end());
    }
    for (const ServerSession &session : sessions.server) {
        paths.server.insert(paths.server.end(), session.paths.begin(), session.paths.end());
    }
    return paths;
}

PathList selected_paths(Context &context) {
    const SessionList sessions = selected_sessions(context);
    PathList paths = paths_of(sessions);
    const auto wanted = context.arguments.find("PATH");
    if (!wanted) {
        return paths;
    }
    const std::string &session = context.arguments.at("SESSION");
    if (sessions.server.size() > 1) {
        throw Error(Failure::invalid, "session " + session, "is the name of several",
                    "Take a full name from: ibtrsctl session list");
    }
    if (sessions.server.empty()) {
        return {{select_path(paths.client, session, *wanted, context.system.resolve)}, {}};
    }
    return {{}, {select_path(paths.server, session, *wanted, context.system.resolve)}};
}

RdsPair selected_pair(const Context &context) {
    const System &system = context.system;
    const std::string &host = context.arguments.at("PEER");
    if (const auto local = context.arguments.find("--local")) {
        return parse_rds_pair(*local, host, system.resolve);
    }
    const auto addresses = parse_rds_host(host, system.resolve);
    if (!system.find_route) {
        throw Error(Failure::unsupported, "the sysfs root " + system.root, "has no routing table",
                    "Give --local.");
    }
    for (const Address &peer : addresses) {
        if (auto local = system.find_route({std::nullopt, peer}).value_or(Route{}).source) {
            // A route names no zone, and a link-local peer is reached from its own link.
            local->zone = peer.zone;
            return {*local, peer};
        }
    }
    throw Error(Failure::unreachable, "RDS peer " + addresses.front().bare(), "has no route",
                "Add an address on that network, or a route: ip route");
}

std::vector<PathStats> stats_of(Reader &reader, const PathList &paths) {
    std::vector<PathStats> all;
    const auto add = [&](const auto &side) {
        for (const auto &path : side) {
            if (auto stats = reader.stats(path)) {
                all.push_back(std::move(*stats));
            }
        }
    };
    add(paths.client);
    add(paths.server);
    return all;
}

std::vector<std::string> allow_list_of(Context &context, const std::vector<std::string> &lists) {
    auto networks = parse_allow_list(lists, context.system.resolve);
    for (const std::string &doubt : doubts_about_networks(lists)) {
        context.warn(doubt);
    }
    return networks;
}

void warn_of_foreign_sources(Context &context, const std::vector<PathSpec> &paths) {
    for (const PathSpec &path : paths) {
        if (!path.source || path.source->family == Address::Family::gid ||
            !context.system.find_route) {
            continue;
        }
        // A source of this host's has a route to the destination, or at least to itself.
        if (!context.system.find_route(path) &&
            !context.system.find_route({std::nullopt, *path.source}).value_or(Route{}).local) {
            context.warn(fmt::format(
                "{0} is not an address of this host, so it cannot be a path's source. If both are "
                "the server's, give two paths: --path {0} --path {1}",
                path.source->bare(), path.destination.bare()));
        }
    }
}

void ensure_host_key(Context &context) {
    const System &system = context.system;
    if (system.key_folder.empty() || read_host_keys(system).current ||
        !context.reader.public_keys().empty()) {
        return;
    }
    make_host_key(system, WhichKey::current);
    context.warn("this host had no key, and now has " +
                 read_host_keys(system).current.value_or(""));
}

} // namespace ibtrsctl
