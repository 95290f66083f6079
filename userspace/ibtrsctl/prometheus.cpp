// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/prometheus.h"

#include "ibtrs/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

Labels with(Labels labels, const Labels &more) {
    labels.insert(more.begin(), more.end());
    return labels;
}

double as_seconds(double us) {
    return us / 1e6;
}

/// Groups samples by metric, as the format demands, in the order of first use.
class Collector {
public:
    /// Whether it is a counter or a gauge follows from the name, as Prometheus has it.
    template <typename Number>
    void add(const std::string &name, const char *help, const Labels &labels, Number value) {
        metric(name, name.ends_with("_total") ? "counter" : "gauge", help)
            .samples.push_back({name, labels, static_cast<double>(value)});
    }

    template <typename Number>
    void add(const std::string &name, const char *help, const Labels &labels,
             std::optional<Number> value) {
        if (value) {
            add(name, help, labels, *value);
        }
    }

    /// A series for each state that is known, so that none comes and goes with a change.
    void add_states(const std::string &name, const char *help, const Labels &labels, Place place,
                    const std::string &state) {
        const auto known = attribute(place, "state").choices;
        for (const Choice &choice : known) {
            add(name, help, with(labels, {{"state", std::string(choice.name)}}),
                choice.name == state);
        }
        if (std::ranges::find(known, state, &Choice::name) == known.end()) {
            add(name, help, with(labels, {{"state", state}}), true);
        }
    }

    /// There are too many causes for a series each, so only one that holds has its own.
    void add_fault(const std::string &name, const char *help, const Labels &labels,
                   const std::optional<std::string> &cause) {
        if (cause) {
            add(name, help, with(labels, {{"cause", *cause}}), *cause != "none");
        }
    }

    void add_counters(const std::string &name, const char *help, const Labels &labels,
                      const char *label, const Counters &counters) {
        for (const auto &[key, count] : counters) {
            add(name, help, with(labels, {{label, key}}), count);
        }
    }

    void add_latency(const Labels &labels, const std::optional<Latency> &latency) {
        if (latency && latency->requests > 0) {
            add_histogram("ibtrs_path_latency_seconds", "Latency of requests while timing is on.",
                          labels, latency->buckets, latency->sum_us);
        }
    }

    /// The modules of 0.1 have no sum.
    void add_histogram(const std::string &name, const char *help, const Labels &labels,
                       const std::vector<LatencyBucket> &buckets, std::optional<double> sum_us) {
        auto &samples = metric(name, "histogram", help).samples;
        double seen = 0;
        for (const LatencyBucket &bucket : buckets) {
            seen += static_cast<double>(bucket.requests);
            if (bucket.below_us) {
                const auto bound =
                    fmt::to_string(as_seconds(static_cast<double>(*bucket.below_us)));
                samples.push_back({name + "_bucket", with(labels, {{"le", bound}}), seen});
            }
        }
        samples.push_back({name + "_bucket", with(labels, {{"le", "+Inf"}}), seen});
        if (sum_us) {
            samples.push_back({name + "_sum", labels, as_seconds(*sum_us)});
        }
        samples.push_back({name + "_count", labels, seen});
    }

    MetricsReport report;

private:
    Metric &metric(const std::string &name, const char *type, const char *help) {
        const auto found = std::ranges::find(report.metrics, name, &Metric::name);
        if (found != report.metrics.end()) {
            return *found;
        }
        report.metrics.push_back({name, type, help});
        return report.metrics.back();
    }
};

void collect_session(Collector &to, const auto &session, const char *side, Place place) {
    const Labels labels{{"side", side}, {"session", session.name}};
    to.add("ibtrs_session_info", "Always 1. The labels describe the session.",
           with(labels, {{"protocol", session.protocol},
                         {"peer_hostname", session.peer_hostname.value_or("")}}),
           1);
    if (session.protect) {
        to.add("ibtrs_session_protection", "Always 1. The label is the session's level.",
               with(labels, {{"level", *session.protect}}), 1);
    }
    to.add_states("ibtrs_session_state", "1 for the state that the session is in.", labels, place,
                  session.state);
    to.add("ibtrs_session_queue_depth", "The most requests in flight, as negotiated.", labels,
           session.queue_depth);
    for (const Path &path : session.paths) {
        to.add("ibtrs_path_up", "Whether the path is connected.",
               with(labels, {{"path", path.name}}), path.connected());
    }
}

