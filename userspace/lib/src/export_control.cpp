// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/attributes.h"
#include "ibtrs/control.h"
#include "ibtrs/disks.h"
#include "ibtrs/exports.h"
#include "ibtrs/files.h"
#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "ibtrs/volumes.h"
#include "layout.h"
#include "loop.h"
#include "refusals.h"
#include "removals.h"
#include "settings.h"
#include "thin.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <set>

namespace ibtrs {
namespace {

std::string allow_text(const std::vector<std::string> &allow) {
    return fmt::to_string(fmt::join(parse_allow_list(allow), ","));
}

/// The modules of 0.1 may still be loaded after an upgrade, and refuse an option that they lack.
bool server_keeps_records(const System &system) {
    const auto folder = Folder::open(system.root + "/kernel/ibnbd_server");
    return folder && folder->read("refusals");
}

/// A client may ask for the key although no export does. `doctor` names a file that is faulty.
void offer_host_key(const System &system) try {
    if (Reader(system.root).public_keys().empty()) {
        load_host_keys(system);
    }
} catch (const Error &) {
    return;
}

/// An export can do without a record, and `doctor` then says what that costs.
std::string record_option(const System &system, const ExportSpec &spec) {
    const std::string file = record_file(system, spec.name);
    return !system.state_folder.empty() && make_file(file) ? " record=" + file : "";
}

/// Those that have their usual value are left out, since older modules may not know them.
std::string rule_options(const ExportSpec &spec) {
    static const ExportSpec usual;
    std::string options = " allow=" + allow_text(spec.allow);
    const auto add = [&](const char *file, auto member) {
        if (spec.*member != usual.*member) {
            options += checked_option(Place::block_export, file, fmt::to_string(spec.*member));
        }
    };
    options += checked_option(Place::block_export, "access", spec.access);
    add("shared", &ExportSpec::shared);
    add("rtrs", &ExportSpec::rtrs);
    add("tcp", &ExportSpec::tcp);
    add("takeover", &ExportSpec::takeover);
    const AllowedKeys keys = parse_key_list({key_list_text(spec.allow_keys)}, "a key");
    options += keys ? " allow_keys=" + key_list_text(keys) : "";
    add("min_protect", &ExportSpec::min_protect);
    add("max_iops", &ExportSpec::max_iops);
    add("max_bandwidth", &ExportSpec::max_bandwidth);
    return options;
}

void check_modules_can(const System &system, const ExportSpec &spec, bool is_file) {
    static const ExportSpec usual;
    if (spec.tcp && !Reader(system.root).tcp_port()) {
        throw modules_too_old("export " + spec.name, "tcp");
    }
    if (!server_keeps_records(system) && (is_file || spec.takeover != usual.takeover ||
                                          spec.stall_timeout_s != usual.stall_timeout_s ||
                                          spec.max_iops != 0 || spec.max_bandwidth != 0)) {
        throw modules_too_old("export " + spec.name, "files, limits, takeover or stall_timeout_s");
    }
}

/// The server learns of the first write from these counters, which Linux 6.1 marks as off.
bool enable_iostats(const System &system, const std::string &name) {
    const auto queue = Folder::open(fmt::format("{}/block/{}/queue", system.root, name));
    return queue &&
           (queue->read("iostats") == "1" || system.write(queue->path() + "/iostats", "1") == 0);
}

/// Whether no block of a volume or a file has been written, which spares a new mirror a comparison.
bool is_blank(const System &system, const ExportSpec &spec,
              const std::optional<std::string> &name) {
    if (struct stat file{}; !name && ::stat(spec.device.c_str(), &file) == 0) {
        return S_ISREG(file.st_mode) && file.st_blocks == 0;
    }
    const auto mapper = name && is_volume(system, spec.name)
                            ? Folder::open(fmt::format("{}/block/{}/dm", system.root, *name))
                            : std::nullopt;
    const auto volume = mapper ? lvm_name_of(mapper->read("name").value_or("")) : std::nullopt;
    const auto usage = volume ? examine_thin_volume(*volume) : std::nullopt;
    return usage && usage->used_bytes == 0 && enable_iostats(system, *name);
}

/// What tells the disk from others, and what is remembered of it.
std::string identity_options(const System &system, const ExportSpec &spec,
                             const std::optional<std::string> &name,
                             const std::optional<Loop> &loop) {
    constexpr Place place = Place::block_export;
    const auto own = loop ? loop->wwid : name ? own_wwid(system.root, *name) : std::nullopt;
    const auto wwid = spec.wwid ? spec.wwid : own;
    std::string options = wwid ? checked_option(place, "wwid", *wwid) : "";
    if (server_keeps_records(system)) {
        const auto id = name ? disk_id(system.root, *name) : std::nullopt;
        options += (id ? checked_option(place, "disk_id", *id) : "") + record_option(system, spec);
        options += is_blank(system, spec, loop ? std::nullopt : name) ? " blank=1" : "";
    }
    return options + (loop ? checked_option(place, "file", spec.device) : "");
}

} // namespace

void Control::start_server(std::optional<std::int64_t> port) const {
    start_server(port, std::nullopt);
}

void Control::start_server(std::optional<std::int64_t> port,
                           std::optional<std::int64_t> tcp_port) const {
    const std::string parameters = (port ? fmt::format("port={}", *port) : "") +
                                   (tcp_port ? fmt::format(" tcp_port={}", *tcp_port) : "");
    require_module("ibnbd_server", std::string(trim(parameters)));
    Reader reader(system_.root);
    for (const auto &[wanted, actual] :
         {std::pair{port, reader.listen_port()}, {tcp_port, reader.tcp_port()}}) {
        if (wanted && actual && wanted != actual) {
            throw server_on_other_port(*actual, *wanted);
        }
    }
    offer_host_key(system_);
}

void Control::add_export(const ExportSpec &given) const {
    constexpr Place place = Place::block_export;
    ExportSpec spec = given;
    spec.name = checked_name(given.name, "an export's name");
    forget_removal(system_, export_entry(spec.name));
    spec.device = checked_value(attribute(place, "device"), locate_disk(system_, given), "device");
    const std::string object = "export " + spec.name;
    const std::string rules = rule_options(spec);
    const Settings later =
        checked_settings(place, {{"stall_timeout_s", std::to_string(spec.stall_timeout_s)}});
    if (spec.wwid) {
        spec.wwid = checked_wwid(*spec.wwid, "wwid");
    }
    start_server(std::nullopt);
    if (spec.allow_keys || spec.min_protect == "encrypt") {
        require_host_key(object);
    }
    const bool is_file = is_regular_file(system_, spec.device);
    check_modules_can(system_, spec, is_file);
    if (is_file && Folder::open(system_.root + layout::exported(spec.name))) {
        throw explain_add_export(spec, Refusal{EEXIST}, {});
    }
    std::optional<Loop> loop;
    if (is_file) {
        if (!Folder::open(system_.root + "/class/misc/loop-control")) {
            system_.load_module("loop", "");
        }
        loop = attach_loop(spec.device, spec.access == "rw", object);
    }
    const auto name = disk_at(system_, spec.device);
    const std::string options =
        fmt::format("name={} device={}{}{}", spec.name, loop ? loop->node : spec.device, rules,
                    identity_options(system_, spec, name, loop));
    if (const Refusal refusal = write("/kernel/ibnbd_server/add_export", options)) {
        // The modules of 0.1 look at the disk first, which that very export has claimed.
        const bool taken = refusal.error_number == EBUSY &&
                           Folder::open(system_.root + layout::exported(spec.name));
        throw explain_add_export(spec, taken ? Refusal{EEXIST} : refusal,
                                 name ? stack_on(system_.root, *name) : std::vector<std::string>{});
    }
    if (spec.stall_timeout_s != ExportSpec{}.stall_timeout_s) {
        set_export(spec.name, later);
    }
}

void Control::set_allow_list(std::string_view name, const std::vector<std::string> &allow) const {
    const Export found = Reader(system_.root).export_named(name);
    write_or_throw(layout::exported(name) + "/allow", allow_text(allow), "export " + found.name);
}

void Control::set_export_tcp(std::string_view name, bool tcp) const {
    const Export found = Reader(system_.root).export_named(name);
    write_or_throw(layout::exported(name) + "/tcp", tcp ? "1" : "0", "export " + found.name);
}

void Control::set_export_shared(std::string_view name, bool shared) const {
    const Export found = Reader(system_.root).export_named(name);
    if (!can_change_writers(found)) {
        throw modules_too_old("export " + found.name, "changes to shared");
    }
    write_or_throw(layout::exported(name) + "/shared", shared ? "1" : "0", "export " + found.name);
}

void Control::set_export(std::string_view name, const Settings &settings) const {
    const Export found = Reader(system_.root).export_named(name);
    if (settings.contains("access") && !can_change_writers(found)) {
        throw modules_too_old("export " + found.name, "changes to access");
    }
    for (const auto &[file, value] : checked_settings(Place::block_export, settings)) {
        write_or_throw(layout::exported(name) + "/" + file, value, "export " + found.name);
    }
}

void Control::rescan_export(std::string_view name, Force force) const {
    reattach_export(name, force);
    if (const Export found = Reader(system_.root).export_named(name); found.file) {
        resize_loop(found.device);
    }
    write_or_throw(layout::exported(name) + "/rescan", "1", fmt::format("export {}", name));
}

void Control::reattach_export(std::string_view name, Force force) const {
    const Export found = Reader(system_.root).export_named(name);
    if (found.state != "missing") {
        return;
    }
    ExportSpec spec{.name = found.name, .device = found.device, .allow = {}, .wwid = {}};
    // An export that was made through sysfs has no disk_id, but a SCSI disk's wwid is one.
    spec.disk_id = !found.disk_id && found.wwid_source == "disk" ? found.wwid : found.disk_id;
    const std::string device = locate_disk(system_, spec);
    std::string options = checked_option(Place::block_export, "device", device).substr(1);
    options += found.disk_id ? checked_option(Place::block_export, "disk_id", *found.disk_id) : "";
    options += force == Force::yes ? " force=1" : "";
    // udev and an operator may both be at it.
    if (const Refusal refusal = write(layout::exported(name) + "/attach", options);
        refusal && refusal.error_number != EEXIST) {
        throw explain_refusal("export " + found.name, "attach", refusal);
    }
}

void Control::evict(std::string_view name, std::string_view client) const {
    Reader reader(system_.root);
    const Export found = reader.export_named(name);
    auto sessions = users_named(client, found, reader.server_sessions());
    // Hosts choose their sessions' names, and often the same one.
    std::set<std::string> hosts;
    for (const ExportUser &user : found.sessions) {
        if (std::ranges::count(sessions, user.session) > 0) {
            hosts.insert(user.peer_hostname.value_or(user.session));
        }
    }
    if (hosts.size() > 1) {
        throw Error(Failure::invalid, "export " + found.name,
                    fmt::format("has more than one client {}: on {}", in_quotes(client),
                                fmt::join(hosts, ", ")),
                    "Name one host, or a session in full: ibtrsctl export list " + found.name);
    }
    // It may be a holder that has no session, or one whose writes are still in the disk.
    if (sessions.empty()) {
        sessions.emplace_back(client);
    }
    for (const std::string &session : sessions) {
        if (const Refusal refusal = write(layout::exported(name) + "/evict", session)) {
            throw explain_evict(found, client, refusal);
        }
    }
}

void Control::remove_export(std::string_view name, Force force) const {
    const Export found = Reader(system_.root).export_named(name);
    if (const Refusal refusal =
            write(layout::exported(name) + "/remove", force == Force::yes ? "force" : "1")) {
        throw refusal.error_number == EBUSY
            ? export_in_use(found)
            : explain_refusal("export " + found.name, "remove", refusal);
    }
    note_removal(system_, export_entry(found.name));
}

} // namespace ibtrs
