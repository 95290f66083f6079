// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/plan.h"

#include "doctor_disks.h"
#include "export_plan.h"
#include "ibtrs/attributes.h"
#include "ibtrs/reader.h"
#include "mirror_plan.h"
#include "rds_plan.h"
#include "refusals.h"
#include "removals.h"
#include "spare_path.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace ibtrs {
namespace {

using Steps = std::vector<Step>;

template <typename Record>
std::map<std::string, const Record *> by_name(const std::vector<Record> &records) {
    std::map<std::string, const Record *> index;
    for (const Record &record : records) {
        index[record.name] = &record;
    }
    return index;
}

template <typename Record>
const Record *look_up(const std::map<std::string, const Record *> &index, const std::string &name) {
    const auto found = index.find(name);
    return found == index.end() ? nullptr : found->second;
}

Settings with_no_cap_spelled_out(Settings settings, const ClientSession &session) {
    settings.emplace("user_queue_depth", std::to_string(session.queue_depth));
    return settings;
}

/// Steps run in this order: RDS, stop mirrors, unmap, remove exports, add exports, each session,
/// start mirrors. So RDS waits for no disk's server, one host can be its own client, and two
/// exports can swap their disks.
class Planner {
public:
    Planner(const System &system, const Snapshot &running, Force force)
        : system_(system), running_(running), force_(force),
          sessions_(by_name(running.client_sessions)) {}

    Steps plan(const Config &wanted) && {
        if (wanted.rds) {
            steps_ = plan_rds(system_, running_.rds, *wanted.rds, force_);
        }
        if (wanted.mirrors) {
            std::ranges::move(plan_mirror_stops(system_, *wanted.mirrors, force_),
                              std::back_inserter(steps_));
        }
        if (wanted.sessions) {
            plan_unmaps(*wanted.sessions);
        }
        if (wanted.listen_port || wanted.tcp_port) {
            plan_server(wanted.listen_port, wanted.tcp_port);
        }
        if (wanted.exports) {
            std::ranges::move(plan_exports(system_, running_, wanted, unmapped_exports_, force_),
                              std::back_inserter(steps_));
        }
        if (wanted.sessions) {
            for (const SessionConfig &session : *wanted.sessions) {
                plan_session(session);
            }
        }
        if (wanted.mirrors) {
            std::ranges::move(plan_mirror_starts(system_, *wanted.mirrors),
                              std::back_inserter(steps_));
        }
        return std::move(steps_);
    }

private:
    void add(const char *action, const std::string &object, std::string detail,
             std::function<void(const Control &)> run, std::string disk = "") {
        steps_.push_back({action, object, std::move(detail), std::move(run), std::move(disk)});
    }

    bool can_stay(const Device &device, const SessionConfig *wanted) const {
        const ClientSession *session = look_up(sessions_, device.session);
        return wanted != nullptr && session != nullptr && session->port == wanted->port &&
               session->tcp_port.value_or(default_tcp_port) == wanted->tcp_port &&
               session->protocol == wanted->protocol &&
               session->poll_queues == wanted->poll_queues &&
               session->protect.value_or("none") == wanted->protect &&
               session->server_key.has_value() == wanted->server_key.has_value() &&
               std::ranges::any_of(wanted->devices, [&](const DeviceConfig &config) {
                   return config.export_name == device.export_name &&
                          config.access == device.access;
               });
    }

    void plan_unmaps(const std::vector<SessionConfig> &sessions) {
        const auto wanted = by_name(sessions);
        for (const Device &device : running_.devices) {
            const SessionConfig *session = look_up(wanted, device.session);
            if (session == nullptr && device.session.starts_with(csi_session_prefix)) {
                continue;
            }
            if (can_stay(device, session)) {
                kept_[device.session][device.export_name] = &device;
                continue;
            }
            unmapped_exports_.insert(device.export_name);
            const bool returns =
                session != nullptr && std::ranges::count(session->devices, device.export_name,
                                                         &DeviceConfig::export_name) > 0;
            add("unmap", "session " + device.session,
                fmt::format("{} ({})", device.export_name, device.node),
                [device, returns, force = force_](const Control &control) {
                    control.unmap(device, force);
                    if (returns) {
                        forget_removal(control.system(),
                                       disk_entry(device.session, device.export_name));
                    }
                });
            if (force_ == Force::no && device.openers > 0) {
                steps_.back().foreseen = device_is_open(device);
            }
        }
    }