void collect_stats(Collector &to, const PathStats &stats) {
    const Labels path{{"side", stats.side}, {"session", stats.session}, {"path", stats.path}};
    const auto add_pair = [&](const char *name, const char *help, const char *label,
                              const char *first, auto of_first, const char *second,
                              auto of_second) {
        to.add(name, help, with(path, {{label, first}}), of_first);
        to.add(name, help, with(path, {{label, second}}), of_second);
    };
    add_pair("ibtrs_path_requests_total", "Requests carried.", "direction", "read", stats.reads,
             "write", stats.writes);
    add_pair("ibtrs_path_bytes_total", "Payload of requests.", "direction", "read",
             stats.read_bytes, "write", stats.write_bytes);
    add_pair("ibtrs_path_messages_total", "Messages carried.", "direction", "received",
             stats.messages_received, "sent", stats.messages_sent);
    add_pair("ibtrs_path_message_bytes_total", "Payload of messages.", "direction", "received",
             stats.messages_received_bytes, "sent", stats.messages_sent_bytes);
    add_pair("ibtrs_path_reconnects_total", "Attempts to reconnect.", "result", "succeeded",
             stats.reconnects_succeeded, "failed", stats.reconnects_failed);
    to.add("ibtrs_path_requests_in_flight", "Requests that await their answer.", path,
           stats.in_flight);
    to.add("ibtrs_path_failed_over_total", "Requests moved off the path.", path, stats.failed_over);
    if (stats.rtt_us) {
        to.add("ibtrs_path_rtt_seconds", "The round-trip time.", path,
               as_seconds(static_cast<double>(*stats.rtt_us)));
    }
    to.add_latency(with(path, {{"direction", "read"}}), stats.read_latency);
    to.add_latency(with(path, {{"direction", "write"}}), stats.write_latency);
    // A label, since a newer module's name might not do as a metric's.
    to.add_counters("ibtrs_path_transport_total", "The counters of stats/transport.", path, "name",
                    stats.transport);
}

/// The modules give these causes only in words, and a server has them from its client.
std::string path_cause(std::string_view words) {
    constexpr auto keywords = std::to_array<std::pair<std::string_view, const char *>>(
        {{"check the MTU", "mtu"}, {"keeps failing", "flapping"}, {"loses packets", "lossy"}});
    for (const auto &[keyword, cause] : keywords) {
        if (words.find(keyword) != std::string::npos) {
            return cause;
        }
    }
    return "other";
}

void collect_path_faults(Collector &to, const Snapshot &snapshot) {
    for (const ClientSession &session : snapshot.client_sessions) {
        for (const ClientPath &path : session.paths) {
            const Labels labels{{"side", "client"}, {"session", session.name}, {"path", path.name}};
            const bool too_narrow =
                !path.connected() && path_cause(path.last_failure.value_or("")) == "mtu";
            to.add_fault("ibtrs_path_fault", "1 if the path is kept out of use, with the cause.",
                         labels,
                         too_narrow       ? "mtu"
                         : path.shunned() ? *path.standby
                                          : "none");
        }
    }
    for (const ServerSession &session : snapshot.server_sessions) {
        to.add_fault("ibtrs_session_path_fault",
                     "1 if the client reports a path that it shuns, with the cause.",
                     {{"side", "server"}, {"session", session.name}},
                     session.path_fault ? path_cause(*session.path_fault) : "none");
    }
}

void collect_server(Collector &to, const Server &server) {
    to.add("ibtrs_server_memory_bytes", "What sessions and connections have set aside.", {},
           server.memory_used_bytes);
    to.add("ibtrs_server_memory_limit_bytes", "The most that they may.", {},
           server.memory_limit_bytes);
    to.add_counters("ibtrs_server_refusals_total", "Connections that were turned away.", {},
                    "cause", server.refusals);
    to.add_counters("ibnbd_server_refusals_total", "Maps that were refused.", {}, "cause",
                    server.export_refusals);
}

