// SPDX-License-Identifier: GPL-2.0
#include "members.h"

#include "bitmap.h"
#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "layout.h"

#include <fmt/format.h>

namespace ibtrs::mirror {
namespace {

std::string session_of(const std::string &member) {
    return member.substr(0, member.find('/'));
}

bool is_in_a_mirror(const System &system, const Device &device) {
    const auto folder = Folder::open(system.root + layout::device(device));
    return folder && folder->read("leg").value_or("none") != "none";
}

} // namespace

Device map_member(const Control &control, const std::string &name) {
    auto device = Reader(control.system().root).find_device(name);
    if (!device) {
        MapSpec spec;
        spec.session = session_of(name);
        spec.export_name = name.substr(spec.session.size() + 1);
        if (!Reader(control.system().root).find_client_session(spec.session)) {
            throw Error(Failure::not_found, name, "is not mapped",
                        fmt::format("Map it first: ibtrsctl map {} {} --path ADDRESS", spec.session,
                                    spec.export_name));
        }
        device = control.map(spec);
    }
    if (device->access != "rw" || !device->wwid) {
        throw Error(Failure::invalid, name, device->wwid ? "is mapped read-only" : "has no wwid",
                    device->wwid ? "Map it with --access rw."
                                 : "Export it with --wwid, and map it again.");
    }
    return *device;
}

void check_different_servers(const std::vector<std::string> &names) {
    std::map<std::string, std::string> by_session;
    for (const std::string &name : names) {
        if (const auto [other, is_new] = by_session.emplace(session_of(name), name); !is_new) {
            throw Error(Failure::invalid, name, "is on the same server as " + other->second,
                        "Give each member a server of its own.");
        }
    }
}

std::int64_t block_bytes_of(const System &system, const Device &device) {
    const auto queue = Folder::open(fmt::format("{}/block/{}/queue", system.root, device.name));
    const auto text = queue ? queue->read("logical_block_size") : std::nullopt;
    return parse_number<std::int64_t>(text.value_or("")).value_or(sector_bytes);
}

Answers check_vacant(const System &system, const std::vector<Device> &devices, Force force,
                     const std::function<bool(const Membership &)> &is_leftover) {
    for (const Device &device : devices) {
        if (is_in_a_mirror(system, device) || system.refusal_to_claim(device.node) == EBUSY) {
            throw Error(Failure::busy, name_of(device), "is in use on this host",
                        "Stop its mirror or its array, or unmount it.");
        }
        if (std::ranges::count(devices, device.wwid, &Device::wwid) > 1) {
            throw Error(Failure::invalid, name_of(device), "has the same wwid as another member",
                        "Give each export a --wwid of its own.");
        }
    }
    const Votes votes(system, devices);
    Answers seen = votes.require_all(votes.look());
    for (const Device &device : devices) {
        const Ballot &ballot = seen.ballots.at(device.wwid.value_or(""));
        const auto found = membership_in(ballot);
        if (force == Force::yes || (found && is_leftover(*found))) {
            continue;
        }
        if (!ballot.text.empty()) {
            throw Error(Failure::needs_force, name_of(device),
                        "belongs to mirror " + in_quotes(found.value_or(Membership{}).name),
                        "Start that mirror, or add --force to erase this member of it.");
        }
    }
    return seen;
}

void check_empty(const Device &leg, Force force) {
    if (force == Force::no && head_is_used(leg.node)) {
        throw Error(Failure::needs_force, name_of(leg), "holds data",
                    "A mirror keeps nothing of that. To erase it, add --force.");
    }
}

Number vacate(const System &system, const std::vector<Device> &devices, const Answers &seen) {
    const Number number = next_epoch(highest_number(seen));
    const Votes votes(system, devices);
    votes.require_all(votes.store(number, ""));
    return number;
}

std::vector<Device> find_members(const System &system, const std::string &name,
                                 std::optional<Membership> &newest) {
    std::vector<Device> devices = Reader(system.root).devices();
    // A question would take the place of the answer that another mirror's monitor waits for.
    std::erase_if(devices, [&](const Device &device) {
        return device.access != "rw" || !device.wwid || is_in_a_mirror(system, device);
    });
    Answers seen = Votes(system, devices).look();
    std::erase_if(seen.ballots, [&](const auto &entry) {
        return membership_in(entry.second).value_or(Membership{}).name != name;
    });
    newest = newest_of(seen, name);
    std::erase_if(devices, [&](const Device &device) {
        return !seen.ballots.contains(device.wwid.value_or(""));
    });
    return devices;
}

} // namespace ibtrs::mirror
