// SPDX-License-Identifier: GPL-2.0
#include "export_json.h"

namespace ibtrs {

std::vector<std::string> parse_allow(const Node &allow, const Resolver &resolve) {
    const auto lists = texts_of(allow);
    return allow.parsed([&] { return parse_allow_list(lists, resolve); });
}

ExportSpec parse_claim(const Node &node) {
    constexpr Place place = Place::block_export;
    ExportSpec spec;
    spec.name = name_at(node, "name");
    spec.device = node.at("device").checked(attribute(place, "device"));
    spec.access = node.setting(place, "access");
    if (const auto id = node.find("disk_id")) {
        spec.disk_id = id->checked(attribute(place, "disk_id"));
    }
    return spec;
}

ExportSpec parse_export(const Node &node, const Resolver &resolve) {
    constexpr Place place = Place::block_export;
    node.expect_keys({"name", "device", "allow", "access", "shared", "rtrs", "wwid", "disk_id",
                      "takeover", "stall_timeout_s", "allow_keys", "min_protect", "tcp", "max_iops",
                      "max_bandwidth"});
    ExportSpec spec = parse_claim(node);
    spec.allow = parse_allow(node.at("allow"), resolve);
    spec.shared = node.setting(place, "shared") == "1";
    spec.rtrs = node.setting(place, "rtrs") == "1";
    if (const auto wwid = node.find("wwid")) {
        spec.wwid = checked_wwid(wwid->text(), wwid->key());
    }
    spec.takeover = node.setting(place, "takeover");
    spec.stall_timeout_s = std::stoll(node.setting(place, "stall_timeout_s"));
    if (const auto keys = node.find("allow_keys")) {
        spec.allow_keys = parse_key_list(texts_of(*keys), keys->key());
    }
    spec.min_protect = node.setting(place, "min_protect");
    spec.tcp = node.setting(place, "tcp") == "1";
    spec.max_iops = std::stoll(node.setting(place, "max_iops"));
    spec.max_bandwidth = std::stoll(node.setting(place, "max_bandwidth"));
    return spec;
}

Json export_json(const ExportSpec &spec) {
    Json json;
    json["name"] = spec.name;
    json["device"] = spec.device;
    json["allow"] = spec.allow;
    json["access"] = spec.access;
    json["shared"] = spec.shared;
    json["rtrs"] = spec.rtrs;
    if (spec.wwid) {
        json["wwid"] = *spec.wwid;
    }
    add_unless_usual(json, "disk_id", spec.disk_id.value_or(""), "");
    add_unless_usual(json, "takeover", spec.takeover, ExportSpec{}.takeover);
    add_unless_usual(json, "stall_timeout_s", spec.stall_timeout_s, ExportSpec{}.stall_timeout_s);
    if (spec.allow_keys) {
        json["allow_keys"] = *spec.allow_keys;
    }
    add_unless_usual(json, "min_protect", spec.min_protect, ExportSpec{}.min_protect);
    add_unless_usual(json, "tcp", spec.tcp, false);
    add_unless_usual(json, "max_iops", spec.max_iops, 0);
    add_unless_usual(json, "max_bandwidth", spec.max_bandwidth, 0);
    return json;
}

} // namespace ibtrs
