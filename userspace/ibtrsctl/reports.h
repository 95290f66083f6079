// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/doctor.h"
#include "ibtrs/error.h"
#include "ibtrs/events.h"
#include "ibtrs/exports.h"
#include "ibtrs/fields.h"

#include <map>
#include <variant>

// What the commands print with --json. See ibtrs/fields.h for describe().

namespace ibtrsctl {

using namespace ibtrs;

struct StatusReport : Snapshot {};

void describe(auto &visit, Of<StatusReport>) {
    visit.record("status");
    visit.field("client_sessions", &Snapshot::client_sessions, "Sessions that this host opened.");
    visit.field("devices", &Snapshot::devices, "Mapped disks.");
    visit.file(attribute(Place::block_server_parameters, "port"), &Snapshot::listen_port);
    visit.field("server_sessions", &Snapshot::server_sessions, "Sessions that this host serves.");
    visit.field("exports", &Snapshot::exports, "Exported disks.");
    visit.field("rds", &Snapshot::rds, "The module ibtrs_rds, if it is loaded.");
    visit.field("in_tree_rds", &Snapshot::in_tree_rds,
                "Whether the kernel's own rds is loaded in its place.");
    visit.field("server", &Snapshot::server, "The module ibtrs_server, if it is loaded.");
    visit.file(attribute(Place::core, "public_keys"), &Snapshot::public_keys);
    visit.file(attribute(Place::block_server_parameters, "tcp_port"), &Snapshot::tcp_port);
    visit.field("pools", &Snapshot::pools, "The thin pools that hold volumes.");
    visit.field("mirrors", &Snapshot::mirrors, "The mirrors that have been started.");
}

struct HostKeyReport : HostKeys {};

void describe(auto &visit, Of<HostKeyReport>) {
    visit.record("host_keys");
    visit.field("key", &HostKeys::current, "This host's public key.");
    visit.field("next_key", &HostKeys::next, "The one that is to replace it, if that is made.");
}

struct DiscoveryReport : Discovery {};

void describe(auto &visit, Of<DiscoveryReport>) {
    visit.record("discovery");
    visit.field("exports", &Discovery::exports, "The exports that this host may open.");
    visit.field("addresses", &Discovery::addresses, "The server's, whether or not RDMA has them.");
}

struct SessionList {
    std::vector<ClientSession> client;
    std::vector<ServerSession> server;
};

void describe(auto &visit, Of<SessionList>) {
    visit.record("session_list");
    visit.field("client_sessions", &SessionList::client, "Sessions that this host opened.");
    visit.field("server_sessions", &SessionList::server, "Sessions that this host serves.");
}

struct PathList {
    std::vector<ClientPath> client;
    std::vector<ServerPath> server;
};

void describe(auto &visit, Of<PathList>) {
    visit.record("path_list");
    visit.field("client_paths", &PathList::client, "Paths that this host opened.");
    visit.field("server_paths", &PathList::server, "Paths that this host serves.");
}

struct CutOffReport : CutOff {};

void describe(auto &visit, Of<CutOffReport>) {
    visit.record("cut_off");
    visit.field("session", &CutOff::session, "The name of the session on this server.");
    visit.field("peer_hostname", &CutOff::peer_hostname, "The host name that the client gave.");
    visit.field("addresses", &CutOff::addresses,
                "Those that it loses; none if it has no path now.");
    visit.field("loses_export", &CutOff::loses_export, "Whether it has no allowed path left.");
}

struct ExportList {
    std::vector<Export> exports;
    std::vector<CutOffReport> cut_off{};
};

void describe(auto &visit, Of<ExportList>) {
    visit.record("export_list");
    visit.field("exports", &ExportList::exports, "Exported disks.");
    visit.field("cut_off", &ExportList::cut_off, "Whom export set takes something from.");
}

struct VolumeList : VolumeListing {};

void describe(auto &visit, Of<VolumeList>) {
    visit.record("volume_list");
    visit.field("volumes", &VolumeListing::volumes, "Volumes, snapshots and clones.");
    visit.field("pools", &VolumeListing::pools, "The thin pools that hold them.");
}

struct MirrorList {
    std::vector<Mirror> mirrors;
};

void describe(auto &visit, Of<MirrorList>) {
    visit.record("mirror_list");
    visit.field("mirrors", &MirrorList::mirrors, "Mirrors that have been started on this host.");
}

struct MirrorVerdict {
    std::string name;
    std::int64_t mismatched_bytes = 0;
    bool repaired = false;
};

void describe(auto &visit, Of<MirrorVerdict>) {
    visit.record("mirror_verdict");
    visit.field("name", &MirrorVerdict::name, "The mirror.");
    visit.field("mismatched_bytes", &MirrorVerdict::mismatched_bytes,
                "How much differed between its legs, in units of up to 64 KiB.");
    visit.field("repaired", &MirrorVerdict::repaired, "Whether that has been made the same.");
}

struct ExportOwner {
    std::string export_name;
};

void describe(auto &visit, Of<ExportOwner>) {
    visit.record("export_owner");
    visit.field("export", &ExportOwner::export_name, "The export that the disk belongs to.");
}

struct SavedDisk {
    std::string name;
    std::string device;
    std::optional<std::string> disk_id;
};

void describe(auto &visit, Of<SavedDisk>) {
    visit.record("saved_disk");
    visit.field("name", &SavedDisk::name, "The export's name.");
    visit.field("device", &SavedDisk::device, "Its disk, as the file names it.");
    visit.field("disk_id", &SavedDisk::disk_id, "What identifies the disk under any name.");
}

/// It has the keys of a configuration, since an initramfs gives it to `export owner` as one.
struct SavedDisks {
    std::vector<SavedDisk> exports;
};

void describe(auto &visit, Of<SavedDisks>) {
    visit.record("saved_disks");
    visit.field("exports", &SavedDisks::exports, "The writable exports of the saved file.");
}

struct DeviceList {
    std::vector<Device> devices;
};

void describe(auto &visit, Of<DeviceList>) {
    visit.record("device_list");
    visit.field("devices", &DeviceList::devices, "Mapped disks.");
}

struct RdsSocketList {
    std::vector<RdsSocket> sockets;
};

void describe(auto &visit, Of<RdsSocketList>) {
    visit.record("rds_socket_list");
    visit.field("sockets", &RdsSocketList::sockets, "The RDS sockets of this network namespace.");
}

struct RdsPeerList {
    std::vector<RdsPeer> peers;
};

void describe(auto &visit, Of<RdsPeerList>) {
    visit.record("rds_peer_list");
    visit.field("peers", &RdsPeerList::peers, "Pairs of addresses.");
}

struct RdsAllowList {
    std::vector<std::string> allow;
};

void describe(auto &visit, Of<RdsAllowList>) {
    visit.record("rds_allow_list");
    visit.file(attribute(Place::rds_parameters, "allow"), &RdsAllowList::allow);
}

struct RdsKeyList {
    std::vector<std::string> keys;
};

void describe(auto &visit, Of<RdsKeyList>) {
    visit.record("rds_key_list");
    visit.file(attribute(Place::rds_parameters, "keys"), &RdsKeyList::keys);
}

struct PingReport {
    std::string local;
    std::string peer;
    std::uint64_t sent = 0;
    std::uint64_t answered = 0;
    std::optional<double> min_us{};
    std::optional<double> mean_us{};
    std::optional<double> max_us{};
    std::vector<std::optional<double>> rtts_us{};
};

void describe(auto &visit, Of<PingReport>) {
    visit.record("rds_ping");
    visit.field("local_addr", &PingReport::local, "The address that the pings came from.");
    visit.field("peer_addr", &PingReport::peer, "The address that they went to.");
    visit.field("sent", &PingReport::sent, "How many were sent.");
    visit.field("answered", &PingReport::answered, "How many were answered in time.");
    visit.field("min_us", &PingReport::min_us, "The shortest round trip.");
    visit.field("mean_us", &PingReport::mean_us, "The mean.");
    visit.field("max_us", &PingReport::max_us, "The longest.");
    visit.field("rtts_us", &PingReport::rtts_us, "Each round trip, or null for no answer.");
}

struct Removal {
    std::string object;
    std::string name;
};

void describe(auto &visit, Of<Removal>) {
    visit.record("removal");
    visit.field("object", &Removal::object, "path, export, volume, device, mirror or rds_path.");
    visit.field("name", &Removal::name, "The name that it had.");
}

struct StatsReport {
    std::vector<PathStats> paths;
};

void describe(auto &visit, Of<StatsReport>) {
    visit.record("stats");
    visit.field("paths", &StatsReport::paths, "The counters of each path, before any reset.");
}

struct TopSample {
    std::string time;
    double interval_s = 0;
    std::vector<PathRates> paths;
    std::vector<ExportRates> exports{};
};

void describe(auto &visit, Of<TopSample>) {
    visit.record("top_sample");
    visit.field("time", &TopSample::time, "The end of the interval, in RFC 3339 and UTC.");
    visit.field("interval_s", &TopSample::interval_s, "The interval, as measured.");
    visit.field("paths", &TopSample::paths, "What each path did in it.");
    visit.field("exports", &TopSample::exports,
                "The same for the exports in use, the busiest first.");
}

struct EventReport : Event {
    std::string time;
};

void describe(auto &visit, Of<EventReport>) {
    visit.record("event");
    visit.field("time", &EventReport::time, "When it was received, in RFC 3339 and UTC.");
    visit.field("action", &Event::action,
                "add, remove, change or exists; or lost, if the kernel dropped events.");
    visit.field("object", &Event::object, "session, path, device, export, server or mirror.");
    visit.field("side", &Event::side, "client or server.");
    visit.field("session", &Event::session, "The name of the session.");
    visit.field("path", &Event::path, "The name of the path.");
    visit.field("device", &Event::device, "The name of the mapped disk.");
    visit.field("export", &Event::export_name, "The name of the export.");
    visit.field("state", &Event::state, "The state that the object is now in.");
    visit.field("cause", &Event::cause, "What is wrong with a disk or an export, as one word.");
    visit.field("reason", &Event::reason, "What is wrong, in words.");
    visit.field("mirror", &Event::mirror, "The name of the mirror.");
}

using Labels = std::map<std::string, std::string>;

struct Sample {
    std::string name;
    Labels labels;
    double value = 0;
};

void describe(auto &visit, Of<Sample>) {
    visit.record("sample");
    visit.field("name", &Sample::name, "The metric's name, with a suffix in a histogram.");
    visit.field("labels", &Sample::labels, "What it is about.");
    visit.field("value", &Sample::value, "In the unit that the name gives.");
}

struct Metric {
    std::string name;
    std::string type;
    std::string help;
    std::vector<Sample> samples{};
};

void describe(auto &visit, Of<Metric>) {
    visit.record("metric");
    visit.field("name", &Metric::name, "As Prometheus knows it.");
    visit.field("type", &Metric::type, "counter, gauge or histogram.");
    visit.field("help", &Metric::help, "What it measures.");
    visit.field("samples", &Metric::samples, "Its values.");
}

struct MetricsReport {
    std::vector<Metric> metrics;
};

void describe(auto &visit, Of<MetricsReport>) {
    visit.record("metrics");
    visit.field("metrics", &MetricsReport::metrics, "The metrics that have a value.");
}

struct SavedReport {
    std::string file;
    std::uint64_t exports = 0;
    std::uint64_t sessions = 0;
    bool rds = false;
    std::vector<std::string> kept{};
    std::vector<std::string> dropped{};
};

void describe(auto &visit, Of<SavedReport>) {
    visit.record("saved");
    visit.field("file", &SavedReport::file, "The file that was written.");
    visit.field("exports", &SavedReport::exports, "How many exports it holds.");
    visit.field("sessions", &SavedReport::sessions, "How many sessions it holds.");
    visit.field("rds", &SavedReport::rds, "Whether it has an rds section.");
    visit.field("kept", &SavedReport::kept, "Entries that stay in it although they do not run.");
    visit.field("dropped", &SavedReport::dropped, "Entries that it has lost.");
}

struct ErrorDetails {
    std::string code;
    std::int64_t exit_status = 0;
    std::string message;
    std::string object;
    std::string cause;
    std::string next_step;
    std::optional<std::int64_t> error_number;
};

inline ErrorDetails details_of(const Error &error) {
    return {std::string(code_of(error.failure)),
            static_cast<int>(error.failure),
            error.what(),
            error.object,
            error.cause,
            error.next_step,
            error.error_number != 0 ? std::optional(error.error_number) : std::nullopt};
}

void describe(auto &visit, Of<ErrorDetails>) {
    visit.record("error_details");
    visit.field("code", &ErrorDetails::code, "The name of the exit status.");
    visit.field("exit_status", &ErrorDetails::exit_status, "Its number.");
    visit.field("message", &ErrorDetails::message, "The object and the cause, as one sentence.");
    visit.field("object", &ErrorDetails::object, "What it is about.");
    visit.field("cause", &ErrorDetails::cause, "What is wrong with that.");
    visit.field("next_step", &ErrorDetails::next_step, "What to do.");
    visit.field("errno", &ErrorDetails::error_number, "Of the system call that failed, if any.");
}

struct ErrorReport {
    ErrorDetails error;
};

void describe(auto &visit, Of<ErrorReport>) {
    visit.record("error");
    visit.field("error", &ErrorReport::error, "Why the command failed.");
}

struct StepReport {
    std::string action;
    std::string object;
    std::string detail;
    std::string outcome;
    std::optional<ErrorDetails> error;
};

void describe(auto &visit, Of<StepReport>) {
    visit.record("step");
    visit.field("action", &StepReport::action,
                "start_server, add_export, set_export, rescan_export, remove_export, map, unmap, "
                "set_device, check_device, "
                "set_session, add_path, set_path, remove_path, start_rds, set_rds, add_rds_path, "
                "remove_rds_path, activate, start_volume, start_mirror, stop_mirror, unmount, stop "
                "or unload.");
    visit.field("object", &StepReport::object, "What it changes.");
    visit.field("detail", &StepReport::detail, "The change, for people to read.");
    visit.field("outcome", &StepReport::outcome, "planned, done, failed or skipped.");
    visit.field("error", &StepReport::error, "Why it failed.");
}

struct ApplyReport {
    bool dry_run = false;
    std::vector<StepReport> steps{};
};

void describe(auto &visit, Of<ApplyReport>) {
    visit.record("apply");
    visit.field("dry_run", &ApplyReport::dry_run, "Whether the steps were only planned.");
    visit.field("steps", &ApplyReport::steps, "In order. None if the system matches the file.");
}

struct FindingReport : Finding {};

void describe(auto &visit, Of<FindingReport>) {
    visit.record("finding");
    visit.field("check", &Finding::check,
                "modules, rdma_device, port, route, mtu, dma, session, path, server, pool, export, "
                "device, mirror or rds.");
    visit.field("severity", &Finding::severity, "ok, warning or problem.");
    visit.field("message", &Finding::message, "What was found.");
    visit.field("next_step", &Finding::next_step, "What to do about it.");
}

struct DoctorReport {
    bool healthy = true;
    std::vector<FindingReport> findings;
};

void describe(auto &visit, Of<DoctorReport>) {
    visit.record("doctor");
    visit.field("healthy", &DoctorReport::healthy, "Whether no finding is a problem.");
    visit.field("findings", &DoctorReport::findings, "From the modules up to the disks.");
}

using Report = std::variant<StatusReport, SessionList, PathList, ExportList, ExportOwner,
                            SavedDisks, DeviceList, RdsSocketList, RdsPeerList, RdsAllowList,
                            PingReport, Removal, StatsReport, TopSample, EventReport, MetricsReport,
                            SavedReport, ApplyReport, DoctorReport, ErrorReport, HostKeyReport,
                            DiscoveryReport, RdsKeyList, VolumeList, MirrorList, MirrorVerdict>;

} // namespace ibtrsctl
