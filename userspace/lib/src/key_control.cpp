// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/control.h"
#include "ibtrs/keys.h"
#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "layout.h"
#include "refusals.h"
#include "spare_path.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrs {
namespace {

/// A session's server learns of a new key from any path that connects.
std::vector<ClientPath> one_path_of_each_keyed_session(const System &system, Force force) {
    std::vector<ClientPath> paths;
    for (const ClientSession &session : Reader(system.root).client_sessions()) {
        const auto path = std::ranges::find_if(session.paths, &Path::connected);
        if (session.server_key && path != session.paths.end()) {
            paths.push_back(*path);
        } else if (session.server_key && force == Force::no) {
            throw Error(Failure::needs_force, "session " + session.name,
                        "has no path on which to try the next key",
                        "Wait for it, or use --force if its server allows that key.");
        }
    }
    return paths;
}

/// Returns why it did not come back.
std::optional<std::string> reconnect_and_wait(const Control &control, const ClientPath &path) {
    Reader reader(control.system().root);
    const auto before = reader.stats(path).value_or(PathStats{});
    std::optional<std::string> failure = "it did not connect in time";
    control.reconnect_path(path);
    wait_for_paths([&] {
        const auto now = reader.stats(path);
        if (!now || now->reconnects_succeeded != before.reconnects_succeeded) {
            failure.reset();
            return true;
        }
        if (now->reconnects_failed == before.reconnects_failed) {
            return false;
        }
        const auto paths = reader.client_session(path.session).paths;
        if (const auto same = std::ranges::find(paths, path.name, &Path::name);
            same != paths.end()) {
            failure = same->last_failure.value_or(*failure);
        }
        return failure->find("key") != std::string::npos;
    });
    return failure;
}

} // namespace

void Control::require_host_key(const std::string &object) const {
    const auto core = Folder::open(system_.root + layout::core());
    if (!core || !core->read("public_keys")) {
        throw modules_too_old(object, "keys");
    }
    load_host_keys(system_);
    if (Reader(system_.root).public_keys().empty()) {
        throw Error(Failure::not_found, object, "needs this host's key, and it has none",
                    "Restore /etc/ibtrs/host.key. Or make a new key, and give it to the other "
                    "hosts: ibtrsctl key show");
    }
}

void Control::set_allowed_keys(std::string_view name, const AllowedKeys &keys) const {
    const std::string object = "export " + Reader(system_.root).export_named(name).name;
    const std::string text = key_list_text(parse_key_list({key_list_text(keys)}, "a key"));
    write_or_throw(layout::exported(name) + "/allow_keys", text, object);
    // Afterwards, since nothing may stand in the way of revoking a key.
    if (keys) {
        require_host_key(object);
    }
}

void Control::set_server_key(std::string_view session, std::string_view key) const {
    const std::string name = Reader(system_.root).client_session(session).name;
    refuse_rds_session(name, "RDS keeps its keys itself: ibtrsctl rds keys LIST");
    write_or_throw(layout::session(Side::client, name) + "/server_key",
                   checked_key(key, "the server's key"), "session " + name);
}

void Control::rotate_host_key(Force force) const {
    if (!read_host_keys(system_).next) {
        throw Error(Failure::not_found, "the next key", "has not been made",
                    "Make it, and give it to the other hosts first: ibtrsctl key next");
    }
    const auto paths = one_path_of_each_keyed_session(system_, force);
    std::vector<ClientPath> tried;
    const auto try_each = [&] {
        for (const ClientPath &path : paths) {
            tried.push_back(path);
            if (const auto failure = reconnect_and_wait(*this, path);
                failure && force == Force::no) {
                throw Error(Failure::refused, "session " + path.session,
                            "cannot use the next key: " + *failure,
                            "The old key stays in use. Allow the next one on that server: ibtrsctl "
                            "export set NAME --allow-key-add KEY");
            }
        }
    };
    try {
        promote_next_key(system_, try_each);
    } catch (const Error &) {
        // So that the servers that took the next key know this host by the old one again.
        for (const ClientPath &path : tried) {
            reconnect_and_wait(*this, path);
        }
        throw;
    }
}

} // namespace ibtrs
