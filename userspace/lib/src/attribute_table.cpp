// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/attributes.h"

#include <array>

namespace ibtrs {
namespace table {
namespace {

using enum Place;
using enum Type;
constexpr Access ro = Access::read_only;
constexpr Access rw = Access::read_write;

constexpr auto folders = std::to_array<PlaceInfo>({
    {client_session, "ibtrs_client", "kernel/ibtrs_client/<session>"},
    {client_path, "ibtrs_client", "kernel/ibtrs_client/<session>/paths/<path>"},
    {client_stats, "ibtrs_client", "kernel/ibtrs_client/<session>/paths/<path>/stats"},
    {server_session, "ibtrs_server", "kernel/ibtrs_server/<session>"},
    {server_path, "ibtrs_server", "kernel/ibtrs_server/<session>/paths/<path>"},
    {server_stats, "ibtrs_server", "kernel/ibtrs_server/<session>/paths/<path>/stats"},
    {block_server, "ibnbd_server", "kernel/ibnbd_server"},
    {block_export, "ibnbd_server", "kernel/ibnbd_server/exports/<export>"},
    {block_client, "ibnbd_client", "kernel/ibnbd_client"},
    {block_device, "ibnbd_client", "block/ibnbd<k>/ibnbd"},
    {rds, "ibtrs_rds", "kernel/ibtrs_rds"},
    {rds_peer, "ibtrs_rds", "kernel/ibtrs_rds/peers/<pair>"},
    {core_parameters, "ibtrs_core", "module/ibtrs_core/parameters"},
    {client_parameters, "ibtrs_client", "module/ibtrs_client/parameters"},
    {server_parameters, "ibtrs_server", "module/ibtrs_server/parameters"},
    {block_server_parameters, "ibnbd_server", "module/ibnbd_server/parameters"},
    {rds_parameters, "ibtrs_rds", "module/ibtrs_rds/parameters"},
    {core, "ibtrs_core", "kernel/ibtrs_core"},
    {server, "ibtrs_server", "kernel/ibtrs_core/server"},
    {block_client_parameters, "ibnbd_client", "module/ibnbd_client/parameters"},
});

constexpr auto policies = std::to_array<Choice>(
    {{"round-robin", "rr 0"}, {"min-inflight", "mi 1"}, {"min-latency", "ml 2"}});
constexpr auto protocols = std::to_array<Choice>({{"native"}, {"rtrs"}});
constexpr auto yes_or_no = std::to_array<Choice>({{"Y"}, {"N"}});
constexpr auto accesses = std::to_array<Choice>({{"rw"}, {"ro"}});
constexpr auto up_or_down = std::to_array<Choice>({{"connected"}, {"disconnected"}});
constexpr auto session_states =
    std::to_array<Choice>({{"connected"}, {"degraded"}, {"disconnected"}});
constexpr auto phases = std::to_array<Choice>(
    {{"connecting"}, {"connected"}, {"reconnecting"}, {"disconnected"}, {"removing"}});
constexpr auto device_states =
    std::to_array<Choice>({{"running"}, {"stalled"}, {"waiting"}, {"unreachable"}, {"failed"}});
constexpr auto export_states = std::to_array<Choice>({{"running"}, {"stalled"}, {"missing"}});
constexpr auto server_states = std::to_array<Choice>({{"running"}, {"refusing"}});
constexpr auto standbys =
    std::to_array<Choice>({{"none"}, {"recovering"}, {"flapping"}, {"lossy"}});
constexpr auto takeovers = std::to_array<Choice>({{"lease"}, {"never"}});
constexpr auto reservations = std::to_array<Choice>({{"none"},
                                                     {"write-exclusive"},
                                                     {"exclusive-access"},
                                                     {"write-exclusive-reg-only"},
                                                     {"exclusive-access-reg-only"},
                                                     {"write-exclusive-all-regs"},
                                                     {"exclusive-access-all-regs"}});
constexpr auto record_states =
    std::to_array<Choice>({{"none"}, {"intact"}, {"damaged"}, {"unwritable"}});
constexpr auto causes = std::to_array<Choice>(
    {{"none"},       {"other"},       {"no_path"},      {"no_export"},      {"removed"},
     {"stalled"},    {"missing"},     {"another_disk"}, {"shrunk"},         {"block_size"},
     {"read_only"},  {"unsupported"}, {"media_error"},  {"no_space"},       {"not_allowed"},
     {"held"},       {"lease"},       {"draining"},     {"another_writer"}, {"lost_writes"},
     {"evicted"},    {"record"},      {"too_many"},     {"io_error"},       {"key"},
     {"unprotected"}});
constexpr auto protections = std::to_array<Choice>({{"none"}, {"checksum"}, {"encrypt"}});
constexpr auto carriers = std::to_array<Choice>({{"rdma"}, {"both"}, {"tcp"}});
constexpr auto wwid_sources = std::to_array<Choice>({{"operator"}, {"disk"}, {"none"}});
constexpr auto peer_states = std::to_array<Choice>({{"connected"}, {"connecting"}, {"idle"}});
constexpr auto roles = std::to_array<Choice>({{"client"}, {"server"}, {"none"}});

constexpr Range ports{1, 65535};

constexpr std::string_view about_hca_name = "The RDMA device in use. Empty until known.";
constexpr std::string_view about_hca_port = "That device's port. Empty until known.";
constexpr std::string_view about_polls = "``<most> <mean>`` completions handled in one poll.";
constexpr std::string_view about_messages =
    "``<received> <bytes> <sent> <bytes>``, counting messages.";
constexpr std::string_view about_reset_all =
    "Write 1 to reset every counter of the path. Gauges are never reset.";
constexpr std::string_view about_transport =
    "A ``<name> <value>`` line for each of frames_sent, frames_received, send_ring_full, "
    "recv_ring_empty, credit_stalls, credit_updates, acks_alone, acks_piggybacked, recv_refills, "
    "small_mr_used, small_mr_depleted, large_mr_used, large_mr_depleted, mapping_failures, "
    "connect_races, stale_connections, duplicates, protocol_errors, work_requests, doorbells, "
    "completions, copied_bytes, registration_failures, suspicions, extensions, "
    "extension_failures, damaged_frames and key_renewals.";

constexpr std::string_view about_cause = "What is wrong, as one word for programs.";

constexpr Attribute since_0_2(Attribute row) {
    row.since = "0.2";
    return row;
}

// A row is: place, file, access, type, meaning, range, choices, initial value, JSON key.
// clang-format off
constexpr auto rows = std::to_array<Attribute>({
    {client_session, "state", ro, choice,
     "Whether all, some or none of the paths are connected.", {}, session_states},
    {client_session, "protocol", ro, choice, "The wire protocol.", {}, protocols, "native"},
    {client_session, "port", ro, integer, "The server's port.", ports, {}, "1234"},
    since_0_2({client_session, "tcp_port", ro, integer, "The server's port for tcp: paths.", ports, {},
     "1244"}),
    {client_session, "poll_queues", ro, integer,
     "Queues for polled I/O, as with io_uring's IOPOLL. Each is one more connection on every path.",
     {0, 64}, {}, "0"},
    {client_session, "peer_hostname", ro, text, "The host name that the server gave."},
    {client_session, "queue_depth", ro, integer, "The most requests in flight, as negotiated."},
    {client_session, "max_io_size", ro, integer, "The largest request in bytes, as negotiated.",
     {}, {}, {}, "max_io_size_bytes"},
    {client_session, "mp_policy", rw, choice,
     "How a request's path is chosen.\nThe file reads like ``min-latency (ML: 2)``.",
     {}, policies, "min-latency"},
    {client_session, "max_reconnect_attempts", rw, integer,
     "How often a failed path is tried again. -1 is for ever.", {-1, 9999}, {}, "-1"},
    {client_session, "reconnect_delay_ms", rw, integer,
     "The longest pause between attempts to connect.", {100, 600'000}, {}, "2000"},
    {client_session, "heartbeat_ms", rw, integer,
     "The silence after which a heartbeat is sent. The server follows it.",
     {10, 60'000}, {}, "200"},
    {client_session, "path_timeout_ms", rw, integer,
     "The silence that fails a path, at least twice the heartbeat. The last connected path gets "
     "ten times as long, unless the session has a mirror's member.", {50, 600'000}, {}, "1000"},
    {client_session, "tos", rw, integer,
     "The traffic class of new connections, which RoCE with PFC needs. 0 leaves it to the "
     "port's default_roce_tos.", {0, 255}, {}, "0"},
    {client_session, "user_queue_depth", rw, integer,
     "A cap on requests in flight, up to the negotiated queue depth, where it starts.", {1}},
    since_0_2({client_session, "protect", ro, choice,
     "What is done for the traffic. It is encrypt if there is a server's key, and else none.",
     {}, protections}),
    since_0_2({client_session, "server_key", rw, key,
     "The key that the server must prove.\nIt is empty for a session without keys. A change counts "
     "for later connections."}),
    {client_session, "add_path", rw, action,
     "Write ``[<source>,]<destination>`` to add a path, which connects in the background. An "
     "address is ``ip:<IPv4 or IPv6>``, ``gid:<GID>[%<P_Key>]`` or a bare IP address, and @ may stand for "
     "the comma. EEXIST for a duplicate, ENOSPC past 16 paths."},
    {client_session, "reconnect", rw, action, "Write 1 to reconnect every path."},

    {client_path, "state", ro, choice,
     "Whether the path carries I/O.\nThe file can be polled.", {}, up_or_down},
    {client_path, "detail", ro, choice,
     "The state of the path's state machine.\nA colon and the last failure may follow it.",
     {}, phases, {}, "phase"},
    {client_path, "spec", ro, path, "The path as it was configured."},
    {client_path, "src_addr", ro, address, "The client's address. Empty until known."},
    {client_path, "dst_addr", ro, address, "The server's address."},
    {client_path, "hca_name", ro, text, about_hca_name},
    {client_path, "hca_port", ro, integer, about_hca_port},
    since_0_2({client_path, "priority", rw, integer,
     "Of the sound paths, only those with the lowest carry I/O.\nIt starts at 10 for RDMA, and 20 for "
     "TCP.", {0, 255}}),
    {client_path, "rtt_us", ro, integer,
     "The round-trip time in microseconds.\nIt is 0 until it has been measured."},
    since_0_2({client_path, "connections", ro, integer,
     "How many connections it has now.\nThat is one for each CPU under load, and otherwise one. "
     "Polled queues add theirs."}),
    since_0_2({client_path, "standby", ro, choice,
     "Why a connected path gets I/O only while no other works.\nA colon and the reason follow.",
     {}, standbys}),
    since_0_2({client_path, "set_source", rw, action,
     "Write ``[<source>,]<destination>``, with the path's own destination, to change the source "
     "that it uses from its next connect on. Its name stays. EEXIST for a duplicate."}),
    {client_path, "disconnect", rw, action,
     "Write 1 to take the path down until it is told to reconnect. Returns when it is down."},
    {client_path, "reconnect", rw, action, "Write 1 to connect the path anew, in the background."},
    {client_path, "remove_path", rw, action,
     "Write 1 to remove the path, even if it is the last. Returns when it is gone."},

    {client_stats, "rdma", rw, statistics,
     "``<reads> <read bytes> <writes> <write bytes> <in flight> <failed over>``."},
    {client_stats, "rdma_lat", rw, statistics,
     "Lines ``< N ms: <reads> <writes>`` for N = 1, 2, 4 up to 65536, then ``>= 65536 ms:`` and "
     "``maximum ms:``. Timing is off at first: 1 also turns it on, and 0 turns it off."},
    {client_stats, "rdma_lat_us", rw, statistics,
     "As rdma_lat, with ``us`` for ``ms`` and N from 1 up to 67108864."},
    since_0_2({client_stats, "rdma_lat_sum", rw, statistics,
     "``<reads> <writes>``: the microseconds of all the requests in rdma_lat_us, with which it is reset."}),
    {client_stats, "sg_entries", rw, statistics,
     "Requests by scatterlist length: lines ``0: <n>`` to ``4: <n>``, then ``< 8:``, ``< 16:``, "
     "``< 32:``, ``>= 32:`` and ``total:``."},
    {client_stats, "cpu_migration", rw, statistics,
     "Completions on another CPU than the submitter's: a ``from:`` line and a ``to:`` line, with "
     "a column for each possible CPU."},
    {client_stats, "reconnects", rw, statistics, "``<succeeded> <failed>``."},
    {client_stats, "wc_completion", rw, statistics, about_polls},
    {client_stats, "user_ib_msgs", rw, statistics, about_messages},
    {client_stats, "transport", rw, statistics, about_transport},
    {client_stats, "reset_all", rw, action, about_reset_all},

    {server_session, "name", ro, name,
     "The client's name for the session. Two clients may use one name, so the folder's name adds "
     "@ and eight hexadecimal digits.", {}, {}, {}, "client_name"},
    {server_session, "state", ro, choice,
     "Whether any path is connected. A session with none waits out its lease.", {}, up_or_down},
    {server_session, "protocol", ro, choice, "The wire protocol.", {}, protocols},
    {server_session, "peer_hostname", ro, text, "The host name that the client gave."},
    {server_session, "queue_depth", ro, integer, "The most requests in flight, as negotiated."},
    since_0_2({server_session, "path_fault", ro, text,
     "A path that the client finds flapping, lossy or too narrow, and why. Empty if none is."}),

    since_0_2({server_session, "protect", ro, choice, "What is done for the traffic.",
     {}, protections}),
    since_0_2({server_session, "client_key", ro, key,
     "The key that the client has proved last. Empty for a session without keys."}),
    since_0_2({core, "public_keys", ro, key_list,
     "This host's key, and during a rotation the second that it answers to."}),
    since_0_2({core, "private_keys", Access::write_only, action,
     "Write one or two X25519 private keys of 32 bytes each, in binary and at once, to replace "
     "this host's. As a client it presents the first."}),
    since_0_2({server, "state", ro, choice,
     "Whether a client has been turned away in the last minute.\nA colon, its address and the "
     "reason follow ``refusing``.", {}, server_states}),
    since_0_2({server, "refusals", ro, counters,
     "Connections that were turned away.\nThe file has a ``<cause> <count>`` line for each cause."}),
    since_0_2({server, "memory_used", ro, integer,
     "What all sessions and connections have set aside, in bytes.", {}, {}, {},
     "memory_used_bytes"}),
    since_0_2({server, "memory_limit", ro, integer,
     "The most that they may.", {}, {}, {}, "memory_limit_bytes"}),
    since_0_2({server, "address_limit", ro, integer,
     "The most that those of one client address may.", {}, {}, {}, "address_limit_bytes"}),

    since_0_2({core, "last_refusal", ro, text,
     "Why the reading thread's last write to any of these modules was refused.\nIt reads as "
     "``<errno> <cause> <reason>``, once, and is otherwise empty."}),

    {server_path, "state", ro, choice, "Whether the path carries I/O.", {}, up_or_down},
    {server_path, "src_addr", ro, address, "The client's address."},
    {server_path, "dst_addr", ro, address, "The server's address."},
    {server_path, "hca_name", ro, text, about_hca_name},
    {server_path, "hca_port", ro, integer, about_hca_port},
    {server_path, "disconnect", rw, action, "Write 1 to close the path. The client may come back."},

    {server_stats, "rdma", rw, statistics,
     "``<reads> <read bytes> <writes> <write bytes> <in flight>``."},
    {server_stats, "wc_completion", rw, statistics, about_polls},
    {server_stats, "user_ib_msgs", rw, statistics, about_messages},
    {server_stats, "transport", rw, statistics, about_transport},
    {server_stats, "reset_all", rw, action, about_reset_all},

    {block_server, "add_export", rw, action,
     "Write ``name=N device=/dev/X allow=LIST [access=rw|ro] [shared=0|1] [wwid=ID] [rtrs=0|1] "
     "[takeover=lease|never] [record=FILE] [disk_id=ID] [allow_keys=LIST] [min_protect=LEVEL] "
     "[tcp=0|1] [max_iops=N] [max_bandwidth=BYTES] [file=FILE] [blank=0|1]`` "
     "to export a disk. A writable export "
     "claims the device, so a mounted one gives EBUSY. EEXIST if the name is taken, ENOENT or "
     "ENOTBLK if the device is no disk. The record must exist, and may be empty. blank=1 says that the "
     "disk reads as zeroes, which mirrors are told until it is written to. That needs 1 in its "
     "queue/iostats."},
    since_0_2({block_server, "refusals", ro, counters,
     "Maps and resumptions that were refused, without their repeats.\nThe file has a "
     "``<cause> <count>`` line for each cause."}),

    {block_export, "device", ro, device, "The exported block device, as it was given."},
    since_0_2({block_export, "file", ro, device,
     "The regular file behind the device, if ibtrsctl made a loop device for it. Empty otherwise."}),
    {block_export, "access", rw, choice,
     "Whether clients may write.\nWriting ``ro`` turns the writers' disks read-only, and returns when "
     "their writes have ended. Writing ``rw`` claims the device, as add_export does.",
     {}, accesses, "rw"},
    {block_export, "shared", rw, boolean,
     "Whether several sessions may write at once.\nWriting 0 gives EBUSY while more than one may.",
     {}, {}, "0"},
    since_0_2({block_export, "max_iops", rw, integer,
     "The most requests a second, of all clients together. 0 is no limit.",
     {0, 10'000'000}, {}, "0"}),
    since_0_2({block_export, "max_bandwidth", rw, bytes,
     "The most bytes a second, read and written by all clients together. 0 is no limit.",
     {std::int64_t{1} << 20, std::int64_t{1} << 40}, {}, "0"}),
    since_0_2({block_export, "stats", ro, counters,
     "The export's I/O.\nThe file has ``<name> <value>`` lines. Each of read, write, discard and flush "
     "has ``_requests``, ``_bytes`` and ``_ns``, its time in the disk. Write-zeroes counts as a "
     "discard. Then come errors, conflicts with a reservation, and throttled, the requests that had "
     "to wait for a limit. in_flight and waiting are those that are in the disk and at a limit now. "
     "Reads and writes have a histogram, from ``read_below_32_us`` to ``read_slower``."}),
    since_0_2({block_export, "session_stats", ro, counters,
     "The I/O of each session since it last opened the export.\nEach has a line, padded with blanks: "
     "``<session> <reads> <read bytes> <writes> <write bytes> <others> <errors> <ns in the disk> "
     "<in flight> <waiting>``."}),
    since_0_2({block_export, "reservation", ro, choice,
     "The type of the persistent reservation that a client holds.", {}, reservations}),
    since_0_2({block_export, "registrants", ro, user_list,
     "The hosts that are registered for reservations.\nEach has a line, ``<key> <holds: 0|1> "
     "[<host name>]``. The name is known while the host has the export open, and is cut at 32 bytes."}),
    since_0_2({block_export, "mirror", rw, text,
     "What the owner of the export's mirror has stored, or nothing. While there is something, nobody "
     "else may write to the disk.\nWriting ``none`` takes the export out of its mirror."}),
    {block_export, "rtrs", ro, boolean,
     "Whether mainline RNBD clients are admitted.", {}, {}, "0"},
    {block_export, "size", ro, integer, "The size in bytes.", {}, {}, {}, "size_bytes"},
    {block_export, "wwid", ro, wwid,
     "What proves to a client that this is the same disk after a reboot. Empty if there is none."},
    {block_export, "wwid_source", ro, choice, "Where the wwid comes from.", {}, wwid_sources},
    {block_export, "allow", rw, allow_list,
     "The source addresses that may use the export. A change takes effect at once."},
    since_0_2({block_export, "allow_keys", rw, key_list,
     "The keys that may use the export, from an address that may. A change takes effect at once.\n"
     "It is empty if the export asks for no key, which writing ``none`` brings about. An empty list "
     "is ``nobody``. There are at most 48."}),
    since_0_2({block_export, "min_protect", rw, choice,
     "The least protection that a session needs to use the export.", {}, protections, "none"}),
    since_0_2({block_export, "tcp", rw, boolean,
     "Whether paths over TCP may use the export. The server listens on TCP while any export says so.",
     {}, {}, "0"}),
    {block_export, "sessions", ro, user_list,
     "Who has the export open.\nThe file has a ``<session> <rw|ro>`` line for each."},
    since_0_2({block_export, "state", ro, choice,
     "The disk answers, has left I/O unanswered, or is gone.\nIf anything is wrong, a colon and "
     "the reason follow. The file can be polled.", {}, export_states}),
    since_0_2({block_export, "cause", ro, choice, about_cause, {}, causes}),
    since_0_2({block_export, "disk", ro, text,
     "The kernel's name for the disk. Empty while it is missing."}),
    since_0_2({block_export, "disk_id", ro, wwid,
     "What ibtrsctl finds the disk by, under any name. Empty if there is none."}),
    since_0_2({block_export, "errors", ro, counters,
     "The disk's failed I/O.\nThe file has a ``<kind> <count>`` line for each of media, no_space "
     "and other."}),
    since_0_2({block_export, "stall_timeout_s", rw, integer,
     "How long the disk may leave I/O unanswered before it counts as stalled.",
     {1, 86400}, {}, "30"}),
    since_0_2({block_export, "takeover", rw, choice,
     "When another host gets the export from a holder that is away: after its lease, or only by "
     "force.", {}, takeovers, "lease"}),
    since_0_2({block_export, "holder", ro, text,
     "The host that holds an exclusive export, even while it is away. Empty if none does."}),
    since_0_2({block_export, "record", ro, text,
     "The file in which the holder and the writer generation outlive the server. Empty if none."}),
    since_0_2({block_export, "record_state", ro, choice,
     "Whether there is a record, and how it was found.", {}, record_states}),
    since_0_2({block_export, "evict", rw, action,
     "Write a session's or a host's name to fence its devices for good. It returns when their "
     "writes have ended, or with EINPROGRESS after a signal. ENOENT if it has no hold."}),
    since_0_2({block_export, "attach", rw, action,
     "Write ``device=/dev/X [disk_id=ID] [force=1]`` to give a missing export its disk back. EMEDIUMTYPE "
     "unless its wwid, its diskseq or the id shows it to be the same. force=1 vouches for a disk that has no id."}),
    {block_export, "rescan", rw, action,
     "Write 1 to look at the disk now, and to accept it as it is: the state forgets a shrinking, "
     "a refused operation, past errors and a damaged record."},
    {block_export, "remove", rw, action,
     "Write 1 to remove the export, which gives EBUSY while it is in use, or ``force``. The name "
     "is free at once. With force it waits for the disk's release for only a second."},

    {block_client, "map_device", rw, action,
     "Write ``session=S path=P [path=P...] export=N [access=rw|ro] [port=N] [tcp_port=N] "
     "[protocol=native|rtrs] [poll_queues=N] [tos=N] [force=0|1] [server_key=KEY] [protect=LEVEL]`` "
     "to map an export. With force "
     "it takes the export from any other writer. It needs one working "
     "path, returns when the disk exists, and can be interrupted. No path is needed if the session "
     "exists. A session closes with its last disk. Errors: ENOENT (no such export or session), "
     "EEXIST (mapped already), EACCES (not allowed), EROFS, EBUSY (another writer), EUSERS (the "
     "server's session limit), EDQUOT (its memory limits), EMSGSIZE (large frames are lost), "
     "ENODEV (no RDMA device), ENOKEY (this host has no key), EBADE (the server lacks server_key), "
     "EKEYREJECTED (it refuses this host's key or protection), ENOPROTOOPT (it is too old for "
     "them), ECONNREFUSED, EHOSTUNREACH, ETIMEDOUT."},
    since_0_2({block_client, "discover", rw, action,
     "Write ``path=P [path=P...] [port=N] [tcp_port=N] [tos=N] [server_key=KEY] [protect=LEVEL]`` to ask a "
     "server what this host may open. It returns when ``discovered`` has the answer, and fails as "
     "map_device does, or with EOPNOTSUPP for a server that is too old."}),
    since_0_2({block_client, "discovered", Access::root_reads, text,
     "The last discovery's answer. Hold flock() on it from before the write until it has been read."
     "\nIt has lines ``address <address>`` and ``export <name> <bytes> <rw|ro> <shared> <tcp> [<holder>]``."}),
    {block_client, "devices/<session>/<export>", ro, link,
     "Leads to the mapped disk. A device's path has ! for each /."},

    {block_device, "session", ro, name, "The session that carries the disk's I/O."},
    {block_device, "export", ro, target, "The server's name for the disk."},
    {block_device, "access", ro, choice, "Whether the disk can be written.", {}, accesses, "rw"},
    {block_device, "wwid", ro, wwid, "The export's wwid. Empty if there is none."},
    {block_device, "state", ro, choice,
     "I/O runs, waits for the server's disk, waits for a path or the export, fails until those "
     "return, or fails until the disk is revived.\nIf anything is wrong but a missing path or "
     "export, a colon and the reason follow.", {}, device_states},
    since_0_2({block_device, "cause", ro, choice, about_cause, {}, causes}),
    since_0_2({block_device, "openers", ro, integer, "How often the disk is open."}),
    {block_device, "no_path_timeout_s", rw, integer,
     "How long I/O waits with no path. 0 fails it at once, and -1 waits for ever.",
     {-1, 2'147'483}, {}, "600"},
    since_0_2({block_device, "stall_timeout_s", rw, integer,
     "How long I/O may go unanswered before the disk counts as stalled.", {1, 86400}, {}, "30"}),
    since_0_2({block_device, "io_timeout_s", rw, integer,
     "How long it may before all of the disk's I/O fails, until the server's disk answers. 0 is "
     "for ever.", {0, 86400}, {}, "0"}),
    since_0_2({block_device, "revive", rw, action,
     "Write 1 to let a failed disk run again in spite of the cause in its state. EIO if it fails "
     "for a further one, and EINPROGRESS if it still waits for its export."}),
    since_0_2({block_device, "leg", rw, text,
     "``none``, or the disk's role in a mirror and that mirror's name. It is for the mirrors' service."
     "\nAll I/O of a ``detached`` disk fails. That of an ``attached`` one never does: it waits and is "
     "tried again, and its mirror's other disks wait with it. ``sole`` is the same, but the read of a "
     "bad sector fails. In any role each write is FUA, and the session's last path gets no more time "
     "than another."}),
    since_0_2({block_device, "vote", rw, text,
     "Asks the server about the export's mirror. It is for the mirrors' service.\nWrite ``look``, "
     "``claim NUMBER`` or ``store NUMBER [TEXT]``. The file reads ``none`` at first, then ``pending``, "
     "and then ``granted``, ``refused <errno>`` or ``seen <number> <this disk gave it: 0|1> "
     "<blank: 0|1> <text>``. It can be polled."}),
    {block_device, "unmap", rw, action,
     "Write 1 to remove the disk, which gives EBUSY while it is open, or ``force``, which does so "
     "only for a mirror's attached leg."},

    {rds, "add_path", rw, action,
     "Write ``local=ADDRESS peer=ADDRESS path=[<source>,]<destination>`` to give a pair of IP "
     "addresses a further path. It is kept with or without a session. EEXIST for a duplicate or "
     "the pair's first path, ENOSPC past 15 further paths or max_peers."},
    {rds, "remove_path", rw, action,
     "Write what was written to add_path to remove that path. ENOENT if there is none."},
    {rds, "counters", ro, counters,
     "The counters of RDS_INFO_COUNTERS in the initial network namespace, which only rise.\nThe "
     "file has a ``<name> <value>`` line for each."},

    {rds_peer, "local_addr", ro, address,
     "This host's address.\nThe folder is named ``<local_addr>@<peer_addr>``, and may go at any "
     "time unless the pair has further paths."},
    {rds_peer, "peer_addr", ro, address, "The other host's address."},
    {rds_peer, "state", ro, choice,
     "Whether the pair's session is up, is wanted, or is not needed.", {}, peer_states},
    {rds_peer, "role", ro, choice, "This host's side of the session.", {}, roles},
    {rds_peer, "session", ro, text,
     "The name of the session on that side. Empty if there is none."},
    {rds_peer, "paths", ro, path_list,
     "The further paths, beside the one that joins the two addresses."},

    {core_parameters, "recv_ring", ro, integer,
     "Receive buffers for each connection.", {4, 1024}, {}, "12"},
    {core_parameters, "send_ring", ro, integer,
     "Send buffers for each connection.", {4, 1024}, {}, "6"},
    {core_parameters, "inline_size", ro, integer,
     "The largest I/O, in bytes, that travels inside a frame.", {0, 16384}, {}, "8192"},
    {core_parameters, "unsignalled_count", ro, integer,
     "The most sends in a row that ask for no completion.", {0, 512}, {}, "31"},
    {core_parameters, "unsignalled_bytes", ro, integer,
     "The most bytes in such a row.", {0, 16'777'216}, {}, "262144"},
    {core_parameters, "retry_count", ro, integer,
     "How often the adapter sends a packet again.", {0, 7}, {}, "7"},

    since_0_2({core_parameters, "rekey_mb", ro, integer,
     "The MiB that an encrypted connection sends under one key.", {1, 65536}, {}, "65536"}),
    {client_parameters, "queue_depth", ro, integer,
     "The queue depth that a session asks for.", {1, 4096}, {}, "640"},
    {client_parameters, "connections_per_path", ro, integer,
     "A cap on a path's connections, of which there is otherwise one for each CPU.",
     {1, 128}, {}, "16"},
    since_0_2({client_parameters, "idle_s", ro, integer,
     "After this long without load, a path keeps only one ordinary connection.\nWith 0 it always "
     "has them all.", {0, 86400}, {}, "10"}),
    {client_parameters, "small_mr_pool", ro, integer,
     "A connection's registrations for requests of up to 128 KiB.", {1, 1024}, {}, "32"},
    {client_parameters, "large_mr_pool", ro, integer,
     "A connection's registrations for larger requests.", {1, 1024}, {}, "8"},

    {server_parameters, "queue_depth", ro, integer,
     "The deepest queue that a session is granted.", {1, 4096}, {}, "640"},
    {server_parameters, "connections_per_path", ro, integer,
     "The most connections that a path is granted.", {1, 128}, {}, "64"},
    {server_parameters, "max_sessions", ro, integer,
     "The most sessions at one time, of all services together.", {1, 65536}, {}, "1024"},
    {server_parameters, "pool_limit_mb", ro, integer,
     "The limit, in MiB, of the pages that all sessions share for large I/O.",
     {0, 1'048'576}, {}, "512"},
    since_0_2({server_parameters, "memory_limit_mb", ro, integer,
     "The limit, in MiB, of what all sessions and connections set aside. 0 is half of the memory.",
     {0, 16'777'216}, {}, "0"}),
    since_0_2({server_parameters, "address_limit_mb", ro, integer,
     "The same for one client address. 0 is 2048, or three quarters of the whole if that is less.",
     {0, 16'777'216}, {}, "0"}),
    {server_parameters, "lease_s", ro, integer,
     "How long a session with no path is kept.", {1, 86400}, {}, "60"},
    {server_parameters, "rtrs_queue_depth", ro, integer,
     "The chunks of 128 KiB that an rtrs session gets.", {8, 2048}, {}, "512"},
    {server_parameters, "always_invalidate", ro, choice,
     "Whether an rtrs chunk gets a new key for each request.", {}, yes_or_no, "Y"},

    {block_server_parameters, "port", ro, integer,
     "The port that the block server listens on.", ports, {}, "1234", "listen_port"},
    since_0_2({block_server_parameters, "tcp_port", ro, integer,
     "The port that the block server listens on for TCP.", ports, {}, "1244"}),

    since_0_2({block_client_parameters, "host_id", rw, text,
     "What tells this host from others of its name, across reboots. It counts for later maps. "
     "If it is empty, ibtrsctl derives one from /etc/machine-id."}),

    {rds_parameters, "port", ro, integer,
     "The port that RDS listens on and dials, the same on every host.", ports, {}, "1236"},
    since_0_2({rds_parameters, "carriers", ro, choice,
     "What joins a peer's two addresses. Only with both or tcp does RDS listen on TCP.", {}, carriers,
     "rdma"}),
    since_0_2({rds_parameters, "tcp_port", ro, integer,
     "The port that RDS uses for TCP, the same on every host.", ports, {}, "1246"}),
    {rds_parameters, "allow", rw, allow_list,
     "The peers that RDS talks to. The source of each incoming path must match too.\nIt is any "
     "unless given at loading, and a change takes effect at once."},
    since_0_2({rds_parameters, "keys", rw, key_list,
     "The peers whose traffic is encrypted, each as <network>=<key>.\nThere are at most 32, and "
     "``none`` removes all. This host asks a peer for its first key, and accepts any of them."}),
    {rds_parameters, "tos", ro, integer,
     "The traffic class of the sessions that this host opens. 0 leaves it to the port's "
     "default_roce_tos.", {0, 255}, {}, "0"},
    {rds_parameters, "max_peers", ro, integer,
     "The most pairs of addresses at one time. Keep it below ibtrs_server's max_sessions, which "
     "all services share.", {1, 65536}, {}, "768"},
    {rds_parameters, "max_peers_per_user", ro, integer,
     "The most peers that one user without CAP_NET_ADMIN may keep awake. All such users together "
     "get three quarters of max_peers.", {1, 65536}, {}, "256"},
    since_0_2({rds_parameters, "max_queued_per_peer", ro, integer,
     "The most datagrams of one peer that may wait in all sockets together.",
     {64, 16'777'216}, {}, "65536"}),
    since_0_2({rds_parameters, "idle_timeout_s", ro, integer,
     "How long a session may carry nothing before it is closed. 0 is for ever.",
     {0, 86400}, {}, "300"}),
});
// clang-format on

} // namespace
} // namespace table

std::span<const Attribute> attributes() {
    return table::rows;
}

std::span<const PlaceInfo> places() {
    return table::folders;
}

} // namespace ibtrs
