// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/doctor.h"

#include "doctor_disks.h"
#include "ibtrs/error.h"
#include "ibtrs/keys.h"
#include "ibtrs/rds_pair.h"
#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "refusals.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

namespace ibtrs {
namespace {

/// RoCE's payloads are powers of two, and its headers take up to this much of a frame.
constexpr std::int64_t roce_header_bytes = 96;
constexpr std::int64_t usual_roce_payload = 1024;

struct Advice {
    std::string_view keyword;
    std::string_view next_step;
};

// The first keyword that a reason contains decides.
constexpr auto path_advice = std::to_array<Advice>({
    {"mtu", "Use one MTU on both hosts and every switch between them: ip link set INTERFACE mtu N"},
    {"nothing listens on tcp",
     "Offer an export there, on the server: ibtrsctl export set NAME --tcp. Then compare both "
     "hosts' tcp_port, and see whether a firewall rejects it."},
    {"tcp port", "A firewall may be in the way. Open the server's tcp_port in it, and try: ping"},
    {"allows tcp:",
     "If the client should have one: ibtrsctl export set NAME --tcp --allow-add ADDRESS"},
    {"allow tcp:",
     "A session may use TCP only if all of its exports do: ibtrsctl export set NAME --tcp"},
    {"has no tcp", "Remove the path. Mainline's protocol needs RDMA."},
    {"_limit_mb", "Close sessions on the server, or raise that limit of ibtrs_server."},
    {"not allow key", "If the client should have it: ibtrsctl export set NAME --allow-key-add KEY"},
    {"rds has", "Give both hosts each other's key: ibtrsctl rds keys PEER=KEY"},
    {"needs a key", "Map it with --server-key. That needs release 0.2 or later on the client."},
    {"needs protect=", "Map it with that --protect, or lower the export's --min-protect."},
    {"key", "Run ibtrsctl key show on the server, and give the client what it prints: ibtrsctl "
            "session set NAME --server-key KEY"},
    {"and the session",
     "A session's sizes are fixed when it opens. Unmap its disks, and map them again with this "
     "path while its link is up."},
    {"damaged", "Check the link's cables, switches and adapters, and both hosts' memory."},
    {"does not allow",
     "A session may use only what all of its exports allow. Add the address to that export's "
     "list, or map it in a session of its own."},
    {"no export allows",
     "If the client should have one: ibtrsctl export set NAME --allow-add ADDRESS"},
    {"no rdma device",
     "Give the route's interface an RDMA device with rdma link add, or use a tcp: path."},
    {"was removed", "The path returns by itself once the RDMA device is back: rdma link"},
    {"not one of this host's", "Give the address back to its interface, or replace the path."},
    {"no route", "Add an address on that network, or a route: ip route"},
    {"not allowed",
     "Add the source address to the allow-list of the export or of RDS, on the server."},
    {"same two addresses", "Remove one of the two paths."},
    {"not know the session", "Check that all of the session's paths lead to one server."},
    {"max_sessions", "Close sessions on the server, or raise max_sessions of ibtrs_server."},
    {"memory", "Free some memory. The path keeps trying."},
    {"speaks", "Check the port, and that both hosts run compatible releases."},
    {"protocol", "Check that both hosts run compatible releases, and see both kernel logs."},
    {"refused", "Check that the server's module is loaded, and listens on the session's port."},
    {"", "Check the link, the server, and that large packets pass: ping -M do -s SIZE"},
});

std::string advice_for(std::span<const Advice> table, std::string_view reason) {
    const std::string lowered = lower_case(reason);
    return std::string(std::ranges::find_if(table, [&](const Advice &advice) {
                           return lowered.find(advice.keyword) != std::string::npos;
                       })->next_step);
}

/// Drivers answer EINVAL for what does not apply to them, like an unused GID's interface.
std::string read_if_there(const std::string &folder, std::string_view file) {
    try {
        const auto opened = Folder::open(folder);
        return opened ? opened->read(file).value_or("") : "";
    } catch (const Error &) {
        return "";
    }
}

std::vector<std::string> subfolders_of(const std::string &path) {
    const auto folder = Folder::open(path);
    return folder ? folder->subfolders() : std::vector<std::string>{};
}

std::string mac_digits(std::string address) {
    constexpr std::size_t digits = 12;
    std::erase(address, ':');
    return address.substr(0, digits);
}

bool gets_by_with_tcp(const Snapshot &running, const std::vector<PathSpec> &planned) {
    using std::ranges::any_of;
    return any_of(planned, [](auto &path) { return path.destination.tcp; }) ||
           any_of(running.exports, [](auto &exported) { return exported.tcp == true; }) ||
           any_of(running.client_sessions,
                  [](auto &session) { return any_of(session.paths, &Path::is_tcp); }) ||
           (running.rds && running.rds->carriers == "tcp");
}

class Doctor {
public:
    explicit Doctor(const System &system) : system_(system) {}

