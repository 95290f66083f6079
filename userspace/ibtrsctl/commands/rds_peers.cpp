// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"
#include "ibtrsctl/selection.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

Lines peer_table(const RdsPeerList &list) {
    std::vector<Row> rows{heading({"LOCAL", "PEER", "STATE", "ROLE", "SESSION", "FURTHER PATHS"})};
    for (const RdsPeer &peer : list.peers) {
        rows.push_back({peer.local, peer.peer, state_text(peer.state), peer.role, peer.session,
                        peer.paths.empty() ? "-" : fmt::to_string(fmt::join(peer.paths, " "))});
    }
    return aligned(rows);
}

/// Those that PEER and --local fit, as far as they are given. Throws Error if that is none.
std::vector<RdsPeer> selected_peers(Context &context) {
    const auto addresses_in = [&](const char *parameter) {
        const auto host = context.arguments.find(parameter);
        auto addresses =
            host ? parse_rds_host(*host, context.system.resolve) : std::vector<Address>{};
        for (Address &address : addresses) {
            address = kernel_form(context.system.root, address);
        }
        return addresses;
    };
    const auto fits = [](const std::vector<Address> &given, const Address &address) {
        return given.empty() || std::ranges::find(given, address) != given.end();
    };
    const auto locals = addresses_in("--local");
    const auto remotes = addresses_in("PEER");
    auto peers = context.reader.rds().peers;
    std::erase_if(peers, [&](const RdsPeer &peer) {
        const RdsPair pair = pair_of(peer);
        return !fits(locals, pair.local) || !fits(remotes, pair.peer);
    });
    if (peers.empty() && !remotes.empty()) {
        throw Error(Failure::not_found, "RDS peer " + context.arguments.at("PEER"),
                    locals.empty() ? "is not known"
                                   : "is not known from " + context.arguments.at("--local"),
                    "See those that are: ibtrsctl rds peers");
    }
    return peers;
}

/// What the module is to be loaded with.
RdsSpec given_module(const Context &context) {
    constexpr Place place = Place::rds_parameters;
    const Arguments &given = context.arguments;
    return {.port = given.number_of(place, "port"),
            .allow = {},
            .carriers = given.value_of(place, "carriers"),
            .tcp_port = given.number_of(place, "tcp_port")};
}

void run_rds_peers(Context &context) {
    context.show(RdsPeerList{selected_peers(context)}, peer_table);
}

void run_rds_add_path(Context &context) {
    const RdsSpec module = given_module(context);
    const PathSpec path = parse_path(context.arguments.at("PATH"), context.system.resolve);
    const RdsPair pair = selected_pair(context);
    context.control.add_rds_path(pair, path, module);
    if (const auto rds = context.reader.find_rds();
        rds && rds->allow == std::vector<std::string>{"any"}) {
        context.warn(
            "RDS accepts any host that can reach it. Name those that may: ibtrsctl rds allow LIST");
    }
    RdsPeerList list;
    if (auto peer = context.reader.find_rds_peer(kernel_form(context.system.root, pair))) {
        list.peers.push_back(std::move(*peer));
    }
    context.confirm(list);
}

/// Looks among the peers, since the route that chose the local address may be gone by now.
void run_rds_remove_path(Context &context) {
    const PathSpec given = kernel_form(
        context.system.root, parse_path(context.arguments.at("PATH"), context.system.resolve));
    std::vector<std::pair<RdsPair, PathSpec>> exact;
    std::vector<std::pair<RdsPair, PathSpec>> by_destination;
    for (const RdsPeer &peer : selected_peers(context)) {
        for (const std::string &text : peer.paths) {
            const PathSpec path = parse_path(text);
            if (path == given) {
                exact.emplace_back(pair_of(peer), path);
            } else if (!given.source && path.destination == given.destination) {
                by_destination.emplace_back(pair_of(peer), path);
            }
        }
    }
    const auto &found = exact.empty() ? by_destination : exact;
    const std::string object = "RDS peer " + context.arguments.at("PEER");
    if (found.empty()) {
        throw Error(Failure::not_found, object, "has no further path " + given.text(),
                    "See those that it has: ibtrsctl rds peers");
    }
    if (found.size() > 1) {
        throw Error(Failure::invalid, object, "has more than one further path " + given.text(),
                    "Give --local and the path's source, as in: ibtrsctl rds peers");
    }
    const auto &[pair, path] = found.front();
    context.control.remove_rds_path(pair, path, context.arguments.force());
    context.confirm(Removal{"rds_path", path.text()});
}