    void plan_server(std::optional<std::int64_t> port, std::optional<std::int64_t> tcp_port) {
        if (!running_.listen_port) {
            add("start_server", "the block server",
                fmt::format("port {}", port ? *port : *tcp_port),
                [=](const Control &control) { control.start_server(port, tcp_port); });
        } else if (port && running_.listen_port != port) {
            throw server_on_other_port(*running_.listen_port, *port);
        } else if (tcp_port && running_.tcp_port && running_.tcp_port != tcp_port) {
            throw server_on_other_port(*running_.tcp_port, *tcp_port);
        }
    }

    void plan_session(const SessionConfig &wanted) {
        const auto &kept = kept_[wanted.name];
        // With no disk left, the session closes, and the first mapping opens it anew.
        const ClientSession *running = kept.empty() ? nullptr : look_up(sessions_, wanted.name);
        if (running != nullptr) {
            // Before the paths, so that new ones connect with the new tos.
            plan_settings(wanted, running);
            plan_server_key(wanted, *running);
            plan_paths(wanted, *running);
        } else if (wanted.paths.empty()) {
            throw Error(Failure::bad_config, "session " + wanted.name, "has no path to open it on",
                        "List at least one under \"paths\".");
        }
        for (const DeviceConfig &device : wanted.devices) {
            const Device *mapped = look_up(kept, device.export_name);
            if (mapped == nullptr) {
                plan_map(wanted, device);
            }
            plan_timeouts(wanted.name, device, mapped);
            if (mapped != nullptr && (mapped->failure || mapped->state == "unreachable")) {
                plan_complaint(*mapped);
            }
        }
        if (running == nullptr) {
            plan_settings(wanted, nullptr);
        }
        for (const PathSpec &path : wanted.paths) {
            plan_priority(wanted, path, running);
        }
    }

    static std::optional<ClientPath> find_path(const ClientSession &session, const PathSpec &spec) {
        const auto path = std::ranges::find_if(session.paths, [&](const ClientPath &other) {
            const PathSpec now = parse_path(other.spec);
            return now == spec ||
                   (now.destination == spec.destination && !now.source != !spec.source);
        });
        return path != session.paths.end() ? std::optional(*path) : std::nullopt;
    }

    void plan_priority(const SessionConfig &wanted, const PathSpec &spec,
                       const ClientSession *running) {
        const auto listed = wanted.priorities.find(spec.text());
        const auto priority =
            listed != wanted.priorities.end() ? listed->second : spec.usual_priority();
        const auto present = running != nullptr ? find_path(*running, spec) : std::nullopt;
        if (present.value_or(ClientPath{}).priority.value_or(spec.usual_priority()) == priority) {
            return;
        }
        add("set_path", "session " + wanted.name,
            fmt::format("{} priority={}", spec.text(), priority),
            [name = wanted.name, spec, priority](const Control &control) {
                if (const auto path =
                        find_path(Reader(control.system().root).client_session(name), spec)) {
                    control.set_path_priority(*path, priority);
                }
            });
    }

    void plan_settings(const SessionConfig &wanted, const ClientSession *running) {
        const Settings current = running != nullptr ? settings_of(*running) : Settings{};
        std::vector<std::string> changes;
        for (const auto &[file, value] : running != nullptr
                                             ? with_no_cap_spelled_out(wanted.settings, *running)
                                             : wanted.settings) {
            const bool differs = running != nullptr
                                     ? value != current.at(file)
                                     : value != attribute(Place::client_session, file).initial;
            if (differs) {
                changes.push_back(fmt::format("{}={}", file, value));
            }
        }
        if (changes.empty()) {
            return;
        }
        add("set_session", "session " + wanted.name, fmt::to_string(fmt::join(changes, " ")),
            [name = wanted.name, settings = wanted.settings](const Control &control) {
                const ClientSession session = Reader(control.system().root).client_session(name);
                control.set_session(name, with_no_cap_spelled_out(settings, session));
            });
        if (const auto cap = wanted.settings.find("user_queue_depth");
            running != nullptr && cap != wanted.settings.end() &&
            std::stoll(cap->second) > running->queue_depth) {
            steps_.back().foreseen = cap_too_high(*running, cap->second);
        }
    }

