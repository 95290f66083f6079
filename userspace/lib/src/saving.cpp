// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/saving.h"

#include "ibtrs/disks.h"
#include "ibtrs/exports.h"
#include "ibtrs/files.h"
#include "ibtrs/volumes.h"
#include "removals.h"
#include "volume_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace ibtrs {
namespace {

std::filesystem::path removal_file(const System &system, std::string entry) {
    std::ranges::replace(entry, '/', '!');
    return std::filesystem::path(system.run_folder) / "removed" / entry;
}

bool was_removed(const System &system, const std::string &entry) {
    std::error_code ignored;
    return !system.run_folder.empty() &&
           std::filesystem::exists(removal_file(system, entry), ignored);
}

void keep_exports(const System &system, const std::vector<ExportSpec> &earlier, Saving &saving) {
    auto &exports = *saving.config.exports;
    for (const ExportSpec &spec : earlier) {
        if (std::ranges::count(exports, spec.name, &ExportSpec::name) > 0) {
            continue;
        }
        // Its disk may have been given to another export, and a file cannot hold both.
        const bool displaced =
            spec.access == "rw" && std::ranges::any_of(exports, [&](const ExportSpec &other) {
                return other.access == "rw" && same_disk(other, spec);
            });
        const std::string entry = export_entry(spec.name);
        const bool stays = !displaced && !was_removed(system, entry);
        (stays ? saving.kept : saving.dropped).push_back(entry);
        if (stays) {
            exports.push_back(spec);
        }
    }
}

void keep_disks(const System &system, const SessionConfig &earlier, Saving &saving) {
    auto &sessions = *saving.config.sessions;
    auto session = std::ranges::find(sessions, earlier.name, &SessionConfig::name);
    if (session == sessions.end()) {
        session = sessions.insert(sessions.end(), earlier);
        session->devices.clear();
    }
    for (const DeviceConfig &device : earlier.devices) {
        if (std::ranges::count(session->devices, device.export_name, &DeviceConfig::export_name) >
            0) {
            continue;
        }
        const std::string entry = disk_entry(earlier.name, device.export_name);
        const bool stays = session->protocol == earlier.protocol &&
                           session->protect == earlier.protect && !was_removed(system, entry);
        (stays ? saving.kept : saving.dropped).push_back(entry);
        if (stays) {
            session->devices.push_back(device);
        }
    }
    if (session->devices.empty()) {
        sessions.erase(session);
    }
}

void keep_mirrors(const System &system, const std::vector<MirrorSpec> &earlier, Saving &saving) {
    auto mirrors = mirror_specs(system);
    std::erase_if(mirrors, std::mem_fn(&MirrorSpec::is_for_csi));
    for (const MirrorSpec &spec : earlier) {
        if (std::ranges::count(mirrors, spec.name, &MirrorSpec::name) > 0) {
            continue;
        }
        const bool stays = !was_removed(system, mirror_entry(spec.name));
        (stays ? saving.kept : saving.dropped).push_back(mirror_entry(spec.name));
        if (stays) {
            mirrors.push_back(spec);
        }
    }
    // Without the key, a file can stay in version 1.
    if (!mirrors.empty()) {
        saving.config.mirrors = std::move(mirrors);
    }
}

void keep_rds(const System &system, const RdsConfig &earlier, Saving &saving) {
    auto &rds = saving.config.rds;
    if (!rds) {
        rds = {earlier.module,
               earlier.peers ? std::optional(std::vector<RdsPeerConfig>{}) : std::nullopt};
        saving.kept.emplace_back("RDS");
    }
    for (const RdsPeerConfig &peer : earlier.peers.value_or(std::vector<RdsPeerConfig>{})) {
        if (peer.paths.empty() ||
            std::ranges::count(*rds->peers, kernel_form(system.root, peer.pair),
                               &RdsPeerConfig::pair) > 0) {
            continue;
        }
        const std::string entry = rds_entry(system, peer.pair);
        const bool stays = !was_removed(system, entry);
        (stays ? saving.kept : saving.dropped).push_back(entry);
        if (stays) {
            rds->peers->push_back(peer);
        }
    }
}

} // namespace

std::string export_entry(std::string_view name) {
    return fmt::format("export {}", name);
}

std::string disk_entry(std::string_view session, std::string_view export_name) {
    return fmt::format("disk {}/{}", session, export_name);
}

std::string mirror_entry(std::string_view name) {
    return fmt::format("mirror {}", name);
}

