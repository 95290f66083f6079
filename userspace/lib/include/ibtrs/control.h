// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/error.h"
#include "ibtrs/keys.h"
#include "ibtrs/model.h"
#include "ibtrs/system.h"

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrs {

/// Values by the name of their attribute.
using Settings = std::map<std::string, std::string, std::less<>>;

struct ExportSpec {
    std::string name;
    std::string device;
    std::vector<std::string> allow;
    std::string access = "rw";
    bool shared = false;
    bool rtrs = false;
    std::optional<std::string> wwid;
    std::optional<std::string> disk_id{}; ///< if set, it decides which disk is meant
    std::string takeover = "lease";
    std::int64_t stall_timeout_s = 30;
    AllowedKeys allow_keys{};
    std::string min_protect = "none";
    bool tcp = false;
    std::int64_t max_iops = 0;
    std::int64_t max_bandwidth = 0; ///< in bytes a second

    bool operator==(const ExportSpec &) const = default;
};

struct MapSpec {
    std::string session;
    std::string export_name;
    std::vector<PathSpec> paths; ///< may be empty if the session exists
    std::string access = "rw";
    std::optional<std::int64_t> port;
    std::optional<std::string> protocol;
    std::optional<std::int64_t> tos;
    std::optional<std::int64_t> poll_queues;
    bool take_over = false; ///< from any other writer, at once
    std::optional<std::string> server_key{};
    std::optional<std::string> protect{}; ///< if absent, encrypt with a key and none without
    std::optional<std::int64_t> tcp_port{};
};

struct DiscoverSpec {
    std::vector<PathSpec> paths;
    std::optional<std::int64_t> port{};
    std::optional<std::int64_t> tos{};
    std::optional<std::string> server_key{};
    std::optional<std::string> protect{};
    std::optional<std::int64_t> tcp_port{};
};

/// What ibtrs_rds is loaded with. What is absent is left to modprobe.d and the module.
struct RdsSpec {
    std::optional<std::int64_t> port;
    std::optional<std::vector<std::string>> allow;
    std::optional<std::vector<std::string>> keys{};
    std::optional<std::string> carriers{};
    std::optional<std::int64_t> tcp_port{};

    bool operator==(const RdsSpec &) const = default;
};

enum class Force : bool { no, yes };

Settings settings_of(const ClientSession &session);

/// Throws Error unless an operator may give this wwid.
std::string checked_wwid(std::string_view text, const std::string &object);

/// Throws Error unless the timeout is long enough for the heartbeat.
void check_heartbeat(const Settings &settings, const std::string &object);

struct Refusal;

/// Changes the system. Every value is checked before any is written, and a refusal is thrown as an
/// Error that explains it.
class Control {
public:
    explicit Control(System system) : system_(std::move(system)) {}

    /// Puts the old values back if the kernel refuses one.
    void set_session(std::string_view session, const Settings &settings) const;
    /// For its later connections. The session must have keys.
    void set_server_key(std::string_view session, std::string_view key) const;
    void reconnect_session(std::string_view session) const;

    void add_path(std::string_view session, const PathSpec &path) const;
    /// `spec` has the path's own destination. The link that the path has now is left alone.
    void set_path_source(const ClientPath &path, const PathSpec &spec) const;
    void set_path_priority(const ClientPath &path, std::int64_t priority) const;
    void reconnect_path(const ClientPath &path) const;
    // These need force for the last connected path of a session.
    void remove_path(const ClientPath &path, Force force) const;
    void disconnect_path(Side side, const Path &path, Force force) const;

    void reset_stats(Side side, const Path &path) const;
    void set_timing(const ClientPath &path, bool enabled) const;

    /// Loads the block server. Throws if it already listens on another port.
    void start_server(std::optional<std::int64_t> port) const;
    void start_server(std::optional<std::int64_t> port, std::optional<std::int64_t> tcp_port) const;
    /// Without a wwid, the export gets the disk's own if it has one. The device may be a file.
    void add_export(const ExportSpec &given) const;
    void set_allow_list(std::string_view name, const std::vector<std::string> &allow) const;
    void set_allowed_keys(std::string_view name, const AllowedKeys &keys) const;
    void set_export_tcp(std::string_view name, bool tcp) const;
    /// Throws Error for `false` while more than one session may write.
    void set_export_shared(std::string_view name, bool shared) const;
    void set_export(std::string_view name, const Settings &settings) const;
    /// Finds the disk of an export that is missing, under any name. Any other is left alone.
    /// With force, an export whose disk has no id takes whatever is at its device's path.
    void reattach_export(std::string_view name, Force force = Force::no) const;
    /// The same, and then the export takes its disk as it is now.
    void rescan_export(std::string_view name, Force force = Force::no) const;
    /// Returns when the writes of `client`, as users_named() takes it, have ended.
    void evict(std::string_view name, std::string_view client) const;
    void remove_export(std::string_view name, Force force) const;

    /// Presents the next key on every keyed session, and then destroys the current one. Without
    /// force, it goes back to the current key if a server refuses the next.
    void rotate_host_key(Force force) const;

    /// Loads the block client.
    Discovery discover(const DiscoverSpec &spec) const;
    /// Tries a path to each address that the session lacks, over TCP too if the export is offered
    /// there. Returns those that it does not keep, each with its reason.
    std::vector<std::string> add_working_paths(const Device &device, const Discovery &found) const;
    /// Loads the block client.
    Device map(const MapSpec &spec) const;
    void set_device(const Device &device, const Settings &settings) const;
    /// Without force, it only throws an Error that says what may have been lost.
    void revive(const Device &device, Force force) const;
    void unmap(const Device &device, Force force) const;

    /// Loads ibtrs_rds with the allow-list in force from the start, or replaces the list of the
    /// module that is loaded. Throws after that if it listens on another port.
    void start_rds(const RdsSpec &spec) const;
    /// Starts RDS as `module` says, once the path has been checked.
    void add_rds_path(const RdsPair &pair, const PathSpec &path, const RdsSpec &module = {}) const;
    /// Needs force for the last connected path of the pair's session.
    void remove_rds_path(const RdsPair &pair, const PathSpec &path, Force force) const;
    /// The session's path that a further path stands for, if this host is the client.
    std::optional<ClientPath> find_rds_path(const RdsPair &pair, const PathSpec &path) const;

    const System &system() const { return system_; }

private:
    Refusal write(const std::string &file, std::string_view value) const;
    void write_or_throw(const std::string &file, std::string_view value,
                        const std::string &object) const;
    void require_module(const std::string &module, const std::string &parameters) const;
    void require_host_key(const std::string &object) const;
    void protect_last_path(Side side, const Path &path, Force force) const;
    void refuse_rds_session(std::string_view session, const std::string &next_step) const;

    System system_;
};

} // namespace ibtrs
