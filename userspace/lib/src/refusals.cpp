// SPDX-License-Identifier: GPL-2.0
#include "refusals.h"

#include "ibtrs/attributes.h"
#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>
#include <system_error>

namespace ibtrs {
namespace {

/// The ends of the paths that a mapping used, in words.
struct Ends {
    std::string clients;
    std::string servers;
    std::string doctor_command = "ibtrsctl doctor";
    bool has_tcp = false;
};

Ends ends_of(const System &system, const MapSpec &spec) {
    std::vector<PathSpec> paths = spec.paths;
    if (const auto session = Reader(system.root).find_client_session(spec.session)) {
        for (const ClientPath &path : session->paths) {
            paths.push_back(parse_path(path.spec));
        }
    }
    std::set<std::string> clients;
    std::set<std::string> servers;
    for (const PathSpec &path : paths) {
        auto source = path.source;
        if (!source && system.find_route && path.destination.family != Address::Family::gid) {
            source = system.find_route(path).value_or(Route{}).source;
        }
        clients.insert(source ? source->bare() : "this host");
        servers.insert(path.destination.bare());
    }
    Ends ends{fmt::to_string(fmt::join(clients, " or ")), fmt::to_string(fmt::join(servers, ", "))};
    ends.has_tcp = std::ranges::any_of(paths, [](auto &path) { return path.destination.tcp; });
    for (const PathSpec &path : spec.paths) {
        ends.doctor_command += " --path " + path.text();
    }
    return ends;
}

Failure failure_of(int error_number) {
    switch (error_number) {
    case EINVAL:
    case ERANGE:
    case ENOTBLK:
        return Failure::invalid;
    case ENOENT:
    case ENODEV:
        return Failure::not_found;
    case EEXIST:
        return Failure::exists;
    case EBUSY:
        return Failure::busy;
    case ENOSPC:
    case EDQUOT:
        return Failure::limit;
    case EOPNOTSUPP:
    case EPROTONOSUPPORT:
        return Failure::unsupported;
    default:
        return Failure::failed;
    }
}

/// For these the kernel's own words are the cause.
std::optional<Error> explain_distrust(const std::string &object, const std::string &reason,
                                      const Refusal &refusal) {
    const auto error = [&](Failure failure, const char *next_step) {
        return Error(failure, object, "is refused: " + reason, next_step, refusal.error_number);
    };
    const auto says = [&](const char *words) { return reason.find(words) != std::string::npos; };
    if (refusal.error_number == EBADE) {
        return error(Failure::refused,
                     "Give --server-key what this prints on the server: ibtrsctl key show");
    }
    if (refusal.error_number == ENOPROTOOPT) {
        return error(Failure::unsupported, "Upgrade the server first.");
    }
    if (refusal.error_number != EKEYREJECTED && refusal.cause != "key" &&
        refusal.cause != "unprotected") {
        return std::nullopt;
    }
    if (says("needs protect=")) {
        return error(Failure::refused, "Use a session with that --protect.");
    }
    return error(
        Failure::refused,
        says("needs a key")
            ? "Use a session with --server-key, which this prints on the server: ibtrsctl "
              "key show"
            : "Allow that key, on the server: ibtrsctl export set NAME --allow-key-add KEY");
}

/// An errno says little, so this is right only for its commonest cause.
Error guess_at_map(const Ends &ends, const MapSpec &spec, int error_number) {
    const auto of_export = [&](Failure failure, const std::string &cause, const std::string &next) {
        return Error(failure, "export " + spec.export_name, cause, next, error_number);
    };
    const auto of_session = [&](Failure failure, const std::string &cause,
                                const std::string &next) {
        return Error(failure, "session " + spec.session, cause, next, error_number);
    };
    const std::string ask_doctor = "Find out why: " + ends.doctor_command;
    switch (error_number == EADDRNOTAVAIL && ends.has_tcp ? EHOSTUNREACH : error_number) {
    case ENOENT:
        return of_export(Failure::not_found, "does not exist on " + ends.servers,
                         "See those that do, on the server: ibtrsctl export list");
    case EACCES:
        return of_export(Failure::refused, "does not allow " + ends.clients,
                         fmt::format("Add this host to its list, on the server: ibtrsctl export "
                                     "set {} --allow-add ADDRESS{}",
                                     spec.export_name, ends.has_tcp ? " --tcp" : ""));
    case EROFS:
        return of_export(Failure::refused, "is read-only", "Map it with --access ro.");
    case EBUSY:
        return of_export(Failure::busy, "has another writer",
                         "Unmap it there, map it with --access ro, or take it with --force.");
    case EEXIST:
        return of_export(Failure::exists, "is already mapped on session " + spec.session,
                         "See where: ibtrsctl device list");
    case ECONNREFUSED:
        return of_session(
            Failure::unreachable, fmt::format("finds no server listening on {}", ends.servers),
            ends.has_tcp ? "Check that the server has an export with --tcp, that --tcp-port is its "
                           "port, and that no firewall rejects it."
                         : "Check that the server has an export, and that --port is its port.");
    case EHOSTUNREACH:
    case ENETUNREACH:
        return of_session(Failure::unreachable, "cannot reach " + ends.servers, ask_doctor);
    case ETIMEDOUT:
        return of_session(Failure::unreachable, "got no answer from " + ends.servers, ask_doctor);
    case EADDRNOTAVAIL:
    case ENODEV:
        return of_session(Failure::unreachable, "has no RDMA device that leads to " + ends.servers,
                          "Without RDMA, put tcp: before the server's address. " + ask_doctor);
    case EUSERS:
        return of_session(Failure::limit, "is one more than the server takes",
                          "Use a session that exists, or raise max_sessions of ibtrs_server.");
    case EDQUOT:
        return of_session(Failure::limit, "needs more memory than the server sets aside",
                          "Close other sessions, or raise that limit of ibtrs_server.");
    case EMSGSIZE:
        return of_session(Failure::unreachable, "loses large frames on the way to " + ends.servers,
                          ask_doctor);
    case ENOSPC:
        return of_session(Failure::limit, fmt::format("would have more than {} paths", max_paths),
                          "Give fewer.");
    case EPROTONOSUPPORT:
        if (spec.protocol == "rtrs") {
            return of_session(Failure::unsupported, "cannot speak rtrs with " + ends.servers,
                              "Use --protocol native. rtrs does not work on iWARP, and an IBTRS "
                              "server takes it only once it has an export with --rtrs.");
        }
        return of_session(Failure::unsupported, "finds another protocol on " + ends.servers,
                          "For a mainline RNBD server, use --protocol rtrs.");
    case EOPNOTSUPP:
        return of_export(Failure::unsupported, "has blocks larger than this host's pages",
                         "Export a disk with smaller logical blocks.");
    default:
        return explain_refusal("export " + spec.export_name, "map_device", {error_number});
    }
}

} // namespace

Refusal read_refusal(const std::string &root, int error_number) {
    const auto folder = Folder::open(root + "/kernel/ibtrs_core");
    const std::string line = folder ? folder->read("last_refusal").value_or("") : "";
    const auto words = split(line);
    if (words.size() < 3 || parse_number<int>(words[0]) != error_number) {
        return {error_number};
    }
    return {error_number, std::string(words[1]),
            line.substr(words[0].size() + words[1].size() + 2)};
}

Error explain_refusal(const std::string &object, std::string_view file, const Refusal &refusal) {
    const int error_number = refusal.error_number;
    if (!refusal.reason.empty()) {
        // The kernel's form is "<file>: <cause>; <next step>", with either end left out at times.
        std::string_view reason = refusal.reason;
        if (reason.starts_with(fmt::format("{}: ", file))) {
            reason.remove_prefix(file.size() + 2);
        }
        const auto last = reason.rfind("; ");
        return {failure_of(error_number), object,
                fmt::format("was refused by the kernel: {}", reason.substr(0, last)),
                last != std::string_view::npos ? fmt::format("Next, {}.", reason.substr(last + 2))
                                               : "See the state of this host: ibtrsctl doctor",
                error_number};
    }
    if (error_number == ENODEV || error_number == ENOENT) {
        return {Failure::not_found, object, "went away meanwhile",
                "See what is left: ibtrsctl status", error_number};
    }
    return {failure_of(error_number), object,
            fmt::format("was refused by the kernel at {}: {}", file,
                        std::generic_category().message(error_number)),
            "Its log names the cause: dmesg | tail", error_number};
}

Error explain_add_path(std::string_view session, const PathSpec &path, const Refusal &refusal) {
    const int error_number = refusal.error_number;
    const std::string object = fmt::format("session {}", session);
    const std::string list = fmt::format("ibtrsctl path list {}", session);
    switch (error_number) {
    case EEXIST:
        return {Failure::exists, object, "already has the path " + path.text(),
                "See its paths: " + list, error_number};
    case ENOSPC:
        return {Failure::limit, object, fmt::format("has {} paths, the most it can", max_paths),
                "Remove one of those in: " + list, error_number};
    default:
        return explain_refusal(object, "add_path", refusal);
    }
}

Error explain_add_export(const ExportSpec &spec, const Refusal &refusal,
                         const std::vector<std::string> &stack) {
    const int error_number = refusal.error_number;
    if (!refusal.cause.empty() && refusal.cause != "disk" && error_number != EEXIST) {
        return explain_refusal("export " + spec.name, "add_export", refusal);
    }
    const auto error = [&](Failure failure, const std::string &cause, const char *next_step) {
        return Error(failure, "export " + spec.name, cause, next_step, error_number);
    };
    const std::string cannot_use = fmt::format("cannot use {}, which ", spec.device);
    switch (error_number) {
    case EEXIST:
        return error(Failure::exists, "exists already", "Choose another name, or remove it first.");
    case ENOENT:
    case ENXIO:
        return error(Failure::not_found, cannot_use + "does not exist", "See the disks: lsblk");
    case ENOTBLK:
        return error(Failure::invalid, cannot_use + "is not a block device or a regular file",
                     "See the disks: lsblk");
    case EBUSY:
        // Partitions are named after their disk, and claim nothing.
        for (const std::string &layer : stack) {
            if (!layer.starts_with(stack.back())) {
                return error(Failure::busy, fmt::format("{}is part of {}", cannot_use, layer),
                             "If a client made that, stop it here: mdadm --stop, or vgchange -an");
            }
        }
        return error(Failure::busy, cannot_use + "is mounted, exported or otherwise claimed",
                     "Release it, or export it with --access ro.");
    case EROFS:
    case EACCES:
        return error(Failure::refused, cannot_use + "is read-only", "Export it with --access ro.");
    default:
        return explain_refusal("export " + spec.name, "add_export", refusal);
    }
}

Error explain_map(const System &system, const MapSpec &spec, const Refusal &refusal) {
    const int error_number = refusal.error_number;
    Error guess = guess_at_map(ends_of(system, spec), spec, error_number);
    if (refusal.cause.empty()) {
        return guess;
    }
    // Its form is "map_device: export X on session Y: <reason>".
    const std::string lead = fmt::format(" on session {}: ", trim(spec.session));
    const auto at = refusal.reason.find(lead);
    const std::string reason =
        refusal.reason.substr(at != std::string::npos ? at + lead.size() : 0);
    if (auto distrust = explain_distrust("session " + spec.session, reason, refusal)) {
        return *distrust;
    }
    const auto is_any = [&](std::initializer_list<std::string_view> causes) {
        return std::ranges::count(causes, refusal.cause) > 0;
    };
    const auto error = [&](const std::string &cause, const std::string &next_step) {
        return Error(guess.failure, guess.object, cause, next_step, error_number);
    };
    if (is_any({"no_export", "read_only", "mapped", "block_size"})) {
        return guess;
    }
    if (is_any({"held"})) {
        return error(reason.find(": ") != std::string::npos
                         ? guess.cause + reason.substr(reason.find(": "))
                         : guess.cause,
                     guess.next_step);
    }
    if (is_any({"not_allowed"}) && reason.find(" from ") != std::string::npos) {
        std::string addresses = reason.substr(reason.find(" from ") + 6);
        for (std::size_t tag = 0; (tag = addresses.find("ip:")) != std::string::npos;) {
            addresses.erase(tag, 3);
        }
        return error("does not allow " + addresses, guess.next_step);
    }
    // These say what they mean whichever path has met them, and the reason names that path.
    if (is_any({"no_path", "not_allowed"}) &&
        (guess.failure != Failure::failed && guess.failure != Failure::exists &&
         error_number != ENOSPC)) {
        return error(fmt::format("{} ({})", guess.cause, reason), guess.next_step);
    }
    return {guess.failure, "export " + spec.export_name, "cannot be mapped: " + reason,
            "Find out more on both hosts: ibtrsctl doctor", error_number};
}

Error explain_discover(const System &system, const DiscoverSpec &spec, const Refusal &refusal) {
    const std::string object = "the discovery";
    if (refusal.cause != "no_path") {
        return explain_refusal(object, "discover", refusal);
    }
    const std::string reason = refusal.reason.substr(refusal.reason.find(' ') + 1);
    if (auto distrust = explain_distrust(object, reason, refusal)) {
        return *distrust;
    }
    MapSpec like;
    like.export_name = "NAME";
    like.paths = spec.paths;
    const Error guess = guess_at_map(ends_of(system, like), like, refusal.error_number);
    return {guess.failure, object, "has failed: " + reason, guess.next_step, refusal.error_number};
}

Error explain_evict(const Export &exported, std::string_view client, const Refusal &refusal) {
    if (refusal.error_number != ENOENT) {
        return explain_refusal("export " + exported.name, "evict", refusal);
    }
    return {Failure::not_found, "export " + exported.name, "has no client " + in_quotes(client),
            "One that is away goes only by its host name. See those that it has: ibtrsctl export "
            "list " +
                exported.name,
            ENOENT};
}

Error explain_revive(const Device &device, const Refusal &refusal) {
    const std::string lead = fmt::format("revive: {} ", device.name);
    if (!refusal.reason.starts_with(lead) || refusal.error_number == EINVAL) {
        return explain_refusal("device " + device.name, "revive", refusal);
    }
    const std::string reason = refusal.reason.substr(lead.size());
    const bool waits = refusal.error_number == EINPROGRESS;
    return {waits ? Failure::timed_out : Failure::failed, "device " + device.name, reason,
            waits ? "See what it waits for: ibtrsctl doctor"
                  : "See what that may have cost: ibtrsctl device revive " + device.name,
            refusal.error_number};
}

Error risk_of_reviving(const Device &device) {
    static const std::map<std::string, std::string_view, std::less<>> losses{
        {"lost_writes", "Writes that were acknowledged but not flushed may be missing."},
        {"another_writer", "Any block may have changed, and writing from here may undo that."},
        {"held", "Any block may have changed, and writing from here may undo that."},
        {"evicted", "Any block may have changed, and writing from here may undo that."},
        {"shrunk", "All that lay past the new end is gone."},
        {"another_disk", "If it is another disk, writing from here destroys what that holds."}};
    const auto loss = losses.find(device.cause.value_or(""));
    return {Failure::needs_force, "device " + device.name,
            "has failed: " + device.failure.value_or(""),
            fmt::format("{}{}The writes that have failed since then are lost. Unmount it, add "
                        "--force to revive it, and then check its file system.",
                        loss != losses.end() ? loss->second : "", loss != losses.end() ? " " : "")};
}

Error cap_too_high(const ClientSession &session, std::string_view cap) {
    return {Failure::invalid, "session " + session.name,
            fmt::format("cannot have user_queue_depth {}", cap),
            fmt::format("Give at most its queue depth, {}.", session.queue_depth)};
}

Error modules_too_old(const std::string &object, std::string_view feature) {
    return {Failure::unsupported, object,
            fmt::format("needs {}, which the loaded modules lack", feature),
            "Reload them, or reboot, to run those that came with this ibtrsctl."};
}

Error device_is_open(const Device &device) {
    return {Failure::busy, "device " + device.name, "is open",
            "Unmount it and stop what uses it, or add --force to fail their I/O.", EBUSY};
}

Error last_path(const Path &path) {
    return {Failure::needs_force, "path " + path.name,
            "is the last working path of session " + path.session,
            "Bring up another first, or add --force to stall the session's I/O."};
}

Error export_in_use(const Export &exported) {
    std::vector<std::string> sessions;
    sessions.reserve(exported.sessions.size());
    for (const ExportUser &user : exported.sessions) {
        sessions.push_back(user.session);
    }
    return {Failure::busy, "export " + exported.name,
            fmt::format("is in use{}{}", sessions.empty() ? "" : " by ", fmt::join(sessions, ", ")),
            "Unmap it on the clients, or add --force to fail their I/O.", EBUSY};
}

Error server_on_other_port(std::int64_t actual, std::int64_t wanted) {
    return {Failure::busy, "the block server",
            fmt::format("already listens on port {}, not {}", actual, wanted),
            "Its port is fixed while it is loaded: remove its exports, then rmmod ibnbd_server."};
}

Error rds_is_absent(bool in_tree) {
    if (in_tree) {
        return {Failure::no_module, "module ibtrs_rds",
                "cannot be loaded while the kernel's own module rds holds AF_RDS",
                "Stop the programs that use RDS, then: modprobe -r rds_rdma rds_tcp rds"};
    }
    return {Failure::no_module, "module ibtrs_rds", "is not loaded",
            "Load it with the peers that it may talk to: ibtrsctl rds allow LIST"};
}

std::optional<Error> rds_conflict(const Rds &running, const RdsSpec &wanted) {
    const auto conflict = [](const char *what, const auto &actual, const auto &value) {
        return Error(Failure::busy, "RDS",
                     fmt::format("already {} {}, not {}", what, actual, value),
                     "That is fixed while it is loaded: close its sockets, then rmmod ibtrs_rds.");
    };
    if (wanted.port && wanted.port != running.port) {
        return conflict("listens on port", running.port, *wanted.port);
    }
    if (const auto has = running.carriers.value_or("rdma"); wanted.carriers.value_or(has) != has) {
        return conflict("has the carriers", has, *wanted.carriers);
    }
    if (wanted.tcp_port && running.tcp_port && wanted.tcp_port != running.tcp_port) {
        return conflict("has TCP port", *running.tcp_port, *wanted.tcp_port);
    }
    return std::nullopt;
}

Error explain_add_rds_path(const Rds &rds, const RdsPair &pair, const PathSpec &path,
                           const Refusal &refusal) {
    const int error_number = refusal.error_number;
    const std::string object = "RDS peer " + pair.text();
    if (error_number == EEXIST) {
        return {Failure::exists, object, "already has the path " + path.text(),
                "Its first path joins its two addresses. See the others: ibtrsctl rds peers",
                error_number};
    }
    if (error_number != ENOSPC) {
        return explain_refusal(object, "add_path", refusal);
    }
    if (std::ranges::find(rds.peers, pair, pair_of) == rds.peers.end()) {
        return {Failure::limit, object,
                fmt::format("is one more than max_peers, {}", rds.max_peers),
                "Remove another peer's paths, or raise max_peers of ibtrs_rds.", error_number};
    }
    return {Failure::limit, object,
            fmt::format("has {} further paths, the most it can", max_further_paths),
            "Remove one of those in: ibtrsctl rds peers", error_number};
}

Error no_such_interface(const std::string &name) {
    return {Failure::not_found, "interface " + name, "does not exist",
            "See those that do: ip link"};
}

Error no_such_rds_path(const RdsPair &pair, const PathSpec &path) {
    return {Failure::not_found, "RDS peer " + pair.text(), "has no further path " + path.text(),
            "See those that it has: ibtrsctl rds peers", ENOENT};
}

Error explain_rds_ping(const RdsPair &pair, int error_number) {
    const auto error = [&](Failure failure, const char *cause, const char *next_step) {
        return Error(failure, "RDS peer " + pair.peer.bare(), cause, next_step, error_number);
    };
    switch (error_number) {
    case EADDRNOTAVAIL:
        return {Failure::invalid, pair.local.bare(), "is not an address of this host",
                "Give one of those in: ip address", error_number};
    case EACCES:
        return error(Failure::refused, "is not on this host's allow-list",
                     "Give the whole list again, with it: ibtrsctl rds allow LIST");
    case ENOSPC:
        return error(Failure::limit, "is one more than this host may have",
                     "Raise max_peers of ibtrs_rds.");
    case EDQUOT:
        return error(Failure::limit, "is one more than this user may have",
                     "Run it as root, or raise max_peers_per_user and max_peers of ibtrs_rds.");
    case ENETUNREACH:
    case EHOSTUNREACH:
        return error(Failure::unreachable, "cannot be reached from here",
                     "Only the initial network namespace reaches other hosts. See also: ip route");
    default:
        return system_error("RDS peer " + pair.text(), "pinged", error_number);
    }
}

} // namespace ibtrs