    void plan_server_key(const SessionConfig &wanted, const ClientSession &running) {
        if (wanted.server_key && wanted.server_key != running.server_key) {
            add("set_session", "session " + wanted.name, "server_key=" + *wanted.server_key,
                [name = wanted.name, key = *wanted.server_key](const Control &control) {
                    control.set_server_key(name, key);
                });
        }
    }

    /// A path that is listed with its source where it runs without, or the reverse, is the same
    /// path. Returns whether `missing` had one such, which it then loses.
    static bool plan_source(const ClientPath &path, std::vector<PathSpec> &missing, Steps &later) {
        const PathSpec now = parse_path(path.spec);
        const auto source = parse_address(path.source.value_or(""));
        const auto same = std::ranges::find_if(missing, [&](const PathSpec &spec) {
            return spec.destination == now.destination &&
                   (!spec.source || (!now.source && spec.source == source));
        });
        if (same == missing.end()) {
            return false;
        }
        // The modules of 0.1, which know no standby, cannot change it. The path then stays as it
        // is.
        if (path.standby) {
            later.push_back({"set_path", "session " + path.session, same->text(),
                             [path, spec = *same](const Control &control) {
                                 control.set_path_source(path, spec);
                             }});
        }
        missing.erase(same);
        return true;
    }

    void plan_paths(const SessionConfig &wanted, const ClientSession &running) {
        std::vector<PathSpec> missing = wanted.paths;
        std::vector<ClientPath> surplus;
        for (const ClientPath &path : running.paths) {
            if (std::erase(missing, parse_path(path.spec)) == 0) {
                surplus.push_back(path);
            }
        }
        // Working paths are the first to be kept, and the last to go. None goes before its
        // successor unless the session is full.
        std::ranges::stable_sort(surplus, std::greater{}, &Path::connected);
        Steps later; // once the surplus paths, which may share a destination, are gone
        std::erase_if(surplus,
                      [&](const ClientPath &path) { return plan_source(path, missing, later); });
        const bool has_heir =
            !missing.empty() || std::ranges::any_of(running.paths, [&](const ClientPath &path) {
                return path.phase != "disconnected" &&
                       std::ranges::count(surplus, path.name, &Path::name) == 0;
            });
        const auto remove_one = [&] {
            add("remove_path", "session " + wanted.name, surplus.back().name,
                [path = surplus.back(), force = force_](const Control &control) {
                    wait_until_spare(control.system(), path);
                    control.remove_path(path, force);
                });
            if (force_ == Force::no && !has_heir && surplus.size() == 1 &&
                surplus.back().connected()) {
                steps_.back().foreseen = last_path(surplus.back());
            }
            surplus.pop_back();
        };
        std::size_t count = running.paths.size();
        for (const PathSpec &path : missing) {
            if (count < max_paths || surplus.empty()) {
                ++count;
            } else {
                remove_one();
            }
            add("add_path", "session " + wanted.name, path.text(),
                [name = wanted.name, path](const Control &control) {
                    control.add_path(name, path);
                });
        }
        while (!surplus.empty()) {
            remove_one();
        }
        std::ranges::move(later, std::back_inserter(steps_));
    }

    void plan_map(const SessionConfig &session, const DeviceConfig &device) {
        MapSpec joining;
        joining.session = session.name;
        joining.export_name = device.export_name;
        joining.access = device.access;
        joining.protocol = session.protocol;
        joining.server_key = session.server_key;
        if (session.server_key || session.protect != "none") {
            joining.protect = session.protect;
        }
        MapSpec opening = joining;
        opening.paths = session.paths;
        opening.port = session.port;
        if (session.tcp_port != default_tcp_port) {
            opening.tcp_port = session.tcp_port;
        }
        opening.poll_queues = session.poll_queues;
        opening.tos = std::stoll(session.settings.at("tos"));
        // Which disk opens the session depends on which the server grants.
        const auto run = [joining, opening](const Control &control) {
            Reader reader(control.system().root);
            // Between two tries, it may have been mapped by hand.
            const auto mapped = reader.find_device(joining.session + "/" + joining.export_name);
            if (!mapped || mapped->access != joining.access) {
                control.map(reader.find_client_session(joining.session) ? joining : opening);
            }
        };
        add("map", "session " + session.name,
            fmt::format("{} ({})", device.export_name, device.access), run, device.export_name);
    }

