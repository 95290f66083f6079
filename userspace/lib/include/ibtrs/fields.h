// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/attributes.h"
#include "ibtrs/load.h"
#include "ibtrs/model.h"
#include "ibtrs/rds_sockets.h"
#include "ibtrs/stats.h"
#include "ibtrs/volumes.h"

#include <type_traits>

// Each describe() lists a record's members once, for reading sysfs, writing JSON and generating
// the schema alike. A visitor has:
//   record(name)                         called first
//   file(attribute, member)              a member that is an attribute's value
//   explained(attribute, member, key, reason)   an attribute that reads "<state>[: <reason>]"
//   field(key, member, meaning)          any other member

namespace ibtrs {

template <typename Record> using Of = std::type_identity<Record>;

void describe_path(auto &visit, Place place) {
    visit.field("session", &Path::session, "The session that the path belongs to.");
    visit.field("name", &Path::name, "The name of the path, fixed for its life.");
    visit.file(attribute(place, "state"), &Path::state);
    visit.file(attribute(place, "src_addr"), &Path::source);
    visit.file(attribute(place, "dst_addr"), &Path::destination);
    visit.file(attribute(place, "hca_name"), &Path::hca_name);
    visit.file(attribute(place, "hca_port"), &Path::hca_port);
}

void describe(auto &visit, Of<ServerPath>) {
    visit.record("server_path");
    describe_path(visit, Place::server_path);
}

void describe(auto &visit, Of<ClientPath>) {
    constexpr Place place = Place::client_path;
    visit.record("client_path");
    describe_path(visit, place);
    visit.file(attribute(place, "spec"), &ClientPath::spec);
    visit.explained(attribute(place, "detail"), &ClientPath::phase, "last_failure",
                    &ClientPath::last_failure);
    visit.file(attribute(place, "rtt_us"), &ClientPath::rtt_us);
    visit.explained(attribute(place, "standby"), &ClientPath::standby, "standby_reason",
                    &ClientPath::standby_reason);
    visit.file(attribute(place, "priority"), &ClientPath::priority);
}

void describe(auto &visit, Of<ClientSession>) {
    using S = ClientSession;
    constexpr Place place = Place::client_session;
    visit.record("client_session");
    visit.field("name", &S::name, "The name of the session.");
    visit.file(attribute(place, "state"), &S::state);
    visit.file(attribute(place, "protocol"), &S::protocol);
    visit.file(attribute(place, "port"), &S::port);
    visit.file(attribute(place, "poll_queues"), &S::poll_queues);
    visit.file(attribute(place, "peer_hostname"), &S::peer_hostname);
    visit.file(attribute(place, "queue_depth"), &S::queue_depth);
    visit.file(attribute(place, "max_io_size"), &S::max_io_size_bytes);
    visit.file(attribute(place, "mp_policy"), &S::mp_policy);
    visit.file(attribute(place, "max_reconnect_attempts"), &S::max_reconnect_attempts);
    visit.file(attribute(place, "reconnect_delay_ms"), &S::reconnect_delay_ms);
    visit.file(attribute(place, "heartbeat_ms"), &S::heartbeat_ms);
    visit.file(attribute(place, "path_timeout_ms"), &S::path_timeout_ms);
    visit.file(attribute(place, "tos"), &S::tos);
    visit.file(attribute(place, "user_queue_depth"), &S::user_queue_depth);
    visit.file(attribute(place, "protect"), &S::protect);
    visit.file(attribute(place, "server_key"), &S::server_key);
    visit.file(attribute(place, "tcp_port"), &S::tcp_port);
    visit.field("paths", &S::paths, "Its paths.");
}

void describe(auto &visit, Of<ServerSession>) {
    using S = ServerSession;
    constexpr Place place = Place::server_session;
    visit.record("server_session");
    visit.field("name", &S::name, "The client's name for the session, then @ and a short id.");
    visit.file(attribute(place, "name"), &S::client_name);
    visit.file(attribute(place, "state"), &S::state);
    visit.file(attribute(place, "protocol"), &S::protocol);
    visit.file(attribute(place, "peer_hostname"), &S::peer_hostname);
    visit.file(attribute(place, "queue_depth"), &S::queue_depth);
    visit.file(attribute(place, "path_fault"), &S::path_fault);
    visit.file(attribute(place, "protect"), &S::protect);
    visit.file(attribute(place, "client_key"), &S::client_key);
    visit.field("paths", &S::paths, "Its paths.");
}

void describe(auto &visit, Of<ExportUser>) {
    visit.record("export_user");
    visit.field("session", &ExportUser::session, "The name of the session on this server.");
    visit.field("access", &ExportUser::access, "rw or ro.");
    visit.field("peer_hostname", &ExportUser::peer_hostname, "The host name that the client gave.");
}

void describe(auto &visit, Of<Registrant>) {
    visit.record("registrant");
    visit.field("key", &Registrant::key, "Its reservation key, in hexadecimal.");
    visit.field("holds", &Registrant::holds, "Whether it holds the reservation.");
    visit.field("peer_hostname", &Registrant::peer_hostname, "Known while it has the export open.");
}

void describe(auto &visit, Of<MirrorPart>) {
    visit.record("mirror_part");
    visit.field("mirror", &MirrorPart::mirror, "The mirror's name.");
    visit.field("role", &MirrorPart::role,
                "current, stale, witness, former or unknown, as this server was last told.");
    visit.field("needed", &MirrorPart::needed, "Why the mirror cannot do without this server now.");
}

void describe(auto &visit, Of<MirrorMember>) {
    visit.record("mirror_member");
    visit.field("name", &MirrorMember::name, "Its session and its export, joined by a slash.");
    visit.field("is_witness", &MirrorMember::is_witness, "Whether it only votes, and has no data.");
    visit.field("state", &MirrorMember::state,
                "Of a leg: current, copying or stale. Of a witness: present or away. Or unknown.");
    visit.field("device", &MirrorMember::device, "The mapped disk, like ibnbd0.");
    visit.field("reason", &MirrorMember::reason, "What is wrong with it, in words.");
}

void describe(auto &visit, Of<Mirror>) {
    visit.record("mirror");
    visit.field("name", &Mirror::name, "The name that it was made with.");
    visit.field("state", &Mirror::state,
                "running, degraded, copying, waiting, fenced or unattended.");
    visit.field("reason", &Mirror::reason, "Why it is not simply running.");
    visit.field("next_step", &Mirror::next_step, "What to do about that.");
    visit.field("node", &Mirror::node, "Its file in /dev, once it has started.");
    visit.field("array", &Mirror::array, "The kernel's name for it, like md1024.");
    visit.field("size_bytes", &Mirror::size_bytes, "Its size.");
    visit.field("activity", &Mirror::activity, "copying or comparing, while it does either.");
    visit.field("progress", &Mirror::progress, "How far through the disk that is, from 0 to 1.");
    visit.field("seconds_left", &Mirror::seconds_left, "How long it will take at its pace so far.");
    visit.field("members", &Mirror::members, "Its legs and its witness.");
}

void describe(auto &visit, Of<Export>) {
    constexpr Place place = Place::block_export;
    visit.record("export");
    visit.field("name", &Export::name, "The name that clients ask for.");
    visit.file(attribute(place, "device"), &Export::device);
    visit.file(attribute(place, "access"), &Export::access);
    visit.file(attribute(place, "shared"), &Export::shared);
    visit.file(attribute(place, "rtrs"), &Export::rtrs);
    visit.file(attribute(place, "size"), &Export::size_bytes);
    visit.file(attribute(place, "wwid"), &Export::wwid);
    visit.file(attribute(place, "wwid_source"), &Export::wwid_source);
    visit.file(attribute(place, "allow"), &Export::allow);
    visit.file(attribute(place, "sessions"), &Export::sessions);
    visit.explained(attribute(place, "state"), &Export::state, "reason", &Export::reason);
    visit.file(attribute(place, "cause"), &Export::cause);
    visit.file(attribute(place, "disk"), &Export::disk);
    visit.file(attribute(place, "disk_id"), &Export::disk_id);
    visit.file(attribute(place, "stall_timeout_s"), &Export::stall_timeout_s);
    visit.file(attribute(place, "takeover"), &Export::takeover);
    visit.file(attribute(place, "holder"), &Export::holder);
    visit.file(attribute(place, "record"), &Export::record);
    visit.file(attribute(place, "record_state"), &Export::record_state);
    visit.file(attribute(place, "errors"), &Export::errors);
    visit.file(attribute(place, "allow_keys"), &Export::allow_keys);
    visit.file(attribute(place, "min_protect"), &Export::min_protect);
    visit.file(attribute(place, "tcp"), &Export::tcp);
    visit.file(attribute(place, "file"), &Export::file);
    visit.file(attribute(place, "max_iops"), &Export::max_iops);
    visit.file(attribute(place, "max_bandwidth"), &Export::max_bandwidth);
    visit.file(attribute(place, "reservation"), &Export::reservation);
    visit.file(attribute(place, "registrants"), &Export::registrants);
    visit.field("mirror", &Export::mirror, "What it is to the mirror that it belongs to.");
}

void describe(auto &visit, Of<Volume>) {
    visit.record("volume");
    visit.field("name", &Volume::name, "Its name, which is also its export's.");
    visit.field("pool", &Volume::pool, "The LVM thin pool that holds it.");
    visit.field("device", &Volume::device, "Its logical volume's file in /dev.");
    visit.field("is_snapshot", &Volume::is_snapshot, "A snapshot never changes.");
    visit.field("origin", &Volume::origin, "What it is a snapshot or a clone of.");
    visit.field("state", &Volume::state, "Its export's, or else stopped or unfinished.");
    visit.field("size_bytes", &Volume::size_bytes, "Its size.");
    visit.field("used_bytes", &Volume::used_bytes,
                "What it takes of the pool, alone or with others. Only root can see that.");
    visit.field("sessions", &Volume::sessions, "How many have it open.");
}

void describe(auto &visit, Of<Pool>) {
    visit.record("pool");
    visit.field("name", &Pool::name, "The volume group and the thin pool, joined by a slash.");
    visit.field("state", &Pool::state,
                "running, full, read_only, failed or inactive; or unknown, except to root.");
    visit.field("data_bytes", &Pool::data_bytes, "Its room for data.");
    visit.field("data_used_bytes", &Pool::data_used_bytes, "How much of that is taken.");
    visit.field("metadata_bytes", &Pool::metadata_bytes, "Its room for metadata.");
    visit.field("metadata_used_bytes", &Pool::metadata_used_bytes, "How much of that is taken.");
}

void describe(auto &visit, Of<DiscoveredExport>) {
    using E = DiscoveredExport;
    visit.record("discovered_export");
    visit.field("name", &E::name, "The name to map it by.");
    visit.field("size_bytes", &E::size_bytes, "Its size.");
    visit.field("access", &E::access, "rw or ro.");
    visit.field("shared", &E::shared, "Whether several sessions may write at once.");
    visit.field("tcp", &E::tcp, "Whether it is offered over TCP too.");
    visit.field("holder", &E::holder, "The host that holds it for writing, if it is exclusive.");
}

void describe(auto &visit, Of<Device>) {
    constexpr Place place = Place::block_device;
    visit.record("device");
    visit.field("name", &Device::name, "The kernel's name for the disk, like ibnbd0.");
    visit.field("node", &Device::node, "Its file in /dev.");
    visit.file(attribute(place, "session"), &Device::session);
    visit.file(attribute(place, "export"), &Device::export_name);
    visit.file(attribute(place, "access"), &Device::access);
    visit.explained(attribute(place, "state"), &Device::state, "failure", &Device::failure);
    visit.field("size_bytes", &Device::size_bytes, "The size of the disk.");
    visit.file(attribute(place, "wwid"), &Device::wwid);
    visit.file(attribute(place, "no_path_timeout_s"), &Device::no_path_timeout_s);
    visit.field("reason", &Device::reason, "What is wrong, in words, in any state.");
    visit.file(attribute(place, "cause"), &Device::cause);
    visit.file(attribute(place, "stall_timeout_s"), &Device::stall_timeout_s);
    visit.file(attribute(place, "io_timeout_s"), &Device::io_timeout_s);
    visit.file(attribute(place, "openers"), &Device::openers);
}

void describe(auto &visit, Of<Server>) {
    constexpr Place place = Place::server;
    visit.record("server");
    visit.explained(attribute(place, "state"), &Server::state, "reason", &Server::reason);
    visit.file(attribute(place, "memory_used"), &Server::memory_used_bytes);
    visit.file(attribute(place, "memory_limit"), &Server::memory_limit_bytes);
    visit.file(attribute(place, "address_limit"), &Server::address_limit_bytes);
    visit.file(attribute(place, "refusals"), &Server::refusals);
    visit.field("export_refusals", &Server::export_refusals, "Maps that were refused, by cause.");
}

void describe(auto &visit, Of<RdsPeer>) {
    constexpr Place place = Place::rds_peer;
    visit.record("rds_peer");
    visit.field("name", &RdsPeer::name, "The two addresses, joined by @.");
    visit.file(attribute(place, "local_addr"), &RdsPeer::local);
    visit.file(attribute(place, "peer_addr"), &RdsPeer::peer);
    visit.file(attribute(place, "state"), &RdsPeer::state);
    visit.file(attribute(place, "role"), &RdsPeer::role);
    visit.file(attribute(place, "session"), &RdsPeer::session);
    visit.file(attribute(place, "paths"), &RdsPeer::paths);
}

void describe(auto &visit, Of<Rds>) {
    constexpr Place place = Place::rds_parameters;
    visit.record("rds");
    visit.file(attribute(place, "port"), &Rds::port);
    visit.file(attribute(place, "allow"), &Rds::allow);
    visit.file(attribute(place, "keys"), &Rds::keys);
    visit.file(attribute(place, "carriers"), &Rds::carriers);
    visit.file(attribute(place, "tcp_port"), &Rds::tcp_port);
    visit.file(attribute(place, "max_peers"), &Rds::max_peers);
    visit.file(attribute(place, "max_peers_per_user"), &Rds::max_peers_per_user);
    visit.field("counters", &Rds::counters, "The counters of RDS_INFO_COUNTERS, by name.");
    visit.field("peers", &Rds::peers, "The pairs of addresses that are in use or have paths.");
}

void describe(auto &visit, Of<Process>) {
    visit.record("process");
    visit.field("pid", &Process::pid, "Its id.");
    visit.field("command", &Process::command, "The name that it gave itself.");
}

void describe(auto &visit, Of<RdsSocket>) {
    using S = RdsSocket;
    visit.record("rds_socket");
    visit.field("inode", &S::inode, "As in /proc/<pid>/fd.");
    visit.field("local_addr", &S::local, "The address that it is bound to.");
    visit.field("local_port", &S::local_port, "The port that it is bound to.");
    visit.field("peer_addr", &S::peer, "The address that it is connected to.");
    visit.field("peer_port", &S::peer_port, "The port that it is connected to.");
    visit.field("send_buffer_bytes", &S::send_buffer_bytes, "The limit on what it has in flight.");
    visit.field("send_messages", &S::send_messages, "Datagrams that no peer has acknowledged.");
    visit.field("send_bytes", &S::send_bytes, "Their payload.");
    visit.field("receive_buffer_bytes", &S::receive_buffer_bytes, "Where its port congests.");
    visit.field("receive_messages", &S::receive_messages, "Datagrams that wait to be read.");
    visit.field("receive_bytes", &S::receive_bytes, "Their payload.");
    visit.field("processes", &S::processes, "Those that have it open, if this user may see them.");
}

void describe(auto &visit, Of<LatencyBucket>) {
    visit.record("latency_bucket");
    visit.field("below_us", &LatencyBucket::below_us, "The bound, which the last bucket lacks.");
    visit.field("requests", &LatencyBucket::requests, "Requests in this bucket alone.");
}

void describe(auto &visit, Of<Latency>) {
    visit.record("latency");
    visit.field("requests", &Latency::requests, "Requests that were timed.");
    visit.field("p50_us", &Latency::p50_us, "An upper bound on the median.");
    visit.field("p90_us", &Latency::p90_us, "An upper bound on the 90th percentile.");
    visit.field("p99_us", &Latency::p99_us, "An upper bound on the 99th percentile.");
    visit.field("p999_us", &Latency::p999_us, "An upper bound on the 99.9th percentile.");
    visit.field("max_us", &Latency::max_us, "The slowest request.");
    visit.field("buckets", &Latency::buckets, "The histogram, in rising order.");
    visit.field("sum_us", &Latency::sum_us, "The time of all those requests together.");
}

void describe(auto &visit, Of<ScatterlistBucket>) {
    using B = ScatterlistBucket;
    visit.record("scatterlist_bucket");
    visit.field("below_entries", &B::below_entries, "The bound, which the last bucket lacks.");
    visit.field("requests", &B::requests, "Requests in this bucket alone.");
}

template <typename Record> void describe_measured_path(auto &visit) {
    visit.field("side", &Record::side, "client or server.");
    visit.field("session", &Record::session, "The name of the session.");
    visit.field("path", &Record::path, "The name of the path.");
    visit.field("state", &Record::state, "connected or disconnected.");
    visit.field("rtt_us", &Record::rtt_us, "The round-trip time. Client only.");
    visit.field("in_flight", &Record::in_flight, "Requests that await their answer.");
}

void describe(auto &visit, Of<PathStats>) {
    using S = PathStats;
    visit.record("path_stats");
    describe_measured_path<S>(visit);
    visit.field("reads", &S::reads, "Read requests.");
    visit.field("read_bytes", &S::read_bytes, "Their payload.");
    visit.field("writes", &S::writes, "Write requests.");
    visit.field("write_bytes", &S::write_bytes, "Their payload.");
    visit.field("failed_over", &S::failed_over, "Requests moved off this path. Client only.");
    visit.field("reconnects_succeeded", &S::reconnects_succeeded, "Client only.");
    visit.field("reconnects_failed", &S::reconnects_failed, "Client only.");
    visit.field("completions_per_poll_max", &S::completions_per_poll_max, "The most in one poll.");
    visit.field("completions_per_poll_mean", &S::completions_per_poll_mean, "The mean.");
    visit.field("messages_received", &S::messages_received, "Messages from the peer.");
    visit.field("messages_received_bytes", &S::messages_received_bytes, "Their payload.");
    visit.field("messages_sent", &S::messages_sent, "Messages to the peer.");
    visit.field("messages_sent_bytes", &S::messages_sent_bytes, "Their payload.");
    visit.field("read_latency", &S::read_latency, "Client only, and empty until timing is on.");
    visit.field("write_latency", &S::write_latency, "The same for writes.");
    visit.field("scatterlists", &S::scatterlists, "Requests by scatterlist length. Client only.");
    visit.field("migrations_from_cpu", &S::migrations_from_cpu,
                "By CPU: its requests that completed on another. Client only.");
    visit.field("migrations_to_cpu", &S::migrations_to_cpu,
                "By CPU: requests of another that completed on it. Client only.");
    visit.field("transport", &S::transport, "The counters of stats/transport, by name.");
}

void describe(auto &visit, Of<PathRates>) {
    using R = PathRates;
    visit.record("path_rates");
    describe_measured_path<R>(visit);
    visit.field("reads_per_s", &R::reads_per_s, "Read requests a second.");
    visit.field("writes_per_s", &R::writes_per_s, "Write requests a second.");
    visit.field("read_bytes_per_s", &R::read_bytes_per_s, "Bytes read a second.");
    visit.field("write_bytes_per_s", &R::write_bytes_per_s, "Bytes written a second.");
    visit.field("p50_us", &R::p50_us, "An upper bound on the interval's median latency.");
    visit.field("p99_us", &R::p99_us, "The same for the 99th percentile.");
}

void describe_load(auto &visit) {
    using R = LoadRates;
    visit.field("requests_per_s", &R::requests_per_s, "Requests of all kinds a second.");
    visit.field("reads_per_s", &R::reads_per_s, "Reads a second.");
    visit.field("writes_per_s", &R::writes_per_s, "Writes a second.");
    visit.field("read_bytes_per_s", &R::read_bytes_per_s, "Bytes read a second.");
    visit.field("write_bytes_per_s", &R::write_bytes_per_s, "Bytes written a second.");
    visit.field("errors_per_s", &R::errors_per_s, "Requests a second that the disk failed.");
    visit.field("mean_us", &R::mean_us, "A request's mean time in the disk.");
    visit.field("in_flight", &R::in_flight, "Requests that are in the disk.");
    visit.field("waiting", &R::waiting, "Requests that wait for the export's limits.");
}

void describe(auto &visit, Of<ClientRates>) {
    visit.record("client_rates");
    visit.field("session", &ClientRates::session, "The name of the session on this server.");
    visit.field("peer_hostname", &ClientRates::peer_hostname, "The host name that it gave.");
    describe_load(visit);
}

void describe(auto &visit, Of<ExportRates>) {
    visit.record("export_rates");
    visit.field("export", &ExportRates::name, "The name of the export.");
    describe_load(visit);
    visit.field("clients", &ExportRates::clients, "Those that have it open, the busiest first.");
}

} // namespace ibtrs
