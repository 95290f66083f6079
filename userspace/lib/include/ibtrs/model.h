// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// States are text rather than enumerations, so that one from a newer module passes through.
// The attribute table says what each member means, and fields.h ties the two together.

namespace ibtrs {

/// What a path has on both sides.
struct Path {
    std::string session;
    std::string name;
    std::string state;
    std::optional<std::string> source;
    std::optional<std::string> destination;
    std::optional<std::string> hca_name;
    std::optional<std::int64_t> hca_port;

    bool is_tcp() const { return destination.value_or("").starts_with("tcp:"); }
    bool connected() const { return state == "connected"; }
};

struct ServerPath : Path {};

struct ClientPath : Path {
    std::string spec;
    std::string phase;
    std::optional<std::string> last_failure;
    std::optional<std::int64_t> rtt_us;
    std::optional<std::string> standby{};
    std::optional<std::string> standby_reason{};
    std::optional<std::int64_t> priority{};

    /// On standby for a fault, and not only because it has just come back.
    bool shunned() const { return standby == "flapping" || standby == "lossy"; }
};

/// The sessions of ibtrs-csi begin with this. Like their mirrors, they are in no configuration.
inline constexpr std::string_view csi_session_prefix = "ibtrs-csi.";

struct ClientSession {
    std::string name;
    std::string state;
    std::string protocol;
    std::int64_t port = 0;
    std::optional<std::string> peer_hostname;
    std::int64_t queue_depth = 0;
    std::int64_t max_io_size_bytes = 0;
    std::string mp_policy;
    std::int64_t max_reconnect_attempts = 0;
    std::int64_t reconnect_delay_ms = 0;
    std::int64_t heartbeat_ms = 0;
    std::int64_t path_timeout_ms = 0;
    std::int64_t tos = 0;
    std::int64_t user_queue_depth = 0;
    std::vector<ClientPath> paths;
    std::int64_t poll_queues = 0;
    std::optional<std::string> protect{};
    std::optional<std::string> server_key{};
    std::optional<std::int64_t> tcp_port{};
};

struct ServerSession {
    std::string name; ///< "<client's name>@<short id>"
    std::string client_name;
    std::string state;
    std::string protocol;
    std::optional<std::string> peer_hostname;
    std::int64_t queue_depth = 0;
    std::vector<ServerPath> paths;
    std::optional<std::string> path_fault{};
    std::optional<std::string> protect{};
    std::optional<std::string> client_key{};
};

struct ExportUser {
    std::string session;
    std::string access;
    std::optional<std::string> peer_hostname{};
};

/// A host that is registered for persistent reservations.
struct Registrant {
    std::string key; ///< in hexadecimal, since JSON's numbers cannot hold 64 bits
    bool holds = false;
    std::optional<std::string> peer_hostname{};
};

using Counters = std::map<std::string, std::uint64_t>;

/// What an export is to the mirror that it belongs to.
struct MirrorPart {
    std::string mirror;
    std::string role;
    std::optional<std::string> needed{};     ///< why the mirror cannot do without this server now
    std::uint64_t stamp = 0;                 ///< higher on a server that has had later word
    std::vector<std::string> current_legs{}; ///< by that word
};

struct Export {
    std::string name;
    std::string device;
    std::string access;
    bool shared = false;
    bool rtrs = false;
    std::int64_t size_bytes = 0;
    std::optional<std::string> wwid;
    std::string wwid_source;
    std::vector<std::string> allow;
    std::vector<ExportUser> sessions;
    std::optional<std::string> state{};
    std::optional<std::string> reason{};
    std::optional<std::string> cause{};
    std::optional<std::string> disk{};
    std::optional<std::string> disk_id{};
    std::optional<std::string> takeover{};
    std::optional<std::string> holder{};
    std::optional<std::string> record{};
    std::optional<std::string> record_state{};
    std::optional<std::int64_t> stall_timeout_s{};
    Counters errors{};
    std::optional<std::vector<std::string>> allow_keys{};
    std::optional<std::string> min_protect{};
    std::optional<bool> tcp{};
    std::optional<std::string> file{};
    std::optional<std::int64_t> max_iops{};
    std::optional<std::int64_t> max_bandwidth{};
    std::optional<std::string> reservation{};
    std::vector<Registrant> registrants{};
    std::optional<MirrorPart> mirror{};

