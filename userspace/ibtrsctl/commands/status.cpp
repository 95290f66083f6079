// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/saving.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

/// Empty for a session that has neither keys nor protection.
std::string security_of(const std::optional<std::string> &protect,
                        const std::optional<std::string> &peer_key) {
    const std::string level = protect == "encrypt"    ? ", encrypted"
                              : protect == "checksum" ? ", checksummed"
                              : peer_key              ? ", unprotected"
                                                      : "";
    return level + (peer_key ? fmt::format(", key {:.8}...", *peer_key) : "");
}

/// An object and those below it. The tree has no more levels than that.
struct Branch {
    Row row;
    std::vector<Row> leaves{};
};

void draw_tree(std::vector<Row> &rows, const std::string &title, std::vector<Branch> branches,
               bool unicode) {
    const auto add = [&](Row row, const std::string &stem, bool last) {
        const char *fork = unicode ? (last ? "└─ " : "├─ ") : (last ? "`- " : "|- ");
        row[0] = Text::drawing(stem + fork, Tone::dim) + row[0];
        rows.push_back(std::move(row));
    };
    rows.push_back({Text(title, Tone::bold)});
    for (Branch &branch : branches) {
        const bool last = &branch == &branches.back();
        add(std::move(branch.row), "", last);
        for (Row &leaf : branch.leaves) {
            const bool last_leaf = &leaf == &branch.leaves.back();
            add(std::move(leaf), last ? "   " : (unicode ? "│  " : "|  "), last_leaf);
        }
    }
}

Row path_leaf(const ClientPath &path, const ClientSession &session) {
    const bool is_backup = std::ranges::any_of(session.paths, [&](const ClientPath &other) {
        return other.connected() && other.standby == "none" && other.priority < path.priority;
    });
    const std::string detail = path.connected() ? fmt::format("{}, rtt {}{}", format_adapter(path),
                                                              format_duration(path.rtt_us),
                                                              is_backup ? ", in reserve" : "")
                                                : path.last_failure.value_or("");
    const std::string before = path.connected() || detail.empty() ? "" : detail + "; ";
    return {"path " + path.name, state_text(path.phase),
            path.standby_reason ? before + "on standby: " + *path.standby_reason : detail};
}

Row device_leaf(const Device &device) {
    return {
        "device " + device.node, state_text(device.state),
        device.reason.value_or(fmt::format("export {}, {}, {}", device.export_name, device.access,
                                           format_bytes(static_cast<double>(device.size_bytes))))};
}

std::vector<Branch> client_branches(const Snapshot &snapshot) {
    std::map<std::string, std::vector<Row>> disks;
    for (const Device &device : snapshot.devices) {
        disks[device.session].push_back(device_leaf(device));
    }
    std::vector<Branch> branches;
    for (const ClientSession &session : snapshot.client_sessions) {
        Branch branch{
            {"session " + session.name, state_text(session.state),
             fmt::format("to {} port {}, {}{}", session.peer_hostname.value_or("a server's"),
                         session.port, session.mp_policy,
                         security_of(session.protect, session.server_key))}};
        for (const ClientPath &path : session.paths) {
            branch.leaves.push_back(path_leaf(path, session));
        }
        if (const auto own = disks.extract(session.name)) {
            branch.leaves.insert(branch.leaves.end(), own.mapped().begin(), own.mapped().end());
        }
        branches.push_back(std::move(branch));
    }
    // A disk is shown even if its session could not be read.
    for (auto &[session, leaves] : disks) {
        branches.push_back({{"session " + session}, std::move(leaves)});
    }
    return branches;
}

std::vector<Branch> mirror_branches(const Snapshot &snapshot) {
    std::vector<Branch> branches;
    for (const Mirror &mirror : snapshot.mirrors) {
        Branch branch{{"mirror " + mirror.name, state_text(mirror.state),
                       mirror.node ? *mirror.node + ", " + format_extent(mirror) : ""}};
        for (const MirrorMember &member : mirror.members) {
            branch.leaves.push_back({(member.is_witness ? "witness " : "leg ") + member.name,
                                     state_text(member.state), member.device});
        }
        if (mirror.reason) {
            branch.leaves.push_back({Text(*mirror.reason, Tone::bad)});
        }
        branches.push_back(std::move(branch));
    }
    return branches;
}