std::string rds_entry(const System &system, const RdsPair &pair) {
    return "RDS peer " + kernel_form(system.root, pair).text();
}

// Without the note the entry only stays in the file, and `save` says so.
void note_removal(const System &system, const std::string &entry) {
    if (!system.run_folder.empty()) {
        make_file(removal_file(system, entry));
    }
}

void forget_removal(const System &system, const std::string &entry) {
    std::error_code ignored;
    if (!system.run_folder.empty()) {
        std::filesystem::remove(removal_file(system, entry), ignored);
    }
}

void forget_removals(const System &system, const Config &wanted) {
    for (const ExportSpec &spec : wanted.exports.value_or(std::vector<ExportSpec>{})) {
        forget_removal(system, export_entry(spec.name));
    }
    for (const SessionConfig &session : wanted.sessions.value_or(std::vector<SessionConfig>{})) {
        for (const DeviceConfig &device : session.devices) {
            forget_removal(system, disk_entry(session.name, device.export_name));
        }
    }
    for (const MirrorSpec &spec : wanted.mirrors.value_or(std::vector<MirrorSpec>{})) {
        forget_removal(system, mirror_entry(spec.name));
    }
    for (const RdsPeerConfig &peer :
         wanted.rds.value_or(RdsConfig{}).peers.value_or(std::vector<RdsPeerConfig>{})) {
        forget_removal(system, rds_entry(system, peer.pair));
    }
}

std::vector<ExportSpec> saved_exports(const System &system) try {
    return exported_disks(read_file(system.config_file, max_config_bytes + 1), system.config_file);
} catch (const Error &) {
    return {}; // there is none, or `apply` names the mistake
}

Snapshot with_absent_exports(const System &system, Snapshot running) {
    std::set<std::string> names;
    for (const Export &exported : running.exports) {
        names.insert(exported.name);
    }
    const auto add = [&](const ExportSpec &spec, const char *cause, std::string reason) {
        if (!names.insert(spec.name).second) {
            return;
        }
        Export &absent = running.exports.emplace_back();
        absent.name = spec.name;
        absent.device = spec.device;
        absent.access = spec.access;
        absent.wwid_source = "none";
        absent.disk_id = spec.disk_id;
        absent.state = "missing";
        absent.cause = cause;
        absent.reason = std::move(reason);
    };
    for (const ExportSpec &spec : saved_exports(system)) {
        if (names.contains(spec.name) || was_removed(system, export_entry(spec.name))) {
            continue;
        }
        if (const auto error = absence_of(system, spec)) {
            add(spec, "not_started",
                fmt::format("it is saved in {}, but {}", system.config_file, error->cause));
        }
    }
    const VolumeFiles volumes = read_volume_files(system);
    for (const VolumeFile &file : volumes.sound) {
        add(file.spec, "volume_not_started",
            file.pending ? "a command on its volume has not finished" : "its volume is stopped");
    }
    for (const auto &[name, error] : volumes.faulty) {
        add({.name = name, .device = "", .allow = {}, .wwid = {}}, "volume_file", error.what());
    }
    running.pools = pools_of(system, volumes);
    running.mirrors = list_mirrors(system);
    return running;
}

Saving plan_save(const System &system, const Snapshot &running, const Config &earlier) {
    Saving saving{config_of(running)};
    Config &config = saving.config;
    std::erase_if(*config.exports,
                  [&](const ExportSpec &spec) { return is_volume(system, spec.name); });
    for (ExportSpec &spec : *config.exports) {
        const Export &exported = *std::ranges::find(running.exports, spec.name, &Export::name);
        const auto disk = exported.file ? std::nullopt : exported.disk;
        // The name that it was exported by may lead to another disk by now, or to none.
        if (disk && system.lasting_path && disk_at(system, spec.device) != disk) {
            spec.device = system.lasting_path(node_of(*disk));
        }
    }
    keep_exports(system, earlier.exports.value_or(std::vector<ExportSpec>{}), saving);
    for (const SessionConfig &session : earlier.sessions.value_or(std::vector<SessionConfig>{})) {
        keep_disks(system, session, saving);
    }
    keep_mirrors(system, earlier.mirrors.value_or(std::vector<MirrorSpec>{}), saving);
    if (!config.listen_port && !config.exports->empty()) {
        config.listen_port = earlier.listen_port;
        config.tcp_port = earlier.tcp_port;
    }
    if (earlier.rds) {
        keep_rds(system, *earlier.rds, saving);
    }
    return saving;
}

} // namespace ibtrs
