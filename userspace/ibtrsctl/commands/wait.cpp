// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/mirrors.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

namespace ibtrsctl {
namespace {

constexpr Seconds usual_timeout(30);

/// Asks `obstacle` what is still in the way, until nothing is. It polls, because a uevent can be
/// lost, and none reaches a container.
void wait_for(Context &context, const std::string &object,
              const std::function<std::optional<std::string>()> &obstacle) {
    constexpr Seconds pause(0.05);
    const Seconds timeout = context.arguments.seconds("--timeout", 0).value_or(usual_timeout);
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (const auto reason = obstacle()) {
        context.reader.take_warnings();
        const Seconds left = deadline - std::chrono::steady_clock::now();
        if (left <= Seconds::zero()) {
            throw Error(Failure::timed_out, object,
                        fmt::format("{} after {} s", *reason, timeout.count()),
                        "Find out why: ibtrsctl doctor");
        }
        std::this_thread::sleep_for(std::min(left, pause));
    }
}

void run_wait_session(Context &context) {
    const std::string &name = context.arguments.at("SESSION");
    const bool all_paths = context.arguments.has("--all-paths");
    SessionList found;
    std::string state;
    const auto is_up = [&](const auto &session) {
        const bool some = std::ranges::any_of(session.paths, &Path::connected);
        state = session.state;
        return some && (!all_paths || std::ranges::all_of(session.paths, &Path::connected));
    };
    wait_for(context, "session " + name, [&]() -> std::optional<std::string> {
        found = sessions_named(context.reader, name);
        if (std::ranges::any_of(found.client, is_up) || std::ranges::any_of(found.server, is_up)) {
            return std::nullopt;
        }
        return found.client.empty() && found.server.empty() ? "does not exist"
                                                            : "is still " + state;
    });
    context.confirm(found);
}

void run_wait_device(Context &context) {
    const std::string &name = context.arguments.at("DEVICE");
    std::optional<Device> device;
    wait_for(context, "device " + name, [&]() -> std::optional<std::string> {
        device = context.reader.find_device(name);
        if (!device) {
            return "does not exist";
        }
        if (device->state == "failed") {
            throw Error(Failure::failed, "device " + name,
                        "has failed for good: " + device->failure.value_or("no reason given"),
                        "See what to do: ibtrsctl doctor");
        }
        return device->state == "running" ? std::nullopt
                                          : std::optional("is still " + device->state);
    });
    context.show(DeviceList{{*device}}, [&](const DeviceList &) { return Lines{device->node}; });
}

void run_wait_mirror(Context &context) {
    const std::string &name = context.arguments.at("NAME");
    MirrorList found;
    wait_for(context, "mirror " + name, [&]() -> std::optional<std::string> {
        found.mirrors = list_mirrors(context.system);
        std::erase_if(found.mirrors, [&](const Mirror &mirror) { return mirror.name != name; });
        if (found.mirrors.empty()) {
            return "has not been started";
        }
        const std::string &state = found.mirrors.front().state;
        return state == "running" ? std::nullopt : std::optional("is still " + state);
    });
    context.show(found, [](const MirrorList &list) { return Lines{list.mirrors.front().node}; });
}

void run_wait_spare(Context &context) {
    std::vector<Export> exports;
    wait_for(context, "this server", [&]() -> std::optional<std::string> {
        exports = context.reader.complete_snapshot().exports;
        for (const Export &exported : exports) {
            if (exported.mirror && exported.mirror->needed) {
                return fmt::format("is needed by mirror {}, since {},", exported.mirror->mirror,
                                   *exported.mirror->needed);
            }
        }
        return std::nullopt;
    });
    for (const Export &exported : exports) {
        if (!exported.mirror && !exported.sessions.empty()) {
            context.warn(fmt::format("export {} is in no mirror, so its clients' I/O will wait",
                                     exported.name));
        }
    }
    context.show(ExportList{exports}, [](const ExportList &) {
        return Lines{"Every mirror can do without this server."};
    });
}

} // namespace

Commands wait_commands() {
    const Parameter timeout =
        option("--timeout", "SECONDS",
               fmt::format("Give up after this long; {} unless given. 0 looks once.",
                           usual_timeout.count()));
    return {{.name = "wait session",
             .summary = "Wait until a session has a connected path.",
             .description = "The session need not exist yet.",
             .parameters = {required(session_parameter()),
                            flag("--all-paths", "Wait for every path."), timeout},
             .example = "store --all-paths --timeout 10",
             .kind = "session_list",
             .run = run_wait_session},
            {.name = "wait device",
             .summary = "Wait until a mapped disk is running, and print it.",
             .description = "The disk need not exist yet. One that has failed for good ends the "
                            "wait at once.",
             .parameters = {required(device_parameter()), timeout},
             .example = "store/vol0",
             .kind = "device_list",
             .run = run_wait_device},
            {.name = "wait mirror",
             .summary = "Wait until a mirror is running with every member, and print it.",
             .description = "The mirror need not have been started yet.",
             .parameters = {required(positional("NAME", "The mirror.")), timeout},
             .example = "db --timeout 3600",
             .kind = "mirror_list",
             .run = run_wait_mirror},
            {.name = "wait spare",
             .summary = "On a server, wait until every mirror can do without it.",
             .description = "It is then safe to take this server down, and no other until this one "
                            "is back. With --timeout 0 it only tells.",
             .parameters = {timeout},
             .example = "--timeout 3600",
             .kind = "export_list",
             .run = run_wait_spare}};
}

} // namespace ibtrsctl