    std::vector<Finding> examine(const Snapshot &running, const std::vector<PathSpec> &planned) && {
        check_modules(running);
        check_rdma_devices(gets_by_with_tcp(running, planned));
        check_routes(planned, "the given paths");
        for (const ClientSession &session : running.client_sessions) {
            check_session(session);
        }
        for (const ServerSession &session : running.server_sessions) {
            if (session.state != "connected") {
                warning("session", fmt::format("the client of session {} is away", session.name),
                        "Run ibtrsctl doctor there. The session ends when its lease does.");
            }
            if (session.path_fault) {
                problem("path",
                        fmt::format("the client of session {} reports {}", session.name,
                                    *session.path_fault),
                        "Run ibtrsctl doctor there, and check this host's end of that link.");
            }
            for (const ServerPath &path : session.paths) {
                check_counters(path);
            }
        }
        if (running.server) {
            check_server(*running.server);
        }
        check_keys(running);
        std::ranges::move(diagnose_disks(running), std::back_inserter(findings_));
        if (running.rds) {
            check_rds(*running.rds);
        }
        return std::move(findings_);
    }

private:
    void ok(const char *check, std::string message) {
        findings_.push_back({check, "ok", std::move(message), std::nullopt});
    }
    void warning(const char *check, std::string message, std::string next_step) {
        findings_.push_back({check, "warning", std::move(message), std::move(next_step)});
    }
    void problem(const char *check, std::string message, std::string next_step) {
        findings_.push_back({check, "problem", std::move(message), std::move(next_step)});
    }

    void check_modules(const Snapshot &running) {
        std::vector<std::string> missing;
        for (const std::string module : {"ibnbd_client", "ibnbd_server"}) {
            if (Folder::open(system_.root + "/kernel/" + module)) {
                ok("modules", module + " is loaded");
            } else if (system_.module_is_installed && system_.module_is_installed(module)) {
                ok("modules", module + " is installed, and is loaded when needed");
            } else {
                missing.push_back(module);
            }
        }
        const std::string install = "Install this kernel's headers, and see: dkms status";
        // A host needs only the module of its role.
        if (missing.size() == 1 || running.rds) {
            for (const std::string &module : missing) {
                warning("modules", module + " is neither loaded nor installed", install);
            }
        } else if (!missing.empty()) {
            problem("modules", "neither ibnbd_client nor ibnbd_server is installed", install);
        }
        if (running.rds) {
            ok("modules", "ibtrs_rds is loaded");
        } else if (running.in_tree_rds) {
            // No problem, since a host may use it on purpose.
            const Error in_the_way = rds_is_absent(true);
            warning("modules", in_the_way.what(), in_the_way.next_step);
        } else if (system_.module_is_installed && system_.module_is_installed("ibtrs_rds")) {
            ok("modules", "ibtrs_rds is installed, and is loaded only when asked for");
        }
    }

    void check_rdma_devices(bool optional) {
        const std::string devices = system_.root + "/class/infiniband";
        const auto names = subfolders_of(devices);
        bool any_active = false;
        for (const std::string &device : names) {
            const std::string ports = fmt::format("{}/{}/ports", devices, device);
            for (const std::string &port : subfolders_of(ports)) {
                any_active |= check_port(fmt::format("{}/{}", ports, port),
                                         fmt::format("{} port {}", device, port));
            }
        }
        if (names.empty() && optional) {
            ok("rdma_device", "there is no RDMA device, and this host uses TCP");
        } else if (names.empty()) {
            problem("rdma_device", "there is no RDMA device",
                    "Use TCP, with export add --tcp and map --path tcp:ADDRESS. Or load the "
                    "adapter's driver, or make a soft one: "
                    "systemctl enable --now ibtrs-rxe@INTERFACE");
        } else if (!any_active) {
            problem("rdma_device", "no RDMA port is active", "Bring up one of the ports above.");
        }
    }

