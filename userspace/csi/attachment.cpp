// SPDX-License-Identifier: GPL-2.0
#include "attachment.h"

#include "capability.h"
#include "ibtrs/reader.h"
#include "ibtrs/waiting.h"
#include "names.h"

#include <fmt/format.h>

#include <future>

namespace ibtrs::csi {
namespace {

using namespace std::chrono_literals;

constexpr Mirrors::Seconds mirror_patience = 30s;
/// How long a disk that nobody uses any more may wait for its server, to write what is left.
constexpr const char *parting_timeout_s = "600";

bool is_shut_out(const Device &device) {
    return device.cause == "key";
}

std::string state_of(const std::string &state, const std::optional<std::string> &reason) {
    return reason ? fmt::format("{}: {}", state, *reason) : state;
}

} // namespace

std::string Attachment::session_of(const pb::Member &member) const {
    return session_name(member.server(), manifest().settings());
}

std::optional<Device> Attachment::device_of(const pb::Member &member) const {
    return Reader(control_.system().root).find_device(session_of(member) + "/" + manifest().name());
}

std::vector<Device> Attachment::devices() const {
    std::vector<Device> devices;
    for (const pb::Member &member : manifest().members()) {
        if (auto device = device_of(member)) {
            devices.push_back(std::move(*device));
        }
    }
    return devices;
}

std::optional<Mirror> Attachment::mirror() const try {
    return is_mirror() ? std::optional(mirror_named(control_.system(), manifest().name()))
                       : std::nullopt;
} catch (const Error &error) {
    if (error.failure != Failure::not_found) {
        throw;
    }
    return std::nullopt;
}

std::optional<std::string> Attachment::node() const {
    if (is_mirror()) {
        const auto array = mirror().value_or(Mirror{}).array;
        return array ? std::optional("/dev/" + *array) : std::nullopt;
    }
    const auto found = devices();
    return found.empty() ? std::nullopt : std::optional(found.front().node);
}

std::int64_t Attachment::size_bytes() const {
    return is_mirror() ? mirror().value_or(Mirror{}).size_bytes.value_or(0)
                       : device_of(manifest().members(0)).value_or(Device{}).size_bytes;
}

std::optional<std::string> Attachment::trouble() const {
    if (const auto found = mirror()) {
        return found->state == "running"
                   ? std::nullopt
                   : std::optional("its mirror is " + state_of(found->state, found->reason));
    }
    const auto found = devices();
    if (is_mirror() || found.empty()) {
        return "it is not attached";
    }
    const Device &device = found.front();
    return device.state == "running" && !device.reason
               ? std::nullopt
               : std::optional("its disk is " + state_of(device.state, device.reason));
}

bool Attachment::is_lost() const {
    const auto found = devices();
    const bool has_failed = is_mirror() ? mirror().value_or(Mirror{}).state == "fenced"
                                        : !found.empty() && found.front().failure;
    // One server may only have missed a publication.
    return stage_.is_lost() || has_failed ||
           2 * std::ranges::count_if(found, is_shut_out) > manifest().members_size();
}

bool Attachment::is_refused() const {
    const auto refuses = [&](const Device &device) {
        if (device.cause != "no_path") {
            return is_shut_out(device);
        }
        const auto session = Reader(control_.system().root).find_client_session(device.session);
        return session && std::ranges::any_of(session->paths, [](const ClientPath &path) {
                   return path.last_failure.value_or("").find("an export for this address") !=
                          std::string::npos;
               });
    };
    return 2 * std::ranges::count_if(devices(), refuses) > manifest().members_size();
}

void Attachment::map(const pb::Member &member) const {
    const pb::Contact &contact = member.contact();
    MapSpec spec;
    spec.session = session_of(member);
    spec.export_name = manifest().name();
    spec.access = stage_.attachment().is_read_only() && !is_mirror() ? "ro" : "rw";
    // The server admits this host, so whoever held the export has been fenced.
    spec.take_over =
        spec.access == "rw" && !is_multi_node(stage_.capability().access_mode().mode());
    if (!Reader(control_.system().root).find_client_session(spec.session)) {
        for (const std::string &path : contact.paths()) {
            spec.paths.push_back(parse_path(path));
        }
        spec.port = contact.port();
        spec.tcp_port = contact.tcp_port();
        spec.server_key = contact.key();
        spec.protect = manifest().settings().protect();
    }
    const auto device = device_of(member);
    // A pod can do nothing about a failed write, and goes on by itself after a wait.
    control_.set_device(device ? *device : control_.map(spec), {{"no_path_timeout_s", "-1"}});
}

std::vector<std::string> Attachment::map_missing() const {
    std::vector<std::future<void>> maps;
    for (const pb::Member &member : manifest().members()) {
        if (!device_of(member)) {
            maps.push_back(std::async(std::launch::async, [&] { map(member); }));
        }
    }
    std::vector<std::string> failures;
    for (auto &mapping : maps) {
        try {
            mapping.get();
        } catch (const Error &error) {
            failures.emplace_back(error.what());
        }
    }
    return failures;
}

void Attachment::start_mirror(bool is_whole) const {
    const Mirrors mirrors(control_.system());
    MirrorSpec spec{manifest().name(), {}};
    for (const pb::Member &member : manifest().members()) {
        (member.is_witness() ? spec.witness.emplace() : spec.legs.emplace_back()) =
            session_of(member) + "/" + spec.name;
    }
    try {
        // Both only start a mirror that exists, and neither erases a leg that has been used.
        if (is_whole && manifest().source().empty()) {
            mirrors.create(spec, Force::no, mirror_patience);
        } else if (is_whole) {
            mirrors.adopt(spec, mirror_patience);
        }
    } catch (const Error &error) {
        if (error.failure != Failure::needs_force) {
            throw;
        }
    }
    mirrors.start(spec, std::nullopt, mirror_patience);
}

std::string Attachment::attach() const {
    if (!is_mirror()) {
        map(manifest().members(0));
    } else if (!node()) {
        // One that is still waiting may never have been made.
        Mirrors(control_.system()).stop(manifest().name(), Force::no);
        const auto failures = map_missing();
        if (2 * std::ssize(failures) > manifest().members_size()) {
            throw Refusal(Code::UNAVAILABLE, fmt::to_string(fmt::join(failures, "; ")));
        }
        start_mirror(failures.empty());
    }
    return node().value_or("");
}

void Attachment::grow(std::int64_t least_bytes) const {
    const std::int64_t head = is_mirror() ? mirror_head_bytes : 0;
    const auto has_followed = [&](const pb::Member &member) {
        return member.is_witness() ||
               device_of(member).value_or(Device{}).size_bytes - head >= least_bytes;
    };
    if (!wait_for(10s, [&] { return std::ranges::all_of(manifest().members(), has_followed); })) {
        throw Refusal(
            trouble() ? Code::UNAVAILABLE : Code::OUT_OF_RANGE,
            trouble().value_or(fmt::format("its servers have not made it {} bytes", least_bytes)));
    }
    if (is_mirror() && (size_bytes() < least_bytes || least_bytes == 0)) {
        // To kubelet, a failed precondition would mean that it can never grow while it is in use.
        if (const auto reason = trouble()) {
            throw Refusal(Code::UNAVAILABLE, *reason);
        }
        Mirrors(control_.system()).grow(manifest().name(), std::nullopt);
    }
}

void Attachment::prepare_detach() const {
    const bool lost = is_lost();
    if (const auto found = mirror(); found && lost) {
        try {
            Mirrors(control_.system()).stop(manifest().name(), Force::yes);
        } catch (const Error &error) {
            if (error.failure != Failure::busy) { // as it is while it is mounted
                throw;
            }
        }
    } else if (found && found->node && found->state == "waiting") {
        throw Refusal(Code::UNAVAILABLE, trouble().value_or(""));
    }
    if (lost) {
        fail_io();
    } else if (const auto device = is_mirror() ? std::nullopt : device_of(manifest().members(0));
               device && (device->state == "waiting" || device->state == "stalled")) {
        control_.set_device(*device, {{"no_path_timeout_s", parting_timeout_s}});
        throw Refusal(Code::UNAVAILABLE, trouble().value_or(""));
    }
}

void Attachment::fail_io() const {
    if (const auto device = is_mirror() ? std::nullopt : device_of(manifest().members(0))) {
        control_.set_device(*device, {{"no_path_timeout_s", "0"}});
    }
}

void Attachment::detach() const {
    if (mirror()) {
        Mirrors(control_.system()).stop(manifest().name(), is_lost() ? Force::yes : Force::no);
    }
    for (const Device &device : devices()) {
        control_.unmap(device, Force::no);
    }
}

} // namespace ibtrs::csi
