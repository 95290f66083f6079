// SPDX-License-Identifier: GPL-2.0
#include "rds_plan.h"

#include "ibtrs/sysfs.h"
#include "layout.h"
#include "refusals.h"
#include "spare_path.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrs {
namespace {

std::string spec_in_words(const RdsSpec &spec) {
    std::vector<std::string> words;
    if (spec.port) {
        words.push_back(fmt::format("port={}", *spec.port));
    }
    if (spec.carriers) {
        words.push_back("carriers=" + *spec.carriers);
    }
    if (spec.allow) {
        words.push_back(fmt::format("allow={}", fmt::join(*spec.allow, ",")));
    }
    if (spec.keys) {
        words.push_back(fmt::format("keys for {} networks", spec.keys->size()));
    }
    return words.empty() ? "with its defaults" : fmt::to_string(fmt::join(words, " "));
}

/// All steps have one object, so none follows a failure to load the module or to set its list.
class RdsPlanner {
public:
    RdsPlanner(const System &system, const RdsSpec &module, Force force)
        : system_(system), module_(module), force_(force) {}

    void plan_module(const std::optional<Rds> &running) {
        const auto add = [&](const char *action, const RdsSpec &spec) {
            steps.push_back(
                {action, "RDS", spec_in_words(spec),
                 [module = module_](const Control &control) { control.start_rds(module); }});
        };
        if (!running || rds_conflict(*running, module_)) {
            add("start_rds", module_);
        } else if ((module_.allow && !same_allow_list(running->allow, *module_.allow)) ||
                   (module_.keys && parse_rds_keys(running->keys) != *module_.keys)) {
            add("set_rds", {std::nullopt, module_.allow, module_.keys});
        }
    }

    void plan_peers(const std::vector<RdsPeerConfig> &running,
                    const std::vector<RdsPeerConfig> &wanted) {
        std::map<std::string, RdsPeerConfig> unlisted;
        for (const RdsPeerConfig &peer : running) {
            unlisted[peer.pair.text()] = peer;
        }
        std::vector<std::vector<PathSpec>> present;
        for (const RdsPeerConfig &peer : wanted) {
            const auto found = unlisted.extract(kernel_form(system_.root, peer.pair).text());
            present.push_back(found ? found.mapped().paths : std::vector<PathSpec>{});
        }
        // First, since they count against max_peers.
        for (const auto &[name, peer] : unlisted) {
            plan_paths(peer.pair, peer.paths, {});
        }
        for (std::size_t index = 0; index < wanted.size(); ++index) {
            plan_paths(wanted[index].pair, present[index], wanted[index].paths);
        }
    }

    std::vector<Step> steps;

private:
    /// No path goes before its successor has come, unless the pair has all that it can.
    void plan_paths(const RdsPair &pair, std::vector<PathSpec> surplus,
                    const std::vector<PathSpec> &wanted) {
        std::size_t count = surplus.size();
        std::vector<PathSpec> missing;
        for (const PathSpec &path : wanted) {
            if (std::erase(surplus, kernel_form(system_.root, path)) == 0) {
                missing.push_back(path);
            }
        }
        for (const PathSpec &path : missing) {
            if (count < max_further_paths || surplus.empty()) {
                ++count;
            } else {
                plan_removal(pair, surplus.back());
                surplus.pop_back();
            }
            plan_addition(pair, path);
        }
        for (const PathSpec &path : surplus) {
            plan_removal(pair, path);
        }
    }

    void plan_addition(const RdsPair &pair, const PathSpec &path) {
        add_path_step("add_rds_path", pair, path, [=, module = module_](const Control &control) {
            // Unloaded between two tries, it must not come back without its allow-list.
            const bool loaded = Folder::open(control.system().root + layout::rds()).has_value();
            control.add_rds_path(pair, path, loaded ? RdsSpec{} : module);
        });
    }

    void plan_removal(const RdsPair &pair, const PathSpec &path) {
        add_path_step("remove_rds_path", pair, path, [=, force = force_](const Control &control) {
            if (const auto in_use = control.find_rds_path(pair, path)) {
                wait_until_spare(control.system(), *in_use);
            }
            control.remove_rds_path(pair, path, force);
        });
    }

    void add_path_step(const char *action, const RdsPair &pair, const PathSpec &path,
                       std::function<void(const Control &)> run) {
        steps.push_back({action, "RDS", fmt::format("{} of {}", path.text(), pair.text()),
                         std::move(run), pair.text()});
    }

    const System &system_;
    const RdsSpec &module_;
    Force force_;
};

} // namespace

void check_rds_can_start(const Snapshot &running, const RdsSpec &wanted) {
    if (running.in_tree_rds) {
        throw rds_is_absent(true);
    }
    if (const auto conflict = running.rds ? rds_conflict(*running.rds, wanted) : std::nullopt) {
        throw Error(*conflict);
    }
}

std::vector<Step> plan_rds(const System &system, const std::optional<Rds> &running,
                           const RdsConfig &wanted, Force force) {
    RdsPlanner planner(system, wanted.module, force);
    planner.plan_module(running);
    if (wanted.peers) {
        const RdsConfig current = running ? config_of(*running) : RdsConfig{};
        planner.plan_peers(current.peers.value_or(std::vector<RdsPeerConfig>{}), *wanted.peers);
    }
    return std::move(planner.steps);
}

} // namespace ibtrs