void collect_disks(Collector &to, const Snapshot &snapshot) {
    for (const Device &device : snapshot.devices) {
        const Labels labels{
            {"device", device.name}, {"session", device.session}, {"export", device.export_name}};
        to.add_states("ibnbd_device_state", "1 for the state that the mapped disk is in.", labels,
                      Place::block_device, device.state);
        to.add("ibnbd_device_size_bytes", "The size of the mapped disk.", labels,
               device.size_bytes);
        to.add_fault("ibnbd_device_fault", "1 if something is wrong with the disk, with the cause.",
                     labels, device.cause);
    }
    for (const Export &exported : snapshot.exports) {
        const Labels labels{{"export", exported.name}, {"device", exported.device}};
        to.add("ibnbd_export_size_bytes", "The size of the export.", labels, exported.size_bytes);
        if (exported.allow_keys) {
            to.add("ibnbd_export_keys", "The keys that an export allows, if it asks for one.",
                   labels, exported.allow_keys->size());
        }
        to.add("ibnbd_export_sessions", "Sessions that have the export open.", labels,
               exported.sessions.size());
        if (exported.state) {
            to.add_states("ibnbd_export_state", "1 for the state that the export is in.", labels,
                          Place::block_export, *exported.state);
        }
        to.add_fault("ibnbd_export_fault",
                     "1 if something is wrong with the export, with the cause.", labels,
                     exported.cause);
        to.add_counters("ibnbd_export_errors_total", "I/O that the disk has failed.", labels,
                        "kind", exported.errors);
        if (exported.max_iops > 0) {
            to.add("ibnbd_export_max_iops", "The export's limit.", labels, exported.max_iops);
        }
        if (exported.max_bandwidth > 0) {
            to.add("ibnbd_export_max_bytes_per_second", "The export's limit.", labels,
                   exported.max_bandwidth);
        }
    }
}

double seconds_of_ns(std::uint64_t ns) {
    return static_cast<double>(ns) / 1e9;
}

void collect_client(Collector &to, const Labels &labels, const Load &load) {
    const auto of = [&](const char *operation) { return with(labels, {{"operation", operation}}); };
    for (const auto &[operation, count] :
         {std::pair{"read", load.reads}, {"write", load.writes}, {"other", load.others}}) {
        to.add("ibnbd_export_client_requests_total", "A client's requests.", of(operation), count);
    }
    for (const auto &[operation, bytes] :
         {std::pair{"read", load.read_bytes}, {"write", load.write_bytes}}) {
        to.add("ibnbd_export_client_bytes_total", "Their data.", of(operation), bytes);
    }
    to.add("ibnbd_export_client_errors_total", "Those that the disk has failed.", labels,
           load.errors);
    to.add("ibnbd_export_client_disk_seconds_total", "Their time in the disk.", labels,
           seconds_of_ns(load.disk_ns));
    to.add("ibnbd_export_client_requests_in_flight", "Those that are in the disk.", labels,
           load.in_flight);
}

void collect_load(Collector &to, const ExportLoad &load) {
    const Labels labels{{"export", load.name}};
    for (const std::string operation : {"read", "write", "discard", "flush"}) {
        const Labels kind = with(labels, {{"operation", operation}});
        const std::uint64_t requests = load.counter(operation + "_requests");
        const double seconds = seconds_of_ns(load.counter(operation + "_ns"));
        to.add("ibnbd_export_requests_total", "Requests that the disk has ended.", kind, requests);
        to.add("ibnbd_export_bytes_total", "The bytes that they covered.", kind,
               load.counter(operation + "_bytes"));
        to.add("ibnbd_export_disk_seconds_total", "Their time in the disk.", kind, seconds);
        if (const auto buckets = load.histogram(operation); requests > 0 && buckets.size() > 1) {
            to.add_histogram("ibnbd_export_latency_seconds", "A request's time in the disk.", kind,
                             buckets, seconds * 1e6);
        }
    }
    to.add("ibnbd_export_requests_in_flight", "Requests that are in the disk.", labels,
           load.counter("in_flight"));
    to.add("ibnbd_export_requests_waiting", "Requests that wait for a limit.", labels,
           load.counter("waiting"));
    to.add("ibnbd_export_throttled_total", "Requests that have had to.", labels,
           load.counter("throttled"));
    to.add("ibnbd_export_conflicts_total", "Requests that a reservation has refused.", labels,
           load.counter("conflicts"));
    for (const auto &[session, client] : load.clients) {
        collect_client(to,
                       with(labels, {{"session", session},
                                     {"peer_hostname", client.peer_hostname.value_or("")}}),
                       client);
    }
}

void collect_pool(Collector &to, const Pool &pool) {
    const Labels labels{{"pool", pool.name}};
    to.add("ibnbd_pool_up", "Whether the thin pool is known to take writes.", labels,
           pool.state == "running");
    for (const auto &[kind, size, used] :
         {std::tuple{"data", pool.data_bytes, pool.data_used_bytes},
          {"metadata", pool.metadata_bytes, pool.metadata_used_bytes}}) {
        to.add("ibnbd_pool_size_bytes", "The thin pool's room.", with(labels, {{"kind", kind}}),
               size);
        to.add("ibnbd_pool_used_bytes", "How much of it is taken.", with(labels, {{"kind", kind}}),
               used);
    }
}

