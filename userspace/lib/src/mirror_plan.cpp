// SPDX-License-Identifier: GPL-2.0
#include "mirror_plan.h"

#include <fmt/format.h>

namespace ibtrs {
namespace {

/// One that needs longer goes on waiting, and starts by itself.
constexpr Mirrors::Seconds start_patience(5);

} // namespace

std::vector<Step> plan_mirror_stops(const System &system, const std::vector<MirrorSpec> &wanted,
                                    Force force) {
    std::vector<Step> steps;
    for (const MirrorSpec &mirror : mirror_specs(system)) {
        if (!mirror.is_for_csi() &&
            std::ranges::count(wanted, mirror.name, &MirrorSpec::name) == 0) {
            steps.push_back({"stop_mirror", "mirror " + mirror.name,
                             fmt::to_string(fmt::join(mirror.members(), " ")),
                             [name = mirror.name, force](const Control &control) {
                                 Mirrors(control.system()).stop(name, force);
                             }});
        }
    }
    return steps;
}

/// The servers say who a mirror's members are. A file only says where to begin looking.
std::vector<Step> plan_mirror_starts(const System &system, const std::vector<MirrorSpec> &wanted) {
    const auto running = list_mirrors(system);
    std::vector<Step> steps;
    for (const MirrorSpec &spec : wanted) {
        const auto found = std::ranges::find(running, spec.name, &Mirror::name);
        if (found == running.end() || !found->node) {
            steps.push_back(
                {"start_mirror", "mirror " + spec.name,
                 fmt::to_string(fmt::join(spec.members(), " ")), [spec](const Control &control) {
                     Mirrors(control.system()).start(spec, std::nullopt, start_patience);
                 }});
        }
    }
    return steps;
}

} // namespace ibtrs