    bool holder_is_away() const {
        return holder && std::ranges::count(sessions, "rw", &ExportUser::access) == 0;
    }
};

struct Device {
    std::string name; ///< "ibnbd0"
    std::string node; ///< "/dev/ibnbd0"
    std::string session;
    std::string export_name;
    std::string access;
    std::string state;
    std::optional<std::string> failure;
    std::int64_t size_bytes = 0;
    std::optional<std::string> wwid;
    std::int64_t no_path_timeout_s = 0;
    std::optional<std::string> reason{}; ///< in any state, whereas `failure` is for "failed"
    std::optional<std::string> cause{};
    std::optional<std::int64_t> stall_timeout_s{};
    std::optional<std::int64_t> io_timeout_s{};
    std::optional<std::int64_t> openers{};
};

/// A pair of addresses, whose RDS sockets share one session.
struct RdsPeer {
    std::string name; ///< "ip:192.0.2.2@ip:192.0.2.1"
    std::string local;
    std::string peer;
    std::string state;
    std::string role;
    std::optional<std::string> session;
    std::vector<std::string> paths;
};

/// The module ibtrs_rds.
struct Rds {
    std::int64_t port = 0;
    std::vector<std::string> allow;
    std::int64_t max_peers = 0;
    std::int64_t max_peers_per_user = 0;
    std::map<std::string, std::uint64_t> counters;
    std::vector<RdsPeer> peers;
    std::vector<std::string> keys{};
    std::optional<std::string> carriers{};
    std::optional<std::int64_t> tcp_port{};
};

/// The module ibtrs_server, which all services share.
struct Server {
    std::string state;
    std::optional<std::string> reason;
    std::int64_t memory_used_bytes = 0;
    std::int64_t memory_limit_bytes = 0;
    std::int64_t address_limit_bytes = 0;
    Counters refusals;
    Counters export_refusals; ///< ibnbd_server's
};

/// An LVM thin pool that holds volumes. Its figures are known only while it is active, and to root.
struct Pool {
    static constexpr std::int64_t nearly_full_percent = 95;

    std::string name; ///< "vg0/thin"
    std::string state;
    std::optional<std::int64_t> data_bytes{};
    std::optional<std::int64_t> data_used_bytes{};
    std::optional<std::int64_t> metadata_bytes{};
    std::optional<std::int64_t> metadata_used_bytes{};
};

struct MirrorMember {
    std::string name; ///< "<session>/<export>"
    bool is_witness = false;
    std::string state{};
    std::optional<std::string> device{};
    std::optional<std::string> reason{};

    bool operator==(const MirrorMember &) const = default;
};

struct Mirror {
    std::string name;
    std::string state;
    std::optional<std::string> reason{};
    std::optional<std::string> next_step{};
    std::optional<std::string> node{};  ///< "/dev/ibtrs/db"
    std::optional<std::string> array{}; ///< "md1024"
    std::optional<std::int64_t> size_bytes{};
    std::optional<std::string> activity{};
    std::optional<double> progress{};
    std::optional<std::int64_t> seconds_left{};
    std::vector<MirrorMember> members{};

    bool operator==(const Mirror &) const = default;
};

inline constexpr std::array mirror_states{"running", "degraded", "copying",
                                          "waiting", "fenced",   "unattended"};

struct Snapshot {
    std::vector<ClientSession> client_sessions;
    std::vector<Device> devices;
    std::optional<std::int64_t> listen_port;
    std::vector<ServerSession> server_sessions;
    std::vector<Export> exports;
    std::optional<Rds> rds{};
    bool in_tree_rds = false; ///< the kernel's own module holds AF_RDS
    std::optional<Server> server{};
    std::vector<std::string> public_keys{}; ///< of this host, as the modules have them
    std::optional<std::int64_t> tcp_port{}; ///< the block server's
    std::vector<Pool> pools{};              ///< sysfs has none; see with_absent_exports()
    std::vector<Mirror> mirrors{};          ///< likewise
};

struct DiscoveredExport {
    std::string name;
    std::int64_t size_bytes = 0;
    std::string access;
    bool shared = false;
    bool tcp = false;
    std::optional<std::string> holder{};
};

/// What a server offers to this host.
struct Discovery {
    std::vector<std::string> addresses;
    std::vector<DiscoveredExport> exports;
};

enum class Side { client, server };

} // namespace ibtrs
