// SPDX-License-Identifier: GPL-2.0
#include "export_json.h"
#include "ibtrs/config.h"
#include "strict_json.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

namespace ibtrs {
namespace {

/// Parses a list whose entries must differ in `identity`.
auto distinct_entries(const std::vector<Node> &nodes, const auto &parse, const auto &identity) {
    std::vector<decltype(parse(nodes.front()))> entries;
    std::set<std::string> seen;
    for (const Node &node : nodes) {
        entries.push_back(parse(node));
        const std::string name = std::invoke(identity, entries.back());
        if (!seen.insert(name).second) {
            node.refuse("repeats " + in_quotes(name), "Keep one of the two.");
        }
    }
    return entries;
}

std::vector<ExportSpec> parse_exports(const Node &list, const Resolver &resolve) {
    std::set<std::string> claimed;
    const auto parse = [&](const Node &node) {
        ExportSpec spec = parse_export(node, resolve);
        // Clones share an id, and a name may have passed from a disk that is away to another.
        if (spec.access == "rw" &&
            !claimed.insert(spec.device + " " + spec.disk_id.value_or("")).second) {
            node.refuse("is a second writable export of " + spec.device,
                        "Keep one, and make it shared if several clients must write.");
        }
        return spec;
    };
    return distinct_entries(list.items(), parse, &ExportSpec::name);
}

DeviceConfig parse_device(const Node &node) {
    node.expect_keys({"export", "access", "no_path_timeout_s", "stall_timeout_s", "io_timeout_s"});
    return {node.at("export").checked(attribute(Place::block_device, "export")),
            node.setting(Place::block_device, "access"),
            std::stoll(node.setting(Place::block_device, "no_path_timeout_s")),
            std::stoll(node.setting(Place::block_device, "stall_timeout_s")),
            std::stoll(node.setting(Place::block_device, "io_timeout_s"))};
}

std::vector<PathSpec> parse_paths(const Node &list, std::size_t most, const Resolver &resolve) {
    const auto nodes = list.items_or_self();
    if (nodes.size() > most) {
        list.refuse(fmt::format("has more than {} entries", most), "Give fewer.");
    }
    const auto parse = [&](const Node &node) {
        const std::string text = node.text();
        return node.parsed([&] { return parse_path(text, resolve); });
    };
    return distinct_entries(nodes, parse, &PathSpec::text);
}

void parse_security(const Node &node, SessionConfig &session) {
    constexpr Place place = Place::client_session;
    if (const auto key = node.find("server_key")) {
        session.server_key = key->checked(attribute(place, "server_key"));
        session.protect = "encrypt";
    }
    if (const auto protect = node.find("protect")) {
        session.protect = protect->checked(attribute(place, "protect"));
        if (session.protect == "encrypt" && !session.server_key) {
            protect->refuse("is encrypt, which needs keys", "Add the session's server_key.");
        }
    }
    if (session.protocol == "rtrs" && (session.server_key || session.protect != "none")) {
        node.refuse("has protocol rtrs, which has no keys and no protection", "Leave them out.");
    }
}

void parse_priorities(const Node &list, const Resolver &resolve, SessionConfig &session) {
    for (const Node &node : list.items()) {
        node.expect_keys({"path", "priority"});
        const Node path = node.at("path");
        const std::string text = path.text();
        const PathSpec spec = path.parsed([&] { return parse_path(text, resolve); });
        const auto priority =
            std::stoll(node.at("priority").checked(attribute(Place::client_path, "priority")));
        if (std::ranges::count(session.paths, spec) == 0) {
            path.refuse("is none of the session's paths", "Write it as it stands there.");
        }
        if (!session.priorities.emplace(spec.text(), priority).second) {
            path.refuse("repeats " + in_quotes(text), "Keep one of the two.");
        }
    }
}

SessionConfig parse_session(const Node &node, const Resolver &resolve) {
    constexpr Place place = Place::client_session;
    std::vector<std::string_view> keys{"name",        "paths",     "port",       "protocol",
                                       "poll_queues", "devices",   "server_key", "protect",
                                       "tcp_port",    "priorities"};
    for (const Attribute *setting : settings_of(place)) {
        keys.push_back(setting->key());
    }
    node.expect_keys(keys);

    SessionConfig session;
    session.name = name_at(node, "name");
    session.paths = parse_paths(node.at("paths"), max_paths, resolve);
    session.port = std::stoll(node.setting(place, "port"));
    session.tcp_port = std::stoll(node.setting(place, "tcp_port"));
    if (const auto priorities = node.find("priorities")) {
        parse_priorities(*priorities, resolve, session);
    }
    session.protocol = node.setting(place, "protocol");
    session.poll_queues = std::stoll(node.setting(place, "poll_queues"));
    for (const Attribute *setting : settings_of(place)) {
        if (std::string value = node.setting(place, setting->file); !value.empty()) {
            session.settings[std::string(setting->file)] = std::move(value);
        }
    }
    parse_security(node, session);
    check_heartbeat(session.settings, node.key());
    const Node devices = node.at("devices");
    session.devices = distinct_entries(devices.items(), parse_device, &DeviceConfig::export_name);
    if (session.devices.empty()) {
        devices.refuse("is empty", "A session closes with its last device: list one, or drop it.");
    }
    for (const DeviceConfig &device : session.devices) {
        if (session.protocol != "rtrs" && device.export_name.starts_with('/')) {
            devices.refuse("has the device path " + device.export_name,
                           "Give the export's name, or set the session's protocol to rtrs.");
        }
    }
    return session;
}

RdsPeerConfig parse_rds_peer(const Node &node, const Resolver &resolve) {
    node.expect_keys({"local_addr", "peer_addr", "paths"});
    const std::string local = node.at("local_addr").text();
    const std::string remote = node.at("peer_addr").text();
    const Node paths = node.at("paths");
    RdsPeerConfig peer{node.parsed([&] { return parse_rds_pair(local, remote, resolve); }),
                       parse_paths(paths, max_further_paths, resolve)};
    for (const PathSpec &path : peer.paths) {
        paths.parsed([&] { check_further_path(peer.pair, path); });
    }
    return peer;
}

RdsConfig parse_rds(const Node &node, std::optional<std::int64_t> block_port,
                    const Resolver &resolve) {
    node.expect_keys({"port", "allow", "keys", "peers", "carriers", "tcp_port"});
    RdsConfig rds;
    if (const auto port = node.find("port")) {
        rds.module.port = std::stoll(node.setting(Place::rds_parameters, "port"));
        if (rds.module.port == block_port) {
            port->refuse("is the same as listen_port", "Give each service a port of its own.");
        }
    }
    if (const auto allow = node.find("allow")) {
        rds.module.allow = parse_allow(*allow, resolve);
    }
    if (const auto keys = node.find("keys")) {
        const auto lists = texts_of(*keys);
        rds.module.keys = keys->parsed([&] { return parse_rds_keys(lists, resolve); });
    }
    if (node.find("carriers")) {
        rds.module.carriers = node.setting(Place::rds_parameters, "carriers");
    }
    if (node.find("tcp_port")) {
        rds.module.tcp_port = std::stoll(node.setting(Place::rds_parameters, "tcp_port"));
    }
    if (const auto peers = node.find("peers")) {
        rds.peers = distinct_entries(
            peers->items(), [&](const Node &peer) { return parse_rds_peer(peer, resolve); },
            [](const RdsPeerConfig &peer) { return peer.pair.text(); });
    }
    return rds;
}

MirrorSpec parse_mirror(const Node &node) {
    node.expect_keys({"name", "legs", "witness"});
    const auto witness = node.find("witness");
    const MirrorSpec spec{name_at(node, "name"), texts_of(node.at("legs")),
                          witness ? std::optional(witness->text()) : std::nullopt};
    return node.parsed([&] { return checked_spec(spec, 1); });
}

Config parse_top_level(const Node &top, const Resolver &resolve) {
    // First, since the keys of a later version would be unknown too.
    const Node version = top.at("version");
    if (trim(version.scalar()) != std::to_string(config_version) &&
        trim(version.scalar()) != std::to_string(latest_config_version)) {
        version.refuse("cannot be " + in_quotes(version.scalar()),
                       fmt::format("This release reads versions {} and {}.", config_version,
                                   latest_config_version));
    }
    top.expect_keys(
        {"$schema", "version", "listen_port", "tcp_port", "exports", "sessions", "rds", "mirrors"});
    Config config;
    if (top.find("listen_port")) {
        config.listen_port = std::stoll(top.setting(Place::block_server_parameters, "port"));
    }
    if (top.find("tcp_port")) {
        config.tcp_port = std::stoll(top.setting(Place::block_server_parameters, "tcp_port"));
    }
    if (const auto exports = top.find("exports")) {
        config.exports = parse_exports(*exports, resolve);
    }
    if (const auto sessions = top.find("sessions")) {
        config.sessions = distinct_entries(
            sessions->items(), [&](const Node &node) { return parse_session(node, resolve); },
            &SessionConfig::name);
    }
    if (const auto rds = top.find("rds")) {
        config.rds = parse_rds(*rds, config.listen_port, resolve);
    }
    if (const auto mirrors = top.find("mirrors")) {
        config.mirrors = distinct_entries(mirrors->items(), parse_mirror, &MirrorSpec::name);
    }
    return config;
}

std::vector<Node> export_nodes(const Json &top) {
    const auto exports = Node(top, "").find("exports");
    return exports ? exports->items() : std::vector<Node>{};
}

/// The keys of version 2 are written only where they matter, so that most files stay in version 1.
bool needs_version_2(const Json &json) {
    static constexpr std::array newer{"disk_id",      "takeover",      "stall_timeout_s",
                                      "io_timeout_s", "allow_keys",    "min_protect",
                                      "protect",      "keys",          "tcp",
                                      "tcp_port",     "priorities",    "carriers",
                                      "max_iops",     "max_bandwidth", "mirrors"};
    const auto has_tcp_path = [&] {
        return json.contains("paths") && json["paths"].dump().find("\"tcp:") != std::string::npos;
    };
    return json.is_structured() &&
           (std::ranges::any_of(newer, [&](const char *key) { return json.contains(key); }) ||
            has_tcp_path() || std::any_of(json.begin(), json.end(), needs_version_2));
}

Json paths_json(const std::vector<PathSpec> &paths) {
    Json list = Json::array();
    for (const PathSpec &path : paths) {
        list.push_back(path.text());
    }
    return list;
}

Json session_json(const SessionConfig &session) {
    Json json;
    json["name"] = session.name;
    json["paths"] = paths_json(session.paths);
    json["port"] = session.port;
    add_unless_usual(json, "tcp_port", session.tcp_port, default_tcp_port);
    for (const auto &[path, priority] : session.priorities) {
        json["priorities"].push_back({{"path", path}, {"priority", priority}});
    }
    json["protocol"] = session.protocol;
    json["poll_queues"] = session.poll_queues;
    if (session.server_key) {
        json["server_key"] = *session.server_key;
    }
    if (session.server_key || session.protect != "none") {
        json["protect"] = session.protect;
    }
    for (const Attribute *setting : settings_of(Place::client_session)) {
        if (const auto found = session.settings.find(setting->file);
            found != session.settings.end()) {
            json[std::string(setting->key())] = setting->type == Type::integer
                                                    ? Json(std::stoll(found->second))
                                                    : Json(found->second);
        }
    }
    for (const DeviceConfig &device : session.devices) {
        Json &entry = json["devices"].emplace_back();
        entry["export"] = device.export_name;
        entry["access"] = device.access;
        entry["no_path_timeout_s"] = device.no_path_timeout_s;
        add_unless_usual(entry, "stall_timeout_s", device.stall_timeout_s,
                         DeviceConfig{}.stall_timeout_s);
        add_unless_usual(entry, "io_timeout_s", device.io_timeout_s, DeviceConfig{}.io_timeout_s);
    }
    return json;
}

Json mirror_json(const MirrorSpec &mirror) {
    Json json{{"name", mirror.name}, {"legs", mirror.legs}};
    if (mirror.witness) {
        json["witness"] = *mirror.witness;
    }
    return json;
}

Json rds_json(const RdsConfig &rds) {
    Json json = Json::object();
    if (rds.module.port) {
        json["port"] = *rds.module.port;
    }
    if (rds.module.allow) {
        json["allow"] = *rds.module.allow;
    }
    if (rds.module.keys) {
        json["keys"] = *rds.module.keys;
    }
    if (rds.module.carriers) {
        json["carriers"] = *rds.module.carriers;
    }
    if (rds.module.tcp_port) {
        json["tcp_port"] = *rds.module.tcp_port;
    }
    if (rds.peers) {
        Json &list = json["peers"] = Json::array();
        for (const RdsPeerConfig &peer : *rds.peers) {
            Json &entry = list.emplace_back();
            entry["local_addr"] = peer.pair.local.text();
            entry["peer_addr"] = peer.pair.peer.text();
            entry["paths"] = paths_json(peer.paths);
        }
    }
    return json;
}

} // namespace

Config parse_config(std::string_view bytes, const std::string &origin, const Resolver &resolve) {
    const Json json = parse_json(strict_json(bytes, origin), origin);
    try {
        return parse_top_level(Node(json, ""), resolve);
    } catch (const Error &error) {
        throw Error(Failure::bad_config, origin + ": " + error.object, error.cause,
                    error.next_step);
    }
}

std::vector<ExportSpec> exported_disks(std::string_view bytes, const std::string &origin) {
    const Json json = parse_json(strict_json(bytes, origin), origin);
    std::vector<ExportSpec> specs;
    for (const Node &node : export_nodes(json)) {
        try {
            specs.push_back(parse_claim(node));
        } catch (const Error &) {
            continue; // `apply` names the mistake
        }
    }
    return specs;
}

std::vector<std::string> doubts_about_config(std::string_view bytes) {
    const Json json = parse_json(strict_json(bytes, ""), "");
    std::vector<Node> owners = export_nodes(json);
    if (const auto rds = Node(json, "").find("rds")) {
        owners.push_back(*rds);
    }
    std::vector<std::string> lists;
    for (const Node &owner : owners) {
        const auto allow = owner.find("allow");
        for (const Node &entry : allow ? allow->items_or_self() : std::vector<Node>{}) {
            lists.push_back(entry.text());
        }
    }
    return doubts_about_networks(lists);
}

std::string format_config(const Config &config) {
    Json json;
    json["version"] = config_version;
    if (config.listen_port) {
        json["listen_port"] = *config.listen_port;
    }
    if (config.tcp_port) {
        json["tcp_port"] = *config.tcp_port;
    }
    const auto add_list = [&](const char *key, const auto &entries, const auto &to_json) {
        if (entries) {
            Json &list = json[key] = Json::array();
            for (const auto &entry : *entries) {
                list.push_back(to_json(entry));
            }
        }
    };
    add_list("exports", config.exports, export_json);
    add_list("sessions", config.sessions, session_json);
    add_list("mirrors", config.mirrors, mirror_json);
    if (config.rds) {
        json["rds"] = rds_json(*config.rds);
    }
    json["version"] = needs_version_2(json) ? latest_config_version : config_version;
    return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

} // namespace ibtrs