    bool check_port(const std::string &folder, const std::string &port) {
        constexpr int gids_to_try = 16; // further ones belong to VLANs, found by their lower device
        const std::string state = read_if_there(folder, "state"); // "4: ACTIVE"
        const bool active = state.ends_with("ACTIVE");
        const bool infiniband = read_if_there(folder, "link_layer") == "InfiniBand";
        has_infiniband_ |= infiniband;
        for (int gid = 0; gid < gids_to_try; ++gid) {
            const auto interface = read_if_there(folder, fmt::format("gid_attrs/ndevs/{}", gid));
            if (!interface.empty()) {
                rdma_interfaces_.insert(interface);
            }
        }
        // An iWARP port names no interface, but its GID starts with that interface's address.
        if (read_if_there(folder, "gid_attrs/ndevs/0").empty() && !infiniband) {
            iwarp_addresses_.insert(mac_digits(read_if_there(folder, "gids/0")));
        }
        if (active) {
            ok("port", port + " is active");
        } else {
            warning("port",
                    fmt::format("{} is {}", port, lower_case(state.substr(state.find(' ') + 1))),
                    infiniband && state.ends_with("INIT")
                        ? "Start a subnet manager, like opensm."
                        : "Check the cable and the switch, and set the interface up.");
        }
        return active;
    }

    std::string interface_file(const std::string &interface, std::string_view file) const {
        return read_if_there(system_.root + "/class/net/" + interface, file);
    }

    bool has_rdma(const std::string &interface, int depth = 0) const {
        constexpr std::string_view lower = "lower_";
        constexpr int deepest_stack = 8;
        const std::string mac = mac_digits(interface_file(interface, "address"));
        // IPoIB interfaces, of type 32, are not listed with their port's GIDs.
        if (rdma_interfaces_.contains(interface) ||
            (!mac.empty() && iwarp_addresses_.contains(mac)) ||
            (has_infiniband_ && interface_file(interface, "type") == "32")) {
            return true;
        }
        return depth < deepest_stack &&
               std::ranges::any_of(subfolders_of(system_.root + "/class/net/" + interface),
                                   [&](const std::string &name) {
                                       return name.starts_with(lower) &&
                                              has_rdma(name.substr(lower.size()), depth + 1);
                                   });
    }

    void check_routes(const std::vector<PathSpec> &paths, const std::string &owner) {
        std::set<std::int64_t> mtus;
        for (const PathSpec &path : paths) {
            if (path.destination.family == Address::Family::gid) {
                if (!has_infiniband_) {
                    problem("route", path.text() + " needs an InfiniBand port",
                            "On RoCE and iWARP, use IP addresses.");
                }
            } else if (!system_.find_route) {
                warning("route", "the route of " + path.text() + " was not checked",
                        "Routes are checked only when the sysfs root is /sys.");
            } else if (const auto mtu = check_route(path)) {
                mtus.insert(*mtu);
            }
        }
        if (mtus.size() > 1) {
            warning("mtu", fmt::format("the MTUs of {} differ: {}", owner, fmt::join(mtus, ", ")),
                    "If that is not meant, even them out: ip link set INTERFACE mtu N");
        }
    }

    /// Returns the MTU of a route that can work.
    std::optional<std::int64_t> check_route(const PathSpec &path) {
        const auto route = system_.find_route(path);
        if (!route) {
            problem("route", path.text() + " has no route",
                    path.source ? "Check that the source is this host's, and see: ip route"
                                : "Add an address on that network, or a route: ip route");
            return std::nullopt;
        }
        if (route->local) {
            ok("route", path.text() + " leads to this host");
            return std::nullopt;
        }
        const std::string leaves = fmt::format("{} leaves by {}", path.text(), route->interface);
        const std::string state = interface_file(route->interface, "operstate");
        if (state.ends_with("down")) {
            problem("route", leaves + ", which has no link", "Check the cable and the switch.");
            return std::nullopt;
        }
        if (!path.destination.tcp && !has_rdma(route->interface)) {
            problem(
                "route", leaves + ", which has no RDMA device",
                "Put tcp: before the address, use one on an RDMA network, or make a soft device: "
                "systemctl enable --now ibtrs-rxe@" +
                    route->interface);
            return std::nullopt;
        }
        ok("route", leaves);
        return check_mtu(path, *route, leaves);
    }

