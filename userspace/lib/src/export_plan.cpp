// SPDX-License-Identifier: GPL-2.0
#include "export_plan.h"

#include "ibtrs/disks.h"
#include "ibtrs/exports.h"
#include "ibtrs/volumes.h"
#include "refusals.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

namespace ibtrs {
namespace {

/// The allow-list and the settings can change in place. Anything else needs the export made again.
/// So does the access of one that is idle, which lets two exports of one disk trade theirs.
bool needs_replacing(const Export &running, const ExportSpec &wanted) {
    const ExportSpec current = spec_of(running);
    const bool live = can_change_writers(running);
    return !same_disk(current, wanted) || current.rtrs != wanted.rtrs ||
           current.wwid != wanted.wwid || (current.shared != wanted.shared && !live) ||
           (current.access != wanted.access && (!live || running.sessions.empty()));
}

class ExportPlanner {
public:
    ExportPlanner(const System &system, const Snapshot &running, const Config &wanted, Force force)
        : system_(system), running_(running), wanted_(*wanted.exports), port_(wanted.listen_port),
          tcp_port_(wanted.tcp_port), force_(force) {}

    std::vector<Step> plan(const std::multiset<std::string> &unmapped) && {
        std::map<std::string, const Export *> staying;
        for (const Export &running : running_.exports) {
            if (is_volume(system_, running.name)) {
                continue;
            }
            const auto spec = std::ranges::find(wanted_, running.name, &ExportSpec::name);
            // One whose successor has no disk is better left as it is.
            if (spec != wanted_.end() &&
                (!needs_replacing(running, *spec) || absence_of(system_, *spec))) {
                staying[running.name] = &running;
            } else {
                plan_removal(running, unmapped.count(running.name));
            }
        }
        for (const ExportSpec &spec : wanted_) {
            const auto running = staying.find(spec.name);
            if (is_volume(system_, spec.name)) {
                steps_.push_back(doomed_step("add_export", object_of(spec), spec.device,
                                             name_of_volume(spec.name)));
            } else if (running != staying.end() && !needs_replacing(*running->second, spec)) {
                plan_changes(*running->second, spec);
            } else if (const auto error = absence_of(system_, spec)) {
                steps_.push_back(doomed_step("add_export", object_of(spec), spec.device, *error));
            } else {
                plan_addition(spec);
            }
        }
        return std::move(steps_);
    }

private:
    static std::string object_of(const ExportSpec &spec) { return "export " + spec.name; }

    void plan_removal(const Export &running, std::size_t users_that_leave) {
        if (force_ == Force::no && running.sessions.size() > users_that_leave) {
            throw export_in_use(running);
        }
        removed_[running.name] = &running;
        steps_.push_back({"remove_export", "export " + running.name, running.device,
                          [name = running.name, force = force_](const Control &control) {
                              control.remove_export(name, force);
                          }});
    }

    void plan_keys(const Export &running, const ExportSpec &spec) {
        std::string detail = "allow_keys=" + key_list_text(spec.allow_keys);
        for (const CutOff &cut :
             distrusted_by(spec.allow_keys, "none", running, running_.server_sessions)) {
            detail += ", which cuts off " + cut.session;
        }
        steps_.push_back({"set_export", object_of(spec), detail, [spec](const Control &control) {
                              control.set_allowed_keys(spec.name, spec.allow_keys);
                          }});
    }

    void plan_changes(const Export &running, const ExportSpec &spec) {
        const ExportSpec current = spec_of(running);
        const auto plan_setting = [&](const std::string &file, const auto &now, const auto &value) {
            if (now != value) {
                steps_.push_back({"set_export", object_of(spec), fmt::format("{}={}", file, value),
                                  [=, name = spec.name](const Control &control) {
                                      control.set_export(name, {{file, fmt::to_string(value)}});
                                  }});
            }
        };
        plan_setting("min_protect", current.min_protect, spec.min_protect);
        // Keys come before the addresses change and go after, so that it is never open meanwhile.
        if (spec.allow_keys && spec.allow_keys != current.allow_keys) {
            plan_keys(running, spec);
        }
        if (!same_allow_list(running.allow, spec.allow)) {
            std::string detail = fmt::format("allow={}", fmt::join(spec.allow, ","));
            for (const CutOff &cut : cut_off_by(spec.allow, running, running_.server_sessions)) {
                detail += cut.addresses.empty() ? ", which may cut off "
                          : cut.loses_export    ? ", which cuts off "
                                                : ", which takes a path of ";
                detail += cut.session;
            }
            steps_.push_back(
                {"set_export", object_of(spec), detail, [spec](const Control &control) {
                     control.set_allow_list(spec.name, spec.allow);
                 }});
        }
        if (!spec.allow_keys && current.allow_keys) {
            plan_keys(running, spec);
        }
        if (spec.tcp != current.tcp) {
            steps_.push_back(
                {"set_export", object_of(spec), fmt::format("tcp={:d}", spec.tcp),
                 [spec](const Control &control) { control.set_export_tcp(spec.name, spec.tcp); }});
        }
        if (spec.shared != current.shared) {
            steps_.push_back({"set_export", object_of(spec),
                              fmt::format("shared={:d}", spec.shared),
                              [spec](const Control &control) {
                                  control.set_export_shared(spec.name, spec.shared);
                              }});
        }
        plan_setting("access", current.access, spec.access);
        plan_setting("max_iops", current.max_iops, spec.max_iops);
        plan_setting("max_bandwidth", current.max_bandwidth, spec.max_bandwidth);
        plan_setting("takeover", current.takeover, spec.takeover);
        plan_setting("stall_timeout_s", current.stall_timeout_s, spec.stall_timeout_s);
        if (running.state == "missing") {
            steps_.push_back(
                {"rescan_export", object_of(spec), spec.device,
                 [name = spec.name](const Control &control) { control.reattach_export(name); }});
            steps_.back().foreseen = absence_of(system_, current);
        }
    }

