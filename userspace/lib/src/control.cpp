// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/control.h"

#include "ibtrs/disks.h"
#include "ibtrs/fields.h"
#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "ibtrs/waiting.h"
#include "layout.h"
#include "refusals.h"
#include "removals.h"
#include "settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

namespace ibtrs {
namespace {

struct SettingsCollector {
    const ClientSession &session;
    Settings settings{};

    void record(std::string_view) {}
    void field(std::string_view, auto, std::string_view) {}
    template <typename Value> void file(const Attribute &attribute, Value ClientSession::*member) {
        if constexpr (!requires(Value value) { value.has_value(); }) {
            if (attribute.access == Access::read_write) {
                settings[std::string(attribute.file)] = fmt::to_string(session.*member);
            }
        }
    }
};

std::int64_t number_in(const Settings &settings, const std::string &file) {
    return parse_number<std::int64_t>(settings.at(file)).value();
}

/// The files that differ, in an order that keeps the timeout long enough at every step.
std::vector<std::string> files_to_write(const Settings &current, const Settings &wanted) {
    std::vector<std::string> files;
    for (const auto &[file, value] : wanted) {
        if (value != current.at(file)) {
            const bool first =
                file == "path_timeout_ms" && number_in(wanted, file) > number_in(current, file);
            files.insert(first ? files.begin() : files.end(), file);
        }
    }
    return files;
}

std::string map_options(const MapSpec &spec) {
    std::string options = "session=" + checked_name(spec.session, "a session's name");
    for (const PathSpec &path : spec.paths) {
        if (path.destination.tcp && spec.protocol == "rtrs") {
            throw Error(Failure::invalid, "path " + path.text(), "cannot speak rtrs",
                        "Mainline's protocol needs RDMA. Leave out tcp:, or --protocol.");
        }
        options += " path=" + path.text();
    }
    // A mainline server is asked for a device's path.
    options += " export=";
    options += spec.protocol == "rtrs" ? checked_value(attribute(Place::block_device, "export"),
                                                       spec.export_name, "the export")
                                       : checked_name(spec.export_name, "an export's name");
    options += checked_option(Place::block_device, "access", spec.access);
    if (spec.port) {
        options += checked_option(Place::client_session, "port", std::to_string(*spec.port));
    }
    if (spec.tcp_port) {
        options +=
            checked_option(Place::client_session, "tcp_port", std::to_string(*spec.tcp_port));
    }
    if (spec.protocol) {
        options += checked_option(Place::client_session, "protocol", *spec.protocol);
    }
    if (spec.tos) {
        options += checked_option(Place::client_session, "tos", std::to_string(*spec.tos));
    }
    if (spec.poll_queues) {
        options +=
            checked_option(Place::client_session, "poll_queues", std::to_string(*spec.poll_queues));
    }
    options += security_options(spec.server_key, spec.protect);
    return options + (spec.take_over ? " force=1" : "");
}

std::string path_object(const Path &path) {
    return fmt::format("path {} of session {}", path.name, path.session);
}

/// Older modules may still be loaded after an upgrade.
void require_attribute(const std::filesystem::path &file) {
    const std::string name = file.filename();
    const auto is_newer = [&](const Attribute &row) {
        return row.file == name && !row.since.empty();
    };
    std::error_code ignored;
    if (std::ranges::any_of(attributes(), is_newer) && !std::filesystem::exists(file, ignored) &&
        std::filesystem::exists(file.parent_path(), ignored)) {
        throw modules_too_old("this change", name);
    }
}

} // namespace

Settings checked_settings(Place place, const Settings &settings) {
    const auto known = settings_of(place);
    Settings checked;
    for (const auto &[file, value] : settings) {
        const auto row = std::ranges::find(known, file, &Attribute::file);
        if (row == known.end()) {
            throw Error(Failure::invalid, in_quotes(file), "is not a setting",
                        "Name a writable attribute that holds a number or a choice.");
        }
        checked[file] = checked_value(**row, value, file);
    }
    return checked;
}

std::string checked_option(Place place, std::string_view file, std::string_view value) {
    return fmt::format(" {}={}", file, checked_value(attribute(place, file), value, file));
}

std::string security_options(const std::optional<std::string> &server_key,
                             const std::optional<std::string> &protect) {
    constexpr Place place = Place::client_session;
    const std::string level = protect ? checked_option(place, "protect", *protect) : "";
    if (!server_key && level.ends_with("encrypt")) {
        throw Error(Failure::invalid, "encryption", "needs the server's key",
                    "Give --server-key, with what `ibtrsctl key show` prints there.");
    }
    return (server_key ? checked_option(place, "server_key", *server_key) : "") + level;
}

Settings settings_of(const ClientSession &session) {
    SettingsCollector collector{session};
    describe(collector, Of<ClientSession>{});
    return collector.settings;
}

std::string checked_wwid(std::string_view text, const std::string &object) {
    std::string wwid = checked_value(attribute(Place::block_export, "wwid"), text, object);
    if (wwid.starts_with(own_wwid_prefix)) {
        throw Error(Failure::invalid, object, "cannot be " + in_quotes(wwid),
                    fmt::format("Those that start with {} are read from disks. Leave it out, or "
                                "choose another.",
                                in_quotes(own_wwid_prefix)));
    }
    return wwid;
}

void check_heartbeat(const Settings &settings, const std::string &object) {
    const std::int64_t heartbeat = number_in(settings, "heartbeat_ms");
    const std::int64_t timeout = number_in(settings, "path_timeout_ms");
    if (timeout < 2 * heartbeat) {
        throw Error(
            Failure::invalid, object,
            fmt::format("cannot have path_timeout_ms {} with heartbeat_ms {}", timeout, heartbeat),
            "Make the timeout at least twice the heartbeat.");
    }
}

Refusal Control::write(const std::string &file, std::string_view value) const {
    require_attribute(system_.root + file);
    const int error_number = system_.write(system_.root + file, value);
    return error_number != 0 ? read_refusal(system_.root, error_number) : Refusal{};
}

void Control::write_or_throw(const std::string &file, std::string_view value,
                             const std::string &object) const {
    if (const Refusal refusal = write(file, value)) {
        throw explain_refusal(object, file.substr(file.rfind('/') + 1), refusal);
    }
}

void Control::require_module(const std::string &module, const std::string &parameters) const {
    if (Folder::open(system_.root + "/kernel/" + module)) {
        return;
    }
    if (!system_.load_module) {
        throw Error(Failure::no_module, "module " + module, "is not present in " + system_.root,
                    "Modules are loaded only when the sysfs root is /sys.");
    }
    system_.load_module(module, parameters);
}

void Control::set_session(std::string_view session, const Settings &settings) const {
    Settings wanted = checked_settings(Place::client_session, settings);
    const ClientSession found = Reader(system_.root).client_session(session);
    const std::string object = "session " + found.name;
    if (wanted.contains("user_queue_depth") &&
        number_in(wanted, "user_queue_depth") > found.queue_depth) {
        throw cap_too_high(found, wanted["user_queue_depth"]);
    }
    const Settings current = settings_of(found);
    wanted.insert(current.begin(), current.end());
    check_heartbeat(wanted, object);

    const std::string folder = layout::session(Side::client, session) + "/";
    const auto files = files_to_write(current, wanted);
    for (auto file = files.begin(); file != files.end(); ++file) {
        if (const Refusal refusal = write(folder + *file, wanted[*file])) {
            for (auto done = std::make_reverse_iterator(file); done != files.rend(); ++done) {
                write(folder + *done, current.at(*done));
            }
            throw explain_refusal(object, *file, refusal);
        }
    }
}

void Control::reconnect_session(std::string_view session) const {
    const std::string name = Reader(system_.root).client_session(session).name;
    write_or_throw(layout::session(Side::client, name) + "/reconnect", "1", "session " + name);
}

void Control::add_path(std::string_view session, const PathSpec &path) const {
    const std::string name = Reader(system_.root).client_session(session).name;
    refuse_rds_session(name, "RDS keeps its paths itself: ibtrsctl rds add-path PEER PATH");
    if (const Refusal refusal =
            write(layout::session(Side::client, name) + "/add_path", path.text())) {
        throw explain_add_path(name, path, refusal);
    }
}

void Control::protect_last_path(Side side, const Path &path, Force force) const {
    const auto is_last = [&](const auto &session) {
        const auto works = [](const Path &other) { return other.connected(); };
        return session && std::ranges::count_if(session->paths, works) == 1 &&
               std::ranges::find_if(session->paths, works)->name == path.name;
    };
    Reader reader(system_.root);
    if (force == Force::no &&
        (side == Side::client ? is_last(reader.find_client_session(path.session))
                              : is_last(reader.find_server_session(path.session)))) {
        throw last_path(path);
    }
}

void Control::set_path_source(const ClientPath &path, const PathSpec &spec) const {
    write_or_throw(layout::path(Side::client, path) + "/set_source", spec.text(),
                   path_object(path));
}

void Control::set_path_priority(const ClientPath &path, std::int64_t priority) const {
    write_or_throw(layout::path(Side::client, path) + "/priority",
                   checked_value(attribute(Place::client_path, "priority"),
                                 std::to_string(priority), "the priority"),
                   path_object(path));
}

void Control::reconnect_path(const ClientPath &path) const {
    write_or_throw(layout::path(Side::client, path) + "/reconnect", "1", path_object(path));
}

void Control::remove_path(const ClientPath &path, Force force) const {
    refuse_rds_session(path.session,
                       "RDS keeps its paths itself: ibtrsctl rds remove-path PEER PATH");
    protect_last_path(Side::client, path, force);
    write_or_throw(layout::path(Side::client, path) + "/remove_path", "1", path_object(path));
}

void Control::disconnect_path(Side side, const Path &path, Force force) const {
    protect_last_path(side, path, force);
    write_or_throw(layout::path(side, path) + "/disconnect", "1", path_object(path));
}

void Control::reset_stats(Side side, const Path &path) const {
    write_or_throw(layout::path(side, path) + "/stats/reset_all", "1", path_object(path));
}

void Control::set_timing(const ClientPath &path, bool enabled) const {
    write_or_throw(layout::path(Side::client, path) + "/stats/rdma_lat_us", enabled ? "1" : "0",
                   path_object(path));
}

Device Control::map(const MapSpec &spec) const {
    const std::string options = map_options(spec);
    Reader reader(system_.root);
    if (spec.paths.size() > max_paths) {
        throw explain_map(system_, spec, {ENOSPC});
    }
    refuse_rds_session(trim(spec.session), "It carries no disks. Name another session.");
    const auto session = reader.find_client_session(spec.session);
    if (session && spec.port && spec.port != session->port) {
        throw Error(Failure::invalid, "session " + spec.session,
                    fmt::format("uses port {}, not {}", session->port, *spec.port),
                    "Leave out --port, or name another session.");
    }
    if (session && spec.poll_queues && spec.poll_queues != session->poll_queues) {
        throw Error(
            Failure::invalid, "session " + spec.session,
            fmt::format("has {} poll queues, not {}", session->poll_queues, *spec.poll_queues),
            "Leave out --poll-queues, or name another session.");
    }
    if (spec.paths.empty() && !session) {
        throw Error(Failure::not_found, "session " + spec.session, "does not exist",
                    "Give --path to open it.");
    }
    require_module("ibnbd_client", "");
    if (spec.server_key) {
        require_host_key("session " + spec.session);
    }
    const std::string parameters = "/module/ibnbd_client/parameters";
    if (const auto folder = Folder::open(system_.root + parameters);
        system_.host_id && folder && folder->read("host_id") == "") {
        if (const auto id = system_.host_id()) {
            write_or_throw(parameters + "/host_id", *id, "module ibnbd_client");
        }
    }
    forget_removal(system_, disk_entry(trim(spec.session), trim(spec.export_name)));
    if (const Refusal refusal = write("/kernel/ibnbd_client/map_device", options)) {
        throw explain_map(system_, spec, refusal);
    }
    return reader.device(fmt::format("{}/{}", trim(spec.session), trim(spec.export_name)));
}

void Control::set_device(const Device &device, const Settings &settings) const {
    for (const auto &[file, value] : checked_settings(Place::block_device, settings)) {
        write_or_throw(layout::device(device) + "/" + file, value, "device " + device.name);
    }
}

void Control::revive(const Device &device, Force force) const {
    if (!device.failure) {
        throw Error(Failure::invalid, "device " + device.name,
                    fmt::format("is {}, and has not failed", device.state),
                    "See what it lacks, if anything: ibtrsctl doctor");
    }
    if (force == Force::no) {
        throw risk_of_reviving(device);
    }
    if (const Refusal refusal = write(layout::device(device) + "/revive", "1")) {
        throw explain_revive(device, refusal);
    }
}

void Control::unmap(const Device &device, Force force) const {
    const auto ask = [&] {
        return write(layout::device(device) + "/unmap", force == Force::yes ? "force" : "1");
    };
    const auto is_closed = [&] {
        const auto folder = Folder::open(system_.root + layout::device(device));
        return folder && folder->read("openers") == "0";
    };
    Refusal refusal = ask();
    // udev examines a disk for a moment whenever a writer has closed it.
    if (refusal.error_number == EBUSY && wait_for(std::chrono::seconds(1), is_closed)) {
        refusal = ask();
    }
    if (refusal) {
        throw refusal.error_number == EBUSY
            ? device_is_open(device)
            : explain_refusal("device " + device.name, "unmap", refusal);
    }
    note_removal(system_, disk_entry(device.session, device.export_name));
}

} // namespace ibtrs