    std::optional<std::int64_t> check_mtu(const PathSpec &path, const Route &route,
                                          const std::string &leaves) {
        const auto mtu = parse_number<std::int64_t>(interface_file(route.interface, "mtu"));
        if (!mtu) {
            return std::nullopt;
        }
        // TCP keeps to the route's MTU, which routers on the way can lower.
        const bool tcp = path.destination.tcp;
        const auto passes = probe(path, *mtu);
        if (passes &&
            passes < (tcp ? system_.find_route(path).value_or(route).mtu.value_or(*mtu) : *mtu)) {
            problem("mtu",
                    fmt::format("{} with MTU {}, but the largest packet that passes has {} bytes",
                                leaves, *mtu, *passes),
                    advice_for(path_advice, "mtu"));
        } else if (!tcp && route.mtu && route.mtu < mtu) {
            warning("mtu",
                    fmt::format("{} with MTU {}, but its route takes {}", leaves, *mtu, *route.mtu),
                    "RoCE follows the interface and never fragments. Make the two the same.");
        } else if (*mtu < usual_roce_payload + roce_header_bytes) {
            warning("mtu", fmt::format("{}, whose MTU of {} makes packets tiny", leaves, *mtu),
                    "Raise it on both hosts and the switch: ip link set INTERFACE mtu N");
        } else {
            ok("mtu", fmt::format("{} with MTU {}", leaves, *mtu));
        }
        return mtu;
    }

    /// Many sessions may share a path, and one that is dead takes a while to say so.
    std::optional<std::int64_t> probe(const PathSpec &path, std::int64_t mtu) {
        const auto [known, is_new] = probed_.try_emplace(path.text());
        if (is_new && system_.largest_packet) {
            known->second = system_.largest_packet(path, mtu);
        }
        return known->second;
    }

    void check_session(const ClientSession &session) {
        if (session.paths.empty()) {
            problem("session", fmt::format("session {} has no path", session.name),
                    fmt::format("Add one: ibtrsctl path add {} PATH", session.name));
        }
        std::vector<PathSpec> specs;
        for (const ClientPath &path : session.paths) {
            specs.push_back(parse_path(path.spec));
            check_path(path);
            check_counters(path);
        }
        check_routes(specs, "session " + session.name);
    }

    void check_path(const ClientPath &path) {
        std::string message =
            fmt::format("path {} of session {} is {}", path.name, path.session, path.phase);
        if (path.last_failure) {
            message += "; its last failure: " + *path.last_failure;
        }
        if (path.shunned()) {
            message += "; it is on standby: " + path.standby_reason.value_or(*path.standby);
        }
        if (path.shunned() && path.connected()) {
            problem(
                "path", message,
                "Check its cable, its switch ports' counters and flow control. It is used again "
                "once it has behaved for a while, or after: ibtrsctl path reconnect");
        } else if (path.connected()) {
            ok("path", message);
        } else if (path.phase == "disconnected") {
            problem("path", message,
                    fmt::format("It stays down until: ibtrsctl path reconnect {} {}", path.session,
                                path.name));
        } else {
            problem("path", message, advice_for(path_advice, path.last_failure.value_or("")));
        }
    }

    template <typename AnyPath> void check_counters(const AnyPath &path) {
        auto stats = Reader(system_.root).stats(path);
        if (const auto failures = stats ? stats->transport["mapping_failures"] : 0) {
            warning("dma",
                    fmt::format("path {} of session {} found no room to map memory {} times",
                                path.name, path.session, failures),
                    "I/O waits meanwhile. Give the host more bounce buffers, with swiotlb= on the "
                    "kernel's command line.");
        }
        if (const auto failures = stats ? stats->transport["registration_failures"] : 0) {
            warning("dma",
                    fmt::format("path {} of session {} failed {} requests whose memory its RDMA "
                                "device could not register",
                                path.name, path.session, failures),
                    "That is a fault of IBTRS or of the adapter's driver. Report it, with dmesg.");
        }
        if (const auto damaged = stats ? stats->transport["damaged_frames"] : 0) {
            warning("path",
                    fmt::format("path {} of session {} received {} frames that were damaged or "
                                "forged",
                                path.name, path.session, damaged),
                    "They were not used, and their requests were sent again. " +
                        advice_for(path_advice, "damaged"));
        }
        // One may fail together with its path, so it is a fault only if most do.
        if (const auto failures = stats ? stats->transport["extension_failures"] : 0;
            failures > 0 && failures > stats->transport["extensions"]) {
            warning("path",
                    fmt::format("path {} of session {} failed {} times to add a connection for "
                                "each CPU",
                                path.name, path.session, failures),
                    "It works, but all CPUs share one connection. The client's dmesg says why; "
                    "the usual cause is the server's memory_limit_mb or address_limit_mb.");
        }
    }

