// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/exports.h"

#include "ibtrs/attributes.h"
#include "ibtrs/disks.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace ibtrs {
namespace {

const ServerSession &session_of(const ExportUser &user,
                                const std::vector<ServerSession> &sessions) {
    static const ServerSession gone;
    const auto found = std::ranges::find(sessions, user.session, &ServerSession::name);
    return found != sessions.end() ? *found : gone;
}

std::vector<Address> sources_of(const ServerSession &session) {
    std::vector<Address> sources;
    for (const ServerPath &path : session.paths) {
        const auto source = parse_address(path.source.value_or(""));
        if (source && std::ranges::count(sources, *source) == 0) {
            sources.push_back(*source);
        }
    }
    return sources;
}

} // namespace

std::optional<std::string> disk_at(const System &system, const std::string &path) {
    return system.kernel_name ? system.kernel_name(path) : std::nullopt;
}

bool is_regular_file(const System &system, const std::string &path) {
    return system.is_regular_file && system.is_regular_file(path);
}

std::string record_file(const System &system, std::string_view name) {
    return fmt::format("{}/{}.record", system.state_folder, name);
}

bool can_change_writers(const Export &exported) {
    return exported.max_iops.has_value();
}

bool same_disk(const ExportSpec &a, const ExportSpec &b) {
    return a.disk_id && b.disk_id ? a.disk_id == b.disk_id : a.device == b.device;
}

std::string locate_disk(const System &system, const ExportSpec &spec) {
    const auto name = disk_at(system, spec.device);
    if (!spec.disk_id || (name && disk_id(system.root, *name) == spec.disk_id)) {
        return spec.device;
    }
    const auto found = disks_with_id(system.root, *spec.disk_id);
    if (found.size() == 1) {
        const std::string node = node_of(found.front());
        return system.lasting_path ? system.lasting_path(node) : node;
    }
    const std::string object = "export " + spec.name;
    if (!found.empty()) {
        throw Error(Failure::invalid, object,
                    fmt::format("cannot tell its disk among {}, which share one id",
                                fmt::join(found, ", ")),
                    "Name one of them as its device.");
    }
    throw Error(Failure::not_found, object,
                fmt::format("cannot find its disk, {}{}", *spec.disk_id,
                            name ? fmt::format(": {} is another", spec.device) : ""),
                "Bring the disk back. To serve another under this name, delete the export's "
                "disk_id from the file.");
}

std::optional<Error> absence_of(const System &system, const ExportSpec &spec) {
    try {
        // A plan for the boot has no way to ask, since a disk may be late.
        if (system.is_block_device && !system.is_block_device(locate_disk(system, spec)) &&
            !is_regular_file(system, spec.device)) {
            return Error(
                Failure::not_found, "export " + spec.name,
                fmt::format("cannot use {}, which is no block device or file", spec.device),
                "See the disks: lsblk. Names under /dev/disk/by-id outlive a reboot.");
        }
    } catch (const Error &error) {
        return error;
    }
    return std::nullopt;
}

bool is_disk_of(const System &system, const ExportSpec &spec, const std::string &name,
                const std::vector<std::string> &links) {
    const auto matches = [&](const std::string &candidate) {
        return spec.disk_id ? disk_id(system.root, candidate) == spec.disk_id
                            : disk_at(system, spec.device) == candidate;
    };
    const auto whole = whole_disk_of(system.root, name);
    return matches(name) || (whole && matches(*whole)) ||
           (!spec.disk_id && std::ranges::count(links, spec.device) > 0);
}

std::vector<CutOff> distrusted_by(const AllowedKeys &keys, std::string_view min_protect,
                                  const Export &exported,
                                  const std::vector<ServerSession> &sessions) {
    const auto rank = [](std::string_view level) {
        const auto levels = attribute(Place::block_export, "min_protect").choices;
        return std::ranges::find(levels, level, &Choice::name);
    };
    std::vector<CutOff> all;
    for (const ExportUser &user : exported.sessions) {
        const ServerSession &session = session_of(user, sessions);
        if ((keys && std::ranges::count(*keys, session.client_key) == 0) ||
            rank(session.protect.value_or("none")) < rank(min_protect)) {
            all.push_back({user.session, user.peer_hostname, {}, true});
            for (const Address &source : sources_of(session)) {
                all.back().addresses.push_back(source.bare());
            }
        }
    }
    return all;
}

std::vector<CutOff> cut_off_by(const std::vector<std::string> &allow, const Export &exported,
                               const std::vector<ServerSession> &sessions) {
    std::vector<CutOff> all;
    for (const ExportUser &user : exported.sessions) {
        const auto sources = sources_of(session_of(user, sessions));
        CutOff cut{user.session, user.peer_hostname, {}};
        for (const Address &source : sources) {
            if (!allows(allow, source)) {
                cut.addresses.push_back(source.bare());
            }
        }
        cut.loses_export = cut.addresses.size() == sources.size();
        const bool only_widens =
            std::ranges::count(allow, "any") > 0 ||
            std::ranges::all_of(parse_allow_list(exported.allow),
                                [&](auto &old) { return std::ranges::count(allow, old) > 0; });
        if (!cut.addresses.empty() || (sources.empty() && !only_widens)) {
            all.push_back(std::move(cut));
        }
    }
    return all;
}

std::vector<CutOff> cut_off_without_tcp(const Export &exported,
                                        const std::vector<ServerSession> &sessions) {
    std::vector<CutOff> all;
    for (const ExportUser &user : exported.sessions) {
        const auto sources = sources_of(session_of(user, sessions));
        CutOff cut{user.session, user.peer_hostname, {}};
        for (const Address &source : sources) {
            if (source.tcp) {
                cut.addresses.push_back(source.text());
            }
        }
        cut.loses_export = cut.addresses.size() == sources.size();
        if (!cut.addresses.empty()) {
            all.push_back(std::move(cut));
        }
    }
    return all;
}

std::vector<std::string> users_named(std::string_view client, const Export &exported,
                                     const std::vector<ServerSession> &sessions) {
    const auto address = parse_address(client);
    std::vector<std::string> names;
    for (const ExportUser &user : exported.sessions) {
        const ServerSession &session = session_of(user, sessions);
        if (user.session == client || session.client_name == client ||
            session.peer_hostname == client ||
            (address &&
             std::ranges::count(sources_of(session), address->bare(), &Address::bare) > 0)) {
            names.push_back(user.session);
        }
    }
    return names;
}

std::vector<std::string> wwid_twins(const Export &exported, const std::vector<Export> &all) {
    std::vector<std::string> twins;
    for (const Export &other : all) {
        // One disk under two names is the same disk, and may say so.
        const bool is_alias =
            other.disk ? other.disk == exported.disk : other.device == exported.device;
        if (other.name != exported.name && exported.wwid && other.wwid == exported.wwid &&
            !is_alias) {
            twins.push_back(other.name);
        }
    }
    return twins;
}

} // namespace ibtrs