void run_rds_allow(Context &context) {
    RdsSpec module = given_module(context);
    const auto allow = allow_list_of(context, {context.arguments.at("LIST")});
    // Without the list first, so that a command that is refused leaves that as it was.
    if (context.reader.find_rds()) {
        context.control.start_rds(module);
    }
    module.allow = allow;
    context.control.start_rds(module);
    context.confirm(RdsAllowList{context.reader.rds().allow});
}

void run_rds_keys(Context &context) {
    const auto keys = parse_rds_keys({context.arguments.at("LIST")}, context.system.resolve);
    if (!keys.empty()) {
        ensure_host_key(context);
    }
    context.control.start_rds({std::nullopt, std::nullopt, keys});
    context.confirm(RdsKeyList{context.reader.rds().keys});
}

} // namespace

Commands rds_peer_commands() {
    const Parameter port = option_for(attribute(Place::rds_parameters, "port"));
    const Parameter carriers = option_for(attribute(Place::rds_parameters, "carriers"));
    const Parameter tcp_port = option_for(attribute(Place::rds_parameters, "tcp_port"));
    const Parameter path = required(
        positional("PATH", "[SOURCE,]DESTINATION, as addresses or host names.", Offer::hosts));
    const Parameter only_local =
        option("--local", "ADDRESS", "Only the pair with this address of this host.", Offer::hosts);
    return {
        {.name = "rds peers",
         .summary = "List the RDS peers, or those at one host.",
         .description = "A peer is a pair of addresses, whose sockets share one session. It "
                        "is listed while it is in use or has further paths.",
         .parameters = {peer_parameter(), only_local},
         .example = "",
         .kind = "rds_peer_list",
         .run = run_rds_peers},
        {.name = "rds add-path",
         .summary = "Give an RDS peer a further path.",
         .description = "Loads ibtrs_rds if need be. The first path joins the pair's own "
                        "addresses. A further one is kept with or without a session. To start "
                        "a session while the first path is down, both hosts need it.",
         .parameters = {required(peer_parameter()), path, local_parameter(), port, carriers,
                        tcp_port},
         .example = "192.0.2.1 198.51.100.2,198.51.100.1",
         .kind = "rds_peer_list",
         .run = run_rds_add_path},
        {.name = "rds remove-path",
         .summary = "Remove a further path of an RDS peer.",
         .description = "The destination alone will do if it fits only one.",
         .parameters = {required(peer_parameter()), path, only_local,
                        flag("--force", "Even if it is the session's last working path.")},
         .example = "192.0.2.1 198.51.100.1",
         .kind = "removal",
         .run = run_rds_remove_path},
        {.name = "rds allow",
         .summary = "Replace the list of hosts that RDS talks to.",
         .description = "Loads ibtrs_rds if need be, with the list in force from the start. "
                        "It must cover a peer's address, and its end of each further path.",
         .parameters = {required(positional(
                            "LIST", "Networks, addresses and host names joined by commas, or any.",
                            Offer::hosts)),
                        port, carriers, tcp_port},
         .example = "192.0.2.0/24,198.51.100.0/24",
         .kind = "rds_allow_list",
         .run = run_rds_allow},
        {.name = "rds keys",
         .summary = "Replace the list of RDS peers whose traffic is encrypted.",
         .description = "Loads ibtrs_rds if need be, with the list in force from the start. Each "
                        "of two hosts must list the other. While a peer rotates its key, list it "
                        "twice, with the new key first.",
         .parameters = {required(
             positional("LIST", "PEER=KEY, joined by commas, or none. PEER may be a network."))},
         .example = "none",
         .kind = "rds_key_list",
         .run = run_rds_keys}};
}

} // namespace ibtrsctl