std::vector<Branch> server_branches(const Snapshot &snapshot) {
    std::vector<Branch> branches;
    for (const Export &exported : snapshot.exports) {
        Branch branch{{"export " + exported.name,
                       exported.state.value_or("running") != "running"
                           ? state_text(*exported.state)
                           : Text(exported.sessions.empty() ? "idle" : "in use"),
                       fmt::format("{}, {}{}, {}", exported.device, exported.access,
                                   exported.shared ? " shared" : "",
                                   format_bytes(static_cast<double>(exported.size_bytes)))},
                      {}};
        if (!exported.allow.empty()) {
            branch.leaves.push_back({fmt::format("allows {}", fmt::join(exported.allow, ", "))});
        }
        if (exported.reason) {
            branch.leaves.push_back({Text(*exported.reason, Tone::bad)});
        }
        if (const auto &part = exported.mirror) {
            branch.leaves.push_back(
                {fmt::format("{} in mirror {}{}", part->role, part->mirror,
                             part->needed ? ", and needed: " + *part->needed : "")});
        }
        if (exported.holder_is_away()) {
            branch.leaves.push_back({fmt::format("held by {}, which is away", *exported.holder)});
        }
        for (const ExportUser &user : exported.sessions) {
            branch.leaves.push_back({fmt::format("open {} in {}", user.access, user.session)});
        }
        branches.push_back(std::move(branch));
    }
    for (const ServerSession &session : snapshot.server_sessions) {
        Branch branch{{"session " + session.name, state_text(session.state),
                       "from " + session.peer_hostname.value_or("a client") +
                           security_of(session.protect, session.client_key)}};
        for (const ServerPath &path : session.paths) {
            branch.leaves.push_back(
                {"path " + path.name, state_text(path.state), format_adapter(path)});
        }
        if (session.path_fault) {
            branch.leaves.push_back({Text("the client reports " + *session.path_fault, Tone::bad)});
        }
        branches.push_back(std::move(branch));
    }
    if (snapshot.server && snapshot.server->reason) {
        branches.push_back({{Text(*snapshot.server->reason, Tone::warning)}});
    }
    return branches;
}

std::vector<Branch> rds_branches(const Rds &rds) {
    std::vector<Branch> branches{{{fmt::format("allows {}", fmt::join(rds.allow, ", "))}}};
    for (const RdsPeer &peer : rds.peers) {
        Branch branch{{"peer " + peer.name, state_text(peer.state),
                       peer.session ? fmt::format("{} of {}", peer.role, *peer.session) : ""}};
        for (const std::string &path : peer.paths) {
            branch.leaves.push_back({"further path " + path});
        }
        branches.push_back(std::move(branch));
    }
    return branches;
}

Lines status_tree(const Snapshot &snapshot, bool unicode) {
    std::vector<Row> client;
    std::vector<Row> server;
    if (auto branches = client_branches(snapshot); !branches.empty()) {
        draw_tree(client, "Client", std::move(branches), unicode);
    }
    if (!snapshot.mirrors.empty()) {
        draw_tree(client, "Mirrors", mirror_branches(snapshot), unicode);
    }
    if (auto branches = server_branches(snapshot); !branches.empty() || snapshot.listen_port) {
        const auto port = snapshot.listen_port;
        const bool tcp = std::ranges::count(snapshot.exports, true, &Export::tcp) > 0;
        const auto also = tcp ? fmt::format(" and TCP port {}", snapshot.tcp_port.value_or(0)) : "";
        draw_tree(server, port ? fmt::format("Server, on port {}{}", *port, also) : "Server",
                  std::move(branches), unicode);
    }
    Lines lines = aligned(client);
    append(lines, aligned(server));
    if (snapshot.rds) {
        std::vector<Row> rds;
        draw_tree(rds, fmt::format("RDS, on port {}", snapshot.rds->port),
                  rds_branches(*snapshot.rds), unicode);
        append(lines, aligned(rds));
    }
    if (lines.empty()) {
        lines.emplace_back("No sessions and no exports. Start with `export add` or `map`.");
    }
    if (snapshot.in_tree_rds) {
        lines.emplace_back("The kernel's own module rds holds AF_RDS, in place of ibtrs_rds.",
                           Tone::warning);
    }
    return lines;
}

void run_status(Context &context) {
    context.show(StatusReport{with_absent_exports(context.system, context.reader.snapshot())},
                 [&](const Snapshot &snapshot) {
                     return status_tree(snapshot, context.environment.unicode);
                 });
}

} // namespace

Commands status_commands() {
    return {{.name = "status",
             .summary = "Show everything, as a tree.",
             .description =
                 "Shows the sessions, paths, mapped disks, mirrors and exports of this host, "
                 "as a client and as a server, and its RDS peers.",
             .parameters = {},
             .example = "",
             .kind = "status",
             .run = run_status}};
}

} // namespace ibtrsctl
