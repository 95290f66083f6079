// SPDX-License-Identifier: GPL-2.0
#include "fake/tree.h"

#include "ibtrs/address.h"
#include "ibtrs/error.h"
#include "ibtrs/files.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>

namespace ibtrs::fake {
namespace {

namespace fs = std::filesystem;

std::string empty_latency(const char *unit, std::uint64_t last_bound) {
    std::string lines;
    for (std::uint64_t bound = 1; bound <= last_bound; bound *= 2) {
        lines += fmt::format("< {} {}: 0 0\n", bound, unit);
    }
    return lines + fmt::format(">= {0} {1}: 0 0\nmaximum {1}: 0 0", last_bound, unit);
}

const Files &usual_contents() {
    static const Files contents{
        {"queue_depth", "128"},
        {"user_queue_depth", "128"},
        {"max_io_size", "131072"},
        {"mp_policy", "min-latency (ML: 2)"},
        {"detail", "connected"},
        {"hca_name", "rxe0"},
        {"hca_port", "1"},
        {"rtt_us", "120"},
        {"rdma", "0 0 0 0 0 0"},
        {"rdma_lat", empty_latency("ms", 1U << 16U)},
        {"rdma_lat_us", empty_latency("us", 1U << 26U)},
        {"sg_entries",
         "0: 0\n1: 0\n2: 0\n3: 0\n4: 0\n< 8: 0\n< 16: 0\n< 32: 0\n>= 32: 0\ntotal: 0"},
        {"cpu_migration", "from: 0 0\nto: 0 0"},
        {"rdma_lat_sum", "0 0"},
        {"reconnects", "0 0"},
        {"wc_completion", "0 0"},
        {"user_ib_msgs", "0 0 0 0"},
        {"transport", "frames_sent 0\nframes_received 0"},
        {"device", "/dev/vda"},
        {"size", "67108864"},
        {"wwid_source", "none"},
        {"record_state", "intact"},
        {"openers", "0"},
        {"allow", "any"}};
    return contents;
}

std::string usual_content(const Attribute &row) {
    if (const auto found = usual_contents().find(std::string(row.file));
        found != usual_contents().end()) {
        return found->second;
    }
    if (row.type == Type::action) {
        return fmt::format("Usage: echo 1 > {}", row.file);
    }
    return std::string(row.initial.empty() && !row.choices.empty() ? row.choices[0].name
                                                                   : row.initial);
}

} // namespace

Tree::Tree() {
    // In memory if possible, as sysfs is.
    const bool in_memory = ::access("/dev/shm", W_OK) == 0;
    std::string name = (in_memory ? "/dev/shm" : fs::temp_directory_path()) / "ibtrs-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) {
        throw system_error(name, "made", errno);
    }
    root_ = name;
}

Tree::~Tree() {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
}

void Tree::put(const std::string &file, const std::string &content) const {
    const fs::path path = root_ / file;
    fs::create_directories(path.parent_path());
    if (!(std::ofstream(path) << content << '\n' << std::flush)) {
        throw system_error(path, "written", errno);
    }
}

std::string Tree::get(const std::string &file) const {
    const std::string content = read_file(root_ / file, std::size_t{1} << 20U);
    return content.substr(0, content.size() - (content.ends_with('\n') ? 1 : 0));
}

bool Tree::has(const std::string &name) const {
    return fs::exists(root_ / name);
}

void Tree::remove(const std::string &name) const {
    fs::remove_all(root_ / name);
}

std::string Tree::fill(Place place, const std::string &folder, Files files, Files usual) const {
    files.merge(usual);
    for (const Attribute &row : attributes()) {
        if (row.place != place || row.type == Type::link) {
            continue;
        }
        if (first_release_ && !row.since.empty()) {
            files.erase(std::string(row.file));
        } else {
            files.emplace(row.file, usual_content(row));
        }
    }
    for (const auto &[file, content] : files) {
        put(fs::path(folder) / file, content);
    }
    return folder;
}

std::string Tree::add_session(const std::string &name, const Files &files) const {
    return fill(Place::client_session, "kernel/ibtrs_client/" + name, files,
                {{"peer_hostname", "server"}});
}

std::string Tree::add_path(const std::string &session, const std::string &spec,
                           const Files &files) const {
    const PathSpec path = parse_path(spec);
    const std::string parent = "kernel/ibtrs_client/" + session + "/paths/";
    const std::string source = path.source ? path.source->text() : "ip:192.0.2.2";
    const std::string destination = path.destination.text();
    const std::string folder =
        parent + (has(parent + destination) ? source + "@" : "") + destination;
    fill(Place::client_stats, folder + "/stats", {});
    return fill(Place::client_path, folder, files,
                {{"spec", path.text()}, {"src_addr", source}, {"dst_addr", destination}});
}

std::string Tree::add_server_session(const std::string &name, const Files &files) const {
    return fill(Place::server_session, "kernel/ibtrs_server/" + name, files,
                {{"name", name.substr(0, name.rfind('@'))}, {"peer_hostname", "client"}});
}

std::string Tree::add_server_path(const std::string &session, const std::string &spec) const {
    const PathSpec path = parse_path(spec);
    const std::string source = path.source.value().text();
    const std::string destination = path.destination.text();
    const auto folder =
        fmt::format("kernel/ibtrs_server/{}/paths/{}@{}", session, source, destination);
    fill(Place::server_stats, folder + "/stats", {{"rdma", "0 0 0 0 0"}});
    return fill(Place::server_path, folder, {{"src_addr", source}, {"dst_addr", destination}});
}

std::string Tree::add_export(const std::string &name, const Files &files) const {
    return fill(Place::block_export, "kernel/ibnbd_server/exports/" + name, files);
}

std::string Tree::add_device(const std::string &session, const std::string &export_name,
                             const Files &files) const {
    int number = 0;
    while (has(fmt::format("block/ibnbd{}", number))) {
        ++number;
    }
    put(fmt::format("block/ibnbd{}/size", number), "131072");
    return fill(Place::block_device, fmt::format("block/ibnbd{}/ibnbd", number), files,
                {{"session", session}, {"export", export_name}});
}

void Tree::load(const std::string &module, const std::string &port) const {
    if (module == "ibnbd_server") {
        fill(Place::block_server, "kernel/ibnbd_server", {});
        put("module/ibnbd_server/parameters/port", port);
    } else {
        fill(Place::block_client, "kernel/ibnbd_client", {});
    }
}

std::string Tree::load_transport_server(const Files &files) const {
    return fill(
        Place::server, "kernel/ibtrs_core/server", files,
        {{"memory_used", "0"}, {"memory_limit", "1073741824"}, {"address_limit", "805306368"}});
}

void Tree::load_rds(const Files &parameters) const {
    fill(Place::rds, "kernel/ibtrs_rds", {{"counters", "conn_reset 0\nsend_queued 0"}});
    fill(Place::rds_parameters, "module/ibtrs_rds/parameters", parameters);
    put("module/ibtrs_rds/initstate", "live");
    put("module/ibtrs_rds/refcnt", "0");
}

std::string Tree::add_rds_peer(const std::string &pair, const Files &files) const {
    const PathSpec ends = parse_path(pair);
    return fill(Place::rds_peer, "kernel/ibtrs_rds/peers/" + pair, files,
                {{"local_addr", ends.source.value().text()},
                 {"peer_addr", ends.destination.text()},
                 {"state", "idle"},
                 {"role", "none"}});
}

} // namespace ibtrs::fake
