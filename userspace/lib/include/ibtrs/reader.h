// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/address.h"
#include "ibtrs/load.h"
#include "ibtrs/model.h"
#include "ibtrs/rds_pair.h"
#include "ibtrs/stats.h"

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ibtrs {

/// Reads the model from sysfs, which needs no privilege. A module that is not loaded has no
/// objects. Lists leave out an object that goes away meanwhile, and also, with a warning, one that
/// cannot be understood. Asking for one object that is not there throws Error.
class Reader {
public:
    explicit Reader(std::string root = "/sys") : root_(std::move(root)) {}

    Snapshot snapshot();
    /// Throws rather than leave out an object that exists: for saving and changing the whole.
    Snapshot complete_snapshot();

    std::vector<ClientSession> client_sessions();
    std::vector<ServerSession> server_sessions();
    std::vector<Export> exports();
    /// Much quicker than exports(), for a server that has thousands.
    std::vector<std::string> missing_exports();
    /// None with the modules of 0.1.
    std::vector<ExportLoad> export_loads();
    std::vector<Device> devices();
    std::optional<std::int64_t> listen_port();
    std::optional<std::int64_t> tcp_port();
    /// Empty unless ibtrs_server is loaded, in 0.2 or later.
    std::optional<Server> find_server();
    /// This host's, as ibtrs_core has them.
    std::vector<std::string> public_keys();
    /// Empty unless ibtrs_rds is loaded.
    std::optional<Rds> find_rds();
    /// Whether the kernel's own module holds AF_RDS, which keeps ibtrs_rds from loading.
    bool in_tree_rds();

    std::optional<ClientSession> find_client_session(std::string_view name);
    std::optional<ServerSession> find_server_session(std::string_view name);
    std::optional<Export> find_export(std::string_view name);
    /// Takes "ibnbd0", "/dev/ibnbd0" or "<session>/<export>".
    std::optional<Device> find_device(std::string_view name);
    /// Takes a pair in its kernel_form().
    std::optional<RdsPeer> find_rds_peer(const RdsPair &pair);

    ClientSession client_session(std::string_view name);
    Export export_named(std::string_view name);
    Device device(std::string_view name);
    Rds rds();
    /// Throws Error unless ibtrs_rds serves AF_RDS now. Without it, opening a socket may make the
    /// kernel load its own module.
    void require_rds();

    /// Empty if the path has gone.
    std::optional<PathStats> stats(const ClientPath &path);
    std::optional<PathStats> stats(const ServerPath &path);

    const std::vector<std::string> &warnings() const { return warnings_; }
    std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

private:
    std::string root_;
    std::vector<std::string> warnings_;
};

/// Finds a path by its name, or by its addresses if they fit only one.
template <typename AnyPath>
const AnyPath &select_path(const std::vector<AnyPath> &paths, std::string_view session,
                           std::string_view wanted, const Resolver &resolve);

} // namespace ibtrs