    void check_key_files(const std::vector<std::string> &loaded) try {
        const HostKeys files = read_host_keys(system_);
        if (files.current && !loaded.empty() && loaded.front() != files.current) {
            warning("keys", "the modules have another key than this host's file",
                    "Hand them the file's: ibtrsctl key show");
        } else if (files.next) {
            warning("keys", "this host's next key is made, and not in use yet",
                    "Once its peers have it: ibtrsctl key rotate");
        } else if (files.current) {
            ok("keys", "this host's key is " + *files.current);
        }
    } catch (const Error &error) {
        if (error.failure != Failure::needs_root) {
            problem("keys", error.what(), error.next_step);
        }
    }

    void check_keys(const Snapshot &running) {
        const bool needed = (running.rds && !running.rds->keys.empty()) ||
                            std::ranges::any_of(running.exports, [](const Export &exported) {
                                return exported.allow_keys || exported.min_protect == "encrypt";
                            });
        if (needed && running.public_keys.empty()) {
            problem("keys", "an export or RDS asks for keys, and the modules lack this host's own",
                    "Hand it to them: ibtrsctl key show");
        }
        check_key_files(running.public_keys);
    }

    void check_server(const Server &server) {
        if (server.reason) {
            warning("server", *server.reason, advice_for(path_advice, *server.reason));
        }
        if (server.memory_used_bytes > server.memory_limit_bytes / 10 * 9) {
            warning("server",
                    fmt::format("sessions hold {} of the {} MiB that they may",
                                server.memory_used_bytes >> 20, server.memory_limit_bytes >> 20),
                    "Further ones will be refused. Raise memory_limit_mb of ibtrs_server.");
        }
    }

    void check_rds(const Rds &rds) {
        if (std::ssize(rds.peers) >= rds.max_peers) {
            warning("rds", fmt::format("RDS has {} peers, the most it can", rds.peers.size()),
                    "A send to another fails. Raise max_peers of ibtrs_rds.");
        }
        for (const RdsPeer &peer : rds.peers) {
            check_rds_peer(rds, peer);
        }
    }

    void check_rds_peer(const Rds &rds, const RdsPeer &peer) {
        const std::string object = "RDS peer " + peer.name;
        const std::string message = fmt::format("{} is {}", object, peer.state);
        if (peer.state == "connecting") {
            problem("rds", message,
                    fmt::format("Check that it has ibtrs_rds loaded, on port {}, and allows {}.",
                                rds.port, peer.local));
        } else {
            ok("rds", message);
        }
        const RdsPair pair = pair_of(peer);
        std::vector<PathSpec> paths{{pair.local, pair.peer}};
        paths.front().source->tcp = paths.front().destination.tcp = rds.carriers == "tcp";
        for (const std::string &path : peer.paths) {
            paths.push_back(parse_path(path));
        }
        // When the peer dials, these are the sources of its paths.
        for (const PathSpec &path : paths) {
            if (!allows(rds.allow, path.destination)) {
                warning("rds",
                        fmt::format("{} uses {}, which the allow-list lacks", object,
                                    path.destination.bare()),
                        "Give the whole list again, with it: ibtrsctl rds allow LIST");
            }
        }
        // The routes of a client's session have been checked with it.
        if (peer.role != "client" || !peer.session) {
            check_routes(paths, object);
        }
    }

    const System &system_;
    std::set<std::string> rdma_interfaces_;
    std::set<std::string> iwarp_addresses_;
    std::map<std::string, std::optional<std::int64_t>> probed_;
    bool has_infiniband_ = false;
    std::vector<Finding> findings_;
};

} // namespace

std::vector<Finding> diagnose(const System &system, const Snapshot &running,
                              const std::vector<PathSpec> &planned_paths) {
    return Doctor(system).examine(running, planned_paths);
}

} // namespace ibtrs
