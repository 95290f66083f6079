// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/config.h"

#include <algorithm>
#include <map>

namespace ibtrs {

ExportSpec spec_of(const Export &exported) {
    return {.name = exported.name,
            .device = exported.file.value_or(exported.device),
            .allow = parse_allow_list(exported.allow),
            .access = exported.access,
            .shared = exported.shared,
            .rtrs = exported.rtrs,
            // Pinning the disk's own wwid would make a replacement pass for the same disk.
            .wwid = exported.wwid_source == "operator" ? exported.wwid : std::nullopt,
            .disk_id = exported.disk_id,
            .takeover = exported.takeover.value_or(ExportSpec{}.takeover),
            .stall_timeout_s = exported.stall_timeout_s.value_or(ExportSpec{}.stall_timeout_s),
            .allow_keys = parse_key_list({key_list_text(exported.allow_keys)}, "a key"),
            .min_protect = exported.min_protect.value_or(ExportSpec{}.min_protect),
            .tcp = exported.tcp.value_or(false),
            .max_iops = exported.max_iops.value_or(0),
            .max_bandwidth = exported.max_bandwidth.value_or(0)};
}

DeviceConfig config_of(const Device &device) {
    const DeviceConfig usual;
    return {device.export_name, device.access, device.no_path_timeout_s,
            device.stall_timeout_s.value_or(usual.stall_timeout_s),
            device.io_timeout_s.value_or(usual.io_timeout_s)};
}

RdsConfig config_of(const Rds &rds) {
    std::vector<RdsPeerConfig> peers;
    for (const RdsPeer &peer : rds.peers) {
        if (!peer.paths.empty()) {
            peers.push_back({pair_of(peer), {}});
            for (const std::string &path : peer.paths) {
                peers.back().paths.push_back(parse_path(path));
            }
        }
    }
    const auto keys = rds.keys.empty() ? std::nullopt : std::optional(parse_rds_keys(rds.keys));
    RdsSpec module{rds.port, parse_allow_list(rds.allow), keys};
    if (rds.carriers.value_or("rdma") != "rdma") {
        module.carriers = rds.carriers;
        module.tcp_port = rds.tcp_port;
    }
    return {std::move(module), std::move(peers)};
}

Config config_of(const Snapshot &snapshot) {
    Config config{snapshot.listen_port, std::vector<ExportSpec>{}, std::vector<SessionConfig>{}};
    for (const Export &exported : snapshot.exports) {
        config.exports->push_back(spec_of(exported));
    }
    std::map<std::string, std::vector<DeviceConfig>> devices;
    for (const Device &device : snapshot.devices) {
        devices[device.session].push_back(config_of(device));
    }
    for (const ClientSession &session : snapshot.client_sessions) {
        if (!devices.contains(session.name) || session.name.starts_with(csi_session_prefix)) {
            continue;
        }
        SessionConfig saved{.name = session.name,
                            .paths = {},
                            .port = session.port,
                            .protocol = session.protocol,
                            .settings = settings_of(session),
                            .devices = devices[session.name],
                            .poll_queues = session.poll_queues,
                            .server_key = session.server_key,
                            .protect = session.protect.value_or("none"),
                            .tcp_port = session.tcp_port.value_or(default_tcp_port)};
        for (const ClientPath &path : session.paths) {
            const PathSpec &spec = saved.paths.emplace_back(parse_path(path.spec));
            if (path.priority && path.priority != spec.usual_priority()) {
                saved.priorities[spec.text()] = *path.priority;
            }
        }
        // No cap must stay no cap when the next negotiation gives another depth.
        if (session.user_queue_depth >= session.queue_depth) {
            saved.settings.erase("user_queue_depth");
        }
        config.sessions->push_back(std::move(saved));
    }
    if (snapshot.tcp_port != default_tcp_port) {
        config.tcp_port = snapshot.tcp_port;
    }
    if (snapshot.rds) {
        config.rds = config_of(*snapshot.rds);
    }
    return config;
}

} // namespace ibtrs
