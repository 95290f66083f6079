// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/attributes.h"
#include "ibtrs/text.h"
#include "run_files.h"

#include <fmt/format.h>

namespace ibtrs {
namespace {

std::string checked_member(std::string_view text) {
    const auto slash = text.find('/');
    if (slash == std::string_view::npos || slash == 0) {
        throw Error(Failure::invalid, "a mirror's member", "cannot be " + in_quotes(text),
                    "Name it SESSION/EXPORT, like left/db.");
    }
    return checked_name(text.substr(0, slash), "a session's name") + "/" +
           checked_name(text.substr(slash + 1), "an export's name");
}

std::optional<Mirror> find_mirror(const System &system, std::string_view name) {
    const mirror::RunFiles files(system, name);
    const auto wish = files.wish();
    if (!wish) {
        return std::nullopt;
    }
    Mirror status = files.journal().value_or(mirror::Journal{}).status;
    if (status.name.empty()) {
        status = {wish->spec.name, "waiting", "it is starting", "Wait a moment."};
        for (const std::string &member : wish->spec.members()) {
            status.members.push_back({member, member == wish->spec.witness, "unknown"});
        }
    }
    if (!files.is_locked(mirror::Actor::monitor)) {
        status.state = "unattended";
        status.reason = "its service is not running, so any fault would hold up its I/O";
        status.next_step = "Start that: systemctl start ibtrs-mirrors";
    }
    return status;
}

} // namespace

std::vector<std::string> MirrorSpec::members() const {
    std::vector<std::string> all = legs;
    if (witness) {
        all.push_back(*witness);
    }
    return all;
}

MirrorSpec checked_spec(MirrorSpec spec, std::size_t least_legs) {
    spec.name = checked_name(spec.name, "a mirror's name");
    std::ranges::transform(spec.legs, spec.legs.begin(), checked_member);
    if (spec.witness) {
        spec.witness = checked_member(*spec.witness);
    }
    const auto members = spec.members();
    if (std::set(members.begin(), members.end()).size() != members.size()) {
        throw Error(Failure::invalid, "mirror " + spec.name, "has one member twice",
                    "Name each once.");
    }
    if (spec.legs.size() < least_legs || spec.legs.size() > mirror::most_legs) {
        throw Error(Failure::invalid, "mirror " + spec.name,
                    fmt::format("cannot have {} as its number of legs", spec.legs.size()),
                    "Give two or three.");
    }
    return spec;
}

std::vector<Mirror> list_mirrors(const System &system) {
    std::vector<Mirror> mirrors;
    for (const std::string &name : mirror::RunFiles::names(system)) {
        try {
            if (auto found = find_mirror(system, name)) {
                mirrors.push_back(std::move(*found));
            }
        } catch (const Error &error) {
            mirrors.push_back({name, "unattended", error.what(), error.next_step});
        }
    }
    return mirrors;
}

std::vector<MirrorSpec> mirror_specs(const System &system) {
    std::vector<MirrorSpec> specs;
    for (const Mirror &found : list_mirrors(system)) {
        MirrorSpec &spec = specs.emplace_back(MirrorSpec{found.name, {}});
        for (const MirrorMember &member : found.members) {
            (member.is_witness ? spec.witness.emplace() : spec.legs.emplace_back()) = member.name;
        }
    }
    return specs;
}

Mirror mirror_named(const System &system, std::string_view name) {
    auto found = find_mirror(system, name);
    if (!found) {
        throw Error(Failure::not_found, fmt::format("mirror {}", name),
                    "has not been started on this host", "Start it: ibtrsctl mirror start NAME");
    }
    return std::move(*found);
}

} // namespace ibtrs
