// SPDX-License-Identifier: GPL-2.0
#include "array.h"
#include "ibtrs/reader.h"
#include "ibtrs/waiting.h"
#include "layout.h"
#include "members.h"
#include "refusals.h"
#include "removals.h"
#include "run_files.h"

#include <fmt/format.h>

#include <random>

namespace ibtrs {
namespace {

using namespace mirror;
using namespace std::chrono_literals;

constexpr std::int64_t least_leg_bytes = 4 * data_offset;
constexpr auto service_patience = 20s;
constexpr auto request_patience = 120s;

std::uint64_t random_id() {
    std::random_device random;
    return std::uniform_int_distribution<std::uint64_t>(1)(random);
}

bool serves_io(const Mirror &status) {
    return status.node && status.state != "waiting" && status.state != "fenced";
}

void require_service(const RunFiles &files, const std::string &name) {
    if (!wait_for(service_patience,
                  [&] { return files.is_locked(Actor::monitor) || !files.wish(); })) {
        throw Error(Failure::timed_out, "mirror " + name, "has no service to look after it",
                    "Start that, and it goes on: systemctl start ibtrs-mirrors");
    }
}

/// Returns once the service has done it, or has stopped the mirror.
void ask(const RunFiles &files, Wish wish, Request request) {
    request.id = random_id();
    wish.request = request;
    files.write(wish);
    require_service(files, wish.spec.name);
    Journal journal;
    const auto is_answered = [&] {
        journal = files.journal().value_or(Journal{});
        return journal.answered == request.id || !files.wish();
    };
    if (!wait_for(request_patience, is_answered)) {
        throw Error(Failure::timed_out, "mirror " + wish.spec.name, "has not finished that yet",
                    "Its service goes on with it. See: ibtrsctl mirror status");
    }
    if (journal.answered == request.id && journal.refusal) {
        throw journal.refusal->error();
    }
}

void ask_started(const System &system, const RunFiles &files, std::string_view name,
                 const Request &request) {
    mirror_named(system, name);
    ask(files, files.wish().value_or(Wish{}), request);
}

void wait_for_start(const System &system, const RunFiles &files, const std::string &name,
                    Mirrors::Seconds patience) {
    require_service(files, name);
    Mirror status;
    const auto has_started = [&] {
        status = mirror_named(system, name);
        return status.state == "fenced" || serves_io(status);
    };
    wait_for(std::chrono::ceil<std::chrono::seconds>(patience), has_started);
    if (!serves_io(status)) {
        throw Error(status.state == "fenced" ? Failure::unhealthy : Failure::timed_out,
                    "mirror " + name,
                    fmt::format("is {}: {}", status.state, status.reason.value_or("")),
                    status.next_step.value_or(""));
    }
}

void check_fits(const System &system, const Device &leg, const Membership &membership) {
    if (leg.size_bytes < std::max(membership.size_bytes + data_offset, least_leg_bytes)) {
        throw Error(Failure::limit, name_of(leg), "is too small for the mirror",
                    fmt::format("It needs {} bytes.",
                                std::max(membership.size_bytes + data_offset, least_leg_bytes)));
    }
    if (block_bytes_of(system, leg) != membership.block_bytes) {
        throw Error(Failure::invalid, name_of(leg),
                    fmt::format("has blocks of {} bytes, and the other legs of {}",
                                block_bytes_of(system, leg), membership.block_bytes),
                    "Use disks with one block size.");
    }
}

Membership first_membership(const System &system, const MirrorSpec &spec,
                            const std::vector<Device> &devices) {
    const std::span legs(devices.data(), spec.legs.size());
    Membership first{.name = spec.name, .id = random_id(), .members = {}};
    first.size_bytes =
        (std::ranges::min(legs, {}, &Device::size_bytes).size_bytes - data_offset) & -data_offset;
    first.chunk_bytes = chunk_bytes_for(first.size_bytes);
    first.block_bytes = block_bytes_of(system, legs.front());
    for (const Device &device : devices) {
        const bool is_leg = first.members.size() < legs.size();
        if (is_leg) {
            check_fits(system, device, first);
        }
        first.members.push_back({device.wwid.value_or(""), name_of(device), !is_leg, is_leg});
    }
    return first;
}

/// Whether these disks are this very mirror already.
bool exists_on(const System &system, const Membership &wanted, const std::vector<Device> &devices) {
    const Answers seen = Votes(system, devices).look();
    const auto is_same = [&](const Member &member) {
        const auto ballot = seen.ballots.find(member.wwid);
        const auto found =
            ballot != seen.ballots.end() ? membership_in(ballot->second) : std::nullopt;
        return found && found->used && found->name == wanted.name &&
               found->members.size() == wanted.members.size() &&
               found->find(member.wwid) != nullptr &&
               found->find(member.wwid)->witness == member.witness;
    };
    return std::ranges::all_of(wanted.members, is_same);
}

void make(const Control &control, const MirrorSpec &spec, Force force, bool adopts) {
    const System &system = control.system();
    std::vector<Device> devices;
    for (const std::string &member : spec.members()) {
        devices.push_back(map_member(control, member));
    }
    Membership first = first_membership(system, spec, devices);
    if (exists_on(system, first, devices)) {
        return;
    }
    const Answers seen = check_vacant(system, devices, force, [&](const Membership &found) {
        return found.name == spec.name && !found.used;
    });
    const auto empty_legs = std::span(devices.data(), spec.legs.size()).subspan(adopts ? 1 : 0);
    for (const Device &leg : empty_legs) {
        check_empty(leg, force);
    }
    const bool is_blank = std::ranges::all_of(first.members, [&](const Member &member) {
        return member.witness || seen.ballots.at(member.wwid).is_blank;
    });
    first.compared_bytes = is_blank || adopts ? first.size_bytes : 0;
    first.stamp = vacate(system, devices, seen) + 1;
    for (const Device &leg : empty_legs) {
        erase_head(leg.node);
    }
    if (adopts) {
        mark_chunks(devices.front().node, first.count_chunks());
        first.set_current({first.members.front().wwid});
    }
    const Votes votes(system, devices);
    votes.require_all(votes.store(first.stamp, format_membership(first)));
}

/// A leg loses its bitmap, so that it counts as empty.
void set_free(const System &system, const std::vector<Device> &devices, const Answers &seen,
              const Membership &former) {
    vacate(system, devices, seen);
    for (const Device &device : devices) {
        const Member *member = former.find(device.wwid.value_or(""));
        if (member != nullptr && !member->witness) {
            erase_head(device.node);
        }
    }
}

MirrorSpec spec_of(const Membership &membership, const std::vector<Device> &devices) {
    MirrorSpec spec{membership.name, {}};
    for (const Member &member : membership.members) {
        const auto device = std::ranges::find(devices, member.wwid, &Device::wwid);
        (member.witness ? spec.witness.emplace() : spec.legs.emplace_back()) =
            device != devices.end() ? name_of(*device) : member.name;
    }
    return spec;
}

std::set<std::string> members_of(const MirrorSpec &spec) {
    const auto members = spec.members();
    return {members.begin(), members.end()};
}

} // namespace

void Mirrors::create(const MirrorSpec &spec, Force force, Seconds patience) const {
    create(spec, force, false, patience);
}

void Mirrors::adopt(const MirrorSpec &spec, Seconds patience) const {
    create(spec, Force::no, true, patience);
}

void Mirrors::create(const MirrorSpec &spec, Force force, bool adopts, Seconds patience) const {
    const System &system = control_.system();
    const MirrorSpec wanted = checked_spec(spec, 2);
    if (wanted.witness && wanted.legs.size() == most_legs) {
        throw Error(Failure::invalid, "mirror " + wanted.name, "needs no witness beside three legs",
                    "Leave out --witness.");
    }
    check_different_servers(wanted.members());
    const RunFiles files(system, wanted.name);
    {
        const Descriptor turn = files.lock(Actor::command);
        const auto running = mirror_specs(system);
        const auto namesake = std::ranges::find(running, wanted.name, &MirrorSpec::name);
        if (namesake == running.end()) {
            make(control_, wanted, force, adopts);
        } else if (members_of(*namesake) != members_of(wanted)) {
            throw Error(Failure::exists, "mirror " + wanted.name, "exists, with other members",
                        "Choose another name, or see: ibtrsctl mirror status");
        }
    }
    start(wanted, std::nullopt, patience);
}

void Mirrors::start(MirrorSpec spec, const std::optional<std::string> &trusted,
                    Seconds patience) const {
    const System &system = control_.system();
    spec = checked_spec(spec, 0);
    const RunFiles files(system, spec.name);
    const Descriptor turn = files.lock(Actor::command);
    const auto leg = trusted ? checked_spec({spec.name, {*trusted}}, 1).legs.front() : "";
    if (!files.wish()) {
        if (spec.legs.empty()) {
            std::optional<Membership> newest;
            const auto devices = find_members(system, spec.name, newest);
            if (!newest) {
                throw Error(Failure::not_found, "mirror " + spec.name,
                            "has no member among the disks that are mapped and answer",
                            "Map its legs and its witness first: ibtrsctl map");
            }
            spec = spec_of(*newest, devices);
        }
        forget_removal(system, mirror_entry(spec.name));
        files.write(Wish{spec});
    }
    if (trusted) {
        // No data is given up for a mirror that can do without that.
        require_service(files, spec.name);
        wait_for(service_patience,
                 [&] { return mirror_named(system, spec.name).reason != "it is starting"; });
        if (mirror_named(system, spec.name).state == "waiting") {
            ask_started(system, files, spec.name, {.action = Action::trust, .member = leg});
        }
    }
    wait_for_start(system, files, spec.name, patience);
}

bool Mirrors::stop(std::string_view name, Force force) const {
    const System &system = control_.system();
    const RunFiles files(system, name);
    const Descriptor turn = files.lock(Actor::command);
    const auto wish = files.wish();
    if (wish) {
        ask(files, *wish, {.action = Action::stop, .force = force == Force::yes});
    }
    note_removal(system, mirror_entry(name));
    return wish.has_value();
}

bool Mirrors::remove(std::string_view name, Force force) const {
    const System &system = control_.system();
    const RunFiles files(system, name);
    const auto refuse_if_away = [&](const std::string &member, bool is_away) {
        if (is_away && force == Force::no) {
            throw Error(Failure::needs_force, member, "is away, and would keep its record",
                        "Bring it back. Or add --force, and later on its server: ibtrsctl mirror "
                        "forget EXPORT");
        }
    };
    if (files.wish()) {
        for (const MirrorMember &member : mirror_named(system, name).members) {
            refuse_if_away(member.name, member.reason.has_value());
        }
    }
    const bool was_started = stop(name, force);
    const Descriptor turn = files.lock(Actor::command);
    std::optional<Membership> newest;
    auto devices = find_members(system, std::string(name), newest);
    if (!newest) {
        return was_started;
    }
    for (const Member &member : newest->members) {
        refuse_if_away(member.name, std::ranges::count(devices, member.wwid, &Device::wwid) == 0);
    }
    // A leg that was dropped a moment ago has yet to open its export again.
    wait_for(5s, [&] {
        return std::ranges::all_of(devices, [&](const Device &device) {
            return Reader(system.root).device(device.name).state == "running";
        });
    });
    set_free(system, devices, Votes(system, devices).look(), *newest);
    return true;
}

void Mirrors::add_member(std::string_view name, const std::string &member, bool is_witness,
                         Force force) const {
    const System &system = control_.system();
    const RunFiles files(system, name);
    const Descriptor turn = files.lock(Actor::command);
    const Mirror status = mirror_named(system, name);
    const Device device =
        map_member(control_, checked_spec({status.name, {member}}, 1).legs.front());
    const Membership membership = files.journal().value_or(Journal{}).last;
    const Member *known = membership.find(device.wwid.value_or(""));
    if (known != nullptr && (known->witness != is_witness || known->name != name_of(device))) {
        throw Error(Failure::exists, name_of(device), "has the wwid of the member " + known->name,
                    "Remove that one first, or give another disk.");
    }
    if (known == nullptr) {
        std::vector<std::string> names{name_of(device)};
        std::ranges::transform(status.members, std::inserter(names, names.begin()),
                               &MirrorMember::name);
        const std::size_t legs = membership.count_legs();
        if (is_witness ? legs == most_legs || legs < membership.members.size()
                       : legs == most_legs) {
            throw Error(Failure::limit, "mirror " + status.name,
                        legs == most_legs ? "has three legs already" : "has a witness already",
                        "Remove one first: ibtrsctl mirror remove-leg");
        }
        check_different_servers(names);
        // It may be the very leg that the mirror is waiting for.
        if (!serves_io(status)) {
            throw Error(Failure::busy, "mirror " + status.name,
                        "cannot change while it is " + status.state,
                        "See why: ibtrsctl mirror status " + status.name);
        }
        const Answers seen =
            check_vacant(system, {device}, force, [&](const Membership &) { return false; });
        if (!is_witness) {
            check_fits(system, device, membership);
            check_empty(device, force);
        }
        vacate(system, {device}, seen);
        if (!is_witness) {
            erase_head(device.node);
        }
    }
    ask_started(system, files, name,
                {.action = Action::add, .member = name_of(device), .witness = is_witness});
}

void Mirrors::remove_member(std::string_view name, const std::string &member) const {
    const System &system = control_.system();
    const RunFiles files(system, name);
    const Descriptor turn = files.lock(Actor::command);
    const std::string leg = checked_spec({std::string(name), {member}}, 1).legs.front();
    const Membership former = files.journal().value_or(Journal{}).last;
    ask_started(system, files, name, {.action = Action::remove, .member = leg});

    // If its server is away, the record stays there, where it is older than the others'.
    const auto device = Reader(system.root).find_device(leg);
    if (!device || !can_be_asked(system, *device) ||
        !wait_for(2s, [&] { return Reader(system.root).device(leg).state == "running"; })) {
        return;
    }
    const Answers seen = Votes(system, {*device}).look();
    if (!seen.ballots.empty() &&
        membership_in(seen.ballots.begin()->second).value_or(Membership{}).id == former.id) {
        set_free(system, {*device}, seen, former);
    }
}

void Mirrors::grow(std::string_view name, std::optional<std::int64_t> size_bytes) const {
    const RunFiles files(control_.system(), name);
    const Descriptor turn = files.lock(Actor::command);
    ask_started(control_.system(), files, name,
                {.action = Action::grow, .size_bytes = size_bytes.value_or(0)});
}

std::int64_t Mirrors::verify(std::string_view name, bool repair) const {
    const System &system = control_.system();
    const RunFiles files(system, name);
    const std::string object = fmt::format("mirror {}", name);
    Journal journal;
    const auto is_whole = [&] {
        journal = files.journal().value_or(Journal{});
        return serves_io(journal.status) &&
               journal.last.current().size() == journal.last.count_legs();
    };
    const auto array = [&] { return Array(system, journal.status.array.value_or("")); };
    mirror_named(system, name);
    // A new mirror's own comparison comes first.
    while (is_whole() && files.is_locked(Actor::monitor) &&
           (journal.last.compared_bytes < journal.last.size_bytes ||
            array().state().action != "idle")) {
        std::this_thread::sleep_for(200ms);
    }
    if (!is_whole()) {
        throw Error(Failure::busy, object, "has a leg that is away or not current",
                    "Wait until it is running: ibtrsctl mirror status");
    }
    const Number stamp = journal.last.stamp;
    array().compare(repair ? "repair" : "check", 0);
    while (is_whole() && array().state().action != "idle") {
        std::this_thread::sleep_for(200ms);
    }
    if (!is_whole() || journal.last.stamp != stamp) {
        throw Error(Failure::failed, object, "changed while its legs were compared",
                    "Verify it again once it is running.");
    }
    return array().mismatched_bytes();
}

void Mirrors::forget(std::string_view export_name) const {
    const System &system = control_.system();
    const Export found = Reader(system.root).export_named(export_name);
    if (!found.mirror) {
        return;
    }
    if (found.holder) {
        throw Error(Failure::busy, "export " + found.name, "is held by " + *found.holder,
                    "Remove it from its mirror there, or evict that client first.");
    }
    if (const int error =
            system.write(system.root + layout::exported(found.name) + "/mirror", "none")) {
        throw explain_refusal("export " + found.name, "mirror", read_refusal(system.root, error));
    }
}

} // namespace ibtrs