    void plan_timeouts(const std::string &session, const DeviceConfig &wanted,
                       const Device *mapped) {
        const DeviceConfig current = mapped != nullptr ? config_of(*mapped) : DeviceConfig{};
        Settings settings;
        std::string detail = wanted.export_name;
        for (const auto &[file, member] :
             {std::pair{"no_path_timeout_s", &DeviceConfig::no_path_timeout_s},
              {"stall_timeout_s", &DeviceConfig::stall_timeout_s},
              {"io_timeout_s", &DeviceConfig::io_timeout_s}}) {
            const std::string value = std::to_string(wanted.*member);
            if (mapped != nullptr ? current.*member != wanted.*member
                                  : value != attribute(Place::block_device, file).initial) {
                settings[file] = value;
                detail += fmt::format(" {}={}", file, value);
            }
        }
        if (settings.empty()) {
            return;
        }
        add(
            "set_device", "session " + session, detail,
            [name = session + "/" + wanted.export_name, settings](const Control &control) {
                control.set_device(Reader(control.system().root).device(name), settings);
            },
            wanted.export_name);
    }

    /// Reviving or mapping it again may cost data, which only a person can accept.
    void plan_complaint(const Device &device) {
        steps_.push_back(doomed_step("check_device", "session " + device.session,
                                     fmt::format("{} ({})", device.export_name, device.node),
                                     Error(Failure::unhealthy, "device " + device.name,
                                           device.failure ? "has failed: " + *device.failure
                                                          : "is unreachable, and fails its I/O",
                                           next_step_for(device))));
        steps_.back().part = device.export_name;
    }

    const System &system_;
    const Snapshot &running_;
    Force force_;
    std::map<std::string, const ClientSession *> sessions_;
    std::map<std::string, std::map<std::string, const Device *>> kept_; ///< by session and export
    std::multiset<std::string> unmapped_exports_;
    Steps steps_;
};

/// `attempt` throws Error, or returns the step's outcome.
void go_through(Steps &steps, const std::function<const char *(const Step &)> &attempt,
                const std::function<void(const Step &)> &after_each) {
    std::set<std::string> failed_objects;
    for (Step &step : steps) {
        if (step.outcome == "done") {
            continue;
        }
        const std::string part = step.object + "/" + step.part;
        step.error.reset();
        step.outcome = "skipped";
        try {
            if (!failed_objects.contains(step.object) && !failed_objects.contains(part)) {
                step.outcome = attempt(step);
            }
        } catch (const Error &error) {
            step.outcome = "failed";
            step.error = error;
            // A server that is away would make each further disk wait out the same timeout.
            const bool whole = step.part.empty() || error.failure == Failure::unreachable;
            failed_objects.insert(whole ? step.object : part);
        }
        if (after_each) {
            after_each(step);
        }
    }
}

} // namespace

Steps plan(const System &system, const Snapshot &running, const Config &wanted, Force force) {
    if (wanted.rds) {
        check_rds_can_start(running, wanted.rds->module);
    }
    return Planner(system, running, force).plan(wanted);
}

Steps plan_boot(const System &system, const Snapshot &running, const Config &wanted, Force force) {
    System lenient = system;
    lenient.is_block_device = nullptr;
    lenient.refusal_to_claim = nullptr;
    return Planner(lenient, running, force).plan(wanted);
}

void carry_out(Steps &steps, const Control &control,
               const std::function<void(const Step &)> &after_each) {
    go_through(
        steps,
        [&](const Step &step) {
            step.run(control);
            return "done";
        },
        after_each);
}

void rehearse(Steps &steps) {
    go_through(
        steps,
        [](const Step &step) { return step.foreseen ? throw Error(*step.foreseen) : "planned"; },
        {});
}

} // namespace ibtrs