    /// An initramfs knows nothing of exports, and may have started a client's array or volumes.
    /// Only a disk that has been exported before is freed of them, and only of idle ones.
    static std::vector<std::string> layers_in_the_way(const System &system,
                                                      const ExportSpec &spec) {
        try {
            const auto name = spec.disk_id && spec.access == "rw" && system.stop_layer
                                  ? disk_at(system, locate_disk(system, spec))
                                  : std::nullopt;
            return name ? layers_on(system.root, *name) : std::vector<std::string>{};
        } catch (const Error &) {
            return {}; // adding the export will say that its disk is away
        }
    }

    std::optional<Error> foresee_refusal(const ExportSpec &spec, const std::string &device) const {
        const auto name = system_.refusal_to_claim ? disk_at(system_, device) : std::nullopt;
        const bool frees_itself =
            name && (std::ranges::any_of(removed_,
                                         [&](const auto &gone) {
                                             return gone.second->disk == name ||
                                                    gone.second->device == device;
                                         }) ||
                     (spec.disk_id && !layers_on(system_.root, *name).empty()));
        if (!name || spec.access != "rw" || frees_itself) {
            return std::nullopt;
        }
        const int error_number = system_.refusal_to_claim(device);
        return error_number == EBUSY || error_number == EROFS
                   ? std::optional(
                         explain_add_export(spec, {error_number}, stack_on(system_.root, *name)))
                   : std::nullopt;
    }

    void plan_addition(const ExportSpec &spec) {
        const auto old = removed_.find(spec.name);
        const auto replaced =
            old != removed_.end() ? std::optional(spec_of(*old->second)) : std::nullopt;
        const std::string device =
            system_.is_block_device ? locate_disk(system_, spec) : spec.device;
        const auto run = [spec, replaced, port = port_,
                          tcp_port = tcp_port_](const Control &control) {
            control.start_server(port, tcp_port);
            try {
                for (const std::string &layer : layers_in_the_way(control.system(), spec)) {
                    control.system().stop_layer(layer);
                }
                control.add_export(spec);
            } catch (const Error &) {
                if (replaced) {
                    control.add_export(*replaced);
                }
                throw;
            }
        };
        std::string detail = device;
        if (device != spec.device) {
            detail += fmt::format(", where the disk of {} is now", spec.device);
        }
        if (const auto layers = layers_in_the_way(system_, spec); !layers.empty()) {
            detail += fmt::format(", after stopping {} if idle", fmt::join(layers, ", "));
        }
        steps_.push_back({"add_export", object_of(spec), detail, run});
        steps_.back().foreseen = foresee_refusal(spec, device);
    }

    const System &system_;
    const Snapshot &running_;
    const std::vector<ExportSpec> &wanted_;
    std::optional<std::int64_t> port_;
    std::optional<std::int64_t> tcp_port_;
    Force force_;
    std::map<std::string, const Export *> removed_;
    std::vector<Step> steps_;
};

} // namespace

Step doomed_step(std::string action, std::string object, std::string detail, const Error &error) {
    Step step{std::move(action), std::move(object), std::move(detail),
              [error](const Control &) { throw Error(error); }};
    step.foreseen = error;
    return step;
}

std::vector<Step> plan_exports(const System &system, const Snapshot &running, const Config &wanted,
                               const std::multiset<std::string> &unmapped, Force force) {
    return ExportPlanner(system, running, wanted, force).plan(unmapped);
}

} // namespace ibtrs