void collect_mirror(Collector &to, const Mirror &mirror) {
    const Labels labels{{"mirror", mirror.name}};
    for (const char *state : mirror_states) {
        to.add("ibnbd_mirror_state", "1 for the state that the mirror is in.",
               with(labels, {{"state", state}}), mirror.state == state);
    }
    for (const MirrorMember &member : mirror.members) {
        to.add("ibnbd_mirror_member_up", "Whether a leg is current, or a witness is present.",
               with(labels, {{"member", member.name}}),
               !member.reason && (member.state == "current" || member.state == "present"));
    }
    to.add("ibnbd_mirror_progress_ratio", "How far a copy or a comparison has come.", labels,
           mirror.progress);
    to.add("ibnbd_mirror_remaining_seconds", "How long that will take at its pace so far.", labels,
           mirror.seconds_left);
}

void collect_rds(Collector &to, const Rds &rds) {
    to.add("ibtrs_rds_peers", "Pairs of addresses that RDS knows.", {}, rds.peers.size());
    to.add("ibtrs_rds_max_peers", "The most that it can know.", {}, rds.max_peers);
    to.add_counters("ibtrs_rds_statistics_total", "The counters of RDS.", {}, "name", rds.counters);
    for (const RdsPeer &peer : rds.peers) {
        const Labels labels{{"local", peer.local}, {"peer", peer.peer}};
        to.add("ibtrs_rds_peer_info", "Always 1. The labels name the peer's session.",
               with(labels, {{"side", peer.role}, {"session", peer.session.value_or("")}}), 1);
        to.add_states("ibtrs_rds_peer_state", "1 for the state that the peer is in.", labels,
                      Place::rds_peer, peer.state);
        to.add("ibtrs_rds_peer_further_paths", "Paths that are set beside the first.", labels,
               peer.paths.size());
    }
}

/// One byte that is not UTF-8 would make a scraper drop the whole file.
std::string label_value(std::string_view text) {
    std::string escaped;
    for (const char byte : printable(text)) {
        if (byte == '\\' || byte == '"') {
            escaped += '\\';
        }
        escaped += byte;
    }
    return escaped;
}

} // namespace

MetricsReport metrics_of(const Snapshot &snapshot, const std::vector<PathStats> &stats,
                         const std::vector<ExportLoad> &loads, std::size_t unreadable_objects) {
    Collector to;
    to.add("ibtrs_unreadable_objects", "Objects that were left out of these metrics.", {},
           unreadable_objects);
    for (const ClientSession &session : snapshot.client_sessions) {
        collect_session(to, session, "client", Place::client_session);
    }
    for (const ServerSession &session : snapshot.server_sessions) {
        collect_session(to, session, "server", Place::server_session);
    }
    for (const PathStats &path : stats) {
        collect_stats(to, path);
    }
    collect_path_faults(to, snapshot);
    if (snapshot.server) {
        collect_server(to, *snapshot.server);
    }
    collect_disks(to, snapshot);
    for (const ExportLoad &load : loads) {
        collect_load(to, load);
    }
    for (const Pool &pool : snapshot.pools) {
        collect_pool(to, pool);
    }
    for (const Mirror &mirror : snapshot.mirrors) {
        collect_mirror(to, mirror);
    }
    if (snapshot.rds || snapshot.in_tree_rds) {
        to.add("ibtrs_rds_info", "Always 1. The label names the module that holds AF_RDS.",
               {{"module", snapshot.rds ? "ibtrs_rds" : "rds"}}, 1);
    }
    if (snapshot.rds) {
        collect_rds(to, *snapshot.rds);
    }
    return std::move(to.report);
}

std::string format_metrics(const MetricsReport &report) {
    std::string text;
    for (const Metric &metric : report.metrics) {
        text +=
            fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", metric.name, metric.help, metric.type);
        for (const Sample &sample : metric.samples) {
            text += sample.name;
            char separator = '{';
            for (const auto &[name, value] : sample.labels) {
                text += fmt::format("{}{}=\"{}\"", separator, name, label_value(value));
                separator = ',';
            }
            text += fmt::format("{} {}\n", sample.labels.empty() ? "" : "}", sample.value);
        }
    }
    return text;
}

} // namespace ibtrsctl
