// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/attributes.h"
#include "ibtrs/control.h"
#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "layout.h"
#include "refusals.h"
#include "removals.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

namespace ibtrs {
namespace {

std::string rds_path_options(const std::string &root, const RdsPair &pair, const PathSpec &path) {
    const auto [local, peer] = kernel_form(root, pair);
    const PathSpec further = kernel_form(root, path);
    // The kernel would call it a malformed address, and a boot would not wait for the interface.
    for (const Address &end : {local, peer, further.source.value_or(local), further.destination}) {
        if (end.family == Address::Family::ipv6 && !end.zone.empty() &&
            !parse_number<unsigned>(end.zone)) {
            throw no_such_interface(end.zone);
        }
    }
    return fmt::format("local={} peer={} path={}", local.text(), peer.text(), further.text());
}

} // namespace

void Control::start_rds(const RdsSpec &spec) const {
    std::vector<std::string> parameters;
    if (spec.port) {
        parameters.push_back("port=" + checked_value(attribute(Place::rds_parameters, "port"),
                                                     std::to_string(*spec.port), "port"));
    }
    if (spec.carriers) {
        parameters.push_back(
            checked_option(Place::rds_parameters, "carriers", *spec.carriers).substr(1));
    }
    if (spec.tcp_port) {
        parameters.push_back(
            checked_option(Place::rds_parameters, "tcp_port", std::to_string(*spec.tcp_port))
                .substr(1));
    }
    std::string allow;
    if (spec.allow) {
        allow = fmt::to_string(fmt::join(parse_allow_list(*spec.allow), ","));
        parameters.push_back("allow=" + allow);
    }
    const auto keys = parse_rds_keys(spec.keys.value_or(std::vector<std::string>{}));
    const std::string keys_text = keys.empty() ? "none" : fmt::to_string(fmt::join(keys, ","));
    if (!keys.empty()) {
        parameters.push_back("keys=" + keys_text);
    }
    Reader reader(system_.root);
    if (reader.in_tree_rds()) {
        throw rds_is_absent(true);
    }
    require_module("ibtrs_rds", fmt::to_string(fmt::join(parameters, " ")));
    // Loading also seems to work if either module has just been loaded by someone else.
    const Rds running = reader.rds();
    if (spec.keys && parse_rds_keys(running.keys) != keys) {
        write_or_throw(layout::rds_module() + "/parameters/keys", keys_text, "RDS");
    }
    // After the keys, so that no network is ever admitted without its own.
    if (spec.allow && !same_allow_list(running.allow, *spec.allow)) {
        write_or_throw(layout::rds_module() + "/parameters/allow", allow, "RDS");
    }
    if (!keys.empty()) {
        require_host_key("RDS");
    }
    if (const auto conflict = rds_conflict(running, spec)) {
        throw Error(*conflict);
    }
}

void Control::add_rds_path(const RdsPair &pair, const PathSpec &path, const RdsSpec &module) const {
    const RdsPair known = kernel_form(system_.root, pair);
    check_further_path(known, kernel_form(system_.root, path));
    const std::string options = rds_path_options(system_.root, pair, path);
    if (module != RdsSpec{} || !Folder::open(system_.root + layout::rds())) {
        start_rds(module);
    }
    forget_removal(system_, rds_entry(system_, pair));
    if (const Refusal refusal = write(layout::rds() + "/add_path", options)) {
        throw explain_add_rds_path(Reader(system_.root).rds(), known, path, refusal);
    }
}

void Control::remove_rds_path(const RdsPair &pair, const PathSpec &path, Force force) const {
    Reader(system_.root).require_rds();
    const std::string options = rds_path_options(system_.root, pair, path);
    if (const auto in_use = find_rds_path(pair, path)) {
        protect_last_path(Side::client, *in_use, force);
    }
    if (const Refusal refusal = write(layout::rds() + "/remove_path", options)) {
        throw refusal.error_number == ENOENT
            ? no_such_rds_path(pair, path)
            : explain_refusal("RDS peer " + pair.text(), "remove_path", refusal);
    }
    note_removal(system_, rds_entry(system_, pair));
}

std::optional<ClientPath> Control::find_rds_path(const RdsPair &pair, const PathSpec &path) const {
    Reader reader(system_.root);
    const PathSpec wanted = kernel_form(system_.root, path);
    const auto is_wanted = [&](const std::string &spec) { return parse_path(spec) == wanted; };
    const auto peer = reader.find_rds_peer(kernel_form(system_.root, pair));
    if (!peer || peer->role != "client" || std::ranges::none_of(peer->paths, is_wanted)) {
        return std::nullopt;
    }
    const auto paths =
        reader.find_client_session(peer->session.value_or("")).value_or(ClientSession{}).paths;
    const auto found = std::ranges::find_if(paths, is_wanted, &ClientPath::spec);
    return found != paths.end() ? std::optional(*found) : std::nullopt;
}

void Control::refuse_rds_session(std::string_view session, const std::string &next_step) const {
    // The prefix only spares reading every peer: a session of disks may have it too.
    const auto rds = session.starts_with("rds-") ? Reader(system_.root).find_rds() : std::nullopt;
    if (rds && std::ranges::any_of(rds->peers, [&](const RdsPeer &peer) {
            return peer.role == "client" && peer.session == session;
        })) {
        throw Error(Failure::invalid, fmt::format("session {}", session), "belongs to RDS",
                    next_step);
    }
}

} // namespace ibtrs
